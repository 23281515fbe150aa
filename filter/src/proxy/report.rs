//! What an operator sees: verdicts as stats and filter state, dry runs as log lines, and the config in use.

use std::cell::{Cell, RefCell};

use proxy_wasm::hostcalls;
use proxy_wasm::types::LogLevel;
use siphasher::sip::SipHasher13;

use super::envoy::Envoy;
use super::stats_buffer::StatsBuffer;
use super::{abi, stats};
use crate::engine::{Decision, Engine, Host, Outcome, Refusal};

const MAX_LOG_LINES_PER_SECOND: u32 = 20;
/// As many of a revision's hex digits as a float holds exactly.
const REVISION_DIGITS: usize = 12;
const PAGE_BYTES: u64 = 64 * 1024;

thread_local! {
    /// A second, and how many lines dry runs have had in it.
    static LOGGED: Cell<(u64, u32)> = const { Cell::new((0, 0)) };
    /// The last second in which checks waited for room.
    static DELAYED: Cell<u64> = const { Cell::new(0) };
}

/// The config that decides a request, and the buffer for its stats.
#[derive(Clone, Copy)]
pub(super) struct ActiveConfig<'a> {
    pub(super) engine: &'a Engine,
    pub(super) stats_buffer: &'a RefCell<StatsBuffer>,
}

pub(super) fn log(level: LogLevel, line: &str) {
    hostcalls::log(level, line).ok();
}

pub(super) fn decision(active: Option<ActiveConfig<'_>>, decision: &Decision<'_>) {
    let outcome = decision.outcome();
    match active {
        Some(active) if outcome == Outcome::Allowed => {
            active.stats_buffer.borrow_mut().add(decision.rule, decision.plan)
        }
        _ => stats::add_named("requests", outcome, [], 1),
    }
    // Not for a request that passes, which each of these would make several percent dearer.
    if let Some(refusal) = &decision.refusal {
        abi::set_filter_state("postern.verdict", outcome.name());
        abi::set_filter_state("postern.reason", refusal.cause());
        if let Some(policy) = refusal.policy {
            abi::set_filter_state("postern.policy", policy);
            stats::add_for_policy(outcome, policy, 1);
        }
        if let Some(tenant) = active.zip(decision.rule).and_then(|(active, rule)| active.engine.tenant(rule))
        {
            stats::add_named("tenant", outcome, [tenant], 1);
        }
    }
    side_effects(decision);
}

/// All but the verdict.
pub(super) fn side_effects(decision: &Decision<'_>) {
    if decision.evictions > 0 {
        stats::add("counters.evicted", decision.evictions);
    }
    if decision.dropped_calls > 0 {
        stats::add("hub.calls.dropped", decision.dropped_calls);
    }
    for refusal in &decision.dry_run {
        dry_run(refusal);
    }
}

/// With a hub the revision is the one that the controller knows; without, a digest of the config's text.
pub(super) fn loaded(engine: &Engine, json: &[u8], microseconds: u64) {
    let stated =
        engine.hub().and_then(|hub| u64::from_str_radix(hub.revision.get(..REVISION_DIGITS)?, 16).ok());
    let digest = || SipHasher13::new().hash(json) >> (64 - 4 * REVISION_DIGITS);
    stats::set("config.revision", stated.unwrap_or_else(digest));
    stats::set("config.load_microseconds", microseconds);
    stats::add("config.loads", 1);
    // A rate misses the first rise of a counter that was absent before it.
    for name in ["requests.closed", "counters.evicted", "hub.calls.failed"] {
        stats::add(name, 0);
    }
}

pub(super) fn health(engine: &Engine, second: u64) {
    stats::set(
        "signing_keys.stale_seconds",
        engine.keys_stale_since().map_or(0, |since| second.saturating_sub(since)),
    );
    stats::set("memory_bytes", std::arch::wasm32::memory_size(0) as u64 * PAGE_BYTES);
}

pub(super) fn checks_delayed() {
    let second = Envoy.now_ms() / 1000;
    if DELAYED.replace(second) != second {
        stats::add("hub.checks.delayed_seconds", 1);
        log(LogLevel::Warn, "postern: checks with other services are waiting, since too many are under way");
    }
}

fn dry_run(refusal: &Refusal<'_>) {
    let policy = refusal.policy.unwrap_or_default();
    stats::add_named("dry_run", refusal.outcome, policy.split('/').chain(refusal.check), 1);

    let (second, (last_second, earlier)) = (Envoy.now_ms() / 1000, LOGGED.get());
    let lines = if second == last_second { earlier.saturating_add(1) } else { 1 };
    LOGGED.set((second, lines));
    if lines <= MAX_LOG_LINES_PER_SECOND {
        let check = refusal.check.map(|check| format!(", by {check:?}")).unwrap_or_default();
        let (status, outcome) = (refusal.status, refusal.outcome.name());
        log(
            LogLevel::Warn,
            &format!("postern: dry run: {policy} would refuse with {status} ({outcome}){check}"),
        );
    }
}
