//! Each field, against what Envoy Gateway 1.9 documents of it.

use postern_tests::documents;
use postern_tests::manifest::{GATEWAY, route, written};
use serde_json::json;

use super::{KEY, assert_refused, assert_verdicts, key_set, migrate, names};

const SOURCE: &str = "envoy-gateway";
const ON_GATEWAY: &str = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]";
const ON_ROUTE: &str = "targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: orders}]";

fn shop() -> String {
    [GATEWAY, &route("a/orders"), &route("a/reports")].concat()
}

fn of_kind(kind: &str, path: &str, spec: &str) -> String {
    let target = if path.starts_with("infra/") { ON_GATEWAY } else { ON_ROUTE };
    written("gateway.envoyproxy.io/v1alpha1", kind, path, &format!("spec: {{{target}, {spec}}}"))
}

fn security(spec: &str) -> String {
    of_kind("SecurityPolicy", "a/orders", spec)
}

fn traffic(limits: &str) -> String {
    of_kind("BackendTrafficPolicy", "infra/limits", &format!("rateLimit: {{{limits}}}"))
}

fn provider(name: &str, more: &str) -> String {
    format!("{{name: {name}, issuer: {name}, localJWKS: {{type: Inline, inline: {}}}, {more}}}", key_set())
}

fn jwt_of(more: &str, of_provider: &str) -> String {
    format!("jwt: {{providers: [{}], {more}}}", provider("id", of_provider))
}

#[track_caller]
fn check(policies: &str, cases: &[(u16, &str)]) {
    assert_verdicts(SOURCE, &(shop() + policies), cases);
}

#[test]
fn jwt() {
    let (good, bad, token) =
        ("token: {iss: id}", "headers: {authorization: Bearer nonsense}", KEY.sign(json!({"iss": "id"})));
    let in_query = format!("url: '/orders?access_token={token}'");
    check(
        &security(&jwt_of("", "")),
        &[
            (401, ""),
            (401, bad),
            (401, "token: {iss: other}"),
            (200, good),
            (200, &in_query),
            (200, "url: /reports"),
        ],
    );
    check(&security(&jwt_of("optional: true", "")), &[(200, ""), (401, bad), (200, good)]);
    check(&security(&jwt_of("failOpen: true", "")), &[(200, ""), (200, bad), (200, good)]);
    let for_shop = jwt_of("", "audiences: [shop]");
    for spec in [for_shop.clone(), for_shop + ", authorization: {defaultAction: Allow}"] {
        check(&security(&spec), &[(403, good), (401, bad), (200, "token: {iss: id, aud: [other, shop]}")]);
    }

    let places = "extractFrom: {headers: [{name: x-token}, {name: Authorization, valuePrefix: 'Token '}], cookies: [session], params: [t]}";
    let each = [
        format!("headers: {{x-token: {token}}}"),
        format!("headers: {{authorization: Token {token}}}"),
        format!("headers: {{cookie: a=b; session={token}}}"),
        format!("url: '/orders?t={token}'"),
    ];
    check(
        &security(&jwt_of("", places)),
        &[(401, good), (200, &each[0]), (200, &each[1]), (200, &each[2]), (200, &each[3])],
    );

    let two = format!(
        "jwt: {{providers: [{}, {}]}}",
        provider("id", "claimToHeaders: [{header: X-Team, claim: org.team}]"),
        provider("partner", "")
    );
    let cases = [
        (200, "token: {iss: id, org: {team: red}}, expect: {requestHeaders: {x-team: red}}"),
        (
            200,
            "token: {iss: partner, org: {team: red}}, headers: {x-team: forged}, expect: {requestHeaders: {x-team: null}}",
        ),
    ];
    check(&security(&two), &cases);
}

#[test]
fn where_a_providers_keys_are() {
    let stored = written("v1", "ConfigMap", "a/keys", &format!("data: {{jwks: {}}}", key_set()));
    check(
        &(security(
            "jwt: {providers: [{name: id, localJWKS: {type: ValueRef, valueRef: {kind: ConfigMap, name: keys}}}]}",
        ) + &stored),
        &[(200, "token: {iss: any}"), (401, "")],
    );

    let remote = shop()
        + &security(
            "jwt: {providers: [{name: id, remoteJWKS: {uri: 'https://id.test/keys', cacheDuration: 1m30s}}]}",
        );
    let rules = documents(&migrate(SOURCE, &remote, &[]).text()).pop().unwrap()["spec"]["rules"].take();
    assert_eq!(
        rules["authentication"]["id-bearer"]["jwt"],
        json!({"jwksUrl": "https://id.test/keys", "ttl": 90, "requireExpiry": false})
    );
}

