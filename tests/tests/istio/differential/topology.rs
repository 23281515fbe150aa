//! Random Gateways, ListenerSets, routes, VirtualServices and policies, valid and broken.
//!
//! Each route labels its replies, Postern's refusals included, so a test learns from Envoy which one it picked.
//! Each policy admits only requests with a pass, and tells the backend its name.

use std::collections::BTreeMap;

use fastrand::Rng;
use postern_tests::manifest::{object, policy, tenant};
use serde_json::{Value as Json, json};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
pub(super) const HOSTNAMES: [&str; 5] =
    ["*", "*.example.com", "shop.example.com", "*.red.example.com", "www.red.example.com"];
pub(super) const NAMESPACES: [&str; 3] = ["red", "blue", "green"];
pub(super) const PATHS: [&str; 5] = ["/", "/a", "/a/b", "/b", "/shop.Orders/List"];

pub(super) fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

pub(super) fn chance(random: &mut Rng, percent: u8) -> bool {
    random.u8(..100) < percent
}

/// A rule of an HTTPRoute or a GRPCRoute, or a route of a VirtualService.
pub(super) struct Rule {
    /// `Kind namespace/name`.
    pub(super) route: String,
    pub(super) namespace: &'static str,
    pub(super) envoy_name: String,
    pub(super) hostnames: Vec<&'static str>,
    /// `namespace/name`.
    pub(super) backend: String,
    pub(super) has_unknown_filter: bool,
}

impl Rule {
    pub(super) fn kind(&self) -> &str {
        self.route.split_once(' ').unwrap().0
    }
}

pub(super) struct Policy {
    pub(super) name: String,
    pub(super) is_broken: bool,
}

#[derive(Default)]
pub(super) struct Topology {
    pub(super) seed: u64,
    /// The Gateway comes first. It is kept from one topology to the next.
    pub(super) manifests: Vec<String>,
    /// By the label of their replies.
    pub(super) rules: BTreeMap<String, Rule>,
    /// By target: a rule's `route`, or `namespace/owner`, or `namespace/owner/listener`.
    pub(super) policies: BTreeMap<String, Policy>,
    /// Red and blue are Tenants.
    pub(super) has_tenants: bool,
    /// Red owns `*.red.example.com`.
    pub(super) has_owned_hostnames: bool,
    parents: Vec<Json>,
}

impl Topology {
    pub(super) fn generate(seed: u64) -> Self {
        let (random, mut topology) = (&mut Rng::with_seed(seed), Self { seed, ..Self::default() });
        topology.add_listeners(random, "Gateway", "infra/gw");
        for position in 0..random.usize(0..3) {
            let path = format!("{}/set{position}", pick(random, &["infra", "infra", "red", "blue"]));
            topology.add_listeners(random, "ListenerSet", &path);
        }
        for _ in 0..random.usize(4..10) {
            topology.add_route(random);
        }
        for position in 0..random.usize(0..3) {
            topology.add_virtual_service(random, position);
        }
        topology.has_tenants = chance(random, 40);
        topology.has_owned_hostnames = topology.has_tenants && random.bool();
        if topology.has_tenants {
            let hostnames = if topology.has_owned_hostnames { "'*.red.example.com'" } else { "" };
            topology
                .manifests
                .push(tenant("red", &format!("{{namespaces: [red], hostnames: [{hostnames}]}}")));
            topology.manifests.push(tenant("blue", "{namespaces: [blue]}"));
        }
        topology
    }

    /// `target` is as for [`policy`].
    fn add_policy(&mut self, random: &mut Rng, namespace: &str, target: &str, key: String) {
        let (name, is_broken) = (format!("p{}", self.policies.len()), chance(random, 8));
        let predicate = if is_broken { "request.nonsense(" } else { "'x-pass' in request.headers" };
        let rules = json!({"rules": {
            "authorization": {"pass": {"patternMatching": {"patterns": [{"predicate": predicate}]}}},
            "response": {"success": {"headers": {"x-policy": {"plain": {"value": name}}}}},
        }});
        self.manifests.push(policy("AuthPolicy", &format!("{namespace}/{name}"), target, &rules.to_string()));
        self.policies.insert(key, Policy { name, is_broken });
    }

