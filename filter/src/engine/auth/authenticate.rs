//! Tries a plan's authentication rules until one names the caller.

use std::rc::Rc;

use postern_shared::config::{self, Config, Credential};
use postern_shared::expr::{Expression, ParseError, Predicate, Value};
use smallvec::SmallVec;

use super::failure::{Failure, Unidentified};
use super::methods::oidc::Login;
use super::methods::{AuthCaches, Method, Verifiers, anonymous};
use super::{Gated, Layers, reply};
use crate::engine::auth_context::{Alternative, AuthContext, Identity, Origin};
use crate::engine::context::EvalContext;
use crate::engine::parser::Parser;
use crate::engine::policy_names::PolicyName;
use crate::engine::step::{StepResult, Stop};
use crate::engine::verdict::{Outcome, Refusal};
use crate::engine::wait::Awaited;

pub(super) struct Authenticator {
    name: String,
    method: Method,
    priority: i32,
    when: Predicate,
    credential: Rc<Credential>,
    bare_challenge: bool,
    defaults: Vec<(String, Expression)>,
    overrides: Vec<(String, Expression)>,
}

impl Authenticator {
    pub(super) fn load(
        rule: &config::Authentication,
        config: &Config,
        parser: &mut Parser,
    ) -> Result<Self, ParseError> {
        Ok(Self {
            name: rule.name.clone(),
            method: Method::load(&rule.method, config, parser)?,
            priority: rule.priority,
            when: parser.predicate(&rule.when)?,
            credential: Rc::new(rule.credential.clone()),
            bare_challenge: rule.bare_challenge,
            defaults: parser.named(&rule.defaults)?,
            overrides: parser.named(&rule.overrides)?,
        })
    }

    /// Where the credential is, if the method reads nothing else of a request.
    pub(super) fn sole_input(&self) -> Option<&Rc<Credential>> {
        self.method.reads_only_its_credential().then_some(&self.credential)
    }

    pub(super) fn login(&self) -> Option<&Login> {
        if let Method::Oidc(login) = &self.method { Some(login) } else { None }
    }

    fn challenge(&self) -> Option<&str> {
        self.method.challenge(&self.credential)
    }

    /// Whether the challenge says that a bearer token was refused, as RFC 6750 asks.
    fn reports_invalid_token(&self, failure: Failure) -> bool {
        !self.bare_challenge
            && matches!(failure, Failure::Invalid(_) | Failure::Forbidden(_) | Failure::UnknownKey(_))
            && self.method.takes_tokens()
            && matches!(&*self.credential, Credential::Prefix(scheme) if scheme.eq_ignore_ascii_case("Bearer"))
    }

    fn identify(
        &self,
        eval: &EvalContext<'_>,
        verifiers: &Verifiers,
        caches: &AuthCaches,
    ) -> Result<Identity, Unidentified> {
        // This rule could admit the request, so it is skipped if its `when` cannot be evaluated.
        if self.when.evaluate(eval) != Ok(true) {
            return Err(Failure::Skipped.into());
        }
        let identity = self.method.identify(&self.credential, eval, verifiers, caches)?;
        if self.defaults.is_empty() && self.overrides.is_empty() {
            return Ok(identity);
        }
        Ok(self.extend(identity, eval)?)
    }

    #[inline(never)]
    fn extend(&self, identity: Identity, eval: &EvalContext<'_>) -> Result<Identity, Failure> {
        let failure = Failure::Invalid("the identity lacks something that the policy extends it with");
        let Value::Map(mut properties) = identity.value().clone() else { return Err(failure) };
        let origin =
            if matches!(identity.origin, Origin::Unverified) { identity.origin } else { Origin::Other };
        let caller = AuthContext { identity: Some(identity), ..AuthContext::default() };
        let eval = EvalContext { caller: Some(&caller), ..*eval };
        let missing = self.defaults.iter().filter(|(name, _)| {
            caller.identity.as_ref().and_then(|identity| identity.value().get(name)).is_none()
        });
        for (name, expression) in missing.chain(&self.overrides) {
            Rc::make_mut(&mut properties)
                .insert(name.as_str().into(), expression.evaluate(&eval).map_err(|_| failure)?);
        }
        Ok(Identity::new(Value::Map(properties), origin))
    }
}

impl<'e> Layers<'e> {
    /// Without authentication rules the caller is `known`, in a dry run, or else anonymous.
    ///
    /// The layers that surely apply offer their rules together, down to the first override. A layer whose
    /// `when` could not be evaluated must be satisfied on its own, since it may or may not apply. If it
    /// is an override, the caller is who that says, and the layers below it judge their own identity as well.
    pub(in crate::engine) fn authenticate(
        &self,
        eval: &EvalContext<'_>,
        known: Option<&AuthContext>,
    ) -> StepResult<'e, AuthContext> {
        let authenticates = |gated: &Gated<'_>| !gated.layer.authentication.is_empty();
        let is_sure_override =
            |gated: &Gated<'_>| gated.applies == Some(true) && gated.layer.overrides && authenticates(gated);
        let mut override_index = self.gated.iter().position(is_sure_override);
        let reachable =
            self.gated.iter().enumerate().take(override_index.map_or(usize::MAX, |position| position + 1));
        let offering = |applies| {
            reachable.clone().filter(move |(_, gated)| gated.applies == applies && authenticates(gated))
        };

