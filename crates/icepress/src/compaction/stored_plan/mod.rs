//! A plan in a folder, and the steps on it, which may each run in another process.
//!
//! - [`storage`] puts a plan in a folder, and opens it again.
//! - [`rewriting`] rewrites chunks, and publishes their results in the folder.
//! - [`committing`] commits those results.
//!
//! Two attempts may work on one chunk at once. Of the parts that they make from the same cursor,
//! the first to be published stands, and is never replaced.

mod committing;
mod rewriting;
mod storage;

use std::ops::Range;

pub use rewriting::Rewritten;
pub(crate) use rewriting::written_paths;

use super::model::{PlanFolder, PlanHeader};
use super::rewrite::Budget;
use crate::catalog::{Catalog, TableName};
use crate::context::Context;
use crate::report::Report;
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;
use crate::spec::metadata::TableMetadata;
use crate::spec::metadata::table_locations::TableLocations;

const CONCURRENT_STATE_FILES: usize = 32;

const MAX_BATCH_CHUNKS: usize = 25;
const MAX_BATCH_FILES: u64 = 2_000;
const MAX_BATCH_BYTES: u64 = 256 << 20;

/// A stored plan. Each of its steps can run twice, or twice at once.
pub struct StoredPlan {
    pub(crate) folder: PlanFolder,
    pub(crate) header: PlanHeader,
    /// What rewriting may use when the plan's options do not say.
    default_budget: Budget,
}

impl StoredPlan {
    fn new(folder: PlanFolder, header: PlanHeader) -> Self {
        Self {
            folder,
            header,
            default_budget: Budget::DEFAULT,
        }
    }

    /// Sets the memory that rewriting uses when the plan's options do not say.
    pub fn with_default_memory_budget(mut self, bytes: u64) -> Self {
        self.default_budget = Budget::new(bytes, self.default_budget.disk);
        self
    }

    /// Sets the room in the temporary folder that sorting uses when the plan's options do not say.
    pub fn with_default_disk_budget(mut self, bytes: u64) -> Self {
        self.default_budget.disk = bytes;
        self
    }

    /// The table that the plan is for.
    pub fn table(&self) -> &TableName {
        &self.header.table
    }

    /// The plan's id, which its snapshot's summary will carry.
    pub fn id(&self) -> &str {
        &self.header.id
    }

    /// What the plan is expected to do.
    pub fn report(&self) -> Report {
        self.header.planned_report()
    }

    /// How many chunks there are. They are numbered from zero.
    pub fn chunks(&self) -> usize {
        self.header.chunks.len()
    }

    /// All chunks, with small neighbours joined into ranges that are worth one invocation each.
    pub fn batches(&self) -> Vec<Range<usize>> {
        // Chunks of one partition were cut apart in order to run in parallel.
        let max_bytes = MAX_BATCH_BYTES.min(self.header.settings.max_chunk_size);

        let mut batches: Vec<Range<usize>> = Vec::new();
        let mut batch_files = 0;
        let mut batch_bytes = 0;
        for (number, chunk) in self.header.chunks.iter().enumerate() {
            batch_files += chunk.files;
            batch_bytes += chunk.bytes;
            if let Some(batch) = batches.last_mut()
                && batch.len() < MAX_BATCH_CHUNKS
                && batch_files <= MAX_BATCH_FILES
                && batch_bytes <= max_bytes
            {
                batch.end += 1;
            } else {
                batches.push(number..number + 1);
                batch_files = chunk.files;
                batch_bytes = chunk.bytes;
            }
        }
        batches
    }

    /// Fails unless this is a plan for `table`, that writes where and what that table does. Whoever
    /// can write to a plan's folder can edit it, so call this before rewriting with rights that
    /// they lack.
    pub async fn check(
        &self,
        context: &Context,
        catalog: &dyn Catalog,
        table: &TableName,
    ) -> Result<()> {
        let metadata = TableMetadata::load(context, catalog, table).await?;
        let Some(fault) = self.disagreement_with(table, &metadata.config) else {
            return Ok(());
        };
        Err(Error::refused(format!(
            "{} does not fit {table}, because {fault}: plan again",
            self.folder.header()
        )))
    }

    /// Why the plan does not fit the table with this name and config, if it does not.
    fn disagreement_with(&self, name: &TableName, actual: &TableConfig) -> Option<&'static str> {
        if self.header.table != *name {
            return Some("it is for another table");
        }

        let planned = &self.header.config;
        if let Some(fault) = actual.disagreement_with(planned) {
            return Some(fault);
        }
        if TableLocations::of(planned).folders() != TableLocations::of(actual).folders() {
            return Some("its locations are not the table's");
        }
        None
    }
}
