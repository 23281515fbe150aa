//! The checks that are HTTP requests. None follows a redirect, since each may carry a credential.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_api::spec::{ContentType, OAuth2Spec};
use postern_compiler::model::external::{
    CLIENT_KEYS, ClientAuth, Entry, HEADER_PREFIX, Http, PARAMETER_PREFIX,
};
use postern_compiler::model::web_address::parse_url;
use postern_shared::config::Credential;
use postern_shared::hub::CREDENTIAL_ARGUMENT;
use reqwest::RequestBuilder;
use serde_json::Value as Json;
use url::{Url, form_urlencoded};

use super::{Arguments, ExternalClient, Fetched, Outcome, Verdict, text, trace};
use crate::error::CallError;
use crate::http::{next_url, read_body};
use crate::jwks::discovery_url;

const FORM: &str = "application/x-www-form-urlencoded";
pub(super) const ENDPOINT_SECONDS: f64 = 300.0;
/// A token is replaced this long before it expires.
const TOKEN_MARGIN_SECONDS: f64 = 10.0;

pub(super) struct Response {
    pub(super) status: u16,
    is_json: bool,
    pub(super) body: String,
}

impl Response {
    /// Whatever the status, as a policy may test an error's body.
    pub(super) fn value(self) -> Json {
        self.is_json
            .then(|| serde_json::from_str(&self.body).ok())
            .flatten()
            .unwrap_or(Json::String(self.body))
    }

    pub(super) fn successful(self) -> Result<Self, CallError> {
        if self.status == 200 { Ok(self) } else { Err(CallError::ServiceStatus(self.status)) }
    }

    pub(super) fn object(self) -> Result<Json, CallError> {
        serde_json::from_str(&self.successful()?.body)
            .ok()
            .filter(Json::is_object)
            .ok_or(CallError::BadAnswer("the answer is not a JSON object"))
    }

    /// Rego as it is, or as OPA's own API returns it.
    pub(super) fn program(self) -> Result<String, CallError> {
        match self.successful()?.value() {
            Json::String(text) => Ok(text),
            json => json["result"]["raw"]
                .as_str()
                .map(str::to_owned)
                .ok_or(CallError::BadAnswer("the answer has no program")),
        }
    }
}

pub(super) fn with_form<'a>(
    request: RequestBuilder,
    fields: impl IntoIterator<Item = (&'a str, String)>,
) -> RequestBuilder {
    request
        .header("content-type", FORM)
        .body(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
}

/// OAuth 2.0 has both parts form-encoded before they are joined.
pub(super) fn as_client(request: RequestBuilder, id: &str, secret: &str) -> RequestBuilder {
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    request.basic_auth(encode(id), Some(encode(secret)))
}

/// Whether UserInfo's answer is about someone other than the subject of the token, if that is a JWT.
/// Some providers put a login name in an access token's `sub`, and UserInfo's subject in `uid`.
fn is_about_another(answer: &Json, token: &str) -> bool {
    let payload = token.split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
    let claims: Json = payload.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let subject = &answer["sub"];
    !claims["sub"].is_null() && !subject.is_null() && claims["sub"] != *subject && claims["uid"] != *subject
}

/// The arguments whose names start with `prefix`, without it.
pub(super) fn prefixed<'a>(
    arguments: &'a Arguments,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a str, &'a Json)> {
    arguments.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value)))
}

