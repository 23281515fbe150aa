//! Envoy's stats, by name.

use std::cell::RefCell;
use std::collections::HashMap;

use proxy_wasm::hostcalls;
use proxy_wasm::types::MetricType;

use super::envoy::PROFILE;
use crate::engine::Outcome;

/// Envoy never frees a stat, so past this many, those that users name are counted without the name.
const MAX_NAMED_STATS: usize = 2000;
const MAX_SEGMENT_CHARS: usize = 63;

thread_local! {
    /// Outlives config edits, because each definition of a stat takes a new id for good.
    static IDS: RefCell<HashMap<String, u32>> = RefCell::default();
}

fn id(kind: MetricType, name: &str) -> Option<u32> {
    IDS.with_borrow_mut(|ids| {
        ids.get(name).copied().or_else(|| {
            let id = hostcalls::define_metric(kind, &format!("postern.{name}")).ok()?;
            Some(*ids.entry(name.to_owned()).or_insert(id))
        })
    })
}

pub(super) fn set(gauge: &str, value: u64) {
    id(MetricType::Gauge, gauge).and_then(|gauge| hostcalls::record_metric(gauge, value).ok());
}

#[inline(never)]
pub(super) fn add(counter: &str, amount: u32) {
    id(MetricType::Counter, counter)
        .and_then(|counter| hostcalls::increment_metric(counter, amount.into()).ok());
}

/// Adds to `<family>.<outcome>.<each of the names>`.
pub(super) fn add_named<'a>(
    family: &str,
    outcome: Outcome,
    names: impl IntoIterator<Item = &'a str>,
    amount: u32,
) {
    let mut name = [family, ".", outcome.name()].concat();
    let unnamed = name.len();
    let mut parts = names.into_iter().filter(|part| !part.is_empty()).peekable();
    while let Some(part) = parts.next() {
        // Keeps a user's name from adding segments or tags to a stat's.
        let tame = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let part: String = part.chars().take(MAX_SEGMENT_CHARS).map(tame).collect();
        // An underscore in the dot's place gives the same name in Prometheus.
        name.push(if PROFILE.get().extracts_stat_tag(&name, &part, parts.peek().is_none()) {
            '_'
        } else {
            '.'
        });
        name.push_str(&part);
    }
    if IDS.with_borrow(|ids| ids.len() >= MAX_NAMED_STATS && !ids.contains_key(&name)) {
        name.truncate(unnamed);
    }
    add(&name, amount);
}

/// Prometheus turns dots and dashes alike into `_`, so a capital, which no name in Kubernetes has, parts the two.
pub(super) fn add_for_policy(outcome: Outcome, policy: &str, amount: u32) {
    if let Some((namespace, name)) = policy.split_once('/') {
        add_named("policy", outcome, [namespace, "P", name], amount);
    }
}
