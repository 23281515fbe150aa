//! Finds the Secrets and ApiKeySets that each policy selects.

use std::collections::HashMap;

use postern_api::{Field, Problem, kinds};
use postern_shared::config::Authority;

use super::claims::{Losses, settle};
use super::key::Key;
use crate::findings::Findings;
use crate::model::core::API_KEY_ENTRY;
use crate::model::policy::{AuthMethod, SecretQuery, SecretScope, X509};
use crate::model::{Body, Object};
use crate::options::Options;
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;

/// How many Secrets and keys one namespace's selectors may go through before a further selector is refused.
const MAX_SECRETS_SEARCHED: usize = 500_000;
/// Each says that a Secret with no `api_key` holds keys all the same.
const KEY_LABELS: [&str; 2] = ["postern.dev/api-keys", "authorino.kuadrant.io/managed-by"];
/// A selector that finds more keys in ApiKeySets has all its keys served by the hub.
const MAX_SET_KEYS_IN_CONFIG: usize = 1_000;

/// The keys and the CAs that each of the policies' queries finds.
pub(crate) struct Secrets<'s> {
    keys: HashMap<Search<'s>, Selection<'s>>,
    authorities: HashMap<Search<'s>, Vec<(&'s Object, &'s Authority)>>,
}

/// A query, as one policy makes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Search<'s> {
    pub(super) query: &'s SecretQuery,
    /// What `allNamespaces` means for a policy in a Tenant.
    tenant_namespaces: Option<Vec<&'s str>>,
}

impl<'s> Search<'s> {
    pub(crate) fn new(tenants: &Tenants<'s>, policy: &'s Object, query: &'s SecretQuery) -> Self {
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

    /// Otherwise a policy could name the entry `password`, and get the digests of every namespace's passwords.
    fn may_take_keys_from(&self, source: &Object) -> bool {
        let Body::Secret(secret) = &source.body else { return true };
        matches!(self.query.within, SecretScope::Namespace(_))
            || self.tenant_namespaces.is_some()
            || secret.keys.iter().any(|key| key.entry == API_KEY_ENTRY)
            || KEY_LABELS.iter().any(|label| source.meta.labels.contains_key(*label))
    }

    fn finds(&self, secret: &Object, kuadrant_namespace: &str) -> bool {
        let home = secret.key.namespace.as_str();
        self.namespace(kuadrant_namespace).is_none_or(|name| name == home)
            && self.tenant_namespaces.as_ref().is_none_or(|names| names.binary_search(&home).is_ok())
            && self.query.selector.matches(&secret.meta.labels)
    }
}

struct Selection<'s> {
    /// The oldest comes first.
    sources: Vec<&'s Object>,
    /// One for each digest, in the order of those. It is absent if there are too many for the config.
    keys: Option<Vec<Key<'s>>>,
    warnings: Vec<Problem>,
}

/// Keeps thousands of selectors from each going through thousands of Secrets.
#[derive(Default)]
struct SecretIndex<'s> {
    all: Vec<&'s Object>,
    authorities: Vec<(&'s Object, &'s Authority)>,
    by_namespace: HashMap<&'s str, Vec<&'s Object>>,
    by_label: HashMap<(&'s str, &'s str), Vec<&'s Object>>,
}

