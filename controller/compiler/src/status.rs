//! What each policy, Tenant and ApiKeySet is told: whether it was accepted, where it is in force, and what is amiss.

mod targets;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use postern_api::{Field, ObjectKey, Problem, Severity, kinds};
use postern_shared::config::{ProxyKind, UnknownRoutes};
use serde_json::{Value as Json, json};

use crate::attach::{Attached, Rejection, find_all};
use crate::condition::with_generation;
pub use crate::condition::{Condition, not_installed};
use crate::context::Context;
use crate::findings::{Findings, some_of};
use crate::gateway::CompiledGateway;
use crate::long_quotas;
use crate::merge::{Merged, Resolution};
use crate::model::key_set::COPIED_KEYS;
use crate::model::policy::Policy;
use crate::model::targets::Target;
use crate::model::{Body, Object};
use crate::plan::undefined_pattern;
use crate::provision::Provisions;
use targets::TargetCoverages;

pub const CONTROLLER_NAME: &str = "postern.dev/controller";

/// Gateway API allows no more.
pub const MAX_ANCESTORS: usize = 16;

#[derive(Clone)]
pub struct Status<'s> {
    pub object: &'s Object,
    pub conditions: Vec<Condition>,
    /// The same for each Gateway that the policy reaches.
    pub ancestors: BTreeMap<&'s ObjectKey, Vec<Condition>>,
    /// The same for each target, if the policy has `targetRefs` or `targetSelectors`.
    pub targets: Vec<(Target, Vec<Condition>)>,
}

impl Status<'_> {
    /// Without transition times, which only the writer knows.
    pub fn json(&self) -> Json {
        let generation = self.object.meta.generation;
        let conditions = |conditions: &[Condition]| {
            conditions.iter().map(|condition| condition.json(generation)).collect::<Vec<_>>()
        };
        let mut json = with_generation(json!({"conditions": conditions(&self.conditions)}), generation);
        if !self.ancestors.is_empty() {
            let ancestors = self.ancestors.iter().take(MAX_ANCESTORS).map(|(gateway, of_gateway)| {
                json!({
                    "ancestorRef": gateway.reference(),
                    "controllerName": CONTROLLER_NAME,
                    "conditions": conditions(of_gateway),
                })
            });
            json["ancestors"] = ancestors.collect();
        }
        if !self.targets.is_empty() {
            let targets = self.targets.iter().map(|(target, of_target)| json!({"targetRef": target.reference(), "controllerName": CONTROLLER_NAME, "conditions": conditions(of_target)}));
            json["targets"] = targets.collect();
        }
        json
    }
}

/// How a policy fared on the paths under its target.
#[derive(Default)]
struct Coverage {
    reached: bool,
    in_force: bool,
    /// Where it lost rules, and to whom.
    losses: BTreeSet<String>,
    /// Why its namespace was left out of a config.
    cut: Option<String>,
    /// The routes on which it should be in force and Postern does not run, each with the cause.
    switched_off: BTreeSet<String>,
}

impl Coverage {
    /// Counts one place that has traffic.
    fn add(&mut self, merged: &Merged<'_>, place: &dyn Fn() -> String) {
        self.reached = true;
        self.in_force |= merged.is_in_force();
        let winners: BTreeSet<_> =
            merged.lost.iter().filter(|lost| lost.rule.acts()).map(|lost| &lost.winner.key).collect();
        self.losses.extend(winners.iter().map(|winner| format!("on {} by {}", place(), winner.path())));
    }

