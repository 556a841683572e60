//! The fuzz target `metadata`, whose body is in `icepress::fuzzing`.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| icepress::fuzzing::metadata(data));
