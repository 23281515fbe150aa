//! Divides something that a worker has little of, such as memory for paused requests, between tenants.
//!
//! A tenant may hold as much as is still free. So one alone gets half, and there is always room for the next.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

/// Each tenant may hold this fraction of the capacity whatever the others do, until twice the capacity is held.
const RESERVE: usize = 256;

#[derive(Debug)]
pub(super) struct Shares {
    capacity: usize,
    total: Cell<usize>,
    by_owner: RefCell<BTreeMap<u64, usize>>,
}

/// An amount that a tenant holds until this is dropped.
#[derive(Debug)]
pub(super) struct Claim {
    shares: Rc<Shares>,
    owner: u64,
    amount: usize,
}

impl Shares {
    pub(super) fn new(capacity: usize) -> Rc<Self> {
        Rc::new(Self { capacity, total: Cell::new(0), by_owner: RefCell::default() })
    }

    pub(super) fn has_room(&self, owner: u64, amount: usize) -> bool {
        let wanted = self.by_owner.borrow().get(&owner).unwrap_or(&0).saturating_add(amount);
        let total = self.total.get();
        wanted <= self.capacity.saturating_sub(total)
            || (wanted <= self.capacity / RESERVE && total < 2 * self.capacity)
    }

    pub(super) fn claim(self: &Rc<Self>, owner: u64, amount: usize) -> Option<Claim> {
        self.has_room(owner, amount).then(|| self.claim_regardless(owner, amount))
    }

    pub(super) fn claim_regardless(self: &Rc<Self>, owner: u64, amount: usize) -> Claim {
        let mut claim = Claim { shares: self.clone(), owner, amount: 0 };
        claim.resize(amount);
        claim
    }
}

impl Claim {
    /// An empty one of the same owner.
    pub(super) fn another(&self) -> Self {
        self.shares.claim_regardless(self.owner, 0)
    }

    pub(super) fn amount(&self) -> usize {
        self.amount
    }

    pub(super) fn owners_total(&self) -> usize {
        self.shares.by_owner.borrow().get(&self.owner).copied().unwrap_or(0)
    }

    pub(super) fn may_grow_by(&self, amount: usize) -> bool {
        self.shares.has_room(self.owner, amount)
    }

    /// This does not ask whether there is room.
    pub(super) fn resize(&mut self, amount: usize) {
        let before = std::mem::replace(&mut self.amount, amount);
        self.shares.total.set(self.shares.total.get() - before + amount);
        let mut by_owner = self.shares.by_owner.borrow_mut();
        let held = by_owner.remove(&self.owner).unwrap_or(0).saturating_sub(before) + amount;
        if held > 0 {
            by_owner.insert(self.owner, held);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_many_tenants_flood_the_next_has_room_and_the_total_is_bounded() {
        let shares = Shares::new(2560);
        let flood = |owner| std::iter::from_fn(|| shares.claim(owner, 1)).collect::<Vec<_>>();
        let floods: Vec<_> = (0..100).map(flood).collect();
        assert_eq!([floods[0].len(), floods[1].len(), floods[99].len()], [1280, 640, 10]);
        let more: Vec<_> = (100..1000).map(flood).collect();
        assert_eq!(shares.total.get(), 2 * 2560);
        drop((floods, more));
        assert_eq!((shares.total.get(), shares.by_owner.borrow().len()), (0, 0));
    }
}
