//! The status for a token that is for another audience.

use postern_tests::SigningKey;
use postern_tests::manifest::{GATEWAY, route, route_policy};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, only_problem};

fn shop(rules: &Json) -> String {
    let policy = route_policy("AuthPolicy", "a/orders", &json!({"rules": rules}).to_string());
    [GATEWAY, &route("a/orders"), &policy].concat()
}

fn rule(key: &SigningKey, audiences: &[&str], code: Option<u16>) -> Json {
    json!({"jwt": {"jwks": {"keys": [key.jwk()]}, "audiences": audiences, "otherAudienceCode": code}})
}

/// It is sent three times, because a new token, a verified one and a remembered one take different ways.
fn case(key: &SigningKey, audience: &str, expect: &Json) -> Json {
    let token = format!("Bearer {}", key.sign(json!({"aud": audience})));
    json!({"url": "x/orders", "headers": {"authorization": token}, "repeat": 3, "expect": expect})
}

#[test]
fn only_a_good_token_for_another_audience_gets_the_rules_code() {
    let (key, forger) = (SigningKey::new("one"), SigningKey::new("one"));
    for (code, status) in [(None, 401), (Some(401), 401), (Some(403), 403)] {
        let cases = [
            case(&key, "shop", &json!({"status": 200})),
            case(&key, "bank", &json!({"status": status, "reason": "for another audience"})),
            case(&forger, "bank", &json!({"status": 401})),
            json!({"url": "x/orders", "expect": {"status": 401}}),
        ];
        let rules = json!({"authentication": {"users": rule(&key, &["shop"], code)}});
        assert_passes(&shop(&rules), &json!(cases).to_string());
    }
}

#[test]
fn another_rule_may_still_accept_the_token_and_otherwise_the_reply_is_the_policys_403() {
    let (key, other) = (SigningKey::new("one"), SigningKey::new("two"));
    let rules = json!({
        "authentication": {
            "a-shop": rule(&key, &["shop"], Some(403)),
            "b-bank": rule(&key, &["bank"], None),
            "c-partner": rule(&other, &["shop"], None),
        },
        "response": {
            "unauthenticated": {"body": {"value": "log in"}},
            "unauthorized": {"body": {"value": "not here"}},
        },
    });
    let cases = [
        case(&key, "bank", &json!({"status": 200})),
        case(&key, "zoo", &json!({"status": 403, "body": "not here"})),
        case(&other, "zoo", &json!({"status": 401, "body": "log in"})),
    ];
    assert_passes(&shop(&rules), &json!(cases).to_string());
}

#[test]
fn a_code_that_is_no_refusal_is_an_error_and_one_without_audiences_is_warned_of() {
    let key = SigningKey::new("one");
    let with = |rule: Json| shop(&json!({"authentication": {"users": rule}}));
    only_problem(&with(rule(&key, &["shop"], Some(200))), "error", "cannot have this status");
    only_problem(&with(rule(&key, &[], Some(403))), "warning", "a token for any audience is accepted");
}
