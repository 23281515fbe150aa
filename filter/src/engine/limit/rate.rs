//! One rate of a limit, and the bucket that it gives a request.

use std::hash::Hasher;

use postern_shared::config::{Limit, Rate, VariableRate, Window};
use postern_shared::expr::{Expression, ParseError, Value};
use postern_shared::hub::seats::standing_share;
use siphasher::sip128::{Hasher128, SipHasher13};

use super::calendar::Calendar;
use crate::engine::bucket::{Bucket, Credit, NO_PERIOD};
use crate::engine::context::EvalContext;
use crate::engine::in_flight::HOLD_MS;
use crate::engine::parser::Parser;

/// The hub refuses a whole call that has a limit of this or more.
const TOO_LARGE: f64 = (1_u64 << 53) as f64;

pub(super) struct LoadedRate {
    rate: Rate,
    limit_from: Option<Expression>,
    calendar: Option<Calendar>,
    slides: bool,
    in_flight: bool,
    is_refundable: bool,
    credit: Credit,
}

impl LoadedRate {
    pub(super) fn load(rate: &VariableRate, limit: &Limit, parser: &mut Parser) -> Result<Self, ParseError> {
        let slides = limit.sliding && matches!(rate.window, Window::Ms(_));
        // A charge cannot be undone once its slot of a sliding window has ended.
        let is_refundable = limit.counts_replies && !limit.eventual && !slides;
        Ok(Self {
            rate: Rate { limit: rate.limit, window_ms: rate.window.longest_ms() },
            limit_from: parser.optional(rate.limit_from.as_ref())?,
            calendar: match rate.window {
                Window::Ms(_) => None,
                Window::Calendar(period) => Some(Calendar::load(period, limit.time_zone.as_ref())?),
            },
            slides,
            is_refundable,
            in_flight: false,
            credit: match (limit.counts_replies, limit.eventual) {
                // A share that has been reported cannot be undone either.
                (true, _) if is_refundable => Credit::None,
                (true, _) => Credit::Remaining,
                (false, true) => Credit::Share,
                // What a reply's tokens cost has no bound, so no share could be kept back for it.
                (false, false) if limit.usage.is_some() || limit.sliding => Credit::None,
                (false, false) => Credit::Standing,
            },
        })
    }

    pub(super) fn in_flight(limit: u64) -> Self {
        let rate = Rate { limit, window_ms: HOLD_MS };
        Self {
            rate,
            limit_from: None,
            calendar: None,
            slides: false,
            in_flight: true,
            is_refundable: false,
            credit: Credit::None,
        }
    }

    /// `identity` has been fed all but the window. The maximum is no part of it, so a change of plan keeps the count.
    pub(super) fn bucket(
        &self,
        mut identity: SipHasher13,
        owner: u64,
        cost: u64,
        eval: &EvalContext<'_>,
    ) -> Bucket {
        identity.write(&self.rate.window_ms.to_le_bytes());
        if self.slides || self.in_flight {
            identity.write(if self.slides { b"sliding" } else { b"in flight" });
        }
        let period_end_ms = self.calendar.as_ref().map_or(NO_PERIOD, |calendar| {
            // Each period has a bucket of its own, so no store needs to know the calendar.
            let end_ms = calendar.period_end_ms(eval.context.now_ms());
            identity.write(&end_ms.to_le_bytes());
            end_ms
        });
        let limit = self.limit_from.as_ref().and_then(|source| {
            let limit = source.evaluate(eval).ok().as_ref().and_then(usable_limit);
            if limit.is_none() {
                let text =
                    || format!("`limitFrom` gives no whole number, so the limit is {}", self.rate.limit);
                eval.context.note("limit", text);
            }
            limit
        });
        let rate = Rate { limit: limit.unwrap_or(self.rate.limit), ..self.rate };
        let has_no_share = self.credit == Credit::Standing && standing_share(rate.limit, rate.window_ms) == 0;
        Bucket {
            id: identity.finish128().as_bytes(),
            owner,
            rate,
            cost: if self.in_flight { 1 } else { cost },
            period_end_ms,
            slides: self.slides,
            in_flight: self.in_flight,
            is_refundable: self.is_refundable,
            credit: if has_no_share { Credit::None } else { self.credit },
        }
    }
}

/// A label's value is text, so a number may be written as that.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn usable_limit(value: &Value) -> Option<u64> {
    let number = number(value)?;
    ((0.0..TOO_LARGE).contains(&number) && number.fract() == 0.0).then_some(number as u64)
}

/// Fractions round up. A negative cost would be a refund that the client writes for itself.
pub(super) fn whole_number(value: &Value) -> Option<u64> {
    let number = number(value)?;
    (number >= 0.0).then(|| number.ceil() as u64)
}
