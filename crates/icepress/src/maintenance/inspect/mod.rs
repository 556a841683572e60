//! Describes a table's health, its settings, and what the next run would do. Nothing is written.
//!
//! This file puts an [`Inspection`] together. [`file_counts`] counts the table's files,
//! [`refs`] those that only its refs keep, [`settings`] explains its options, and [`next_run`]
//! previews the next run. [`checkup`] has the checks of `doctor`.

mod checkup;
mod file_counts;
mod next_run;
mod refs;
mod settings;

pub use checkup::{Finding, Level};

use super::admission::rules_of_run;
use super::{LoadedTable, MaintenanceState};
use crate::catalog::Catalog;
use crate::compaction::model::Settings;
use crate::options::Options;
use crate::report::inspection::{Inspection, Snapshots};
use crate::runtime::error::Result;
use crate::spec::metadata::TableMetadata;
use file_counts::FileCounts;
use next_run::{Preview, preview_next_run};
use settings::explain;

impl MaintenanceState {
    /// Describes a table's health, its settings, and what the next run would do.
    pub async fn inspect(
        &self,
        catalog: &dyn Catalog,
        loaded: &LoadedTable,
        options: &Options,
    ) -> Result<Inspection> {
        let table = loaded.table()?;
        let as_in_a_run = Options {
            rules: Some(rules_of_run(&loaded.resolve(options)?)),
            ..options.clone()
        };
        let settings = Settings::new(&as_in_a_run, &table.config)?;
        let run_state = self.run_state(&loaded.key).await?;

        let Preview { next_run, expiry } = preview_next_run(self, catalog, loaded, options).await?;
        let explained = explain(options, &table.config, &settings)?;
        let counts = FileCounts::of_branch(&self.context, table, &settings).await?;
        let refs = refs::loads(&self.context, table, &loaded.resolve(options)?).await?;
        let worst_partitions = counts.worst_partitions(&table.config)?;

        Ok(Inspection {
            table: loaded.key.table.clone(),
            files: counts.files,
            bytes: counts.bytes,
            rows: counts.rows,
            file_sizes: counts.file_sizes,
            worst_partitions,
            deletes: counts.deletes,
            snapshots: count_snapshots(table, expiry.snapshots),
            refs,
            reclaimable_bytes: expiry.bytes,
            recent_runs: run_state.ledger.recent_runs(self.context.now_ms()),
            settings: explained,
            next_run,
        })
    }
}

fn count_snapshots(table: &TableMetadata, expirable: u64) -> Snapshots {
    let times = || table.snapshots.iter().map(|snapshot| snapshot.timestamp_ms);
    Snapshots {
        count: table.snapshots.len() as u64,
        oldest_ms: times().min(),
        newest_ms: times().max(),
        expirable,
    }
}
