//! Keys that the controller fetches from tenants' URLs. Every server here is the test's own, on loopback.

use postern_tests::manifest::{GATEWAY, route, route_policy};
use postern_tests::{Answer, Chart, Issuer, Kubernetes, SigningKey, condition, free_port};
use rustix::process::Signal;
use serde_json::json;

use crate::{PLUGIN, POLICY, assert_no_writes, config};

#[test]
fn an_internal_issuer_needs_the_allow_list_and_its_keys_survive_a_restart_in_an_outage() {
    let key = SigningKey::new("k1");
    let (cluster, issuer) =
        (Kubernetes::complete(), Issuer::start(free_port(), Answer::Keys(vec![key.jwk()])));
    let auth = format!("rules: {{authentication: {{users: {{jwt: {{issuerUrl: '{}'}}}}}}}}", issuer.url);
    cluster.apply(&[GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", &auth)].concat());
    let mut controller = Chart::install(&cluster, &[]).start(&cluster);
    cluster.wait_for_warning(POLICY, "--allow-fetch does not list");
    assert_eq!(issuer.fetches(), 0);
    controller.process.stop(Signal::TERM);

    let chart = Chart::install(&cluster, &["allowFetch={127.0.0.1}"]);
    controller = chart.start(&cluster);
    let published = config(
        &cluster.wait_for(PLUGIN, |plugin| config(plugin)["signingKeys"][0]["keys"][0]["kid"] == "k1"),
    )
    .clone();
    cluster.wait_for(POLICY, |policy| condition(policy, "Warning").is_null());
    controller.settle(&cluster);
    assert_no_writes(&cluster, || {
        controller.process.stop(Signal::TERM);
        controller = chart.start(&cluster);
        controller.settle(&cluster);
    });

    controller.process.stop(Signal::TERM);
    issuer.answer(Answer::Unavailable);
    controller = chart.start(&cluster);
    cluster.wait_for_warning(POLICY, "answered 503");
    let stale = cluster.wait_for(PLUGIN, |plugin| config(plugin)["signingKeys"][0]["staleSince"].is_u64());
    assert_eq!(
        (&config(&stale)["signingKeys"][0]["keys"], &config(&stale)["auth"]),
        (&published["signingKeys"][0]["keys"], &published["auth"])
    );
    assert_eq!(controller.metric("failing_issuers"), 1.0);
    let header = format!("authorization: Bearer {}", key.sign(json!({"iss": issuer.url})));
    assert_eq!(
        cluster.postern(&["explain", "-o", "json", "-H", &header, "http://x/orders"]).json()["status"],
        200
    );

    issuer.answer(Answer::Keys(vec![key.jwk()]));
    cluster.wait_for(PLUGIN, |plugin| *config(plugin) == published);
}
