//! Links the library so that it is never unloaded.
//!
//! A JVM unloads a library when it collects its class loader, but our pool's threads outlive any
//! call.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
