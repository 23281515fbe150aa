//! Charges all of a request's buckets, or none: from this replica's counters, or from its leases.

mod response;
mod slots;
mod too_many;

use std::rc::Rc;

use smallvec::SmallVec;

use super::counters::{Reading, TakeError};
use super::headers::Entry;
use super::replies::{ReplyCharge, ReplyCharges, SavedCondition, Settlement};
use super::tokens::Price;
use super::{Hit, Hits, Limit, Permits, Slices, Stores};
use crate::engine::bucket::{Bucket, Level, Payment};
use crate::engine::context::RequestContext;
use crate::engine::hub::LeaseState;
use crate::engine::step::{StepResult, Stop};
use crate::engine::verdict::Refusal;
use crate::engine::wait::Awaited;

const HUB_IS_DOWN: &str = "the limit cannot be counted while the hub is down";

/// What a request has been charged so far.
pub(in crate::engine) struct Reservation<'e> {
    stores: Stores<'e>,
    slices: Option<&'e Slices>,
    /// A dry run must not delay a request, so it counts this replica's share and never asks the hub.
    is_dry_run: bool,
    charged: SmallVec<[Charge<'e>; 2]>,
    /// How many of the first charges stand whatever happens next.
    kept: usize,
    /// The bucket that refused the request.
    refused: Option<Entry<'e>>,
    /// Its id, if the hub has it.
    full_bucket: Option<[u8; 16]>,
    now_ms: u64,
    pub(in crate::engine) evictions: u32,
    reply_charges: ReplyCharges,
    permits: Permits,
}

struct Charge<'e> {
    payment: Payment,
    limit: &'e Limit,
    /// It is present if the response may undo the charge.
    reply_condition: Option<Rc<SavedCondition>>,
    price: Option<Rc<Price>>,
}

impl<'e> Charge<'e> {
    fn new(hit: &Hit<'e>, payment: Payment) -> Self {
        Self {
            payment,
            limit: hit.limit,
            reply_condition: hit.reply_condition.clone(),
            price: hit.price.clone(),
        }
    }
}

/// Where a hit would be met from.
enum Source {
    Slice,
    Counter(Bucket, Reading),
    Lease(LeaseState),
}

impl<'e> Reservation<'e> {
    pub(in crate::engine) fn new(stores: Stores<'e>, slices: Option<&'e Slices>) -> Self {
        Self {
            stores,
            slices,
            is_dry_run: false,
            charged: SmallVec::new(),
            kept: 0,
            refused: None,
            full_bucket: None,
            now_ms: 0,
            evictions: 0,
            reply_charges: ReplyCharges::default(),
            permits: Permits::default(),
        }
    }

    pub(in crate::engine) fn for_dry_run(stores: Stores<'e>) -> Self {
        Self { is_dry_run: true, ..Self::new(stores, None) }
    }

