//! Asks Linux for huge pages under large arrays, as NumPy does. With small pages, faults take up to
//! half the time of a large fit.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 1 << 21;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        let skipped = block.addr().wrapping_neg() % HUGE_PAGE;
        // SAFETY: the range lies within the block, and the advice does not change its contents.
        unsafe { libc::madvise(block.add(skipped).cast(), size - skipped, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every block is the system allocator's.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are those that the system allocator asks for.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are those that the system allocator asks for.
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's guarantees are those that the system allocator asks for.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's guarantees are those that the system allocator asks for.
        unsafe { System.dealloc(block, layout) }
    }
}
