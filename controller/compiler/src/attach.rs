//! Finds each policy's target.

use std::collections::{HashMap, HashSet};

use postern_api::{Field, ObjectKey, Problem, kinds};
use postern_shared::{hostname, suggest};

use crate::findings::Findings;
use crate::model::policy::{Dialect, Policy};
use crate::model::targets::{Target, Targets};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::topology::{AttachedListener, AttachedRule, Topology};

#[derive(Clone, Copy)]
pub struct Attached<'s> {
    pub object: &'s Object,
    pub policy: &'s Policy,
}

/// Why a policy takes no part.
pub(super) enum Rejection {
    TargetNotFound(Problem),
    Conflicted(Problem),
}

pub(super) struct Attachments<'s> {
    /// Oldest first.
    pub(super) policies: Vec<Attached<'s>>,
    /// By object, and then by section.
    by_target: HashMap<&'s ObjectKey, HashMap<Option<String>, Vec<usize>>>,
    pub(super) rejected: HashMap<&'s ObjectKey, Rejection>,
}

impl<'s> Attachments<'s> {
    pub(super) fn new(snapshot: &'s Snapshot, findings: &mut Findings<'s>) -> Self {
        let living = snapshot.policies().filter(|(object, _)| !object.meta.deleting);
        let mut policies: Vec<_> = living.map(|(object, policy)| Attached { object, policy }).collect();
        policies.sort_by_key(|attached| attached.object.precedence());

        let (mut by_target, mut rejected) = (HashMap::<_, HashMap<_, Vec<usize>>>::new(), HashMap::new());
        for (position, Attached { object, policy }) in policies.iter().copied().enumerate() {
            let Found { present, missing } = find_all(snapshot, object, &policy.targets);
            if let Some((_, problem)) = missing.first().filter(|_| present.is_empty()) {
                rejected.insert(&object.key, Rejection::TargetNotFound(problem.clone()));
            }
            for (_, problem) in missing {
                findings.add(object, problem);
            }
            for (Target { section, .. }, target) in present {
                let siblings = by_target.entry(&target.key).or_default().entry(section).or_default();
                if let Some(problem) =
                    conflict(policies[position], siblings.iter().map(|position| policies[*position]))
                {
                    findings.add(object, problem.clone());
                    rejected.insert(&object.key, Rejection::Conflicted(problem));
                } else {
                    siblings.push(position);
                    warn_of_idle_selectors(target, policies[position], findings);
                }
            }
        }
        Self { policies, by_target, rejected }
    }

    fn exactly_on(&self, object: &Object, section: Option<&str>) -> &[usize] {
        let found =
            self.by_target.get(&object.key).and_then(|sections| sections.get(&section.map(str::to_owned)));
        found.map_or(&[], Vec::as_slice)
    }

    pub(super) fn is_on(&self, policy: &ObjectKey, object: &Object, section: Option<&str>) -> bool {
        self.exactly_on(object, section).iter().any(|position| self.policies[*position].object.key == *policy)
    }

    /// A policy with several targets can be on a path twice. It counts where it is strongest: an override at its
    /// highest level, and defaults at their lowest.
    pub(super) fn once_each(&self, mut positions: Vec<usize>) -> Vec<usize> {
        let counts_lowest =
            |Attached { policy, .. }: Attached<'_>| policy.targets.is_plural && !policy.overrides;
        let mut seen = HashSet::new();
        positions.retain(|position| counts_lowest(self.policies[*position]) || seen.insert(*position));
        seen.clear();
        positions.reverse();
        positions.retain(|position| seen.insert(*position));
        positions.reverse();
        positions
    }

    fn on(&self, object: &Object, section: Option<&str>) -> Vec<usize> {
        let position = |section| self.exactly_on(object, section).iter().copied();
        position(None).chain(section.into_iter().flat_map(|name| position(Some(name)))).collect()
    }

    /// These three give positions in `policies`, least specific first.
    pub(super) fn of_gateway(&self, gateway: &Object) -> Vec<usize> {
        // Istio's own Gateway stands for pods that others may select too, and its policies are for its servers alone.
        if *gateway.key.kind == kinds::ISTIO_GATEWAY { Vec::new() } else { self.on(gateway, None) }
    }

    pub(super) fn of_listener(&self, gateway: &Object, listener: AttachedListener<'_>) -> Vec<usize> {
        let inherited = if listener.owner.key == gateway.key { Vec::new() } else { self.of_gateway(gateway) };
        [inherited, self.on(listener.owner, Some(&listener.spec.name))].concat()
    }

