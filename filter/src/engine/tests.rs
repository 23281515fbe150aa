//! What needs a clock that can be set, or a host that misbehaves. The same tests run as wasm.

mod effort;
mod in_flight;
mod meter;
mod new_tokens;
mod shortcut;
mod slices;
mod tenancy;

use std::cell::Cell;

use postern_shared::config::STALE_KEYS_LAST_SECONDS;
use serde_json::{Value as Json, json};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::*;

const NOW_MS: u64 = 1_800_000_000_000;
const TOKEN_EXPIRY_MS: u64 = 4_102_444_800_000;

fn fixture() -> Json {
    serde_json::from_str(include_str!("../../../tests/fixtures/tokens.json")).unwrap()
}

/// One catch-all rule whose plan has the first layer of `kind`, and the tables in `rest`.
fn config(kind: &str, mut rest: Json) -> Json {
    rest["version"] = json!(1);
    rest["tables"] = json!([{"port": 80, "listeners": [], "hosts": [{"host": "*", "order": [[0, 0]]}]}]);
    rest["rules"] = json!([{"route": "a/api", "matches": [{}], "plan": 0}]);
    rest["plans"] = json!([{"enforce": {kind: [[0, 0]]}}]);
    rest["policies"] = json!(["a/policy"]);
    rest
}

fn load(config: &Json) -> Result<Engine, LoadError> {
    Engine::from_json(config.to_string().as_bytes())
}

fn limits(limits: Json) -> Engine {
    load(&config("limits", json!({"limits": [{"limits": limits}]}))).unwrap()
}

fn jwt_config(stale_since: Option<u64>) -> Json {
    let keys = json!([{"keys": fixture()["jwks"]["keys"], "staleSince": stale_since}]);
    config(
        "auth",
        json!({"auth": [{"authentication": [{"name": "users", "method": {"jwt": {"keys": 0}}}]}], "signingKeys": keys}),
    )
}

fn decide<'e>(engine: &'e Engine, host: &dyn Host, target: &str, authorization: &str) -> Decision<'e> {
    let headers =
        [(":method", "GET"), (":authority", "api.test"), (":path", target), ("authorization", authorization)];
    engine.decide(
        &Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).to_vec()),
        host,
    )
}

fn with_token(engine: &Engine, now_ms: u64, token: &str) -> Outcome {
    decide(engine, &MemoryHost::new(80, now_ms), "/", &format!("Bearer {token}")).outcome()
}

fn token(name: &str) -> String {
    fixture()["tokens"][name].as_str().unwrap().to_owned()
}

#[test]
fn the_module_verifies_every_algorithm_by_itself() {
    let engine = load(&jwt_config(None)).unwrap();
    let other_claims = token("editor").split('.').nth(1).unwrap().to_owned();
    for algorithm in
        ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
    {
        let token = token(algorithm);
        assert_eq!(with_token(&engine, NOW_MS, &token), Outcome::Allowed, "{algorithm}");
        // The signature is the same, so this also shows that the cache goes by the whole token.
        let tampered = token.replace(token.split('.').nth(1).unwrap(), &other_claims);
        assert_eq!(with_token(&engine, NOW_MS, &tampered), Outcome::Unauthenticated, "{algorithm}");
    }
    for name in ["none", "hmacWithPublicKey", "wrongAlgorithm", "stranger"] {
        assert_eq!(with_token(&engine, NOW_MS, &token(name)), Outcome::Unauthenticated, "{name}");
    }
}

#[test]
fn clocks_may_differ_by_a_minute_and_a_cached_token_still_expires() {
    let engine = load(&jwt_config(None)).unwrap();
    let start_ms = 4_000_000_000_000;
    for (name, now_ms, outcome) in [
        ("ES256", TOKEN_EXPIRY_MS + 59_999, Outcome::Allowed),
        ("ES256", TOKEN_EXPIRY_MS + 60_000, Outcome::Unauthenticated),
        ("future", start_ms - 60_000, Outcome::Allowed),
        ("future", start_ms - 60_001, Outcome::Unauthenticated),
    ] {
        assert_eq!(with_token(&engine, now_ms, &token(name)), outcome, "{name} at {now_ms}");
    }
}

#[test]
fn stale_keys_serve_for_a_day_and_no_longer() {
    let engine = load(&jwt_config(Some(NOW_MS / 1000))).unwrap();
    let end_ms = NOW_MS + STALE_KEYS_LAST_SECONDS * 1000;
    assert_eq!(
        [end_ms - 1, end_ms].map(|now_ms| with_token(&engine, now_ms, &token("ES256"))),
        [Outcome::Allowed, Outcome::Closed]
    );
}

#[test]
fn a_short_rsa_key_is_unusable() {
    let key = serde_json::from_value(fixture()["weakKey"].clone()).unwrap();
    assert_eq!(check_signing_key(&key), Err("an RSA key must have 2048 to 8192 bits"));
}

