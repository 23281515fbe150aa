//! Which tenant a namespace, a rule, a hostname or a backend belongs to.

use std::collections::HashMap;

use postern_shared::config::{Config, Foreign, Index, Rule, Tenant, VirtualService};
use postern_shared::profile::{self, ProxyProfile, RouteOrigin};
use postern_shared::service::Service;
use siphasher::sip::SipHasher13;

use super::context::RequestContext;
use super::host_map::HostMap;
use super::policy_names::{NO_NAME, PolicyName};
use super::verdict::{Outcome, Refusal, UNKNOWN_ROUTE};

const FOREIGN_BACKEND: &str = "the route leads to another tenant's backend";

pub(super) struct Tenants {
    profile: &'static dyn ProxyProfile,
    /// Each has the title that refusals give it, which no policy can be called.
    declared: Vec<(Tenant, PolicyName)>,
    /// A namespace's position in `declared`. Any other namespace is a tenant of its own, with no name.
    members: HashMap<String, usize>,
    hostnames: HostMap<usize>,
    of_rules: Vec<Owner>,
    of_policies: Vec<Owner>,
    /// By `namespace/name`.
    virtual_services: HashMap<String, VirtualService>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Owner {
    /// Its position among the declared tenants.
    pub(super) tenant: Option<usize>,
    /// Stands for the tenant, declared or not, in every config.
    pub(super) tag: u64,
}

/// Where a request is going. A route that the config lacks has no rule, and is nobody's.
#[derive(Clone, Copy, Default)]
pub(super) struct Target<'e> {
    pub(super) rule: Option<&'e Rule>,
    pub(super) owner: Owner,
}

impl Tenants {
    pub(super) fn load(config: &Config) -> Self {
        let (mut members, mut hostnames) = (HashMap::new(), HostMap::default());
        for (position, tenant) in config.tenants.iter().enumerate() {
            members.extend(tenant.namespaces.iter().map(|name| (name.clone(), position)));
            for pattern in &tenant.hostnames {
                hostnames.insert(pattern.clone(), position);
            }
        }
        let declared: Vec<_> = config
            .tenants
            .iter()
            .map(|tenant| (tenant.clone(), PolicyName(format!("Tenant {}", tenant.name))))
            .collect();
        let owner = |path: &String| {
            let namespace = path.split_once('/').map_or("", |(namespace, _)| namespace);
            let tenant = members.get(namespace).copied();
            let name =
                tenant.and_then(|position| declared.get(position)).map_or(namespace, |(_, title)| title);
            Owner { tenant, tag: SipHasher13::new().hash(name.as_bytes()) }
        };
        Self {
            profile: profile::of(config),
            of_rules: config.rules.iter().map(|rule| owner(&rule.route)).collect(),
            of_policies: config.policies.iter().map(owner).collect(),
            virtual_services: config
                .virtual_services
                .iter()
                .map(|service| (service.name.clone(), service.clone()))
                .collect(),
            declared,
            members,
            hostnames,
        }
    }

    pub(super) fn of_rule(&self, rule: Index) -> Owner {
        self.of_rules.get(rule as usize).copied().unwrap_or_default()
    }

    pub(super) fn of_policy(&self, policy: Index) -> Owner {
        self.of_policies.get(policy as usize).copied().unwrap_or_default()
    }

    pub(super) fn of_namespace(&self, namespace: &str) -> Option<&Tenant> {
        self.get(self.members.get(namespace).copied())
    }

    pub(super) fn get(&self, position: Option<usize>) -> Option<&Tenant> {
        self.declared.get(position?).map(|(tenant, _)| tenant)
    }

    pub(super) fn title(&self, position: usize) -> &PolicyName {
        self.declared.get(position).map_or(&NO_NAME, |(_, title)| title)
    }

    /// Refuses a route that takes another tenant's hostname, or leads into another tenant's backend.
    pub(super) fn check_target(
        &self,
        context: &RequestContext<'_>,
        name: &str,
        target: Target<'_>,
    ) -> Result<(), Refusal<'_>> {
        self.check_hostname(context, name, target)?;
        if target.rule.is_some_and(|rule| rule.foreign_backend) {
            return Err(Refusal::new(Outcome::Isolated, FOREIGN_BACKEND));
        }
        Ok(())
    }

    /// Does the same for a route that has no rule, by its metadata and the cluster that Envoy chose.
    pub(super) fn check_unknown_backend(
        &self,
        context: &RequestContext<'_>,
        metadata: &str,
    ) -> Result<(), Refusal<'_>> {
        let origin = self.profile.route_origin(metadata);
        let listed = match origin {
            Some(RouteOrigin::VirtualService { namespace, name }) => [name, "*"]
                .into_iter()
                .find_map(|name| self.virtual_services.get(&format!("{namespace}/{name}"))),
            _ => None,
        };
        if listed.is_some_and(|listed| listed.foreign == Some(Foreign::Mirror)) {
            return Err(Refusal::new(Outcome::Isolated, FOREIGN_BACKEND));
        }
        if self.members.is_empty() {
            return Ok(());
        }
        let cluster = context.cluster().unwrap_or_default();
        let Some(service) = self.profile.cluster(cluster).and_then(|cluster| Service::of(cluster.host))
        else {
            return Ok(());
        };
        let Some(owner) = self.members.get(service.namespace).copied() else { return Ok(()) };
        let Some(RouteOrigin::VirtualService { namespace, .. }) = origin else {
            // The route may well be the tenant's own, so the client is told to try again.
            return Err(Refusal::new(Outcome::Closed, UNKNOWN_ROUTE).by(self.title(owner), None));
        };
        let is_allowed = self
            .of_namespace(namespace)
            .zip(self.get(Some(owner)))
            .is_some_and(|(user, owner)| user.name == owner.name || owner.allow_from.contains(&user.name));
        let is_granted = listed.is_some_and(|listed| {
            listed.granted.contains(&format!("{}.{}", service.name, service.namespace))
        });
        if is_allowed || is_granted {
            return Ok(());
        }
        Err(Refusal::new(Outcome::Isolated, FOREIGN_BACKEND).by(self.title(owner), None))
    }

    /// Refuses a request for one tenant's hostname that is on another's route, or on an unknown one.
    fn check_hostname(
        &self,
        context: &RequestContext<'_>,
        name: &str,
        target: Target<'_>,
    ) -> Result<(), Refusal<'_>> {
        if self.hostnames.is_empty() {
            return Ok(());
        }
        // Envoy gives a name that ends in a dot to a wider route, and DNS gives it to the same gateway.
        match self.hostnames.find(name.trim_end_matches('.')) {
            Some(owner) if target.owner.tenant != Some(*owner) => {
                let title = self.title(*owner);
                context.note("route", || format!("{name} belongs to {title}, and the route does not"));
                Err(Refusal::new(Outcome::Isolated, "the hostname belongs to another tenant than the route")
                    .by(title, None))
            }
            _ => Ok(()),
        }
    }
}
