//! Says which traffic reaches a policy's backend without meeting the policy, because of how a mesh routes it.

use std::collections::BTreeMap;

use postern_api::{Field, ObjectKey, Problem, kinds};
use postern_shared::config::ProxyKind;

use crate::findings::{Findings, some_of};
use crate::model::{Body, Object};
use crate::{Compilation, CompiledGateway};

const INGRESS_USES_WAYPOINT: &str = "istio.io/ingress-use-waypoint";

pub(super) fn check<'s>(compilation: &Compilation<'s>, findings: &mut Findings<'s>) {
    for (object, problem) in ways_round(compilation) {
        findings.add(object, problem);
    }
}

/// Each problem is of a Service on a waypoint, or of a VirtualService, that has a policy.
pub fn ways_round<'s>(compilation: &Compilation<'s>) -> Vec<(&'s Object, Problem)> {
    let mut found = Vec::new();
    for gateway in compilation.gateways.values() {
        let topology = &gateway.topology;
        let mut protected = BTreeMap::<&ObjectKey, &Object>::new();
        for (path, (_, resolution)) in topology.paths.iter().zip(&gateway.paths) {
            let owner = topology.listeners[path.listener].owner;
            let object =
                if topology.proxy == ProxyKind::Waypoint { Some(owner) } else { path.virtual_service() };
            protected.extend(
                object.filter(|_| !resolution.policies.is_empty()).map(|object| (&object.key, object)),
            );
        }
        for object in protected.into_values() {
            found.extend(problems(compilation, gateway, object).into_iter().map(|problem| (object, problem)));
        }
    }
    found
}

fn problems(compilation: &Compilation<'_>, gateway: &CompiledGateway<'_>, object: &Object) -> Vec<Problem> {
    let service = match &object.body {
        Body::Service(service) => service,
        Body::VirtualService(spec) if spec.names_the_mesh => {
            return vec![
                Field::of("spec.gateways")
                    .note("its policies hold on gateways, and not for calls within the mesh"),
            ];
        }
        _ => return Vec::new(),
    };
    let waypoint = gateway.topology.gateway.key.path();
    let mut problems = vec![Field::of("metadata.name")
        .note(format!(
            "calls to its pods' own addresses, and callers outside the ambient mesh, go round its policies on the waypoint {waypoint}"
        ))
        .hint("admit only the waypoint's identity to the pods, with an AuthorizationPolicy of Istio's")];
    let opaque: Vec<_> =
        service.listeners.iter().filter(|port| !port.carries_http()).map(|port| port.port).collect();
    if !opaque.is_empty() {
        let message = format!("no policy holds on its ports that carry no HTTP: {}", some_of(opaque.iter()));
        problems.push(Field::of("spec.ports").warning(message));
    }
    let is_unstated = |port: &&crate::model::core::ServicePort| {
        let stated =
            port.app_protocol.as_deref().or(port.name.as_deref()).unwrap_or_default().to_ascii_lowercase();
        !opaque.contains(&port.port)
            && !["http", "grpc", "kubernetes.io/"].iter().any(|start| stated.starts_with(start))
    };
    for port in service.ports.iter().filter(is_unstated) {
        let message = format!(
            "port {} states no protocol, so what does not look like HTTP to Istio goes round its policies",
            port.port
        );
        problems.push(Field::of("spec.ports").warning(message).hint("set `appProtocol: http`"));
    }
    problems.extend(routes_into(compilation, object));
    problems
}

/// A gateway sends to the pods unless the Service asks otherwise. So does a waypoint, for another Service's route.
fn routes_into(compilation: &Compilation<'_>, service: &Object) -> Vec<Problem> {
    let host = format!("{}.{}.svc", service.key.name, service.key.namespace);
    let has_opted_in = service.meta.labels.get(INGRESS_USES_WAYPOINT).is_some_and(|value| value == "true");
    let mut problems = Vec::new();
    for topology in compilation.gateways.values().map(|gateway| &gateway.topology) {
        for path in &topology.paths {
            let parent = &topology.listeners[path.listener].owner.key;
            let mut hosts =
                path.rule().backends.iter().filter_map(|backend| backend.host(&path.object.key.namespace));
            let hint = match topology.proxy {
                _ if *parent == service.key || !hosts.any(|backend| backend == host) => continue,
                ProxyKind::IstioGateway if has_opted_in => continue,
                ProxyKind::IstioGateway => {
                    format!("label the Service {INGRESS_USES_WAYPOINT}=true, or give that route policies too")
                }
                _ => "give that route policies too".to_owned(),
            };
            let on = if *parent.kind == kinds::SERVICE { parent } else { &topology.gateway.key };
            let message =
                format!("{} on {on} sends to its pods, and so goes round its policies", path.object.key);
            problems.push(Field::of("metadata.name").warning(message).hint(hint));
        }
    }
    problems
}
