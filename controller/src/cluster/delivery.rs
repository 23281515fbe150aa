//! Puts each Gateway's config in a WasmPlugin: the user's own if there is one, or else one that is made for it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use futures::StreamExt;
use postern_filter::engine::Engine;
use postern_shared::config::{Config, UnknownRoutes, VERSION};
use serde_json::{Value as Json, json};

use super::client::{Outdated, Write, resource_version};
use super::plugin::{Plugin, SETTINGS_ANNOTATION, digest};
use super::reconcile::Reconciler;
use super::store::{Health, View};
use crate::api::{Body, Object, ObjectKey, kinds};
use crate::compile::{Compilation, CompiledGateway};
use crate::snapshot::Snapshot;
use crate::wasm_plugin;

const CONCURRENT_WRITES: usize = 4;
const CONFIG: &str = "/spec/pluginConfig";

/// Without these as the controller wants them, the plugin would not enforce. Others may change the rest.
const GUARDED_SETTINGS: [&str; 4] = ["targetRefs", "pluginName", "sha256", "failStrategy"];

pub(super) struct Delivery {
    pub(super) state: State,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(super) enum State {
    /// Or there is nothing to write.
    Written,
    MissingCrd,
    TurnedOff,
    /// The plugin changed under the write, which is tried again at once.
    Raced,
    /// With whether an earlier config is still there.
    Failed(String, bool),
}

/// What was last sent to each plugin, and the version that came back. If a webhook changes what is sent,
/// sending it again would only get the same answer.
pub(super) type Receipts = HashMap<ObjectKey, ([u8; 32], u64)>;

pub(super) struct Courier<'a> {
    pub(super) reconciler: &'a Reconciler<'a>,
    pub(super) view: &'a View,
    pub(super) receipts: RefCell<Receipts>,
}

