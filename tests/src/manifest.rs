//! Short ways to write the manifests that most tests need. Names are `namespace/name`.

use serde_json::{Value as Json, json};

/// `infra/gw`, with a plain listener on port 80 that admits every namespace.
pub const GATEWAY: &str = include_str!("../golden/gateway.yaml");

/// [`GATEWAY`], with an annotation of Postern's.
pub fn annotated_gateway(name: &str, value: &str) -> String {
    let mut gateway = crate::documents(GATEWAY).remove(0);
    gateway["metadata"]["annotations"][format!("postern.dev/{name}")] = json!(value);
    format!("---\n{gateway}\n")
}

/// `rest` is YAML, and stands beside `metadata`.
pub fn written(api_version: &str, kind: &str, path: &str, rest: &str) -> String {
    object(api_version, kind, path, serde_saphyr::from_str(rest).unwrap())
}

/// One document of a YAML stream, with `rest` beside `metadata`.
pub fn object(api_version: &str, kind: &str, path: &str, mut rest: Json) -> String {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    (rest["apiVersion"], rest["kind"], rest["metadata"]["name"]) =
        (json!(api_version), json!(kind), json!(name));
    if !namespace.is_empty() {
        rest["metadata"]["namespace"] = json!(namespace);
    }
    format!("---\n{rest}\n")
}

/// A rule that sends a path prefix to a Service.
pub fn rule(prefix: &str, service: &str) -> Json {
    json!({"matches": [{"path": {"value": prefix}}], "backendRefs": [{"name": service, "port": 80}]})
}

/// An HTTPRoute on [`GATEWAY`].
pub fn route_with(path: &str, rules: &[Json]) -> String {
    object(
        "gateway.networking.k8s.io/v1",
        "HTTPRoute",
        path,
        json!({"spec": {"parentRefs": [{"name": "gw", "namespace": "infra"}], "rules": rules}}),
    )
}

/// An HTTPRoute that sends `/<name>` to the Service of that name.
pub fn route(path: &str) -> String {
    let name = path.split_once('/').unwrap().1;
    route_with(path, &[rule(&format!("/{name}"), name)])
}

/// Istio's own Gateway, with a plain server on port 80 for every host, on the pods of an ingress gateway.
pub fn istio_gateway(path: &str) -> String {
    let server = json!({"port": {"number": 80, "name": "http", "protocol": "HTTP"}, "hosts": ["*"]});
    let spec = json!({"selector": {"istio": "ingressgateway"}, "servers": [server]});
    object("networking.istio.io/v1", "Gateway", path, json!({"spec": spec}))
}

/// A VirtualService on `infra/public` that sends `/<name>` to `service`, which is in its own namespace.
pub fn virtual_service(path: &str, service: &str) -> String {
    let prefix = format!("/{}", path.split_once('/').unwrap().1);
    let route =
        json!({"match": [{"uri": {"prefix": prefix}}], "route": [{"destination": {"host": service}}]});
    let spec = json!({"hosts": ["shop.example.com"], "gateways": ["infra/public"], "http": [route]});
    object("networking.istio.io/v1", "VirtualService", path, json!({"spec": spec}))
}

/// The Service of an ingress gateway.
pub fn ingress_service(path: &str) -> String {
    let spec = json!({"selector": {"app": "ingress", "istio": "ingressgateway"}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]});
    object("v1", "Service", path, json!({"spec": spec}))
}

/// `target` is `Kind/name` or `Kind/name#section`, and `spec` is the rest of the spec as YAML. Istio's own
/// Gateway is `IstioGateway`.
pub fn policy(kind: &str, path: &str, target: &str, spec: &str) -> String {
    let (target_kind, name) = target.split_once('/').unwrap();
    let (name, section) = name.split_once('#').map_or((name, None), |(name, section)| (name, Some(section)));
    let mut spec: Json = serde_saphyr::from_str(spec).unwrap();
    let (group, target_kind) = match target_kind {
        "IstioGateway" => ("networking.istio.io", "Gateway"),
        "VirtualService" => ("networking.istio.io", target_kind),
        "Service" => ("", target_kind),
        _ => ("gateway.networking.k8s.io", target_kind),
    };
    spec["targetRef"] = json!({"group": group, "kind": target_kind, "name": name});
    section.inspect(|section| spec["targetRef"]["sectionName"] = json!(section));
    object("postern.dev/v1alpha1", kind, path, json!({"spec": spec}))
}

/// A policy on the HTTPRoute of the same name.
pub fn route_policy(kind: &str, path: &str, spec: &str) -> String {
    policy(kind, path, &format!("HTTPRoute/{}", path.split_once('/').unwrap().1), spec)
}

/// The spec of an AuthPolicy that takes the keys that [`api_key`] makes, as bearer tokens.
pub const NEEDS_KEY: &str =
    "rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}}}";

pub fn api_key(path: &str, key: &str) -> String {
    object(
        "v1",
        "Secret",
        path,
        json!({"metadata": {"labels": {"app": "shop"}}, "stringData": {"api_key": key}}),
    )
}

/// An ApiKeySet's entry.
pub fn key_entry(name: &str, key: &str) -> Json {
    let digest = ring::digest::digest(&ring::digest::SHA256, key.as_bytes());
    json!({"name": name, "sha256": digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>()})
}

/// The entries of `customer-<n>`, whose key is `key-<n>`.
pub fn customers(numbers: std::ops::Range<usize>) -> Vec<Json> {
    numbers.map(|number| key_entry(&format!("customer-{number}"), &format!("key-{number}"))).collect()
}

/// [`NEEDS_KEY`] selects it.
pub fn key_set(path: &str, keys: &[Json]) -> String {
    let rest = json!({"metadata": {"labels": {"app": "shop"}}, "spec": {"keys": keys}});
    object("postern.dev/v1alpha1", "ApiKeySet", path, rest)
}

/// As [`NEEDS_KEY`], and it tells the backend the key's `namespace/name` in `x-user`.
pub const NAMES_KEY: &str = "rules:
  authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}, allNamespaces: true}}}
  response: {success: {headers: {x-user: {plain: {selector: '{auth.identity.metadata.namespace}/{auth.identity.metadata.name}'}}}}}";

/// The spec of a RateLimitPolicy with one limit, called `all`.
pub fn per_hour(limit: i64) -> String {
    format!("limits: {{all: {{rates: [{{limit: {limit}, window: 1h}}]}}}}")
}

/// `spec` is YAML.
pub fn tenant(name: &str, spec: &str) -> String {
    object(
        "postern.dev/v1alpha1",
        "Tenant",
        name,
        json!({"spec": serde_saphyr::from_str::<Json>(spec).unwrap()}),
    )
}

pub fn pod(path: &str, address: &str) -> String {
    let spec = json!({"containers": [{"name": "app", "image": "app"}]});
    object("v1", "Pod", path, json!({"spec": spec, "status": {"phase": "Running", "podIP": address}}))
}
