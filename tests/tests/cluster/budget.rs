//! A Gateway's size budget.

use postern_tests::manifest::{
    NEEDS_KEY, api_key, object, per_hour, policy, route, route_policy, route_with, rule,
};
use postern_tests::{Kubernetes, documents, postern_with_input};
use serde_json::json;

use crate::{ENFORCED, PLUGIN, POLICY, checks, config, items, key_count, running_shop};

const DEFAULT: &str = "authpolicies/infra/default";

#[test]
fn shared_settings_stand_once() {
    let routes: String = (0..2000).map(|n| route(&format!("team-{}/route-{n}", n % 50))).collect();
    let input = [
        postern_tests::manifest::GATEWAY,
        &policy("AuthPolicy", "infra/default", "Gateway/gw", NEEDS_KEY),
        &routes,
    ]
    .concat();
    let plugin = documents(&postern_with_input(&["compile", "-f", "-"], input).text()).remove(0);
    let tables = ["rules", "plans", "auth"].map(|table| items(&config(&plugin)[table]).count());
    assert_eq!(tables, [2000, 1, 1]);
    assert!(plugin.to_string().len() < 2000 * 110);
}

fn status_of(cluster: &Kubernetes, path: &str) -> serde_json::Value {
    let arguments = [
        "explain",
        "-o",
        "json",
        "--config-budget-kib=16",
        "-H",
        "authorization: Bearer key",
        &format!("http://x{path}"),
    ];
    cluster.postern(&arguments).json()["status"].clone()
}

#[test]
fn a_namespace_past_its_share_closes_only_its_own_routes() {
    let (cluster, _, controller) = running_shop(&["extraArgs={--config-budget-kib=16}"]);
    let default = "rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {for: everyone}}, allNamespaces: true}}},
                           response: {success: {headers: {x-note: {plain: {selector: auth.identity.metadata.annotations.note}}}}}}";
    cluster.apply(&(policy("AuthPolicy", "infra/default", "Gateway/gw", default) + &route("b/news")));
    let bloated = |bytes: usize| {
        route_policy(
            "AuthPolicy",
            "b/news",
            &format!(
                "rules: {{response: {{unauthorized: {{body: {{value: '{}'}}}}}}}}",
                "<".repeat(bytes / 6)
            ),
        )
    };
    cluster.apply(&bloated(13_000));
    cluster.wait_for_warning(DEFAULT, "over 80% of its size budget");
    cluster.wait_for_condition("authpolicies/b/news", ENFORCED);

    let many_rules: Vec<_> =
        (0..16).map(|n| rule(&format!("/news/{n}/{}", "x".repeat(900)), "news")).collect();
    let big_key = json!({"metadata": {"labels": {"for": "everyone"}, "annotations": {"note": "x".repeat(20_000)}}, "stringData": {"api_key": "big"}});
    cluster.delete(&bloated(0));
    for (round, excess) in [
        bloated(20_000),
        route_with("b/many", &many_rules) + &route_with("b/more", &many_rules),
        object("v1", "Secret", "b/big", big_key),
    ]
    .iter()
    .enumerate()
    {
        cluster.apply(excess);
        cluster.wait_for_warning(DEFAULT, "the routes and API keys of b are refused");
        cluster.wait_for("httproutes/b/news", |route| {
            route["status"].to_string().contains("postern.dev/OverBudget")
        });
        if round == 0 {
            assert!(
                cluster
                    .wait_for_condition("authpolicies/b/news", "Enforced=False/OverBudget")
                    .contains("the namespace b is past its share")
            );
            assert_eq!([status_of(&cluster, "/news"), status_of(&cluster, "/orders")], [503, 200]);
        }

        // Everyone else's changes and revocations still go out.
        cluster.apply(&route_policy("RateLimitPolicy", "a/orders", &per_hour(round as i64 + 1)));
        cluster.delete(&api_key("a/alice", "key"));
        let plugin = cluster.wait_for(PLUGIN, |it| {
            key_count(it) == 0 && config(it)["limits"][0]["limits"][0]["rates"][0]["limit"] == round + 1
        });
        let is_closed = !checks(&plugin, "b/news")["closedBy"].is_null();
        let is_unknown =
            config(&plugin)["unknownRoutes"] == "deny" && items(&config(&plugin)["rules"]).count() == 1;
        assert!(
            (is_closed || is_unknown) && checks(&plugin, "a/orders")["closedBy"].is_null(),
            "{}",
            config(&plugin)
        );
        cluster.wait_for_condition(POLICY, ENFORCED);
        assert!(controller.metric("config_bytes") < 16.0 * 1024.0);

        cluster.delete(excess);
        cluster.apply(&api_key("a/alice", "key"));
        cluster
            .wait_for(PLUGIN, |plugin| key_count(plugin) == 1 && !checks(plugin, "b/news")["auth"].is_null());
        cluster.wait_for("httproutes/b/news", |route| !route["status"].to_string().contains("OverBudget"));
    }
}
