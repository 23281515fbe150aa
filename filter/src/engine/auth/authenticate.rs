//! Tries a plan's authentication rules until one names the caller.

use std::rc::Rc;

use postern_shared::config::{self, Config, Credential, Index};
use postern_shared::expr::{Expression, ParseError, Predicate, Value};

use super::api_key::ApiKeys;
use super::certificate::{Certificates, Trust};
use super::jwt::{Expected, Tokens};
use super::{Alternative, Caller, Gated, Identity, Layers, Origin, credential, reply};
use crate::engine::exchange::View;
use crate::engine::load::Parser;
use crate::engine::outside::{Check, NoAnswer, Outside};
use crate::engine::{LoadError, Outcome, Refusal, Wait};

pub(super) struct Verifiers {
    pub(super) api_keys: ApiKeys,
    pub(super) tokens: Tokens,
    certificates: Certificates,
    pub(super) outside: Outside,
}

impl Verifiers {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        Ok(Self {
            api_keys: ApiKeys::load(config)?,
            tokens: Tokens::load(config),
            certificates: Certificates::default(),
            outside: Outside::load(config),
        })
    }

    /// Keeps what the earlier config has verified by itself.
    pub(super) fn succeed(&mut self, previous: &Self) {
        self.tokens.succeed(&previous.tokens);
        self.certificates = previous.certificates.clone();
    }
}

/// Why one rule did not authenticate a request, least informative first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failure {
    Skipped,
    Absent,
    /// The token names a key that is not in this set, and that the hub could be asked for.
    UnknownKey(Option<Index>),
    Invalid(&'static str),
    /// The fault is the gateway's, and the credential may be good.
    Unverifiable(&'static str),
    NoAnswer(NoAnswer),
}

impl Failure {
    fn reason(self) -> &'static str {
        match self {
            Self::Skipped => "no authentication rule applies to this request",
            Self::Absent => "credential not found",
            Self::UnknownKey(_) => "the token's key is not one of the issuer's",
            Self::Invalid(reason) | Self::Unverifiable(reason) => reason,
            Self::NoAnswer(cause) => cause.reason(),
        }
    }
}

pub(super) struct Authenticator {
    name: String,
    method: Method,
    priority: i32,
    when: Predicate,
    credential: Credential,
    bare_challenge: bool,
    defaults: Vec<(String, Expression)>,
    overrides: Vec<(String, Expression)>,
}

enum Method {
    Anonymous,
    Plain(Expression),
    ApiKey(Index),
    Jwt(Expected),
    X509(Trust),
    Outside(Check),
}

impl Authenticator {
    pub(super) fn load(
        rule: &config::Authentication,
        config: &Config,
        parser: &mut Parser,
    ) -> Result<Self, ParseError> {
        Ok(Self {
            name: rule.name.clone(),
            method: match rule.method.clone() {
                config::Method::Anonymous => Method::Anonymous,
                config::Method::Plain(source) => Method::Plain(parser.expression(&source)?),
                config::Method::ApiKey(keys) => Method::ApiKey(keys),
                config::Method::X509 { source, authorities } => {
                    Method::X509(Trust::load(source, &authorities, config, parser)?)
                }
                config::Method::Outside(check) => Method::Outside(Check::load(&check, parser)?),
                config::Method::Jwt { keys, issuer, audiences, optional_expiry } => {
                    Method::Jwt(Expected { keys, issuer, audiences, optional_expiry })
                }
            },
            priority: rule.priority,
            when: parser.predicate(&rule.when)?,
            credential: rule.credential.clone(),
            bare_challenge: rule.bare_challenge,
            defaults: parser.named(&rule.defaults)?,
            overrides: parser.named(&rule.overrides)?,
        })
    }

    /// At equal priority what can be verified here comes first, and a method that verifies nothing last.
    fn rank(&self) -> (i32, u8) {
        let trust = match self.method {
            Method::ApiKey(_) | Method::Jwt(_) | Method::X509(_) => 0,
            Method::Outside(_) => 1,
            Method::Plain(_) => 2,
            Method::Anonymous => 3,
        };
        (self.priority, trust)
    }

