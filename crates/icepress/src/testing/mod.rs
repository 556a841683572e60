//! What only tests and the fuzzer compile.
//!
//! - [`simulation`] runs the real code against a store and a catalog that fail, and
//!   [`planted_bugs`] shows that it would notice a fault.
//! - [`fuzzing`] feeds damaged input to every decoder.
//! - [`samples`] makes small tables for unit tests.

pub mod fuzzing;
#[cfg(test)]
pub(crate) mod planted_bugs;
#[cfg(test)]
pub(crate) mod samples;
#[cfg(test)]
pub(crate) mod simulation;
