//! Leader election, by a Lease.

use std::time::Duration;

use anyhow::{Result, ensure};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::client::{Cluster, FIELD_MANAGER};
use crate::api::{ObjectKey, kinds};

const LEASE_NAME: &str = "postern";
const RETRY: Duration = Duration::from_secs(1);
const RESIGN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Election {
    pub(super) is_leader: watch::Receiver<bool>,
    lease: ObjectKey,
    identity: String,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Election {
    pub(super) fn start(cluster: &Cluster, namespace: Option<&str>, lease_seconds: u64) -> Self {
        let lease =
            ObjectKey::new(&kinds::LEASE, namespace.unwrap_or(cluster.0.default_namespace()), LEASE_NAME);
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE_NAME.to_owned());
        let identity = format!("{host}_{:x}", jiff::Timestamp::now().as_nanosecond());
        let (client, namespace, name) = (cluster.0.clone(), lease.namespace.clone(), identity.clone());
        let build = move || {
            let builder = LeaseManagerBuilder::new(client.clone(), LEASE_NAME)
                .with_namespace(&namespace)
                .with_identity(&name);
            builder
                .with_field_manager(format!("{FIELD_MANAGER}-{name:.100}"))
                .with_duration(lease_seconds)
                .with_grace(lease_seconds / 2)
        };
        let ((sender, is_leader), (stop, stopped)) = (watch::channel(false), oneshot::channel());
        let task = tokio::spawn(async move {
            let mut manager = None;
            tokio::select! {
                () = campaign(build, &mut manager, &sender) => {}
                _ = stopped => {}
            }
            if let Some(manager) = manager {
                manager.release().await.ok();
            }
        });
        Self { is_leader, lease, identity, stop, task }
    }

    /// A replica that was cut off may believe that it still leads, so ask before writing a config.
    pub(super) async fn confirm(&self, cluster: &Cluster) -> Result<()> {
        let lease = cluster.get(&self.lease, self.lease.kind.versions[0]).await?.unwrap_or_default();
        ensure!(lease["spec"]["holderIdentity"] == self.identity, "this replica no longer holds the lease");
        Ok(())
    }

    /// Frees the lease, so that another replica need not wait for it to run out.
    pub(super) async fn resign(self) {
        self.stop.send(()).ok();
        tokio::time::timeout(RESIGN_TIMEOUT, self.task).await.ok();
    }
}

/// Starts afresh after a failure, which also replaces a Lease that someone has deleted.
async fn campaign(
    build: impl Fn() -> LeaseManagerBuilder,
    current: &mut Option<LeaseManager>,
    is_leader: &watch::Sender<bool>,
) {
    let announce = |leads: bool| {
        if is_leader.send_if_modified(|led| std::mem::replace(led, leads) != leads) {
            tracing::info!("{}", if leads { "leading" } else { "no longer leading" });
        }
    };
    loop {
        let error = match build().build().await {
            Err(error) => error,
            Ok(manager) => {
                let manager = current.insert(manager);
                loop {
                    match manager.changed().await {
                        Ok(leads) => announce(leads),
                        Err(error) => break error,
                    }
                }
            }
        };
        announce(false);
        tracing::warn!(%error, "leader election has failed, and is being retried");
        tokio::time::sleep(RETRY).await;
    }
}
