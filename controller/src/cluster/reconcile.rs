//! The one loop: compile everything, deliver what differs, and say what the statuses should be.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use postern_shared::config::SigningKeySet;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::Settings;
use super::client::Cluster;
use super::delivery::{Courier, Receipts};
use super::hub::Fleets;
use super::hub_reference::HubReferences;
use super::image_watch::ImageWatch;
use super::leader::Election;
use super::operations::Metrics;
use super::plugin::Plugin;
use super::provisioner::Provisioner;
use super::report::{self, Wanted};
use super::rollout::Rollouts;
use super::store::{Store, View};
use crate::api::{Object, ObjectKey, kinds};
use crate::compile::{Compilation, compile, key_requests};
use crate::jwks::Refresher;
use crate::outside::Checker;
use crate::rego::Verdicts;
use crate::snapshot::Snapshot;

/// A reconcile starts after this much quiet, or after the longer time if changes keep coming.
const QUIET: Duration = Duration::from_millis(30);
const LONGEST_WAIT: Duration = Duration::from_millis(300);
/// The programs that are not run by then are left to the hub until the next reconcile.
const REGO_TIME: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

pub(super) struct Reconciler<'a> {
    pub(super) cluster: Cluster,
    pub(super) store: Arc<Store>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) settings: &'a Settings,
    pub(super) election: &'a Election,
    pub(super) refresher: Refresher,
    pub(super) images: ImageWatch,
    pub(super) fleets: watch::Receiver<Fleets>,
    pub(super) needs_pods: Arc<Notify>,
    pub(super) checker: Arc<Checker>,
    /// `None` while this replica must not write.
    pub(super) statuses: watch::Sender<Arc<Option<Wanted>>>,
}

/// What earlier reconciles have written.
#[derive(Default)]
struct Memory {
    receipts: Receipts,
    rollouts: Rollouts,
    provisioner: Provisioner,
    hub_references: HubReferences,
    verdicts: Arc<Verdicts>,
}

type Objects = BTreeMap<ObjectKey, Arc<Object>>;

/// The objects as they were when every watch last worked.
#[derive(Default)]
struct Settled {
    objects: Objects,
    /// No other replica can have published anything newer.
    is_latest: bool,
    /// The plugins' configs, as this replica last left them.
    left_configs: Option<Vec<[u8; 32]>>,
}

fn configs(view: &View) -> Option<Vec<[u8; 32]>> {
    Some(view.plugins.values().map(|plugin| plugin.config_digest).collect())
}

/// Whether nothing has changed but what this replica wrote, whose watch event can outrun the write's answer.
fn is_echo(before: &View, now: &View, receipts: &Receipts) -> bool {
    let is_known = |(old, new): (&Arc<Plugin>, &Arc<Plugin>)| {
        let is_ours = receipts.get(&new.key).is_some_and(|(_, version)| *version == new.resource_version);
        old == new || (is_ours && old.key == new.key && old.settings == new.settings)
    };
    before.health == now.health
        && before.plugins.len() == now.plugins.len()
        && before.plugins.values().zip(now.plugins.values()).all(is_known)
        && before.objects == now.objects
}

impl Settled {
    /// A new route with a policy that a failed watch has missed would look public. So while any watch is
    /// stale, only Secrets move, which keeps revocations flowing.
    fn advance(&mut self, view: &View, leads: bool) -> Objects {
        let is_secret = |key: &ObjectKey| *key.kind == kinds::SECRET;
        if view.is_current() {
            // Kept while nothing changes, since watches fail and recover one by one.
            let left_configs = self.left_configs.take().filter(|_| self.objects == view.objects);
            *self = Self { objects: view.objects.clone(), is_latest: leads, left_configs };
        } else {
            self.objects.retain(|key, _| !is_secret(key));
            self.objects.extend(
                view.objects
                    .iter()
                    .filter(|(key, _)| is_secret(key))
                    .map(|(key, object)| (key.clone(), object.clone())),
            );
            // A lease that was lost does no harm if whoever had it changed nothing.
            self.is_latest = leads && (self.is_latest || self.left_configs == configs(view));
        }
        self.objects.clone()
    }
}

