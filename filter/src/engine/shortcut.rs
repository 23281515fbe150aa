//! Lets a request pass without the pipeline, if the [memo](super::memo) shows that the pipeline would, or if a valid
//! token is all that its plan asks for.
//!
//! The request is still held against all the evidence of its route, and still charged. Nothing is ever refused here.
//!
//! Between two requests Envoy pushes the module's code out of the processor's caches, so a request costs by how much
//! code it runs, and less by how often. That is why this is short, and inlined into the proxy's callback.

use std::mem::MaybeUninit;
use std::rc::Rc;

use postern_shared::config::{Credential, Index};

use super::attribution::Attribution;
use super::auth::{self, NewToken};
use super::context::RequestContext;
use super::decision::Decision;
use super::host::{EnvoyRoute, Host};
use super::limit::{Hits, Reservation};
use super::loaded::LoadedConfig;
use super::memo::{Admission, KnownBinding, MAX_BINDING_BYTES, Memo, Recall};
use super::path;
use super::request::Request;
use super::router::has_prefix;
use super::state::WorkerState;
use super::verdict::Quota;

/// A request that has passed. Its fields are those of a [`Decision`].
#[derive(Default)]
pub struct Pass {
    pub rule: Index,
    pub plan: Option<Index>,
    pub quota: Option<Quota>,
    pub evictions: u32,
    /// It has paid in shared memory, so [`Engine::has_hub_work`](super::Engine::has_hub_work) may have changed.
    pub has_used_a_store: bool,
    /// It is as [`Engine::attributes_all`](super::Engine::attributes_all) says.
    pub is_reported: bool,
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

    #[cold]
    #[inline(never)]
    fn named(route_name: &[u8]) -> Self {
        Self::unbound(EnvoyRoute::Named(route_name.to_vec()))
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
    /// Fills in `pass`. It is large, so returning it would take more code.
    #[inline(always)]
    pub(super) fn take(&self, pass: &mut Pass) -> Result<(), Miss> {
        let mut scratch = [MaybeUninit::uninit(); MAX_BINDING_BYTES];
        let route_name = self.host.route_name_in(&mut scratch).map_err(Miss::unbound)?;
        let known = matching_binding(self.config, &self.state.memo, self.request, route_name);
        let Some(binding) = known.filter(|known| self.has_same_evidence(known)) else {
            return Err(Miss::named(route_name));
        };
        (pass.rule, pass.plan, pass.is_reported) = (binding.rule, binding.plan, binding.is_reported);
        if let Some(plan) = binding.plan {
            pass.admission = admission(&self.state.memo, &binding, self.request);
            if pass.admission.is_none() {
                let token = if binding.is_token_only {
                    self.verify_new(binding.rule, plan)
                } else {
                    NewToken::Undecided
                };
                if token != NewToken::Valid {
                    let has_wrong_signature = token == NewToken::WrongSignature;
                    return Err(Miss { has_wrong_signature, ..Miss::bound(binding) });
                }
            }
        }
        let (valid_ms, hits) =
            pass.admission.as_ref().map_or((None, &[][..]), |it| (it.valid_ms.as_ref(), it.hits.as_slice()));
        if valid_ms.is_none() && hits.is_empty() && !binding.has_share {
            return Ok(());
        }
        let now_ms = self.host.now_ms();
        if valid_ms.is_some_and(|valid_ms| !valid_ms.contains(&now_ms)) {
            return Err(Miss::bound(binding));
        }
        let is_paid = match hits {
            _ if binding.has_share => false,
            [] => true,
            [hit] => hit.spend_slice(now_ms, &mut pass.quota),
            _ => false,
        };
        if is_paid || self.pay(now_ms, pass) {
            Ok(())
        } else {
            Err(Miss { is_admitted: true, ..Miss::bound(binding) })
        }
    }

    #[inline(always)]
    fn has_same_evidence(&self, binding: &KnownBinding) -> bool {
        for observation in &binding.observations {
            let Some((fact, value)) = *observation else { break };
            if !self.host.fact_is(fact, value.map(|value| binding.texts.get(value))) {
                return false;
            }
        }
        true
    }

    #[inline(never)]
    fn verify_new(self, rule: Index, plan: Index) -> NewToken {
        let Self { config, state, request, host } = self;
        let Some(plan) = config.token_only(plan) else { return NewToken::Undecided };
        let context = RequestContext::new(request, host, config.forwarding, &state.turns);
        context.set_owner(config.tenants.of_rule(rule).tag);
        plan.verify_new(&config.auth, &state.auth_caches, &context)
    }

    /// If this fails nothing is charged, and the pipeline finds the same reason to refuse the request or to pause it.
    #[inline(never)]
    fn pay(self, now_ms: u64, pass: &mut Pass) -> bool {
        let Self { config, state, request, host } = self;
        let context = RequestContext::new(request, host, config.forwarding, &state.turns).at(now_ms);
        let owners = config.owners(config.target(Some(pass.rule)));
        let saved = pass.admission.as_ref().map_or(&[][..], |admission| &admission.hits);
        let hits = saved.iter().map(|hit| config.limits.restore(owners, hit));
        let Some(mut hits) = hits.collect::<Option<Hits<'_>>>() else { return false };
        config.limits.demand_share(owners, &context, &mut hits);
        let mut reservation = Reservation::new(state.limit_stores(), state.slices.as_ref());
        let is_paid = reservation.charge(&context, &hits).is_ok();
        if let ([hit], Some(slices)) = (saved, &state.slices) {
            hit.follow_slice(slices);
        }
        (pass.quota, pass.evictions) = (reservation.quota(), reservation.evictions);
        pass.has_used_a_store = true;
        is_paid
    }
}

/// The binding of an earlier request that agrees with this one in its route's name and its headers.
#[inline(always)]
fn matching_binding(
    config: &LoadedConfig,
    memo: &Memo,
    request: &Request<'_>,
    route_name: &[u8],
) -> Option<Rc<KnownBinding>> {
    let (authority, target) = request.authority_and_target()?;
    memo.binding(route_name, authority).filter(|binding| {
        binding.prefetch();
        let Some(path) = path::plain_path(target) else { return false };
        let fits_as_before = match binding.sole_prefix {
            Some(prefix) => has_prefix(path, binding.texts.get(prefix)),
            None => binding.matches.fit_as_before(request, path),
        };
        fits_as_before
            && !(binding.has_login_paths && config.auth.is_login_path(path))
            // The pipeline would have to remove those, which can change the route.
            && !(binding.has_headers && config.has_clients_copies(binding.plan, request))
    })
}

#[inline(always)]
fn admission(memo: &Memo, binding: &KnownBinding, request: &Request<'_>) -> Option<Rc<Admission>> {
    let place = binding.credential.as_deref()?;
    match auth::own_header(place) {
        Some(name) => memo.admission(binding.rule, request.sole_value(name)?),
        None => admission_by_other_place(memo, binding.rule, place, request),
    }
}

#[inline(never)]
fn admission_by_other_place(
    memo: &Memo,
    rule: Index,
    place: &Credential,
    request: &Request<'_>,
) -> Option<Rc<Admission>> {
    memo.admission(rule, &auth::credential_as_sent(place, request)?)
}
