//! Binds a request to the rule that Envoy picked.
//!
//! A name alone can be forged, and a match alone misses a route that Envoy has and the config lacks.
//! So the rule is the first, in Envoy's order, that has the name and whose match fits.

mod matcher;

use postern_shared::config::{self, Index, Plan, RouteTable, Rule, UnknownRoutes};
use postern_shared::hostname;

use super::exchange::Exchange;
use super::host_map::{HostMap, lower_case};
use super::{EnvoyRoute, LoadError, Outcome, Property, Refusal, Request};
use matcher::Matcher;

pub(super) struct Router {
    ports: Vec<Port>,
    rules: Vec<LoadedRule>,
    gateway_plan: Option<Index>,
    unknown_routes: UnknownRoutes,
    ignore_names: bool,
}

struct Port {
    number: u16,
    tls: bool,
    /// By server name; a plain port has one table, under `*`.
    tables: HostMap<Table>,
}

struct Table {
    unverified_clients: bool,
    listeners: HostMap<ListenerPlan>,
    hosts: HostMap<VirtualHost>,
}

struct ListenerPlan {
    plan: Option<Index>,
    guards_access: bool,
}

pub(super) struct VirtualHost {
    /// A rule and one of its matches, in Envoy's order.
    order: Vec<(Index, Index)>,
    /// The same, sorted by name and then by that order.
    by_name: Vec<(Index, Index)>,
    guards_access: bool,
    has_enforced_plan: bool,
    /// The headers that some match tests.
    matched_headers: Vec<String>,
}

struct LoadedRule {
    rule: Rule,
    envoy_name: String,
    matchers: Vec<Matcher>,
    /// The rule's plan, if it enforces anything.
    enforced_plan: Option<Index>,
    guards_access: bool,
}

/// Where a request goes, as far as the config knows.
#[derive(Default)]
pub(super) struct Binding<'e> {
    /// Absent for a route that the config lacks.
    pub(super) rule: Option<Index>,
    pub(super) plan: Option<Index>,
    /// The request may be on another rule with the same name, whose policies differ.
    pub(super) contested: bool,
    pub(super) unverified_clients: bool,
    host: Option<&'e VirtualHost>,
    /// The host that a backend may take the request for, if the name ends in a dot.
    undotted_host: Option<&'e VirtualHost>,
}

impl Binding<'_> {
    /// Whether another reading of the request could fall under any enforced policy.
    pub(super) fn is_near_enforced_rules(&self) -> bool {
        self.host.iter().chain(&self.undotted_host).any(|host| host.has_enforced_plan)
    }
}

impl Router {
    pub(super) fn load(
        plans: &[Plan],
        gateway_plan: Option<Index>,
        unknown_routes: UnknownRoutes,
        tables: Vec<RouteTable>,
        rules: Vec<Rule>,
    ) -> Result<Self, LoadError> {
        let enforced = |plan: Option<Index>| plans.get(plan? as usize).map(|plan| &plan.enforce);
        let guards_access = |plan| enforced(plan).is_some_and(config::Checks::guards_access);
        let rules = rules.into_iter().map(|mut rule| {
            Ok(LoadedRule {
                envoy_name: rule.envoy_name(),
                matchers: std::mem::take(&mut rule.matches)
                    .into_iter()
                    .map(Matcher::new)
                    .collect::<Result<_, _>>()?,
                enforced_plan: rule
                    .plan
                    .filter(|_| enforced(rule.plan).is_some_and(|checks| !checks.is_empty())),
                guards_access: guards_access(rule.plan),
                rule,
            })
        });
        let rules = rules.collect::<Result<_, LoadError>>()?;
        let mut router = Self { ports: Vec::new(), rules, gateway_plan, unknown_routes, ignore_names: false };
        for stated in tables {
            let mut table = Table {
                unverified_clients: stated.unverified_clients,
                listeners: HostMap::default(),
                hosts: HostMap::default(),
            };
            for config::Listener { hostname, plan } in stated.listeners {
                table.listeners.insert(hostname, ListenerPlan { plan, guards_access: guards_access(plan) });
            }
            for host in stated.hosts {
                table.hosts.insert(host.host, router.virtual_host(host.order));
            }
            if router.ports.iter().all(|port| port.number != stated.port) {
                router.ports.push(Port {
                    number: stated.port,
                    tls: stated.sni.is_some(),
                    tables: HostMap::default(),
                });
            }
            if let Some(port) = router.ports.iter_mut().find(|port| port.number == stated.port) {
                port.tables.insert(stated.sni.unwrap_or_else(|| hostname::ANY.to_owned()), table);
            }
        }
        Ok(router)
    }

