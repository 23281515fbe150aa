//! Binds a request to the rule that Envoy picked, on what Envoy says of its route.
//!
//! | Evidence | Shows | Does not show |
//! |---|---|---|
//! | Metadata | The listener and the routes' hostname, or the VirtualService | Whose route it is |
//! | Name | Which rules of that group it can be | Anything more, since anyone can choose a name |
//! | Cluster | Which of those it cannot be | Whose route it is, since anyone can name a backend |
//!
//! The request must also fit the rule's match. The port and the server name are the client's to choose, so
//! they serve only where a route has no metadata, or to choose among the listeners that have one route.
//!
//! `by_object` has VirtualServices and Envoy Gateway's routes, and `waypoint` has waypoints'.

mod by_object;
mod candidates;
mod matcher;
mod reroute;
mod rules;
mod tables;
mod waypoint;

pub(super) use matcher::{Matching, Probe, TriedMatches, has_prefix};

use std::collections::HashSet;

use postern_shared::config::{Config, Index, ProxyKind, ProxyProtocol, Rule, UnknownRoutes};
use postern_shared::profile::{self, ProxyProfile, RouteOrigin};

use super::context::RequestContext;
use super::host::{EnvoyRoute, Fact};
use super::load::LoadError;
use super::verdict::{Outcome, Refusal, UNKNOWN_ROUTE};
use candidates::{Candidate, Candidates};
use reroute::Surroundings;
use rules::Rules;
use tables::{Table, Tables, VirtualHost};

const UNKNOWN_LISTENER: &str = "the request came in on a port or server name that is no known listener's";

pub(super) struct Router {
    pub(super) profile: &'static dyn ProxyProfile,
    proxy: ProxyKind,
    proxy_protocol: ProxyProtocol,
    rules: Rules,
    tables: Tables,
    surroundings: Surroundings,
    /// What routes' metadata calls the listeners of other Gateways on the same pods.
    neighbours: HashSet<String>,
    gateway_plan: Option<Index>,
    unknown_routes: UnknownRoutes,
    ignore_names: bool,
    has_tenants: bool,
}

pub(super) enum Bound<'e> {
    Route(Binding<'e>),
    NoRoute,
    /// The route is another Gateway's, whose own filter judges it.
    Neighbour,
}

/// Where a request goes, as far as the config knows.
#[derive(Default)]
pub(super) struct Binding<'e> {
    /// Absent for a route that the config lacks.
    pub(super) rule: Option<Index>,
    pub(super) plan: Option<Index>,
    /// The other rules that Envoy may have picked, or may yet pick.
    pub(super) others: Vec<Index>,
    /// The metadata of a route that the control plane made, and that the config lacks.
    pub(super) unknown_metadata: Option<String>,
    pub(super) unverified_clients: bool,
    candidate: Option<Candidate<'e>>,
    host: Option<&'e VirtualHost>,
    /// The host that a backend may take the request for, if the name ends in a dot.
    undotted_host: Option<&'e VirtualHost>,
}

impl<'e> Binding<'e> {
    /// Says whether there was a candidate.
    fn take(&mut self, candidates: Candidates<'e>) -> bool {
        let Some((candidate, others)) = candidates.into_first_and_others() else { return false };
        (self.rule, self.plan) = (Some(candidate.entry.0), candidate.loaded.rule.plan);
        (self.candidate, self.host, self.others) = (Some(candidate), Some(candidate.host), others);
        true
    }

    /// Whether another reading of the request could fall under any enforced policy.
    pub(super) fn is_near_enforced_rules(&self) -> bool {
        self.host.iter().chain(&self.undotted_host).any(|host| host.has_enforced_plan)
            || self.candidate.is_some_and(|candidate| candidate.loaded.shares_a_guarded_backend)
    }
}

/// What the evidence leaves possible.
#[derive(Default)]
struct Finding<'e> {
    table: Option<&'e Table>,
    /// The plan of the listener that the metadata proves.
    listener_plan: Option<Option<Index>>,
    unverified_clients: bool,
    /// The route is of a VirtualService that has a guarded rule.
    is_guarded: bool,
    candidates: Candidates<'e>,
}

impl Router {
    /// Takes the rules and the tables out of `config`.
    pub(super) fn load(config: &mut Config) -> Result<Self, LoadError> {
        let profile = profile::of(config);
        let rules = Rules::load(config, profile)?;
        Ok(Self {
            profile,
            proxy: config.proxy,
            proxy_protocol: config.proxy_protocol,
            tables: Tables::load(std::mem::take(&mut config.tables), &rules, profile),
            rules,
            surroundings: Surroundings::load(config),
            neighbours: config.neighbours.iter().flat_map(|id| profile.listener_names(id)).collect(),
            gateway_plan: config.plan,
            unknown_routes: config.unknown_routes,
            ignore_names: config.ignore_route_names,
            has_tenants: !config.tenants.is_empty(),
        })
    }

