//! The table of kinds that Postern reads.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use postern_shared::suggest;

use crate::{Field, Problem};

pub const GROUP: &str = "postern.dev";
pub const VERSION: &str = "v1alpha1";
pub const GATEWAY_API: &str = "gateway.networking.k8s.io";
pub const KUADRANT: &str = "kuadrant.io";
const KUADRANT_EXTENSIONS: &str = "extensions.kuadrant.io";
pub const ISTIO_NETWORKING: &str = "networking.istio.io";
const ISTIO_EXTENSIONS: &str = "extensions.istio.io";
const CERT_MANAGER: &str = "cert-manager.io";
const ISTIO_SECURITY: &str = "security.istio.io";

#[derive(Debug)]
pub struct Kind {
    pub group: &'static str,
    pub name: &'static str,
    /// The preferred one first.
    pub versions: &'static [&'static str],
    pub namespaced: bool,
    /// The fields beside `apiVersion`, `kind`, `metadata` and `status`.
    pub top_level: &'static [&'static str],
}

pub const fn kind(group: &'static str, name: &'static str, versions: &'static [&'static str]) -> Kind {
    Kind { group, name, versions, namespaced: true, top_level: &["spec"] }
}

pub static GATEWAY: Kind = kind(GATEWAY_API, "Gateway", &["v1", "v1beta1", "v1alpha2"]);
pub static LISTENER_SET: Kind = kind(GATEWAY_API, "ListenerSet", &["v1"]);
pub static X_LISTENER_SET: Kind = kind("gateway.networking.x-k8s.io", "XListenerSet", &["v1alpha1"]);
pub static HTTP_ROUTE: Kind = kind(GATEWAY_API, "HTTPRoute", &["v1", "v1beta1", "v1alpha2"]);
pub static GRPC_ROUTE: Kind = kind(GATEWAY_API, "GRPCRoute", &["v1", "v1alpha2"]);
pub static REFERENCE_GRANT: Kind = kind(GATEWAY_API, "ReferenceGrant", &["v1", "v1beta1", "v1alpha2"]);
pub static NAMESPACE: Kind = Kind { namespaced: false, ..kind("", "Namespace", &["v1"]) };
pub static SERVICE: Kind = kind("", "Service", &["v1"]);
pub static SECRET: Kind =
    Kind { top_level: &["data", "stringData", "type", "immutable", "sops"], ..kind("", "Secret", &["v1"]) };
pub static CONFIG_MAP: Kind =
    Kind { top_level: &["data", "binaryData", "immutable"], ..kind("", "ConfigMap", &["v1"]) };
pub static TENANT: Kind = Kind { namespaced: false, ..kind(GROUP, "Tenant", &[VERSION]) };
pub static API_KEY_SET: Kind = kind(GROUP, "ApiKeySet", &[VERSION]);
pub static AUTH_POLICY: Kind = kind(GROUP, "AuthPolicy", &[VERSION]);
pub static RATE_LIMIT_POLICY: Kind = kind(GROUP, "RateLimitPolicy", &[VERSION]);
pub static TOKEN_POLICY: Kind = kind(GROUP, "TokenRateLimitPolicy", &[VERSION]);
pub static ISOLATION_POLICY: Kind = kind(GROUP, "IsolationPolicy", &[VERSION]);
pub static KUADRANT_AUTH_POLICY: Kind = kind(KUADRANT, "AuthPolicy", &["v1", "v1beta2"]);
pub static KUADRANT_RATE_LIMIT_POLICY: Kind = kind(KUADRANT, "RateLimitPolicy", &["v1", "v1beta2"]);

pub static KUADRANT_TOKEN_POLICY: Kind = kind(KUADRANT, "TokenRateLimitPolicy", &["v1alpha1"]);
pub static KUADRANT_OIDC_POLICY: Kind = kind(KUADRANT_EXTENSIONS, "OIDCPolicy", &["v1alpha1"]);
pub static KUADRANT_PLAN_POLICY: Kind = kind(KUADRANT_EXTENSIONS, "PlanPolicy", &["v1alpha1"]);
pub static TLS_POLICY: Kind = kind(GROUP, "TLSPolicy", &[VERSION]);
pub static DNS_POLICY: Kind = kind(GROUP, "DNSPolicy", &[VERSION]);
pub static KUADRANT_TLS_POLICY: Kind = kind(KUADRANT, "TLSPolicy", &["v1", "v1alpha1"]);
pub static KUADRANT_DNS_POLICY: Kind = kind(KUADRANT, "DNSPolicy", &["v1", "v1alpha1"]);
pub static KUADRANT_TELEMETRY_POLICY: Kind = kind(KUADRANT_EXTENSIONS, "TelemetryPolicy", &["v1alpha1"]);

