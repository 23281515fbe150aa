//! Whatever the API server accepts from one namespace, the others' policies go on being delivered.

use fastrand::Rng;
use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, object, route, route_policy, rule};
use postern_tests::{Kubernetes, children_of, eventually};
use rustix::process::{Signal, kill_process};
use serde_json::{Value as Json, json};

use crate::{ENFORCED, PLUGIN, POLICY, checks, key_count, running_shop};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

fn admit_listener_sets(cluster: &Kubernetes, more_listeners: &[Json]) {
    let mut gateway = postern_tests::documents(GATEWAY).remove(0);
    gateway["spec"]["allowedListeners"] = json!({"namespaces": {"from": "All"}});
    gateway["spec"]["listeners"].as_array_mut().unwrap().extend_from_slice(more_listeners);
    cluster.apply(&format!("---\n{gateway}\n"));
}

fn listener_set(path: &str, listeners: &[Json]) -> String {
    let spec = json!({"parentRef": {"name": "gw", "namespace": "infra"}, "listeners": listeners});
    object(GATEWAY_API, "ListenerSet", path, json!({"spec": spec}))
}

fn explained_status(cluster: &Kubernetes, url: &str, key: &str) -> Json {
    let header = format!("authorization: Bearer {key}");
    cluster.postern(&["explain", "-o", "json", "-H", &header, url]).json()["status"].clone()
}

#[test]
fn a_faulty_listener_leaves_its_siblings_guarded_and_keys_can_still_be_revoked() {
    let (cluster, _chart, _controller) = running_shop(&[]);
    let faulty = json!({"name": "odd", "port": 81, "protocol": "http"});
    admit_listener_sets(&cluster, std::slice::from_ref(&faulty));
    let good = json!({"name": "good", "port": 80, "protocol": "HTTP", "hostname": "blog.test"});
    let spec =
        json!({"parentRefs": [{"kind": "ListenerSet", "name": "extra"}], "rules": [rule("/", "blog")]});
    cluster.apply(
        &[
            listener_set("b/extra", &[good, faulty]),
            object(GATEWAY_API, "HTTPRoute", "b/blog", json!({"spec": spec})),
            route_policy("AuthPolicy", "b/blog", NEEDS_KEY),
        ]
        .concat(),
    );
    cluster.wait_for(PLUGIN, |plugin| !checks(plugin, "b/blog")["auth"].is_null());
    assert_eq!(explained_status(&cluster, "http://blog.test/", "none"), 401);

    cluster.kubectl("delete secret -n a alice", "").text();
    let plugin = cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 0);
    assert!(!checks(&plugin, "a/orders")["auth"].is_null());
    cluster.wait_for_condition(POLICY, ENFORCED);
}

/// Makes listeners and routes that have the CRDs' shapes, with values that no proxy could serve.
struct Generator(Rng);

