//! The decisions, with no I/O: whatever is outside comes in through [`Host`].

mod auth;
mod cache;
mod cors;
mod exchange;
mod host;
mod host_map;
mod hub;
mod isolation;
mod limit;
mod load;
mod memory;
mod outside;
mod path;
mod pipeline;
mod pods;
mod request;
mod router;
mod shards;
mod shares;
mod tenants;
#[cfg(test)]
mod tests;
mod turns;
mod verdict;

pub use auth::{api_key_digest, check_signing_key};
pub use host::{EnvoyRoute, Host, Property, Shared};
pub use hub::{Call, Lobby, Ticket, Wait};
pub use limit::Meter;
pub use load::LoadError;
pub use memory::{MemoryHost, Oracle};
pub use request::Request;
pub use verdict::{Decision, Outcome, Quota, Refusal, Step};

use std::cell::Cell;
use std::rc::Rc;

use postern_shared::config::{Config, Hub, Index, Plan, ProxyProtocol, Rule, VERSION};
use serde::Deserialize;

use auth::Auth;
use exchange::Exchange;
use isolation::Isolation;
use limit::Limits;
use pods::Pods;
use router::Router;
use tenants::Tenants;
use turns::Turns;

/// One config, parsed and indexed. It belongs to one thread.
pub struct Engine {
    gateway: String,
    router: Router,
    plans: Vec<Plan>,
    /// For each plan, whether its expressions have ever taken many steps. Its requests then take turns.
    costly_plans: Vec<Cell<bool>>,
    turns: Rc<Turns>,
    no_plan: Plan,
    trusted_hops: u32,
    proxy_protocol: ProxyProtocol,
    policies: Vec<String>,
    auth: Auth,
    isolation: Isolation,
    tenants: Tenants,
    pods: Rc<Pods>,
    limits: Limits,
    hub: Option<hub::Link>,
    cors: Vec<cors::Policy>,
}

impl Engine {
    /// Depends on `json` alone, so a config that loads on one worker loads on all.
    pub fn from_json(json: &[u8]) -> Result<Self, LoadError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice(json) {
            Ok(config) => Self::new(config),
            // Another version's fields are expected to differ, and the versions say more than they do.
            Err(error) => Err(match serde_json::from_slice(json) {
                Ok(Versioned { version }) if version != VERSION => LoadError::Version(version),
                _ => LoadError::Json(error),
            }),
        }
    }

    pub fn new(mut config: Config) -> Result<Self, LoadError> {
        if config.version != VERSION {
            return Err(LoadError::Version(config.version));
        }
        load::check_references(&config)?;
        Ok(Self {
            auth: Auth::load(&config)?,
            isolation: Isolation::load(&config)?,
            tenants: Tenants::load(&config),
            pods: Rc::new(Pods::load(&config)),
            limits: Limits::load(&config)?,
            hub: hub::Link::load(&config),
            cors: config.cors.iter().map(cors::Policy::new).collect(),
            router: Router::load(&mut config)?,
            proxy_protocol: config.proxy_protocol,
            costly_plans: vec![Cell::new(false); config.plans.len()],
            turns: Rc::default(),
            gateway: config.gateway,
            plans: config.plans,
            no_plan: Plan::default(),
            trusted_hops: config.trusted_hops,
            policies: config.policies,
        })
    }

    /// Takes over the caches, the leases and the queued calls of the config that this one replaces.
    pub fn succeed(&mut self, previous: &Self) {
        let key = |engine: &Self| engine.hub().map(|hub| hub.public_key.clone());
        let has_same_hub = key(self) == key(previous);
        if has_same_hub && self.pods.are_from_the_hub() && previous.pods.are_from_the_hub() {
            self.pods = previous.pods.clone();
        }
        self.turns = previous.turns.clone();
        self.auth.succeed(&previous.auth, has_same_hub);
        if self.is_for_same_gateway(previous)
            && let (Some(link), Some(previous)) = (&mut self.hub, &previous.hub)
        {
            link.succeed(previous);
        }
    }

    /// Gateways that share a proxy each have a config there.
    pub fn is_for_same_gateway(&self, other: &Self) -> bool {
        self.gateway == other.gateway
    }

    /// Decides a request, and charges its limits.
    pub fn decide(&self, request: &Request<'_>, host: &dyn Host) -> Decision<'_> {
        pipeline::decide(self, &Exchange::new(self, request, host))
    }

    /// As [`Self::decide`], for a request whose wait is over.
    pub fn decide_again(&self, request: &Request<'_>, host: &dyn Host, wait: &Wait) -> Decision<'_> {
        pipeline::decide(self, &Exchange::new(self, request, host).after(wait))
    }

    /// As [`Self::decide`], with an account of each step.
    pub fn explain(&self, request: &Request<'_>, host: &dyn Host) -> (Decision<'_>, Vec<Step>) {
        let exchange = Exchange::new(self, request, host).explained();
        (pipeline::decide(self, &exchange), exchange.into_steps())
    }

    pub fn rule(&self, index: Index) -> Option<&Rule> {
        self.router.rule(index)
    }

    /// Each policy that a plan enforces, as `namespace/name`. Policies of different kinds may share a name.
    pub fn enforced_policies(&self, plan: Index) -> Vec<&str> {
        let checks = self.plans.get(plan as usize).map(|plan| &plan.enforce);
        let layers = checks.into_iter().flat_map(|it| [&it.auth, &it.isolation, &it.limits]).flatten();
        let mut names: Vec<&str> = layers.map(|layer| self.policy(layer.0)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The name of the declared tenant that a rule belongs to.
    pub fn tenant(&self, rule: Index) -> Option<&str> {
        self.tenants.get(self.tenants.of_rule(rule).tenant).map(|tenant| tenant.name.as_str())
    }

    /// Since when, in seconds since 1970, the stalest set of signing keys has failed to refresh.
    pub fn keys_stale_since(&self) -> Option<u64> {
        self.auth.keys_stale_since()
    }

    pub fn hub(&self) -> Option<&Hub> {
        self.hub.as_ref().map(|link| &link.settings)
    }

    /// Whether [`Lobby::advance`] has a call to make although no request waits.
    pub fn has_hub_work(&self) -> bool {
        self.hub.as_ref().is_some_and(hub::Link::has_work)
    }

    pub fn is_hub_down(&self, host: &dyn Host) -> bool {
        self.hub.as_ref().is_some_and(|link| link.is_down(host))
    }

    /// Takes the body of a 200, or `None` for any failure. Returns the call if it is to be sent again.
    #[must_use]
    pub fn hub_replied(&self, host: &dyn Host, call: Call, body: Option<&[u8]>) -> Option<Call> {
        self.hub.as_ref()?.replied(self, host, call, body)
    }

    fn policy(&self, index: Index) -> &str {
        self.policies.get(index as usize).map_or("", String::as_str)
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
