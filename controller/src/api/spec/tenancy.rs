//! Tenant and IsolationPolicy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Pattern, Unsupported};
use crate::api::decode::{Input, Unknown, decode};
use crate::api::{Body, Field, LabelSelector, Problem};

/// A group of namespaces that may call each other's routes. A namespace in no Tenant stands alone.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TenantSpec {
    /// Members, by name.
    pub(crate) namespaces: Vec<String>,
    /// Members, by label.
    pub(crate) namespace_selector: Option<LabelSelector>,
    /// The Tenants that may call this one's routes.
    pub(crate) allow_from: Vec<String>,
    /// Not supported yet.
    hostnames: Unsupported,
    /// Not supported yet.
    rates: Unsupported,
    /// Not supported yet.
    listeners: Unsupported,
}

pub(in crate::api) fn read_tenant(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let field = Field::of("spec");
    let tenant: TenantSpec = decode(&input.json["spec"], &field, Unknown::Refuse, &[])?;
    if let Some(selector) = &tenant.namespace_selector {
        selector.check(&field.key("namespaceSelector"))?;
    }
    let later = [
        ("hostnames", tenant.hostnames.is_some()),
        ("rates", tenant.rates.is_some()),
        ("listeners", tenant.listeners.is_some()),
    ];
    problems.extend(later.into_iter().filter_map(|entry| field.refuse_unsupported(&[entry]).err()));
    Ok(Body::Tenant(tenant))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct IsolationBody {
    /// The policy applies only to requests that meet all of these.
    pub(crate) when: Vec<Pattern>,
    /// Ways to learn the caller's namespace, in order. A caller that none of them identifies gets 403.
    pub(crate) identify: Vec<IdentifySpec>,
    /// Callers that pass whatever their tenant.
    pub(crate) allow: Option<AllowSpec>,
}

/// One of `mtls` or `expression`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct IdentifySpec {
    /// From the SPIFFE ID in the client's certificate.
    pub(crate) mtls: Option<MtlsSpec>,
    /// A CEL expression that gives the namespace, usually from a verified token.
    pub(crate) expression: Option<String>,
    /// Not supported yet.
    pub(crate) pod_address: Unsupported,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MtlsSpec {
    /// The trust domain that the ID must be in. The default is cluster.local.
    pub(crate) trust_domain: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct AllowSpec {
    /// Callers in these namespaces.
    pub(crate) namespaces: Vec<String>,
    /// Callers in these Tenants.
    pub(crate) tenants: Vec<String>,
    /// Callers at these addresses, identified or not.
    pub(crate) cidrs: Vec<String>,
}
