//! Which rule the commands take a request to have, and what `check` says of rules that cannot be served as written.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, object, route_policy, route_with, rule, tenant};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, only_problem};

fn route_on(kind: &str, path: &str, hostname: &str, rule: &Json) -> String {
    let spec = json!({"parentRefs": [{"name": "gw", "namespace": "infra"}], "hostnames": [hostname], "rules": [rule]});
    object("gateway.networking.k8s.io/v1", kind, path, json!({"spec": spec}))
}

fn gateway_with(edit: impl FnOnce(&mut Json)) -> String {
    let mut gateway = postern_tests::documents(GATEWAY).remove(0);
    edit(&mut gateway);
    format!("---\n{gateway}\n")
}

#[test]
fn groups_of_the_same_age_are_ordered_by_hostname() {
    let manifests = [
        gateway_with(|gateway| gateway["spec"]["listeners"][0]["hostname"] = json!("shop.example.com")),
        route_on("HTTPRoute", "a/exact", "shop.example.com", &rule("/x", "exact")),
        route_on("HTTPRoute", "a/wild", "*.example.com", &rule("/x", "wild")),
    ];
    assert_passes(&manifests.concat(), "[{url: shop.example.com/x, expect: {status: 200, route: a/wild}}]");
}

#[test]
fn a_grpc_service_goes_before_a_prefix_with_its_name() {
    let service = json!({"matches": [{"method": {"service": "shop.Orders"}}], "backendRefs": [{"name": "rpc", "port": 80}]});
    let manifests = [
        GATEWAY,
        &route_on("HTTPRoute", "a/http", "shop.test", &rule("/shop.Orders", "http")),
        &route_on("GRPCRoute", "a/rpc", "shop.test", &service),
    ];
    assert_passes(
        &manifests.concat(),
        "[{url: shop.test/shop.Orders/List, expect: {status: 200, route: a/rpc}}]",
    );
}

#[test]
fn header_names_that_differ_in_case_must_both_match() {
    let headers = json!([{"name": "v", "type": "RegularExpression", "value": "a.*"}, {"name": "V", "type": "RegularExpression", "value": ".*z"}]);
    let both = json!({"matches": [{"headers": headers}], "backendRefs": [{"name": "app", "port": 80}]});
    assert_passes(
        &[GATEWAY, &route_with("a/both", &[both])].concat(),
        "[{url: x/, headers: {v: az}, expect: {status: 200}}, {url: x/, headers: {v: ab}, expect: {status: 404}}]",
    );
}

#[test]
fn a_path_may_not_climb_out_of_a_rewritten_prefix_towards_a_guarded_one() {
    let rewritten = |from: &str, to: &str| {
        let mut rule = rule(from, "api");
        let path = json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": to});
        rule["filters"] = json!([{"type": "URLRewrite", "urlRewrite": {"path": path}}]);
        rule
    };
    let manifests = [
        GATEWAY,
        &route_with("a/open", &[rewritten("/pub", "/api/public")]),
        &route_with("a/guarded", &[rewritten("/secure", "/api/admin")]),
        &route_policy("AuthPolicy", "a/guarded", NEEDS_KEY),
    ];
    assert_passes(
        &manifests.concat(),
        "[{url: x/pub/..%2Fadmin, expect: {status: 400}}, {url: x/pub/..%2Fpub%2Fx, expect: {status: 400}},
          {url: x/pub/a%2F..%2Fb, expect: {status: 200, route: a/open}}]",
    );
}

#[test]
fn a_header_that_another_filter_changes_is_warned_of_and_gets_the_stricter_policy() {
    let gold = json!({"matches": [{"headers": [{"name": "x-tier", "value": "gold"}]}], "backendRefs": [{"name": "gold", "port": 80}]});
    let routes = [
        route_with("a/gold", &[gold]),
        route_with("a/rest", &[rule("/", "rest")]),
        route_policy("AuthPolicy", "a/gold", NEEDS_KEY),
        api_key("a/ann", "key"),
    ]
    .concat();
    assert_passes(&[GATEWAY, &routes].concat(), "[{url: x/, expect: {status: 200}}]");

    let annotations = json!({"postern.dev/changed-headers": "X-Tier"});
    let manifests = gateway_with(|gateway| gateway["metadata"]["annotations"] = annotations) + &routes;
    assert_eq!(only_problem(&manifests, "warning", "changes `x-tier`")["object"]["name"], "gold");
    assert_passes(
        &manifests,
        "[{url: x/, expect: {status: 401}}, {url: x/, headers: {authorization: Bearer key}, expect: {status: 200}}]",
    );
}

#[test]
fn a_rule_that_leads_to_another_tenants_backend_is_warned_of_until_that_tenant_consents() {
    let backend = json!({"group": "networking.istio.io", "kind": "Hostname", "name": "app.red.svc.cluster.local", "port": 80});
    let with_red = |red: &str| {
        [GATEWAY, &tenant("red", red), &tenant("blue", "namespaces: [blue]")].concat()
            + &route_with("blue/www", &[json!({"backendRefs": [backend]})])
    };
    let refused = with_red("namespaces: [red]");
    assert_eq!(only_problem(&refused, "warning", "the Service red/app")["field"], "spec.rules[0]");
    assert_passes(&refused, "[{url: x/, expect: {status: 403}}]");
    assert_passes(&with_red("{namespaces: [red], allowFrom: [blue]}"), "[{url: x/, expect: {status: 200}}]");
}
