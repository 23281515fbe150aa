//! A rule on bodies under a WasmPlugin, and the manual's EnvoyFilter that holds the headers too.

use postern_tests::manifest::{GATEWAY, per_hour, route_policy, route_with, rule};
use postern_tests::{GatewayPod, Mesh, eventually, get, manifests_in, post};

const SMALL_ONLY: &str = "rules: {authorization: {models: {patternMatching: {patterns: [{predicate: \"llm.model == 'small'\"}]}}}}";

#[test]
fn a_rule_judges_the_body_and_a_buffer_after_it_keeps_refused_headers_from_the_backend() {
    let mesh = Mesh::start();
    let (cluster, _controller) = (&mesh.cluster, mesh.install_postern(&[]));
    let limit = route_policy("TokenRateLimitPolicy", "a/orders", &per_hour(1 << 40));
    let route = route_with("a/orders", &[rule("/", "orders")]);
    cluster.apply(&[GATEWAY, &route, &route_policy("AuthPolicy", "a/orders", SMALL_ONLY), &limit].concat());
    cluster.wait_for("wasmplugins/infra/postern-gw", |plugin| !plugin.is_null());
    let proxy_config =
        serde_json::json!({"proxyStatsMatcher": {"inclusionRegexps": [".*upstream_.*_total"]}});
    let proxy = mesh.start_gateway(&GatewayPod { proxy_config, ..GatewayPod::default() });
    let prompt = |bytes, model| format!(r#"{{"input":"{}","model":"{model}"}}"#, "x".repeat(bytes));
    let call = |bytes, model| post("/v1/chat/completions", &prompt(bytes, model));
    let begun = || proxy.admin.stat("outbound.*orders.*upstream_rq_total");

    proxy.wait_for_status(&call(3, "small"), 200);
    for bytes in [3, 20 << 20] {
        assert_eq!(
            [call(bytes, "small"), call(bytes, "large")].map(|call| proxy.send(&call).status),
            [200, 403]
        );
    }
    assert_eq!(proxy.send(&post("/", r#"{"model":"small","model":"large"}"#)).status, 400);
    assert_eq!(proxy.send(&get("/")).status, 403);
    let (before, sent) = (begun(), proxy.admin.stat("outbound.*orders.*upstream_cx_tx_bytes_total"));
    assert_eq!(proxy.send(&call(5 << 20, "large")).status, 403);
    assert!(begun() > before, "the headers have gone first");
    assert!(proxy.admin.stat("outbound.*orders.*upstream_cx_tx_bytes_total") - sent < 4096);

    cluster.apply(&manifests_in("docs/bodies.md").replace("name: edge", "name: gw"));
    eventually("the buffer", || {
        let before = begun();
        (proxy.send(&call(5 << 20, "large")).status == 403 && begun() == before).then_some(())
    });
    let received = proxy.send(&call(20 << 20, "small")).echo();
    assert_eq!(received["headers"]["content-length"], prompt(20 << 20, "small").len().to_string());
    assert_eq!(proxy.send(&call(3, "large")).status, 403);
}
