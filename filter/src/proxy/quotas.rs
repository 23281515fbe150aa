//! The quotas of requests, from their verdicts until their responses start.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::vm_local::VmLocal;
use crate::engine::Quota;

/// Streams' ids count up, so a slot is nearly always free again by the time that it is next needed.
const SLOTS: usize = 32;

struct Quotas {
    /// Those whose slots were taken.
    others: BTreeMap<u32, Quota>,
    slots: [Option<(u32, Quota)>; SLOTS],
}

static QUOTAS: VmLocal<RefCell<Quotas>> =
    VmLocal(RefCell::new(Quotas { others: BTreeMap::new(), slots: [None; SLOTS] }));

#[inline(always)]
pub(super) fn keep(stream: u32, quota: Quota) {
    let mut quotas = QUOTAS.borrow_mut();
    match quotas.slots.get_mut(stream as usize % SLOTS) {
        Some(slot @ None) => *slot = Some((stream, quota)),
        _ => quotas.keep_other(stream, quota),
    }
}

#[inline(always)]
pub(super) fn take(stream: u32) -> Option<Quota> {
    let mut quotas = QUOTAS.borrow_mut();
    match quotas.slots.get_mut(stream as usize % SLOTS)?.take_if(|(id, _)| *id == stream) {
        Some((_, quota)) => Some(quota),
        None if quotas.others.is_empty() => None,
        None => quotas.take_other(stream),
    }
}

impl Quotas {
    #[inline(never)]
    fn keep_other(&mut self, stream: u32, quota: Quota) {
        self.others.insert(stream, quota);
    }

    #[inline(never)]
    fn take_other(&mut self, stream: u32) -> Option<Quota> {
        self.others.remove(&stream)
    }
}
