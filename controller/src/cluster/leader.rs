//! Leader election, by a Lease.
//!
//! No replica compares a time in the Lease with its own clock. A lease has run out when the replica has itself seen
//! it stand unchanged for its duration, and every write names the version that it replaces.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value as Json, json};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::client::{Cluster, Outdated, Write};
use crate::api::{ObjectKey, kinds};

pub(super) const LEASE_NAME: &str = "postern";
const POLL_PERIOD: Duration = Duration::from_millis(500);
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
        Ok(holder_of(&self.read(cluster).await?.unwrap_or_default()).to_owned())
    }

    async fn read(&self, cluster: &Cluster) -> Result<Option<Json>> {
        cluster.get(&self.lease, self.lease.kind.versions[0]).await
    }
}

pub(super) fn holder_of(lease: &Json) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

impl Election {
    pub(super) fn start(
        cluster: &Cluster,
        namespace: &str,
        lease_seconds: u64,
        hub: Option<std::net::SocketAddr>,
    ) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE_NAME.to_owned());
        let address = hub.map(|address| format!("@{address}")).unwrap_or_default();
        let seat = Seat {
            lease: ObjectKey::new(&kinds::LEASE, namespace, LEASE_NAME),
            identity: format!("{host}_{:x}{address}", jiff::Timestamp::now().as_nanosecond()),
        };
        let mut candidate = Candidate {
            cluster: cluster.clone(),
            seat: seat.clone(),
            duration: Duration::from_secs(lease_seconds),
            seen: Json::Null,
            seen_since: Instant::now(),
        };
        let ((sender, is_leader), (stop, stopped)) = (watch::channel(false), oneshot::channel());
        let task = tokio::spawn(async move {
            tokio::select! {
                () = candidate.campaign(&sender) => {}
                _ = stopped => {}
            }
            // A renewal that was cut short may still land, and then the release must be made again.
            while candidate.release().await.is_err_and(|error| error.is::<Outdated>()) {}
        });
        Self { is_leader, seat, stop, task }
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
        timeout(RESIGN_TIMEOUT, self.task).await.ok();
    }
}

struct Candidate {
    cluster: Cluster,
    seat: Seat,
    duration: Duration,
    /// The Lease's `spec` at the last look, and since when it has been that.
    seen: Json,
    seen_since: Instant,
}

impl Candidate {
    async fn campaign(&mut self, is_leader: &watch::Sender<bool>) {
        let mut leads_until: Option<Instant> = None;
        let mut last_error = String::new();
        loop {
            let started = Instant::now();
            let result = match leads_until {
                Some(end) => timeout_at(end, self.claim())
                    .await
                    .unwrap_or_else(|_| Err(anyhow!("the lease was not renewed in time"))),
                None => self.claim().await,
            };
            match &result {
                // It stops leading before anyone else can have seen the lease run out.
                Ok(holds) => leads_until = holds.then(|| started + self.duration * 9 / 10),
                Err(error) if error.is::<Outdated>() || error.to_string() == last_error => {}
                Err(error) => tracing::warn!(%error, "leader election has failed, and is being retried"),
            }
            last_error = result.as_ref().err().map(ToString::to_string).unwrap_or_default();
            leads_until = leads_until.filter(|end| Instant::now() < *end);
            let leads = leads_until.is_some();
            if is_leader.send_if_modified(|led| std::mem::replace(led, leads) != leads) {
                tracing::info!("{}", if leads { "leading" } else { "no longer leading" });
            }
            match leads_until {
                Some(_) if result.is_ok() => sleep_until(started + self.duration / 5).await,
                Some(end) => sleep_until(end.min(Instant::now() + POLL_PERIOD)).await,
                None => sleep(POLL_PERIOD).await,
            }
        }
    }

    /// Renews the lease, or takes it if it is free. False if it is another's.
    async fn claim(&mut self) -> Result<bool> {
        let Seat { lease: key, identity } = &self.seat;
        // Earlier releases do go by these times, and so leave a lease alone while they are fresh.
        let now = format!("{:.6}", jiff::Timestamp::now());
        let mut spec = json!({
            "holderIdentity": identity,
            "leaseDurationSeconds": self.duration.as_secs(),
            "renewTime": now,
        });
        let Some(lease) = self.seat.read(&self.cluster).await? else {
            let mut manifest = key.skeleton();
            spec["acquireTime"] = json!(now);
            manifest["spec"] = spec;
            return self.cluster.create(key.kind, &key.namespace, manifest).await.map(|_| true);
        };
        if self.seen != lease["spec"] {
            self.seen = lease["spec"].clone();
            self.seen_since = Instant::now();
        }
        let holder = holder_of(&lease);
        if holder != identity {
            let duration =
                self.seen["leaseDurationSeconds"].as_u64().map_or(self.duration, Duration::from_secs);
            if !holder.is_empty() && self.seen_since.elapsed() < duration {
                return Ok(false);
            }
            spec["acquireTime"] = json!(now);
            spec["leaseTransitions"] = json!(self.seen["leaseTransitions"].as_u64().unwrap_or(0) + 1);
        }
        self.update(&lease, spec).await.map(|()| true)
    }

    /// Earlier releases take a lease for free only if it has neither a holder nor times.
    async fn release(&self) -> Result<()> {
        let lease = self.seat.read(&self.cluster).await?.unwrap_or_default();
        if holder_of(&lease) != self.seat.identity {
            return Ok(());
        }
        let spec = json!({"holderIdentity": null, "leaseDurationSeconds": null, "acquireTime": null, "renewTime": null});
        self.update(&lease, spec).await
    }

    async fn update(&self, lease: &Json, spec: Json) -> Result<()> {
        let patch =
            json!({"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec});
        self.cluster.write(&self.seat.lease, Write::Merge(&patch)).await.map(drop)
    }
}
