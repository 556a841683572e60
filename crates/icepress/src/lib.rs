//! Apache Iceberg table maintenance with no cluster.
//!
//! Open a [`Table`], and maintain it in this process. To spread a compaction over many processes,
//! see [`distributed`]. The crate `icepress-rest` adds REST catalogs, `icepress-postgres` adds
//! PostgreSQL, and `icepress-object-store` adds Google Cloud Storage and Azure. `icepress-aws` adds
//! all of those, as well as S3 and Glue.
//!
//! ```no_run
//! # async fn example() -> icepress::Result<()> {
//! use std::sync::Arc;
//! use icepress::{Context, LocalStore, Options, SqliteCatalog, Table};
//!
//! let context = Context::new(Arc::new(LocalStore::default()));
//! let catalog = SqliteCatalog::open("sqlite:////lake/catalog.db", None).await?;
//! let table = Table::open(context, Arc::new(catalog), "db.events").await?;
//! println!("{}", table.maintain(&Options::default()).await?.message);
//! # Ok(())
//! # }
//! ```

// The layers, from the bottom up. A module imports only those declared before it, and
// `tools/check-layers` holds it to that. docs/contributing.md says what each is for.
mod runtime;

mod store;

mod context;

mod catalog;

mod spec;

mod expr;

mod options;

mod report;

mod data;

mod transaction;

mod compaction;

mod cleanup;

mod lifecycle;

#[doc(hidden)]
pub mod maintenance;

mod api;

#[cfg(any(test, fuzzing))]
mod testing;

pub use api::{Table, create_demo_table, distributed};
pub use catalog::{Catalog, Neighbour, Properties, SqliteCatalog, Swap, TableEntry, TableName};
#[doc(hidden)]
pub use catalog::{CatalogKind, PostgresUri, SseType};
#[doc(hidden)]
pub use catalog::{SQL_COLUMNS, SqlCatalog, SqlDatabase, SqlRow};
pub use catalog::{StorageAccess, StorageOverrides, StorageSettings};
pub use context::{Ambient, Context, Progress};
pub use maintenance::Policy;
pub use options::{AgeOrOff, RowTtlFrom};
pub use options::{Engine, JobOrder, Method, OptionInfo, Options, OutputSpec, Rules, Strategy};
pub use report::{CleanupReport, CleanupReports, DeadFile, MaintenanceReport, Reason};
pub use report::{Failure, JobReport, Report, Skipped, Status};
pub use report::{inspection, steps};
pub use runtime::error::{Error, ErrorKind, Result};
pub use runtime::limits::MAX_WHOLE_FILE_BYTES;
#[doc(hidden)]
pub use store::{Cloud, ObjectLocation, S3Location};
pub use store::{Listed, LocalStore, OldVersion, Store, StoreRouter, Upload};
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub use testing::fuzzing;

// What the command line and the stack need besides. It is not a public API.
#[doc(hidden)]
pub use {
    api::{DemoAnswer, query_demo_table},
    cleanup::Cleanup,
    compaction::plan::DraftPlan,
    compaction::stored_plan::{Rewritten, StoredPlan},
    options::Mode,
    options::Operation,
    options::defaults::ENGINE_TIMEOUT as DEFAULT_ENGINE_TIMEOUT,
    report::UndoReport,
    runtime::units::format_size,
};

/// This library's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
