//! The steps of a plan: limits before auth, auth, isolation, and the other limits. Each has its dry run after it.

use std::cell::Cell;
use std::rc::Rc;

use postern_shared::config::{Index, Rule};

use super::remember::Recorder;
use crate::engine::auth_context::{AuthContext, Edits};
use crate::engine::body_plan::BodyPlan;
use crate::engine::context::EvalContext;
use crate::engine::decision::Decision;
use crate::engine::limit::{Hit, Hits, KeptIdentity, Phase, Reservation};
use crate::engine::loaded::LoadedConfig;
use crate::engine::plan::{Checks, Plan};
use crate::engine::router::{Binding, Probe};
use crate::engine::state::WorkerState;
use crate::engine::step::{StepResult, Stop};
use crate::engine::tenants::Target;
use crate::engine::verdict::{Outcome, Refusal};
use crate::engine::wait::{Awaited, Purpose, Wait};
use crate::engine::{auth, isolation};

/// A request that is bound to a rule, on its way through that rule's plan.
pub(super) struct Pipeline<'e, 'r> {
    pub(super) config: &'e LoadedConfig,
    pub(super) state: &'e WorkerState,
    pub(super) eval: EvalContext<'r>,
    /// The other ways in which a backend may read the path.
    pub(super) normalizations: &'r [String],
    pub(super) rule: Option<Index>,
    pub(super) plan: Option<Index>,
    /// Those of `plan`.
    pub(super) policies: &'r Plan,
    /// It is present if the plan does anything with bodies.
    pub(super) body_plan: Option<&'e BodyPlan>,
    pub(super) target: Target<'e>,
    pub(super) unverified_clients: bool,
    /// It is absent if no edit of the plan's can change the request's route.
    pub(super) routing: Option<Routing<'e, 'r>>,
    /// It is present if what the plan concludes is worth keeping.
    pub(super) recorder: Option<Recorder<'r>>,
    /// It is present if the memo has the request's binding.
    pub(super) limit_identity: Option<&'r KeptIdentity>,
}

/// How the request was bound.
#[derive(Clone, Copy)]
pub(super) struct Routing<'e, 'r> {
    pub(super) binding: &'r Binding<'e>,
    pub(super) probe: Probe<'r>,
    /// The host, in lower case and without its port.
    pub(super) name: &'r str,
}

