//! Whether a Gateway's plugins reach its pods and no others, and whether their image can be pulled.

use std::collections::BTreeSet;

use oci_client::secrets::RegistryAuth;
use postern_api::{ObjectKey, kinds};
use postern_compiler::some_of;
use postern_compiler::wasm_plugin::{GATEWAY_NAME_LABEL, Target, selector_text};
use postern_outbound::image::{self, Module, Verdict};

use super::findings::{Check, Findings, Severity};
use super::gateway::Gateway;
use super::install::{Controller, image_tag};
use super::mesh;
use super::reader::{Reader, key_of, labels, text};
use crate::client::items;
use crate::delivery::wasm_plugin::layout::{Layout, gap_of_adopted};
use crate::plugin::Plugin;
use crate::workload;

const SELECTOR_SWITCH: &str = "ENABLE_SELECTOR_BASED_K8S_GATEWAY_POLICY";

pub(super) async fn check(reader: &Reader<'_>, gateway: &Gateway<'_>) {
    let (findings, key) = (reader.findings, &gateway.key);
    let is_watched = gateway
        .mesh
        .check_discovery(reader, Check::Plugin, &key.namespace, "Istio ignores its Gateways and plugins")
        .await;
    let proxies = gateway.pods.iter().flatten().filter_map(workload::proxy_container);
    for tag in proxies.map(image_tag).collect::<BTreeSet<_>>() {
        mesh::check_version(findings, format!("A proxy of {key}"), tag);
    }
    let Some(plugins) = &gateway.plugins else { return };
    let layout = Layout::find(plugins.iter(), key);
    if plugins.is_empty() && gateway.spec.wasm_plugin_off {
        return;
    }
    let own_gap = gateway.attachment.as_ref().and_then(|attachment| match layout.adopted.as_slice() {
        [] => attachment.gap.clone(),
        adopted => gap_of_adopted(adopted, key, &gateway.spec, attachment),
    });
    // The pods themselves show whether they have the label that `targetRefs` need.
    let has_pods = gateway.pods.as_ref().is_some_and(|pods| !pods.is_empty());
    let gaps = [gateway.class_gap.clone(), own_gap.filter(|gap| !(gap.is_presumed && has_pods))];
    for gap in gaps.iter().flatten() {
        findings.error(Check::Plugin, key, &gap.cause, &gap.remedy);
    }
    if plugins.is_empty() {
        let remedy = "see whether the controller runs, and what its policies' status says";
        findings.error(Check::Plugin, key, "has policies and no WasmPlugin, so its routes are open", remedy);
    } else if is_watched && gaps.iter().all(Option::is_none) {
        check_pods(findings, gateway, plugins);
    }
    for plugin in plugins {
        check_settings(findings, plugin);
        check_bystanders(reader, gateway, plugin).await;
    }
}

fn check_pods(findings: &Findings, gateway: &Gateway<'_>, plugins: &[Plugin]) {
    let (Some(pods), key) = (&gateway.pods, &gateway.key) else { return };
    if pods.is_empty() {
        return findings.warning(
            Check::Plugin,
            key,
            "has no pods for its plugin to run in",
            "see the Gateway's own status",
        );
    }
    let ignores_selectors = gateway.mesh.switch(SELECTOR_SWITCH, true) == Some(false);
    let (mut bare, mut doubled) = (Vec::new(), Vec::new());
    for pod in pods {
        let (name, labels) = (text(&pod["metadata"]["name"]), labels(&pod["metadata"]["labels"]));
        let needs_reference = ignores_selectors && labels.contains_key(GATEWAY_NAME_LABEL);
        let runs = |plugin: &&Plugin| {
            let has_reference =
                !plugin.settings["targetRefs"].is_null() || !plugin.settings["targetRef"].is_null();
            (has_reference || !needs_reference)
                && gateway.is_reached_by(&key.namespace, &plugin.settings, &labels)
        };
        match plugins.iter().filter(runs).count() {
            0 => bare.push(name),
            1 => {}
            _ => doubled.push(name),
        }
    }
    if !bare.is_empty() {
        let message =
            format!("no plugin attaches to its pods [{}], so their routes are open", some_of(bare.iter()));
        let mut remedy =
            "have the plugin select them, or delete your own plugin so that the controller makes one"
                .to_owned();
        if ignores_selectors {
            remedy += &format!(
                "; istiod's {SELECTOR_SWITCH} makes it ignore selectors on pods labelled {GATEWAY_NAME_LABEL}"
            );
        }
        findings.error(Check::Plugin, key, message, remedy);
    }
    if !doubled.is_empty() {
        let message = format!(
            "its pods [{}] run several of its plugins, and count each request twice",
            some_of(doubled.iter())
        );
        findings.warning(Check::Plugin, key, message, "keep one plugin for each pod");
    }
    if bare.is_empty() && doubled.is_empty() {
        findings.ok(Check::Plugin, key, format!("a plugin attaches to each of its pods ({})", pods.len()));
    }
}

pub(super) fn check_settings(findings: &Findings, plugin: &Plugin) {
    let (key, settings) = (&plugin.key, &plugin.settings);
    if settings["failStrategy"] == "FAIL_OPEN" {
        let message = "is FAIL_OPEN, so requests pass unchecked if the module fails or cannot be pulled";
        findings.error(Check::Settings, key, message, "set `failStrategy: FAIL_RELOAD`");
    }
    if items(&settings["match"]).next().is_some() {
        findings.error(
            Check::Settings,
            key,
            "has `match`, so traffic outside it is not checked",
            "remove `match`",
        );
    }
    if settings["phase"] != "AUTHN" {
        let message =
            "is not in the phase AUTHN, so Istio's own filters may change or answer a request before it";
        findings.error(Check::Settings, key, message, "set `phase: AUTHN`");
    }
    if settings["type"] == "NETWORK" {
        findings.error(Check::Settings, key, "is a network filter, so it sees no requests", "remove `type`");
    }
    if plugin.gateways.len() > 1 {
        findings.error(
            Check::Config,
            key,
            "targets several Gateways, so it gets no config",
            "make one for each",
        );
    } else if plugin.config_fields.is_empty() {
        findings.error(
            Check::Config,
            key,
            "has no config, so it refuses everything",
            "see whether the controller runs",
        );
    }
}

