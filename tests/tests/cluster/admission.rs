//! The admission webhook, as `kubectl apply` shows it.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, per_hour, policy, route, route_policy, tenant};
use postern_tests::{Chart, Kubernetes, Output, eventually, free_port, http_client};
use rustix::process::Signal;
use serde_json::json;

use crate::{POLICY, assert_writes_end};

const TYPO: &str =
    "rules: {authorization: {reads: {patternMatching: {patterns: [{predicate: reqest.method == 'GET'}]}}}}";
const BAD_LIMIT: &str =
    "limits: {all: {rates: [{limit: 1, window: 1m}], counters: [{expression: reqest.path}]}}";

#[track_caller]
fn assert_told(output: &Output, code: i32, texts: &[&str]) {
    assert_eq!(output.code, code, "{}", output.stderr);
    assert!(texts.iter().all(|text| output.stderr.contains(text)), "{}", output.stderr);
}

#[test]
fn a_bad_update_is_refused_a_bad_new_guard_is_admitted_and_nothing_else_is_held_up() {
    let (cluster, port) = (Kubernetes::complete(), free_port());
    let chart = Chart::install(&cluster, &[&format!("webhook.port={port}")]);
    // With no node, the controller listens at its Service's own address, which is on loopback.
    let address = cluster.get("services/postern-system/postern-webhook")["spec"]["clusterIP"]
        .as_str()
        .unwrap()
        .to_owned();
    let chart = Chart(chart.0.replace("--webhook-listen=0.0.0.0", &format!("--webhook-listen={address}")));
    let mut controller = chart.start(&cluster);
    let apply = |manifest: &str| cluster.kubectl("apply -f -", &format!("# Not JSON.\n{manifest}"));
    let auth = |spec: &str| route_policy("AuthPolicy", "a/orders", spec);
    let bad_limit = route_policy("RateLimitPolicy", "a/orders", BAD_LIMIT);
    let wait_for_webhook = || {
        eventually("the webhook", || {
            (cluster.kubectl("apply --dry-run=server -f -", &format!("#\n{bad_limit}")).code == 1)
                .then_some(())
        })
    };
    wait_for_webhook();

    assert_told(
        &apply(&auth(NEEDS_KEY)),
        0,
        &["Warning: spec.targetRef.name: HTTPRoute a/orders was not found", "no Secret in the namespace a"],
    );
    cluster.apply(&(GATEWAY.to_owned() + &route("a/orders") + &route("a/reports")));
    assert_told(&apply(&auth(TYPO)), 1, &["stays as it was", "patterns[0].predicate", "did you mean"]);
    assert_told(
        &apply(&auth("rules: {authorization: {program: {opa: {rego: 'allow { 1 +'}}}}")),
        1,
        &["program.opa"],
    );
    assert!(cluster.get(POLICY)["spec"]["rules"]["authentication"].is_object());

    let new_guard = route_policy("AuthPolicy", "a/reports", TYPO);
    assert_told(&apply(&new_guard), 0, &["Warning: AuthPolicy a/reports IS INVALID", "503", "did you mean"]);
    cluster.wait_for_condition("authpolicies/a/reports", "Accepted=False/Invalid");
    assert_told(
        &apply(&route_policy("IsolationPolicy", "a/reports", "allow: {cidrs: [nonsense]}")),
        0,
        &["IS INVALID"],
    );
    assert_told(&apply(&tenant("red", "{namespaces: [a], hostnames: ['not a name']}")), 0, &["IS INVALID"]);
    assert_told(&apply(&bad_limit), 1, &["RateLimitPolicy a/orders is invalid"]);
    assert_told(
        &apply(&policy("TLSPolicy", "infra/tls", "Gateway/gw", "{issuerRef: {name: acme}, duration: 90d}")),
        1,
        &["is not a duration"],
    );
    let good = apply(&route_policy("RateLimitPolicy", "a/orders", &per_hour(5)));
    assert_eq!((good.code, good.stderr.as_str()), (0, ""));

    cluster.patch("authpolicies/a/reports", &json!({"metadata": {"labels": {"owner": "red"}}}));
    cluster.delete(&new_guard);
    assert_writes_end(&cluster, &controller);

    let stranger = http_client().tls_danger_accept_invalid_certs(true).build().unwrap();
    assert_eq!(
        stranger.post(format!("https://{address}:{port}/guess")).json(&json!({})).send().unwrap().status(),
        404
    );

    // A new certificate takes the place of one that is deleted.
    let bundle = || {
        cluster.get("validatingwebhookconfigurations/postern-webhook")["webhooks"][0]["clientConfig"]["caBundle"].take()
    };
    let first = bundle();
    cluster.kubectl("delete secret -n postern-system postern-webhook", "").text();
    eventually("a new certificate", || (bundle() != first).then_some(()));
    wait_for_webhook();

    controller.process.stop(Signal::KILL);
    assert_told(&apply(&auth(TYPO)), 0, &[]);
}
