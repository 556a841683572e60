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

use super::DAY_MS;
use crate::cleanup::{CleanupStep, Ended, Scope, Work};
use crate::options::{Options, defaults};
use crate::report::steps::DistinctCounts;
use crate::runtime::error::{Error, Result};
use crate::runtime::units::format_time;
use crate::spec::column::Column;
use crate::spec::schema::top_level_field;
use basis::Basis;
use measure::Measurement;

/// Each pass lists its sketches in the metadata file, which every commit of a writer copies. They
/// stay there until their snapshot expires. This many take about a mebibyte.
const MANY_LISTED_BLOBS: usize = 4000;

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
        if scope == Scope::OnlyWhatIsDue
            && progress.is_none()
            && let Some(due_ms) = put_off_until_ms(work, &basis)?
        {
            work.report.note_due_at(due_ms);
            return Ok(Ended::Idle(format!(
                "Counting is put off until {}, since the metadata lists many statistics.",
                format_time(due_ms)
            )));
        }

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

/// When the next pass is due, if that is not now. A table that lists many blobs gets one a day.
fn put_off_until_ms(work: &Work<'_>, basis: &Basis) -> Result<Option<i64>> {
    let entries = work.table.table_statistics()?;
    let blob_lists = entries
        .iter()
        .filter_map(|it| it["blob-metadata"].as_array());
    if blob_lists.map(Vec::len).sum::<usize>() < MANY_LISTED_BLOBS {
        return Ok(None);
    }
    let due_ms = basis.last_measured_ms.map(|it| it.saturating_add(DAY_MS));
    Ok(due_ms.filter(|&due_ms| due_ms > work.context.now_ms()))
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
