//! The `GlobalAlloc` adapter.

use crate::counter::{self, Counter};
use crate::shim::{self, Api, LightApi, Name, Realloc};
use std::alloc::{GlobalAlloc, Layout, System};
use std::any::TypeId;
use std::mem::MaybeUninit;
use std::os::raw::c_uint;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

// An adapter's state is its share, which is never 0; that plus `LIGHT`; or one of the other two.
const LIGHT: u32 = 1 << 8;
const NO_SHIM: u32 = u32::MAX - 1;
const NOT_OPENED: u32 = u32::MAX;

/// The shim's tables. Each is set before any adapter's state says that it is in use.
static API: AtomicPtr<Api> = AtomicPtr::new(ptr::null_mut());
static LIGHT_API: AtomicPtr<LightApi> = AtomicPtr::new(ptr::null_mut());

/// Counts `Layout::size()` of each block of another allocator, and changes no result.
///
/// A block that a preloaded shim already saw come from `malloc` is counted once.
#[derive(Debug)]
pub struct Accounted<A> {
    inner: A,
    name: &'static str,
    state: AtomicU32,
    through_malloc: bool,
}

impl<A> Accounted<A> {
    /// Wraps `inner`, whose share of the balance is shown under `name` (31 bytes are kept).
    pub const fn new(name: &'static str, inner: A) -> Self {
        Self {
            inner,
            name,
            state: AtomicU32::new(NOT_OPENED),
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

/// Only for an adapter whose state holds a share.
#[inline]
fn api() -> &'static Api {
    // SAFETY: the table is constant, and the state was acquired after it was stored.
    unsafe { &*API.load(Ordering::Relaxed) }
}

/// Only for an adapter whose state holds a share and `LIGHT`.
#[inline]
fn light_api() -> &'static LightApi {
    // SAFETY: as in api().
    unsafe { &*LIGHT_API.load(Ordering::Relaxed) }
}

/// For a thread's first call, and for every call to a shim from before light mode.
#[cold]
fn note_call_by_shim() {
    // SAFETY: as in api(), and neither call has preconditions.
    unsafe {
        if let Some(light) = LIGHT_API.load(Ordering::Relaxed).as_ref() {
            counter::open_calls(light);
        }
        (api().note_call)()
    }
}

impl<A: GlobalAlloc + 'static> Accounted<A> {
    #[inline(always)]
    fn state(&self) -> u32 {
        self.state.load(Ordering::Acquire)
    }

    /// Threads that race here find the same tables, and one name always gives one share.
    #[cold]
    fn open(&self) -> u32 {
        let mut state = NO_SHIM;
        if let Some(api) = shim::api() {
            let light = shim::find_light_api();
            // The shim's own table saves the step through libaccountd.a's functions.
            let api = light.map_or(api, |light| light.api);
            API.store(api as *const Api as *mut Api, Ordering::Relaxed);
            // SAFETY: the name outlives the call, which copies it.
            state = unsafe { (api.share_open)(Name::new(self.name).as_ptr()) };
            if let Some(light) = light {
                LIGHT_API.store(light as *const LightApi as *mut LightApi, Ordering::Relaxed);
                // SAFETY: the call has no preconditions.
                if unsafe { (light.is_on)() } != 0 {
                    state += LIGHT;
                }
            }
        }
        self.state.store(state, Ordering::Release);
        state
    }

    #[inline(always)]
    fn counts_calls(&self) -> bool {
        TypeId::of::<A>() != TypeId::of::<System>() && !self.through_malloc
    }

    #[inline]
    fn note_call(&self) {
        if self.counts_calls() && !counter::note_call() {
            note_call_by_shim();
        }
    }

    #[inline(always)]
    fn note_call_in(&self, counter: Counter) {
        if self.counts_calls() {
            counter.note_call();
        }
    }

    /// For a call that the thread has no counter for: says how to report it.
    #[inline(always)]
    fn route(&self, mut state: u32) -> Route {
        if state < LIGHT {
            return Route::Exact(state);
        }
        if state == NOT_OPENED {
            state = self.open();
        }
        match state {
            NO_SHIM => Route::Nowhere,
            share if share < LIGHT => Route::Exact(share),
            _ => Route::Light(state - LIGHT),
        }
    }

