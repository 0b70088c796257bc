//! Tells the linker where `libaccountd.a` is, for the `linked` feature.

fn main() {
    println!("cargo:rerun-if-env-changed=ACCOUNTD_LIB_DIR");
    if let Ok(folder) = std::env::var("ACCOUNTD_LIB_DIR") {
        println!("cargo:rustc-link-search=native={folder}");
    }
}
