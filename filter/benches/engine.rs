//! The engine alone, natively: what one decision takes. It fails if that is over its budget.
//!
//! Time varies too much to show a change of a few percent, so the budgets are in instructions, which callgrind counts,
//! and in host calls. `engine <case> <count>` makes that many decisions and prints nothing.

use std::cell::Cell;
use std::hint::black_box;
use std::net::IpAddr;
use std::process::{Command, ExitCode};
use std::time::Instant;

use postern_filter::engine::{
    Engine, EnvoyRoute, Host, MemoryHost, Outcome, Property, Request, VersionedValue, api_key_digest,
};
use postern_shared::config::AddressRanges;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

const TIMED_DECISIONS: u32 = 100_000;
const COUNTED_DECISIONS: u32 = 10_000;
const ROUNDS: usize = 9;
/// What another release of the compiler or of the C library may add.
const TOLERANCE: f64 = 1.05;

struct Case {
    name: &'static str,
    /// The position of its auth layer and of its limit, in the config that [`Bench::new`] makes.
    layers: Option<(usize, usize)>,
    /// These are the budgets. Lower them when a change makes a decision cheaper.
    instructions: f64,
    host_calls: f64,
}

const CASES: [Case; 7] = [
    Case { name: "open", layers: None, instructions: 1790.0, host_calls: 2.0 },
    Case { name: "key", layers: Some((0, 0)), instructions: 2540.0, host_calls: 4.0 },
    Case { name: "token", layers: Some((1, 0)), instructions: 2720.0, host_calls: 4.0 },
    Case { name: "key-by-query", layers: Some((0, 1)), instructions: 17200.0, host_calls: 4.0 },
    Case { name: "token-by-query", layers: Some((1, 1)), instructions: 12300.0, host_calls: 4.0 },
    Case { name: "10-ranges", layers: Some((2, 0)), instructions: 18050.0, host_calls: 5.0 },
    Case { name: "100000-ranges", layers: Some((3, 0)), instructions: 18350.0, host_calls: 5.0 },
];

/// A proxy with Istio's metadata on its route, which counts the calls that it gets.
struct CountingHost {
    memory: MemoryHost,
    calls: Cell<u32>,
}

impl CountingHost {
    fn call(&self) -> &MemoryHost {
        self.calls.update(|calls| calls + 1);
        &self.memory
    }
}

impl Host for CountingHost {
    fn now_ms(&self) -> u64 {
        self.call().now_ms()
    }

    fn random(&self) -> [u8; 16] {
        self.call().random()
    }

    fn route(&self) -> EnvoyRoute {
        self.call().route()
    }

    fn route_metadata(&self) -> Option<Vec<u8>> {
        self.call().route_metadata()
    }

    fn property(&self, property: Property) -> Option<Vec<u8>> {
        self.call().property(property)
    }

    fn load(&self, key: &str) -> VersionedValue {
        self.call().load(key)
    }

    fn store(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        self.call().store(key, value, version)
    }

    fn verify(&self, hash: &str, public_key: &[u8], signature: &[u8], text: &[u8]) -> Option<bool> {
        self.call().verify(hash, public_key, signature, text)
    }
}

struct Bench {
    engine: Engine,
    host: CountingHost,
    authorization: String,
}

