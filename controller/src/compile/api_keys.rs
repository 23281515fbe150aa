//! Selects Secrets, and reduces them to digests and the fields that policies read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use postern_filter::engine::api_key_digest;
use postern_shared::config::ApiKeySet;
use postern_shared::expr::{Attribute, Read};
use serde_json::{Value as Json, json};

use super::findings::{Findings, some_of};
use super::tenants::Tenants;
use crate::api::core::API_KEY_ENTRY;
use crate::api::policy::{Content, Keys, SecretQuery, SecretScope};
use crate::api::{Body, Field, Object, Problem, kinds};
use crate::snapshot::Snapshot;

type Key<'s> = (&'s Object, &'s [u8; 32]);

/// The keys that each of the policies' queries finds.
pub(super) struct Secrets<'s>(HashMap<Search<'s>, Selection<'s>>);

/// A query, as one policy makes it.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Search<'s> {
    query: &'s SecretQuery,
    /// What `allNamespaces` means for a policy in a Tenant.
    tenant_namespaces: Option<Vec<&'s str>>,
}

impl<'s> Search<'s> {
    pub(super) fn new(tenants: &Tenants<'s>, policy: &'s Object, query: &'s SecretQuery) -> Self {
        let is_wide = query.within == SecretScope::Cluster;
        Self { query, tenant_namespaces: is_wide.then(|| tenants.circle(&policy.key.namespace)).flatten() }
    }
}

struct Selection<'s> {
    keys: Vec<Key<'s>>,
    warnings: Vec<Problem>,
}

/// Keeps thousands of selectors from each going through thousands of Secrets.
#[derive(Default)]
struct SecretIndex<'s> {
    all: Vec<Key<'s>>,
    by_namespace: HashMap<&'s str, Vec<Key<'s>>>,
    by_label: HashMap<(&'s str, &'s str), Vec<Key<'s>>>,
}

impl<'s> Secrets<'s> {
    pub(super) fn new(
        snapshot: &'s Snapshot,
        tenants: &Tenants<'s>,
        kuadrant_namespace: &str,
        findings: &mut Findings<'s>,
    ) -> Self {
        let index = SecretIndex::new(snapshot);
        let mut selections = HashMap::new();
        for (object, policy) in snapshot.policies() {
            for rule in &policy.rules {
                let Content::Authentication(_, Some(Keys::Secrets(query))) = &rule.content else { continue };
                let selection = selections
                    .entry(Search::new(tenants, object, query))
                    .or_insert_with_key(|search| index.select(search, kuadrant_namespace));
                for warning in &selection.warnings {
                    findings.add(
                        object,
                        Problem { field: rule.field.key("apiKey").key("selector"), ..warning.clone() },
                    );
                }
            }
        }
        Self(selections)
    }

    /// The Secrets whose keys `search` accepts.
    pub(super) fn selected(&self, search: &Search<'s>) -> &[Key<'s>] {
        self.0.get(search).map_or(&[], |selection| &selection.keys)
    }
}

impl<'s> SecretIndex<'s> {
    fn new(snapshot: &'s Snapshot) -> Self {
        let mut index = Self::default();
        for object in snapshot.of_kind(&kinds::SECRET).filter(|object| !object.meta.deleting) {
            let Body::Secret(secret) = &object.body else { continue };
            let Some(key) = secret.api_key_sha256.as_ref().map(|digest| (object, digest)) else { continue };
            index.all.push(key);
            index.by_namespace.entry(&object.key.namespace).or_default().push(key);
            for (name, value) in &object.meta.labels {
                index.by_label.entry((name, value)).or_default().push(key);
            }
        }
        index
    }

