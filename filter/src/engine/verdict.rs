//! The parts of a verdict: its outcome, the reply to a refused request, and the steps that explain it.

use std::borrow::Cow;

pub(super) const UNKNOWN_ROUTE: &str = "the gateway has a route that its policies do not know yet";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    Allowed,
    NoRoute,
    Malformed,
    Unauthenticated,
    Isolated,
    Unauthorized,
    Limited,
    /// The request could not be checked, so it was refused.
    Closed,
    /// The request was for something that Postern serves itself.
    Answered,
}

impl Outcome {
    /// Its name in stats, logs and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::NoRoute => "no_route",
            Self::Malformed => "malformed",
            Self::Unauthenticated => "unauthenticated",
            Self::Isolated => "isolated",
            Self::Unauthorized => "unauthorized",
            Self::Limited => "limited",
            Self::Closed => "closed",
            Self::Answered => "answered",
        }
    }

    /// The HTTP status, unless a policy sets another.
    pub fn status(self) -> u16 {
        match self {
            Self::Allowed | Self::Answered => 200,
            Self::NoRoute => 404,
            Self::Malformed => 400,
            Self::Unauthenticated => 401,
            Self::Isolated | Self::Unauthorized => 403,
            Self::Limited => 429,
            Self::Closed => 503,
        }
    }

    pub fn grpc_status(self) -> u8 {
        match self {
            Self::Allowed | Self::Answered => 0,
            Self::Malformed => 3,
            Self::Isolated | Self::Unauthorized => 7,
            Self::Limited => 8,
            Self::NoRoute => 12,
            Self::Closed => 14,
            Self::Unauthenticated => 16,
        }
    }
}

/// A reply in place of the backend's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal<'e> {
    pub outcome: Outcome,
    pub status: u16,
    /// For the client. A policy may word it, and may then quote the request.
    pub reason: Cow<'static, str>,
    /// Postern's own words, if a policy has replaced them.
    pub(super) own_reason: Option<Cow<'static, str>>,
    /// The policy that refused, as `namespace/name`. Clients are not told.
    pub policy: Option<&'e str>,
    /// The name of the policy's rule or limit.
    pub check: Option<&'e str>,
    pub headers: Vec<(String, String)>,
    /// Absent: the reason.
    pub body: Option<String>,
    /// The body is a policy's own, or JSON, so nothing else may word it.
    pub(super) has_final_body: bool,
}

impl<'e> Refusal<'e> {
    /// The header that carries the reason of every refusal.
    pub const REASON_HEADER: &'static str = "x-postern-reason";

    pub(crate) fn new(outcome: Outcome, reason: impl Into<Cow<'static, str>>) -> Self {
        let (status, reason) = (outcome.status(), reason.into());
        Self {
            outcome,
            status,
            reason,
            own_reason: None,
            policy: None,
            check: None,
            headers: Vec::new(),
            body: None,
            has_final_body: false,
        }
    }

    pub(super) fn set_json_body(&mut self, json: String) {
        if !std::mem::replace(&mut self.has_final_body, true) {
            self.headers.retain(|(name, _)| name != "content-type");
            self.headers.push(("content-type".to_owned(), "application/json".to_owned()));
            self.body = Some(json);
        }
    }

    /// It never quotes the request, so it is fit for a log.
    pub fn cause(&self) -> &str {
        self.own_reason.as_ref().unwrap_or(&self.reason)
    }

    pub(super) fn by(self, policy: &'e str, check: Option<&'e str>) -> Self {
        Self { policy: Some(policy), check, ..self }
    }
}

/// The state of the bucket that is closest to refusing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub limit: u64,
    pub remaining: u64,
    /// Rounded up, so never 0.
    pub reset_seconds: u64,
}

impl Quota {
    pub fn headers(&self) -> [(&'static str, u64); 3] {
        [
            ("x-ratelimit-limit", self.limit),
            ("x-ratelimit-remaining", self.remaining),
            ("x-ratelimit-reset", self.reset_seconds),
        ]
    }
}

/// One line of an explanation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub stage: &'static str,
    pub text: String,
    pub dry_run: bool,
}
