//! One revision of the config, parsed and indexed.

use postern_shared::config::{Config, Index, Plan, ProxyProtocol};

use super::auth::Auth;
use super::cors;
use super::isolation::Isolation;
use super::limit::Limits;
use super::load::{LoadError, PolicyNames};
use super::router::Router;
use super::tenants::Tenants;

pub(super) struct LoadedConfig {
    pub(super) gateway: String,
    pub(super) router: Router,
    plans: Vec<Plan>,
    /// The plan of a route that has no policy.
    pub(super) empty_plan: Plan,
    pub(super) trusted_hops: u32,
    pub(super) proxy_protocol: ProxyProtocol,
    pub(super) policies: PolicyNames,
    pub(super) auth: Auth,
    pub(super) isolation: Isolation,
    pub(super) tenants: Tenants,
    pub(super) limits: Limits,
    pub(super) cors: Vec<cors::Policy>,
}

impl LoadedConfig {
    pub(super) fn new(mut config: Config) -> Result<Self, LoadError> {
        Ok(Self {
            auth: Auth::load(&config)?,
            isolation: Isolation::load(&config)?,
            tenants: Tenants::load(&config),
            limits: Limits::load(&config)?,
            cors: config.cors.iter().map(cors::Policy::new).collect(),
            router: Router::load(&mut config)?,
            proxy_protocol: config.proxy_protocol,
            gateway: config.gateway,
            plans: config.plans,
            empty_plan: Plan::default(),
            trusted_hops: config.trusted_hops,
            policies: PolicyNames(config.policies),
        })
    }

    pub(super) fn plan(&self, index: Option<Index>) -> Option<&Plan> {
        self.plans.get(index? as usize)
    }
}
