//! The other rules that a request could fall under, if it were changed or read another way.
//!
//! Envoy picks a route again after any filter has edited a header, and does not say which.

use postern_shared::config::{Config, Index, OtherFilter, QUERY_MARK};

use super::matcher::{Fit, PATH, Probe};
use super::tables::VirtualHost;
use super::{Binding, Router};
use crate::engine::host_map::HostMap;
use crate::engine::path;
use crate::engine::request::Request;
use crate::engine::verdict::{Outcome, Refusal};

/// What else in the proxy can take a request to another route.
pub(super) struct Surroundings {
    filters: Vec<OtherFilter>,
    /// By virtual host.
    virtual_services: HostMap<Vec<VirtualService>>,
}

struct VirtualService {
    host: String,
    tests: Vec<String>,
    leads_to_another_tenant: bool,
}

impl Surroundings {
    pub(super) fn load(config: &Config) -> Self {
        let mut virtual_services = HostMap::<Vec<_>>::default();
        for stated in &config.virtual_services {
            for host in &stated.hosts {
                virtual_services.entry(host).push(VirtualService {
                    host: host.clone(),
                    tests: stated.tests.clone(),
                    leads_to_another_tenant: stated.foreign.is_some(),
                });
            }
        }
        Self { filters: config.other_filters.clone(), virtual_services }
    }

    /// The inputs that other filters may change in this request.
    pub(super) fn changes(&self, request: &Request<'_>) -> Vec<&str> {
        let has = |name: &String| match name.strip_prefix(QUERY_MARK) {
            Some(parameter) => request.query_parameter(parameter).is_some(),
            None => request.values(name).next().is_some(),
        };
        let active =
            self.filters.iter().filter(|filter| filter.when.is_empty() || filter.when.iter().any(has));
        active.flat_map(|filter| &filter.changes).map(String::as_str).collect()
    }

    /// Whether a change to these inputs could hand the request to a VirtualService that must not have it.
    /// One that takes over from another VirtualService gets a request that has passed the same checks.
    fn virtual_service_may_take(&self, binding: &Binding<'_>, name: &str, changed: &[&str]) -> bool {
        let rules_host = binding.host.filter(|_| binding.rule.is_some());
        self.virtual_services.covering(name).flatten().any(|service| {
            let matters = match rules_host {
                Some(host) => host.pattern == service.host,
                None => service.leads_to_another_tenant,
            };
            let is_changed = |tested: &String| {
                tested == "*"
                    || changed.contains(&tested.as_str())
                    || (tested.starts_with(QUERY_MARK) && changed.contains(&PATH))
            };
            matters && service.tests.iter().any(is_changed)
        })
    }
}

/// A request, before and after some of its inputs have changed.
#[derive(Clone, Copy)]
struct Change<'a> {
    /// What Envoy picked its route by. Absent if that is not known.
    before: Option<Probe<'a>>,
    after: Probe<'a>,
    inputs: &'a [&'a str],
}

/// What Envoy could pick after a [`Change`].
struct Picks {
    /// Without the rule that it picked before.
    others: Vec<Index>,
    /// That rule is sure to fit still.
    keeps_its_rule: bool,
}

impl Router {
    fn picks(&self, binding: &Binding<'_>, host: &VirtualHost, change: Change<'_>) -> Picks {
        let bound = binding.candidate.filter(|candidate| std::ptr::eq(candidate.host, host));
        let is_affected =
            |entry| self.rules.matcher(entry).is_some_and(|matcher| matcher.tests_any(change.inputs));
        let still_fits = bound.is_some_and(|bound| {
            !is_affected(bound.entry) || self.rules.fit(bound.entry, change.after) == Fit::Yes
        });
        let mut picks = Picks { others: Vec::new(), keeps_its_rule: still_fits };
        let is_by_expectation = bound.is_some_and(|bound| std::ptr::eq(bound.group, &*host.expected));
        let groups = if is_by_expectation { std::slice::from_ref(&host.expected) } else { &host.groups };
        for group in groups {
            let end = match bound {
                Some(bound) if still_fits && std::ptr::eq(bound.group, &**group) => bound.position,
                _ => group.order.len(),
            };
            for entry in group.order.iter().copied().take(end) {
                let fit = if still_fits && !is_affected(entry) {
                    Fit::No
                } else {
                    self.rules.fit(entry, change.after)
                };
                let Some(rule) = self.rule(entry.0).filter(|_| fit != Fit::No) else { continue };
                // Envoy passed over a match that fitted already, so it lacks that one, or tries it later.
                if still_fits && change.before.is_some_and(|before| self.rules.fit(entry, before) == Fit::Yes)
                {
                    continue;
                }
                if bound.is_some_and(|bound| bound.entry.0 == entry.0) {
                    picks.keeps_its_rule |= fit == Fit::Yes;
                } else {
                    picks.others.push(entry.0);
                }
                // Another owner's rule, or one that Envoy may lack, must not hide those behind it.
                let is_sure = match bound.map(|bound| &bound.loaded.rule) {
                    Some(own) if own.route == rule.route => true,
                    Some(own) => own.namespace() == rule.namespace() && !rule.doubtful,
                    None => !rule.doubtful,
                };
                if fit == Fit::Yes && is_sure {
                    break;
                }
            }
        }
        picks
    }

