//! Decides which WasmPlugins a Gateway is to have, and whether they reach its pods.

use postern_api::{Labels, ObjectKey, kinds};
use postern_compiler::CompiledGateway;
use postern_compiler::model::gateway::Gateway;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::wasm_plugin::{
    self, Attachment, Carrier, Gap, Placement, Target, are_disjoint, selector_text,
};

use crate::client::{KubeClient, items};
use crate::plugin::Plugin;
use crate::store::View;
use crate::workload;

pub(crate) struct Layout<'v> {
    /// Users' plugins that name the Gateway, among others or alone.
    pub(crate) users: Vec<&'v Plugin>,
    /// Those that name it alone. They take the place of generated ones.
    pub(crate) adopted: Vec<&'v Plugin>,
    /// The controller's own, as they are now.
    pub(crate) generated: Vec<&'v Plugin>,
    /// The controller's own, as they should be.
    pub(crate) placements: Vec<Placement>,
    pub(crate) gap: Option<Gap>,
    /// The gap comes from Pods, whose changes cause no reconcile.
    pub(crate) depends_on_pods: bool,
}

impl<'v> Layout<'v> {
    pub(crate) async fn plan(
        cluster: &KubeClient,
        view: &'v View,
        snapshot: &Snapshot,
        compiled: &CompiledGateway<'_>,
        carrier: Carrier,
    ) -> Self {
        let (gateway, spec) = (&compiled.topology.gateway.key, compiled.topology.spec);
        let mut layout = Self::find(view.plugins.values().map(AsRef::as_ref), gateway);
        let attachment = Attachment::of(snapshot, gateway, spec);
        // Once made a plugin stays, because removing a filter drains the proxy's connections.
        let is_needed = !layout.generated.is_empty() || compiled.has_policies();
        if !layout.adopted.is_empty() {
            layout.gap = gap_of_adopted(&layout.adopted, gateway, spec, &attachment);
        } else if is_needed && !spec.wasm_plugin_off {
            layout.place(cluster, gateway, attachment, carrier).await;
        }
        layout.gap = match (Gap::of_class(snapshot, gateway, spec), layout.gap) {
            (Some(of_class), Some(own)) if of_class.is_presumed && !own.is_presumed => Some(own),
            (of_class, own) => of_class.or(own),
        };
        layout
    }

    /// The plugins that the Gateway has now.
    pub(crate) fn find(plugins: impl Iterator<Item = &'v Plugin>, gateway: &ObjectKey) -> Self {
        let usual = wasm_plugin::key(gateway);
        let (mut users, mut generated) = (Vec::new(), Vec::new());
        for plugin in plugins {
            let names_it = plugin.gateways.contains(gateway);
            // One whose `pluginName` has been changed names no Gateway.
            let was_its = plugin.gateways.is_empty()
                && (&plugin.key.namespace, &plugin.key.name) == (&usual.namespace, &usual.name);
            if plugin.is_generated && (names_it || was_its) {
                generated.push(plugin);
            } else if names_it {
                users.push(plugin);
            }
        }
        let adopted = users.iter().copied().filter(|plugin| plugin.gateway().is_some()).collect();
        Self { users, adopted, generated, placements: Vec::new(), gap: None, depends_on_pods: false }
    }

