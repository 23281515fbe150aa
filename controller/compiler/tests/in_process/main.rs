//! The compiler's steps, from manifests and with no binary.

mod incremental;
mod lowering;
mod merging;
mod status;

use std::sync::Arc;

use postern_api::Origin;
use postern_api::kinds::Kind;
use postern_compiler::Options;
use postern_compiler::model::Object;
use postern_compiler::snapshot::Snapshot;
use serde_json::{Value as Json, json};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const ON_GATEWAY: &str = "targetRef: {kind: Gateway, name: gw}";
const ON_ROUTE: &str = "targetRef: {kind: HTTPRoute, name: orders}";

fn options() -> Options {
    Options {
        kuadrant_namespace: "kuadrant-system".to_owned(),
        istio_namespace: "istio-system".to_owned(),
        size_budget: None,
        hub: None,
        hub_has_pods: false,
        hub_has_store: None,
        holds_headers: false,
    }
}

/// Returns `None` for a kind that Postern does not read.
fn read(json: &Json) -> Option<Object> {
    let kind = Kind::find(json["apiVersion"].as_str()?, json["kind"].as_str()?).ok()??;
    Object::read(kind, json, Origin::Cluster).ok()
}

/// `path` is `namespace/name`, and `spec` is the inside of a YAML flow mapping.
fn object(api_version: &str, kind: &str, path: &str, spec: &str) -> Object {
    let (namespace, name) = path.split_once('/').unwrap();
    let spec: Json = serde_saphyr::from_str(&format!("{{{spec}}}")).unwrap();
    let metadata = json!({"namespace": namespace, "name": name});
    read(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).unwrap()
}

fn policy(kind: &str, path: &str, spec: &str) -> Object {
    object("postern.dev/v1alpha1", kind, path, spec)
}

/// Returns the Gateway `gw` and its route `orders`.
fn gateway_and_route(namespace: &str) -> [Object; 2] {
    let listeners = "gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]";
    let rules = "parentRefs: [{name: gw}], rules: [{backendRefs: [{name: app, port: 80}]}]";
    [
        object(GATEWAY_API, "Gateway", &format!("{namespace}/gw"), listeners),
        object(GATEWAY_API, "HTTPRoute", &format!("{namespace}/orders"), rules),
    ]
}

fn snapshot(objects: impl IntoIterator<Item = Object>) -> Snapshot {
    let objects = objects.into_iter().map(|object| (object.key.clone(), Arc::new(object)));
    Snapshot { objects: objects.collect(), ..Snapshot::default() }
}

/// Returns a snapshot of `policies`, with a Gateway and a route in the namespace `shop`.
fn shop(policies: impl IntoIterator<Item = Object>) -> Snapshot {
    snapshot(gateway_and_route("shop").into_iter().chain(policies))
}
