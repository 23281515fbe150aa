//! How many signatures are verified, and when a request must wait its turn for one.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::*;

/// Counts the signatures that it is asked about, each of which takes a millisecond of its clock.
struct Counting {
    inner: MemoryHost,
    verified: Cell<u64>,
    idle_us: Cell<u64>,
    has_fine_clock: bool,
}

impl Counting {
    fn new(has_fine_clock: bool) -> Self {
        Self {
            inner: MemoryHost::new(80, NOW_MS),
            verified: Cell::new(0),
            idle_us: Cell::new(1),
            has_fine_clock,
        }
    }
}

impl Host for Counting {
    fn now_ms(&self) -> u64 {
        self.inner.now_ms
    }

    fn now_us(&self) -> Option<u64> {
        self.has_fine_clock.then(|| self.idle_us.get() + 1000 * self.verified.get())
    }

    fn random(&self) -> [u8; 16] {
        self.inner.random()
    }

    fn route(&self) -> EnvoyRoute {
        self.inner.route()
    }

    fn property(&self, property: Property) -> Option<Vec<u8>> {
        self.inner.property(property)
    }

    fn load(&self, key: &str) -> VersionedValue {
        self.inner.load(key)
    }

    fn store(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        self.inner.store(key, value, version)
    }

    fn verify(&self, _hash: &str, _key: &[u8], _signature: &[u8], text: &[u8]) -> Option<bool> {
        self.verified.update(|count| count + 1);
        Some(["ES256", "ES384"].into_iter().any(|name| token(name).as_bytes().starts_with(text)))
    }
}

fn forged() -> String {
    let (good, other) = (token("ES384"), token("editor"));
    format!("Bearer {}", good.replace(good.split('.').nth(1).unwrap(), other.split('.').nth(1).unwrap()))
}

fn outcome(engine: &Engine, host: &Counting, name: &str) -> Outcome {
    decide(engine, host, "/", &format!("Bearer {}", token(name))).outcome()
}

#[test]
fn a_token_stays_verified_through_refetches_and_reloads_until_its_key_goes() {
    let (mut config, host) = (jwt_config(None), Counting::new(false));
    let first = load(&config).unwrap();
    assert_eq!(["ES256", "ES384"].map(|name| outcome(&first, &host, name)), [Outcome::Allowed; 2]);
    let keys: Vec<_> = serde_json::from_value(fixture()["jwks"]["keys"].clone()).unwrap();
    for _ in 0..2 {
        first.config.auth.key_sets().refetched(0, &keys, NOW_MS);
    }

    config["signingKeys"][0]["keys"].as_array_mut().unwrap().retain(|key| key["kid"] != "p384");
    let mut second = load(&config).unwrap();
    second.inherit_state(&first);
    assert_eq!(
        ["ES256", "ES384"].map(|name| outcome(&second, &host, name)),
        [Outcome::Allowed, Outcome::Unauthenticated]
    );
    assert_eq!(host.verified.get(), 2);
}

#[test]
fn the_pipeline_does_not_verify_again_what_the_shortcut_has() {
    let (engine, mut host) = (load(&jwt_config(None)).unwrap(), Counting::new(false));
    host.inner.route = EnvoyRoute::Named(b"a.api.0".into());
    assert_eq!(decide(&engine, &host, "/", "").outcome(), Outcome::Unauthenticated);
    assert_eq!(decide(&engine, &host, "/", &forged()).outcome(), Outcome::Unauthenticated);
    assert_eq!([(); 3].map(|()| outcome(&engine, &host, "ES256")), [Outcome::Allowed; 3]);
    assert_eq!(host.verified.get(), 2);
}

#[test]
fn a_token_goes_with_the_refetched_key_that_verified_it() {
    let (mut config, host) = (jwt_config(None), Counting::new(false));
    config["signingKeys"][0]["keys"].as_array_mut().unwrap().retain(|key| key["kid"] != "p384");
    let engine = load(&config).unwrap();
    let keys: Vec<_> = serde_json::from_value(fixture()["jwks"]["keys"].clone()).unwrap();
    for (refetched, expected) in [(&keys[..], Outcome::Allowed), (&keys[..1], Outcome::Unauthenticated)] {
        engine.config.auth.key_sets().refetched(0, refetched, NOW_MS);
        assert_eq!(outcome(&engine, &host, "ES384"), expected);
    }
}

#[test]
fn one_request_has_only_so_many_signatures_verified_however_many_rules_there_are() {
    let (mut config, host) = (jwt_config(None), Counting::new(false));
    let mut rules = vec![config["auth"][0]["authentication"][0].clone(); 500];
    rules.push(json!({"name": "guests", "method": "anonymous"}));
    config["auth"][0]["authentication"] = json!(rules);
    let engine = load(&config).unwrap();
    assert_eq!(
        (decide(&engine, &host, "/", &forged()).outcome(), host.verified.get()),
        (Outcome::Closed, 32)
    );
}

#[test]
fn a_flood_of_bad_signatures_is_paused_while_known_tokens_pass_and_is_then_answered_in_turns() {
    for route in [EnvoyRoute::Unnamed, EnvoyRoute::Named(b"a.api.0".into())] {
        check_flood(route);
    }
}

/// Requests on a named route try the shortcut first.
fn check_flood(route: EnvoyRoute) {
    let (engine, mut host) = (load(&jwt_config(None)).unwrap(), Counting::new(true));
    host.inner.route = route;
    assert_eq!(outcome(&engine, &host, "ES256"), Outcome::Allowed);
    let (forged, mut paused) = (forged(), PausedRequests::default());
    for _ in 0..100 {
        if let Some(wait) = decide(&engine, &host, "/", &forged).wait {
            paused.pause((), wait, NOW_MS);
        }
    }
    assert!(host.verified.get() <= 13, "{}", host.verified.get());
    assert_eq!(outcome(&engine, &host, "ES256"), Outcome::Allowed);

    let headers = [(":authority", "api.test"), (":path", "/"), ("authorization", &forged)];
    let request = Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).to_vec());
    while !paused.is_empty() {
        let before = host.verified.get();
        host.idle_us.update(|time| time + 1000);
        let calls = paused.poll(&engine, &host, |(), wait, _| {
            let decision = engine.decide_again(&request, &host, wait);
            assert_eq!(decision.outcome(), Outcome::Unauthenticated);
            None
        });
        assert!(calls.is_empty() && host.verified.get() - before <= 5);
    }
    assert_eq!(host.verified.get(), 101);
}
