//! From a policy's fields, in any dialect, to the model.

use postern_api::Severity;
use postern_compiler::model::policy::{AuthMethod, Content, Policy, SecretScope, SigningKeys};
use postern_compiler::model::{Body, Object};

use crate::{ON_ROUTE, object, policy};

const POSTERN: &str = "postern.dev/v1alpha1";
const KUADRANT: &str = "kuadrant.io/v1";

fn lowered(object: &Object) -> &Policy {
    let Body::Policy(policy) = &object.body else { panic!("{object:?}") };
    policy
}

fn authenticating(api_version: &str, rule: &str) -> Object {
    object(
        api_version,
        "AuthPolicy",
        "shop/auth",
        &format!("{ON_ROUTE}, rules: {{authentication: {{users: {rule}}}}}"),
    )
}

fn errors(object: &Object) -> Vec<String> {
    let errors = object.problems.iter().filter(|problem| problem.severity != Severity::Warning);
    errors.map(ToString::to_string).collect()
}

#[test]
fn each_dialect_looks_for_keys_where_its_users_keep_them() {
    let own = SecretScope::Namespace("shop".to_owned());
    for (api_version, more, expected) in [
        (POSTERN, "", &own),
        (POSTERN, "kuadrantNamespace: true", &SecretScope::Kuadrant),
        (POSTERN, "allNamespaces: true", &SecretScope::Cluster),
        (KUADRANT, "", &SecretScope::Kuadrant),
        ("kuadrant.io/v1beta2", "", &own),
    ] {
        let object = authenticating(api_version, &format!("{{apiKey: {{selector: {{}}, {more}}}}}"));
        let query = lowered(&object).rules[0].auth_method().and_then(AuthMethod::key_secrets).unwrap();
        assert_eq!(&query.within, expected, "{api_version} {more}");
    }
}

#[test]
fn only_posterns_dialect_checks_a_tokens_issuer_by_default() {
    for (api_version, more, expected) in
        [(POSTERN, "", true), (POSTERN, "anyIssuer: true", false), (KUADRANT, "", false)]
    {
        let object =
            authenticating(api_version, &format!("{{jwt: {{issuerUrl: 'https://id.example.com', {more}}}}}"));
        let Some(AuthMethod::Jwt(jwt)) = lowered(&object).rules[0].auth_method() else {
            panic!("{object:?}")
        };
        let SigningKeys::Fetched { checks_issuer, refresh_seconds, .. } = jwt.keys else { panic!("{jwt:?}") };
        assert_eq!((checks_issuer, refresh_seconds), (expected, 300), "{api_version} {more}");
    }
}

#[test]
fn a_faulty_auth_rule_leaves_one_rule_that_refuses_everything() {
    for (rule, message) in [
        ("{}", "exactly one"),
        ("{anonymous: {}, plain: {value: x}}", "exactly one"),
        ("{apiKey: {selector: {}}, credentials: {customHeader: {name: host}}}", "cannot use the header"),
        ("{jwt: {issuerUrl: 'ftp://id.example.com'}}", "issuerUrl"),
    ] {
        let object = authenticating(POSTERN, rule);
        let contents: Vec<_> = lowered(&object).rules.iter().map(|rule| &rule.content).collect();
        assert_eq!(contents, [&Content::Broken], "{rule}");
        assert!(errors(&object)[0].contains(message), "{rule}: {:?}", object.problems);
    }
}

#[test]
fn a_faulty_limit_is_dropped_and_its_siblings_stay() {
    let limits =
        "limits: {good: {rates: [{limit: 5, window: 1m}]}, bad: {rates: [{limit: 5, window: soon}]}}";
    let object = policy("RateLimitPolicy", "shop/limits", &format!("{ON_ROUTE}, {limits}"));
    assert_eq!(lowered(&object).rules.iter().map(|rule| &rule.name).collect::<Vec<_>>(), ["good"]);
    assert_eq!(errors(&object).len(), 1);
}

#[test]
fn a_policy_whose_form_cannot_be_read_is_taken_for_an_override() {
    let object = policy("AuthPolicy", "shop/auth", &format!("{ON_ROUTE}, overides: {{}}"));
    let policy = lowered(&object);
    assert!(policy.overrides && !policy.targets.named.is_empty());
    assert_eq!(policy.rules[0].content, Content::Broken);
}
