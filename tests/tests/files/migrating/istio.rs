use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, ingress_service, istio_gateway, route, route_policy, virtual_service, written,
};
use postern_tests::{documents, postern_with_input};
use serde_json::json;

use super::{KEY, assert_refused, assert_verdicts, key_set, migrate, names};

const ON_GATEWAY: &str = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]";

fn shop() -> String {
    GATEWAY.to_owned() + &route("a/orders")
}

fn authorization(path: &str, spec: &str) -> String {
    written("security.istio.io/v1", "AuthorizationPolicy", path, &format!("spec: {{{spec}}}"))
}

fn authentication(path: &str, target: &str, more: &str) -> String {
    written(
        "security.istio.io/v1",
        "RequestAuthentication",
        path,
        &format!("spec: {{jwtRules: [{{issuer: id, jwks: {}, {more}}}], {target}}}", key_set()),
    )
}

#[test]
fn a_deny_comes_before_any_allow_and_a_missing_token_passes_where_a_bad_one_does_not() {
    let tokens = shop()
        + &authentication("infra/tokens", ON_GATEWAY, "outputClaimToHeaders: [{header: x-user, claim: sub}]");
    let bad = "headers: {authorization: Bearer nonsense}";
    let forwarded =
        "token: {iss: id, sub: ann}, expect: {requestHeaders: {x-user: ann, authorization: null}}";
    assert_verdicts(
        "istio",
        &tokens,
        &[
            (200, ""),
            (401, bad),
            (401, "token: {iss: other}"),
            (200, "headers: {authorization: Basic eDp5}"),
            (200, forwarded),
        ],
    );

    let policies = [
        authorization(
            "infra/users",
            &format!("{ON_GATEWAY}, rules: [{{from: [{{source: {{requestPrincipals: ['id/*']}}}}]}}]"),
        ),
        authorization(
            "infra/public",
            &format!(
                "{ON_GATEWAY}, rules: [{{to: [{{operation: {{methods: [GET], paths: ['/orders/public*']}}}}]}}]"
            ),
        ),
        authorization(
            "infra/admin",
            &format!(
                "{ON_GATEWAY}, action: DENY, rules: [{{to: [{{operation: {{paths: ['*/admin']}}}}], when: [{{key: 'request.auth.claims[groups]', notValues: [admins]}}]}}]"
            ),
        ),
    ];
    let cases = [
        (403, ""),
        (200, "url: /orders/public/1"),
        (403, "url: /orders/public/1, method: POST"),
        (403, "url: /orders/public/admin"),
        (200, "token: {iss: id, sub: ann}"),
        (403, "url: /orders/admin, token: {iss: id, sub: ann, groups: [staff]}"),
        (200, "url: /orders/admin, token: {iss: id, sub: ann, groups: [staff, admins]}"),
    ];
    assert_verdicts("istio", &(tokens + &policies.concat()), &cases);
    assert_verdicts("istio", &(shop() + &authorization("infra/nothing", ON_GATEWAY)), &[(403, "")]);
}

#[test]
fn a_token_for_another_audience_gets_403_unless_a_second_rule_takes_it() {
    let for_shop = shop() + &authentication("infra/shop", ON_GATEWAY, "audiences: [shop]");
    let cases = [
        (200, "token: {iss: id, aud: shop}"),
        (403, "token: {iss: id, aud: bank}"),
        (403, "token: {iss: id}"),
        (401, "token: {iss: other, aud: bank}"),
        (200, ""),
    ];
    assert_verdicts("istio", &for_shop, &cases);
    let allow_all = authorization("infra/all", &format!("{ON_GATEWAY}, rules: [{{}}]"));
    assert_verdicts("istio", &(for_shop.clone() + &allow_all), &cases);

    let for_both = for_shop + &authentication("infra/bank", ON_GATEWAY, "audiences: [bank]");
    let cases = [
        (200, "token: {iss: id, aud: shop}"),
        (200, "token: {iss: id, aud: bank}"),
        (403, "token: {iss: id, aud: x}"),
    ];
    assert_verdicts("istio", &for_both, &cases);
}

