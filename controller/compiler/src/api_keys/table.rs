//! Builds the tables in which the hub serves large sets of keys.
//!
//! A table is built from its predecessor. Only the objects that have changed are encoded again, and only the shards in
//! which they differ are merged again, so one revocation among a million keys takes milliseconds.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use postern_api::ObjectKey;
use postern_filter::engine::{key_table_fingerprint, salted_key_digest};
use postern_shared::hub::api_keys::{ENTRY_BYTES, KeyDigest, MAX_SHARD_BYTES, MISSING, SHARDS, write_shard};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::claims::{Cause, Losses, settle};
use super::key::Key;
use super::projection::Column;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

pub struct KeyTable {
    pub id: String,
    pub fingerprint: String,
    pub shards: Vec<Arc<KeyShard>>,
    parts: HashMap<ObjectKey, Arc<Part>>,
}

pub struct KeyShard {
    pub version: u64,
    pub content: Vec<u8>,
    pub key_count: usize,
    losses: Losses,
}

/// The first keys of one object, encoded.
struct Part {
    source: Arc<Object>,
    /// In the order of their digests.
    entries: Vec<Entry>,
    rows: Vec<u8>,
}

struct Entry {
    digest: KeyDigest,
    position: u32,
    row: Range<u32>,
}

/// What a table is to hold.
pub(super) struct Contents<'a, 's> {
    pub(super) id: &'a str,
    pub(super) columns: &'a [Column],
    /// The entries of a Secret that hold keys.
    pub(super) entries: &'a [String],
    /// The oldest comes first, and each has the number of its keys that fit the budget.
    pub(super) sources: &'a [(&'s Object, usize)],
}

/// The latest table of each id. Gateways with the same selector share one.
#[derive(Default)]
pub(crate) struct KeyTables(HashMap<String, Arc<KeyTable>>);

impl KeyTables {
    pub(crate) fn of<'a>(tables: impl Iterator<Item = &'a Arc<KeyTable>>) -> Self {
        Self(tables.map(|table| (table.id.clone(), table.clone())).collect())
    }

    /// Its result does not depend on the earlier table.
    pub(super) fn build(&mut self, snapshot: &Snapshot, contents: &Contents<'_, '_>) -> Arc<KeyTable> {
        let earlier = self.0.get(contents.id);
        let earlier_part = |source: &ObjectKey| earlier.and_then(|table| table.parts.get(source));
        let mut is_changed = [earlier.is_none(); SHARDS];
        let mut mark = |old: Option<&Part>, new: Option<&Part>| {
            for number in old.into_iter().chain(new).flat_map(Part::shard_numbers) {
                let [old_rows, new_rows] =
                    [old, new].map(|part| part.into_iter().flat_map(|it| it.rows_in(number)));
                is_changed[usize::from(number)] |= !old_rows.eq(new_rows);
            }
        };
        let (mut parts, mut has_new_part) = (Vec::new(), false);
        for (source, count) in contents.sources {
            let (source, old) = (&snapshot.objects[&source.key], earlier_part(&source.key));
            let same = old.filter(|old| Arc::ptr_eq(&old.source, source) && old.entries.len() == *count);
            parts.push(same.cloned().unwrap_or_else(|| {
                let new = Part::encode(source, *count, contents);
                mark(old.map(Arc::as_ref), Some(&new));
                has_new_part = true;
                Arc::new(new)
            }));
        }
        let by_source: HashMap<_, _> =
            parts.iter().map(|part| (part.source.key.clone(), part.clone())).collect();
        for (source, old) in earlier.iter().flat_map(|table| &table.parts) {
            if !by_source.contains_key(source) {
                mark(Some(old), None);
            }
        }

        let shard = |number: u8| match earlier.map(|table| &table.shards[usize::from(number)]) {
            // Who keeps a contested key also depends on the holders' ages and standing.
            Some(old) if !is_changed[usize::from(number)] && (old.losses.is_empty() || !has_new_part) => {
                old.clone()
            }
            _ => Arc::new(KeyShard::merge(number, &parts, contents.entries)),
        };
        let shards: Vec<_> = (0..=u8::MAX).map(shard).collect();
        let fingerprint = key_table_fingerprint(shards.iter().map(|shard| shard.version));
        let table = Arc::new(KeyTable { id: contents.id.to_owned(), fingerprint, shards, parts: by_source });
        self.0.insert(table.id.clone(), table.clone());
        table
    }
}

impl KeyTable {
    pub(super) fn losses(&self) -> Losses {
        let mut all = Losses::default();
        for shard in &self.shards {
            all.extend(&shard.losses);
        }
        all
    }
}

