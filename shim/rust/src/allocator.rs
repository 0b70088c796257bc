//! The `GlobalAlloc` adapter.

use crate::shim::{self, Api, Name, Realloc};
use std::alloc::{GlobalAlloc, Layout, System};
use std::any::TypeId;
use std::mem::MaybeUninit;
use std::os::raw::c_uint;
use std::sync::atomic::{AtomicU32, Ordering};

const NOT_OPENED: c_uint = c_uint::MAX;

/// Counts `Layout::size()` of each block of another allocator, and changes no result.
///
/// A block that a preloaded shim already saw come from `malloc` is counted once.
#[derive(Debug)]
pub struct Accounted<A> {
    inner: A,
    name: &'static str,
    share: AtomicU32,
    through_malloc: bool,
}

impl<A> Accounted<A> {
    /// Wraps `inner`, whose share of the balance is shown under `name` (31 bytes are kept).
    pub const fn new(name: &'static str, inner: A) -> Self {
        Self {
            inner,
            name,
            share: AtomicU32::new(NOT_OPENED),
            through_malloc: false,
        }
    }

    /// Says that the inner allocator passes its calls to `malloc`, as [`System`] is known to.
    ///
    /// Without this the audit expects each such call twice. The balance is the same either way.
    pub const fn through_malloc(mut self) -> Self {
        self.through_malloc = true;
        self
    }

    /// The allocator that does the work.
    pub const fn inner(&self) -> &A {
        &self.inner
    }
}

impl<A: 'static> Accounted<A> {
    #[inline]
    fn share(&self, api: &Api) -> c_uint {
        // Relaxed: one name always gives one number, and nothing else is published through it.
        match self.share.load(Ordering::Relaxed) {
            NOT_OPENED => self.open_share(api),
            share => share,
        }
    }

    #[cold]
    fn open_share(&self, api: &Api) -> c_uint {
        // SAFETY: the name outlives the call, which copies it.
        let share = unsafe { (api.share_open)(Name::new(self.name).as_ptr()) };
        self.share.store(share, Ordering::Relaxed);
        share
    }

    #[inline]
    fn note_call(&self, api: &Api) {
        if !self.through_malloc && TypeId::of::<A>() != TypeId::of::<System>() {
            // SAFETY: the call has no preconditions.
            unsafe { (api.note_call)() }
        }
    }

    #[inline]
    fn allocate(&self, layout: Layout, real: impl FnOnce() -> *mut u8) -> *mut u8 {
        let api = match shim::api() {
            Some(api) => api,
            None => return real(),
        };
        self.note_call(api);
        let block = real();
        // SAFETY: the block is ours and has this size, or is null, which notes a failure.
        unsafe { (api.share_alloc)(self.share(api), block, layout.size()) };
        block
    }
}

// SAFETY: each call reaches the inner allocator once and unchanged, under the caller's own
// guarantees, and returns its result. The shim neither unwinds nor touches a block.
unsafe impl<A: GlobalAlloc + 'static> GlobalAlloc for Accounted<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.allocate(layout, || unsafe { self.inner.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.allocate(layout, || unsafe { self.inner.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // Before the real free, after which another thread may be given the address.
        if let Some(api) = shim::api() {
            unsafe { (api.share_free)(self.share(api), block) };
            self.note_call(api);
        }
        unsafe { self.inner.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let api = match shim::api() {
            Some(api) => api,
            None => return unsafe { self.inner.realloc(block, layout, new_size) },
        };
        let mut state = MaybeUninit::<Realloc>::uninit();
        unsafe {
            (api.realloc_begin)(state.as_mut_ptr(), self.share(api), block);
            self.note_call(api);
            let moved = self.inner.realloc(block, layout, new_size);
            (api.realloc_end)(state.as_mut_ptr(), moved, new_size);
            moved
        }
    }
}
