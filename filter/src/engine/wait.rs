//! What a paused request is waiting for, and what it keeps until it is resumed.

use std::net::IpAddr;
use std::rc::Rc;

use postern_shared::config::{ExternalCheck, Index};
use postern_shared::expr::Value;
use postern_shared::hub;

use super::auth_context::AuthContext;
use super::body::Body;
use super::bucket::{Bucket, Payment};
use super::buffers::{Room, network};
use super::fault::Fault;
use super::signed_body::SignedBody;

/// This is longer than a call may take, together with the call before it.
const WAIT_TIMEOUT_MS: u64 = 2_500;
/// What the way to the hub and back may add to a check's own timeout.
const CHECK_SLACK_MS: u64 = 1_000;
/// What keeping track of one paused request takes.
const BASE_BYTES: usize = 1024;
/// Clients are spread over this many queues by their addresses, so that few wait behind one that floods.
const CLIENT_QUEUES: u64 = 16;

pub(super) type Answer = hub::Answer<Value>;
pub(super) type CheckKey = [u8; 32];

/// A paused request's state.
#[derive(Clone, Debug)]
pub struct Wait {
    pub(super) awaited: Awaited,
    pub(super) resume_state: ResumeState,
    /// The tag of the route's tenant.
    pub(super) owner: u64,
    /// The memory that the request holds while it waits, here and in the proxy.
    pub(super) bytes: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Awaited {
    Leases(Vec<PendingLease>),
    /// What other replicas have left of an empty bucket's quota.
    Returns(PendingLease),
    /// The responses to this many of an empty bucket's requests, each of which may undo its charge.
    Refunds(Bucket, u64),
    /// The end of another request in flight.
    Slot {
        want: PendingLease,
        is_global: bool,
        grace_ms: u64,
    },
    /// What other workers have left of an empty bucket's quota.
    Slices(Bucket),
    /// A key set that lacks a token's key.
    Keys(Index),
    /// An address that the table of pods lacks.
    Pod(IpAddr),
    /// A part of a table of API keys that is still being loaded.
    KeyShard {
        table: usize,
        shard: u8,
    },
    Secret(Rc<str>),
    Answer(PendingCheck),
    /// Its tenant's turn at costly work, in one of the clients' queues.
    Turn(u64),
    /// The request's body. A [`BodyReader`](super::BodyReader) waits for it, and never a [`Wait`].
    Body,
}

/// A bucket that this replica has no lease on.
#[derive(Clone, Debug)]
pub(super) struct PendingLease {
    pub(super) bucket: Bucket,
    pub(super) label: String,
}

/// A check, for one request. Requests with the same arguments share an answer.
#[derive(Clone)]
pub(super) struct PendingCheck {
    pub(super) key: CheckKey,
    pub(super) check: Rc<ExternalCheck>,
    pub(super) arguments: Value,
    /// The size of the arguments as text.
    pub(super) bytes: usize,
    /// The tag of the route's tenant.
    pub(super) owner: u64,
}

/// The arguments may hold a credential.
impl std::fmt::Debug for PendingCheck {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.check.id)
    }
}

/// A call that no request waits for.
pub(super) struct BackgroundCheck {
    pub(super) pending_check: PendingCheck,
    /// A dry run's answer is cached for later requests. A callback's is not.
    pub(super) keeps_answer: bool,
}

/// What a request has got so far. When it is resumed, the steps that it has passed take their results from here,
/// so they call no service and charge no limit again.
#[derive(Clone, Debug, Default)]
pub(super) struct ResumeState {
    pub(super) answers: Vec<(CheckKey, Answer)>,
    pub(super) answer_bytes: usize,
    /// What `beforeAuth` limits were charged before another service was called.
    pub(super) payments: Vec<Payment>,
    /// This is `request.time`, which may be among a check's arguments.
    pub(super) arrived_ms: Option<u64>,
    pub(super) body: Option<Rc<ReadBody>>,
    pub(super) is_admitted: bool,
    pub(super) session: Option<Rc<Session>>,
    /// It is present for a request that has passed, and that a dry run or a list of tools judges again.
    pub(super) caller: Option<Rc<AuthContext>>,
}

/// The browser's session that has authenticated a request.
pub(super) struct Session {
    /// The name of its login's cookies.
    pub(super) login: String,
    pub(super) members: Value,
    /// The headers that renew it, if it has been refreshed.
    pub(super) cookies: Vec<(String, String)>,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Session")
    }
}

