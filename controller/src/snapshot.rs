//! Everything that compiling depends on, at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use postern_shared::config::SigningKeySet;

use crate::api::gateway::{Class, Gateway};
use crate::api::kinds::{self, Kind};
use crate::api::policy::Policy;
use crate::api::{Body, Object, ObjectKey};
use crate::jwks::{KeyRequest, KeyState};
use crate::rego::Verdicts;

/// Ordered, so that the order in which objects arrived cannot show in the output.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Snapshot {
    pub(crate) objects: BTreeMap<ObjectKey, Arc<Object>>,
    /// A request is absent until a fetch for it has ended.
    pub(crate) signing_keys: BTreeMap<KeyRequest, KeyState>,
    /// What each Gateway's config has now, so that a restart during an issuer's outage loses no keys.
    pub(crate) published_keys: BTreeMap<ObjectKey, Vec<SigningKeySet>>,
    /// Rego's verdicts, as far as they have been worked out.
    pub(crate) rego: Arc<Verdicts>,
    /// It has every Secret, whole. A cluster's has only digests of those that are credentials.
    pub(crate) is_from_files: bool,
    /// Those whose CRD is not installed.
    pub(crate) missing_kinds: BTreeSet<&'static Kind>,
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

    pub(crate) fn class_of(&self, gateway: &Gateway) -> Option<&Class> {
        let object = self.get(&ObjectKey::new(&kinds::GATEWAY_CLASS, "", &gateway.gateway_class_name))?;
        if let Body::GatewayClass(class) = &object.body { Some(class) } else { None }
    }

    pub(crate) fn identifies_by_pod(&self) -> bool {
        self.policies().any(|(_, policy)| policy.identifies_by_pod())
    }

    pub(crate) fn has_outside_checks(&self) -> bool {
        self.policies().any(|(_, policy)| !policy.services.is_empty())
    }

    pub(crate) fn secret_entry(&self, namespace: &str, name: &str, key: &str) -> Option<&String> {
        let Body::Secret(secret) = &self.get(&ObjectKey::new(&kinds::SECRET, namespace, name))?.body else {
            return None;
        };
        secret.entries.0.get(key)
    }

    pub(crate) fn policies(&self) -> impl Iterator<Item = (&Object, &Policy)> {
        self.all().filter_map(|object| {
            if let Body::Policy(policy) = &object.body { Some((object, policy)) } else { None }
        })
    }
}
