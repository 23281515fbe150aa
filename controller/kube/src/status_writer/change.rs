//! Compares an object's status with the report on it.

use postern_api::kinds;
use postern_compiler::model::route::Route;
use postern_compiler::model::{Body, Object};
use postern_compiler::status::{CONTROLLER_NAME, Condition, MAX_ANCESTORS};
use serde_json::{Value as Json, json};

use crate::client::items;
use crate::desired::is_ours;
use crate::desired::{Report, is_about_proxies};
use crate::plugin::digest;
use crate::store::Observed;

/// Stands for the time of writing, so that the same change has the same digest whenever it is worked out.
const NOW: &str = "now";
/// Gateway API allows no more entries in a route's `status.parents`, from all controllers together.
const MAX_PARENTS: usize = 32;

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
                Json::Object(fields) if fields.get("lastTransitionTime").is_some_and(|time| time == NOW) => {
                    fields["lastTransitionTime"] = json!(time)
                }
                Json::Object(fields) => {
                    for inner in fields.values_mut() {
                        stamp(inner, time);
                    }
                }
                Json::Array(items) => {
                    for inner in items.iter_mut() {
                        stamp(inner, time);
                    }
                }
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
        Body::Route(route) => of_route(route, generation, live, report),
        Body::VirtualService(_) | Body::IstioGateway(_) => of_istios_object(generation, live, report),
        Body::Gateway(_) | Body::ListenerSet(_) => {
            let wanted = conditions(&report.conditions, &live["conditions"], generation, false);
            let ours = items(&live["conditions"]).filter(|condition| is_ours(condition));
            (!are_same(&wanted, ours)).then(|| Change::new(json!({"conditions": wanted})))
        }
        _ => of_our_own(object, live, report),
    }
}

fn of_route(route: &Route, generation: Option<i64>, live: &Json, report: &Report) -> Option<Change> {
    let (ours, theirs): (Vec<_>, Vec<_>) =
        items(&live["parents"]).cloned().partition(|entry| entry["controllerName"] == CONTROLLER_NAME);
    let mut entries = report.by_parent.clone();
    // Each parent's own controller must find room for its entry, whether or not it has written that yet.
    let is_answered = |reference: &Json| theirs.iter().any(|entry| entry["parentRef"] == *reference);
    let awaited = route.parents.iter().filter(|parent| !is_answered(&json!(parent))).count();
    let room = MAX_PARENTS.saturating_sub(theirs.len() + awaited);
    if entries.len() > room {
        // Those that tell of a refusal come first.
        entries.sort_by_key(|(_, conditions)| {
            conditions.iter().all(|condition| condition.name.ends_with("Affected"))
        });
        entries.truncate(room);
    }
    for (reference, conditions) in &mut entries {
        conditions.push(route_accepted(reference, &theirs));
    }
    let wanted = by_parent(&entries, "parentRef", &ours, generation, false);
    (wanted != ours).then(|| Change {
        is_shared_list: true,
        ..Change::new(json!({"parents": ([theirs, wanted].concat())}))
    })
}

/// Knative wants `Accepted` in every entry. Other readers take it from any, so it never contradicts a refusal.
fn route_accepted(reference: &Json, theirs: &[Json]) -> Condition {
    let of_parent = theirs.iter().filter(|entry| entry["parentRef"] == *reference);
    let mut conditions = of_parent.flat_map(|entry| items(&entry["conditions"]));
    if conditions.any(|condition| condition["type"] == Condition::ACCEPTED && condition["status"] == "False")
    {
        let message = "the parent's own controller has not accepted the route";
        return Condition::new(Condition::ACCEPTED, false, "RefusedByParent", message);
    }
    Condition::new(Condition::ACCEPTED, true, "Accepted", "Postern has read the route")
}

