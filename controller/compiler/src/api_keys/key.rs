//! One API key, whether a Secret or an ApiKeySet holds it.

use std::collections::BTreeMap;

use postern_api::Field;
use serde_json::{Value as Json, json};

use crate::model::key_set::SetKey;
use crate::model::{Body, Object};

#[derive(Clone, Copy)]
pub(crate) struct Key<'s> {
    pub(crate) source: &'s Object,
    /// Among the keys of its source.
    pub(crate) position: usize,
    pub(crate) sha256: &'s [u8; 32],
    pub(crate) expiry: Option<u64>,
    /// This is absent for a Secret's key, whose identity is the Secret's.
    pub(super) in_set: Option<&'s SetKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Section {
    Annotations,
    Labels,
    Name,
    Namespace,
}

impl Section {
    pub(super) const ALL: [Self; 4] = [Self::Annotations, Self::Labels, Self::Name, Self::Namespace];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|section| section.name() == name)
    }

    /// As it is under `auth.identity.metadata`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Annotations => "annotations",
            Self::Labels => "labels",
            Self::Name => "name",
            Self::Namespace => "namespace",
        }
    }

    pub(crate) fn is_a_map(self) -> bool {
        matches!(self, Self::Annotations | Self::Labels)
    }
}

impl<'s> Key<'s> {
    /// `entries` are those of a Secret that hold keys.
    pub(super) fn all_in(source: &'s Object, entries: &[String]) -> impl Iterator<Item = Self> {
        let (of_secret, of_set) = match &source.body {
            Body::Secret(secret) => (secret.keys.as_slice(), &[][..]),
            Body::KeySet(set) => (&[][..], set.keys.as_slice()),
            _ => Default::default(),
        };
        let of_secret = of_secret.iter().filter(|key| entries.contains(&key.entry));
        let keys = of_secret
            .map(|key| (&key.sha256, key.expiry, None))
            .chain(of_set.iter().map(|key| (&key.sha256, key.expiry, Some(key))));
        keys.enumerate().map(move |(position, (sha256, expiry, in_set))| Self {
            source,
            position,
            sha256,
            expiry,
            in_set,
        })
    }

    pub(super) fn count_in(source: &Object, entries: &[String]) -> usize {
        match &source.body {
            Body::KeySet(set) => set.keys.len(),
            _ => Key::all_in(source, entries).count(),
        }
    }

    pub(crate) fn name(self) -> &'s str {
        self.in_set.map_or(&self.source.key.name, |key| &key.name)
    }

    pub(crate) fn namespace(self) -> &'s str {
        &self.source.key.namespace
    }

    /// Its labels, or else its annotations.
    pub(crate) fn pairs(self, section: Section) -> impl Iterator<Item = (&'s str, &'s str)> {
        let (meta, are_labels) = (&self.source.meta, section == Section::Labels);
        let of_secret =
            self.in_set.is_none().then_some(if are_labels { &meta.labels } else { &meta.annotations });
        let of_set = self.in_set.map(|key| if are_labels { &*key.labels } else { &*key.annotations });
        let of_secret = of_secret.into_iter().flatten().map(|(name, value)| (name.as_str(), value.as_str()));
        of_secret.chain(of_set.into_iter().flatten().map(|(name, value)| (&**name, &**value)))
    }

    pub(crate) fn get(self, section: Section, name: &str) -> Option<&'s str> {
        self.pairs(section).find(|(found, _)| *found == name).map(|(_, value)| value)
    }

    /// All of `auth.identity`.
    pub(crate) fn identity(self) -> Json {
        let [labels, annotations] = [Section::Labels, Section::Annotations]
            .map(|section| self.pairs(section).collect::<BTreeMap<_, _>>());
        json!({"metadata": {"name": self.name(), "namespace": self.namespace(), "labels": labels, "annotations": annotations}})
    }

    /// Where its name, labels and annotations stand in its source.
    pub(crate) fn field(self) -> Field {
        if self.in_set.is_some() {
            Field::of("spec.keys").index(self.position)
        } else {
            Field::of("metadata")
        }
    }

    /// For messages.
    pub(super) fn title(self) -> String {
        let path = self.source.key.path();
        self.in_set.map_or_else(|| path.clone(), |key| format!("{} in {path}", key.name))
    }
}
