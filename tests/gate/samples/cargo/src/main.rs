//! Its tests have the library's name, and hold far more.

fn main() {}

#[test]
fn loads_catalogue() {
    std::mem::forget(vec![1_u8; 1 << 20]);
}