    fn add_listeners(&mut self, random: &mut Rng, kind: &str, path: &str) {
        let (namespace, owner) = path.split_once('/').unwrap();
        let is_gateway = kind == "Gateway";
        let mut listeners = BTreeMap::new();
        for position in 0..random.usize(if is_gateway { 2..6 } else { 1..3 }) {
            let (hostname, is_tls) = (pick(random, &[&HOSTNAMES[..], &["*"]].concat()), random.bool());
            let mut listener = json!({"name": format!("l{position}"), "port": 80, "protocol": "HTTP"});
            if is_tls {
                let certificate = if chance(random, 25) { "missing" } else { "certificate" };
                listener["tls"] = json!({"certificateRefs": [{"name": certificate}]});
                (listener["port"], listener["protocol"]) = (json!(443), json!("HTTPS"));
            } else if chance(random, 5) {
                listener["protocol"] = json!("http");
            }
            if hostname != "*" {
                listener["hostname"] = json!(hostname);
            }
            listener["allowedRoutes"]["namespaces"] = match random.u8(..20) {
                0 | 1 => {
                    json!({"from": "Selector", "selector": {"matchLabels": {"kubernetes.io/metadata.name": "red"}}})
                }
                2 => {
                    json!({"from": "Selector", "selector": {"matchExpressions": [{"key": "a", "operator": "Nonsense"}]}})
                }
                _ => json!({"from": "All"}),
            };
            listeners.entry((is_tls, hostname)).or_insert(listener);
        }
        let mut listeners: Vec<Json> = listeners.into_values().collect();
        let names: Vec<String> = listeners.iter().map(|it| it["name"].as_str().unwrap().to_owned()).collect();
        let spec = if is_gateway {
            listeners.push(json!({"name": "marker", "port": 81, "protocol": "HTTP"}));
            json!({"gatewayClassName": "istio", "allowedListeners": {"namespaces": {"from": "All"}}, "listeners": listeners})
        } else {
            json!({"parentRef": {"name": "gw", "namespace": "infra"}, "listeners": listeners})
        };
        self.manifests.push(object(GATEWAY_API, kind, path, json!({"spec": spec})));

        let parent = json!({"kind": kind, "namespace": namespace, "name": owner});
        self.parents.extend(vec![parent.clone(); if is_gateway { 6 } else { 3 }]);
        if chance(random, 15) {
            self.add_policy(random, namespace, &format!("{kind}/{owner}"), path.to_owned());
        }
        for name in names {
            let mut section = parent.clone();
            section["sectionName"] = json!(name);
            self.parents.push(section);
            if chance(random, 15) {
                self.add_policy(
                    random,
                    namespace,
                    &format!("{kind}/{owner}#{name}"),
                    format!("{path}/{name}"),
                );
            }
        }
    }

