//! What policies read of a body, and what they may not.

use postern_tests::manifest::{GATEWAY, route, route_policy, route_with, rule};
use postern_tests::{Folder, postern, postern_with_input};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, in_kuadrant, only_problem, problems, run};

fn with(kind: &str, spec: &str) -> String {
    [GATEWAY, &route("a/v1"), &route_policy(kind, "a/v1", spec)].concat()
}

fn requiring(predicate: &str) -> String {
    let rule = json!({"patternMatching": {"patterns": [{"predicate": predicate}]}});
    with("AuthPolicy", &json!({"rules": {"authorization": {"rule": rule}}}).to_string())
}

fn posts(bodies: &[(&str, u16)]) -> String {
    let case = |(body, status): &(&str, u16)| json!({"name": body, "url": "x/v1", "body": body, "expect": {"status": status}});
    Json::from_iter(bodies.iter().map(case)).to_string()
}

fn errors(manifests: &str) -> Vec<String> {
    let found = problems(manifests).into_iter().filter(|problem| problem["severity"] == "error");
    found.map(|problem| problem["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_body_that_a_backend_could_read_another_way_is_refused() {
    let bodies = [
        (r#"{"model":"small"}"#, 200),
        (" {\n\"model\" : \"sm\\u0061ll\"}\r\n", 200),
        (r#"{"a":{"model":"large"},"b":"\"model\":\"large\"","model":"small","a":1}"#, 200),
        (r#"{}"#, 200),
        (r#"{"model":"large"}"#, 403),
        (r#"{"mod\u0065l":"l\u0061rge"}"#, 403),
        (r#"{"a":{"model":"small"},"model":"large"}"#, 403),
        (r#"{"model":"small","model":"large"}"#, 400),
        (r#"{"model":"large","model":"small"}"#, 400),
        (r#"{"model":"small","MODEL":"large"}"#, 400),
        (r#"{"Model":"large"}"#, 400),
        (r#"{"model\u0000":"large"}"#, 400),
        (r#"{"model":["large"]}"#, 400),
        (r#"{"model":"large\u0000"}"#, 400),
        (r#"[{"model":"large"}]"#, 400),
        (r#"{"model":"small"}{"model":"large"}"#, 400),
        (r#"{"model":"small",}"#, 400),
        (r#"{"model":"small"/*,"model":"large"*/}"#, 400),
        (r#"{"model":"small""#, 400),
        ("model=large", 400),
    ];
    assert_passes(&requiring("llm.model != 'large'"), &posts(&bodies));
    assert_passes(
        &requiring("llm.model != 'large'"),
        "[{url: x/v1, body: {model: small}, headers: {content-type: 'application/vnd.api+json; charset=UTF-8'}, expect: {status: 200}},
          {url: x/v1, body: {model: small}, headers: {content-type: application/x-www-form-urlencoded}, expect: {status: 415}},
          {url: x/v1, body: {model: small}, headers: {content-type: 'application/json; charset=utf-16'}, expect: {status: 415}},
          {url: x/v1, body: {model: small}, headers: {content-encoding: gzip}, expect: {status: 415}},
          {url: x/v1/models, expect: {status: 200}},
          {url: 'x/v1/models/large:generateContent', body: {}, expect: {status: 403}},
          {url: 'x/v1/models/l%61rge:generateContent', body: {}, expect: {status: 403}},
          {url: x/v1/model/large/converse, body: {}, expect: {status: 403}},
          {url: x/v1/deployments/large/chat/completions, body: {model: small}, expect: {status: 400}}]",
    );
}

#[test]
fn a_pointer_leads_into_objects_and_lists_and_an_absent_value_is_null() {
    let rule = "requestBodyJSON('/messages/0/role') == 'system' && requestBodyJSON('/options').size <= 2 && requestBodyJSON('/a~1b') == null";
    let bodies = [
        (r#"{"messages":[{"role":"system"},{"role":"user"}],"options":{"size":2}}"#, 200),
        (r#"{"messages":[{"role":"user"},{"role":"system"}],"options":{"size":2}}"#, 403),
        (r#"{"messages":[{"role":"system"}],"options":{"size":2},"a/b":1}"#, 403),
        (r#"{"messages":[{"role":"system"}]}"#, 403),
        (r#"{"messages":[{"role":"system"}],"options":{"size":2,"Size":9}}"#, 400),
    ];
    assert_passes(&requiring(rule), &posts(&bodies));
    let long = json!({"options": "x".repeat(300 << 10)}).to_string();
    assert_passes(
        &requiring(rule),
        &json!([{"url": "x/v1", "body": long, "expect": {"status": 413}}]).to_string(),
    );
}

#[test]
fn rego_reads_the_whole_body_a_part_of_it_or_the_model() {
    for program in [
        "allow { json.unmarshal(input.context.request.http.body).model == \"small\" }",
        "allow { requestBodyJSON(\"/model\") == \"small\" }",
        "import rego.v1\nallow if requestBodyJSON(`/model`) == \"small\"",
        "allow { input.llm.model == \"small\" }",
    ] {
        let spec = json!({"rules": {"authorization": {"rego": {"opa": {"rego": program}}}}});
        let bodies = [
            (r#"{"model":"small"}"#, 200),
            (r#"{"model":"large"}"#, 403),
            ("{}", 403),
            (r#"{"model":"small","model":"large"}"#, 400),
        ];
        assert_passes(&in_kuadrant("v1", &with("AuthPolicy", &spec.to_string())), &posts(&bodies));
    }
}

#[test]
fn each_tool_is_judged_and_the_list_has_only_those_that_pass() {
    let call =
        |name: &str| json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": name}});
    let listed = json!({"id": 1, "result": {"tools": [{"name": "drop"}, {"name": "read"}]}});
    let cases = json!([
        {"url": "x/v1", "body": call("read"), "expect": {"status": 200, "responseHeaders": {"content-type": null}}},
        {"url": "x/v1", "body": call("drop"), "expect": {"status": 403, "body": "\"id\":7", "responseHeaders": {"content-type": "application/json"}}},
        {"url": "x/v1", "body": [call("drop")], "expect": {"status": 400}},
        {"url": "x/v1", "body": call("read"), "headers": {"mcp-name": "drop"}, "expect": {"status": 400}},
        {"url": "x/v1", "body": {"method": "tools/call", "params": {"name": "read", "Name": "drop"}}, "expect": {"status": 400}},
        {"url": "x/v1", "body": {"method": "tools/call", "params": ["drop"]}, "expect": {"status": 400}},
        {"url": "x/v1", "body": {"id": 1, "method": "tools/list"}, "reply": {"body": listed}, "expect": {"status": 200, "tools": ["read"]}},
    ]);
    assert_passes(&requiring("mcp.tool != 'drop'"), &cases.to_string());
}

#[test]
fn a_suite_fails_on_a_header_or_a_tool_that_it_expects_to_be_absent() {
    let manifests = with("RateLimitPolicy", "limits: {all: {rates: [{limit: 9, window: 1m}]}}");
    for (case, failure) in [
        (
            "expect: {status: 200, responseHeaders: {x-ratelimit-limit: null}}",
            "x-ratelimit-limit is 9, not absent",
        ),
        (
            "headers: {x-a: b}, expect: {status: 200, requestHeaders: {x-a: null}}",
            "no policy sets or removes x-a",
        ),
        (
            "reply: {body: {result: {tools: [{name: a}]}}}, expect: {status: 200, tools: []}",
            r#"tools is ["a"], not []"#,
        ),
    ] {
        let output = run(&manifests, &format!("[{{url: x/v1, {case}}}]"));
        assert!(output.code == 1 && output.stdout.contains(failure), "{}", output.stdout);
    }
}

#[test]
fn where_headers_go_first_check_says_so_and_none_may_depend_on_the_body() {
    only_problem(&requiring("llm.model == 'small'"), "note", "the backend gets the headers before");
    let header = |value: &str| format!("response: {{success: {{headers: {{x-model: {value}}}}}}}");
    for spec in [
        format!("rules: {{{}}}", header("{plain: {expression: llm.model}}")),
        format!("when: [{{predicate: \"llm.model == 'a'\"}}]\nrules: {{{}}}", header("{plain: {value: a}}")),
        format!(
            "patterns: {{a: {{allOf: [{{predicate: \"llm.model == 'a'\"}}]}}}}\nrules: {{{}}}",
            header("{plain: {value: a}, when: [{patternRef: a}]}")
        ),
        format!(
            "rules: {{authorization: {{a: {{patternMatching: {{patterns: [{{predicate: \"llm.model == 'a'\"}}]}}}}}}, {}}}",
            header("{plain: {expression: \"auth.authorization.a ? 'a' : 'b'\"}}")
        ),
        "rules: {authentication: {users: {plain: {expression: llm.model}}}, response: {success: {headers: {x-model: {plain: {selector: auth.identity}}}}}}".to_owned(),
    ] {
        let manifests = with("AuthPolicy", &spec);
        assert!(matches!(&errors(&manifests)[..], [only] if only.contains("cannot depend on the request's body")), "{spec}");
        assert_passes(&manifests, &posts(&[(r#"{"model":"a"}"#, 503)]));
        let folder = Folder::with(&[("all.yaml", &manifests), ("body.json", r#"{"model":"a"}"#)]);
        let flags = ["--holds-headers", "-f", &folder.file("all.yaml"), "-d", &format!("@{}", folder.file("body.json"))];
        let explanation = postern(&[&["explain", "x/v1"], &flags[..]].concat()).text();
        assert!(explanation.contains("to the backend: x-model: a"), "{explanation}");
        assert_eq!(postern_with_input(&["compile", "--holds-headers", "-f", "-"], &manifests).code, 2);
    }
}

#[test]
fn what_cannot_be_known_in_time_is_an_error() {
    let limit = |more: &str| format!("limits: {{a: {{rates: [{{limit: 1, window: 1m}}], {more}}}}}");
    let many: Vec<String> = (0..33).map(|key| format!("requestBodyJSON('/{key}') == 1")).collect();
    for (manifests, message) in [
        (with("IsolationPolicy", "identify: [{expression: llm.model}]"), "isolation cannot depend"),
        (
            with("RateLimitPolicy", &limit("beforeAuth: true, counters: [{expression: llm.model}]")),
            "read after authentication",
        ),
        (with("RateLimitPolicy", &limit("cost: usage.total")), "only by a token limit's `cost`"),
        (
            with("TokenRateLimitPolicy", &limit("when: [{predicate: usage.total > 1}]")),
            "only by a token limit's `cost`",
        ),
        (
            with("TokenRateLimitPolicy", &limit("reservation: {amount: usage.total}")),
            "only by a token limit's `cost`",
        ),
        (with("TokenRateLimitPolicy", &limit("cost: response.code")), "`response.code`"),
        (with("RateLimitPolicy", &limit("reservation: {amount: 1}")), "has no `reservation`"),
        (requiring("requestBodyJSON(request.path) == 1"), "takes a pointer in quotes"),
        (requiring("requestBodyJSON('model') == 1"), "pointer cannot be used"),
        (requiring(&many.join(" || ")), "at most 32 parts"),
        (with("AuthPolicy", "rules: {response: {protectedResource: {}}}"), "no server is known"),
    ] {
        assert!(
            matches!(&errors(&manifests)[..], [only] if only.contains(message)),
            "{message}: {:?}",
            errors(&manifests)
        );
    }
}

#[test]
fn a_budget_is_charged_by_its_cost_and_says_what_is_left() {
    let manifests = with(
        "TokenRateLimitPolicy",
        "response: {errorFormat: LLM}
limits: {money: {rates: [{limit: 1000, window: 1h}], reservation: {amount: \"requestBodyJSON('/max_tokens')\"},
  cost: \"{'small': 1, 'large': 10}[llm.model] * (usage.input - usage.cached + 2 * usage.output)\"}}",
    );
    let usage = "reply: {body: {usage: {input_tokens: 10, cache_read_input_tokens: 500, output_tokens: 20}}}";
    let left =
        |tokens| format!("expect: {{status: 200, responseHeaders: {{x-ratelimit-remaining: '{tokens}'}}}}");
    assert_passes(
        &manifests,
        &format!(
            "[{{url: x/v1, body: {{model: small}}, {usage}, {}}},
              {{url: x/v1, body: {{model: large}}, {usage}, {}}},
              {{url: x/v1, body: {{model: large}}, reply: {{status: 404}}, repeat: 3, {}}},
              {{url: x/v1, body: {{model: other}}, expect: {{status: 403, reason: is its model known}}}},
              {{url: x/v1, body: {{model: small, max_tokens: 451}}, expect: {{status: 429, body: rate_limit_error, responseHeaders: {{x-should-retry: 'false'}}}}}},
              {{url: x/v1, body: {{model: small, max_tokens: 450}}, {}}}]",
            left(1000),
            left(950),
            left(450),
            left(450),
        ),
    );
}

#[test]
fn usage_is_read_where_each_provider_or_the_policy_puts_it() {
    let limit = "limits: {all: {rates: [{limit: 1000, window: 1h}]}}";
    let extracted =
        format!("{limit}\ndataExtraction: {{response: {{totalTokens: [/none, /meter/spent, /other]}}}}");
    let bedrock = json!({"x-amzn-bedrock-input-token-count": "40", "x-amzn-bedrock-output-token-count": "2"});
    for (spec, reply) in [
        (
            limit,
            json!({"body": {"usage": {"inputTokens": 30, "cacheReadInputTokens": 10, "outputTokens": 2, "totalTokens": 42}}}),
        ),
        (limit, json!({"body": {"generation": "a"}, "headers": bedrock})),
        (
            limit,
            json!({"body": [{"usageMetadata": {"totalTokenCount": 40}}, {"usageMetadata": {"totalTokenCount": 42}}]}),
        ),
        (&extracted, json!({"body": {"other": 5, "meter": {"spent": 42}, "usage": {"total_tokens": 7}}})),
    ] {
        let cases = json!([
            {"url": "x/v1", "reply": reply, "expect": {"status": 200}},
            {"url": "x/v1", "expect": {"status": 200, "responseHeaders": {"x-ratelimit-remaining": "958"}}},
        ]);
        assert_passes(
            &with("TokenRateLimitPolicy", spec).replace("postern.dev/", "kuadrant.io/"),
            &cases.to_string(),
        );
    }
}

#[test]
fn a_protected_resources_metadata_needs_no_route_and_each_challenge_names_it() {
    let manifests = with(
        "AuthPolicy",
        "rules: {authentication: {users: {jwt: {issuerUrl: 'https://id.test'}}}, response: {protectedResource: {scopes: [a, b]}}}",
    ) + &route("b/other");
    let metadata = r#"{"authorization_servers":["https://id.test"],"bearer_methods_supported":["header"],"resource":"http://x/v1","scopes_supported":["a","b"]}"#;
    let challenge = r#"Bearer realm="users", resource_metadata="http://x/.well-known/oauth-protected-resource/v1", scope="a b""#;
    let cases = json!([
        {"url": "x/v1?a", "expect": {"status": 401, "responseHeaders": {"www-authenticate": challenge}}},
        {"url": "x/.well-known/oauth-protected-resource/v1", "expect": {"status": 200, "body": metadata}},
        {"url": "x/.well-known/oauth-protected-resource/other", "expect": {"status": 404}},
        {"url": "x/v1", "claims": {"sub": "ann"}, "expect": {"status": 200}},
    ]);
    assert_passes(&manifests, &cases.to_string());

    for (prefix, answering) in [("/", "a/v1"), ("/.well-known", "b/theirs")] {
        let case = json!({"url": "x/.well-known/oauth-protected-resource/v1", "expect": {"status": 200, "route": answering}});
        assert_passes(
            &(manifests.clone() + &route_with("b/theirs", &[rule(prefix, "app")])),
            &json!([case]).to_string(),
        );
    }
}