    /// The rule without its matches and backends.
    pub(super) fn rule(&self, index: Index) -> Option<&Rule> {
        self.rules.get(index).map(|loaded| &loaded.rule)
    }

    /// `name` is the host in lower case, without its port.
    pub(super) fn bind(
        &self,
        context: &RequestContext<'_>,
        name: &str,
        probe: Probe<'_>,
    ) -> Result<Bound<'_>, Refusal<'_>> {
        let route_name = match context.route() {
            _ if self.proxy == ProxyKind::Waypoint => return self.bind_on_waypoint(context, name, probe),
            EnvoyRoute::Missing => return self.bind_unrouted(self.tables.all.iter(), name, probe),
            EnvoyRoute::Named(route_name) if !self.ignore_names => Some(route_name.as_slice()),
            EnvoyRoute::Named(_) | EnvoyRoute::Unnamed => None,
        };
        let proven = route_name.and_then(|name| self.profile.read_route_name(str::from_utf8(name).ok()?));
        let needs_evidence = route_name.is_some() && proven.is_none();
        let metadata = needs_evidence.then(|| context.route_metadata()).flatten();
        let origin = metadata.and_then(|metadata| self.profile.route_origin(metadata));

        let mut finding = match (origin, route_name) {
            _ if let Some(proven) = proven => self.by_proven_name(context, proven, name, probe),
            (Some(RouteOrigin::Group { listener, hostname }), Some(route_name))
                if self.tables.knows_listeners() =>
            {
                let finding = self.in_group(listener, hostname, route_name, probe);
                if finding.table.is_none() && self.neighbours.contains(listener) {
                    return Ok(Bound::Neighbour);
                }
                finding
            }
            (Some(RouteOrigin::VirtualService { namespace, name: object }), Some(route_name)) => {
                match self.tables.of_virtual_service(namespace, object) {
                    Some(places) => self.in_virtual_service(context, places, (name, route_name), probe),
                    None => self.by_connection(context),
                }
            }
            _ => self.by_expectation(context, name, route_name, probe),
        };
        if needs_evidence && self.cluster_matters(&finding.candidates) {
            finding.candidates.narrow_by_cluster(&self.rules, self.profile, context.cluster());
        }

        let mut binding = Binding { unverified_clients: finding.unverified_clients, ..Binding::default() };
        if !binding.take(std::mem::take(&mut finding.candidates)) {
            let is_a_virtual_service = matches!(origin, Some(RouteOrigin::VirtualService { .. }));
            binding.plan = self.plan_of_unknown_route(&finding, name, is_a_virtual_service)?;
            binding.host = finding.table.and_then(|table| table.hosts.find(name)).map(AsRef::as_ref);
            binding.unknown_metadata = metadata.map(str::to_owned);
        }
        if let Some((undotted, table)) = name.strip_suffix('.').zip(finding.table) {
            let is_another = |host: &&VirtualHost| binding.host.is_none_or(|own| !std::ptr::eq(own, *host));
            binding.undotted_host = table.hosts.find(undotted).map(AsRef::as_ref).filter(is_another);
        }
        self.allow_for_other_filters(&mut binding, name, probe)?;
        Ok(Bound::Route(binding))
    }

    /// The rule that Envoy is expected to pick for another request on the same connection.
    pub(super) fn expected_rule(
        &self,
        context: &RequestContext<'_>,
        name: &str,
        probe: Probe<'_>,
    ) -> Option<Index> {
        let (first, _) =
            self.by_expectation(context, name, None, probe).candidates.into_first_and_others()?;
        Some(first.entry.0)
    }