#[test]
fn a_token_may_be_in_several_headers_and_cookies_but_never_beside_another() {
    let places =
        "fromHeaders: [{name: Authorization, prefix: 'Bearer '}, {name: x-token}], fromCookies: [session]";
    let [ann, bob] = ["ann", "bob"].map(|name| KEY.sign(json!({"iss": "id", "sub": name})));
    let cases = [
        (200, "authorization: Bearer ANN, cookie: a=b; session=ANN"),
        (200, "authorization: Bearer ANN, x-token: ANN, cookie: session=ANN"),
        (200, "x-token: ANN, cookie: my_session=BOB"),
        (401, "authorization: Bearer ANN, x-token: BOB"),
        (401, "authorization: Bearer ANN, cookie: session=BOB"),
        (401, "authorization: Bearer ANN, cookie: session=ANN; session=BOB"),
        (401, "authorization: Bearer ANN, cookie: 'session=ANN; a=b,session=BOB'"),
        (401, "authorization: Bearer ANN, x-token: ANN, cookie: session=nonsense"),
        (401, "authorization: Bearer nonsense, cookie: session=ANN"),
        (401, "authorization: Bearer nonsense, x-token: nonsense"),
    ]
    .map(|(status, headers)| {
        let headers = headers.split("ANN").map(|part| part.replace("BOB", &bob));
        (status, format!("headers: {{{}}}", headers.collect::<Vec<_>>().join(&ann)))
    });
    assert_verdicts(
        "istio",
        &(shop() + &authentication("infra/tokens", ON_GATEWAY, places)),
        &cases.each_ref().map(|(status, case)| (*status, case.as_str())),
    );
}

#[test]
fn each_value_of_a_repeated_header_is_matched_by_itself() {
    // A suite repeats a header by spelling its name in two ways.
    let cases = [
        (403, "headers: {x-team: red}"),
        (403, "headers: {X-Team: blue, x-team: red}"),
        (403, "headers: {X-Team: blue, x-team: green-1}"),
        (403, "headers: {X-Team: a.test, x-team: blue}"),
        (200, "headers: {x-team: 'blue,red'}"),
        (200, ""),
    ];
    for (action, key) in [("DENY", "values"), ("ALLOW", "notValues")] {
        let when = format!("{{key: 'request.headers[x-team]', {key}: [red, 'green-*', '*.test']}}");
        let policy = authorization(
            "infra/teams",
            &format!("{ON_GATEWAY}, action: {action}, rules: [{{when: [{when}]}}]"),
        );
        assert_verdicts("istio", &(shop() + &policy), &cases);
    }
    let when = "{key: 'request.headers[x-team]', values: ['red,blue']}";
    let policy = authorization("infra/teams", &format!("{ON_GATEWAY}, rules: [{{when: [{when}]}}]"));
    let cases = [(200, "headers: {x-team: 'red,blue'}"), (403, "headers: {X-Team: red, x-team: blue}")];
    assert_verdicts("istio", &(shop() + &policy), &cases);
}

#[test]
fn the_output_is_whole_and_a_dry_run_keeps_the_old_policies_until_it_is_migrated_in_its_turn() {
    let others = authorization(
        "a/sidecar",
        "selector: {matchLabels: {app: orders}}, rules: [{from: [{source: {namespaces: [b]}}]}]",
    ) + &written("apps/v1", "Deployment", "a/orders", "spec: {replicas: 2}");
    let manifests = shop() + &others + &authorization("infra/nothing", ON_GATEWAY);
    assert_eq!(
        documents(&postern_with_input(&["migrate", "-f", "-"], &manifests).text()),
        documents(&manifests)
    );

    let (enforced, beside) = (
        migrate("istio", &manifests, &[]).text(),
        migrate("istio", &manifests, &["--dry-run-policies"]).text(),
    );

    assert_eq!(documents(&enforced)[..4], documents(&manifests)[..4]);
    assert_eq!(names(&enforced)[4..], ["AuthPolicy/gw-from-istio"]);
    assert_eq!(documents(&beside)[..5], documents(&manifests));
    assert_eq!(documents(&beside)[5]["spec"]["mode"], "DryRun");
    assert_eq!(migrate("istio", &beside, &[]).text(), enforced);
}