impl ExternalClient {
    pub(super) async fn send(
        &self,
        entry: &Entry,
        method: &str,
        url: Url,
        build: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, CallError> {
        let request = self
            .http
            .request(method.parse().unwrap_or_default(), &url, &entry.own_addresses)
            .await?
            .timeout(std::time::Duration::from_millis(entry.definition.timeout_ms));
        let response = trace::send(build(request)).await?;
        let is_json = response
            .headers()
            .get("content-type")
            .and_then(|value| value.to_str().ok())
            .is_some_and(|kind| kind.contains("json"));
        Ok(Response {
            status: response.status().as_u16(),
            is_json,
            body: String::from_utf8_lossy(&read_body(response).await?).into_owned(),
        })
    }

    pub(super) async fn introspect(
        &self,
        entry: &Entry,
        endpoint: &str,
        hint: &str,
        secret: &str,
        arguments: &Arguments,
    ) -> Outcome {
        let (client, password) = (
            self.secret(entry, secret, CLIENT_KEYS[0]).await?,
            self.secret(entry, secret, CLIENT_KEYS[1]).await?,
        );
        let fields =
            [("token", text(arguments.get(CREDENTIAL_ARGUMENT))), ("token_type_hint", hint.to_owned())];
        let build = |request: RequestBuilder| with_form(as_client(request, &client, &password), fields);
        let answer = self.send(entry, "POST", parse_url(endpoint)?, build).await?.object()?;
        let expiry = answer["exp"].as_f64();
        Ok(Verdict { passed_with: (answer["active"] == true).then_some(answer), expiry })
    }

    pub(super) async fn user_info(
        &self,
        entry: &Entry,
        url: &str,
        is_issuer: bool,
        arguments: &Arguments,
    ) -> Outcome {
        let mut url = parse_url(url)?;
        if is_issuer {
            let discover = async {
                let document =
                    self.send(entry, "GET", discovery_url(&url), |request| request).await?.object()?;
                let endpoint = document["userinfo_endpoint"]
                    .as_str()
                    .ok_or(CallError::BadAnswer("the issuer has no `userinfo_endpoint`"))?;
                Ok(Fetched::new(endpoint.to_owned(), ENDPOINT_SECONDS))
            };
            let endpoint =
                self.remembered(format!("endpoint {} {url}", entry.definition.namespace), discover).await?;
            url = next_url(&url, &endpoint)?;
        }
        let token = text(arguments.get(CREDENTIAL_ARGUMENT));
        let response = self.send(entry, "GET", url, |request| request.bearer_auth(&token)).await?;
        if [401, 403].contains(&response.status) {
            return Ok(Verdict::from(None));
        }
        let answer = response.object()?;
        if is_about_another(&answer, &token) {
            return Err(CallError::BadAnswer("the answer's `sub` is not the token's"));
        }
        Ok(Verdict::from(Some(answer)))
    }

    pub(super) async fn request(
        &self,
        id: &str,
        entry: &Entry,
        http: &Http,
        arguments: &Arguments,
    ) -> Result<Response, CallError> {
        let mut url = parse_url(&text(arguments.get("url")))?;
        if http.within.as_ref().is_some_and(|start| !url.as_str().starts_with(start)) {
            return Err(CallError::LeavesConstantStart);
        }
        let mut headers: Vec<(&str, String)> = http
            .headers
            .iter()
            .filter_map(|name| {
                Some((name.as_str(), text(Some(arguments.get(&format!("{HEADER_PREFIX}{name}"))?))))
            })
            .collect();
        if let Some((proof, place)) = &http.proof {
            let secret = match proof {
                ClientAuth::Secret(stored) => self.secret(entry, &stored.name, &stored.key).await?,
                ClientAuth::OAuth2(client) => {
                    self.remembered(format!("token {id}"), self.client_token(entry, client)).await?
                }
            };
            match place {
                Credential::Prefix(scheme) => headers.push(("authorization", format!("{scheme} {secret}"))),
                Credential::Header(name) => headers.push((name, secret)),
                Credential::Cookie(name) => headers.push(("cookie", format!("{name}={secret}"))),
                Credential::Subprotocol(prefix) => {
                    headers.push(("sec-websocket-protocol", format!("{prefix}{secret}")))
                }
                Credential::Query(name) => drop(url.query_pairs_mut().append_pair(name, &secret)),
            }
        }
        let has_type = headers.iter().any(|(name, _)| *name == "content-type");
        let build = |request: RequestBuilder| {
            let request =
                headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
            let parameters = prefixed(arguments, PARAMETER_PREFIX);
            let body = match (arguments.get("body"), http.content_type) {
                _ if ["GET", "HEAD"].contains(&http.method.as_str()) => return request,
                (Some(body), _) => text(Some(body)),
                (None, ContentType::Json) => {
                    parameters.map(|(name, value)| (name, value.clone())).collect::<Json>().to_string()
                }
                (None, ContentType::Form) => form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(parameters.map(|(name, value)| (name, text(Some(value)))))
                    .finish(),
            };
            let kind = if http.content_type == ContentType::Json { "application/json" } else { FORM };
            if has_type { request } else { request.header("content-type", kind) }.body(body)
        };
        self.send(entry, &http.method, url, build).await
    }

    pub(super) async fn client_token(
        &self,
        entry: &Entry,
        client: &OAuth2Spec,
    ) -> Result<Fetched, CallError> {
        let password =
            self.secret(entry, &client.client_secret_ref.name, &client.client_secret_ref.key).await?;
        let scope = (!client.scopes.is_empty()).then(|| ("scope", client.scopes.join(" ")));
        let more = client.extra_params.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let fields: Vec<_> =
            [("grant_type", "client_credentials".to_owned())].into_iter().chain(scope).chain(more).collect();
        let build =
            |request: RequestBuilder| with_form(as_client(request, &client.client_id, &password), fields);
        let answer = self.send(entry, "POST", parse_url(&client.token_url)?, build).await?.object()?;
        let seconds = answer["expires_in"].as_f64().filter(|_| client.cache != Some(false)).unwrap_or(0.0)
            - TOKEN_MARGIN_SECONDS;
        Ok(Fetched::new(
            answer["access_token"]
                .as_str()
                .ok_or(CallError::BadAnswer("the answer has no `access_token`"))?
                .to_owned(),
            seconds,
        ))
    }
}
