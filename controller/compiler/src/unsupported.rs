//! Refuses a policy whose target exists, but only where Postern does not run.

use std::collections::{BTreeMap, HashSet};

use postern_api::{ObjectKey, kinds};

use crate::attach::Attached;
use crate::context::Context;
use crate::findings::Findings;
use crate::gateway::CompiledGateway;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::topology::{parent_key, waypoint_of};

const NO_SIDECARS: &str = "Postern does not run in sidecars";

pub(super) fn refuse_targets<'s>(
    context: &Context<'s>,
    gateways: &BTreeMap<&'s ObjectKey, CompiledGateway<'s>>,
    findings: &mut Findings<'s>,
) {
    let mut served: HashSet<&ObjectKey> = gateways.keys().copied().collect();
    served.extend(gateways.values().flat_map(|gateway| &gateway.topology.paths).map(|path| &path.object.key));
    for Attached { object, policy } in &context.attachments.policies {
        for (field, target) in context.snapshot.resolve(&policy.targets, &object.key.namespace) {
            let unserved = context.snapshot.get(&target.object).filter(|it| !served.contains(&it.key));
            let Some((cause, remedy)) = unserved.and_then(|it| why_not(context.snapshot, it)) else {
                continue;
            };
            // The policy stays in force on its other targets.
            let problem = if policy.targets.is_plural { field.warning(cause) } else { field.invalid(cause) };
            findings.add(object, problem.hint(remedy));
        }
    }
}

fn why_not(snapshot: &Snapshot, target: &Object) -> Option<(String, &'static str)> {
    let key = &target.key;
    match &target.body {
        Body::VirtualService(spec) if spec.is_for_the_mesh() => Some((
            format!("{key} names no gateway, and {NO_SIDECARS}"),
            "on a waypoint, target the Service or an HTTPRoute whose parent it is",
        )),
        Body::Service(spec) => Some(match waypoint_of(snapshot, target) {
            None => (
                format!("{key} uses no waypoint, and {NO_SIDECARS}"),
                "give it or its namespace the label istio.io/use-waypoint",
            ),
            Some(_) if !spec.listeners.iter().any(|port| port.carries_http()) => {
                (format!("{key} has no port that carries HTTP"), "set a port's `appProtocol`")
            }
            Some(waypoint) if snapshot.get(&waypoint).is_none() => (
                format!("{key} uses the waypoint {}, which was not found", waypoint.path()),
                "create it, with the class istio-waypoint",
            ),
            Some(waypoint) => (
                format!("{waypoint} does not serve {key}"),
                "it needs the class istio-waypoint, `istio.io/waypoint-for` service or all, and `allowedRoutes` that admit this namespace",
            ),
        }),
        Body::Route(route) => {
            let parents: Vec<_> =
                route.parents.iter().filter_map(|parent| parent_key(parent, &key.namespace)).collect();
            let lacks_a_waypoint = |parent: &ObjectKey| {
                *parent.kind == kinds::SERVICE
                    && snapshot.get(parent).is_some_and(|service| waypoint_of(snapshot, service).is_none())
            };
            (!parents.is_empty() && parents.iter().all(lacks_a_waypoint)).then(|| {
                (
                    format!("the Services of {key} use no waypoint, and {NO_SIDECARS}"),
                    "give them the label istio.io/use-waypoint",
                )
            })
        }
        _ => None,
    }
}
