//! Keeps the objects that Tenants and policies ask for as they should be, and removes those that none asks for any more.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use futures::StreamExt;
use postern_api::{Generated, ObjectKey, kinds};
use postern_compiler::model::{Body, Object};
use postern_compiler::provision::Provisions;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::status::Condition;
use serde_json::Value as Json;

use crate::client::{Outdated, Write, resource_version};
use crate::desired::{DesiredStatuses, RECONCILING};
use crate::store::{Health, View};
use crate::unseen_writes::UnseenWrites;
use crate::writer::Writer;

const CONCURRENT_WRITES: usize = 4;
/// The rest wait for the next reconcile, so that a thousand new Tenants hold up no config.
const BATCH: usize = 40;

#[derive(Default)]
pub(super) struct Provisioner {
    /// What was last sent, and what came back. If a webhook changes it, sending it again would get the same.
    last_applied: HashMap<ObjectKey, (Json, Option<Generated>)>,
    /// Why each write failed, and how often it has.
    failures: HashMap<ObjectKey, (String, u32)>,
    pending: HashSet<ObjectKey>,
    unseen: UnseenWrites,
}

enum Operation<'a> {
    Write(&'a Json),
    Delete(&'a Object),
}

impl Provisioner {
    /// Whether nothing is left to do.
    pub(super) async fn provide(
        &mut self,
        writer: &Writer<'_>,
        view: &View,
        snapshot: &Snapshot,
        provisions: &Provisions<'_>,
    ) -> bool {
        let mut operations = self.operations(snapshot, provisions);
        self.pending = operations.iter().map(|(key, _)| (*key).clone()).collect();
        self.last_applied.retain(|key, _| provisions.wanted.contains_key(key));
        self.failures.retain(|key, _| self.pending.contains(key));
        // While a policy's kind has not been listed, every object that was made for it looks like a stray.
        operations.retain(|(key, _)| {
            let own = Some(key.kind).filter(|kind| !matches!(view.health_of(kind), Some(Health::Synced(..))));
            let Some(unknown) = own.or(view.unknown_input_of(key.kind)) else { return true };
            self.failures.insert(
                (*key).clone(),
                (format!("the controller cannot watch {}", unknown.resource_name()), 0),
            );
            false
        });
        let is_done = operations.is_empty();
        self.unseen.update(view);
        operations.retain(|(key, operation)| match operation {
            Operation::Write(manifest) => !self.unseen.contains(key, manifest),
            Operation::Delete(_) => true,
        });
        if operations.is_empty() || writer.confirm_lease().await.is_err() {
            return is_done;
        }
        operations.sort_by_key(|(key, _)| self.failures.get(key).map(|(_, times)| *times));
        let results = futures::stream::iter(operations.iter().take(BATCH))
            .map(async |(key, operation)| (*key, operation, apply(writer, key, operation).await));
        for (key, operation, result) in results.buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await
        {
            writer.metrics.count_write(
                if key.kind.decided_by().is_empty() { "tenancy" } else { "listener" },
                result.is_ok(),
            );
            match (operation, result) {
                (Operation::Write(sent), Ok(written)) => {
                    self.unseen.record(key, (*sent).clone(), view);
                    self.last_applied.insert(key.clone(), ((*sent).clone(), written));
                }
                (_, Err(error)) if !error.is::<Outdated>() => {
                    tracing::warn!(object = %key, "cannot write an object: {error:#}");
                    let times = self.failures.get(key).map_or(1, |(_, times)| times + 1);
                    self.failures.insert(key.clone(), (format!("{error:#}"), times));
                    continue;
                }
                _ => {}
            }
            self.failures.remove(key);
        }
        false
    }

    fn operations<'a>(
        &self,
        snapshot: &'a Snapshot,
        provisions: &'a Provisions<'_>,
    ) -> Vec<(&'a ObjectKey, Operation<'a>)> {
        // What a Tenant had stays while it is unknown who its members are.
        let dissolved = snapshot
            .of_kind(&kinds::TENANT)
            .filter(|tenant| !matches!(&tenant.body, Body::Tenant(spec) if !spec.has_invalid_selector));
        let frozen: Vec<&String> = dissolved.filter_map(|tenant| tenant.meta.uid.as_ref()).collect();
        let is_stray = |object: &&Object| {
            object.meta.generated.is_some()
                && !object.meta.deleting
                && !provisions.wanted.contains_key(&object.key)
                && !provisions.kept.contains(&object.key)
                && !object.owner_uids().iter().any(|uid| frozen.contains(&uid))
        };
        let strays = kinds::GENERATED.into_iter().flat_map(|kind| snapshot.of_kind(kind)).filter(is_stray);
        let writes = provisions.wanted.iter().filter(|(key, wanted)| {
            let live = snapshot.get(key).and_then(|object| object.meta.generated.as_deref());
            let is_as_left = |(sent, written): &(Json, Option<Generated>)| {
                *sent == wanted.manifest && written.as_ref() == live
            };
            let is_right = live
                .zip(Generated::read(&wanted.manifest))
                .is_some_and(|(live, wanted)| live.fulfils(&wanted));
            live.is_none() || !(is_right || self.last_applied.get(key).is_some_and(is_as_left))
        });
        let writes = writes.map(|(key, wanted)| (key, Operation::Write(&wanted.manifest)));
        strays.map(|object| (&object.key, Operation::Delete(object))).chain(writes).collect()
    }

    /// A Tenant or a policy is not told that its objects are ready until they have been seen.
    pub(super) fn amend(&self, reports: &mut DesiredStatuses, provisions: &Provisions<'_>) {
        for (key, provision) in provisions.wanted.iter().filter(|(key, _)| self.pending.contains(key)) {
            for asker in &provision.asked_by {
                let Some(report) = reports.get_mut(&asker.key) else { continue };
                // A policy's condition says that its object is not ready, for which this is the cause.
                let is_for_a_policy = provision.condition == Condition::ENFORCED;
                let condition = report.conditions.iter_mut().find(|condition| {
                    condition.name == provision.condition && (condition.holds || is_for_a_policy)
                });
                match (self.failures.get(key), condition) {
                    (Some((error, _)), Some(condition)) => {
                        *condition = Condition::new(
                            provision.condition,
                            false,
                            RECONCILING,
                            format!("{key} cannot be written: {error}"),
                        );
                    }
                    (Some(_), None) => {}
                    (None, _) => report.is_pending = true,
                }
            }
        }
    }
}

async fn apply(writer: &Writer<'_>, key: &ObjectKey, operation: &Operation<'_>) -> Result<Option<Generated>> {
    let cluster = &writer.cluster;
    let manifest = match operation {
        Operation::Delete(object) => {
            return cluster.delete(key, object.meta.uid.as_deref().unwrap_or_default()).await.map(|()| None);
        }
        Operation::Write(manifest) => manifest,
    };
    let mut written = cluster.write(key, Write::Apply(manifest)).await?;
    // Applying leaves an entry that someone else has added.
    if written["spec"] != manifest["spec"] && !Generated::read(manifest).is_some_and(|it| it.is_shared()) {
        written = cluster.replace(key, resource_version(&written), "/spec", manifest["spec"].clone()).await?;
    }
    Ok(Generated::read(&written))
}
