//! The filter's side of the hub, with no I/O: calls go out as values, and replies come back in.
//!
//! ```text
//! request ─► lease covers it ─► passes          lease: in shared memory, spent by all workers
//!         └► no lease ─► paused ─► Call ─► hub ─► reply ─► decided again
//! ```

mod api_keys;
mod backlog;
mod calls;
mod checks;
mod health;
mod hot;
mod lease;
mod pods;
mod seat;
mod secrets;
mod sync;
mod usage;

pub use calls::Call;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use postern_shared::config::{self, Config, Index};
use postern_shared::hub::seats::standing_share;
use siphasher::sip::SipHasher13;

use super::auth::KeySets;
use super::bucket::{Bucket, Credit, Level};
use super::external::Answers;
use super::host::Host;
use super::in_flight::InFlight;
use super::key_table::KeyTable;
use super::pods::Pods;
use super::secrets::Secrets;
use super::shards::{MAX_ATTEMPTS, Shards, Slot};
use backlog::Backlog;
use health::HubHealth;
use lease::Lease;
use seat::Seat;

/// With `consistency: Eventual`, a replica has at most this much that the hub has not heard of.
const LARGEST_EVENTUAL_SHARE: u64 = 16;

/// What the hub's replies keep up to date on a worker, beside its leases.
#[derive(Clone, Copy)]
pub(super) struct HubData<'a> {
    pub(super) key_sets: &'a KeySets,
    pub(super) answers: &'a Answers,
    pub(super) pods: &'a Pods,
    pub(super) key_tables: &'a [Rc<KeyTable>],
    pub(super) secrets: &'a Secrets,
    pub(super) in_flight: &'a InFlight,
}

/// What a replica can say of a request without asking.
pub(super) enum LeaseState {
    Covered(Box<Slot<{ lease::WORDS }>>),
    /// There is no lease, but the replica may owe the hub this much in all.
    OnCredit(Box<Slot<{ lease::WORDS }>>, u64),
    Exhausted(Level),
    /// It is exhausted unless other replicas hand some back, as they may be about to.
    Pending(Level),
    /// The hub must be asked.
    Unknown,
    /// It would have to be, and is down, or the bucket's shard of its store is.
    Unreachable,
}

pub(super) struct HubClient {
    pub(super) settings: config::Hub,
    gateway: String,
    revision: String,
    revision_tag: u64,
    health_key: String,
    leases: Shards<{ lease::WORDS }>,
    seat: Seat,
    worker: RefCell<Worker>,
    backlog: Rc<RefCell<Backlog>>,
    outbox: Rc<checks::Outbox>,
    ledger: Rc<RefCell<usage::Ledger>>,
}

/// The calls that this config has under way on this worker.
#[derive(Default)]
struct Worker {
    loaded_ms: Option<u64>,
    is_syncing: bool,
    refetching: HashSet<Index>,
    pods: pods::PodSync,
    checks: checks::CheckCall,
    key_tables: api_keys::TableSync,
    is_fetching_secrets: bool,
}

impl HubClient {
    pub(super) fn load(config: &Config) -> Option<Self> {
        let settings = config.hub.clone()?;
        Some(Self {
            gateway: config.gateway.clone(),
            revision: settings.revision.clone(),
            revision_tag: SipHasher13::new().hash(settings.revision.as_bytes()),
            health_key: format!("postern/1/hub/{}", config.salt),
            leases: Shards::new(b"postern/2/l", 16).with_pinning(),
            seat: Seat::new(&config.salt),
            worker: RefCell::default(),
            backlog: Rc::default(),
            outbox: Rc::default(),
            ledger: Rc::default(),
            settings,
        })
    }

    /// Takes on what the earlier config has yet to tell the same hub.
    pub(super) fn inherit_queues(&mut self, previous: &Self) {
        self.ledger = previous.ledger.clone();
        if self.settings.cluster == previous.settings.cluster {
            self.backlog = previous.backlog.clone();
            self.outbox = previous.outbox.clone();
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.backlog.borrow().has_renewals() || !self.outbox.is_empty()
    }

    pub(super) fn is_down(&self, host: &dyn Host) -> bool {
        HubHealth::read(host, &self.health_key).is_down
    }

    /// As of the last report; 0 before any.
    pub(super) fn replicas(&self, host: &dyn Host) -> u64 {
        HubHealth::read(host, &self.health_key).replicas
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
            let (lease, result) = change(Lease::read(slot.record)).filter(|_| !slot.is_blocked(now_ms))?;
            if slot.write(host, Some(lease.record(bucket, now_ms)), now_ms).is_some() {
                return Some(result);
            }
        }
        None
    }

