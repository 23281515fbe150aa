//! The operator's side of the hub's routes, for commands and the console.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use postern_shared::hub::usage::Refusal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::credentials::Credentials;
use crate::routes::counters::{LIMITS_PATH, Listing, RESET_PATH, Reset};
use crate::routes::usage::{REFUSALS_PATH, RefusalsQuery, USAGE_PATH};
use crate::store::Counter;
use crate::usage::{UsageQuery, UsageReply};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A month of a million subjects takes a while to read.
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct OperatorClient {
    client: reqwest::Client,
    url: Url,
    token: String,
}

impl OperatorClient {
    pub fn new(url: Url, credentials: &Credentials) -> Result<Self> {
        let builder = reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT);
        let client = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }.build()?;
        Ok(Self { client, url, token: credentials.token(None) })
    }

    async fn call<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let request = self.client.post(self.url.join(path)?).bearer_auth(&self.token).json(body);
        let response =
            request.send().await.with_context(|| format!("cannot reach the hub at {}", self.url))?;
        let status = response.status();
        ensure!(
            status.is_success(),
            "the hub answered {}: {}",
            status.as_u16(),
            response.text().await?.trim()
        );
        Ok(response.json().await?)
    }

    pub async fn counters(&self, listing: &Listing) -> Result<Vec<Counter>> {
        self.call(LIMITS_PATH, listing).await
    }

    pub async fn reset(&self, reset: &Reset) -> Result<()> {
        self.call(RESET_PATH, reset).await
    }

    pub async fn usage(&self, query: &UsageQuery) -> Result<UsageReply> {
        self.call(USAGE_PATH, query).await
    }

    /// The latest comes first.
    pub async fn refusals(&self, query: &RefusalsQuery) -> Result<Vec<Refusal>> {
        self.call(REFUSALS_PATH, query).await
    }
}
