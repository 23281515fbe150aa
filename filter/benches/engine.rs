//! The engine alone, natively: the time of one decision, and memory over a million distinct clients.
//!
//! `engine <case> <count>` makes that many decisions and prints nothing, for callgrind to count instructions.

use std::hint::black_box;
use std::time::Instant;

use postern_filter::engine::{Engine, EnvoyRoute, MemoryHost, Outcome, Request, api_key_digest};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

const CASES: [&str; 3] = ["open", "key", "token"];
const DECISIONS: u32 = 200_000;
const ROUNDS: usize = 9;

struct Bench {
    engine: Engine,
    host: MemoryHost,
    authorization: String,
}

impl Bench {
    /// `key` is an API key, and `token` a repeated JWT with a claim check. Both have a limit for each query.
    fn new(case: &str) -> Self {
        let fixture: Json = serde_json::from_str(include_str!("../../tests/fixtures/tokens.json")).unwrap();
        let plan = CASES.iter().position(|known| *known == case).expect("a known case").checked_sub(1);
        let layer = |method: Json, require: Json| json!({"authentication": [{"name": "in", "method": method}], "authorization": [{"name": "may", "require": require}]});
        let config = json!({
            "version": 1,
            "tables": [{"port": 80, "listeners": [], "hosts": [{"host": "*", "order": [[0, 0]]}]}],
            "rules": [{"route": "a/api", "matches": [{"path": {"prefix": "/api"}}], "plan": plan}],
            "plans": ([0, 1].map(|auth| json!({"enforce": {"auth": [[0, auth]], "limits": [[0, 0]]}}))),
            "policies": ["a/policy"],
            "auth": [layer(json!({"apiKey": 0}), json!([])), layer(json!({"jwt": {"keys": 0}}), json!([{"cel": "auth.identity.sub != 'nobody'"}]))],
            "limits": [{"limits": [{"name": "each", "rates": [{"limit": 1_000_000_000, "windowMs": 3_600_000}], "counters": [{"cel": "request.query"}]}]}],
            "apiKeys": [{"digests": [api_key_digest("", &Sha256::digest("key").into())]}],
            "signingKeys": [{"keys": fixture["jwks"]["keys"]}],
        });
        let mut host = MemoryHost::new(80, 1_800_000_000_000);
        host.route = EnvoyRoute::Named(b"a.api.0".into());
        let credential = if case == "token" { fixture["tokens"]["ES256"].as_str().unwrap() } else { "key" };
        Self {
            engine: Engine::from_json(config.to_string().as_bytes()).unwrap(),
            host,
            authorization: format!("Bearer {credential}"),
        }
    }

    fn decide(&self, target: &str) {
        let headers = [
            (":method", "GET"),
            (":authority", "api.test"),
            (":path", target),
            ("authorization", &self.authorization),
        ];
        let request = Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).to_vec());
        assert_eq!(self.engine.decide(black_box(&request), &self.host).outcome(), Outcome::Allowed);
    }

    fn repeat(&self, count: u32) {
        (0..count).for_each(|_| self.decide("/api/orders?ann"));
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [case, count] = arguments.as_slice() {
        return Bench::new(case).repeat(count.parse().unwrap());
    }
    for case in CASES {
        let bench = Bench::new(case);
        let mut nanoseconds = [(); ROUNDS].map(|()| {
            let started = Instant::now();
            bench.repeat(DECISIONS);
            (started.elapsed() / DECISIONS).as_nanos()
        });
        nanoseconds.sort_unstable();
        println!(
            "{case}: {} ns a decision ({} to {})",
            nanoseconds[ROUNDS / 2],
            nanoseconds[0],
            nanoseconds[ROUNDS - 1]
        );
    }
    let bench = Bench::new("key");
    for client in 1..=1_000_000 {
        bench.decide(&format!("/api?{client}"));
        if client % 250_000 == 0 {
            println!("{client} distinct clients: {} KiB of shared memory", bench.host.shared_bytes() / 1024);
        }
    }
}
