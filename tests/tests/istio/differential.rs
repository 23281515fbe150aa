//! Postern against real istiod, on random topologies. `TOPOLOGIES` sets how many, and `SEED` the first.

mod oracle;
mod tally;
mod topology;
mod virtual_services;

use fastrand::Rng;
use postern_tests::manifest::{object, route_policy};
use postern_tests::{GatewayPod, Ingress, Mesh, Proxy, condition, eventually, get, setting};
use serde_json::json;

use oracle::{Ending, Sent};
use tally::Tally;
use topology::{PATHS, Topology, pick};

const HOSTS: [&str; 5] =
    ["shop.example.com", "www.red.example.com", "api.red.example.com", "new.example.com", "other.test"];

/// Applies a topology, and then a route and a policy that name it. Once those hold, the rest has arrived too.
fn deploy(mesh: &Mesh, proxy: &Proxy, topology: &Topology) {
    let (cluster, seed) = (&mesh.cluster, topology.seed.to_string());
    cluster.apply(&topology.manifests.concat());
    cluster.wait_for("gateways/infra/gw", |gateway| {
        condition(gateway, "Accepted")["observedGeneration"] == gateway["metadata"]["generation"]
    });
    let label = json!({"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": [{"name": "x-seed", "value": seed}]}});
    let rule = json!({"filters": [label], "backendRefs": [{"name": "none", "port": 80}]});
    let spec = json!({"parentRefs": [{"name": "gw", "sectionName": "marker"}], "hostnames": ["marker.test"], "rules": [rule]});
    let refusal = json!({"rules": {
        "authorization": {"nobody": {"patternMatching": {"patterns": [{"predicate": "false"}]}}},
        "response": {"unauthorized": {"message": {"value": seed}}},
    }});
    cluster.apply(
        &(object("gateway.networking.k8s.io/v1", "HTTPRoute", "infra/marker", json!({"spec": spec}))
            + &route_policy("AuthPolicy", "infra/marker", &refusal.to_string())),
    );
    eventually("the marker", || {
        let response = get("/").host("marker.test").send_to(proxy.address(81)).ok()?;
        (response.header("x-seed")? == seed && response.reason() == seed).then_some(())
    });
    proxy.admin.wait_for_stat("total_listeners_warming", |count| count == 0);
}

/// Deletes all but the Gateway.
fn remove(mesh: &Mesh, topology: &Topology) {
    let manifests = format!("# Not JSON.\n{}", topology.manifests[1..].concat());
    mesh.cluster.kubectl("delete --wait=false -f -", &manifests).text();
}

/// Sends one random request. `None` if no listener takes the connection.
fn try_request(proxy: &Proxy, topology: &Topology, random: &mut Rng) -> Option<Result<Ending, String>> {
    let sent = Sent { host: pick(random, &HOSTS), has_pass: random.u8(..3) > 0 };
    let target = format!("{}{}", pick(random, &PATHS), pick(random, &["", "", "?q"]));
    let authority = match random.u8(..10) {
        0 => sent.host.to_uppercase(),
        1 => format!("{}:8080", sent.host),
        _ => sent.host.to_owned(),
    };
    let word = pick(random, &["", "one", "two", "été", "42"]);
    let mut request = get(&target).host(&authority);
    for (name, value) in [("v", word), ("x-pass", if sent.has_pass { "yes" } else { "" })] {
        if !value.is_empty() {
            request = request.header(name, value);
        }
    }
    let server_name = match random.u8(..40) {
        0 => pick(random, &[".example.com", ".red.example.com"]),
        1..10 => pick(random, &HOSTS),
        10..20 => sent.host,
        _ => "",
    };
    let response = match server_name {
        "" => request.send_to(proxy.address(80)),
        odd if odd.starts_with('.') => request.send_with_server_name(proxy.address(443), odd.as_bytes()),
        name => request.over_tls(proxy.tls_client(), name).send_to(proxy.address(443)),
    };
    let response = response.ok()?;
    let describe = |fault| {
        format!(
            "seed {}: {authority}{target}, SNI {server_name:?}, v {word:?}: {fault}: {response:?}",
            topology.seed
        )
    };
    let ending = topology.judge(&sent, &response);
    if ending == Ok(Ending::HeldToANamesake) {
        eprintln!("{}", describe("it was held to a namesake".to_owned()));
    }
    Some(ending.map_err(describe))
}

#[test]
fn what_reaches_a_backend_has_passed_its_own_routes_policies_and_good_requests_are_served() {
    let mesh = Mesh::start();
    let _controller = mesh.install_postern(&[]);
    let (first, count) = (setting("SEED", 0), setting("TOPOLOGIES", 200));
    mesh.cluster.apply(&Topology::generate(first).manifests[0]);
    let proxy = mesh.start_gateway(&GatewayPod::default());

    let mut tally = Tally::new();
    for seed in first..first + count {
        let topology = Topology::generate(seed);
        deploy(&mesh, &proxy, &topology);
        tally.add(seed, &topology.manifests, |random| try_request(&proxy, &topology, random));
        remove(&mesh, &topology);
    }
    tally.check(&[Ending::ServedByItsPolicy, Ending::RefusedByItsPolicy]);
}
