//! The hub's secret: made by the first replica, and followed through a rotation.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use postern_api::{ObjectKey, kinds};
use postern_hub::{Credentials, Hub, PREVIOUS_SECRET_VARIABLE, SECRET_VARIABLE};
use serde_json::{Value as Json, json};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::client::KubeClient;

const NAME: &str = "postern-hub";
const POLL_PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq)]
pub(super) struct HubSecret {
    current: String,
    /// Its tokens are still accepted.
    previous: Option<String>,
}

impl HubSecret {
    /// Waits for the secret: from the environment, or else from a Secret that the first replica makes.
    pub(super) async fn load(cluster: &KubeClient, namespace: &str) -> Self {
        if let Ok(current) = std::env::var(SECRET_VARIABLE) {
            return Self { current, previous: std::env::var(PREVIOUS_SECRET_VARIABLE).ok() };
        }
        loop {
            match Self::read_or_create(cluster, &key(namespace)).await {
                Ok(secret) => return secret,
                Err(error) => tracing::warn!("the hub's secret cannot be had yet: {error:#}"),
            }
            sleep(POLL_PERIOD).await;
        }
    }

    async fn read_or_create(cluster: &KubeClient, key: &ObjectKey) -> Result<Self> {
        if let Some(stored) = cluster.get(key, "v1").await? {
            return Self::read(key, &stored);
        }
        let (current, mut manifest) = (Credentials::random_secret()?, key.skeleton());
        manifest["stringData"] = json!({"secret": current});
        cluster.create(key.kind, &key.namespace, manifest).await.map(|_| Self { current, previous: None })
    }

    fn read(key: &ObjectKey, stored: &Json) -> Result<Self> {
        let entry = |name: &str| {
            let decode = |encoded| anyhow::Ok(String::from_utf8(STANDARD.decode(encoded)?)?);
            stored["data"][name].as_str().filter(|encoded| !encoded.is_empty()).map(decode).transpose()
        };
        let current = entry("secret")?.with_context(|| format!("{key} has no `secret`"))?;
        Ok(Self { current, previous: entry("previous")? })
    }

    /// The current secret's come first.
    pub(super) fn credentials(&self) -> Result<Vec<Arc<Credentials>>> {
        [&self.current]
            .into_iter()
            .chain(&self.previous)
            .map(|secret| Credentials::new(secret).map(Arc::new))
            .collect()
    }

    /// The hub accepts a new secret at once. Configs get it, through `published`, when every replica must have seen it.
    pub(super) async fn follow(
        mut self,
        cluster: KubeClient,
        namespace: String,
        hub: Arc<Hub>,
        published: watch::Sender<Arc<Credentials>>,
    ) {
        if std::env::var(SECRET_VARIABLE).is_ok() {
            return std::future::pending().await;
        }
        let key = key(&namespace);
        loop {
            sleep(POLL_PERIOD).await;
            let Ok(Some(stored)) = cluster.get(&key, "v1").await else { continue };
            let latest = match Self::read(&key, &stored)
                .and_then(|secret| Ok((secret.credentials()?, secret)))
            {
                Ok((_, secret)) if secret == self => continue,
                Ok(latest) => latest,
                Err(error) => {
                    tracing::warn!("the hub keeps its secret, because the new one cannot be used: {error:#}");
                    continue;
                }
            };
            let (credentials, earlier) = (latest.0, std::mem::replace(&mut self, latest.1));
            hub.credentials.send_replace(credentials.clone());
            tracing::info!(accepted = credentials.len(), "the hub's secret has changed");
            if self.current != earlier.current {
                if self.previous.is_some() {
                    sleep(2 * POLL_PERIOD).await;
                }
                published.send_replace(credentials[0].clone());
            }
        }
    }
}

/// Reads it with the user's own kubeconfig.
pub async fn read_hub_secret(namespace: &str) -> Result<String> {
    let key = key(namespace);
    let stored =
        KubeClient::connect().await?.get(&key, "v1").await.with_context(|| format!("cannot read {key}"))?;
    Ok(HubSecret::read(&key, &stored.with_context(|| format!("{key} was not found"))?)?.current)
}

fn key(namespace: &str) -> ObjectKey {
    ObjectKey::new(&kinds::SECRET, namespace, NAME)
}
