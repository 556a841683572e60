//! The stores, catalogs and engines that this build of the command has.
//!
//! With the Cargo feature `aws`, which is on by default, it has all of them. Without it, it has
//! local disk and the SQLite catalog, and with the feature `rest` a REST catalog too. That build
//! compiles no AWS SDK. Both kinds of [`Backend`] have the same methods.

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
