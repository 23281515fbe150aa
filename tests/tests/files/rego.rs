//! What Rego programs can read and call, and what they are told when they cannot.

use postern_tests::manifest::{GATEWAY, route, route_policy};
use serde_json::{Value as Json, json};

use crate::suite::{assert_passes, only_problem, problems};

fn guarded_by(program: &str) -> String {
    let spec = json!({"rules": {"authorization": {"rego": {"opa": {"rego": program}}}}});
    [GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", &spec.to_string())].concat()
}

#[test]
fn an_input_or_a_function_that_does_not_exist_is_an_error() {
    for (program, named) in [
        ("allow { not input.source.country }", "`input.source.country`"),
        ("allow { not input[\"request\"].raw_body }", "`input.request.raw_body`"),
        ("import input.context.request.http as r\nallow { not r.bdy }", "`input.context.request.http.bdy`"),
        ("allow { r := input.request; not r.mehtod }", "`input.request.mehtod`"),
        ("allow { object.get(input, [\"auth\", \"user\"], 1) == 1 }", "`input.auth.user`"),
        ("allow { not io.jwt.verify_rs256(input.request.path, \"\") }", "`io.jwt.verify_rs256`"),
        ("allow { startwith(input.request.path, \"/\") }", "`startwith`"),
    ] {
        only_problem(&guarded_by(program), "error", named);
        assert_passes(&guarded_by(program), "[{url: x/orders, expect: {status: 503}}]");
    }
}

#[test]
fn names_that_only_look_unknown_are_accepted() {
    for program in [
        "# input.nothing and nothing()\nallow { \"input.no f(x)\" != `g(input.no)` }",
        "is_get(r) { r.method == \"GET\" }\nallow { is_get(input.request); count(set()) == 0 }",
        "allow { r := input.request; r.path }\nallow { r := {\"a\": 1}; r.a }",
        "named(r) { r.name }\nallow { r := input.request; named(r.headers) }",
        "allow { input.auth.identity.jobs[0].input.file }",
    ] {
        assert_eq!(problems(&guarded_by(program)), Vec::<Json>::new(), "{program}");
    }
}

#[test]
fn a_program_can_deny_by_the_clients_address_and_principal() {
    assert_passes(
        &guarded_by("deny { input.source.ip == \"192.0.2.1\" }\ndeny { input.source.principal == \"spiffe://t/bad\" }\nallow { not deny }"),
        "[{url: x/orders, from: 192.0.2.1, expect: {status: 403}}, {url: x/orders, from: 192.0.2.2, expect: {status: 200}},
          {url: x/orders, peer: 'spiffe://t/bad', expect: {status: 403}}]",
    );
}

#[test]
fn the_added_built_in_functions_give_known_answers() {
    for truth in [
        r#"crypto.md5("abc") == "900150983cd24fb0d6963f7d28e17f72""#,
        r#"crypto.sha1("abc") == "a9993e364706816aba3e25717850c26c9cd0d89d""#,
        r#"startswith(crypto.sha256("abc"), "ba7816bf8f01cfea")"#,
        r#"crypto.hmac.md5("what do ya want for nothing?", "Jefe") == "750c783e6ab0b503eaa86e310a5db738""#,
        r#"startswith(crypto.hmac.sha256("what do ya want for nothing?", "Jefe"), "5bdcc146bf60754e")"#,
        r#"crypto.hmac.equal("a", "a"); not crypto.hmac.equal("a", "b"); not crypto.sha256(1)"#,
        r#"io.jwt.decode("eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.AQI") == [{"alg": "none"}, {"sub": "a"}, "0102"]"#,
        r#"[_, claims, _] := io.jwt.decode("e30.eyJzdWIiOiJhIn0."); claims.sub == "a"; not io.jwt.decode("x")"#,
        r#"io.jwt.decode("e30.eyJzdWIiOiJhIn0.", [_, claims, _]); claims.sub == "a""#,
        r#"net.cidr_contains_matches(["10.0.0.0/8", "::/0"], {"k": "10.1.1.1"}) == {[0, "k"]}"#,
        r#"net.cidr_intersects("10.0.0.0/16", "10.0.0.0/8"); not net.cidr_intersects("10.0.0.0/8", "11.0.0.0/8")"#,
        r#"net.cidr_contains("10.0.0.0/8", "10.0.0.1"); net.cidr_overlap("10.0.0.0/8", "10.0.0.1")"#,
        r#"net.cidr_merge(["10.0.0.0/9", "10.128.0.0/9"]) == {"10.0.0.0/8"}"#,
        r#"yaml.unmarshal("a: [1]") == {"a": [1]}; count(uuid.rfc4122("k")) == 36"#,
    ] {
        let said = assert_passes(
            &guarded_by(&format!("allow {{ {truth} }}")),
            &json!([{"name": truth, "url": "x/orders", "expect": {"status": 200}}]).to_string(),
        );
        assert_eq!(said, "", "{truth}");
    }
}
