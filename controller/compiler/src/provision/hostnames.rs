//! Which listeners a TLSPolicy or a DNSPolicy has, and whether their hostnames are theirs to use.

use std::collections::{BTreeMap, HashMap};

use postern_api::ObjectKey;
use postern_api::kinds::Kind;
use postern_shared::hostname;

use super::{NotReady, Provisions};
use crate::attach::find;
use crate::condition::Condition;
use crate::findings::Findings;
use crate::model::gateway_policy::Settings;
use crate::model::targets::Target;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;
use crate::topology::{AttachedListener, Topology};

/// A listener, and the policy that is in force on it.
pub(super) struct Site<'a, 's> {
    pub(super) topology: &'a Topology<'s>,
    pub(super) listener: AttachedListener<'s>,
    pub(super) policy: &'s Object,
    /// This is absent if the policy is invalid.
    pub(super) settings: Option<&'s Settings>,
    /// The policy's target that the listener is under.
    pub(super) target: Target,
}

/// What became of each target of each policy of one kind.
#[derive(Default)]
pub(super) struct Outcomes<'s>(BTreeMap<&'s ObjectKey, BTreeMap<Target, Outcome>>);

#[derive(Default)]
pub(super) struct Outcome {
    /// The objects that are there for it.
    pub(super) provided: Vec<ObjectKey>,
    pub(super) obstacles: Vec<NotReady>,
    /// The policies that have its listeners instead.
    winners: Vec<String>,
}

impl<'s> Outcomes<'s> {
    pub(super) fn of(&mut self, site: &Site<'_, 's>) -> &mut Outcome {
        self.0.entry(&site.policy.key).or_default().entry(site.target.clone()).or_default()
    }

    /// `idle` says why a target has nothing, where nothing else does.
    pub(super) fn conclude(self, provisions: &mut Provisions<'s>, idle: &str) {
        for (policy, by_target) in self.0 {
            let conditions = by_target.into_iter().map(|(target, outcome)| (target, outcome.condition(idle)));
            provisions.targets.insert(policy, conditions.collect());
        }
    }
}

impl Outcome {
    fn condition(mut self, idle: &str) -> Condition {
        let refuted = |reason, message: &str| Condition::new(Condition::ENFORCED, false, reason, message);
        self.provided.dedup();
        self.obstacles.dedup();
        self.winners.dedup();
        match (self.obstacles.first(), self.provided.is_empty()) {
            (Some((reason, _)), _) => refuted(
                reason,
                &Vec::from_iter(self.obstacles.iter().map(|(_, message)| message.as_str())).join("; "),
            ),
            (None, false) => {
                let message = format!("it has {}", crate::some_of(self.provided.iter()));
                Condition::new(Condition::ENFORCED, true, "Enforced", message)
            }
            (None, true) if self.winners.is_empty() => refuted("Unknown", idle),
            (None, true) => refuted(
                "Overridden",
                &format!("its listeners are those of {}", crate::some_of(self.winners.iter())),
            ),
        }
    }
}

