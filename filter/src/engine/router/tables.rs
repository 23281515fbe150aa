//! The config's routes, indexed for the router.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use postern_shared::config::{self, Checks, Config, Index, RouteTable, Rule};
use postern_shared::hostname;
use postern_shared::profile::{Cluster, ProxyProfile};

use super::matcher::{Entry, Fit, Matcher, Probe};
use crate::engine::host_map::HostMap;
use crate::engine::load::LoadError;

pub(super) struct Rules {
    rules: Vec<LoadedRule>,
    /// The enforced checks of each plan.
    plans: Vec<Checks>,
    no_checks: Checks,
    /// For each backend's host, the plans that guard a rule that leads there.
    guards_of_backends: HashMap<String, BTreeSet<Index>>,
}

pub(super) struct LoadedRule {
    /// Without its matches.
    pub(super) rule: Rule,
    envoy_name: String,
    matchers: Vec<Matcher>,
    /// Absent: they are not known.
    pub(super) backends: Option<Vec<Backend>>,
    /// The rule's plan, if it enforces anything.
    pub(super) enforced_plan: Option<Index>,
    /// Another rule guards one of its backends in a way that this one does not.
    pub(super) shares_a_guarded_backend: bool,
}

pub(super) struct Backend {
    host: String,
    /// Absent: any.
    port: Option<u16>,
}

impl Backend {
    fn of(rule: &Rule) -> Result<Option<Vec<Self>>, LoadError> {
        let Some(stated) = &rule.to else {
            let services =
                rule.backends.iter().map(|service| Self { host: format!("{service}.svc"), port: None });
            return Ok((!rule.backends.is_empty()).then(|| services.collect()));
        };
        let parse = |backend: &String| {
            let (host, port) = backend.rsplit_once(':')?;
            let (namespace, name) = rule.route.split_once('/')?;
            let host = match host {
                "" => format!("{name}.{namespace}.svc"),
                _ if host.contains('.') => host.to_owned(),
                _ => format!("{host}.{namespace}.svc"),
            };
            Some(Self { host, port: Some(port.parse().ok()?) })
        };
        stated.iter().map(parse).collect::<Option<_>>().map(Some).ok_or(LoadError::Invalid("backend"))
    }

    pub(super) fn is(&self, cluster: Cluster<'_>) -> bool {
        self.host == cluster.host && self.port.is_none_or(|port| port == cluster.port)
    }
}

impl Rules {
    /// Takes the rules out of `config`.
    pub(super) fn load(config: &mut Config, profile: &dyn ProxyProfile) -> Result<Self, LoadError> {
        let mut loaded = Self {
            rules: Vec::with_capacity(config.rules.len()),
            plans: config.plans.iter().map(|plan| plan.enforce.clone()).collect(),
            no_checks: Checks::default(),
            guards_of_backends: HashMap::new(),
        };
        for mut rule in std::mem::take(&mut config.rules) {
            let backends = Backend::of(&rule)?;
            if let Some(plan) = rule.plan.filter(|_| loaded.checks(rule.plan).guards_access()) {
                for backend in backends.iter().flatten() {
                    loaded.guards_of_backends.entry(backend.host.clone()).or_default().insert(plan);
                }
            }
            let matchers = std::mem::take(&mut rule.matches).into_iter().map(Matcher::new);
            (rule.to, rule.backends) = (None, Vec::new());
            loaded.rules.push(LoadedRule {
                envoy_name: profile.route_name(&rule),
                matchers: matchers.collect::<Result<_, _>>()?,
                backends,
                enforced_plan: rule.plan.filter(|_| !loaded.checks(rule.plan).is_empty()),
                shares_a_guarded_backend: false,
                rule,
            });
        }
        let shares = |loaded_rule: &LoadedRule| {
            loaded_rule
                .backends
                .iter()
                .flatten()
                .any(|backend| loaded.is_guarded_otherwise(&backend.host, loaded_rule.rule.plan))
        };
        let sharing: Vec<bool> = loaded.rules.iter().map(shares).collect();
        for (rule, shares) in loaded.rules.iter_mut().zip(sharing) {
            rule.shares_a_guarded_backend = shares;
        }
        Ok(loaded)
    }

