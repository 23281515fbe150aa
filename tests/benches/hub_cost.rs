//! What a call and a bucket cost a real hub and its store. `make bench-hub`.

use postern_tests::{Hub, Process, Valkey, cpu_time, http_client, resident_bytes};
use serde_json::json;

const CALLS: u64 = 20_000;
const CALLERS: u64 = 8;

/// Microseconds of CPU, and resident bytes.
fn usage(process: &Process) -> (u64, u64) {
    (cpu_time(process.id()).as_micros() as u64, resident_bytes(process.id()))
}

/// Each call opens a bucket of its own.
fn measure(name: &str, store: Option<&Valkey>) {
    let hub = Hub::start(store);
    let (token, url) = (&hub.token("infra/gw"), &format!("{}/v1/sync", hub.url));
    let parts = [Some(("hub", &hub.process)), store.map(|valkey| ("Valkey", &valkey.process))];
    let before: Vec<_> = parts.iter().flatten().map(|(_, process)| usage(process)).collect();
    std::thread::scope(|scope| {
        for caller in 0..CALLERS {
            scope.spawn(move || {
                let client = http_client().build().unwrap();
                for number in (caller..CALLS).step_by(CALLERS as usize) {
                    let bucket = format!("{:032x}", u128::from(number).reverse_bits());
                    let label = format!("shop/orders per-user on shop/orders [user-{number}]");
                    let ask = json!({"bucket": bucket, "label": label, "limit": 100, "windowMs": 600_000, "need": 1, "want": 1});
                    let call = json!({"gateway": "infra/gw", "replica": "0123456789abcdef", "sequence": number + 1, "asks": [ask]});
                    let response = client.post(url).bearer_auth(token).body(call.to_string()).send().unwrap();
                    assert!(response.text().unwrap().contains("\"granted\":1,"));
                }
            });
        }
    });
    for ((part, process), (cpu_before, bytes_before)) in parts.iter().flatten().zip(before) {
        let (cpu, bytes) = usage(process);
        let (per_call, per_bucket) = ((cpu - cpu_before) / CALLS, bytes.saturating_sub(bytes_before) / CALLS);
        println!("{name}, {part}: {per_call} µs of CPU a call, {per_bucket} bytes a bucket");
    }
}

fn main() {
    measure("in memory", None);
    measure("with a store", Some(&Valkey::start()));
}
