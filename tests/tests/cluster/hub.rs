//! The hub in the controller: what status learns from it, and who counts when there are two.

use postern_tests::manifest::{per_hour, route_policy};
use postern_tests::{Chart, Istio, Kubernetes, Registry, condition, eventually, free_port, get, postern};
use serde_json::json;

use crate::{ENFORCED, POLICY, shop};

const LIMIT: &str = "ratelimitpolicies/a/orders";

#[test]
fn enforced_means_that_every_live_proxy_serves_the_policy() {
    let (cluster, registry) = (Kubernetes::complete(), Registry::start());
    let repository = format!("{}/postern-filter", registry.host);
    let chart = Chart::install(&cluster, &[&format!("module.repository={repository}"), "module.tag=1"]);
    let leader = chart.start(&cluster);
    cluster.apply(&shop());
    cluster.wait_for_condition(POLICY, ENFORCED);
    let follower = chart.start(&cluster);
    let port = free_port();
    let mut proxies = [(1, &leader), (2, &follower)].map(|(host, controller)| {
        Istio::with_hub(&cluster, ([127, 0, 0, host], port).into(), controller.hub_port)
    });

    let programmed = json!({"type": "Programmed", "status": "True", "reason": "Programmed", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    cluster.patch("gateways/infra/gw/status", &json!({"status": {"conditions": [programmed]}}));
    cluster.wait_for_condition(POLICY, "Enforced=Unknown/NoProxyReporting");

    postern(&["image", "push", &format!("{repository}:1")]).text();
    for proxy in &mut proxies {
        proxy.wait_for_status(&get("/orders"), 401);
        proxy.wait_for_hub();
    }
    assert!(cluster.wait_for_condition(POLICY, ENFORCED).contains("Every proxy"));
    let before = cluster.wait_for(POLICY, |policy| condition(policy, "Warning").is_null());

    cluster.apply(&route_policy("RateLimitPolicy", "a/orders", &per_hour(3)));
    cluster.wait_for_condition(LIMIT, "Enforced=False/Reconciling");
    let alice = get("/orders").bearer("key");
    eventually("the limit", || proxies[0].wait_for_status(&alice, 200).header("x-ratelimit-limit"));
    proxies[0].wait_for_hub();
    leader.settle(&cluster);
    assert_eq!(condition(&cluster.get(LIMIT), "Enforced")["reason"], "Reconciling", "one proxy lacks it");

    proxies[1].wait_for_status(&get("/orders"), 401);
    cluster.wait_for_condition(LIMIT, ENFORCED);
    assert_eq!([1, 0, 1, 0].map(|proxy| proxies[proxy].send(&alice).status), [200, 200, 429, 429]);
    assert_eq!(cluster.get(POLICY), before, "another policy's edit has rewritten this one's status");
}