/// A body that has ended, or that cannot be read any further.
#[derive(Debug)]
pub(super) struct ReadBody {
    pub(super) purpose: Purpose,
    pub(super) bound: Bound,
    pub(super) enforced: Result<Body, Fault>,
    pub(super) dry_run: Result<Body, Fault>,
    /// It is present if a rule verifies a signature.
    pub(super) signed: Option<Result<SignedBody, Fault>>,
    pub(super) editing: Editing,
    /// It is present if the backend has replied to the headers alone.
    pub(super) early_status: Option<u16>,
    pub(super) _room: Room,
}

/// How far the editing of a request's body has got.
#[derive(Clone, Copy, Debug)]
pub(super) enum Editing {
    None,
    Unfinished,
    Finished { length: usize },
}

/// Why a body is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The verdict depends on it.
    Verdict,
    /// The verdict may. Once Envoy has paused a request for anything else, it cannot hold the headers and show the body.
    PossibleVerdict,
    /// The request has passed.
    DryRun,
}

/// What a request was bound to at its headers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    pub(super) rule: Option<Index>,
    pub(super) plan: Option<Index>,
    pub(super) unverified_clients: bool,
}

impl PendingCheck {
    /// Returns how long the call to the hub may take.
    pub(super) fn timeout_ms(&self) -> u64 {
        self.check.timeout_ms + CHECK_SLACK_MS
    }
}

impl Awaited {
    pub(super) fn turn(client: Option<IpAddr>) -> Self {
        Self::Turn(network(client) % CLIENT_QUEUES)
    }

    /// The buckets that the hub must be asked about.
    pub(super) fn wanted_leases(&self) -> &[PendingLease] {
        match self {
            Self::Leases(wants) => wants,
            Self::Returns(want) | Self::Slot { want, is_global: true, .. } => std::slice::from_ref(want),
            _ => &[],
        }
    }

    /// Returns what a client is told if this does not arrive, and the request cannot be judged without it.
    pub(super) fn timeout_reason(&self) -> &'static str {
        match self {
            Self::Leases(_) | Self::Returns(_) | Self::Slot { .. } => "the hub did not grant quota in time",
            Self::Refunds(..) => "other requests were not answered in time",
            Self::Slices(_) => "another worker did not give quota back in time",
            Self::Keys(_) => "the issuer's signing keys are unavailable",
            Self::Pod(_) => "the table of pods' addresses is missing or stale",
            Self::KeyShard { .. } => "the API keys have not come from the hub",
            Self::Secret(_) => "a Secret that a policy needs has not come from the hub",
            Self::Answer(_) => "a check with another service was not answered in time",
            Self::Turn(_) => "the gateway is too busy with this tenant's requests",
            Self::Body => "a policy reads the request's body, which has not been read",
        }
    }
}

impl Wait {
    pub(super) fn new(awaited: Awaited, resume_state: ResumeState, owner: u64, request_bytes: usize) -> Self {
        let awaited_bytes = match &awaited {
            Awaited::Leases(wants) => {
                wants.iter().map(|want| size_of::<PendingLease>() + want.label.len()).sum()
            }
            Awaited::Returns(want) | Awaited::Slot { want, .. } => want.label.len(),
            Awaited::Answer(pending_check) => pending_check.bytes,
            Awaited::Slices(_)
            | Awaited::Refunds(..)
            | Awaited::Keys(_)
            | Awaited::Pod(_)
            | Awaited::KeyShard { .. }
            | Awaited::Secret(_)
            | Awaited::Turn(_)
            | Awaited::Body => 0,
        };
        let kept_bytes = resume_state.answer_bytes + size_of_val(resume_state.payments.as_slice());
        Self { awaited, resume_state, owner, bytes: BASE_BYTES + request_bytes + awaited_bytes + kept_bytes }
    }

    /// Whether the request has passed auth and isolation, so that only a limit can still refuse it.
    pub fn is_admitted(&self) -> bool {
        self.resume_state.is_admitted
    }

    pub(super) fn timeout_ms(&self) -> u64 {
        match &self.awaited {
            Awaited::Answer(pending_check) => WAIT_TIMEOUT_MS + pending_check.timeout_ms(),
            Awaited::Slot { grace_ms, .. } => *grace_ms,
            Awaited::Leases(_)
            | Awaited::Returns(_)
            | Awaited::Refunds(..)
            | Awaited::Slices(_)
            | Awaited::Keys(_)
            | Awaited::Pod(_)
            | Awaited::KeyShard { .. }
            | Awaited::Secret(_)
            | Awaited::Turn(_)
            | Awaited::Body => WAIT_TIMEOUT_MS,
        }
    }
}
