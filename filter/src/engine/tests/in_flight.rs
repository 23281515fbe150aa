//! Requests in flight outlast their epochs, unless their worker has trapped.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::*;

fn worker() -> Engine {
    limits(json!([{"name": "parallel", "rates": [], "inFlight": 2}]))
}

#[test]
fn a_long_request_goes_on_counting_and_a_trapped_workers_does_not() {
    let (living, trapped, mut host) = (worker(), worker(), MemoryHost::new(80, NOW_MS));
    let long = decide(&living, &host, "/", "").permits;
    assert_eq!(decide(&trapped, &host, "/", "").outcome(), Outcome::Allowed);
    assert_eq!(decide(&living, &host, "/", "").outcome(), Outcome::Limited);
    for _ in 0..60 {
        host.now_ms += 1_000;
        assert!(PausedRequests::<()>::default().poll(&living, &host, |_, _, _| None).is_empty());
    }
    let outcomes = || [(); 2].map(|()| decide(&living, &host, "/", "").outcome());
    assert_eq!(outcomes(), [Outcome::Allowed, Outcome::Limited]);
    long.release(&living, &host);
    assert_eq!(outcomes(), [Outcome::Allowed, Outcome::Limited]);
}

#[test]
fn a_request_that_finds_no_slot_is_not_counted_in_a_rate() {
    let rates = json!([{"limit": 10, "windowMs": 60_000}]);
    let (engine, host) =
        (limits(json!([{"name": "all", "rates": rates, "inFlight": 1}])), MemoryHost::new(80, NOW_MS));
    let first = decide(&engine, &host, "/", "").permits;
    assert_eq!(decide(&engine, &host, "/", "").outcome(), Outcome::Limited);
    first.release(&engine, &host);
    assert_eq!(decide(&engine, &host, "/", "").quota.unwrap().remaining, 8);
}