    pub(super) fn get(&self, index: Index) -> Option<&LoadedRule> {
        self.rules.get(index as usize)
    }

    pub(super) fn checks(&self, plan: Option<Index>) -> &Checks {
        plan.and_then(|plan| self.plans.get(plan as usize)).unwrap_or(&self.no_checks)
    }

    /// Whether some rule guards the backend `host` in a way that `plan` does not.
    pub(super) fn is_guarded_otherwise(&self, host: &str, plan: Option<Index>) -> bool {
        let mut guards = self.guards_of_backends.get(host).into_iter().flatten();
        guards.any(|guard| !self.checks(plan).includes_guards_of(self.checks(Some(*guard))))
    }

    pub(super) fn matcher(&self, (rule, position): Entry) -> Option<&Matcher> {
        self.get(rule)?.matchers.get(position as usize)
    }

    pub(super) fn fit(&self, entry: Entry, probe: Probe<'_>) -> Fit {
        let fit = self.matcher(entry).map_or(Fit::No, |matcher| matcher.fit(probe));
        if let Some(tried) = probe.tried {
            tried.borrow_mut().add(entry, fit);
        }
        fit
    }

    fn name(&self, (rule, _): Entry) -> &[u8] {
        self.get(rule).map_or(&[], |loaded| loaded.envoy_name.as_bytes())
    }
}

/// Matches whose order among each other is known.
pub(super) struct Group {
    pub(super) order: Vec<Entry>,
    /// Each has its position in `order`. They are sorted by Envoy's name for it and then by that position.
    by_name: Vec<(usize, Entry)>,
}

impl Group {
    fn new(order: Vec<Entry>, rules: &Rules) -> Rc<Self> {
        let mut by_name: Vec<_> = order.iter().copied().enumerate().collect();
        by_name.sort_by_key(|(_, entry)| rules.name(*entry));
        Rc::new(Self { order, by_name })
    }

    pub(super) fn named(&self, name: &[u8], rules: &Rules) -> &[(usize, Entry)] {
        let start = self.by_name.partition_point(|(_, entry)| rules.name(*entry) < name);
        let rest = self.by_name.get(start..).unwrap_or_default();
        let count = rest.iter().take_while(|(_, entry)| rules.name(*entry) == name).count();
        rest.get(..count).unwrap_or_default()
    }
}

pub(super) struct VirtualHost {
    pub(super) pattern: String,
    /// What Envoy is expected to have, for a route whose metadata names no group.
    pub(super) expected: Rc<Group>,
    /// All that Envoy may have.
    pub(super) groups: Vec<Rc<Group>>,
    pub(super) guards_access: bool,
    pub(super) has_enforced_plan: bool,
    /// The headers and query parameters that some match tests.
    tested: BTreeSet<String>,
    has_partial_match: bool,
}

impl VirtualHost {
    fn new(pattern: String, expected: Rc<Group>, groups: Vec<Rc<Group>>, rules: &Rules) -> Self {
        let entries = || groups.iter().flat_map(|group| &group.order);
        let plans = || entries().filter_map(|(rule, _)| rules.get(*rule)?.enforced_plan);
        let matchers = || entries().filter_map(|entry| rules.matcher(*entry));
        Self {
            guards_access: plans().any(|plan| rules.checks(Some(plan)).guards_access()),
            has_enforced_plan: plans().next().is_some(),
            tested: matchers().flat_map(Matcher::tested).map(str::to_owned).collect(),
            has_partial_match: matchers().any(Matcher::is_partial),
            pattern,
            expected,
            groups,
        }
    }

    pub(super) fn tests(&self, name: &str) -> bool {
        self.has_partial_match || self.tested.contains(name)
    }
}

pub(super) struct Table {
    pub(super) port: u16,
    pub(super) unverified_clients: bool,
    /// Each listener's plan.
    pub(super) listeners: HostMap<Option<Index>>,
    pub(super) hosts: HostMap<Rc<VirtualHost>>,
}