    pub(crate) fn live(&self, key: &ObjectKey) -> Option<&'v Plugin> {
        self.generated.iter().copied().find(|plugin| plugin.key == *key)
    }

    /// Whether the plugins that are there have a config, on the right pods.
    pub(crate) fn is_serving(&self) -> bool {
        let is_in_place = |placement: &Placement| {
            self.live(&placement.key).is_some_and(|live| Target::read(&live.settings) == placement.target)
        };
        self.adopted.iter().chain(&self.generated).any(|plugin| !plugin.config_fields.is_empty())
            && self.placements.iter().all(is_in_place)
    }

    async fn place(
        &mut self,
        cluster: &KubeClient,
        gateway: &ObjectKey,
        attachment: Attachment,
        carrier: Carrier,
    ) {
        self.gap = attachment.gap;
        for placement in attachment.placements.into_iter().map(|placement| placement.carried_by(carrier)) {
            // A plugin that is in place stays, or starting a pod would be a way to open the Gateway's routes.
            let is_new =
                self.generated.iter().all(|live| Target::read(live.last_asked()) != placement.target);
            if is_new
                && let Target::Pods(labels) = &placement.target
                && let Some(gap) = gap_of_sidecars(cluster, gateway, labels).await
            {
                self.gap = Some(gap);
                self.depends_on_pods = true;
            } else {
                self.placements.push(placement);
            }
        }
        if self.gap.is_none() {
            return;
        }
        // Pods that had a plugin keep it and get its edits, since they may serve the Gateway again at any moment.
        for live in &self.generated {
            let kept = Placement { key: live.key.clone(), target: Target::read(live.last_asked()) }
                .carried_by(carrier);
            if self
                .placements
                .iter()
                .all(|placement| placement.key != kept.key && placement.target != kept.target)
            {
                self.placements.push(kept);
            }
        }
        if self.placements.is_empty() && *gateway.kind == kinds::GATEWAY {
            self.placements.push(Placement::on_gateway(gateway).carried_by(carrier));
        }
    }
}

/// If the Pods cannot be listed the plugin is written, because without one the routes are open.
/// For the same reason a pod in another namespace never counts.
async fn gap_of_sidecars(cluster: &KubeClient, gateway: &ObjectKey, labels: &Labels) -> Option<Gap> {
    let selector = selector_text(labels);
    let pods = cluster.select(&kinds::POD, &gateway.namespace, &selector).await.ok()?;
    let sidecar = pods.iter().find(|pod| workload::has_sidecar(pod) && workload::is_running(pod))?;
    let service = if *gateway.kind == kinds::SERVICE {
        gateway.to_string()
    } else {
        format!("the Service of {gateway}")
    };
    let cause = format!(
        "{service} selects {selector}, and a WasmPlugin with that selector would also run in the sidecar of Pod {}",
        sidecar["metadata"]["name"].as_str().unwrap_or_default()
    );
    Some(Gap::not_attached(cause, "have the Service select the gateway's pods alone"))
}

/// Unless each set of the Gateway's pods may be reached by one of the user's plugins.
pub(crate) fn gap_of_adopted(
    adopted: &[&Plugin],
    gateway: &ObjectKey,
    spec: &Gateway,
    attachment: &Attachment,
) -> Option<Gap> {
    let first = adopted.first()?;
    let references = |plugin: &Plugin| {
        let settings = &plugin.settings;
        let all = items(&settings["targetRefs"]).chain([&settings["targetRef"]]);
        all.filter(|reference| !reference.is_null()).cloned().collect::<Vec<_>>()
    };
    let may_reach = |plugin: &Plugin, pods: Option<&Target>| {
        let references = references(plugin);
        if !references.is_empty() {
            let names_it = references.iter().any(|reference| {
                reference["kind"] == gateway.kind.name && reference["name"] == *gateway.name
            });
            return names_it && pods == Some(&Target::Gateway);
        }
        match (Target::read(&plugin.settings), pods) {
            (Target::Pods(selector), Some(pods)) => !are_disjoint(&selector, &pods.labels(gateway)),
            _ => true,
        }
    };
    // Pods that are not known stand as one set, which only a selector can reach.
    let unknown = attachment.gap.is_some().then_some(None);
    let sets: Vec<_> =
        attachment.placements.iter().map(|placement| Some(&placement.target)).chain(unknown).collect();
    if sets.iter().all(|pods| adopted.iter().any(|plugin| may_reach(plugin, *pods))) {
        return None;
    }
    let remedy =
        "give it a `selector` for the Gateway's pods and the annotation postern.dev/gateway, or delete it";
    if spec.is_deployed_manually() && !references(first).is_empty() {
        let cause = format!(
            "{} has `targetRefs`, which reach only pods labelled {}, and {gateway} is deployed manually",
            first.key,
            wasm_plugin::GATEWAY_NAME_LABEL
        );
        return Some(Gap { is_presumed: sets.len() == 1, ..Gap::not_attached(cause, remedy) });
    }
    Some(Gap::not_attached(format!("{} does not select all the pods of {gateway}", first.key), remedy))
}
