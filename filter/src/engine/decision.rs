//! What the engine decides.

use std::rc::Rc;

use postern_shared::config::Index;

use super::attribution::Attribution;
use super::body_reader::BodyReader;
use super::kept_request::KeptRequest;
use super::limit::{Permits, ReplyCharges, UsageTracker};
use super::reply_editor::ReplyEditor;
use super::usage_asker::UsageAsker;
use super::verdict::{Outcome, Quota, Refusal};
use super::wait::Wait;

/// What to do with one request.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Decision<'e> {
    /// The config's rule that the request fell under.
    pub rule: Option<Index>,
    /// The config's plan that it was checked by.
    pub plan: Option<Index>,
    /// Envoy has no route for the request, so the answer is 404.
    pub unrouted: bool,
    /// Present unless the request passes.
    pub refusal: Option<Refusal<'e>>,
    /// Waiting may change the refusal. [`Engine::decide_again`](super::Engine::decide_again) then charges nothing twice.
    pub wait: Option<Wait>,
    /// Present if a policy needs the request's body. Unless that is a dry run, the body may change the refusal.
    pub body: Option<Box<BodyReader>>,
    /// Present if the request's body is to be edited on its way to the backend.
    pub usage_asker: Option<Box<UsageAsker>>,
    /// Present if the reply's body is to be edited.
    pub reply_editor: Option<Box<ReplyEditor>>,
    /// Headers to set on the request, or to remove from it, before it goes to the backend.
    pub edits: Vec<(String, Option<String>)>,
    /// For the response, whatever it is.
    pub quota: Option<Quota>,
    /// More headers for the response, of the limits that list each of their buckets.
    pub listed_quotas: Vec<(String, String)>,
    /// Headers to add to the response, whatever it is. They renew a session's cookies.
    pub cookies: Vec<(String, String)>,
    /// Present if there are callbacks to make when the response's status is known.
    pub callbacks: Option<Box<KeptRequest>>,
    /// Present if a policy has refused the request or would have, or if the Gateway reports allowed ones too.
    pub attribution: Option<Rc<Attribution>>,
    /// Present if the reply's tokens are to be counted.
    pub meter: Option<Box<UsageTracker>>,
    /// For the response, be it the backend's or the refusal.
    pub reply_charges: ReplyCharges,
    /// For when the request has ended.
    pub permits: Permits,
    /// What policies in `DryRun` would have refused the request with.
    pub dry_run: Vec<Refusal<'e>>,
    /// Counters that a full table forgot to make room for this request's.
    pub evictions: u32,
    /// Callbacks and dry runs' checks that were not made, because the tenant has too many queued.
    pub dropped_calls: u32,
}

impl Decision<'_> {
    pub fn subject(&self) -> Option<&str> {
        self.attribution.as_ref()?.subject.as_deref()
    }

    pub fn outcome(&self) -> Outcome {
        match &self.refusal {
            Some(refusal) => refusal.outcome,
            None if self.unrouted => Outcome::NoRoute,
            None => Outcome::Allowed,
        }
    }
}
