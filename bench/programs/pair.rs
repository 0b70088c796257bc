//! pair OPERATIONS: the loop of `calls pair` in Rust, on a static jemalloc with 1,024 blocks live.
//!
//! `--cfg counter` wraps jemalloc in a plain thread-batched counter, and `--cfg adapter` in the
//! crate. It pauses before the timed part, and prints the time and what its setup could see.

use std::alloc::{alloc, dealloc, GlobalAlloc, Layout};
use std::os::raw::{c_char, c_int};
use std::ptr::null_mut;

const LIVE: usize = 1024;
const CLOCK_THREAD_CPUTIME_ID: c_int = 3;

extern "C" {
    fn _rjem_malloc(bytes: usize) -> *mut u8;
    fn _rjem_mallocx(bytes: usize, flags: c_int) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, bytes: usize, flags: c_int);
    fn _rjem_mallctl(
        name: *const c_char,
        old: *mut bool,
        old_bytes: &mut usize,
        new: *mut u8,
        new_bytes: usize,
    ) -> c_int;
    fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
}

/// It makes the calls that the tikv-jemallocator crate does.
struct Jemalloc;

fn flags(layout: Layout) -> c_int {
    match layout.align() <= 16 && layout.align() <= layout.size() {
        true => 0,
        false => layout.align().trailing_zeros() as c_int,
    }
}

unsafe impl GlobalAlloc for Jemalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match flags(layout) {
            0 => _rjem_malloc(layout.size()),
            flags => _rjem_mallocx(layout.size(), flags),
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _rjem_sdallocx(block, layout.size(), flags(layout));
    }
}

#[cfg(not(any(counter, adapter)))]
mod heap {
    #[global_allocator]
    static HEAP: super::Jemalloc = super::Jemalloc;

    pub fn balance() -> usize {
        0
    }
}

#[cfg(adapter)]
mod heap {
    pub use accountd::{balance, Accounted};

    #[global_allocator]
    static HEAP: Accounted<super::Jemalloc> = Accounted::new("jemalloc", super::Jemalloc);
}

#[cfg(counter)]
mod heap {
    use super::{GlobalAlloc, Jemalloc, Layout};
    use std::cell::Cell;
    use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

    const BATCH_BYTES: isize = 64 * 1024;

    static BALANCE: AtomicIsize = AtomicIsize::new(0);
    thread_local!(static DRIFT: Cell<isize> = const { Cell::new(0) });

    #[inline]
    fn count(bytes: isize) {
        DRIFT.with(|drift| {
            drift.set(drift.get() + bytes);
            if drift.get().abs() >= BATCH_BYTES {
                BALANCE.fetch_add(drift.take(), Relaxed);
            }
        });
    }

    struct Counted;

    unsafe impl GlobalAlloc for Counted {
        #[inline]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let block = Jemalloc.alloc(layout);
            if !block.is_null() {
                count(layout.size() as isize);
            }
            block
        }

        #[inline]
        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            count(-(layout.size() as isize));
            Jemalloc.dealloc(block, layout);
        }
    }

    #[global_allocator]
    static HEAP: Counted = Counted;

    pub fn balance() -> usize {
        BALANCE.load(Relaxed) as usize
    }
}

fn cpu_ns() -> f64 {
    let mut time = [0; 2];
    unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time[0] as f64 * 1e9 + time[1] as f64
}

fn is_profiled() -> bool {
    let mut active = false;
    let name = b"prof.active\0".as_ptr().cast();
    unsafe { _rjem_mallctl(name, &mut active, &mut 1, null_mut(), 0) };
    active
}

/// The generator and the sizes of bench.h.
fn next_size(seed: &mut u64) -> usize {
    *seed = seed
        .wrapping_mul(6364136223846793005)
        .wrapping_add(1442695040888963407);
    8 + (((*seed >> 48) * 505) >> 16) as usize
}

unsafe fn new_block(bytes: usize) -> (*mut u8, usize) {
    let block = alloc(Layout::from_size_align_unchecked(bytes, 8));
    assert!(!block.is_null());
    block.write_volatile(1);
    (block, bytes)
}

#[no_mangle]
#[inline(never)]
unsafe fn timed_pair(blocks: &mut [(*mut u8, usize); LIVE], operations: usize) {
    let mut seed = 2;
    for _ in 0..operations {
        let bytes = next_size(&mut seed);
        let block = &mut blocks[(seed >> 24) as usize % LIVE];
        dealloc(block.0, Layout::from_size_align_unchecked(block.1, 8));
        *block = new_block(bytes);
    }
}

fn main() {
    let operations = std::env::args().nth(1).and_then(|text| text.parse().ok());
    let operations = operations.expect("usage: pair OPERATIONS");
    let mut seed = 1;
    let mut blocks = [(); LIVE].map(|()| unsafe { new_block(next_size(&mut seed)) });

    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    let start_ns = cpu_ns();
    unsafe { timed_pair(&mut blocks, operations) };
    println!(
        r#"{{"ns": {}, "live_bytes": {}, "balance_bytes": {}, "profiled": {}}}"#,
        (cpu_ns() - start_ns) / operations as f64,
        blocks.iter().map(|block| block.1).sum::<usize>(),
        heap::balance(),
        is_profiled()
    );
}
