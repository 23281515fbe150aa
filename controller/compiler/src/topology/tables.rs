//! Which listeners Envoy is expected to have, and the route tables that they come to.

use std::collections::{BTreeMap, HashMap};

use postern_api::{Field, ObjectKey, kinds};
use postern_shared::config::ProxyKind;

use super::{AttachedListener, GATEWAY_NAME_LABEL, Table, Topology};
use crate::findings::Findings;
use crate::model::gateway::{Gateway, Listener};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

/// Whether Istio serves only the earlier of two listeners.
fn clash(earlier: &Listener, later: &Listener) -> bool {
    let has_same_host = earlier.hostname == later.hostname
        && match (&earlier.server, &later.server) {
            (None, None) => true,
            // Plain servers share their hosts.
            (Some(one), Some(other)) => later.protocol != "HTTP" && one.namespace == other.namespace,
            _ => later.protocol != "HTTP",
        };
    earlier.port == later.port && (earlier.transport() != later.transport() || has_same_host)
}

impl<'s> Topology<'s> {
    pub(super) fn add_listeners(
        &mut self,
        owner: &'s Object,
        listeners: &'s [Listener],
        findings: &mut Findings<'s>,
    ) {
        for (position, spec) in listeners.iter().enumerate().filter(|(_, spec)| spec.protocol != "UDP") {
            let earlier =
                self.accepted.iter().find(|earlier| clash(earlier.spec, spec)).filter(|_| !spec.is_faulty);
            if let Some(earlier) = earlier {
                let message = format!(
                    "the listener `{}` should not be served: it clashes with `{}` of {}",
                    spec.name, earlier.spec.name, earlier.owner.key
                );
                let field = match &spec.server {
                    Some(server) => Field::of("spec.servers").index(server.position),
                    None => Field::of("spec.listeners").index(position),
                };
                let hint = "Istio up to 1.30.3 can serve both, so its routes keep their policies";
                findings.add(owner, field.warning(message).hint(hint));
            }
            let listener =
                AttachedListener { owner, spec, is_expected: earlier.is_none() && !spec.is_faulty };
            if listener.is_expected {
                self.accepted.push(listener);
            }
            if spec.carries_http() {
                self.listeners.push(listener);
            }
        }
    }

    fn proxy_port(&self, snapshot: &Snapshot, port: u16, findings: &mut Findings<'s>) -> u16 {
        match (self.proxy, &self.gateway.body) {
            // The filter knows how Envoy Gateway shifts ports.
            (ProxyKind::EnvoyGateway, _) => port,
            (_, Body::Gateway(_)) => proxy_port(snapshot, self.gateway, self.spec, port, findings),
            _ => target_port(self.services.iter().copied(), self.gateway, port, findings),
        }
    }

    pub(super) fn add_tables(&mut self, snapshot: &'s Snapshot, findings: &mut Findings<'s>) {
        let (expected, spare): (Vec<usize>, Vec<usize>) =
            (0..self.listeners.len()).partition(|position| self.listeners[*position].is_expected);
        let mut proxy_ports = HashMap::new();
        for position in expected.into_iter().chain(spare) {
            let AttachedListener { spec, is_expected, .. } = self.listeners[position];
            let is_shared = |table: &&mut Table<'_>| {
                table.port == spec.port && !spec.is_tls() && !self.listeners[table.listeners[0]].spec.is_tls()
            };
            if let Some(table) = self.tables.iter_mut().chain(&mut self.spare_tables).find(is_shared) {
                table.listeners.push(position);
                continue;
            }
            let table = Table {
                port: spec.port,
                proxy_port: *proxy_ports
                    .entry(spec.port)
                    .or_insert_with(|| self.proxy_port(snapshot, spec.port, findings)),
                service: None,
                listeners: vec![position],
                hosts: BTreeMap::new(),
                groups: BTreeMap::new(),
            };
            if is_expected { &mut self.tables } else { &mut self.spare_tables }.push(table);
        }
    }
}

/// The Gateway's Service is the one that its addresses name, or else the one that Istio made for it.
pub(crate) fn proxy_port<'s>(
    snapshot: &Snapshot,
    gateway: &'s Object,
    spec: &Gateway,
    port: u16,
    findings: &mut Findings<'s>,
) -> u16 {
    let ObjectKey { namespace, name, .. } = &gateway.key;
    let addressed = spec.addresses.iter().filter_map(|address| {
        let mut labels = address.value.split('.');
        let (name, namespace) = (labels.next()?, labels.next().unwrap_or(namespace));
        snapshot.get(&ObjectKey::new(&kinds::SERVICE, namespace, name))
    });
    let labelled = snapshot
        .in_namespace(&kinds::SERVICE, namespace)
        .filter(|service| service.meta.labels.get(GATEWAY_NAME_LABEL) == Some(name));
    let conventional = snapshot.get(&ObjectKey::new(&kinds::SERVICE, namespace, &format!("{name}-istio")));
    target_port(addressed.chain(labelled).chain(conventional), gateway, port, findings)
}

fn target_port<'a, 's>(
    mut services: impl Iterator<Item = &'a Object>,
    gateway: &'s Object,
    port: u16,
    findings: &mut Findings<'s>,
) -> u16 {
    let target = services.find_map(|object| {
        let Body::Service(service) = &object.body else { return None };
        let entry = service
            .ports
            .iter()
            .find(|entry| entry.port == port && entry.protocol.as_deref().is_none_or(|name| name == "TCP"))?;
        Some((object, entry.target_port.as_deref()?))
    });
    target.map_or(port, |(service, target)| {
        target.parse().unwrap_or_else(|_| {
            let message = format!(
                "{} sends port {port} to the named port `{target}`, which is taken to be {port}",
                service.key
            );
            findings.add(
                gateway,
                Field::of("spec.listeners").warning(message).hint("give `targetPort` as a number"),
            );
            port
        })
    })
}
