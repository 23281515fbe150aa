//! The traffic that gets to a backend without its policies: round a waypoint, past another's EnvoyExtensionPolicy, or
//! through gateway pods that no plugin reaches.

use std::collections::BTreeSet;
use std::sync::Arc;

use postern_api::{Origin, kinds};
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::wasm_plugin::{Attachment, is_subset, selector_text};
use postern_compiler::{Compilation, Options, compile, lint, some_of};
use postern_shared::config::ProxyKind;

use super::findings::Check;
use super::gateway::Gateway;
use super::policies::Policy;
use super::reader::{Reader, key_of, labels};
use crate::workload;

pub(super) async fn check(reader: &Reader<'_>, gateways: &[Gateway<'_>], policies: &[Policy], root: &str) {
    let policies: Vec<Object> = policies.iter().filter_map(Policy::object).collect();
    let targets_istio = |object: &Object| matches!(&object.body, Body::Policy(policy) if policy.targets.kinds().any(|kind| kind.group == kinds::ISTIO_NETWORKING));
    if !policies.iter().any(targets_istio)
        && gateways.iter().all(|gateway| gateway.proxy == ProxyKind::IstioGateway)
    {
        return;
    }
    let snapshot = read_snapshot(reader, policies).await;
    let options = Options {
        kuadrant_namespace: String::new(),
        istio_namespace: root.to_owned(),
        size_budget: None,
        hub: None,
        hub_has_pods: true,
        hub_has_store: None,
        holds_headers: false,
    };
    let compilation = compile(&snapshot, &options);
    for (object, problem) in lint::ways_round(&compilation) {
        let remedy =
            problem.hint.as_deref().unwrap_or("restrict that traffic with an AuthorizationPolicy of Istio's");
        reader.findings.warning(Check::Settings, &object.key, &problem.message, remedy);
    }
    let switches: BTreeSet<_> =
        compilation.gateways.values().flat_map(|gateway| gateway.switched_off.values()).collect();
    for (key, problem) in
        switches.into_iter().flat_map(|key| compilation.findings.of(key).map(move |problem| (key, problem)))
    {
        reader.findings.error(Check::Plugin, key, &problem.message, problem.hint.clone().unwrap_or_default());
    }
    check_selected_pods(reader, &snapshot, &compilation, root).await;
}

async fn read_snapshot(reader: &Reader<'_>, mut objects: Vec<Object>) -> Snapshot {
    for kind in [
        &kinds::NAMESPACE,
        &kinds::SERVICE,
        &kinds::GATEWAY_CLASS,
        &kinds::GATEWAY,
        &kinds::LISTENER_SET,
        &kinds::HTTP_ROUTE,
        &kinds::GRPC_ROUTE,
        &kinds::ISTIO_GATEWAY,
        &kinds::VIRTUAL_SERVICE,
        &kinds::EXTENSION_POLICY,
        &kinds::TENANT,
    ] {
        let listed = reader.list(Check::Settings, kind, "", "").await.unwrap_or_default();
        objects.extend(listed.iter().filter_map(|json| Object::read(kind, json, Origin::Cluster).ok()));
    }
    Snapshot {
        objects: objects.into_iter().map(|object| (object.key.clone(), Arc::new(object))).collect(),
        ..Snapshot::default()
    }
}

/// The controller knows an Istio Gateway's pods only by their Services. This looks at the pods themselves.
async fn check_selected_pods(
    reader: &Reader<'_>,
    snapshot: &Snapshot,
    compilation: &Compilation<'_>,
    root: &str,
) {
    for gateway in snapshot.of_kind(&kinds::ISTIO_GATEWAY) {
        let Body::IstioGateway(spec) = &gateway.body else { continue };
        let serving = compilation.gateways.values().filter(|compiled| {
            compiled.has_policies()
                && compiled.topology.listeners.iter().any(|listener| listener.owner.key == gateway.key)
        });
        let plugins: Vec<_> =
            serving.map(|compiled| (&compiled.topology.gateway.key, compiled.topology.spec)).collect();
        if plugins.is_empty() {
            continue;
        }
        let pods = reader
            .list(Check::Plugin, &kinds::POD, "", &selector_text(&spec.selector))
            .await
            .unwrap_or_default();
        let has_no_plugin = |pod: &&serde_json::Value| {
            let (namespace, labels) =
                (key_of(&kinds::POD, pod).namespace, labels(&pod["metadata"]["labels"]));
            !plugins.iter().any(|(home, spec)| {
                let mut placements = Attachment::of(snapshot, home, spec).placements.into_iter();
                [root, &namespace].contains(&home.namespace.as_str())
                    && placements.any(|it| is_subset(&it.target.labels(home), &labels))
            })
        };
        let routers = pods.iter().filter(|pod| workload::is_running(pod) && workload::is_a_gateway(pod));
        let bare: Vec<String> =
            routers.filter(has_no_plugin).map(|pod| key_of(&kinds::POD, pod).path()).collect();
        if !bare.is_empty() {
            let message = format!(
                "also selects the pods [{}], which serve its routes with no policy",
                some_of(bare.iter())
            );
            reader.findings.error(
                Check::Plugin,
                &gateway.key,
                message,
                "narrow its selector, or give those pods a Service with the same labels",
            );
        }
    }
}
