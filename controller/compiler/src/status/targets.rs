//! What a policy's status says of each of its targets, and the whole status of a policy that judges no request.

use std::collections::BTreeMap;

use postern_api::{ObjectKey, Problem, kinds};

use super::{Coverage, Status, accepted, described, warning};
use crate::attach::{Attached, find_all};
use crate::condition::Condition;
use crate::context::Context;
use crate::findings::Findings;
use crate::gateway::CompiledGateway;
use crate::merge::Resolution;
use crate::model::Object;
use crate::model::gateway_policy::GatewayPolicy;
use crate::model::targets::Target;
use crate::provision::Provisions;
use crate::telemetry;

/// A selector can find thousands.
const MAX_LISTED: usize = 100;

pub(super) type TargetStatuses = Vec<(Target, Vec<Condition>)>;
/// By policy. Only those with several targets are here.
pub(super) type TargetCoverages<'s> = BTreeMap<&'s ObjectKey, BTreeMap<Target, Coverage>>;

/// Counts a path, or a listener, for each target that it is under. `levels` has those objects, each with its section.
pub(super) fn count<'s>(
    context: &Context<'s>,
    resolution: &Resolution<'s>,
    levels: &dyn Fn() -> Vec<(&'s Object, Option<String>)>,
    place: &dyn Fn() -> String,
    coverages: &mut TargetCoverages<'s>,
) {
    for merged in resolution.policies.iter().filter(|merged| merged.attached.policy.targets.is_plural) {
        let policy = &merged.attached.object.key;
        for (object, section) in levels() {
            for section in [None, section] {
                if context.attachments.is_on(policy, object, section.as_deref()) {
                    let target = Target { object: object.key.clone(), section };
                    coverages.entry(policy).or_default().entry(target).or_default().add(merged, place);
                }
            }
        }
    }
}

fn not_found(problem: &Problem) -> Condition {
    Condition::new(Condition::ACCEPTED, false, "TargetNotFound", &problem.message)
}

/// Those that need attention come first.
fn listed(mut targets: TargetStatuses) -> TargetStatuses {
    targets.sort_by_cached_key(|(target, conditions)| {
        (conditions.iter().all(|condition| condition.holds), target.clone())
    });
    targets.truncate(MAX_LISTED);
    targets
}

pub(super) fn of_policy(
    context: &Context<'_>,
    Attached { object, policy }: Attached<'_>,
    mut coverages: BTreeMap<Target, Coverage>,
    conditions: impl Fn(&Coverage) -> Vec<Condition>,
) -> TargetStatuses {
    if !policy.targets.is_plural {
        return Vec::new();
    }
    let found = find_all(context.snapshot, object, &policy.targets);
    let present = found.present.into_iter().map(|(target, _)| {
        let conditions = conditions(&coverages.remove(&target).unwrap_or_default());
        (target, conditions)
    });
    listed(
        present
            .chain(
                found
                    .missing
                    .into_iter()
                    .filter_map(|(target, problem)| Some((target?, vec![not_found(&problem)]))),
            )
            .collect(),
    )
}

pub(super) fn of_gateway_policy<'s>(
    context: &Context<'s>,
    (object, policy): (&'s Object, &GatewayPolicy),
    gateways: &BTreeMap<&'s ObjectKey, CompiledGateway<'s>>,
    provisions: &Provisions<'s>,
    findings: &mut Findings<'s>,
) -> Status<'s> {
    let found = find_all(context.snapshot, object, &policy.targets);
    for (_, problem) in &found.missing {
        findings.add(object, problem.clone());
    }
    let problems: Vec<_> = object.problems.iter().chain(findings.of(&object.key)).collect();
    let is_telemetry = *object.key.kind == kinds::KUADRANT_TELEMETRY_POLICY;
    let consequence = if is_telemetry { "it has no effect" } else { "what it has made stays as it is" };
    let accepted = match found.missing.first() {
        Some((_, problem)) if found.present.is_empty() && !object.has_errors() => not_found(problem),
        _ => accepted(object, &problems, consequence),
    };

    let enforced = |target: &Target| match provisions.targets.get(&object.key).and_then(|all| all.get(target))
    {
        Some(condition) => condition.clone(),
        None => telemetry::enforced(
            context.snapshot,
            object,
            &Vec::from_iter(gateways.keys().copied().filter(|key| **key == target.object)),
        ),
    };
    let with_accepted = |enforced: Option<Condition>| {
        [accepted.clone()].into_iter().chain(enforced.filter(|_| accepted.holds))
    };
    let each: Vec<_> = found.present.iter().map(|(target, _)| (target.clone(), enforced(target))).collect();
    // A target that has nothing to do must not hide how the others have fared.
    let rank = |it: &&Condition| (["Unknown", "Overridden"].contains(&it.reason), it.holds);
    let overall = each.iter().map(|(_, condition)| condition).min_by_key(rank).cloned();

    let present =
        each.into_iter().map(|(target, enforced)| (target, with_accepted(Some(enforced)).collect()));
    let missing = found
        .missing
        .iter()
        .filter_map(|(target, problem)| Some((target.clone()?, vec![not_found(problem)])));
    Status {
        object,
        conditions: with_accepted(overall)
            .chain(warning(described(&problems, true)).filter(|_| !found.present.is_empty()))
            .collect(),
        ancestors: BTreeMap::new(),
        targets: if policy.targets.is_plural { listed(present.chain(missing).collect()) } else { Vec::new() },
    }
}
