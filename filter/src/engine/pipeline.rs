//! The order in which a request is checked. Any step can respond to it or pause it, and only the last lets it through.

mod remember;
mod steps;

use postern_shared::hostname;

use super::context::{EvalContext, RequestContext};
use super::decision::Decision;
use super::host_map::lower_case;
use super::loaded::LoadedConfig;
use super::memo::{KnownBinding, Recall};
use super::path;
use super::request::split_target;
use super::router::{Bound, Matching};
use super::state::WorkerState;
use super::verdict::{Outcome, Refusal};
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
        _ => route_and_check(config, state, context, recall.is_some(), &mut decision),
    };
    if let Err(mut refusal) = result {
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
    let target = config.target(Some(known.rule));
    (decision.rule, decision.plan) = (Some(known.rule), known.plan);
    context.set_owner(target.owner.tag);
    let pipeline = Pipeline {
        config,
        state,
        eval: EvalContext::new(context, path),
        normalizations: &[],
        rule: Some(known.rule),
        plan: known.plan,
        target,
        unverified_clients: known.unverified_clients,
        routing: None,
        recorder: lacks_admission.then_some(Recorder { config, memo: &state.memo, context }),
    };
    pipeline.run(decision)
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
    let mut binding = match config.router.bind(context, &name, matching.probe())? {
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
        target,
        unverified_clients: binding.unverified_clients,
        routing: Some(Routing { binding: &binding, probe: matching.probe(), name: &name }),
        recorder: is_remembered.then_some(recorder),
    };
    pipeline.run(decision)
}
