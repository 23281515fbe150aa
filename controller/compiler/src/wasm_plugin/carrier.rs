//! The kinds of object that can carry a config to a proxy, and how each spells a plugin's settings.

use postern_api::kinds::{self, Kind};
use postern_shared::config::ProxyKind;
use serde_json::{Value as Json, json};

use super::{PLUGIN_NAME, PRIORITY, TARGET_FIELDS};
use crate::model::extension_policy::posterns_entry;

/// With the target, these stay at the top of a TrafficExtension's `spec`. The rest is under `wasm`.
const ORDER_FIELDS: [&str; 3] = ["phase", "priority", "match"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Carrier {
    #[default]
    WasmPlugin,
    /// Istio has it from 1.30 on.
    TrafficExtension,
    /// Envoy Gateway's.
    ExtensionPolicy,
}

/// A `spec`, taken apart.
pub struct Carried {
    /// As a WasmPlugin would have them.
    pub settings: Json,
    pub config: Json,
    /// Where the object has the config, as a JSON pointer.
    pub config_pointer: String,
}

fn take(object: &mut Json, field: &str) -> Json {
    object.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default()
}

fn without_nulls(mut object: Json) -> Json {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

impl Carrier {
    pub const ALL: [Self; 3] = [Self::WasmPlugin, Self::TrafficExtension, Self::ExtensionPolicy];

    pub fn kind(self) -> &'static Kind {
        match self {
            Self::WasmPlugin => &kinds::WASM_PLUGIN,
            Self::TrafficExtension => &kinds::TRAFFIC_EXTENSION,
            Self::ExtensionPolicy => &kinds::EXTENSION_POLICY,
        }
    }

    pub fn of(kind: &Kind) -> Self {
        Self::ALL.into_iter().find(|carrier| carrier.kind() == kind).unwrap_or_default()
    }

    /// `self` is what the user has chosen for Istio.
    pub fn for_proxy(self, proxy: ProxyKind) -> Self {
        if proxy == ProxyKind::EnvoyGateway { Self::ExtensionPolicy } else { self }
    }

    pub fn spec(self, mut settings: Json, config: Json) -> Json {
        match self {
            Self::WasmPlugin => {
                settings["pluginConfig"] = config;
                without_nulls(settings)
            }
            Self::TrafficExtension => {
                let top = TARGET_FIELDS
                    .into_iter()
                    .chain(ORDER_FIELDS)
                    .map(|field| (field, take(&mut settings, field)));
                let mut spec = without_nulls(top.collect());
                spec["wasm"] = Self::WasmPlugin.spec(settings, config);
                spec
            }
            Self::ExtensionPolicy => {
                json!({"targetRefs": settings["targetRefs"], "wasm": [extension_entry(&settings, config)]})
            }
        }
    }

    /// `None` for an object that has no module that could be Postern's.
    pub fn read(self, mut spec: Json) -> Option<Carried> {
        let (config, config_pointer) = match self {
            Self::WasmPlugin => (take(&mut spec, "pluginConfig"), "/spec/pluginConfig".to_owned()),
            Self::TrafficExtension => {
                let Json::Object(module) = take(&mut spec, "wasm") else { return None };
                spec.as_object_mut()?.extend(module);
                (take(&mut spec, "pluginConfig"), "/spec/wasm/pluginConfig".to_owned())
            }
            Self::ExtensionPolicy => {
                let position = posterns_entry(&spec)?;
                let config = take(&mut spec["wasm"][position], "config");
                spec = extension_settings(&spec, &spec["wasm"][position]);
                (config, format!("/spec/wasm/{position}/config"))
            }
        };
        Some(Carried { settings: spec, config, config_pointer })
    }
}

fn extension_entry(settings: &Json, config: Json) -> Json {
    let (url, sha256) = (settings["url"].as_str().unwrap_or_default(), &settings["sha256"]);
    let code = if url.starts_with("oci://") {
        let secret = settings["imagePullSecret"].as_str().map(|name| json!({"name": name}));
        json!({"type": "Image", "image": without_nulls(json!({"url": url, "sha256": sha256, "pullSecretRef": secret}))})
    } else {
        json!({"type": "HTTP", "http": {"url": url, "sha256": sha256}})
    };
    let variable = settings["vmConfig"]["env"][0]["name"].as_str().map(|name| json!({"hostKeys": [name]}));
    without_nulls(
        json!({"name": PLUGIN_NAME, "rootID": PLUGIN_NAME, "code": code, "failOpen": false, "env": variable, "config": config}),
    )
}

/// Envoy Gateway has no phase, priority or way to reload, so those read as Postern would have them.
fn extension_settings(spec: &Json, entry: &Json) -> Json {
    let source = &entry["code"][if entry["code"]["type"] == "Image" { "image" } else { "http" }];
    let url = source["url"].as_str().unwrap_or_default();
    let variables = entry["env"]["hostKeys"].as_array().map(|names| {
        json!({"env": names.iter().map(|name| json!({"name": name, "valueFrom": "HOST"})).collect::<Vec<_>>()})
    });
    without_nulls(json!({
        "targetRef": spec["targetRef"],
        "targetRefs": spec["targetRefs"],
        "url": if url.contains("://") { url.to_owned() } else { format!("oci://{url}") },
        "sha256": source["sha256"],
        "imagePullSecret": source["pullSecretRef"]["name"],
        "pluginName": PLUGIN_NAME,
        "phase": "AUTHN",
        "priority": PRIORITY,
        "failStrategy": if entry["failOpen"] == true { "FAIL_OPEN" } else { "FAIL_RELOAD" },
        "vmConfig": variables,
    }))
}
