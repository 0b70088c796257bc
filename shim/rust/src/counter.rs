//! Light mode's fast path: counts a block in the thread's slot, with no call into the shim.
//!
//! `struct accountd_thread` in `accountd.h` gives the rules that this follows.

use crate::shim::{LightApi, Thread};
use std::cell::Cell;
use std::os::raw::c_uint;
use std::ptr;
use std::sync::atomic::{AtomicU64, AtomicU8, Ordering};

const IN_FLOW: usize = 0x20420;
const OUT_FLOW: usize = 0x20430;
const FLOW_CALL: u64 = 1 << 30;
const FILTER_SHIFT: u32 = 12;
const FILTER_BYTES: usize = 1 << 22;

/// What one thread knows of the shim.
#[derive(Clone, Copy)]
struct Local {
    /// Of the one adapter that may count here. The other fields are set once it is not 0.
    key: u32,
    thread: *mut Thread,
    filter: *const u8,
}

thread_local! {
    // With a constant value and no destructor, it never allocates and outlasts the thread's teardown.
    static LOCAL: Cell<Local> = const {
        Cell::new(Local { key: 0, thread: ptr::null_mut(), filter: ptr::null() })
    };
    static CALLS: Cell<*mut u64> = const { Cell::new(ptr::null_mut()) };
}

/// Lets this thread count its calls for the audit in its own code, in either mode.
pub fn open_calls(api: &LightApi) {
    // SAFETY: the call has no preconditions.
    CALLS.with(|calls| calls.set(unsafe { (api.thread_calls)() }));
}

/// False if the shim must count the call instead.
#[inline(always)]
pub fn note_call() -> bool {
    let calls = CALLS.with(Cell::get);
    if !calls.is_null() {
        // SAFETY: it is this thread's own, and lives as long.
        unsafe { *calls += 1 }
    }
    !calls.is_null()
}

/// The counter of the thread that found it.
#[derive(Clone, Copy)]
pub struct Counter(*mut Thread);

impl Counter {
    /// The counter that `open` made under this key, which is not 0.
    #[inline(always)]
    pub fn find(key: u32) -> Option<Self> {
        let local = LOCAL.with(Cell::get);
        (local.key == key).then_some(Self(local.thread))
    }

    /// Gives this thread a counter, if the shim has one for the share.
    pub fn open(api: &LightApi, key: u32, share: c_uint) {
        let mut filter = ptr::null();
        // SAFETY: the pointer outlives the call.
        let thread = unsafe { (api.thread_open)(share, &mut filter) };
        if !thread.is_null() {
            LOCAL.with(|local| {
                local.set(Local {
                    key,
                    thread,
                    filter,
                })
            });
        }
    }

    #[inline(always)]
    pub fn note_call(self) {
        // SAFETY: it is this thread's own, and lives as long.
        unsafe { (*self.0).calls += 1 }
    }

    /// False if the shim must count the block instead.
    #[inline(always)]
    pub fn count_alloc(self, block: *mut u8, bytes: usize) -> bool {
        !block.is_null() && self.count(0, IN_FLOW, bytes)
    }

    /// Likewise.
    #[inline(always)]
    pub fn count_free(self, block: *mut u8, bytes: usize) -> bool {
        let index = (block as usize >> FILTER_SHIFT) % FILTER_BYTES;
        // SAFETY: the filter has that many bytes, and is never unmapped.
        let cell = unsafe { &*LOCAL.with(Cell::get).filter.add(index).cast::<AtomicU8>() };
        // Relaxed: a block reaches the thread that frees it through the program's own synchronisation.
        cell.load(Ordering::Relaxed) == 0 && self.count(1, OUT_FLOW, bytes)
    }

    #[inline(always)]
    fn count(self, budget: usize, flow: usize, bytes: usize) -> bool {
        // SAFETY: a slot that the shim names stays mapped, and only this thread writes it.
        unsafe {
            let slot = *(*self.0).slot;
            if slot.is_null() {
                return false;
            }
            let budget = slot.cast::<i64>().add(budget);
            if *budget <= bytes as i64 {
                return false;
            }
            *budget -= bytes as i64;
            // Relaxed: readers only add the slots up. A size within a budget is below FLOW_CALL, and
            // with `|` the load and the store compile to one instruction.
            let flow = &*slot.add(flow).cast::<AtomicU64>();
            let sum = flow
                .load(Ordering::Relaxed)
                .wrapping_add(bytes as u64 | FLOW_CALL);
            flow.store(sum, Ordering::Relaxed);
        }
        true
    }
}
