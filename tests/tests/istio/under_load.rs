//! Traffic that goes on while a test changes something.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use postern_tests::{Kubernetes, Proxy, eventually, get};

/// A test that fails never says that it is done.
const LONGEST_LOAD: Duration = Duration::from_secs(150);
const MAX_ROUNDS: usize = 100_000;

pub(crate) fn wait_until_served(cluster: &Kubernetes, policy: &str) {
    eventually("the proxy's report", || {
        cluster.wait_for_condition(policy, "Enforced=True/Enforced").contains("Every proxy").then_some(())
    });
}

/// All through `change`, `/orders` must refuse a stranger and admit the key `key`.
pub(crate) fn keeps_its_verdicts(proxy: &Proxy, change: impl FnOnce()) {
    let (is_done, deadline) = (AtomicBool::new(false), Instant::now() + LONGEST_LOAD);
    let statuses = std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let pair =
                |_| [get("/orders"), get("/orders").bearer("key")].map(|request| proxy.send(&request).status);
            let goes_on = |_: &usize| !is_done.load(Ordering::Relaxed) && Instant::now() < deadline;
            (0..MAX_ROUNDS).take_while(goes_on).map(pair).collect::<Vec<_>>()
        });
        change();
        is_done.store(true, Ordering::Relaxed);
        client.join().unwrap()
    });
    eprintln!("{} requests went through the change", 2 * statuses.len());
    assert!(!statuses.is_empty());
    assert_eq!(statuses.iter().find(|pair| **pair != [401, 200]), None);
}
