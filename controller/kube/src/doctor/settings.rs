//! The settings of a Gateway and of its proxies that defeat a policy.

use serde_json::Value as Json;

use super::findings::{Check, Findings};
use super::gateway::Gateway;
use crate::client::items;

const PROXY_CONFIG: &str = "proxy.istio.io/config";
const PROXY_PROTOCOL: &str = "postern.dev/proxy-protocol";
const TRUSTED_HOPS: &str = "postern.dev/trusted-hops";

pub(super) fn check(findings: &Findings, gateway: &Gateway<'_>) {
    check_annotations(findings, gateway);
    if gateway.mesh.config["pathNormalization"]["normalization"] == "NONE" {
        findings.warning(
            Check::Settings,
            &gateway.mesh.config_key,
            "has the path normalisation NONE, so a gateway routes `/open/../guarded` by its first part",
            "set `pathNormalization.normalization` to BASE, or a stricter one",
        );
    }
    for topology in topologies(gateway) {
        check_proxy_protocol(findings, gateway, &topology);
        check_hops(findings, gateway, &topology);
    }
}

fn check_annotations(findings: &Findings, gateway: &Gateway<'_>) {
    let key = &gateway.key;
    if gateway.spec.ignore_route_names {
        let message = "has `postern.dev/route-names: ignore`, which turns route binding off: a request may be judged by another route's policies";
        findings.error(Check::Settings, key, message, "remove the annotation, which is for plain Envoy");
    }
    let has_adopted = gateway.plugins.iter().flatten().any(|plugin| !plugin.is_generated);
    if gateway.spec.wasm_plugin_off && !has_adopted {
        let message = "has `postern.dev/wasm-plugin: disabled`, so its routes are open";
        findings.error(Check::Settings, key, message, "remove the annotation");
    }
    if gateway.annotation("postern.dev/unknown-routes") == Some("inherit") {
        let message = "has `postern.dev/unknown-routes: inherit`, so a new route is served without its own policies until the config has it";
        findings.warning(
            Check::Settings,
            key,
            message,
            "remove the annotation, unless VirtualServices' routes need it",
        );
    }
}

/// The `gatewayTopology` of each of its pods: the mesh's, with the pod's own fields in their place.
fn topologies(gateway: &Gateway<'_>) -> Vec<Json> {
    let mut stated: Vec<Option<&str>> = gateway
        .pods
        .iter()
        .flatten()
        .map(|pod| pod["metadata"]["annotations"][PROXY_CONFIG].as_str())
        .collect();
    if stated.is_empty() {
        // Istio copies these to the pods that it deploys.
        let passed_on = gateway.json["spec"]["infrastructure"]["annotations"][PROXY_CONFIG].as_str();
        stated.push(passed_on.or(gateway.annotation(PROXY_CONFIG)));
    }
    let mut topologies = Vec::new();
    for text in stated {
        let own: Json = text.and_then(|text| serde_saphyr::from_str(text).ok()).unwrap_or_default();
        let layers = [&gateway.mesh.config["defaultConfig"], &own];
        let fields = layers.into_iter().filter_map(|layer| layer["gatewayTopology"].as_object()).flatten();
        topologies.push(Json::Object(fields.map(|(name, value)| (name.clone(), value.clone())).collect()));
    }
    topologies
}

/// Expressions stand in the config as text.
fn reads_source_address(config: &Json) -> bool {
    let text = config.to_string();
    ["source.ip", "source.address", "source.remote_address", "\"cidrs\""]
        .iter()
        .any(|mark| text.contains(mark))
}

fn check_proxy_protocol(findings: &Findings, gateway: &Gateway<'_>, topology: &Json) {
    let (key, trust) = (&gateway.key, gateway.annotation(PROXY_PROTOCOL));
    if topology["proxyProtocol"].is_null() {
        return;
    }
    let identifies =
        |check: &Json| items(&check["identify"]).any(|source| source.to_string().contains("podAddress"));
    let uses_pod_address = items(&gateway.config["isolation"]).any(identifies);
    let restrict = "let only the load balancer connect to its pods";
    if uses_pod_address && trust == Some("trusted") {
        let message = "trusts the PROXY protocol, so whoever can connect to its pods can pose as any pod to `podAddress`";
        findings.warning(
            Check::Settings,
            key,
            message,
            format!("{restrict}, or identify callers by mTLS or a token"),
        );
    } else if uses_pod_address {
        let message = "takes the PROXY protocol, whose sender chooses its address, so `podAddress` cannot tell who calls";
        let remedy = format!(
            "identify callers by mTLS or a token; or {restrict}, and annotate it with `{PROXY_PROTOCOL}: trusted`"
        );
        findings.error(Check::Settings, key, message, remedy);
    }
    if reads_source_address(&gateway.config) && trust != Some("trusted") {
        let message = "takes the PROXY protocol, so whoever can connect to its pods chooses the `source.ip` that policies read";
        findings.warning(
            Check::Settings,
            key,
            message,
            format!("{restrict}, and annotate it with `{PROXY_PROTOCOL}: trusted`"),
        );
    }
}

fn check_hops(findings: &Findings, gateway: &Gateway<'_>, topology: &Json) {
    let (key, ours) = (&gateway.key, u64::from(gateway.spec.trusted_hops));
    let istios = topology["numTrustedProxies"].as_u64();
    let is_known = istios.is_some() || !gateway.mesh.config.is_null();
    let istios = istios.unwrap_or(0);
    if is_known && ours != 0 && ours != istios {
        let message = format!(
            "has `{TRUSTED_HOPS}: {ours}`, and Istio's `numTrustedProxies` is {istios}, so `source.ip` may be a client's choice"
        );
        findings.error(Check::Settings, key, message, "make them equal, or remove the annotation");
    }
    if istios > 0 && reads_source_address(&gateway.config) {
        let message = format!(
            "trusts {istios} hops of X-Forwarded-For, so a client that passes fewer proxies chooses the `source.ip` that policies read"
        );
        let remedy =
            "set `numTrustedProxies` to the number of proxies in front, and let nobody connect round them";
        findings.warning(Check::Settings, key, message, remedy);
    }
}