impl Courier<'_> {
    /// Also whether nothing is left to retry.
    pub(super) async fn deliver_all<'s>(
        &self,
        snapshot: &Snapshot,
        compilation: &Compilation<'s>,
    ) -> (BTreeMap<&'s ObjectKey, Delivery>, bool) {
        self.receipts.borrow_mut().retain(|key, _| self.view.plugins.contains_key(key));
        let deliveries = futures::stream::iter(&compilation.gateways)
            .map(async |(key, gateway)| (*key, self.deliver(gateway).await));
        let deliveries: BTreeMap<_, _> = deliveries.buffer_unordered(CONCURRENT_WRITES).collect().await;
        let mut is_done =
            deliveries.values().all(|delivery| !matches!(delivery.state, State::Raced | State::Failed(..)));
        for plugin in self.view.plugins.values() {
            if let Some(gateway) = plugin.gateway().filter(|gateway| snapshot.get(gateway).is_none()) {
                let retired = self.retire(plugin, gateway).await;
                is_done &= retired
                    .inspect_err(|error| tracing::warn!(plugin = %plugin.key, "cannot clean up: {error:#}"))
                    .is_ok();
            }
        }
        (deliveries, is_done)
    }

    async fn deliver(&self, compiled: &CompiledGateway<'_>) -> Delivery {
        let gateway = compiled.topology.gateway;
        let named = self.view.plugins.get(&wasm_plugin::key(&gateway.key)).map(AsRef::as_ref);
        let users: Vec<&Plugin> = self
            .view
            .plugins
            .values()
            .filter(|it| !it.is_generated && it.gateways.contains(&gateway.key))
            .map(AsRef::as_ref)
            .collect();
        let adopted: Vec<&Plugin> =
            users.iter().copied().filter(|plugin| plugin.gateway().is_some()).collect();

        let mut warnings: Vec<String> = users
            .iter()
            .copied()
            .chain(named.filter(|it| it.is_generated))
            .flat_map(Plugin::warnings)
            .collect();
        warnings.extend((adopted.len() > 1).then(|| {
            format!(
                "{} has several WasmPlugins; a proxy that runs two counts each request twice",
                gateway.key
            )
        }));
        if adopted.iter().any(|plugin| !plugin.settings["selector"].is_null()) {
            warnings.extend(foreign_routes_warning(&compiled.config));
        }
        if adopted.is_empty() && self.reconciler.settings.module.is_placeholder() {
            warnings.push(
                "the controller's --image is a placeholder, so proxies cannot pull the module and answer 403"
                    .to_owned(),
            );
        }
        let state = match self.write_plugins(compiled, &adopted, named).await {
            Ok(state) => state,
            Err(error) if error.is::<Outdated>() => State::Raced,
            Err(error) => {
                tracing::warn!(gateway = %gateway.key, "cannot write the config: {error:#}");
                State::Failed(
                    format!("{error:#}"),
                    adopted.iter().copied().chain(named).any(|plugin| !plugin.config_fields.is_empty()),
                )
            }
        };
        Delivery { state, warnings }
    }

    /// `named` is the plugin that has the name of the generated one, whoever made it.
    async fn write_plugins(
        &self,
        compiled: &CompiledGateway<'_>,
        adopted: &[&Plugin],
        named: Option<&Plugin>,
    ) -> Result<State> {
        if self.view.is_missing(&kinds::WASM_PLUGIN) {
            return Ok(State::MissingCrd);
        }
        let generated = named.filter(|plugin| plugin.is_generated);
        let is_off = compiled.topology.spec.wasm_plugin_off;
        for plugin in adopted {
            self.write(&plugin.key, Some(plugin), plugin.key.skeleton(), &compiled.config, true).await?;
        }
        if is_off || !adopted.is_empty() {
            // Only now, so that the Gateway is never without one.
            if let Some(plugin) = generated {
                self.delete(plugin).await?;
            }
            return Ok(if adopted.is_empty() { State::TurnedOff } else { State::Written });
        }
        // Once made it stays, because removing a filter drains the proxy's connections.
        if generated.is_some() || compiled.has_policies() {
            let key = wasm_plugin::key(&compiled.topology.gateway.key);
            ensure!(
                named.is_none() || generated.is_some(),
                "{key} exists, and is not for Postern on this Gateway"
            );
            let (manifest, has_settings) =
                self.generated_manifest(&key, compiled.topology.gateway, generated);
            self.write(&key, generated, manifest, &compiled.config, has_settings).await?;
        }
        Ok(State::Written)
    }

    /// Also whether the live plugin has these settings already. A setting that someone else has changed
    /// stays as they made it, until the controller itself wants another value.
    fn generated_manifest(&self, key: &ObjectKey, gateway: &Object, live: Option<&Plugin>) -> (Json, bool) {
        let mut asked = self.reconciler.settings.module.settings(&gateway.key);
        if matches!(&gateway.body, Body::Gateway(spec) if spec.hub_token_in_environment) {
            asked["vmConfig"] =
                json!({"env": [{"name": postern_shared::hub::TOKEN_VARIABLE, "valueFrom": "HOST"}]});
        }
        let mut settings = asked.clone();
        let mut is_current = live.is_some_and(|live| {
            live.asked_settings == asked
                && live.owner_uids.iter().any(|uid| Some(uid) == gateway.meta.uid.as_ref())
        });
        for ((name, value), live) in
            settings.as_object_mut().into_iter().flatten().zip(live.into_iter().cycle())
        {
            let theirs = &live.settings[name];
            if !GUARDED_SETTINGS.contains(&name.as_str())
                && !theirs.is_null()
                && live.asked_settings[name] == *value
            {
                value.clone_from(theirs);
            }
            is_current &= theirs == value;
        }
        let mut manifest = key.skeleton();
        let metadata = &mut manifest["metadata"];
        metadata["labels"] = json!({"app.kubernetes.io/managed-by": "postern"});
        metadata["annotations"] = json!({SETTINGS_ANNOTATION: asked.to_string()});
        metadata["ownerReferences"] = json!([{"apiVersion": gateway.api_version, "kind": gateway.key.kind.name, "name": gateway.key.name, "uid": gateway.meta.uid}]);
        manifest["spec"] = settings;
        (manifest, is_current)
    }

    /// Writes `manifest` with `config` in it, unless that would change nothing.
    async fn write(
        &self,
        key: &ObjectKey,
        live: Option<&Plugin>,
        manifest: Json,
        config: &Config,
        has_settings: bool,
    ) -> Result<()> {
        let json = json!(config);
        let config_digest = digest(&json);
        let sent = digest(&json!([manifest, config_digest]));
        if live.is_some_and(|it| {
            (has_settings && it.config_digest == config_digest)
                || self.receipts.borrow().get(key) == Some(&(sent, it.resource_version))
        }) {
            return Ok(());
        }
        Engine::new(config.clone())?;
        let Reconciler { cluster, election, metrics, store, .. } = self.reconciler;
        election.confirm(cluster).await?;
        let result = match live {
            Some(live) if has_settings => cluster.replace(key, live.resource_version, CONFIG, json).await,
            _ => self.apply(key, live, manifest, json).await,
        };
        metrics.count_write("config", result.is_ok());
        let written = result?;
        tracing::info!(plugin = %key, "wrote the config");
        let version = resource_version(&written);
        self.receipts.borrow_mut().insert(key.clone(), (sent, version));
        Plugin::read(key, version, written).into_iter().for_each(|plugin| store.put_plugin(plugin));
        Ok(())
    }

    /// Applying leaves alone a field of the config that another write has put there, and such a field changes
    /// its meaning. So the config is replaced as well: first, if it is known to have one.
    async fn apply(
        &self,
        key: &ObjectKey,
        live: Option<&Plugin>,
        mut manifest: Json,
        config: Json,
    ) -> Result<Json> {
        let cluster = &self.reconciler.cluster;
        if let Some(live) = live {
            let mut version = live.resource_version;
            if live.config_fields.iter().any(|name| config[name.as_str()].is_null()) {
                version = resource_version(&cluster.replace(key, version, CONFIG, config.clone()).await?);
            }
            manifest["metadata"]["resourceVersion"] = json!(version.to_string());
            manifest["metadata"]["uid"] = json!(live.uid);
        }
        manifest["spec"]["pluginConfig"] = config.clone();
        let written = cluster.write(key, Write::Apply(&manifest)).await?;
        if written["spec"]["pluginConfig"] == config {
            return Ok(written);
        }
        cluster.replace(key, resource_version(&written), CONFIG, config).await
    }

    async fn delete(&self, plugin: &Plugin) -> Result<()> {
        let Reconciler { cluster, election, metrics, .. } = self.reconciler;
        election.confirm(cluster).await?;
        let result = cluster.delete(&plugin.key, &plugin.uid).await;
        metrics.count_write("config", result.is_ok());
        result.inspect(|()| tracing::info!(plugin = %plugin.key, "deleted the plugin"))
    }

    /// A user's plugin may select proxies that outlive the Gateway, so it is left refusing, not open.
    async fn retire(&self, plugin: &Plugin, gateway: &ObjectKey) -> Result<()> {
        let closed = Config {
            version: VERSION,
            gateway: gateway.path(),
            unknown_routes: UnknownRoutes::Deny,
            ..Config::default()
        };
        if !plugin.is_generated
            && (plugin.config_fields.is_empty() || plugin.config_digest == digest(&json!(closed)))
        {
            return Ok(());
        }
        // The watch of Gateways may be a moment behind that of plugins.
        let version = if let Some(Health::Synced(version, _)) = self.view.health_of(gateway.kind) {
            version
        } else {
            gateway.kind.versions[0]
        };
        ensure!(
            self.reconciler.cluster.get(gateway, version).await?.is_none(),
            "{gateway} has not been seen yet"
        );
        if plugin.is_generated {
            self.delete(plugin).await
        } else {
            self.write(&plugin.key, Some(plugin), plugin.key.skeleton(), &closed, true).await
        }
    }
}

/// For a plugin on an ingress gateway, which may have VirtualServices' routes beside the config's.
fn foreign_routes_warning(config: &Config) -> Option<String> {
    let enforced = |plan: Option<u32>| plan.map(|plan| &config.plans[plan as usize].enforce);
    let listener_plans =
        config.tables.iter().flat_map(|table| &table.listeners).map(|listener| listener.plan);
    let isolates =
        listener_plans.chain([config.plan]).filter_map(enforced).any(|checks| !checks.isolation.is_empty());
    let has_guarded_rule =
        config.rules.iter().filter_map(|rule| enforced(rule.plan)).any(|checks| checks.guards_access());
    let consequence = match config.unknown_routes {
        UnknownRoutes::Deny => "get 503, because of `postern.dev/unknown-routes: deny`",
        UnknownRoutes::Auto if has_guarded_rule => {
            "get 503 on hosts that have a protected rule; `postern.dev/unknown-routes: inherit` gives them the Gateway's policies instead"
        }
        _ if isolates => "get 403, because isolation knows no tenant for them",
        _ => return None,
    };
    Some(format!("VirtualService routes on Gateway {} {consequence}", config.gateway))
}
