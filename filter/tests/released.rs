//! Forms that users have stored, or that running hubs and proxies speak. They may be added to, and never edited.

use postern_filter::engine::{Engine, Host, Lobby, MemoryHost, Outcome, Request};
use serde_json::Value as Json;

const NOW_MS: u64 = 1_800_000_000_000;

fn fixture() -> Json {
    serde_json::from_str(include_str!("../../tests/fixtures/released-1.json")).unwrap()
}

fn request(key: &str) -> Request<'_> {
    let headers =
        [(":method", "GET"), (":authority", "toys.test"), (":path", "/toys"), ("authorization", key)];
    Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).to_vec())
}

#[test]
fn a_version_1_config_loads_and_its_counters_are_found() {
    let (fixture, host) = (fixture(), MemoryHost::new(80, NOW_MS));
    let engine = Engine::from_json(fixture["config"].to_string().as_bytes()).unwrap();
    for (key, bytes) in fixture["sharedMemory"].as_object().unwrap() {
        host.store(key, &serde_json::from_value::<Vec<u8>>(bytes.clone()).unwrap(), None);
    }
    let outcomes = ["", "APIKEY demo-customer-key", "APIKEY demo-customer-key"]
        .map(|key| engine.decide(&request(key), &host).outcome());
    assert_eq!(
        outcomes,
        [Outcome::Unauthenticated, Outcome::Allowed, Outcome::Limited],
        "two of three were stored as used"
    );
}

#[test]
fn the_hub_is_asked_for_the_bucket_that_a_store_has() {
    let (mut fixture, host) = (fixture(), MemoryHost::new(80, NOW_MS));
    fixture["config"]["hub"] = fixture["hub"].take();
    let (engine, mut lobby) =
        (Engine::from_json(fixture["config"].to_string().as_bytes()).unwrap(), Lobby::default());
    lobby.enter((), engine.decide(&request("APIKEY demo-customer-key"), &host).wait.unwrap(), NOW_MS);
    let calls = lobby.advance(&engine, &host, |_, _| None);
    let body: Json = serde_json::from_slice(&calls[0].body).unwrap();
    assert_eq!((calls[0].path, &body["asks"]), ("/v1/sync", &fixture["asks"]));
}
