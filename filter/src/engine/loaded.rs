//! One revision of the config, parsed and indexed.

use std::rc::Rc;

use postern_shared::config::{Config, Credential, Index, ProxyKind, ProxyProtocol, ResponsePart};

use super::attribution::Reports;
use super::auth::{Auth, TokenOnly};
use super::body_plan::BodyPlan;
use super::context::Forwarding;
use super::cors;
use super::isolation::Isolation;
use super::limit::{Limits, Owners};
use super::load::LoadError;
use super::plan::Plan;
use super::policy_names::PolicyNames;
use super::request::Request;
use super::router::Router;
use super::tenants::{Target, Tenants};

pub(super) struct LoadedConfig {
    pub(super) gateway: String,
    pub(super) router: Router,
    plans: Vec<Plan>,
    /// For each plan.
    sole_credentials: Vec<Option<Rc<Credential>>>,
    /// For each plan.
    token_only: Vec<Option<Box<TokenOnly>>>,
    /// For each plan, unless none does anything with bodies.
    body_plans: Vec<Option<Box<BodyPlan>>>,
    pub(super) has_protected_resource: bool,
    pub(super) holds_headers: bool,
    /// This copy of the module has the callback for requests' bodies.
    pub(super) sees_request_bodies: bool,
    /// The plan of a route that has no policy.
    empty_plan: Plan,
    pub(super) response_part: ResponsePart,
    pub(super) forwarding: Forwarding,
    pub(super) proxy_protocol: ProxyProtocol,
    pub(super) policies: PolicyNames,
    pub(super) reports: Reports,
    pub(super) auth: Auth,
    pub(super) isolation: Isolation,
    pub(super) tenants: Tenants,
    pub(super) limits: Limits,
    pub(super) cors: Vec<cors::Policy>,
}

impl LoadedConfig {
    pub(super) fn new(mut config: Config) -> Result<Self, LoadError> {
        let (auth, limits) = (Auth::load(&config)?, Limits::load(&config)?);
        let plans: Vec<_> = config.plans.iter().map(Plan::load).collect();
        let body_plans: Vec<_> =
            plans.iter().map(|plan| BodyPlan::of(plan, &config, &auth, &limits).map(Box::new)).collect();
        let sole_credential = |(Plan { enforce, dry_run }, body_plan): (&Plan, &Option<Box<BodyPlan>>)| {
            let has_other_steps = !dry_run.is_empty()
                || body_plan.as_ref().is_some_and(|body_plan| body_plan.reads_requests())
                || !enforce.isolation.is_empty()
                || limits.any_before_auth(enforce)
                || limits.any_counts_tokens(enforce);
            auth.sole_credential(enforce).filter(|_| !has_other_steps).cloned()
        };
        Ok(Self {
            sole_credentials: plans.iter().zip(&body_plans).map(sole_credential).collect(),
            token_only: config.plans.iter().map(|plan| TokenOnly::of(plan, &config).map(Box::new)).collect(),
            response_part: body_plans
                .iter()
                .flatten()
                .map(|body_plan| body_plan.response_part())
                .chain(
                    (auth.has_late_callbacks || !auth.login_paths.is_empty())
                        .then_some(ResponsePart::Headers),
                )
                .fold(config.response_part(), ResponsePart::max),
            reports: Reports::load(&config.reporting)?,
            has_protected_resource: body_plans.iter().flatten().any(|plan| plan.protected_resource.is_some()),
            body_plans: if body_plans.iter().all(Option::is_none) { Vec::new() } else { body_plans },
            holds_headers: config.holds_headers,
            sees_request_bodies: true,
            auth,
            isolation: Isolation::load(&config)?,
            tenants: Tenants::load(&config),
            limits,
            cors: config.cors.iter().map(cors::Policy::new).collect(),
            router: Router::load(&mut config)?,
            proxy_protocol: config.proxy_protocol,
            gateway: config.gateway,
            plans,
            empty_plan: Plan::default(),
            forwarding: match config.proxy {
                ProxyKind::Waypoint => Forwarding::Unchecked,
                ProxyKind::IstioGateway | ProxyKind::EnvoyGateway => {
                    Forwarding::TrustedHops(config.trusted_hops)
                }
            },
            policies: PolicyNames::new(config.policies),
        })
    }

    pub(super) fn plan(&self, index: Option<Index>) -> Option<&Plan> {
        self.plans.get(index? as usize)
    }

    pub(super) fn plan_or_empty(&self, index: Option<Index>) -> &Plan {
        self.plan(index).unwrap_or(&self.empty_plan)
    }

    #[inline(always)]
    pub(super) fn body_plan(&self, index: Option<Index>) -> Option<&BodyPlan> {
        self.body_plans.get(index? as usize)?.as_deref()
    }

    pub(super) fn reads_request_bodies(&self) -> bool {
        self.body_plans.iter().flatten().any(|body_plan| body_plan.reads_requests())
    }

    pub(super) fn target(&self, rule: Option<Index>) -> Target<'_> {
        rule.map_or_else(Target::default, |rule| Target {
            rule: self.router.rule(rule),
            owner: self.tenants.of_rule(rule),
        })
    }

    pub(super) fn owners<'e>(&'e self, target: Target<'e>) -> Owners<'e> {
        Owners { policies: &self.policies, tenants: &self.tenants, target }
    }

    #[inline(never)]
    pub(super) fn has_clients_copies(&self, plan: Option<Index>, request: &Request<'_>) -> bool {
        self.plan(plan).is_some_and(|plan| self.auth.has_clients_copies(&plan.enforce, request))
    }

    pub(super) fn token_only(&self, plan: Index) -> Option<&TokenOnly> {
        self.token_only.get(plan as usize)?.as_deref()
    }

    /// Where the plan's credential is, if only the plan's expressions could read anything else of a request.
    pub(super) fn sole_credential(&self, plan: Index) -> Option<&Rc<Credential>> {
        self.sole_credentials.get(plan as usize)?.as_ref()
    }
}
