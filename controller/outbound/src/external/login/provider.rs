//! OpenID Connect, as the provider's client. The `openidconnect` crate makes the requests for tokens and checks the
//! ID token, through the HTTP client that guards policies' URLs.

use futures::FutureExt as _;
use futures::future::BoxFuture;
use openidconnect::core::{
    CoreClient, CoreErrorResponseType, CoreIdToken, CoreIdTokenVerifier, CoreJsonWebKeySet,
    CoreJwsSigningAlgorithm, CoreTokenResponse,
};
use openidconnect::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse as _,
    PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, StandardErrorResponse,
    TokenResponse as _, TokenUrl,
};
use postern_compiler::model::external::{CLIENT_KEYS, Client};
use postern_compiler::model::web_address::parse_url;
use postern_shared::hub::{CREDENTIAL_ARGUMENT, login};
use postern_shared::session::{ACCESS_TOKEN, ID_TOKEN, REFRESH_TOKEN, UNTIL};
use serde_json::{Value as Json, json};
use url::Url;

use super::Login;
use crate::error::CallError;
use crate::external::web::{ENDPOINT_SECONDS, as_client, with_form};
use crate::external::{Arguments, Fetched, text};
use crate::http::next_url;
use crate::jwks::discovery_url;

/// A session that had ended on arrival would send the browser round in a loop.
const SHORTEST_SESSION_SECONDS: i64 = 2;
/// This is how long a refresh holds if the provider says nothing of that.
const DEFAULT_SESSION_SECONDS: i64 = 300;
const MAX_HINT_BYTES: usize = 4_000;
const ALGORITHMS: [CoreJwsSigningAlgorithm; 9] = {
    use CoreJwsSigningAlgorithm::*;
    [
        RsaSsaPkcs1V15Sha256,
        RsaSsaPkcs1V15Sha384,
        RsaSsaPkcs1V15Sha512,
        RsaSsaPssSha256,
        RsaSsaPssSha384,
        RsaSsaPssSha512,
        EcdsaP256Sha256,
        EcdsaP384Sha384,
        EdDsa,
    ]
};

type TokenClient = CoreClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;
type TokenError = RequestTokenError<CallError, StandardErrorResponse<CoreErrorResponseType>>;

/// What an ID token must agree with.
#[derive(Clone, Copy)]
enum Expected<'a> {
    Nonce(&'a str),
    /// A refresh cannot change the user.
    SubjectOf(&'a str),
}

/// `None` if the provider says that the code or the refresh token is no good.
fn granted(result: Result<CoreTokenResponse, TokenError>) -> Result<Option<CoreTokenResponse>, CallError> {
    match result {
        Ok(tokens) => Ok(Some(tokens)),
        Err(RequestTokenError::ServerResponse(response)) => match response.error() {
            CoreErrorResponseType::InvalidGrant => Ok(None),
            CoreErrorResponseType::Extension(_) => {
                Err(CallError::ProviderError("an error of its own".to_owned()))
            }
            error => Err(CallError::ProviderError(error.to_string())),
        },
        Err(RequestTokenError::Request(error)) => Err(error),
        Err(_) => Err(CallError::BadAnswer("the provider's answer is not a set of tokens")),
    }
}

fn is_same_issuer(one: &str, other: &str) -> bool {
    let normal = |text: &str| parse_url(text).ok().map(|url| url.as_str().trim_end_matches('/').to_owned());
    normal(one).is_some() && normal(one) == normal(other)
}

/// Whether `token`, which a session has vouched for, is about that subject.
fn has_subject(token: &str, subject: &str) -> bool {
    let verifier = CoreIdTokenVerifier::new_insecure_without_verification().set_time_fn(Default::default);
    let token = token.parse::<CoreIdToken>().ok();
    token
        .and_then(|token| token.into_claims(&verifier, |_: Option<&Nonce>| Ok(())).ok())
        .is_some_and(|claims| **claims.subject() == subject)
}

impl<'c> AsyncHttpClient<'c> for Login<'_> {
    type Error = CallError;
    type Future = BoxFuture<'c, Result<HttpResponse, CallError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        self.send(request).boxed()
    }
}

