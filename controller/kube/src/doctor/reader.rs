//! Reads objects, and turns each read that fails into a finding that says what was not checked.

use kube::api::ListParams;
use postern_api::kinds::Kind;
use postern_api::{Labels, ObjectKey};
use serde_json::Value as Json;

use super::findings::{Check, Findings};
use crate::client::{KubeClient, TIMEOUT, into_json};
use crate::source::PAGE_SIZE;

pub(super) struct Reader<'a> {
    cluster: KubeClient,
    /// Empty: all.
    namespaces: &'a [String],
    pub(super) findings: &'a Findings,
}

pub(super) enum Failure {
    Forbidden,
    Other(String),
}

pub(super) fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

pub(super) fn labels(map: &Json) -> Labels {
    serde_json::from_value(map.clone()).unwrap_or_default()
}

pub(super) fn key_of(kind: &'static Kind, object: &Json) -> ObjectKey {
    ObjectKey::new(kind, text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

/// `None` for what does not exist.
async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>, Failure> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(Some(answer)),
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => Ok(None),
        Ok(Err(kube::Error::Api(status))) if status.code == 403 => Err(Failure::Forbidden),
        Ok(Err(error)) => Err(Failure::Other(error.to_string())),
        Err(_) => Err(Failure::Other("the API server did not answer in time".to_owned())),
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(cluster: KubeClient, namespaces: &'a [String], findings: &'a Findings) -> Self {
        Self { cluster, namespaces, findings }
    }

    /// Null if there is no such object.
    pub(super) async fn try_get(&self, key: &ObjectKey) -> Result<Json, Failure> {
        let api = self.cluster.api(key.kind, key.kind.versions[0], Some(&key.namespace));
        Ok(call(api.get(&key.name)).await?.map(into_json).unwrap_or_default())
    }

    /// `None` if it cannot be read.
    pub(super) async fn get(&self, check: Check, key: &ObjectKey) -> Option<Json> {
        let result = self.try_get(key).await;
        result.map_err(|failure| self.note(check, "get", key.kind, &key.namespace, &failure)).ok()
    }

    /// In the first version that is served; nothing if none is. An empty `namespace` is all of them.
    pub(super) async fn try_list(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Json>, Failure> {
        let mut objects = Vec::new();
        for version in kind.versions {
            let api = self.cluster.api(kind, version, Some(namespace));
            let mut parameters = ListParams::default().limit(PAGE_SIZE).labels(selector);
            while let Some(page) = call(api.list(&parameters)).await? {
                for object in page.items {
                    let mut json = into_json(object);
                    json["apiVersion"] = kind.api_version(version).into();
                    objects.push(json);
                }
                parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if parameters.continue_token.is_none() {
                    return Ok(objects);
                }
            }
        }
        Ok(objects)
    }

    /// `None` if they cannot be read.
    pub(super) async fn list(
        &self,
        check: Check,
        kind: &Kind,
        namespace: &str,
        selector: &str,
    ) -> Option<Vec<Json>> {
        let result = self.try_list(kind, namespace, selector).await;
        result.map_err(|failure| self.note(check, "list", kind, namespace, &failure)).ok()
    }

    /// In the namespaces that the user named. Otherwise in all, or failing that in the kubeconfig's own.
    pub(super) async fn list_in_scope(&self, check: Check, kind: &Kind) -> Vec<Json> {
        if self.namespaces.is_empty() {
            return match self.list(check, kind, "", "").await {
                Some(all) => all,
                None => self.try_list(kind, self.cluster.0.default_namespace(), "").await.unwrap_or_default(),
            };
        }
        let mut objects = Vec::new();
        for namespace in self.namespaces {
            objects.extend(self.list(check, kind, namespace, "").await.unwrap_or_default());
        }
        objects
    }

    fn note(&self, check: Check, verb: &str, kind: &Kind, namespace: &str, failure: &Failure) {
        let is_everywhere = kind.namespaced && namespace.is_empty();
        let place = match namespace {
            _ if is_everywhere => " in all namespaces".to_owned(),
            "" => String::new(),
            name => format!(" in {name}"),
        };
        let subject = format!("{}{place}", kind.resource_name());
        match failure {
            Failure::Forbidden => {
                let other_way = if is_everywhere { ", or name your namespaces with -n" } else { "" };
                let remedy = format!("run it as a user who may{other_way}");
                self.findings.skipped(
                    check,
                    subject,
                    format!("not checked, because you may not {verb} them"),
                    remedy,
                );
            }
            Failure::Other(error) => {
                self.findings.error(check, subject, format!("cannot be read: {error}"), "try again")
            }
        }
    }
}
