//! API keys, which are known only by their digests. The config has a small set, and the hub serves a large one.

use std::collections::HashMap;
use std::rc::Rc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::config::{ApiKeySet, Config, Index};
use postern_shared::expr::Value;
use postern_shared::hub::api_keys::KeyDigest;
use sha2::{Digest as _, Sha256};

use crate::engine::auth::failure::{Failure, Unidentified};
use crate::engine::auth_context::{Identity, Origin};
use crate::engine::context::RequestContext;
use crate::engine::key_fields::KeyFields;
use crate::engine::key_table::{KeyTable, MissingShard};
use crate::engine::load::LoadError;
use crate::engine::wait::Awaited;

/// The config's form of a key, given its SHA-256. Salting that, and not the key, lets the controller
/// forget a key as soon as it has read the Secret.
pub fn api_key_digest(salt: &str, key_sha256: &[u8; 32]) -> String {
    URL_SAFE_NO_PAD.encode(salted_key_digest(salt, key_sha256))
}

/// A table's form of a key. Its salt is the table's id.
pub fn salted_key_digest(salt: &str, key_sha256: &[u8; 32]) -> KeyDigest {
    let digest: [u8; 32] = Sha256::new().chain_update(salt).chain_update(key_sha256).finalize().into();
    digest.first_chunk().copied().unwrap_or_default()
}

pub(in crate::engine::auth) struct ApiKeys {
    salt: String,
    sets: Vec<KeySet>,
    pub(in crate::engine::auth) tables: Vec<Rc<KeyTable>>,
}

struct KeySet {
    /// A key's row in `fields`. The time that a look-up takes can reveal only something of a digest, which is public
    /// anyway.
    rows: HashMap<KeyDigest, usize>,
    fields: Rc<KeyFields>,
    verdicts: HashMap<String, String>,
    /// By row, in seconds since 1970. It is empty if no key expires.
    expiries: Vec<Option<u64>>,
    /// The position of the hub's table that has the keys.
    table: Option<usize>,
}

/// A key's identity, and when the key expires.
type Found = Option<(Identity, Option<u64>)>;

impl ApiKeys {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let (mut sets, mut tables) = (Vec::new(), Vec::new());
        for stated in &config.api_keys {
            let set = KeySet::load(stated).ok_or(LoadError::Invalid("set of API keys"))?;
            sets.push(KeySet { table: stated.table.as_ref().map(|_| tables.len()), ..set });
            tables.extend(stated.table.clone().map(|id| Rc::new(KeyTable::new(id))));
        }
        Ok(Self { salt: config.salt.clone(), sets, tables })
    }

    /// A table's id covers what its rows mean, so it holds under any config.
    pub(in crate::engine::auth) fn inherit_tables(&mut self, previous: &Self) {
        for table in &mut self.tables {
            if let Some(known) = previous.tables.iter().find(|known| known.id == table.id) {
                *table = known.clone();
            }
        }
    }

    pub(super) fn identify(
        &self,
        set: Index,
        key: &str,
        context: &RequestContext<'_>,
    ) -> Result<Identity, Unidentified> {
        let (sha256, invalid) =
            (Sha256::digest(key).into(), Failure::Invalid("the API Key provided is invalid"));
        let keys = self.sets.get(set as usize).ok_or(invalid)?;
        let found = match keys.table {
            None => keys.find(set, &salted_key_digest(&self.salt, &sha256)),
            Some(table) => self.find_in_table(keys, table, &sha256)?,
        };
        let (identity, expiry) = found.ok_or(invalid)?;
        let until_ms = expiry.map_or(u64::MAX, |seconds| seconds.saturating_mul(1000));
        if expiry.is_some() && context.now_ms() >= until_ms {
            return Err(Failure::Invalid("the API key has expired").into());
        }
        context.set_credential_lasts_until_ms(until_ms);
        Ok(identity)
    }

    #[inline(never)]
    fn find_in_table(
        &self,
        keys: &KeySet,
        position: usize,
        sha256: &[u8; 32],
    ) -> Result<Found, Unidentified> {
        let Some(table) = self.tables.get(position) else { return Ok(None) };
        let read = |row: &[u8]| {
            let row: Vec<Value> = serde_json::from_slice(row).ok()?;
            let (expiry, values) = row.split_first()?;
            let expiry = if expiry.is_null() { None } else { Some(expiry.text().parse().ok()?) };
            let value = keys.fields.identity_with(values.iter().map(Some));
            Some((Identity::new(value, Origin::Other), expiry))
        };
        table
            .find(&salted_key_digest(&table.id, sha256), read)
            .map_err(|MissingShard(shard)| Unidentified::Paused(Awaited::KeyShard { table: position, shard }))
    }

    pub(in crate::engine::auth) fn verdict(&self, set: Index, row: usize, program: &str) -> Option<bool> {
        let mark = self.sets.get(set as usize)?.verdicts.get(program)?.as_bytes().get(row)?;
        b"01".contains(mark).then_some(*mark == b'1')
    }
}

impl KeySet {
    fn load(set: &ApiKeySet) -> Option<Self> {
        let rows = set
            .digests
            .iter()
            .enumerate()
            .map(|(row, digest)| Some((URL_SAFE_NO_PAD.decode(digest).ok()?.try_into().ok()?, row)));
        let mut expiries = vec![None; if set.expiries.is_empty() { 0 } else { set.digests.len() }];
        for (row, seconds) in &set.expiries {
            *expiries.get_mut(*row as usize)? = Some(*seconds);
        }
        Some(Self {
            rows: rows.collect::<Option<_>>()?,
            fields: Rc::new(KeyFields::load(set)?),
            verdicts: set.verdicts.iter().cloned().collect(),
            expiries,
            table: None,
        })
    }

    fn find(&self, set: Index, digest: &KeyDigest) -> Found {
        let row = *self.rows.get(digest)?;
        Some((Identity::of_key(self.fields.clone(), set, row), self.expiries.get(row).copied().flatten()))
    }
}