/// Istio's CRD makes the conditions one atomic list.
fn of_istios_object(generation: Option<i64>, live: &Json, report: &Report) -> Option<Change> {
    let (mut ours, theirs): (Vec<_>, Vec<_>) = items(&live["conditions"]).cloned().partition(is_ours);
    // When Istio writes the list back, it spells numbers as text.
    for condition in &mut ours {
        if let Some(number) =
            condition["observedGeneration"].as_str().and_then(|text| text.parse::<i64>().ok())
        {
            condition["observedGeneration"] = json!(number);
        }
    }
    let wanted = conditions(&report.conditions, &live["conditions"], generation, false);
    (!are_same(&wanted, ours.iter())).then(|| Change {
        is_shared_list: true,
        ..Change::new(json!({"conditions": ([theirs, wanted].concat())}))
    })
}

fn of_our_own(object: &Object, live: &Json, report: &Report) -> Option<Change> {
    let generation = object.meta.generation;
    let wanted = conditions(&report.conditions, &live["conditions"], generation, report.keeps_enforced);
    // Kuadrant's CRDs have no such field.
    let live_ancestors: Vec<Json> = items(&live["ancestors"]).cloned().collect();
    let mut ancestors = if object.key.kind.group == kinds::GROUP {
        by_parent(&report.by_parent, "ancestorRef", &live_ancestors, generation, report.keeps_enforced)
    } else {
        Vec::new()
    };
    ancestors.truncate(MAX_ANCESTORS);
    let live_targets: Vec<Json> = items(&live["targets"]).cloned().collect();
    let targets = by_parent(&report.by_target, "targetRef", &live_targets, generation, report.keeps_enforced);

    let ours = items(&live["conditions"])
        .filter(|condition| Condition::ALL.iter().any(|name| condition["type"] == *name));
    if are_same(&wanted, ours.clone())
        && ancestors == live_ancestors
        && targets == live_targets
        && live["observedGeneration"] == json!(generation)
    {
        return None;
    }
    let is_new = |condition: &&Json| {
        !ours
            .clone()
            .any(|old| ["type", "status", "reason"].iter().all(|field| old[field] == condition[field]))
    };
    let news = wanted
        .iter()
        .filter(is_new)
        .min_by_key(|condition| {
            (
                condition["status"] == "True",
                condition["type"] != Condition::WARNING,
                condition["type"] == Condition::ACCEPTED,
            )
        })
        .cloned();
    let mut status = json!({"observedGeneration": generation, "conditions": wanted});
    for (name, entries) in [("ancestors", ancestors), ("targets", targets)] {
        if !entries.is_empty() {
            status[name] = json!(entries);
        }
    }
    Some(Change { news, ..Change::new(status) })
}

fn are_same<'a>(wanted: &[Json], live: impl Iterator<Item = &'a Json> + Clone) -> bool {
    live.clone().count() == wanted.len() && live.into_iter().all(|condition| wanted.contains(condition))
}

fn by_parent(
    entries: &[(Json, Vec<Condition>)],
    reference_field: &str,
    live: &[Json],
    generation: Option<i64>,
    keeps_enforced: bool,
) -> Vec<Json> {
    let entry = |(reference, wanted): &(Json, Vec<Condition>)| {
        let before = live
            .iter()
            .find(|entry| entry[reference_field] == *reference)
            .map_or(&Json::Null, |entry| &entry["conditions"]);
        json!({reference_field: reference, "controllerName": CONTROLLER_NAME, "conditions": conditions(wanted, before, generation, keeps_enforced)})
    };
    entries.iter().map(entry).collect()
}

/// A transition time moves only when the condition's status does.
fn conditions(wanted: &[Condition], live: &Json, generation: Option<i64>, keeps_enforced: bool) -> Vec<Json> {
    let timed = |condition: &Condition| {
        let mut json = condition.json(generation);
        let before = items(live).find(|earlier| earlier["type"] == condition.name);
        let stands = |earlier: &&Json| {
            earlier["observedGeneration"] == json["observedGeneration"]
                && earlier["reason"].as_str().is_some_and(is_about_proxies)
        };
        if let Some(before) =
            before.filter(|earlier| keeps_enforced && is_about_proxies(condition.reason) && stands(earlier))
        {
            return before.clone();
        }
        let since = before
            .filter(|earlier| earlier["status"] == json["status"])
            .and_then(|earlier| earlier["lastTransitionTime"].as_str());
        json["lastTransitionTime"] = json!(since.unwrap_or(NOW));
        json
    };
    wanted.iter().map(timed).collect()
}
