//! Puts each of a Gateway's sets of keys in its config or in a table of the hub's, within the budget of each.
//!
//! Where a budget is passed, only the newest keys of whoever fills it are left out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use postern_api::{Field, ObjectKey, Problem};
use postern_shared::config::{ApiKeySet, Config};
use postern_shared::hub::api_keys::ENTRY_BYTES;
use sha2::{Digest, Sha256};

use super::claims::{Cause, Losses};
use super::key::Key;
use super::projection::{self, Column, Projection};
use super::search::{Search, Secrets};
use super::table::{Contents, KeyTable, KeyTables, fair_shares};
use crate::findings::Findings;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

/// What the tables of one Gateway may take together, in each of its workers.
const TABLES_BYTES: usize = 96 << 20;
/// A row's brackets, and the null of a key that does not expire.
const ROW_BYTES: usize = 6;
/// A smaller set takes about as much of the config when the hub serves it.
const MIN_KEYS_TO_MOVE: usize = 16;

/// A policy that selects keys, and where it does.
pub(crate) type User<'s> = (&'s Object, Field);

/// One of a config's sets.
pub(crate) struct PlannedKeys<'s> {
    search: Search<'s>,
    columns: Vec<Column>,
    users: Vec<User<'s>>,
    /// Those that the config has, in its order. It is absent if the hub serves the set.
    pub(crate) keys: Option<Vec<Key<'s>>>,
}

/// What has been done so far to make the config fit.
#[derive(Default)]
pub(crate) struct Placement<'s> {
    moved: HashSet<Search<'s>>,
    left_out: HashMap<Search<'s>, HashMap<(&'s ObjectKey, usize), Key<'s>>>,
}

impl<'s> PlannedKeys<'s> {
    fn table_id(&self) -> String {
        hex::encode(&Sha256::digest(format!("{:?} {:?}", self.search, self.columns))[..12])
    }

    pub(crate) fn emit(&self, salt: &str) -> ApiKeySet {
        let set = projection::key_set(&self.columns, self.keys.as_deref().unwrap_or_default(), salt);
        ApiKeySet { table: self.keys.is_none().then(|| self.table_id()), ..set }
    }

    /// The Gateway's own policies may invite everyone's keys, so there each key weighs on whoever made it.
    pub(crate) fn payers(&self, source: &'s Object, gateway_namespace: &str) -> BTreeSet<&'s str> {
        let users: BTreeSet<&str> =
            self.users.iter().map(|(policy, _)| policy.key.namespace.as_str()).collect();
        if users.contains(gateway_namespace) {
            BTreeSet::from([source.key.namespace.as_str()])
        } else {
            users
        }
    }

    fn report(&self, losses: &Losses, snapshot: &'s Snapshot, findings: &mut Findings<'s>) {
        for (warning, (policy, field)) in
            losses.warnings().iter().flat_map(|warning| self.users.iter().map(move |user| (warning, user)))
        {
            findings.add(policy, Problem { field: field.clone(), ..warning.clone() });
        }
        losses.report_to_sets(snapshot, findings);
    }

    /// About what the keys of `source` take in the table.
    fn table_bytes(&self, source: &Object) -> usize {
        let count = Key::count_in(source, &self.search.query.entries);
        let expiries = if let Body::KeySet(set) = &source.body { set.sizes.expiries } else { 0 };
        let fields: usize = self.columns.iter().map(|column| column.bytes(source, count)).sum();
        count * (ENTRY_BYTES + ROW_BYTES) + expiries + fields
    }
}

impl<'s> Placement<'s> {
    /// The keys that the config is to have, unless the hub serves them.
    pub(crate) fn keys_in_config(&self, secrets: &Secrets<'s>, search: &Search<'s>) -> Option<Vec<Key<'s>>> {
        let mut keys = secrets.selected(search).filter(|_| !self.moved.contains(search))?.to_vec();
        if let Some(left_out) = self.left_out.get(search) {
            keys.retain(|key| !left_out.contains_key(&(&key.source.key, key.position)));
        }
        Some(keys)
    }

