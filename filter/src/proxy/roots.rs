//! The configs that live on this thread. Each edit makes a new root context, and the old one lives while it has requests.

use std::cell::RefCell;
use std::rc::Rc;

use super::vm_local::VmLocal;
use super::worker::Worker;

#[derive(Clone, Default)]
pub(super) enum Mode {
    #[default]
    Unconfigured,
    /// No config, and the VM's environment asks for requests to pass until there is one.
    Open,
    Enforcing(Rc<Worker>),
}

/// By the root context's id.
static MODES: VmLocal<RefCell<Vec<(u32, Mode)>>> = VmLocal(RefCell::new(Vec::new()));

#[inline(always)]
pub(super) fn mode(root: u32) -> Option<Mode> {
    MODES.borrow().iter().find(|(id, _)| *id == root).map(|(_, mode)| mode.clone())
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
