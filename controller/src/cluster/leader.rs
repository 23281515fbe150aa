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
    pub(super) seat: Seat,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

/// The lease, and this replica's name in it.
#[derive(Clone)]
pub(super) struct Seat {
    lease: ObjectKey,
    /// It ends in `@address` if the replica's hub can be reached there.
    pub(super) identity: String,
}

impl Seat {
    /// Empty if there is none.
    pub(super) async fn holder(&self, cluster: &Cluster) -> Result<String> {
        let lease = cluster.get(&self.lease, self.lease.kind.versions[0]).await?.unwrap_or_default();
        Ok(lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned())
    }
}

impl Election {
    pub(super) fn start(
        cluster: &Cluster,
        namespace: &str,
        lease_seconds: u64,
        hub: Option<std::net::SocketAddr>,
    ) -> Self {
        let lease = ObjectKey::new(&kinds::LEASE, namespace, LEASE_NAME);
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE_NAME.to_owned());
        let address = hub.map(|address| format!("@{address}")).unwrap_or_default();
        let identity = format!("{host}_{:x}{address}", jiff::Timestamp::now().as_nanosecond());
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
        Self { is_leader, seat: Seat { lease, identity }, stop, task }
    }

    /// A replica that was cut off may believe that it still leads, so ask before writing a config.
    pub(super) async fn confirm(&self, cluster: &Cluster) -> Result<()> {
        ensure!(
            self.seat.holder(cluster).await? == self.seat.identity,
            "this replica no longer holds the lease"
        );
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