impl Table {
    /// The virtual host that Envoy is expected to choose.
    pub(super) fn expected_host(&self, name: &str) -> Option<&VirtualHost> {
        self.hosts.covering(name).map(Rc::as_ref).find(|host| !host.expected.order.is_empty())
    }
}

struct Port {
    number: u16,
    is_tls: bool,
    /// Positions in `Tables::all`, by server name. A plain port has one table, under `*`.
    tables: HostMap<usize>,
}

pub(super) struct Listener {
    pub(super) table: usize,
    pub(super) plan: Option<Index>,
    /// By the hostname that the group's routes state.
    pub(super) groups: HashMap<String, (Rc<VirtualHost>, Rc<Group>)>,
}

#[derive(Default)]
pub(super) struct Tables {
    pub(super) all: Vec<Table>,
    ports: Vec<Port>,
    /// By what routes' metadata calls them. A Gateway and a ListenerSet with one name can give two the same.
    listeners: HashMap<String, Vec<Rc<Listener>>>,
}

impl Tables {
    pub(super) fn load(stated: Vec<RouteTable>, rules: &Rules, profile: &dyn ProxyProfile) -> Self {
        let mut tables = Self::default();
        for table in stated {
            tables.add(table, rules, profile);
        }
        tables
    }

    fn add(&mut self, stated: RouteTable, rules: &Rules, profile: &dyn ProxyProfile) {
        let position = self.all.len();
        let mut table = Table {
            port: stated.port,
            unverified_clients: stated.unverified_clients,
            listeners: HostMap::default(),
            hosts: HostMap::default(),
        };
        let mut listeners = Vec::new();
        for listener in &stated.listeners {
            table.listeners.insert(listener.hostname.clone(), listener.plan);
            listeners.push(Listener { table: position, plan: listener.plan, groups: HashMap::new() });
        }
        for config::VirtualHost { host: pattern, order, mut groups } in stated.hosts {
            if groups.is_empty() {
                groups.push(config::Group::default());
            }
            let expected = Group::new(order, rules);
            let is_alone = groups.len() == 1;
            let loaded = groups.iter_mut().map(|group| match group.order.take() {
                None if is_alone => expected.clone(),
                order => Group::new(order.unwrap_or_else(|| expected.order.clone()), rules),
            });
            let loaded = loaded.collect();
            let host = Rc::new(VirtualHost::new(pattern.clone(), expected, loaded, rules));
            for (stated, group) in groups.into_iter().zip(&host.groups) {
                if let Some(listener) = listeners.get_mut(stated.listener as usize) {
                    let hostname = stated.hostname.unwrap_or_else(|| pattern.clone());
                    listener.groups.insert(hostname, (host.clone(), group.clone()));
                }
            }
            table.hosts.insert(pattern, host);
        }
        for (stated, listener) in stated.listeners.iter().zip(listeners) {
            let listener = Rc::new(listener);
            for spelling in profile.listener_names(&stated.id) {
                self.listeners.entry(spelling).or_default().push(listener.clone());
            }
        }
        self.all.push(table);
        if stated.spare {
            return;
        }
        if self.ports.iter().all(|port| port.number != stated.port) {
            self.ports.push(Port {
                number: stated.port,
                is_tls: stated.sni.is_some(),
                tables: HostMap::default(),
            });
        }
        if let Some(port) = self.ports.iter_mut().find(|port| port.number == stated.port) {
            port.tables.insert(stated.sni.unwrap_or_else(|| hostname::ANY.to_owned()), position);
        }
    }

    /// False for a config from a release that bound requests without routes' metadata.
    pub(super) fn knows_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    pub(super) fn listeners_called(&self, spelling: &str) -> &[Rc<Listener>] {
        self.listeners.get(spelling).map_or(&[], Vec::as_slice)
    }

    /// The table that Envoy is expected to use for a connection. Its client chooses both of these.
    pub(super) fn expected(&self, port: u16, server_name: impl FnOnce() -> String) -> Option<&Table> {
        let port = self.ports.iter().find(|known| known.number == port)?;
        let server_name = if port.is_tls { server_name() } else { String::new() };
        self.all.get(*port.tables.find_server_name(&server_name)?)
    }
}
