//! A static for state that every request uses. `thread_local!` reaches its value through a function of its own.
#![allow(unsafe_code, reason = "a VM has one thread")]

use std::ops::Deref;

pub(super) struct VmLocal<T>(pub(super) T);

// SAFETY: the module is built without threads, and Envoy gives each of its own a VM.
#[cfg(not(target_feature = "atomics"))]
unsafe impl<T> Sync for VmLocal<T> {}

impl<T> Deref for VmLocal<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
