//! Charges all of a request's buckets, or none: from this replica's counters, or from its leases.

use std::rc::Rc;

use postern_shared::config::Usage;

use super::counters::{Counters, Reading, TakeError};
use super::{Bucket, Demand, Level, Meter};
use crate::engine::exchange::Exchange;
use crate::engine::hub::{Link, Standing, Want};
use crate::engine::{Engine, Outcome, Quota, Refusal, Wait};

/// What a request has been charged so far.
pub(in crate::engine) struct Tab<'e> {
    counters: &'e Counters,
    hub: Option<&'e Link>,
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

/// What one bucket was charged.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) struct Payment {
    bucket: Bucket,
    level: Level,
    is_leased: bool,
}

/// Where a demand would be met from.
enum Source {
    Counter(Bucket, Reading),
    Lease(Standing),
}

impl<'e> Tab<'e> {
    pub(in crate::engine) fn new(engine: &'e Engine, is_dry_run: bool) -> Self {
        let (counters, hub) = (&engine.limits.counters, engine.hub.as_ref());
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
            .filter(|it| it.usage.is_none())
            .map(|it| it.payment.bucket.quota(&it.payment.level, self.now_ms));
        self.refused.or_else(|| quotas.min_by_key(|quota| (quota.remaining, u64::MAX - quota.reset_seconds)))
    }

    /// Has the reply's tokens charged to the buckets that count them.
    pub(in crate::engine) fn open_meter(&self, exchange: &Exchange<'_>, meter: &mut Option<Box<Meter>>) {
        for Charge { payment: Payment { bucket, is_leased, .. }, usage } in &self.charged {
            usage.inspect(|usage| {
                meter
                    .get_or_insert_with(|| Box::new(Meter::new(exchange.request)))
                    .bill(usage, *bucket, *is_leased)
            });
        }
    }

    /// Puts on the tab what the request paid before it waited, and returns the demands that are left.
    pub(in crate::engine) fn resume(
        &mut self,
        exchange: &Exchange<'_>,
        mut demands: Vec<Demand<'e>>,
    ) -> Vec<Demand<'e>> {
        let errands = exchange.errands.borrow();
        let mut payments = errands.recollection.payments.iter().peekable();
        demands.retain(|demand| {
            let Some(payment) = payments.next_if(|payment| payment.bucket.id == demand.bucket.id) else {
                return true;
            };
            self.now_ms = exchange.now_ms();
            self.charged.push(Charge { payment: *payment, usage: demand.limit.usage.as_ref() });
            false
        });
        self.keep();
        demands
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

    /// Charges every demand, or else gives back all on the tab that is not final.
    pub(in crate::engine) fn charge(
        &mut self,
        exchange: &Exchange<'_>,
        demands: &[Demand<'e>],
    ) -> Result<(), Refusal<'e>> {
        if demands.is_empty() {
            return Ok(());
        }
        self.now_ms = exchange.now_ms();
        self.take_all(exchange, demands).inspect_err(|_| self.refund(exchange))
    }

    pub(in crate::engine) fn refund(&mut self, exchange: &Exchange<'_>) {
        for charge in self.charged.split_off(self.kept) {
            let Payment { bucket, level, is_leased } = charge.payment;
            match self.hub.filter(|_| is_leased) {
                Some(hub) => hub.give_back(exchange.host, &bucket, self.now_ms, level.ends_ms),
                None => self.counters.give_back(exchange.host, &bucket, self.now_ms, level.ends_ms),
            }
        }
    }

