//! The table of pods against a hub that the test plays, and one tenant's counters against another's.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer, SigningKey};
use postern_shared::hub::{PODS_MAX_AGE_MS, PODS_PATH, signed};
use serde_json::{Value as Json, json};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::{NOW_MS, config, decide, load};
use crate::engine::{Call, Engine, MemoryHost, Outcome, PausedRequests, Property};

const HUB_KEY: [u8; 32] = [1; 32];

struct Worker {
    engine: Engine,
    host: MemoryHost,
    paused: PausedRequests<()>,
}

impl Worker {
    fn new(identify: Json) -> Self {
        let key = URL_SAFE_NO_PAD.encode(SigningKey::from_bytes(&HUB_KEY).verifying_key());
        let engine = load(&config(
            "isolation",
            json!({"isolation": [{"identify": identify}], "hub": {"publicKey": key}}),
        ))
        .unwrap();
        Self { engine, host: MemoryHost::new(80, NOW_MS), paused: PausedRequests::default() }
    }

    /// Also whether it waits.
    fn request(&mut self, peer: &str) -> (Outcome, bool) {
        self.host.set(Property::PeerAddress, peer);
        let decision = decide(&self.engine, &self.host, "/", "");
        let verdict = (decision.outcome(), decision.wait.is_some());
        if let Some(wait) = decision.wait {
            self.paused.enter((), wait, self.host.now_ms);
        }
        verdict
    }

    /// The one that asks about addresses, if there is one, is last.
    fn calls(&mut self) -> Vec<Call> {
        self.host.now_ms += 1000;
        let calls = self.paused.advance(&self.engine, &self.host, |(), _| None);
        calls.into_iter().filter(|call| call.path == PODS_PATH).collect()
    }

    fn answer(&self, call: Call, key: [u8; 32], reply: &Json) {
        let reply = reply.to_string();
        let signature =
            SigningKey::from_bytes(&key).sign(&signed::text(call.path, &call.body, reply.as_bytes()));
        let body = signed::join(&URL_SAFE_NO_PAD.encode(signature.to_bytes()), reply.as_bytes());
        assert!(self.engine.hub_replied(&self.host, call, Some(&body)).is_none());
    }

    fn hear(&mut self, key: [u8; 32], reply: &Json) {
        let call = self.calls().pop().unwrap();
        self.answer(call, key, reply);
    }
}

fn whole_table() -> Json {
    json!({"fingerprint": "1", "whole": true, "owners": [["a", ["10.0.0.1", "2001:db8::1"]]]})
}

#[test]
fn an_unknown_address_is_asked_about_once_and_then_refused() {
    let mut worker = Worker::new(json!(["podAddress"]));
    worker.hear(HUB_KEY, &whole_table());
    for peer in ["10.0.0.1:5", "[2001:db8::1]:5", "[::ffff:10.0.0.1]:5"] {
        assert_eq!(worker.request(peer), (Outcome::Allowed, false), "{peer}");
    }
    assert_eq!(worker.request("10.0.0.2:5"), (Outcome::Isolated, true));
    worker.hear(HUB_KEY, &json!({"fingerprint": "1", "unknown": ["10.0.0.2"]}));
    assert_eq!(worker.request("10.0.0.2:5"), (Outcome::Isolated, false));
    assert!(worker.calls().is_empty());
}

#[test]
fn a_stale_table_refuses_and_lets_no_later_source_speak() {
    let mut worker = Worker::new(json!(["podAddress", {"expression": "'a'"}]));
    assert_eq!(worker.request("10.0.0.1:5"), (Outcome::Closed, true));
    worker.hear(HUB_KEY, &whole_table());
    worker.host.now_ms += PODS_MAX_AGE_MS - 1;
    assert_eq!(worker.request("10.0.0.1:5").0, Outcome::Allowed);

    let mut reloaded = Worker::new(json!(["podAddress"]));
    reloaded.engine.inherit_state(&worker.engine);
    assert_eq!(reloaded.request("10.0.0.1:5"), (Outcome::Allowed, false));

    worker.host.now_ms += 1;
    assert_eq!(worker.request("10.0.0.1:5").0, Outcome::Closed);
    worker.hear(HUB_KEY, &json!({"fingerprint": "1", "ageMs": PODS_MAX_AGE_MS}));
    assert_eq!(worker.request("10.0.0.1:5"), (Outcome::Closed, false), "the hub's own table is stale");
}

#[test]
fn a_forged_or_overtaken_reply_changes_nothing() {
    let mut worker = Worker::new(json!(["podAddress"]));
    worker.hear([2; 32], &whole_table());
    assert_eq!(worker.request("10.0.0.1:5").0, Outcome::Closed);
    let [slow, fast] = worker.calls().try_into().unwrap();
    worker.answer(
        fast,
        HUB_KEY,
        &json!({"fingerprint": "2", "whole": true, "owners": [["b", ["10.0.0.1"]]]}),
    );
    worker.answer(slow, HUB_KEY, &whole_table());
    assert_eq!(worker.request("10.0.0.1:5"), (Outcome::Isolated, false));
}

#[test]
fn a_flood_of_exhausted_counters_evicts_none_of_another_tenants_light_ones() {
    let limit = |limit| json!({"limits": [{"name": "user", "rates": [{"limit": limit, "windowMs": 3_600_000}], "counters": [{"cel": "request.query"}]}]});
    let [victim, flooder] = [("a/api", 100), ("b/api", 1)].map(|(route, most)| {
        let mut config = config("limits", json!({"limits": [limit(most)]}));
        config["rules"][0]["route"] = json!(route);
        load(&config).unwrap()
    });
    let host = MemoryHost::new(80, NOW_MS);
    let remaining = |user: u32| decide(&victim, &host, &format!("/?{user}"), "").quota.unwrap().remaining;
    assert!((0..2000).all(|user| remaining(user) == 99));
    let evictions: u32 =
        (0..400_000).map(|user| decide(&flooder, &host, &format!("/?{user}"), "").evictions).sum();
    assert!(evictions > 100_000, "{evictions}");
    assert!((2000..4000).all(|user| remaining(user) == 99), "there is still room for new users");
    assert!((0..4000).all(|user| remaining(user) == 98));
}
