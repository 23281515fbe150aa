//! What one Gateway compiles to.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use postern_api::ObjectKey;
use postern_shared::config::{Config, Index, ProxyKind, UnknownRoutes};
use postern_shared::profile::envoy_gateway;

use crate::api_keys::KeyTable;
use crate::merge::Resolution;
use crate::model::external;
use crate::topology::{Entry, Topology};
use crate::{budget, hostname_conflicts, switched_off};

pub struct CompiledGateway<'s> {
    pub topology: Topology<'s>,
    /// Its tables are in the order of the topology's, with the spare ones last.
    pub config: Arc<Config>,
    /// For each of the topology's paths: its rule in the config, and how its policies merged.
    pub paths: Vec<(Index, Rc<Resolution<'s>>)>,
    /// For each of the topology's listeners: the policies that a route with none of its own gets.
    pub listeners: Vec<Rc<Resolution<'s>>>,
    /// The Gateway's own policies, for a request that reaches no listener.
    pub(crate) own: Rc<Resolution<'s>>,
    /// The config's bytes, as the API server stores them.
    pub size: usize,
    /// The namespaces that are past their share of the budget.
    pub over_budget_namespaces: budget::OverBudget,
    /// What the hub needs for the config's external checks, by their ids.
    pub services: Vec<(String, external::Entry)>,
    /// The sets of API keys that the config leaves to the hub.
    pub key_tables: Vec<Arc<KeyTable>>,
    pub hostname_conflicts: hostname_conflicts::HostnameConflicts<'s>,
    /// The routes and VirtualServices that lead to another tenant's backend, and what each is told.
    pub foreign_backends: BTreeMap<&'s ObjectKey, String>,
    pub switched_off: switched_off::SwitchedOff<'s>,
}

impl CompiledGateway<'_> {
    /// Whether the filter would have anything to do.
    pub fn has_policies(&self) -> bool {
        let mut resolutions =
            self.listeners.iter().chain(self.paths.iter().map(|(_, resolution)| resolution));
        self.config.plan.is_some()
            || !self.config.tenants.is_empty()
            || self.topology.spec.unknown_routes == UnknownRoutes::Deny
            || resolutions.any(|resolution| !resolution.policies.is_empty())
    }

    /// What the control plane calls the route for one match on a virtual host.
    pub fn route_name(&self, entry: Entry, host: &str) -> String {
        let rule = &self.config.rules[self.paths[entry.path].0 as usize];
        match self.topology.proxy {
            ProxyKind::EnvoyGateway => envoy_gateway::full_route_name(rule, entry.position, host),
            ProxyKind::IstioGateway | ProxyKind::Waypoint => {
                self.topology.matched(entry).envoy_name(&rule.envoy_name())
            }
        }
    }

    /// The config for a proxy that serves each listener's port on the port that `bound` gives for it.
    pub fn config_on(&self, bound: impl Fn(u16) -> u16) -> Config {
        let mut config = Config::clone(&self.config);
        for (table, stated) in config.tables.iter_mut().zip(&self.topology.tables) {
            // A waypoint tells its tables apart by their filter chains.
            if stated.service.is_none() {
                table.port = bound(stated.port);
            }
        }
        config
    }
}