impl Generator {
    fn pick(&mut self, choices: Json) -> Json {
        self.0.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    fn listener(&mut self, position: usize) -> Json {
        let protocol = self.pick(json!(["HTTP", "HTTP", "http", "Https", "TCP", "UDP", "example.com/any"]));
        let namespaces = self.pick(json!([
            {"from": "All"},
            {"from": "Selector"},
            {"from": "Selector", "selector": {"matchExpressions": [{"key": "", "operator": "Nonsense"}]}},
        ]));
        let kinds = self.pick(json!([[], [{"kind": "HTTPRoute"}], [{"group": "", "kind": "Nonsense"}]]));
        let mut listener = json!({
            "name": format!("l{position}"),
            "port": self.pick(json!([1, 80, 81, 65535])),
            "allowedRoutes": {"namespaces": namespaces, "kinds": kinds},
        });
        if protocol != "TCP" && protocol != "UDP" {
            listener["hostname"] = self.pick(json!(["*.blog.example", "blog.example", "10.0.0.1"]));
        }
        listener["protocol"] = protocol;
        listener
    }

    fn rule(&mut self) -> Json {
        let regex = self.pick(json!(["(", "*", r"\pL+\C", "(?:a{999}){999}", "(?=a)", "\u{1}<&>é", "[z-a]"]));
        let stated = self.pick(json!([
            {"path": {"type": "RegularExpression", "value": regex}},
            {"headers": [{"name": "Host", "type": "RegularExpression", "value": regex}]},
            {"queryParams": [{"name": "q", "type": "RegularExpression", "value": regex}], "method": "CONNECT"},
        ]));
        let backend = self.pick(json!([
            {"name": "..", "port": 1, "weight": 0},
            {"name": "orders", "namespace": "a", "port": 80},
            {"group": "networking.istio.io", "kind": "Hostname", "name": "|||"},
            {"group": "example.com", "kind": "Any", "name": "any"},
        ]));
        let filter = self.pick(json!([
            {"type": "ExtensionRef", "extensionRef": {"group": "", "kind": "Any", "name": "any"}},
            {"type": "RequestMirror", "requestMirror": {"backendRef": backend_without_weight(&backend)}},
            {"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": [{"name": "host", "value": "%"}]}},
            {"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplaceFullPath", "replaceFullPath": ""}}},
        ]));
        json!({
            "name": self.pick(json!(["default", "a.orders.0", "0"])),
            "matches": [stated],
            "backendRefs": [backend],
            "filters": [filter],
            "timeouts": {"request": self.pick(json!(["0s", "99999h99999h99999h99999h"]))},
        })
    }

    /// Its routes have hostnames of their own, since Gateway API lets any route take part of a shared one.
    fn objects(&mut self, name: &str) -> String {
        let listeners: Vec<Json> = (0..self.0.usize(1..3)).map(|position| self.listener(position)).collect();
        let parent = self.pick(json!([
            {"name": "gw", "namespace": "infra"},
            {"name": "gw", "namespace": "infra", "port": 9},
            {"kind": "ListenerSet", "name": name},
            {"kind": "ListenerSet", "name": name, "sectionName": "l0"},
        ]));
        let hostname = self.pick(json!(["blog.example", "*.example", "10.0.0.1"]));
        let spec = json!({"parentRefs": [parent], "hostnames": [hostname], "rules": [self.rule()]});
        let path = format!("b/{name}");
        listener_set(&path, &listeners)
            + &object(GATEWAY_API, "HTTPRoute", &path, json!({"spec": spec}))
            + &route_policy("AuthPolicy", &path, "rules: {authentication: {all: {anonymous: {}}}}")
    }
}

fn backend_without_weight(backend: &Json) -> Json {
    let mut backend = backend.clone();
    backend.as_object_mut().unwrap().remove("weight");
    backend
}

#[test]
fn no_route_or_listener_changes_another_namespaces_verdicts_edits_or_revocations() {
    const EACH_ROUND: usize = 20;
    let (cluster, _chart, _controller) = running_shop(&[]);
    admit_listener_sets(&cluster, &[]);
    for seed in 0..3 {
        let mut generator = Generator(Rng::with_seed(seed));
        let objects: String = (0..EACH_ROUND).map(|at| generator.objects(&format!("r{seed}-{at}"))).collect();
        let applied = cluster.kubectl("apply -f -", &format!("# Not JSON.\n{objects}"));
        let accepted = applied.stdout.lines().count();
        assert!(accepted > 2 * EACH_ROUND, "the API server refused too many: {}", applied.stderr);

        let (path, secret) = (format!("a/new{seed}"), api_key("a/bob", "short-lived"));
        cluster.apply(&[route(&path), route_policy("AuthPolicy", &path, NEEDS_KEY), secret.clone()].concat());
        cluster.wait_for(PLUGIN, |plugin| !checks(plugin, &path)["auth"].is_null() && key_count(plugin) == 2);
        cluster.delete(&secret);
        cluster.wait_for(PLUGIN, |plugin| key_count(plugin) == 1);
        cluster.wait_for_condition(POLICY, ENFORCED);
        let statuses =
            ["key", "short-lived"].map(|key| explained_status(&cluster, "http://shop.test/orders", key));
        assert_eq!(statuses, [200, 401], "seed {seed}");
    }
}

#[test]
fn a_rego_program_is_tried_again_after_its_child_was_starved() {
    let (cluster, _chart, controller) = running_shop(&[]);
    let program = |text: &str| {
        let spec = json!({"rules": {"authorization": {"own": {"opa": {"rego": text}}}}});
        route("b/blog") + &route_policy("AuthPolicy", "b/blog", &spec.to_string())
    };
    cluster.apply(&program("allow { true }"));
    cluster.wait_for_condition("authpolicies/b/blog", ENFORCED);
    controller.settle(&cluster);
    let children = children_of(controller.process.id());
    assert!(!children.is_empty());
    for child in &children {
        kill_process(*child, Signal::STOP).unwrap();
    }

    cluster.apply(&program("allow { 1 == 1 }"));
    eventually("the end of a stopped child", || {
        let alive = children_of(controller.process.id());
        children.iter().any(|child| !alive.contains(child)).then_some(())
    });
    cluster.wait_for_condition("authpolicies/b/blog", ENFORCED);
}
