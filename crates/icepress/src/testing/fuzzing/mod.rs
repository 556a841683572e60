//! What the targets in `fuzz/` call: one function for each decoder, in a file of the same name.
//!
//! No target may panic, hang or run out of memory, whatever its input. An error is a right answer,
//! so most results are thrown away. Whatever decodes is also used, since a bad value does its harm
//! later.
//!
//! `fixtures` has the table that the targets work on. `seeds` has sound inputs for each target, and
//! the test that runs the targets on damaged copies of them.

#![allow(
    clippy::unwrap_used,
    reason = "a panic is how a target reports a fault"
)]

mod expressions;
mod fixtures;
mod manifests;
mod metadata;
mod pages;
mod policy;
#[cfg(test)]
mod seeds;
mod state;
mod vectors;

pub use expressions::expressions;
pub use manifests::manifests;
pub use metadata::metadata;
pub use pages::pages;
pub use policy::policy;
pub use state::state;
pub use vectors::vectors;
