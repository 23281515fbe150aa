//! A WasmPlugin, a TrafficExtension or an EnvoyExtensionPolicy that has to do with Postern, without the bulk of its config.

use postern_api::ObjectKey;
use postern_api::kinds::{self, Kind};
use postern_compiler::wasm_plugin::{
    self, Carried, Carrier, GATEWAY_ANNOTATION, PLUGIN_NAME, SERVICE_ANNOTATION,
};
use postern_shared::config::SigningKeySet;
use serde::Deserialize;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use crate::client::{FIELD_MANAGER, items};

/// The settings that the controller last asked for, so that it can tell its own changes from others'.
pub(super) const SETTINGS_ANNOTATION: &str = "postern.dev/settings";

#[derive(PartialEq)]
pub(super) struct Plugin {
    pub(super) key: ObjectKey,
    pub(super) uid: String,
    pub(super) resource_version: u64,
    /// The controller made it. Otherwise it is a user's.
    pub(super) is_generated: bool,
    /// The Gateways, or the Service of the ingress gateway, in its namespace that it says it is for.
    pub(super) gateways: Vec<ObjectKey>,
    pub(super) owner_uids: Vec<String>,
    /// Its `spec` as a WasmPlugin would have it, without the config.
    pub(super) settings: Json,
    pub(super) asked_settings: Json,
    pub(super) config_pointer: String,
    pub(super) config_digest: [u8; 32],
    pub(super) config_fields: Vec<String>,
    pub(super) signing_keys: Vec<SigningKeySet>,
}

/// Objects' keys are sorted, so this does not depend on how the JSON was written.
pub(super) fn digest(json: &Json) -> [u8; 32] {
    Sha256::digest(json.to_string()).into()
}

impl Plugin {
    /// `None` for a plugin that is none of Postern's business.
    pub(super) fn read(key: &ObjectKey, resource_version: u64, mut json: Json) -> Option<Self> {
        let metadata = json["metadata"].take();
        let Carried { settings, config, config_pointer } = Carrier::of(key.kind).read(json["spec"].take())?;
        let asked_settings = metadata["annotations"][SETTINGS_ANNOTATION]
            .as_str()
            .and_then(|text| serde_json::from_str::<Json>(text).ok());
        let asked_settings = asked_settings.unwrap_or_default();
        let owns_settings = |entry: &Json| {
            entry["manager"] == FIELD_MANAGER && !entry["fieldsV1"]["f:spec"]["f:pluginName"].is_null()
        };
        let annotations = [(GATEWAY_ANNOTATION, &kinds::GATEWAY), (SERVICE_ANNOTATION, &kinds::SERVICE)];
        let annotated = annotations.into_iter().find_map(|(annotation, kind)| {
            let path = metadata["annotations"][annotation].as_str()?;
            let (namespace, name) = path.split_once('/').unwrap_or((&key.namespace, path));
            // Another namespace's config is not this plugin's owner's to ask for.
            Some(Vec::from_iter((namespace == key.namespace).then(|| ObjectKey::new(kind, namespace, name))))
        });
        // A user's copy of a generated plugin has the annotations too, but not the name.
        let has_generated_name = |gateway: &ObjectKey| {
            let rest = key.name.strip_prefix(&wasm_plugin::key(gateway).name);
            rest.is_some_and(|rest| {
                rest.is_empty() || (rest.starts_with('.') && !asked_settings["selector"].is_null())
            })
        };
        let asked_for = annotated.clone().unwrap_or_else(|| gateways_of(key, &asked_settings));
        let was_asked_for = !asked_settings.is_null() && asked_for.iter().any(has_generated_name);
        let is_generated = was_asked_for || items(&metadata["managedFields"]).any(owns_settings);
        if !is_generated && settings["pluginName"] != PLUGIN_NAME && !key.name.starts_with("postern-") {
            return None;
        }

        let owners = named(key, items(&metadata["ownerReferences"]), &[&kinds::GATEWAY, &kinds::SERVICE]);
        let gateways = if is_generated && owners.len() == 1 {
            owners
        } else if settings["pluginName"] != PLUGIN_NAME {
            Vec::new()
        } else {
            annotated.unwrap_or_else(|| gateways_of(key, &settings))
        };
        let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
        Some(Self {
            key: key.clone(),
            uid: text(&metadata["uid"]),
            resource_version,
            is_generated,
            gateways,
            owner_uids: items(&metadata["ownerReferences"]).map(|owner| text(&owner["uid"])).collect(),
            settings,
            asked_settings,
            config_pointer,
            config_digest: digest(&config),
            config_fields: config.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect(),
            signing_keys: Vec::deserialize(&config["signingKeys"]).unwrap_or_default(),
        })
    }

    /// The Gateway whose config it should have. One config cannot serve several.
    pub(super) fn gateway(&self) -> Option<&ObjectKey> {
        self.gateways.first().filter(|_| self.gateways.len() == 1)
    }

    /// The settings that the controller asked for last; or its own, if the record of those is gone.
    pub(super) fn last_asked(&self) -> &Json {
        if self.asked_settings["url"].is_string() { &self.asked_settings } else { &self.settings }
    }

    /// What its settings put at risk.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let risks = [
            (
                self.settings["failStrategy"] == "FAIL_OPEN",
                "is FAIL_OPEN, so requests pass unchecked if the module fails or cannot be pulled",
            ),
            (
                items(&self.settings["match"]).next().is_some(),
                "has `match`, so traffic outside it is not checked",
            ),
            (self.gateways.len() > 1, "targets several Gateways, so it gets no config; make one for each"),
        ];
        risks.into_iter().filter(|(holds, _)| *holds).map(|(_, risk)| format!("{} {risk}", self.key))
    }
}

fn gateways_of(plugin: &ObjectKey, settings: &Json) -> Vec<ObjectKey> {
    named(plugin, items(&settings["targetRefs"]).chain([&settings["targetRef"]]), &[&kinds::GATEWAY])
}

fn named<'a>(
    plugin: &ObjectKey,
    references: impl Iterator<Item = &'a Json>,
    among: &[&'static Kind],
) -> Vec<ObjectKey> {
    let key = |reference: &Json| {
        let kind = among.iter().find(|kind| reference["kind"] == kind.name)?;
        Some(ObjectKey::new(kind, &plugin.namespace, reference["name"].as_str()?))
    };
    references.filter_map(key).collect()
}
