//! Lets a request pass without the pipeline, if the [memo](super::memo) shows that the pipeline would, or if a valid
//! token is all that its plan asks for.
//!
//! The request is still held against all the evidence of its route, and still charged. Nothing is ever refused here.
//!
//! Between two requests Envoy pushes the module's code out of the processor's caches, so a request costs by how much
//! code it runs, and less by how often. That is why this is short, and inlined into the proxy's callback.

use std::mem::MaybeUninit;
use std::rc::Rc;

use postern_shared::config::Index;

use super::attribution::Attribution;
use super::auth::{self, NewToken, TokenOnly};
use super::context::RequestContext;
use super::decision::Decision;
use super::host::{EnvoyRoute, Host};
use super::limit::{Hits, Reservation, SavedHit};
use super::loaded::LoadedConfig;
use super::memo::{Admission, KnownBinding, Recall};
use super::path;
use super::request::{Request, are_equal};
use super::state::WorkerState;
use super::verdict::Quota;

/// Room for a route's name, or for one fact about it. A longer one is allocated.
const SCRATCH_BYTES: usize = 192;

/// A request that has passed. Its fields are those of a [`Decision`].
#[non_exhaustive]
pub struct Pass {
    pub rule: Index,
    pub plan: Option<Index>,
    pub quota: Option<Quota>,
    pub evictions: u32,
    /// It has paid in shared memory, so [`Engine::has_hub_work`](super::Engine::has_hub_work) may have changed.
    pub has_used_a_store: bool,
    admission: Option<Rc<Admission>>,
}

/// A request that must go through the pipeline, and what has been found out about it so far.
pub struct Miss {
    /// It is present unless the binding is known.
    pub(super) route: Option<EnvoyRoute>,
    binding: Option<Rc<KnownBinding>>,
    is_admitted: bool,
    pub(super) has_wrong_signature: bool,
}

impl Pass {
    pub fn edits(&self) -> &[(String, Option<String>)] {
        self.admission.as_ref().map_or(&[], |admission| &admission.edits)
    }

    pub fn attribution(&self) -> Option<&Rc<Attribution>> {
        self.admission.as_ref()?.attribution.as_ref()
    }
}

impl From<Pass> for Decision<'_> {
    fn from(pass: Pass) -> Self {
        let Pass { rule, plan, quota, evictions, .. } = pass;
        Self {
            rule: Some(rule),
            plan,
            quota,
            evictions,
            edits: pass.edits().to_vec(),
            attribution: pass.attribution().cloned(),
            ..Self::default()
        }
    }
}

impl Miss {
    #[cold]
    fn unbound(route: EnvoyRoute) -> Self {
        Self { route: Some(route), binding: None, is_admitted: false, has_wrong_signature: false }
    }

    fn bound(binding: Rc<KnownBinding>) -> Self {
        Self { route: None, binding: Some(binding), is_admitted: false, has_wrong_signature: false }
    }

    pub(super) fn recall(&self) -> Recall<'_> {
        Recall { binding: self.binding.as_deref(), is_admitted: self.is_admitted }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Shortcut<'a> {
    pub(super) config: &'a LoadedConfig,
    pub(super) state: &'a WorkerState,
    pub(super) request: &'a Request<'a>,
    pub(super) host: &'a dyn Host,
}

