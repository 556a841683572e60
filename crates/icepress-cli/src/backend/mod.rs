//! The stores, catalogs and engines that this build of the command has.
//!
//! Each is a Cargo feature, and all are on by default. With none, the command has local disk and
//! the SQLite catalog. A build without `aws` compiles no AWS SDK, and so has a [`Backend`] of its
//! own, with the same methods.

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "aws")]
mod engines;
#[cfg(not(feature = "aws"))]
mod local;

#[cfg(feature = "aws")]
pub use aws::Backend;
#[cfg(not(feature = "aws"))]
pub use local::Backend;

/// Whether a command waits for the job that it starts on another engine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    UntilDone,
    UntilStarted,
}
