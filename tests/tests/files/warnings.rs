//! The traps that `check` warns of, the like policies that it is silent on, and what `diff` says of limits.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, object, per_hour, policy, route, route_policy};
use postern_tests::{Folder, Output, postern, postern_with_input, repository};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, only_problem, problems};

const NEEDS_TOKEN: &str = "rules: {authentication: {users: {jwt: {issuerUrl: 'https://id.test'}}}}";

fn shop(auth: &str, more: &str) -> String {
    [GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", auth), more].concat()
}

/// Either text may be empty.
fn limit(when: &str, counter: &str) -> String {
    let list = |key: &str, text: &str| if text.is_empty() { json!([]) } else { json!([{key: text}]) };
    let limit = json!({"rates": [{"limit": 1, "window": "1h"}], "when": list("predicate", when), "counters": list("expression", counter)});
    route_policy("RateLimitPolicy", "a/orders", &json!({"limits": {"one": limit}}).to_string())
}

fn key(name: &str, labels: Json, annotations: Json) -> String {
    let mut metadata = json!({"labels": labels, "annotations": annotations});
    metadata["labels"]["app"] = json!("shop");
    object(
        "v1",
        "Secret",
        &format!("a/{name}"),
        json!({"metadata": metadata, "stringData": {"api_key": name}}),
    )
}

#[track_caller]
fn assert_silent(manifests: &str) {
    assert_eq!(problems(manifests), Vec::<Json>::new());
}

#[test]
fn a_header_or_claim_that_may_be_absent_is_warned_of_unless_it_is_tested_for() {
    for (when, counter, warning) in [
        (
            "request.method == 'PUT' && request.headers['x-job'] != ''",
            "",
            "lack `request.headers['x-job']`, and then the limit applies",
        ),
        ("auth.identity.team == 'red'", "", "lack `auth.identity.team`"),
        ("", "auth.identity.org.id", "share one bucket"),
        ("", "request.headers.host", "can never have a value"),
    ] {
        let problem = only_problem(&shop(NEEDS_TOKEN, &limit(when, counter)), "warning", warning);
        assert!(problem["hint"].is_string() && problem["line"].is_u64(), "{problem}");
    }
    for (when, counter) in [
        ("'x-job' in request.headers && request.headers['x-job'] != ''", "request.headers['x-job']"),
        ("has(auth.identity.team) && auth.identity.team == 'red'", "auth.identity.sub"),
        ("'team' in auth.identity", "auth.identity.team"),
        ("auth.identity.sub == 'ann'", "auth.identity.?team.orValue('none')"),
    ] {
        assert_silent(&shop(NEEDS_TOKEN, &limit(when, counter)));
    }
    let rule = "rules: {authorization: {bots: {when: [{predicate: request.useragent == 'bot'}], patternMatching: {patterns: [{predicate: 'false'}]}}}}";
    assert_eq!(
        only_problem(&shop(rule, ""), "warning", "the rule applies")["field"],
        "spec.rules.authorization.bots.when[0]"
    );
}

#[test]
fn what_no_caller_of_the_route_has_is_warned_of() {
    let ann = key("ann", json!({"team": "red"}), json!({}));
    for counter in ["auth.identity.email", "auth.identity.metadata.labels.taem"] {
        only_problem(&shop(NEEDS_KEY, &(limit("", counter) + &ann)), "warning", "can never have a value");
    }
    for counter in ["auth.identity.metadata.name", "auth.identity.metadata.labels.team"] {
        assert_silent(&shop(NEEDS_KEY, &(limit("", counter) + &ann)));
    }
    let hidden = "rules: {authentication: {users: {jwt: {issuerUrl: 'https://id.test'}}},
        response: {success: {filters: {identity: {json: {properties: {user: {selector: auth.identity.sub}}}}}}}}";
    only_problem(&shop(hidden, &limit("", "auth.identity.sub")), "warning", "can never have a value");
    assert_silent(&shop(hidden, &limit("", "auth.identity.user")));
}

