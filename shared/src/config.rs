//! The filter's configuration, as it stands in a WasmPlugin's `pluginConfig`.
//!
//! The config is public: it holds digests and public keys, never a secret. Anything that many routes
//! share stands once in a table and is referred to by its position. Unknown fields are refused, so that
//! an older module never ignores a check that a newer controller asks for; a field is left out while it
//! has its default, so that such a module still loads every config that does not use it.

mod addresses;
mod auth;
mod calendar;
mod isolation;
mod limit;
mod login;
mod reporting;
mod routing;
mod surroundings;

pub use addresses::*;
pub use auth::*;
pub use calendar::*;
pub use isolation::*;
pub use limit::*;
pub use login::*;
pub use reporting::*;
pub use routing::*;
pub use surroundings::*;

// Programs that were written against earlier releases use these names.
#[doc(hidden)]
pub use self::{
    Callout as Errand, ExternalCheck as OutsideCheck, PolicyRef as Sourced, Precondition as Gate,
};

use serde::{Deserialize, Serialize};

use crate::expr::Condition;

/// The format that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// A position in one of [`Config`]'s tables.
pub type Index = u32;

/// Everything that the filter on one Gateway needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    pub version: u32,
    /// `namespace/name`.
    pub gateway: String,
    /// Salts the digests of API keys and the identities of counters.
    pub salt: String,
    #[serde(skip_serializing_if = "is_default")]
    pub proxy: ProxyKind,
    #[serde(skip_serializing_if = "is_default")]
    pub unknown_routes: UnknownRoutes,
    /// Match requests in Istio's order, whatever Envoy calls the route that it picked.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_route_names: bool,
    /// How many proxies stand before Envoy. Needed only where they forward an address with its port.
    #[serde(skip_serializing_if = "is_default")]
    pub trusted_hops: u32,
    /// Headers with a client's certificate that a proxy in front always overwrites.
    #[serde(skip_serializing_if = "is_default")]
    pub trusted_certificate_headers: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub proxy_protocol: ProxyProtocol,
    /// Envoy has `allow_on_headers_stop_iteration`, so a request's headers can wait while its body is read.
    #[serde(skip_serializing_if = "is_default")]
    pub holds_headers: bool,
    /// The listeners of other Gateways on the same pods, whose own filters judge their routes.
    #[serde(skip_serializing_if = "is_default")]
    pub neighbours: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub virtual_services: Vec<VirtualService>,
    #[serde(skip_serializing_if = "is_default")]
    pub other_filters: Vec<OtherFilter>,
    /// The Gateway's own policies, for a request that reaches no known listener.
    #[serde(skip_serializing_if = "is_default")]
    pub plan: Option<Index>,
    #[serde(skip_serializing_if = "is_default")]
    pub tables: Vec<RouteTable>,
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Vec<Rule>,
    #[serde(skip_serializing_if = "is_default")]
    pub cors: Vec<Cors>,
    #[serde(skip_serializing_if = "is_default")]
    pub plans: Vec<Plan>,
    /// `namespace/name` of each policy that a plan draws on.
    #[serde(skip_serializing_if = "is_default")]
    pub policies: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub auth: Vec<AuthLayer>,
    #[serde(skip_serializing_if = "is_default")]
    pub isolation: Vec<IsolationCheck>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Vec<LimitLayer>,
    #[serde(skip_serializing_if = "is_default")]
    pub api_keys: Vec<ApiKeySet>,
    #[serde(skip_serializing_if = "is_default")]
    pub signing_keys: Vec<SigningKeySet>,
    #[serde(skip_serializing_if = "is_default")]
    pub tenants: Vec<Tenant>,
    /// Absent: the hub serves them.
    #[serde(skip_serializing_if = "is_default")]
    pub pods: Option<PodAddresses>,
    #[serde(skip_serializing_if = "is_default")]
    pub reporting: Reporting,
    /// Absent: each replica counts alone.
    #[serde(skip_serializing_if = "is_default")]
    pub hub: Option<Hub>,
}

impl Config {
    pub fn external_checks(&self) -> impl Iterator<Item = &ExternalCheck> {
        self.auth.iter().flat_map(|layer| {
            let auth_rules = layer.authentication.iter().flat_map(|rule| rule.method.external_checks());
            let callouts = layer.metadata.iter().chain(&layer.callbacks).map(|callout| &callout.check);
            auth_rules
                .chain(callouts)
                .chain(layer.wristbands())
                .chain(layer.authorization.iter().flat_map(|rule| &rule.outside))
        })
    }

