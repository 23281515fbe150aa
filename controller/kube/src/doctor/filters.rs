//! The other filters in a Gateway's proxies, which may change a header after Postern, and so the route.

use std::collections::BTreeSet;

use postern_api::kinds::{self, ENVOY_FILTER, Kind, TRAFFIC_EXTENSION, kind};
use postern_compiler::wasm_plugin::PLUGIN_NAME;
use serde_json::Value as Json;

use super::findings::Check;
use super::gateway::Gateway;
use super::reader::{Reader, key_of};
use crate::client::items;

static AUTHORIZATION_POLICY: Kind = kind("security.istio.io", "AuthorizationPolicy", &["v1", "v1beta1"]);

const CHANGED_HEADERS: &str = "postern.dev/changed-headers";

pub(super) async fn check(reader: &Reader<'_>, gateway: &Gateway<'_>) {
    let pods = gateway.pod_labels();
    for kind in [&kinds::WASM_PLUGIN, &TRAFFIC_EXTENSION, &ENVOY_FILTER, &AUTHORIZATION_POLICY] {
        for namespace in BTreeSet::from([gateway.key.namespace.as_str(), gateway.root_namespace]) {
            for object in reader.list(Check::Settings, kind, namespace, "").await.unwrap_or_default() {
                let spec = &object["spec"];
                if adds_filter(kind, spec)
                    && pods.iter().any(|pod| gateway.is_reached_by(namespace, spec, pod))
                {
                    report(reader, gateway, &key_of(kind, &object).to_string());
                }
            }
        }
    }
}

fn adds_filter(kind: &Kind, spec: &Json) -> bool {
    let is_for_gateways = |patch: &Json| {
        !patch["match"]["context"].as_str().is_some_and(|context| context.starts_with("SIDECAR"))
    };
    match kind.name {
        "WasmPlugin" => spec["pluginName"] != PLUGIN_NAME,
        "TrafficExtension" => spec["wasm"]["pluginName"] != PLUGIN_NAME,
        "EnvoyFilter" => items(&spec["configPatches"]).any(is_for_gateways),
        "AuthorizationPolicy" => spec["action"] == "CUSTOM",
        _ => true,
    }
}

fn report(reader: &Reader<'_>, gateway: &Gateway<'_>, subject: &str) {
    let key = &gateway.key;
    if let Some(headers) = gateway.annotation(CHANGED_HEADERS) {
        let message = format!("also runs on {key}, which says that such filters change only [{headers}]");
        return reader.findings.ok(Check::Settings, subject, message);
    }
    let message = format!(
        "also runs on {key}; if it changes a header, a request may take a route whose policies it has not passed"
    );
    let remedy = format!(
        "list the headers that it changes, comma-separated, in the Gateway's annotation {CHANGED_HEADERS}"
    );
    reader.findings.warning(Check::Settings, subject, message, remedy);
}