pub static CERTIFICATE: Kind = kind(CERT_MANAGER, "Certificate", &["v1"]);
pub static ISSUER: Kind = kind(CERT_MANAGER, "Issuer", &["v1"]);
pub static CLUSTER_ISSUER: Kind = Kind { namespaced: false, ..kind(CERT_MANAGER, "ClusterIssuer", &["v1"]) };
pub static DNS_ENDPOINT: Kind = kind("externaldns.k8s.io", "DNSEndpoint", &["v1alpha1"]);
/// A Kuadrant that still runs keeps these, so Postern reads them even if it takes none of Kuadrant's policies.
pub static KUADRANT_DNS_RECORD: Kind = kind(KUADRANT, "DNSRecord", &["v1alpha1"]);
/// These two have all that decides which Certificates, and which DNSEndpoints, there should be.
pub static FOR_CERTIFICATES: [&Kind; 5] =
    [&CERTIFICATE, &TLS_POLICY, &KUADRANT_TLS_POLICY, &ISSUER, &CLUSTER_ISSUER];
pub static FOR_DNS: [&Kind; 4] = [&DNS_ENDPOINT, &DNS_POLICY, &KUADRANT_DNS_POLICY, &KUADRANT_DNS_RECORD];

pub static GATEWAY_CLASS: Kind =
    Kind { namespaced: false, ..kind(GATEWAY_API, "GatewayClass", &["v1", "v1beta1"]) };

pub static VIRTUAL_SERVICE: Kind = kind(ISTIO_NETWORKING, "VirtualService", &["v1", "v1beta1", "v1alpha3"]);
pub static ISTIO_GATEWAY: Kind = kind(ISTIO_NETWORKING, "Gateway", &["v1", "v1beta1", "v1alpha3"]);
pub static REQUEST_AUTHENTICATION: Kind = kind(ISTIO_SECURITY, "RequestAuthentication", &["v1", "v1beta1"]);
pub static ENVOY_FILTER: Kind = kind(ISTIO_NETWORKING, "EnvoyFilter", &["v1alpha3"]);
/// Istio's kinds that can change where a Gateway's requests go.
pub static ISTIO: [&Kind; 3] = [&VIRTUAL_SERVICE, &ISTIO_GATEWAY, &REQUEST_AUTHENTICATION];

/// Postern's own carry a config, and are no part of a snapshot. Others' can switch Postern off.
pub static EXTENSION_POLICY: Kind = kind("gateway.envoyproxy.io", "EnvoyExtensionPolicy", &["v1alpha1"]);

pub static POD: Kind = kind("", "Pod", &["v1"]);
pub static NETWORK_POLICY: Kind = kind("networking.k8s.io", "NetworkPolicy", &["v1"]);
/// What the controller makes for Tenants, TLSPolicies and DNSPolicies.
pub static GENERATED: [&Kind; 5] =
    [&LISTENER_SET, &X_LISTENER_SET, &NETWORK_POLICY, &CERTIFICATE, &DNS_ENDPOINT];
// These are never part of a snapshot.
pub static WASM_PLUGIN: Kind = kind(ISTIO_EXTENSIONS, "WasmPlugin", &["v1alpha1"]);
pub static TRAFFIC_EXTENSION: Kind = kind(ISTIO_EXTENSIONS, "TrafficExtension", &["v1alpha1"]);
pub static DEFINITION: Kind =
    Kind { namespaced: false, ..kind("apiextensions.k8s.io", "CustomResourceDefinition", &["v1"]) };
pub static WEBHOOK_CONFIGURATION: Kind = Kind {
    namespaced: false,
    ..kind("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", &["v1"])
};
pub static LEASE: Kind = kind("coordination.k8s.io", "Lease", &["v1"]);
pub static EVENT: Kind = kind("", "Event", &["v1"]);

/// What the controller watches. Certificates matter only where Postern configures Envoy itself,
/// and Pods have a watch of their own, so that their churn causes no compiling.
pub fn watched() -> impl Iterator<Item = &'static Kind> {
    let is_needed = |kind: &&Kind| ![&CONFIG_MAP, &POD].contains(kind);
    let others = [&GATEWAY_CLASS, &NETWORK_POLICY, &WASM_PLUGIN, &TRAFFIC_EXTENSION, &EXTENSION_POLICY];
    ALL.into_iter().filter(is_needed).chain(ISTIO).chain(others).chain(FOR_CERTIFICATES).chain(FOR_DNS)
}