    fn condition(&self, object: &Object, policy: &Policy, has_hub: bool) -> Condition {
        let kind = object.key.kind.name;
        let losses = || some_of(self.losses.iter());
        let (holds, reason, message) = match (self.reached, self.in_force) {
            _ if let Some(message) = &self.cut => (false, "OverBudget", message.clone()),
            _ if !self.switched_off.is_empty() => (
                false,
                "SwitchedOff",
                format!("Postern does not run on {}", some_of(self.switched_off.iter())),
            ),
            (false, _) => (false, "Unknown", format!("{kind} is not in the path to any existing route")),
            (_, false) => (false, "Overridden", format!("{kind} is overridden: {}", losses())),
            _ if policy.dry_run => (
                false,
                "DryRun",
                format!("{kind} is a dry run: what it would refuse is only counted and logged"),
            ),
            _ if self.losses.is_empty() => {
                (true, "Enforced", format!("{kind} has been successfully enforced"))
            }
            _ => {
                (true, "Enforced", format!("{kind} has been partially enforced; it is replaced {}", losses()))
            }
        };
        let is_per_replica = holds && !has_hub && object.key.kind.is_limit();
        let note = if is_per_replica { "; there is no hub, so its limits are per replica" } else { "" };
        Condition::new(Condition::ENFORCED, holds, reason, message + note)
    }
}

/// By policy, then by Gateway.
type Coverages<'s> = HashMap<&'s ObjectKey, BTreeMap<&'s ObjectKey, Coverage>>;

fn coverages<'s>(gateways: &BTreeMap<&'s ObjectKey, CompiledGateway<'s>>) -> Coverages<'s> {
    let mut coverages = Coverages::new();
    for (gateway, compiled) in gateways {
        let mut count = |resolution: &Resolution<'s>, carries_traffic: bool, place: &dyn Fn() -> String| {
            for merged in &resolution.policies {
                let coverage =
                    coverages.entry(&merged.attached.object.key).or_default().entry(gateway).or_default();
                let namespace = &merged.attached.object.key.namespace;
                coverage.cut = compiled
                    .over_budget_namespaces
                    .contains_key(namespace)
                    .then(|| over_budget(gateway, namespace));
                if carries_traffic {
                    coverage.add(merged, place);
                }
            }
        };
        let topology = &compiled.topology;
        for (listener, resolution) in topology.listeners.iter().zip(&compiled.listeners) {
            count(resolution, topology.spec.unknown_routes == UnknownRoutes::Inherit, &|| {
                format!("listener {}", listener.spec.name)
            });
        }
        if topology.proxy == ProxyKind::Waypoint {
            count(&compiled.own, true, &|| "calls to pods".to_owned());
        }
        for (path, (_, resolution)) in topology.paths.iter().zip(&compiled.paths) {
            count(resolution, true, &|| {
                format!("{} ({})", path.object.key, path.route.section_name(path.index))
            });
        }
        for (position, cause) in &compiled.switched_off {
            for merged in compiled.paths[*position].1.policies.iter().filter(|merged| merged.is_in_force()) {
                let coverage =
                    coverages.entry(&merged.attached.object.key).or_default().entry(gateway).or_default();
                coverage
                    .switched_off
                    .insert(format!("{} (because of {cause})", topology.paths[*position].object.key));
            }
        }
    }
    coverages
}

fn target_coverages<'s>(
    context: &Context<'s>,
    gateways: &BTreeMap<&'s ObjectKey, CompiledGateway<'s>>,
) -> TargetCoverages<'s> {
    let mut coverages = TargetCoverages::new();
    for compiled in gateways.values() {
        let topology = &compiled.topology;
        let above = |position: usize| {
            let listener = topology.listeners[position];
            vec![(topology.gateway, None), (listener.owner, Some(listener.spec.name.clone()))]
        };
        for (position, resolution) in compiled.listeners.iter().enumerate() {
            let place = || format!("listener {}", topology.listeners[position].spec.name);
            if topology.spec.unknown_routes == UnknownRoutes::Inherit {
                targets::count(context, resolution, &|| above(position), &place, &mut coverages);
            }
        }
        for (path, (_, resolution)) in topology.paths.iter().zip(&compiled.paths) {
            let section = || path.route.section_name(path.index);
            let levels = || {
                let root = path.root.map(|root| (root.object, Some(root.route.section_name(root.index))));
                above(path.listener).into_iter().chain(root).chain([(path.object, Some(section()))]).collect()
            };
            targets::count(
                context,
                resolution,
                &levels,
                &|| format!("{} ({})", path.object.key, section()),
                &mut coverages,
            );
        }
    }
    coverages
}

