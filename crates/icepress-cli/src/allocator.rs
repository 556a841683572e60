//! The binary's allocator, mimalloc, and the one setting of it that is changed.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The number of `mi_option_purge_delay`, which the crate does not name.
const PURGE_DELAY_OPTION: c_int = 15;

/// How long freed memory is kept before it goes back to the system.
const PURGE_DELAY_MS: c_long = 100;

#[expect(
    unsafe_code,
    reason = "it takes two integers, and ignores an option that it does not know"
)]
unsafe extern "C" {
    safe fn mi_option_set(option: c_int, value: c_long);
}

/// Shortens the time for which freed memory is kept, unless the user has set it. The default is a
/// second, in which a rewrite frees a whole row group.
pub fn return_memory_promptly() {
    if std::env::var_os("MIMALLOC_PURGE_DELAY").is_none() {
        mi_option_set(PURGE_DELAY_OPTION, PURGE_DELAY_MS);
    }
}
