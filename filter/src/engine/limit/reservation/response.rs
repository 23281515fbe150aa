//! What a reservation means for the response: its headers, its wording, and the charges that it settles.

use super::{Charge, Reservation, too_many};
use crate::engine::bucket::{Level, Payment};
use crate::engine::context::{EvalContext, RequestContext};
use crate::engine::limit::headers::{self, Entry};
use crate::engine::limit::replies::{ReplyCharge, Settlement};
use crate::engine::limit::{Permits, ReplyCharges, UsageTracker};
use crate::engine::step::Stop;
use crate::engine::verdict::Quota;

impl Charge<'_> {
    /// `None` if the response's status may undo the charge. What a reply's tokens cost is known only after its
    /// headers, so those say what was left before it.
    fn quota(&self, now_ms: u64) -> Option<Quota> {
        let Payment { bucket, level, .. } = &self.payment;
        let unsettled = if self.limit.tokens.is_some() { bucket.cost } else { 0 };
        let level = Level { used: level.used.saturating_sub(unsettled), ..*level };
        self.reply_condition.is_none().then(|| bucket.quota(&level, now_ms))
    }
}

impl<'e> Reservation<'e> {
    /// The bucket that refused, or else the one with least left.
    pub(in crate::engine) fn quota(&self) -> Option<Quota> {
        if let Some(Entry { limit, quota, .. }) = self.refused {
            return limit.shows_quota().then_some(quota);
        }
        self.charged
            .iter()
            .filter(|charge| charge.limit.shows_quota())
            .filter_map(|charge| charge.quota(self.now_ms))
            .min_by_key(|quota| (quota.remaining, u64::MAX - quota.reset_seconds))
    }

    /// The hub's name for the bucket that refused, and in how many seconds that has room.
    pub(in crate::engine) fn full_bucket(&self) -> Option<(String, u64)> {
        Some((hex::encode(self.full_bucket?), self.refused.as_ref()?.quota.reset_seconds))
    }

    /// Whether the response or the request's end needs more than [`Self::quota`].
    #[inline(always)]
    pub(in crate::engine) fn has_more_to_do(&self) -> bool {
        self.refused.is_some()
            || !self.reply_charges.is_empty()
            || !self.permits.is_empty()
            || self
                .charged
                .iter()
                .any(|charge| charge.limit.lists_quota() || charge.reply_condition.is_some())
    }

    /// The headers that list the bucket that refused, or else all that were charged.
    pub(in crate::engine) fn listed_quotas(&self) -> Vec<(String, String)> {
        if let Some(refused) = &self.refused {
            return headers::list(std::slice::from_ref(refused));
        }
        let entries: Vec<_> = self
            .charged
            .iter()
            .filter_map(|charge| {
                Some(Entry {
                    limit: charge.limit,
                    window: charge.payment.bucket.window(),
                    quota: charge.quota(self.now_ms)?,
                })
            })
            .collect();
        headers::list(&entries)
    }

    /// Hands on what must be settled later. A paused request does this when it has been resumed.
    #[inline(never)]
    pub(in crate::engine) fn hand_on(
        &mut self,
        context: &RequestContext<'_>,
        reply_charges: &mut ReplyCharges,
        permits: &mut Permits,
    ) {
        for Charge { payment, reply_condition, .. } in &mut self.charged {
            if let Some(condition) = reply_condition.take() {
                let settlement = Settlement::paid(self.stores, context.host, *payment, self.now_ms);
                reply_charges.push(ReplyCharge { condition, settlement });
            }
        }
        reply_charges.append(&mut self.reply_charges);
        permits.append(&mut self.permits);
    }

    /// Applies the policy's own 429 to what [`Self::charge`] has stopped a request with.
    #[inline(never)]
    pub(in crate::engine) fn reword(&self, mut stop: Stop<'e>, eval: &EvalContext<'_>) -> Stop<'e> {
        if let Some(Entry { limit, quota, .. }) = &self.refused
            && let Some(reply) = &limit.limited
        {
            let refusal = stop.refusal_mut();
            reply.apply(refusal, eval);
            too_many::add_retry_headers(limit, *quota, refusal);
        }
        stop
    }

    /// Has the reply's tokens charged to the buckets that count them.
    pub(in crate::engine) fn open_meter(
        &self,
        context: &RequestContext<'_>,
        meter: &mut Option<Box<UsageTracker>>,
    ) {
        for Charge { payment, limit, price, .. } in &self.charged {
            if let Some(tokens) = &limit.tokens {
                let meter = meter.get_or_insert_with(|| Box::new(UsageTracker::new(context.request)));
                meter.add(&tokens.usage, price.clone(), *payment);
            }
        }
    }
}