#[test]
fn authorization() {
    let rules = "authorization: {rules: [
        {action: Deny, principal: {clientCIDRs: [10.0.1.0/24]}},
        {action: Allow, principal: {clientCIDRs: [10.0.0.0/16, '2001:db8::/32']}},
        {action: Deny, operation: {methods: [DELETE, PUT]}, principal: {headers: [{name: X-User, values: [ann, bob]}]}},
        {action: Allow, operation: {path: {type: PathPrefix, value: /orders/open}}, principal: {headers: [{name: x-user, values: [ann]}]}}]}";
    let ann = |more: &str| format!("headers: {{x-user: ann}}, {more}");
    let cases = [
        (403, "from: 10.0.1.1"),
        (200, "from: 10.0.2.1"),
        (200, "from: '2001:db8::1'"),
        (200, &ann("from: 10.0.2.1, method: DELETE")),
        (403, &ann("url: /orders/open, method: DELETE")),
        (200, &ann("url: /orders/open/1")),
        (403, &ann("url: /orders/opener")),
        (403, "url: /orders/open"),
    ];
    check(&security(rules), &cases);

    let paths = "authorization: {defaultAction: Allow, rules: [{action: Deny, operation: {path: {type: Exact, value: /orders/a}}},
        {action: Deny, operation: {path: {type: RegularExpression, value: '/orders/[0-9]+'}}},
        {action: Deny, operation: {methods: [POST], path: {value: /orders/new, invert: true}}}]}";
    let cases = [
        (403, "url: '/orders/a?b'"),
        (200, "url: /orders/a/b"),
        (403, "url: /orders/12"),
        (200, "url: /orders/12x"),
        (403, "method: POST"),
        (200, "method: POST, url: /orders/new"),
    ];
    check(&security(paths), &cases);

    let principal = "jwt: {provider: id, scopes: [read, write], claims: [{name: org.team, values: [red]}, {name: roles, valueType: StringArray, values: [admin, owner]}]}";
    let spec = format!(
        "jwt: {{providers: [{}, {}]}}, authorization: {{rules: [{{action: Allow, principal: {{{principal}}}}}]}}",
        provider("id", ""),
        provider("partner", "")
    );
    let good = "token: {iss: id, scope: read more write, org: {team: red}, roles: [owner]}";
    let changes = [
        ("iss: id", "iss: partner, jwt_provider: id"),
        ("more write", "more"),
        ("{team: red}", "red"),
        ("red}", "[red]}"),
        ("[owner]", "owner"),
    ];
    check(
        &security(&spec),
        &[(200, good), (200, &good.replace("scope: read more write", "scp: [read, write]"))],
    );
    check(
        &security(&spec),
        &changes.map(|(old, new)| good.replace(old, new)).each_ref().map(|case| (403, case.as_str())),
    );
}

#[test]
fn api_keys_passwords_and_logins() {
    let secrets = written(
        "v1",
        "Secret",
        "a/one",
        "{stringData: {acme: key-1, client-secret: hidden}, data: {globex: a2V5LTI=}}",
    ) + &written(
        "v1",
        "Secret",
        "a/two",
        "stringData: {acme: ignored, .htpasswd: 'ann:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g='}",
    );
    let keys = "apiKeyAuth: {credentialRefs: [{name: one}, {name: two}], extractFrom: [{headers: [Authorization, x-key]}, {params: [key]}, {cookies: [key]}],
        forwardClientIDHeader: x-client, sanitize: true}";
    let cases = [
        (401, ""),
        (200, "headers: {x-key: key-1}, expect: {requestHeaders: {x-client: acme, x-key: null}}"),
        (200, "headers: {authorization: Bearer key-2}, expect: {requestHeaders: {x-client: globex}}"),
        (200, "headers: {authorization: key-2}"),
        (200, "url: '/orders?key=key-1'"),
        (200, "headers: {cookie: key=key-1}"),
        (401, "headers: {x-key: wrong}, url: '/orders?key=key-1'"),
        (401, "headers: {x-key: ignored}"),
    ];
    check(&(security(keys) + &secrets), &cases);

    let cases = [
        (401, ""),
        (401, "headers: {authorization: Basic YW5uOndyb25n}"),
        (200, "headers: {authorization: Basic YW5uOnBhc3N3b3Jk}, expect: {requestHeaders: {x-user: ann}}"),
    ];
    check(&(security("basicAuth: {users: {name: two}, forwardUsernameHeader: x-user}") + &secrets), &cases);

    let login = "oidc: {provider: {issuer: 'https://id.test'}, clientID: shop, clientSecret: {name: one}, scopes: [email],
        redirectURL: '%REQ(x-forwarded-proto)%://%REQ(:authority)%/orders/back', logoutPath: /orders/out, forwardAccessToken: true}";
    let cases = [
        (302, "headers: {accept: text/html}"),
        (200, "claims: {sub: ann}, expect: {requestHeaders: {authorization: Bearer access-token}}"),
        (200, "url: /orders/out"),
    ];
    check(&(security(login) + &secrets), &cases);
}