/// A selector in Istio's root namespace applies in every namespace.
async fn check_bystanders(reader: &Reader<'_>, gateway: &Gateway<'_>, plugin: &Plugin) {
    let (home, settings) = (plugin.key.namespace.as_str(), &plugin.settings);
    if !settings["targetRefs"].is_null() || !settings["targetRef"].is_null() {
        return;
    }
    let remedy = "select by labels that only the gateway's pods have, in its Service or in your own plugin";
    let Target::Pods(selector) = Target::read(settings) else {
        return reader.findings.error(
            Check::Plugin,
            &plugin.key,
            "has no selector, so it runs in every proxy",
            remedy,
        );
    };
    let namespace = if home == gateway.root_namespace { "" } else { home };
    let mut strangers = Vec::new();
    for pod in reader
        .list(Check::Plugin, &kinds::POD, namespace, &selector_text(&selector))
        .await
        .unwrap_or_default()
    {
        let key = key_of(&kinds::POD, &pod);
        // An ingress gateway's config is for all that its selector reaches.
        let is_foreign = key.namespace != home
            && *gateway.key.kind != kinds::SERVICE
            && workload::proxy_container(&pod).is_some();
        if workload::is_running(&pod) && (is_foreign || workload::has_sidecar(&pod)) {
            strangers.push(key.path());
        }
    }
    if !strangers.is_empty() {
        let message =
            format!("also runs in pods that are not the gateway's: [{}]", some_of(strangers.iter()));
        reader.findings.error(Check::Plugin, &plugin.key, message, remedy);
    }
}

/// A plugin's URL may be a tenant's, so only the controller's registry is asked, and those that the user names.
pub(super) async fn check_images(
    reader: &Reader<'_>,
    controller: &Controller,
    gateways: &[Gateway<'_>],
    registries: &[String],
) {
    let stated = controller.flag("--image").map(|url| Module { url, sha256: "" });
    let own_server = stated.as_ref().and_then(Module::server);
    let mut seen = BTreeSet::new();
    for plugin in gateways.iter().flat_map(|gateway| gateway.plugins.iter().flatten()) {
        let module = Module { url: text(&plugin.settings["url"]), sha256: text(&plugin.settings["sha256"]) };
        let secret = plugin.settings["imagePullSecret"].as_str();
        let secret = secret.map(|name| ObjectKey::new(&kinds::SECRET, &plugin.key.namespace, name));
        if !seen.insert((module.url, module.sha256, secret.clone())) {
            continue;
        }
        match module.server() {
            Some(server) if Some(&server) != own_server.as_ref() && !registries.contains(&server) => {
                let message = "its image is not checked, because it is not in the controller's registry";
                reader.findings.skipped(
                    Check::Image,
                    &plugin.key,
                    message,
                    format!("give --registry {server}"),
                );
            }
            _ => check_image(reader, &module, secret.as_ref()).await,
        }
    }
    // No plugin has the controller's image before the first policy, or while the image is held back.
    if let Some(module) = stated
        && !seen
            .iter()
            .any(|(url, ..)| url.trim_start_matches("oci://") == module.url.trim_start_matches("oci://"))
    {
        check_image(reader, &module, None).await;
    }
}

async fn check_image(reader: &Reader<'_>, module: &Module<'_>, secret: Option<&ObjectKey>) {
    let (findings, subject) = (reader.findings, module.url.split('?').next().unwrap_or_default());
    let mut credentials = None;
    if let (Some(key), Some(server)) = (secret, module.server())
        && let Some(secret) = reader.get(Check::Image, key).await
    {
        if secret.is_null() {
            findings.error(Check::Image, key, "is the plugin's pull Secret, and does not exist", "create it");
        }
        credentials = image::pull_credentials(&secret, &server);
    }
    let credentials = credentials.or_else(|| module.reference().as_ref().map(image::credentials));
    let push = "push the module with `postern image push`, by the controller's own program, and set the chart's module.repository";
    match module.check(&credentials.unwrap_or(RegistryAuth::Anonymous)).await {
        Verdict::Present if module.sha256.is_empty() => findings.ok(Check::Image, subject, "exists"),
        Verdict::Present => findings.ok(Check::Image, subject, "exists, with the digest that is pinned"),
        Verdict::Wrong(reason) => {
            findings.error(
                Check::Image,
                subject,
                format!("{reason}; a proxy that must pull it answers 403"),
                push,
            );
        }
        Verdict::Unknown(reason) => {
            let remedy = "log in to the registry, or run this where it can be reached";
            findings.skipped(Check::Image, subject, format!("not checked: {reason}"), remedy);
        }
        Verdict::NotAsked if module.server().is_none() => {
            findings.skipped(
                Check::Image,
                subject,
                "is a file on the proxy",
                "see that each of its pods has it",
            );
        }
        Verdict::NotAsked => {
            let is_placeholder = module.server().is_some_and(|server| server == "registry.example.com");
            let severity = if is_placeholder { Severity::Error } else { Severity::Skipped };
            findings.add(severity, Check::Image, subject, "has a name that is reserved for examples", push);
        }
    }
}
