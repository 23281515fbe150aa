//! The call that asks for leases, reports debts, polls the seats and says which config the replica serves.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use postern_shared::config::Rate;
use postern_shared::hub::seats::{HotBucket, LONGEST_WINDOW_MS};
use postern_shared::hub::{Grant, LeaseRequest, MAX_ASKS, OUTGOING_MARK, SYNC_PATH, Sync, SyncReply};
use postern_wire::{FromJson, ToJson};
use sha2::{Digest, Sha256};

use super::calls::{Call, Purpose};
use super::health::HubHealth;
use super::{HubClient, hot};
use crate::engine::bucket::{Bucket, Credit, NO_PERIOD};
use crate::engine::host::Host;
use crate::engine::in_flight::InFlight;
use crate::engine::shards::{Id, shared_seed};
use crate::engine::wait::Wait;

const TIMEOUT_MS: u64 = 1_000;

/// How far waiting requests, and then debts and renewals, may fill a call. The rest is for idle leases.
const MAX_AWAITED_ASKS: usize = MAX_ASKS * 3 / 4;
const MAX_ASKS_WITH_RENEWALS: usize = MAX_ASKS * 7 / 8;

/// Bounds the work of one tick.
const MAX_IDLE_CHECKS: usize = 2 * MAX_ASKS;

/// The buckets to ask the hub about.
#[derive(Default)]
struct Due<'a>(BTreeMap<Id, DueBucket<'a>>);

struct DueBucket<'a> {
    bucket: Bucket,
    /// What the requests that wait for it cost together.
    waiting_cost: u64,
    label: Cow<'a, str>,
}