    /// A VirtualService on a Gateway's pods is no way round the policies of the listeners whose port and hosts it shares.
    pub(super) fn of_shared_listeners(&self, topology: &Topology<'_>, path: &AttachedRule<'_>) -> Vec<usize> {
        let server = topology.listeners[path.listener].spec;
        let mut policies = Vec::new();
        for stated in path.hostnames().iter().filter(|_| server.server.is_some() && !topology.is_an_ingress())
        {
            let Some(host) = hostname::intersection(&server.hostname, stated) else { continue };
            let shared = topology.listeners.iter().filter(|AttachedListener { spec, .. }| {
                spec.server.is_none()
                    && spec.port == server.port
                    && hostname::intersection(&spec.hostname, host).is_some()
            });
            let (wider, narrower): (Vec<_>, Vec<_>) =
                shared.partition(|listener| hostname::covers(&listener.spec.hostname, host));
            let narrowest =
                wider.into_iter().max_by_key(|listener: &&AttachedListener<'_>| listener.spec.hostname.len());
            for listener in narrowest.into_iter().chain(narrower) {
                policies.extend(self.of_listener(topology.gateway, *listener));
            }
        }
        policies
    }

    /// Without those that the path's listener has.
    pub(super) fn of_path(&self, path: &AttachedRule<'_>) -> Vec<usize> {
        if path.is_a_services_own() {
            return Vec::new();
        }
        let of_root = path.root.map(|root| self.on(root.object, Some(&root.route.section_name(root.index))));
        [of_root.unwrap_or_default(), self.on(path.object, Some(&path.route.section_name(path.index)))]
            .concat()
    }
}

/// A policy's targets, as far as they exist.
pub struct Found<'s> {
    pub present: Vec<(Target, &'s Object)>,
    /// One with no target is of a selector that finds nothing.
    pub missing: Vec<(Option<Target>, Problem)>,
}

pub fn find_all<'s>(snapshot: &'s Snapshot, policy: &Object, targets: &Targets) -> Found<'s> {
    let (mut found, namespace) = (Found { present: Vec::new(), missing: Vec::new() }, &policy.key.namespace);
    for (field, target) in snapshot.resolve(targets, namespace) {
        match find(snapshot, field, &target) {
            Ok(object) => found.present.push((target, object)),
            Err(problem) => found.missing.push((Some(target), problem)),
        }
    }
    for (field, kind, selector) in &targets.selectors {
        if !snapshot.in_namespace(kind, namespace).any(|object| selector.matches(&object.meta.labels)) {
            found.missing.push((
                None,
                field.warning(format!("no {} in {namespace} has the labels {selector}", kind.name)),
            ));
        }
    }
    found
}

pub(super) fn find<'s>(
    snapshot: &'s Snapshot,
    field: &Field,
    target: &Target,
) -> Result<&'s Object, Problem> {
    let Some(object) = snapshot.get(&target.object) else {
        let problem = field.key("name").warning(format!("{} was not found", target.object));
        let istios = ObjectKey { kind: &kinds::ISTIO_GATEWAY, ..target.object.clone() };
        if *target.object.kind == kinds::GATEWAY && snapshot.get(&istios).is_some() {
            return Err(
                problem.hint("for Istio's own Gateway of that name, write `group: networking.istio.io`")
            );
        }
        return Err(
            problem.hint("a policy protects nothing until its target exists, in the policy's own namespace")
        );
    };
    let Some(section) = &target.section else { return Ok(object) };
    let sections: Vec<String> = match &object.body {
        Body::Gateway(gateway) => gateway.listeners.iter().map(|listener| listener.name.clone()).collect(),
        Body::ListenerSet(set) => set.listeners.iter().map(|listener| listener.name.clone()).collect(),
        Body::Route(route) => (0..route.rules.len()).map(|rule| route.section_name(rule)).collect(),
        Body::VirtualService(spec) => {
            (0..spec.outline.rules.len()).map(|rule| spec.outline.section_name(rule)).collect()
        }
        Body::IstioGateway(gateway) => {
            gateway.listeners.iter().map(|listener| listener.name.clone()).collect()
        }
        Body::Service(service) => service.listeners.iter().map(|port| port.name.clone()).collect(),
        _ => Vec::new(),
    };
    if sections.contains(section) {
        return Ok(object);
    }
    let hint = suggest::hint(section, &sections.iter().map(String::as_str).collect::<Vec<_>>());
    Err(field.key("sectionName").warning(format!("{} has no section `{section}`", target.object)).hint(hint))
}

fn warn_of_idle_selectors<'s>(
    target: &Object,
    Attached { object, policy }: Attached<'s>,
    findings: &mut Findings<'s>,
) {
    let Body::Route(route) = &target.body else { return };
    for idle in policy
        .selections
        .iter()
        .filter(|selection| (0..route.rules.len()).all(|rule| selection.condition(route, rule).is_none()))
    {
        let problem = idle.field.warning("these select no rule of the route, so they protect nothing");
        findings.add(object, problem.hint("a selector must repeat part of one of a rule's matches exactly"));
    }
}

/// v1beta2 allows one policy of a kind on a target.
fn conflict<'s>(newcomer: Attached<'s>, mut earlier: impl Iterator<Item = Attached<'s>>) -> Option<Problem> {
    let is_exclusive = |attached: &Attached<'_>| {
        attached.policy.dialect == Dialect::KuadrantV1Beta2 && !attached.policy.dry_run
    };
    let holder = earlier.find(|holder| {
        is_exclusive(&newcomer) && is_exclusive(holder) && holder.object.key.kind == newcomer.object.key.kind
    })?;
    let problem =
        Field::of("spec.targetRef").invalid(format!("the target already has {}", holder.object.key));
    Some(problem.hint("v1beta2 allows one policy of a kind on a target"))
}
