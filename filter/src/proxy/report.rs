//! Verdicts as Envoy stats, and dry runs as log lines.

use std::cell::RefCell;
use std::collections::HashMap;

use proxy_wasm::hostcalls;
use proxy_wasm::types::{LogLevel, MetricType};

use super::envoy::Envoy;
use crate::engine::{Decision, Host, Outcome, Refusal};

/// Envoy never frees a stat, so past this many, new dry runs are counted under one name.
const MAX_NAMED_STATS: usize = 2000;
const MAX_LOG_LINES_PER_SECOND: u32 = 20;

thread_local! {
    /// Outlives config edits, because each definition of a stat takes a new id for good.
    static REPORTER: RefCell<Reporter> = RefCell::default();
}

#[derive(Default)]
struct Reporter {
    outcomes: Vec<(Outcome, u32)>,
    named: HashMap<String, u32>,
    log_second: u64,
    log_lines: u32,
}

pub(super) fn log(level: LogLevel, line: &str) {
    hostcalls::log(level, line).ok();
}

pub(super) fn decision(decision: &Decision<'_>) {
    REPORTER.with_borrow_mut(|reporter| {
        add(reporter.outcome(decision.outcome()), 1);
        if decision.evictions > 0 {
            add(reporter.stat(MetricType::Counter, "counters.evicted"), decision.evictions);
        }
        decision.dry_run.iter().for_each(|refusal| reporter.dry_run(refusal));
    });
}

pub(super) fn key_staleness(seconds: u64) {
    set("signing_keys.stale_seconds", seconds);
}

pub(super) fn hub_call(was_answered: bool) {
    let name = if was_answered { "hub.calls.answered" } else { "hub.calls.failed" };
    add(REPORTER.with_borrow_mut(|reporter| reporter.stat(MetricType::Counter, name)), 1);
}

pub(super) fn hub_down(is_down: bool) {
    set("hub.down", is_down.into());
}

fn set(gauge: &str, value: u64) {
    if let Some(gauge) = REPORTER.with_borrow_mut(|reporter| reporter.stat(MetricType::Gauge, gauge)) {
        hostcalls::record_metric(gauge, value).ok();
    }
}

fn add(counter: Option<u32>, amount: u32) {
    if let Some(counter) = counter {
        hostcalls::increment_metric(counter, amount.into()).ok();
    }
}

impl Reporter {
    fn stat(&mut self, kind: MetricType, name: &str) -> Option<u32> {
        if let Some(id) = self.named.get(name) {
            return Some(*id);
        }
        let id = hostcalls::define_metric(kind, &format!("postern.{name}")).ok()?;
        self.named.insert(name.to_owned(), id);
        Some(id)
    }

    fn outcome(&mut self, outcome: Outcome) -> Option<u32> {
        if let Some((_, id)) = self.outcomes.iter().find(|(known, _)| *known == outcome) {
            return Some(*id);
        }
        let id = self.stat(MetricType::Counter, &format!("requests.{}", outcome.name()))?;
        self.outcomes.push((outcome, id));
        Some(id)
    }

    fn dry_run(&mut self, refusal: &Refusal<'_>) {
        let policy = refusal.policy.unwrap_or_default();
        let parts = policy.split('/').chain(refusal.check).filter(|part| !part.is_empty());
        let mut name = parts.fold(format!("dry_run.{}", refusal.outcome.name()), |name, part| {
            name + "." + &stat_segment(part)
        });
        if self.named.len() >= MAX_NAMED_STATS && !self.named.contains_key(&name) {
            name = format!("dry_run.{}", refusal.outcome.name());
        }
        add(self.stat(MetricType::Counter, &name), 1);

        let second = Envoy.now_ms() / 1000;
        self.log_lines = if second == self.log_second { self.log_lines.saturating_add(1) } else { 1 };
        self.log_second = second;
        if self.log_lines <= MAX_LOG_LINES_PER_SECOND {
            // Not the reason: a policy's own message may quote the request's credentials.
            let check = refusal.check.map(|check| format!(", by {check:?}")).unwrap_or_default();
            log(
                LogLevel::Warn,
                &format!(
                    "postern: dry run: {policy} would refuse with {} ({}){check}",
                    refusal.status,
                    refusal.outcome.name()
                ),
            );
        }
    }
}

/// Keeps a user's name from adding segments or tags to a stat's.
fn stat_segment(name: &str) -> String {
    name.chars().take(63).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}
