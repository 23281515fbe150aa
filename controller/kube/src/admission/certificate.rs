//! The webhook's certificate: made by the first replica, kept in a Secret, and given to the API server.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use postern_api::{ObjectKey, kinds};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::client::{KubeClient, Outdated, resource_version};

const POLL_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Identity {
    pub(super) tls: Arc<ServerConfig>,
    /// The path of the webhook's URL. Only who may read the webhook's configuration knows it.
    pub(super) token: String,
}

/// Every replica does this, and all come to the same, so it needs no lease.
pub(super) async fn keep(
    cluster: &KubeClient,
    namespace: &str,
    name: &str,
    published: watch::Sender<Option<Identity>>,
) {
    let mut last_error = String::new();
    loop {
        let result = reconcile(cluster, namespace, name, &published).await;
        let error = result
            .err()
            .filter(|error| !error.is::<Outdated>())
            .map(|error| format!("{error:#}"))
            .unwrap_or_default();
        if !error.is_empty() && error != last_error {
            tracing::warn!(
                error,
                "the webhook is not set up, so policies are not checked when they are applied"
            );
        }
        last_error = error;
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

async fn reconcile(
    cluster: &KubeClient,
    namespace: &str,
    name: &str,
    published: &watch::Sender<Option<Identity>>,
) -> Result<()> {
    let key = ObjectKey::new(&kinds::WEBHOOK_CONFIGURATION, "", name);
    let configuration = cluster.get(&key, "v1").await?.with_context(|| format!("{key} was not found"))?;
    let live = &configuration["webhooks"][0]["clientConfig"];
    let [service, home] = ["name", "namespace"].map(|field| live["service"][field].as_str());
    let (service, home) = service.zip(home).with_context(|| format!("{key} names no Service"))?;

    let secret = ObjectKey::new(&kinds::SECRET, namespace, name);
    let stored = match cluster.get(&secret, "v1").await? {
        Some(stored) => stored,
        None => {
            cluster
                .create(secret.kind, namespace, new_secret(&secret, format!("{service}.{home}.svc"))?)
                .await?
        }
    };
    let identity = read(&stored)
        .with_context(|| format!("{secret} cannot be used; delete it, and a new one is made"))?;

    let mut wanted = live.clone();
    wanted["caBundle"] = stored["data"]["certificate"].clone();
    wanted["service"]["path"] = json!(format!("/{}", identity.token));
    published.send_replace(Some(identity));
    if wanted != *live {
        cluster.replace(&key, resource_version(&configuration), "/webhooks/0/clientConfig", wanted).await?;
    }
    Ok(())
}

/// It signs itself, and nothing else trusts it, so it has no end.
fn new_secret(key: &ObjectKey, hostname: String) -> Result<Json> {
    let (made, mut manifest) = (rcgen::generate_simple_self_signed([hostname])?, key.skeleton());
    manifest["stringData"] = json!({"certificate": made.cert.pem(), "key": made.signing_key.serialize_pem()});
    Ok(manifest)
}

fn read(secret: &Json) -> Result<Identity> {
    let entry = |name: &str| STANDARD.decode(secret["data"][name].as_str().unwrap_or_default());
    let (certificate, key) = (CertificateDer::from_pem_slice(&entry("certificate")?)?, entry("key")?);
    let provider = CryptoProvider::get_default().context("rustls has no provider")?.clone();
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_slice(&key)?)?;
    Ok(Identity { tls: Arc::new(tls), token: hex::encode(&Sha256::digest(key)[..16]) })
}