    fn select(&self, search: &Search<'s>, kuadrant_namespace: &str) -> Selection<'s> {
        let Search { query, tenant_namespaces } = search;
        let namespace = match &query.within {
            SecretScope::Namespace(name) => Some(name.as_str()),
            SecretScope::Kuadrant => Some(kuadrant_namespace),
            SecretScope::Cluster => None,
        };
        let labelled = query
            .selector
            .match_labels
            .iter()
            .map(|(name, value)| self.by_label.get(&(name.as_str(), value.as_str())));
        let lists = labelled
            .chain(namespace.map(|name| self.by_namespace.get(name)))
            .map(|list| list.map_or(&[][..], Vec::as_slice));
        let candidates = lists.min_by_key(|list| list.len()).unwrap_or(&self.all);

        let mut holders: BTreeMap<&[u8; 32], Vec<Key<'s>>> = BTreeMap::new();
        for key @ (object, digest) in candidates {
            if namespace.is_none_or(|name| name == object.key.namespace)
                && tenant_namespaces
                    .as_ref()
                    .is_none_or(|names| names.binary_search(&object.key.namespace.as_str()).is_ok())
                && query.selector.matches(&object.meta.labels)
            {
                holders.entry(digest).or_default().push(*key);
            }
        }
        let mut warnings = Vec::from_iter(holders.is_empty().then(|| nothing_found(search, namespace)));
        // A key that two Secrets hold has no one identity, so it is refused.
        let (unique, shared): (Vec<_>, Vec<_>) = holders.into_values().partition(|keys| keys.len() == 1);
        let clashing: BTreeSet<String> =
            shared.iter().flatten().map(|(object, _)| object.key.path()).collect();
        if !clashing.is_empty() {
            let message = format!(
                "the Secrets {} clash: a key that two of them hold is refused",
                some_of(clashing.iter())
            );
            warnings.push(Field::default().warning(message).hint("give each client a key of its own"));
        }
        Selection { keys: unique.concat(), warnings }
    }
}

fn nothing_found(Search { query, tenant_namespaces }: &Search<'_>, namespace: Option<&str>) -> Problem {
    let anywhere =
        if tenant_namespaces.is_some() { "any namespace of the policy's Tenant" } else { "any namespace" };
    let place = namespace.map_or_else(|| anywhere.to_owned(), |name| format!("the namespace {name}"));
    let message = format!(
        "no Secret in {place} has the labels {} and an `{API_KEY_ENTRY}`, so no key is accepted",
        query.selector
    );
    Field::default().warning(message).hint(match query.within {
        SecretScope::Kuadrant => {
            "kuadrant.io/v1 looks in Kuadrant's namespace, which --kuadrant-namespace sets"
        }
        _ => "create one, or correct the selector",
    })
}

/// The parts of a Secret's identity that some expression reads, as paths below `metadata`.
#[derive(Default)]
pub(super) struct Projection(BTreeSet<(&'static str, Option<String>)>);

const SECTIONS: [&str; 4] = ["annotations", "labels", "name", "namespace"];

impl Projection {
    pub(super) fn add(&mut self, read: &Read) {
        if !matches!(&read.attribute, Attribute::Auth(name) if &**name == "identity") {
            return;
        }
        match read.fields.as_slice() {
            [root, ..] if root != "metadata" => {}
            [] | [_] => self.0.extend(SECTIONS.map(|section| (section, None))),
            [_, name, rest @ ..] => {
                let section = SECTIONS.into_iter().find(|section| section == name);
                self.0.extend(section.map(|section| {
                    (section, rest.first().filter(|_| !section.starts_with("name")).cloned())
                }));
            }
        }
    }

    pub(super) fn key_set(&self, keys: &[Key<'_>], salt: &str) -> ApiKeySet {
        let needed =
            self.0.iter().filter(|(section, entry)| entry.is_none() || !self.0.contains(&(section, None)));
        let fields = needed.map(|(section, entry)| {
            let path = ["metadata", section].into_iter().chain(entry.as_deref()).map(str::to_owned).collect();
            (path, keys.iter().map(|(object, _)| field(object, section, entry.as_deref())).collect())
        });
        ApiKeySet {
            digests: keys.iter().map(|(_, sha256)| api_key_digest(salt, sha256)).collect(),
            fields: fields.collect(),
        }
    }
}

fn field(secret: &Object, section: &str, entry: Option<&str>) -> Json {
    let map = match section {
        "name" => return json!(secret.key.name),
        "namespace" => return json!(secret.key.namespace),
        "labels" => &secret.meta.labels,
        _ => &secret.meta.annotations,
    };
    entry.map_or_else(|| json!(map), |name| json!(map.get(name)))
}