    pub(super) fn ignoring_names(self, ignore_names: bool) -> Self {
        Self { ignore_names, ..self }
    }

    fn virtual_host(&self, order: Vec<(Index, Index)>) -> VirtualHost {
        let rules = || order.iter().filter_map(|(rule, _)| self.loaded(*rule));
        let matchers = order.iter().filter_map(|entry| self.matcher(*entry));
        let mut matched_headers: Vec<String> =
            matchers.flat_map(Matcher::header_names).map(str::to_owned).collect();
        matched_headers.sort();
        matched_headers.dedup();
        let mut by_name = order.clone();
        by_name.sort_by_key(|entry| self.name(*entry));
        VirtualHost {
            guards_access: rules().any(|rule| rule.guards_access),
            has_enforced_plan: rules().any(|rule| rule.enforced_plan.is_some()),
            matched_headers,
            by_name,
            order,
        }
    }

    /// The rule without its matches.
    pub(super) fn rule(&self, index: Index) -> Option<&Rule> {
        self.loaded(index).map(|loaded| &loaded.rule)
    }

    fn loaded(&self, index: Index) -> Option<&LoadedRule> {
        self.rules.get(index as usize)
    }

    fn matcher(&self, (rule, position): (Index, Index)) -> Option<&Matcher> {
        self.loaded(rule)?.matchers.get(position as usize)
    }

    fn name(&self, (rule, _): (Index, Index)) -> &[u8] {
        self.loaded(rule).map_or(&[], |loaded| loaded.envoy_name.as_bytes())
    }

