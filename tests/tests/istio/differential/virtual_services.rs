//! The same test on an ingress gateway, with Istio's own Gateways and VirtualServices.

mod oracle;
mod topology;

use fastrand::Rng;
use postern_tests::manifest::{object, policy};
use postern_tests::{GatewayPod, Ingress, Mesh, MeshSettings, Proxy, eventually, get, setting};
use serde_json::json;

use super::HOSTS;
use super::tally::Tally;
use super::topology::pick;
use oracle::{Ending, Sent};
use topology::{ISTIO, Topology};

const PATHS: [&str; 9] = ["/", "/a", "/A", "/ab", "/a/b", "/a/B", "/a/bc", "/b", "/b/1"];

/// Applies a topology, and then one more object of each kind, which names it. Once those hold, the rest has arrived.
fn deploy(mesh: &Mesh, proxy: &Proxy, topology: &Topology) {
    let (seed, host) = (topology.seed.to_string(), format!("marker-{}.test", topology.seed));
    let server = json!({"port": {"number": 81, "name": "marker", "protocol": "HTTP"}, "hosts": [host]});
    let gateway = json!({"selector": {"istio": "ingressgateway"}, "servers": [server]});
    let route =
        json!({"hosts": [host], "gateways": ["marker"], "http": [{"directResponse": {"status": 200}}]});
    let refusal = json!({"rules": {
        "authorization": {"nobody": {"patternMatching": {"patterns": [{"predicate": "false"}]}}},
        "response": {"unauthorized": {"message": {"value": seed}}},
    }});
    let marker = [
        object(ISTIO, "Gateway", "infra/marker", json!({"spec": gateway})),
        object(ISTIO, "VirtualService", "infra/marker", json!({"spec": route})),
        policy("AuthPolicy", "infra/marker", "VirtualService/marker", &refusal.to_string()),
    ];
    mesh.cluster.apply(&(topology.manifests.concat() + &marker.concat()));
    eventually("the marker", || {
        (get("/").host(&host).send_to(proxy.address(81)).ok()?.reason() == seed).then_some(())
    });
    proxy.admin.wait_for_stat("total_listeners_warming", |count| count == 0);
}

/// Sends one random request. `None` if no listener takes the connection.
fn try_request(proxy: &Proxy, topology: &Topology, random: &mut Rng) -> Option<Result<Ending, String>> {
    let sent = Sent { host: pick(random, &HOSTS), is_tls: random.u8(..3) == 0, has_pass: random.u8(..3) > 0 };
    let target = format!("{}{}", pick(random, &PATHS), pick(random, &["", "", "?q", "?q=1"]));
    let authority = if random.u8(..10) == 0 { format!("{}:8080", sent.host) } else { sent.host.to_owned() };
    let (method, word) =
        (pick(random, &["GET", "GET", "POST"]), pick(random, &["", "one", "only", "two", "42"]));
    let mut request = get(&target).method(method).host(&authority);
    for (name, value) in [("v", word), ("x-pass", if sent.has_pass { "yes" } else { "" })] {
        if !value.is_empty() {
            request = request.header(name, value);
        }
    }
    let server_name = if random.u8(..4) == 0 { pick(random, &HOSTS) } else { sent.host };
    let response = if sent.is_tls {
        request.over_tls(proxy.tls_client(), server_name).send_to(proxy.address(443))
    } else {
        request.send_to(proxy.address(80))
    };
    let response = response.ok()?;
    Some(topology.judge(&sent, &response).map_err(|fault| {
        let connection = if sent.is_tls { server_name } else { "none" };
        format!(
            "seed {}: {method} {authority}{target}, SNI {connection}, v {word:?}: {fault}: {response:?}",
            topology.seed
        )
    }))
}

#[test]
fn what_reaches_a_backend_has_passed_its_own_virtual_services_policies() {
    let mesh = Mesh::with(&MeshSettings { lacks_gateway_api: true, ..MeshSettings::default() });
    let _controller = mesh.install_postern(&[]);
    let (first, count) = (setting("SEED", 0), setting("TOPOLOGIES", 100));
    let proxy = mesh.start_gateway(&GatewayPod::ingress());

    let mut tally = Tally::new();
    for seed in first..first + count {
        let topology = Topology::generate(seed);
        deploy(&mesh, &proxy, &topology);
        tally.add(seed, &topology.manifests, |random| try_request(&proxy, &topology, random));
        mesh.cluster
            .kubectl("delete --wait=false -f -", &format!("# Not JSON.\n{}", topology.manifests.concat()))
            .text();
    }
    tally.check(&[Ending::ServedByItsPolicy, Ending::RefusedByItsPolicy]);
}
