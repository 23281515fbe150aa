//! Finds the routes that lead into another tenant's backend without its consent.
//!
//! Istio asks for a ReferenceGrant only where a route names a Service in another namespace. A `Hostname`
//! backend, an ExternalName Service and a VirtualService get there without one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use postern_api::{Field, ObjectKey, kinds};
use postern_shared::config::Foreign;
use postern_shared::service::{Service, without_cluster_domain};

use crate::context::Context;
use crate::findings::Findings;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::surroundings::{self, Reach};
use crate::topology::{AttachedRule, Topology};

/// ExternalName Services can name each other in a circle.
const MAX_ALIASES: usize = 8;

/// `host`, and what it stands for if it is an ExternalName Service, and so on.
pub(super) fn aliases(snapshot: &Snapshot, host: String) -> Vec<String> {
    let target_of = |host: &String| {
        let Service { name, namespace } = Service::of(host)?;
        let Body::Service(service) = &snapshot.get(&ObjectKey::new(&kinds::SERVICE, namespace, name))?.body
        else {
            return None;
        };
        let target = service.external_name.as_ref()?.to_ascii_lowercase();
        Some(without_cluster_domain(target.trim_end_matches('.')).to_owned())
    };
    std::iter::successors(Some(host), target_of).take(MAX_ALIASES).collect()
}

/// Whether a ReferenceGrant lets `user` refer to `service`.
pub fn is_granted(snapshot: &Snapshot, user: &ObjectKey, service: Service<'_>) -> bool {
    let mut grants = snapshot.in_namespace(&kinds::REFERENCE_GRANT, service.namespace);
    grants
        .any(|reference| matches!(&reference.body, Body::ReferenceGrant(grant) if grant.grants_service(user, service.name)))
}

/// What it takes for a route to reach a host.
enum Access {
    /// The host is the route's own tenant's, nobody's, or that of a tenant that allows the route's.
    Free,
    /// By a ReferenceGrant. These are `name.namespace` of the Services on the way.
    Granted(Vec<String>),
    /// This has what to tell the route's owner.
    Refused(String),
}

fn access(context: &Context<'_>, user: &ObjectKey, host: String) -> Access {
    let tenants = &context.tenants;
    let (mut granted, mut granting_tenant) = (Vec::new(), None);
    for host in aliases(context.snapshot, host) {
        let Some(service) = Service::of(&host) else { continue };
        let Some(owner) = tenants.claimant_of(service.namespace) else { continue };
        let is_allowed = tenants.are_together(&user.namespace, service.namespace)
            || tenants
                .of_namespace(&user.namespace)
                .is_some_and(|own| owner.spec.allow_from.contains(&own.object.key.name));
        if is_allowed {
            continue;
        }
        // A tenant that grants an alias of its own has agreed to where that leads.
        if granting_tenant != Some(&owner.object.key) && !is_granted(context.snapshot, user, service) {
            return Access::Refused(format!(
                "the Service {}/{} of {}",
                service.namespace, service.name, owner.object.key
            ));
        }
        granting_tenant = Some(&owner.object.key);
        granted.push(format!("{}.{}", service.name, service.namespace));
    }
    if granted.is_empty() { Access::Free } else { Access::Granted(granted) }
}

/// What a VirtualService does with other tenants' Services.
#[derive(Default)]
pub(super) struct Usage {
    pub(super) foreign: Option<Foreign>,
    pub(super) granted: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct ForeignBackends<'s> {
    /// Each rule that is refused: the object that lacks consent, the rule's route, and its position.
    rules: HashSet<(&'s ObjectKey, &'s ObjectKey, usize)>,
    pub(super) virtual_services: HashMap<&'s ObjectKey, Usage>,
    /// What each such route or VirtualService is told.
    pub(super) messages: BTreeMap<&'s ObjectKey, String>,
}

impl<'s> ForeignBackends<'s> {
    pub(super) fn find(context: &Context<'s>, topology: &Topology<'s>, findings: &mut Findings<'s>) -> Self {
        let mut found = Self::default();
        if context.tenants.all().next().is_none() {
            return found;
        }
        for path in &topology.paths {
            let (key, rule) = (&path.object.key, path.rule());
            let hosts =
                rule.backends.iter().chain(rule.mirrors()).filter_map(|backend| backend.host(&key.namespace));
            // A delegate's route is written by one owner, and published by another.
            let users = || [key].into_iter().chain(path.root.map(|root| &root.object.key));
            for (host, user) in hosts.flat_map(|host| users().map(move |user| (host.clone(), user))) {
                if let Access::Refused(service) = access(context, user, host) {
                    found.rules.insert((user, key, path.index));
                    let message = format!("this rule answers 403, because it leads to {service}");
                    match path.root.filter(|_| user != key) {
                        Some(root) => found.tell(
                            root.object,
                            Field::of("spec.http").index(root.index),
                            &message,
                            findings,
                        ),
                        None => found.tell(path.object, path.field(), &message, findings),
                    }
                }
            }
        }
        for reach in surroundings::virtual_services_on(context.snapshot, topology) {
            found.add_virtual_service(context, &reach, &topology.gateway.key, findings);
        }
        found
    }

    fn add_virtual_service(
        &mut self,
        context: &Context<'s>,
        reach: &Reach<'s>,
        gateway: &ObjectKey,
        findings: &mut Findings<'s>,
    ) {
        let mut usage = Usage::default();
        for (writer, route) in &reach.routes {
            let destinations =
                route.destinations.iter().map(|destination| (Foreign::Destination, destination));
            for (how, destination) in
                destinations.chain(route.mirrors.iter().map(|mirror| (Foreign::Mirror, mirror)))
            {
                let host = destination.host.to_ascii_lowercase();
                let host =
                    if host.contains('.') { host } else { format!("{host}.{}.svc", writer.key.namespace) };
                let service =
                    match access(context, &reach.object.key, without_cluster_domain(&host).to_owned()) {
                        Access::Free => continue,
                        Access::Granted(services) => {
                            usage.granted.extend(services);
                            continue;
                        }
                        Access::Refused(service) => service,
                    };
                if usage.foreign != Some(Foreign::Mirror) {
                    usage.foreign = Some(how);
                }
                let message = match how {
                    Foreign::Destination => {
                        format!("on {gateway}, the requests that this sends to {service} get 403")
                    }
                    Foreign::Mirror => {
                        format!("on {gateway}, all its routes answer 403, because it mirrors to {service}")
                    }
                };
                let is_own = writer.key == reach.object.key;
                let field = if is_own { destination.field.clone() } else { Field::of("spec.http") };
                if reach.is_likely && !reach.is_attached {
                    self.tell(reach.object, field, &message, findings);
                }
            }
        }
        self.virtual_services.insert(&reach.object.key, usage);
    }

    fn tell(&mut self, object: &'s Object, field: Field, message: &str, findings: &mut Findings<'s>) {
        let hint = format!(
            "that tenant can consent with `allowFrom`, or with a ReferenceGrant from {}s in {}",
            object.key.kind.name, object.key.namespace
        );
        let problem = field.warning(message).hint(hint);
        self.messages.entry(&object.key).or_insert_with(|| problem.to_string());
        findings.add(object, problem);
    }

    pub(super) fn has_rule(&self, path: &AttachedRule<'_>) -> bool {
        let mut users = [path.object].into_iter().chain(path.root.map(|root| root.object));
        users.any(|user| self.rules.contains(&(&user.key, &path.object.key, path.index)))
    }
}
