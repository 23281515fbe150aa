//! The parts of a key's identity that some expression reads. No others leave the controller.

use std::collections::{BTreeMap, BTreeSet};

use postern_filter::engine::api_key_digest;
use postern_shared::config::ApiKeySet;
use postern_shared::expr::{Attribute, Read};
use serde_json::{Value as Json, json};

use super::key::{Key, Section};
use crate::model::{Body, Object};

/// With more labels or annotations read, a column for each would mostly hold nulls.
const MAX_COLUMNS: usize = 16;
/// JSON's quotes and comma around a value.
const PUNCTUATION_BYTES: usize = 3;

/// Each section that is read, with the entry of it that is, or with none if all of it is.
#[derive(Default)]
pub(crate) struct Projection(BTreeSet<(Section, Option<String>)>);

/// One field of a set of keys.
#[derive(Debug)]
pub(super) struct Column {
    section: Section,
    part: Part,
}

#[derive(Debug)]
enum Part {
    Whole,
    Entry(String),
    /// A map of only these entries.
    Entries(BTreeSet<String>),
}

impl Projection {
    pub(crate) fn add(&mut self, read: &Read) {
        if !matches!(&read.attribute, Attribute::Auth(name) if &**name == "identity") {
            return;
        }
        match read.fields.as_slice() {
            [root, ..] if root != "metadata" => {}
            [] | [_] => self.0.extend(Section::ALL.map(|section| (section, None))),
            [_, name, rest @ ..] => {
                let entry = |section: Section| rest.first().filter(|_| section.is_a_map()).cloned();
                self.0.extend(Section::named(name).map(|section| (section, entry(section))));
            }
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub(super) fn columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        for section in Section::ALL {
            let entries =
                self.0.iter().filter(|(of, _)| *of == section).filter_map(|(_, entry)| entry.clone());
            let entries: BTreeSet<String> = entries.collect();
            if self.0.contains(&(section, None)) {
                columns.push(Column { section, part: Part::Whole });
            } else if entries.len() > MAX_COLUMNS {
                columns.push(Column { section, part: Part::Entries(entries) });
            } else {
                columns.extend(entries.into_iter().map(|entry| Column { section, part: Part::Entry(entry) }));
            }
        }
        columns
    }
}

pub(super) fn key_set(columns: &[Column], keys: &[Key<'_>], salt: &str) -> ApiKeySet {
    let field = |column: &Column| (column.path(), keys.iter().map(|key| column.value(*key)).collect());
    ApiKeySet {
        digests: keys.iter().map(|key| api_key_digest(salt, key.sha256)).collect(),
        fields: columns.iter().map(field).collect(),
        expiries: keys.iter().zip(0..).filter_map(|(key, row)| Some((row, key.expiry?))).collect(),
        ..ApiKeySet::default()
    }
}

impl Column {
    fn path(&self) -> Vec<String> {
        let entry = if let Part::Entry(name) = &self.part { Some(name.as_str()) } else { None };
        ["metadata", self.section.name()].into_iter().chain(entry).map(str::to_owned).collect()
    }

    fn includes(&self, entry: &str) -> bool {
        match &self.part {
            Part::Whole => true,
            Part::Entry(name) => name == entry,
            Part::Entries(names) => names.contains(entry),
        }
    }

    pub(super) fn value(&self, key: Key<'_>) -> Json {
        match (self.section, &self.part) {
            (Section::Name, _) => json!(key.name()),
            (Section::Namespace, _) => json!(key.namespace()),
            (section, Part::Entry(name)) => json!(key.get(section, name)),
            (section, _) => {
                json!(key.pairs(section).filter(|(name, _)| self.includes(name)).collect::<BTreeMap<_, _>>())
            }
        }
    }

    /// About what it takes for all `count` keys of `source`, worked out without going through them.
    pub(super) fn bytes(&self, source: &Object, count: usize) -> usize {
        let text = match (&source.body, self.section) {
            (_, Section::Namespace) => count * source.key.namespace.len(),
            (Body::KeySet(set), Section::Name) => set.sizes.names,
            (_, Section::Name) => count * source.key.name.len(),
            (Body::KeySet(set), section) => {
                let sizes =
                    if section == Section::Labels { &set.sizes.labels } else { &set.sizes.annotations };
                sizes.iter().filter(|(name, _)| self.includes(name)).map(|(_, bytes)| bytes).sum()
            }
            (_, section) => {
                let pairs =
                    if section == Section::Labels { &source.meta.labels } else { &source.meta.annotations };
                let included = pairs.iter().filter(|(name, _)| self.includes(name));
                count * included.map(|(name, value)| name.len() + value.len()).sum::<usize>()
            }
        };
        text + count * PUNCTUATION_BYTES
    }
}
