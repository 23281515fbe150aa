//! TLS for listeners, from the Secrets and ConfigMaps that they name.

use std::path::Path;

use postern_api::{ObjectKey, kinds};
use postern_compiler::model::Body;
use postern_compiler::model::gateway::{Gateway, Reference, TERMINATE_MODE};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::topology::AttachedListener;
use serde_json::{Value as Json, json};

use super::xds::typed;

const SYSTEM_ROOTS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// What stands in for a certificate that is not among the manifests.
pub enum Fallback {
    /// Files under `/etc/postern/tls/<namespace>/<name>/`, which the user mounts.
    Files,
    SelfSigned {
        certificate: String,
        key: String,
    },
}

impl Fallback {
    pub fn self_signed() -> anyhow::Result<Self> {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
        Ok(Self::SelfSigned { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() })
    }
}

pub(super) struct Certificates<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) fallback: &'a Fallback,
}

impl Certificates<'_> {
    pub(super) fn downstream_socket(
        &self,
        gateway: (&ObjectKey, &Gateway),
        listener: AttachedListener<'_>,
        warnings: &mut Vec<String>,
    ) -> Json {
        let default = Reference { name: listener.spec.name.clone(), ..Reference::default() };
        let secret = key_of(
            listener.spec.tls.certificate_refs.first().unwrap_or(&default),
            // Istio looks for a server's certificate beside the pods.
            if listener.spec.server.is_some() { &gateway.0.namespace } else { &listener.owner.key.namespace },
        );
        let (certificate, key) =
            match (self.pem(&secret, "tls.crt").zip(self.pem(&secret, "tls.key")), self.fallback) {
                (Some((certificate, key)), _) => (inline(certificate), inline(key)),
                (None, Fallback::SelfSigned { certificate, key }) => {
                    warnings.push(format!(
                        "{secret} has no certificate here, so the listener `{}` has a self-signed one",
                        listener.spec.name
                    ));
                    (inline(certificate), inline(key))
                }
                (None, Fallback::Files) => {
                    (mounted(&secret, "tls.crt", warnings), mounted(&secret, "tls.key", warnings))
                }
            };
        let mut context = json!({"common_tls_context": {
            "alpn_protocols": ["h2", "http/1.1"],
            "tls_certificates": [{"certificate_chain": certificate, "private_key": key}],
        }});
        if let Some((sources, is_required, is_verified)) = client_check(gateway, listener, &secret) {
            let authorities: Vec<&str> = sources
                .iter()
                .filter_map(|key| self.pem(key, "ca.crt").or(self.pem(key, "cacert")))
                .collect();
            let trusted = match (authorities.is_empty(), self.fallback) {
                (false, _) => inline(&authorities.join("\n")),
                (true, Fallback::Files) => mounted(sources.first().unwrap_or(&secret), "ca.crt", warnings),
                (true, Fallback::SelfSigned { certificate, .. }) => {
                    warnings.push(format!(
                        "the listener `{}` has no CA certificate here, so it trusts no client",
                        listener.spec.name
                    ));
                    inline(certificate)
                }
            };
            let verification = if is_verified { "VERIFY_TRUST_CHAIN" } else { "ACCEPT_UNTRUSTED" };
            context["common_tls_context"]["validation_context"] =
                json!({"trusted_ca": trusted, "trust_chain_verification": verification});
            context["require_client_certificate"] = is_required.into();
        }
        socket("DownstreamTlsContext", context)
    }

    fn pem(&self, key: &ObjectKey, entry: &str) -> Option<&str> {
        match &self.snapshot.get(key)?.body {
            Body::Secret(secret) => secret.entries.0.get(entry).map(String::as_str),
            Body::ConfigMap(files) => files.0.get(entry).map(String::as_str),
            _ => None,
        }
    }
}

/// Where the CA certificates are, whether a client must have a certificate, and whether it must be valid.
fn client_check(
    gateway: (&ObjectKey, &Gateway),
    listener: AttachedListener<'_>,
    secret: &ObjectKey,
) -> Option<(Vec<ObjectKey>, bool, bool)> {
    if let Some(validation) = gateway.1.client_validation(listener.spec) {
        let sources =
            validation.ca_certificate_refs.iter().map(|reference| key_of(reference, &gateway.0.namespace));
        return Some((sources.collect(), !validation.admits_unverified(), !validation.admits_unverified()));
    }
    let mode = listener.spec.tls.options.get(TERMINATE_MODE).filter(|mode| mode.ends_with("MUTUAL"))?;
    let beside = ObjectKey { name: format!("{}-cacert", secret.name), ..secret.clone() };
    Some((vec![secret.clone(), beside], mode != "OPTIONAL_MUTUAL", true))
}

fn key_of(reference: &Reference, namespace: &str) -> ObjectKey {
    let kind = if reference.kind.as_deref() == Some(kinds::CONFIG_MAP.name) {
        &kinds::CONFIG_MAP
    } else {
        &kinds::SECRET
    };
    ObjectKey::new(kind, reference.namespace.as_deref().unwrap_or(namespace), &reference.name)
}

fn inline(pem: &str) -> Json {
    json!({"inline_string": pem})
}

fn mounted(source: &ObjectKey, entry: &str, warnings: &mut Vec<String>) -> Json {
    let filename = format!("/etc/postern/tls/{}/{entry}", source.path());
    warnings.push(format!("{source} has no `{entry}` here, so Envoy reads {filename}"));
    json!({"filename": filename})
}

fn socket(context_type: &str, context: Json) -> Json {
    let name = format!("envoy.extensions.transport_sockets.tls.v3.{context_type}");
    json!({"name": "envoy.transport_sockets.tls", "typed_config": typed(&name, context)})
}

/// Checks the server's certificate against the system's roots.
pub(super) fn upstream_socket(host: &str, is_address: bool, is_http2: bool) -> Json {
    let roots = SYSTEM_ROOTS.into_iter().find(|path| Path::new(path).exists()).unwrap_or(SYSTEM_ROOTS[0]);
    let name = json!({"san_type": if is_address { "IP_ADDRESS" } else { "DNS" }, "matcher": {"exact": host}});
    let context = json!({
        "sni": if is_address { "" } else { host },
        "common_tls_context": {
            "alpn_protocols": [if is_http2 { "h2" } else { "http/1.1" }],
            "validation_context": {"trusted_ca": {"filename": roots}, "match_typed_subject_alt_names": [name]},
        },
    });
    socket("UpstreamTlsContext", context)
}
