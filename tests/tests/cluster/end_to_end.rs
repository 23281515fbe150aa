//! From `kubectl apply` through the controller, a registry and the Istio stand-in, to real Envoy.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, object, policy, route, route_policy};
use postern_tests::{Chart, Istio, Kubernetes, Registry, get, postern};
use serde_json::json;

use crate::{ENFORCED, PLUGIN, POLICY, config, shop};

#[test]
fn a_policy_gives_401_200_and_429_and_a_deleted_key_401() {
    let (cluster, registry) = (Kubernetes::complete(), Registry::start());
    let repository = format!("{}/postern-filter", registry.host);
    let _controller = Chart::install(&cluster, &[&format!("module.repository={repository}"), "module.tag=1"])
        .start(&cluster);
    let mut istio = Istio::start(&cluster);
    // The counter has no value for this key, which puts a null in the config, and the limit is the largest that survives doubles.
    let limits = "limits:
        tight: {rates: [{limit: 2, window: 1h}], when: [{predicate: \"size(request.path) < 9 && true\"}]}
        wide: {rates: [{limit: 9007199254740991, window: 1h}], counters: [{expression: auth.identity.metadata.labels.team}]}";
    cluster.kubectl("apply -f -", &(shop() + &route_policy("RateLimitPolicy", "a/orders", limits))).text();
    cluster
        .kubectl(
            "wait -n a authpolicy/orders ratelimitpolicy/orders --for=condition=Enforced --timeout=60s",
            "",
        )
        .text();
    let (anonymous, alice) = (get("/orders"), get("/orders").bearer("key"));
    istio.wait_for_status(&alice, 403);

    let pushed = postern(&["image", "push", &format!("{repository}:1")]).text();
    assert!(pushed.trim().ends_with(cluster.get(PLUGIN)["spec"]["sha256"].as_str().unwrap()));
    istio.wait_for_status(&anonymous, 401);
    assert_eq!(istio.wait_for_status(&alice, 200).number("x-ratelimit-remaining"), 1);
    assert_eq!([(); 2].map(|()| istio.send(&alice).status), [200, 429]);
    assert_eq!(istio.send(&get("/orders/many").bearer("key")).number("x-ratelimit-limit"), (1 << 53) - 1);
    let explain = || {
        cluster
            .postern(&[
                "explain",
                "-o",
                "json",
                "-H",
                "authorization: Bearer key",
                "http://shop.example.com/orders",
            ])
            .json()
    };
    assert_eq!(json!([explain()["status"], explain()["route"]]), json!([200, "a/orders"]));

    cluster.kubectl("delete secret -n a alice", "").text();
    istio.wait_for_status(&alice, 401);
    assert_eq!(explain()["status"], 401);
}

#[test]
fn an_adopted_plugin_on_an_ingress_gateway_covers_virtual_services_when_they_inherit() {
    let (cluster, registry) = (Kubernetes::complete(), Registry::start());
    let image = postern(&["image", "push", &format!("{}/postern-filter:1", registry.host)]).text();
    let mut istio = Istio::start(&cluster);
    istio.add_virtual_service();
    let spec = json!({"selector": {"matchLabels": {"istio": "ingressgateway"}}, "url": image.trim(), "pluginName": "postern", "failStrategy": "FAIL_OPEN"});
    let own = json!({"metadata": {"annotations": {"postern.dev/gateway": "gw"}}, "spec": spec});
    cluster.apply(&object("extensions.istio.io/v1alpha1", "WasmPlugin", "infra/mine", own));
    cluster.apply(GATEWAY);
    assert!(istio.wait_for_status(&get("/legacy"), 503).reason().contains("no configuration"));

    let _controller = Chart::install(&cluster, &[]).start(&cluster);
    istio.wait_for_status(&get("/legacy"), 200);

    let everyone =
        policy("AuthPolicy", "infra/everyone", "Gateway/gw", NEEDS_KEY) + &api_key("infra/staff", "staff");
    cluster.apply(&[everyone, route("a/orders"), route_policy("AuthPolicy", "a/orders", NEEDS_KEY)].concat());
    cluster
        .wait_for_warning("authpolicies/infra/everyone", "VirtualService routes on Gateway infra/gw get 503");
    cluster.wait_for_warning(POLICY, "WasmPlugin infra/mine is FAIL_OPEN");
    istio.wait_for_status(&get("/legacy").bearer("staff"), 503);

    cluster.patch(
        "gateways/infra/gw",
        &json!({"metadata": {"annotations": {"postern.dev/unknown-routes": "inherit"}}}),
    );
    istio.wait_for_status(&get("/legacy").bearer("staff"), 200);
    assert_eq!(
        [get("/legacy"), get("/orders").bearer("staff")].map(|request| istio.send(&request).status),
        [401, 401]
    );
    cluster.wait_for_condition("authpolicies/infra/everyone", ENFORCED);

    let plugin = cluster.get("wasmplugins/infra/mine");
    let ours =
        crate::items(&plugin["metadata"]["managedFields"]).filter(|entry| entry["manager"] == "postern");
    let owned: Vec<_> =
        ours.flat_map(|entry| entry["fieldsV1"]["f:spec"].as_object().unwrap().keys()).collect();
    assert_eq!(owned, ["f:pluginConfig"]);
    assert!(cluster.get(PLUGIN).is_null());

    // The ingress gateway's pods outlive the Gateway, and must not be left open.
    cluster.delete(GATEWAY);
    istio.wait_for_status(&get("/legacy").bearer("staff"), 503);
    assert!(config(&cluster.get("wasmplugins/infra/mine"))["rules"].is_null());
}
