//! The step that counts each column's distinct values, for query planners.
//!
//! The counts are theta sketches in a Puffin file, as Spark and Trino write them.
//!
//! 1. [`basis`] finds our own earlier sketches, and decides whether they still serve.
//! 2. [`measure`] reads the files that they do not cover, and [`sketch`] hashes each file's values.
//! 3. [`publish`] writes the file, with other writers' blobs, and gives it to the snapshot.

mod basis;
mod measure;
mod publish;
mod sketch;

use async_trait::async_trait;
use iceberg::spec::Type;

use crate::cleanup::{CleanupStep, Ended, Scope, Work};
use crate::options::{Options, defaults};
use crate::report::steps::DistinctCounts;
use crate::runtime::error::{Error, Result};
use crate::spec::column::Column;
use crate::spec::schema::top_level_field;
use basis::Basis;
use measure::Measurement;

/// Counts distinct values.
pub(crate) struct Statistics;

#[async_trait]
impl CleanupStep for Statistics {
    fn name(&self) -> &'static str {
        "statistics"
    }

    fn title(&self) -> &'static str {
        "Counting distinct values"
    }

    fn is_switched_on(&self, options: &Options) -> bool {
        options.statistics.unwrap_or(defaults::STATISTICS)
    }

    fn deletes_files(&self) -> bool {
        false
    }

    fn fails_alone(&self) -> bool {
        true
    }

    fn idle_message(&self) -> &'static str {
        "The statistics are up to date."
    }

    async fn run(&self, work: &mut Work<'_>, scope: Scope) -> Result<Ended> {
        let columns = columns_to_count(work)?;
        let Some(head) = work.head()?.filter(|_| !columns.is_empty()) else {
            return Ok(Ended::Idle("The table has nothing to count.".to_owned()));
        };

        let progress = measure::interrupted(work, &head).await?;
        let earlier_id = progress.as_ref().map(|it| it.snapshot_id);
        let earlier = earlier_id.and_then(|id| work.table.snapshot(id));
        let snapshot = earlier.cloned().unwrap_or(head);

        let Some(basis) = Basis::find(work, &snapshot, &columns).await? else {
            if progress.is_none() {
                return Ok(Ended::Finished);
            }
            // That pass was published, and its process ended before it could say so.
            measure::remove_checkpoint(work).await?;
            return self.run(work, scope).await;
        };
        let mut measurement = Measurement::start(work, snapshot, columns, basis, progress).await?;
        let mut counts = DistinctCounts {
            snapshot_id: measurement.snapshot.snapshot_id.to_string(),
            is_incremental: measurement.basis.is_extended(),
            files_read: measurement.files.len() as u64,
            bytes_read: measurement.files.iter().map(|it| it.file.bytes()).sum(),
            ..DistinctCounts::default()
        };

        if !work.is_dry_run() {
            if !measurement.read_files(work).await? {
                return Ok(Ended::Interrupted);
            }
            if let Some(ended) = publish::commit(work, &measurement, &mut counts).await? {
                return Ok(ended);
            }
            measurement.forget_progress(work).await?;
        }
        work.report.distinct_counts = Some(counts);
        Ok(Ended::Finished)
    }
}

/// The columns that the options name, or else every top-level one of a primitive type.
fn columns_to_count(work: &Work<'_>) -> Result<Vec<Column>> {
    let schema = work.table.config.current_schema()?;
    let mut fields: Vec<_> = schema.as_struct().fields().iter().collect();
    fields.retain(|field| matches!(*field.field_type, Type::Primitive(_)));

    if let Some(names) = &work.options.statistics_columns {
        let mut ids = Vec::new();
        for name in names.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let field = top_level_field(&schema, name).filter(|field| fields.contains(field));
            let Some(field) = field else {
                return Err(Error::invalid(format!(
                    "statistics-columns: {} has no top-level column {name} of a primitive type",
                    work.name
                )));
            };
            ids.push(field.id);
        }
        fields.retain(|field| ids.contains(&field.id));
    }
    fields.into_iter().map(|it| Column::of(it)).collect()
}