impl Bench {
    /// A token is repeated, and has a claim checked. A limit counts by the caller, or by the query.
    fn new(case: &Case) -> Self {
        let fixture: Json = serde_json::from_str(include_str!("../../tests/fixtures/tokens.json")).unwrap();
        let auth = |method: Json, require: Json| json!({"authentication": [{"name": "in", "method": method}], "authorization": [{"name": "may", "require": require}]});
        let limit = |counter: &str| json!({"limits": [{"name": "each", "rates": [{"limit": 1_000_000_000, "windowMs": 3_600_000}], "counters": [{"cel": counter}]}]});
        let denying = |count: u32| {
            let ranges =
                (0..count).map(|number| IpAddr::from((0x0b00_0000 + number * 7).to_be_bytes()).into());
            let mut layer = auth(json!({"apiKey": 0}), json!([]));
            layer["authorization"][0]["addresses"] = json!({"deny": AddressRanges::new(ranges.collect())});
            layer
        };
        let plan = case
            .layers
            .map(|(auth, limit)| json!({"enforce": {"auth": [[0, auth]], "limits": [[0, limit]]}}));
        let config = json!({
            "version": 1,
            "tables": [{"port": 80, "listeners": [{"id": "infra/gw/http", "hostname": "*"}], "hosts": [{"host": "*", "order": [[0, 0]]}]}],
            "rules": [{"route": "a/api", "matches": [{"path": {"prefix": "/api"}}], "to": [":80"], "plan": plan.as_ref().map(|_| 0)}],
            "plans": Vec::from_iter(&plan),
            "policies": ["a/policy"],
            "auth": [auth(json!({"apiKey": 0}), json!([])), auth(json!({"jwt": {"keys": 0}}), json!([{"cel": "auth.identity.sub != 'nobody'"}])), denying(10), denying(100_000)],
            "limits": [limit("auth.identity.sub"), limit("request.query")],
            "apiKeys": [{"digests": [api_key_digest("", &Sha256::digest("key").into())], "fields": [[["sub"], ["ann"]]]}],
            "signingKeys": [{"keys": fixture["jwks"]["keys"]}],
        });
        let mut engine = Engine::from_json(config.to_string().as_bytes()).unwrap();
        engine.use_slices();
        let mut memory = MemoryHost::new(80, 1_800_000_000_000);
        memory.route = EnvoyRoute::Named(b"a.api.0".into());
        memory.route_metadata = Some(
            "/apis/networking.istio.io/v1/namespaces/a/virtual-service/infra~gw~istio-autogenerated-k8s-gateway~http~*"
                .to_owned(),
        );
        memory.set(Property::Cluster, "outbound|80||api.a.svc.cluster.local");
        memory.set(Property::SourceAddress, "11.0.0.20:50000");
        let is_token = case.layers.is_some_and(|(auth, _)| auth == 1);
        let credential = if is_token { fixture["tokens"]["RS256"].as_str().unwrap() } else { "key" };
        Self {
            engine,
            host: CountingHost { memory, calls: Cell::new(0) },
            authorization: format!("Bearer {credential}"),
        }
    }

    fn decide(&self, target: &str) {
        let headers = [
            (":authority", "api.test"),
            (":path", target),
            (":method", "GET"),
            ("authorization", &self.authorization),
        ];
        let request = Request::new(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())).to_vec());
        let decision = self.engine.decide(black_box(&request), &self.host);
        assert_eq!((decision.outcome(), decision.rule), (Outcome::Allowed, Some(0)));
    }

    fn repeat(&self, count: u32) {
        for _ in 0..count {
            self.decide("/api/orders?ann");
        }
    }
}

fn nanoseconds(case: &Case) -> u128 {
    let bench = Bench::new(case);
    let mut rounds = [(); ROUNDS].map(|()| {
        let started = Instant::now();
        bench.repeat(TIMED_DECISIONS);
        (started.elapsed() / TIMED_DECISIONS).as_nanos()
    });
    rounds.sort_unstable();
    rounds[ROUNDS / 2]
}

fn host_calls(case: &Case) -> f64 {
    let bench = Bench::new(case);
    bench.repeat(COUNTED_DECISIONS);
    f64::from(bench.host.calls.get()) / f64::from(COUNTED_DECISIONS)
}

/// The difference between two runs leaves out what starting takes.
fn instructions(case: &Case) -> f64 {
    let [fewer, more] = [COUNTED_DECISIONS, 2 * COUNTED_DECISIONS].map(|count| {
        let output = Command::new("valgrind")
            .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
            .arg(std::env::current_exe().unwrap())
            .args([case.name, &count.to_string()])
            .output()
            .expect("`make bench-engine` installs valgrind");
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{log}");
        log.lines().find_map(|line| line.split_once("Collected : ")?.1.parse::<f64>().ok()).unwrap()
    });
    (more - fewer) / f64::from(COUNTED_DECISIONS)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [name, count] = arguments.as_slice() {
        Bench::new(CASES.iter().find(|case| case.name == name).expect("a known case"))
            .repeat(count.parse().unwrap());
        return ExitCode::SUCCESS;
    }
    let mut status = ExitCode::SUCCESS;
    println!("| Case | Time, ns | Instructions | Budget | Host calls | Budget |\n|---|---|---|---|---|---|");
    for case in &CASES {
        let (instructions, host_calls) = (instructions(case), host_calls(case));
        println!(
            "| {} | {} | {instructions:.0} | {} | {host_calls:.2} | {} |",
            case.name,
            nanoseconds(case),
            case.instructions,
            case.host_calls
        );
        if instructions > case.instructions * TOLERANCE || host_calls > case.host_calls * TOLERANCE {
            eprintln!("error: the case `{}` is over its budget", case.name);
            status = ExitCode::FAILURE;
        }
    }
    let bench = Bench::new(&CASES[3]);
    for client in 1..=1_000_000 {
        bench.decide(&format!("/api?{client}"));
        if client % 500_000 == 0 {
            println!(
                "{client} distinct clients: {} KiB of shared memory",
                bench.host.memory.shared_bytes() / 1024
            );
        }
    }
    status
}
