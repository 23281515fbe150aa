//! Has each session refreshed once, however many requests bring it to however many hubs at the same time.
//!
//! A provider that sees a refresh token twice takes it for stolen, and ends the session.

use std::time::Duration;

use futures::future::BoxFuture;
use postern_shared::session::{self, Key};
use sha2::{Digest, Sha256};

use super::{Login, derive_key, seal};
use crate::error::CallError;
use crate::external::Fetched;

/// For this long a request with the old cookie gets the new one.
const RESULT_LASTS: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_millis(50);

/// What a login needs of the hub that it runs in, and of the others beside that.
pub trait Hubs: Send + Sync {
    /// There is one for each of the hub's secrets, the current one first.
    fn derive_keys(&self, purpose: &str) -> Vec<Key>;

    /// Takes a step in what the hubs share. For a claim, it returns what stands under the name if that was taken:
    /// a result, or an empty text while another hub is at work.
    fn share<'a>(
        &'a self,
        gateway: &'a str,
        name: &'a str,
        step: Refresh<'a>,
    ) -> BoxFuture<'a, Option<String>>;
}

#[derive(Clone, Copy)]
pub enum Refresh<'a> {
    Claim,
    Publish(&'a str),
    GiveUp,
}

impl Refresh<'_> {
    /// For how long the step's value stands. A claim ends by itself if its hub dies.
    pub fn lasts(self) -> Duration {
        match self {
            Self::Claim => Duration::from_secs(10),
            Self::Publish(_) => RESULT_LASTS,
            Self::GiveUp => Duration::from_millis(1),
        }
    }
}

/// It stands for the hub in a command that has none, and so has none of the hub's keys.
pub struct LoneHub;

impl Hubs for LoneHub {
    fn derive_keys(&self, _purpose: &str) -> Vec<Key> {
        Vec::new()
    }

    fn share<'a>(
        &'a self,
        _gateway: &'a str,
        _name: &'a str,
        _step: Refresh<'a>,
    ) -> BoxFuture<'a, Option<String>> {
        Box::pin(std::future::ready(None))
    }
}

impl Login<'_> {
    /// Gives what `refresh` gives here, or has given to another request with the same cookie.
    pub(super) async fn refresh_once(
        &self,
        cookie: &str,
        refresh: impl Future<Output = Result<Option<String>, CallError>> + Send,
    ) -> Result<Option<String>, CallError> {
        let name = hex::encode(Sha256::digest(cookie));
        // Only whoever has the old cookie can read the new one from the store.
        let key = derive_key(cookie, "refreshed session");
        let among_hubs = async {
            while let Some(result) = self.hubs.share(self.gateway, &name, Refresh::Claim).await {
                if let Some(next) = session::open(&[key], "", &result) {
                    return Ok(String::from_utf8_lossy(&next).into_owned());
                }
                tokio::time::sleep(POLL_PERIOD).await;
            }
            let next = refresh.await.map(Option::unwrap_or_default);
            let result = next.as_ref().ok().and_then(|next| seal(&key, "", next).ok());
            self.hubs
                .share(self.gateway, &name, result.as_deref().map_or(Refresh::GiveUp, Refresh::Publish))
                .await;
            next
        };
        let fetch = async { Ok(Fetched::new(among_hubs.await?, RESULT_LASTS.as_secs_f64())) };
        let next = self.client.remembered(format!("refresh {name}"), fetch).await?;
        Ok(Some(next).filter(|next| !next.is_empty()))
    }
}
