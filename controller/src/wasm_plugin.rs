//! The WasmPlugin that delivers a Gateway's config.

use postern_shared::config::Config;
use serde_json::{Value as Json, json};

use crate::api::ObjectKey;

pub(crate) const API_VERSION: &str = "extensions.istio.io/v1alpha1";
pub(crate) const PLUGIN_NAME: &str = "postern";

/// Early among the AUTHN plugins, with room for one that must come before.
const PRIORITY: i32 = 1000;

pub(crate) fn name(gateway: &ObjectKey) -> String {
    format!("postern-{}", gateway.name)
}

pub(crate) fn manifest(gateway: &ObjectKey, image: &str, config: &Config) -> Json {
    json!({
        "apiVersion": API_VERSION,
        "kind": "WasmPlugin",
        "metadata": {"name": name(gateway), "namespace": gateway.namespace},
        "spec": {
            "targetRefs": [{"group": gateway.kind.group, "kind": gateway.kind.name, "name": gateway.name}],
            "url": if image.contains("://") { image.to_owned() } else { format!("oci://{image}") },
            "pluginName": PLUGIN_NAME,
            "phase": "AUTHN",
            "priority": PRIORITY,
            "failStrategy": "FAIL_RELOAD",
            "pluginConfig": config,
        },
    })
}
