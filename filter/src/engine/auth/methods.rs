//! The authentication methods. One that verifies a credential has a file of its own.

pub(super) mod api_key;
mod basic;
mod external;
mod hmac;
pub(super) mod jwt;
pub(super) mod oidc;
mod x509;

use std::rc::Rc;

use postern_shared::config::{self, Config, Credential, Index};
use postern_shared::expr::{Expression, ParseError, Value};

use super::credential;
use super::failure::{Failure, Unidentified};
use crate::engine::auth_context::{Identity, Origin};
use crate::engine::context::EvalContext;
use crate::engine::external::{Answers, Check, HubConnection};
use crate::engine::load::LoadError;
use crate::engine::parser::Parser;
use crate::engine::secrets::Secrets;

pub(super) enum Method {
    Anonymous,
    Plain(Expression),
    ApiKey(Index),
    Jwt(jwt::Expected),
    X509(x509::Trust),
    External(Check),
    Basic(Check),
    Hmac(config::Hmac),
    Oidc(Box<oidc::Login>),
}

/// What the config gives all rules to verify credentials with.
pub(super) struct Verifiers {
    pub(super) api_keys: api_key::ApiKeys,
    pub(super) key_sets: jwt::KeySets,
    pub(super) hub: HubConnection,
}

/// What a worker has verified already. Each entry names all that it depends on, so it holds under any config.
#[derive(Clone, Default)]
pub(in crate::engine) struct AuthCaches {
    pub(super) tokens: jwt::VerifiedTokens,
    certificates: x509::Certificates,
    pub(in crate::engine) answers: Answers,
    /// Each config has its own, for the secrets that it names.
    pub(in crate::engine) secrets: Rc<Secrets>,
}

impl AuthCaches {
    pub(in crate::engine) fn new(secrets: Secrets) -> Self {
        Self { secrets: Rc::new(secrets), ..Self::default() }
    }
}

impl Verifiers {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        Ok(Self {
            api_keys: api_key::ApiKeys::load(config)?,
            key_sets: jwt::KeySets::load(config),
            hub: HubConnection::of(config),
        })
    }
}

impl Method {
    pub(super) fn load(
        method: &config::Method,
        config: &Config,
        parser: &mut Parser,
    ) -> Result<Self, ParseError> {
        Ok(match method.clone() {
            config::Method::Anonymous => Self::Anonymous,
            config::Method::Plain(source) => Self::Plain(parser.expression(&source)?),
            config::Method::ApiKey(keys) => Self::ApiKey(keys),
            config::Method::Jwt { keys, issuer, audiences, optional_expiry, other_audience_gets_403 } => {
                Self::Jwt(jwt::Expected { keys, issuer, audiences, optional_expiry, other_audience_gets_403 })
            }
            config::Method::X509 { source, authorities } => {
                Self::X509(x509::Trust::load(source, &authorities, config, parser)?)
            }
            config::Method::Outside(check) => Self::External(Check::load(&check, parser)?),
            config::Method::Basic(check) => Self::Basic(Check::load(&check, parser)?),
            config::Method::Hmac(rule) => Self::Hmac(rule),
            config::Method::Oidc(login) => Self::Oidc(Box::new(oidc::Login::load(*login, parser)?)),
        })
    }

    /// At equal priority what can be verified here comes first, and a method that verifies nothing comes last.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::ApiKey(_) | Self::Jwt(_) | Self::X509(_) => 0,
            Self::External(_) | Self::Basic(_) | Self::Oidc(_) => 1,
            // It makes the request wait for its body, which any other credential spares it.
            Self::Hmac(_) => 2,
            Self::Plain(_) => 3,
            Self::Anonymous => 4,
        }
    }

    /// Returns what `WWW-Authenticate` asks for, unless the method verifies nothing.
    pub(super) fn challenge<'a>(&self, place: &'a Credential) -> Option<&'a str> {
        match self {
            Self::Anonymous | Self::Plain(_) => None,
            Self::X509(_) => Some("Certificate"),
            Self::Hmac(_) => Some("Signature"),
            Self::Oidc(_) => Some("Cookie"),
            Self::ApiKey(_) | Self::Jwt(_) | Self::External(_) | Self::Basic(_) => {
                Some(credential::challenge_name(place))
            }
        }
    }

    /// Says whether its credentials are OAuth's access tokens.
    pub(super) fn takes_tokens(&self) -> bool {
        match self {
            Self::Jwt(_) | Self::External(_) => true,
            Self::Anonymous
            | Self::Plain(_)
            | Self::ApiKey(_)
            | Self::X509(_)
            | Self::Basic(_)
            | Self::Hmac(_)
            | Self::Oidc(_) => false,
        }
    }

    pub(super) fn reads_only_its_credential(&self) -> bool {
        match self {
            Self::ApiKey(_) | Self::Jwt(_) => true,
            Self::Anonymous
            | Self::Plain(_)
            | Self::X509(_)
            | Self::External(_)
            | Self::Basic(_)
            | Self::Hmac(_)
            | Self::Oidc(_) => false,
        }
    }

    pub(super) fn identify(
        &self,
        place: &Credential,
        eval: &EvalContext<'_>,
        verifiers: &Verifiers,
        caches: &AuthCaches,
    ) -> Result<Identity, Unidentified> {
        let credential = || credential::find(place, eval.context.request);
        let value = match self {
            Self::Anonymous => return Ok(anonymous()),
            Self::Plain(expression) => {
                let value = expression.evaluate(eval).ok().filter(|value| !value.is_null());
                return Ok(Identity::new(value.ok_or(Failure::Absent)?, Origin::Unverified));
            }
            Self::ApiKey(keys) => return verifiers.api_keys.identify(*keys, &credential()?, eval.context),
            Self::Jwt(expected) => {
                verifiers.key_sets.verify(expected, &credential()?, eval.context, &caches.tokens)?
            }
            Self::X509(trust) => caches.certificates.verify(trust, eval)?,
            Self::External(check) => {
                external::verify(check, &credential()?, eval, &caches.answers, verifiers.hub)?
            }
            Self::Basic(check) => basic::verify(check, &credential()?, eval, caches, verifiers.hub)?,
            Self::Hmac(rule) => hmac::verify(rule, eval.context, &caches.secrets)?,
            Self::Oidc(login) => login.visit(eval, caches, verifiers.hub).identify()?,
        };
        Ok(Identity::new(value, Origin::Other))
    }
}

pub(super) fn anonymous() -> Identity {
    Identity::new(Value::map([("anonymous".into(), Value::Bool(true))]), Origin::Anonymous)
}
