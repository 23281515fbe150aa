//! One namespace's policy, however wrong or large, stays that namespace's trouble.

use fastrand::Rng;
use postern_tests::manifest::{
    GATEWAY, NEEDS_KEY, api_key, object, policy, route, route_policy, route_with, rule,
};
use postern_tests::{Folder, postern_within};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, in_kuadrant, only_problem, problems};

/// `a/orders` needs a key, and `b/blog` is the neighbour's.
fn two_tenants(more: &str) -> String {
    let orders =
        route("a/orders") + &route_policy("AuthPolicy", "a/orders", NEEDS_KEY) + &api_key("a/ann", "key");
    [GATEWAY, &orders, &route("b/blog"), more].concat()
}

#[track_caller]
fn assert_only_the_blog_closes(policies: &str, error: &str) {
    let cases = "[{url: x/orders, expect: {status: 401}},
        {url: x/orders, headers: {authorization: Bearer key}, expect: {status: 200}},
        {url: x/blog, expect: {status: 503}}]";
    let folder =
        Folder::with(&[("all.yaml", &two_tenants(policies)), ("suite.yaml", &format!("cases: {cases}"))]);
    let output =
        postern_within(256 << 10, &["test", "-f", &folder.file("all.yaml"), &folder.file("suite.yaml")]);
    assert!(output.stdout.ends_with("3 passed, 0 failed\n"), "{}{:.2000}", output.stdout, output.stderr);
    assert!(output.stderr.contains(error), "{:.2000}", output.stderr);
}

fn requiring(patterns: Vec<Json>) -> Json {
    json!({"authorization": {"all": {"patternMatching": {"patterns": patterns}}}})
}

#[test]
fn route_selectors_take_any_number_of_hostnames() {
    let names: Vec<_> =
        (0..2000).map(|number| format!("n{number}.test")).chain(["*.wild.test".to_owned()]).collect();
    let spec = json!({"limits": {"none": {"rates": [{"limit": 0, "window": "1m"}], "routeSelectors": [{"hostnames": names}]}}});
    assert_passes(
        &two_tenants(&route_policy("RateLimitPolicy", "b/blog", &spec.to_string())),
        "[{url: x/orders, expect: {status: 401}}, {url: other.test/blog, expect: {status: 200}},
          {url: n1999.test/blog, expect: {status: 429}}, {url: a.b.wild.test/blog, expect: {status: 429}},
          {url: x/blog, headers: {host: 'N7.test.:80'}, expect: {status: 429}}]",
    );
}

#[test]
fn a_pattern_that_would_unfold_to_gigabytes_is_refused_before_it_does() {
    let big = vec![json!({"selector": "request.path", "operator": "neq", "value": "v".repeat(5000)}); 80];
    let spec = json!({"patterns": {"big": {"allOf": big}}, "rules": requiring(vec![json!({"patternRef": "big"}); 9000])});
    assert_only_the_blog_closes(&route_policy("AuthPolicy", "b/blog", &spec.to_string()), "over 4 MiB");
}

#[test]
fn regexes_count_by_what_they_compile_to_in_a_policy_and_in_a_namespace() {
    let spec = |count, policy| {
        let regex = |at| json!({"selector": "request.path", "operator": "matches", "value": format!("{policy}x{at}(?:a{{999}}){{7}}")});
        let rules = json!({"authorization": {format!("r{policy}"): {"patternMatching": {"patterns": (0..count).map(regex).collect::<Vec<_>>()}}}});
        json!({"defaults": {"strategy": "merge", "rules": rules}}).to_string()
    };
    assert_only_the_blog_closes(&route_policy("AuthPolicy", "b/blog", &spec(5000, 0)), "pass 4 MiB");
    let many: String =
        (0..6).map(|at| policy("AuthPolicy", &format!("b/p{at}"), "HTTPRoute/blog", &spec(9, at))).collect();
    assert_only_the_blog_closes(&many, "namespace b take over 16 MiB");
}

