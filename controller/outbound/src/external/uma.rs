//! Fetches the resources that a UMA 2.0 server has registered for a URI.

use futures::future::try_join_all;
use postern_api::spec::{OAuth2Spec, SecretEntry};
use postern_compiler::model::external::{CLIENT_KEYS, Entry};
use postern_compiler::model::web_address::parse_url;
use serde_json::Value as Json;
use url::Url;

use super::web::ENDPOINT_SECONDS;
use super::{Arguments, ExternalClient, Fetched, Outcome, Verdict, text};
use crate::error::CallError;
use crate::http::next_url;

/// Each takes a call of its own.
const MAX_RESOURCES: usize = 32;

impl ExternalClient {
    pub(super) async fn uma_resources(
        &self,
        id: &str,
        entry: &Entry,
        issuer: &str,
        secret: &str,
        arguments: &Arguments,
    ) -> Outcome {
        let issuer = issuer.trim_end_matches('/');
        let discover = async {
            let url = parse_url(&format!("{issuer}/.well-known/uma2-configuration"))?;
            let document = self.send(entry, "GET", url, |request| request).await?.object()?;
            if document["issuer"].as_str().map(|name| name.trim_end_matches('/')) != Some(issuer) {
                return Err(CallError::BadAnswer("the discovery document names another issuer"));
            }
            Ok(Fetched::new(document.to_string(), ENDPOINT_SECONDS))
        };
        let document: Json =
            self.remembered(format!("uma {id}"), discover).await?.parse().unwrap_or_default();
        let endpoint = |name| {
            let stated = document[name]
                .as_str()
                .ok_or(CallError::BadAnswer("the discovery document lacks an endpoint"))?;
            next_url(&parse_url(issuer)?, stated)
        };
        let client = OAuth2Spec {
            token_url: endpoint("token_endpoint")?.into(),
            client_id: self.secret(entry, secret, CLIENT_KEYS[0]).await?,
            client_secret_ref: SecretEntry { name: secret.to_owned(), key: CLIENT_KEYS[1].to_owned() },
            scopes: Vec::new(),
            extra_params: Default::default(),
            cache: None,
        };
        let token = self.remembered(format!("token {id}"), self.client_token(entry, &client)).await?;
        let get = |url| self.get_with_token(entry, url, &token);

        let registration = endpoint("resource_registration_endpoint")?;
        let mut query = registration.clone();
        query.query_pairs_mut().append_pair("uri", &text(arguments.get("uri")));
        let ids: Vec<String> = serde_json::from_value(get(query).await?)
            .map_err(|_| CallError::BadAnswer("the answer is not a list of resources' ids"))?;
        // A rule must not judge by some of them.
        if ids.len() > MAX_RESOURCES {
            return Err(CallError::BadAnswer("the URI has over 32 resources"));
        }
        let mut resources = Vec::new();
        for id in &ids {
            let mut url = registration.clone();
            if let Ok(mut path) = url.path_segments_mut() {
                path.pop_if_empty().push(id);
            }
            resources.push(get(url));
        }
        Ok(Verdict::from(Some(try_join_all(resources).await?.into())))
    }

    async fn get_with_token(&self, entry: &Entry, url: Url, token: &str) -> Result<Json, CallError> {
        let response =
            self.send(entry, "GET", url, |request| request.bearer_auth(token)).await?.successful()?;
        response.body.parse().map_err(|_| CallError::BadAnswer("the answer is not JSON"))
    }
}
