//! `oidc`: a browser's login. The provider and the client stay in the hub, and the config has only paths and ids.

use postern_api::spec::OidcSpec;
use postern_api::{Field, Problem};
use postern_shared::config::{Credential, ExternalCheck, Login, LoginStep};
use postern_shared::session::ACCESS_TOKEN;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::model::external::{Client, Provider, Service};
use crate::model::policy::external::{Call, web_address};
use crate::model::policy::lowering::{Lowering, non_empty};

const CALLBACK_PATH: &str = "/oauth2/callback";
const LOGOUT_PATH: &str = "/oauth2/logout";
const MAX_PATH_BYTES: usize = 256;
const TIMEOUT_MS: u32 = 10_000;
/// For this long a worker starts logins without asking the hub again.
const START_CACHE_MS: u64 = 60_000;
/// Postern sets these itself.
const OWN_PARAMETERS: [&str; 9] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "nonce",
    "redirect_uri",
    "response_mode",
    "response_type",
    "scope",
    "state",
];

pub(super) fn lower(spec: &OidcSpec, field: &Field, lowering: &mut Lowering<'_>) -> Result<Login, Problem> {
    if let Some(name) = spec.parameters.keys().find(|name| OWN_PARAMETERS.contains(&name.as_str())) {
        return Err(field.key("parameters").key(name).invalid(format!("Postern sets `{name}` itself")));
    }
    if spec.previous_cookie_secret_ref.is_some() && spec.cookie_secret_ref.is_none() {
        return Err(field.key("previousCookieSecretRef").invalid("this goes with `cookieSecretRef`"));
    }
    let (callback_path, redirect_url) =
        callback(non_empty(&spec.redirect_url).unwrap_or(CALLBACK_PATH), &field.key("redirectUrl"))?;
    let logout_path =
        own_path(non_empty(&spec.logout_path).unwrap_or(LOGOUT_PATH), &field.key("logoutPath"))?;
    if logout_path == callback_path {
        return Err(field.key("logoutPath").invalid("the callback has this path"));
    }
    if let Some(url) = non_empty(&spec.post_logout_url) {
        web_address(url, &field.key("postLogoutUrl"))?;
    }
    let provider = Provider {
        issuer: Some(web_address(&spec.issuer_url, &field.key("issuerUrl"))?.into()),
        scopes: spec.scopes.iter().filter(|scope| *scope != "openid").cloned().collect(),
        parameters: spec.parameters.clone(),
        post_logout_url: non_empty(&spec.post_logout_url).map(|url| url.trim().to_owned()),
        keeps_access_token: spec.forward_access_token,
        cookie_secrets: spec
            .cookie_secret_ref
            .iter()
            .chain(&spec.previous_cookie_secret_ref)
            .cloned()
            .collect(),
        ..Provider::new(Client::InSecret(spec.client_ref.name.clone()))
    };
    let forward = spec.forward_access_token.then(|| (ACCESS_TOKEN.to_owned(), Credential::default()));
    let login = Login { callback_path, redirect_url, logout_path, forward, ..Login::default() };
    Ok(with_provider(login, provider, field, lowering))
}

/// Returns the callback's path, and its URL if `stated` is a whole one. A provider compares that letter by letter.
pub(in crate::model::policy) fn callback(
    stated: &str,
    field: &Field,
) -> Result<(String, Option<String>), Problem> {
    if stated.starts_with('/') {
        return Ok((own_path(stated, field)?, None));
    }
    Ok((own_path(web_address(stated, field)?.path(), field)?, Some(stated.trim().to_owned())))
}

fn own_path(path: &str, field: &Field) -> Result<String, Problem> {
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~".contains(c));
    if !path.starts_with('/') || !is_plain || !(2..=MAX_PATH_BYTES).contains(&path.len()) {
        let problem =
            field.invalid("Postern answers this path itself, so it must be a plain one, and not `/`");
        return Err(problem.hint(format!("write a path such as {CALLBACK_PATH}")));
    }
    Ok(path.to_owned())
}

/// Gives `login` its cookie and its checks. Sessions last through any edit that keeps the rule, its issuer and its client.
pub(in crate::model::policy) fn with_provider(
    login: Login,
    mut provider: Provider,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Login {
    let (Client::InSecret(client) | Client::Stated { id: client, .. }) = &provider.client;
    let rule = field.0.iter().rev().nth(1).map(|rule| Field(vec![rule.clone()]).to_string());
    let identity = json!([lowering.key.to_string(), rule, provider.issuer, provider.keys_url, client]);
    provider.login = hex::encode(Sha256::digest(identity.to_string()));
    let mut check =
        |service| Call::new(field.clone(), None).finish(service, Some(TIMEOUT_MS), true, lowering);
    let keys = check(Service::SessionKeys(Box::new(provider.clone()))).id;
    let steps = LoginStep::ALL.map(|step| {
        let check = check(Service::Login(Box::new(provider.clone()), step));
        ExternalCheck { cache_ms: if step == LoginStep::Start { START_CACHE_MS } else { 0 }, ..check }
    });
    Login { cookie: format!("postern-{:.12}", provider.login), keys, steps: steps.into(), ..login }
}
