//! The plugin that delivers a Gateway's config. Its settings are a WasmPlugin's, and a [`Carrier`] spells them.

mod attachment;
mod carrier;

pub use attachment::{
    Attachment, GATEWAY_NAME_LABEL, Gap, Placement, TARGET_FIELDS, Target, are_disjoint, is_subset,
    selector_text,
};
pub use carrier::{Carried, Carrier};

use postern_api::{ObjectKey, kinds};
use postern_shared::config::Config;
use serde_json::{Value as Json, json};

pub const PLUGIN_NAME: &str = "postern";
/// Names the Gateway of a plugin that selects pods.
pub const GATEWAY_ANNOTATION: &str = "postern.dev/gateway";
/// Names the Service of an ingress gateway in the same way.
pub const SERVICE_ANNOTATION: &str = "postern.dev/service";
pub const PLACEHOLDER_IMAGE: &str =
    concat!("registry.example.com/postern-filter:", env!("CARGO_PKG_VERSION"));

/// Early among the AUTHN plugins, with room for one that must come before.
const PRIORITY: i32 = 1000;

/// Where proxies get the module.
#[derive(Clone)]
pub struct ModuleSource {
    pub url: String,
    /// Of the image's manifest, or of the module itself if it is not in an image.
    pub sha256: String,
    pub pull_secret: Option<String>,
}

impl ModuleSource {
    pub fn is_placeholder(&self) -> bool {
        self.url.starts_with("oci://registry.example.com/")
    }

    pub fn is_named_by(&self, settings: &Json) -> bool {
        settings["url"] == *self.url && settings["sha256"] == *self.sha256
    }

    /// The `spec`, without the config.
    pub fn settings(&self, gateway: &ObjectKey, target: &Target) -> Json {
        let mut settings = target.settings(gateway);
        settings["url"] = json!(self.url);
        settings["sha256"] = json!(self.sha256);
        settings["pluginName"] = json!(PLUGIN_NAME);
        settings["phase"] = json!("AUTHN");
        settings["priority"] = json!(PRIORITY);
        settings["failStrategy"] = json!("FAIL_RELOAD");
        if let Some(name) = &self.pull_secret {
            settings["imagePullSecret"] = json!(name);
        }
        settings
    }

    pub fn manifest(&self, gateway: &ObjectKey, placement: &Placement, config: &Config) -> Json {
        let mut manifest = placement.skeleton(gateway);
        manifest["spec"] =
            Carrier::of(placement.key.kind).spec(self.settings(gateway, &placement.target), json!(config));
        manifest
    }
}

impl Placement {
    pub fn carried_by(self, carrier: Carrier) -> Self {
        Self { key: ObjectKey { kind: carrier.kind(), ..self.key }, ..self }
    }

    /// The start of its manifest.
    pub fn skeleton(&self, gateway: &ObjectKey) -> Json {
        let mut manifest = self.key.skeleton();
        if self.target != Target::Gateway {
            let name = if *gateway.kind == kinds::SERVICE { SERVICE_ANNOTATION } else { GATEWAY_ANNOTATION };
            manifest["metadata"]["annotations"] = json!({name: gateway.name});
        }
        manifest
    }
}

pub fn key(gateway: &ObjectKey) -> ObjectKey {
    ObjectKey::fitted(&kinds::WASM_PLUGIN, &gateway.namespace, format!("postern-{}", gateway.name))
}

/// For the pods behind a Gateway's second Service, or a later one.
fn further_key(gateway: &ObjectKey, service: &ObjectKey) -> ObjectKey {
    ObjectKey::fitted(
        &kinds::WASM_PLUGIN,
        &gateway.namespace,
        format!("postern-{}.{}", gateway.name, service.name),
    )
}