        let mut identity = self
            .first_success(offering(Some(true)).flat_map(|(_, gated)| attempts_of(gated)).collect(), eval)?;
        let mut alternatives = Vec::new();
        // From the lowest up, so that the highest override has the last word.
        for (position, unsure) in offering(None).rev() {
            let own = self.first_success(attempts_of(unsure).collect(), eval)?;
            if unsure.layer.overrides {
                if let Some(identity) = std::mem::replace(&mut identity, own) {
                    alternatives.push(Alternative { identity, first_layer: position + 1 });
                }
                override_index = Some(position);
            } else if identity.is_none() {
                identity = own;
            }
        }
        let identity = identity
            .or_else(|| known?.identity.clone())
            .or_else(|| self.active().next().map(|_| anonymous()));
        Ok(AuthContext { identity, override_index, alternatives, ..AuthContext::default() })
    }

    /// `None` if there are no attempts.
    fn first_success(
        &self,
        mut attempts: Attempts<'e>,
        eval: &EvalContext<'_>,
    ) -> StepResult<'e, Option<Identity>> {
        attempts.sort_by_key(|attempt| (attempt.rule.priority, attempt.rule.method.rank()));
        let mut has_unanswered_check = false;
        for (position, Attempt { policy, rule, failure }) in attempts.iter_mut().enumerate() {
            // While a credential may be good, the caller is not let in as someone else for want of an answer.
            if has_unanswered_check && rule.challenge().is_none() {
                break;
            }
            // Each rule looks for its credential and reads it, and a policy may have thousands.
            if position > 0 && !eval.context.spend_on_headers() {
                break;
            }
            let result = rule.identify(eval, self.verifiers, self.caches);
            eval.context.note("authenticate", || {
                let outcome = match &result {
                    Ok(identity) => format!("passed, as {}", identity.value().text()),
                    Err(Unidentified::Failed(Failure::Skipped)) => "skipped by its `when`".to_owned(),
                    Err(Unidentified::Failed(failure)) => failure.reason().to_owned(),
                    Err(Unidentified::Paused(awaited)) => awaited.timeout_reason().to_owned(),
                };
                format!("\"{}\" of {policy}: {outcome}", rule.name)
            });
            match result {
                Ok(identity) => return Ok(Some(identity)),
                Err(Unidentified::Failed(reason)) => *failure = reason,
                Err(Unidentified::Paused(awaited)) => {
                    eval.context.check_expressions()?;
                    return Err(Stop::until(awaited).by(policy, Some(&rule.name)));
                }
            }
            has_unanswered_check |= matches!(failure, Failure::NoAnswer(_));
        }
        eval.context.check_expressions()?;
        attempts
            .iter()
            .max_by_key(|attempt| attempt.failure)
            .map_or(Ok(None), |worst| Err(self.refusal(worst, &attempts, eval)))
    }

    #[inline(never)]
    fn refusal(&self, worst: &Attempt<'e>, attempts: &[Attempt<'e>], eval: &EvalContext<'_>) -> Stop<'e> {
        let refusal =
            |outcome| Refusal::new(outcome, worst.failure.reason()).by(worst.policy, Some(&worst.rule.name));
        if matches!(worst.failure, Failure::Unverifiable(_) | Failure::NoAnswer(_)) {
            return refusal(Outcome::Closed).into();
        }
        for Attempt { policy, rule, failure } in attempts.iter().filter(|it| it.failure != Failure::Skipped) {
            let visit = rule.login().map(|login| login.visit(eval, self.caches, self.verifiers.hub));
            // A token whose key may only be missing gets its chance first.
            let has_other_hope = matches!(worst.failure, Failure::UnknownKey(Some(_)));
            if let Some(visit) = visit.filter(|visit| visit.wants_redirect() && !has_other_hope) {
                return visit.start(failure.reason()).by(policy, Some(&rule.name));
            }
        }
        let challenges = attempts.iter().filter_map(|Attempt { rule, failure, .. }| {
            let realm = rule.name.replace('\\', "\\\\").replace('"', "\\\"");
            let more = match rule.method {
                // Browsers would otherwise be free to send a password in another encoding.
                Method::Basic(_) => ", charset=\"UTF-8\"",
                _ if rule.reports_invalid_token(*failure) => ", error=\"invalid_token\"",
                _ => "",
            };
            Some(("www-authenticate".to_owned(), format!("{} realm=\"{realm}\"{more}", rule.challenge()?)))
        });
        let missing_keys = attempts.iter().find_map(|attempt| {
            let Failure::UnknownKey(set) = attempt.failure else { return None };
            set.map(Awaited::Keys)
        });
        let kuadrant_reason = if attempts.len() == 1 {
            worst.failure.reason().to_owned()
        } else {
            let tried = attempts.iter().filter(|attempt| attempt.failure != Failure::Skipped);
            Value::map(
                tried.map(|attempt| (attempt.rule.name.as_str().into(), attempt.failure.reason().into())),
            )
            .text()
            .into_owned()
        };
        let (outcome, reply) = if matches!(worst.failure, Failure::Forbidden(_)) {
            (Outcome::Unauthorized, self.gated.iter().find_map(|gated| gated.layer.unauthorized.as_ref()))
        } else {
            (
                Outcome::Unauthenticated,
                self.gated.iter().find_map(|gated| gated.layer.unauthenticated.as_ref()),
            )
        };
        let challenge = Refusal { headers: challenges.collect(), ..refusal(outcome) };
        Stop::refuse_unless(missing_keys, reply::finish(challenge, kuadrant_reason, reply, eval))
    }
}

struct Attempt<'e> {
    policy: &'e PolicyName,
    rule: &'e Authenticator,
    failure: Failure,
}

type Attempts<'e> = SmallVec<[Attempt<'e>; 2]>;

fn attempts_of<'e>(gated: &Gated<'e>) -> impl Iterator<Item = Attempt<'e>> {
    gated.layer.authentication.iter().map(|rule| Attempt {
        policy: gated.policy,
        rule,
        failure: Failure::Skipped,
    })
}
