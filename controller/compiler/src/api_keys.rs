//! Selects Secrets, and reduces them to digests and the fields that policies read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use postern_api::{Field, Problem, kinds};
use postern_filter::engine::api_key_digest;
use postern_shared::config::{ApiKeySet, Authority};
use postern_shared::expr::{Attribute, Read};
use serde_json::{Value as Json, json};

use crate::findings::{Findings, some_of};
use crate::model::core::API_KEY_ENTRY;
use crate::model::policy::{AuthMethod, SecretQuery, SecretScope, X509};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;

/// How many Secrets one namespace's selectors may go through before a further selector is refused.
const MAX_SECRETS_SEARCHED: usize = 500_000;
/// With more labels or annotations read, a column for each would mostly hold nulls.
const MAX_COLUMNS: usize = 16;

type Key<'s> = (&'s Object, &'s [u8; 32]);

/// The keys and the CAs that each of the policies' queries finds.
pub(super) struct Secrets<'s> {
    keys: HashMap<Search<'s>, Selection<'s>>,
    authorities: HashMap<Search<'s>, Vec<(&'s Object, &'s Authority)>>,
}

/// A query, as one policy makes it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Search<'s> {
    query: &'s SecretQuery,
    /// What `allNamespaces` means for a policy in a Tenant.
    tenant_namespaces: Option<Vec<&'s str>>,
}

impl<'s> Search<'s> {
    pub(super) fn new(tenants: &Tenants<'s>, policy: &'s Object, query: &'s SecretQuery) -> Self {
        let is_wide = query.within == SecretScope::Cluster;
        Self {
            query,
            tenant_namespaces: is_wide.then(|| tenants.peer_namespaces(&policy.key.namespace)).flatten(),
        }
    }

    /// `None` if it is not kept to one.
    fn namespace<'a>(&'a self, kuadrant_namespace: &'a str) -> Option<&'a str> {
        match &self.query.within {
            SecretScope::Namespace(name) => Some(name),
            SecretScope::Kuadrant => Some(kuadrant_namespace),
            SecretScope::Cluster => None,
        }
    }

    fn finds(&self, secret: &Object, kuadrant_namespace: &str) -> bool {
        let home = secret.key.namespace.as_str();
        self.namespace(kuadrant_namespace).is_none_or(|name| name == home)
            && self.tenant_namespaces.as_ref().is_none_or(|names| names.binary_search(&home).is_ok())
            && self.query.selector.matches(&secret.meta.labels)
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
    authorities: Vec<(&'s Object, &'s Authority)>,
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
        let (mut selections, mut authorities) = (HashMap::new(), HashMap::new());
        let mut searched: HashMap<&str, usize> = HashMap::new();
        for (object, policy) in snapshot.policies() {
            for rule in &policy.rules {
                if let Some(AuthMethod::X509(X509 { authorities: query, .. })) = rule.auth_method() {
                    let search = Search::new(tenants, object, query);
                    let found = index
                        .authorities
                        .iter()
                        .filter(|(secret, _)| search.finds(secret, kuadrant_namespace));
                    let found: Vec<_> = found.copied().collect();
                    if found.is_empty() {
                        let warning = nothing_found(
                            &search,
                            kuadrant_namespace,
                            "a CA's certificate, so no client is accepted",
                        );
                        findings.add(
                            object,
                            Problem { field: rule.field.key("x509").key("selector"), ..warning },
                        );
                    }
                    authorities.insert(search, found);
                }
                let Some(query) = rule.auth_method().and_then(AuthMethod::key_secrets) else { continue };
                let search = Search::new(tenants, object, query);
                let searched = searched.entry(&object.key.namespace).or_default();
                if *searched > MAX_SECRETS_SEARCHED && !selections.contains_key(&search) {
                    let message = format!(
                        "the namespace's selectors have gone through {MAX_SECRETS_SEARCHED} Secrets, so this one accepts no key"
                    );
                    let problem = rule.field.key("apiKey").key("selector").warning(message);
                    findings.add(
                        object,
                        problem.hint("use fewer different selectors, and narrow them with `matchLabels`"),
                    );
                    continue;
                }
                let selection = selections.entry(search).or_insert_with_key(|search| {
                    *searched += index.candidates(search, kuadrant_namespace).len();
                    index.select(search, kuadrant_namespace)
                });
                for warning in &selection.warnings {
                    findings.add(
                        object,
                        Problem { field: rule.field.key("apiKey").key("selector"), ..warning.clone() },
                    );
                }
            }
        }
        Self { keys: selections, authorities }
    }

    pub(super) fn authorities(&self, search: &Search<'s>) -> Vec<Authority> {
        self.authorities
            .get(search)
            .into_iter()
            .flatten()
            .map(|(_, authority)| (*authority).clone())
            .collect()
    }

