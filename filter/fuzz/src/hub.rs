//! What the hub answers, and what other plugins can write to shared memory.
//!
//! Both targets take one request through every kind of wait, against a hub that the harness plays.

use std::sync::LazyLock;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer as _, SigningKey};
use postern_filter::engine::{Call, Engine, Host as _, Outcome, PausedRequests};
use postern_shared::hub::{CHECK_PATH, KEYS_PATH, KeysRequest, PODS_PATH, SYNC_PATH, signed};
use serde_json::{Value as Json, json};

use crate::Target;
use crate::host::FuzzHost;
use crate::setup::{engine, request, token_fixture};

const ROUTES: [&str; 4] = [SYNC_PATH, KEYS_PATH, PODS_PATH, CHECK_PATH];
/// Enough for each wait, and then for the lease to fall idle.
const ROUNDS: usize = 7;
const ROUND_MS: u64 = 300;

static HUB_KEY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::from_bytes(&[1; 32]));
static TOKEN_FIXTURE: LazyLock<Json> = LazyLock::new(token_fixture);

fn key(id: &str) -> &'static Json {
    TOKEN_FIXTURE["jwks"]["keys"].as_array().unwrap().iter().find(|key| key["kid"] == id).unwrap()
}

fn good_reply(path: &str) -> Vec<u8> {
    let reply = match path {
        SYNC_PATH => {
            json!({"grants": [{"granted": 5, "remaining": 95, "window": 7, "ttlMs": 60_000}], "replicas": 2})
        }
        KEYS_PATH => json!([key("p256"), key("rsa"), key("ed25519")]),
        PODS_PATH => {
            json!({"fingerprint": "f", "ageMs": 0, "whole": true, "owners": [["a", ["10.0.0.1"]]], "unknown": ["::1"]})
        }
        _ => json!({"answer": {"passed": {"plan": ["gold", 1.5]}}, "maxAgeMs": 1000}),
    };
    reply.to_string().into_bytes()
}

/// Signs a reply as the hub does, so that the filter goes on to read it.
fn body(call: &Call, reply: &[u8]) -> Vec<u8> {
    let sign = |text: &[u8]| URL_SAFE_NO_PAD.encode(HUB_KEY.sign(text).to_bytes());
    match call.path {
        SYNC_PATH if call.body.ends_with(br#""asks":[]}"#) => br#"{"grants":[]}"#.to_vec(),
        SYNC_PATH => reply.to_vec(),
        KEYS_PATH => {
            let request: KeysRequest = serde_json::from_slice(&call.body).unwrap();
            let keys = String::from_utf8_lossy(reply);
            json!({"signature": sign(request.signed_text(&keys).as_bytes()), "keys": keys})
                .to_string()
                .into_bytes()
        }
        path => signed::join(&sign(&signed::text(path, &call.body, reply)), reply),
    }
}

/// `has_auth` adds the waits for keys, pods and a check to the one for a lease.
fn gateway(has_auth: bool) -> Engine {
    let rates = json!([{"limit": 100, "windowMs": 60_000}]);
    let usage = json!({"pointers": [["total"]], "whenMissing": 9});
    let mut tables = json!({
        "hub": {"publicKey": URL_SAFE_NO_PAD.encode(HUB_KEY.verifying_key())},
        "limits": [{"limits": [{"name": "all", "rates": rates, "usage": usage}, {"name": "own", "rates": rates, "replicaOnly": true}]}],
    });
    if has_auth {
        tables["signingKeys"] = json!([{"keys": [key("ed25519")], "origin": "issuer"}]);
        tables["isolation"] = json!([{"identify": ["podAddress"]}]);
        tables["auth"] = json!([{
            "authentication": [{"name": "j", "method": {"jwt": {"keys": 0}}, "credential": {"header": "t"}}],
            "metadata": [{"name": "m", "check": {"id": "c", "timeoutMs": 1000, "cacheMs": 10_000}}],
            "headers": [{"key": "out", "value": {"cel": "auth.metadata"}}],
        }]);
    }
    engine(tables).unwrap()
}

/// Says whether the request was admitted in the end. `reply` gives the hub's to each route.
fn serve(engine: &Engine, host: &mut FuzzHost, reply: impl Fn(&str) -> Vec<u8>) -> bool {
    host.accepts_signatures = true;
    let request = request(&[("t", TOKEN_FIXTURE["tokens"]["ES256"].as_str().unwrap().as_bytes())]);
    let (mut paused, mut decision) = (PausedRequests::default(), engine.decide(&request, host));
    if let Some(wait) = decision.wait.take() {
        paused.pause((), wait, host.now_ms());
    }
    for _ in 0..ROUNDS {
        let calls = paused.poll(engine, host, |(), wait, may_wait| {
            decision = engine.decide_again(&request, host, wait);
            decision.wait.take().filter(|_| may_wait)
        });
        for call in calls {
            let body = body(&call, &reply(call.path));
            assert!(engine.hub_replied(host, call, Some(&body)).is_none());
        }
        if let Some(meter) = decision.meter.take() {
            meter.finish(engine, host, true);
        }
        host.memory.now_ms += ROUND_MS;
    }
    decision.outcome() == Outcome::Allowed
}

/// The first byte chooses the route whose reply the rest is.
pub(crate) const REPLIES: Target = Target {
    name: "hub-replies",
    seeds: || (0..).zip(ROUTES).map(|(route, path)| [vec![route], good_reply(path)].concat()).collect(),
    run: |input| {
        let Some((route, fuzzed)) = input.split_first() else { return false };
        let route = ROUTES[usize::from(*route) % ROUTES.len()];
        let reply = |path: &str| if path == route { fuzzed.to_vec() } else { good_reply(path) };
        serve(&gateway(route != SYNC_PATH), &mut FuzzHost::new(), reply)
    },
};

/// Each key that a request writes, with its value afterwards.
static WRITTEN: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let mut host = FuzzHost::new();
    assert!(serve(&gateway(false), &mut host, good_reply));
    host.written_keys.take().into_iter().map(|key| (key.clone(), host.load(&key).value)).collect()
});

/// The first byte chooses the key whose value the rest is.
pub(crate) const SHARED_DATA: Target = Target {
    name: "shared-data",
    seeds: || (0..).zip(&*WRITTEN).map(|(key, (_, value))| [&[key], &value[..]].concat()).collect(),
    run: |input| {
        let Some((chosen, fuzzed)) = input.split_first() else { return false };
        let mut host = FuzzHost::new();
        for (position, (key, value)) in WRITTEN.iter().enumerate() {
            host.store(
                key,
                if position == usize::from(*chosen) % WRITTEN.len() { fuzzed } else { value },
                None,
            );
        }
        serve(&gateway(false), &mut host, good_reply)
    },
};
