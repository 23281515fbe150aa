//! How the limits on some traffic differ between two sets of manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use postern_shared::config::{Checks, Config, Limit, PolicyRef, Precondition, VariableRate};
use serde::Serialize;

/// The limits in force, by the names that a change's details have for them.
pub(super) struct Limits(BTreeMap<String, Enforced>);

struct Enforced {
    policy: String,
    gate: Precondition,
    limit: Limit,
}

/// A limit whose numbers differ. As JSON, this is a public format.
#[derive(Serialize)]
pub(super) struct LimitChange {
    #[serde(skip)]
    pub(super) part: String,
    policy: String,
    name: String,
    /// Such as `10 per 1m`; empty on a side that lacks the limit.
    before: Vec<String>,
    after: Vec<String>,
    /// It, or one of its rates, is gone, and no limit that is as tight counts the same requests.
    pub(super) lost: bool,
}

impl Limits {
    pub(super) fn of(config: &Config, checks: &Checks) -> Self {
        let mut limits = BTreeMap::new();
        for PolicyRef(policy, layer) in &checks.limits {
            let (policy, layer) = (&config.policies[*policy as usize], &config.limits[*layer as usize]);
            for limit in &layer.limits {
                let enforced =
                    Enforced { policy: policy.clone(), gate: layer.gate.clone(), limit: limit.clone() };
                limits.insert(format!("{} {policy}: limits.{}", unit(limit), limit.name), enforced);
            }
        }
        Self(limits)
    }

    pub(super) fn changes(&self, after: &Self) -> Vec<LimitChange> {
        let mut changes = Vec::new();
        for part in self.0.keys().chain(after.0.keys()).collect::<BTreeSet<_>>() {
            let (old, new) = (self.0.get(part), after.0.get(part));
            let rates = |side: Option<&Enforced>| -> Vec<String> {
                let limit = side.map(|enforced| &enforced.limit);
                let in_flight =
                    limit.and_then(|limit| limit.in_flight).map(|most| format!("{most} in flight"));
                limit
                    .into_iter()
                    .flat_map(Limit::all_rates)
                    .map(|rate| rate.to_string())
                    .chain(in_flight)
                    .collect()
            };
            let Some(either) = old.or(new).filter(|_| rates(old) != rates(new)) else { continue };
            changes.push(LimitChange {
                part: part.clone(),
                policy: either.policy.clone(),
                name: either.limit.name.clone(),
                before: rates(old),
                after: rates(new),
                lost: rates(new).len() < rates(old).len() && !after.upholds(either),
            });
        }
        changes
    }

    fn upholds(&self, old: &Enforced) -> bool {
        let counts_the_same = |new: &&Enforced| {
            (new.limit.sliding >= old.limit.sliding && new.limit.eventual <= old.limit.eventual)
                && (new.gate == old.gate || new.gate == Precondition::default())
                && (new.limit.when == old.limit.when || new.limit.when.is_empty())
                && (&new.limit.counters, &new.limit.cost, &new.limit.usage)
                    == (&old.limit.counters, &old.limit.cost, &old.limit.usage)
        };
        let rates: Vec<VariableRate> =
            self.0.values().filter(counts_the_same).flat_map(|new| new.limit.all_rates()).collect();
        let is_as_tight = |new: &VariableRate, old: &VariableRate| {
            let windows = old.window.longest_ms().div_ceil(new.window.longest_ms());
            match (&new.limit_from, &old.limit_from) {
                (None, None) => new.limit.saturating_mul(windows) <= old.limit,
                // A caller's own limit can be any number.
                (new_source, old_source) => {
                    new_source == old_source && windows == 1 && new.limit <= old.limit
                }
            }
        };
        let in_flight = self.0.values().filter(counts_the_same).filter_map(|new| new.limit.in_flight).min();
        old.limit.in_flight.is_none_or(|old| in_flight.is_some_and(|new| new <= old))
            && old.limit.all_rates().all(|old| rates.iter().any(|new| is_as_tight(new, &old)))
    }
}

/// A RateLimitPolicy and a TokenRateLimitPolicy may have the same names.
pub(super) fn unit(limit: &Limit) -> &'static str {
    if limit.usage.is_some() { "token limits" } else { "limits" }
}

impl fmt::Display for LimitChange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = [&self.before, &self.after].into_iter().filter(|rates| !rates.is_empty());
        out.write_str(&sides.map(|rates| rates.join(", ")).collect::<Vec<_>>().join(" -> "))
    }
}
