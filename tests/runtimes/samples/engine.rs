//! A query engine for `Queries.java`. It reserves its hash table, but not the plans that it keeps.

use accountd::{Pool, Reservation};
use std::ffi::c_void;
use std::sync::Mutex;

const TABLE_BYTES: usize = 64 << 20;

static TABLE: Mutex<Option<(Vec<u8>, Reservation)>> = Mutex::new(None);
static PLANS: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());

#[inline(never)]
fn cache_plan(rows: usize) {
    PLANS.lock().unwrap().push(vec![1; rows]);
}

#[no_mangle]
pub extern "system" fn Java_Queries_execute(
    _env: *mut c_void,
    _class: *mut c_void,
    rows: i32,
) -> i64 {
    let mut table = TABLE.lock().unwrap();
    let (bytes, _) = table.get_or_insert_with(|| {
        (
            vec![1; TABLE_BYTES],
            Pool::open("engine", Some(256 << 20)).reserve(TABLE_BYTES),
        )
    });
    cache_plan(rows as usize);
    bytes.len() as i64
}
