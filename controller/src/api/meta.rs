//! Names, metadata and label selectors.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::decode::{Unknown, decode};
use super::kinds::{self, Kind};
use super::{Body, Field, Origin, Problem, core, tenant};

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectKey {
    pub(crate) kind: &'static Kind,
    /// Empty for a cluster-scoped kind.
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl ObjectKey {
    pub(crate) fn new(kind: &'static Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// For an object that Postern makes: a name that is too long ends in a digest of itself.
    pub(crate) fn fitted(kind: &'static Kind, namespace: &str, mut name: String) -> Self {
        if name.len() > 253 {
            name = format!("{}{}", &name[..236], crate::hex(&Sha256::digest(&name)[..8]));
        }
        Self::new(kind, namespace, &name)
    }

    /// The start of a manifest.
    pub(crate) fn skeleton(&self) -> Json {
        let mut json = json!({"apiVersion": self.kind.api_version(self.kind.versions[0]), "kind": self.kind.name, "metadata": {"name": self.name}});
        if self.kind.namespaced {
            json["metadata"]["namespace"] = json!(self.namespace);
        }
        json
    }

    /// As Gateway API refers to an object.
    pub(crate) fn reference(&self) -> Json {
        json!({"group": self.kind.group, "kind": self.kind.name, "namespace": self.namespace, "name": self.name})
    }

    /// `namespace/name`.
    pub(crate) fn path(&self) -> String {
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

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Meta {
    pub(crate) uid: Option<String>,
    pub(crate) generation: Option<i64>,
    pub(crate) created: Option<Timestamp>,
    pub(crate) deleting: bool,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    pub(crate) generated: Option<Box<Generated>>,
}

/// What the controller keeps right in an object that it has made for Tenants.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Generated {
    pub(crate) owner_uids: Vec<String>,
    annotations: Labels,
    pub(crate) spec: Json,
}

impl Generated {
    /// The label that marks such an object. A user may make a Tenant the owner of one of their own.
    pub(crate) const LABEL: &str = "postern.dev/generated";

    pub(crate) fn read(json: &Json) -> Option<Self> {
        json["metadata"]["labels"].get(Self::LABEL)?;
        let references = json["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let tenants = references.filter(|owner| owner["kind"] == kinds::TENANT.name);
        let mut owner_uids: Vec<String> =
            tenants.filter_map(|owner| Some(owner["uid"].as_str()?.to_owned())).collect();
        owner_uids.sort();
        Some(Self {
            owner_uids,
            annotations: tenant::passed_on_annotations(json),
            spec: json["spec"].clone(),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stated {
    name: String,
    namespace: String,
    uid: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<IgnoredAny>,
    labels: BTreeMap<String, Option<String>>,
    annotations: BTreeMap<String, Option<String>>,
}

const UNREAD: &[&str] = &[
    "resourceVersion",
    "managedFields",
    "ownerReferences",
    "finalizers",
    "generateName",
    "selfLink",
    "deletionGracePeriodSeconds",
];

pub(crate) fn read(kind: &'static Kind, json: &Json, origin: Origin) -> Result<(ObjectKey, Meta), Problem> {
    let field = Field::of("metadata");
    let unknown = if origin == Origin::File { Unknown::Refuse } else { Unknown::Ignore };
    let stated: Stated = decode(&json["metadata"], &field, unknown, UNREAD)?;
    let namespace = match (kind.namespaced, stated.namespace.as_str()) {
        (false, _) => "",
        (true, "") => "default",
        (true, namespace) => namespace,
    };
    // Istio's route names rely on a namespace having no dot, and ours on a name having no slash.
    let is_name = |text: &str, more: &str| {
        text.len() <= 253 && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    if stated.name.is_empty() || !is_name(&stated.name, "-._") {
        return Err(field
            .key("name")
            .malformed("a name is missing or invalid")
            .hint("use letters, digits, `-` and `.`"));
    }
    if !is_name(namespace, "-") {
        return Err(field
            .key("namespace")
            .malformed("the namespace is invalid")
            .hint("use letters, digits and `-`"));
    }
    let filled = |map: BTreeMap<String, Option<String>>| {
        map.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect()
    };
    let meta = Meta {
        uid: stated.uid,
        generation: stated.generation,
        created: stated.creation_timestamp,
        deleting: stated.deletion_timestamp.is_some(),
        labels: filled(stated.labels),
        annotations: filled(stated.annotations),
        generated: kinds::GENERATED.contains(&kind).then(|| Generated::read(json)).flatten().map(Box::new),
    };
    Ok((ObjectKey::new(kind, namespace, &stated.name), meta))
}

impl Meta {
    /// Drops the annotations that nothing reads, and those that hold a copy of a Secret.
    pub(super) fn trimmed_for(mut self, body: &Body, json: &Json) -> Self {
        match body {
            Body::Secret(_) => {
                self.annotations.retain(|name, value| !core::is_copy_of_secret(name, value, json))
            }
            _ => self.annotations.clear(),
        }
        self
    }
}

/// Selects objects by their labels. An empty selector selects all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LabelSelector {
    /// Labels that must all be present, with these values.
    #[serde(default)]
    pub(crate) match_labels: Labels,
    /// Requirements that must all hold.
    #[serde(default)]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
struct Requirement {
    /// The label's name.
    key: String,
    /// How the label relates to the values.
    operator: Relation,
    /// For `In` and `NotIn`.
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
enum Relation {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|Requirement { key, operator, values }| match operator {
                Relation::In => labels.get(key).is_some_and(|value| values.contains(value)),
                Relation::NotIn => labels.get(key).is_none_or(|value| !values.contains(value)),
                Relation::Exists => labels.contains_key(key),
                Relation::DoesNotExist => !labels.contains_key(key),
            })
    }

    pub(super) fn check(&self, field: &Field) -> Result<(), Problem> {
        let is_wrong = |requirement: &Requirement| {
            matches!(requirement.operator, Relation::In | Relation::NotIn) == requirement.values.is_empty()
        };
        self.match_expressions.iter().position(is_wrong).map_or(Ok(()), |at| {
            Err(field
                .key("matchExpressions")
                .index(at)
                .invalid("`In` and `NotIn` need `values`, and the other operators take none"))
        })
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self
            .match_expressions
            .iter()
            .map(|it| format!("{} {:?} {}", it.key, it.operator, it.values.join("|")));
        write!(formatter, "{{{}}}", labels.chain(expressions).collect::<Vec<_>>().join(", "))
    }
}
