//! Compares an object's status with the report on it.

use serde_json::{Value as Json, json};

use crate::api::{Body, Object, kinds};
use crate::cluster::affected::PREFIX;
use crate::cluster::client::items;
use crate::cluster::plugin::digest;
use crate::cluster::report::{Report, is_about_proxies};
use crate::cluster::store::Observed;
use crate::compile::status::{CONTROLLER_NAME, Condition, MAX_ANCESTORS};

/// Stands for the time of writing, so that the same change has the same digest whenever it is worked out.
const NOW: &str = "now";

pub(super) struct Change {
    status: Json,
    pub(super) digest: [u8; 32],
    /// The status has other controllers' entries in it, because their list can only be replaced whole.
    pub(super) is_shared_list: bool,
    /// The condition that an Event should tell of.
    pub(super) news: Option<Json>,
}

impl Change {
    fn new(status: Json) -> Self {
        Self { digest: digest(&status), status, is_shared_list: false, news: None }
    }

    pub(super) fn status_at(&self, time: &str) -> Json {
        fn stamp(json: &mut Json, time: &str) {
            match json {
                Json::Object(fields) if fields.get("lastTransitionTime").is_some_and(|it| it == NOW) => {
                    fields["lastTransitionTime"] = json!(time)
                }
                Json::Object(fields) => fields.values_mut().for_each(|inner| stamp(inner, time)),
                Json::Array(items) => items.iter_mut().for_each(|inner| stamp(inner, time)),
                _ => {}
            }
        }
        let mut status = self.status.clone();
        stamp(&mut status, time);
        status
    }
}

/// `None` if the status is right, or if the report is not about the object as it now is.
pub(super) fn needed(observed: &Observed, report: &Report) -> Option<Change> {
    let object = observed.object.as_ref();
    if report.is_pending || report.subject != Report::subject_of(object) {
        return None;
    }
    let live: &Json = &serde_json::from_str(&observed.status).unwrap_or_default();
    let generation = object.meta.generation;
    match &object.body {
        Body::Route(_) => {
            let (ours, theirs): (Vec<_>, Vec<_>) = items(&live["parents"])
                .cloned()
                .partition(|entry| entry["controllerName"] == CONTROLLER_NAME);
            let wanted = by_parent(report, "parentRef", &ours, generation);
            (wanted != ours).then(|| Change {
                is_shared_list: true,
                ..Change::new(json!({"parents": ([theirs, wanted].concat())}))
            })
        }
        Body::Gateway(_) | Body::ListenerSet(_) => {
            let wanted = conditions(&report.conditions, &live["conditions"], generation, false);
            let ours = items(&live["conditions"])
                .filter(|it| it["type"].as_str().is_some_and(|name| name.starts_with(PREFIX)));
            (!are_same(&wanted, ours)).then(|| Change::new(json!({"conditions": wanted})))
        }
        _ => of_our_own(object, live, report),
    }
}

fn of_our_own(object: &Object, live: &Json, report: &Report) -> Option<Change> {
    let generation = object.meta.generation;
    let wanted = conditions(&report.conditions, &live["conditions"], generation, report.keeps_enforced);
    // Kuadrant's CRDs have no such field.
    let live_ancestors: Vec<Json> = items(&live["ancestors"]).cloned().collect();
    let mut ancestors = if object.key.kind.group == kinds::GROUP {
        by_parent(report, "ancestorRef", &live_ancestors, generation)
    } else {
        Vec::new()
    };
    ancestors.truncate(MAX_ANCESTORS);

    let ours = items(&live["conditions"]).filter(|it| Condition::ALL.iter().any(|name| it["type"] == *name));
    if are_same(&wanted, ours.clone())
        && ancestors == live_ancestors
        && live["observedGeneration"] == json!(generation)
    {
        return None;
    }
    let is_new = |it: &&Json| {
        !ours.clone().any(|old| ["type", "status", "reason"].iter().all(|field| old[field] == it[field]))
    };
    let news = wanted
        .iter()
        .filter(is_new)
        .min_by_key(|it| {
            (it["status"] == "True", it["type"] != Condition::WARNING, it["type"] == Condition::ACCEPTED)
        })
        .cloned();
    let mut status = json!({"observedGeneration": generation, "conditions": wanted});
    if !ancestors.is_empty() {
        status["ancestors"] = json!(ancestors);
    }
    Some(Change { news, ..Change::new(status) })
}

fn are_same<'a>(wanted: &[Json], live: impl Iterator<Item = &'a Json> + Clone) -> bool {
    live.clone().count() == wanted.len() && live.into_iter().all(|condition| wanted.contains(condition))
}

fn by_parent(report: &Report, reference_field: &str, live: &[Json], generation: Option<i64>) -> Vec<Json> {
    let entry = |(reference, wanted): &(Json, Vec<Condition>)| {
        let before = live
            .iter()
            .find(|entry| entry[reference_field] == *reference)
            .map_or(&Json::Null, |entry| &entry["conditions"]);
        json!({reference_field: reference, "controllerName": CONTROLLER_NAME, "conditions": conditions(wanted, before, generation, report.keeps_enforced)})
    };
    report.by_parent.iter().map(entry).collect()
}

/// A transition time moves only when the condition's status does.
fn conditions(wanted: &[Condition], live: &Json, generation: Option<i64>, keeps_enforced: bool) -> Vec<Json> {
    let timed = |condition: &Condition| {
        let mut json = condition.json(generation);
        let before = items(live).find(|it| it["type"] == condition.name);
        let stands = |it: &&Json| {
            it["observedGeneration"] == json["observedGeneration"]
                && it["reason"].as_str().is_some_and(is_about_proxies)
        };
        if let Some(before) =
            before.filter(|it| keeps_enforced && is_about_proxies(condition.reason) && stands(it))
        {
            return before.clone();
        }
        let since = before
            .filter(|it| it["status"] == json["status"])
            .and_then(|it| it["lastTransitionTime"].as_str());
        json["lastTransitionTime"] = json!(since.unwrap_or(NOW));
        json
    };
    wanted.iter().map(timed).collect()
}
