//! An object's `metadata`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use crate::decode::{Unknown, decode};
use crate::kinds::{self, Kind};
use crate::{Field, Labels, ObjectKey, Origin, Problem};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub created: Option<Timestamp>,
    pub deleting: bool,
    pub labels: Labels,
    pub annotations: Labels,
    pub generated: Option<Box<Generated>>,
}

/// What the controller keeps right in an object that it has made.
#[derive(Clone, Debug, PartialEq)]
pub struct Generated {
    pub owner_uids: Vec<String>,
    annotations: Labels,
    /// It stands for the `spec` that was asked for, where others may add to that.
    digest: Option<String>,
    pub spec: Json,
}

impl Generated {
    /// The label that marks such an object. A user may make a Tenant the owner of one of their own.
    pub const LABEL: &str = "postern.dev/generated";

    pub const DIGEST: &str = "postern.dev/spec-digest";

    pub fn read(json: &Json) -> Option<Self> {
        json["metadata"]["labels"].get(Self::LABEL)?;
        let references = json["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let tenants = references.filter(|owner| owner["kind"] == kinds::TENANT.name);
        let mut owner_uids: Vec<String> =
            tenants.filter_map(|owner| Some(owner["uid"].as_str()?.to_owned())).collect();
        owner_uids.sort();
        let digest = json["metadata"]["annotations"][Self::DIGEST].as_str().map(str::to_owned);
        Some(Self {
            owner_uids,
            annotations: passed_on_annotations(json),
            digest,
            spec: json["spec"].clone(),
        })
    }

    /// Whether fields that someone else has added to the `spec` stay.
    pub fn is_shared(&self) -> bool {
        self.digest.is_some()
    }

    pub fn fulfils(&self, wanted: &Self) -> bool {
        if wanted.is_shared() {
            self.digest == wanted.digest && includes(&self.spec, &wanted.spec)
        } else {
            self == wanted
        }
    }
}

fn includes(whole: &Json, part: &Json) -> bool {
    match part {
        Json::Object(fields) => fields.iter().all(|(name, value)| includes(&whole[name], value)),
        _ => whole == part,
    }
}

/// The annotations that cert-manager and external-dns read on a ListenerSet start with these.
const PASSED_ON: [&str; 4] = [
    "cert-manager.io/",
    "acme.cert-manager.io/",
    "external-dns.alpha.kubernetes.io/",
    "external-dns.kubernetes.io/",
];

pub fn passed_on_annotations(json: &Json) -> Labels {
    let annotations = json["metadata"]["annotations"].as_object().into_iter().flatten();
    let passed = annotations.filter(|(name, _)| PASSED_ON.iter().any(|prefix| name.starts_with(prefix)));
    passed
        .map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        .collect()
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

pub fn read(kind: &'static Kind, json: &Json, origin: Origin) -> Result<(ObjectKey, Meta), Problem> {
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
    let non_empty = |map: BTreeMap<String, Option<String>>| {
        map.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect()
    };
    let meta = Meta {
        uid: stated.uid,
        generation: stated.generation,
        created: stated.creation_timestamp,
        deleting: stated.deletion_timestamp.is_some(),
        labels: non_empty(stated.labels),
        annotations: non_empty(stated.annotations),
        generated: kinds::GENERATED.contains(&kind).then(|| Generated::read(json)).flatten().map(Box::new),
    };
    Ok((ObjectKey::new(kind, namespace, &stated.name), meta))
}
