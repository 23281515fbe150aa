//! The slots that a request has in limits on requests in flight.

use super::Stores;
use crate::engine::host::Host;
use crate::engine::shards::Id;

/// They must be released however the request ends.
#[derive(Debug, Default)]
pub struct Permits(pub(super) Vec<Id>);

impl Permits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes over the slots of another decision on the same request.
    pub fn append(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub(in crate::engine) fn leave(&mut self, stores: Stores<'_>, host: &dyn Host) {
        for id in self.0.drain(..) {
            stores.in_flight.leave(host, &id, host.now_ms());
        }
    }
}