impl Reconciler<'_> {
    pub(super) async fn run(mut self) {
        let (mut keys, mut is_leader) = (self.refresher.subscribe(), self.election.is_leader.clone());
        let (mut settled, mut memory) = (Settled::default(), Memory::default());
        let mut images = self.images.verdicts.subscribe();
        let mut retry: Option<Duration> = None;
        let mut published: Option<View> = None;
        loop {
            let mut may_be_echo = false;
            tokio::select! {
                () = self.store.view_changed.notified() => may_be_echo = true,
                _ = keys.changed() => {}
                _ = images.changed() => {}
                Ok(()) = self.fleets.changed() => {}
                // Even if the lease is back already, another replica may have held it meanwhile.
                Ok(()) = is_leader.changed() => settled.is_latest = false,
                () = sleep(retry.unwrap_or_default()), if retry.is_some() => {}
            }
            let deadline = Instant::now() + LONGEST_WAIT;
            while timeout(QUIET, self.store.view_changed.notified()).await.is_ok()
                && Instant::now() < deadline
            {}

            let (view, leads) = (self.store.view(), *is_leader.borrow());
            self.metrics.leader.set(leads.into());
            if !view.has_synced() {
                continue;
            }
            if may_be_echo
                && published.as_ref().is_some_and(|before| is_echo(before, &view, &memory.receipts))
            {
                continue;
            }
            published = None;
            let mut snapshot = Snapshot {
                objects: settled.advance(&view, leads),
                published_keys: view.published_keys(),
                missing_kinds: view.missing_kinds(),
                ..Snapshot::default()
            };
            self.refresher.follow(&key_requests(&snapshot));
            self.images.follow(&snapshot);
            self.offer_keys(&snapshot.published_keys);
            if snapshot.identifies_by_pod() {
                self.needs_pods.notify_one();
            }
            snapshot.signing_keys = keys.borrow_and_update().clone();
            self.metrics
                .failing_issuers
                .set(snapshot.signing_keys.values().filter(|state| state.failure.is_some()).count() as i64);
            let has_verdicts = self.run_programs(&mut snapshot, &mut memory.verdicts).await;
            if !settled.is_latest {
                self.statuses.send_replace(Arc::default());
                retry = (!has_verdicts).then_some(FIRST_RETRY);
                continue;
            }
            let is_done = self.publish(&snapshot, &view, &mut memory).await && has_verdicts;
            retry = (!is_done).then(|| retry.map_or(FIRST_RETRY, |delay| (delay * 2).min(LONGEST_RETRY)));
            let left = self.store.view();
            self.offer_keys(&left.published_keys());
            settled.left_configs = configs(&left);
            published = is_done.then_some(view);
        }
    }

    /// Gives the snapshot Rego's verdicts, and this replica's hub its checks, whether or not it leads.
    /// False if some verdicts are still missing.
    async fn run_programs(&self, snapshot: &mut Snapshot, verdicts: &mut Arc<Verdicts>) -> bool {
        if !snapshot.has_outside_checks() {
            self.checker.offer(None);
            return true;
        }
        snapshot.rego = std::mem::take(verdicts);
        let compilation = compile(snapshot, &self.settings.options);
        self.checker.offer(Some(&compilation));
        let (consulted, deadline) = (compilation.consulted, std::time::Instant::now() + REGO_TIME);
        let is_done =
            self.checker.sandbox.catch_up(Arc::make_mut(&mut snapshot.rego), consulted, Some(deadline)).await;
        verdicts.clone_from(&snapshot.rego);
        is_done
    }

    /// The hub fetches again only for issuers that a Gateway's published config names.
    fn offer_keys(&self, published: &BTreeMap<ObjectKey, Vec<SigningKeySet>>) {
        self.refresher.refetcher.offer(published.iter().map(|(gateway, sets)| (gateway.path(), sets)));
    }

    /// Whether everything is where it should be.
    async fn publish(&self, snapshot: &Snapshot, view: &View, memory: &mut Memory) -> bool {
        let Memory { receipts, rollouts, provisioner, hub_references, .. } = memory;
        let started = Instant::now();
        let compilation = compile(snapshot, &self.settings.options);
        self.checker.offer(Some(&compilation));
        let courier = Courier { reconciler: self, view, receipts: std::mem::take(receipts).into() };
        let (mut deliveries, is_done) = courier.deliver_all(snapshot, &compilation).await;
        *receipts = courier.receipts.into_inner();
        rollouts.update(&compilation, &deliveries, &self.fleets.borrow());
        // From objects that a failed watch has frozen, the same writes would be made again and again.
        let is_provided =
            !view.is_current() || provisioner.provide(self, view, snapshot, &compilation.provisions).await;
        let is_referenced = !view.is_current() || hub_references.keep(self, view, snapshot).await;
        if let Some(hub) = &self.settings.hub {
            for (gateway, delivery) in &mut deliveries {
                delivery.silence_hint =
                    hub.silence_hint(hub_references.obstacle(view, &gateway.namespace, hub.host()));
            }
        }
        let mut reports = report::wanted(snapshot, &compilation, &deliveries, rollouts, view);
        provisioner.amend(&mut reports, &compilation.provisions);
        self.statuses.send_replace(Arc::new(Some(reports)));
        self.measure(&compilation, started);
        is_done && is_provided && is_referenced
    }

    fn measure(&self, compilation: &Compilation<'_>, started: Instant) {
        let metrics = &self.metrics;
        metrics.config_bytes.clear();
        metrics.namespaces_over_budget.clear();
        for (key, gateway) in &compilation.gateways {
            let labels = [("gateway", key.path())];
            metrics.config_bytes.get_or_create(&labels).set(gateway.size as i64);
            metrics.namespaces_over_budget.get_or_create(&labels).set(gateway.cuts.len() as i64);
        }
        metrics.reconcile_seconds.observe(started.elapsed().as_secs_f64());
    }
}
