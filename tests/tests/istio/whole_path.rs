//! From the chart and two policies to a gateway that was there before them.

use std::sync::atomic::{AtomicBool, Ordering};

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, per_hour, route_policy, route_with, rule};
use postern_tests::{GatewayPod, Mesh, eventually, get};

const ENFORCED: &str = "Enforced=True/Enforced";

#[test]
fn an_existing_gateway_gives_401_200_and_429_and_the_policies_say_enforced() {
    let mesh = Mesh::start();
    let cluster = &mesh.cluster;
    cluster.apply(&[GATEWAY, &route_with("a/orders", &[rule("/orders", "orders")])].concat());
    let proxy = mesh.start_gateway(&GatewayPod::default());
    let (anonymous, alice) = (get("/orders"), get("/orders").bearer("key"));
    proxy.wait_for_status(&anonymous, 200);

    let _controller = mesh.install_postern(&[]);
    let policies = [
        route_policy("AuthPolicy", "a/orders", NEEDS_KEY),
        route_policy("RateLimitPolicy", "a/orders", &per_hour(2)),
        api_key("a/alice", "key"),
    ];
    cluster.apply(&policies.concat());
    for policy in ["authpolicies/a/orders", "ratelimitpolicies/a/orders"] {
        eventually("the proxy's report", || {
            cluster.wait_for_condition(policy, ENFORCED).contains("Every proxy").then_some(())
        });
    }
    let image = format!("oci://{}/postern-filter:1", mesh.registry.host);
    assert_eq!(cluster.get("wasmplugins/infra/postern-gw")["spec"]["url"], image);

    proxy.wait_for_status(&anonymous, 401);
    assert_eq!(proxy.wait_for_status(&alice, 200).echo()["backend"], "a/orders");
    assert_eq!([(); 2].map(|()| proxy.send(&alice).status), [200, 429]);
    assert_eq!(proxy.send(&get("/nowhere")).status, 404);

    cluster.kubectl("delete secret -n a alice", "").text();
    proxy.wait_for_status(&alice, 401);
}

#[test]
fn a_route_that_moves_between_its_own_services_refuses_no_request() {
    let mesh = Mesh::start();
    let (cluster, _controller) = (&mesh.cluster, mesh.install_postern(&[]));
    let route_to = |service: &str| route_with("red/shop", &[rule("/", service)]);
    let policy = route_policy("AuthPolicy", "red/shop", NEEDS_KEY);
    cluster.apply(&[GATEWAY, &route_to("app"), &policy, &api_key("red/alice", "key")].concat());
    cluster.wait_for("wasmplugins/infra/postern-gw", |plugin| !plugin.is_null());
    let proxy = mesh.start_gateway(&GatewayPod::default());
    let alice = get("/").bearer("key");
    proxy.wait_for_status(&alice, 200);

    let is_done = AtomicBool::new(false);
    let statuses = std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let requests = (0..20_000).take_while(|_| !is_done.load(Ordering::Relaxed));
            requests.map(|_| proxy.send(&alice).status).collect::<Vec<_>>()
        });
        for service in ["admin", "app", "admin", "app"] {
            cluster.apply(&route_to(service));
            let is_there =
                || proxy.wait_for_status(&alice, 200).echo()["backend"] == format!("red/{service}");
            eventually("the new backend", || is_there().then_some(()));
        }
        is_done.store(true, Ordering::Relaxed);
        client.join().unwrap()
    });
    assert!(!statuses.is_empty());
    assert_eq!(statuses.iter().find(|status| **status != 200), None);
}
