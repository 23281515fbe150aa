//! Charges all of a request's buckets, or none: from this replica's counters, or from its leases.

use std::rc::Rc;

use postern_shared::config::Usage;

use super::counters::{Counters, Reading, TakeError};
use super::{Hit, Stores, UsageTracker};
use crate::engine::bucket::{Bucket, Level, Payment};
use crate::engine::context::RequestContext;
use crate::engine::hub::{HubClient, LeaseState};
use crate::engine::step::{StepResult, Stop};
use crate::engine::verdict::{Outcome, Quota, Refusal};
use crate::engine::wait::{Awaited, PendingLease};

/// What a request has been charged so far.
pub(in crate::engine) struct Reservation<'e> {
    counters: &'e Counters,
    hub: Option<&'e HubClient>,
    /// A dry run must not delay a request, so it counts this replica's share and never asks the hub.
    is_dry_run: bool,
    charged: Vec<Charge<'e>>,
    /// How many of the first charges stand whatever happens next.
    kept: usize,
    refused: Option<Quota>,
    now_ms: u64,
    pub(in crate::engine) evictions: u32,
}

struct Charge<'e> {
    payment: Payment,
    usage: Option<&'e Rc<Usage>>,
}

/// Where a hit would be met from.
enum Source {
    Counter(Bucket, Reading),
    Lease(LeaseState),
}

impl<'e> Reservation<'e> {
    pub(in crate::engine) fn new(Stores { counters, hub }: Stores<'e>, is_dry_run: bool) -> Self {
        Self {
            counters,
            hub,
            is_dry_run,
            charged: Vec::new(),
            kept: 0,
            refused: None,
            now_ms: 0,
            evictions: 0,
        }
    }

    /// The bucket that refused, or else the one with least left of those that count requests.
    pub(in crate::engine) fn quota(&self) -> Option<Quota> {
        let quotas = self
            .charged
            .iter()
            .filter(|charge| charge.usage.is_none())
            .map(|charge| charge.payment.bucket.quota(&charge.payment.level, self.now_ms));
        self.refused.or_else(|| quotas.min_by_key(|quota| (quota.remaining, u64::MAX - quota.reset_seconds)))
    }

    /// Has the reply's tokens charged to the buckets that count them.
    pub(in crate::engine) fn open_meter(
        &self,
        context: &RequestContext<'_>,
        meter: &mut Option<Box<UsageTracker>>,
    ) {
        for Charge { payment: Payment { bucket, is_leased, .. }, usage } in &self.charged {
            if let Some(usage) = usage {
                let meter = meter.get_or_insert_with(|| Box::new(UsageTracker::new(context.request)));
                meter.token_charge(usage, *bucket, *is_leased);
            }
        }
    }

