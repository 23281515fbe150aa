//! Makes the calls to the API server that policies' checks need.

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, PostParams};
use postern_api::ObjectKey;
use postern_outbound::CallError;
use postern_outbound::external::KubernetesApi;
use serde_json::{Value as Json, json};
use tokio::sync::OnceCell;

use crate::client::{KubeClient, TIMEOUT, in_time};

/// It connects at the first call, so manifests that need no API server work without one.
pub fn kubernetes_api() -> Arc<dyn KubernetesApi> {
    Arc::new(Reviews(OnceCell::new()))
}

struct Reviews(OnceCell<KubeClient>);

impl Reviews {
    async fn client(&self) -> Result<kube::Client, CallError> {
        let cluster = self
            .0
            .get_or_try_init(KubeClient::connect)
            .await
            .map_err(|error| CallError::NoCluster(error.to_string()))?;
        Ok(cluster.0.clone())
    }

    async fn create<R>(&self, spec: Json) -> Result<R, CallError>
    where
        R: kube::Resource<DynamicType = ()> + k8s_openapi::Resource,
        R: Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned,
    {
        let refused = || CallError::ReviewRefused(R::KIND);
        let review: R = serde_json::from_value(json!({"spec": spec})).map_err(|_| refused())?;
        let reviews = Api::<R>::all(self.client().await?);
        in_time(reviews.create(&PostParams::default(), &review)).await.map_err(|_| refused())
    }
}

impl KubernetesApi for Reviews {
    fn token_review(&self, spec: Json) -> BoxFuture<'_, Result<Json, CallError>> {
        Box::pin(async { Ok(json!(self.create::<TokenReview>(spec).await?.status)) })
    }

    fn access_review(&self, spec: Json) -> BoxFuture<'_, Result<bool, CallError>> {
        Box::pin(async {
            let review = self.create::<SubjectAccessReview>(spec).await?;
            Ok(review.status.is_some_and(|status| status.allowed))
        })
    }

    fn secret<'a>(
        &'a self,
        secret: &'a ObjectKey,
        entry: &'a str,
    ) -> BoxFuture<'a, Result<Option<String>, CallError>> {
        Box::pin(async {
            let secrets = Api::<Secret>::namespaced(self.client().await?, &secret.namespace);
            let stored = match tokio::time::timeout(TIMEOUT, secrets.get(&secret.name)).await {
                Ok(Ok(stored)) => Some(stored),
                Ok(Err(kube::Error::Api(status))) if [403, 404].contains(&status.code) => None,
                // While the API server is away, a proxy keeps the value that it has.
                _ => return Err(CallError::NoCluster("the API server did not give the Secret".to_owned())),
            };
            let bytes = stored.and_then(|stored| stored.data?.remove(entry));
            Ok(bytes.and_then(|bytes| String::from_utf8(bytes.0).ok()))
        })
    }
}