#[test]
fn retry_after_is_the_end_of_the_longest_exhausted_window() {
    let engine = limits(
        json!([{"name": "all", "rates": [{"limit": 5, "windowMs": 1000}, {"limit": 100, "windowMs": 60_000}]}]),
    );
    let mut host = MemoryHost::new(80, 0);
    for second in (0..19).chain([20]) {
        host.now_ms = NOW_MS + second * 1000;
        for _ in 0..5 {
            assert_eq!(decide(&engine, &host, "/", "").outcome(), Outcome::Allowed);
        }
    }
    for (elapsed_ms, seconds) in [(20_000, 40), (59_999, 1)] {
        host.now_ms = NOW_MS + elapsed_ms;
        let refused = decide(&engine, &host, "/", "");
        assert_eq!(refused.quota, Some(Quota { limit: 100, remaining: 0, reset_seconds: seconds }));
        assert_eq!(refused.refusal.unwrap().headers, [("retry-after".to_owned(), seconds.to_string())]);
    }
    host.now_ms = NOW_MS + 60_000;
    assert_eq!(
        decide(&engine, &host, "/", "").quota,
        Some(Quota { limit: 5, remaining: 4, reset_seconds: 1 })
    );
}

#[test]
fn quota_headers_are_never_about_a_limit_that_hides_them() {
    let engine = limits(json!([
        {"name": "hidden", "rates": [{"limit": 1, "windowMs": 1000}], "quotaHeaders": "none"},
        {"name": "shown", "rates": [{"limit": 5, "windowMs": 1000}]},
    ]));
    let host = MemoryHost::new(80, NOW_MS);
    assert_eq!(
        decide(&engine, &host, "/", "").quota,
        Some(Quota { limit: 5, remaining: 4, reset_seconds: 1 })
    );
    let refused = decide(&engine, &host, "/", "");
    assert_eq!((refused.outcome(), refused.quota), (Outcome::Limited, None));
}

#[test]
fn a_clock_that_steps_far_back_locks_nobody_out() {
    let engine = limits(json!([{"name": "all", "rates": [{"limit": 1, "windowMs": 1000}]}]));
    let mut host = MemoryHost::new(80, NOW_MS);
    let outcomes = [0, 5_000, 3_600_000, 3_600_000].map(|back_ms| {
        host.now_ms = NOW_MS - back_ms;
        decide(&engine, &host, "/", "").outcome()
    });
    assert_eq!(outcomes, [Outcome::Allowed, Outcome::Limited, Outcome::Allowed, Outcome::Limited]);
}

#[test]
fn the_table_stops_growing_and_keeps_exhausted_counters() {
    let engine = limits(
        json!([{"name": "user", "rates": [{"limit": 2, "windowMs": 3_600_000}], "counters": [{"cel": "request.query"}]}]),
    );
    let host = MemoryHost::new(80, NOW_MS);
    let call = |user: &str| decide(&engine, &host, &format!("/?{user}"), "");
    let heavy_users: Vec<_> = (0..200).map(|user| format!("heavy-{user}")).collect();
    for user in heavy_users.iter().chain(&heavy_users) {
        assert_eq!(call(user).outcome(), Outcome::Allowed);
    }

    let evictions: u32 = (0..400_000).map(|user| call(&user.to_string()).evictions).sum();
    assert!(evictions > 400_000 - 262_144, "{evictions}");
    assert!(host.shared_bytes() < 8_600_000, "{}", host.shared_bytes());
    for user in heavy_users.iter() {
        assert_eq!(call(user).outcome(), Outcome::Limited);
    }
}

/// Lets `rival` run just before each write, as another worker might.
struct Raced<'a> {
    memory: &'a MemoryHost,
    rival: &'a dyn Fn(),
}

impl Host for Raced<'_> {
    fn now_ms(&self) -> u64 {
        self.memory.now_ms()
    }

    fn random(&self) -> [u8; 16] {
        [7; 16]
    }

    fn route(&self) -> EnvoyRoute {
        self.memory.route()
    }

    fn property(&self, property: Property) -> Option<Vec<u8>> {
        self.memory.property(property)
    }

    fn load(&self, key: &str) -> VersionedValue {
        self.memory.load(key)
    }

    fn store(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        (self.rival)();
        self.memory.store(key, value, version)
    }

    fn verify(&self, _: &str, _: &[u8], _: &[u8], _: &[u8]) -> Option<bool> {
        None
    }
}

