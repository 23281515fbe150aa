//! The conditions that tell the owner of a Gateway, a route or a VirtualService which policies bear on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use postern_api::ObjectKey;
use postern_compiler::attach::{Attached, find_all};
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::status::{Condition, over_budget};
use postern_compiler::topology::parent_key;
use postern_compiler::{Compilation, some_of};

use crate::desired::{DesiredStatuses, Report};

const FOREIGN: &str = "OwnedByAnotherTenant";

fn backend_refused(message: &String) -> Condition {
    Condition::new("postern.dev/BackendRefused", true, FOREIGN, message)
}

/// Policies by the name of their condition.
#[derive(Default)]
struct AffectingPolicies(BTreeMap<&'static str, (&'static str, BTreeSet<String>)>);

impl AffectingPolicies {
    fn add(&mut self, policy: &Object) {
        let name = match policy.key.kind.merges_as() {
            "AuthPolicy" => "postern.dev/AuthPolicyAffected",
            "IsolationPolicy" => "postern.dev/IsolationPolicyAffected",
            "TokenRateLimitPolicy" => "postern.dev/TokenRateLimitPolicyAffected",
            _ => "postern.dev/RateLimitPolicyAffected",
        };
        self.0.entry(name).or_insert((policy.key.kind.name, BTreeSet::new())).1.insert(policy.key.path());
    }

    fn conditions(&self) -> Vec<Condition> {
        let message = |kind, policies: &BTreeSet<String>| {
            format!("Object affected by {kind} [{}]", some_of(policies.iter()))
        };
        self.0
            .iter()
            .map(|(name, (kind, policies))| Condition::new(name, true, "Accepted", message(kind, policies)))
            .collect()
    }
}

/// A Gateway or ListenerSet lists its own policies. A route lists, for each parent, those that it inherits too.
pub(super) fn of_targets(snapshot: &Snapshot, compilation: &Compilation<'_>) -> DesiredStatuses {
    let mut by_owner: HashMap<&ObjectKey, AffectingPolicies> = HashMap::new();
    let mut by_route: HashMap<(&ObjectKey, &ObjectKey), (AffectingPolicies, Vec<Condition>)> = HashMap::new();
    let mut seen = BTreeSet::new();
    for gateway in compilation.gateways.values() {
        for Attached { object, policy } in
            gateway.listeners.iter().flat_map(|resolution| &resolution.policies).map(|merged| merged.attached)
        {
            if seen.insert(&object.key) {
                for (_, target) in find_all(snapshot, object, &policy.targets).present {
                    by_owner.entry(&target.key).or_default().add(object);
                }
            }
        }
        for (position, (path, (_, resolution))) in
            gateway.topology.paths.iter().zip(&gateway.paths).enumerate()
        {
            // A VirtualService's status has no entry for each parent.
            let parent = if path.virtual_service().is_some() {
                path.object
            } else {
                gateway.topology.listeners[path.listener].owner
            };
            let (affecting, refusals) = by_route.entry((&path.object.key, &parent.key)).or_default();
            for merged in &resolution.policies {
                affecting.add(merged.attached.object);
            }
            let namespace = &path.object.key.namespace;
            let cut = gateway.over_budget_namespaces.contains_key(namespace).then(|| {
                Condition::new(
                    "postern.dev/OverBudget",
                    true,
                    "OverBudget",
                    over_budget(&gateway.topology.gateway.key, namespace),
                )
            });
            let hostname_conflict = gateway
                .hostname_conflicts
                .get(&path.object.key)
                .map(|message| Condition::new("postern.dev/HostnameRefused", true, FOREIGN, message));
            let backend = gateway.foreign_backends.get(&path.object.key).map(backend_refused);
            let switched_off = gateway.switched_off.get(&position).map(|policy| {
                let message =
                    format!("{policy} takes the place of Postern's, so no policy holds on this route");
                Condition::new("postern.dev/SwitchedOff", true, "ReplacedByExtensionPolicy", message)
            });
            for condition in cut.into_iter().chain(hostname_conflict).chain(backend).chain(switched_off) {
                if refusals.iter().all(|earlier| earlier.name != condition.name) {
                    refusals.push(condition);
                }
            }
        }
    }
    let report = |object: &Object| {
        let mut report = Report { subject: Report::subject_of(object), ..Report::default() };
        if let Body::Route(route) = &object.body {
            let entries = route.parents.iter().filter_map(|reference| {
                let parent = parent_key(reference, &object.key.namespace)?;
                let (affecting, refusals) = by_route.get(&(&object.key, &parent))?;
                let conditions: Vec<_> = affecting.conditions().into_iter().chain(refusals.clone()).collect();
                (!conditions.is_empty()).then(|| (serde_json::json!(reference), conditions))
            });
            report.by_parent = entries.collect();
        } else if let Body::VirtualService(_) = &object.body {
            let mut gateways = compilation.gateways.values();
            let message = gateways.find_map(|gateway| gateway.foreign_backends.get(&object.key));
            if let Some((affecting, refusals)) = by_route.get(&(&object.key, &object.key)) {
                report.conditions.extend(affecting.conditions().into_iter().chain(refusals.clone()));
            }
            let refused = message.map(backend_refused);
            let is_new =
                |refused: &Condition| report.conditions.iter().all(|earlier| earlier.name != refused.name);
            report.conditions.extend(refused.filter(is_new));
        } else {
            report.conditions =
                by_owner.get(&object.key).map(AffectingPolicies::conditions).unwrap_or_default();
        }
        report
    };
    let is_target = |object: &&Object| {
        matches!(
            object.body,
            Body::Gateway(_)
                | Body::ListenerSet(_)
                | Body::Route(_)
                | Body::VirtualService(_)
                | Body::IstioGateway(_)
        )
    };
    snapshot.all().filter(is_target).map(|object| (object.key.clone(), report(object))).collect()
}
