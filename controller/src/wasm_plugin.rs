//! The WasmPlugin that delivers a Gateway's config.

mod attachment;

pub(crate) use attachment::{
    Attachment, GATEWAY_NAME_LABEL, Gap, Placement, TARGET_FIELDS, Target, are_disjoint, is_subset,
    selector_text,
};

use anyhow::{Result, ensure};
use postern_shared::config::Config;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::api::{ObjectKey, kinds};
use crate::image::{Image, Module};

pub(crate) const PLUGIN_NAME: &str = "postern";
/// Names the Gateway of a plugin that selects pods.
pub(crate) const GATEWAY_ANNOTATION: &str = "postern.dev/gateway";
pub(crate) const PLACEHOLDER_IMAGE: &str =
    concat!("registry.example.com/postern-filter:", env!("CARGO_PKG_VERSION"));

/// Early among the AUTHN plugins, with room for one that must come before.
const PRIORITY: i32 = 1000;

/// Where proxies get the module.
#[derive(Clone)]
pub(crate) struct ModuleSource {
    pub(crate) url: String,
    sha256: String,
    pub(crate) pull_secret: Option<String>,
}

impl ModuleSource {
    /// A reference without a digest is pinned to this release's own module, so the two cannot disagree.
    pub(crate) fn new(reference: &str, pull_secret: Option<String>) -> Result<Self> {
        let url = if reference.contains("://") { reference.to_owned() } else { format!("oci://{reference}") };
        let sha256 = match url.split_once("@sha256:") {
            Some((_, stated)) => stated.to_owned(),
            None if url.starts_with("oci://") => Image::build()?.digest().replace("sha256:", ""),
            None => crate::hex(&Sha256::digest(crate::MODULE)),
        };
        ensure!(
            sha256.len() == 64 && sha256.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')),
            "the digest in {reference} is not a SHA-256"
        );
        Ok(Self { url, sha256, pull_secret })
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        self.url.starts_with("oci://registry.example.com/")
    }

    pub(crate) fn module(&self) -> Module<'_> {
        Module { url: &self.url, sha256: &self.sha256 }
    }

    pub(crate) fn is_named_by(&self, settings: &Json) -> bool {
        settings["url"] == *self.url && settings["sha256"] == *self.sha256
    }

    /// The `spec`, without the config.
    pub(crate) fn settings(&self, gateway: &ObjectKey, target: &Target) -> Json {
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

    pub(crate) fn manifest(&self, gateway: &ObjectKey, placement: &Placement, config: &Config) -> Json {
        let mut manifest = placement.skeleton(gateway);
        manifest["spec"] = self.settings(gateway, &placement.target);
        manifest["spec"]["pluginConfig"] = json!(config);
        manifest
    }
}

impl Placement {
    /// The start of its manifest.
    pub(crate) fn skeleton(&self, gateway: &ObjectKey) -> Json {
        let mut manifest = self.key.skeleton();
        if self.target != Target::Gateway {
            manifest["metadata"]["annotations"] = json!({GATEWAY_ANNOTATION: gateway.name});
        }
        manifest
    }
}

pub(crate) fn key(gateway: &ObjectKey) -> ObjectKey {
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