#[test]
fn a_pattern_cannot_bring_the_identity_into_a_top_level_when() {
    let staff = "patterns: {staff: {allOf: [{selector: auth.identity.sub, operator: eq, value: ann}]}}";
    let own = format!("{staff}\nwhen: [{{any: [{{patternRef: staff}}]}}]\n{NEEDS_KEY}");
    assert_only_the_blog_closes(
        &route_policy("AuthPolicy", "b/blog", &own),
        "not known before authentication",
    );

    // The route's policy redefines a pattern that the Gateway's `when` uses, and only it is blamed.
    let gateway = "defaults: {strategy: merge, patterns: {staff: {allOf: [{predicate: 'true'}]}}, when: [{patternRef: staff}],
        rules: {authorization: {any: {patternMatching: {patterns: [{predicate: 'true'}]}}}}}";
    let both = policy("AuthPolicy", "infra/all", "Gateway/gw", gateway)
        + &route_policy(
            "AuthPolicy",
            "b/blog",
            &format!("{staff}\nrules: {{authentication: {{all: {{anonymous: {{}}}}}}}}"),
        );
    assert_only_the_blog_closes(&both, "not known before authentication");
    assert_eq!(only_problem(&two_tenants(&both), "error", "`staff`")["object"]["namespace"], "b");
}

#[test]
fn every_spelling_of_a_host_gets_the_same_checks_and_the_same_bucket() {
    let spellings = |status| {
        let case = |host| json!({"url": "x/blog", "headers": {"host": host}, "expect": {"status": status}});
        ["staff.test", "STAFF.test", "staff.test:80", "Staff.Test:1", "staff.test."].map(case).to_vec()
    };
    for when in [
        "{predicate: request.host == 'staff.test'}",
        "{selector: context.request.http.host, operator: eq, value: staff.test}",
    ] {
        let auth = route_policy("AuthPolicy", "b/blog", &format!("when: [{when}]\n{NEEDS_KEY}"));
        assert_passes(&two_tenants(&auth), &json!(spellings(401)).to_string());
    }
    let rego =
        "rules: {authorization: {hosts: {opa: {rego: 'allow { input.request.host != \"staff.test\" }'}}}}";
    assert_passes(
        &two_tenants(&route_policy("AuthPolicy", "b/blog", rego)),
        &json!(spellings(403)).to_string(),
    );

    let limit = "limits: {each: {rates: [{limit: 1, window: 1h}], counters: [{expression: request.host}]}}";
    let mut cases = spellings(429);
    cases[0]["expect"]["status"] = json!(200);
    assert_passes(&two_tenants(&route_policy("RateLimitPolicy", "b/blog", limit)), &json!(cases).to_string());
}

#[test]
fn selectors_share_the_requests_budget_of_steps() {
    let costly = json!({"selector": format!("auth.identity{}", "|@values".repeat(25)), "operator": "neq", "value": "x"});
    let mut rules = requiring(vec![costly; 100]);
    rules["authentication"] = json!({"users": {"jwt": {"issuerUrl": "https://id.test"}}});
    let cases = json!([
        {"url": "x/blog", "claims": {"sub": "ann"}, "expect": {"status": 200}},
        {"url": "x/blog", "claims": {"padding": vec![1; 1000]}, "expect": {"status": 503, "reason": "too many steps"}},
    ]);
    let auth = route_policy("AuthPolicy", "b/blog", &json!({"rules": rules}).to_string());
    assert_passes(&two_tenants(&auth), &cases.to_string());
}

#[test]
fn many_labels_that_are_read_do_not_multiply_the_keys() {
    let reads =
        (0..3000).map(|at| json!({"predicate": format!("!has(auth.identity.metadata.labels.l{at})")}));
    let reads = reads.chain([json!({"predicate": "auth.identity.metadata.labels.app == 'shop'"})]);
    let gateway = policy(
        "AuthPolicy",
        "infra/all",
        "Gateway/gw",
        &format!("defaults: {{strategy: merge, {NEEDS_KEY}}}"),
    );
    let keys: String = (0..200).map(|at| api_key(&format!("infra/k{at}"), &format!("key-{at}"))).collect();
    let blog =
        route_policy("AuthPolicy", "b/blog", &json!({"rules": requiring(reads.collect())}).to_string());
    let manifests = two_tenants(&[gateway, keys, blog].concat());
    let said = assert_passes(
        &manifests,
        "[{url: x/blog, headers: {authorization: Bearer key-7}, expect: {status: 200}}]",
    );
    assert!(!said.contains("size budget"), "{said}");
}