    /// Adds to the reservation what the request paid before it waited, and returns the hits that are left.
    pub(in crate::engine) fn resume(&mut self, context: &RequestContext<'_>, mut hits: Hits<'e>) -> Hits<'e> {
        let mut payments = context.resume_state.borrow().payments.clone();
        hits.retain(|hit| {
            let Some(position) = payments.iter().position(|payment| payment.bucket.id == hit.bucket.id)
            else {
                return true;
            };
            self.now_ms = context.now_ms();
            self.charged.push(Charge::new(hit, payments.swap_remove(position)));
            false
        });
        self.keep();
        hits
    }

    /// Makes the charges so far final.
    pub(in crate::engine) fn keep(&mut self) {
        self.kept = self.charged.len();
    }

    /// Writes down the final charges for [`Self::resume`]. A decision that stopped before that leaves them be.
    pub(in crate::engine) fn record_kept(&self, payments: &mut Vec<Payment>) {
        if self.kept > 0 {
            *payments = self.charged.iter().take(self.kept).map(|charge| charge.payment).collect();
        }
    }

    /// Charges every hit, or else gives back all of the reservation that is not final.
    pub(in crate::engine) fn charge(
        &mut self,
        context: &RequestContext<'_>,
        hits: &[Hit<'e>],
    ) -> StepResult<'e> {
        if hits.is_empty() {
            return Ok(());
        }
        self.now_ms = context.now_ms();
        let result = self.take_all(context, hits);
        if result.is_err() {
            self.refund(context);
        }
        result
    }

    /// Refuses a request that one of `hits` has no room for. It charges nothing, and never waits to find out.
    pub(in crate::engine) fn probe(
        &mut self,
        context: &RequestContext<'_>,
        hits: &[Hit<'e>],
    ) -> Result<(), Refusal<'e>> {
        let mut trial = Self::new(self.stores, self.slices);
        let result = trial.charge(context, hits);
        trial.refund(context);
        let Err(Stop::Respond(refusal)) = result else { return Ok(()) };
        self.refund(context);
        (self.refused, self.full_bucket) = (trial.refused, trial.full_bucket);
        Err(refusal)
    }

    pub(in crate::engine) fn refund(&mut self, context: &RequestContext<'_>) {
        self.reply_charges = ReplyCharges::default();
        self.permits.leave(self.stores, context.host);
        for charge in self.charged.drain(self.kept..) {
            self.stores.give_back(context.host, &charge.payment, self.now_ms);
        }
    }

    fn slices_for(&self, hit: &Hit<'_>) -> Option<&'e Slices> {
        self.slices.filter(|_| hit.may_use_a_slice())
    }

    fn source(&self, context: &RequestContext<'_>, hit: &Hit<'e>) -> Result<Source, Refusal<'e>> {
        if self.slices_for(hit).is_some_and(|slices| slices.cover(&hit.bucket, self.now_ms)) {
            return Ok(Source::Slice);
        }
        let (host, Stores { counters, hub, .. }) = (context.host, self.stores);
        let counter = |bucket: Bucket| Ok(Source::Counter(bucket, counters.read(host, &bucket, self.now_ms)));
        let Some(hub) = hub.filter(|_| !hit.limit.replica_only) else {
            return counter(hit.bucket);
        };
        if self.is_dry_run {
            return counter(hit.bucket.shared_among(hub.replicas(host)));
        }
        match hub.lease_state(host, &hit.bucket, self.now_ms) {
            LeaseState::Unreachable if hit.limit.refuse_in_outage => Err(hit.closed(HUB_IS_DOWN)),
            LeaseState::Unreachable => counter(hit.bucket.shared_among(hub.replicas(host))),
            lease_state => Ok(Source::Lease(lease_state)),
        }
    }

    fn take_all(&mut self, context: &RequestContext<'_>, hits: &[Hit<'e>]) -> StepResult<'e> {
        if let [hit] = hits
            && let Some(payment) = self.spend_slice(hit)
        {
            self.add(context, hit, payment);
            return Ok(());
        }
        if hits.iter().any(|hit| hit.bucket.in_flight) {
            return self.take_with_slots(context, hits);
        }
        if let [hit] = hits
            && hit.reply_condition.is_none()
            && (self.stores.hub.is_none() || hit.limit.replica_only)
        {
            // A lone counter needs no look before it is charged.
            let payment = self.pay(context, hit, self.source(context, hit)?)?;
            self.add(context, hit, payment);
            return Ok(());
        }
        // Looking first keeps a flood at one exhausted bucket from touching the others at all.
        let sources =
            hits.iter().map(|hit| self.source(context, hit)).collect::<Result<SmallVec<[_; 2]>, _>>()?;
        let full = hits.iter().zip(&sources).filter_map(|(hit, source)| match source {
            Source::Counter(bucket, reading) => {
                (!bucket.has_room(&reading.level)).then_some((hit, bucket, &reading.level))
            }
            Source::Lease(LeaseState::Exhausted(level)) => Some((hit, &hit.bucket, level)),
            Source::Slice | Source::Lease(_) => None,
        });
        if let Some((hit, bucket, level)) = full.max_by_key(|(.., level)| level.ends_ms) {
            return Err(self.refuse(context, hit, bucket, level));
        }
        for (hit, source) in hits.iter().zip(&sources) {
            if let Source::Lease(LeaseState::Pending(level)) = source {
                let refusal = self.refusal(context, hit, &hit.bucket, level);
                return Err(Stop::refuse_unless(Some(Awaited::Returns(hit.pending_lease())), refusal));
            }
        }
        let unleased = hits
            .iter()
            .zip(&sources)
            .filter(|(_, source)| matches!(source, Source::Lease(LeaseState::Unknown)));
        let mut unleased = unleased.map(|(hit, _)| hit);
        if let Some(first) = unleased.next() {
            return Err(wait_for_leases(first, unleased));
        }
        for (hit, source) in hits.iter().zip(sources) {
            if let Some(condition) = hit.reply_condition.clone() {
                let text = || {
                    format!(
                        "\"{}\" of {}: the response decides whether it counts",
                        hit.limit.name, hit.policy
                    )
                };
                context.note("limit", text);
                if !hit.bucket.is_refundable {
                    let settlement = match source {
                        Source::Counter(bucket, _) => Settlement::Unpaid { bucket, label: None },
                        Source::Slice | Source::Lease(_) => {
                            Settlement::Unpaid { bucket: hit.bucket, label: Some(hit.label()) }
                        }
                    };
                    self.reply_charges.push(ReplyCharge { condition, settlement });
                    continue;
                }
            }
            let payment = self.pay(context, hit, source)?;
            self.add(context, hit, payment);
        }
        Ok(())
    }

    fn spend_slice(&self, hit: &Hit<'_>) -> Option<Payment> {
        self.slices_for(hit)?.find(&hit.bucket)?.spend(&hit.bucket, self.now_ms)
    }

    fn pay(
        &mut self,
        context: &RequestContext<'_>,
        hit: &Hit<'e>,
        source: Source,
    ) -> StepResult<'e, Payment> {
        let (host, Stores { counters, hub, .. }) = (context.host, self.stores);
        let payment = match source {
            Source::Slice => {
                return match self.spend_slice(hit) {
                    Some(payment) => Ok(payment),
                    // An earlier hit on the same bucket has had the last of it.
                    None => self.pay(context, hit, self.source(context, hit)?),
                };
            }
            Source::Counter(bucket, reading) => match counters.take(host, &bucket, self.now_ms, reading) {
                Ok((level, evicted)) => {
                    self.evictions += u32::from(evicted);
                    Payment { bucket, level, is_leased: false }
                }
                Err(TakeError::Full(level)) => return Err(self.refuse(context, hit, &bucket, &level)),
                Err(TakeError::Contended) => return Err(hit.closed("the limit could not be counted").into()),
            },
            Source::Lease(state) => {
                let is_on_credit = matches!(state, LeaseState::OnCredit(..));
                // Another worker may have spent the lease since it was looked at.
                let level = hub.and_then(|hub| hub.take(host, &hit.bucket, self.now_ms, state));
                let level = level.ok_or_else(|| wait_for_leases(hit, std::iter::empty()))?;
                let payment = Payment { bucket: hit.bucket, level, is_leased: true };
                if let Some(hub) = hub.filter(|_| is_on_credit) {
                    hub.report_later(host, &hit.bucket, hit.label(), self.now_ms);
                    // With no lease there is nothing to take a slice of.
                    return Ok(payment);
                }
                payment
            }
        };
        if let Some(slices) = self.slices_for(hit) {
            slices.refill(self.stores, host, &payment, self.now_ms);
        }
        Ok(payment)
    }

    fn add(&mut self, context: &RequestContext<'_>, hit: &Hit<'e>, payment: Payment) {
        context.note("limit", || describe(hit, &payment.bucket, &payment.level));
        self.charged.push(Charge::new(hit, payment));
    }

    #[inline(never)]
    fn refuse(
        &mut self,
        context: &RequestContext<'_>,
        hit: &Hit<'e>,
        bucket: &Bucket,
        level: &Level,
    ) -> Stop<'e> {
        if bucket.is_refundable {
            let unanswered = self.stores.in_flight.count(context.host, bucket, self.now_ms);
            let awaited = (unanswered > 0).then_some(Awaited::Refunds(*bucket, unanswered));
            return Stop::refuse_unless(awaited, self.refusal(context, hit, bucket, level));
        }
        let are_slices_out = self
            .slices_for(hit)
            .is_some_and(|slices| slices.are_out(self.stores, context.host, bucket, self.now_ms));
        Stop::refuse_unless(
            are_slices_out.then_some(Awaited::Slices(*bucket)),
            self.refusal(context, hit, bucket, level),
        )
    }

    #[inline(never)]
    fn refusal(
        &mut self,
        context: &RequestContext<'_>,
        hit: &Hit<'e>,
        bucket: &Bucket,
        level: &Level,
    ) -> Refusal<'e> {
        context.note("limit", || format!("{}; no room for this request", describe(hit, bucket, level)));
        let quota = bucket.quota_when_full(level, self.now_ms);
        self.refused = Some(Entry { limit: hit.limit, window: bucket.window(), quota });
        self.full_bucket = (!hit.limit.replica_only).then_some(bucket.id);
        let reason = format!("over the limit \"{}\" of {}", hit.limit.name, bucket.describe_rate());
        too_many::refusal(hit.limit, quota, reason).by(hit.policy, Some(&hit.limit.name))
    }
}

#[inline(never)]
fn wait_for_leases<'a, 'e: 'a>(first: &'a Hit<'e>, others: impl Iterator<Item = &'a Hit<'e>>) -> Stop<'e> {
    let wants = [first].into_iter().chain(others).map(Hit::pending_lease);
    Stop::until(Awaited::Leases(wants.collect())).by(first.policy, Some(&first.limit.name))
}

fn describe(hit: &Hit<'_>, bucket: &Bucket, level: &Level) -> String {
    format!("\"{}\" of {}: {} used of {}", hit.limit.name, hit.policy, level.used, bucket.describe_rate())
}