#[test]
fn losing_the_race_for_the_last_unit_gives_back_what_was_taken() {
    let rates = json!([
        {"name": "a-wide", "rates": [{"limit": 10, "windowMs": 1000}]},
        {"name": "b-narrow", "rates": [{"limit": 2, "windowMs": 1000}], "when": [{"cel": "request.query == 'narrow'"}]},
    ]);
    let (ours, theirs, memory) = (limits(rates.clone()), limits(rates), MemoryHost::new(80, NOW_MS));
    assert_eq!(decide(&ours, &memory, "/?narrow", "").outcome(), Outcome::Allowed);
    let has_raced = Cell::new(false);
    let rival = || {
        assert!(
            has_raced.replace(true) || decide(&theirs, &memory, "/?narrow", "").outcome() == Outcome::Allowed
        )
    };
    assert_eq!(
        decide(&ours, &Raced { memory: &memory, rival: &rival }, "/?narrow", "").outcome(),
        Outcome::Limited
    );
    assert_eq!(decide(&ours, &memory, "/", "").quota.unwrap().remaining, 10 - 3);
}

#[test]
fn a_counter_that_can_never_be_written_refuses() {
    let rates = json!([{"name": "all", "rates": [{"limit": 1_000_000, "windowMs": 1000}]}]);
    let (ours, theirs, memory) = (limits(rates.clone()), limits(rates), MemoryHost::new(80, NOW_MS));
    let rival = || drop(decide(&theirs, &memory, "/", ""));
    assert_eq!(decide(&ours, &Raced { memory: &memory, rival: &rival }, "/", "").outcome(), Outcome::Closed);
}

#[test]
fn a_config_of_another_version_is_refused_with_both_versions_named() {
    let newer = load(&json!({"version": 2, "novelty": true})).err().unwrap().to_string();
    assert!(newer.contains("format version 2") && newer.contains("reads version 1"), "{newer}");
    let unknown_check = load(&json!({"version": 1, "novelty": true})).err().unwrap().to_string();
    assert!(unknown_check.contains("newer release") && unknown_check.contains("novelty"), "{unknown_check}");
}

#[test]
fn a_reference_to_nothing_is_refused_on_loading_and_never_skipped() {
    for pointer in [
        "/tables/0/hosts/0/order/0/0",
        "/tables/0/hosts/0/order/0/1",
        "/rules/0/plan",
        "/plans/0/enforce/auth/0/0",
        "/plans/0/enforce/auth/0/1",
        "/auth/0/authentication/0/method/jwt/keys",
    ] {
        let mut config = jwt_config(None);
        *config.pointer_mut(pointer).unwrap() = json!(1);
        assert!(matches!(load(&config), Err(LoadError::Reference(_))), "{pointer}");
    }
}

#[test]
fn a_path_has_the_readings_that_backends_give_it() {
    let normalizations = |path| path::other_normalizations(path).ok().unwrap();
    assert!(normalizations("/a/b.c/.well-known/x%20y").is_empty());
    for (path, reading) in [
        ("//a", "/a"),
        ("/a;v=1/b", "/a/b"),
        ("/x/..;/a", "/a"),
        ("/%252e%252e/a", "/a"),
        ("/x\\..\\a", "/a"),
        ("/a/b/..", "/a/"),
        ("/caf%c3%a9", "/caf%C3%A9"),
        ("/%61%", "/a%"),
    ] {
        assert!(normalizations(path).contains(&reading.to_owned()), "{path}: {:?}", normalizations(path));
    }
}

#[test]
fn many_expressions_that_are_each_within_their_limit_share_one_budget() {
    let hundred = format!("{:?}", [0; 100]);
    let loops = format!("{hundred}.all(a, {hundred}.all(b, true))");
    let copies = format!("{hundred}.all(a, {hundred}.all(b, request.headers.exists(h, true)))");
    let long = "a".repeat(30_000);
    for (condition, count, header, outcome) in [
        (json!({"cel": loops}), 10, "", Outcome::Allowed),
        (json!({"cel": loops}), 1_000, "", Outcome::Closed),
        (json!({"cel": copies}), 1, &long, Outcome::Closed),
        (json!({"cel": "request.headers.authorization.matches('^a+$')"}), 1, &long, Outcome::Allowed),
        (json!({"cel": "request.headers.authorization.matches('(a?){999}b')"}), 1, &long, Outcome::Closed),
    ] {
        let mut config = config(
            "auth",
            json!({"auth": [{"authorization": [{"name": "all", "require": vec![&condition; count]}]}]}),
        );
        let host = MemoryHost::new(80, NOW_MS);
        assert_eq!(
            decide(&load(&config).unwrap(), &host, "/", header).outcome(),
            outcome,
            "{condition} {count}"
        );
        config["plans"] = json!([{"dryRun": {"auth": [[0, 0]]}}]);
        assert_eq!(
            decide(&load(&config).unwrap(), &host, "/", header).outcome(),
            Outcome::Allowed,
            "a dry run refuses nothing"
        );
    }
}
