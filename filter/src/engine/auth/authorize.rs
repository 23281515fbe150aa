//! Checks on the caller, all of which must pass.

use std::rc::Rc;

use postern_shared::config::{self, Precomputed};
use postern_shared::expr::{Attribute, EvalError, ParseError, Predicate, Value};

use super::authenticate::Verifiers;
use super::{Caller, Layers, Origin, reply};
use crate::engine::exchange::View;
use crate::engine::load::Parser;
use crate::engine::outside::{Check, NoAnswer};
use crate::engine::{Outcome, Refusal};

pub(super) struct Requirement {
    name: Rc<str>,
    when: Predicate,
    require: Predicate,
    precomputed: Option<Precomputed>,
    outside: Option<Check>,
}

enum Denial {
    Plain,
    Error(EvalError),
    NoAnswer(NoAnswer),
}

impl Requirement {
    pub(super) fn load(rule: &config::Authorization, parser: &mut Parser) -> Result<Self, ParseError> {
        Ok(Self {
            name: rule.name.as_str().into(),
            when: parser.predicate(&rule.when)?,
            require: parser.predicate(&rule.require)?,
            precomputed: rule.precomputed.clone(),
            outside: rule.outside.as_ref().map(|check| Check::load(check, parser)).transpose()?,
        })
    }

    /// What later rules read as `auth.authorization.<name>`.
    fn judge(&self, view: &View<'_>, verifiers: &Verifiers) -> Result<Value, Denial> {
        let verdict = |allows: bool| allows.then_some(Value::Bool(true)).ok_or(Denial::Plain);
        let passed = verdict(self.require.evaluate(view).map_err(Denial::Error)?)?;
        let known =
            self.precomputed.as_ref().map(|precomputed| match view.caller?.identity.as_ref()?.origin {
                Origin::Anonymous => precomputed.anonymous,
                Origin::ApiKey(set, row) => verifiers.api_keys.verdict(set, row, &precomputed.program),
                Origin::Other => None,
            });
        match (known, &self.outside) {
            (None, None) => Ok(passed),
            (Some(Some(allows)), _) => verdict(allows),
            (Some(None), None) => Err(Denial::Plain),
            (_, Some(check)) => {
                verifiers.outside.ask(check, view, None).map_err(Denial::NoAnswer)?.ok_or(Denial::Plain)
            }
        }
    }
}

impl<'e> Layers<'e> {
    /// Every rule that is not plainly skipped must pass.
    pub(in crate::engine) fn authorize(
        &self,
        view: &View<'_>,
        caller: &mut Caller,
    ) -> Result<(), Refusal<'e>> {
        for alternative in &caller.alternatives {
            let mut other = Caller { identity: Some(alternative.identity.clone()), ..caller.clone() };
            self.authorize_from(alternative.first_layer, view, &mut other)?;
        }
        self.authorize_from(0, view, caller)
    }

    fn authorize_from(
        &self,
        first_layer: usize,
        view: &View<'_>,
        caller: &mut Caller,
    ) -> Result<(), Refusal<'e>> {
        for (position, gated) in self.active().filter(|(position, _)| *position >= first_layer) {
            for rule in &gated.layer.authorization {
                let (view, name, policy) =
                    (&self.view_from(position, view, caller), &*rule.name, gated.policy);
                let result =
                    (rule.when.evaluate(view) != Ok(false)).then(|| rule.judge(view, self.verifiers));
                view.exchange.note("authorize", || {
                    let outcome = match &result {
                        None => "skipped by its `when`".to_owned(),
                        Some(Ok(_)) => "passed".to_owned(),
                        Some(Err(Denial::Plain)) => "denied".to_owned(),
                        Some(Err(Denial::Error(error))) => format!("denied, because {error}"),
                        Some(Err(Denial::NoAnswer(cause))) => format!("denied, because {}", cause.reason()),
                    };
                    format!("\"{name}\" of {policy}: {outcome}")
                });
                match result {
                    Some(Err(denial)) => {
                        view.exchange.check_expressions()?;
                        return Err(self.denial(&denial, name, view).by(policy, Some(name)));
                    }
                    Some(Ok(value)) if self.gated.iter().any(|gated| gated.layer.reads_authorization) => {
                        caller.findings.push((position, Attribute::Authorization, rule.name.clone(), value));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn denial(&self, denial: &Denial, rule: &str, view: &View<'_>) -> Refusal<'e> {
        if let Denial::NoAnswer(cause @ (NoAnswer::Failed(_) | NoAnswer::Pending)) = denial {
            return Refusal::new(Outcome::Closed, cause.reason());
        }
        let reply = self.gated.iter().find_map(|gated| gated.layer.unauthorized.as_ref());
        let refusal = Refusal::new(Outcome::Unauthorized, format!("denied by the rule \"{rule}\""));
        reply::finish(refusal, "Unauthorized".into(), reply, view)
    }
}
