//! The one loop: compile what has changed, deliver what differs, and say what the statuses should be.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use postern_api::ObjectKey;
use postern_compiler::model::Object;
use postern_compiler::model::rego::Verdicts;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::{Compilation, Compiler, HubAddress, key_requests};
use postern_hub::{KeyTables, KnownGateways};
use postern_outbound::external::ExternalClient;
use postern_outbound::jwks::Refresher;
use postern_shared::config::SigningKeySet;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::delivery::{Deliveries, DeliveryContext, DeliveryTarget, deliver_all};
use crate::desired::DesiredStatuses;
use crate::hub::ProxyRevisions;
use crate::hub_reference::HubReferences;
use crate::image_watch::ImageWatch;
use crate::plugin::Plugin;
use crate::provisioner::Provisioner;
use crate::report;
use crate::rollout::Rollouts;
use crate::settings::Settings;
use crate::store::{Store, View};
use crate::writer::Writer;

/// A reconcile starts after this much quiet, or after the longer time if changes keep coming.
const QUIET: Duration = Duration::from_millis(30);
const LONGEST_WAIT: Duration = Duration::from_millis(300);
/// The programs that are not run by then are left to the hub until the next reconcile.
const REGO_TIME: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Jitter can double a delay, so the longest is 10 s.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(FIRST_RETRY)
    .with_max_delay(Duration::from_secs(5))
    .with_jitter()
    .without_max_times();

pub(super) struct Reconciler<'a, Target> {
    pub(super) writer: Writer<'a>,
    pub(super) target: Target,
    pub(super) store: Arc<Store>,
    pub(super) settings: &'a Settings,
    pub(super) refresher: Refresher,
    pub(super) images: ImageWatch,
    pub(super) proxy_revisions: watch::Receiver<ProxyRevisions>,
    /// It changes when the hub's secret is rotated, and when its port for mTLS comes into use.
    pub(super) hub_address: watch::Receiver<Option<HubAddress>>,
    pub(super) key_tables: KeyTables,
    pub(super) gateways: KnownGateways,
    pub(super) needs_pods: Arc<Notify>,
    pub(super) external_client: Arc<ExternalClient>,
    /// `None` while this replica must not write.
    pub(super) statuses: watch::Sender<Arc<Option<DesiredStatuses>>>,
}

/// What earlier reconciles have written.
#[derive(Default)]
struct Memory {
    rollouts: Rollouts,
    provisioner: Provisioner,
    hub_references: HubReferences,
    verdicts: Arc<Verdicts>,
}

type Objects = BTreeMap<ObjectKey, Arc<Object>>;

