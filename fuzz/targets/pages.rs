//! The fuzz target `pages`, whose body is in `icepress::fuzzing`.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| icepress::fuzzing::pages(data));
