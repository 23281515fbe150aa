//! Feeds mutated input to each parser that is ours. A panic is a failure, since it would end a worker's VM.
//!
//! It is seeded, and not guided by coverage. `make fuzz` sets `FUZZ_SEED` and `FUZZ_RUNS` for a longer search.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use postern_filter::engine::{Engine, MemoryHost, Outcome, Request};
use serde_json::{Value as Json, json};

const PIECES: [&str; 24] = [
    "\"",
    "'",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    ".",
    "%",
    "%2F",
    "/..",
    ";",
    "é",
    "\u{1F600}",
    "\0",
    "\r\n",
    "#",
    "@",
    "|",
    "-1",
    "99999999999999999999",
    "1e999",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// `run` says whether the input was taken, so that a search that never gets past the first check fails.
fn fuzz(seeds: &[&str], run: impl Fn(&[u8]) -> bool) {
    assert!(seeds.iter().all(|seed| run(seed.as_bytes())));
    let (mut random, mut taken) = (Rng::with_seed(setting("FUZZ_SEED", 1)), 0);
    for _ in 0..setting("FUZZ_RUNS", 3_000) {
        let mut input = random.choice(seeds).unwrap().as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..=input.len());
            let (end, other) =
                ((start + random.usize(..4)).min(input.len()), random.choice(seeds).unwrap().as_bytes());
            let from = random.usize(..other.len());
            let piece = match random.u8(..4) {
                0 => Vec::new(),
                1 => vec![random.u8(..)],
                2 => random.choice(PIECES).unwrap().into(),
                _ => other[from..(from + random.usize(..24)).min(other.len())].to_vec(),
            };
            input.splice(start..end, piece);
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| run(&input)));
        taken += u32::from(outcome.unwrap_or_else(|_| panic!("on {}", input.escape_ascii())));
    }
    assert!(taken > 0);
}

fn engine(auth: Json, mut rest: Json) -> Option<Engine> {
    (rest["version"], rest["policies"], rest["auth"]) = (json!(1), json!(["a/p"]), json!([auth]));
    rest["tables"] = json!([{"port": 80, "listeners": [], "hosts": [{"host": "*", "order": [[0, 0]]}]}]);
    rest["rules"] = json!([{"route": "a/r", "matches": [{}], "plan": 0}]);
    rest["plans"] = json!([{"enforce": {"auth": [[0, 0]], "limits": [[0, 0]]}}]);
    let usage = json!({"pointers": [["usage", "0", "total"]], "whenMissing": 1});
    rest["limits"] = json!([{"limits": [{"name": "t", "rates": [{"limit": 1_u64 << 52, "windowMs": 1}], "usage": usage}]}]);
    Engine::from_json(rest.to_string().as_bytes()).ok()
}

fn request<'a>(name: &'a str, value: &'a [u8]) -> Request<'a> {
    let usual = [
        (":method", "GET"),
        (":authority", "a.test"),
        (":path", "/é/b?c=d"),
        ("x", r#"{"a":[{"k":"v"},2]}"#),
    ];
    let others = usual
        .into_iter()
        .filter(|(other, _)| *other != name)
        .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    Request::new(others.chain([(name.as_bytes(), value)]).collect())
}

fn passes(engine: &Engine, name: &str, value: &[u8]) -> bool {
    engine.decide(&request(name, value), &MemoryHost::new(80, 1_800_000_000_000)).outcome()
        == Outcome::Allowed
}

fn fuzz_values(form: &str, seeds: &[&str]) {
    fuzz(seeds, |input| {
        let header = json!({"key": "out", "value": {form: String::from_utf8_lossy(input)}});
        engine(json!({"headers": [header]}), json!({})).is_some_and(|engine| passes(&engine, "y", b"1"))
    });
}

#[test]
fn cel() {
    fuzz_values(
        "cel",
        &[
            "request.path.substring(1, 3).charAt(0) + '%s %.2f %x'.format([1, 2.5, 255]).replace('a', 'b', 2)",
            "request.path.split('/', 2).map(p, p.lastIndexOf('b', 1) * -3 % 2)[1] / 1",
            "(request.time + duration('1h30m')).getDayOfYear('-09:30') > int(timestamp('2030-01-01T00:00:00Z'))",
            "{'a': [1u, 2.0]}.?a[?0].orValue(network('10.1.2.3:80', 24, 64)) in [request.host.matches('^a.*')]",
        ],
    );
}

#[test]
fn selectors() {
    fuzz_values(
        "selector",
        &[
            r#"request.headers.x|@fromstr|a.#(k=="v")#.k"#,
            r#"Hi {request.path.@extract:{"sep":"/","pos":1}|@base64:encode|@replace:{"old":"a","new":"b"}} \{"#,
            r"context.request.http.headers.x*.@case:upper|@tostr",
        ],
    );
}

#[test]
fn paths_and_credentials() {
    let fixture: Json = serde_json::from_str(include_str!("../../tests/fixtures/tokens.json")).unwrap();
    let jwt = |credential| json!({"name": "j", "method": {"jwt": {"keys": 0}}, "credential": credential});
    let ways_in = json!([
        jwt(json!({"cookie": "t"})),
        jwt(json!({"query": "t"})),
        {"name": "x", "method": {"x509": {"source": {"xfcc": "xfcc"}, "authorities": []}}},
        {"name": "a", "method": "anonymous"},
    ]);
    let auth =
        json!({"authentication": ways_in, "headers": [{"key": "out", "value": {"cel": "request.url_path"}}]});
    let rest =
        json!({"signingKeys": [{"keys": fixture["jwks"]["keys"]}], "trustedCertificateHeaders": ["xfcc"]});
    let engine = engine(auth, rest).unwrap();
    let cookie = format!("a=b; t={}", fixture["tokens"]["none"].as_str().unwrap());
    let certificate = r#"By=a;Subject="b\";c";Cert="-----BEGIN%20CERTIFICATE-----%0AMAowBTADAgEBAwEA%0A-----END%20CERTIFICATE-----""#;
    for (name, seed) in [
        (":path", "/a/%2e%2e;x//b\\c?t=e30.e30.%41+"),
        (":authority", "[::1]:80"),
        ("cookie", &cookie),
        ("xfcc", certificate),
    ] {
        fuzz(&[seed], |input| passes(&engine, name, input));
    }
}

#[test]
fn replies() {
    let engine = engine(json!({}), json!({})).unwrap();
    fuzz(
        &["data: {\"a\":\"\\\"\",\"usage\":[{\"total\":1.5e3}]}\r\n\r\n: b\ndata: [[[[[[[[[[0]]]]]]]]]]\n\n"],
        |input| {
            let host = MemoryHost::new(80, 1);
            ["text/event-stream", ""].into_iter().all(|kind| {
                let Some(mut meter) = engine.decide(&request("y", b""), &host).meter else { return false };
                meter.read_head(|name| if name == "content-type" { kind.into() } else { Vec::new() });
                input.chunks(7).for_each(|chunk| meter.read_chunk(&engine, &host, chunk));
                meter.finish(&engine, &host, true);
                true
            })
        },
    );
}

#[test]
fn configs() {
    let released: Json = serde_json::from_str(include_str!("../../tests/fixtures/released-1.json")).unwrap();
    fuzz(&[&released["config"].to_string()], |input| {
        Engine::from_json(input).inspect(|engine| _ = passes(engine, ":path", b"/toys")).is_ok()
    });
}
