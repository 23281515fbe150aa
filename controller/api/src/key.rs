//! The kind, namespace and name that identify an object.

use std::fmt;

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::kinds::Kind;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: &'static Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(kind: &'static Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// For an object that Postern makes: a name that is too long ends in a digest of itself.
    pub fn fitted(kind: &'static Kind, namespace: &str, mut name: String) -> Self {
        if name.len() > 253 {
            name = format!("{}{}", &name[..236], hex::encode(&Sha256::digest(&name)[..8]));
        }
        Self::new(kind, namespace, &name)
    }

    /// The start of a manifest.
    pub fn skeleton(&self) -> Json {
        let mut json = json!({"apiVersion": self.kind.api_version(self.kind.versions[0]), "kind": self.kind.name, "metadata": {"name": self.name}});
        if self.kind.namespaced {
            json["metadata"]["namespace"] = json!(self.namespace);
        }
        json
    }

    /// As Gateway API refers to an object.
    pub fn reference(&self) -> Json {
        json!({"group": self.kind.group, "kind": self.kind.name, "namespace": self.namespace, "name": self.name})
    }

    /// `namespace/name`.
    pub fn path(&self) -> String {
        if self.namespace.is_empty() {
            self.name.clone()
        } else {
            format!("{}/{}", self.namespace, self.name)
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.name, self.path())
    }
}
