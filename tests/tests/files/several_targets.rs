//! `targetRefs` and `targetSelectors`.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, policy, route, written};
use postern_tests::{condition, documents, postern_with_input};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, only_problem};

const OPEN: &str = "rules: {authentication: {anyone: {anonymous: {}}}}";

fn labelled(path: &str) -> String {
    route(path).replace("\"metadata\":{", "\"metadata\":{\"labels\":{\"tier\":\"paid\"},")
}

fn shop(namespace: &str, spec: &str) -> String {
    let routes = [
        route("a/orders"),
        route("a/status"),
        route("infra/own"),
        labelled("a/reports"),
        labelled("b/theirs"),
    ]
    .concat();
    let policy = written(
        "postern.dev/v1alpha1",
        "AuthPolicy",
        &format!("{namespace}/several"),
        &format!("spec: {{{spec}}}"),
    );
    [GATEWAY, &routes, &api_key("a/alice", "key"), &policy].concat()
}

fn expect(statuses: &[(&str, u16)]) -> String {
    json!(Vec::from_iter(
        statuses
            .iter()
            .map(|(path, status)| json!({"url": format!("x/{path}"), "expect": {"status": status}}))
    ))
    .to_string()
}

#[test]
fn a_policy_holds_on_each_target_of_its_namespace_and_tells_of_each() {
    let targets = "targetRefs: [{kind: HTTPRoute, name: orders}, {kind: HTTPRoute, name: gone}, {kind: HTTPRoute, name: orders}],
        targetSelectors: [{group: gateway.networking.k8s.io, kind: HTTPRoute, matchLabels: {tier: paid}}]";
    let manifests = shop("a", &format!("{targets}, {NEEDS_KEY}"))
        + &policy("AuthPolicy", "a/open", "HTTPRoute/reports#rule-1", OPEN);
    assert_passes(
        &shop("a", &format!("{targets}, {NEEDS_KEY}")),
        &expect(&[("orders", 401), ("reports", 401), ("status", 200), ("theirs", 200)]),
    );
    assert_eq!(
        only_problem(&manifests, "warning", "a/gone was not found")["field"],
        "spec.targetRefs[1].name"
    );

    let statuses = documents(&postern_with_input(&["compile", "-o", "status", "-f", "-"], &manifests).text());

    let several = statuses.iter().find(|it| it["metadata"]["name"] == "several").unwrap();
    let last_reason = |entry: &Json| {
        json!([entry["targetRef"]["name"], entry["conditions"].as_array().unwrap().last().unwrap()["reason"]])
    };
    let each: Vec<Json> = several["status"]["targets"].as_array().unwrap().iter().map(last_reason).collect();
    assert_eq!(
        json!(each),
        json!([["gone", "TargetNotFound"], ["reports", "Overridden"], ["orders", "Enforced"]])
    );
    assert_eq!(condition(several, "Enforced")["status"], "True");
}

#[test]
fn a_fault_in_one_target_or_selector_closes_what_the_policy_may_be_about_and_no_other_namespace() {
    let crossing = shop(
        "a",
        &format!(
            "targetRefs: [{{kind: HTTPRoute, name: orders}}, {{kind: HTTPRoute, name: theirs, namespace: b}}], {OPEN}"
        ),
    );
    assert_passes(&crossing, &expect(&[("orders", 503), ("status", 200), ("theirs", 200)]));
    let unreadable = shop(
        "a",
        &format!(
            "targetSelectors: [{{kind: HTTPRoute, matchExpressions: [{{key: tier, operator: In}}]}}], {OPEN}"
        ),
    );
    assert_passes(&unreadable, &expect(&[("orders", 503), ("reports", 503), ("theirs", 200)]));
    only_problem(
        &shop("a", &format!("targetSelectors: [{{kind: HTTPRoute}}], {OPEN}")),
        "error",
        "the selector has no labels",
    );
    only_problem(
        &shop("a", &format!("targetSelectors: [{{kind: HTTPRoute, matchLabels: {{tier: free}}}}], {OPEN}")),
        "warning",
        "no HTTPRoute in a has",
    );
}

#[test]
fn a_policy_that_is_on_a_path_twice_counts_once_where_it_is_strongest() {
    let both = "targetRefs: [{kind: Gateway, name: gw}, {kind: HTTPRoute, name: own}]";
    let on_listener = policy("AuthPolicy", "infra/open", "Gateway/gw#http", OPEN);
    let limit = written(
        "postern.dev/v1alpha1",
        "RateLimitPolicy",
        "infra/limit",
        &format!("spec: {{{both}, limits: {{all: {{rates: [{{limit: 1, window: 1h}}]}}}}}}"),
    );

    assert_passes(
        &(shop("infra", &format!("{both}, {NEEDS_KEY}")) + &on_listener),
        &expect(&[("own", 401), ("orders", 200)]),
    );
    assert_passes(
        &(shop("infra", &format!("{both}, overrides: {{{NEEDS_KEY}}}")) + &on_listener),
        &expect(&[("own", 401), ("orders", 401)]),
    );
    assert_passes(
        &(shop("infra", &format!("{both}, {OPEN}")) + &limit),
        &expect(&[("own", 200), ("own", 429)]),
    );
}
