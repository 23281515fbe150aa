//! The calls that the controller makes to the API server.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use axum::http::Request;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::client::Body;
use postern_api::ObjectKey;
use postern_api::kinds::Kind;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

pub(super) const FIELD_MANAGER: &str = "postern";
pub(super) const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct KubeClient(pub(super) kube::Client);

/// The object changed or went while it was being written, so its watch is about to say so.
#[derive(Debug, thiserror::Error)]
#[error("the object has changed meanwhile")]
pub(super) struct Outdated;

/// One of `k8s-openapi`'s types.
pub(super) trait NamespacedResource:
    kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
{
}

impl<R> NamespacedResource for R where
    R: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
{
}

pub(super) enum Write<'a> {
    /// Server-side apply.
    Apply(&'a Json),
    /// A merge patch, for what server-side apply cannot do: share an atomic list.
    Merge(&'a Json),
}

fn as_field_manager() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

impl Write<'_> {
    fn patch(&self) -> (PatchParams, Patch<&Json>) {
        match self {
            Self::Apply(body) => (PatchParams::apply(FIELD_MANAGER).force(), Patch::Apply(body)),
            Self::Merge(body) => (as_field_manager(), Patch::Merge(body)),
        }
    }
}

impl KubeClient {
    /// As kubectl would, or else as the pod's service account.
    pub(crate) async fn connect() -> Result<Self> {
        kube::Client::try_default().await.map(Self).context("cannot find a cluster; set KUBECONFIG")
    }

    /// A client whose lists of this kind come from the API server's cache, still a page at a time. `kube` can ask for
    /// the cache only by the version "0", which turns paging off.
    pub(super) fn with_cached_lists(&self, kind: &Kind) -> Self {
        let (client, resource) = (self.0.clone(), format!("/{}", kind.plural()));
        let service = tower::service_fn(move |mut request: Request<Body>| {
            let (client, uri) = (client.clone(), request.uri().clone());
            let query = uri.query().unwrap_or_default();
            let is_first_page =
                uri.path().ends_with(&resource) && query.contains("limit=") && !query.contains("continue=");
            async move {
                if is_first_page {
                    *request.uri_mut() =
                        format!("{uri}&resourceVersion=1&resourceVersionMatch=NotOlderThan").parse()?;
                }
                Ok::<_, tower::BoxError>(client.send(request).await?)
            }
        });
        Self(kube::Client::new(service, self.0.default_namespace()))
    }

    pub(super) fn api(&self, kind: &Kind, version: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        let resource = ApiResource {
            group: kind.group.to_owned(),
            version: version.to_owned(),
            api_version: kind.api_version(version),
            kind: kind.name.to_owned(),
            plural: kind.plural(),
        };
        match namespace.filter(|name| !name.is_empty()) {
            Some(name) => Api::namespaced_with(self.0.clone(), name, &resource),
            None => Api::all_with(self.0.clone(), &resource),
        }
    }

    fn api_of(&self, key: &ObjectKey, version: &str) -> Api<DynamicObject> {
        self.api(key.kind, version, Some(&key.namespace))
    }

    pub(crate) async fn get(&self, key: &ObjectKey, version: &str) -> Result<Option<Json>> {
        Ok(in_time(self.api_of(key, version).get_opt(&key.name)).await?.map(into_json))
    }

    /// The objects with these labels, from the API server's cache.
    pub(super) async fn select(&self, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<Json>> {
        let parameters = ListParams::default().labels(labels).match_any();
        let list = in_time(self.api(kind, kind.versions[0], Some(namespace)).list(&parameters)).await?;
        Ok(list.items.into_iter().map(into_json).collect())
    }

    pub(super) async fn write(&self, key: &ObjectKey, write: Write<'_>) -> Result<Json> {
        let (parameters, patch) = write.patch();
        in_time(self.api_of(key, key.kind.versions[0]).patch(&key.name, &parameters, &patch))
            .await
            .map(into_json)
    }

    /// Replaces all that is at `pointer`, if the object is still at that version. For a large value this costs
    /// the API server far less than server-side apply, which parses it as YAML.
    pub(super) async fn replace(
        &self,
        key: &ObjectKey,
        version: u64,
        pointer: &str,
        value: Json,
    ) -> Result<Json> {
        let mut operations = serde_json::json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version.to_string()},
            {"op": "add", "path": pointer},
        ]);
        operations[1]["value"] = value;
        let patch = Patch::<()>::Json(serde_json::from_value(operations)?);

        let api = self.api_of(key, key.kind.versions[0]);
        in_time(api.patch(&key.name, &as_field_manager().validation_ignore(), &patch)).await.map(into_json)
    }

    pub(super) async fn write_status(
        &self,
        key: &ObjectKey,
        version: &str,
        write: Write<'_>,
    ) -> Result<Json> {
        let (parameters, patch) = write.patch();
        in_time(self.api_of(key, version).patch_status(&key.name, &parameters, &patch)).await.map(into_json)
    }

    pub(crate) async fn create(&self, kind: &Kind, namespace: &str, object: Json) -> Result<Json> {
        in_time(
            self.api(kind, kind.versions[0], Some(namespace))
                .create(&PostParams::default(), &serde_json::from_value(object)?),
        )
        .await
        .map(into_json)
    }

    pub(super) fn typed_api<R: NamespacedResource>(&self, namespace: &str) -> Api<R> {
        Api::namespaced(self.0.clone(), namespace)
    }

    pub(super) async fn create_typed<R: NamespacedResource>(&self, namespace: &str, object: &R) -> Result<R> {
        in_time(self.typed_api(namespace).create(&PostParams::default(), object)).await
    }

    pub(super) async fn delete(&self, key: &ObjectKey, uid: &str) -> Result<()> {
        let parameters = DeleteParams::default()
            .preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
        in_time(self.api_of(key, key.kind.versions[0]).delete(&key.name, &parameters)).await.map(drop)
    }
}

pub(super) async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(TIMEOUT, call).await.context("the API server did not answer in time")? {
        Ok(answer) => Ok(answer),
        Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {
            Err(anyhow!(Outdated).context(status.message))
        }
        Err(kube::Error::Api(status)) => Err(anyhow!(status.message)),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn into_json(object: DynamicObject) -> Json {
    let mut json = object.data;
    json["metadata"] = serde_json::json!(object.metadata);
    json
}

/// An object's versions rise with each change, so a late watch event can be told from a write's answer.
pub(super) fn resource_version(json: &Json) -> u64 {
    json["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or(0)
}

/// The items of a list that may be absent.
pub(super) fn items(list: &Json) -> impl Iterator<Item = &Json> + Clone {
    list.as_array().into_iter().flatten()
}
