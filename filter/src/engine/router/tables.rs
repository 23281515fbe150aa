//! The config's route tables, indexed for the router.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use postern_shared::config::{self, Index, QUERY_MARK, RouteTable};
use postern_shared::hostname;
use postern_shared::profile::ProxyProfile;

use super::matcher::{Entry, Matcher, PATH};
use super::rules::Rules;
use crate::engine::host_map::HostMap;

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
        let matchers = || entries().filter_map(|entry| rules.matcher(*entry).map(Rc::as_ref));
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

    /// An edit of `:path` changes only its query.
    pub(super) fn tests(&self, name: &str) -> bool {
        self.has_partial_match
            || self.tested.contains(name)
            || (name == PATH && self.tested.iter().any(|tested| tested.starts_with(QUERY_MARK)))
    }
}

pub(super) struct Table {
    pub(super) port: u16,
    pub(super) unverified_clients: bool,
    /// Each listener's plan.
    pub(super) listeners: HostMap<Option<Index>>,
    pub(super) hosts: HostMap<Rc<VirtualHost>>,
    /// On a waypoint, this is the Service's own rule.
    pub(super) service_rule: Option<Index>,
}

/// A group, and where it is.
pub(super) struct Place {
    pub(super) table: usize,
    pub(super) host: Rc<VirtualHost>,
    pub(super) group: Rc<Group>,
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
    /// The groups of each VirtualService, by `namespace/name`.
    virtual_services: HashMap<String, Vec<Place>>,
    /// On a waypoint, this has each Service's tables, as positions in `all`.
    services: HashMap<String, Vec<usize>>,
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
            service_rule: stated.listeners.first().and_then(|listener| listener.rule),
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
                if let Some(name) = stated.virtual_service {
                    let place = Place { table: position, host: host.clone(), group: group.clone() };
                    self.virtual_services.entry(name).or_default().push(place);
                } else if let Some(listener) = listeners.get_mut(stated.listener as usize) {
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
        if let Some(service) = stated.service {
            self.services.entry(service).or_default().push(position);
            return;
        }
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
        !self.listeners.is_empty() || !self.virtual_services.is_empty()
    }

    pub(super) fn of_virtual_service(&self, namespace: &str, name: &str) -> Option<&[Place]> {
        self.virtual_services.get(&[namespace, "/", name].concat()).map(Vec::as_slice)
    }

    /// `host` is `name.namespace.svc`.
    pub(super) fn of_service(&self, host: &str) -> Option<impl Iterator<Item = &Table>> {
        Some(self.services.get(host)?.iter().filter_map(|position| self.all.get(*position)))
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
