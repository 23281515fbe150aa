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

struct Roots {
    /// Nearly every request belongs to the root that was set last, so that is not in the list.
    latest: Option<(u32, Mode)>,
    earlier: Vec<(u32, Mode)>,
}

static ROOTS: VmLocal<RefCell<Roots>> = VmLocal(RefCell::new(Roots { latest: None, earlier: Vec::new() }));

impl Roots {
    #[inline(always)]
    fn mode(&self, root: u32) -> Option<&Mode> {
        match &self.latest {
            Some((id, mode)) if *id == root => Some(mode),
            _ if self.earlier.is_empty() => None,
            _ => self.earlier_mode(root),
        }
    }

    #[inline(never)]
    fn earlier_mode(&self, root: u32) -> Option<&Mode> {
        self.earlier.iter().find(|(id, _)| *id == root).map(|(_, mode)| mode)
    }
}

/// The root's worker, if it has a config. Every request asks for this.
#[inline(always)]
pub(super) fn worker(root: u32) -> Option<Rc<Worker>> {
    if let Mode::Enforcing(worker) = ROOTS.borrow().mode(root)? { Some(worker.clone()) } else { None }
}

#[inline(always)]
pub(super) fn has(root: u32) -> bool {
    ROOTS.borrow().mode(root).is_some()
}

pub(super) fn is_open(root: u32) -> bool {
    matches!(ROOTS.borrow().mode(root), Some(Mode::Open))
}

pub(super) fn set_mode(root: u32, mode: Mode) {
    remove(root);
    let Roots { latest, earlier } = &mut *ROOTS.borrow_mut();
    earlier.extend(latest.replace((root, mode)));
}

pub(super) fn remove(root: u32) {
    let removed: Vec<_> = {
        let Roots { latest, earlier } = &mut *ROOTS.borrow_mut();
        earlier.extract_if(.., |(id, _)| *id == root).chain(latest.take_if(|(id, _)| *id == root)).collect()
    };
    // A worker makes host calls when it is dropped, so the roots must not be borrowed then.
    drop(removed);
}
