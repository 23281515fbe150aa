//! A classic ingress gateway, on a cluster that has no Gateway API.

use postern_tests::manifest::{NEEDS_KEY, api_key, istio_gateway, per_hour, policy, virtual_service};
use postern_tests::{GatewayPod, Mesh, MeshSettings, Proxy, eventually, get};

use crate::under_load::{keeps_its_verdicts, wait_until_served};

const PLUGIN: &str = "infra/postern-gw-istio";

/// `a/orders` needs a key, and `red/help` on the same host has no policy.
fn start() -> (Mesh, Proxy) {
    let mesh = Mesh::with(&MeshSettings { lacks_gateway_api: true, ..MeshSettings::default() });
    let manifests = [
        istio_gateway("infra/public"),
        virtual_service("a/orders", "orders"),
        virtual_service("red/help", "app"),
        policy("AuthPolicy", "a/orders", "VirtualService/orders", NEEDS_KEY),
        api_key("a/alice", "key"),
    ];
    mesh.cluster.apply(&manifests.concat());
    let proxy = mesh.start_gateway(&GatewayPod::ingress());
    proxy.wait_for_status(&get("/orders"), 200);
    (mesh, proxy)
}

#[test]
fn one_virtual_service_gets_a_key_and_a_global_limit_and_its_neighbour_is_left_alone() {
    let (mesh, proxy) = start();
    let (cluster, _controller) = (&mesh.cluster, mesh.install_postern(&[]));
    cluster.apply(&policy("RateLimitPolicy", "a/orders", "VirtualService/orders", &per_hour(2)));
    for policy in ["authpolicies/a/orders", "ratelimitpolicies/a/orders"] {
        wait_until_served(cluster, policy);
    }
    let alice = get("/orders").bearer("key");
    proxy.wait_for_status(&get("/orders"), 401);
    assert_eq!([(); 3].map(|()| proxy.send(&alice).status), [200, 200, 429]);
    assert_eq!(proxy.send(&get("/help")).echo()["backend"], "red/app");

    // A new replica has no counts of its own, so only the hub can know that the quota is spent.
    drop(proxy);
    let proxy = mesh.start_gateway(&GatewayPod::ingress());
    assert_eq!([&alice, &get("/help")].map(|request| proxy.send(request).status), [429, 200]);
}

#[test]
fn a_switch_of_delivery_and_back_lets_no_stranger_in_and_refuses_no_key() {
    let (mesh, proxy) = start();
    let (cluster, mut controller) = (&mesh.cluster, Some(mesh.install_postern(&[])));
    wait_until_served(cluster, "authpolicies/a/orders");
    proxy.wait_for_status(&get("/orders"), 401);

    keeps_its_verdicts(&proxy, || {
        for (kind, old, new) in [
            ("TrafficExtension", "wasmplugins", "trafficextensions"),
            ("WasmPlugin", "trafficextensions", "wasmplugins"),
        ] {
            drop(controller.take());
            controller = Some(mesh.install_postern(&[&format!("delivery={kind}")]));
            cluster.wait_for(&format!("{old}/{PLUGIN}"), serde_json::Value::is_null);
            assert!(!cluster.get(&format!("{new}/{PLUGIN}")).is_null());
            wait_until_served(cluster, "authpolicies/a/orders");
            eventually("one filter", || {
                let listeners = serde_json::json!(proxy.record().listeners).to_string();
                (listeners.matches("config_discovery").count() == 1).then_some(())
            });
        }
    });
}
