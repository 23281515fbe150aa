//! The WasmPlugin that delivers a Gateway's config.

use anyhow::{Result, ensure};
use postern_shared::config::Config;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::api::{ObjectKey, kinds};
use crate::image::Image;

pub(crate) const PLUGIN_NAME: &str = "postern";
pub(crate) const PLACEHOLDER_IMAGE: &str =
    concat!("registry.example.com/postern-filter:", env!("CARGO_PKG_VERSION"));

/// Early among the AUTHN plugins, with room for one that must come before.
const PRIORITY: i32 = 1000;

/// Where proxies get the module.
#[derive(Clone)]
pub(crate) struct ModuleSource {
    url: String,
    sha256: String,
    pull_secret: Option<String>,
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

    /// The `spec`, without the config.
    pub(crate) fn settings(&self, gateway: &ObjectKey) -> Json {
        let mut settings = json!({
            "targetRefs": [{"group": gateway.kind.group, "kind": gateway.kind.name, "name": gateway.name}],
            "url": self.url,
            "sha256": self.sha256,
            "pluginName": PLUGIN_NAME,
            "phase": "AUTHN",
            "priority": PRIORITY,
            "failStrategy": "FAIL_RELOAD",
        });
        self.pull_secret.iter().for_each(|name| settings["imagePullSecret"] = json!(name));
        settings
    }

    pub(crate) fn manifest(&self, gateway: &ObjectKey, config: &Config) -> Json {
        let mut manifest = key(gateway).skeleton();
        manifest["spec"] = self.settings(gateway);
        manifest["spec"]["pluginConfig"] = json!(config);
        manifest
    }
}

pub(crate) fn key(gateway: &ObjectKey) -> ObjectKey {
    ObjectKey::fitted(&kinds::WASM_PLUGIN, &gateway.namespace, format!("postern-{}", gateway.name))
}
