//! The configs that live on this thread. Each edit makes a new root context, and the old one lives while it has requests.

use std::cell::RefCell;
use std::rc::Rc;

use super::vm_local::VmLocal;
use super::worker::Worker;

pub(super) enum Mode {
    Unconfigured,
    /// No config, and the VM's environment asks for requests to pass until there is one.
    Open,
    Enforcing(Rc<Worker>),
}

/// By the root context's id.
static MODES: VmLocal<RefCell<Vec<(u32, Mode)>>> = VmLocal(RefCell::new(Vec::new()));

/// The root's worker, if it has a config. Every request asks for this.
#[inline(always)]
pub(super) fn worker(root: u32) -> Option<Rc<Worker>> {
    match MODES.borrow().iter().find(|(id, _)| *id == root)? {
        (_, Mode::Enforcing(worker)) => Some(worker.clone()),
        _ => None,
    }
}

#[inline(always)]
pub(super) fn has(root: u32) -> bool {
    MODES.borrow().iter().any(|(id, _)| *id == root)
}

pub(super) fn is_open(root: u32) -> bool {
    MODES.borrow().iter().any(|(id, mode)| *id == root && matches!(mode, Mode::Open))
}

pub(super) fn set_mode(root: u32, mode: Mode) {
    remove(root);
    MODES.borrow_mut().push((root, mode));
}

pub(super) fn remove(root: u32) {
    let removed: Vec<_> = MODES.borrow_mut().extract_if(.., |(id, _)| *id == root).collect();
    // A worker makes host calls when it is dropped, so the list must not be borrowed then.
    drop(removed);
}
