//! Kuadrant's own CRDs, with `--kuadrant`.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, object, route, route_policy};
use postern_tests::{Chart, Crds, Kubernetes, condition, upstream};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::{ENFORCED, PLUGIN, config, items, key_count};

#[test]
fn v1beta2_objects_end_in_the_same_state_in_all_six_orders() {
    const POLICIES: [&str; 2] = [
        "authpolicies/istio-system/gw-1@kuadrant.io/v1beta2",
        "authpolicies/default/toystore@kuadrant.io/v1beta2",
    ];
    const PLUGIN: &str = "wasmplugins/istio-system/postern-gw-1";
    const NOT_FOUND: &str = "Accepted=False/TargetNotFound";
    let Some(upstream) = upstream("the out-of-order case") else { return };
    let files: Vec<String> = postern_tests::entries(&upstream.join("../cases/out-of-order"))
        .iter()
        .map(|it| std::fs::read_to_string(it).unwrap())
        .collect();
    let cluster = Kubernetes::complete();
    cluster.install(Crds::Kuadrant("v1beta2"));
    cluster.apply(&object("v1", "Namespace", "istio-system", json!({})));
    let controller = Chart::install(&cluster, &["kuadrant.enabled=true"]).start(&cluster);
    let state = || {
        controller.settle(&cluster);
        let conditions = |policy: Json| {
            items(&policy["status"]["conditions"])
                .map(|it| json!([it["type"], it["status"], it["message"]]))
                .collect::<Vec<_>>()
        };
        json!([cluster.get(PLUGIN)["spec"], POLICIES.map(|path| conditions(cluster.get(path)))])
    };
    let [of_gateway, of_route] = POLICIES;

    cluster.apply(&files[0]);
    for path in POLICIES {
        cluster.wait_for_condition(path, NOT_FOUND);
    }
    cluster.apply(&files[1]);
    cluster.wait_for_condition(of_gateway, "Accepted=True/Accepted");
    cluster.wait_for_condition(of_gateway, "Enforced=False/Unknown");
    cluster.apply(&files[2]);
    cluster.wait_for_condition(of_route, "Accepted=True/Accepted");
    cluster.wait_for_condition(of_route, ENFORCED);
    cluster.wait_for_condition(of_gateway, "Enforced=False/Overridden");
    let expected = state();

    cluster.delete(&files[2]);
    cluster.wait_for_condition(of_route, NOT_FOUND);
    assert!(condition(&cluster.get(of_route), "Enforced").is_null());
    cluster.wait_for_condition(of_gateway, "Enforced=False/Unknown");
    cluster.apply(&files[2]);

    for order in [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        cluster.delete(&files.join("\n---\n"));
        cluster.wait_for(PLUGIN, Json::is_null);
        for at in order {
            cluster.apply(&files[at]);
            controller.settle(&cluster);
        }
        assert_eq!(state(), expected, "{order:?}");
    }
}

#[test]
fn v1_policies_are_taken_only_when_asked_for() {
    const POLICY: &str = "authpolicies/a/orders@kuadrant.io/v1";
    const PLANS: &str = "planpolicies/a/orders@extensions.kuadrant.io/v1alpha1";
    let cluster = Kubernetes::complete();
    cluster.install(Crds::Kuadrant("v1"));
    let auth =
        route_policy("AuthPolicy", "a/orders", NEEDS_KEY).replace("postern.dev/v1alpha1", "kuadrant.io/v1");
    cluster.install(Crds::KuadrantExtensions);
    let plans = route_policy(
        "PlanPolicy",
        "a/orders",
        "plans: [{tier: all, predicate: 'true', limits: {monthly: 5}}]",
    )
    .replace("postern.dev/v1alpha1", "extensions.kuadrant.io/v1alpha1");
    cluster.apply(&[GATEWAY, &route("a/orders"), &auth, &plans, &api_key("b/alice", "key")].concat());
    let mut without = Chart::install(&cluster, &[]).start(&cluster);
    without.settle(&cluster);
    assert!(cluster.writes().is_empty());
    without.process.stop(Signal::TERM);

    let _with = Chart::install(&cluster, &["kuadrant.enabled=true", "kuadrant.namespace=b"]).start(&cluster);
    cluster.wait_for_condition(POLICY, ENFORCED);
    cluster.wait_for_condition(PLANS, ENFORCED);
    assert!(cluster.get(PLANS)["status"].to_string().contains("whenever the hub restarts"));
    let plugin = cluster.get(PLUGIN);
    assert_eq!((key_count(&plugin), &config(&plugin)["policies"]), (1, &json!(["a/orders"])));
    let explain = ["explain", "-o", "json", "--kuadrant", "--kuadrant-namespace=b", "http://x/orders"];
    assert_eq!(cluster.postern(&explain).json()["status"], 401);
}