#[test]
fn the_most_specific_policy_takes_the_others_place_and_what_is_not_posterns_stays() {
    let cors = "cors: {allowOrigins: ['https://shop.test']}";
    let policies = of_kind("SecurityPolicy", "infra/all", &format!("{}, {cors}", jwt_of("", "")));
    check(&policies, &[(401, ""), (401, "url: /reports")]);
    check(&(policies.clone() + &security(cors)), &[(200, ""), (401, "url: /reports")]);
    check(&(policies.clone() + &security(&format!("{cors}, mergeType: StrategicMerge"))), &[(401, "")]);

    let output =
        migrate(SOURCE, &(shop() + &policies + &security("authorization: {defaultAction: Allow}")), &[])
            .text();
    assert_eq!(
        names(&output)[3..],
        ["SecurityPolicy/all", "AuthPolicy/all", "SecurityPolicy/orders", "AuthPolicy/orders"]
    );
    assert_eq!(
        Vec::from_iter(documents(&output)[3]["spec"].as_object().unwrap().keys()),
        ["cors", "targetRefs"]
    );

    let limited = traffic("global: {rules: [{limit: {requests: 0, unit: Hour}}]}")
        + &of_kind("BackendTrafficPolicy", "a/orders", "retry: {numRetries: 2}");
    check(&limited, &[(200, ""), (429, "url: /reports")]);
}

#[test]
fn which_requests_a_limit_counts() {
    // The first request is not counted, the second is, and the third has a bucket of its own if there is one.
    for (selector, ignored, counted, apart) in [
        ("headers: [{name: X-User, value: ann}]", "headers: {x-user: bob}", "headers: {x-user: ann}", None),
        ("headers: [{name: x-user, value: ann, invert: true}]", "headers: {x-user: ann}", "", None),
        (
            "headers: [{name: x-user, type: RegularExpression, value: 'a.n'}]",
            "headers: {x-user: anna}",
            "headers: {x-user: ann}",
            None,
        ),
        (
            "headers: [{name: x-user, type: Distinct}]",
            "",
            "headers: {x-user: ann}",
            Some("headers: {x-user: bob}"),
        ),
        ("methods: [{value: POST}, {value: PUT}]", "", "method: PUT", None),
        ("path: {value: /orders/new}", "url: /orders/newer", "url: /orders/new/1", None),
        ("sourceCIDR: {value: 10.0.0.0/8}", "from: 11.0.0.1", "from: 10.0.0.1", None),
        ("sourceCIDR: {value: 10.0.0.0/8, invert: true}", "from: 10.0.0.1", "from: 11.0.0.1", None),
        (
            "sourceCIDR: {value: 10.0.0.0/8, type: Distinct}",
            "from: 11.0.0.1",
            "from: 10.0.0.1",
            Some("from: 10.0.0.2"),
        ),
        (
            "queryParams: [{name: plan, value: free}]",
            "url: '/orders?plan=pro'",
            "url: '/orders?a&plan=free'",
            None,
        ),
        (
            "queryParams: [{name: user, type: Distinct}]",
            "",
            "url: '/orders?user=ann'",
            Some("url: '/orders?user=bob'"),
        ),
    ] {
        let limit = traffic(&format!(
            "type: Global, global: {{rules: [{{clientSelectors: [{{{selector}}}], limit: {{requests: 1, unit: Hour}}}}]}}"
        ));
        let cases = [(200, ignored), (200, ignored), (200, counted), (429, counted), (200, ignored)];
        check(&limit, &cases.into_iter().chain(apart.map(|case| (200, case))).collect::<Vec<_>>());
    }
}

