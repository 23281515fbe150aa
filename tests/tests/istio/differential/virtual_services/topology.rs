//! Random Istio Gateways, VirtualServices, delegates and policies. Each route labels its replies, and each policy
//! admits only requests with a pass, and tells the backend its name.

use std::collections::BTreeMap;

use fastrand::Rng;
use postern_tests::manifest::{object, policy, tenant};
use serde_json::{Value as Json, json};

use crate::differential::topology::{HOSTNAMES, NAMESPACES, chance, pick, service_host};

pub(super) const ISTIO: &str = "networking.istio.io/v1";

pub(super) struct Server {
    /// `namespace/name`.
    pub(super) gateway: String,
    pub(super) is_tls: bool,
    /// The one whose VirtualServices it takes, or `*`.
    pub(super) namespace: &'static str,
    pub(super) host: &'static str,
    /// The most specific first.
    pub(super) policies: Vec<String>,
}

pub(super) struct Route {
    /// That of the VirtualService with hosts, which may be a root.
    pub(super) root_namespace: &'static str,
    pub(super) namespace: &'static str,
    pub(super) gateways: Vec<String>,
    /// `namespace/name`.
    pub(super) backend: String,
    pub(super) has_a_match_by_gateway: bool,
    /// The most specific first.
    pub(super) policies: Vec<String>,
}

#[derive(Default)]
pub(super) struct Topology {
    pub(super) seed: u64,
    pub(super) manifests: Vec<String>,
    pub(super) servers: Vec<Server>,
    /// By the label of their replies.
    pub(super) routes: BTreeMap<String, Route>,
    /// Red and blue are Tenants, and red owns `*.red.example.com`.
    pub(super) has_tenants: bool,
}

/// What a VirtualService's routes have from it, and from its root.
#[derive(Clone)]
struct Parent {
    root_namespace: &'static str,
    gateways: Vec<String>,
    has_a_match_by_gateway: bool,
    policies: Vec<String>,
}

impl Topology {
    pub(super) fn generate(seed: u64) -> Self {
        let (random, mut topology) = (&mut Rng::with_seed(seed), Self { seed, ..Self::default() });
        let gateways: Vec<String> =
            (0..random.usize(1..4)).map(|number| topology.add_gateway(random, number)).collect();
        for number in 0..random.usize(3..8) {
            let (namespace, mut bound) = (pick(random, &NAMESPACES), gateways.clone());
            random.shuffle(&mut bound);
            bound.truncate(random.usize(1..3));
            let mut spec = json!({"hosts": [pick(random, &HOSTNAMES)], "gateways": bound});
            if chance(random, 10) {
                spec["exportTo"] = json!([pick(random, &[".", "infra"])]);
            }
            let parent = Parent {
                root_namespace: namespace,
                gateways: bound,
                has_a_match_by_gateway: false,
                policies: Vec::new(),
            };
            topology.add_virtual_service(random, (namespace, &format!("v{number}")), spec, &parent);
        }
        topology.has_tenants = chance(random, 30);
        if topology.has_tenants {
            topology.manifests.push(tenant("red", "{namespaces: [red], hostnames: ['*.red.example.com']}"));
            topology.manifests.push(tenant("blue", "{namespaces: [blue]}"));
        }
        topology
    }

    /// Adds a policy with that chance, and returns its name.
    fn add_policy(&mut self, random: &mut Rng, percent: u8, namespace: &str, target: &str) -> Option<String> {
        let name = chance(random, percent).then(|| format!("p{}", self.manifests.len()))?;
        let rules = json!({"rules": {
            "authorization": {"pass": {"patternMatching": {"patterns": [{"predicate": "'x-pass' in request.headers"}]}}},
            "response": {"success": {"headers": {"x-policy": {"plain": {"value": name}}}}},
        }});
        self.manifests.push(policy("AuthPolicy", &format!("{namespace}/{name}"), target, &rules.to_string()));
        Some(name)
    }

    fn add_gateway(&mut self, random: &mut Rng, number: usize) -> String {
        let (home, name) = (pick(random, &["infra", "infra", "red", "blue"]), format!("g{number}"));
        let (gateway, target) = (format!("{home}/{name}"), format!("IstioGateway/{name}"));
        let own = self.add_policy(random, 35, home, &target);
        let mut servers = Vec::new();
        for position in 0..random.usize(1..4) {
            let (host, namespace) =
                (pick(random, &[&HOSTNAMES[..], &["*"]].concat()), pick(random, &["*", "*", "*", "red"]));
            // Envoy refuses a whole listener on which two servers have one server name.
            let is_tls =
                chance(random, 40) && !self.servers.iter().any(|other| other.is_tls && other.host == host);
            let (number, protocol) = if is_tls { (443, "HTTPS") } else { (80, "HTTP") };
            let port = json!({"number": number, "name": format!("s{position}"), "protocol": protocol});
            let mut server = json!({"port": port, "hosts": [format!("{namespace}/{host}")]});
            if is_tls {
                server["tls"] = json!({"mode": "SIMPLE", "credentialName": "certificate"});
            }
            servers.push(server);
            let policies = self
                .add_policy(random, 15, home, &format!("{target}#s{position}"))
                .into_iter()
                .chain(own.clone());
            self.servers.push(Server {
                gateway: gateway.clone(),
                is_tls,
                namespace,
                host,
                policies: policies.collect(),
            });
        }
        let selector =
            if chance(random, 80) { json!({"istio": "ingressgateway"}) } else { json!({"app": "ingress"}) };
        self.manifests.push(object(
            ISTIO,
            "Gateway",
            &gateway,
            json!({"spec": {"selector": selector, "servers": servers}}),
        ));
        gateway
    }

