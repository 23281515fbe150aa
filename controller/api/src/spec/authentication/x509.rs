//! `x509`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::LabelSelector;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct X509Spec {
    /// The labels of the Secrets that hold the CAs, under `tls.crt` or else `ca.crt`.
    pub selector: LabelSelector,
    /// As for API keys.
    #[serde(default)]
    pub all_namespaces: bool,
    /// As for API keys.
    #[serde(default)]
    pub kuadrant_namespace: bool,
    /// Where the certificate is. The default is X-Forwarded-Client-Cert.
    #[serde(default)]
    pub source: CertificateSourceSpec,
}

/// At most one of these.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateSourceSpec {
    /// A header in the form of X-Forwarded-Client-Cert.
    pub xfcc_header: Option<String>,
    /// A header in the form of RFC 9440.
    pub client_cert_header: Option<String>,
    /// CEL that gives URL-encoded PEM.
    pub expression: Option<String>,
}
