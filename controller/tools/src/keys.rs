//! What `postern keys` does to ApiKeySets, wherever they are stored.
//!
//! One object holds only so many keys. Further ones go into objects named `<set>-2`, `<set>-3` and so on, which have the
//! first one's labels. Together they count as one set here.

mod csv_file;
mod files;

pub use csv_file::{Imported, read_csv};
pub use files::KeyFiles;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use postern_api::decode::{Unknown, decode};
use postern_api::kinds::{API_KEY_SET, VERSION};
use postern_api::spec::{ApiKeyEntry, ApiKeySetSpec, parse_expiry};
use postern_api::{Field, Labels};
use ring::rand::SystemRandom;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

const PREFIX: &str = "pst_";
/// On each further object, this names the first.
const PART_OF: &str = "postern.dev/key-set";
const DEFAULT_SET: &str = "api-keys";
/// An object that has this much takes no new name. The API server stores twice as much, which leaves room for rotations.
const FULL_BYTES: usize = 700 << 10;

/// A prefix for secret scanners, 192 random bits, and a CRC-32 of those two by which a scanner can rule out a look-alike.
pub fn generate_key() -> Result<String> {
    let random = ring::rand::generate::<[u8; 24]>(&SystemRandom::new());
    let key =
        format!("{PREFIX}{}", hex::encode(random.ok().context("the system has no randomness")?.expose()));
    Ok(format!("{key}{:08x}", crc32fast::hash(key.as_bytes())))
}