#[test]
fn how_a_limit_counts() {
    let global = |rule: &str| traffic(&format!("global: {{rules: [{{{rule}}}]}}"));
    let hourly = "limit: {requests: 2, unit: Hour}";
    check(&global(hourly), &[(200, "repeat: 2"), (429, ""), (200, "url: /reports")]);
    check(&global(&format!("{hourly}, shared: true")), &[(200, "repeat: 2"), (429, "url: /reports")]);
    check(
        &global(&format!("{hourly}, cost: {{request: {{from: Number, number: 2}}}}")),
        &[(200, ""), (429, "")],
    );
    check(&global(&format!("{hourly}, shadowMode: true")), &[(200, "repeat: 5")]);
    for (unit, before, rest) in [
        ("Second", "900ms", "100ms"),
        ("Minute", "59s", "1s"),
        ("Hour", "59m", "1m"),
        ("Month", "719h", "1h"),
        ("Year", "8759h", "1h"),
    ] {
        check(
            &global(&format!("limit: {{requests: 1, unit: {unit}}}")),
            &[(200, ""), (429, &format!("after: {before}")), (200, &format!("after: {rest}"))],
        );
    }

    let local = traffic(
        "local: {rules: [{limit: {requests: 1, unit: Hour}}, {clientSelectors: [{methods: [{value: POST}]}], limit: {requests: 2, unit: Hour}}]}",
    );
    check(&local, &[(200, "method: POST, repeat: 2"), (429, "method: POST"), (200, ""), (429, "")]);
    assert_eq!(migrate(SOURCE, &(shop() + &local), &[]).text().matches("scope: Replica").count(), 2);
}

#[test]
fn what_has_no_equal_is_named_with_its_line_and_nothing_is_written() {
    let rule = |more: &str| security(&format!("authorization: {{rules: [{{action: Allow, {more}}}]}}"));
    let limit =
        |more: &str| traffic(&format!("global: {{rules: [{{limit: {{requests: 1, unit: Hour}}, {more}}}]}}"));
    for (policy, key) in [
        (security("extAuth: {http: {path: /check}}"), "extAuth"),
        (security(&format!("{}, basicAuth: {{users: {{name: two}}}}", jwt_of("", ""))), "basicAuth"),
        (security(&jwt_of("", "recomputeRoute: true")), "recomputeRoute"),
        (
            security(
                "jwt: {providers: [{name: id, remoteJWKS: {uri: 'https://id.test', backendRefs: [{name: id}]}}]}",
            ),
            "backendRefs",
        ),
        (security("basicAuth: {users: {name: two, namespace: b}}"), "    namespace"),
        (
            security(
                "oidc: {provider: {issuer: 'https://id.test'}, clientID: a, clientSecret: {name: b}, cookieDomain: test}",
            ),
            "cookieDomain",
        ),
        (
            security(
                "oidc: {provider: {issuer: 'https://id.test'}, clientID: a, clientSecret: {name: absent}}",
            ),
            "clientSecret",
        ),
        (security("authorization: {}, newerField: {}"), "newerField"),
        (rule("cel: request.method == 'GET'"), "cel"),
        (rule("principal: {clientIPGeoLocations: [{country: US}]}"), "clientIPGeoLocations"),
        (limit("cost: {response: {from: Number, number: 1}}"), "response"),
        (limit("cost: {request: {from: Metadata, metadata: {namespace: a, key: b}}}"), "          metadata"),
    ] {
        assert_refused(SOURCE, &shop(), &policy, key);
    }
    let higher = shop() + &of_kind("SecurityPolicy", "infra/all", &jwt_of("", ""));
    assert_refused(SOURCE, &higher, &security("authorization: {}, mergeType: JSONMerge"), "mergeType");
    assert_refused(
        SOURCE,
        &higher,
        &of_kind("SecurityPolicy", "infra/newer", "authorization: {}"),
        "- group",
    );
}
