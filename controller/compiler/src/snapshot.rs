//! Everything that compiling depends on, at one moment.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use postern_api::kinds::{self, Kind};
use postern_api::{Field, ObjectKey};
use postern_shared::config::{ProxyKind, SigningKeySet};

use crate::model::gateway::{Class, Gateway};
use crate::model::jwks::{KeyRequest, KeyState};
use crate::model::policy::Policy;
use crate::model::rego::Verdicts;
use crate::model::targets::{Target, Targets};
use crate::model::{Body, Object};

/// Ordered, so that the order in which objects arrived cannot show in the output.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub objects: BTreeMap<ObjectKey, Arc<Object>>,
    /// A request is absent until a fetch for it has ended.
    pub signing_keys: BTreeMap<KeyRequest, KeyState>,
    /// What each Gateway's config has now, so that a restart during an issuer's outage loses no keys.
    pub published_keys: BTreeMap<ObjectKey, Vec<SigningKeySet>>,
    /// The gateways that have a plugin now.
    pub configured: BTreeSet<ObjectKey>,
    /// Rego's verdicts, as far as they have been worked out.
    pub rego: Arc<Verdicts>,
    /// It has every Secret, whole. A cluster's has only digests of those that are credentials.
    pub is_from_files: bool,
    /// Those whose CRD is not installed.
    pub missing_kinds: BTreeSet<&'static Kind>,
}

impl Snapshot {
    pub fn get(&self, key: &ObjectKey) -> Option<&Object> {
        self.objects.get(key).map(Arc::as_ref)
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(Arc::as_ref)
    }

    pub fn of_kind(&self, kind: &'static Kind) -> impl Iterator<Item = &Object> {
        self.in_namespace_onwards(kind, "").take_while(move |object| object.key.kind == kind)
    }

    /// A policy's targets, each once. One that is named need not exist.
    pub fn resolve<'t>(&self, targets: &'t Targets, namespace: &str) -> Vec<(&'t Field, Target)> {
        let mut all: Vec<_> = targets.named.iter().map(|(field, target)| (field, target.clone())).collect();
        for (field, kind, selector) in &targets.selectors {
            let selected =
                self.in_namespace(kind, namespace).filter(|object| selector.matches(&object.meta.labels));
            all.extend(selected.map(|object| (field, Target { object: object.key.clone(), section: None })));
        }
        let mut seen = HashSet::new();
        all.retain(|(_, target)| seen.insert(target.clone()));
        all
    }

    pub fn in_namespace<'a>(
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

    pub fn class_of(&self, gateway: &Gateway) -> Option<&Class> {
        let object = self.get(&ObjectKey::new(&kinds::GATEWAY_CLASS, "", &gateway.gateway_class_name))?;
        if let Body::GatewayClass(class) = &object.body { Some(class) } else { None }
    }

    /// Istio knows its own classes by name while their objects are missing.
    pub fn proxy_of(&self, gateway: &Gateway) -> ProxyKind {
        match (
            self.class_of(gateway).map(|class| class.controller.as_str()),
            gateway.gateway_class_name.as_str(),
        ) {
            (Some("istio.io/mesh-controller"), _) | (None, "istio-waypoint") => ProxyKind::Waypoint,
            (Some(controller), _) if controller.starts_with("gateway.envoyproxy.io/") => {
                ProxyKind::EnvoyGateway
            }
            _ => ProxyKind::IstioGateway,
        }
    }

    pub fn identifies_by_pod(&self) -> bool {
        self.policies().any(|(_, policy)| policy.identifies_by_pod())
    }

    pub fn has_external_checks(&self) -> bool {
        self.policies().any(|(_, policy)| !policy.services.is_empty())
    }

    pub fn secret_entry(&self, namespace: &str, name: &str, key: &str) -> Option<&String> {
        let Body::Secret(secret) = &self.get(&ObjectKey::new(&kinds::SECRET, namespace, name))?.body else {
            return None;
        };
        secret.entries.0.get(key)
    }

    pub fn policies(&self) -> impl Iterator<Item = (&Object, &Policy)> {
        self.all().filter_map(|object| {
            if let Body::Policy(policy) = &object.body { Some((object, policy)) } else { None }
        })
    }
}
