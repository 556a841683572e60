//! The allocator, and its one setting.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, in milliseconds, which the crate does not name.
const PURGE_DELAY: c_int = 15;

#[expect(
    unsafe_code,
    reason = "it takes two integers, and ignores an option that it does not know"
)]
unsafe extern "C" {
    safe fn mi_option_set(option: c_int, value: c_long);
}

/// By default freed memory is kept for a second, in which a rewrite frees a whole row group.
pub fn return_memory_promptly() {
    if std::env::var_os("MIMALLOC_PURGE_DELAY").is_none() {
        mi_option_set(PURGE_DELAY, 100);
    }
}
