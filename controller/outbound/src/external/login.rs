//! The hub's part of a browser's login: it speaks to the provider, and seals the session that the proxies open.

mod provider;
mod refresh;

pub use refresh::{Hubs, LoneHub, Refresh};

use postern_compiler::model::external::{Entry, Provider};
use postern_shared::config::LoginStep;
use postern_shared::hub::{CREDENTIAL_ARGUMENT, login};
use postern_shared::session::{self, COOKIE_BYTES, ID_TOKEN, Key, MAX_COOKIES, REFRESH_TOKEN};
use ring::hmac;
use ring::rand::SystemRandom;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::{Arguments, ExternalClient, text};
use crate::error::CallError;

const MIN_COOKIE_SECRET_BYTES: usize = 16;

/// One login, on one Gateway.
pub(super) struct Login<'a> {
    pub(super) client: &'a ExternalClient,
    pub(super) hubs: &'a dyn Hubs,
    pub(super) gateway: &'a str,
    pub(super) entry: &'a Entry,
    pub(super) provider: &'a Provider,
}

fn derive_key(secret: &str, purpose: &str) -> Key {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), purpose.as_bytes());
    tag.as_ref().first_chunk().copied().expect("HMAC-SHA-256 gives 32 bytes")
}

fn seal(key: &Key, hostname: &str, text: &str) -> Result<String, CallError> {
    let nonce = ring::rand::generate(&SystemRandom::new()).ok().map(|nonce| nonce.expose());
    nonce
        .and_then(|nonce| session::seal(key, &nonce, hostname, text.as_bytes()))
        .ok_or(CallError::BadAnswer("the session cannot be sealed"))
}

impl Login<'_> {
    /// The current one is first.
    pub(super) async fn keys(&self) -> Result<Vec<Key>, CallError> {
        let purpose = format!("session {} {}", self.gateway, self.provider.login);
        let Some((current, previous)) = self.provider.cookie_secrets.split_first() else {
            return Ok(self.hubs.derive_keys(&purpose));
        };
        let mut secrets = vec![self.client.secret(self.entry, &current.name, &current.key).await?];
        for secret in previous {
            secrets.extend(self.client.optional_secret(self.entry, &secret.name, &secret.key).await?);
        }
        if secrets.iter().any(|secret| secret.len() < MIN_COOKIE_SECRET_BYTES) {
            return Err(CallError::ShortCookieSecret);
        }
        Ok(secrets.iter().map(|secret| derive_key(secret, &purpose)).collect())
    }

    /// `None` is a refusal.
    pub(super) async fn take(
        &self,
        step: LoginStep,
        arguments: &Arguments,
    ) -> Result<Option<Json>, CallError> {
        let argument = |name| text(arguments.get(name));
        match step {
            LoginStep::Start => Ok(Some(self.authorization_url().await?.into())),
            LoginStep::Finish => {
                let session = self.redeem(arguments).await?;
                Ok(self.sealed(session, arguments).await?.map(Json::from))
            }
            LoginStep::Refresh => {
                let Some(session) = self.opened(arguments).await? else { return Ok(None) };
                let next = async { self.sealed(self.renew(&session).await?, arguments).await };
                Ok(self.refresh_once(&argument(CREDENTIAL_ARGUMENT), next).await?.map(Json::from))
            }
            LoginStep::Logout => {
                let session = self.opened(arguments).await?.unwrap_or_default();
                let url =
                    self.end_session(session[ID_TOKEN].as_str(), session[REFRESH_TOKEN].as_str()).await?;
                Ok(Some(url.into()))
            }
        }
    }

    async fn opened(&self, arguments: &Arguments) -> Result<Option<Json>, CallError> {
        let [hostname, sealed] = [login::HOSTNAME, CREDENTIAL_ARGUMENT].map(|name| text(arguments.get(name)));
        let bytes = session::open(&self.keys().await?, &hostname, &sealed);
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// It takes the key that the proxy has, which is the previous one until the proxy has heard of a rotation.
    async fn sealed(
        &self,
        session: Option<Json>,
        arguments: &Arguments,
    ) -> Result<Option<String>, CallError> {
        let (keys, wanted) = (self.keys().await?, text(arguments.get(login::KEY_DIGEST)));
        let key = keys.iter().find(|key| hex::encode(Sha256::digest(key)) == wanted).or(keys.first());
        let Some((key, session)) = key.zip(session) else { return Ok(None) };
        let sealed = seal(key, &text(arguments.get(login::HOSTNAME)), &session.to_string())?;
        if sealed.len() > MAX_COOKIES * COOKIE_BYTES {
            return Err(CallError::BadAnswer("the provider's tokens are too large for a browser's cookies"));
        }
        Ok(Some(sealed))
    }
}