pub fn digest(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

/// As an ApiKeySet has it. A time that is later than a timestamp can be is written as the last day of 9999.
pub fn expiry_text(seconds: u64) -> String {
    Timestamp::from_second(seconds as i64).map_or_else(|_| "9999-12-31".to_owned(), |time| time.to_string())
}

/// One ApiKeySet object.
pub struct StoredSet {
    /// All but its keys.
    manifest: Json,
    pub keys: Vec<ApiKeyEntry>,
    pub is_changed: bool,
}

impl StoredSet {
    pub fn read(mut manifest: Json) -> Result<Self> {
        let spec =
            decode::<ApiKeySetSpec>(&manifest["spec"].take(), &Field::of("spec"), Unknown::Refuse, &[]);
        let name = &manifest["metadata"]["name"];
        let keys =
            spec.map_err(|problem| anyhow::anyhow!("the ApiKeySet {name} cannot be read: {problem}"))?.keys;
        Ok(Self { manifest, keys, is_changed: false })
    }

    pub fn manifest(&self) -> Json {
        let mut manifest = self.manifest.clone();
        manifest["spec"] = json!({"keys": self.keys});
        manifest
    }

    pub fn name(&self) -> &str {
        self.manifest["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.manifest["metadata"]["namespace"].as_str().unwrap_or("default")
    }

    /// The name of the set that it is a part of.
    pub fn set_name(&self) -> &str {
        self.manifest["metadata"]["annotations"][PART_OF].as_str().unwrap_or(self.name())
    }

    fn set_path(&self) -> String {
        format!("{}/{}", self.namespace(), self.set_name())
    }

    /// It starts at 1.
    fn part(&self) -> usize {
        let suffix = self.name().strip_prefix(self.set_name()).and_then(|rest| rest.strip_prefix('-'));
        suffix.and_then(|number| number.parse().ok()).unwrap_or(1)
    }

    fn labels(&self) -> Labels {
        decode(&self.manifest["metadata"]["labels"], &Field::default(), Unknown::Ignore, &[])
            .unwrap_or_default()
    }
}

/// Which sets a command is about.
pub struct Scope {
    pub namespace: Option<String>,
    pub set: Option<String>,
    /// For a set that does not exist yet.
    pub labels: Labels,
}

/// What the user is told of a key.
#[derive(Clone, serde::Serialize)]
pub struct Listed {
    pub name: String,
    pub namespace: String,
    pub set: String,
    pub sha256: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub expires: Option<String>,
    pub expired: bool,
}

fn has_expired(key: &ApiKeyEntry, now: u64) -> bool {
    let stated = key.expires.as_deref().filter(|text| !text.trim().is_empty());
    stated.is_some_and(|text| parse_expiry(text).is_none_or(|expiry| expiry <= now))
}

/// The objects that one command works on. `now` is in seconds since 1970.
pub struct KeySets<'a> {
    pub objects: &'a mut Vec<StoredSet>,
    pub scope: &'a Scope,
    pub now: u64,
}

impl KeySets<'_> {
    fn in_scope(&self) -> impl Iterator<Item = (usize, &StoredSet)> {
        self.objects.iter().enumerate().filter(|(_, object)| {
            self.scope.namespace.as_ref().is_none_or(|name| name == object.namespace())
                && self
                    .scope
                    .set
                    .as_ref()
                    .is_none_or(|name| name == object.set_name() || name == object.name())
        })
    }

    fn listed(&self, object: &StoredSet, key: &ApiKeyEntry) -> Listed {
        Listed {
            name: key.name.clone(),
            namespace: object.namespace().to_owned(),
            set: object.set_name().to_owned(),
            sha256: key.sha256.clone(),
            labels: key.labels.clone(),
            annotations: key.annotations.clone(),
            expires: key.expires.clone(),
            expired: has_expired(key, self.now),
        }
    }

    pub fn list(&self) -> Vec<Listed> {
        self.in_scope()
            .flat_map(|(_, object)| object.keys.iter().map(|key| self.listed(object, key)))
            .collect()
    }

    /// The positions of the objects of the one set that new keys go to, in order. It makes the set if there is none.
    fn destination(&mut self) -> Result<Vec<usize>> {
        let is_labelled = |(_, object): &(usize, &StoredSet)| {
            self.scope.labels.iter().all(|(name, value)| object.labels().get(name) == Some(value))
        };
        let paths: BTreeSet<String> =
            self.in_scope().filter(is_labelled).map(|(_, it)| it.set_path()).collect();
        let paths = Vec::from_iter(paths);
        ensure!(
            paths.len() < 2,
            "there are several sets; choose with --set and --namespace from {}",
            paths.join(", ")
        );
        if let Some(path) = paths.first() {
            let mut parts: Vec<usize> =
                (0..self.objects.len()).filter(|it| self.objects[*it].set_path() == *path).collect();
            parts.sort_by_key(|position| self.objects[*position].part());
            return Ok(parts);
        }
        let name = self.scope.set.as_deref().unwrap_or(DEFAULT_SET);
        ensure!(
            !self.scope.labels.is_empty(),
            "there is no ApiKeySet {name}; to make it, give the labels that your policy selects, as in --set-label app=orders"
        );
        let namespace = self.scope.namespace.as_deref().unwrap_or("default");
        self.add_object(json!({"name": name, "namespace": namespace, "labels": self.scope.labels}))
            .map(|it| vec![it])
    }

    fn add_object(&mut self, metadata: Json) -> Result<usize> {
        let manifest = json!({"apiVersion": API_KEY_SET.api_version(VERSION), "kind": API_KEY_SET.name, "metadata": metadata});
        postern_api::read_metadata(&API_KEY_SET, &manifest, postern_api::Origin::File)
            .map_err(|it| anyhow::anyhow!("{it}"))?;
        let new = StoredSet { manifest, keys: Vec::new(), is_changed: true };
        if self.objects.iter().any(|known| (known.namespace(), known.name()) == (new.namespace(), new.name()))
        {
            bail!("the ApiKeySet {} exists, and has other labels; name another with --set", new.name());
        }
        self.objects.push(new);
        Ok(self.objects.len() - 1)
    }

    /// Adds keys at the end of the set. It passes over one that is there already, so an import can be run again.
    pub fn add(&mut self, keys: &[ApiKeyEntry]) -> Result<Vec<Listed>> {
        let parts = self.destination()?;
        let stored = || parts.iter().flat_map(|position| &self.objects[*position].keys);
        let holders: HashMap<String, &str> =
            stored().map(|key| (key.sha256.to_lowercase(), &*key.name)).collect();
        let mut taken: BTreeSet<&str> = stored().map(|key| &*key.name).collect();
        let mut new = Vec::new();
        for key in keys {
            match holders.get(&key.sha256) {
                Some(holder) if *holder == key.name => drop(taken.remove(holder)),
                Some(holder) => bail!("the key of {} is already that of {holder}", key.name),
                None => new.push(key),
            }
        }
        if let Some(key) = new.iter().find(|key| taken.contains(&*key.name)) {
            bail!("there is already a key named {}; `postern keys rotate` replaces it", key.name);
        }
        let (mut last, mut added) = (parts.last().copied().unwrap_or_default(), Vec::new());
        let mut bytes = serde_json::to_vec(&self.objects[last].keys)?.len();
        for key in new {
            if bytes >= FULL_BYTES {
                (last, bytes) = (self.add_part(last)?, 0);
            }
            bytes += serde_json::to_vec(key)?.len();
            added.push(self.listed(&self.objects[last], key));
            self.objects[last].keys.push(key.clone());
            self.objects[last].is_changed = true;
        }
        Ok(added)
    }

    fn add_part(&mut self, last: usize) -> Result<usize> {
        let (last, names) =
            (&self.objects[last], self.objects.iter().map(StoredSet::name).collect::<BTreeSet<_>>());
        let mut candidates = (last.part() + 1..).map(|part| format!("{}-{part}", last.set_name()));
        let name = candidates.find(|name| !names.contains(name.as_str()));
        let annotations = BTreeMap::from([(PART_OF, last.set_name())]);
        let metadata = json!({"name": name, "namespace": last.namespace(), "labels": last.labels(), "annotations": annotations});
        self.add_object(metadata)
    }

    /// The positions of the objects that have a key of that name. They must all be of one set.
    fn holders(&self, name: &str) -> Result<Vec<usize>> {
        let holders = || self.in_scope().filter(|(_, object)| object.keys.iter().any(|key| key.name == name));
        let paths = Vec::from_iter(holders().map(|(_, object)| object.set_path()).collect::<BTreeSet<_>>());
        ensure!(
            !paths.is_empty(),
            "no ApiKeySet has a key named {name}; `postern keys list` shows those that there are"
        );
        ensure!(
            paths.len() == 1,
            "several sets have a key named {name}; choose with --set and --namespace from {}",
            paths.join(", ")
        );
        Ok(holders().map(|(position, _)| position).collect())
    }

    /// Gives the name a new key, and ends its others at `until`. The new one has the latest's labels and annotations.
    /// It also has its expiry, unless there is a new one. It returns the new key first, and then the others.
    pub fn rotate(
        &mut self,
        name: &str,
        sha256: &str,
        until: u64,
        expires: Option<&str>,
    ) -> Result<Vec<Listed>> {
        let (holders, now) = (self.holders(name)?, self.now);
        let last = holders.last().copied().unwrap_or_default();
        let latest =
            self.objects[last].keys.iter().rfind(|key| key.name == name).context("the key has gone")?;
        ensure!(
            expires.is_some() || !has_expired(latest, now),
            "the key of {name} has expired; say with --expires when the new one does"
        );
        let expires = expires.map(str::to_owned).or(latest.expires.clone());
        let new = ApiKeyEntry { sha256: sha256.to_owned(), expires, ..latest.clone() };
        let mut listed = vec![self.listed(&self.objects[last], &new)];
        for position in holders {
            let object = &mut self.objects[position];
            object.keys.retain(|key| key.name != name || (until > now && !has_expired(key, now)));
            for key in object.keys.iter_mut().filter(|key| key.name == name && !has_expired(key, until)) {
                key.expires = Some(expiry_text(until));
            }
            object.is_changed = true;
            let object = &self.objects[position];
            listed.extend(
                object.keys.iter().filter(|key| key.name == name).map(|key| self.listed(object, key)),
            );
        }
        self.objects[last].keys.push(new);
        Ok(listed)
    }

    /// Removes every key of that name.
    pub fn revoke(&mut self, name: &str) -> Result<Vec<Listed>> {
        let mut removed = Vec::new();
        for position in self.holders(name)? {
            let keys: Vec<_> = self.objects[position].keys.extract_if(.., |key| key.name == name).collect();
            removed.extend(keys.iter().map(|key| self.listed(&self.objects[position], key)));
            self.objects[position].is_changed = true;
        }
        Ok(removed)
    }
}
