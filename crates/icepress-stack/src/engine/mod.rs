//! Runs a statement on Athena or EMR.
//!
//! - [`EngineJob`] is the serialisable state of one statement. Each of its steps makes about one
//!   request, and the caller does the waiting.
//! - [`Engines`] holds the clients and settings that jobs need.
//! - `service` is the trait through which a job starts, polls and stops its statement. `athena`,
//!   `emr_ec2` and `emr_eks` implement it, and `emr` holds what the last two share.
//!
//! A step can be repeated: from the same state it sends the same token, and so never starts the
//! statement a second time.

mod athena;
mod emr;
mod emr_ec2;
mod emr_eks;
mod environment;
mod job;
mod outcome;
mod service;

pub use environment::Engines;
pub use job::EngineJob;
pub use outcome::{JobError, Step};