    pub(super) fn lease_state(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> LeaseState {
        let (slot, lease) = self.read(host, bucket, now_ms);
        if lease.covers(bucket, now_ms) {
            return LeaseState::Covered(Box::new(slot));
        }
        if lease.is_pending(bucket, now_ms) && bucket.cost <= bucket.rate.limit && !self.is_down(host) {
            return LeaseState::Pending(Level { used: bucket.rate.limit, ..lease.level(bucket, now_ms) });
        }
        let was_drained = lease.was_drained(bucket, now_ms);
        let exhausted = || LeaseState::Exhausted(lease.level_when_full(bucket, now_ms));
        if bucket.cost > bucket.rate.limit || (was_drained && lease.is_backing_off(now_ms)) {
            return exhausted();
        }
        let most_debt = self.most_debt(host, bucket, now_ms);
        let has_credit = lease.has_credit(bucket, most_debt, now_ms) && !slot.is_blocked(now_ms);
        // A seat is suspended when the hub is down, so a standing share saves looking that up.
        let is_seated = has_credit && bucket.credit == Credit::Standing;
        match (lease.is_unavailable(now_ms) || (!is_seated && self.is_down(host)), was_drained) {
            (false, _) if has_credit => LeaseState::OnCredit(Box::new(slot), most_debt),
            (false, _) => LeaseState::Unknown,
            (true, false) => LeaseState::Unreachable,
            (true, true) => exhausted(),
        }
    }

    fn most_debt(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> u64 {
        match bucket.credit {
            Credit::Standing
                if self.seat.covers(host, bucket, now_ms)
                    && hot::closed_for_ms(host, bucket, now_ms).is_none() =>
            {
                standing_share(bucket.rate.limit, bucket.rate.window_ms)
            }
            Credit::None | Credit::Standing => 0,
            // A replica that has not heard of the others yet does not know its share.
            Credit::Share => bucket
                .rate
                .limit
                .checked_div(self.replicas(host))
                .map_or(0, |share| share.clamp(1, LARGEST_EVENTUAL_SHARE)),
            Credit::Remaining => u64::MAX,
        }
    }

    pub(super) fn unspent(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> u64 {
        self.read(host, bucket, now_ms).1.unspent()
    }

    /// The level after the charge; `None` if the lease no longer covers it.
    pub(super) fn take(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        now_ms: u64,
        lease_state: LeaseState,
    ) -> Option<Level> {
        let (slot, most_debt) = match lease_state {
            LeaseState::Covered(slot) => (slot, 0),
            LeaseState::OnCredit(slot, most_debt) => (slot, most_debt),
            LeaseState::Exhausted(_)
            | LeaseState::Pending(_)
            | LeaseState::Unknown
            | LeaseState::Unreachable => return None,
        };
        let is_first_try = Cell::new(true);
        let spend = |lease: Lease| {
            // The write that got in first may have told the hub that the standing share is given up.
            let is_stale = !is_first_try.replace(false) && most_debt > 0;
            let most_debt = if is_stale { self.most_debt(host, bucket, now_ms) } else { most_debt };
            let spent = if lease.covers(bucket, now_ms) {
                lease.spend(bucket.cost, now_ms)
            } else {
                lease
                    .has_credit(bucket, most_debt, now_ms)
                    .then(|| lease.owing(bucket, bucket.cost, now_ms))?
            };
            Some((spent, spent))
        };
        let lease = self.update(host, bucket, now_ms, Some(*slot), spend)?;
        if most_debt == 0 && !bucket.hands_refunds_back() && lease.wants_renewal(now_ms) {
            self.backlog.borrow_mut().renew(bucket);
        }
        Some(lease.level(bucket, now_ms))
    }

    /// Charges what has been used already. What the lease lacks is owed, and the hub is told at once.
    pub(super) fn owe(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64, amount: u64) {
        let lease = self.update(host, bucket, now_ms, None, |lease| {
            Some(lease.owing(bucket, amount, now_ms)).map(|owing| (owing, owing))
        });
        if lease.is_some_and(|lease| lease.debt(now_ms) > 0 || lease.wants_renewal(now_ms)) {
            self.backlog.borrow_mut().renew(bucket);
        }
    }

    /// Has the bucket's debt reported with the next call, or with others in a while.
    pub(super) fn report_later(&self, host: &dyn Host, bucket: &Bucket, label: String, now_ms: u64) {
        if !self.backlog.borrow_mut().report(bucket, label, now_ms) {
            self.seat.keep_after_failure(host, now_ms);
        }
    }

    pub(super) fn give_back(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64, ends_ms: u64) {
        self.update(host, bucket, now_ms, None, |lease| {
            Some((lease.refunded(bucket.cost, ends_ms, now_ms)?, ()))
        });
        // If the lease was empty, no worker may be watching it any more.
        self.backlog.borrow_mut().hold(bucket, now_ms);
        if bucket.hands_refunds_back() {
            self.backlog.borrow_mut().renew(bucket);
        }
    }
}
