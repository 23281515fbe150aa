//! Takes a request's slots in limits on requests in flight.

use super::{HUB_IS_DOWN, Reservation, wait_for_leases};
use crate::engine::bucket::Level;
use crate::engine::context::RequestContext;
use crate::engine::in_flight::{Counted, Room, grace_ms};
use crate::engine::limit::{Hit, Stores};
use crate::engine::step::{StepResult, Stop};
use crate::engine::wait::{Awaited, PendingLease};

impl<'e> Reservation<'e> {
    /// The rates come first, so that a request which they refuse takes no slot from the hub.
    #[inline(never)]
    pub(super) fn take_with_slots(
        &mut self,
        context: &RequestContext<'_>,
        hits: &[Hit<'e>],
    ) -> StepResult<'e> {
        for rates in hits.split(|hit| hit.bucket.in_flight) {
            self.take_all(context, rates)?;
        }
        hits.iter().filter(|hit| hit.bucket.in_flight).try_for_each(|hit| self.take_slot(context, hit))
    }

    fn take_slot(&mut self, context: &RequestContext<'_>, hit: &Hit<'e>) -> StepResult<'e> {
        let (host, Stores { in_flight, hub, .. }, now_ms) = (context.host, self.stores, self.now_ms);
        let (bucket, counted) = match hub.filter(|_| !hit.limit.replica_only) {
            None => (hit.bucket, Counted::Locally),
            Some(hub) if self.is_dry_run => (hit.bucket.shared_among(hub.replicas(host)), Counted::Locally),
            Some(hub) => match in_flight.room(host, &hit.bucket, true, now_ms) {
                Room::Free | Room::Full => (hit.bucket, Counted::ByTheHub),
                Room::Unknown if !hub.is_down(host) => return Err(wait_for_leases(hit, std::iter::empty())),
                _ if hit.limit.refuse_in_outage => return Err(hit.closed(HUB_IS_DOWN).into()),
                Room::Unknown | Room::Unreachable => {
                    (hit.bucket.shared_among(hub.replicas(host)), Counted::InAnOutage(hit.bucket))
                }
            },
        };
        if in_flight.enter(host, &bucket, counted, now_ms) {
            self.permits.0.push(bucket.id);
            context.note("limit", || {
                format!("\"{}\" of {}: within {}", hit.limit.name, hit.policy, bucket.describe_rate())
            });
            return Ok(());
        }
        let refusal =
            self.refusal(context, hit, &bucket, &Level { used: bucket.rate.limit, ends_ms: now_ms });
        let (want, is_global) =
            (PendingLease { bucket, label: hit.label() }, matches!(counted, Counted::ByTheHub));
        Err(Stop::refuse_unless(
            Some(Awaited::Slot { want, is_global, grace_ms: grace_ms(&bucket, is_global) }),
            refusal,
        ))
    }
}
