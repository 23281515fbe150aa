//! The steps of a compilation, in order.

use std::collections::BTreeMap;

use postern_api::ObjectKey;

use crate::api_keys::KeyTables;
use crate::backends::ForeignBackends;
use crate::cache::Cache;
use crate::context::Context;
use crate::findings::Findings;
use crate::gateway::CompiledGateway;
use crate::model::rego::Consulted;
use crate::options::{HubAddress, Options};
use crate::provision::{self, Provisions};
use crate::resolutions::Resolutions;
use crate::snapshot::Snapshot;
use crate::status::{self, Status};
use crate::tenants::Tenants;
use crate::topology::Topology;
use crate::{emit, hostname_conflicts, logins, switched_off, telemetry, unsupported, workloads};

pub struct Compilation<'s> {
    pub gateways: BTreeMap<&'s ObjectKey, CompiledGateway<'s>>,
    /// Of every policy, Tenant and ApiKeySet.
    pub statuses: BTreeMap<&'s ObjectKey, Status<'s>>,
    /// The problems that take more than one object to see.
    pub findings: Findings<'s>,
    /// The policies whose signing keys have not been tried for yet.
    pub awaiting_keys: Vec<&'s ObjectKey>,
    pub tenants: Tenants<'s>,
    pub provisions: Provisions<'s>,
    pub consulted: Consulted,
}

pub fn compile<'s>(snapshot: &'s Snapshot, options: &Options) -> Compilation<'s> {
    Compiler::new(options.clone()).compile(snapshot)
}

/// Gives what [`compile`] does, and does not write a Gateway's config again while its inputs stay the same.
pub struct Compiler {
    options: Options,
    cache: Cache,
    key_tables: KeyTables,
}

impl Compiler {
    pub fn new(options: Options) -> Self {
        Self { options, cache: Cache::default(), key_tables: KeyTables::default() }
    }

    pub fn set_hub(&mut self, hub: Option<HubAddress>) {
        (self.options.hub, self.cache) = (hub, Cache::default());
    }

    pub fn compile<'s>(&mut self, snapshot: &'s Snapshot) -> Compilation<'s> {
        let mut findings = Findings::default();
        let context =
            Context::new(snapshot, &self.options, std::mem::take(&mut self.key_tables), &mut findings);
        let awaiting_keys = context.check_signing_keys(&mut findings);

        context.check_programs(&mut findings);
        let topologies = workloads::topologies(&context, &mut findings);
        self.cache.start(snapshot);
        let mut gateways = BTreeMap::new();
        for topology in topologies {
            provision::warn_of_shut_out(&context.tenants, &topology, &mut findings);
            gateways.insert(&topology.gateway.key, self.compile_gateway(&context, topology, &mut findings));
        }

        self.key_tables = KeyTables::of(gateways.values().flat_map(|gateway| &gateway.key_tables));
        unsupported::refuse_targets(&context, &gateways, &mut findings);
        for gateway in gateways.values() {
            logins::check(gateway, &mut findings);
            telemetry::check(&context, gateway, &mut findings);
        }
        let topologies: Vec<_> = gateways.values().map(|gateway| &gateway.topology).collect();
        let provisions = Provisions::new(snapshot, &context.tenants, &topologies, &mut findings);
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

    fn compile_gateway<'s>(
        &mut self,
        context: &Context<'s>,
        topology: Topology<'s>,
        findings: &mut Findings<'s>,
    ) -> CompiledGateway<'s> {
        let resolutions = Resolutions::new(&context.attachments, &topology);
        let foreign = ForeignBackends::find(context, &topology, findings);
        let emitted = self.cache.get_or_emit(context, &topology, &resolutions, findings, |findings| {
            emit::gateway(context, &topology, &resolutions, &foreign, findings)
        });
        let resolution = |position: &usize| resolutions.distinct[*position].clone();
        CompiledGateway {
            config: emitted.config,
            paths: emitted.rules.into_iter().zip(resolutions.of_paths.iter().map(resolution)).collect(),
            listeners: resolutions.of_listeners.iter().map(resolution).collect(),
            own: resolution(&resolutions.of_gateway),
            size: emitted.size,
            over_budget_namespaces: emitted.over_budget_namespaces,
            services: emitted.services,
            key_tables: emitted.key_tables,
            hostname_conflicts: hostname_conflicts::find(&context.tenants, &topology, findings),
            foreign_backends: foreign.messages,
            switched_off: switched_off::find(context.snapshot, &topology, findings),
            topology,
        }
    }
}
