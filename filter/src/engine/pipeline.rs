//! The order in which a request is checked. Any step can respond to it or pause it, and only the last lets it through.

mod steps;

use postern_shared::config::Index;
use postern_shared::hostname;

use super::context::{EvalContext, RequestContext};
use super::decision::Decision;
use super::host_map::lower_case;
use super::loaded::LoadedConfig;
use super::path;
use super::request::split_target;
use super::router::{Bound, Matching};
use super::state::WorkerState;
use super::tenants::Target;
use super::verdict::{Outcome, Refusal};
use steps::Pipeline;

pub(super) fn decide<'e>(
    config: &'e LoadedConfig,
    state: &'e WorkerState,
    context: &RequestContext<'_>,
) -> Decision<'e> {
    let mut decision = Decision::default();
    if let Err(mut refusal) = route_and_check(config, state, context, &mut decision) {
        let rule = decision.rule.and_then(|rule| config.router.rule(rule));
        if let Some(cors) = rule.and_then(|rule| config.cors.get(rule.cors? as usize)) {
            cors.apply(context.request, &mut refusal);
        }
        decision.edits.clear();
        decision.refusal = Some(refusal);
    }
    decision
}

fn route_and_check<'e>(
    config: &'e LoadedConfig,
    state: &'e WorkerState,
    context: &RequestContext<'_>,
    decision: &mut Decision<'e>,
) -> Result<(), Refusal<'e>> {
    let request = context.request;
    let (Some(authority), Some(target)) = (request.pseudo(":authority"), request.pseudo(":path")) else {
        return Err(Refusal::new(Outcome::Malformed, "the host or path is not UTF-8"));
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
    let target_of = |rule: Option<Index>| {
        rule.map_or_else(Target::default, |rule| Target {
            rule: config.router.rule(rule),
            owner: config.tenants.of_rule(rule),
        })
    };
    for rule in [binding.rule].into_iter().chain(binding.others.iter().copied().map(Some)) {
        config.tenants.check_target(context, &name, target_of(rule))?;
    }
    if let Some(metadata) = &binding.unknown_metadata {
        config.tenants.check_unknown_backend(context, metadata)?;
    }
    config.router.choose_strictest(context, &mut binding, &config.tenants)?;
    (decision.rule, decision.plan) = (binding.rule, binding.plan);
    let target = target_of(binding.rule);
    context.set_owner(target.owner.tag);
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
        binding: &binding,
        probe: matching.probe(),
        name: &name,
        target,
    };
    pipeline.run(plan.unwrap_or(&config.empty_plan), decision)
}
