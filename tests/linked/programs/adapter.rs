//! adapter SCENE: the crate over a real `_rjem_` jemalloc, and over `System` beside it.
//!
//! It prints "before" and waits for a line, plays the scene, prints JSON, and waits again.

use accountd::{Accounted, Pool};
use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::io::Read;
use std::os::raw::c_int;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::{panic, thread};

extern "C" {
    fn _rjem_mallocx(bytes: usize, flags: c_int) -> *mut u8;
    fn _rjem_rallocx(block: *mut u8, bytes: usize, flags: c_int) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, bytes: usize, flags: c_int);
}

const MALLOCX_ZERO: c_int = 0x40;
const TOO_MUCH: usize = isize::MAX as usize / 2;

/// jemalloc, with books of its own for the adapter's to be compared with.
struct Jemalloc {
    bytes: AtomicIsize,
    allocs: AtomicIsize,
    frees: AtomicIsize,
}

fn flags(layout: Layout) -> c_int {
    layout.align().trailing_zeros() as c_int
}

impl Jemalloc {
    fn gave(&self, block: *mut u8, bytes: usize) -> *mut u8 {
        if !block.is_null() {
            self.bytes.fetch_add(bytes as isize, Relaxed);
            self.allocs.fetch_add(1, Relaxed);
        }
        block
    }

    fn took(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes as isize, Relaxed);
        self.frees.fetch_add(1, Relaxed);
    }

    fn books(&self) -> [isize; 3] {
        [&self.bytes, &self.allocs, &self.frees].map(|count| count.load(Relaxed))
    }
}

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.gave(_rjem_mallocx(layout.size(), flags(layout)), layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = _rjem_mallocx(layout.size(), flags(layout) | MALLOCX_ZERO);
        self.gave(block, layout.size())
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.took(layout.size());
        _rjem_sdallocx(block, layout.size(), flags(layout));
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        let moved = _rjem_rallocx(block, bytes, flags(layout));
        if !moved.is_null() {
            self.took(layout.size());
        }
        self.gave(moved, bytes)
    }
}

#[global_allocator]
static HEAP: Accounted<Jemalloc> = Accounted::new(
    "jemalloc _rjem_",
    Jemalloc {
        bytes: AtomicIsize::new(0),
        allocs: AtomicIsize::new(0),
        frees: AtomicIsize::new(0),
    },
);

static SYSTEM: Accounted<System> = Accounted::new("system", System);

/// Maps built on four threads, and thinned on this one.
fn collections() {
    let workers: Vec<_> = (0..4)
        .map(|worker| {
            thread::spawn(move || {
                let mut map = BTreeMap::new();
                for number in 0..20_000 {
                    let text: &mut String = map.entry(number * 7919 % 1000).or_default();
                    text.push_str(&(number + worker).to_string());
                }
                map
            })
        })
        .collect();
    for worker in workers {
        let mut map = worker.join().unwrap();
        map.retain(|key, _| key % 3 == 0);
        std::mem::forget(map);
    }
    let mut zeroed = vec![0u8; 3 << 20];
    assert!(zeroed.try_reserve_exact(TOO_MUCH).is_err());
    assert!(Vec::<u8>::new().try_reserve_exact(TOO_MUCH).is_err());
    assert!(zeroed.iter().all(|byte| *byte == 0));
    zeroed.leak();
}

/// For each alignment: three allocations and two frees, which leave 5,000 bytes.
fn system() {
    for alignment in [8, 4096] {
        let layout = |bytes| Layout::from_size_align(bytes, alignment).unwrap();
        unsafe {
            SYSTEM.dealloc(SYSTEM.alloc_zeroed(layout(300)), layout(300));
            let block = SYSTEM.realloc(SYSTEM.alloc(layout(100)), layout(100), 5000);
            assert!(!block.is_null() && block as usize & (alignment - 1) == 0);
            assert!(SYSTEM.realloc(block, layout(5000), TOO_MUCH).is_null());
        }
    }
}

/// Leaves 1,500 bytes in a pool whose peak was 9,000.
fn pools() {
    let pool = Pool::open("sort", Some(4096));
    let mut kept = pool.reserve(1000);
    let unwinding = pool.clone();
    let outcome = thread::spawn(move || {
        let _reservation = unwinding.reserve(8000);
        panic::resume_unwind(Box::new(()));
    });
    assert!(outcome.join().is_err());
    drop(pool);
    kept.shrink(usize::MAX);
    kept.resize(2000);
    kept.grow(100);
    kept.shrink(600);
    assert_eq!(kept.bytes(), 1500);
    std::mem::forget(kept);
    std::mem::forget(Pool::open(&"é".repeat(100), None));
    accountd::mark("pools");
}

fn pause_for_line(input: &mut impl Read) {
    let _at_end = input.read_exact(&mut [0]);
}

fn main() {
    let scene = match std::env::args().nth(1).as_deref() {
        Some("collections") => collections,
        Some("system") => system,
        Some("pools") => pools,
        Some("idle") => || (),
        other => panic!("{other:?} is not a scene"),
    };
    let mut input = std::io::stdin();
    println!("before");
    pause_for_line(&mut input);

    scene();
    let [bytes, allocs, frees] = HEAP.inner().books();
    let (active, balance) = (accountd::is_active(), accountd::balance());
    print!(r#"{{"bundled_bytes": {bytes}, "allocs": {allocs}, "frees": {frees}, "#);
    println!(r#""active": {active}, "balance": {balance}}}"#);
    pause_for_line(&mut input);
}
