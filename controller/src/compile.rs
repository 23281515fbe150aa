//! Turns a snapshot into each Gateway's config and each policy's status.
//!
//! ```text
//! Snapshot ─► topology (listeners, routes) ─► attach (policies by target) ─► merge ─► emit ─► Config
//!                                                                              └────► status
//! ```
//!
//! It is a pure function: it knows no Kubernetes client and no clock.

mod api_keys;
pub(crate) mod attach;
pub(crate) mod backends;
mod budget;
mod emit;
mod findings;
mod interner;
pub(crate) mod lint;
pub(crate) mod merge;
mod order;
mod plan;
mod precompute;
pub(crate) mod provision;
mod services;
mod signing_keys;
pub(crate) mod status;
mod surroundings;
pub(crate) mod tenants;
pub(crate) mod topology;
mod trespass;

pub(crate) use findings::some_of;
pub(crate) use plan::kuadrant_limits_come_first;
pub(crate) use provision::listener_sets;
pub(crate) use signing_keys::key_requests;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use postern_shared::config::{Config, Index, UnknownRoutes};

use crate::api::{ObjectKey, kinds};
use crate::rego::Consulted;
use crate::snapshot::Snapshot;
use crate::{hub, outside};
use api_keys::Secrets;
use attach::Attachments;
use findings::Findings;
use merge::Resolution;
use provision::Provisions;
use status::Status;
use tenants::Tenants;
use topology::Topology;

#[derive(Clone)]
pub(crate) struct Options {
    /// Where `kuadrant.io/v1` policies look for Secrets.
    pub(crate) kuadrant_namespace: String,
    /// Istio's root namespace, whose objects apply to every Gateway.
    pub(crate) istio_namespace: String,
    /// The most bytes that one Gateway's config may take.
    pub(crate) size_budget: Option<usize>,
    /// Absent: each replica counts alone.
    pub(crate) hub: Option<hub::Address>,
    /// Leave pods' addresses to the hub. Otherwise the config has those of the snapshot.
    pub(crate) hub_has_pods: bool,
}

pub(crate) struct Compilation<'s> {
    pub(crate) gateways: BTreeMap<&'s ObjectKey, CompiledGateway<'s>>,
    /// Of every policy and Tenant.
    pub(crate) statuses: BTreeMap<&'s ObjectKey, Status<'s>>,
    /// The problems that take more than one object to see.
    pub(crate) findings: Findings<'s>,
    /// The policies whose signing keys have not been tried for yet.
    pub(crate) awaiting_keys: Vec<&'s ObjectKey>,
    pub(crate) tenants: Tenants<'s>,
    pub(crate) provisions: Provisions<'s>,
    pub(crate) consulted: Consulted,
}

pub(crate) struct CompiledGateway<'s> {
    pub(crate) topology: Topology<'s>,
    /// Its tables are in the order of the topology's, with the spare ones last.
    pub(crate) config: Config,
    /// For each of the topology's paths: its rule in the config, and how its policies merged.
    pub(crate) paths: Vec<(Index, Rc<Resolution<'s>>)>,
    /// For each of the topology's listeners: the policies that a route with none of its own gets.
    pub(crate) listeners: Vec<Rc<Resolution<'s>>>,
    /// The config's bytes, as the API server stores them.
    pub(crate) size: usize,
    /// The namespaces that are past their share of the budget.
    pub(crate) cuts: budget::Cuts,
    /// What the hub needs for the config's outside checks, by their ids.
    pub(crate) services: Vec<(String, outside::Entry)>,
    pub(crate) trespasses: trespass::Trespasses<'s>,
    /// The routes and VirtualServices that lead to another tenant's backend, and what each is told.
    pub(crate) foreign_backends: BTreeMap<&'s ObjectKey, String>,
}

/// What is worked out once for all Gateways.
struct Context<'s> {
    snapshot: &'s Snapshot,
    attachments: Attachments<'s>,
    secrets: Secrets<'s>,
    tenants: Tenants<'s>,
    options: Options,
    consulted: RefCell<Consulted>,
}

pub(crate) fn compile<'s>(snapshot: &'s Snapshot, options: &Options) -> Compilation<'s> {
    let mut findings = Findings::default();
    let tenants = Tenants::new(snapshot, &mut findings);
    let context = Context {
        snapshot,
        attachments: Attachments::new(snapshot, &mut findings),
        secrets: Secrets::new(snapshot, &tenants, &options.kuadrant_namespace, &mut findings),
        tenants,
        options: options.clone(),
        consulted: RefCell::default(),
    };
    let awaiting_keys = context.check_signing_keys(&mut findings);

    context.check_programs(&mut findings);
    let mut routes = topology::routes_by_parent(snapshot, &mut findings);
    let topologies = snapshot
        .of_kind(&kinds::GATEWAY)
        .filter_map(|gateway| Topology::new(snapshot, gateway, &mut routes, &mut findings));
    let mut topologies: Vec<_> = topologies.collect();
    surroundings::find_neighbours(snapshot, &mut topologies);
    topologies
        .iter()
        .for_each(|topology| provision::warn_of_shut_out(&context.tenants, topology, &mut findings));
    let gateways = topologies
        .into_iter()
        .map(|topology| (&topology.gateway.key, emit::gateway(&context, topology, &mut findings)));
    let gateways = gateways.collect();

    let provisions = Provisions::new(snapshot, &context.tenants, &mut findings);
    let statuses = status::of_all(&context, &gateways, &provisions, &mut findings);
    Compilation {
        gateways,
        statuses,
        findings,
        awaiting_keys,
        tenants: context.tenants,
        provisions,
        consulted: context.consulted.into_inner(),
    }
}

impl CompiledGateway<'_> {
    /// Whether the filter would have anything to do.
    pub(crate) fn has_policies(&self) -> bool {
        let mut resolutions =
            self.listeners.iter().chain(self.paths.iter().map(|(_, resolution)| resolution));
        self.config.plan.is_some()
            || !self.config.tenants.is_empty()
            || self.topology.spec.unknown_routes == UnknownRoutes::Deny
            || resolutions.any(|it| !it.policies.is_empty())
    }

    /// The config for a proxy that serves each listener's port on the port that `bound` gives for it.
    pub(crate) fn config_on(&self, bound: impl Fn(u16) -> u16) -> Config {
        let mut config = self.config.clone();
        for (table, stated) in config.tables.iter_mut().zip(&self.topology.tables) {
            table.port = bound(stated.port);
        }
        config
    }
}
