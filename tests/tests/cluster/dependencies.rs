//! CRDs that are missing, late, removed or old.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, per_hour, policy, route, route_policy};
use postern_tests::{Chart, Crds, Kubernetes, condition, documents, postern};
use serde_json::json;

use crate::{ENFORCED, PLUGIN, POLICY, checks, config, items};

#[test]
fn crds_are_picked_up_as_they_come_and_go_without_a_restart() {
    let cluster = Kubernetes::with_own_crds();
    let controller = Chart::install(&cluster, &[]).start(&cluster);
    for kind in ["httproutes", "grpcroutes", "listenersets", "gateways", "wasmplugins"] {
        let is_told =
            |line: &str| line.contains("is not installed") && line.contains(&format!("\"crd\":\"{kind}."));
        postern_tests::eventually(kind, || controller.process.log().lines().any(is_told).then_some(()));
    }
    cluster.apply(
        &(route_policy("AuthPolicy", "a/orders", NEEDS_KEY)
            + &policy("AuthPolicy", "a/grpc", "GRPCRoute/orders", NEEDS_KEY)),
    );
    assert!(
        cluster
            .wait_for_condition(POLICY, "Accepted=False/MissingDependency")
            .contains("httproutes.gateway.networking.k8s.io")
    );

    cluster.install(Crds::GatewayApi("v1.1.0"));
    cluster.apply(&[GATEWAY, &route("a/orders")].concat());
    assert!(
        cluster
            .wait_for_condition(POLICY, "Enforced=False/MissingDependency")
            .contains("wasmplugins.extensions.istio.io")
    );
    cluster.wait_for_condition("authpolicies/a/grpc", "Accepted=False/TargetNotFound");
    cluster.install(Crds::Istio);
    cluster.wait_for_condition(POLICY, ENFORCED);

    cluster
        .kubectl("delete crd grpcroutes.gateway.networking.k8s.io wasmplugins.extensions.istio.io", "")
        .text();
    cluster.wait_for_condition("authpolicies/a/grpc", "Accepted=False/MissingDependency");
    cluster.wait_for_condition(POLICY, "Enforced=False/MissingDependency");
    cluster.install(Crds::GatewayApi("v1.6.1"));
    cluster.install(Crds::Istio);
    cluster.wait_for_condition("authpolicies/a/grpc", "Accepted=False/TargetNotFound");
    cluster.wait_for_condition(POLICY, ENFORCED);
    assert!(!checks(&cluster.get(PLUGIN), "a/orders")["auth"].is_null());
    assert!(
        controller.process.log().lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()),
        "the log is JSON"
    );
}

#[test]
fn an_object_from_an_older_schema_is_reported_and_stops_no_other() {
    let cluster = Kubernetes::complete();
    let negative = route_policy("RateLimitPolicy", "b/odd", &per_hour(-1));
    assert!(cluster.kubectl("apply -f -", &negative).stderr.contains("should be greater than or equal to 0"));
    for (spec, complaint) in [
        ("{}", "exactly one place"),
        ("{defaults: {}, overrides: {}}", "exactly one place"),
        ("{mode: Dry, rules: {}}", "Unsupported value"),
    ] {
        assert!(
            cluster
                .kubectl("apply -f -", &route_policy("AuthPolicy", "b/odd", spec))
                .stderr
                .contains(complaint),
            "{spec}"
        );
    }

    let current = postern(&["crds"]).text();
    let mut old = documents(&current)
        .into_iter()
        .find(|crd| crd["spec"]["names"]["kind"] == "RateLimitPolicy")
        .unwrap();
    let limit = &mut old["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        ["limits"]["additionalProperties"]["properties"];
    limit["rates"]["items"]["properties"]["limit"] = json!({"type": "integer"});
    limit.as_object_mut().unwrap().remove("beforeAuth");
    cluster.install_crds(&old.to_string());
    postern_tests::eventually("the old schema", || {
        (cluster.kubectl("apply -f -", &negative).code == 0).then_some(())
    });
    let good = (0..10).map(|n| {
        route(&format!("a/r{n}")) + &route_policy("RateLimitPolicy", &format!("a/r{n}"), &per_hour(5))
    });
    cluster.apply(&[GATEWAY, &route("b/odd"), &good.collect::<String>()].concat());

    let controller = Chart::install(&cluster, &[]).start(&cluster);
    cluster.wait_for_warning(
        "ratelimitpolicies/a/r0",
        "is older than the controller, and drops spec.limits.*.beforeAuth",
    );
    controller.process.wait_for_log("a CRD is older than the controller", 1);
    cluster.install_crds(&current);
    cluster.apply(&route_policy("RateLimitPolicy", "a/r0", &per_hour(77)));
    cluster.wait_for(PLUGIN, |plugin| {
        items(&config(plugin)["limits"]).any(|layer| layer["limits"][0]["rates"][0]["limit"] == 77)
    });
    (0..10).for_each(|n| drop(cluster.wait_for_condition(&format!("ratelimitpolicies/a/r{n}"), ENFORCED)));
    assert!(
        cluster
            .wait_for_condition("ratelimitpolicies/b/odd", "Accepted=False/Invalid")
            .contains("spec.limits.all.rates[0].limit: -1")
    );
    cluster.wait_for("ratelimitpolicies/a/r0", |policy| condition(policy, "Warning").is_null());

    // What the schema cannot check is reported on the object, and closes its route alone.
    cluster.apply(&route_policy("AuthPolicy", "b/odd", "rules: {authorization: {deny: {patternMatching: {patterns: [{predicate: 'request.raw_body == 1'}]}}}}"));
    assert!(
        cluster
            .wait_for_condition("authpolicies/b/odd", "Accepted=False/Invalid")
            .contains("`request.raw_body` is not supported")
    );
    let plugin = cluster.get(PLUGIN);
    assert!(!checks(&plugin, "b/odd")["closedBy"].is_null() && checks(&plugin, "a/r1")["closedBy"].is_null());
}
