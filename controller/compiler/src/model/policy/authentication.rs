//! The authentication methods, as the compiler knows them. One that verifies a credential has a file of its own.
//!
//! Every `match` on [`AuthMethod`] lists all its variants, so that rustc finds each place that a new one concerns.

mod api_key;
mod basic;
mod external;
mod hmac;
pub(super) mod jwt;
pub(super) mod oidc;
mod secrets;
mod x509;

pub use jwt::{Jwt, SigningKeys};
pub use secrets::{SecretQuery, SecretScope};
pub use x509::X509;

use postern_api::spec::AuthenticationSpec;
use postern_api::{Field, Problem};
use postern_shared::config::{Credential, ExternalCheck, Hmac, Login};
use postern_shared::expr::{Condition, Source};

use super::external::Call;
use super::lowering::{Lowering, exactly_one};

/// One authentication rule. Planning turns it into the config's, once it knows which keys the rule gets.
#[derive(Debug, PartialEq)]
pub struct Authentication {
    pub method: AuthMethod,
    pub priority: i32,
    pub when: Vec<Condition>,
    pub credential: Credential,
    /// The backend must not get the credential.
    pub strips: bool,
    /// The challenge has no `error`, as Kuadrant's has none.
    pub bare_challenge: bool,
    pub defaults: Vec<(String, Source)>,
    pub overrides: Vec<(String, Source)>,
}

#[derive(Debug, PartialEq)]
pub enum AuthMethod {
    Anonymous,
    Plain(Source),
    ApiKey(SecretQuery),
    Jwt(Jwt),
    X509(X509),
    External(ExternalCheck),
    Basic(ExternalCheck),
    Hmac(Hmac),
    Oidc(Login),
}

impl AuthMethod {
    /// Whether it lets a caller in without a credential.
    pub fn is_unverified(&self) -> bool {
        matches!(self, Self::Anonymous | Self::Plain(_))
    }

    /// Returns the Secrets whose names and labels become callers' identities.
    pub fn key_secrets(&self) -> Option<&SecretQuery> {
        match self {
            Self::ApiKey(query) => Some(query),
            Self::Anonymous
            | Self::Plain(_)
            | Self::Jwt(_)
            | Self::X509(_)
            | Self::External(_)
            | Self::Basic(_)
            | Self::Hmac(_)
            | Self::Oidc(_) => None,
        }
    }

    /// Returns all the Secrets that the method reads. A Gateway is compiled again when one of them changes.
    pub fn secrets(&self) -> Option<&SecretQuery> {
        match self {
            Self::ApiKey(query) | Self::X509(X509 { authorities: query, .. }) => Some(query),
            Self::Anonymous
            | Self::Plain(_)
            | Self::Jwt(_)
            | Self::External(_)
            | Self::Basic(_)
            | Self::Hmac(_)
            | Self::Oidc(_) => None,
        }
    }

    /// Returns what the hub knows each secret by that the proxies need for it.
    pub fn secrets_for_proxies(&self) -> &[String] {
        match self {
            Self::Basic(check) => std::slice::from_ref(&check.id),
            Self::Hmac(hmac) => &hmac.secrets,
            Self::Oidc(login) => std::slice::from_ref(&login.keys),
            Self::Anonymous
            | Self::Plain(_)
            | Self::ApiKey(_)
            | Self::Jwt(_)
            | Self::X509(_)
            | Self::External(_) => &[],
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
}

pub(super) fn method(
    spec: &AuthenticationSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<AuthMethod, Problem> {
    // Each field is named, so that rustc stops here when the spec gains a method.
    let AuthenticationSpec {
        api_key,
        jwt,
        basic,
        hmac,
        oidc,
        x509,
        kubernetes_token_review,
        oauth2_introspection,
        plain,
        anonymous,
        cache,
        credentials: _,
        bare_challenge: _,
        defaults: _,
        overrides: _,
        when: _,
        priority: _,
        metrics: _,
        route_selectors: _,
    } = spec;
    let call = |key| Call::new(field.key(key), cache.as_ref());
    let mut methods = Vec::new();
    if let Some(spec) = api_key {
        methods.push(AuthMethod::ApiKey(api_key::lower(spec, &field.key("apiKey"), lowering)?));
    }
    if let Some(spec) = jwt {
        methods.push(AuthMethod::Jwt(jwt::lower(spec, &field.key("jwt"), lowering)?));
    }
    if let Some(spec) = basic {
        methods.push(AuthMethod::Basic(basic::lower(spec, field.key("basic"), lowering)));
    }
    if let Some(spec) = hmac {
        methods.push(AuthMethod::Hmac(hmac::lower(spec, &field.key("hmac"), lowering)));
    }
    if let Some(spec) = oidc {
        methods.push(AuthMethod::Oidc(oidc::lower(spec, &field.key("oidc"), lowering)?));
    }
    if let Some(spec) = x509 {
        methods.push(AuthMethod::X509(x509::lower(spec, &field.key("x509"), lowering)?));
    }
    if let Some(spec) = kubernetes_token_review {
        methods.push(AuthMethod::External(external::token_review(
            call("kubernetesTokenReview"),
            spec,
            lowering,
        )?));
    }
    if let Some(spec) = oauth2_introspection {
        methods.push(AuthMethod::External(external::introspection(
            call("oauth2Introspection"),
            spec,
            lowering,
        )?));
    }
    if let Some(spec) = plain {
        methods.push(AuthMethod::Plain(lowering.value(spec, &field.key("plain"))?));
    }
    if anonymous.is_some() {
        methods.push(AuthMethod::Anonymous);
    }
    match <[_; 1]>::try_from(methods) {
        Ok([method]) => Ok(method),
        Err(_) => Err(exactly_one(
            field,
            "apiKey, jwt, oidc, basic, hmac, x509, kubernetesTokenReview, oauth2Introspection, plain, anonymous",
        )),
    }
}
