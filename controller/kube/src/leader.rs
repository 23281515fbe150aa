//! Leader election, by a Lease.
//!
//! No replica compares a time in the Lease with its own clock. A lease has run out when the replica has itself seen
//! it stand unchanged for its duration, and every write names the version that it replaces.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use postern_api::{ObjectKey, kinds};
use serde_json::json;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::client::{KubeClient, Outdated, in_time};

pub(super) const LEASE_NAME: &str = "postern";
const POLL_PERIOD: Duration = Duration::from_millis(500);
const RESIGN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Election {
    pub(super) is_leader: watch::Receiver<bool>,
    pub(super) handle: LeaseHandle,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

/// The lease, and this replica's name in it.
#[derive(Clone)]
pub(super) struct LeaseHandle {
    namespace: String,
    /// It ends in `@address` if the replica's hub can be reached there.
    pub(super) identity: String,
}

impl LeaseHandle {
    /// Empty if there is none.
    pub(super) async fn holder(&self, cluster: &KubeClient) -> Result<String> {
        Ok(holder_of(&self.read(cluster).await?.unwrap_or_default()).to_owned())
    }

    async fn read(&self, cluster: &KubeClient) -> Result<Option<Lease>> {
        in_time(cluster.typed_api(&self.namespace).get_opt(LEASE_NAME)).await
    }
}

fn holder_of(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

impl Election {
    pub(super) fn start(
        cluster: &KubeClient,
        namespace: &str,
        lease_seconds: u64,
        hub: Option<std::net::SocketAddr>,
    ) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE_NAME.to_owned());
        let address = hub.map(|address| format!("@{address}")).unwrap_or_default();
        let handle = LeaseHandle {
            namespace: namespace.to_owned(),
            identity: format!("{host}_{:x}{address}", jiff::Timestamp::now().as_nanosecond()),
        };
        let mut candidate = Candidate {
            cluster: cluster.clone(),
            handle: handle.clone(),
            duration: Duration::from_secs(lease_seconds),
            seen: LeaseSpec::default(),
            seen_since: Instant::now(),
        };
        let ((sender, is_leader), (stop, stopped)) = (watch::channel(false), oneshot::channel());
        let task = tokio::spawn(async move {
            tokio::select! {
                () = candidate.run_election(&sender) => {}
                _ = stopped => {}
            }
            // A renewal that was cut short may still land, and then the release must be made again.
            while candidate.release().await.is_err_and(|error| error.is::<Outdated>()) {}
        });
        Self { is_leader, handle, stop, task }
    }

    /// Fails unless the API server says that this replica holds the lease.
    pub(super) async fn confirm(&self, cluster: &KubeClient) -> Result<()> {
        ensure!(
            self.handle.holder(cluster).await? == self.handle.identity,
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
    cluster: KubeClient,
    handle: LeaseHandle,
    duration: Duration,
    /// The Lease's `spec` at the last look, and since when it has been that.
    seen: LeaseSpec,
    seen_since: Instant,
}

impl Candidate {
    async fn run_election(&mut self, is_leader: &watch::Sender<bool>) {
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
        let identity = &self.handle.identity;
        // Earlier releases do go by these times, and so leave a lease alone while they are fresh.
        let now = Some(MicroTime(jiff::Timestamp::now()));
        let claimed = |earlier: LeaseSpec| LeaseSpec {
            holder_identity: Some(identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs().try_into().unwrap_or(i32::MAX)),
            renew_time: now.clone(),
            ..earlier
        };
        let Some(lease) = self.handle.read(&self.cluster).await? else {
            let lease = Lease {
                metadata: ObjectMeta { name: Some(LEASE_NAME.to_owned()), ..ObjectMeta::default() },
                spec: Some(claimed(LeaseSpec { acquire_time: now.clone(), ..LeaseSpec::default() })),
            };
            return self.cluster.create_typed(&self.handle.namespace, &lease).await.map(|_| true);
        };
        let mut spec = lease.spec.clone().unwrap_or_default();
        if self.seen != spec {
            self.seen = spec.clone();
            self.seen_since = Instant::now();
        }
        let holder = holder_of(&lease);
        if holder != identity {
            let stated =
                spec.lease_duration_seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into()));
            if !holder.is_empty() && self.seen_since.elapsed() < stated.unwrap_or(self.duration) {
                return Ok(false);
            }
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.unwrap_or(0).saturating_add(1));
        }
        self.update(&lease, &claimed(spec)).await.map(|()| true)
    }

    /// Earlier releases take a lease for free only if it has neither a holder nor times.
    async fn release(&self) -> Result<()> {
        let lease = self.handle.read(&self.cluster).await?.unwrap_or_default();
        if holder_of(&lease) != self.handle.identity {
            return Ok(());
        }
        let lease_transitions = lease.spec.as_ref().and_then(|spec| spec.lease_transitions);
        self.update(&lease, &LeaseSpec { lease_transitions, ..LeaseSpec::default() }).await
    }

    /// Replaces the `spec`, if the lease is still as it was read.
    async fn update(&self, lease: &Lease, spec: &LeaseSpec) -> Result<()> {
        let key = ObjectKey::new(&kinds::LEASE, &self.handle.namespace, LEASE_NAME);
        let version = lease.metadata.resource_version.as_deref().unwrap_or_default().parse()?;
        self.cluster.replace(&key, version, "/spec", json!(spec)).await.map(drop)
    }
}