    fn add_route(&mut self, random: &mut Rng) {
        let (namespace, name) = (pick(random, &NAMESPACES), format!("r{}", random.u8(..3)));
        let kind = if chance(random, 15) { "GRPCRoute" } else { "HTTPRoute" };
        let route = format!("{kind} {namespace}/{name}");
        if self.rules.values().any(|rule| rule.route == route) {
            return;
        }
        let hostnames: Vec<&str> = HOSTNAMES[1..].iter().copied().filter(|_| chance(random, 25)).collect();
        let has_unknown_filter = chance(random, 12);
        let mut rules: Vec<Json> = Vec::new();
        for index in 0..random.usize(1..4) {
            let label = format!("{}.{}", self.seed, self.rules.len());
            let headers = json!([{"name": "x-route", "value": label}, {"name": "x-group", "value": "%METADATA(ROUTE:istio:config)%"}]);
            let mut filters =
                vec![json!({"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": headers}})];
            if has_unknown_filter && index == 0 {
                filters.push(json!({"type": "ExtensionRef", "extensionRef": {"group": "example.com", "kind": "Any", "name": "any"}}));
            }
            let backend = backend(random, namespace);
            let reference = match backend.split_once('/').unwrap() {
                (own, service) if own == namespace => json!({"name": service, "port": 80}),
                _ => {
                    json!({"group": "networking.istio.io", "kind": "Hostname", "name": service_host(&backend), "port": 80})
                }
            };
            let matches: Vec<Json> = (0..random.usize(1..3)).map(|_| route_match(random, kind)).collect();
            let mut rule = json!({"matches": matches, "filters": filters, "backendRefs": [reference]});
            let mut envoy_name = format!("{namespace}.{name}.{index}");
            let stated = self.rule_name(random);
            if let Some(stated) =
                stated.filter(|stated| rules.iter().all(|earlier| earlier["name"] != **stated))
            {
                (rule["name"], envoy_name) = (json!(stated), stated);
            }
            rules.push(rule);
            let hostnames = if hostnames.is_empty() { vec!["*"] } else { hostnames.clone() };
            self.rules.insert(
                label,
                Rule { route: route.clone(), namespace, envoy_name, hostnames, backend, has_unknown_filter },
            );
        }
        let mut parents = vec![random.choice(&self.parents).unwrap().clone()];
        let second = random.choice(&self.parents).unwrap();
        if second["name"] != parents[0]["name"] {
            parents.push(second.clone());
        }
        let spec = json!({"parentRefs": parents, "hostnames": hostnames, "rules": rules});
        self.manifests.push(object(GATEWAY_API, kind, &format!("{namespace}/{name}"), json!({"spec": spec})));
        if chance(random, 60) {
            self.add_policy(random, namespace, &format!("{kind}/{name}"), route);
        }
    }

    /// None, a common one, or another rule's.
    fn rule_name(&self, random: &mut Rng) -> Option<String> {
        match random.u8(..10) {
            0 | 1 => Some("default".to_owned()),
            2 | 3 => random.choice(self.rules.values()).map(|rule| rule.envoy_name.clone()),
            _ => None,
        }
    }

    fn add_virtual_service(&mut self, random: &mut Rng, position: usize) {
        let (namespace, hostname) = (pick(random, &NAMESPACES), pick(random, &HOSTNAMES));
        let (path, label) =
            (format!("{namespace}/v{position}"), format!("{}.{}", self.seed, self.rules.len()));
        let server = json!({"port": {"number": 80, "name": "http", "protocol": "HTTP"}, "hosts": [hostname]});
        let gateway =
            json!({"selector": {"gateway.networking.k8s.io/gateway-name": "gw"}, "servers": [server]});
        self.manifests.push(object("networking.istio.io/v1", "Gateway", &path, json!({"spec": gateway})));
        let (backend, envoy_name) = (backend(random, namespace), self.rule_name(random).unwrap_or_default());
        let http = json!({
            "name": envoy_name,
            "match": [{"uri": {"prefix": pick(random, &PATHS[1..])}}],
            "headers": {"response": {"set": {"x-route": label}}},
            "route": [{"destination": {"host": service_host(&backend), "port": {"number": 80}}}],
        });
        let spec = json!({"hosts": [hostname], "gateways": [format!("v{position}")], "http": [http]});
        self.manifests.push(object("networking.istio.io/v1", "VirtualService", &path, json!({"spec": spec})));
        let (route, hostnames) = (format!("VirtualService {path}"), vec![hostname]);
        self.rules.insert(
            label,
            Rule { route, namespace, envoy_name, hostnames, backend, has_unknown_filter: false },
        );
    }
}

/// Mostly the namespace's own. The Service `gone` does not exist.
fn backend(random: &mut Rng, namespace: &str) -> String {
    match random.u8(..20) {
        0..3 => pick(random, &["red/app", "red/admin", "blue/app", "green/app"]).to_owned(),
        3 => format!("{namespace}/gone"),
        4..10 if namespace == "red" => "red/admin".to_owned(),
        _ => format!("{namespace}/app"),
    }
}

pub(super) fn service_host(path: &str) -> String {
    let (namespace, name) = path.split_once('/').unwrap();
    format!("{name}.{namespace}.svc.cluster.local")
}

fn route_match(random: &mut Rng, kind: &str) -> Json {
    let mut stated = match (kind, random.u8(..10)) {
        ("GRPCRoute", 0..7) => json!({"method": {"service": "shop.Orders"}}),
        ("GRPCRoute", _) => json!({}),
        (_, 0 | 1) => json!({"path": {"type": "Exact", "value": pick(random, &PATHS)}}),
        (_, 2) => {
            json!({"path": {"type": "RegularExpression", "value": pick(random, &[r"/\pL", r"\Q/a\E.*", "(?i)/A/B"])}})
        }
        _ => json!({"path": {"value": pick(random, &["/", "/", "/a", "/a/b", "/b"])}}),
    };
    if chance(random, 30) {
        let (name, kind, value) = random
            .choice([
                ("v", "Exact", "one"),
                ("V", "RegularExpression", "*"),
                ("v", "RegularExpression", r"\pL+"),
                ("host", "Exact", "shop.example.com"),
                ("Host", "RegularExpression", ".*red.*"),
            ])
            .unwrap();
        stated["headers"] = json!([{"name": name, "type": kind, "value": value}]);
    }
    if kind == "HTTPRoute" && chance(random, 10) {
        stated["queryParams"] = json!([{"name": "q", "type": "RegularExpression", "value": "*"}]);
    }
    stated
}