#[test]
fn anonymous_callers_in_a_users_bucket_are_warned_of_and_the_remedy_keeps_them_out() {
    let optional =
        "rules: {authentication: {users: {jwt: {issuerUrl: 'https://id.test'}}, guests: {anonymous: {}}}}";
    for auth in
        [optional.to_owned(), format!("when: [{{predicate: request.method != 'GET'}}]\n{NEEDS_TOKEN}")]
    {
        let problem = only_problem(
            &shop(&auth, &limit("auth.identity.sub == 'ann'", "")),
            "warning",
            "anonymous callers",
        );
        let remedy = problem["hint"]
            .as_str()
            .unwrap()
            .split('`')
            .nth(1)
            .unwrap()
            .replace('…', "auth.identity.sub == 'ann'");
        let mended = shop(&auth, &limit(&remedy, ""));
        assert_silent(&mended);
        assert_passes(
            &mended,
            "[{url: x/orders, repeat: 2, expect: {status: 200}}, {url: x/orders, method: PUT, claims: {sub: ann}, expect: {status: 200}},
              {url: x/orders, method: PUT, claims: {sub: ann}, expect: {status: 429}}]",
        );
    }
}

#[test]
fn an_address_that_is_compared_with_a_network_is_warned_of() {
    for pattern in [
        "{predicate: \"source.ip in ['192.0.2.1', '10.0.0.0/8']\"}",
        "{any: [{selector: source.ip, operator: neq, value: 10.0.0.0/8}]}",
    ] {
        let auth =
            format!("rules: {{authorization: {{office: {{patternMatching: {{patterns: [{pattern}]}}}}}}}}");
        let problem = only_problem(&shop(&auth, ""), "warning", "matches nobody");
        assert_eq!(problem["hint"], "write network(source.ip, 8, 128) == '10.0.0.0/8'");
    }
    assert_silent(&shop(NEEDS_TOKEN, &limit("network(source.ip, 8, 128) == '10.0.0.0/8'", "")));
}

#[test]
fn keys_that_do_not_fit_their_policies_are_named() {
    let problem =
        only_problem(&shop(NEEDS_KEY, &api_key("a/ann", "bearer s3cret")), "warning", "prefix `Bearer `");
    assert!(!problem.to_string().contains("s3cret"), "{problem}");

    let until = |name, time| key(name, json!({}), json!({"until": time}));
    let expiring = limit("timestamp(auth.identity.metadata.annotations.until) > request.time", "");
    let keys = until("ann", "2030-01-01T00:00:00Z") + &until("bob", "9999-12-31T00:00:00Z");
    assert_eq!(
        only_problem(&shop(NEEDS_KEY, &(expiring + &keys)), "warning", "out of range")["object"]["name"],
        "bob"
    );

    let keys = key("ann", json!({"plan": "pro"}), json!({})) + &key("bob", json!({"plan": "Pro"}), json!({}));
    let plans = |when| shop(NEEDS_KEY, &(limit(when, "auth.identity.metadata.name") + &keys));
    let problem = only_problem(
        &plans("auth.identity.metadata.labels.plan in ['free', 'pro']"),
        "warning",
        "matches no limit",
    );
    assert_eq!(
        (&problem["object"]["name"], &problem["field"]),
        (&json!("bob"), &json!("metadata.labels.plan"))
    );
    assert_silent(&plans("auth.identity.metadata.labels.plan != 'free'"));
}

#[test]
fn a_config_over_the_size_budget_is_warned_of() {
    let keys: String = (0..100).map(|at| api_key(&format!("a/k{at}"), &format!("key-{at}"))).collect();
    let check = |kib| {
        postern_with_input(
            &["check", "--strict", "--config-budget-kib", kib, "-f", "-"],
            shop(NEEDS_KEY, &keys),
        )
    };
    let whole = check("8");
    assert_eq!((whole.code, whole.stderr.contains("size budget")), (0, false), "{}", whole.stderr);
    // The hub serves keys that do not fit, so they are no reason to fail.
    let served = check("2");
    assert!(served.code == 0 && served.stderr.contains("note: with its 100 API keys"), "{}", served.stderr);

    let notice =
        json!({"rules": {"response": {"unauthorized": {"body": {"value": "x".repeat(1400 << 10)}}}}});
    let compiled = postern_with_input(&["compile", "-f", "-"], shop(&notice.to_string(), ""));
    assert!(compiled.stderr.contains("size budget is 1280 KiB"), "{:.500}", compiled.stderr);
    let checked = postern_with_input(&["check", "--strict", "-f", "-"], shop(&notice.to_string(), ""));
    assert!(checked.code == 1 && checked.stderr.contains("would answer 503"), "{:.500}", checked.stderr);
}

