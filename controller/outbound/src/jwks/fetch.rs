//! Fetches one issuer's keys.

use std::net::IpAddr;

use postern_compiler::model::jwks::{KeyOrigin, KeyRequest, KeySet, parse_key_set};
use serde_json::Value as Json;
use url::Url;

use crate::error::CallError;
use crate::http::{HttpClient, next_url, read_body};

const MAX_REDIRECTS: usize = 3;

pub(super) async fn fetch(http: &HttpClient, request: &KeyRequest) -> Result<KeySet, CallError> {
    let get = |url| get(http, url, &request.own_addresses);
    match &request.origin {
        KeyOrigin::KeySet(url) => parse_key_set(&get(url.clone()).await?).map_err(CallError::BadKeySet),
        KeyOrigin::Discovery(issuer) => {
            let document: Json = serde_json::from_slice(&get(discovery_url(issuer)).await?)
                .map_err(|_| CallError::BadAnswer("the discovery document is not JSON"))?;
            let keys_url = document["jwks_uri"]
                .as_str()
                .ok_or(CallError::BadAnswer("the discovery document has no `jwks_uri`"))?;
            let keys =
                parse_key_set(&get(next_url(issuer, keys_url)?).await?).map_err(CallError::BadKeySet)?;
            let name = document["issuer"].as_str().unwrap_or(issuer.as_str().trim_end_matches('/'));
            Ok(KeySet { issuer: Some(name.to_owned()), ..keys })
        }
    }
}

async fn get(http: &HttpClient, mut url: Url, own: &[IpAddr]) -> Result<Vec<u8>, CallError> {
    for _ in 0..=MAX_REDIRECTS {
        let response = http.request(reqwest::Method::GET, &url, own).await?.send().await?;
        let location = response.headers().get("location").and_then(|location| location.to_str().ok());
        if let Some(location) = location.filter(|_| response.status().is_redirection()) {
            url = next_url(&url, location)?;
            continue;
        }
        if !response.status().is_success() {
            return Err(CallError::KeyServerStatus(response.status().as_u16()));
        }
        return read_body(response).await;
    }
    Err(CallError::BadAnswer("the server redirects too often"))
}

pub(crate) fn discovery_url(issuer: &Url) -> Url {
    let mut url = issuer.clone();
    url.set_path(&format!("{}/.well-known/openid-configuration", issuer.path().trim_end_matches('/')));
    url
}
