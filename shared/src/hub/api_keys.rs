//! How a worker keeps its copy of a large set of API keys.
//!
//! A table is cut into shards by the first byte of each key's digest. A shard's version is a digest of its content, so
//! any hub can tell what a worker lacks, also after a restart.

use serde::{Deserialize, Serialize};

pub const PATH: &str = "/v1/api-keys";
pub const SHARDS: usize = 256;
/// How long the hub holds a call while it has nothing new.
pub const HOLD_MS: u64 = 5_000;
/// A table that was last known to be right this long ago accepts no key.
pub const MAX_AGE_MS: u64 = 24 * 60 * 60 * 1000;
/// A reply takes no further shard once it has this much, because a worker serves no request while it verifies one.
pub const PAGE_BYTES: usize = 512 << 10;
pub const MAX_SHARD_BYTES: usize = 2 << 20;
/// The version of a shard that a worker does not have.
pub const MISSING: u64 = 0;
/// What a key takes in a shard beside its row.
pub const ENTRY_BYTES: usize = size_of::<KeyDigest>() + size_of::<u32>();

pub type KeyDigest = [u8; 16];

/// The hub answers once it has something that the caller lacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub gateway: String,
    pub nonce: String,
    pub tables: Vec<Held>,
}

/// What a worker has of one table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    pub id: String,
    /// A digest of the shards' versions. It is empty while a shard is missing.
    pub fingerprint: String,
    /// Each shard's. They are left out until the hub has said that the fingerprint differs.
    pub versions: Vec<u64>,
    /// The shards that requests wait for.
    pub awaited: Vec<u8>,
}

/// A newline and the shards follow it, and all of that is [signed](super::signed).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    /// Otherwise the hub may have missed changes, and sends only the shards that the caller has no version of.
    pub is_current: bool,
    /// The id and the fingerprint of each of the tables that the hub knows.
    pub tables: Vec<(String, String)>,
    pub shards: Vec<SentShard>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SentShard {
    /// The table's position in the call.
    pub table: usize,
    pub number: u8,
    pub version: u64,
    pub bytes: usize,
}

/// A shard is searched as it is sent: the number of keys, their sorted digests, where each row ends, and the rows.
/// Numbers have four bytes, the lowest first. A row is a JSON list of the key's expiry, or null, and its fields.
pub fn write_shard(keys: &[(&KeyDigest, &[u8])]) -> Vec<u8> {
    let row_bytes: usize = keys.iter().map(|(_, row)| row.len()).sum();
    let mut shard = Vec::with_capacity(size_of::<u32>() + keys.len() * ENTRY_BYTES + row_bytes);
    shard.extend((keys.len() as u32).to_le_bytes());
    for (digest, _) in keys {
        shard.extend_from_slice(*digest);
    }
    let mut end = 0;
    for (_, row) in keys {
        end += row.len() as u32;
        shard.extend(end.to_le_bytes());
    }
    for (_, row) in keys {
        shard.extend_from_slice(row);
    }
    shard
}

pub fn find_row<'a>(shard: &'a [u8], digest: &KeyDigest) -> Option<&'a [u8]> {
    let number = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes) as usize;
    let (count, rest) = shard.split_first_chunk()?;
    let (digests, rest) = rest.split_at_checked(number(count).checked_mul(size_of::<KeyDigest>())?)?;
    let (ends, rows) = rest.split_at_checked(number(count).checked_mul(size_of::<u32>())?)?;
    let (position, ends) = (digests.as_chunks().0.binary_search(digest).ok()?, ends.as_chunks().0);
    let start = position.checked_sub(1).and_then(|before| ends.get(before)).map_or(0, number);
    rows.get(start..number(ends.get(position)?))
}
