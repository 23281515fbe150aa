//! Keeps each Gateway's config until something that it was made of changes.
//!
//! A stale config could keep a revoked key, so an input counts for every Gateway unless it is known to be one
//! Gateway's own. Only Gateways, routes, policies, Secrets and ApiKeySets are told apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use postern_api::kinds::Kind;
use postern_api::{Labels, ObjectKey};
use postern_shared::config::SigningKeySet;

use crate::api_keys::Search;
use crate::attach::Attached;
use crate::context::Context;
use crate::emit::Emitted;
use crate::findings::{Detached, Findings};
use crate::interner::Interner;
use crate::model::jwks::{KeyRequest, KeyState};
use crate::model::rego::{Consulted, Verdicts};
use crate::model::{Body, Object};
use crate::resolutions::Resolutions;
use crate::snapshot::Snapshot;
use crate::topology::Topology;

#[derive(Default)]
pub(crate) struct Cache {
    common: CommonInputs,
    gateways: HashMap<ObjectKey, Entry>,
}

struct Entry {
    inputs: OwnInputs,
    emitted: Emitted,
    findings: Vec<Detached>,
    /// These are the Rego verdicts that it looked for, and those of them that it found.
    consulted: Consulted,
    verdicts: Verdicts,
}

/// An object, which is compared by its address first, since most have not been read again.
struct Input(Arc<Object>);

impl PartialEq for Input {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

#[derive(Default, PartialEq)]
struct CommonInputs {
    objects: Vec<Input>,
    /// A Tenant's selector can claim any namespace that has an object in it.
    namespaces: BTreeSet<String>,
    signing_keys: BTreeMap<KeyRequest, KeyState>,
    missing_kinds: BTreeSet<&'static Kind>,
    is_from_files: bool,
}

impl CommonInputs {
    fn of(snapshot: &Snapshot) -> Self {
        // Each field is named, so that rustc stops here when a snapshot gains one.
        let Snapshot {
            objects,
            signing_keys,
            missing_kinds,
            is_from_files,
            published_keys: _,
            configured: _,
            rego: _,
        } = snapshot;
        let is_common = |object: &&Arc<Object>| match &object.body {
            Body::VirtualService(spec) => !spec.is_for_the_mesh(),
            Body::Gateway(_) | Body::Route(_) | Body::Policy(_) | Body::KeySet(_) => false,
            // From files, external checks read Secrets by name.
            Body::Secret(_) => *is_from_files,
            _ => object.key.kind.decided_by().is_empty(),
        };
        let namespaces: BTreeSet<&String> = objects.keys().map(|key| &key.namespace).collect();
        Self {
            objects: objects.values().filter(is_common).cloned().map(Input).collect(),
            namespaces: namespaces.into_iter().cloned().collect(),
            signing_keys: signing_keys.clone(),
            missing_kinds: missing_kinds.clone(),
            is_from_files: *is_from_files,
        }
    }
}

#[derive(PartialEq)]
struct OwnInputs {
    /// These are the Gateway, its routes, and their policies.
    objects: Vec<Input>,
    /// These are the Secrets and ApiKeySets that each of those policies' queries finds.
    secrets: Vec<Vec<Input>>,
    neighbours: Vec<String>,
    pod_labels: Vec<Labels>,
    published_keys: Option<Vec<SigningKeySet>>,
}

impl OwnInputs {
    fn of<'s>(context: &Context<'s>, topology: &Topology<'s>, resolutions: &Resolutions<'s>) -> Self {
        let snapshot = context.snapshot;
        let input = |key: &ObjectKey| Input(snapshot.objects[key].clone());
        let mut objects: BTreeSet<&ObjectKey> = topology.paths.iter().map(|path| &path.object.key).collect();
        objects.insert(&topology.gateway.key);
        objects.extend(topology.listeners.iter().map(|listener| &listener.owner.key));
        let mut searches = Interner::default();
        for merged in resolutions.distinct.iter().flat_map(|resolution| &resolution.policies) {
            let Attached { object, policy } = merged.attached;
            if !objects.insert(&object.key) {
                continue;
            }
            for query in policy.rules.iter().filter_map(|rule| rule.auth_method()?.secrets()) {
                searches.add(Search::new(&context.tenants, object, query));
            }
        }
        let found_by =
            |search: &Search<'s>| context.secrets.sources(search).map(|secret| input(&secret.key)).collect();
        Self {
            objects: objects.into_iter().map(input).collect(),
            secrets: searches.into_table().iter().map(found_by).collect(),
            neighbours: topology.neighbours.clone(),
            pod_labels: topology.pod_labels.clone(),
            published_keys: snapshot.published_keys.get(&topology.gateway.key).cloned(),
        }
    }
}

impl Cache {
    /// Forgets whatever cannot be of use for `snapshot`.
    pub(crate) fn start(&mut self, snapshot: &Snapshot) {
        let common = CommonInputs::of(snapshot);
        if common != self.common {
            self.gateways.clear();
        }
        self.common = common;
        self.gateways.retain(|gateway, entry| {
            let is_same = |digest| snapshot.rego.get(digest) == entry.verdicts.get(digest);
            snapshot.get(gateway).is_some() && entry.consulted.keys().all(is_same)
        });
    }

    /// Calls `emit` only if the Gateway's inputs have changed. Either way, its findings and the verdicts that it
    /// consults are recorded.
    pub(crate) fn get_or_emit<'s>(
        &mut self,
        context: &Context<'s>,
        topology: &Topology<'s>,
        resolutions: &Resolutions<'s>,
        findings: &mut Findings<'s>,
        emit: impl FnOnce(&mut Findings<'s>) -> Emitted,
    ) -> Emitted {
        let gateway = &topology.gateway.key;
        let inputs = OwnInputs::of(context, topology, resolutions);
        let entry = match self.gateways.remove(gateway) {
            Some(entry) if entry.inputs == inputs => Entry { inputs, ..entry },
            _ => {
                let consulted_by_others = context.consulted.take();
                let mut own_findings = Findings::default();
                let emitted = emit(&mut own_findings);
                let consulted = context.consulted.replace(consulted_by_others);
                let verdict = |digest: &[u8; 32]| Some((*digest, context.snapshot.rego.get(digest)?.clone()));
                let verdicts = consulted.keys().filter_map(verdict).collect();
                Entry { inputs, emitted, findings: own_findings.detach(), consulted, verdicts }
            }
        };
        findings.restore(context.snapshot, &entry.findings);
        context.consulted.borrow_mut().extend(entry.consulted.clone());
        let emitted = entry.emitted.clone();
        self.gateways.insert(gateway.clone(), entry);
        emitted
    }
}