pub(super) fn of_all<'s>(
    context: &Context<'s>,
    gateways: &BTreeMap<&'s ObjectKey, CompiledGateway<'s>>,
    provisions: &Provisions<'s>,
    findings: &mut Findings<'s>,
) -> BTreeMap<&'s ObjectKey, Status<'s>> {
    let (mut coverages, mut by_target) = (coverages(gateways), target_coverages(context, gateways));
    let mut statuses = BTreeMap::new();
    for (object, policy) in context.snapshot.policies().filter(|(object, _)| !object.meta.deleting) {
        let by_gateway = coverages.remove(&object.key).unwrap_or_default();
        if by_gateway.is_empty() {
            for (name, field) in &policy.inherited_patterns {
                findings.add(object, undefined_pattern(name, field));
            }
        }
        if policy.identifies_by_pod() && context.options.hub_has_pods && context.options.hub.is_none() {
            let problem = Field::of("spec")
                .warning("`podAddress` needs the hub, so the callers that it is tried for get 503");
            findings.add(object, problem.hint("set the chart's hub.enabled"));
        }
        if let Some(hub_has_store) = context.options.hub_has_store {
            for problem in long_quotas::warnings(policy, hub_has_store) {
                findings.add(object, problem);
            }
        }
        let by_target = by_target.remove(&object.key).unwrap_or_default();
        statuses.insert(
            &object.key,
            of_policy(context, Attached { object, policy }, by_gateway, by_target, findings),
        );
    }
    for object in context.snapshot.all().filter(|object| !object.meta.deleting) {
        if let Body::GatewayPolicy(policy) = &object.body {
            statuses.insert(
                &object.key,
                targets::of_gateway_policy(context, (object, policy), gateways, provisions, findings),
            );
        }
    }
    for object in context.snapshot.of_kind(&kinds::TENANT) {
        let problems: Vec<_> = object.problems.iter().chain(findings.of(&object.key)).collect();
        let has_invalid_selector = !matches!(&object.body, Body::Tenant(spec) if !spec.has_invalid_selector);
        let consequence = if has_invalid_selector {
            "its namespaces stand alone"
        } else {
            "the faulty entries do not apply"
        };
        let provided = provisions.conditions.get(&object.key).into_iter().flatten().cloned();
        let conditions = [accepted(object, &problems, consequence)]
            .into_iter()
            .chain(provided)
            .chain(warning(described(&problems, true)));
        statuses.insert(
            &object.key,
            Status {
                object,
                conditions: conditions.collect(),
                ancestors: BTreeMap::new(),
                targets: Vec::new(),
            },
        );
    }
    for object in context.snapshot.of_kind(&kinds::API_KEY_SET) {
        statuses.insert(&object.key, of_key_set(object, findings));
    }
    statuses
}

fn of_key_set<'s>(object: &'s Object, findings: &Findings<'s>) -> Status<'s> {
    let problems: Vec<_> = object.problems.iter().chain(findings.of(&object.key)).collect();
    let copied = findings.is_copier(&object.key).then(|| {
        let message =
            "it has keys that another namespace had first, so it keeps no key that another set has too";
        Condition::new(COPIED_KEYS, true, "HeldElsewhere", message)
    });
    let conditions = [accepted(object, &problems, "the faulty keys are refused")].into_iter().chain(copied);
    Status {
        object,
        conditions: conditions.chain(warning(described(&problems, true))).collect(),
        ancestors: BTreeMap::new(),
        targets: Vec::new(),
    }
}