    #[doc(hidden)]
    pub fn outside_checks(&self) -> impl Iterator<Item = &ExternalCheck> {
        self.external_checks()
    }

    /// What the hub knows each secret by that the proxies need. One may be named several times.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.auth.iter().flat_map(|layer| {
            let of_rules = layer.authentication.iter().flat_map(|rule| rule.method.secrets());
            layer.secret_headers.iter().map(|header| &header.secret).chain(of_rules).map(String::as_str)
        })
    }

    /// The most of a response that any of its limits needs. A tenant's share has quota headers too.
    pub fn response_part(&self) -> ResponsePart {
        let limits = self.limits.iter().flat_map(|layer| &layer.limits).map(Limit::response_part);
        let shares =
            self.tenants.iter().filter(|tenant| !tenant.rates.is_empty()).map(|_| ResponsePart::Headers);
        limits.chain(shares).max().unwrap_or(ResponsePart::Nothing)
    }

    pub fn identifies_by_pod(&self) -> bool {
        self.isolation.iter().any(|check| check.identify.contains(&Identify::PodAddress))
    }
}

/// How to reach the hub.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Hub {
    /// Envoy's name for it.
    pub cluster: String,
    pub authority: String,
    /// Absent where the VM's environment has it.
    #[serde(skip_serializing_if = "is_default")]
    pub token: Option<String>,
    /// The Ed25519 key that signs issuers' keys, in unpadded base64url.
    pub public_key: String,
    /// A digest of the rest of the config, which replicas report.
    pub revision: String,
    /// Nobody on the way can read a call, so it may carry a credential.
    #[serde(skip_serializing_if = "is_default")]
    pub confidential: bool,
}

/// What runs the proxy, which decides how a request is bound to its rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProxyKind {
    /// A gateway of Istio's, or a plain Envoy with the same names.
    #[default]
    IstioGateway,
    Waypoint,
    EnvoyGateway,
}

/// What happens to a request whose Envoy route is none of the config's rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum UnknownRoutes {
    /// `Deny` on a host where any rule has auth or isolation, else `Inherit`.
    #[default]
    Auto,
    Deny,
    /// Apply the listener's policies.
    Inherit,
}

/// The effective policies of a rule or a listener.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    #[serde(skip_serializing_if = "is_default")]
    pub enforce: Checks,
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: Checks,
}

/// The checks of one mode. Each list runs from the least specific policy to the most.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Checks {
    /// A policy that is broken, and so refuses every request.
    #[serde(skip_serializing_if = "is_default")]
    pub closed_by: Option<Index>,
    #[serde(skip_serializing_if = "is_default")]
    pub auth: Vec<PolicyRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub isolation: Vec<PolicyRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Vec<PolicyRef>,
}

impl Checks {
    pub fn is_empty(&self) -> bool {
        !self.guards_access() && self.limits.is_empty()
    }

    /// Whether these checks decide who may call, and not merely how often.
    pub fn guards_access(&self) -> bool {
        self.closed_by.is_some() || !self.auth.is_empty() || !self.isolation.is_empty()
    }

    /// Whether a request that passes these checks has passed all of `other`'s too.
    pub fn includes(&self, other: &Self) -> bool {
        self.includes_guards_of(other) && other.limits.iter().all(|limit| self.limits.contains(limit))
    }

    /// As [`Self::includes`], apart from limits. One more auth layer can add an authentication method, so only equal lists do.
    pub fn includes_guards_of(&self, other: &Self) -> bool {
        (other.closed_by.is_none() || self.closed_by.is_some())
            && (other.auth.is_empty() || other.auth == self.auth)
            && (other.isolation.is_empty() || other.isolation == self.isolation)
    }
}

/// A policy's name and what it contributes, apart so that policies that are alike share the latter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PolicyRef(pub Index, pub Index);

/// The requests that one policy's rules apply to. It never gates another policy's rules.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Precondition {
    #[serde(skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub allow_preflight: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// This leaves out the token, so that it cannot end up in a log.
impl std::fmt::Debug for Hub {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Hub")
            .field("cluster", &self.cluster)
            .field("revision", &self.revision)
            .finish_non_exhaustive()
    }
}