impl<'e> Pipeline<'e, '_> {
    /// Takes the request through the steps, and settles its charges by how they ended.
    pub(super) fn run(&self, decision: &mut Decision<'e>) -> Result<(), Refusal<'e>> {
        let (state, context) = (self.state, self.eval.context);
        let plan = self.policies;
        let mut enforced = Reservation::new(state.limit_stores(), state.slices.as_ref());
        let mut dry_run = Reservation::for_dry_run(state.limit_stores());

        let is_costly = self.plan.and_then(|plan| state.costly_plans.get(plan as usize));
        let turn = if is_costly.is_some_and(Cell::get) { context.take_turn() } else { Ok(()) };
        let has_passed = self.body_plan.is_some()
            && context.read_body().is_some_and(|read| read.purpose == Purpose::DryRun);
        let mut caller = AuthContext::default();
        let result = match turn {
            // A dry run delays no request, so one that gets no turn has no verdict.
            Err(_) if has_passed => Ok(()),
            Ok(()) if has_passed => {
                self.finish_dry_run(plan, &mut dry_run, decision);
                Ok(())
            }
            Ok(()) => self.check(plan, &mut caller, (&mut enforced, &mut dry_run), decision),
            Err(awaited) => Err(Stop::until(awaited)),
        };
        if let Some(is_costly) = is_costly
            && context.had_costly_expressions()
        {
            is_costly.set(true);
        }
        context.end_turn();
        if result.is_err() || !decision.dry_run.is_empty() {
            self.attribute(&plan.enforce, &caller, decision);
            if let Some(attribution) = decision.attribution.as_mut().and_then(Rc::get_mut) {
                attribution.full_bucket = enforced.full_bucket();
            }
        }
        if let Some(session) = &context.resume_state.borrow().session {
            decision.cookies.clone_from(&session.cookies);
        }
        if self.config.auth.has_late_callbacks
            && !has_passed
            && self.config.auth.calls_back_late(&plan.enforce)
        {
            // A webhook whose signature is still to be verified has named nobody.
            let caller = if context.awaits_signed_body() { &AuthContext::default() } else { &caller };
            decision.callbacks = Some(Box::new(self.kept(caller)));
        }

        let mut is_paused = false;
        let verdict = match result {
            Ok(()) => {
                enforced.open_meter(context, &mut decision.meter);
                dry_run.open_meter(context, &mut decision.meter);
                Ok(())
            }
            Err(Stop::Respond(refusal)) => Err(refusal),
            Err(Stop::Pause { awaited, fallback }) => {
                if self.can_arrive(&awaited) {
                    let purpose = self.purpose_of_reading(&awaited);
                    let mut resume_state = context.resume_state.take();
                    enforced.record_kept(&mut resume_state.payments);
                    enforced.refund(context);
                    dry_run.refund(context);
                    match purpose {
                        Some(purpose) => self.hold_body(purpose, resume_state, decision),
                        None => {
                            let bytes = context.request.bytes();
                            decision.wait = Some(Wait::new(*awaited, resume_state, context.owner(), bytes));
                        }
                    }
                    is_paused = true;
                }
                Err(fallback)
            }
        };
        // A paused request makes these calls when it has been resumed.
        if let (false, Some(hub)) = (is_paused, &state.hub) {
            decision.dropped_calls = hub.send_later(context.take_background_checks());
        }
        decision.quota = enforced.quota();
        if enforced.has_more_to_do() || dry_run.has_more_to_do() {
            decision.listed_quotas = enforced.listed_quotas();
            for reservation in [&mut enforced, &mut dry_run].into_iter().filter(|_| !is_paused) {
                reservation.hand_on(context, &mut decision.reply_charges, &mut decision.permits);
            }
        }
        decision.evictions = enforced.evictions + dry_run.evictions;
        verdict
    }

    fn can_arrive(&self, awaited: &Awaited) -> bool {
        let hub = self.state.hub.as_ref();
        match awaited {
            Awaited::Slices(_)
            | Awaited::Refunds(..)
            | Awaited::Slot { .. }
            | Awaited::Turn(_)
            | Awaited::Body => true,
            Awaited::Keys(_) => hub.is_some_and(|hub| !hub.is_down(self.eval.context.host)),
            Awaited::Leases(_)
            | Awaited::Returns(_)
            | Awaited::Pod(_)
            | Awaited::KeyShard { .. }
            | Awaited::Secret(_)
            | Awaited::Answer(_) => hub.is_some(),
        }
    }

    /// A dry run takes each step right after the enforced policies have passed it, so it reports the
    /// requests that enforcing it would newly refuse.
    fn check(
        &self,
        plan: &Plan,
        caller: &mut AuthContext,
        (enforced, dry_run): (&mut Reservation<'e>, &mut Reservation<'e>),
        decision: &mut Decision<'e>,
    ) -> StepResult<'e> {
        let context = self.eval.context;
        self.check_open(&plan.enforce)?;
        if let Some(body_plan) = self.body_plan {
            self.check_body_is_readable(body_plan)?;
        }

        if self.config.limits.any_before_auth(&plan.enforce) {
            let unpaid = enforced.resume(context, self.hits(&plan.enforce, Phase::BeforeAuth, None)?);
            enforced.charge(context, &unpaid).map_err(|stop| enforced.reword(stop, &self.eval))?;
        }
        self.dry_run_checks(decision, &plan.dry_run, || {
            self.charge(&plan.dry_run, Phase::BeforeAuth, None, dry_run)
        });

        let admitted = self.admit(&plan.enforce, None, caller);
        // These limits guard other services, so a request that calls one stays charged, even if its client leaves.
        let awaits_answer =
            matches!(&admitted, Err(Stop::Pause { awaited, .. }) if matches!(**awaited, Awaited::Answer(_)));
        if awaits_answer || context.uses_another_service() {
            enforced.keep();
        }
        admitted?;
        self.assign_plan(&plan.enforce, caller);
        let mut hits = self.hits(&plan.enforce, Phase::AfterAuth, Some(caller))?;
        let mut last_edits = self.last_edits(&plan.enforce, caller)?;
        if self.config.reports.attributes_all {
            self.attribute(&plan.enforce, caller, decision);
        }
        if let Some((recorder, rule_and_plan)) = self.recorder.zip(self.rule.zip(self.plan)) {
            recorder.admission(
                rule_and_plan,
                &plan.enforce,
                last_edits.as_ref().unwrap_or(&caller.edits),
                &hits,
                decision.attribution.as_ref(),
            );
        }
        let edits = last_edits.as_mut().unwrap_or(&mut caller.edits);
        let will_edit_body =
            self.body_plan.is_some_and(|body_plan| self.add_body_edits(plan, body_plan, &hits, edits));
        self.complete(edits, &mut hits)?;
        // An edited body is held with its headers where it can be, so that they can state its length.
        if context.needs_body() || (will_edit_body && self.config.holds_headers) {
            let stop = self.await_body(caller, &hits, enforced);
            dry_run.refund(context);
            decision.edits = last_edits.unwrap_or_else(|| std::mem::take(&mut caller.edits));
            return Err(stop);
        }
        let dry_run_caller = self.admit_in_dry_run(plan, caller, decision);

        if let Err(stop) = enforced.charge(context, &hits) {
            dry_run.refund(context);
            context.resume_state.borrow_mut().is_admitted = true;
            return Err(enforced.reword(stop, &self.eval.with_caller(caller)));
        }
        self.charge_in_dry_run(plan, dry_run_caller.as_ref(), caller, dry_run, decision);

        if let Some(body_plan) = self.body_plan {
            self.follow_bodies(body_plan, caller, will_edit_body, dry_run, decision);
        }
        decision.edits = last_edits.unwrap_or_else(|| std::mem::take(&mut caller.edits));
        Ok(())
    }

    /// Returns who the caller is to the policies of the dry run, if they admit it.
    #[inline(always)]
    pub(super) fn admit_in_dry_run(
        &self,
        plan: &Plan,
        caller: &AuthContext,
        decision: &mut Decision<'e>,
    ) -> Option<AuthContext> {
        if plan.dry_run.is_empty() {
            return None;
        }
        let mut own = AuthContext::default();
        let admitted = self.dry_run(decision, || {
            self.check_open(&plan.dry_run)?;
            self.admit(&plan.dry_run, Some(caller), &mut own)
        });
        if !plan.dry_run.auth.is_empty() && plan.enforce.auth.is_empty() {
            self.attribute(&plan.dry_run, &own, decision);
        }
        admitted.map(|()| own)
    }

    #[inline(always)]
    pub(super) fn charge_in_dry_run(
        &self,
        plan: &Plan,
        dry_run_caller: Option<&AuthContext>,
        caller: &AuthContext,
        dry_run: &mut Reservation<'e>,
        decision: &mut Decision<'e>,
    ) {
        let known = dry_run_caller.filter(|_| !plan.dry_run.auth.is_empty()).unwrap_or(caller);
        self.dry_run_checks(decision, &plan.dry_run, || {
            let mut known = known.clone();
            self.assign_plan(&plan.enforce, &mut known);
            self.assign_plan(&plan.dry_run, &mut known);
            self.charge(&plan.dry_run, Phase::AfterAuth, Some(&known), dry_run)
        });
    }

    fn assign_plan(&self, checks: &Checks, caller: &mut AuthContext) {
        self.config.limits.assign_plan(checks, caller, self.eval, self.normalizations);
    }

    /// All of the edits, if they are more than those of `caller`, which expressions can see.
    fn last_edits(&self, checks: &Checks, caller: &AuthContext) -> StepResult<'e, Option<Edits>> {
        let context = self.eval.context;
        let mut edits = self.config.auth.strip(checks, context);
        if edits.is_empty() && caller.secret_headers.is_empty() {
            return Ok(None);
        }
        edits.retain(|(name, _)| caller.header(name).is_none());
        edits.extend_from_slice(&caller.edits);
        let namespace = self.target.rule.map(Rule::namespace);
        auth::set_secret_headers(
            &caller.secret_headers,
            namespace,
            &self.state.auth_caches.secrets,
            context,
            &mut edits,
        )?;
        Ok(Some(edits))
    }

    /// Adds the hits and the edits that no policy states, and makes sure that the edits keep the request on its route.
    fn complete(&self, edits: &mut Edits, hits: &mut Hits<'e>) -> StepResult<'e> {
        // With the last limits, so that a request that anything refuses uses none of it.
        self.config.limits.demand_share(self.config.owners(self.target), self.eval.context, hits);
        if hits.iter().any(Hit::counts_tokens) {
            // The usage in a compressed reply cannot be read.
            edits.retain(|(name, _)| name != "accept-encoding");
            edits.push(("accept-encoding".to_owned(), Some("identity".to_owned())));
        }
        if let Some(Routing { binding, probe, name }) = self.routing
            && self.config.router.edits_reroute(binding, name, probe, edits)
        {
            let reason = "the headers that the policy sets would change the route";
            return Err(Refusal::new(Outcome::Unauthorized, reason).into());
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn dry_run_checks<T>(
        &self,
        decision: &mut Decision<'e>,
        checks: &Checks,
        step: impl FnOnce() -> StepResult<'e, T>,
    ) -> Option<T> {
        if checks.is_empty() { None } else { self.dry_run(decision, step) }
    }

    #[inline(never)]
    fn dry_run<T>(&self, decision: &mut Decision<'e>, step: impl FnOnce() -> StepResult<'e, T>) -> Option<T> {
        let context = self.eval.context;
        match context.as_dry_run(step) {
            Ok(value) => return Some(value),
            Err(Stop::Respond(refusal)) => decision.dry_run.push(refusal),
            // A dry run delays no request.
            Err(Stop::Pause { awaited, fallback }) => match *awaited {
                // There is no verdict this time, and the answer is fetched for the sake of later requests.
                Awaited::Answer(pending_check) => context.send_later(pending_check, true),
                Awaited::Turn(_) | Awaited::KeyShard { .. } | Awaited::Secret(_) | Awaited::Body => {}
                Awaited::Keys(_)
                | Awaited::Pod(_)
                | Awaited::Leases(_)
                | Awaited::Returns(_)
                | Awaited::Refunds(..)
                | Awaited::Slot { .. }
                | Awaited::Slices(_) => decision.dry_run.push(fallback),
            },
        }
        None
    }

    fn check_open(&self, checks: &Checks) -> StepResult<'e> {
        let Some(policy) = checks.closed_by else { return Ok(()) };
        let reason = "a policy of this route is broken; its status or `postern check` says why";
        Err(Refusal::new(Outcome::Closed, reason).by(self.config.policies.get(policy), None).into())
    }

    /// Policies that test the path must admit the request under each reading of it.
    /// `caller` gets what is known of the caller, even if the request is refused.
    fn admit(
        &self,
        checks: &Checks,
        known: Option<&AuthContext>,
        caller: &mut AuthContext,
    ) -> StepResult<'e> {
        let config = self.config;
        self.admit_as(checks, self.eval, known, caller)?;
        if !self.normalizations.is_empty()
            && (config.auth.reads_path(checks) || config.isolation.reads_path(checks))
        {
            for path in self.normalizations {
                self.eval.context.note("path", || format!("a backend may read the path as {path}"));
                let mut other = AuthContext::default();
                self.admit_as(checks, EvalContext { path, ..self.eval }, known, &mut other)?;
                if !caller.is_authenticated() {
                    *caller = other;
                }
            }
        }
        Ok(self.eval.context.check_expressions()?)
    }

    fn admit_as(
        &self,
        checks: &Checks,
        eval: EvalContext<'_>,
        known: Option<&AuthContext>,
        caller: &mut AuthContext,
    ) -> StepResult<'e> {
        let config = self.config;
        let layers = config.auth.layers(&config.policies, &self.state.auth_caches, checks, &eval);
        let mut steps = || -> StepResult<'e> {
            *caller = match eval.context.unless_body_is_awaited(|| layers.authenticate(&eval, known)) {
                Some(result) if self.body_plan.is_none() || !layers.authentication_awaits_body() => result?,
                _ => return Err(self.await_body_to_authenticate()),
            };
            let identified = EvalContext { caller: Some(caller), ..eval };
            config.isolation.check(self.isolation_inputs(), checks, &identified)?;
            layers.fetch_metadata(&eval, caller)?;
            layers.authorize(&eval, caller)?;
            layers.export(&eval, config.holds_headers || eval.context.is_dry_run(), caller)
        };
        let result = steps();
        // Once for a request, and not for each reading of its path.
        let is_paused =
            matches!(&result, Err(Stop::Pause { awaited, .. }) if matches!(**awaited, Awaited::Answer(_)));
        if std::ptr::eq(eval.path, self.eval.path) && !eval.context.is_dry_run() && !is_paused {
            layers.call_back(&eval, caller)?;
        }
        result
    }

    fn isolation_inputs(&self) -> isolation::Inputs<'e> {
        isolation::Inputs {
            policies: &self.config.policies,
            tenants: &self.config.tenants,
            pods: &self.state.pods,
            proxy_protocol: self.config.proxy_protocol,
            target: self.target,
            unverified_clients: self.unverified_clients,
        }
    }

    fn hits(
        &self,
        checks: &Checks,
        phase: Phase,
        caller: Option<&AuthContext>,
    ) -> Result<Hits<'e>, Refusal<'e>> {
        let eval = EvalContext { caller, ..self.eval };
        let hits = self.config.limits.hits(
            self.config.owners(self.target),
            checks,
            phase,
            eval,
            self.normalizations,
            self.limit_identity,
        );
        eval.context.check_expressions().map(|()| hits)
    }

    pub(super) fn charge(
        &self,
        checks: &Checks,
        phase: Phase,
        caller: Option<&AuthContext>,
        reservation: &mut Reservation<'e>,
    ) -> StepResult<'e> {
        reservation.charge(self.eval.context, &self.hits(checks, phase, caller)?)
    }
}
