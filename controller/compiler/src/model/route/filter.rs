//! What a route's rule does with a request once it has matched.

use postern_shared::service::without_cluster_domain;
use serde::Deserialize;

use crate::model::gateway::Unread;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    pub r#type: String,
    pub request_header_modifier: Option<Box<HeaderModifier>>,
    pub response_header_modifier: Option<Box<HeaderModifier>>,
    pub request_redirect: Option<Box<UrlChange>>,
    pub url_rewrite: Option<Box<UrlChange>>,
    pub cors: Option<Box<Cors>>,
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
pub struct HeaderModifier {
    pub set: Vec<Header>,
    pub add: Vec<Header>,
    pub remove: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Header {
    pub name: String,
    pub value: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UrlChange {
    pub scheme: Option<String>,
    pub hostname: Option<String>,
    pub port: Option<u16>,
    pub path: PathChange,
    pub status_code: Option<u16>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PathChange {
    r#type: Unread,
    pub replace_full_path: Option<String>,
    pub replace_prefix_match: Option<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cors {
    pub allow_origins: Vec<String>,
    pub allow_methods: Vec<String>,
    pub allow_headers: Vec<String>,
    pub expose_headers: Vec<String>,
    pub allow_credentials: bool,
    pub max_age: Option<u32>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Backend {
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    pub name: String,
    pub port: Option<u16>,
    pub weight: Option<u32>,
    pub filters: Vec<Filter>,
}

impl Backend {
    /// The Service is in the route's own namespace.
    pub(crate) fn of_service(name: &str, port: u16) -> Self {
        Self { name: name.to_owned(), port: Some(port), ..Self::default() }
    }

    pub fn is_service(&self) -> bool {
        self.group.as_deref().is_none_or(str::is_empty)
            && self.kind.as_deref().is_none_or(|kind| kind == "Service")
    }

    pub fn namespace<'a>(&'a self, route_namespace: &'a str) -> &'a str {
        self.namespace.as_deref().unwrap_or(route_namespace)
    }

    /// The host that Istio sends requests to, without the cluster's domain. `None` for a kind that names none.
    pub fn host(&self, route_namespace: &str) -> Option<String> {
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
pub struct Timeouts {
    pub request: Option<String>,
    pub backend_request: Option<String>,
}