fn of_policy<'s>(
    context: &Context<'s>,
    attached @ Attached { object, policy }: Attached<'s>,
    by_gateway: BTreeMap<&'s ObjectKey, Coverage>,
    by_target: BTreeMap<Target, Coverage>,
    findings: &Findings<'s>,
) -> Status<'s> {
    let rejection = context.attachments.rejected.get(&object.key);
    let problems: Vec<_> = object.problems.iter().chain(findings.of(&object.key)).collect();
    let drops_rules = object.key.kind.is_limit() && !findings.is_closing(&object.key);
    let consequence = match (by_gateway.is_empty() || policy.dry_run, drops_rules) {
        (true, _) => "it has no effect",
        (false, true) if policy.rules.is_empty() => "its limits do not apply",
        (false, true) => "its other limits still apply",
        (false, false) => "the routes where it is in force answer 503",
    };
    let accepted = match rejection {
        Some(Rejection::Conflicted(problem)) => {
            Condition::new(Condition::ACCEPTED, false, "Conflicted", &problem.message)
        }
        Some(Rejection::TargetNotFound(problem)) if !object.has_errors() => {
            Condition::new(Condition::ACCEPTED, false, "TargetNotFound", &problem.message)
        }
        _ => accepted(object, &problems, consequence),
    };

    let conditions = |coverage: &Coverage| {
        [accepted.clone()]
            .into_iter()
            .chain(accepted.holds.then(|| coverage.condition(object, policy, context.options.hub.is_some())))
    };
    let ancestors =
        by_gateway.iter().map(|(gateway, coverage)| (*gateway, conditions(coverage).collect())).collect();
    let overall = by_gateway.into_values().fold(Coverage::default(), |mut overall, mut coverage| {
        overall.losses.append(&mut coverage.losses);
        overall.switched_off.append(&mut coverage.switched_off);
        Coverage {
            reached: overall.reached || coverage.reached,
            in_force: overall.in_force || coverage.in_force,
            cut: overall.cut.or(coverage.cut),
            ..overall
        }
    });

    // What is wrong with the target matters to the policy's author, and has no other status to stand in.
    let of_target =
        find_all(context.snapshot, object, &policy.targets).present.into_iter().flat_map(|(_, target)| {
            target
                .problems
                .iter()
                .chain(findings.of(&target.key))
                .map(|problem| format!("{}, {problem}", target.key))
        });
    let warnings = described(&problems, true).into_iter().chain(of_target).filter(|_| rejection.is_none());
    Status {
        object,
        conditions: conditions(&overall).chain(warning(warnings.collect())).collect(),
        ancestors,
        targets: targets::of_policy(context, attached, by_target, |coverage| conditions(coverage).collect()),
    }
}

fn described(problems: &[&Problem], warnings: bool) -> Vec<String> {
    problems
        .iter()
        .filter(|problem| (problem.severity == Severity::Warning) == warnings)
        .map(ToString::to_string)
        .collect()
}

fn accepted(object: &Object, problems: &[&Problem], consequence: &str) -> Condition {
    let (kind, errors) = (object.key.kind.name, described(problems, false));
    if errors.is_empty() {
        return Condition::new(Condition::ACCEPTED, true, "Accepted", format!("{kind} has been accepted"));
    }
    Condition::new(
        Condition::ACCEPTED,
        false,
        "Invalid",
        format!("{kind} is invalid, so {consequence}: {}", errors.join("; ")),
    )
}

pub fn warning(warnings: Vec<String>) -> Option<Condition> {
    (!warnings.is_empty())
        .then(|| Condition::new(Condition::WARNING, true, "NeedsAttention", warnings.join("; ")))
}

pub fn over_budget(gateway: &ObjectKey, namespace: &str) -> String {
    format!(
        "the namespace {namespace} is past its share of the size budget of {gateway}, so its routes there answer 503"
    )
}