/// The listeners that have a policy of these kinds. The most specific has a listener, and among equals the oldest.
/// An older Gateway's come first.
pub(super) fn sites<'a, 's>(
    snapshot: &'s Snapshot,
    kinds: [&'static Kind; 2],
    topologies: &[&'a Topology<'s>],
) -> (Vec<Site<'a, 's>>, Outcomes<'s>) {
    let mut policies = Vec::from_iter(kinds.into_iter().flat_map(|kind| snapshot.of_kind(kind)));
    policies.sort_by_key(|object| object.precedence());
    let (mut by_target, mut outcomes) = (HashMap::<Target, Vec<_>>::new(), Outcomes::default());
    for object in policies.into_iter().filter(|object| !object.meta.deleting) {
        let Body::GatewayPolicy(policy) = &object.body else { continue };
        for (field, target) in snapshot.resolve(&policy.targets, &object.key.namespace) {
            if find(snapshot, field, &target).is_ok() {
                outcomes.0.entry(&object.key).or_default().insert(target.clone(), Outcome::default());
                by_target.entry(target).or_default().push((object, policy.settings.as_ref()));
            }
        }
    }

    let (mut topologies, mut sites) = (topologies.to_vec(), Vec::new());
    topologies.sort_by_key(|topology| topology.gateway.precedence());
    for topology in topologies.into_iter().filter(|_| !by_target.is_empty()) {
        for listener in topology.accepted.iter().filter(|listener| listener.spec.server.is_none()) {
            let (owner, gateway) = (&listener.owner.key, &topology.gateway.key);
            let levels = [(owner, Some(listener.spec.name.clone())), (owner, None), (gateway, None)];
            let levels = levels.map(|(object, section)| Target { object: object.clone(), section });
            let mut rivals = levels.iter().flat_map(|target| {
                by_target.get(target).into_iter().flatten().map(|&(policy, settings)| Site {
                    topology,
                    listener: *listener,
                    policy,
                    settings,
                    target: target.clone(),
                })
            });
            let Some(winner) = rivals.next() else { continue };
            for loser in rivals.filter(|rival| rival.policy.key != winner.policy.key) {
                outcomes.of(&loser).winners.push(winner.policy.key.to_string());
            }
            sites.push(winner);
        }
    }
    (sites, outcomes)
}

impl<'s> Site<'_, 's> {
    pub(super) fn hostname(&self) -> &'s str {
        &self.listener.spec.hostname
    }

    /// What the objects for it are called. It is the name that Kuadrant gives them.
    pub(super) fn object_name(&self) -> String {
        format!("{}-{}", self.listener.owner.key.name, self.listener.spec.name).to_ascii_lowercase()
    }

    pub(super) fn title(&self) -> String {
        format!("the listener `{}` of {}", self.listener.spec.name, self.listener.owner.key)
    }

    /// The Tenant that the listener was made for.
    pub(super) fn made_for(&self, provisions: &Provisions<'s>) -> Option<&'s Object> {
        provisions.wanted.get(&self.listener.owner.key)?.asked_by.first().copied()
    }

    /// The Tenant whose listener it is.
    pub(super) fn tenant(&self, tenants: &Tenants<'s>, provisions: &Provisions<'s>) -> Option<&'s Object> {
        self.made_for(provisions)
            .or_else(|| Some(tenants.claimant_of(&self.listener.owner.key.namespace)?.object))
    }

    /// Whether it is in a ListenerSet that someone other than the Gateway's owner has written.
    pub(super) fn is_a_guest(&self) -> bool {
        self.listener.owner.key.namespace != self.topology.gateway.key.namespace
    }

    /// Anyone can write any hostname in a listener. One that is a Tenant's is used only with that Tenant's consent.
    pub(super) fn check_hostname(
        &self,
        tenants: &Tenants<'s>,
        provisions: &Provisions<'s>,
    ) -> Result<(), NotReady> {
        let refused = |holder: &ObjectKey| {
            ("HostnameRefused", format!("{} of {} belongs to {holder}", self.hostname(), self.title()))
        };
        let own = self.tenant(tenants, provisions);
        if let Some((_, owner)) = tenants.owner_of(self.hostname()) {
            let has_consent = match own {
                Some(own) => own.key == owner.key,
                None => !self.is_a_guest() && self.is_used_by(tenants, owner),
            };
            return if has_consent { Ok(()) } else { Err(refused(&owner.key)) };
        }
        let earlier =
            self.topology.accepted.iter().take_while(|other| !std::ptr::eq(other.spec, self.listener.spec));
        let mut others =
            earlier.filter(|other| other.owner.key.namespace != self.listener.owner.key.namespace);
        match others
            .find(|other| self.is_a_guest() && hostname::covers(self.hostname(), &other.spec.hostname))
        {
            Some(other) => Err(refused(&other.owner.key)),
            None => Ok(()),
        }
    }

    fn is_used_by(&self, tenants: &Tenants<'s>, tenant: &Object) -> bool {
        let names_it = |tenancy: &&crate::tenants::ResolvedTenant<'_>| {
            tenancy.spec.listeners.iter().any(|listener| listener.gateway == self.topology.gateway.key)
        };
        let is_a_member = |namespace| {
            tenants.claimant_of(namespace).is_some_and(|tenancy| tenancy.object.key == tenant.key)
        };
        tenants.get(&tenant.key.name).filter(names_it).is_some()
            || self.topology.paths.iter().any(|path| is_a_member(&path.object.key.namespace))
    }

    /// `check` shows the obstacles that a user must remove. The others pass by themselves.
    pub(super) fn obstruct(
        &self,
        obstacle: NotReady,
        outcomes: &mut Outcomes<'s>,
        findings: &mut Findings<'s>,
    ) {
        findings.add(self.policy, postern_api::Field::of("spec").warning(&obstacle.1));
        outcomes.of(self).obstacles.push(obstacle);
    }
}