/// Makes policies that have the shape that the CRDs ask for, and any content.
struct Generator(Rng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        self.0.choice(choices).unwrap()
    }

    /// Mostly one of `valid`, so that most policies get as far as the planner.
    fn mostly(&mut self, valid: &[&'static str], invalid: &[&'static str]) -> &'static str {
        if self.0.u8(..20) == 0 { self.pick(invalid) } else { self.pick(valid) }
    }

    fn conditions(&mut self, depth: usize) -> Json {
        let condition = |generator: &mut Self| match generator.0.u8(..8) {
            0 => json!({"patternRef": generator.mostly(&["shared"], &["missing"])}),
            1 if depth < 3 => json!({generator.pick(&["all", "any"]): generator.conditions(depth + 1)}),
            2 | 3 => json!({
                "selector": generator.mostly(&["request.host", "request.headers.x|@base64:decode", "request|@tostr"], &["auth.identity.a", "a..b"]),
                "operator": generator.pick(&["eq", "neq", "matches", "excl"]),
                "value": generator.mostly(&["x", "(?:a{999}){7}", "<&>\u{0}"], &["(", "(?:a{999}){999}"]),
            }),
            _ => {
                json!({"predicate": generator.mostly(&["true", "false", "1 / 0 == 1", "request.headers.no == ''"], &["(", "auth.identity.a"])})
            }
        };
        (0..self.0.usize(1..3)).map(|_| condition(self)).collect()
    }

    fn selectors(&mut self) -> Json {
        let names: Vec<_> =
            (0..self.0.choice([0, 1, 500]).unwrap()).map(|at| format!("host-{at}.example.test")).collect();
        json!([{"hostnames": names}])
    }

    fn auth(&mut self) -> Json {
        let auth_rule = [
            json!({"anonymous": {}, "priority": -9}),
            json!({"plain": {"expression": "{'metadata': {'name': 'ann'}}"}}),
            json!({"apiKey": {"selector": {}, "allNamespaces": self.0.bool()}}),
            json!({"x509": {"selector": {}}}),
            json!({"jwt": {"issuerUrl": self.mostly(&["https://id.test"], &["no url"])}}),
        ];
        let header =
            json!({"plain": {"selector": self.mostly(&["auth", "{request.path}/{auth.identity}"], &["{"])}});
        json!({
            "patterns": {"shared": {"allOf": [{"predicate": self.pick(&["true", "false", "auth.identity.a"])}]}},
            "rules": {
                "authentication": {self.pick(&["keys", "own"]): self.0.choice(auth_rule).unwrap()},
                "authorization": {self.pick(&["only-ann", "own"]): {"patternMatching": {"patterns": self.conditions(0)}}},
                "response": {"success": {"headers": {self.mostly(&["x-user", "authorization"], &["host", "a b"]): header}}},
            },
        })
    }

    fn limits(&mut self) -> Json {
        let rate = json!({"limit": self.0.choice([0_i64, 1, (1 << 53) - 1]), "window": self.mostly(&["1ms", "99999h"], &["0s"])});
        let counter =
            json!({"expression": self.mostly(&["auth", "request", "auth.identity.metadata.labels"], &["["])});
        json!({"limits": {"all": {"rates": [rate], "counters": [counter], "routeSelectors": self.selectors()}}})
    }

    fn policy(&mut self, path: &str) -> String {
        let (kind, mut body) = match self.0.u8(..6) {
            0 => (
                "IsolationPolicy",
                json!({"identify": [{"expression": self.mostly(&["'a'"], &["'"])}], "allow": {"cidrs": [self.mostly(&["::/0"], &["x"])]}}),
            ),
            1 => ("RateLimitPolicy", self.limits()),
            2 => ("TokenRateLimitPolicy", self.limits()),
            _ => ("AuthPolicy", self.auth()),
        };
        if self.0.bool() {
            body["when"] = self.conditions(0);
        }
        body["strategy"] = json!(self.pick(&["atomic", "merge"]));
        let spec = json!({self.pick(&["defaults", "overrides"]): body, "mode": self.mostly(&["Enforce"], &["DryRun"])});
        let target = self.mostly(
            &["HTTPRoute/orders", "HTTPRoute/orders#rule-1"],
            &["Gateway/gw", "HTTPRoute/orders#none"],
        );
        let stated = policy(kind, path, target, &spec.to_string());
        if kind == "AuthPolicy" && self.0.u8(..4) == 0 { in_kuadrant("v1", &stated) } else { stated }
    }

    /// A namespace whose route, policies and Secrets have the same names, labels and keys as the victim's.
    fn namespace(&mut self, name: &str) -> String {
        let mut own = rule(&format!("/{name}"), "orders");
        if self.0.bool() {
            own["name"] = json!("rule-1");
        }
        let mut objects = route_with(&format!("{name}/orders"), &[own]);
        objects +=
            &api_key(&format!("{name}/ann"), self.pick(&["key-of-ann", "key-of-bob", "revoked", "forged"]));
        for policy in ["orders", "all", "other"].iter().take(self.0.usize(1..4)) {
            objects += &self.policy(&format!("{name}/{policy}"));
        }
        objects
    }
}

