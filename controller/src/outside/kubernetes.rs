//! What the checks ask of the API server: reviews, and Secrets.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use postern_shared::hub::CREDENTIAL_ARGUMENT;
use serde_json::{Value as Json, json};

use super::{Arguments, Checker, Entry, Outcome, text};
use crate::api::ObjectKey;
use crate::api::kinds::{self, Kind};
use crate::cluster::Cluster;

const SECRET_SECONDS: f64 = 10.0;

impl Checker {
    async fn cluster(&self) -> Result<&Cluster, String> {
        self.cluster.get_or_try_init(Cluster::connect).await.map_err(|error| error.to_string())
    }

    async fn review(&self, kind: &Kind, spec: Json) -> Result<Json, String> {
        let review = json!({"apiVersion": kind.api_version(kind.versions[0]), "kind": kind.name, "metadata": {}, "spec": spec});
        let answer = self.cluster().await?.create(kind, "", review).await;
        answer
            .map(|mut answer| answer["status"].take())
            .map_err(|_| format!("the API server did not take the {}; may the hub create one?", kind.name))
    }

    pub(super) async fn review_token(&self, arguments: &Arguments) -> Outcome {
        let token = text(arguments.get(CREDENTIAL_ARGUMENT));
        let status = self
            .review(&kinds::TOKEN_REVIEW, json!({"token": token, "audiences": arguments.get("audiences")}))
            .await?;
        // The API server lists those of the audiences that the token is for.
        let is_for_us = status["audiences"].as_array().is_some_and(|audiences| !audiences.is_empty());
        Ok(((status["authenticated"] == true && is_for_us).then_some(status), expiry_of(&token)))
    }

    pub(super) async fn review_access(&self, arguments: &Arguments, of_resource: bool) -> Outcome {
        let (user, groups) =
            (text(arguments.get("user")), arguments.get("groups").cloned().unwrap_or(json!([])));
        let groups: Vec<String> = groups.as_array().map_or_else(
            || vec![text(Some(&groups))],
            |list| list.iter().map(|group| text(Some(group))).collect(),
        );
        if user.is_empty() && groups.is_empty() {
            return Ok((None, None));
        }
        let (section, names): (_, &[&str]) = match of_resource {
            true => {
                ("resourceAttributes", &["group", "resource", "subresource", "name", "namespace", "verb"])
            }
            false => ("nonResourceAttributes", &["path", "verb"]),
        };
        let attributes: Json = names.iter().map(|name| (*name, text(arguments.get(*name)))).collect();
        let status = self
            .review(&kinds::ACCESS_REVIEW, json!({"user": user, "groups": groups, section: attributes}))
            .await?;
        Ok(((status["allowed"] == true).then_some(json!(true)), None))
    }

    /// An entry of a Secret in the policy's own namespace.
    pub(super) async fn secret(&self, entry: &Entry, name: &str, key: &str) -> Result<String, String> {
        let secret = ObjectKey::new(&kinds::SECRET, &entry.definition.namespace, name);
        let missing = || format!("{secret} cannot be read, or has no `{key}`");
        let from_cluster = async {
            // The name goes into a URL.
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) || name.starts_with('.') {
                return Err(missing());
            }
            let stored = self.cluster().await?.get(&secret, "v1").await.ok().flatten().unwrap_or_default();
            let value = stored["data"][key]
                .as_str()
                .and_then(|encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok());
            Ok((value.ok_or_else(missing)?, SECRET_SECONDS))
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
