//! An ApiKeySet. A cluster may have a million keys, so each is kept small.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use postern_api::decode::{Input, Unknown, decode};
use postern_api::spec::{ApiKeyEntry, ApiKeySetSpec, EXPIRY_HINT, parse_expiry};
use postern_api::{Field, Labels, Origin, Problem};
use serde_json::Value as Json;

use super::Body;

/// The condition of a set that has a digest which another namespace had first.
pub const COPIED_KEYS: &str = "CopiedKeys";
/// More would only make the status long.
const MAX_PROBLEMS: usize = 20;

#[derive(Debug, Default, PartialEq)]
pub struct KeySet {
    /// The `Arc` makes comparing a set with itself quick.
    pub keys: Arc<Vec<SetKey>>,
    pub sizes: Sizes,
    pub standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetKey {
    pub name: Box<str>,
    pub sha256: [u8; 32],
    /// In seconds since 1970.
    pub expiry: Option<u64>,
    pub labels: Pairs,
    pub annotations: Pairs,
}

/// Sorted by name, and shared by all keys of a set that have the same.
pub type Pairs = Arc<[(Box<str>, Box<str>)]>;

/// The bytes that all of a set's keys have in each field, so that a table's size is known before it is built.
#[derive(Debug, Default, PartialEq)]
pub struct Sizes {
    pub names: usize,
    pub expiries: usize,
    pub labels: BTreeMap<String, usize>,
    pub annotations: BTreeMap<String, usize>,
}

/// Anyone can copy a digest, also into a set that is older than the key's own. The status is the only record of which
/// of the two had it first. Of two sets, the one with the lower standing keeps the key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    #[default]
    Settled,
    /// The controller has not yet reported on its latest edit.
    JustEdited,
    /// It has lost a key to another namespace.
    Copier,
}

fn standing(json: &Json) -> Standing {
    let mut conditions = json["status"]["conditions"].as_array().into_iter().flatten();
    if conditions.any(|condition| condition["type"] == COPIED_KEYS) {
        Standing::Copier
    } else if json["status"]["observedGeneration"] == json["metadata"]["generation"] {
        Standing::Settled
    } else {
        Standing::JustEdited
    }
}

/// A key that cannot be read is left out, and the others still work.
pub(super) fn read(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let unknown = if input.origin == Origin::File { Unknown::Refuse } else { Unknown::Ignore };
    let (spec, field) = (&input.json["spec"], Field::of("spec"));
    let Some(entries) = spec["keys"].as_array() else {
        decode::<ApiKeySetSpec>(spec, &field, unknown, &[])?;
        return Ok(Body::KeySet(KeySet::default()));
    };
    decode::<ApiKeySetSpec>(spec, &field, unknown, &["keys"])?;
    let (mut keys, mut sizes, mut known_pairs) =
        (Vec::with_capacity(entries.len()), Sizes::default(), HashSet::new());
    for (position, entry) in entries.iter().enumerate() {
        let field = field.key("keys").index(position);
        match decode(entry, &field, unknown, &[]).and_then(|entry| read_key(entry, &field, &mut known_pairs))
        {
            Ok(key) => {
                sizes.add(&key);
                keys.push(key);
            }
            Err(problem) if problems.len() < MAX_PROBLEMS => problems.push(problem),
            Err(_) => {}
        }
    }
    Ok(Body::KeySet(KeySet { keys: Arc::new(keys), sizes, standing: standing(input.json) }))
}

fn read_key(entry: ApiKeyEntry, field: &Field, known_pairs: &mut HashSet<Pairs>) -> Result<SetKey, Problem> {
    let mut sha256 = [0; 32];
    // The text is not quoted, since it may be the key itself.
    hex::decode_to_slice(entry.sha256.trim(), &mut sha256).map_err(|_| {
        let problem = field.key("sha256").invalid("this is not a SHA-256 in hex, which has 64 digits");
        problem.hint("`printf %s KEY | sha256sum` prints it, and `postern keys` writes it for you")
    })?;
    if entry.name.is_empty() {
        return Err(field.key("name").invalid("the name is empty").hint("name whoever has the key"));
    }
    let unreadable = || field.key("expires").invalid("this is not a date or a time").hint(EXPIRY_HINT);
    let stated_expiry = entry.expires.filter(|text| !text.trim().is_empty());
    let mut share = |map: Labels| {
        let pairs: Pairs = map.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        known_pairs.get(&pairs).cloned().unwrap_or_else(|| {
            known_pairs.insert(pairs.clone());
            pairs
        })
    };
    Ok(SetKey {
        expiry: stated_expiry.map(|text| parse_expiry(&text).ok_or_else(unreadable)).transpose()?,
        name: entry.name.into(),
        sha256,
        labels: share(entry.labels),
        annotations: share(entry.annotations),
    })
}

impl Sizes {
    fn add(&mut self, key: &SetKey) {
        self.names += key.name.len();
        self.expiries += key.expiry.map_or(0, |seconds| seconds.max(1).ilog10() as usize);
        for (totals, pairs) in [(&mut self.labels, &key.labels), (&mut self.annotations, &key.annotations)] {
            for (name, value) in pairs.iter() {
                *totals.entry(name.to_string()).or_default() += name.len() + value.len();
            }
        }
    }
}
