//! Named reservations, which accountd shows beside the balance.

use crate::shim::{self, Api, Name};
use std::os::raw::c_void;
use std::ptr;
use std::sync::Arc;

/// A `struct accountd_pool *`. It is null with no shim or no room, which every call accepts.
#[derive(Debug)]
struct Handle(*mut c_void);

// SAFETY: every call on a pool is safe from any thread.
unsafe impl Send for Handle {}
unsafe impl Sync for Handle {}

impl Handle {
    fn change(&self, call: fn(&Api) -> unsafe extern "C" fn(*mut c_void, usize), bytes: usize) {
        if let Some(api) = shim::api() {
            // SAFETY: the pool stays open for as long as this handle lives.
            unsafe { call(api)(self.0, bytes) }
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(api) = shim::api() {
            // SAFETY: this is the only handle, so the pool is closed once.
            unsafe { (api.pool_close)(self.0) }
        }
    }
}

/// A named pool. It closes when its last clone and its last reservation are dropped.
#[derive(Clone, Debug)]
pub struct Pool(Arc<Handle>);

impl Pool {
    /// Opens a pool (63 bytes of the name are kept). Passing the limit is reported, never enforced.
    pub fn open(name: &str, limit_bytes: Option<usize>) -> Self {
        // SAFETY: the name outlives the call, which copies it.
        let pool = shim::api().map_or(ptr::null_mut(), |api| unsafe {
            (api.pool_open)(Name::new(name).as_ptr(), limit_bytes.unwrap_or(0))
        });
        Self(Arc::new(Handle(pool)))
    }

    /// Reserves bytes until the guard is dropped.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        self.grow(bytes);
        Reservation {
            pool: self.clone(),
            bytes,
        }
    }

    /// Adds to the pool with no guard, to mirror a pool that the program keeps itself.
    pub fn grow(&self, bytes: usize) {
        self.0.change(|api| api.pool_grow, bytes);
    }

    /// Undoes [`grow`](Self::grow). Going below zero is reported, never enforced.
    pub fn shrink(&self, bytes: usize) {
        self.0.change(|api| api.pool_shrink, bytes);
    }
}

/// Bytes reserved in a [`Pool`], which go back when this is dropped, during a panic too.
#[derive(Debug)]
#[must_use = "the bytes go back to the pool as soon as this is dropped"]
pub struct Reservation {
    pool: Pool,
    bytes: usize,
}

impl Reservation {
    /// How much it holds now.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes it hold exactly this much.
    pub fn resize(&mut self, bytes: usize) {
        if bytes > self.bytes {
            self.pool.grow(bytes - self.bytes);
        } else {
            self.pool.shrink(self.bytes - bytes);
        }
        self.bytes = bytes;
    }

    /// Reserves more.
    pub fn grow(&mut self, bytes: usize) {
        self.resize(self.bytes.saturating_add(bytes));
    }

    /// Gives some back, but never more than it holds.
    pub fn shrink(&mut self, bytes: usize) {
        self.resize(self.bytes.saturating_sub(bytes));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
