//! The settings of a WasmPlugin that the controller makes.

use postern_compiler::topology::Topology;
use postern_compiler::wasm_plugin::{GATEWAY_ANNOTATION, ModuleSource, Placement, TARGET_FIELDS, Target};
use serde_json::{Value as Json, json};

use crate::plugin::{Plugin, SETTINGS_ANNOTATION};

/// Without these as the controller wants them, the plugin would not enforce. Others may change the rest.
const GUARDED_SETTINGS: [&str; 5] = ["targetRefs", "selector", "pluginName", "sha256", "failStrategy"];
/// These say which module to pull, so they change together.
const MODULE_SETTINGS: [&str; 3] = ["url", "sha256", "imagePullSecret"];

/// A plugin as it should be, without its config.
pub(crate) struct Draft {
    pub(crate) manifest: Json,
    /// The live plugin has these settings already.
    pub(crate) is_current: bool,
    /// A merge patch to make first. Applying would leave a target that someone else has written, beside ours.
    pub(crate) retargeting: Option<Json>,
}

impl Draft {
    /// For a user's plugin, of which only the config is the controller's.
    pub(crate) fn unchanged(plugin: &Plugin) -> Self {
        Self { manifest: plugin.key.skeleton(), is_current: true, retargeting: None }
    }

    /// A setting that someone else has changed stays as they made it, until the controller itself wants another value.
    pub(crate) fn new(
        topology: &Topology<'_>,
        placement: &Placement,
        module: &ModuleSource,
        live: Option<&Plugin>,
        keeps_module: bool,
    ) -> Self {
        let gateway = topology.gateway;
        let mut asked = module.settings(&gateway.key, &placement.target);
        if topology.spec.hub_token_in_environment {
            asked["vmConfig"] =
                json!({"env": [{"name": postern_shared::hub::TOKEN_VARIABLE, "valueFrom": "HOST"}]});
        }
        if let (Some(live), true, Some(fields)) = (live, keeps_module, asked.as_object_mut()) {
            for name in MODULE_SETTINGS {
                match &live.last_asked()[name] {
                    Json::Null => fields.remove(name),
                    value => fields.insert(name.to_owned(), value.clone()),
                };
            }
        }
        let mut settings = asked.clone();
        let mut is_current = false;
        if let Some(live) = live {
            is_current = live.asked_settings == asked
                && live.owner_uids.iter().any(|uid| Some(uid) == gateway.meta.uid.as_ref());
            for (name, value) in settings.as_object_mut().into_iter().flatten() {
                let theirs = &live.settings[name];
                if !GUARDED_SETTINGS.contains(&name.as_str())
                    && !theirs.is_null()
                    && live.asked_settings[name] == *value
                {
                    value.clone_from(theirs);
                }
                is_current &= theirs == value;
            }
        }
        let mut manifest = placement.skeleton(&gateway.key);
        let metadata = &mut manifest["metadata"];
        metadata["labels"] = json!({"app.kubernetes.io/managed-by": "postern"});
        metadata["annotations"][SETTINGS_ANNOTATION] = json!(asked.to_string());
        metadata["ownerReferences"] = json!([{"apiVersion": gateway.api_version, "kind": gateway.key.kind.name, "name": gateway.key.name, "uid": gateway.meta.uid}]);
        manifest["spec"] = settings;
        let retargeting = live.and_then(|live| retargeting(live, &manifest));
        Self { manifest, is_current: is_current && retargeting.is_none(), retargeting }
    }
}

/// One write moves the plugin from any target to the manifest's, so it never has two, or none.
fn retargeting(live: &Plugin, manifest: &Json) -> Option<Json> {
    let wanted = &manifest["spec"];
    if TARGET_FIELDS.iter().all(|name| live.settings[name] == wanted[name]) {
        return None;
    }
    let annotation = &manifest["metadata"]["annotations"][GATEWAY_ANNOTATION];
    let mut patch = json!({"metadata": {"annotations": {GATEWAY_ANNOTATION: annotation}}});
    for name in TARGET_FIELDS {
        patch["spec"][name] = wanted[name].clone();
    }
    if let (Target::Pods(old), Target::Pods(new)) = (Target::read(&live.settings), Target::read(wanted)) {
        for name in old.keys().filter(|name| !new.contains_key(*name)) {
            patch["spec"]["selector"]["matchLabels"][name] = Json::Null;
        }
    }
    Some(patch)
}
