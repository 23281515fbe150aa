//! Gathers what bears on each Gateway that Postern has to do with.

use std::collections::BTreeSet;
use std::sync::Arc;

use postern_api::kinds::{self, Kind};
use postern_api::{Labels, ObjectKey, Origin};
use postern_compiler::model::gateway::Gateway as Spec;
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::wasm_plugin::{
    Attachment, Carrier, GATEWAY_NAME_LABEL, Gap, Target, is_subset, selector_text,
};
use postern_shared::config::ProxyKind;
use serde_json::Value as Json;

use super::findings::Check;
use super::mesh::{DEFAULT_REVISION, Mesh, REVISION_LABEL};
use super::policies::Policy;
use super::reader::{Reader, key_of, labels};
use crate::client::items;
use crate::delivery::wasm_plugin::layout::Layout;
use crate::plugin::Plugin;
use crate::workload;

pub(super) struct Gateway<'m> {
    pub(super) key: ObjectKey,
    pub(super) json: Json,
    pub(super) spec: Spec,
    pub(super) proxy: ProxyKind,
    pub(super) mesh: &'m Mesh,
    pub(super) root_namespace: &'m str,
    /// Those that name it. Each of these three is absent if it could not be read.
    pub(super) plugins: Option<Vec<Plugin>>,
    pub(super) attachment: Option<Attachment>,
    pub(super) pods: Option<Vec<Json>>,
    pub(super) class_gap: Option<Gap>,
    /// The config in its plugin, or null.
    pub(super) config: Json,
}

impl Gateway<'_> {
    pub(super) fn annotation(&self, name: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][name].as_str()
    }

    /// Those of each of its pods; or, with none in sight, those that its pods must have.
    pub(super) fn pod_labels(&self) -> Vec<Labels> {
        match &self.pods {
            Some(pods) if !pods.is_empty() => {
                pods.iter().map(|pod| labels(&pod["metadata"]["labels"])).collect()
            }
            _ => self.selectors(),
        }
    }

    fn selectors(&self) -> Vec<Labels> {
        let placements = self.attachment.iter().flat_map(|attachment| &attachment.placements);
        let mut selectors: Vec<_> = placements.map(|placement| placement.target.labels(&self.key)).collect();
        if selectors.is_empty() {
            let plugins = self.plugins.iter().flatten();
            selectors.extend(plugins.map(|plugin| Target::read(&plugin.settings).labels(&self.key)));
        }
        selectors
    }

    /// Whether an object of Istio's applies to a pod of this Gateway that has these labels.
    pub(super) fn is_reached_by(&self, namespace: &str, spec: &Json, pod: &Labels) -> bool {
        let references = items(&spec["targetRefs"]).chain([&spec["targetRef"]]);
        let references: Vec<_> = references.filter(|reference| !reference.is_null()).collect();
        if references.is_empty() {
            // A waypoint takes only what targets it.
            return self.proxy != ProxyKind::Waypoint
                && is_subset(&labels(&spec["selector"]["matchLabels"]), pod)
                && is_subset(&labels(&spec["workloadSelector"]["labels"]), pod);
        }
        let Some(name) = pod.get(GATEWAY_NAME_LABEL) else { return false };
        namespace == self.key.namespace
            && references
                .iter()
                .any(|reference| reference["kind"] == kinds::GATEWAY.name && reference["name"] == **name)
    }
}

