//! Apache Iceberg table maintenance with no cluster.
//!
//! [`compact`] does a whole run in one process. To spread it over many, make a [`Draft`], store it
//! as a [`Plan`], have each process [rewrite](Plan::rewrite) some chunks, and [commit](Plan::commit).
//!
//! ```no_run
//! # async fn example() -> icepress::Result<()> {
//! use std::sync::Arc;
//! use icepress::{Context, LocalStore, Options, SqliteCatalog};
//!
//! let context = Context::new(Arc::new(LocalStore::default()));
//! let catalog = SqliteCatalog::open("sqlite:////lake/catalog.db", None).await?;
//! let report = icepress::compact(&context, &catalog, &"db.events".parse()?, &Options::default()).await?;
//! println!("{}", report.message);
//! # Ok(())
//! # }
//! ```

mod avro;
mod catalog;
mod commit;
mod context;
mod deletes;
mod demo;
mod error;
mod filter;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod lake;
mod limits;
mod manifest;
mod options;
mod order;
mod plan;
mod read;
mod report;
mod rewrite;
mod sabotage;
mod shuffle;
#[cfg(test)]
mod simulation;
mod sort;
mod sql;
mod state;
mod steps;
mod store;
mod table;
mod task;
mod units;
mod vacuum;
mod write;

pub use catalog::{Catalog, Neighbour, SqliteCatalog, Swap, TableName};
pub use context::{Ambient, Context, Progress};
pub use demo::create_demo_table;
pub use error::{Error, ErrorKind, Result};
pub use limits::MAX_WHOLE_FILE_BYTES;
pub use options::{Engine, JobOrder, Method, OptionInfo, Options, OutputSpec, Strategy};
pub use plan::Draft;
pub use report::{Failure, JobReport, Report, Skipped, Status};
pub use steps::{MAX_ROUNDS, Plan, Rewritten, compact};
pub use store::{Listed, LocalStore, Store, Upload};
pub use units::format_size;
pub use vacuum::{Cleanup, CleanupReport, DeadFile, Reason, Vacuumed};

/// This library's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
