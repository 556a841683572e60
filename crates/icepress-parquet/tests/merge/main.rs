//! Tests the page merge against the Arrow path: decode every input, filter, and encode with Arrow's
//! writer.
//!
//! - `rows` makes rows with columns of every kind, and `inputs` writes them in random ways.
//! - `support` merges files and reads them back.
//! - `properties` compares the two paths on random inputs.
//! - `cases` has single cases, mostly of inputs that must be refused.
//! - `splices` checks which pages are kept as they are stored.
//! - `memory` checks the ways of holding less, and of putting rows in another order.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod cases;
mod inputs;
mod memory;
mod properties;
mod rows;
mod splices;
mod support;