/// Those that have a plugin or a policy.
pub(super) async fn read_all<'m>(
    reader: &Reader<'_>,
    policies: &[Policy],
    meshes: &'m [Mesh],
    root_namespace: &'m str,
) -> Vec<Gateway<'m>> {
    let with_policies: BTreeSet<ObjectKey> = policies.iter().flat_map(Policy::gateways).collect();
    let listed = reader.list_in_scope(Check::Plugin, &kinds::GATEWAY).await;
    let mut listed: Vec<(&'static Kind, Json)> =
        listed.into_iter().map(|json| (&kinds::GATEWAY, json)).collect();
    // A tenant's routes are often on a Gateway in another namespace.
    for key in &with_policies {
        if !listed.iter().any(|(kind, json)| key_of(kind, json) == *key) {
            let json = reader.get(Check::Plugin, key).await.filter(|json| !json.is_null());
            listed.extend(json.map(|json| (key.kind, json)));
        }
    }
    let mut gateways = Vec::new();
    for (kind, json) in listed {
        let (key, spec) = match Object::read(kind, &json, Origin::Cluster) {
            Ok(Object { key, body: Body::Gateway(spec), .. }) => (key, spec),
            Ok(Object { key, body: Body::Service(service), .. }) => {
                (key, *service.settings.unwrap_or_default())
            }
            _ => continue,
        };
        let of_revision = |revision: &str| meshes.iter().find(|mesh| mesh.revision == revision);
        let revision = json["metadata"]["labels"][REVISION_LABEL].as_str().unwrap_or(DEFAULT_REVISION);
        let Some(mesh) = of_revision(revision).or(meshes.first()) else { continue };
        let mut gateway = Gateway {
            key,
            json,
            spec,
            proxy: ProxyKind::IstioGateway,
            mesh,
            root_namespace,
            plugins: None,
            attachment: None,
            pods: None,
            class_gap: None,
            config: Json::Null,
        };
        read_plugins(reader, &mut gateway).await;
        if with_policies.contains(&gateway.key)
            || gateway.plugins.as_ref().is_some_and(|plugins| !plugins.is_empty())
        {
            read_attachment(reader, &mut gateway).await;
            gateway.pods = read_pods(reader, &gateway).await;
            gateways.push(gateway);
        }
    }
    gateways
}

async fn read_plugins(reader: &Reader<'_>, gateway: &mut Gateway<'_>) {
    let namespace = &gateway.key.namespace;
    let Some(listed) = reader.list(Check::Plugin, &kinds::WASM_PLUGIN, namespace, "").await else { return };
    let mut listed: Vec<_> = listed.into_iter().map(|json| (Carrier::WasmPlugin, json)).collect();
    for carrier in [Carrier::TrafficExtension, Carrier::ExtensionPolicy] {
        let others = reader.list(Check::Plugin, carrier.kind(), namespace, "").await;
        listed.extend(others.into_iter().flatten().map(|json| (carrier, json)));
    }
    let mut plugins = Vec::new();
    for (carrier, json) in listed {
        let config = carrier.read(json["spec"].clone()).map(|carried| carried.config).unwrap_or_default();
        let Some(plugin) = Plugin::read(&key_of(carrier.kind(), &json), 0, json) else { continue };
        let layout = Layout::find([&plugin].into_iter(), &gateway.key);
        if layout.users.is_empty() && layout.generated.is_empty() {
            continue;
        }
        if !config.is_null() {
            gateway.config = config;
        }
        plugins.push(plugin);
    }
    gateway.plugins = Some(plugins);
}

async fn read_attachment(reader: &Reader<'_>, gateway: &mut Gateway<'_>) {
    let mut snapshot = Snapshot::default();
    let mut keep = |kind: &'static Kind, json: &Json| {
        if let Ok(object) = Object::read(kind, json, Origin::Cluster) {
            snapshot.objects.insert(object.key.clone(), Arc::new(object));
        }
    };
    if *gateway.key.kind == kinds::SERVICE {
        keep(&kinds::SERVICE, &gateway.json);
        gateway.attachment = Some(Attachment::of(&snapshot, &gateway.key, &gateway.spec));
        return;
    }
    let class = ObjectKey::new(&kinds::GATEWAY_CLASS, "", &gateway.spec.gateway_class_name);
    let class = reader.get(Check::Plugin, &class).await.inspect(|json| keep(&kinds::GATEWAY_CLASS, json));
    let mut knows_services = true;
    for service in gateway.spec.addressed_services(&gateway.key.namespace) {
        knows_services &=
            reader.get(Check::Plugin, &service).await.inspect(|json| keep(&kinds::SERVICE, json)).is_some();
    }
    gateway.proxy = snapshot.proxy_of(&gateway.spec);
    gateway.class_gap = Gap::of_class(&snapshot, &gateway.key, &gateway.spec)
        .filter(|gap| class.is_some() || !gap.is_presumed);
    gateway.attachment = knows_services.then(|| Attachment::of(&snapshot, &gateway.key, &gateway.spec));
}

async fn read_pods(reader: &Reader<'_>, gateway: &Gateway<'_>) -> Option<Vec<Json>> {
    let mut pods: Vec<Json> = Vec::new();
    for selector in gateway.selectors() {
        for pod in
            reader.list(Check::Plugin, &kinds::POD, &gateway.key.namespace, &selector_text(&selector)).await?
        {
            if workload::is_running(&pod) && !workload::has_sidecar(&pod) && !pods.contains(&pod) {
                pods.push(pod);
            }
        }
    }
    Some(pods)
}
