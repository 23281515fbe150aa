//! What a route's rule does with a request once it has matched.

use postern_shared::istio::without_cluster_domain;
use serde::Deserialize;

use crate::api::gateway::Unread;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Filter {
    pub(crate) r#type: String,
    pub(crate) request_header_modifier: Option<Box<HeaderModifier>>,
    pub(crate) response_header_modifier: Option<Box<HeaderModifier>>,
    pub(crate) request_redirect: Option<Box<UrlChange>>,
    pub(crate) url_rewrite: Option<Box<UrlChange>>,
    pub(crate) cors: Option<Box<Cors>>,
    pub(super) request_mirror: Option<Box<Mirror>>,
    extension_ref: Unread,
    external_auth: Unread,
}

impl Filter {
    /// Istio refuses a value that has a control character.
    pub(super) fn modifies_headers(&self) -> bool {
        let modifiers = self.request_header_modifier.iter().chain(&self.response_header_modifier);
        let mut headers = modifiers.flat_map(|modifier| modifier.set.iter().chain(&modifier.add));
        ["RequestHeaderModifier", "ResponseHeaderModifier"].contains(&self.r#type.as_str())
            && headers.all(|header| !header.value.contains(char::is_control))
    }

    pub(super) fn changes_the_url(&self) -> bool {
        ["RequestRedirect", "URLRewrite"].contains(&self.r#type.as_str())
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Mirror {
    pub(super) backend_ref: Backend,
    percent: Unread,
    fraction: Unread,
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

    /// The host that Istio sends requests to, without the cluster's domain. `None` for a kind that names none.
    pub(crate) fn host(&self, route_namespace: &str) -> Option<String> {
        let service = || format!("{}.{}.svc", self.name, self.namespace(route_namespace));
        match self.kind.as_deref() {
            _ if self.is_service() => Some(service()),
            Some("ServiceImport") => Some(service()),
            Some("Hostname") if !self.name.contains('.') => Some(service()),
            Some("Hostname") => Some(without_cluster_domain(&self.name.to_ascii_lowercase()).to_owned()),
            _ => None,
        }
    }

    pub(super) fn is_plain(&self) -> bool {
        self.is_service()
            && self.port.is_some()
            && !self.name.contains('.')
            && self.filters.iter().all(Filter::modifies_headers)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Timeouts {
    pub(crate) request: Option<String>,
    pub(crate) backend_request: Option<String>,
}
