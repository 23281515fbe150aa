//! Who a caller is, and whose routes it may call.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Precondition, Rate, is_default};
use crate::expr::Condition;

/// What is left of a rule's IsolationPolicies after merging.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IsolationCheck {
    #[serde(skip_serializing_if = "is_default")]
    pub gate: Precondition,
    #[serde(skip_serializing_if = "is_default")]
    pub identify: Vec<Identify>,
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Allow,
}

/// A way to learn the caller's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Identify {
    /// From the SPIFFE ID of the client's certificate, in this trust domain.
    Mtls(String),
    /// From the pod that has the address of the connection's peer.
    PodAddress,
    Expression(String),
}

/// Each namespace, with the addresses of its pods.
pub type PodAddresses = Vec<(String, Vec<IpAddr>)>;

/// Callers that pass whatever their tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    /// The `when` of the policy that allows them, if another policy identifies callers.
    #[serde(skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tenants: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub cidrs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Tenant {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub allow_from: Vec<String>,
    /// Only its routes may serve these. Where two tenants' patterns overlap, the narrower counts.
    #[serde(skip_serializing_if = "is_default")]
    pub hostnames: Vec<String>,
    /// What all its routes may be sent together.
    #[serde(skip_serializing_if = "is_default")]
    pub rates: Vec<Rate>,
}
