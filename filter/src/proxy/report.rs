//! What an operator sees: verdicts as stats and filter state, dry runs as log lines, and the config in use.

use std::cell::{Cell, RefCell};

use proxy_wasm::hostcalls;
use proxy_wasm::types::LogLevel;
use siphasher::sip::SipHasher13;

use super::envoy::Envoy;
use super::stats_buffer::StatsBuffer;
use super::{abi, stats};
use crate::engine::{Decision, Engine, Host, Outcome, Pass, Refusal};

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

pub(super) fn decision(active: Option<ActiveConfig<'_>>, decision: &mut Decision<'_>) {
    let outcome = decision.outcome();
    match active {
        Some(active) if outcome == Outcome::Allowed => {
            active.stats_buffer.borrow_mut().add(decision.rule, decision.plan)
        }
        _ => stats::add_named("requests", outcome, [], 1),
    }
    if let Some(engine) = active.map(|active| active.engine)
        && (engine.attributes_all() || decision.refusal.is_some())
    {
        engine.count(decision, &Envoy);
        if outcome == Outcome::Allowed && engine.logs_allowed() && decision.rule.or(decision.plan).is_some() {
            log_allowed(decision.subject());
        }
    }
    // Not for a request that passes, which each of these would make several percent dearer.
    if let Some(refusal) = &decision.refusal {
        log_refusal("postern.", refusal, decision.subject());
        if let Some(policy) = refusal.policy {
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
    dropped_calls(decision.dropped_calls);
    if let Some(first) = decision.dry_run.first() {
        log_refusal("postern.dry_run.", first, decision.subject());
    }
    for refusal in &decision.dry_run {
        dry_run(refusal, decision.subject());
    }
}

pub(super) fn dropped_calls(count: u32) {
    if count > 0 {
        stats::add("hub.calls.dropped", count);
    }
}

/// For a Gateway that reports allowed requests.
#[inline(never)]
pub(super) fn pass(engine: &Engine, pass: &Pass) {
    engine.count_pass(pass, &Envoy);
    if engine.logs_allowed() {
        log_allowed(pass.attribution().and_then(|attribution| attribution.subject.as_deref()));
    }
}

fn log_allowed(subject: Option<&str>) {
    abi::set_filter_state("postern.verdict", Outcome::Allowed.name());
    log_subject(subject);
}

fn log_subject(subject: Option<&str>) {
    if let Some(subject) = subject {
        abi::set_filter_state("postern.subject", subject);
    }
}

/// Leaves it in the filter state, for Envoy's access log.
#[inline(never)]
fn log_refusal(prefix: &str, refusal: &Refusal<'_>, subject: Option<&str>) {
    let fields = [
        ("verdict", Some(refusal.outcome.name())),
        ("reason", Some(refusal.cause())),
        ("policy", refusal.policy),
        ("rule", refusal.check),
    ];
    for (name, value) in fields {
        if let Some(value) = value {
            abi::set_filter_state(&[prefix, name].concat(), value);
        }
    }
    log_subject(subject);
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

fn dry_run(refusal: &Refusal<'_>, subject: Option<&str>) {
    let policy = refusal.policy.unwrap_or_default();
    stats::add_named("dry_run", refusal.outcome, policy.split('/').chain(refusal.check), 1);

    let (second, (last_second, earlier)) = (Envoy.now_ms() / 1000, LOGGED.get());
    let lines = if second == last_second { earlier.saturating_add(1) } else { 1 };
    LOGGED.set((second, lines));
    if lines <= MAX_LOG_LINES_PER_SECOND {
        let check = refusal.check.map(|check| format!(", by {check:?}")).unwrap_or_default();
        let subject = subject.map(|subject| format!(", for {subject:?}")).unwrap_or_default();
        let (status, outcome) = (refusal.status, refusal.outcome.name());
        log(
            LogLevel::Warn,
            &format!("postern: dry run: {policy} would refuse with {status} ({outcome}){check}{subject}"),
        );
    }
}
