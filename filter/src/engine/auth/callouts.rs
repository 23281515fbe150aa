//! Metadata and callbacks: calls to other services that refuse nothing by themselves.

use std::rc::Rc;

use postern_shared::config;
use postern_shared::expr::{Attribute, Expression, ParseError, Predicate, Scope, Value};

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
    /// For the account of a callback that `explain` and `test` give.
    stated: config::ExternalCheck,
}

impl Callout {
    pub(super) fn load(stated: &config::Callout, parser: &mut Parser) -> Result<Self, ParseError> {
        Ok(Self {
            name: stated.name.as_str().into(),
            priority: stated.priority,
            when: parser.predicate(&stated.when)?,
            check: Check::load(&stated.check, parser)?,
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

    pub(in crate::engine) fn call_back(&self, eval: &EvalContext<'_>, caller: &AuthContext) {
        if self.gated.iter().all(|gated| gated.layer.callbacks.is_empty()) || eval.context.puts_off_calls() {
            return;
        }
        // Filters are for limits. Here one called `identity` must not hide the identity.
        let caller = AuthContext { filters: Vec::new(), ..caller.clone() };
        for (position, gated) in self.active() {
            for callback in &gated.layer.callbacks {
                let (eval, name, policy) =
                    (&self.view_from(position, eval, &caller), &callback.name, gated.policy);
                if callback.when.evaluate(eval) != Ok(true) {
                    continue;
                }
                if callback.check.notify(eval, self.verifiers.hub) == Err(NoAnswer::MissingInput) {
                    eval.context.note("callback", || {
                        format!("\"{name}\" of {policy} is dropped: {}", NoAnswer::MissingInput.reason())
                    });
                    continue;
                }
                eval.context
                    .note("callback", || format!("\"{name}\" of {policy} applies; it is not made here"));
                eval.context.note("sends", || {
                    let fields = [
                        ("callback".into(), Value::String(name.clone())),
                        ("id".into(), callback.stated.id.as_str().into()),
                        ("with".into(), callback.account(eval).unwrap_or_default()),
                    ];
                    Value::map(fields).text().into_owned()
                });
            }
        }
    }
}
