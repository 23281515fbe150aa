//! What the checks ask of the API server: reviews, and Secrets.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures::future::BoxFuture;
use postern_api::{ObjectKey, kinds};
use postern_compiler::model::external::Entry;
use postern_shared::hub::CREDENTIAL_ARGUMENT;
use serde_json::{Value as Json, json};

use super::{Arguments, ExternalClient, Fetched, Outcome, Verdict, text};
use crate::error::CallError;

const SECRET_SECONDS: f64 = 10.0;

/// The calls that checks make to the API server. An error is shown to the policy's owner.
pub trait KubernetesApi: Send + Sync {
    /// Takes a TokenReview's `spec`, and gives its `status`.
    fn token_review(&self, spec: Json) -> BoxFuture<'_, Result<Json, CallError>>;

    /// Takes a SubjectAccessReview's `spec`, and says whether the access is allowed.
    fn access_review(&self, spec: Json) -> BoxFuture<'_, Result<bool, CallError>>;

    /// Gives one entry of a Secret, if it can be read.
    fn secret<'a>(
        &'a self,
        secret: &'a ObjectKey,
        entry: &'a str,
    ) -> BoxFuture<'a, Result<Option<String>, CallError>>;
}

impl ExternalClient {
    pub(super) async fn review_token(&self, arguments: &Arguments) -> Outcome {
        let token = text(arguments.get(CREDENTIAL_ARGUMENT));
        let status = self
            .kubernetes
            .token_review(json!({"token": token, "audiences": arguments.get("audiences")}))
            .await?;
        // The API server lists those of the audiences that the token is for.
        let is_for_us = status["audiences"].as_array().is_some_and(|audiences| !audiences.is_empty());
        Ok(Verdict {
            passed_with: (status["authenticated"] == true && is_for_us).then_some(status),
            expiry: expiry_of(&token),
        })
    }

    pub(super) async fn review_access(&self, arguments: &Arguments, of_resource: bool) -> Outcome {
        let (user, groups) =
            (text(arguments.get("user")), arguments.get("groups").cloned().unwrap_or(json!([])));
        let groups: Vec<String> = groups.as_array().map_or_else(
            || vec![text(Some(&groups))],
            |list| list.iter().map(|group| text(Some(group))).collect(),
        );
        if user.is_empty() && groups.is_empty() {
            return Ok(Verdict::from(None));
        }
        let (section, names): (_, &[&str]) = match of_resource {
            true => {
                ("resourceAttributes", &["group", "resource", "subresource", "name", "namespace", "verb"])
            }
            false => ("nonResourceAttributes", &["path", "verb"]),
        };
        let attributes: Json = names.iter().map(|name| (*name, text(arguments.get(*name)))).collect();
        let is_allowed = self
            .kubernetes
            .access_review(json!({"user": user, "groups": groups, section: attributes}))
            .await?;
        Ok(Verdict::from(is_allowed.then_some(json!(true))))
    }

    /// An entry of a Secret in the policy's own namespace, or else in the one that it may share.
    pub(super) async fn secret(&self, entry: &Entry, name: &str, key: &str) -> Result<String, CallError> {
        let own = self.secret_in(&entry.definition.namespace, entry, name, key).await;
        match (own, &entry.shared_namespace) {
            (Err(CallError::MissingSecret { .. }), Some(shared)) => {
                self.secret_in(shared, entry, name, key).await
            }
            (own, _) => own,
        }
    }

    pub(super) async fn optional_secret(
        &self,
        entry: &Entry,
        name: &str,
        key: &str,
    ) -> Result<Option<String>, CallError> {
        match self.secret(entry, name, key).await {
            Err(CallError::MissingSecret { .. }) => Ok(None),
            found => found.map(|value| Some(value).filter(|value| !value.is_empty())),
        }
    }

    async fn secret_in(
        &self,
        namespace: &str,
        entry: &Entry,
        name: &str,
        key: &str,
    ) -> Result<String, CallError> {
        let secret = ObjectKey::new(&kinds::SECRET, namespace, name);
        let missing = || CallError::MissingSecret { secret: secret.to_string(), entry: key.to_owned() };
        let from_cluster = async {
            // The name goes into a URL.
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) || name.starts_with('.') {
                return Err(missing());
            }
            let value = self.kubernetes.secret(&secret, key).await?;
            Ok(Fetched::new(value.ok_or_else(missing)?, SECRET_SECONDS))
        };
        let value = match &entry.secrets {
            Some(from_files) => {
                from_files.get(&(name.to_owned(), key.to_owned())).cloned().ok_or_else(missing)?
            }
            None => self.remembered(format!("secret {}", json!([secret.path(), key])), from_cluster).await?,
        };
        Ok(value.trim().to_owned())
    }
}

/// Unverified, which does no harm: it only shortens the time for which an answer is kept.
fn expiry_of(token: &str) -> Option<f64> {
    serde_json::from_slice::<Json>(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?["exp"]
        .as_f64()
}

/// For a command that must ask no cluster.
pub struct NoKubernetes;

impl KubernetesApi for NoKubernetes {
    fn token_review(&self, _spec: Json) -> BoxFuture<'_, Result<Json, CallError>> {
        Box::pin(std::future::ready(Err(CallError::Offline)))
    }

    fn access_review(&self, _spec: Json) -> BoxFuture<'_, Result<bool, CallError>> {
        Box::pin(std::future::ready(Err(CallError::Offline)))
    }

    fn secret<'a>(
        &'a self,
        _secret: &'a ObjectKey,
        _entry: &'a str,
    ) -> BoxFuture<'a, Result<Option<String>, CallError>> {
        Box::pin(std::future::ready(Err(CallError::Offline)))
    }
}
