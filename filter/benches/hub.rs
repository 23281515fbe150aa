//! The hub's load, and the quota left stranded, with 200 replicas and a million keys. `make bench-hub`.
//!
//! It is a simulation on a virtual clock, so its figures are counts, the same on every machine.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/simulation/world.rs"]
mod world;

use std::collections::HashMap;

use world::{Kind, Setup, World};

const REPLICAS: usize = 200;
const KEYS: u32 = 1_000_000;
const SECONDS: u64 = 50;

fn run(name: &str, eventual: bool, limit: u64, per_second: u64, key: impl Fn(&mut World) -> u32) {
    let setup = Setup {
        seed: 1,
        replicas: REPLICAS,
        workers: 2,
        limit,
        window_ms: 60_000,
        kind: if eventual { Kind::Eventual } else { Kind::Fixed },
        max_delay_ms: 2,
        loss: 0.0,
        duplication: 0.0,
    };
    let (mut world, mut demand) = (World::new(setup), HashMap::<u32, u64>::new());
    for _ in 0..SECONDS * 1000 {
        for _ in 0..per_second / 1000 {
            let (replica, key) = (world.random.usize(..REPLICAS), key(&mut world));
            *demand.entry(key).or_default() += 1;
            world.send(replica, key);
        }
        world.pass(1);
    }
    // This lets the last reports in.
    world.pass(if eventual { 2_300 } else { 10 });
    let (stats_buffer, admitted) = (&world.stats_buffer, world.stats_buffer.admitted.len() as u64);
    let ideal: u64 = demand.values().map(|wanted| limit.min(*wanted)).sum();
    let mut by_key = HashMap::<u32, u64>::new();
    for (key, _) in &stats_buffer.admitted {
        *by_key.entry(*key).or_default() += 1;
    }
    let most = by_key.into_values().max().unwrap_or(0);
    let overshoot = if eventual { REPLICAS as u64 * (limit / REPLICAS as u64).clamp(1, 16) } else { 0 };
    assert!(most <= limit + overshoot && stats_buffer.closed == 0);
    let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole as f64;
    println!(
        "| {name} | {} | {} | {} | {:.1}% | {:.2}% | {:.2}% | {most} |",
        demand.len(),
        stats_buffer.calls / SECONDS,
        stats_buffer.asks / SECONDS,
        percent(stats_buffer.waited, stats_buffer.sent),
        percent(world.leased().saturating_sub(admitted), world.leased()),
        percent(ideal.saturating_sub(admitted), ideal),
    );
}

fn main() {
    println!(
        "| Load | Keys seen | Calls/s | Asks/s | Requests that wait | Leased but unspent | Wrongly refused | Most for one key |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let evenly = |world: &mut World| world.random.u32(..KEYS);
    let by_zipf = |world: &mut World| f64::from(KEYS).powf(world.random.f64()) as u32;
    for (consistency, eventual) in [("Strict", false), ("Eventual", true)] {
        run(&format!("A million users, evenly; 100 a minute; {consistency}"), eventual, 100, 60_000, evenly);
        run(
            &format!("A million users, Zipf; 1,000 a minute; {consistency}"),
            eventual,
            1_000,
            60_000,
            by_zipf,
        );
    }
    run("One key, at twice its limit; Strict", false, 1_500_000, 60_000, |_| 0);
}
