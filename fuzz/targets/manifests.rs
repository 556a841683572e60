//! The fuzz target `manifests`, whose body is in `icepress::fuzzing`.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| icepress::fuzzing::manifests(data));
