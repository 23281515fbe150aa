//! The filter's side of the hub, with no I/O: calls go out as values, and replies come back in.
//!
//! ```text
//! request ─► lease covers it ─► passes          lease: in shared memory, spent by all workers
//!         └► no lease ─► Lobby ─► Call ─► hub ─► reply ─► decided again
//! ```

mod calls;
mod checks;
mod lease;
mod lobby;
mod pods;
mod presence;

pub use calls::Call;
pub use lobby::Lobby;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::net::IpAddr;

use postern_shared::config::{self, Config, Index};
use siphasher::sip::SipHasher13;

use super::Host;
use super::exchange::Recollection;
use super::limit::{Bucket, Level};
use super::outside::Question;
use super::shards::{Id, MAX_ATTEMPTS, Shards, Slot};
use lease::Lease;
use presence::Presence;

/// Past this many, a lease is not watched, and what is left of it goes when its window does.
const MAX_HELD: usize = 20_000;

/// What a request is waiting for.
#[derive(Clone, Debug)]
pub struct Wait {
    awaited: Awaited,
    pub(super) recollection: Recollection,
}

#[derive(Clone, Debug)]
enum Awaited {
    Leases(Vec<Want>),
    /// A key set that lacks a token's key.
    Keys(Index),
    /// An address that the table of pods lacks.
    Pod(IpAddr),
    Answer(Question),
}

#[derive(Clone, Debug)]
pub(super) struct Want {
    pub(super) bucket: Bucket,
    pub(super) label: String,
}

impl Wait {
    fn new(awaited: Awaited) -> Self {
        Self { awaited, recollection: Recollection::default() }
    }

    pub(super) fn answer(question: Question) -> Self {
        Self::new(Awaited::Answer(question))
    }

    pub(super) fn leases(wants: Vec<Want>) -> Self {
        Self::new(Awaited::Leases(wants))
    }

    pub(super) fn keys(set: Index) -> Self {
        Self::new(Awaited::Keys(set))
    }

    pub(super) fn pod(address: IpAddr) -> Self {
        Self::new(Awaited::Pod(address))
    }

    pub(super) fn is_for_keys(&self) -> bool {
        matches!(self.awaited, Awaited::Keys(_))
    }
}

/// What a replica can say of a request without asking.
pub(super) enum Standing {
    Covered(Box<Slot<{ lease::WORDS }>>),
    Exhausted(Level),
    /// The hub must be asked.
    Unknown,
    /// It would have to be, and is down.
    Unreachable,
}

pub(super) struct Link {
    pub(super) settings: config::Hub,
    gateway: String,
    revision: String,
    revision_tag: u64,
    presence_key: String,
    leases: Shards<{ lease::WORDS }>,
    worker: RefCell<Worker>,
}

/// What only this worker knows.
#[derive(Default)]
struct Worker {
    loaded_ms: Option<u64>,
    is_syncing: bool,
    refetching: HashSet<Index>,
    pods: pods::Following,
    checks: checks::Asking,
    renewals: BTreeMap<Id, Bucket>,
    /// The leases that this worker was granted, each with when it was last looked at, oldest first.
    held: VecDeque<(u64, Bucket)>,
    held_ids: HashSet<Id>,
}

impl Worker {
    fn hold(&mut self, bucket: &Bucket, now_ms: u64) {
        if self.held.len() < MAX_HELD && self.held_ids.insert(bucket.id) {
            self.held.push_back((now_ms, *bucket));
        }
    }
}

impl Link {
    pub(super) fn load(config: &Config) -> Option<Self> {
        let settings = config.hub.clone()?;
        Some(Self {
            gateway: config.gateway.clone(),
            revision: settings.revision.clone(),
            revision_tag: SipHasher13::new().hash(settings.revision.as_bytes()),
            presence_key: format!("postern/1/hub/{}", config.salt),
            leases: Shards::new(b"postern/2/l", 16),
            worker: RefCell::default(),
            settings,
        })
    }

    pub(super) fn has_work(&self) -> bool {
        let worker = self.worker.borrow();
        !worker.renewals.is_empty() || worker.checks.has_work()
    }

    pub(super) fn is_down(&self, host: &dyn Host) -> bool {
        Presence::read(host, &self.presence_key).is_down
    }

    /// As of the last report; 0 before any.
    pub(super) fn replicas(&self, host: &dyn Host) -> u64 {
        Presence::read(host, &self.presence_key).replicas
    }

    fn read(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> (Slot<{ lease::WORDS }>, Lease) {
        let slot = self.leases.read(host, &bucket.id, bucket.owner, now_ms);
        let lease = Lease::read(slot.record);
        (slot, lease)
    }

    /// Applies `change` as one step among the workers, starting from `slot` if that has been read already.
    fn update<T>(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        now_ms: u64,
        mut slot: Option<Slot<{ lease::WORDS }>>,
        change: impl Fn(Lease) -> Option<(Lease, T)>,
    ) -> Option<T> {
        for _ in 0..MAX_ATTEMPTS {
            let slot =
                slot.take().unwrap_or_else(|| self.leases.read(host, &bucket.id, bucket.owner, now_ms));
            let (lease, result) = change(Lease::read(slot.record))?;
            if slot.write(host, Some(lease.record(bucket, now_ms)), now_ms).is_some() {
                return Some(result);
            }
        }
        None
    }

    pub(super) fn standing(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> Standing {
        let (slot, lease) = self.read(host, bucket, now_ms);
        if lease.covers(bucket, now_ms) {
            return Standing::Covered(Box::new(slot));
        }
        let (was_drained, exhausted) =
            (lease.was_drained(bucket, now_ms), Standing::Exhausted(lease.level(bucket, now_ms)));
        if bucket.cost > bucket.rate.limit || (was_drained && lease.is_quiet(now_ms)) {
            return exhausted;
        }
        match (self.is_down(host), was_drained) {
            (false, _) => Standing::Unknown,
            (true, false) => Standing::Unreachable,
            (true, true) => exhausted,
        }
    }

    /// The level after the charge; `None` if the lease no longer covers it.
    pub(super) fn take(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        now_ms: u64,
        standing: Standing,
    ) -> Option<Level> {
        let Standing::Covered(slot) = standing else { return None };
        let spend = |lease: Lease| {
            lease.covers(bucket, now_ms).then(|| lease.spend(bucket.cost, now_ms)).map(|spent| (spent, spent))
        };
        let lease = self.update(host, bucket, now_ms, Some(*slot), spend)?;
        let mut worker = self.worker.borrow_mut();
        if lease.wants_renewal(now_ms) && worker.renewals.len() < MAX_HELD {
            worker.renewals.insert(bucket.id, *bucket);
        }
        Some(lease.level(bucket, now_ms))
    }

    /// Charges what has been used already. What the lease lacks is owed, and the hub is told at once.
    pub(super) fn owe(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64, amount: u64) {
        let lease = self.update(host, bucket, now_ms, None, |lease| {
            Some(lease.owing(bucket, amount, now_ms)).map(|owing| (owing, owing))
        });
        let mut worker = self.worker.borrow_mut();
        if lease.is_some_and(|lease| lease.debt(now_ms) > 0 || lease.wants_renewal(now_ms))
            && worker.renewals.len() < MAX_HELD
        {
            worker.renewals.insert(bucket.id, *bucket);
        }
    }

    pub(super) fn give_back(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64, ends_ms: u64) {
        self.update(host, bucket, now_ms, None, |lease| Some((lease.refunded(bucket.cost, ends_ms)?, ())));
    }
}
