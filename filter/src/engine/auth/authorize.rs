//! Checks on the caller, all of which must pass.

use std::rc::Rc;

use postern_shared::config::{self, Precomputed};
use postern_shared::expr::{Attribute, EvalError, ParseError, Predicate, Value};

use super::addresses::Lists;
use super::methods::{AuthCaches, Verifiers};
use super::{Layers, reply};
use crate::engine::auth_context::{AuthContext, Origin, RuleResult};
use crate::engine::context::EvalContext;
use crate::engine::external::{Check, CheckResult, NoAnswer};
use crate::engine::parser::Parser;
use crate::engine::step::{StepResult, Stop};
use crate::engine::verdict::{Outcome, Refusal};
use crate::engine::wait::Awaited;

pub(super) struct Requirement {
    name: Rc<str>,
    when: Predicate,
    require: Predicate,
    addresses: Option<Box<Lists>>,
    precomputed: Option<Precomputed>,
    outside: Option<Check>,
}

enum RuleFailure {
    Plain,
    Error(EvalError),
    NoAnswer(NoAnswer),
    Pending(Awaited),
}

impl Requirement {
    pub(super) fn load(rule: &config::Authorization, parser: &mut Parser) -> Result<Self, ParseError> {
        Ok(Self {
            name: rule.name.as_str().into(),
            when: parser.predicate(&rule.when)?,
            require: parser.predicate(&rule.require)?,
            addresses: rule.addresses.as_ref().map(Lists::load).transpose()?.map(Box::new),
            precomputed: rule.precomputed.clone(),
            outside: rule.outside.as_ref().map(|check| Check::load(check, parser)).transpose()?,
        })
    }

    /// As [`Self::judge`], but `None` if the rule can be judged only later.
    fn judge_now(
        &self,
        eval: &EvalContext<'_>,
        verifiers: &Verifiers,
        caches: &AuthCaches,
    ) -> Result<Option<Value>, RuleFailure> {
        match eval.context.unless_body_is_awaited(|| self.judge(eval, verifiers, caches)) {
            Some(Err(RuleFailure::Pending(_))) if eval.context.puts_off_calls() => Ok(None),
            result => result.transpose(),
        }
    }

    /// What later rules read as `auth.authorization.<name>`.
    fn judge(
        &self,
        eval: &EvalContext<'_>,
        verifiers: &Verifiers,
        caches: &AuthCaches,
    ) -> Result<Value, RuleFailure> {
        let verdict = |allows: bool| allows.then_some(Value::Bool(true)).ok_or(RuleFailure::Plain);
        let passed = verdict(self.require.evaluate(eval).map_err(RuleFailure::Error)?)?;
        if let Some(lists) = &self.addresses {
            eval.context.mark_request_read();
            verdict(lists.admit(eval.context.source_ip()))?;
        }
        let known =
            self.precomputed.as_ref().map(|precomputed| match eval.caller?.identity.as_ref()?.origin {
                Origin::Anonymous => precomputed.anonymous,
                Origin::ApiKey { set, row } => verifiers.api_keys.verdict(set, row, &precomputed.program),
                Origin::Unverified | Origin::Other => None,
            });
        match (known, &self.outside) {
            (None, None) => Ok(passed),
            (Some(Some(allows)), _) => verdict(allows),
            (Some(None), None) => Err(RuleFailure::Plain),
            (_, Some(check)) => match check.evaluate(eval, None, &caches.answers, verifiers.hub) {
                CheckResult::Passed(value) => Ok(value),
                CheckResult::Refused => Err(RuleFailure::Plain),
                CheckResult::NoAnswer(cause) => Err(RuleFailure::NoAnswer(cause)),
                CheckResult::Pending(awaited) => Err(RuleFailure::Pending(awaited)),
            },
        }
    }
}

impl<'e> Layers<'e> {
    /// Every rule that is not plainly skipped must pass.
    pub(in crate::engine) fn authorize(
        &self,
        eval: &EvalContext<'_>,
        caller: &mut AuthContext,
    ) -> StepResult<'e> {
        for alternative in &caller.alternatives {
            let mut other = AuthContext { identity: Some(alternative.identity.clone()), ..caller.clone() };
            self.authorize_from(alternative.first_layer, eval, &mut other)?;
        }
        self.authorize_from(0, eval, caller)
    }

    fn authorize_from(
        &self,
        first_layer: usize,
        eval: &EvalContext<'_>,
        caller: &mut AuthContext,
    ) -> StepResult<'e> {
        for (position, gated) in self.active().filter(|(position, _)| *position >= first_layer) {
            for rule in &gated.layer.authorization {
                let (eval, name, policy) =
                    (&self.view_from(position, eval, caller), &*rule.name, gated.policy);
                let result = match gated.rule_applies(&rule.when, eval) {
                    Some(Ok(false)) => None,
                    Some(_) => Some(rule.judge_now(eval, self.verifiers, self.caches)),
                    None => Some(Ok(None)),
                };
                eval.context.note("authorize", || {
                    let outcome = match &result {
                        None => "skipped by its `when`".to_owned(),
                        Some(Ok(Some(_))) => "passed".to_owned(),
                        Some(Ok(None)) => "waits for the body".to_owned(),
                        Some(Err(RuleFailure::Plain)) => "denied".to_owned(),
                        Some(Err(RuleFailure::Error(error))) => format!("denied, because {error}"),
                        Some(Err(RuleFailure::NoAnswer(cause))) => {
                            format!("denied, because {}", cause.reason())
                        }
                        Some(Err(RuleFailure::Pending(awaited))) => {
                            format!("denied, because {}", awaited.timeout_reason())
                        }
                    };
                    format!("\"{name}\" of {policy}: {outcome}")
                });
                match result {
                    Some(Err(denial)) => {
                        eval.context.check_expressions()?;
                        return Err(self.denial(denial, name, eval).by(policy, Some(name)));
                    }
                    Some(Ok(value)) if self.gated.iter().any(|gated| gated.layer.reads_authorization) => {
                        caller.results.push(RuleResult {
                            layer: position,
                            attribute: Attribute::Authorization,
                            name: rule.name.clone(),
                            value,
                        });
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn denial(&self, denial: RuleFailure, rule: &str, eval: &EvalContext<'_>) -> Stop<'e> {
        match denial {
            RuleFailure::Pending(awaited) => return Stop::until(awaited),
            RuleFailure::NoAnswer(NoAnswer::Failed(reason)) => {
                return Refusal::new(Outcome::Closed, reason).into();
            }
            RuleFailure::NoAnswer(NoAnswer::MissingInput) | RuleFailure::Plain | RuleFailure::Error(_) => {}
        }
        let reply = self.gated.iter().find_map(|gated| gated.layer.unauthorized.as_ref());
        let refusal = Refusal::new(Outcome::Unauthorized, format!("denied by the rule \"{rule}\""));
        reply::finish(refusal, "Unauthorized".into(), reply, eval).into()
    }
}