#[test]
fn what_is_also_on_sidecars_stays_with_all_that_it_needs() {
    let manifests = [
        shop(),
        authentication("infra/tokens", ON_GATEWAY, ""),
        authorization("istio-system/users", "rules: [{from: [{source: {requestPrincipals: ['*']}}]}]"),
        authorization(
            "infra/reads",
            &format!("{ON_GATEWAY}, rules: [{{to: [{{operation: {{methods: [GET]}}}}]}}]"),
        ),
    ]
    .concat();

    let expected = [
        "RequestAuthentication/tokens",
        "AuthPolicy/gw-from-istio",
        "AuthorizationPolicy/gw-left-to-postern-1",
        "AuthorizationPolicy/users",
    ];
    let output = migrate("istio", &manifests, &[]).text();
    assert_eq!(names(&output)[2..], expected);
    assert!(!output.contains("strip"));
    assert_verdicts(
        "istio",
        &manifests,
        &[(200, ""), (403, "method: POST"), (200, "method: POST, token: {iss: id, sub: ann}")],
    );
}

#[test]
fn an_ingress_gateways_policies_go_to_its_service_or_else_to_its_gateways() {
    let routes = istio_gateway("infra/public") + &virtual_service("a/orders", "orders");
    let policy = authorization(
        "istio-system/blocked",
        "selector: {matchLabels: {istio: ingressgateway}}, action: DENY, rules: [{from: [{source: {ipBlocks: [192.0.2.0/24]}}]}]",
    );
    for (service, kind) in [(ingress_service("istio-system/ingress"), "Service"), (String::new(), "Gateway")]
    {
        let manifests = [routes.as_str(), &service, &policy].concat();
        assert_eq!(
            documents(&migrate("istio", &manifests, &[]).text()).last().unwrap()["spec"]["targetRef"]["kind"],
            kind
        );
        let host = "headers: {host: shop.example.com}";
        assert_verdicts("istio", &manifests, &[(200, host), (403, &format!("{host}, from: 192.0.2.7"))]);
    }
    assert_refused("istio", &shop(), &policy, "selector");
}

#[test]
fn what_has_no_equal_is_named_with_its_line_and_nothing_is_written() {
    let with = |spec: &str| authorization("infra/policy", &format!("{ON_GATEWAY}, {spec}"));
    for (policy, key) in [
        (with("action: CUSTOM, provider: {name: opa}, rules: [{}]"), "action"),
        (with("rules: [{from: [{source: {principals: [cluster.local/ns/a/sa/b]}}]}]"), "principals"),
        (with("action: DENY, rules: [{from: [{source: {notNamespaces: [a]}}]}]"), "notNamespaces"),
        (with("rules: [{to: [{operation: {pathz: [/a]}}]}]"), "pathz"),
        (with("rules: [{when: [{key: 'experimental.envoy.filters.a[b]', values: [c]}]}]"), "key"),
        (with("rulez: [{}]"), "rulez"),
        (
            authentication("infra/policy", ON_GATEWAY, "outputPayloadToHeader: x-payload"),
            "outputPayloadToHeader",
        ),
    ] {
        assert_refused("istio", &shop(), &policy, key);
    }
    let tcp = format!("{GATEWAY}    - {{name: db, port: 5432, protocol: TCP}}\n");
    assert_refused("istio", &tcp, &with("rules: [{}]"), "spec");
    assert_refused(
        "istio",
        &(shop() + &route_policy("AuthPolicy", "a/orders", NEEDS_KEY)),
        &with("rules: [{}]"),
        "spec",
    );
}
