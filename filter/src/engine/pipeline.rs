//! The order in which a request is checked. Any step can respond to it or pause it, and only the last lets it through.

mod attribute;
mod bodies;
mod logins;
mod remember;
mod replies;
mod steps;

use std::rc::Rc;

use postern_shared::expr::Value;
use postern_shared::hostname;

use super::context::{EvalContext, RequestContext};
use super::decision::Decision;
use super::fault;
use super::host_map::lower_case;
use super::loaded::LoadedConfig;
use super::memo::{KnownBinding, Recall};
use super::path;
use super::request::split_target;
use super::router::{Bound, Matching};
use super::state::WorkerState;
use super::tenants::Target;
use super::verdict::{Outcome, Refusal};
use super::wait::{self, Purpose, ReadBody};
use remember::Recorder;
use steps::{Pipeline, Routing};

/// `recall` is absent for a request that must not add to the memo.
pub(super) fn decide<'e>(
    config: &'e LoadedConfig,
    state: &'e WorkerState,
    context: &RequestContext<'_>,
    recall: Option<Recall<'_>>,
) -> Decision<'e> {
    let mut decision = Decision::default();
    let result = match recall {
        Some(Recall { binding: Some(known), is_admitted }) => {
            check_as_bound(config, state, context, known, !is_admitted, &mut decision)
        }
        None if let Some(read) = context.read_body() => {
            check_with_body(config, state, context, &read, &mut decision)
        }
        _ => route_and_check(config, state, context, recall.is_some(), &mut decision),
    };
    if let Err(mut refusal) = result {
        if let Some(body_plan) = config.body_plan(decision.plan) {
            replies::reword(body_plan, context, &mut refusal);
        }
        let rule = decision.rule.and_then(|rule| config.router.rule(rule));
        if let Some(cors) = rule.and_then(|rule| config.cors.get(rule.cors? as usize)) {
            cors.apply(context.request, &mut refusal);
        }
        decision.edits.clear();
        decision.refusal = Some(refusal);
    }
    decision
}

/// Everything that [`route_and_check`] does before the plan is known to hold for this request.
fn check_as_bound<'e>(
    config: &'e LoadedConfig,
    state: &'e WorkerState,
    context: &RequestContext<'_>,
    known: &KnownBinding,
    lacks_admission: bool,
    decision: &mut Decision<'e>,
) -> Result<(), Refusal<'e>> {
    let (path, _) = split_target(context.request.pseudo(":path").ok_or_else(not_text)?);
    let target = Target { rule: config.router.rule(known.rule), owner: known.owner };
    (decision.rule, decision.plan) = (Some(known.rule), known.plan);
    context.set_owner(target.owner.tag);
    let pipeline = Pipeline {
        config,
        state,
        eval: EvalContext::new(context, path),
        normalizations: &[],
        rule: Some(known.rule),
        plan: known.plan,
        policies: &known.policies,
        body_plan: config.body_plan(known.plan),
        target,
        unverified_clients: known.unverified_clients,
        routing: None,
        recorder: lacks_admission.then_some(Recorder { config, memo: &state.memo, context }),
        limit_identity: Some(&known.limit_identity),
    };
    pipeline.run(decision)
}

#[inline(never)]
fn check_with_body<'e>(
    config: &'e LoadedConfig,
    state: &'e WorkerState,
    context: &RequestContext<'_>,
    read: &ReadBody,
    decision: &mut Decision<'e>,
) -> Result<(), Refusal<'e>> {
    let bound = read.bound;
    if config.holds_headers && read.purpose != Purpose::DryRun {
        // The edits are still to be made, and only a binding can tell whether they would change the route.
        let result = route_and_check(config, state, context, false, decision);
        if (decision.rule, decision.plan) == (bound.rule, bound.plan) {
            return result;
        }
        decision.wait = None;
        return Err(fault::ROUTE_CHANGED.refusal());
    }
    // The headers have gone on with their edits, so what Envoy now says of the route may be of the edited request.
    (decision.rule, decision.plan) = (bound.rule, bound.plan);
    let (path, _) = split_target(context.request.pseudo(":path").ok_or_else(not_text)?);
    let normalizations = path::other_normalizations(path).unwrap_or_default();
    let result = pinned(config, state, EvalContext::new(context, path), &normalizations, bound).run(decision);
    decision.edits.clear();
    result
}

/// Says of each tool whether the caller, who has been let ask for their list, may call it.
pub(super) fn judge_tools(
    config: &LoadedConfig,
    state: &WorkerState,
    context: &RequestContext<'_>,
    bound: wait::Bound,
    tools: &[Value],
) -> Vec<bool> {
    let (path, _) = split_target(context.request.pseudo(":path").unwrap_or_default());
    let pipeline = pinned(config, state, EvalContext::new(context, path), &[], bound);
    tools.iter().map(|tool| pipeline.may_call(tool)).collect()
}

