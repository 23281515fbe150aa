//! Where a replica counts: in its own counters, or in leases from the hub.

use super::counters::Counters;
use crate::engine::bucket::{Bucket, Level, Payment};
use crate::engine::host::Host;
use crate::engine::hub::HubClient;
use crate::engine::in_flight::InFlight;

#[derive(Clone, Copy)]
pub(in crate::engine) struct Stores<'e> {
    pub(in crate::engine) counters: &'e Counters,
    pub(in crate::engine) in_flight: &'e InFlight,
    pub(in crate::engine) hub: Option<&'e HubClient>,
}

impl Stores<'_> {
    /// What is left of this replica's lease.
    pub(super) fn leased(self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> u64 {
        self.hub.map_or(0, |hub| hub.unspent(host, bucket, now_ms))
    }

    /// Takes `amount` more from where `payment` came, and returns the level after that.
    pub(super) fn prepay(
        self,
        host: &dyn Host,
        payment: &Payment,
        amount: u64,
        now_ms: u64,
    ) -> Option<Level> {
        let bucket = &Bucket { cost: amount, ..payment.bucket };
        match self.hub.filter(|_| payment.is_leased) {
            Some(hub) => hub.take(host, bucket, now_ms, hub.lease_state(host, bucket, now_ms)),
            None => {
                let reading = self.counters.read(host, bucket, now_ms);
                self.counters.take(host, bucket, now_ms, reading).ok().map(|(level, _)| level)
            }
        }
    }

    pub(super) fn give_back(self, host: &dyn Host, payment: &Payment, now_ms: u64) {
        let Payment { bucket, level, is_leased } = payment;
        match self.hub.filter(|_| *is_leased) {
            Some(hub) => hub.give_back(host, bucket, now_ms, level.ends_ms),
            None => self.counters.give_back(host, bucket, now_ms, level.ends_ms),
        }
    }
}
