//! TLSPolicy, DNSPolicy and Kuadrant's TelemetryPolicy, which are about a Gateway and judge no request.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AnyValue, SecretName};

/// These go into each Certificate as they are.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TlsBody {
    /// The cert-manager issuer that signs the certificates.
    pub issuer_ref: IssuerRef,
    /// The certificates' common name.
    pub common_name: Option<String>,
    /// How long a certificate lasts, such as 2160h.
    pub duration: Option<String>,
    /// How long before its end a certificate is renewed.
    pub renew_before: Option<String>,
    /// The key usages, in cert-manager's words. The default is digital signature and key encipherment.
    pub usages: Option<Vec<String>>,
    /// How many old CertificateRequests cert-manager keeps.
    pub revision_history_limit: Option<i32>,
    /// How the private key is made.
    pub private_key: Option<PrivateKeySpec>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IssuerRef {
    /// The issuer's name. An Issuer is in the namespace of the listener's Secret.
    pub name: String,
    /// Issuer (the default), ClusterIssuer, or the kind of an external issuer.
    pub kind: Option<String>,
    /// The default is cert-manager.io.
    pub group: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrivateKeySpec {
    /// The kind of key.
    pub algorithm: Option<KeyAlgorithm>,
    /// How the Secret holds the key.
    pub encoding: Option<KeyEncoding>,
    /// The key's size in bits.
    pub size: Option<u32>,
    /// Whether a renewal makes a new key.
    pub rotation_policy: Option<KeyRotation>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum KeyAlgorithm {
    #[serde(rename = "RSA")]
    Rsa,
    #[serde(rename = "ECDSA")]
    Ecdsa,
    Ed25519,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum KeyEncoding {
    Pkcs1,
    Pkcs8,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum KeyRotation {
    Never,
    Always,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DnsBody {
    /// Shares each hostname with other Gateways, by weight and region. Only external-dns's provider for Route 53 can do that.
    pub load_balancing: Option<LoadBalancingSpec>,
    /// The Gateway's addresses that get no record, as addresses, CIDRs or hostnames.
    pub exclude_addresses: Vec<String>,
    /// Has no effect: external-dns checks no health.
    pub health_check: Option<AnyValue>,
    /// Has no effect: external-dns has the provider's credentials.
    pub provider_refs: Vec<SecretName>,
    /// Has no effect: the records are written in this cluster.
    pub delegate: bool,
    #[schemars(skip)]
    pub routing_strategy: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadBalancingSpec {
    /// This Gateway's share among those of its region. The default is 120.
    pub weight: Option<u32>,
    /// The clients that it serves: a continent such as GEO-EU, a country such as US, or a state such as US-CA.
    // In Kuadrant's v1alpha1 this is a mapping.
    #[schemars(with = "Option<String>")]
    pub geo: Option<AnyValue>,
    /// Its region also serves the clients of no other.
    pub default_geo: bool,
    #[schemars(skip)]
    pub weighted: Option<AnyValue>,
}

#[derive(Deserialize)]
pub struct TelemetryBody {
    pub metrics: MetricsSpec,
}

#[derive(Deserialize)]
pub struct MetricsSpec {
    pub default: MetricLabelsSpec,
}

#[derive(Deserialize)]
pub struct MetricLabelsSpec {
    pub labels: BTreeMap<String, String>,
}