    /// The matches that Envoy is expected to have for the request's host.
    pub(super) fn expected_matches<'a>(
        &'a self,
        context: &RequestContext<'_>,
        name: &str,
        binding: Option<&Binding<'a>>,
    ) -> &'a [(Index, Index)] {
        let host = binding.and_then(|binding| binding.host);
        host.or_else(|| self.by_connection(context).table?.expected_host(name))
            .map_or(&[], |host| &host.expected.order)
    }

    fn in_group(&self, listener: &str, hostname: &str, route_name: &[u8], probe: Probe<'_>) -> Finding<'_> {
        let mut finding = Finding::default();
        let listeners = self.tables.listeners_called(listener);
        for listener in listeners {
            let table = self.tables.all.get(listener.table);
            finding.table = finding.table.or(table);
            finding.unverified_clients |= table.is_none_or(|table| table.unverified_clients);
            if let Some((host, group)) = listener.groups.get(hostname) {
                finding.candidates.add_named(&self.rules, (host, group), route_name, probe);
            }
        }
        match listeners {
            [] => finding.unverified_clients = true,
            [only] => finding.listener_plan = Some(only.plan),
            _ => {}
        }
        finding
    }

    fn by_connection(&self, context: &RequestContext<'_>) -> Finding<'_> {
        let server_name = || {
            let bytes = context.fact(Fact::ServerName).unwrap_or_default();
            String::from_utf8_lossy(bytes).to_ascii_lowercase()
        };
        let table = context.port().and_then(|port| self.tables.expected(port, server_name));
        Finding {
            table,
            unverified_clients: table.is_none_or(|table| table.unverified_clients),
            ..Finding::default()
        }
    }

    fn by_expectation(
        &self,
        context: &RequestContext<'_>,
        name: &str,
        route_name: Option<&[u8]>,
        probe: Probe<'_>,
    ) -> Finding<'_> {
        let mut finding = self.by_connection(context);
        match (finding.table.and_then(|table| table.expected_host(name)), route_name) {
            (Some(host), Some(route_name)) => {
                finding.candidates.add_named(&self.rules, (host, &host.expected), route_name, probe);
            }
            (Some(host), None) => finding.candidates.add_first(&self.rules, host, probe),
            (None, _) => {}
        }
        if let (Some(expected), Some(route_name), 0) = (finding.table, route_name, finding.candidates.count())
        {
            // Envoy may lack the expected listener or host, or have one that is not expected.
            for table in self.tables.all.iter().filter(|table| table.port == expected.port) {
                finding.unverified_clients |= table.unverified_clients;
                for host in table.hosts.covering(name) {
                    for group in &host.groups {
                        finding.candidates.add_named(&self.rules, (host, group), route_name, probe);
                    }
                }
            }
        }
        finding
    }

    /// Asking for the cluster costs a host call, which a route with nothing to protect is spared.
    fn cluster_matters(&self, candidates: &Candidates<'_>) -> bool {
        match candidates.count() {
            0 => false,
            1 => {
                self.has_tenants
                    || self.unknown_routes == UnknownRoutes::Deny
                    || !candidates.are_all_unprotected()
            }
            _ => true,
        }
    }

    /// A route that fits no rule may be on any listener, so it is judged by what every table says of its host.
    fn plan_of_unknown_route(
        &self,
        finding: &Finding<'_>,
        name: &str,
        is_a_virtual_service: bool,
    ) -> Result<Option<Index>, Refusal<'_>> {
        let undotted = name.trim_end_matches('.');
        let expected_plan = || finding.table.and_then(|table| table.listeners.find(undotted)).copied();
        let plan = finding.listener_plan.or_else(expected_plan).unwrap_or(self.gateway_plan);

        // Unless the metadata says otherwise, Envoy may have fallen back to a wider host's routes.
        let width = if is_a_virtual_service || finding.listener_plan.is_some() { 1 } else { usize::MAX };
        let has_guarded_rule = |table: &Table| {
            let mut hosts =
                [name, undotted].into_iter().flat_map(|name| table.hosts.covering(name).take(width));
            hosts.any(|host| host.guards_access)
        };
        let has_stricter_listener = |table: &Table| {
            let mut plans = table.listeners.covering(undotted).take(1);
            plans.any(|other| !self.rules.checks(plan).includes_guards_of(self.rules.checks(*other)))
        };
        let is_guarded = |table: &Table| {
            has_guarded_rule(table) || (finding.listener_plan.is_none() && has_stricter_listener(table))
        };
        let refuses = match self.unknown_routes {
            UnknownRoutes::Deny => true,
            UnknownRoutes::Inherit => false,
            UnknownRoutes::Auto => finding.is_guarded || self.tables.all.iter().any(is_guarded),
        };
        if refuses {
            let reason = if finding.table.is_some() { UNKNOWN_ROUTE } else { UNKNOWN_LISTENER };
            return Err(Refusal::new(Outcome::Closed, reason));
        }
        Ok(plan)
    }

    /// Another filter may yet give the request a route. `tables` are all that it may be on.
    fn bind_unrouted<'e>(
        &'e self,
        tables: impl Iterator<Item = &'e Table>,
        name: &str,
        probe: Probe<'_>,
    ) -> Result<Bound<'e>, Refusal<'e>> {
        let changed = self.surroundings.changes(probe.request);
        let mut binding = Binding::default();
        for table in tables.filter(|_| !changed.is_empty()) {
            for host in table.hosts.covering(name) {
                let rules = self.picks_of_other_filters(&binding, host, probe, &changed);
                if !rules.is_empty() {
                    binding.host = binding.host.or(Some(host));
                    binding.unverified_clients |= table.unverified_clients;
                    binding.others.extend(rules);
                }
            }
        }
        let Some(rule) = binding.others.first().copied() else { return Ok(Bound::NoRoute) };
        (binding.rule, binding.plan) = (Some(rule), self.rule(rule).and_then(|rule| rule.plan));
        self.allow_for_other_filters(&mut binding, name, probe)?;
        Ok(Bound::Route(binding))
    }
}
