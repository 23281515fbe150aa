//! Narrows the rules that a request may be on, and chooses whose policies judge it.

use postern_shared::config::Index;
use postern_shared::profile::{Cluster, ProxyProfile};
use postern_shared::service::Service;
use smallvec::SmallVec;

use super::matcher::{Entry, Fit, Probe};
use super::rules::{LoadedRule, Rules};
use super::tables::{Group, VirtualHost};
use super::{Binding, Router};
use crate::engine::context::RequestContext;
use crate::engine::tenants::Tenants;
use crate::engine::verdict::{Outcome, Refusal};

/// A match that Envoy may have picked.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'e> {
    pub(super) host: &'e VirtualHost,
    pub(super) group: &'e Group,
    /// In the group's order.
    pub(super) position: usize,
    pub(super) entry: Entry,
    pub(super) loaded: &'e LoadedRule,
    fit: Fit,
}

impl Candidate<'_> {
    /// Whether Envoy would have picked this one, if it had `later` and so this too.
    fn shadows(&self, later: &Self) -> bool {
        let (first, second) = (&self.loaded.rule, &later.loaded.rule);
        // A control plane can lose either of an HTTPRoute and a GRPCRoute that it gives one name.
        if self.fit != Fit::Yes || !std::ptr::eq(self.group, later.group) || first.grpc != second.grpc {
            return false;
        }
        // A control plane drops a route whole, and can be told to ignore a whole namespace. Nobody borrows
        // the generated name of such a namespace's rule by accident.
        first.route == second.route
            || (!first.doubtful && (first.namespace() == second.namespace() || first.name.is_none()))
    }

    fn leads_to(&self, cluster: Cluster<'_>) -> bool {
        self.loaded.backends.iter().flatten().any(|backend| backend.is(cluster))
    }

    fn has_no_backend(&self) -> bool {
        self.loaded.backends.as_ref().is_some_and(Vec::is_empty)
    }

    /// A route's new backend reaches Envoy a moment before it reaches the config. That is no reason to refuse
    /// requests, if the Service is the route's owner's and has no other guard.
    fn may_have_moved_to(&self, cluster: Cluster<'_>, rules: &Rules) -> bool {
        let rule = &self.loaded.rule;
        Service::of(cluster.host).is_some_and(|service| service.namespace == rule.namespace())
            && !rules.is_guarded_otherwise(cluster.host, rule.plan)
    }
}

/// In Envoy's order, within each group.
#[derive(Default)]
pub(super) struct Candidates<'e>(SmallVec<[Candidate<'e>; 1]>);

impl<'e> Candidates<'e> {
    /// Adds the group's matches that have Envoy's name for the route, and that may fit.
    pub(super) fn add_named(
        &mut self,
        rules: &'e Rules,
        (host, group): (&'e VirtualHost, &'e Group),
        name: &[u8],
        probe: Probe<'_>,
    ) {
        for (position, entry) in group.named(name, rules).iter().copied() {
            let fit = rules.fit(entry, probe);
            if let Some(loaded) = rules.get(entry.0).filter(|_| fit != Fit::No) {
                self.0.push(Candidate { host, group, position, entry, loaded, fit });
            }
        }
    }

    /// For a proxy that names no routes: the expected matches that may fit, up to the first that does.
    pub(super) fn add_first(&mut self, rules: &'e Rules, host: &'e VirtualHost, probe: Probe<'_>) {
        let group = &*host.expected;
        for (position, entry) in group.order.iter().copied().enumerate() {
            let fit = rules.fit(entry, probe);
            if let Some(loaded) = rules.get(entry.0).filter(|_| fit != Fit::No) {
                self.0.push(Candidate { host, group, position, entry, loaded, fit });
            }
            if fit == Fit::Yes {
                break;
            }
        }
    }

    /// Whether nothing is enforced on them, or beside them.
    pub(super) fn are_all_unprotected(&self) -> bool {
        self.0.iter().all(|candidate| !candidate.host.has_enforced_plan)
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// Anyone can name another's backend, so the cluster only rules candidates out.
    pub(super) fn narrow_by_cluster(
        &mut self,
        rules: &Rules,
        profile: &dyn ProxyProfile,
        cluster: Option<&str>,
    ) {
        let Some(name) = cluster else {
            // The request reaches no backend, which fits a rule that has none.
            if self.0.first().is_some_and(Candidate::has_no_backend) {
                self.0.retain(|candidate| candidate.has_no_backend());
            }
            return;
        };
        // A name of the operator's own says nothing of the backend.
        let Some(cluster) = profile.cluster(name) else { return };
        let is_listed = self.0.iter().any(|candidate| candidate.leads_to(cluster));
        self.0.retain(|candidate| match &candidate.loaded.backends {
            None => true,
            Some(_) if is_listed => candidate.leads_to(cluster),
            Some(_) => candidate.may_have_moved_to(cluster, rules),
        });
    }

    /// The first candidate, and the other rules that Envoy may have picked in its place.
    pub(super) fn into_first_and_others(self) -> Option<(Candidate<'e>, Vec<Index>)> {
        let (first, rest) = self.0.split_first()?;
        let (mut others, mut latest) = (Vec::new(), first);
        for candidate in rest {
            // Only these two are asked, so that many namesakes cost no more than their number.
            if !first.shadows(candidate) && !latest.shadows(candidate) {
                others.extend(Some(candidate.entry.0).filter(|rule| *rule != first.entry.0));
                latest = candidate;
            }
        }
        Some((*first, others))
    }
}

impl Router {
    /// Where a request may be on several rules, finds one whose policies include those of all the others.
    pub(in crate::engine) fn choose_strictest(
        &self,
        context: &RequestContext<'_>,
        binding: &mut Binding<'_>,
        tenants: &Tenants,
    ) -> Result<(), Refusal<'_>> {
        if binding.others.is_empty() {
            return Ok(());
        }
        let possible = || binding.rule.iter().chain(&binding.others).copied();
        let checks = |rule: Index| self.rules.checks_of(rule);
        let mut strictest = binding.rule;
        for rule in binding.others.iter().copied() {
            if strictest.is_some_and(|strictest| !checks(strictest).includes(checks(rule))) {
                strictest = Some(rule);
            }
        }
        let plan = strictest.map_or(binding.plan, |rule| self.rule(rule).and_then(|rule| rule.plan));
        let (chosen, home) = (self.rules.checks(plan), strictest.and_then(|rule| self.rule(rule)));
        let stands_for = |rule: Index| {
            if home.zip(self.rule(rule)).is_some_and(|(home, other)| home.namespace() == other.namespace()) {
                return chosen.includes(checks(rule));
            }
            // One owner's policies must not see, or vouch for, a request on another's route.
            let tenant = strictest.and_then(|rule| tenants.of_rule(rule).tenant);
            chosen == checks(rule) && chosen.isolation.is_empty() && tenant == tenants.of_rule(rule).tenant
        };
        context.note("route", || {
            let rules = possible().filter_map(|rule| self.rule(rule));
            let names: Vec<String> =
                rules.map(|rule| format!("{} (rule {})", rule.route, rule.index + 1)).collect();
            format!("Envoy may forward the request by any of {}", names.join(", "))
        });
        if !possible().all(stands_for) {
            return Err(Refusal::new(
                Outcome::Closed,
                "the request may be on any of several rules, whose policies differ",
            ));
        }
        (binding.rule, binding.plan) = (strictest, plan);
        Ok(())
    }
}
