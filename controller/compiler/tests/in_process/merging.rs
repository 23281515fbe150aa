//! Which rules of a Gateway's policy and of a route's are in force on that route.

use postern_compiler::compile;
use postern_compiler::model::Object;

use crate::{ON_GATEWAY, ON_ROUTE, options, policy, shop};

/// Returns `policy/rule` for each rule that is in force.
fn in_force(policies: [Object; 2]) -> Vec<String> {
    let snapshot = shop(policies);
    let compilation = compile(&snapshot, &options());
    let (_, resolution) = &compilation.gateways.values().next().unwrap().paths[0];
    let mut names = Vec::new();
    for merged in &resolution.policies {
        names.extend(
            merged.kept.iter().map(|rule| format!("{}/{}", merged.attached.object.key.name, rule.name)),
        );
    }
    names
}

fn limits(names: [&str; 2]) -> String {
    let entries = names.map(|name| format!("{name}: {{rates: [{{limit: 5, window: 1m}}]}}"));
    format!("limits: {{{}}}", entries.join(", "))
}

fn route_limits(more: &str) -> Object {
    policy("RateLimitPolicy", "shop/route", &format!("{ON_ROUTE}, {}, {more}", limits(["both", "own"])))
}

fn gateway_limits(form: &str, strategy: &str) -> Object {
    let spec = format!("{ON_GATEWAY}, {form}: {{strategy: {strategy}, {}}}", limits(["both", "wide"]));
    policy("RateLimitPolicy", "shop/gateway", &spec)
}

#[test]
fn the_higher_policys_form_and_strategy_decide() {
    for (form, strategy, expected) in [
        ("defaults", "atomic", &["route/both", "route/own"][..]),
        ("defaults", "merge", &["gateway/wide", "route/both", "route/own"]),
        ("overrides", "atomic", &["gateway/both", "gateway/wide"]),
        ("overrides", "merge", &["gateway/both", "gateway/wide", "route/own"]),
    ] {
        assert_eq!(
            in_force([gateway_limits(form, strategy), route_limits("")]),
            expected,
            "{form} {strategy}"
        );
    }
}

#[test]
fn a_dry_run_displaces_nothing() {
    assert_eq!(
        in_force([gateway_limits("defaults", "atomic"), route_limits("mode: DryRun")]),
        ["gateway/both", "gateway/wide", "route/both", "route/own"]
    );
}

#[test]
fn policies_of_different_kinds_do_not_meet() {
    let auth = format!("{ON_ROUTE}, rules: {{authentication: {{all: {{anonymous: {{}}}}}}}}");
    assert_eq!(
        in_force([gateway_limits("overrides", "atomic"), policy("AuthPolicy", "shop/route", &auth)]),
        ["gateway/both", "gateway/wide", "route/all"]
    );
}

#[test]
fn a_route_cannot_add_an_authentication_method_beside_an_overrides() {
    let gateway = "overrides: {strategy: merge, rules: {authentication: {keys: {apiKey: {selector: {}}}}}}";
    let route = "rules: {authentication: {all: {anonymous: {}}}, authorization: {reads: {patternMatching: {patterns: [{predicate: \"request.method == 'GET'\"}]}}}}";
    let policies = [
        policy("AuthPolicy", "shop/gateway", &format!("{ON_GATEWAY}, {gateway}")),
        policy("AuthPolicy", "shop/route", &format!("{ON_ROUTE}, {route}")),
    ];
    assert_eq!(in_force(policies), ["gateway/keys", "route/reads"]);
}
