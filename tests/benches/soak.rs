//! A fixed number of requests with known verdicts, through reloads, key rotations and a restart of the hub.

use std::net::TcpStream;
use std::time::Instant;

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, per_hour, route, route_policy};
use postern_tests::{
    Answer, Folder, Hub, Issuer, Request, Run, SigningKey, Valkey, eventually, free_port, get, resident_bytes,
};
use serde_json::json;

const ROUNDS: usize = 60;
const CONNECTIONS: usize = 4;
const PASSES: usize = 200;

/// Sends the cases again and again on each connection, while `meanwhile` runs.
fn load(run: &Run, cases: &[(Request, u16)], meanwhile: impl FnOnce()) -> usize {
    let port = run.ports[0];
    std::thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| {
                let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
                for (request, status) in cases.iter().cycle().take(PASSES * cases.len()) {
                    let response = request.send_on(stream.try_clone().unwrap()).unwrap();
                    assert_eq!(response.status, *status, "{response:?}");
                }
            });
        }
        meanwhile();
    });
    CONNECTIONS * PASSES * cases.len()
}

fn main() {
    let (valkey, mut key) = (Valkey::start(), SigningKey::new("0"));
    let (mut hub, issuer) =
        (Hub::start(Some(&valkey)), Issuer::start(free_port(), Answer::Keys(vec![key.jwk()])));
    let tokens =
        format!("rules: {{authentication: {{users: {{jwt: {{jwksUrl: '{}/keys', ttl: 1}}}}}}}}", issuer.url);
    let policies = [
        ("AuthPolicy", "a/keys", NEEDS_KEY),
        ("AuthPolicy", "a/tokens", &tokens),
        ("RateLimitPolicy", "a/never", &per_hour(0)),
    ];
    let folder = Folder::with(&[
        (
            "routes.yaml",
            &[GATEWAY, &["a/keys", "a/tokens", "a/never", "a/open"].map(route).concat()].concat(),
        ),
        ("policies.yaml", &policies.map(|(kind, path, spec)| route_policy(kind, path, spec)).concat()),
    ]);
    let edit = |round: usize| {
        let limit = route_policy("RateLimitPolicy", "a/keys", &per_hour(1_000_000_000 + round as i64));
        folder.write("edited.yaml", limit + &api_key("a/ann", "key"))
    };
    edit(0);
    let run = Run::start(&[
        "-f",
        folder.path(),
        "--workers",
        "2",
        "--hub",
        &hub.url,
        "--secret-file",
        &hub.secret_file(),
    ]);
    let with = |key: &SigningKey| get("/tokens").bearer(&key.sign(json!({})));

    let (started, mut sent, mut retired, mut memory) =
        (Instant::now(), 0, SigningKey::new("none"), Vec::new());
    for round in 1..=ROUNDS {
        let cases = [
            (get("/keys").bearer("key"), 200),
            (get("/keys").bearer("other"), 401),
            (with(&key), 200),
            (with(&retired), 401),
            (get("/never"), 429),
            (get("/open"), 200),
        ];
        let next = (round % 10 == 0).then(|| SigningKey::new(&round.to_string()));
        sent += load(&run, &cases, || {
            run.reload(|| edit(round));
            if let Some(next) = &next {
                issuer.answer(Answer::Keys(vec![key.jwk(), next.jwk()]));
            }
            if round == ROUNDS / 2 {
                hub.restart(Some(&valkey));
            }
        });
        if let Some(next) = next {
            issuer.answer(Answer::Keys(vec![next.jwk()]));
            retired = std::mem::replace(&mut key, next);
            let is_rotated = || run.status(&with(&retired)) == 401 && run.status(&with(&key)) == 200;
            eventually("the rotation, on both workers", || (0..20).all(|_| is_rotated()).then_some(()));
            memory.push(resident_bytes(run.envoy_ids()[0].as_raw_pid().unsigned_abs()) >> 20);
        }
    }
    let traps = run.admin.stat("wasm.*vm_reload") + run.process.log().matches("Function: ").count() as u64;
    println!("{sent} requests in {:.0?}, with no wrong verdict and {traps} traps", started.elapsed());
    println!("Envoy's memory after each ten rounds: {memory:?} MiB");
    assert!(traps == 0 && memory[5] * 100 <= memory[1] * 105);
}
