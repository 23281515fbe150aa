//! The steps of a plan that reads or edits bodies.
//!
//! Such a request is decided twice. At its headers, every rule that needs no body is judged, and may refuse it. When the
//! body has ended, all of the rules are judged again.

use std::rc::Rc;

use postern_shared::expr::Value;

use super::steps::Pipeline;
use crate::engine::auth_context::{AuthContext, Edits};
use crate::engine::body::BodyReads;
use crate::engine::body_plan::{BodyPlan, RETRIES_HEADER};
use crate::engine::body_reader::BodyReader;
use crate::engine::buffers::Room;
use crate::engine::decision::Decision;
use crate::engine::fault;
use crate::engine::kept_request::KeptRequest;
use crate::engine::limit::{Hit, Phase, Reservation};
use crate::engine::plan::Plan;
use crate::engine::reply_editor::{Listing, ReplyEditor};
use crate::engine::signed_body::SignedBody;
use crate::engine::step::{StepResult, Stop};
use crate::engine::usage_asker::UsageAsker;
use crate::engine::wait::{Awaited, Bound, Editing, Purpose, ReadBody, ResumeState};

impl<'e> Pipeline<'e, '_> {
    /// Refuses a request whose body the verdict needs and cannot have.
    pub(super) fn check_body_is_readable(&self, body_plan: &BodyPlan) -> StepResult<'e> {
        if !self.config.sees_request_bodies && !body_plan.enforced.is_empty() {
            return Err(fault::NO_CALLBACK.refusal().into());
        }
        let read = self.eval.context.read_body().filter(|read| read.purpose == Purpose::Verdict);
        let Some(ReadBody { enforced: Err(fault), early_status, .. }) = read.as_deref() else {
            return Ok(());
        };
        let mut refusal = fault.refusal();
        // A client would try again after a 503, and the backend would refuse it again.
        if let (true, Some(status @ 400..)) = (*fault == fault::EARLY_REPLY, early_status) {
            refusal.status = *status;
        }
        Err(refusal.into())
    }

    /// Nothing can be judged, and no header can go on, before the caller is known.
    pub(super) fn await_body_to_authenticate(&self) -> Stop<'e> {
        if self.config.holds_headers || self.eval.context.is_dry_run() {
            Stop::until(Awaited::Body)
        } else {
            fault::HEADERS_GO_FIRST.refusal().into()
        }
    }

    /// Whether the body is made to ask for the usage. `hits` is absent while some limits are not known to apply.
    fn asks_for_usage(&self, body_plan: &BodyPlan, hits: Option<&[Hit<'_>]>) -> bool {
        let context = self.eval.context;
        body_plan.asks_for_usage
            && self.config.sees_request_bodies
            && context.expects_body()
            && UsageAsker::is_for(context.request, self.eval.path)
            && hits.is_none_or(|hits| context.needs_body() || hits.iter().any(Hit::asks_for_usage))
    }

    /// Adds the edits that the editing of either body needs. Returns whether the request's body will be edited.
    pub(super) fn add_body_edits(
        &self,
        plan: &Plan,
        body_plan: &BodyPlan,
        hits: &[Hit<'_>],
        edits: &mut Edits,
    ) -> bool {
        let context = self.eval.context;
        let mut set = |name: &str, value| {
            edits.retain(|(edited, _)| edited != name);
            edits.push((name.to_owned(), value));
        };
        let may_count_tokens = context.needs_body() && self.config.limits.any_counts_tokens(&plan.enforce);
        if body_plan.filters_tools || may_count_tokens {
            set("accept-encoding", Some("identity".to_owned()));
        }
        // While a body waits for quota it is in Envoy's buffer, from which a retry would send it to the backend.
        let may_wait_for_quota = !plan.enforce.limits.is_empty() || self.config.limits.has_share(self.target);
        if context.needs_body() && !self.config.holds_headers && may_wait_for_quota {
            set(RETRIES_HEADER, Some("0".to_owned()));
        }
        let will_edit = self.asks_for_usage(body_plan, Some(hits));
        match context.read_body().map(|read| read.editing) {
            Some(Editing::Finished { length }) => set("content-length", Some(length.to_string())),
            Some(Editing::Unfinished) => set("content-length", None),
            None if will_edit => set("content-length", None),
            Some(Editing::None) | None => {}
        }
        will_edit
    }

    /// Pauses an admitted request for its body, unless a limit that needs no body refuses it now.
    pub(super) fn await_body(
        &self,
        caller: &AuthContext,
        hits: &[Hit<'e>],
        enforced: &mut Reservation<'e>,
    ) -> Stop<'e> {
        // While the caller's exports are incomplete, a hit may be on the wrong bucket.
        if !caller.awaits_body
            && let Err(refusal) = enforced.probe(self.eval.context, hits)
        {
            return enforced.reword(refusal.into(), &self.eval.with_caller(caller));
        }
        // These limits guard the backend too, which is about to get the headers.
        if !self.config.holds_headers {
            enforced.keep();
        }
        Stop::until(Awaited::Body)
    }

    /// Why the body must be read before the request waits for anything else, if it must.
    pub(super) fn purpose_of_reading(&self, awaited: &Awaited) -> Option<Purpose> {
        let (body_plan, context) = (self.body_plan?, self.eval.context);
        let is_body = matches!(awaited, Awaited::Body);
        let may_need_it = || {
            (self.config.sees_request_bodies && !body_plan.enforced.is_empty())
                || self.asks_for_usage(body_plan, None)
        };
        if is_body && context.body_asks() > 0 {
            Some(Purpose::Verdict)
        } else if is_body || (self.config.holds_headers && context.expects_body() && may_need_it()) {
            Some(Purpose::PossibleVerdict)
        } else {
            None
        }
    }

    /// Has the proxy keep the body from the backend until the next decision.
    pub(super) fn hold_body(&self, purpose: Purpose, resume_state: ResumeState, decision: &mut Decision<'e>) {
        let Some(body_plan) = self.body_plan else { return };
        let mut reader = self.reader(purpose, [&body_plan.enforced, &body_plan.dry_run], resume_state);
        if !self.config.holds_headers {
            reader.early_edits = Some(std::mem::take(&mut decision.edits));
        }
        decision.body = Some(reader);
        if self.asks_for_usage(body_plan, None) {
            decision.usage_asker = Some(Box::new(UsageAsker::new(self.room())));
        }
    }

    /// Says what is left to do with the bodies of a request that has passed.
    pub(super) fn follow_bodies(
        &self,
        body_plan: &BodyPlan,
        caller: &AuthContext,
        will_edit: bool,
        dry_run: &mut Reservation<'e>,
        decision: &mut Decision<'e>,
    ) {
        let context = self.eval.context;
        if will_edit {
            decision.usage_asker = Some(Box::new(UsageAsker::new(self.room())));
        }
        if context.has_dry_run_asked_for_body() {
            dry_run.refund(context);
            decision.dry_run.clear();
            if self.config.sees_request_bodies {
                let reads = [&BodyReads::default(), &body_plan.dry_run];
                decision.body = Some(self.reader(Purpose::DryRun, reads, self.resume_state_with(caller)));
            }
        }
        if let Some(read) = context.read_body().filter(|_| body_plan.filters_tools)
            && let Ok(body) = &read.enforced
            && body.lists_tools()
        {
            let listing = Listing { kept: self.kept(caller), id: body.rpc_id() };
            decision.reply_editor = Some(Box::new(ReplyEditor::filtering_tools(listing, self.room())));
        }
    }

    /// Takes the steps of a dry run that has waited for the body of a request that has passed.
    pub(super) fn finish_dry_run(
        &self,
        plan: &Plan,
        dry_run: &mut Reservation<'e>,
        decision: &mut Decision<'e>,
    ) {
        let Some(caller) = self.eval.context.resume_state.borrow().caller.clone() else { return };
        self.dry_run_checks(decision, &plan.dry_run, || {
            self.charge(&plan.dry_run, Phase::BeforeAuth, None, dry_run)
        });
        let own_caller = self.admit_in_dry_run(plan, &caller, decision);
        self.charge_in_dry_run(plan, own_caller.as_ref(), &caller, dry_run, decision);
        self.attribute(&plan.enforce, &caller, decision);
    }

    /// Whether the caller may call the tool, as far as that can be told from its name.
    pub(super) fn may_call(&self, tool: &Value) -> bool {
        let (config, context) = (self.config, self.eval.context);
        let Some(known) = context.resume_state.borrow().caller.clone() else { return false };
        let Some(plan) = config.plan(self.plan) else { return false };
        context.suppose_tool(tool);
        let layers = config.auth.layers(&config.policies, &self.state.auth_caches, &plan.enforce, &self.eval);
        let mut caller = known.as_authenticated();
        let result = layers
            .fetch_metadata(&self.eval, &mut caller)
            .and_then(|()| layers.authorize(&self.eval, &mut caller));
        context.check_expressions().is_ok() && result.is_ok()
    }

    fn reader(&self, purpose: Purpose, reads: [&BodyReads; 2], resume_state: ResumeState) -> Box<BodyReader> {
        let context = self.eval.context;
        let mut reader =
            BodyReader::new(purpose, self.bound(), reads, context.request, self.room(), context.now_ms());
        reader.resume_state = resume_state;
        let [enforced, dry_run] = reads.map(|reads| reads.is_signed);
        if enforced || dry_run {
            // A rule that has not been reached at the headers has not said what it signs.
            let has_unreached_rule = purpose != Purpose::DryRun && (dry_run || !context.awaits_signed_body());
            reader.signed = Some(Ok(SignedBody::new(context.take_signings(), has_unreached_rule)));
        }
        Box::new(reader)
    }

    #[inline(never)]
    pub(super) fn kept(&self, caller: &AuthContext) -> KeptRequest {
        let headers =
            self.eval.context.request.headers().map(|(name, value)| (name.to_vec(), value.to_vec()));
        KeptRequest {
            headers: headers.collect(),
            bound: self.bound(),
            resume_state: self.resume_state_with(caller),
        }
    }

    fn resume_state_with(&self, caller: &AuthContext) -> ResumeState {
        ResumeState {
            caller: Some(Rc::new(caller.clone())),
            ..self.eval.context.resume_state.borrow().clone()
        }
    }

    fn bound(&self) -> Bound {
        Bound { rule: self.rule, plan: self.plan, unverified_clients: self.unverified_clients }
    }

    fn room(&self) -> Room {
        self.state.buffers.room(self.eval.context.owner(), self.eval.context.source_ip())
    }
}
