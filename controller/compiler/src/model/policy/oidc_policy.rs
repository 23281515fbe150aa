//! Lowers Kuadrant's OIDCPolicy to what Kuadrant makes of it: an AuthPolicy that overrides, and merges.

use postern_api::spec::{JwtSpec, OidcPolicyBody, Pattern};
use postern_api::{Field, Problem};
use postern_shared::config::{self, Credential};
use postern_shared::expr::Scope;
use postern_shared::session::ID_TOKEN;
use serde_json::json;

use super::authentication::{AuthMethod, Authentication, jwt, oidc};
use super::credential::credential;
use super::external::web_address;
use super::lowering::{Lowering, exactly_one, non_empty};
use super::{Content, PolicyBody};
use crate::model::external::{Client, Provider};

const RULE: &str = "oidc";
const CALLBACK_PATH: &str = "/auth/callback";
const LOGOUT_PATH: &str = "/auth/logout";
const TOKEN_COOKIE: &str = "jwt";

impl PolicyBody for OidcPolicyBody {
    const FAILS_CLOSED: bool = true;
    const OVERRIDES: bool = true;
    const WHEN_SCOPE: Scope = Scope::Request;

    fn when(&self) -> &[Pattern] {
        &[]
    }

    fn lower(&self, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
        let place = match &self.auth.token_source {
            Some(source) => credential(source, &field.key("auth").key("tokenSource"), lowering)?,
            None => Credential::Cookie(TOKEN_COOKIE.to_owned()),
        };
        let (provider, problems_before) = (field.key("provider"), lowering.problems.len());
        lowering.add("authentication", RULE, provider.clone(), |lowering, field| {
            Ok(rule(AuthMethod::Oidc(login(self, &place, field, lowering)?), &place))
        });
        if lowering.problems.len() > problems_before {
            return Ok(());
        }
        // As in Kuadrant, a client that has a token already may send that.
        lowering.add("authentication", "oidc-token", provider, |lowering, field| {
            let (issuer_url, jwks_url) = (self.provider.issuer_url.clone(), self.provider.jwks_url.clone());
            let spec = JwtSpec { issuer_url, jwks_url, ..JwtSpec::default() };
            Ok(rule(AuthMethod::Jwt(jwt::lower(&spec, field, lowering)?), &place))
        });
        if !self.auth.claims.is_empty() {
            lowering.add("authorization", RULE, field.key("auth").key("claims"), |lowering, field| {
                let patterns: Vec<_> = self.auth.claims.iter().map(has_claim).collect();
                let require = lowering.conditions(&patterns, field, Scope::Auth)?;
                let rule = config::Authorization { name: RULE.to_owned(), require, ..Default::default() };
                Ok(Content::Authorization(Box::new(rule), None))
            });
        }
        lowering.policy.merges = true;
        Ok(())
    }
}

fn rule(method: AuthMethod, place: &Credential) -> Content {
    Content::Authentication(Box::new(Authentication {
        method,
        priority: 0,
        when: Vec::new(),
        credential: place.clone(),
        strips: false,
        bare_challenge: true,
        defaults: Vec::new(),
        overrides: Vec::new(),
    }))
}

/// The claim is that text, or is a list that has it. Dots in its name lead into an object.
fn has_claim((name, value): (&String, &String)) -> Pattern {
    let claim =
        name.split('.').fold("auth.identity".to_owned(), |path, key| format!("{path}[{}]", json!(key)));
    let value = json!(value);
    let predicate = format!("{claim} == {value} || (type({claim}) == list && {value} in {claim})");
    Pattern { predicate: Some(predicate), ..Pattern::default() }
}

fn login(
    body: &OidcPolicyBody,
    place: &Credential,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<config::Login, Problem> {
    let spec = &body.provider;
    let url = |text: &Option<String>, key| {
        non_empty(text).map(|text| web_address(text, &field.key(key)).map(String::from)).transpose()
    };
    if spec.client_id.is_empty() {
        return Err(field.key("clientID").invalid("the client's id is empty"));
    }
    let client = Client::Stated {
        id: spec.client_id.clone(),
        secret: non_empty(&spec.client_secret).map(str::to_owned),
    };
    let provider = Provider {
        issuer: url(&spec.issuer_url, "issuerURL")?,
        keys_url: url(&spec.jwks_url, "jwksURL")?,
        authorization_endpoint: url(&spec.authorization_endpoint, "authorizationEndpoint")?,
        token_endpoint: url(&spec.token_endpoint, "tokenEndpoint")?,
        has_default_endpoints: true,
        ..Provider::new(client)
    };
    if provider.issuer.is_some() == provider.keys_url.is_some() {
        return Err(exactly_one(field, "issuerURL, jwksURL"));
    }
    if provider.issuer.is_none()
        && (provider.authorization_endpoint.is_none() || provider.token_endpoint.is_none())
    {
        let problem = field.invalid("without `issuerURL`, the provider's endpoints are not known");
        return Err(problem.hint("give `authorizationEndpoint` and `tokenEndpoint`"));
    }
    let (callback_path, redirect_url) =
        oidc::callback(non_empty(&spec.redirect_uri).unwrap_or(CALLBACK_PATH), &field.key("redirectURI"))?;
    // In Kuadrant the browser itself carries the token, so backends may read it there.
    let forward = (!matches!(place, Credential::Query(_) | Credential::Subprotocol(_)))
        .then(|| (ID_TOKEN.to_owned(), place.clone()));
    let login = config::Login {
        callback_path,
        redirect_url,
        logout_path: LOGOUT_PATH.to_owned(),
        redirects_all: true,
        forward,
        ..config::Login::default()
    };
    Ok(oidc::with_provider(login, provider, field, lowering))
}
