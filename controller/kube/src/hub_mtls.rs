//! Has Istio's proxies reach the hub by the mesh's mTLS, with no sidecar.
//!
//! The hub gets a workload's certificate from istiod, and renews it. Once it has one, a DestinationRule tells proxies to
//! use their own, and configs name the port for that. The rule stays, so no outage of istiod leads back to plain text.

mod certificate;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use postern_api::ObjectKey;
use postern_api::kinds::{ISTIO_NETWORKING, Kind, kind};
use postern_hub::{Hub, MeshIdentity};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::client::{KubeClient, Write};
use certificate::Issued;

/// Of the hub's Service.
pub(super) const MTLS_PORT: u16 = 8083;

static DESTINATION_RULE: Kind = kind(ISTIO_NETWORKING, "DestinationRule", &["v1"]);
const RULE_NAME: &str = "postern-hub-mtls";
const RETRY: Duration = Duration::from_secs(2);
const RULE_CHECK_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct MtlsSettings {
    pub listen: SocketAddr,
    /// `host:port`.
    pub istiod: String,
    /// It has the mesh's `root-cert.pem`, and the pod's `istio-token`.
    pub files: PathBuf,
}

pub(super) struct HubMtls {
    pub(super) settings: MtlsSettings,
    pub(super) cluster: KubeClient,
    pub(super) namespace: String,
    /// Of the hub's Service.
    pub(super) host: String,
}

/// The DestinationRule, in the controller's namespace.
pub(super) fn rule(namespace: &str) -> ObjectKey {
    ObjectKey::new(&DESTINATION_RULE, namespace, RULE_NAME)
}

impl HubMtls {
    /// Waits until the API server has said whether some replica has brought the port into use.
    pub(super) async fn is_in_use(&self) -> bool {
        let rules = self.cluster.api(&DESTINATION_RULE, DESTINATION_RULE.versions[0], Some(&self.namespace));
        loop {
            match rules.get(RULE_NAME).await {
                Ok(_) => return true,
                Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => return false,
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// It ends only if it cannot listen.
    pub(super) async fn run(self, hub: Arc<Hub>, is_in_use: watch::Sender<bool>) {
        let first = self.certificate().await;
        let listener = match TcpListener::bind(self.settings.listen).await {
            Ok(listener) => listener,
            Err(error) => return tracing::error!("cannot listen on {}: {error}", self.settings.listen),
        };
        let (identity, mut renew_after) = (watch::Sender::new(first.identity), first.renew_after);
        let renew = async {
            loop {
                sleep(renew_after).await;
                let issued = self.certificate().await;
                identity.send_replace(issued.identity);
                renew_after = issued.renew_after;
            }
        };
        tokio::select! {
            () = postern_hub::serve_mtls(hub, listener, identity.subscribe()) => {}
            () = self.keep_rule(identity.subscribe(), is_in_use) => {}
            () = renew => {}
        }
    }

    async fn certificate(&self) -> Issued {
        let mut last_error = String::new();
        loop {
            match certificate::request(&self.settings).await.map_err(|error| format!("{error:#}")) {
                Ok(issued) => {
                    tracing::info!(
                        identity = issued.identity.spiffe_id,
                        "the hub has a certificate from istiod"
                    );
                    return issued;
                }
                Err(error) if error != last_error => {
                    tracing::warn!(error, "the hub cannot get a certificate from istiod yet");
                    last_error = error;
                }
                Err(_) => {}
            }
            sleep(RETRY).await;
        }
    }

    async fn keep_rule(&self, identity: watch::Receiver<MeshIdentity>, is_in_use: watch::Sender<bool>) {
        loop {
            let spiffe_id = identity.borrow().spiffe_id.clone();
            match self.write_rule(&spiffe_id).await {
                Ok(()) => drop(is_in_use.send_if_modified(|it| !std::mem::replace(it, true))),
                Err(error) => {
                    tracing::warn!(object = %rule(&self.namespace), "cannot write the rule for mTLS: {error:#}")
                }
            }
            sleep(RULE_CHECK_PERIOD).await;
        }
    }

    async fn write_rule(&self, spiffe_id: &str) -> Result<()> {
        let (key, tls) =
            (rule(&self.namespace), json!({"mode": "ISTIO_MUTUAL", "subjectAltNames": [spiffe_id]}));
        let ports = json!([{"port": {"number": MTLS_PORT}, "tls": tls}]);
        let live = self.cluster.get(&key, DESTINATION_RULE.versions[0]).await?.unwrap_or_default();
        if live["spec"]["host"] == self.host && live["spec"]["trafficPolicy"]["portLevelSettings"] == ports {
            return Ok(());
        }
        let mut manifest = key.skeleton();
        manifest["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "postern"});
        manifest["spec"] =
            json!({"host": self.host, "exportTo": ["*"], "trafficPolicy": {"portLevelSettings": ports}});
        self.cluster.write(&key, Write::Apply(&manifest)).await.map(drop)
    }
}