    #[inline(always)]
    unsafe fn real_alloc<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        match ZEROED {
            true => unsafe { self.inner.alloc_zeroed(layout) },
            false => unsafe { self.inner.alloc(layout) },
        }
    }

    #[inline(always)]
    unsafe fn allocate<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        let state = self.state();
        let counter = match Counter::find(state) {
            Some(counter) => counter,
            None if state < LIGHT => {
                return unsafe { self.allocate_exactly::<ZEROED>(layout, state) }
            }
            None => return unsafe { self.allocate_by_shim::<ZEROED>(layout, state) },
        };
        self.note_call_in(counter);
        let block = unsafe { self.real_alloc::<ZEROED>(layout) };
        match counter.count_alloc(block, layout.size()) {
            true => block,
            false => self.report_alloc(block, layout.size()),
        }
    }

    #[cold]
    #[inline(never)]
    fn report_alloc(&self, block: *mut u8, bytes: usize) -> *mut u8 {
        // SAFETY: the block is ours and has this size, or is null, which notes a failure.
        unsafe { (light_api().sized_alloc)(self.state() - LIGHT, block, bytes) };
        block
    }

    #[cold]
    #[inline(never)]
    unsafe fn report_and_free(&self, block: *mut u8, layout: Layout) {
        unsafe {
            (light_api().sized_free)(self.state() - LIGHT, block, layout.size());
            self.note_call();
            self.inner.dealloc(block, layout);
        }
    }

    #[inline(never)]
    unsafe fn allocate_exactly<const ZEROED: bool>(&self, layout: Layout, share: u32) -> *mut u8 {
        self.note_call();
        let block = unsafe { self.real_alloc::<ZEROED>(layout) };
        unsafe { (api().share_alloc)(share, block, layout.size()) };
        block
    }

    #[inline(never)]
    unsafe fn dealloc_exactly(&self, block: *mut u8, layout: Layout, share: u32) {
        unsafe { (api().share_free)(share, block) };
        self.note_call();
        unsafe { self.inner.dealloc(block, layout) }
    }

    #[inline(never)]
    unsafe fn allocate_by_shim<const ZEROED: bool>(&self, layout: Layout, state: u32) -> *mut u8 {
        match self.route(state) {
            Route::Nowhere => unsafe { self.real_alloc::<ZEROED>(layout) },
            Route::Exact(share) => unsafe { self.allocate_exactly::<ZEROED>(layout, share) },
            Route::Light(share) => {
                Counter::open(light_api(), share + LIGHT, share);
                self.note_call();
                self.report_alloc(unsafe { self.real_alloc::<ZEROED>(layout) }, layout.size())
            }
        }
    }

    #[inline(never)]
    unsafe fn dealloc_by_shim(&self, block: *mut u8, layout: Layout, state: u32) {
        match self.route(state) {
            Route::Nowhere => unsafe { self.inner.dealloc(block, layout) },
            Route::Exact(share) => unsafe { self.dealloc_exactly(block, layout, share) },
            Route::Light(share) => {
                Counter::open(light_api(), share + LIGHT, share);
                unsafe { self.report_and_free(block, layout) }
            }
        }
    }
}

enum Route {
    Nowhere,
    Exact(c_uint),
    Light(c_uint),
}

// SAFETY: each call reaches the inner allocator once and unchanged, under the caller's own
// guarantees, and returns its result. The shim neither unwinds nor touches a block.
unsafe impl<A: GlobalAlloc + 'static> GlobalAlloc for Accounted<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { self.allocate::<false>(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { self.allocate::<true>(layout) }
    }

    /// The block is counted before the real free, after which another thread may get the address.
    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let state = self.state();
        match Counter::find(state) {
            Some(counter) if counter.count_free(block, layout.size()) => {
                self.note_call_in(counter);
                unsafe { self.inner.dealloc(block, layout) }
            }
            Some(_) => unsafe { self.report_and_free(block, layout) },
            None if state < LIGHT => unsafe { self.dealloc_exactly(block, layout, state) },
            None => unsafe { self.dealloc_by_shim(block, layout, state) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let mut state = MaybeUninit::<Realloc>::uninit();
        let state = state.as_mut_ptr();
        unsafe {
            match self.route(self.state()) {
                Route::Nowhere => return self.inner.realloc(block, layout, new_size),
                Route::Exact(share) => (api().realloc_begin)(state, share, block),
                Route::Light(share) => {
                    (light_api().sized_realloc_begin)(state, share, block, layout.size())
                }
            }
            self.note_call();
            let moved = self.inner.realloc(block, layout, new_size);
            (api().realloc_end)(state, moved, new_size);
            moved
        }
    }
}
