//! What a route's rule does with a request once it has matched.

use serde::Deserialize;

use crate::api::gateway::{Reference, Unread};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Filter {
    pub(crate) r#type: String,
    pub(crate) request_header_modifier: Option<Box<HeaderModifier>>,
    pub(crate) response_header_modifier: Option<Box<HeaderModifier>>,
    pub(crate) request_redirect: Option<Box<UrlChange>>,
    pub(crate) url_rewrite: Option<Box<UrlChange>>,
    pub(crate) cors: Option<Box<Cors>>,
    request_mirror: Unread,
    extension_ref: Unread,
    external_auth: Unread,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct HeaderModifier {
    pub(crate) set: Vec<Header>,
    pub(crate) add: Vec<Header>,
    pub(crate) remove: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct Header {
    pub(crate) name: String,
    pub(crate) value: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct UrlChange {
    pub(crate) scheme: Option<String>,
    pub(crate) hostname: Option<String>,
    pub(crate) port: Option<u16>,
    pub(crate) path: PathChange,
    pub(crate) status_code: Option<u16>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PathChange {
    r#type: Unread,
    pub(crate) replace_full_path: Option<String>,
    pub(crate) replace_prefix_match: Option<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Cors {
    pub(crate) allow_origins: Vec<String>,
    pub(crate) allow_methods: Vec<String>,
    pub(crate) allow_headers: Vec<String>,
    pub(crate) expose_headers: Vec<String>,
    pub(crate) allow_credentials: bool,
    pub(crate) max_age: Option<u32>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Backend {
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) port: Option<u16>,
    pub(crate) weight: Option<u32>,
    pub(crate) filters: Vec<Filter>,
}

impl Backend {
    pub(crate) fn is_service(&self) -> bool {
        self.group.as_deref().is_none_or(str::is_empty)
            && self.kind.as_deref().is_none_or(|kind| kind == "Service")
    }

    pub(crate) fn namespace<'a>(&'a self, route_namespace: &'a str) -> &'a str {
        self.namespace.as_deref().unwrap_or(route_namespace)
    }

    pub(crate) fn is_named_by(&self, grant_target: &Reference) -> bool {
        grant_target.kind.as_deref() == Some("Service")
            && (grant_target.name.is_empty() || grant_target.name == self.name)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Timeouts {
    pub(crate) request: Option<String>,
    pub(crate) backend_request: Option<String>,
}