/// What is read from files.
static ALL: [&Kind; 27] = [
    &TLS_POLICY,
    &DNS_POLICY,
    &KUADRANT_TLS_POLICY,
    &KUADRANT_DNS_POLICY,
    &KUADRANT_TELEMETRY_POLICY,
    &KUADRANT_PLAN_POLICY,
    &KUADRANT_OIDC_POLICY,
    &TOKEN_POLICY,
    &POD,
    &KUADRANT_TOKEN_POLICY,
    &GATEWAY,
    &LISTENER_SET,
    &X_LISTENER_SET,
    &HTTP_ROUTE,
    &GRPC_ROUTE,
    &REFERENCE_GRANT,
    &NAMESPACE,
    &SERVICE,
    &SECRET,
    &CONFIG_MAP,
    &TENANT,
    &API_KEY_SET,
    &AUTH_POLICY,
    &RATE_LIMIT_POLICY,
    &ISOLATION_POLICY,
    &KUADRANT_AUTH_POLICY,
    &KUADRANT_RATE_LIMIT_POLICY,
];

impl Kind {
    /// `None` for a kind that is none of Postern's business. One that looks like a slip for a policy or a
    /// route is an error, because passing over it would leave routes unprotected.
    pub fn find(api_version: &str, name: &str) -> Result<Option<&'static Self>, Problem> {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        if let Some(kind) = ALL
            .iter()
            .chain(&ISTIO)
            .chain(&[&GATEWAY_CLASS, &EXTENSION_POLICY, &ISSUER, &CLUSTER_ISSUER])
            .find(|kind| kind.group == group && kind.name == name && kind.versions.contains(&version))
        {
            return Ok(Some(*kind));
        }

        let is_near = |kind: &&&Kind| {
            let meant_for_us =
                !kind.group.is_empty() && (!group.contains('.') || [GROUP, KUADRANT].contains(&group));
            kind.name == name
                && (kind.group == group || meant_for_us || suggest::closest(group, [kind.group]).is_some())
        };
        let accepted = ALL
            .iter()
            .filter(is_near)
            .flat_map(|kind| kind.versions.iter().map(|version| kind.api_version(version)));
        let accepted: Vec<String> = accepted.collect();
        if !accepted.is_empty() {
            let problem = Field::of("apiVersion").malformed(format!("{name} has no version `{api_version}`"));
            return Err(problem.hint(format!("expected one of: {}", accepted.join(", "))));
        }
        let siblings: Vec<&str> =
            ALL.iter().filter(|kind| kind.group == group).map(|kind| kind.name).collect();
        let is_other_route = ["TCPRoute", "TLSRoute", "UDPRoute"].contains(&name);
        if group == GROUP || (!is_other_route && suggest::closest(name, siblings.iter().copied()).is_some()) {
            return Err(Field::of("kind")
                .malformed(format!("unknown kind `{name}`"))
                .hint(suggest::hint(name, &siblings)));
        }
        Ok(None)
    }

    /// The policies of kinds that agree in this are merged with each other.
    pub fn merges_as(&self) -> &'static str {
        if *self == KUADRANT_OIDC_POLICY { AUTH_POLICY.name } else { self.name }
    }

    /// The kinds that decide which objects of this kind the controller makes, if no config depends on any of them.
    pub fn decided_by(&self) -> &'static [&'static Self] {
        let groups = [FOR_CERTIFICATES.as_slice(), &FOR_DNS];
        groups.into_iter().find(|group| group.contains(&self)).unwrap_or_default()
    }

    pub fn is_limit(&self) -> bool {
        [RATE_LIMIT_POLICY.name, KUADRANT_PLAN_POLICY.name].contains(&self.name) || self.counts_tokens()
    }

    pub fn is_kuadrants(&self) -> bool {
        [KUADRANT, KUADRANT_EXTENSIONS].contains(&self.group)
    }

    /// Whether its objects can let a caller in, so that a change to one may be a revocation.
    pub fn holds_credentials(&self) -> bool {
        [&SECRET, &API_KEY_SET].contains(&self)
    }

    pub fn counts_tokens(&self) -> bool {
        self.name == TOKEN_POLICY.name
    }

    pub fn plural(&self) -> String {
        let name = self.name.to_lowercase();
        match name.strip_suffix("policy") {
            Some(stem) => format!("{stem}policies"),
            None if name.ends_with('s') => name + "es",
            None => name + "s",
        }
    }

    /// Such as `httproutes.gateway.networking.k8s.io`, which is also its CRD's name.
    pub fn resource_name(&self) -> String {
        if self.group.is_empty() { self.plural() } else { format!("{}.{}", self.plural(), self.group) }
    }

    pub fn api_version(&self, version: &str) -> String {
        if self.group.is_empty() { version.to_owned() } else { format!("{}/{version}", self.group) }
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Kind {}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.name, self.group).cmp(&(other.name, other.group))
    }
}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.name, self.group).hash(state);
    }
}