/// The objects as they were when every watch last worked.
#[derive(Default)]
struct LastConsistent {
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
fn is_own_write(before: &View, now: &View, target: &impl DeliveryTarget) -> bool {
    let is_known = |(old, new): (&Arc<Plugin>, &Arc<Plugin>)| {
        let is_ours = target.has_written(&new.key, new.resource_version);
        old == new || (is_ours && old.key == new.key && old.settings == new.settings)
    };
    before.health == now.health
        && before.plugins.len() == now.plugins.len()
        && before.plugins.values().zip(now.plugins.values()).all(is_known)
        && before.objects == now.objects
}

impl LastConsistent {
    /// A new route with a policy that a failed watch has missed would look public. So while any watch is
    /// stale, only Secrets and ApiKeySets move, which keeps revocations flowing.
    fn advance(&mut self, view: &View, leads: bool) -> Objects {
        let is_secret = |key: &ObjectKey| key.kind.holds_credentials();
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

impl<Target: DeliveryTarget> Reconciler<'_, Target> {
    pub(super) async fn run(mut self) {
        let (mut keys, mut is_leader) = (self.refresher.subscribe(), self.writer.election.is_leader.clone());
        let (mut consistent, mut memory) = (LastConsistent::default(), Memory::default());
        let mut compiler = Compiler::new(self.settings.options.clone());
        let mut has_new_hub = true;
        let mut images = self.images.verdicts.subscribe();
        let mut delays = BACKOFF.build();
        let mut retry: Option<Duration> = None;
        let mut published: Option<View> = None;
        loop {
            let mut may_be_own_write = false;
            tokio::select! {
                () = self.store.view_changed.notified() => may_be_own_write = true,
                _ = keys.changed() => {}
                _ = images.changed() => {}
                Ok(()) = self.proxy_revisions.changed() => {}
                Ok(()) = self.hub_address.changed() => has_new_hub = true,
                // Even if the lease is back already, another replica may have held it meanwhile.
                Ok(()) = is_leader.changed() => consistent.is_latest = false,
                () = sleep(retry.unwrap_or_default()), if retry.is_some() => {}
            }
            let deadline = Instant::now() + LONGEST_WAIT;
            while timeout(QUIET, self.store.view_changed.notified()).await.is_ok()
                && Instant::now() < deadline
            {}

            let (view, leads) = (self.store.view(), *is_leader.borrow());
            self.writer.metrics.leader.set(leads.into());
            if !view.has_synced() {
                continue;
            }
            if may_be_own_write
                && published.as_ref().is_some_and(|before| is_own_write(before, &view, &self.target))
            {
                continue;
            }
            published = None;
            if std::mem::take(&mut has_new_hub) {
                compiler.set_hub(self.hub_address.borrow_and_update().clone());
            }
            let mut snapshot = Snapshot {
                objects: consistent.advance(&view, leads),
                published_keys: view.published_keys(),
                configured: view.configured_gateways(),
                missing_kinds: view.missing_kinds(),
                ..Snapshot::default()
            };
            self.refresher.track(&key_requests(&snapshot));
            self.register_keys(&snapshot.published_keys);
            if snapshot.identifies_by_pod() {
                self.needs_pods.notify_one();
            }
            snapshot.signing_keys = keys.borrow_and_update().clone();
            self.writer
                .metrics
                .failing_issuers
                .set(snapshot.signing_keys.values().filter(|state| state.failure.is_some()).count() as i64);
            let has_verdicts = self.run_programs(&mut compiler, &mut snapshot, &mut memory.verdicts).await;
            if !consistent.is_latest {
                // Every replica's hub serves API keys.
                if self.settings.hub.is_some() {
                    self.serve_keys(&compiler.compile(&snapshot), &view);
                }
                self.statuses.send_replace(Arc::default());
                retry = (!has_verdicts).then_some(FIRST_RETRY);
                continue;
            }
            let is_done = self.publish(&mut compiler, &snapshot, &view, &mut memory).await && has_verdicts;
            if is_done {
                delays = BACKOFF.build();
                retry = None;
            } else {
                retry = delays.next();
            }
            let left = self.store.view();
            self.register_keys(&left.published_keys());
            consistent.left_configs = configs(&left);
            published = is_done.then_some(view);
        }
    }

    /// Gives the snapshot Rego's verdicts, and this replica's hub its checks, whether or not it leads.
    /// False if some verdicts are still missing.
    async fn run_programs(
        &self,
        compiler: &mut Compiler,
        snapshot: &mut Snapshot,
        verdicts: &mut Arc<Verdicts>,
    ) -> bool {
        if !snapshot.has_external_checks() {
            self.external_client.register(None);
            return true;
        }
        snapshot.rego = std::mem::take(verdicts);
        let compilation = compiler.compile(snapshot);
        self.external_client.register(Some(&compilation));
        let (consulted, deadline) = (compilation.consulted, std::time::Instant::now() + REGO_TIME);
        let is_done = self
            .external_client
            .sandbox
            .catch_up(Arc::make_mut(&mut snapshot.rego), consulted, Some(deadline))
            .await;
        verdicts.clone_from(&snapshot.rego);
        is_done
    }

    fn serve_keys(&self, compilation: &Compilation<'_>, view: &View) {
        self.key_tables.publish(compilation, view.follows_keys());
        self.gateways.register(compilation);
        let served_keys = &self.writer.metrics.served_keys;
        served_keys.clear();
        for (key, gateway) in &compilation.gateways {
            let shards = gateway.key_tables.iter().flat_map(|table| &table.shards);
            let count: usize = shards.map(|shard| shard.key_count).sum();
            served_keys.get_or_create(&[("gateway", key.path())]).set(count as i64);
        }
    }

    /// The hub fetches again only for issuers that a Gateway's published config names.
    fn register_keys(&self, published: &BTreeMap<ObjectKey, Vec<SigningKeySet>>) {
        self.refresher.refetcher.register(published.iter().map(|(gateway, sets)| (gateway.path(), sets)));
    }

    /// Whether everything is where it should be.
    async fn publish(
        &mut self,
        compiler: &mut Compiler,
        snapshot: &Snapshot,
        view: &View,
        memory: &mut Memory,
    ) -> bool {
        let Memory { rollouts, provisioner, hub_references, .. } = memory;
        let started = Instant::now();
        let compilation = compiler.compile(snapshot);
        self.serve_keys(&compilation, view);
        self.external_client.register(Some(&compilation));
        self.images.track(compilation.gateways.keys().copied());
        let proxy_revisions = self.proxy_revisions.borrow().clone();
        let context = DeliveryContext {
            proxy_revisions: &proxy_revisions,
            istio_namespace: &self.settings.options.istio_namespace,
            writer: &self.writer,
            store: &self.store,
            images: &self.images,
            view,
            snapshot,
        };
        let Deliveries { by_gateway: mut deliveries, needs_retry } =
            deliver_all(&self.target, &context, &compilation).await;
        rollouts.update(&compilation, &deliveries, &proxy_revisions);
        // From objects that a failed watch has frozen, the same writes would be made again and again.
        let is_provided = !view.is_current()
            || provisioner.provide(&self.writer, view, snapshot, &compilation.provisions).await;
        let is_referenced = !view.is_current()
            || hub_references
                .keep(self.settings.hub.as_ref(), &self.writer, view, (snapshot, &compilation))
                .await;
        if let Some(hub) = &self.settings.hub {
            for (gateway, delivery) in &mut deliveries {
                let topology = &compilation.gateways[gateway].topology;
                delivery.silence_hint =
                    hub.silence_hint(topology.proxy, hub_references.obstacle(view, topology, hub.host()));
            }
        }
        let mut reports = report::wanted(
            snapshot,
            &compilation,
            &deliveries,
            rollouts,
            view,
            self.target.missing_kind(view),
        );
        provisioner.amend(&mut reports, &compilation.provisions);
        self.statuses.send_replace(Arc::new(Some(reports)));
        self.measure(&compilation, started);
        !needs_retry && is_provided && is_referenced
    }

    fn measure(&self, compilation: &Compilation<'_>, started: Instant) {
        let metrics = &self.writer.metrics;
        metrics.config_bytes.clear();
        metrics.namespaces_over_budget.clear();
        for (key, gateway) in &compilation.gateways {
            let labels = [("gateway", key.path())];
            metrics.config_bytes.get_or_create(&labels).set(gateway.size as i64);
            metrics
                .namespaces_over_budget
                .get_or_create(&labels)
                .set(gateway.over_budget_namespaces.len() as i64);
        }
        metrics.reconcile_seconds.observe(started.elapsed().as_secs_f64());
    }
}
