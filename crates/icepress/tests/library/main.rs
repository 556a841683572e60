//! The public API, on local disk. Tests against other engines are in the repository's `tests/`.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod commits;
mod deadlines;
mod demo;
mod local_store;
mod maintain;
