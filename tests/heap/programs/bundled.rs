//! Holds a map of strings in a static, `_rjem_`-prefixed jemalloc, prints what that says is in use,
//! and waits for its input to end.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::HashMap;
use std::io::Read;
use std::ptr::null_mut;

extern "C" {
    fn _rjem_mallocx(bytes: usize, flags: i32) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, bytes: usize, flags: i32);
    fn _rjem_mallctl(
        name: *const u8,
        old: *mut usize,
        old_bytes: *mut usize,
        new: *mut usize,
        new_bytes: usize,
    ) -> i32;
}

struct Jemalloc;

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        _rjem_mallocx(layout.size(), layout.align().trailing_zeros() as i32)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _rjem_sdallocx(block, layout.size(), layout.align().trailing_zeros() as i32)
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

fn allocated_bytes() -> usize {
    let (mut epoch, mut bytes, mut size) = (1, 0, 8);
    let name = b"stats.allocated\0".as_ptr();
    unsafe {
        _rjem_mallctl(b"epoch\0".as_ptr(), null_mut(), null_mut(), &mut epoch, 8);
        _rjem_mallctl(name, &mut bytes, &mut size, null_mut(), 0);
    }
    bytes
}

fn main() {
    let map: HashMap<usize, String> = (0..100_000).map(|n| (n, "x".repeat(n % 500))).collect();
    println!("0 {}", allocated_bytes());
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    drop(map);
}