impl Part {
    fn encode(source: &Arc<Object>, count: usize, contents: &Contents<'_, '_>) -> Self {
        let (mut entries, mut rows) = (Vec::with_capacity(count), Vec::new());
        for key in Key::all_in(source, contents.entries).take(count) {
            let values = contents.columns.iter().map(|column| column.value(key));
            let (row, start) = ([json!(key.expiry)].into_iter().chain(values).collect::<Json>(), rows.len());
            rows.extend(serde_json::to_vec(&row).unwrap_or_default());
            entries.push(Entry {
                digest: salted_key_digest(contents.id, key.sha256),
                position: key.position as u32,
                row: start as u32..rows.len() as u32,
            });
        }
        entries.sort_by_key(|entry| entry.digest);
        rows.shrink_to_fit();
        Self { source: source.clone(), entries, rows }
    }

    fn shard_numbers(&self) -> impl Iterator<Item = u8> {
        self.entries
            .chunk_by(|one, other| one.digest[0] == other.digest[0])
            .map(|entries| entries[0].digest[0])
    }

    fn entries_in(&self, shard: u8) -> &[Entry] {
        let start = self.entries.partition_point(|entry| entry.digest[0] < shard);
        &self.entries[start..self.entries.partition_point(|entry| entry.digest[0] <= shard)]
    }

    fn row(&self, entry: &Entry) -> &[u8] {
        &self.rows[entry.row.start as usize..entry.row.end as usize]
    }

    fn rows_in(&self, shard: u8) -> impl Iterator<Item = (&KeyDigest, &[u8])> {
        self.entries_in(shard).iter().map(|entry| (&entry.digest, self.row(entry)))
    }

    fn key(&self, entry: &Entry, secret_entries: &[String]) -> Option<Key<'_>> {
        let position = entry.position as usize;
        let Body::KeySet(set) = &self.source.body else {
            return Key::all_in(&self.source, secret_entries).nth(position);
        };
        let key = set.keys.get(position)?;
        Some(Key {
            source: &self.source,
            position,
            sha256: &key.sha256,
            expiry: key.expiry,
            in_set: Some(key),
        })
    }
}

impl KeyShard {
    /// `parts` has the oldest first.
    fn merge(number: u8, parts: &[Arc<Part>], secret_entries: &[String]) -> Self {
        let mut losses = Losses::default();
        let mut all: Vec<(&Part, &Entry)> = parts
            .iter()
            .flat_map(|part| part.entries_in(number).iter().map(move |entry| (&**part, entry)))
            .collect();
        // Whoever chooses digests can crowd them into one shard, which no worker would then accept.
        let bytes = |(part, entry): &(&Part, &Entry)| ENTRY_BYTES + part.row(entry).len();
        if all.iter().map(bytes).sum::<usize>() > MAX_SHARD_BYTES {
            let mut room =
                fair_shares(MAX_SHARD_BYTES, all.iter().map(|it| (&it.0.source.key.namespace, bytes(it))));
            all.retain(|it @ (part, entry)| {
                let room = room.entry(&part.source.key.namespace).or_default();
                let left = room.checked_sub(bytes(it));
                *room = left.unwrap_or(0);
                if let (None, Some(key)) = (left, part.key(entry, secret_entries)) {
                    losses.add(Cause::OverBudget, key);
                }
                left.is_some()
            });
        }
        all.sort_by_key(|(_, entry)| entry.digest);
        let mut rows = Vec::with_capacity(all.len());
        for holders in all.chunk_by(|(_, one), (_, other)| one.digest == other.digest) {
            let keys = || {
                holders.iter().filter_map(|(part, entry)| part.key(entry, secret_entries)).collect::<Vec<_>>()
            };
            let keeper = if holders.len() == 1 { Some(0) } else { settle(&keys(), &mut losses) };
            rows.extend(
                keeper
                    .map(|position| holders[position])
                    .map(|(part, entry)| (&entry.digest, part.row(entry))),
            );
        }
        let content = write_shard(&rows);
        let version =
            Sha256::digest(&content).first_chunk().map_or(MISSING, |start| u64::from_le_bytes(*start));
        Self { version: version.max(MISSING + 1), content, key_count: rows.len(), losses }
    }
}

/// Divides `budget` so that whoever asks for no more than an equal share gets it all, and the others share the rest.
pub(super) fn fair_shares<T: Ord>(
    mut budget: usize,
    demands: impl Iterator<Item = (T, usize)>,
) -> BTreeMap<T, usize> {
    let mut totals = BTreeMap::new();
    for (owner, bytes) in demands {
        *totals.entry(owner).or_default() += bytes;
    }
    let mut shares: Vec<&mut usize> = totals.values_mut().collect();
    shares.sort();
    for (position, share) in (1..=shares.len()).rev().zip(shares) {
        *share = (*share).min(budget / position);
        budget -= *share;
    }
    totals
}
