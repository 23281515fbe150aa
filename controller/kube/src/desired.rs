//! The statuses that a reconcile wants, which the status writer brings about.

use std::collections::HashMap;

use postern_api::ObjectKey;
use postern_compiler::model::Object;
use postern_compiler::status::Condition;

/// The conditions that the controller should have on each object. One that is absent should have none.
pub(super) type DesiredStatuses = HashMap<ObjectKey, Report>;

/// An object's UID and generation.
pub(super) type Subject = (Option<String>, Option<i64>);

#[derive(Default, PartialEq)]
pub(super) struct Report {
    /// The object that this is about, which may have been edited or replaced since.
    pub(super) subject: Subject,
    pub(super) conditions: Vec<Condition>,
    /// A policy's conditions for each Gateway, or a route's for each parent.
    pub(super) by_parent: Vec<(serde_json::Value, Vec<Condition>)>,
    /// A policy's conditions for each of its targets, if it can have several.
    pub(super) by_target: Vec<(serde_json::Value, Vec<Condition>)>,
    /// Something is about to be known, so leave the status as it is.
    pub(super) is_pending: bool,
    /// What the proxies have is not known, so what the status says of this generation stands.
    pub(super) keeps_enforced: bool,
}

pub(super) const RECONCILING: &str = "Reconciling";
/// Ends the message of a policy that the proxies are known to have.
pub(super) const SERVED: &str = "Every proxy that reports to the hub serves it";

/// Whether a reason for `Enforced` is about how far the config has got, and not about the policy.
pub(super) fn is_about_proxies(reason: &str) -> bool {
    ["Enforced", RECONCILING, Condition::NO_PROXY_REPORTING].contains(&reason)
}

impl Report {
    pub(super) fn subject_of(object: &Object) -> Subject {
        (object.meta.uid.clone(), object.meta.generation)
    }
}

/// Every condition that the controller puts on others' objects starts with this.
const PREFIX: &str = "postern.dev/";

pub(super) fn is_ours(condition: &serde_json::Value) -> bool {
    condition["type"].as_str().is_some_and(|name| name.starts_with(PREFIX))
}