impl<'a> Due<'a> {
    /// Each tenant whose requests wait gets an equal number of places.
    fn awaited(waits: &[&'a Wait]) -> Self {
        let wants = || {
            waits
                .iter()
                .map(|wait| (wait.owner, wait.awaited.wanted_leases()))
                .filter(|(_, wants)| !wants.is_empty())
        };
        let tenants = wants().map(|(owner, _)| owner).collect::<BTreeSet<_>>().len();
        let (share, mut asked) = ((MAX_AWAITED_ASKS / tenants.max(1)).max(1), BTreeMap::<u64, usize>::new());
        let mut due = Self::default();
        for (owner, wants) in wants() {
            let asked = asked.entry(owner).or_default();
            for want in wants {
                if !due.0.contains_key(&want.bucket.id) {
                    if *asked == share || due.0.len() == MAX_AWAITED_ASKS {
                        break;
                    }
                    *asked += 1;
                }
                let known = due.add(want.bucket, want.label.as_str().into());
                known.waiting_cost = known.waiting_cost.saturating_add(want.bucket.cost);
            }
        }
        due
    }

    #[inline(never)]
    fn add(&mut self, bucket: Bucket, label: Cow<'a, str>) -> &mut DueBucket<'a> {
        self.0.entry(bucket.id).or_insert(DueBucket { bucket, waiting_cost: 0, label })
    }

    fn has_room(&self) -> bool {
        self.0.len() < MAX_ASKS_WITH_RENEWALS
    }
}

impl HubClient {
    /// At most one is under way, and whatever comes up meanwhile shares the next.
    pub(super) fn sync_call(
        &self,
        in_flight: &InFlight,
        host: &dyn Host,
        waits: &[&Wait],
        now_ms: u64,
    ) -> Option<Call> {
        if self.worker.borrow().is_syncing {
            return None;
        }
        // An outgoing plugin gets every edit too, perhaps last, and must still count as the older one.
        let first_sync = || if self.revision.ends_with(OUTGOING_MARK) { 0 } else { now_ms };
        let loaded_ms = *self.worker.borrow_mut().loaded_ms.get_or_insert_with(first_sync);
        let take_report = |health: &mut HubHealth| {
            (health.take_report(self.revision_tag, loaded_ms, now_ms), health.is_down)
        };
        let (reports, is_down) = HubHealth::update(host, &self.health_key, take_report)?;
        let seats = if is_down { None } else { self.seat.take_poll(host, reports, now_ms) };

        let mut due = Due::awaited(waits);
        self.add_backlog(&mut due, in_flight, host, reports || seats.is_some(), now_ms);
        let (mut asks, mut buckets) = (Vec::new(), Vec::new());
        for DueBucket { bucket, waiting_cost, label } in due.0.into_values().filter(|_| !is_down) {
            if let Some(ask) = self.begin_ask(in_flight, host, &bucket, waiting_cost, now_ms) {
                asks.push(LeaseRequest {
                    bucket: hex::encode(bucket.id),
                    label: label.into_owned(),
                    owner: bucket.owner,
                    ..ask
                });
                buckets.push(bucket);
            }
        }
        if asks.is_empty() && !reports && seats.is_none() {
            return None;
        }
        let next_sequence = |health: &mut HubHealth| {
            health.sequence = health.sequence.wrapping_add(1);
            health.sequence
        };
        let purpose = Purpose::Sync { buckets, polls_seats: seats.is_some() };
        let sync = Sync {
            gateway: self.gateway.clone(),
            // Not the seed itself, which places records in shards.
            replica: hex::encode(Sha256::digest(shared_seed(host)).get(..8).unwrap_or_default()),
            sequence: HubHealth::update(host, &self.health_key, next_sequence).unwrap_or(0),
            revision: reports.then(|| self.revision.clone()),
            asks,
            partial: true,
            seats,
        };
        self.worker.borrow_mut().is_syncing = true;
        Some(Call::new(SYNC_PATH, sync.to_json(), TIMEOUT_MS, purpose, now_ms))
    }

    /// Adds slots to hand back, renewals, debts and idle leases, in that order.
    fn add_backlog(
        &self,
        due: &mut Due<'_>,
        in_flight: &InFlight,
        host: &dyn Host,
        is_calling: bool,
        now_ms: u64,
    ) {
        let mut backlog = self.backlog.borrow_mut();
        while due.has_room()
            && let Some(bucket) = in_flight.next_due().or_else(|| backlog.next_renewal())
        {
            due.add(bucket, "".into());
        }
        let reports_debts = is_calling || !due.0.is_empty() || backlog.has_due_debts(now_ms);
        while reports_debts
            && due.has_room()
            && let Some((bucket, label)) = backlog.next_debt()
        {
            let known = due.add(bucket, "".into());
            if known.label.is_empty() {
                known.label = label.into();
            }
        }
        for _ in 0..MAX_IDLE_CHECKS {
            if due.0.len() == MAX_ASKS {
                break;
            }
            let Some(bucket) = backlog.next_due(now_ms) else { break };
            let (_, lease) = self.read(host, &bucket, now_ms);
            if lease.has_spare(&bucket, now_ms) {
                backlog.hold(&bucket, now_ms);
                if lease.is_idle(closed_for_ms(host, &bucket, now_ms) > 0, now_ms) {
                    due.add(bucket, "".into());
                }
            }
        }
    }

    fn begin_ask(
        &self,
        in_flight: &InFlight,
        host: &dyn Host,
        bucket: &Bucket,
        waiting_cost: u64,
        now_ms: u64,
    ) -> Option<LeaseRequest> {
        if bucket.in_flight {
            return in_flight.begin_ask(host, bucket, waiting_cost, now_ms);
        }
        // This is read before the lease, so that the ask has all that was spent while the share was open.
        let closed_for_ms = closed_for_ms(host, bucket, now_ms);
        self.update(host, bucket, now_ms, None, |lease| {
            lease.begin_ask(bucket, waiting_cost, closed_for_ms, now_ms)
        })
    }

    /// `body` is absent if the call has failed.
    pub(super) fn synced(
        &self,
        in_flight: &InFlight,
        host: &dyn Host,
        (buckets, polls_seats): (&[Bucket], bool),
        body: Option<&[u8]>,
        sent_ms: u64,
    ) {
        let reply = body.and_then(|body| SyncReply::from_json(body).ok());
        let (reply, now_ms) = (reply.filter(|reply| is_sane(reply, buckets)), host.now_ms());
        // Before the turns are given up, so that no other worker starts a call to a hub that is down.
        HubHealth::update(host, &self.health_key, |health| match &reply {
            Some(reply) => {
                (health.is_down, health.replicas) = (false, reply.replicas.unwrap_or(health.replicas))
            }
            None => health.mark_down(now_ms),
        });
        if reply.is_none() {
            self.seat.suspend(host);
        }
        if reply.as_ref().is_none_or(|reply| !reply.unavailable.is_empty()) {
            self.seat.keep_after_failure(host, now_ms);
        }
        if let Some(SyncReply { seats, .. }) = reply.as_ref().filter(|_| polls_seats) {
            for hot in seats.iter().flatten().flat_map(|seat| &seat.hot) {
                if let Some(bucket) = bucket_of(hot) {
                    self.close_share(host, &bucket, hot.ttl_ms, hot.called_in, now_ms);
                }
            }
            self.seat.polled(host, seats, sent_ms);
        }
        for (position, bucket) in buckets.iter().enumerate() {
            let is_unavailable = reply.as_ref().is_some_and(|reply| reply.unavailable.contains(&position));
            let grant =
                reply.as_ref().and_then(|reply| reply.grants.get(position)).filter(|_| !is_unavailable);
            if bucket.in_flight {
                in_flight.end_ask(host, bucket, grant, sent_ms, now_ms);
            } else if is_unavailable {
                self.update(host, bucket, now_ms, None, |lease| Some((lease.unavailable(now_ms), ())));
            } else {
                self.end_ask(host, bucket, grant, sent_ms, now_ms);
            }
        }
        self.worker.borrow_mut().is_syncing = false;
    }

    fn close_share(&self, host: &dyn Host, bucket: &Bucket, ttl_ms: u64, tells_the_hub: bool, now_ms: u64) {
        hot::close(host, bucket, ttl_ms, now_ms);
        if tells_the_hub {
            self.backlog.borrow_mut().renew(bucket);
        }
    }

    fn end_ask(&self, host: &dyn Host, bucket: &Bucket, grant: Option<&Grant>, sent_ms: u64, now_ms: u64) {
        // The grant pays the debt, which would otherwise renew the share.
        if let Some(grant) = grant.filter(|grant| grant.called_in && bucket.credit == Credit::Standing) {
            self.close_share(host, bucket, grant.ttl_ms, grant.ttl_ms <= bucket.rate.window_ms, now_ms);
        }
        let is_still_owing = self.update(host, bucket, now_ms, None, |lease| {
            let lease = lease.end_ask(bucket, grant, sent_ms, now_ms);
            Some((lease, lease.debt(now_ms) > 0))
        });
        // What was used while the call was under way could not be reported then.
        let may_report = |grant: &Grant| grant.remaining > 0 || bucket.credit == Credit::Standing;
        if is_still_owing == Some(true) && grant.is_some_and(may_report) {
            self.report_later(host, bucket, String::new(), now_ms);
        }
        if grant.is_some_and(|grant| grant.granted > 0) {
            self.backlog.borrow_mut().hold(bucket, now_ms);
        }
    }
}

/// It is 0 if the bucket's standing share is open, or if it has none.
fn closed_for_ms(host: &dyn Host, bucket: &Bucket, now_ms: u64) -> u64 {
    let time = (bucket.credit == Credit::Standing).then(|| hot::closed_for_ms(host, bucket, now_ms));
    time.flatten().unwrap_or(0).min(LONGEST_WINDOW_MS)
}

fn bucket_of(hot: &HotBucket) -> Option<Bucket> {
    let mut id = Id::default();
    hex::decode_to_slice(&hot.bucket, &mut id).ok()?;
    // The hub refuses a whole call that has a number out of range.
    let is_in_range = hot.limit < 1 << 53 && (1..=LONGEST_WINDOW_MS).contains(&hot.window_ms);
    is_in_range.then_some(Bucket {
        id,
        owner: hot.owner,
        rate: Rate { limit: hot.limit, window_ms: hot.window_ms },
        cost: 1,
        period_end_ms: NO_PERIOD,
        slides: false,
        in_flight: false,
        is_refundable: false,
        credit: Credit::Standing,
    })
}

fn is_sane(reply: &SyncReply, buckets: &[Bucket]) -> bool {
    // The store's clock may have stepped back since the window was opened, which makes it end later.
    let fits = |(grant, bucket): (&Grant, &Bucket)| {
        grant.granted.max(grant.remaining) <= bucket.rate.limit
            && grant.ttl_ms.max(grant.frees_in_ms.unwrap_or(0)) < 1 << 53
    };
    reply.grants.len() == buckets.len() && reply.grants.iter().zip(buckets).all(fits)
}