    pub(crate) fn plan(
        &self,
        secrets: &Secrets<'s>,
        search: Search<'s>,
        projection: &Projection,
        users: Vec<User<'s>>,
    ) -> PlannedKeys<'s> {
        PlannedKeys {
            keys: self.keys_in_config(secrets, &search),
            columns: projection.columns(),
            search,
            users,
        }
    }

    /// Leaves to the hub the sets that `namespace` pays for. False if there is none worth moving.
    pub(crate) fn move_to_hub(&mut self, sets: &[PlannedKeys<'s>], config: &Config, namespace: &str) -> bool {
        let before = self.moved.len();
        for set in sets {
            let keys = set.keys.as_deref().unwrap_or_default();
            let is_paid_for = |key: &Key<'s>| set.payers(key.source, home(config)).contains(namespace);
            if keys.len() >= MIN_KEYS_TO_MOVE && keys.iter().any(is_paid_for) {
                self.moved.insert(set.search.clone());
            }
        }
        self.moved.len() > before
    }

    /// Leaves out the newest keys that `namespace` pays for, to save `excess` bytes. False if none would be left.
    pub(crate) fn leave_out(
        &mut self,
        sets: &[PlannedKeys<'s>],
        config: &Config,
        namespace: &str,
        excess: usize,
        row_bytes: impl Fn(&ApiKeySet, usize) -> usize,
    ) -> bool {
        let mut rows = Vec::new();
        for (set, emitted) in sets.iter().zip(&config.api_keys) {
            let keys = set.keys.iter().flatten().enumerate();
            let own = keys.filter(|(_, key)| set.payers(key.source, home(config)).contains(namespace));
            rows.extend(own.map(|(row, key)| (&set.search, *key, row_bytes(emitted, row))));
        }
        rows.sort_by_key(|(_, key, _)| (key.source.precedence(), key.position));
        let (mut saved, mut dropped) = (0, Vec::new());
        while saved < excess
            && let Some((search, key, bytes)) = rows.pop()
        {
            saved += bytes;
            dropped.push((search, key));
        }
        if rows.is_empty() {
            return false;
        }
        for (search, key) in dropped {
            self.left_out.entry(search.clone()).or_default().insert((&key.source.key, key.position), key);
        }
        true
    }

    /// Builds the hub's tables, and reports the keys that are in neither those nor the config.
    pub(crate) fn finish(
        &self,
        sets: &[PlannedKeys<'s>],
        config: &Config,
        (snapshot, secrets): (&'s Snapshot, &Secrets<'s>),
        tables: &mut KeyTables,
        findings: &mut Findings<'s>,
    ) -> Vec<Arc<KeyTable>> {
        for set in sets.iter().filter(|set| set.keys.is_some()) {
            let mut keys: Vec<_> =
                self.left_out.get(&set.search).into_iter().flat_map(HashMap::values).collect();
            keys.sort_by_key(|key| (key.source.precedence(), key.position));
            let mut losses = Losses::default();
            for key in keys {
                losses.add(Cause::OverBudget, *key);
            }
            set.report(&losses, snapshot, findings);
        }

        let served = || sets.iter().filter(|set| set.keys.is_none());
        let demands = served().flat_map(|set| {
            let sources = secrets.key_sources(&set.search).iter();
            sources.map(move |source| (set.payers(source, home(config)), set.table_bytes(source)))
        });
        let mut room = fair_shares(TABLES_BYTES, demands);
        let build = |set: &PlannedKeys<'s>| {
            let (entries, mut losses) = (&set.search.query.entries, Losses::default());
            let fit = |source: &&'s Object| {
                let (count, bytes) = (Key::count_in(source, entries), set.table_bytes(source));
                let room = room.entry(set.payers(source, home(config))).or_default();
                let fitting = if bytes <= *room { count } else { count * *room / bytes };
                *room = room.saturating_sub(bytes);
                if let Some(first) =
                    (fitting < count).then(|| Key::all_in(source, entries).nth(fitting)).flatten()
                {
                    losses.add_many(Cause::OverBudget, first, count - fitting);
                }
                (*source, fitting)
            };
            let sources: Vec<_> = secrets.key_sources(&set.search).iter().map(fit).collect();
            let contents =
                Contents { id: &set.table_id(), columns: &set.columns, entries, sources: &sources };
            let table = tables.build(snapshot, &contents);
            losses.extend(&table.losses());
            set.report(&losses, snapshot, findings);
            table
        };
        served().map(build).collect()
    }
}

fn home(config: &Config) -> &str {
    config.gateway.split('/').next().unwrap_or_default()
}