    /// Adds to the reservation what the request paid before it waited, and returns the hits that are left.
    pub(in crate::engine) fn resume(
        &mut self,
        context: &RequestContext<'_>,
        mut hits: Vec<Hit<'e>>,
    ) -> Vec<Hit<'e>> {
        let resume_state = context.resume_state.borrow();
        let mut payments = resume_state.payments.iter().peekable();
        hits.retain(|hit| {
            let Some(payment) = payments.next_if(|payment| payment.bucket.id == hit.bucket.id) else {
                return true;
            };
            self.now_ms = context.now_ms();
            self.charged.push(Charge { payment: *payment, usage: hit.limit.usage.as_ref() });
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

    pub(in crate::engine) fn refund(&mut self, context: &RequestContext<'_>) {
        for charge in self.charged.split_off(self.kept) {
            let Payment { bucket, level, is_leased } = charge.payment;
            match self.hub.filter(|_| is_leased) {
                Some(hub) => hub.give_back(context.host, &bucket, self.now_ms, level.ends_ms),
                None => self.counters.give_back(context.host, &bucket, self.now_ms, level.ends_ms),
            }
        }
    }

    fn source(&self, context: &RequestContext<'_>, hit: &Hit<'e>) -> Result<Source, Refusal<'e>> {
        let host = context.host;
        let counter =
            |bucket: Bucket| Ok(Source::Counter(bucket, self.counters.read(host, &bucket, self.now_ms)));
        let Some(hub) = self.hub.filter(|_| !hit.limit.replica_only) else {
            return counter(hit.bucket);
        };
        if self.is_dry_run {
            return counter(hit.bucket.shared_among(hub.replicas(host)));
        }
        match hub.lease_state(host, &hit.bucket, self.now_ms) {
            LeaseState::Unreachable if hit.limit.refuse_in_outage => {
                Err(hit.closed("the limit cannot be counted while the hub is down"))
            }
            LeaseState::Unreachable => counter(hit.bucket.shared_among(hub.replicas(host))),
            lease_state => Ok(Source::Lease(lease_state)),
        }
    }

    fn take_all(&mut self, context: &RequestContext<'_>, hits: &[Hit<'e>]) -> StepResult<'e> {
        // Looking first keeps a flood at one exhausted bucket from touching the others at all.
        let sources = hits.iter().map(|hit| self.source(context, hit)).collect::<Result<Vec<_>, _>>()?;
        let full = hits.iter().zip(&sources).filter_map(|(hit, source)| match source {
            Source::Counter(bucket, reading) => {
                (!bucket.has_room(&reading.level)).then_some((hit, bucket, &reading.level))
            }
            Source::Lease(LeaseState::Exhausted(level)) => Some((hit, &hit.bucket, level)),
            Source::Lease(_) => None,
        });
        if let Some((hit, bucket, level)) = full.max_by_key(|(.., level)| level.ends_ms) {
            return Err(self.refuse(context, hit, bucket, level).into());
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
            let (bucket, level, is_leased) = match source {
                Source::Counter(bucket, reading) => {
                    match self.counters.take(context.host, &bucket, self.now_ms, reading) {
                        Ok((level, evicted)) => {
                            self.evictions += u32::from(evicted);
                            (bucket, level, false)
                        }
                        Err(TakeError::Full(level)) => {
                            return Err(self.refuse(context, hit, &bucket, &level).into());
                        }
                        Err(TakeError::Contended) => {
                            return Err(hit.closed("the limit could not be counted").into());
                        }
                    }
                }
                // Another worker may have spent the lease since it was looked at.
                Source::Lease(lease_state) => match self
                    .hub
                    .and_then(|hub| hub.take(context.host, &hit.bucket, self.now_ms, lease_state))
                {
                    Some(level) => (hit.bucket, level, true),
                    None => return Err(wait_for_leases(hit, std::iter::empty())),
                },
            };
            context.note("limit", || describe(hit, &bucket, &level));
            self.charged.push(Charge {
                payment: Payment { bucket, level, is_leased },
                usage: hit.limit.usage.as_ref(),
            });
        }
        Ok(())
    }

    fn refuse(
        &mut self,
        context: &RequestContext<'_>,
        hit: &Hit<'e>,
        bucket: &Bucket,
        level: &Level,
    ) -> Refusal<'e> {
        context.note("limit", || format!("{}; no room for this request", describe(hit, bucket, level)));
        let quota = *self.refused.insert(bucket.quota(level, self.now_ms));
        let reason = format!("over the limit \"{}\" of {}", hit.limit.name, bucket.rate);
        Refusal {
            headers: vec![("retry-after".to_owned(), quota.reset_seconds.to_string())],
            body: Some("Too Many Requests\n".to_owned()),
            ..Refusal::new(Outcome::Limited, reason).by(hit.policy, Some(&hit.limit.name))
        }
    }
}

fn wait_for_leases<'a, 'e: 'a>(first: &'a Hit<'e>, others: impl Iterator<Item = &'a Hit<'e>>) -> Stop<'e> {
    let wants =
        [first].into_iter().chain(others).map(|hit| PendingLease { bucket: hit.bucket, label: hit.label() });
    Stop::until(Awaited::Leases(wants.collect())).by(first.policy, Some(&first.limit.name))
}

fn describe(hit: &Hit<'_>, bucket: &Bucket, level: &Level) -> String {
    format!("\"{}\" of {}: {} used of {}", hit.limit.name, hit.policy, level.used, bucket.rate)
}
