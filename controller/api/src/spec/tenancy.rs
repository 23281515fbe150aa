//! Tenant and IsolationPolicy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{AnyValue, Empty, Pattern, RateSpec};
use crate::LabelSelector;

/// A group of namespaces that may call each other's routes. A namespace in no Tenant stands alone.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantSpec {
    /// Members, by name.
    pub namespaces: Vec<String>,
    /// Members, by label.
    pub namespace_selector: Option<LabelSelector>,
    /// The Tenants that may call this one's routes.
    pub allow_from: Vec<String>,
    /// Names, and patterns such as *.red.example.com, that only this Tenant's routes may serve.
    // These three are decoded apart, so that a mistake in one leaves the membership in force.
    #[schemars(with = "Option<Vec<String>>")]
    pub hostnames: Option<AnyValue>,
    /// The most that all its routes together may be sent, on each Gateway.
    #[schemars(with = "Option<Vec<RateSpec>>")]
    pub rates: Option<AnyValue>,
    /// Listeners for its routes alone. Those on one Gateway become the ListenerSet <gateway>-<tenant> beside it.
    #[schemars(with = "Option<Vec<TenantListenerSpec>>")]
    pub listeners: Option<AnyValue>,
    /// Keep NetworkPolicies that close its namespaces, and ports that only it listens on, to other tenants' pods.
    pub network_policy: Option<NetworkPolicySpec>,
}

#[derive(Deserialize, JsonSchema)]
pub struct TenantListenerSpec {
    /// The Gateway to listen on.
    pub gateway: GatewayRef,
    /// For `sectionName`. The default is made of the protocol, the port and the hostname.
    pub name: Option<String>,
    /// A name or a wildcard. Without one, every name on the port.
    pub hostname: Option<String>,
    /// The Gateway's port.
    #[schemars(range(min = 1, max = 65535))]
    pub port: u16,
    /// Makes it an HTTPS listener.
    pub tls: Option<TenantTlsSpec>,
}

#[derive(Deserialize, JsonSchema)]
pub struct GatewayRef {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantTlsSpec {
    /// The Secrets that hold its certificates.
    #[schemars(length(min = 1, max = 64))]
    pub certificate_refs: Vec<CertificateRef>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct CertificateRef {
    /// The Secret's name.
    pub name: String,
    /// The default is the Gateway's. Another needs a ReferenceGrant to ListenerSets.
    pub namespace: Option<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkPolicySpec {
    /// Namespaces whose pods may also connect, such as the Gateway's and Knative's.
    pub shared_namespaces: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IsolationBody {
    /// The policy applies only to requests that meet all of these.
    pub when: Vec<Pattern>,
    /// Ways to learn the caller's namespace, in order. A caller that none of them identifies gets 403.
    pub identify: Vec<IdentifySpec>,
    /// Callers that pass whatever their tenant.
    pub allow: Option<AllowSpec>,
}

/// One of `mtls`, `podAddress` or `expression`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdentifySpec {
    /// From the SPIFFE ID in the client's certificate, or a waypoint's peer principal.
    pub mtls: Option<MtlsSpec>,
    /// A CEL expression that gives the namespace, usually from a verified token.
    pub expression: Option<String>,
    /// From the pod that has the address that the connection comes from.
    pub pod_address: Option<Empty>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MtlsSpec {
    /// The trust domain that the ID must be in. The default is cluster.local.
    pub trust_domain: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AllowSpec {
    /// Callers in these namespaces.
    pub namespaces: Vec<String>,
    /// Callers in these Tenants.
    pub tenants: Vec<String>,
    /// Callers at these addresses, identified or not.
    pub cidrs: Vec<String>,
}
