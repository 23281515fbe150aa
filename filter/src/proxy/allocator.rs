//! The module's heap, with lists of freed small blocks in front of it.
//!
//! A request frees what it has allocated, and the next wants the same sizes. Taking the block that was freed last runs
//! little code, and gives memory that the processor still has in its cache.
#![allow(unsafe_code, reason = "an allocator")]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;

use talc::wasm::{WasmDynamicTalc, new_wasm_dynamic_allocator};

use super::vm_local::VmLocal;

/// A small block's size is a multiple of this.
const STEP_BYTES: usize = 16;
const ALIGNMENT: usize = 8;
const CLASSES: usize = 128;
/// What each list may hold, which is half a MiB for all of them.
const LIST_BYTES: usize = 4096;

/// Each block starts with a pointer to the next.
struct FreeList {
    first: Cell<*mut u8>,
    bytes: Cell<usize>,
}

struct Allocator(VmLocal<[FreeList; CLASSES]>);

/// Made for Wasm, where code size counts.
static HEAP: WasmDynamicTalc = new_wasm_dynamic_allocator();

#[global_allocator]
static ALLOCATOR: Allocator =
    Allocator(VmLocal([const { FreeList { first: Cell::new(null_mut()), bytes: Cell::new(0) } }; CLASSES]));

impl Allocator {
    /// The list for `layout` and the layout of its blocks, if it is small.
    #[inline(always)]
    fn class(&self, layout: Layout) -> Option<(&FreeList, Layout)> {
        let steps = layout.size().div_ceil(STEP_BYTES);
        let list = self.0.get(steps.wrapping_sub(1)).filter(|_| layout.align() <= ALIGNMENT)?;
        Some((list, Layout::from_size_align(steps * STEP_BYTES, ALIGNMENT).ok()?))
    }
}

// SAFETY: every block comes from the heap with its class's layout, and is either in use, in its list, or back there.
// It is large enough and aligned for the pointer that it holds while it is in the list.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.class(layout) {
            Some((list, block)) if !list.first.get().is_null() => {
                list.bytes.update(|bytes| bytes - block.size());
                list.first.replace(unsafe { list.first.get().cast::<*mut u8>().read() })
            }
            class => unsafe { HEAP.alloc(class.map_or(layout, |(_, block)| block)) },
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        match self.class(layout) {
            Some((list, block)) if list.bytes.get() + block.size() <= LIST_BYTES => {
                list.bytes.update(|bytes| bytes + block.size());
                unsafe { pointer.cast::<*mut u8>().write(list.first.replace(pointer)) };
            }
            class => unsafe { HEAP.dealloc(pointer, class.map_or(layout, |(_, block)| block)) },
        }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            if self.class(layout).is_none() && self.class(wanted).is_none() {
                return HEAP.realloc(pointer, layout, size);
            }
            let moved = self.alloc(wanted);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(pointer, layout.size().min(size));
                self.dealloc(pointer, layout);
            }
            moved
        }
    }
}
