//! puppet.c's `keep` and `drop`, over a static `_rjem_` jemalloc, as tikv-jemallocator
//! calls it. Its answers count every byte that Rust asked of the allocator.

use std::alloc::{GlobalAlloc, Layout};
use std::io::BufRead;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

extern "C" {
    fn _rjem_malloc(bytes: usize) -> *mut u8;
    fn _rjem_mallocx(bytes: usize, flags: i32) -> *mut u8;
    fn _rjem_rallocx(block: *mut u8, bytes: usize, flags: i32) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, bytes: usize, flags: i32);
}

static BALANCE: AtomicI64 = AtomicI64::new(0);
static ALLOCS: AtomicI64 = AtomicI64::new(0);
static FREES: AtomicI64 = AtomicI64::new(0);

struct Jemalloc;

fn flags(layout: Layout) -> i32 {
    if layout.align() > 8 {
        layout.align().trailing_zeros() as i32
    } else {
        0
    }
}

fn count(counter: &AtomicI64, bytes: i64) {
    counter.fetch_add(1, Relaxed);
    BALANCE.fetch_add(bytes, Relaxed);
}

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(&ALLOCS, layout.size() as i64);
        match flags(layout) {
            0 => _rjem_malloc(layout.size()),
            aligned => _rjem_mallocx(layout.size(), aligned),
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(&FREES, -(layout.size() as i64));
        _rjem_sdallocx(block, layout.size(), flags(layout))
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        count(&FREES, -(layout.size() as i64));
        count(&ALLOCS, bytes as i64);
        _rjem_rallocx(block, bytes, flags(layout))
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

#[repr(align(256))]
#[derive(Clone)]
struct Aligned {
    _byte: u8,
}

fn answer() {
    let [balance, allocs, frees] = [&BALANCE, &ALLOCS, &FREES].map(|figure| figure.load(Relaxed));
    println!("{balance} {allocs} {frees} 0");
}

fn main() {
    let mut kept: Vec<(String, Vec<Aligned>)> = Vec::new();
    let mut input = std::io::stdin().lock();
    let mut line = String::with_capacity(512);

    print!("");
    answer();
    while input.read_line(&mut line).unwrap() > 0 {
        let mut words = line.split_whitespace();
        let verb = words.next();
        let mut number = || words.next().unwrap().parse::<usize>().unwrap();

        match verb {
            Some("keep") => {
                let (blocks, bytes) = (number(), number());
                for _ in 0..blocks {
                    kept.push(("x".repeat(bytes), vec![Aligned { _byte: 1 }; 2]));
                }
            }
            Some("drop") => kept.clear(),
            _ => panic!("unknown command"),
        }
        line.clear();
        answer();
    }
}
