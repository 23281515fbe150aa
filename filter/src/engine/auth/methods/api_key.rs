//! API keys, which the config knows only by their digests.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::config::{ApiKeySet, Config, Index};
use postern_shared::expr::Value;
use serde::Deserialize;
use sha2::{Digest as _, Sha256};

use crate::engine::auth::failure::Failure;
use crate::engine::auth_context::{Identity, Origin};
use crate::engine::load::LoadError;

type Digest = [u8; 16];

/// The config's form of a key, given its SHA-256. Salting that, and not the key, lets the controller
/// forget a key as soon as it has read the Secret.
pub fn api_key_digest(salt: &str, key_sha256: &[u8; 32]) -> String {
    URL_SAFE_NO_PAD.encode(salted(salt, key_sha256))
}

fn salted(salt: &str, key_sha256: &[u8; 32]) -> Digest {
    let digest: [u8; 32] = Sha256::new().chain_update(salt).chain_update(key_sha256).finalize().into();
    digest.first_chunk().copied().unwrap_or_default()
}

pub(in crate::engine::auth) struct ApiKeys {
    salt: String,
    sets: Vec<KeySet>,
}

struct KeySet {
    /// A key's row in `fields`, and its identity once it has been used. The time that a look-up takes can
    /// reveal only something of a digest, which is public anyway.
    rows: HashMap<Digest, (usize, OnceCell<Value>)>,
    fields: Vec<(Vec<Rc<str>>, Vec<Value>)>,
    verdicts: HashMap<String, String>,
}

impl ApiKeys {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let sets = config.api_keys.iter().map(KeySet::load).collect::<Option<_>>();
        Ok(Self { salt: config.salt.clone(), sets: sets.ok_or(LoadError::Invalid("set of API keys"))? })
    }

    pub(super) fn identify(&self, set: Index, key: &str) -> Result<Identity, Failure> {
        let digest = salted(&self.salt, &Sha256::digest(key).into());
        let identity = self.sets.get(set as usize).and_then(|keys| {
            let (row, value) = keys.rows.get(&digest)?;
            Some(Identity {
                value: value.get_or_init(|| keys.identity(*row)).clone(),
                origin: Origin::ApiKey { set, row: *row },
            })
        });
        identity.ok_or(Failure::Invalid("the API Key provided is invalid"))
    }

    pub(in crate::engine::auth) fn verdict(&self, set: Index, row: usize, program: &str) -> Option<bool> {
        let mark = self.sets.get(set as usize)?.verdicts.get(program)?.as_bytes().get(row)?;
        b"01".contains(mark).then_some(*mark == b'1')
    }
}

impl KeySet {
    fn load(set: &ApiKeySet) -> Option<Self> {
        let rows = set.digests.iter().enumerate().map(|(row, digest)| {
            Some((URL_SAFE_NO_PAD.decode(digest).ok()?.try_into().ok()?, (row, OnceCell::new())))
        });
        let fields = set.fields.iter().map(|(path, values)| {
            let values: Vec<Value> =
                values.iter().map(|value| Value::deserialize(value).ok()).collect::<Option<_>>()?;
            (values.len() == set.digests.len())
                .then(|| (path.iter().map(|name| name.as_str().into()).collect(), values))
        });
        Some(Self {
            rows: rows.collect::<Option<_>>()?,
            fields: fields.collect::<Option<_>>()?,
            verdicts: set.verdicts.iter().cloned().collect(),
        })
    }

    fn identity(&self, row: usize) -> Value {
        let mut identity = BTreeMap::new();
        for (path, values) in &self.fields {
            insert(&mut identity, path, values.get(row).filter(|value| !value.is_null()));
        }
        Value::Map(Rc::new(identity))
    }
}

/// The maps on the way are made even for an absent value, so that `has()` on it is false and no error.
fn insert(map: &mut BTreeMap<Rc<str>, Value>, path: &[Rc<str>], value: Option<&Value>) {
    match path {
        [] => {}
        [name] => map.extend(value.map(|value| (name.clone(), value.clone()))),
        [name, rest @ ..] => {
            if let Value::Map(inner) = map.entry(name.clone()).or_insert_with(|| Value::map([])) {
                insert(Rc::make_mut(inner), rest, value);
            }
        }
    }
}