    /// What `WWW-Authenticate` asks for; nothing if the method verifies nothing.
    fn challenge(&self) -> Option<&str> {
        match self.method {
            Method::Anonymous | Method::Plain(_) => None,
            Method::X509(_) => Some("Certificate"),
            Method::ApiKey(_) | Method::Jwt(_) | Method::Outside(_) => {
                Some(credential::challenge_name(&self.credential))
            }
        }
    }

    /// Whether the challenge says that a bearer token was refused, as RFC 6750 asks.
    fn reports_invalid_token(&self, failure: Failure) -> bool {
        !self.bare_challenge
            && matches!(failure, Failure::Invalid(_) | Failure::UnknownKey(_))
            && matches!(self.method, Method::Jwt(_) | Method::Outside(_))
            && matches!(&self.credential, Credential::Prefix(scheme) if scheme.eq_ignore_ascii_case("Bearer"))
    }

    fn identify(&self, view: &View<'_>, verifiers: &Verifiers) -> Result<Identity, Failure> {
        // A rule is a way in, so one whose `when` cannot be evaluated stays shut.
        if self.when.evaluate(view) != Ok(true) {
            return Err(Failure::Skipped);
        }
        let credential = || credential::find(&self.credential, view);
        let value = match &self.method {
            Method::Anonymous => return self.extend(anonymous(), view),
            Method::ApiKey(keys) => {
                return self.extend(verifiers.api_keys.identify(*keys, &credential()?)?, view);
            }
            Method::Plain(expression) => {
                expression.evaluate(view).ok().filter(|value| !value.is_null()).ok_or(Failure::Absent)?
            }
            Method::Jwt(expected) => verifiers.tokens.verify(expected, &credential()?, view.exchange)?,
            Method::X509(trust) => verifiers.certificates.verify(trust, view)?,
            Method::Outside(check) => {
                let answer =
                    verifiers.outside.ask(check, view, Some(&credential()?)).map_err(Failure::NoAnswer)?;
                answer.ok_or(Failure::Invalid("the token is not accepted by the service that checks it"))?
            }
        };
        self.extend(Identity { value, origin: Origin::Other }, view)
    }

    fn extend(&self, identity: Identity, view: &View<'_>) -> Result<Identity, Failure> {
        if self.defaults.is_empty() && self.overrides.is_empty() {
            return Ok(identity);
        }
        let failure = Failure::Invalid("the identity lacks something that the policy extends it with");
        let Value::Map(mut properties) = identity.value.clone() else { return Err(failure) };
        let caller = Caller { identity: Some(identity), ..Caller::default() };
        let view = View { caller: Some(&caller), ..*view };
        let missing = self
            .defaults
            .iter()
            .filter(|(name, _)| caller.identity.as_ref().and_then(|it| it.value.get(name)).is_none());
        for (name, expression) in missing.chain(&self.overrides) {
            Rc::make_mut(&mut properties)
                .insert(name.as_str().into(), expression.evaluate(&view).map_err(|_| failure)?);
        }
        Ok(Identity { value: Value::Map(properties), origin: Origin::Other })
    }
}

fn anonymous() -> Identity {
    Identity { value: Value::map([("anonymous".into(), Value::Bool(true))]), origin: Origin::Anonymous }
}

impl<'e> Layers<'e> {
    /// Without authentication rules the caller is `known`, in a dry run, or else anonymous.
    ///
    /// The layers that surely apply offer their rules together, down to the first override. A layer whose
    /// `when` could not be evaluated must be satisfied on its own, since it may or may not apply. If it
    /// is an override, the caller is who that says, and the layers below it judge their own identity as well.
    pub(in crate::engine) fn authenticate(
        &self,
        view: &View<'_>,
        known: Option<&Caller>,
    ) -> Result<Caller, Refusal<'e>> {
        let authenticates = |gated: &Gated<'_>| !gated.layer.authentication.is_empty();
        let is_sure_override =
            |gated: &Gated<'_>| gated.applies == Some(true) && gated.layer.overrides && authenticates(gated);
        let mut vouched_by = self.gated.iter().position(is_sure_override);
        let reachable =
            self.gated.iter().enumerate().take(vouched_by.map_or(usize::MAX, |position| position + 1));
        let offering = |applies| {
            reachable.clone().filter(move |(_, gated)| gated.applies == applies && authenticates(gated))
        };

