//! An upgrade from the last release, by the manual's steps. `make test-upgrade` builds that release.

use postern_tests::manifest::{
    GATEWAY, NAMES_KEY, api_key, customers, key_set, per_hour, route, route_policy,
};
use postern_tests::{GatewayPod, Mesh, documents, get, postern};

use crate::under_load::{keeps_its_verdicts, wait_until_served};

const PLUGIN: &str = "wasmplugins/infra/postern-gw";

#[test]
fn no_request_is_dropped_by_an_upgrade_nor_when_the_keys_then_move_to_the_hub() {
    let checkout = std::env::var_os("POSTERN_RELEASE").expect("run this with `make test-upgrade`");
    let mesh = Mesh::start();
    let (cluster, released) = (&mesh.cluster, mesh.install_release(checkout.as_ref()));
    let policies = [
        route_policy("AuthPolicy", "a/orders", NAMES_KEY),
        route_policy("RateLimitPolicy", "a/orders", &per_hour(1_000_000)),
    ];
    cluster.apply(&[GATEWAY, &route("a/orders"), &policies.concat(), &api_key("a/alice", "key")].concat());
    let old_module = cluster.wait_for(PLUGIN, |plugin| !plugin.is_null())["spec"]["sha256"].take();
    let proxy = mesh.start_gateway(&GatewayPod::default());
    proxy.wait_for_status(&get("/orders"), 401);
    wait_until_served(cluster, "ratelimitpolicies/a/orders");

    keeps_its_verdicts(&proxy, || {
        cluster.install_crds(&postern(&["crds"]).text());
        drop(released);
        let _controller = mesh.install_postern(&[]);
        cluster.wait_for(PLUGIN, |plugin| {
            plugin["spec"]["sha256"] != old_module && plugin.to_string().contains("outbound|8083|")
        });
        cluster.patch("apikeysets/a/keys", &documents(&key_set("a/keys", &customers(0..2000)))[0]);
        proxy.wait_for_status(&get("/orders").bearer("key-1999"), 200);
        wait_until_served(cluster, "authpolicies/a/orders");
    });
}
