//! Fetches one issuer's keys, within limits of time and size.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Client;
use serde_json::Value as Json;
use url::Url;

use super::{Allowed, KeyOrigin, KeyRequest, KeySet, guard, parse_key_set, parse_url};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 1024 * 1024;
const MAX_REDIRECTS: usize = 3;

/// By default it trusts every URL, as it may those in the user's own files.
#[derive(Clone, Default)]
pub(crate) struct Fetcher {
    /// Present where URLs are tenants' input: the internal destinations that the operator allows.
    allowed: Option<Arc<[Allowed]>>,
    is_offline: bool,
}

impl Fetcher {
    pub(crate) fn guarded(allowed: Vec<Allowed>) -> Self {
        Self { allowed: Some(allowed.into()), is_offline: false }
    }

    /// For a user's own machine, when the URLs are a cluster's tenants'.
    pub(crate) fn offline() -> Self {
        Self { allowed: None, is_offline: true }
    }

    pub(crate) async fn fetch(&self, request: &KeyRequest) -> Result<KeySet, String> {
        let get = |url| self.get(url, &request.own_addresses);
        match &request.origin {
            KeyOrigin::KeySet(url) => parse_key_set(&get(url.clone()).await?),
            KeyOrigin::Discovery(issuer) => {
                let document: Json = serde_json::from_slice(&get(discovery_url(issuer)).await?)
                    .map_err(|_| "the discovery document is not JSON")?;
                let keys_url = next_url(
                    issuer,
                    document["jwks_uri"].as_str().ok_or("the discovery document has no `jwks_uri`")?,
                )?;
                let name = document["issuer"].as_str().unwrap_or(issuer.as_str().trim_end_matches('/'));
                Ok(KeySet { issuer: Some(name.to_owned()), ..parse_key_set(&get(keys_url).await?)? })
            }
        }
    }

    async fn get(&self, mut url: Url, own: &[IpAddr]) -> Result<Vec<u8>, String> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.client(&url, own).await?.get(url.clone()).send().await.map_err(describe)?;
            let location = response.headers().get("location").and_then(|location| location.to_str().ok());
            if let Some(location) = location.filter(|_| response.status().is_redirection()) {
                url = next_url(&url, location)?;
                continue;
            }
            if !response.status().is_success() {
                return Err(format!("the server answered {}", response.status().as_u16()));
            }
            return read_body(response).await;
        }
        Err("the server redirects too often".to_owned())
    }

    /// For that URL alone, and it follows no redirect.
    pub(crate) async fn client(&self, url: &Url, own: &[IpAddr]) -> Result<Client, String> {
        if self.is_offline {
            return Err("a URL from the cluster is not called from this machine".to_owned());
        }
        let builder = Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let builder = builder.user_agent(concat!("postern/", env!("CARGO_PKG_VERSION")));
        // Plain HTTP needs no roots, and a machine may have none.
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let Some(allowed) = &self.allowed else { return builder.build().map_err(describe) };
        // The client gets the addresses that were checked, and no proxy, so the name cannot lead elsewhere after all.
        let host = url.host_str().unwrap_or_default();
        builder
            .no_proxy()
            .resolve_to_addrs(host, &permitted_addresses(url, allowed, own).await?)
            .build()
            .map_err(describe)
    }
}

pub(crate) fn discovery_url(issuer: &Url) -> Url {
    let mut url = issuer.clone();
    url.set_path(&format!("{}/.well-known/openid-configuration", issuer.path().trim_end_matches('/')));
    url
}

pub(crate) async fn read_body(mut response: reqwest::Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(format!("the answer is larger than {} KiB", MAX_BODY_BYTES / 1024));
        }
    }
    Ok(body)
}

async fn permitted_addresses(
    url: &Url,
    allowed: &[Allowed],
    own: &[IpAddr],
) -> Result<Vec<SocketAddr>, String> {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(443));
    let found = tokio::time::timeout(TIMEOUT, tokio::net::lookup_host(format!("{host}:{port}"))).await;
    let found = found.ok().and_then(Result::ok).ok_or("the server's name cannot be resolved")?;
    let permitted: Vec<_> =
        found.filter(|address| guard::permits(allowed, own, host, address.ip())).collect();
    if permitted.is_empty() {
        return Err("the server has an internal address, which the controller's --allow-fetch does not list"
            .to_owned());
    }
    Ok(permitted)
}

/// Where `from` points. Keys that were asked for over TLS are not taken without it.
pub(crate) fn next_url(from: &Url, target: &str) -> Result<Url, String> {
    let next = parse_url(from.join(target).map_err(|_| "the server points to an invalid URL")?.as_str())?;
    if from.scheme() == "https" && next.scheme() != "https" {
        return Err("the server points from https to http".to_owned());
    }
    Ok(next)
}

/// The root cause, which does not have the URL in it.
pub(crate) fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "the server did not answer in time".to_owned();
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