    /// Returns each Secret that `search` takes a key or a CA from.
    pub(super) fn sources(&self, search: &Search<'s>) -> impl Iterator<Item = &'s Object> + use<'_, 's> {
        let of_authorities = self.authorities.get(search).into_iter().flatten().map(|(secret, _)| *secret);
        self.selected(search).iter().map(|(secret, _)| *secret).chain(of_authorities)
    }

    /// The Secrets whose keys `search` accepts.
    pub(super) fn selected(&self, search: &Search<'s>) -> &[Key<'s>] {
        self.keys.get(search).map_or(&[], |selection| &selection.keys)
    }
}

impl<'s> SecretIndex<'s> {
    fn new(snapshot: &'s Snapshot) -> Self {
        let mut index = Self::default();
        for object in snapshot.of_kind(&kinds::SECRET).filter(|object| !object.meta.deleting) {
            let Body::Secret(secret) = &object.body else { continue };
            index.authorities.extend(secret.authority.iter().map(|authority| (object, authority)));
            let Some(key) = secret.api_key_sha256.as_ref().map(|digest| (object, digest)) else { continue };
            index.all.push(key);
            index.by_namespace.entry(&object.key.namespace).or_default().push(key);
            for (name, value) in &object.meta.labels {
                index.by_label.entry((name, value)).or_default().push(key);
            }
        }
        index
    }

    fn candidates(&self, search: &Search<'s>, kuadrant_namespace: &str) -> &[Key<'s>] {
        let (query, namespace) = (search.query, search.namespace(kuadrant_namespace));
        let labelled = query
            .selector
            .match_labels
            .iter()
            .map(|(name, value)| self.by_label.get(&(name.as_str(), value.as_str())));
        let lists = labelled
            .chain(namespace.map(|name| self.by_namespace.get(name)))
            .map(|list| list.map_or(&[][..], Vec::as_slice));
        lists.min_by_key(|list| list.len()).unwrap_or(&self.all)
    }

    fn select(&self, search: &Search<'s>, kuadrant_namespace: &str) -> Selection<'s> {
        let mut holders: BTreeMap<&[u8; 32], Vec<Key<'s>>> = BTreeMap::new();
        for key @ (object, digest) in self.candidates(search, kuadrant_namespace) {
            if search.finds(object, kuadrant_namespace) {
                holders.entry(digest).or_default().push(*key);
            }
        }
        let mut warnings = Vec::from_iter(holders.is_empty().then(|| {
            nothing_found(search, kuadrant_namespace, &format!("an `{API_KEY_ENTRY}`, so no key is accepted"))
        }));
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

fn nothing_found(search: &Search<'_>, kuadrant_namespace: &str, content: &str) -> Problem {
    let (Search { query, tenant_namespaces }, namespace) = (search, search.namespace(kuadrant_namespace));
    let anywhere =
        if tenant_namespaces.is_some() { "any namespace of the policy's Tenant" } else { "any namespace" };
    let place = namespace.map_or_else(|| anywhere.to_owned(), |name| format!("the namespace {name}"));
    let message = format!("no Secret in {place} has the labels {} and {content}", query.selector);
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

    pub(super) fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub(super) fn key_set(&self, keys: &[Key<'_>], salt: &str) -> ApiKeySet {
        let mut fields = Vec::new();
        for section in SECTIONS {
            let path = |entry: Option<&str>| {
                ["metadata", section].into_iter().chain(entry).map(str::to_owned).collect()
            };
            let column =
                |value: &dyn Fn(&Object) -> Json| keys.iter().map(|(object, _)| value(object)).collect();
            let entries =
                self.0.iter().filter(|(of, _)| *of == section).filter_map(|(_, entry)| entry.as_deref());
            let entries: BTreeSet<&str> = entries.collect();
            if self.0.contains(&(section, None)) {
                fields.push((path(None), column(&|secret| field(secret, section, None))));
            } else if entries.len() > MAX_COLUMNS {
                let read_part = |secret: &Object| {
                    let mut whole = field(secret, section, None);
                    if let Json::Object(map) = &mut whole {
                        map.retain(|name, _| entries.contains(name.as_str()));
                    }
                    whole
                };
                fields.push((path(None), column(&read_part)));
            } else {
                for entry in entries {
                    fields.push((path(Some(entry)), column(&|secret| field(secret, section, Some(entry)))));
                }
            }
        }
        ApiKeySet {
            digests: keys.iter().map(|(_, sha256)| api_key_digest(salt, sha256)).collect(),
            fields,
            verdicts: Vec::new(),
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
