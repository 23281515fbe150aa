//! Puts each Gateway's config in a plugin: the user's own if there is one, or else one that is made for it.
//!
//! A plugin is a WasmPlugin, a TrafficExtension or an EnvoyExtensionPolicy.

mod generated;
pub(crate) mod layout;
mod switch;
mod warnings;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use postern_api::ObjectKey;
use postern_api::kinds::{self, Kind};
use postern_compiler::CompiledGateway;
use postern_compiler::wasm_plugin::{Carrier, ModuleSource};
use postern_filter::engine::Engine;
use postern_outbound::image::Verdict;
use postern_shared::config::{Config, UnknownRoutes, VERSION};
use postern_shared::hub::OUTGOING_MARK;
use serde_json::{Value as Json, json};

use super::{Delivery, DeliveryContext, DeliveryTarget, State};
use crate::client::{Outdated, Write, resource_version};
use crate::plugin::{Plugin, digest};
use crate::store::{Health, View};
use crate::writer::Writer;
use generated::Draft;
use layout::Layout;
use warnings::layout_warnings;

pub(crate) struct WasmPlugins {
    module: ModuleSource,
    /// What the user has chosen for Istio's proxies.
    carrier: Carrier,
    last_applied: RefCell<HashMap<ObjectKey, LastApplied>>,
    /// This has each plugin's config with its digest, so that an unchanged config is not serialised again.
    digests: RefCell<HashMap<ObjectKey, Digested>>,
}

struct Digested {
    config: Arc<Config>,
    mark: &'static str,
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
    pub(crate) fn new(module: ModuleSource, carrier: Carrier) -> Self {
        Self { module, carrier, last_applied: RefCell::default(), digests: RefCell::default() }
    }

    fn digest_of(&self, plugin: &ObjectKey, config: &Arc<Config>, mark: &'static str) -> [u8; 32] {
        let mut digests = self.digests.borrow_mut();
        if let Some(known) = digests.get(plugin)
            && Arc::ptr_eq(&known.config, config)
            && known.mark == mark
        {
            return known.digest;
        }
        let digest = digest(&switch::marked_config(config, mark));
        digests.insert(plugin.clone(), Digested { config: config.clone(), mark, digest });
        digest
    }
}