#[test]
fn a_dry_run_that_would_replace_limits_is_warned_of() {
    let with_gateway = |strategy: &str| {
        let global = format!(
            "defaults: {{strategy: {strategy}, limits: {{global: {{rates: [{{limit: 9, window: 1s}}]}}}}}}"
        );
        let trial = route_policy("RateLimitPolicy", "a/orders", &format!("mode: DryRun\n{}", per_hour(5)));
        shop(NEEDS_TOKEN, &(policy("RateLimitPolicy", "infra/all", "Gateway/gw", &global) + &trial))
    };
    only_problem(
        &with_gateway("atomic"),
        "warning",
        "replaces the limit \"global\" of RateLimitPolicy infra/all",
    );
    assert_silent(&with_gateway("merge"));
}

#[test]
fn the_examples_get_no_warning() {
    for example in ["examples/toystore", "examples/knative"] {
        let output = postern(&["check", "--strict", "-f", repository(example).to_str().unwrap()]);
        assert_eq!(output.code, 0, "{}", output.stderr);
    }
}

fn diff(flags: &[&str], before: &str, after: &str) -> Output {
    let folder = Folder::with(&[("before.yaml", before), ("after.yaml", after)]);
    postern(&[&["diff", &folder.file("before.yaml"), &folder.file("after.yaml")], flags].concat())
}

#[test]
fn diff_shows_a_limits_numbers_and_can_fail_when_one_is_lost() {
    let limited = |spec: &str| shop(NEEDS_TOKEN, &route_policy("RateLimitPolicy", "a/orders", spec));
    let before = limited(&per_hour(5));
    let raised = diff(&["--fail-on-lost-limit"], &before, &limited(&per_hour(50))).text();
    assert!(raised.contains("~ limits a/orders: limits.all (5 per 1h -> 50 per 1h)"), "{raised}");
    assert_eq!(
        diff(&["-o", "json"], &before, &shop(NEEDS_TOKEN, "")).json()[0]["limits"],
        json!([{"policy": "a/orders", "name": "all", "before": ["5 per 1h"], "after": [], "lost": true}])
    );
    let renamed = |limit| limited(&per_hour(limit).replace("all", "other"));
    for (after, code) in [(shop(NEEDS_TOKEN, ""), 1), (renamed(50), 1), (renamed(5), 0)] {
        assert_eq!(diff(&["--fail-on-lost-limit"], &before, &after).code, code, "{after}");
    }
}

#[test]
fn diff_leaves_out_a_route_that_only_shares_its_keys_with_the_one_that_changed() {
    let blog = route("a/blog") + &route_policy("AuthPolicy", "a/blog", NEEDS_KEY) + &api_key("a/ann", "key");
    let after = shop(NEEDS_KEY, &(blog.clone() + &limit("", "auth.identity.metadata.name")));
    let changes = diff(&["-o", "json"], &shop(NEEDS_KEY, &blog), &after).json();
    let details: Vec<_> = changes.as_array().unwrap().iter().map(|change| &change["details"]).collect();
    assert_eq!(details, [&json!(["+ limits a/orders: limits.one"])]);

    let on_plan = |plan| {
        shop(
            NEEDS_KEY,
            &(limit("", "auth.identity.metadata.labels.plan")
                + &key("ann", json!({"plan": plan}), json!({}))),
        )
    };
    let changes = diff(&["-o", "json"], &on_plan("free"), &on_plan("pro")).json();
    assert_eq!(changes[0]["details"], json!(["~ auth a/orders: authentication.keys"]));
}
