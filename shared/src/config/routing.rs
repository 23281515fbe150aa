//! The routes that Envoy is expected to have, with or without a policy.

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
    pub listeners: Vec<Listener>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: Vec<VirtualHost>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listener {
    pub hostname: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<Index>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VirtualHost {
    pub host: String,
    /// A rule and one of its matches, in the order that Envoy tries them.
    pub order: Vec<(Index, Index)>,
}

/// A rule of an HTTPRoute or GRPCRoute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// `namespace/name`.
    pub route: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub grpc: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub index: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    pub matches: Vec<Match>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<Index>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cors: Option<Index>,
    /// `service.namespace` of each backend. Listed only where a rule of another namespace has the
    /// same Envoy name, so that the cluster that Envoy chose can tell the two apart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backends: Vec<String>,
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
#[serde(default, deny_unknown_fields)]
pub struct Match {
    /// Absent: every path.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Vec<(String, Text)>,
    #[serde(skip_serializing_if = "is_default")]
    pub query: Vec<(String, Text)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Text {
    Exact(String),
    /// Whole path segments, without a trailing slash.
    Prefix(String),
    /// Must match the whole text.
    Regex(String),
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
