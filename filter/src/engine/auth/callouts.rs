//! Metadata and callbacks: calls to other services that refuse nothing by themselves.

use std::rc::Rc;

use postern_shared::config;
use postern_shared::expr::{Attribute, Expression, ParseError, Predicate, Scope, Value};

use postern_shared::hub::ARRIVED_ARGUMENT;

use super::{Layers, credential};
use crate::engine::auth_context::{AuthContext, RuleResult};
use crate::engine::context::EvalContext;
use crate::engine::external::{Check, CheckResult, NoAnswer};
use crate::engine::parser::Parser;
use crate::engine::step::{StepResult, Stop};

pub(super) struct Callout {
    name: Rc<str>,
    priority: i32,
    when: Predicate,
    check: Check,
    /// It reads `response.code`, so it is made when the response comes.
    pub(super) reads_status: bool,
    /// It reads `auth.callbacks`, so the callbacks before it are waited for.
    reads_callbacks: bool,
    /// For the account of a callback that `explain` and `test` give.
    stated: config::ExternalCheck,
}

impl Callout {
    pub(super) fn load(stated: &config::Callout, parser: &mut Parser) -> Result<Self, ParseError> {
        let first_read = parser.reads().len();
        let (when, check) = (parser.predicate(&stated.when)?, Check::load(&stated.check, parser)?);
        let reads = |wanted| parser.reads().iter().skip(first_read).any(|read| read.attribute == wanted);
        Ok(Self {
            name: stated.name.as_str().into(),
            priority: stated.priority,
            when,
            check,
            reads_status: reads(Attribute::ResponseCode),
            reads_callbacks: reads(Attribute::Callbacks),
            stated: stated.check.clone(),
        })
    }

    /// What the call would carry; `None` if the request lacks some of it.
    fn account(&self, eval: &EvalContext<'_>) -> Option<Value> {
        let mut arguments = Vec::new();
        for (name, source) in &self.stated.arguments {
            let value = Expression::parse(source, Scope::Auth, &mut Vec::new()).ok()?.evaluate(eval).ok()?;
            arguments.push((name.as_str().into(), value));
        }
        Some(Value::map(arguments))
    }
}

impl<'e> Layers<'e> {
    /// One after another, so that each can read those before it. One that fails is absent.
    pub(in crate::engine) fn fetch_metadata(
        &self,
        eval: &EvalContext<'_>,
        caller: &mut AuthContext,
    ) -> StepResult<'e> {
        if self.gated.iter().all(|gated| gated.layer.metadata.is_empty()) {
            return Ok(());
        }
        let callouts = self.active().flat_map(|(position, gated)| {
            gated.layer.metadata.iter().map(move |callout| (position, gated, callout))
        });
        let mut callouts: Vec<_> = callouts.collect();
        callouts.sort_by_key(|(.., callout)| callout.priority);
        for (position, gated, Callout { name, when, check, .. }) in callouts {
            let (eval, policy) = (&self.view_from(position, eval, caller), gated.policy);
            let with_value = |value| RuleResult {
                layer: position,
                attribute: Attribute::Metadata,
                name: name.clone(),
                value,
            };
            let result = match gated.rule_applies(when, eval) {
                Some(Ok(false)) => continue,
                Some(_) => eval.context.unless_body_is_awaited(|| self.fetch(check, eval)),
                None => None,
            };
            let is_put_off =
                |result: &_| matches!(result, CheckResult::Pending(_)) && eval.context.puts_off_calls();
            let Some(result) = result.filter(|result| !is_put_off(result)) else {
                caller.results.push(with_value(None));
                continue;
            };
            eval.context.note("metadata", || {
                let outcome = match &result {
                    CheckResult::Passed(_) => "fetched",
                    CheckResult::Refused => "refused",
                    CheckResult::NoAnswer(cause) => cause.reason(),
                    CheckResult::Pending(awaited) => awaited.timeout_reason(),
                };
                format!("\"{name}\" of {policy}: {outcome}")
            });
            match result {
                CheckResult::Passed(value) => caller.results.push(with_value(Some(value))),
                CheckResult::Pending(awaited) => return Err(Stop::until(awaited).by(policy, Some(name))),
                CheckResult::Refused | CheckResult::NoAnswer(_) => {}
            }
        }
        Ok(())
    }

    fn fetch(&self, check: &Check, eval: &EvalContext<'_>) -> CheckResult {
        match check.credential().map(|place| credential::find(place, eval.context.request)).transpose() {
            Ok(credential) => {
                check.evaluate(eval, credential.as_deref(), &self.caches.answers, self.verifiers.hub)
            }
            Err(_) => CheckResult::NoAnswer(NoAnswer::MissingInput),
        }
    }

    /// Makes the callbacks that are due: at the verdict, or else at the response for those that read its status.
    #[inline(always)]
    pub(in crate::engine) fn call_back(
        &self,
        eval: &EvalContext<'_>,
        caller: &mut AuthContext,
    ) -> StepResult<'e> {
        if self.gated.iter().all(|gated| gated.layer.callbacks.is_empty()) || eval.context.puts_off_calls() {
            return Ok(());
        }
        // Filters are for limits. Here one called `identity` must not hide the identity.
        let filters = std::mem::take(&mut caller.filters);
        let result = self.make_callbacks(eval, caller);
        caller.filters = filters;
        result
    }

    #[inline(never)]
    fn make_callbacks(&self, eval: &EvalContext<'_>, caller: &mut AuthContext) -> StepResult<'e> {
        let is_answered = eval.context.response_code.is_some();
        for (position, gated) in self.active() {
            let callbacks = &gated.layer.callbacks;
            for callback in callbacks.iter().filter(|callback| callback.reads_status == is_answered) {
                let (eval, name) = (&self.view_from(position, eval, caller), &callback.name);
                if callback.when.evaluate(eval) != Ok(true) {
                    continue;
                }
                let is_read = |later: &Callout| later.reads_callbacks && later.priority > callback.priority;
                if is_answered || !callbacks.iter().any(is_read) {
                    self.send(callback, gated.policy, eval);
                    continue;
                }
                // Each request makes its own, so the question must differ from an earlier request's.
                let arrived = eval.context.arrived_ms().to_string();
                match callback.check.evaluate_with(
                    eval,
                    &[(ARRIVED_ARGUMENT, &arrived)],
                    &self.caches.answers,
                    self.verifiers.hub,
                ) {
                    CheckResult::Passed(value) => caller.results.push(RuleResult {
                        layer: position,
                        attribute: Attribute::Callbacks,
                        name: name.clone(),
                        value: Some(value),
                    }),
                    CheckResult::Pending(awaited) => {
                        return Err(Stop::until(awaited).by(gated.policy, Some(name)));
                    }
                    CheckResult::Refused | CheckResult::NoAnswer(_) => {}
                }
            }
        }
        Ok(())
    }

    fn send(&self, callback: &Callout, policy: &str, eval: &EvalContext<'_>) {
        let (context, name) = (eval.context, &callback.name);
        if callback.check.notify(eval, self.verifiers.hub) == Err(NoAnswer::MissingInput) {
            let reason = NoAnswer::MissingInput.reason();
            return context.note("callback", || format!("\"{name}\" of {policy} is dropped: {reason}"));
        }
        context.note("callback", || format!("\"{name}\" of {policy} applies; it is not made here"));
        context.note("sends", || {
            let fields = [
                ("callback".into(), Value::String(name.clone())),
                ("id".into(), callback.stated.id.as_str().into()),
                ("with".into(), callback.account(eval).unwrap_or_default()),
            ];
            Value::map(fields).text().into_owned()
        });
    }
}
