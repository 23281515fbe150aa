//! A namespace's ApiKeySets, as `postern keys` reads and writes them.

use anyhow::{Context as _, Result, bail};
use kube::api::{Api, DynamicObject, ListParams, PostParams};
use postern_api::kinds::{API_KEY_SET, VERSION};
use serde_json::Value as Json;

use crate::client::{KubeClient, Outdated, in_time, into_json};
use crate::source::Source;

pub struct KeySets {
    api: Api<DynamicObject>,
    pub namespace: String,
}

impl KeySets {
    /// Without a namespace, it takes the kubeconfig's.
    pub async fn connect(namespace: Option<&str>) -> Result<Self> {
        let cluster = KubeClient::connect().await.context("to use files, give -f")?;
        let namespace = namespace.unwrap_or(cluster.0.default_namespace()).to_owned();
        Ok(Self { api: cluster.api(&API_KEY_SET, VERSION, Some(&namespace)), namespace })
    }

    /// Passes each to `take` as its page arrives, since all of them together can take gigabytes.
    pub async fn read(&self, mut take: impl FnMut(Json)) -> Result<()> {
        let mut parameters = ListParams::default().limit(Source::all(&API_KEY_SET).page_size());
        loop {
            let page = match in_time(self.api.list(&parameters)).await {
                Err(error) if error.is::<Outdated>() => {
                    bail!("the CRD ApiKeySet is not installed; apply `postern crds`")
                }
                page => page.with_context(|| format!("cannot list ApiKeySets in {}", self.namespace))?,
            };
            for set in page.items {
                take(into_json(set));
            }
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    /// False if someone else has written the set since it was read, or has made it.
    pub async fn write(&self, mut set: Json) -> Result<bool> {
        (set["apiVersion"], set["kind"]) = (API_KEY_SET.api_version(VERSION).into(), API_KEY_SET.name.into());
        let (set, parameters): (DynamicObject, _) = (serde_json::from_value(set)?, PostParams::default());
        let name = set.metadata.name.clone().unwrap_or_default();
        let result = match set.metadata.resource_version {
            Some(_) => self.api.replace(&name, &parameters, &set).await,
            None => self.api.create(&parameters, &set).await,
        };
        match result {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            Err(kube::Error::Api(status)) => bail!("cannot write the ApiKeySet {name}: {}", status.message),
            Err(error) => Err(error).with_context(|| format!("cannot write the ApiKeySet {name}")),
        }
    }
}