/// Ann may call `a/orders` twice, and Bob may not.
fn victim() -> String {
    let auth = "defaults: {strategy: merge, rules: {authentication: {keys: {apiKey: {selector: {matchLabels: {app: shop}}}}},
        authorization: {only-ann: {when: [{patternRef: shared}], patternMatching: {patterns: [{predicate: auth.identity.metadata.name == 'ann'}]}}}}}";
    let gateway = "defaults: {strategy: merge, patterns: {shared: {allOf: [{predicate: 'true'}]}}, when: [{patternRef: shared}],
        rules: {response: {success: {headers: {x-seen: {plain: {value: seen}}}}}}}";
    [
        GATEWAY,
        &policy("AuthPolicy", "infra/all", "Gateway/gw", gateway),
        &route("a/orders"),
        &route_policy("AuthPolicy", "a/orders", auth),
        &route_policy("RateLimitPolicy", "a/orders", "limits: {all: {rates: [{limit: 2, window: 1h}]}}"),
        &api_key("a/bob", "key-of-bob"),
    ]
    .concat()
}

fn strangers(seed: u64) -> String {
    let mut generator = Generator(Rng::with_seed(seed));
    (0..40).map(|number| generator.namespace(&format!("n{number}"))).collect()
}

#[test]
fn no_policy_changes_another_namespaces_verdicts_status_or_revocations() {
    let ann = |count, status| {
        format!(
            "{{url: x/orders, headers: {{authorization: Bearer key-of-ann}}, repeat: {count}, expect: {{status: {status}}}}}"
        )
    };
    for seed in 0..4 {
        let revoked = victim() + &strangers(seed);
        let issued = revoked.clone() + &api_key("a/ann", "key-of-ann");
        assert_passes(&issued, &format!("[{}, {}]", ann(2, 200), ann(1, 429)));
        assert_passes(&revoked, &format!("[{}]", ann(1, 401)));

        let problems = problems(&issued);
        let of_others =
            |problem: &&Json| ["a", "infra"].iter().any(|name| problem["object"]["namespace"] == *name);
        assert_eq!(problems.iter().find(of_others), None, "seed {seed}");
        assert!(
            problems.iter().any(|problem| problem["severity"] == "error"),
            "seed {seed} made nothing invalid"
        );
    }
}

#[test]
fn no_policy_opens_another_namespaces_route() {
    let refusals = [("", 401), ("forged", 401), ("revoked", 401), ("key-of-ann", 401), ("key-of-bob", 403)].map(|(key, status)| {
        json!({"url": "x/orders", "headers": {"authorization": format!("Bearer {key}")}, "expect": {"status": status}})
    });
    for seed in 4..10 {
        assert_passes(&(victim() + &strangers(seed)), &json!(refusals).to_string());
    }
}

#[test]
fn a_broken_oidc_policy_overrides_and_so_closes_its_routes() {
    let target = json!({"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "blog"});
    let login = object(
        "extensions.kuadrant.io/v1alpha1",
        "OIDCPolicy",
        "b/login",
        json!({"spec": {"targetRef": target, "provider": {"clientID": "blog"}}}),
    );
    let open = route_policy("AuthPolicy", "b/blog", "rules: {authentication: {all: {anonymous: {}}}}");
    assert_only_the_blog_closes(&(login + &open), "spec.provider");
}
