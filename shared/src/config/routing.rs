//! The routes that Envoy may have, with or without a policy.

use serde::{Deserialize, Serialize};

use super::{Index, is_default};

/// One of Envoy's route tables: all plain listeners of a port, or one TLS listener.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RouteTable {
    /// The port that the proxy listens on, which need not be the listener's.
    pub port: u16,
    /// The server names that select this table; absent for plain HTTP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sni: Option<String>,
    /// The listener accepts client certificates that it could not verify.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unverified_clients: bool,
    /// Envoy is not expected to have it, so only a route's metadata leads here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spare: bool,
    /// On a waypoint each port of a Service has a table. This is the Service, as `name.namespace.svc`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service: Option<String>,
    pub listeners: Vec<Listener>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: Vec<VirtualHost>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listener {
    /// `namespace/owner/name`, where the owner is the Gateway or a ListenerSet. Other kinds of listener have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
    pub hostname: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<Index>,
    /// On a waypoint, this is the Service's own rule, for a request that no HTTPRoute takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rule: Option<Index>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VirtualHost {
    pub host: String,
    /// A rule and one of its matches, in the order that Envoy is expected to try them.
    pub order: Vec<(Index, Index)>,
    /// Absent: one group, with every default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<Group>,
}

/// The routes that name one hostname on one listener, or those of one VirtualService there. A route's metadata proves
/// its group, or its VirtualService.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Group {
    /// A position among the table's listeners.
    #[serde(skip_serializing_if = "is_default")]
    pub listener: Index,
    /// As the routes state it. Absent: the virtual host's.
    #[serde(skip_serializing_if = "is_default")]
    pub hostname: Option<String>,
    /// Absent: the virtual host's.
    #[serde(skip_serializing_if = "is_default")]
    pub order: Option<Vec<(Index, Index)>>,
    /// `namespace/name`. A delegate's routes are in the group of its root.
    #[serde(skip_serializing_if = "is_default")]
    pub virtual_service: Option<String>,
}

/// A rule of an HTTPRoute or GRPCRoute, or a route of a VirtualService.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// `namespace/name`.
    pub route: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub grpc: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub virtual_service: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub index: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    pub matches: Vec<Match>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<Index>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cors: Option<Index>,
    /// `service.namespace` of each backend, in configs that lack `to`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backends: Vec<String>,
    /// `host:port` of each backend. A Service is `name.namespace.svc`, or `name` in the route's namespace,
    /// or empty if it also has the route's name. An empty port stands for any.
    /// Absent: they are not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Option<Vec<String>>,
    /// Istio may refuse the route, so Envoy may have passed over this rule although it fits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub doubtful: bool,
    /// It leads into another tenant's backend without consent, so its requests are refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign_backend: bool,
}

impl Rule {
    pub fn namespace(&self) -> &str {
        self.route.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    /// What Istio calls the Envoy routes that it makes of this rule.
    pub fn envoy_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("{}.{}", self.route.replacen('/', ".", 1), self.index))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    /// A VirtualService can name a match. Envoy's route then has the rule's name, a dot, and this.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// Absent: every path.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<Text>,
    /// This is about the path, and has no effect on a regex.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_case: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Vec<(String, Text)>,
    /// None of these may fit. A header that is absent counts as empty, unless the test is whether it is present.
    #[serde(skip_serializing_if = "is_default")]
    pub without_headers: Vec<(String, Text)>,
    #[serde(skip_serializing_if = "is_default")]
    pub query: Vec<(String, Text)>,
    #[serde(skip_serializing_if = "is_default")]
    pub accuracy: Accuracy,
}

impl Match {
    /// What the proxy calls its route, given what it calls the rule's.
    pub fn envoy_name(&self, of_rule: &str) -> String {
        self.name.as_ref().map_or_else(|| of_rule.to_owned(), |name| format!("{of_rule}.{name}"))
    }
}

/// How far a [`Match`] says what Envoy's does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Accuracy {
    #[default]
    Exact,
    /// Its regexes agree with Envoy's on ASCII text only.
    Ascii,
    /// Envoy's has further conditions, which Postern could not read.
    Partial,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Text {
    Exact(String),
    /// Whole path segments, without a trailing slash.
    Prefix(String),
    /// Any start of the text, so `/a` takes `/ab`.
    StartsWith(String),
    /// Must match the whole text.
    Regex(String),
}

impl Text {
    /// Istio takes the regex `*`, on a header or a query parameter, to mean that it is present.
    pub fn means_present(&self) -> bool {
        matches!(self, Self::Regex(pattern) if pattern == "*")
    }
}

/// What a refusal needs of a rule's CORS filter for a browser to read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cors {
    /// `*` stands for any text.
    pub origins: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub credentials: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub expose: Vec<String>,
}
