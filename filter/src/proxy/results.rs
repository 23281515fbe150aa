//! The memory that Envoy puts a host call's result in. It asks the module for that during the call.
#![allow(unsafe_code, reason = "memory that the host has written")]

use std::borrow::Cow;
use std::cell::Cell;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use super::vm_local::VmLocal;
use crate::engine::Scratch;

/// The status of a host call that has succeeded.
pub(super) const OK: u32 = 0;
const NO_SCRATCH: *mut Scratch = slice_from_raw_parts_mut(null_mut(), 0);

/// It is set only while [`receive_in`] makes its call, and is given out once.
static LENT: VmLocal<Cell<*mut Scratch>> = VmLocal(Cell::new(NO_SCRATCH));

/// `controller/build/exports.rs` exports this in the place of the SDK's.
#[unsafe(no_mangle)]
extern "C" fn postern_on_memory_allocate(size: usize) -> *mut u8 {
    let lent = LENT.replace(NO_SCRATCH);
    if size < lent.len() { lent.cast() } else { allocate(size) }
}

#[inline(never)]
fn allocate(size: usize) -> *mut u8 {
    Box::into_raw(Box::<[u8]>::new_uninit_slice(size)).cast()
}

/// Takes over the bytes that `call` has the host return.
#[inline(always)]
pub(super) fn receive(call: impl FnOnce(*mut *mut u8, *mut usize) -> u32) -> Option<Vec<u8>> {
    let (mut data, mut size) = (null_mut(), 0);
    (call(&raw mut data, &raw mut size) == OK).then(|| take_over(data, size))
}

/// As [`receive`], but bytes that fit in `scratch` are put there.
#[inline(always)]
pub(super) fn receive_in(
    scratch: &mut Scratch,
    call: impl FnOnce(*mut *mut u8, *mut usize) -> u32,
) -> Option<Cow<'_, [u8]>> {
    let (lent, mut data, mut size): (*mut Scratch, _, _) = (scratch, null_mut(), 0);
    LENT.set(lent);
    let status = call(&raw mut data, &raw mut size);
    LENT.set(NO_SCRATCH);
    if status != OK {
        return None;
    }
    if data == lent.cast() && size < lent.len() {
        // SAFETY: the host has written `size` bytes at the start of `scratch`.
        return Some(Cow::Borrowed(unsafe { std::slice::from_raw_parts(data, size) }));
    }
    Some(Cow::Owned(take_over(data, size)))
}

#[inline(always)]
fn take_over(data: *mut u8, size: usize) -> Vec<u8> {
    // SAFETY: the host got `data` from `allocate`, which allocates exactly `size` bytes as a `Vec` does.
    if data.is_null() { Vec::new() } else { unsafe { Vec::from_raw_parts(data, size, size) } }
}