    fn fitting<'a>(
        &'a self,
        entries: impl IntoIterator<Item = &'a (Index, Index)>,
        request: &'a Request<'a>,
        path: &'a str,
    ) -> impl Iterator<Item = Index> {
        let fits = move |entry: &&(Index, Index)| {
            self.matcher(**entry).is_some_and(|matcher| matcher.fits(request, path))
        };
        entries.into_iter().filter(fits).map(|(rule, _)| *rule)
    }

    /// `name` is the host in lower case, without its port. `None` if Envoy has no route for the request.
    pub(super) fn bind(
        &self,
        exchange: &Exchange<'_>,
        name: &str,
        path: &str,
    ) -> Result<Option<Binding<'_>>, Refusal<'_>> {
        let route = match exchange.host.route() {
            EnvoyRoute::Missing => return Ok(None),
            EnvoyRoute::Named(_) if self.ignore_names => EnvoyRoute::Unnamed,
            route => route,
        };
        let Some(table) = self.table(exchange) else { return self.on_unknown_listener(name).map(Some) };
        let mut binding = Binding {
            unverified_clients: table.unverified_clients,
            host: table.hosts.find(name),
            undotted_host: name.strip_suffix('.').and_then(|name| table.hosts.find(name)),
            ..Binding::default()
        };
        if let Some(host) = binding.host {
            (binding.rule, binding.contested) = match &route {
                EnvoyRoute::Named(route_name) => self.by_name(host, route_name, exchange, path),
                _ => (self.fitting(&host.order, exchange.request, path).next(), false),
            };
        }
        binding.plan = match binding.rule.and_then(|rule| self.rule(rule)) {
            Some(rule) => rule.plan,
            None => {
                let guarded =
                    binding.host.iter().chain(&binding.undotted_host).any(|host| host.guards_access);
                self.admit_unknown(guarded, "the gateway has a route that its policies do not know yet")?;
                table
                    .listeners
                    .find(name.trim_end_matches('.'))
                    .map_or(self.gateway_plan, |listener| listener.plan)
            }
        };
        Ok(Some(binding))
    }

    fn table(&self, exchange: &Exchange<'_>) -> Option<&Table> {
        let number = exchange.port()?;
        let port = self.ports.iter().find(|port| port.number == number)?;
        let server_name = if port.tls { exchange.text(Property::ServerName) } else { None };
        port.tables.find(&lower_case(server_name.as_deref().unwrap_or_default()))
    }

    /// The request may be for any listener, so it is judged by what all of them say of its host.
    fn on_unknown_listener(&self, name: &str) -> Result<Binding<'_>, Refusal<'_>> {
        let name = name.trim_end_matches('.');
        let guarded = self.ports.iter().flat_map(|port| port.tables.values()).any(|table| {
            let has_own_guard =
                |listener: &ListenerPlan| listener.guards_access && listener.plan != self.gateway_plan;
            table.hosts.find(name).is_some_and(|host| host.guards_access)
                || table.listeners.find(name).is_some_and(has_own_guard)
        });
        self.admit_unknown(
            guarded,
            "the request came in on a port or server name that is no known listener's",
        )?;
        Ok(Binding { plan: self.gateway_plan, unverified_clients: true, ..Binding::default() })
    }

    fn admit_unknown(&self, guarded: bool, reason: &'static str) -> Result<(), Refusal<'_>> {
        match (self.unknown_routes, guarded) {
            (UnknownRoutes::Deny, _) | (UnknownRoutes::Auto, true) => {
                Err(Refusal::new(Outcome::Closed, reason))
            }
            _ => Ok(()),
        }
    }

    /// The rule, and whether it is contested.
    ///
    /// The first rule with the name may be one that Istio dropped, which lets a tenant lay its own lax
    /// rule over a namesake's traffic. So where namesakes from different namespaces fit, the cluster that
    /// Envoy chose decides. If it cannot, only a name that Istio generated is taken at its word.
    fn by_name(
        &self,
        host: &VirtualHost,
        name: &[u8],
        exchange: &Exchange<'_>,
        path: &str,
    ) -> (Option<Index>, bool) {
        let start = host.by_name.partition_point(|entry| self.name(*entry) < name);
        let namesakes = host
            .by_name
            .get(start..)
            .unwrap_or_default()
            .iter()
            .take_while(|entry| self.name(**entry) == name);
        let mut fitting = self.fitting(namesakes, exchange.request, path).peekable();
        let first = fitting.next();
        if fitting.peek().is_none() {
            return (first, false);
        }
        let mut candidates: Vec<_> =
            first.into_iter().chain(fitting).filter_map(|at| Some((at, self.loaded(at)?))).collect();
        let cluster = exchange.text(Property::Cluster).unwrap_or_default();
        let serves = |(_, loaded): &(Index, &LoadedRule)| {
            loaded.rule.backends.iter().any(|backend| is_cluster_of(&cluster, backend))
        };
        if candidates.iter().any(serves) {
            candidates.retain(serves);
        }
        let Some(((index, chosen), others)) = candidates.split_first() else { return (first, false) };
        let rival = |(_, other): &(Index, &LoadedRule)| {
            other.rule.namespace() != chosen.rule.namespace() && other.enforced_plan.is_some()
        };
        (Some(*index), chosen.rule.name.is_some() && others.iter().any(rival))
    }

    /// Whether the request, read as `path` or one of `readings`, would fall under other enforced policies.
    pub(super) fn escapes_a_rule(
        &self,
        binding: &Binding<'_>,
        request: &Request<'_>,
        path: &str,
        readings: &[String],
    ) -> bool {
        let differs = |host: &VirtualHost, path: &str| {
            let rule = self.fitting(&host.order, request, path).next().and_then(|rule| self.loaded(rule));
            rule.and_then(|rule| rule.enforced_plan).is_some_and(|plan| Some(plan) != binding.plan)
        };
        let mut hosts = binding.host.iter().chain(&binding.undotted_host);
        hosts.any(|host| readings.iter().any(|reading| differs(host, reading)))
            || binding.undotted_host.is_some_and(|host| differs(host, path))
    }

    /// Whether `edits` make Envoy, which picks again after any header edit, pick another rule.
    pub(super) fn edits_reroute(
        &self,
        binding: &Binding<'_>,
        request: &Request<'_>,
        path: &str,
        edits: &[(String, Option<String>)],
    ) -> bool {
        let Some(host) = binding.host else { return false };
        edits.iter().any(|(name, _)| host.matched_headers.contains(name))
            && self.fitting(&host.order, &request.edited(edits), path).next() != binding.rule
    }
}

/// Istio names a Service's cluster `outbound|port|subset|service.namespace.svc.domain`.
fn is_cluster_of(cluster: &str, backend: &str) -> bool {
    cluster
        .rsplit('|')
        .next()
        .and_then(|host| host.strip_prefix(backend))
        .is_some_and(|rest| rest.starts_with(".svc."))
}
