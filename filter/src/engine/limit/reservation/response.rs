//! What a reservation means for the response: its headers, its wording, and the charges that it settles.

use super::{Charge, RETRY_AFTER, Reservation};
use crate::engine::bucket::Payment;
use crate::engine::context::{EvalContext, RequestContext};
use crate::engine::limit::headers::{self, Entry};
use crate::engine::limit::replies::{ReplyCharge, Settlement};
use crate::engine::limit::{Limit, Permits, ReplyCharges, UsageTracker};
use crate::engine::step::Stop;
use crate::engine::verdict::Quota;

impl Charge<'_> {
    /// Otherwise the response changes it, so no header tells of it.
    fn is_final(&self) -> bool {
        self.limit.usage.is_none() && self.reply_condition.is_none()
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
            .filter(|charge| charge.limit.shows_quota() && charge.is_final())
            .map(|charge| charge.payment.bucket.quota(&charge.payment.level, self.now_ms))
            .min_by_key(|quota| (quota.remaining, u64::MAX - quota.reset_seconds))
    }

    /// Whether the response or the request's end needs more than [`Self::quota`].
    #[inline]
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
            .filter(|charge| charge.is_final())
            .map(|Charge { payment: Payment { bucket, level, .. }, limit, .. }| Entry {
                limit,
                window: bucket.window(),
                quota: bucket.quota(level, self.now_ms),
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
        if let Some(Entry { limit: Limit { limited: Some(reply), .. }, quota, .. }) = &self.refused {
            let refusal = stop.refusal_mut();
            reply.apply(refusal, eval);
            if refusal.headers.iter().all(|(name, _)| name != RETRY_AFTER) {
                refusal.headers.push((RETRY_AFTER.to_owned(), quota.reset_seconds.to_string()));
            }
        }
        stop
    }

    /// Has the reply's tokens charged to the buckets that count them.
    pub(in crate::engine) fn open_meter(
        &self,
        context: &RequestContext<'_>,
        meter: &mut Option<Box<UsageTracker>>,
    ) {
        for Charge { payment: Payment { bucket, is_leased, .. }, limit, .. } in &self.charged {
            if let Some(usage) = &limit.usage {
                let meter = meter.get_or_insert_with(|| Box::new(UsageTracker::new(context.request)));
                meter.token_charge(usage, *bucket, *is_leased);
            }
        }
    }
}