    fn source(&self, exchange: &Exchange<'_>, demand: &Demand<'e>) -> Result<Source, Refusal<'e>> {
        let host = exchange.host;
        let counter =
            |bucket: Bucket| Ok(Source::Counter(bucket, self.counters.read(host, &bucket, self.now_ms)));
        let Some(hub) = self.hub.filter(|_| !demand.limit.replica_only) else {
            return counter(demand.bucket);
        };
        if self.is_dry_run {
            return counter(demand.bucket.shared_among(hub.replicas(host)));
        }
        match hub.standing(host, &demand.bucket, self.now_ms) {
            Standing::Unreachable if demand.limit.refuse_in_outage => {
                Err(demand.closed("the limit cannot be counted while the hub is down"))
            }
            Standing::Unreachable => counter(demand.bucket.shared_among(hub.replicas(host))),
            standing => Ok(Source::Lease(standing)),
        }
    }

    fn take_all(&mut self, exchange: &Exchange<'_>, demands: &[Demand<'e>]) -> Result<(), Refusal<'e>> {
        // Looking first keeps a flood at one exhausted bucket from touching the others at all.
        let sources =
            demands.iter().map(|demand| self.source(exchange, demand)).collect::<Result<Vec<_>, _>>()?;
        let full = demands.iter().zip(&sources).filter_map(|(demand, source)| match source {
            Source::Counter(bucket, reading) => {
                (!bucket.has_room(&reading.level)).then_some((demand, bucket, &reading.level))
            }
            Source::Lease(Standing::Exhausted(level)) => Some((demand, &demand.bucket, level)),
            Source::Lease(_) => None,
        });
        if let Some((demand, bucket, level)) = full.max_by_key(|(.., level)| level.ends_ms) {
            return Err(self.refuse(exchange, demand, bucket, level));
        }
        let unleased = demands
            .iter()
            .zip(&sources)
            .filter(|(_, source)| matches!(source, Source::Lease(Standing::Unknown)));
        if let Some(wait) = wait_for(unleased.map(|(demand, _)| demand)) {
            return Err(wait);
        }

        for (demand, source) in demands.iter().zip(sources) {
            let (bucket, level, is_leased) = match source {
                Source::Counter(bucket, reading) => {
                    match self.counters.take(exchange.host, &bucket, self.now_ms, reading) {
                        Ok((level, evicted)) => {
                            self.evictions += u32::from(evicted);
                            (bucket, level, false)
                        }
                        Err(TakeError::Full(level)) => {
                            return Err(self.refuse(exchange, demand, &bucket, &level));
                        }
                        Err(TakeError::Contended) => {
                            return Err(demand.closed("the limit could not be counted"));
                        }
                    }
                }
                // Another worker may have spent the lease since it was looked at.
                Source::Lease(standing) => match self
                    .hub
                    .and_then(|hub| hub.take(exchange.host, &demand.bucket, self.now_ms, standing))
                {
                    Some(level) => (demand.bucket, level, true),
                    None => {
                        return Err(
                            wait_for([demand].into_iter()).unwrap_or_else(|| demand.closed(HUB_IS_LATE))
                        );
                    }
                },
            };
            exchange.note("limit", || describe(demand, &bucket, &level));
            self.charged.push(Charge {
                payment: Payment { bucket, level, is_leased },
                usage: demand.limit.usage.as_ref(),
            });
        }
        Ok(())
    }

    fn refuse(
        &mut self,
        exchange: &Exchange<'_>,
        demand: &Demand<'e>,
        bucket: &Bucket,
        level: &Level,
    ) -> Refusal<'e> {
        exchange.note("limit", || format!("{}; no room for this request", describe(demand, bucket, level)));
        let quota = *self.refused.insert(bucket.quota(level, self.now_ms));
        let reason = format!("over the limit \"{}\" of {}", demand.limit.name, bucket.rate);
        Refusal {
            headers: vec![("retry-after".to_owned(), quota.reset_seconds.to_string())],
            body: Some("Too Many Requests\n".to_owned()),
            ..Refusal::new(Outcome::Limited, reason).by(demand.policy, Some(&demand.limit.name))
        }
    }
}

const HUB_IS_LATE: &str = "the hub did not grant quota in time";

/// The refusal is what the request gets if its wait runs out.
fn wait_for<'a, 'e: 'a>(demands: impl Iterator<Item = &'a Demand<'e>> + Clone) -> Option<Refusal<'e>> {
    let refusal = demands.clone().next()?.closed(HUB_IS_LATE);
    let wants = demands.map(|demand| Want { bucket: demand.bucket, label: demand.label() });
    Some(Refusal { wait: Some(Box::new(Wait::leases(wants.collect()))), ..refusal })
}

fn describe(demand: &Demand<'_>, bucket: &Bucket, level: &Level) -> String {
    format!("\"{}\" of {}: {} used of {}", demand.limit.name, demand.policy, level.used, bucket.rate)
}