impl Shortcut<'_> {
    #[inline(always)]
    pub(super) fn take(&self) -> Result<Pass, Miss> {
        let mut scratch = [MaybeUninit::uninit(); SCRATCH_BYTES];
        let route_name = match self.host.route_name_in(&mut scratch) {
            Ok(name) => name,
            Err(route) => return Err(Miss::unbound(route)),
        };
        let Some(binding) = self.binding(&route_name) else {
            return Err(Miss::unbound(EnvoyRoute::Named(route_name.into_owned())));
        };
        drop(route_name);
        let admission = binding.plan.and_then(|plan| self.admission(&binding, plan));
        if let (Some(plan), None) = (binding.plan, &admission) {
            let token_only = self.config.token_only(plan);
            let token = token_only.map_or(NewToken::Undecided, |plan| self.verify_new(binding.rule, plan));
            if token != NewToken::Valid {
                let has_wrong_signature = token == NewToken::WrongSignature;
                return Err(Miss { has_wrong_signature, ..Miss::bound(binding) });
            }
        }
        let mut pass = Pass {
            rule: binding.rule,
            plan: binding.plan,
            quota: None,
            evictions: 0,
            has_used_a_store: false,
            admission: None,
        };
        let (valid_ms, hits) =
            admission.as_ref().map_or((None, &[][..]), |it| (it.valid_ms.as_ref(), it.hits.as_slice()));
        if valid_ms.is_some() || !hits.is_empty() || binding.has_share {
            let now_ms = self.host.now_ms();
            let is_admitted = valid_ms.is_none_or(|valid_ms| valid_ms.contains(&now_ms));
            let is_paid = is_admitted
                && (self.pay_from_slices(&binding, hits, now_ms, &mut pass)
                    || self.pay(&binding, hits, now_ms, &mut pass));
            if !is_paid {
                return Err(Miss { is_admitted, ..Miss::bound(binding) });
            }
        }
        Ok(Pass { admission, ..pass })
    }

    #[inline(always)]
    fn binding(&self, route_name: &[u8]) -> Option<Rc<KnownBinding>> {
        let (authority, target) = self.request.authority_and_target()?;
        let binding = self.state.memo.binding(route_name, authority)?;
        let path = path::plain_path(target)?;
        if !binding.matches.fit_as_before(self.request, path) {
            return None;
        }
        if !self.config.auth.login_paths.is_empty() && self.config.auth.is_login_path(path) {
            return None;
        }
        // The pipeline would have to remove those, which can change the route.
        if binding.has_headers && self.config.has_clients_copies(binding.plan, self.request) {
            return None;
        }
        let mut scratch = [MaybeUninit::uninit(); SCRATCH_BYTES];
        for (fact, expected) in &binding.observations {
            match (self.host.read_in(fact.property(), &mut scratch), expected) {
                (None, None) => {}
                (Some(value), Some(expected)) if are_equal(&value, expected) => {}
                _ => return None,
            }
        }
        Some(binding)
    }

    #[inline(always)]
    fn admission(&self, binding: &KnownBinding, plan: Index) -> Option<Rc<Admission>> {
        let place =
            binding.sole_credential.as_ref().filter(|_| self.state.memo.may_have_admissions_of(plan))?;
        self.state.memo.admission(binding.rule, &auth::credential_as_sent(place, self.request)?)
    }

    #[inline(never)]
    fn verify_new(self, rule: Index, plan: &TokenOnly) -> NewToken {
        let Self { config, state, request, host } = self;
        let context = RequestContext::new(request, host, config.forwarding, &state.turns);
        context.set_owner(config.tenants.of_rule(rule).tag);
        plan.verify_new(&config.auth, &state.auth_caches, &context)
    }

    /// Says whether this worker's slices have paid for all of the hits. If not, they have paid for none.
    #[inline(always)]
    fn pay_from_slices(
        &self,
        binding: &KnownBinding,
        hits: &[SavedHit],
        now_ms: u64,
        pass: &mut Pass,
    ) -> bool {
        match (hits, &self.state.slices) {
            _ if binding.has_share => false,
            ([], _) => true,
            ([hit], Some(slices)) => {
                hit.spend_slice(slices, now_ms).map(|quota| pass.quota = quota).is_some()
            }
            _ => false,
        }
    }

    /// If this fails nothing is charged, and the pipeline finds the same reason to refuse the request or to pause it.
    #[inline(never)]
    fn pay(self, binding: &KnownBinding, saved: &[SavedHit], now_ms: u64, pass: &mut Pass) -> bool {
        let Self { config, state, request, host } = self;
        let context = RequestContext::new(request, host, config.forwarding, &state.turns).at(now_ms);
        let owners = config.owners(config.target(Some(binding.rule)));
        let hits = saved.iter().map(|hit| config.limits.restore(owners, hit));
        let Some(mut hits) = hits.collect::<Option<Hits<'_>>>() else { return false };
        config.limits.demand_share(owners, &context, &mut hits);
        let mut reservation = Reservation::new(state.limit_stores(), state.slices.as_ref());
        let is_paid = reservation.charge(&context, &hits).is_ok();
        (pass.quota, pass.evictions) = (reservation.quota(), reservation.evictions);
        pass.has_used_a_store = true;
        is_paid
    }
}
