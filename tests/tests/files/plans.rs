//! Kuadrant's PlanPolicy.

use postern_tests::manifest::{GATEWAY, route, route_policy};

use crate::suite::{assert_passes, in_kuadrant, only_problem, problems};

/// As in most of Kuadrant's examples, a filter takes the name `identity`.
const USERS: &str = "rules:
  authentication: {users: {jwt: {issuerUrl: 'https://id.test'}}}
  response: {success: {filters: {identity: {json: {properties: {userid: {selector: auth.identity.sub}}}}}}}";

const PLANS: &str = r#"
  - {tier: staff, predicate: "has(auth.identity) && auth.identity.level > 8"}
  - {tier: gold, predicate: "auth.identity.level > 4\n", limits: {daily: 3, custom: [{limit: 2, window: 1m}]}}
  - {tier: trial, predicate: auth.identity.level > 0, limits: {daily: 1}}"#;

fn shop(plans: &str) -> String {
    let plans = route_policy("PlanPolicy", "a/orders", &format!("plans: {plans}"))
        .replace("postern.dev/v1alpha1", "extensions.kuadrant.io/v1alpha1");
    [GATEWAY, &route("a/orders"), &in_kuadrant("v1", &route_policy("AuthPolicy", "a/orders", USERS)), &plans]
        .concat()
}

const ONE_OF_EACH: &str = "[
    {url: x/orders, claims: {level: 9}, repeat: 5, expect: {status: 200}},
    {url: x/orders, claims: {level: 5, sub: ann}, repeat: 2, expect: {status: 200}},
    {url: x/orders, claims: {level: 5, sub: bob}, expect: {status: 429, reason: 2 per 1m}},
    {url: x/orders, claims: {level: 5}, after: 1m, expect: {status: 200}},
    {url: x/orders, claims: {level: 5}, expect: {status: 429, reason: 3 per 24h}},
    {url: x/orders, claims: {level: 1}, expect: {status: 200}},
    {url: x/orders, claims: {level: 1}, expect: {status: 429, reason: trial}},
    {url: x/orders, claims: {level: 0}, repeat: 5, expect: {status: 200}}]";

#[test]
fn a_caller_is_on_the_first_plan_that_holds_and_shares_its_buckets() {
    assert_eq!(problems(&shop(PLANS)), Vec::<serde_json::Value>::new());
    assert_passes(&shop(PLANS), ONE_OF_EACH);
}

#[test]
fn the_policy_that_kuadrant_generates_for_it_changes_no_verdict() {
    let generated = r#"limits: {
        gold: {when: [{predicate: 'auth.kuadrant.plan == "gold"'}], rates: [{limit: 3, window: 24h}, {limit: 2, window: 1m}]},
        trial: {when: [{predicate: 'auth.kuadrant.plan == "trial"'}], rates: [{limit: 1, window: 24h}]}}"#;
    let manifests = shop(PLANS) + &in_kuadrant("v1", &route_policy("RateLimitPolicy", "a/orders", generated));
    assert_eq!(assert_passes(&manifests, ONE_OF_EACH), "");
}

#[test]
fn a_caller_whose_plan_cannot_be_told_gets_the_limits_of_all() {
    assert_passes(
        &shop(PLANS),
        "[{url: x/orders, claims: {}, expect: {status: 200}}, {url: x/orders, claims: {}, expect: {status: 429}}]",
    );
}

#[test]
fn a_broken_plan_is_named_and_the_others_apply() {
    for (broken, field) in [
        ("{tier: b, predicate: '1 +'}", "spec.plans[1].predicate"),
        ("{tier: b, predicate: 'true', limits: {dayly: 1}}", "spec.plans[1].limits.dayly"),
        ("{tier: b, predicate: 'true', limits: {daily: -1}}", "spec.plans[1].limits.daily"),
        ("{tier: a, predicate: 'true'}", "spec.plans[1].tier"),
    ] {
        let manifests = shop(&format!("[{{tier: a, predicate: 'true', limits: {{daily: 0}}}}, {broken}]"));
        assert_eq!(only_problem(&manifests, "error", "")["field"], field);
    }
    let manifests = shop("[{tier: a, predicate: '1 +'}, {tier: b, predicate: 'true', limits: {daily: 0}}]");
    assert_passes(&manifests, "[{url: x/orders, claims: {}, expect: {status: 429}}]");
}
