//! Gets a workload's certificate from istiod, as Istio's agent does.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use postern_hub::{MeshIdentity, spiffe_id};
use prost::Message;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use super::MtlsSettings;
use crate::client::TIMEOUT;

const METHOD: &str = "istio.v1.auth.IstioCertificateService/CreateCertificate";
/// In gRPC, a byte for compression and four for the length come before a message.
const FRAME_HEADER_BYTES: usize = 5;
/// Each renewal also reads the mesh's roots again, so a new root is trusted within this time.
const LONGEST_USE: Duration = Duration::from_secs(600);

pub(super) struct Issued {
    pub(super) identity: MeshIdentity,
    pub(super) renew_after: Duration,
}

/// With no lifetime in it, istiod gives its default.
#[derive(Message)]
struct SigningRequest {
    #[prost(string, tag = "1")]
    pem: String,
}

#[derive(Message)]
struct Chain {
    /// The new certificate comes first, and the roots last.
    #[prost(string, repeated, tag = "1")]
    pems: Vec<String>,
}

pub(super) async fn request(settings: &MtlsSettings) -> Result<Issued> {
    let read = |name: &str| {
        let path = settings.files.join(name);
        std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    let (roots, token) = (read("root-cert.pem")?, read("istio-token")?);
    let key = rcgen::KeyPair::generate()?;
    let signing_request = rcgen::CertificateParams::default().serialize_request(&key)?.pem()?;
    let pems =
        call(&settings.istiod, &roots, token.trim(), SigningRequest { pem: signing_request }).await?.pems;

    let (roots_of_istiod, issued) = pems.split_last().context("istiod gave no certificate")?;
    let parse = |pems: &str| CertificateDer::pem_slice_iter(pems.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = parse(&issued.join("\n"))?;
    let own = chain.first().context("istiod gave no certificate")?;
    let spiffe_id = spiffe_id(own).context("the certificate has no identity")?;
    let remaining = x509_parser::parse_x509_certificate(own)?.1.validity().time_to_expiration();
    let renew_after = remaining.map_or(Duration::ZERO, |time| time.unsigned_abs() / 2);

    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(parse(&format!("{roots}\n{roots_of_istiod}"))?);
    let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
    let verifier =
        WebPkiClientVerifier::builder_with_provider(Arc::new(trusted), provider.clone()).build()?;
    let tls = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    Ok(Issued {
        identity: MeshIdentity { tls: Arc::new(tls), spiffe_id },
        renew_after: renew_after.clamp(super::RETRY, LONGEST_USE),
    })
}

async fn call(istiod: &str, roots: &str, token: &str, request: SigningRequest) -> Result<Chain> {
    let roots = reqwest::Certificate::from_pem_bundle(roots.as_bytes())?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(roots)
        .http2_prior_knowledge()
        .timeout(TIMEOUT)
        .build()?;
    let message = request.encode_to_vec();
    let response = client
        .post(format!("https://{istiod}/{METHOD}"))
        .bearer_auth(token)
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body([&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat())
        .send()
        .await?;
    if let Some(reason) = response.headers().get("grpc-message") {
        bail!("istiod refused: {}", String::from_utf8_lossy(reason.as_bytes()));
    }
    let body = response.error_for_status()?.bytes().await?;
    Ok(Chain::decode(body.get(FRAME_HEADER_BYTES..).unwrap_or_default())?)
}