    /// The rules of `host` that other filters could lead the request to, by changing `changed`.
    pub(super) fn picks_of_other_filters(
        &self,
        binding: &Binding<'_>,
        host: &VirtualHost,
        probe: Probe<'_>,
        changed: &[&str],
    ) -> Vec<Index> {
        if !changed.iter().any(|name| host.tests(name)) {
            return Vec::new();
        }
        let change = Change { before: None, after: Probe { unknown: changed, ..probe }, inputs: changed };
        self.picks(binding, host, change).others
    }

    /// Adds those rules to the binding's others.
    pub(super) fn allow_for_other_filters(
        &self,
        binding: &mut Binding<'_>,
        name: &str,
        probe: Probe<'_>,
    ) -> Result<(), Refusal<'_>> {
        let changed = self.surroundings.changes(probe.request);
        if changed.is_empty() {
            return Ok(());
        }
        if self.surroundings.virtual_service_may_take(binding, name, &changed) {
            return Err(Refusal::new(
                Outcome::Closed,
                "another filter could hand the request to a VirtualService",
            ));
        }
        if let Some(host) = binding.host {
            let others = self.picks_of_other_filters(binding, host, probe, &changed);
            binding.others.extend(others);
        }
        Ok(())
    }

    /// Whether a backend could read the request as one that other enforced policies protect.
    pub(in crate::engine) fn escapes_a_rule(
        &self,
        binding: &Binding<'_>,
        probe: Probe<'_>,
        normalizations: &[String],
    ) -> bool {
        let differs = |host: &VirtualHost, path: &[u8]| {
            let change = Change { before: Some(probe), after: Probe { path, ..probe }, inputs: &[PATH] };
            let others = self.picks(binding, host, change).others;
            let mut plans = others.into_iter().filter_map(|rule| self.rules.get(rule)?.enforced_plan);
            plans.any(|plan| Some(plan) != binding.plan)
        };
        let mut hosts = binding.host.iter().chain(&binding.undotted_host);
        hosts.any(|host| normalizations.iter().any(|reading| differs(host, reading.as_bytes())))
            || binding.undotted_host.is_some_and(|host| differs(host, probe.path))
            || self.climbs_into_a_guarded_backend(binding, normalizations)
    }

    /// With a rewrite, or on another host, any path above the rule's prefix may be one that is guarded.
    fn climbs_into_a_guarded_backend(&self, binding: &Binding<'_>, normalizations: &[String]) -> bool {
        let Some(bound) = binding.candidate.filter(|bound| bound.loaded.shares_a_guarded_backend) else {
            return false;
        };
        let Some(matcher) = self.rules.matcher(bound.entry) else { return false };
        normalizations.iter().any(|reading| matcher.rest_of(reading).is_some_and(path::climbs))
    }

    /// Whether the binding depends on nothing but the evidence, the authority and the matches that were tried, and
    /// setting these headers cannot change it.
    pub(in crate::engine) fn is_settled<'h>(
        &self,
        binding: &Binding<'_>,
        mut headers: impl Iterator<Item = &'h str>,
    ) -> bool {
        let Surroundings { filters, virtual_services } = &self.surroundings;
        let is_tested = |header: &str| {
            !virtual_services.is_empty() || binding.host.is_some_and(|host| host.tests(header))
        };
        filters.is_empty()
            && binding.others.is_empty()
            && binding.unknown_metadata.is_none()
            && binding.undotted_host.is_none()
            && !headers.any(is_tested)
    }

    /// Whether `edits` could make Envoy pick another route.
    pub(in crate::engine) fn edits_reroute(
        &self,
        binding: &Binding<'_>,
        name: &str,
        probe: Probe<'_>,
        edits: &[(String, Option<String>)],
    ) -> bool {
        let surroundings = &self.surroundings;
        let is_tested = |input: &str| binding.host.is_some_and(|host| host.tests(input));
        let is_alone = surroundings.filters.is_empty() && surroundings.virtual_services.is_empty();
        if edits.is_empty() || (is_alone && !edits.iter().any(|(header, _)| is_tested(header))) {
            return false;
        }
        let edited = probe.request.edited(edits);
        // An edit can give another filter something to act on.
        let (earlier, mut unknown) = (surroundings.changes(probe.request), surroundings.changes(&edited));
        unknown.retain(|input| !earlier.contains(input));
        let inputs: Vec<&str> =
            edits.iter().map(|(header, _)| header.as_str()).chain(unknown.clone()).collect();
        if surroundings.virtual_service_may_take(binding, name, &inputs) {
            return true;
        }
        let Some(host) = binding.host.filter(|_| inputs.iter().any(|input| is_tested(input))) else {
            return false;
        };
        unknown.extend(earlier);
        let after = Probe { request: &edited, unknown: &unknown, ..probe };
        let picks = self.picks(binding, host, Change { before: Some(probe), after, inputs: &inputs });
        let is_judged = |rule: &Index| binding.rule == Some(*rule) || binding.others.contains(rule);
        !picks.others.iter().all(is_judged) || (binding.candidate.is_some() && !picks.keeps_its_rule)
    }
}
