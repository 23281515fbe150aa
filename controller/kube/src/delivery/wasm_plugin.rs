//! Puts each Gateway's config in a WasmPlugin: the user's own if there is one, or else one that is made for it.

mod generated;
pub(crate) mod layout;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use postern_api::ObjectKey;
use postern_api::kinds::{self, Kind};
use postern_compiler::CompiledGateway;
use postern_compiler::wasm_plugin::{ModuleSource, Target, are_disjoint};
use postern_filter::engine::Engine;
use postern_outbound::image::Verdict;
use postern_shared::config::{Config, UnknownRoutes, VERSION};
use serde_json::{Value as Json, json};

use super::{Delivery, DeliveryContext, DeliveryTarget, State};
use crate::client::{Outdated, Write, resource_version};
use crate::plugin::{Plugin, digest};
use crate::store::Health;
use crate::writer::Writer;
use generated::Draft;
use layout::Layout;

const CONFIG: &str = "/spec/pluginConfig";

pub(crate) struct WasmPlugins {
    module: ModuleSource,
    last_applied: RefCell<HashMap<ObjectKey, LastApplied>>,
    /// This has each plugin's config with its digest, so that an unchanged config is not serialised again.
    digests: RefCell<HashMap<ObjectKey, Digested>>,
}

struct Digested {
    config: Arc<Config>,
    digest: [u8; 32],
}

/// What was last sent to a plugin, and the version that came back. If a webhook changes what is sent, sending it
/// again would only get the same answer.
#[derive(PartialEq)]
struct LastApplied {
    sent: [u8; 32],
    resource_version: u64,
}

impl WasmPlugins {
    pub(crate) fn new(module: ModuleSource) -> Self {
        Self { module, last_applied: RefCell::default(), digests: RefCell::default() }
    }

    fn digest_of(&self, plugin: &ObjectKey, config: &Arc<Config>) -> [u8; 32] {
        let mut digests = self.digests.borrow_mut();
        if let Some(known) = digests.get(plugin)
            && Arc::ptr_eq(&known.config, config)
        {
            return known.digest;
        }
        let digest = digest(&json!(**config));
        digests.insert(plugin.clone(), Digested { config: config.clone(), digest });
        digest
    }
}

impl DeliveryTarget for WasmPlugins {
    const CARRIER: &'static Kind = &kinds::WASM_PLUGIN;

    async fn deliver(&self, context: &DeliveryContext<'_>, gateway: &CompiledGateway<'_>) -> Delivery {
        ConfigWriter { target: self, context }.deliver(gateway).await
    }

    async fn clean_up(&self, context: &DeliveryContext<'_>) -> bool {
        let mut is_done = true;
        for plugin in context.view.plugins.values() {
            if let Some(gateway) = plugin.gateway().filter(|gateway| context.snapshot.get(gateway).is_none())
                && let Err(error) = (ConfigWriter { target: self, context }).retire(plugin, gateway).await
            {
                tracing::warn!(plugin = %plugin.key, "cannot clean up: {error:#}");
                is_done = false;
            }
        }
        // The store also has the plugins that were made a moment ago.
        let plugins = context.store.view().plugins;
        self.last_applied.borrow_mut().retain(|key, _| plugins.contains_key(key));
        self.digests.borrow_mut().retain(|key, _| plugins.contains_key(key));
        is_done
    }

    fn has_written(&self, object: &ObjectKey, resource_version: u64) -> bool {
        self.last_applied
            .borrow()
            .get(object)
            .is_some_and(|applied| applied.resource_version == resource_version)
    }
}

struct ConfigWriter<'a> {
    target: &'a WasmPlugins,
    context: &'a DeliveryContext<'a>,
}

