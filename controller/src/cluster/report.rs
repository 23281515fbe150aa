//! Adds to the compiler's statuses what only the controller knows: whether the config was delivered.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::affected;
use super::delivery::{Delivery, State};
use super::rollout::{Reach, Rollouts};
use super::store::{Health, View};
use crate::api::{Body, Object, ObjectKey, kinds};
use crate::compile::Compilation;
use crate::compile::status::{Condition, Status, not_installed, warning};
use crate::snapshot::Snapshot;
use crate::wasm_plugin::Gap;

/// The conditions that the controller should have on each object. One that is absent should have none.
pub(super) type Wanted = HashMap<ObjectKey, Report>;

/// An object's UID and generation.
pub(super) type Subject = (Option<String>, Option<i64>);

#[derive(Default, PartialEq)]
pub(super) struct Report {
    /// The object that this is about, which may have been edited or replaced since.
    pub(super) subject: Subject,
    pub(super) conditions: Vec<Condition>,
    /// A policy's conditions for each Gateway, or a route's for each parent.
    pub(super) by_parent: Vec<(serde_json::Value, Vec<Condition>)>,
    /// Something is about to be known, so leave the status as it is.
    pub(super) is_pending: bool,
    /// What the proxies have is not known, so what the status says of this generation stands.
    pub(super) keeps_enforced: bool,
}

pub(super) const RECONCILING: &str = "Reconciling";
/// Ends the message of a policy that the proxies are known to have.
pub(super) const SERVED: &str = "Every proxy that reports to the hub serves it";

/// Whether a reason for `Enforced` is about how far the config has got, and not about the policy.
pub(super) fn is_about_proxies(reason: &str) -> bool {
    ["Enforced", RECONCILING, Condition::NO_PROXY_REPORTING].contains(&reason)
}

impl Report {
    pub(super) fn subject_of(object: &Object) -> Subject {
        (object.meta.uid.clone(), object.meta.generation)
    }
}

pub(super) fn wanted(
    snapshot: &Snapshot,
    compilation: &Compilation<'_>,
    deliveries: &BTreeMap<&ObjectKey, Delivery>,
    rollouts: &Rollouts,
    view: &View,
) -> Wanted {
    let mut wanted = affected::of_targets(snapshot, compilation);
    for (key, status) in &compilation.statuses {
        let mut report = of_policy(status, deliveries, rollouts, view);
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
) -> Report {
    let mut report = Report {
        subject: Report::subject_of(status.object),
        conditions: status.conditions.clone(),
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
    let Body::Policy(policy) = &status.object.body else { return report.with_warnings(warnings) };

    let mut worst = Progress { state: &State::Written, reach: Reach::Loaded, gap: None, silence_hint: "" };
    if view.is_missing(&kinds::WASM_PLUGIN) {
        worst.state = &State::MissingCrd;
    }
    for (gateway, conditions) in &status.ancestors {
        let Some(delivery) = deliveries.get(gateway) else { continue };
        let state = &delivery.state;
        warnings.extend(delivery.warnings.iter().cloned());
        if let State::Failed(error, has_config) = state {
            warnings.insert(format!("the config of {gateway} cannot be written: {error}"));
            report.keeps_enforced |= *has_config;
        }
        let (reach, is_sure) = rollouts.reach(gateway, &status.object.key);
        let has_proxies = matches!(reach, Reach::Lagging | Reach::Loaded);
        let gap = delivery.gap.as_ref().filter(|gap| !(gap.is_presumed && has_proxies));
        warnings.extend(gap.map(Gap::message));
        let progress = Progress { state, reach, gap, silence_hint: &delivery.silence_hint };
        if conditions.iter().any(|it| it.name == Condition::ENFORCED && it.holds) {
            if reach < worst.reach {
                worst.reach = reach;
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

    let missing_target =
        policy.target.iter().map(|target| target.object.kind).find(|kind| view.is_missing(kind));
    if let Some(kind) = missing_target {
        let accepted = report.conditions.iter_mut().find(|condition| condition.reason == "TargetNotFound");
        accepted.into_iter().for_each(|it| {
            *it = Condition::new(Condition::ACCEPTED, false, "MissingDependency", not_installed(kind))
        });
    }
    if *worst.state == State::MissingCrd
        && report.conditions.iter().all(|condition| condition.name != Condition::ENFORCED)
    {
        warnings.insert(not_installed(&kinds::WASM_PLUGIN));
    }
    report.with_warnings(warnings)
}

/// How far a policy has got, on one Gateway or on the worst of them.
struct Progress<'a> {
    state: &'a State,
    reach: Reach,
    gap: Option<&'a Gap>,
    silence_hint: &'a str,
}

/// `Enforced`, as far as delivery bears it out.
fn delivered(condition: &Condition, progress: &Progress<'_>) -> Condition {
    let refuted = |reason, message: &str| Condition::new(Condition::ENFORCED, false, reason, message);
    match progress.state {
        _ if condition.name != Condition::ENFORCED => condition.clone(),
        State::MissingCrd => refuted("MissingDependency", &not_installed(&kinds::WASM_PLUGIN)),
        _ if !condition.holds => condition.clone(),
        State::TurnedOff => refuted(
            "Disabled",
            "a Gateway's WasmPlugin is turned off by its annotation postern.dev/wasm-plugin",
        ),
        _ if let Some(gap) = progress.gap => refuted(gap.reason, &gap.message()),
        State::Failed(..) => refuted(RECONCILING, "the config could not be written"),
        State::Written | State::Raced => {
            let confirmed = |claim: &str| Condition {
                message: format!("{}. {claim}", condition.message),
                ..condition.clone()
            };
            match progress.reach {
                Reach::Lagging => {
                    refuted(RECONCILING, "the config has been written, but a proxy does not serve it yet")
                }
                Reach::Silent => refuted(
                    Condition::NO_PROXY_REPORTING,
                    &format!(
                        "the config has been written, but no proxy reports to the hub; can they pull the module, and reach the hub? {}",
                        progress.silence_hint
                    ),
                ),
                Reach::Written => {
                    confirmed("Its config has been written; whether every proxy has loaded it is not known")
                }
                Reach::Loaded => confirmed(SERVED),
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
