//! Whether a Gateway of Envoy Gateway's has Postern's policy, and a way to the hub.

use std::collections::BTreeSet;

use postern_api::ObjectKey;
use postern_api::kinds::{self, Kind, kind};
use postern_shared::hub::STATIC_CLUSTER;
use serde_json::Value as Json;

use super::findings::Check;
use super::gateway::Gateway;
use super::plugins::check_settings;
use super::reader::{Reader, text};

static ENVOY_PROXY: Kind = kind("gateway.envoyproxy.io", "EnvoyProxy", &["v1alpha1"]);
static ADMISSION_POLICY: Kind = Kind {
    namespaced: false,
    ..kind("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding", &["v1"])
};
static PATCH_POLICY: Kind = kind("gateway.envoyproxy.io", "EnvoyPatchPolicy", &["v1alpha1"]);
const ADMISSION_LABEL: &str = "postern.dev/guards=envoyextensionpolicies";

pub(super) async fn check(reader: &Reader<'_>, gateway: &Gateway<'_>, has_hub: bool) {
    let (findings, key) = (reader.findings, &gateway.key);
    match gateway.plugins.as_deref() {
        Some([]) => {
            let remedy = "see whether the controller runs, and what its policies' status says";
            findings.error(
                Check::Plugin,
                key,
                "has policies and no EnvoyExtensionPolicy, so its routes are open",
                remedy,
            );
        }
        Some(plugins) => {
            for plugin in plugins {
                findings.ok(Check::Plugin, key, format!("has {}", plugin.key));
                check_settings(findings, plugin);
            }
        }
        None => {}
    }
    if reader
        .list(Check::Settings, &ADMISSION_POLICY, "", ADMISSION_LABEL)
        .await
        .is_some_and(|found| found.is_empty())
    {
        let message =
            "whoever can write an EnvoyExtensionPolicy beside one of its routes can switch Postern off there";
        findings.warning(Check::Settings, key, message, "set the chart's envoyGateway.admissionPolicy");
    }
    check_module_source(reader, gateway).await;
    if has_hub && let Some(bootstraps) = bootstraps(reader, gateway).await {
        if bootstraps.contains(STATIC_CLUSTER) {
            findings.ok(Check::Hub, key, format!("its EnvoyProxy adds the cluster {STATIC_CLUSTER}"));
        } else {
            let message = format!(
                "no EnvoyProxy of its own or of its class adds the cluster {STATIC_CLUSTER}, so its proxies cannot reach the hub"
            );
            findings.error(
                Check::Hub,
                key,
                message,
                "add it under `spec.bootstrap`, as docs/envoy-gateway.md shows",
            );
        }
    }
}

/// While Envoy fetches a module for one filter chain, it gives up on that module in every other.
async fn check_module_source(reader: &Reader<'_>, gateway: &Gateway<'_>) {
    let listeners = gateway.spec.listeners.iter().filter(|listener| listener.carries_http());
    let chains: BTreeSet<_> =
        listeners.map(|listener| (listener.port, listener.is_tls().then_some(&listener.name))).collect();
    if chains.len() < 2 {
        return;
    }
    let patches = reader.try_list(&PATCH_POLICY, &gateway.key.namespace, "").await.unwrap_or_default();
    let sets_module = |patch: &Json| {
        patch["spec"]["targetRef"]["name"] == gateway.key.name
            && patch["spec"].to_string().contains("vm_config")
    };
    if !patches.iter().any(sets_module) {
        let message = "a proxy that has just started loads the module for one listener only, and answers 503 on the others";
        let remedy = "have it read the module from a file, as docs/envoy-gateway.md shows";
        reader.findings.warning(Check::Settings, &gateway.key, message, remedy);
    }
}

/// The bootstrap settings of the Gateway's EnvoyProxy and of its class's, as text. `None` if one cannot be read.
async fn bootstraps(reader: &Reader<'_>, gateway: &Gateway<'_>) -> Option<String> {
    let class = ObjectKey::new(&kinds::GATEWAY_CLASS, "", &gateway.spec.gateway_class_name);
    let class = reader.get(Check::Hub, &class).await?;
    let references: [&Json; 2] =
        [&gateway.json["spec"]["infrastructure"]["parametersRef"], &class["spec"]["parametersRef"]];
    let mut found = String::new();
    for reference in references.into_iter().filter(|reference| reference["kind"] == ENVOY_PROXY.name) {
        let namespace = reference["namespace"].as_str().unwrap_or(&gateway.key.namespace);
        let proxy = reader
            .get(Check::Hub, &ObjectKey::new(&ENVOY_PROXY, namespace, text(&reference["name"])))
            .await?;
        found += &proxy["spec"]["bootstrap"].to_string();
    }
    Some(found)
}
