//! Waiting on a condition.

use std::time::{Duration, Instant};

/// Long enough for a loaded machine. A test that passes never waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives something, and fails the test if it never does.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, probe)
}

#[track_caller]
pub fn eventually_within<T>(patience: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