impl ConfigWriter<'_> {
    async fn deliver(&self, compiled: &CompiledGateway<'_>) -> Delivery {
        let gateway = &compiled.topology.gateway.key;
        let layout =
            Layout::plan(&self.context.writer.cluster, self.context.view, self.context.snapshot, compiled)
                .await;
        let image = self.context.images.verdict(&gateway.namespace);
        let mut warnings = layout_warnings(&layout, compiled);
        if !layout.placements.is_empty() {
            warnings.extend(self.image_warning(&layout, image.as_ref()));
        }
        // A plugin that works keeps its module until the registry has been asked about the new one.
        let keeps_module = matches!(image, None | Some(Verdict::Wrong(_)));
        let state = match self.write_plugins(compiled, &layout, keeps_module).await {
            Ok(state) => state,
            Err(error) if error.is::<Outdated>() => State::Raced,
            Err(error) => {
                tracing::warn!(%gateway, "cannot write the config: {error:#}");
                State::Failed { error: format!("{error:#}"), has_config: layout.is_serving() }
            }
        };
        Delivery {
            needs_retry: layout.depends_on_pods || matches!(state, State::Raced | State::Failed { .. }),
            state,
            warnings,
            awaits_image: image.is_none() && !layout.placements.is_empty(),
            gap: layout.gap,
            silence_hint: String::new(),
        }
    }

    fn image_warning(&self, layout: &Layout<'_>, verdict: Option<&Verdict>) -> Option<String> {
        let module = &self.target.module;
        let image = module.url.split('?').next().unwrap_or_default();
        let has_another = layout.generated.iter().any(|live| !module.is_named_by(live.last_asked()));
        Some(match verdict? {
            _ if module.is_placeholder() => {
                "the controller's --image is a placeholder, so proxies cannot pull the module and answer 403"
                    .to_owned()
            }
            Verdict::Present | Verdict::NotAsked => return None,
            Verdict::Wrong(reason) if has_another => format!(
                "the image {image} is wrong: {reason}. The WasmPlugin keeps its earlier module until `postern image push` has mended that"
            ),
            Verdict::Wrong(reason) => format!(
                "the image {image} is wrong: {reason}. A proxy that must pull it answers 403 until `postern image push` has mended that"
            ),
            Verdict::Unknown(reason) => {
                format!(
                    "the image {image} cannot be checked: {reason}. A proxy that cannot pull it answers 403"
                )
            }
        })
    }

    async fn write_plugins(
        &self,
        compiled: &CompiledGateway<'_>,
        layout: &Layout<'_>,
        keeps_module: bool,
    ) -> Result<State> {
        if self.context.view.is_missing(&kinds::WASM_PLUGIN) {
            return Ok(State::MissingCrd);
        }
        // One plugin's failure must not keep a revocation from the pods of another.
        let mut outcome = Ok(());
        for plugin in &layout.adopted {
            outcome = outcome
                .and(self.write(&plugin.key, Some(plugin), Draft::unchanged(plugin), &compiled.config).await);
        }
        for placement in &layout.placements {
            let (key, live) = (&placement.key, layout.live(&placement.key));
            if live.is_none() && self.context.view.plugins.contains_key(key) {
                outcome = outcome.and(Err(anyhow!("{key} exists, and is not for Postern on this Gateway")));
                continue;
            }
            let module = &self.target.module;
            let draft = Draft::new(compiled.topology.gateway, placement, module, live, keeps_module);
            outcome = outcome.and(self.write(key, live, draft, &compiled.config).await);
        }
        outcome?;
        // Only now, so that the Gateway is never without one.
        for plugin in &layout.generated {
            if layout.placements.iter().all(|placement| placement.key != plugin.key) {
                self.delete(plugin).await?;
            }
        }
        let is_off = compiled.topology.spec.wasm_plugin_off && layout.adopted.is_empty();
        Ok(if is_off { State::TurnedOff } else { State::Written })
    }

    /// Writes the draft with `config` in it, unless that would change nothing.
    async fn write(
        &self,
        key: &ObjectKey,
        live: Option<&Plugin>,
        draft: Draft,
        config: &Arc<Config>,
    ) -> Result<()> {
        let config_digest = self.target.digest_of(key, config);
        let sent = digest(&json!([draft.manifest, config_digest]));
        if live.is_some_and(|plugin| {
            (draft.is_current && plugin.config_digest == config_digest)
                || self.target.last_applied.borrow().get(key)
                    == Some(&LastApplied { sent, resource_version: plugin.resource_version })
        }) {
            return Ok(());
        }
        Engine::new(Config::clone(config))?;
        let Writer { cluster, metrics, .. } = self.context.writer;
        let json = json!(**config);
        self.context.writer.confirm_lease().await?;
        let result = match live {
            Some(live) if draft.is_current => cluster.replace(key, live.resource_version, CONFIG, json).await,
            _ => self.apply(key, live, draft, json).await,
        };
        metrics.count_write("config", result.is_ok());
        let written = result?;
        tracing::info!(plugin = %key, "wrote the config");
        let version = resource_version(&written);
        self.target
            .last_applied
            .borrow_mut()
            .insert(key.clone(), LastApplied { sent, resource_version: version });
        if let Some(plugin) = Plugin::read(key, version, written) {
            self.context.store.put_plugin(plugin);
        }
        Ok(())
    }

    /// Applying leaves alone a field of the config that another write has put there, and such a field changes
    /// its meaning. So the config is replaced as well: first, if it is known to have one.
    async fn apply(
        &self,
        key: &ObjectKey,
        live: Option<&Plugin>,
        draft: Draft,
        config: Json,
    ) -> Result<Json> {
        let Draft { mut manifest, retargeting, .. } = draft;
        let cluster = &self.context.writer.cluster;
        if let Some(live) = live {
            let mut version = live.resource_version;
            if live.config_fields.iter().any(|name| config[name.as_str()].is_null()) {
                version = resource_version(&cluster.replace(key, version, CONFIG, config.clone()).await?);
            }
            if let Some(mut patch) = retargeting {
                patch["metadata"]["resourceVersion"] = json!(version.to_string());
                version = resource_version(&cluster.write(key, Write::Merge(&patch)).await?);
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
        let Writer { cluster, metrics, .. } = self.context.writer;
        self.context.writer.confirm_lease().await?;
        let result = cluster.delete(&plugin.key, &plugin.uid).await;
        metrics.count_write("config", result.is_ok());
        result?;
        tracing::info!(plugin = %plugin.key, "deleted the plugin");
        Ok(())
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
        let version = if let Some(Health::Synced(version, _)) = self.context.view.health_of(gateway.kind) {
            version
        } else {
            gateway.kind.versions[0]
        };
        ensure!(
            self.context.writer.cluster.get(gateway, version).await?.is_none(),
            "{gateway} has not been seen yet"
        );
        if plugin.is_generated {
            self.delete(plugin).await
        } else {
            self.write(&plugin.key, Some(plugin), Draft::unchanged(plugin), &Arc::new(closed)).await
        }
    }
}

fn layout_warnings(layout: &Layout<'_>, compiled: &CompiledGateway<'_>) -> Vec<String> {
    let plugins = layout.users.iter().chain(&layout.generated);
    let mut warnings: Vec<String> = plugins.flat_map(|plugin| plugin.warnings()).collect();
    let gateway = &compiled.topology.gateway.key;
    let selectors: Vec<_> =
        layout.placements.iter().map(|placement| placement.target.labels(gateway)).collect();
    let may_share_pods = selectors
        .iter()
        .enumerate()
        .any(|(position, one)| selectors[..position].iter().any(|other| !are_disjoint(one, other)));
    if layout.adopted.len() > 1 || may_share_pods {
        warnings.push(format!(
            "{gateway} has several WasmPlugins; a proxy that runs two counts each request twice"
        ));
    }
    if layout.adopted.iter().any(|plugin| !plugin.settings["selector"].is_null())
        || layout.placements.iter().any(|placement| placement.target != Target::Gateway)
    {
        warnings.extend(foreign_routes_warning(&compiled.config));
    }
    warnings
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