impl DeliveryTarget for WasmPlugins {
    fn missing_kind(&self, view: &View) -> Option<&'static Kind> {
        let has_envoy_gateway = matches!(view.health_of(&kinds::EXTENSION_POLICY), Some(Health::Synced(..)));
        Some(self.carrier.kind()).filter(|kind| view.is_missing(kind) && !has_envoy_gateway)
    }

    async fn deliver(&self, context: &DeliveryContext<'_>, gateway: &CompiledGateway<'_>) -> Delivery {
        ConfigWriter { target: self, context }.deliver(gateway).await
    }

    async fn clean_up(
        &self,
        context: &DeliveryContext<'_>,
        deliveries: &BTreeMap<&ObjectKey, Delivery>,
    ) -> bool {
        let mut is_done = true;
        // An ingress gateway's pods can pass to a Gateway's plugin, or to another Service's, which must be there first.
        let has_successor = |service: &ObjectKey| {
            let mut beside = deliveries
                .iter()
                .filter(|(key, _)| [&service.namespace, context.istio_namespace].contains(&&key.namespace));
            *service.kind == kinds::SERVICE
                && !deliveries.contains_key(service)
                && beside.all(|(_, delivery)| delivery.state == State::Written && delivery.gap.is_none())
        };
        for plugin in context.view.plugins.values() {
            let is_gone = |gateway: &&ObjectKey| {
                context.snapshot.get(gateway).is_none() || (plugin.is_generated && has_successor(gateway))
            };
            if let Some(gateway) = plugin.gateway().filter(is_gone)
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
        let DeliveryContext { writer, view, snapshot, proxy_revisions, .. } = self.context;
        let carrier = self.target.carrier.for_proxy(compiled.topology.proxy);
        let mut layout = Layout::plan(&writer.cluster, view, snapshot, compiled, carrier).await;
        let switch_warning =
            switch::keep_outgoing(&mut layout, compiled, carrier, proxy_revisions.get(gateway));
        let image = self.context.images.verdict(&gateway.namespace);
        let mut warnings = layout_warnings(&layout, compiled);
        warnings.extend(switch_warning);
        if !layout.placements.is_empty() {
            warnings.extend(self.image_warning(&layout, image.as_ref()));
        }
        // A plugin that works keeps its module until the registry has been asked about the new one.
        let keeps_module = matches!(image, None | Some(Verdict::Wrong(_)));
        let state = match self.write_plugins(compiled, &layout, carrier, keeps_module).await {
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
            revision: switch::marked_revision(
                &compiled.config,
                switch::mark_of(layout.adopted.first().map_or(carrier, |own| Carrier::of(own.key.kind))),
            ),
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
        carrier: Carrier,
        keeps_module: bool,
    ) -> Result<State> {
        // One plugin's failure must not keep a revocation from the pods of another.
        let mut outcome = Ok(());
        for plugin in &layout.adopted {
            let (draft, mark) = (Draft::unchanged(plugin), switch::mark_of(Carrier::of(plugin.key.kind)));
            outcome = outcome.and(self.write(&plugin.key, Some(plugin), draft, &compiled.config, mark).await);
        }
        for placement in &layout.placements {
            let (key, live) = (&placement.key, layout.live(&placement.key));
            match self.context.view.health_of(key.kind) {
                Some(Health::Missing) => continue,
                Some(Health::Unknown) => {
                    outcome = outcome
                        .and(Err(anyhow!("the controller has not listed {}", key.kind.resource_name())));
                    continue;
                }
                _ => {}
            }
            if live.is_none()
                && (self.context.view.plugins.contains_key(key)
                    || self.context.view.objects.contains_key(key))
            {
                outcome = outcome.and(Err(anyhow!("{key} exists, and is not for Postern on this Gateway")));
                continue;
            }
            let module = &self.target.module;
            let draft = Draft::new(&compiled.topology, placement, module, live, keeps_module);
            let mark = if key.kind == carrier.kind() { switch::mark_of(carrier) } else { OUTGOING_MARK };
            outcome = outcome.and(self.write(key, live, draft, &compiled.config, mark).await);
        }
        outcome?;
        if layout.adopted.is_empty() && self.context.view.is_missing(carrier.kind()) {
            return Ok(State::MissingCrd(carrier.kind()));
        }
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
        mark: &'static str,
    ) -> Result<()> {
        let config_digest = self.target.digest_of(key, config, mark);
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
        let json = switch::marked_config(config, mark);
        self.context.writer.confirm_lease().await?;
        let result = match live {
            Some(live) if draft.is_current => {
                cluster.replace(key, live.resource_version, &live.config_pointer, json).await
            }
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
                version = resource_version(
                    &cluster.replace(key, version, &live.config_pointer, config.clone()).await?,
                );
            }
            if let Some(mut patch) = retargeting {
                patch["metadata"]["resourceVersion"] = json!(version.to_string());
                version = resource_version(&cluster.write(key, Write::Merge(&patch)).await?);
            }
            manifest["metadata"]["resourceVersion"] = json!(version.to_string());
            manifest["metadata"]["uid"] = json!(live.uid);
        }
        let carrier = Carrier::of(key.kind);
        manifest["spec"] = carrier.spec(manifest["spec"].take(), config.clone());
        let written = cluster.write(key, Write::Apply(&manifest)).await?;
        match carrier.read(written["spec"].clone()).filter(|carried| carried.config != config) {
            Some(carried) => {
                cluster.replace(key, resource_version(&written), &carried.config_pointer, config).await
            }
            None => Ok(written),
        }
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
            self.context.snapshot.get(gateway).is_some()
                || self.context.writer.cluster.get(gateway, version).await?.is_none(),
            "{gateway} has not been seen yet"
        );
        if plugin.is_generated {
            self.delete(plugin).await
        } else {
            self.write(&plugin.key, Some(plugin), Draft::unchanged(plugin), &Arc::new(closed), "").await
        }
    }
}
