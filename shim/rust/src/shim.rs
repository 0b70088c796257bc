//! The calls of `accountd.h`. Nothing here allocates through Rust's global allocator.

use std::os::raw::{c_char, c_int, c_uint, c_void};

/// `struct accountd_realloc`.
#[repr(C)]
pub struct Realloc([u64; 8]);

/// Gives `struct accountd_api`, and for the `linked` feature one that holds the archive's symbols.
macro_rules! calls {
    ($($field:ident = $symbol:ident($($name:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[repr(C)]
        pub struct Api {
            $(pub $field: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        #[cfg(feature = "linked")]
        #[link(name = "accountd", kind = "static", modifiers = "-bundle")]
        extern "C" {
            $(fn $symbol($($name: $type),*) $(-> $result)?;)*
        }

        #[cfg(feature = "linked")]
        #[inline]
        pub fn api() -> Option<&'static Api> {
            Some(&Api { $($field: $symbol,)* })
        }
    };
}

// In the order of `accountd_api_v1`.
calls! {
    balance = accountd_balance() -> usize;
    pool_open = accountd_pool_open(name: *const c_char, limit_bytes: usize) -> *mut c_void;
    pool_grow = accountd_pool_grow(pool: *mut c_void, bytes: usize);
    pool_shrink = accountd_pool_shrink(pool: *mut c_void, bytes: usize);
    pool_close = accountd_pool_close(pool: *mut c_void);
    mark = accountd_mark(label: *const c_char);
    share_open = accountd_share_open(name: *const c_char) -> c_uint;
    share_alloc = accountd_share_alloc(share: c_uint, block: *mut u8, bytes: usize);
    share_free = accountd_share_free(share: c_uint, block: *mut u8);
    realloc_begin = accountd_realloc_begin(state: *mut Realloc, share: c_uint, block: *mut u8);
    realloc_end = accountd_realloc_end(state: *mut Realloc, block: *mut u8, bytes: usize);
    note_call = accountd_note_call();
}

/// `struct accountd_thread`.
#[repr(C)]
pub struct Thread {
    pub calls: u64,
    opaque: u64,
    pub slot: *const *mut u8,
}

/// `struct accountd_light_api`.
#[repr(C)]
pub struct LightApi {
    share_measure: *const c_void,
    pub is_on: unsafe extern "C" fn() -> c_int,
    pub sized_alloc: unsafe extern "C" fn(c_uint, *mut u8, usize),
    pub sized_free: unsafe extern "C" fn(c_uint, *mut u8, usize),
    pub sized_realloc_begin: unsafe extern "C" fn(*mut Realloc, c_uint, *mut u8, usize),
    pub thread_open: unsafe extern "C" fn(c_uint, *mut *const u8) -> *mut Thread,
    pub thread_calls: unsafe extern "C" fn() -> *mut u64,
    pub api: &'static Api,
}

/// Looks the table up each time. There is none in a shim from before light mode.
#[cfg(feature = "linked")]
pub fn find_light_api() -> Option<&'static LightApi> {
    extern "C" {
        fn accountd_light_api() -> Option<&'static LightApi>;
    }
    // SAFETY: the call has no preconditions.
    unsafe { accountd_light_api() }
}

#[cfg(not(feature = "linked"))]
pub use preloaded::{api, find_light_api};

#[cfg(not(feature = "linked"))]
mod preloaded {
    use super::{c_char, c_void, Api, LightApi};
    use std::ptr;
    use std::sync::atomic::{AtomicPtr, Ordering};

    extern "C" {
        fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
        fn dlerror() -> *mut c_char;
    }

    const NOT_SOUGHT: *mut Api = usize::MAX as *mut Api;

    /// Null when there is no shim. Relaxed throughout: the loader wrote the table before any code
    /// ran, and threads that race to find it store the same address.
    static FOUND: AtomicPtr<Api> = AtomicPtr::new(NOT_SOUGHT);

    #[inline]
    pub fn api() -> Option<&'static Api> {
        let mut api = FOUND.load(Ordering::Relaxed);
        if api == NOT_SOUGHT {
            api = find();
        }
        // SAFETY: the table is constant, and a preloaded library is never unloaded.
        unsafe { api.as_ref() }
    }

    #[cold]
    fn find() -> *mut Api {
        let api = look_up(b"accountd_api_v1\0").cast::<Api>();
        FOUND.store(api, Ordering::Relaxed);
        api
    }

    /// Looks the table up each time. There is none in a shim from before light mode.
    pub fn find_light_api() -> Option<&'static LightApi> {
        // SAFETY: as in api().
        unsafe {
            look_up(b"accountd_light_api_v1\0")
                .cast::<LightApi>()
                .as_ref()
        }
    }

    fn look_up(symbol: &[u8]) -> *mut c_void {
        // SAFETY: the name ends in a NUL, and a null handle is RTLD_DEFAULT.
        let found = unsafe { dlsym(ptr::null_mut(), symbol.as_ptr().cast()) };
        if found.is_null() {
            // SAFETY: no preconditions. It keeps our failure from the program's next dlerror().
            unsafe { dlerror() };
        }
        found
    }
}

/// A C string on the stack: the text up to any NUL, cut between characters to fit 63 bytes.
pub struct Name([u8; 64]);

impl Name {
    pub fn new(text: &str) -> Self {
        let mut buffer = [0; 64];
        let mut length = text.len().min(buffer.len() - 1);
        while !text.is_char_boundary(length) {
            length -= 1;
        }
        buffer[..length].copy_from_slice(&text.as_bytes()[..length]);
        Self(buffer)
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}
