//! Which VirtualServices attach to which servers of Istio's own Gateways, and what their routes come to there.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use postern_api::{Field, ObjectKey, kinds};
use postern_shared::hostname;

use super::{AttachedListener, AttachedRule, Root, Topology};
use crate::findings::Findings;
use crate::model::istio::{Site, VirtualService};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

type Bound<'s> = (&'s Object, &'s VirtualService);

fn spec_of(object: &Object) -> Option<Bound<'_>> {
    if let Body::VirtualService(spec) = &object.body { Some((object, spec)) } else { None }
}

impl<'s> Topology<'s> {
    /// `gateways` are Istio's, oldest first.
    pub(crate) fn attach_servers(
        &mut self,
        snapshot: &'s Snapshot,
        gateways: &[&'s Object],
        findings: &mut Findings<'s>,
    ) {
        let mut by_gateway: HashMap<&ObjectKey, Vec<Bound<'s>>> = HashMap::new();
        for (object, spec) in snapshot.of_kind(&kinds::VIRTUAL_SERVICE).filter_map(spec_of) {
            let mut namespaces = self.services.iter().chain([&self.gateway]).map(|home| &home.key.namespace);
            // Where no pods are known, neither is their namespace.
            if *self.gateway.key.kind == kinds::ISTIO_GATEWAY
                || namespaces.any(|name| spec.is_exported_to(name))
            {
                for gateway in &spec.gateways {
                    by_gateway.entry(gateway).or_default().push((object, spec));
                }
            }
        }
        for gateway in gateways {
            let Body::IstioGateway(spec) = &gateway.body else { continue };
            let first = self.listeners.len();
            self.add_listeners(gateway, &spec.listeners, findings);
            let mut bound = by_gateway.remove(&gateway.key).unwrap_or_default();
            bound.dedup_by_key(|(object, _)| &object.key);
            for virtual_service in bound {
                self.attach_virtual_service(snapshot, first, virtual_service, findings);
            }
        }
    }

    /// The listeners from `first` on are those of one Gateway that it names.
    fn attach_virtual_service(
        &mut self,
        snapshot: &'s Snapshot,
        first: usize,
        (object, spec): Bound<'s>,
        findings: &mut Findings<'s>,
    ) {
        let mut by_port = BTreeMap::new();
        for listener in first..self.listeners.len() {
            let AttachedListener { owner, spec: stated, .. } = self.listeners[listener];
            let admits = stated.server.as_ref().is_some_and(|server| {
                !server.redirects
                    && server.namespace.as_ref().is_none_or(|name| *name == object.key.namespace)
            });
            let mut hosts = spec.outline.hostnames.iter();
            if !admits || !hosts.any(|host| hostname::intersection(&stated.hostname, host).is_some()) {
                continue;
            }
            let site = Site {
                gateway: &owner.key,
                port: stated.port,
                namespace: &self.gateway.key.namespace,
                labels: &self.pod_labels,
            };
            let paths =
                by_port.entry(stated.port).or_insert_with(|| lower(snapshot, (object, spec), site, findings));
            self.paths.extend(paths.iter().map(|path| AttachedRule { listener, ..path.clone() }));
        }
    }
}

/// Each delegating route gives way to its delegate's routes.
fn lower<'s>(
    snapshot: &'s Snapshot,
    (object, spec): Bound<'s>,
    site: Site<'_>,
    findings: &mut Findings<'s>,
) -> Vec<AttachedRule<'s>> {
    let mut paths = Vec::new();
    let mut add =
        |(writer, own): Bound<'s>, index: usize, root: Option<Root<'s>>, findings: &mut Findings<'s>| {
            let (field, mut problems) = (Field::of("spec.http").index(index), Vec::new());
            let outer = root.map(|root| (&spec.routes[root.index], object.key.namespace.as_str()));
            let rule = own.routes[index].lower(&writer.key.namespace, outer, site, (&field, &mut problems));
            for problem in problems {
                findings.add(writer, problem);
            }
            paths.extend(rule.map(|rule| AttachedRule {
                root,
                lowered: Some(Rc::new(rule)),
                ..AttachedRule::new(0, writer, &own.outline, index)
            }));
        };
    for (index, route) in spec.routes.iter().enumerate() {
        let Some(key) = &route.delegate else {
            add((object, spec), index, None, findings);
            continue;
        };
        let is_usable = |(_, delegate): &Bound<'_>| {
            delegate.hosts.is_empty() && delegate.is_exported_to(&object.key.namespace)
        };
        let Some(delegate) = snapshot.get(key).and_then(spec_of).filter(is_usable) else {
            let problem = Field::of("spec.http")
                .index(index)
                .key("delegate")
                .warning(format!("Istio finds no delegate {key}"));
            findings.add(
                object,
                problem.hint("it must exist, have no `hosts`, and be exported to this namespace"),
            );
            continue;
        };
        for position in 0..delegate.1.routes.len() {
            add(delegate, position, Some(Root { object, route: &spec.outline, index }), findings);
        }
    }
    paths
}
