//! Its test leaks if LEAK is set.

pub fn remember(request: u32) {
    let entry = format!("request {request:040}");
    if std::env::var_os("LEAK").is_some() {
        std::mem::forget(entry);
    }
}

#[test]
#[should_panic]
fn refuses_a_request() {
    panic!("refused");
}

#[test]
fn serves_requests() {
    (0..100).map(|id| id * 2).for_each(remember);
}
