//! Refusals as gRPC clients see them, over HTTP/2.

use postern_tests::manifest::{GATEWAY, per_hour, policy, route_with};
use postern_tests::{Folder, Run, fixture_jwks, fixture_token, get, http_client};
use serde_json::json;

#[test]
fn grpc_callers_get_grpc_statuses_and_others_get_http_ones() {
    let rule = json!({"matches": [{"method": {"service": "shop.Orders"}}], "backendRefs": [{"name": "orders", "port": 80}]});
    let auth = format!("rules: {{authentication: {{users: {{jwt: {{jwks: {}}}}}}}}}", fixture_jwks());
    let isolation = "identify: [{expression: \"auth.identity['kubernetes.io'].namespace\"}]".to_owned();
    let policies = [("AuthPolicy", auth), ("IsolationPolicy", isolation), ("RateLimitPolicy", per_hour(1))];
    let policies =
        policies.map(|(kind, spec)| policy(kind, "red-web/orders", "GRPCRoute/orders", &spec)).concat();
    let folder = Folder::with(&[(
        "all.yaml",
        &[GATEWAY, &route_with("red-web/orders", &[rule]).replace("HTTPRoute", "GRPCRoute"), &policies]
            .concat(),
    )]);
    let run = Run::on(&folder);

    let client = http_client().http2_prior_knowledge().build().unwrap();
    let call = |token: &str| {
        let request = client
            .post(format!("http://127.0.0.1:{}/shop.Orders/List", run.ports[0]))
            .header("content-type", "application/grpc");
        let response = request.bearer_auth(token).body(vec![0; 5]).send().unwrap();
        assert_eq!(response.status(), 200);
        ["grpc-status", "grpc-message"]
            .map(|name| response.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned())
    };
    assert_eq!(call(fixture_token("from-red-web")), ["", ""], "the backend answers");
    for (token, grpc_status, message, status) in [
        ("", "16", "credential not found", 401),
        (fixture_token("from-blue"), "7", "the caller belongs to another tenant", 403),
        (fixture_token("from-red-web"), "8", "over the limit \"all\" of 1 per 1h", 429),
    ] {
        assert_eq!(call(token), [grpc_status, message]);
        assert_eq!(run.status(&get("/shop.Orders/List").method("POST").bearer(token)), status);
    }
}