impl<'s> Secrets<'s> {
    pub(crate) fn new(
        snapshot: &'s Snapshot,
        tenants: &Tenants<'s>,
        options: &Options,
        findings: &mut Findings<'s>,
    ) -> Self {
        let kuadrant_namespace = &options.kuadrant_namespace;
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
                    let (selection, losses) = index.select(search, options);
                    let keys_of_sets = selection.keys.iter().flatten().filter(|key| key.in_set.is_some());
                    *searched += index.candidates(search, kuadrant_namespace).len()
                        + keys_of_sets.take(MAX_SET_KEYS_IN_CONFIG).count();
                    losses.report_to_sets(snapshot, findings);
                    selection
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

    pub(crate) fn authorities(&self, search: &Search<'s>) -> Vec<Authority> {
        self.authorities
            .get(search)
            .into_iter()
            .flatten()
            .map(|(_, authority)| (*authority).clone())
            .collect()
    }

    /// Returns each object that `search` takes a key or a CA from.
    pub(crate) fn sources(&self, search: &Search<'s>) -> impl Iterator<Item = &'s Object> + use<'_, 's> {
        let of_authorities = self.authorities.get(search).into_iter().flatten().map(|(secret, _)| *secret);
        self.key_sources(search).iter().copied().chain(of_authorities)
    }

    /// The oldest comes first.
    pub(super) fn key_sources(&self, search: &Search<'s>) -> &[&'s Object] {
        self.keys.get(search).map_or(&[], |selection| &selection.sources)
    }

    /// The keys that `search` accepts, unless they are too many for the config.
    pub(crate) fn selected(&self, search: &Search<'s>) -> Option<&[Key<'s>]> {
        self.keys.get(search).map_or(Some(&[]), |selection| selection.keys.as_deref())
    }
}

impl<'s> SecretIndex<'s> {
    fn new(snapshot: &'s Snapshot) -> Self {
        let mut index = Self::default();
        let objects = snapshot.of_kind(&kinds::SECRET).chain(snapshot.of_kind(&kinds::API_KEY_SET));
        for object in objects.filter(|object| !object.meta.deleting) {
            if let Body::Secret(secret) = &object.body {
                index.authorities.extend(secret.authority.iter().map(|authority| (object, authority)));
            }
            index.all.push(object);
            index.by_namespace.entry(&object.key.namespace).or_default().push(object);
            for (name, value) in &object.meta.labels {
                index.by_label.entry((name, value)).or_default().push(object);
            }
        }
        index
    }

    fn candidates(&self, search: &Search<'s>, kuadrant_namespace: &str) -> &[&'s Object] {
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

    fn select(&self, search: &Search<'s>, options: &Options) -> (Selection<'s>, Losses) {
        let (entries, kuadrant_namespace) = (&search.query.entries, &options.kuadrant_namespace);
        let mut sources = self.candidates(search, kuadrant_namespace).to_vec();
        sources.retain(|source| {
            search.finds(source, kuadrant_namespace)
                && search.may_take_keys_from(source)
                && Key::count_in(source, entries) > 0
        });
        sources.sort_by_key(|source| source.precedence());
        let mut warnings = Vec::from_iter(sources.is_empty().then(|| {
            let content =
                format!("an `{}`, nor has an ApiKeySet, so no key is accepted", entries.join("` or `"));
            nothing_found(search, kuadrant_namespace, &content)
        }));
        let mut unmarked = self.candidates(search, kuadrant_namespace).iter().filter(|source| {
            search.finds(source, kuadrant_namespace)
                && !search.may_take_keys_from(source)
                && Key::count_in(source, entries) > 0
        });
        warnings.extend(unmarked.next().map(|_| {
            let problem = Field::default()
                .warning("a selected Secret has no `api_key`, so this policy may not take its other entries");
            problem.hint(format!("if they are keys, give it the label {}", KEY_LABELS[0]))
        }));
        // A Secret has no status of its own to say this.
        let faulty = sources.iter().filter(|source| *source.key.kind == kinds::SECRET && source.has_errors());
        warnings.extend(faulty.take(1).map(|secret| {
            Field::default()
                .warning(format!("{} has an expiry that cannot be read, so its key is refused", secret.key))
        }));

        let sets = sources.iter().filter(|source| *source.key.kind == kinds::API_KEY_SET);
        let is_large = sets.map(|set| Key::count_in(set, entries)).sum::<usize>() > MAX_SET_KEYS_IN_CONFIG;
        let mut losses = Losses::default();
        let keys = (!is_large || !options.hub_has_keys()).then(|| {
            let mut all: Vec<Key<'s>> =
                sources.iter().flat_map(|source| Key::all_in(source, entries)).collect();
            all.sort_by_key(|key| key.sha256);
            let holders = all.chunk_by(|one, other| one.sha256 == other.sha256);
            holders.filter_map(|holders| Some(holders[settle(holders, &mut losses)?])).collect()
        });
        warnings.extend(losses.warnings());
        (Selection { sources, keys, warnings }, losses)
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
