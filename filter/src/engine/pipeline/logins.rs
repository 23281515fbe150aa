//! Finds the login that a request for a callback or a logout belongs to. Neither needs a route of its own.

use postern_shared::config::Index;

use super::replies::may_answer_for;
use crate::engine::auth::Login;
use crate::engine::context::EvalContext;
use crate::engine::decision::Decision;
use crate::engine::loaded::LoadedConfig;
use crate::engine::router::Binding;
use crate::engine::state::WorkerState;
use crate::engine::step::Stop;
use crate::engine::verdict::Refusal;
use crate::engine::wait::Wait;

/// A login, with its policy's name, and a rule that it guards.
type Found<'e> = (&'e Login, &'e str, Option<Index>);

/// The logins on the request's host that have its path. `binding` is the request's own, if it has a route.
fn candidates<'e>(
    config: &'e LoadedConfig,
    eval: &EvalContext<'_>,
    name: &str,
    binding: Option<&Binding<'_>>,
) -> Vec<Found<'e>> {
    let (context, mut found) = (eval.context, Vec::<Found<'e>>::new());
    let bound = binding.and_then(|binding| binding.rule);
    let mut add = |rule: Option<Index>, plan| {
        let Some(plan) = config.plan(plan) else { return };
        for (policy, login) in config.auth.logins(&plan.enforce) {
            if login.paths().contains(&eval.path)
                && !found.iter().any(|(known, ..)| std::ptr::eq(*known, login))
                && rule.is_none_or(|rule| may_answer_for(config, context, name, rule, bound))
                && config.tenants.check_target(context, name, config.target(rule)).is_ok()
            {
                found.push((login, config.policies.get(policy), rule));
            }
        }
    };
    add(bound, binding.and_then(|binding| binding.plan));
    for (rule, _) in config.router.expected_matches(context, name, binding) {
        add(Some(*rule), config.router.rule(*rule).and_then(|rule| rule.plan));
    }
    found
}

/// `None` if no login on this host has the path.
#[inline(never)]
pub(super) fn answer<'e>(
    (config, state): (&'e LoadedConfig, &WorkerState),
    eval: &EvalContext<'_>,
    name: &str,
    binding: Option<&Binding<'_>>,
    decision: &mut Decision<'e>,
) -> Option<Refusal<'e>> {
    let (context, found) = (eval.context, candidates(config, eval, name, binding));
    let (mut meant, mut cookies) = (None, Vec::new());
    for candidate in &found {
        let visit = config.auth.visit(candidate.0, eval, &state.auth_caches);
        if visit.is_meant() {
            meant = meant.or(Some(candidate));
            cookies.extend(visit.cookies_of_logout());
        }
    }
    let (login, policy, rule) = *meant.or(found.first())?;
    decision.rule = rule;
    context.set_owner(config.target(rule).owner.tag);
    let mut stop = config.auth.visit(login, eval, &state.auth_caches).answer().by(policy, None);
    stop.refusal_mut().headers.extend(cookies);
    Some(match stop {
        Stop::Respond(refusal) => refusal,
        Stop::Pause { awaited, fallback } => {
            let (resume_state, bytes) = (context.resume_state.take(), context.request.bytes());
            decision.wait = Some(Wait::new(*awaited, resume_state, context.owner(), bytes));
            fallback
        }
    })
}
