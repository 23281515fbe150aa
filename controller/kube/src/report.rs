//! Adds to the compiler's statuses what only the controller knows: whether the config was delivered.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::ObjectKey;
use postern_api::kinds::Kind;
use postern_compiler::Compilation;
use postern_compiler::model::Body;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::status::{Condition, Status, not_installed, warning};
use postern_compiler::wasm_plugin::Gap;

use crate::affected;
use crate::delivery::{Delivery, State};
use crate::desired::{DesiredStatuses, RECONCILING, Report, SERVED};
use crate::rollout::{Rollout, RolloutState, Rollouts};
use crate::store::{Health, View};

pub(super) fn wanted(
    snapshot: &Snapshot,
    compilation: &Compilation<'_>,
    deliveries: &BTreeMap<&ObjectKey, Delivery>,
    rollouts: &Rollouts,
    view: &View,
    missing_kind: Option<&'static Kind>,
) -> DesiredStatuses {
    let mut wanted = affected::of_targets(snapshot, compilation);
    for (key, status) in &compilation.statuses {
        let mut report = of_policy(status, deliveries, rollouts, view, missing_kind);
        report.is_pending |= compilation.awaiting_keys.contains(key);
        wanted.insert((*key).clone(), report);
    }
    wanted
}

fn of_policy(
    status: &Status<'_>,
    deliveries: &BTreeMap<&ObjectKey, Delivery>,
    rollouts: &Rollouts,
    view: &View,
    missing_kind: Option<&'static Kind>,
) -> Report {
    let mut report = Report {
        subject: Report::subject_of(status.object),
        conditions: status.conditions.clone(),
        by_target: status
            .targets
            .iter()
            .map(|(target, conditions)| (target.reference(), conditions.clone()))
            .collect(),
        ..Report::default()
    };
    let mut warnings = BTreeSet::new();
    if let Some(Health::Synced(_, missing)) = view.health_of(status.object.key.kind)
        && !missing.is_empty()
    {
        let crd = status.object.key.kind.resource_name();
        warnings.insert(format!(
            "the CRD {crd} is older than the controller, and drops {}; apply `postern crds`",
            missing.join(", ")
        ));
    }
    if let Some(kind) = view.unknown_input_of(status.object.key.kind) {
        warnings.insert(format!(
            "the controller cannot watch {}, so it changes nothing for this policy",
            kind.resource_name()
        ));
    }
    let Body::Policy(policy) = &status.object.body else { return report.with_warnings(warnings) };

    let state = missing_kind.map_or(State::Written, State::MissingCrd);
    let mut worst = Progress { state: &state, rollout: RolloutState::Loaded, gap: None, silence_hint: "" };
    for (gateway, conditions) in &status.ancestors {
        let Some(delivery) = deliveries.get(gateway) else { continue };
        let state = &delivery.state;
        warnings.extend(delivery.warnings.iter().cloned());
        if let State::Failed { error, has_config } = state {
            warnings.insert(format!("the config of {gateway} cannot be written: {error}"));
            report.keeps_enforced |= *has_config;
        }
        let Rollout { state: rollout, is_sure } = rollouts.rollout(gateway, &status.object.key);
        let has_proxies = matches!(rollout, RolloutState::Lagging | RolloutState::Loaded);
        let gap = delivery.gap.as_ref().filter(|gap| !(gap.is_presumed && has_proxies));
        warnings.extend(gap.map(Gap::message));
        let progress = Progress { state, rollout, gap, silence_hint: &delivery.silence_hint };
        if conditions.iter().any(|condition| condition.name == Condition::ENFORCED && condition.holds) {
            if rollout < worst.rollout {
                worst.rollout = rollout;
                worst.silence_hint = progress.silence_hint;
            }
            worst.gap = worst.gap.or(gap);
            report.keeps_enforced |= !is_sure && *state == State::Written;
        }
        report.is_pending |= *state == State::Raced || delivery.awaits_image;
        report.by_parent.push((
            gateway.reference(),
            conditions.iter().map(|condition| delivered(condition, &progress)).collect(),
        ));
        if *state != State::Written {
            worst.state = state;
        }
    }
    report.conditions = report.conditions.iter().map(|condition| delivered(condition, &worst)).collect();

    for condition in report.by_target.iter_mut().flat_map(|(_, conditions)| conditions) {
        *condition = delivered(condition, &worst);
    }
    let missing_target = policy.targets.kinds().find(|kind| view.is_missing(kind));
    if let Some(kind) = missing_target {
        let accepted = report.conditions.iter_mut().find(|condition| condition.reason == "TargetNotFound");
        if let Some(condition) = accepted {
            *condition = Condition::new(Condition::ACCEPTED, false, "MissingDependency", not_installed(kind));
        }
    }
    if let State::MissingCrd(kind) = worst.state
        && report.conditions.iter().all(|condition| condition.name != Condition::ENFORCED)
    {
        warnings.insert(not_installed(kind));
    }
    report.with_warnings(warnings)
}

/// How far a policy has got, on one Gateway or on the worst of them.
struct Progress<'a> {
    state: &'a State,
    rollout: RolloutState,
    gap: Option<&'a Gap>,
    silence_hint: &'a str,
}

/// `Enforced`, as far as delivery bears it out.
fn delivered(condition: &Condition, progress: &Progress<'_>) -> Condition {
    let refuted = |reason, message: &str| Condition::new(Condition::ENFORCED, false, reason, message);
    match progress.state {
        _ if condition.name != Condition::ENFORCED => condition.clone(),
        State::MissingCrd(kind) => refuted("MissingDependency", &not_installed(kind)),
        _ if !condition.holds => condition.clone(),
        State::TurnedOff => refuted(
            "Disabled",
            "a Gateway's WasmPlugin is turned off by its annotation postern.dev/wasm-plugin",
        ),
        _ if let Some(gap) = progress.gap => refuted(gap.reason, &gap.message()),
        State::Failed { .. } => refuted(RECONCILING, "the config could not be written"),
        State::Written | State::Raced => {
            let confirmed = |claim: &str| Condition {
                message: format!("{}. {claim}", condition.message),
                ..condition.clone()
            };
            match progress.rollout {
                RolloutState::Lagging => {
                    refuted(RECONCILING, "the config has been written, but a proxy does not serve it yet")
                }
                RolloutState::Silent => refuted(
                    Condition::NO_PROXY_REPORTING,
                    &format!(
                        "the config has been written, but no proxy reports to the hub; can they pull the module, and reach the hub? {}",
                        progress.silence_hint
                    ),
                ),
                RolloutState::Written => {
                    confirmed("Its config has been written; whether every proxy has loaded it is not known")
                }
                RolloutState::Loaded => confirmed(SERVED),
            }
        }
    }
}

impl Report {
    fn with_warnings(mut self, more: BTreeSet<String>) -> Self {
        let earlier = self
            .conditions
            .extract_if(.., |condition| condition.name == Condition::WARNING)
            .map(|condition| condition.message);
        let all = warning(earlier.chain(more).collect());
        self.conditions.extend(all);
        self
    }
}