/// Makes the callbacks that read the response's status. Returns how many there was no room for.
pub(super) fn call_back(
    config: &LoadedConfig,
    state: &WorkerState,
    context: &RequestContext<'_>,
    bound: wait::Bound,
) -> u32 {
    let (path, _) = split_target(context.request.pseudo(":path").unwrap_or_default());
    let Pipeline { eval, .. } = pinned(config, state, EvalContext::new(context, path), &[], bound);
    let caller = context.resume_state.borrow_mut().caller.take();
    if let Some((plan, caller)) = config.plan(bound.plan).zip(caller) {
        let layers = config.auth.layers(&config.policies, &state.auth_caches, &plan.enforce, &eval);
        // These are never waited for, so none can stop anything.
        layers.call_back(&eval, &mut Rc::unwrap_or_clone(caller)).ok();
    }
    state.hub.as_ref().map_or(0, |hub| hub.send_later(context.take_background_checks()))
}

/// For a request whose headers have passed all that [`route_and_check`] does before the plan.
fn pinned<'e: 'r, 'r>(
    config: &'e LoadedConfig,
    state: &'e WorkerState,
    eval: EvalContext<'r>,
    normalizations: &'r [String],
    wait::Bound { rule, plan, unverified_clients }: wait::Bound,
) -> Pipeline<'e, 'r> {
    let (target, body_plan) = (config.target(rule), config.body_plan(plan));
    eval.context.set_owner(target.owner.tag);
    Pipeline {
        config,
        state,
        eval,
        normalizations,
        rule,
        plan,
        policies: config.plan_or_empty(plan),
        body_plan,
        target,
        unverified_clients,
        routing: None,
        recorder: None,
        limit_identity: None,
    }
}

fn not_text() -> Refusal<'static> {
    Refusal::new(Outcome::Malformed, "the host or path is not UTF-8")
}

#[inline(never)]
fn route_and_check<'e>(
    config: &'e LoadedConfig,
    state: &'e WorkerState,
    context: &RequestContext<'_>,
    may_remember: bool,
    decision: &mut Decision<'e>,
) -> Result<(), Refusal<'e>> {
    let request = context.request;
    let (Some(authority), Some(target)) = (request.pseudo(":authority"), request.pseudo(":path")) else {
        return Err(not_text());
    };
    let (path, _) = split_target(target);
    let name = lower_case(hostname::without_port(authority));
    let matching = Matching::new(request, path);
    let bound = config.router.bind(context, &name, matching.probe());
    if config.has_protected_resource && !matches!(bound, Ok(Bound::Neighbour)) {
        let rule = if let Ok(Bound::Route(binding)) = &bound { binding.rule } else { None };
        if let Some((rule, answer)) = replies::resource_metadata(config, context, &name, path, rule) {
            decision.rule = Some(rule);
            return Err(answer);
        }
    }
    if config.auth.is_login_path(path.as_bytes()) && !matches!(bound, Ok(Bound::Neighbour)) {
        let binding = if let Ok(Bound::Route(binding)) = &bound { Some(binding) } else { None };
        let eval = EvalContext::new(context, path);
        if let Some(answer) = logins::answer((config, state), &eval, &name, binding, decision) {
            return Err(answer);
        }
    }
    let mut binding = match bound? {
        Bound::Route(binding) => binding,
        Bound::Neighbour => return Ok(()),
        Bound::NoRoute => {
            decision.unrouted = true;
            return Ok(());
        }
    };
    (decision.rule, decision.plan) = (binding.rule, binding.plan);
    for rule in [binding.rule].into_iter().chain(binding.others.iter().copied().map(Some)) {
        config.tenants.check_target(context, &name, config.target(rule))?;
    }
    if let Some(metadata) = &binding.unknown_metadata {
        config.tenants.check_unknown_backend(context, metadata)?;
    }
    config.router.choose_strictest(context, &mut binding, &config.tenants)?;
    (decision.rule, decision.plan) = (binding.rule, binding.plan);
    let target = config.target(binding.rule);
    context.set_owner(target.owner.tag);
    let recorder = Recorder { config, memo: &state.memo, context };
    let is_remembered = may_remember
        && path::has_one_reading(path.as_bytes())
        && recorder.binding(&binding, &matching).is_some();
    if binding.plan.is_none() && !binding.is_near_enforced_rules() && !config.limits.has_share(target) {
        return Ok(());
    }

    let ambiguous = || {
        Refusal::new(Outcome::Malformed, "a backend could read this URL as one that other policies protect")
    };
    let plan = config.plan(binding.plan);
    let normalizations = match path::other_normalizations(path) {
        Ok(normalizations) => normalizations,
        Err(_) if binding.is_near_enforced_rules() || plan.is_some_and(|plan| !plan.enforce.is_empty()) => {
            return Err(ambiguous());
        }
        Err(_) => Vec::new(),
    };
    if config.router.escapes_a_rule(&binding, matching.probe(), &normalizations) {
        return Err(ambiguous());
    }
    let pipeline = Pipeline {
        config,
        state,
        eval: EvalContext::new(context, path),
        normalizations: &normalizations,
        rule: binding.rule,
        plan: binding.plan,
        policies: config.plan_or_empty(binding.plan),
        body_plan: config.body_plan(binding.plan),
        target,
        unverified_clients: binding.unverified_clients,
        routing: Some(Routing { binding: &binding, probe: matching.probe(), name: &name }),
        recorder: is_remembered.then_some(recorder),
        limit_identity: None,
    };
    pipeline.run(decision)
}
