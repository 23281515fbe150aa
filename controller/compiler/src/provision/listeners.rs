//! One ListenerSet for each Tenant and Gateway. It is in the Gateway's namespace, where the tenant cannot edit it.

use std::collections::BTreeMap;

use postern_api::kinds::{self, Kind};
use postern_api::{Field, ObjectKey, Origin};
use postern_shared::hostname;
use serde_json::{Value as Json, json};

use super::{NotReady, Provision, Provisions, namespace_selector};
use crate::condition::{Condition, not_installed};
use crate::findings::{Findings, some_of};
use crate::model::tenant::Listener;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::tenants::{ResolvedTenant, Tenants};
use crate::topology::admits_sets_from;

/// The sets that the controller would make, each with its Tenant.
pub fn listener_sets(snapshot: &Snapshot) -> Vec<(ObjectKey, Object)> {
    let (mut provisions, findings) = (Provisions::default(), &mut Findings::default());
    provide(snapshot, &Tenants::new(snapshot, findings), &mut provisions, findings);
    let sets = provisions.wanted.into_iter().filter_map(|(key, set)| {
        Some((
            set.asked_by.first()?.key.clone(),
            Object::read(key.kind, &set.manifest, Origin::Cluster).ok()?,
        ))
    });
    sets.collect()
}

/// After the topologies, whose findings say which listeners clash.
pub(super) fn provide<'s>(
    snapshot: &'s Snapshot,
    tenants: &Tenants<'s>,
    provisions: &mut Provisions<'s>,
    findings: &mut Findings<'s>,
) {
    let mut listening: Vec<_> = tenants.all().filter(|tenancy| !tenancy.spec.listeners.is_empty()).collect();
    listening.sort_by_key(|tenancy| tenancy.object.precedence());
    for tenancy in listening {
        let (mut by_gateway, mut obstacles) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for listener in &tenancy.spec.listeners {
            match tenants.owner_of(&listener.hostname).filter(|(_, owner)| owner.key != tenancy.object.key) {
                Some((_, owner)) => {
                    obstacles.push(("Conflicted", format!("{} belongs to {}", listener.hostname, owner.key)))
                }
                None => by_gateway.entry(&listener.gateway).or_default().push(listener),
            }
        }
        let mut names = Vec::new();
        for (gateway, listeners) in by_gateway {
            match provide_set(snapshot, tenancy, gateway, &listeners, provisions) {
                Err(obstacle) => obstacles.push(obstacle),
                Ok(set) => names.push(set),
            }
        }
        for (_, message) in &obstacles {
            findings.add(tenancy.object, Field::of("spec.listeners").warning(message));
        }
        obstacles.extend(
            names.iter().flat_map(|set| findings.of(set)).map(|clash| ("Conflicted", clash.message.clone())),
        );
        let success = format!("its routes can name {} in their parentRefs", some_of(names.iter()));
        provisions.conclude(tenancy.object, Condition::LISTENERS_READY, &obstacles, success);
    }
}

/// A set that the Gateway will not take yet is made all the same, so that it works as soon as it does.
fn provide_set<'s>(
    snapshot: &Snapshot,
    tenancy: &ResolvedTenant<'s>,
    gateway: &ObjectKey,
    listeners: &[&Listener],
    provisions: &mut Provisions<'s>,
) -> Result<ObjectKey, NotReady> {
    let is_installed = |kind: &&Kind| !snapshot.missing_kinds.contains(kind);
    let kind = [&kinds::LISTENER_SET, &kinds::X_LISTENER_SET].into_iter().find(is_installed);
    let kind = kind.ok_or_else(|| ("MissingDependency", not_installed(&kinds::LISTENER_SET)))?;
    let Some(parent @ Object { body: Body::Gateway(spec), .. }) = snapshot.get(gateway) else {
        return Err(("GatewayNotFound", format!("{gateway} was not found")));
    };
    let key =
        ObjectKey::fitted(kind, &gateway.namespace, format!("{}-{}", gateway.name, tenancy.object.key.name));
    let listeners: Vec<_> = listeners.iter().map(|listener| entry(listener, tenancy)).collect();
    let set = json!({"parentRef": {"group": gateway.kind.group, "kind": gateway.kind.name, "name": gateway.name}, "listeners": listeners});
    let provision = Provision::new(
        &key,
        Condition::LISTENERS_READY,
        vec![tenancy.object],
        &tenancy.spec.annotations,
        set,
    );
    provisions.add(snapshot, key.clone(), provision)?;
    if !admits_sets_from(snapshot, parent, spec, &gateway.namespace) {
        return Err((
            "NotAllowed",
            format!(
                "{gateway} does not allow ListenerSets; set its spec.allowedListeners.namespaces.from to Same"
            ),
        ));
    }
    if snapshot.class_of(spec).is_some_and(|class| class.lacks_listener_sets) {
        return Err((
            "Unsupported",
            format!("the supportedFeatures of GatewayClass {} lack ListenerSet", spec.gateway_class_name),
        ));
    }
    Ok(key)
}

/// Spells out every default, so that what is stored equals what is sent.
fn entry(listener: &Listener, tenancy: &ResolvedTenant<'_>) -> Json {
    let mut entry = json!({
        "name": listener.name,
        "port": listener.port,
        "protocol": if listener.certificates.is_empty() { "HTTP" } else { "HTTPS" },
        "allowedRoutes": {"namespaces": {"from": "Selector", "selector": namespace_selector(tenancy.members.iter().copied())}},
    });
    if listener.hostname != hostname::ANY {
        entry["hostname"] = json!(listener.hostname);
    }
    if !listener.certificates.is_empty() {
        let references = listener.certificates.iter().map(|secret| {
            json!({"group": "", "kind": "Secret", "name": secret.name, "namespace": secret.namespace.as_ref().unwrap_or(&listener.gateway.namespace)})
        });
        entry["tls"] = json!({"mode": "Terminate", "certificateRefs": references.collect::<Vec<_>>()});
    }
    entry
}
