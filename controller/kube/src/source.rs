//! What the controller reads, and how little of each object it keeps.

use std::fmt;
use std::sync::Arc;

use kube::api::DynamicObject;
use postern_api::kinds::{self, ENVOY_FILTER, Kind};
use postern_api::{ObjectKey, Origin};
use postern_compiler::model::extension_policy::posterns_entry;
use postern_compiler::model::{Body, Object};
use serde_json::{Value as Json, json};

use crate::client::{into_json, items, resource_version};
use crate::plugin::Plugin;

/// Small, because a page of other people's Secrets can be large.
pub(super) const PAGE_SIZE: u32 = 250;

#[derive(Clone, Default)]
pub struct Selection {
    pub kuadrant: bool,
    /// Empty: all.
    pub secret_namespaces: Vec<String>,
}

/// One list and watch.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Source {
    pub(super) kind: &'static Kind,
    pub(super) namespace: Option<String>,
    /// This is present where only the objects of one name are the controller's to see.
    pub(super) name: Option<&'static str>,
}

impl Selection {
    pub(super) fn sources(&self) -> Vec<Source> {
        let kinds = kinds::watched()
            .filter(|kind| self.kuadrant || !kind.is_kuadrants() || **kind == kinds::KUADRANT_DNS_RECORD);
        let sources = kinds.flat_map(|kind| match self.secret_namespaces.as_slice() {
            names @ [_, ..] if *kind == kinds::SECRET => names
                .iter()
                .map(|name| Source { namespace: Some(name.clone()), ..Source::all(kind) })
                .collect(),
            _ => vec![Source::all(kind)],
        });
        sources.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.kind.resource_name())?;
        self.namespace.iter().try_for_each(|name| write!(formatter, " in {name}"))
    }
}

/// One object as it was last seen.
pub(super) struct Item {
    pub(super) key: ObjectKey,
    pub(super) resource_version: u64,
    pub(super) content: Content,
}

pub(super) enum Content {
    Object {
        object: Arc<Object>,
        /// This is kept only if the controller writes to it.
        status: Option<Arc<str>>,
    },
    Plugin(Arc<Plugin>),
    /// Gone, or of no interest.
    Nothing,
}

impl Source {
    pub(super) fn all(kind: &'static Kind) -> Self {
        Self { kind, namespace: None, name: None }
    }

    pub(super) fn covers(&self, key: &ObjectKey) -> bool {
        key.kind == self.kind
            && self.namespace.as_ref().is_none_or(|name| *name == key.namespace)
            && self.name.is_none_or(|name| name == key.name)
    }

    /// A page is parsed whole, and an ApiKeySet then takes about 10 MiB.
    pub(super) fn page_size(&self) -> u32 {
        if *self.kind == kinds::API_KEY_SET { 4 } else { PAGE_SIZE }
    }

    /// Helm's release records are the bulk of many clusters' Secrets.
    pub(super) fn field_selector(&self) -> Option<String> {
        if *self.kind == kinds::SECRET {
            return Some("type!=helm.sh/release.v1".to_owned());
        }
        self.name.map(|name| format!("metadata.name={name}"))
    }

    /// Whether every config must wait for it. Only the configs that an optional kind would carry wait for that.
    pub(super) fn is_essential(&self) -> bool {
        let optional =
            [&kinds::TRAFFIC_EXTENSION, &kinds::EXTENSION_POLICY, &kinds::KUADRANT_TELEMETRY_POLICY];
        self.bears_on_configs() && !optional.contains(&self.kind)
    }

    pub(super) fn bears_on_configs(&self) -> bool {
        ![&kinds::NETWORK_POLICY, &ENVOY_FILTER].contains(&self.kind) && self.kind.decided_by().is_empty()
    }

    pub(super) fn definition(&self) -> Option<ObjectKey> {
        (!self.kind.group.is_empty() && *self.kind != kinds::NETWORK_POLICY)
            .then(|| ObjectKey::new(&kinds::DEFINITION, "", &self.kind.resource_name()))
    }

    /// The best version that the CRD serves; `None` while it serves nothing, and so has no objects.
    pub(super) fn served_version(&self, crd: Option<&Json>) -> Result<Option<&'static str>, String> {
        let is_established = |crd: &&Json| {
            items(&crd["status"]["conditions"])
                .any(|condition| condition["type"] == "Established" && condition["status"] == "True")
        };
        let Some(crd) = crd.filter(is_established) else { return Ok(None) };
        let is_served = |name: &&str| {
            items(&crd["spec"]["versions"])
                .any(|version| version["name"] == *name && version["served"] == true)
        };
        let version = self.kind.versions.iter().copied().find(is_served);
        version.map(Some).ok_or_else(|| {
            format!(
                "its CRD serves none of the versions that Postern reads: {}",
                self.kind.versions.join(", ")
            )
        })
    }

    pub(super) fn item(&self, version: &str, object: DynamicObject) -> Item {
        let mut json = into_json(object);
        json["apiVersion"] = json!(self.kind.api_version(version));
        Item::read(self.kind, json)
    }
}

impl Item {
    pub(super) fn read(kind: &'static Kind, json: Json) -> Self {
        let name = |field: &str| json["metadata"][field].as_str().unwrap_or_default();
        let (key, resource_version) =
            (ObjectKey::new(kind, name("namespace"), name("name")), resource_version(&json));
        let is_a_plugin = [&kinds::WASM_PLUGIN, &kinds::TRAFFIC_EXTENSION].contains(&kind)
            || (*kind == kinds::EXTENSION_POLICY && posterns_entry(&json["spec"]).is_some());
        let content = if is_a_plugin {
            Plugin::read(&key, resource_version, json)
                .map_or(Content::Nothing, |plugin| Content::Plugin(Arc::new(plugin)))
        } else {
            match Object::read(kind, &json, Origin::Cluster) {
                Ok(Object { body: Body::Secret(secret), .. }) if !secret.is_credential() => Content::Nothing,
                Ok(object) => {
                    let status = object.has_status().then(|| json["status"].to_string().into());
                    Content::Object { object: Arc::new(object), status }
                }
                Err(problem) => {
                    tracing::warn!(object = %key, %problem, "an object cannot be read");
                    Content::Nothing
                }
            }
        };
        Self { key, resource_version, content }
    }
}