impl Login<'_> {
    async fn client_credentials(&self) -> Result<(String, Option<String>), CallError> {
        match &self.provider.client {
            Client::Stated { id, secret } => Ok((id.clone(), secret.clone())),
            Client::InSecret(name) => Ok((
                self.client.secret(self.entry, name, CLIENT_KEYS[0]).await?,
                self.client.optional_secret(self.entry, name, CLIENT_KEYS[1]).await?,
            )),
        }
    }

    /// With the namespace, since what one may fetch another may not.
    fn cache_name(&self, url: &Url) -> String {
        format!("document {} {url}", self.entry.definition.namespace)
    }

    async fn document(&self, url: Url) -> Result<Json, CallError> {
        let name = self.cache_name(&url);
        let fetch = async {
            let document = self.client.send(self.entry, "GET", url, |request| request).await?.object()?;
            Ok(Fetched::new(document.to_string(), ENDPOINT_SECONDS))
        };
        Ok(self.client.remembered(name, fetch).await?.parse().unwrap_or_default())
    }

    /// The discovery document, with the endpoints that the policy states in the place of its own.
    async fn metadata(&self) -> Result<Json, CallError> {
        let (provider, mut metadata) = (self.provider, json!({}));
        if let Some(issuer) = &provider.issuer {
            let base = issuer.trim_end_matches('/');
            metadata = match self.document(discovery_url(&parse_url(issuer)?)).await {
                // A command that calls no service can still say that a browser is sent to the provider.
                Err(error) if provider.has_default_endpoints || matches!(error, CallError::Offline) => {
                    json!({
                        "issuer": base,
                        "authorization_endpoint": format!("{base}/oauth/authorize"),
                        "token_endpoint": format!("{base}/oauth/token"),
                    })
                }
                document => document?,
            };
            if !is_same_issuer(issuer, metadata["issuer"].as_str().unwrap_or_default()) {
                return Err(CallError::BadAnswer("the discovery document names another issuer"));
            }
        }
        let stated = [
            ("authorization_endpoint", &provider.authorization_endpoint),
            ("token_endpoint", &provider.token_endpoint),
            ("jwks_uri", &provider.keys_url),
        ];
        for (name, url) in stated.into_iter().filter(|(_, url)| url.is_some()) {
            metadata[name] = json!(url);
        }
        Ok(metadata)
    }

    fn endpoint(&self, metadata: &Json, name: &str) -> Result<Url, CallError> {
        let stated = metadata[name]
            .as_str()
            .ok_or(CallError::BadAnswer("the provider's discovery document lacks an endpoint"))?;
        let is_the_policys = [&self.provider.authorization_endpoint, &self.provider.token_endpoint]
            .contains(&&Some(stated.to_owned()));
        match &self.provider.issuer {
            Some(issuer) if !is_the_policys => next_url(&parse_url(issuer)?, stated),
            _ => Ok(parse_url(stated)?),
        }
    }

    /// The proxy adds `redirect_uri`, `state`, `nonce` and `code_challenge`.
    pub(super) async fn authorization_url(&self) -> Result<String, CallError> {
        let mut url = self.endpoint(&self.metadata().await?, "authorization_endpoint")?;
        let scopes: Vec<&str> =
            ["openid"].into_iter().chain(self.provider.scopes.iter().map(String::as_str)).collect();
        let (client_id, _) = self.client_credentials().await?;
        // Kuadrant's users put more scopes in the endpoint's own query.
        let mut parameters: Vec<(String, String)> =
            url.query_pairs().into_owned().filter(|(name, _)| name != "redirect_uri").collect();
        let own = [
            ("client_id", client_id.as_str()),
            ("response_type", "code"),
            ("scope", &scopes.join(" ")),
            ("code_challenge_method", "S256"),
        ];
        for (name, value) in own
            .into_iter()
            .chain(self.provider.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())))
        {
            if parameters.iter().all(|(stated, _)| stated != name) {
                parameters.push((name.to_owned(), value.to_owned()));
            }
        }
        url.set_fragment(None);
        url.query_pairs_mut().clear().extend_pairs(parameters);
        Ok(url.into())
    }

    /// Whether the client's secret goes in a request's body, because the provider takes it nowhere else.
    fn posts_secret(metadata: &Json) -> bool {
        let methods = metadata["token_endpoint_auth_methods_supported"].as_array();
        methods.is_some_and(|methods| !methods.contains(&json!("client_secret_basic")))
    }

    async fn token_client(&self, metadata: &Json) -> Result<TokenClient, CallError> {
        let ((id, secret), endpoint) =
            (self.client_credentials().await?, self.endpoint(metadata, "token_endpoint")?);
        // This client verifies no token, so it needs neither the issuer nor its keys.
        let client = CoreClient::new(
            ClientId::new(id),
            IssuerUrl::from_url(endpoint.clone()),
            CoreJsonWebKeySet::default(),
        )
        .set_token_uri(TokenUrl::from_url(endpoint))
        .set_auth_type(if Self::posts_secret(metadata) {
            AuthType::RequestBody
        } else {
            AuthType::BasicAuth
        });
        Ok(match secret {
            Some(secret) => client.set_client_secret(ClientSecret::new(secret)),
            None => client,
        })
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, CallError> {
        let (head, body) = request.into_parts();
        let url = parse_url(&head.uri.to_string())?;
        let answer = self
            .client
            .send(self.entry, head.method.as_str(), url, |request| request.headers(head.headers).body(body))
            .await?;
        let mut response = HttpResponse::new(answer.body.into_bytes());
        *response.status_mut() =
            answer.status.try_into().map_err(|_| CallError::ServiceStatus(answer.status))?;
        Ok(response)
    }

    /// Exchanges a code for a session.
    pub(super) async fn redeem(&self, arguments: &Arguments) -> Result<Option<Json>, CallError> {
        let (metadata, argument) = (self.metadata().await?, |name| text(arguments.get(name)));
        let sender = argument(login::ISSUER);
        let is_from_another =
            !sender.is_empty() && metadata["issuer"].as_str().is_some_and(|issuer| issuer != sender);
        let Some(redirect_url) =
            RedirectUrl::new(argument(login::REDIRECT_URL)).ok().filter(|_| !is_from_another)
        else {
            return Ok(None);
        };
        let client = self.token_client(&metadata).await?.set_redirect_uri(redirect_url);
        let request = client
            .exchange_code(AuthorizationCode::new(argument(CREDENTIAL_ARGUMENT)))
            .set_pkce_verifier(PkceCodeVerifier::new(argument(login::VERIFIER)));
        let Some(tokens) = granted(request.request_async(self).boxed().await)? else { return Ok(None) };
        if tokens.id_token().is_none() {
            return Err(CallError::BadAnswer("the provider has given no ID token"));
        }
        self.session(json!({}), &tokens, &metadata, Expected::Nonce(&argument(login::NONCE))).await
    }

    /// Exchanges a session's refresh token for the next session.
    pub(super) async fn renew(&self, session: &Json) -> Result<Option<Json>, CallError> {
        let [refresh_token, id_token] = [REFRESH_TOKEN, ID_TOKEN].map(|name| text(session.get(name)));
        let (metadata, refresh_token) = (self.metadata().await?, RefreshToken::new(refresh_token));
        let client = self.token_client(&metadata).await?;
        let result = client.exchange_refresh_token(&refresh_token).request_async(self).boxed().await;
        let Some(tokens) = granted(result)? else { return Ok(None) };
        self.session(session.clone(), &tokens, &metadata, Expected::SubjectOf(&id_token)).await
    }

    /// Puts `tokens` in `session`, which keeps the ID token and the refresh token that are not replaced.
    async fn session(
        &self,
        mut session: Json,
        tokens: &CoreTokenResponse,
        metadata: &Json,
        expected: Expected<'_>,
    ) -> Result<Option<Json>, CallError> {
        let now = jiff::Timestamp::now().as_second();
        let mut seconds = tokens.expires_in().map(|time| time.as_secs().min(u32::MAX.into()) as i64);
        if let Some(token) = tokens.id_token() {
            let Some(expiry) = self.verify(token, metadata, expected).await? else { return Ok(None) };
            seconds = Some(seconds.unwrap_or(i64::MAX).min(expiry - now));
            session[ID_TOKEN] = json!(token.to_string());
        }
        if let Some(token) = tokens.refresh_token() {
            session[REFRESH_TOKEN] = json!(token.secret());
        }
        if self.provider.keeps_access_token {
            session[ACCESS_TOKEN] = json!(tokens.access_token().secret());
        }
        session[UNTIL] =
            json!(now + seconds.unwrap_or(DEFAULT_SESSION_SECONDS).max(SHORTEST_SESSION_SECONDS));
        Ok(Some(session))
    }

    /// Returns when the token expires, if it is valid.
    async fn verify(
        &self,
        token: &CoreIdToken,
        metadata: &Json,
        expected: Expected<'_>,
    ) -> Result<Option<i64>, CallError> {
        let keys_url = self.endpoint(metadata, "jwks_uri")?;
        let mut result =
            self.verify_with(self.document(keys_url.clone()).await?, token, metadata, expected).await?;
        // The provider may have a new key. Only its own tokens come this far, so no client can cause many fetches.
        if matches!(result, Err(ClaimsVerificationError::SignatureVerification(_))) {
            self.client.fetched.invalidate(&self.cache_name(&keys_url)).await;
            result = self.verify_with(self.document(keys_url).await?, token, metadata, expected).await?;
        }
        Ok(result
            .inspect_err(
                |error| tracing::warn!(gateway = self.gateway, %error, "a provider's ID token is refused"),
            )
            .ok())
    }

    async fn verify_with(
        &self,
        keys: Json,
        token: &CoreIdToken,
        metadata: &Json,
        expected: Expected<'_>,
    ) -> Result<Result<i64, ClaimsVerificationError>, CallError> {
        let keys: CoreJsonWebKeySet = serde_json::from_value(keys)
            .map_err(|_| CallError::BadAnswer("the provider's keys are not a key set"))?;
        let (id, _) = self.client_credentials().await?;
        let issuer = metadata["issuer"].as_str();
        let name = IssuerUrl::new(issuer.or(metadata["jwks_uri"].as_str()).unwrap_or_default().to_owned());
        let name = name.map_err(|_| CallError::BadAnswer("the provider's issuer is not a URL"))?;
        let verifier = CoreIdTokenVerifier::new_public_client(ClientId::new(id.clone()), name, keys)
            .set_allowed_algs(ALGORITHMS)
            .require_issuer_match(issuer.is_some())
            // Some providers name a project beside the client. `azp` then says whose token it is.
            .set_other_audience_verifier_fn(|_| true);
        let claims = match expected {
            Expected::Nonce(nonce) => token.claims(&verifier, &Nonce::new(nonce.to_owned())),
            Expected::SubjectOf(_) => token.claims(&verifier, |_: Option<&Nonce>| Ok(())),
        };
        Ok(claims.and_then(|claims| {
            if claims.authorized_party().map_or(claims.audiences().len() > 1, |party| **party != id) {
                return Err(ClaimsVerificationError::InvalidAudience(
                    "the token is another client's".to_owned(),
                ));
            }
            match expected {
                Expected::SubjectOf(earlier) if !has_subject(earlier, claims.subject()) => Err(
                    ClaimsVerificationError::InvalidSubject("the refresh has changed the user".to_owned()),
                ),
                _ => Ok(claims.expiration().timestamp()),
            }
        }))
    }

    /// Revokes the refresh token, and returns where the browser goes next.
    pub(super) async fn end_session(
        &self,
        id_token: Option<&str>,
        refresh_token: Option<&str>,
    ) -> Result<Option<String>, CallError> {
        let (metadata, (id, secret)) = (self.metadata().await?, self.client_credentials().await?);
        if let (Some(token), Ok(url)) = (refresh_token, self.endpoint(&metadata, "revocation_endpoint")) {
            let mut fields =
                vec![("token", token.to_owned()), ("token_type_hint", "refresh_token".to_owned())];
            let build = |request| match secret {
                Some(secret) if !Self::posts_secret(&metadata) => {
                    with_form(as_client(request, &id, &secret), fields)
                }
                secret => {
                    fields.extend(
                        [("client_id", id.clone())].into_iter().chain(secret.map(|it| ("client_secret", it))),
                    );
                    with_form(request, fields)
                }
            };
            // The browser must still reach the provider's own logout.
            if let Err(error) =
                self.client.send(self.entry, "POST", url, build).await.and_then(|answer| answer.successful())
            {
                tracing::warn!(gateway = self.gateway, %error, "a refresh token could not be revoked");
            }
        }
        let after = self.provider.post_logout_url.as_deref();
        let Ok(mut url) = self.endpoint(&metadata, "end_session_endpoint") else {
            return Ok(after.map(str::to_owned));
        };
        // Servers refuse a long URL, and a provider can do without the hint.
        let hint = id_token.filter(|token| token.len() <= MAX_HINT_BYTES);
        let parameters =
            [("client_id", Some(id.as_str())), ("id_token_hint", hint), ("post_logout_redirect_uri", after)];
        url.query_pairs_mut()
            .extend_pairs(parameters.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(Some(url.into()))
    }
}
