//! The configs and requests that the targets share.

use postern_filter::engine::{Engine, Host, Outcome, Request};
use serde_json::{Value as Json, json};

pub(crate) const NOW_MS: u64 = 1_800_000_000_000;

pub(crate) fn token_fixture() -> Json {
    serde_json::from_str(include_str!("../../../tests/fixtures/tokens.json")).unwrap()
}

pub(crate) fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().to_vec()).collect()
}

/// One catch-all rule, whose plan has the first layer of each kind that `tables` has.
pub(crate) fn engine(mut tables: Json) -> Option<Engine> {
    let kinds = ["auth", "isolation", "limits"].into_iter().filter(|kind| tables.get(kind).is_some());
    tables["plans"] = json!([{"enforce": Json::from_iter(kinds.map(|kind| (kind, json!([[0, 0]]))))}]);
    (tables["version"], tables["policies"]) = (json!(1), json!(["a/p"]));
    let listener = json!({"id": "a/gw/http", "hostname": "*"});
    tables["tables"] =
        json!([{"port": 80, "listeners": [listener], "hosts": [{"host": "*", "order": [[0, 0]]}]}]);
    tables["rules"] = json!([{"route": "a/r", "matches": [{}], "plan": 0, "to": ["app:80"]}]);
    Engine::from_json(tables.to_string().as_bytes()).ok()
}

/// An ordinary request, with these headers in place of its own.
pub(crate) fn request<'a>(headers: &[(&'a str, &'a [u8])]) -> Request<'a> {
    let usual = [
        (":method", "GET"),
        (":authority", "a.test"),
        (":path", "/é/b?c=d"),
        ("x", r#"{"a":[{"k":"v"},2]}"#),
    ];
    let kept = usual.into_iter().filter(|(name, _)| headers.iter().all(|(other, _)| other != name));
    let all = kept.map(|(name, value)| (name, value.as_bytes())).chain(headers.iter().copied());
    Request::new(all.map(|(name, value)| (name.as_bytes(), value)).collect())
}

pub(crate) fn passes(engine: &Engine, host: &dyn Host, headers: &[(&str, &[u8])]) -> bool {
    engine.decide(&request(headers), host).outcome() == Outcome::Allowed
}
