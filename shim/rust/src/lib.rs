//! Counts a Rust program's allocations and reservations for accountd.
//!
//! By default the crate reports to a preloaded shim, and does nothing when there is none. With the
//! `linked` feature the shim is part of the program, and nothing needs preloading.
//!
//! ```
//! use accountd::{Accounted, Pool};
//! use std::alloc::System;
//!
//! #[global_allocator]
//! static HEAP: Accounted<System> = Accounted::new("rust", System);
//!
//! let pool = Pool::open("sort", Some(64 << 20));
//! let mut reservation = pool.reserve(1 << 20);
//! let mut rows = vec![0u8; 1 << 20];
//!
//! reservation.grow(1 << 20);
//! rows.resize(2 << 20, 0);
//! assert_eq!(reservation.bytes(), rows.len());
//!
//! accountd::mark("sorted");
//! println!("{} bytes are live", accountd::balance());
//! ```

#![warn(missing_docs, unsafe_op_in_unsafe_fn)]

mod allocator;
mod counter;
mod pool;
mod shim;

pub use allocator::Accounted;
pub use pool::{Pool, Reservation};

/// Whether a shim is linked or preloaded. Without one, nothing is counted.
pub fn is_active() -> bool {
    shim::api().is_some()
}

/// Requested bytes outstanding, to within 64 KiB for each thread; 0 with no shim.
///
/// In light mode, what was not allocated through an [`Accounted`] is in it as an estimate.
pub fn balance() -> usize {
    // SAFETY: the call has no preconditions.
    shim::api().map_or(0, |api| unsafe { (api.balance)() })
}

/// Says that one iteration ended.
pub fn mark(label: &str) {
    if let Some(api) = shim::api() {
        // SAFETY: the name outlives the call, which copies it.
        unsafe { (api.mark)(shim::Name::new(label).as_ptr()) }
    }
}
