//! Bounds the bytes of bodies that one worker holds: in all, for a tenant, and for one client of a tenant.

use std::net::IpAddr;
use std::rc::Rc;

use super::shares::{Claim, Shares};

/// One tenant alone gets half of this.
const CAPACITY_BYTES: usize = 256 << 20;
const CLIENT_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct Buffers {
    tenants: Rc<Shares>,
    /// It only counts, since each client has the same bound.
    clients: Rc<Shares>,
}

/// What one stream holds, until this is dropped.
#[derive(Debug)]
pub(super) struct Room {
    tenant: Claim,
    client: Claim,
}

impl Default for Buffers {
    fn default() -> Self {
        Self { tenants: Shares::new(CAPACITY_BYTES), clients: Shares::new(usize::MAX / 2) }
    }
}

impl Buffers {
    pub(super) fn room(&self, owner: u64, client: Option<IpAddr>) -> Room {
        Room {
            tenant: self.tenants.claim_regardless(owner, 0),
            client: self.clients.claim_regardless(owner ^ network(client), 0),
        }
    }
}

/// Whoever has one IPv6 address has its whole /64.
pub(super) fn network(client: Option<IpAddr>) -> u64 {
    match client {
        Some(IpAddr::V4(address)) => address.to_bits().into(),
        Some(IpAddr::V6(address)) => (address.to_bits() >> 64) as u64,
        None => 0,
    }
}

impl Room {
    /// An empty one for the same client.
    pub(super) fn another(&self) -> Self {
        Self { tenant: self.tenant.another(), client: self.client.another() }
    }

    /// Says whether the stream may hold that much in all. If not, it keeps what it had.
    #[must_use]
    pub(super) fn resize(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.client.amount());
        let fits = more == 0
            || (self.tenant.may_grow_by(more)
                && self.client.owners_total().saturating_add(more) <= CLIENT_BYTES);
        if fits {
            self.tenant.resize(bytes);
            self.client.resize(bytes);
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_leaves_room_for_its_tenants_others_and_a_tenant_for_other_tenants() {
        let buffers = Buffers::default();
        let fill = |owner, host: u8| {
            let mut room = buffers.room(owner, Some([10, 0, 0, host].into()));
            let mebibytes = (1..).take_while(|count| room.resize(count << 20)).count();
            (mebibytes, room)
        };
        let rooms =
            [fill(1 << 40, 1), fill(1 << 40, 1), fill(1 << 40, 2), fill(1 << 40, 3), fill(2 << 40, 1)];
        assert_eq!(rooms.each_ref().map(|(mebibytes, _)| *mebibytes), [64, 0, 64, 0, 64]);
        drop(rooms);
        assert_eq!(fill(1 << 40, 1).0, 64);
    }
}
