//! Everything that compiling depends on, at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::kinds::Kind;
use crate::api::policy::{Content, Keys, Policy};
use crate::api::{Body, Object, ObjectKey};
use crate::jwks::{KeyOrigin, KeyState};

/// Ordered, so that the order in which objects arrived cannot show in the output.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Snapshot {
    pub(crate) objects: BTreeMap<ObjectKey, Arc<Object>>,
    /// An origin is absent until a fetch from it has ended.
    pub(crate) signing_keys: BTreeMap<KeyOrigin, KeyState>,
}

impl Snapshot {
    pub(crate) fn get(&self, key: &ObjectKey) -> Option<&Object> {
        self.objects.get(key).map(Arc::as_ref)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(Arc::as_ref)
    }

    pub(crate) fn of_kind(&self, kind: &'static Kind) -> impl Iterator<Item = &Object> {
        self.in_namespace_onwards(kind, "").take_while(move |object| object.key.kind == kind)
    }

    pub(crate) fn in_namespace<'a>(
        &'a self,
        kind: &'static Kind,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Object> {
        self.in_namespace_onwards(kind, namespace)
            .take_while(move |object| object.key.kind == kind && object.key.namespace == namespace)
    }

    fn in_namespace_onwards(
        &self,
        kind: &'static Kind,
        namespace: &str,
    ) -> impl Iterator<Item = &Object> + use<'_> {
        self.objects.range(ObjectKey::new(kind, namespace, "")..).map(|(_, object)| object.as_ref())
    }

    pub(crate) fn policies(&self) -> impl Iterator<Item = (&Object, &Policy)> {
        self.all().filter_map(|object| {
            if let Body::Policy(policy) = &object.body { Some((object, policy)) } else { None }
        })
    }

    /// Where policies want signing keys from, each with the shortest refresh period that one asks for.
    pub(crate) fn key_origins(&self) -> BTreeMap<KeyOrigin, u32> {
        let mut origins = BTreeMap::new();
        for rule in self.policies().flat_map(|(_, policy)| &policy.rules) {
            if let Content::Authentication(_, Some(Keys::Fetched { origin, refresh_seconds })) = &rule.content
            {
                let shortest = origins.entry(origin.clone()).or_insert(*refresh_seconds);
                *shortest = (*shortest).min(*refresh_seconds);
            }
        }
        origins
    }
}
