//! An allocator that counts. Resident memory would mostly show how the system's treats threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

static LIVE: AtomicUsize = AtomicUsize::new(0);

/// The system's allocator, with a count of the live bytes.
#[derive(Debug)]
pub struct Counting;

impl Counting {
    /// How many bytes are allocated now.
    pub fn live() -> usize {
        LIVE.load(SeqCst)
    }
}

#[expect(unsafe_code, reason = "it passes each call on to the system's allocator unchanged")]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), SeqCst);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), SeqCst);
        unsafe { System.dealloc(pointer, layout) }
    }
}