    fn add_virtual_service(
        &mut self,
        random: &mut Rng,
        (namespace, name): (&'static str, &str),
        mut spec: Json,
        parent: &Parent,
    ) {
        let target = format!("VirtualService/{name}");
        let own = self.add_policy(random, 35, namespace, &target);
        let (mut routes, mut of_sections) = (Vec::new(), BTreeMap::new());
        for position in 0..random.usize(1..5) {
            let route_name = pick(random, &["", "", "", "one", "two"]);
            let section =
                if route_name.is_empty() { format!("rule-{}", position + 1) } else { route_name.to_owned() };
            let of_section = of_sections.entry(section).or_insert_with_key(|section| {
                self.add_policy(random, 30, namespace, &format!("{target}#{section}"))
            });
            let policies = of_section.iter().chain(&own).chain(&parent.policies).cloned().collect();
            let matches: Vec<Json> =
                (0..random.usize(0..3)).map(|_| route_match(random, &parent.gateways)).collect();
            let has_a_match_by_gateway =
                parent.has_a_match_by_gateway || matches.iter().any(|stated| !stated["gateways"].is_null());
            let mut route = json!({"name": route_name, "match": matches});
            if !spec["hosts"].is_null() && chance(random, 20) {
                let delegate =
                    (pick(random, &[namespace, namespace, "green"]), format!("{name}-d{position}"));
                route["delegate"] = json!({"namespace": delegate.0, "name": delegate.1});
                let spec = if chance(random, 15) { json!({"exportTo": ["."]}) } else { json!({}) };
                self.add_virtual_service(
                    random,
                    (delegate.0, &delegate.1),
                    spec,
                    &Parent { policies, has_a_match_by_gateway, ..parent.clone() },
                );
            } else {
                let backend = if chance(random, 15) {
                    pick(random, &["red/admin", "blue/app"]).to_owned()
                } else {
                    format!("{namespace}/app")
                };
                let is_short = backend == format!("{namespace}/app") && random.bool();
                let label = format!("{}.{}", self.seed, self.routes.len());
                route["headers"] = json!({"response": {"set": {"x-route": label}}});
                route["route"] = json!([{"destination": {"host": if is_short { "app".to_owned() } else { service_host(&backend) }}}]);
                let Parent { root_namespace, gateways, .. } = parent.clone();
                self.routes.insert(
                    label,
                    Route { root_namespace, namespace, gateways, backend, has_a_match_by_gateway, policies },
                );
            }
            routes.push(route);
        }
        spec["http"] = routes.into();
        self.manifests.push(object(
            ISTIO,
            "VirtualService",
            &format!("{namespace}/{name}"),
            json!({"spec": spec}),
        ));
    }
}

fn route_match(random: &mut Rng, gateways: &[String]) -> Json {
    let word = |random: &mut Rng| match random.u8(..5) {
        0 => json!({}),
        1 => json!({"prefix": "on"}),
        2 => json!({"regex": pick(random, &["[0-9]+", "t.*|"])}),
        _ => json!({"exact": pick(random, &["one", "two"])}),
    };
    let path = pick(random, &["/", "/a", "/a", "/a/", "/a/b", "/b"]);
    let mut stated = match random.u8(..10) {
        0 => json!({}),
        1 => json!({"uri": {"regex": pick(random, &["/a.*", "/[ab]/.+", ".*"])}}),
        2 | 3 => json!({"uri": {"exact": path}}),
        _ => json!({"uri": {"prefix": path}}),
    };
    let options = [
        (15, "ignoreUriCase", json!(true)),
        (20, "name", json!(pick(random, &["x", "y"]))),
        (15, "headers", json!({"v": word(random)})),
        (15, "withoutHeaders", json!({"v": word(random)})),
        (10, "queryParams", json!({"q": if random.bool() { json!({}) } else { json!({"exact": "1"}) }})),
        (10, "method", if random.bool() { json!({"exact": "GET"}) } else { json!({"prefix": "P"}) }),
        (5, "authority", json!({"prefix": "shop."})),
        (5, "scheme", json!({"exact": "https"})),
        (8, "port", json!(if random.bool() { 80 } else { 443 })),
        (8, "gateways", json!([gateways[0]])),
        (4, "sourceLabels", json!({"istio": pick(random, &["ingressgateway", "egressgateway"])})),
        (4, "sourceNamespace", json!(pick(random, &["infra", "red"]))),
    ];
    for (percent, field, value) in options {
        if chance(random, percent) {
            stated[field] = value;
        }
    }
    stated
}
