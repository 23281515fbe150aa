//! Limits stay exact while workers hold slices of their quota.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::*;

const LIMIT: u64 = 4_000;
const WINDOW_MS: u64 = 60_000;
/// Enough requests for a worker to take a slice, and to have some of it left.
const BUSY: u64 = 17;

fn worker(limit: u64) -> Engine {
    let mut engine = limits(json!([{"name": "all", "rates": [{"limit": limit, "windowMs": WINDOW_MS}]}]));
    engine.use_slices();
    engine
}

fn tick(engine: &Engine, host: &MemoryHost) {
    assert!(PausedRequests::<()>::default().poll(engine, host, |_, _, _| None).is_empty());
}

/// Sends requests until one does not pass, and returns how many did.
fn drain(engine: &Engine, host: &MemoryHost) -> u64 {
    (0..).take_while(|_| decide(engine, host, "/", "").outcome() == Outcome::Allowed).count() as u64
}

/// Two workers, of which the first has a slice that it will not use up.
fn with_a_slice_out() -> (Engine, Engine, MemoryHost) {
    let (holder, host) = (worker(LIMIT), MemoryHost::new(80, NOW_MS));
    for sent in 1..=BUSY {
        assert_eq!(decide(&holder, &host, "/", "").quota.unwrap().remaining, LIMIT - sent);
    }
    (holder, worker(LIMIT), host)
}

#[test]
fn a_slice_serves_no_caller_with_a_lower_limit_of_its_own() {
    let rate = json!({"limit": 1, "limitFrom": {"cel": "request.query"}, "window": {"ms": WINDOW_MS}});
    let (mut engine, host) =
        (limits(json!([{"name": "all", "variableRates": [rate]}])), MemoryHost::new(80, NOW_MS));
    engine.use_slices();
    for _ in 0..BUSY {
        assert_eq!(decide(&engine, &host, "/?4000", "").outcome(), Outcome::Allowed);
    }
    assert_eq!(decide(&engine, &host, "/?5", "").outcome(), Outcome::Limited);
    assert_eq!(decide(&engine, &host, "/?4000", "").quota.unwrap().remaining, 4000 - BUSY - 1);
}

#[test]
fn one_worker_counts_down_one_at_a_time_and_never_waits() {
    let (engine, host) = (worker(LIMIT), MemoryHost::new(80, NOW_MS));
    for remaining in (0..LIMIT).rev() {
        assert_eq!(decide(&engine, &host, "/", "").quota.unwrap().remaining, remaining);
    }
    let refused = decide(&engine, &host, "/", "");
    assert!(refused.outcome() == Outcome::Limited && refused.wait.is_none());
}

#[test]
fn a_request_waits_for_another_workers_slice_and_then_has_its_quota() {
    let (holder, other, mut host) = with_a_slice_out();
    let before = drain(&other, &host);
    assert!((LIMIT - BUSY - LIMIT / 256..LIMIT - BUSY).contains(&before), "{before}");

    let mut paused = PausedRequests::default();
    paused.pause((), decide(&other, &host, "/", "").wait.unwrap(), host.now_ms);
    let mut poll = |host: &MemoryHost| {
        let mut outcome = None;
        let calls = paused.poll(&other, host, |(), wait, _| {
            outcome = Some(other.decide_again(&Request::new(vec![(b":path", b"/")]), host, wait).outcome());
            None
        });
        assert!(calls.is_empty());
        outcome
    };
    host.now_ms += 100;
    assert_eq!(poll(&host), None);
    tick(&holder, &host);
    assert_eq!(poll(&host), Some(Outcome::Allowed));

    assert_eq!(BUSY + before + 1 + drain(&other, &host), LIMIT);
    let refused = decide(&holder, &host, "/", "");
    assert!(refused.outcome() == Outcome::Limited && refused.wait.is_none());
}

#[test]
fn a_config_that_ends_gives_its_slices_back() {
    let (holder, other, host) = with_a_slice_out();
    holder.hand_back_slices(&host);
    assert_eq!(drain(&other, &host), LIMIT - BUSY);
}

#[test]
fn nobody_waits_long_for_a_worker_that_has_trapped() {
    let (_, other, mut host) = with_a_slice_out();
    drain(&other, &host);
    host.now_ms += 1_000;
    assert!(decide(&other, &host, "/", "").wait.is_none());
}

#[test]
fn a_slice_ends_with_its_window() {
    let (holder, other, mut host) = with_a_slice_out();
    host.now_ms += WINDOW_MS;
    assert_eq!(drain(&other, &host), LIMIT);
    assert_eq!(drain(&holder, &host), 0);
    tick(&holder, &host);
    assert_eq!(drain(&other, &host), 0);
}

#[test]
fn small_limits_and_quiet_buckets_read_the_same_on_every_worker() {
    for (limit, pause_ms) in [(1_000, 0), (1_000_000, 20)] {
        let (workers, mut host) = ([worker(limit), worker(limit)], MemoryHost::new(80, NOW_MS));
        for (sent, engine) in (1..200).zip(workers.iter().cycle()) {
            assert_eq!(decide(engine, &host, "/", "").quota.unwrap().remaining, limit - sent);
            host.now_ms += pause_ms;
        }
    }
}