        let mut identity = self.first_success(offering(Some(true)).map(|(_, gated)| gated), view)?;
        let mut alternatives = Vec::new();
        // From the lowest up, so that the highest override has the last word.
        for (position, unsure) in offering(None).rev() {
            let own = self.first_success([unsure].into_iter(), view)?;
            if unsure.layer.overrides {
                if let Some(identity) = std::mem::replace(&mut identity, own) {
                    alternatives.push(Alternative { identity, first_layer: position + 1 });
                }
                vouched_by = Some(position);
            } else if identity.is_none() {
                identity = own;
            }
        }
        let identity = identity
            .or_else(|| known?.identity.clone())
            .or_else(|| self.active().next().map(|_| anonymous()));
        Ok(Caller { identity, vouched_by, alternatives, ..Caller::default() })
    }

    /// `None` if `layers` is empty.
    fn first_success<'a>(
        &self,
        layers: impl Iterator<Item = &'a Gated<'e>>,
        view: &View<'_>,
    ) -> Result<Option<Identity>, Refusal<'e>>
    where
        'e: 'a,
    {
        let mut attempts: Vec<Attempt<'e>> = layers
            .flat_map(|gated| {
                gated.layer.authentication.iter().map(|rule| Attempt {
                    policy: gated.policy,
                    rule,
                    failure: Failure::Skipped,
                })
            })
            .collect();
        attempts.sort_by_key(|attempt| attempt.rule.rank());
        let mut unanswered: Option<NoAnswer> = None;
        for (position, Attempt { policy, rule, failure }) in attempts.iter_mut().enumerate() {
            // While a credential may be good, the caller is not let in as someone else for want of an answer.
            if unanswered.is_some_and(|cause| cause.is_worth_waiting_out() || rule.challenge().is_none()) {
                break;
            }
            // Each rule looks for its credential and reads it, and a policy may have thousands.
            if position > 0 && !view.exchange.spend_on_headers() {
                break;
            }
            let result = rule.identify(view, self.verifiers);
            view.exchange.note("authenticate", || {
                let outcome = match &result {
                    Ok(identity) => format!("passed, as {}", identity.value.text()),
                    Err(Failure::Skipped) => "skipped by its `when`".to_owned(),
                    Err(failure) => failure.reason().to_owned(),
                };
                format!("\"{}\" of {policy}: {outcome}", rule.name)
            });
            match result {
                Ok(identity) => return Ok(Some(identity)),
                Err(reason) => *failure = reason,
            }
            if let Failure::NoAnswer(cause) = *failure {
                unanswered = Some(cause);
            }
        }
        view.exchange.check_expressions()?;
        attempts
            .iter()
            .max_by_key(|attempt| attempt.failure)
            .map_or(Ok(None), |worst| Err(self.refusal(worst, &attempts, view)))
    }

    fn refusal(&self, worst: &Attempt<'e>, attempts: &[Attempt<'e>], view: &View<'_>) -> Refusal<'e> {
        let refusal =
            |outcome| Refusal::new(outcome, worst.failure.reason()).by(worst.policy, Some(&worst.rule.name));
        if matches!(worst.failure, Failure::Unverifiable(_) | Failure::NoAnswer(_)) {
            return refusal(Outcome::Closed);
        }
        let challenges = attempts.iter().filter_map(|Attempt { rule, failure, .. }| {
            let realm = rule.name.replace('\\', "\\\\").replace('"', "\\\"");
            let error = if rule.reports_invalid_token(*failure) { ", error=\"invalid_token\"" } else { "" };
            Some(("www-authenticate".to_owned(), format!("{} realm=\"{realm}\"{error}", rule.challenge()?)))
        });
        let wait = attempts.iter().find_map(|attempt| {
            if let Failure::UnknownKey(set) = attempt.failure {
                set.map(Wait::keys).map(Box::new)
            } else {
                None
            }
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
        let reply = self.gated.iter().find_map(|gated| gated.layer.unauthenticated.as_ref());
        reply::finish(
            Refusal { headers: challenges.collect(), wait, ..refusal(Outcome::Unauthenticated) },
            kuadrant_reason,
            reply,
            view,
        )
    }
}

struct Attempt<'e> {
    policy: &'e str,
    rule: &'e Authenticator,
    failure: Failure,
}
