//! Commits a compaction that has not been done, so that a dry run can see what clean-up would do
//! after it.
//!
//! The context and the catalog must be a rehearsal's, which keep every change in memory. The new
//! data files are empty, and are never read. Where the real outcome depends on the rows, this
//! assumes the one after which more is deleted.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::commit_plan::{CheckedResults, commit_results};
use super::committer::CommitMode;
use super::results::Group;
use crate::catalog::Catalog;
use crate::compaction::model::{ChunkTask, Kept, Output, PlanFolder, PlanHeader, Rewrite};
use crate::compaction::plan::DraftPlan;
use crate::context::Context;
use crate::runtime::error::Result;
use crate::spec::manifest::{Content, DataFile, ManifestEntry};
use crate::spec::metadata::TableMetadata;
use crate::store::{MemoryStore, join};

/// Commits one round as if each of its chunks had been rewritten.
pub(crate) async fn commit_made_up_results(
    context: &Context,
    catalog: &dyn Catalog,
    draft: DraftPlan,
) -> Result<()> {
    let DraftPlan { header, chunks } = draft;
    let mut groups = Vec::new();
    for (number, chunk) in chunks.into_iter().enumerate() {
        // The other chunks of a group are further pieces of the same file.
        if header.chunks[number].group == number {
            groups.push(made_up_group(context, &header, number, chunk));
        }
    }

    // A later round may replace these files. They must count as the run's own, which a preview
    // does not list.
    for file in groups.iter().flat_map(|group| &group.written) {
        context.store.put(&file.path, Bytes::new()).await?;
    }

    let table = TableMetadata::load(context, catalog, &header.table).await?;
    let empty_folder = PlanFolder::new(Arc::new(MemoryStore::default()), "");
    let results = CheckedResults {
        groups,
        failures: Vec::new(),
        report: header.report.clone(),
    };
    let mode = CommitMode::Real;
    commit_results(
        context,
        catalog,
        &empty_folder,
        &header,
        table,
        results,
        mode,
    )
    .await?;
    Ok(())
}

/// The result that a chunk would have if every file that may be rewritten were, and if a conversion
/// matched every row.
fn made_up_group(context: &Context, plan: &PlanHeader, number: usize, chunk: ChunkTask) -> Group {
    let output = made_up_output(context, plan, &chunk);
    let newest_delete = chunk.deletes.iter().map(ManifestEntry::sequence).max();

    let mut own_deletes = HashMap::<&str, Vec<usize>>::new();
    for (place, delete) in chunk.deletes.iter().enumerate() {
        if let Some(path) = delete.file.referenced_data_file() {
            own_deletes.entry(path).or_default().push(place);
        }
    }

    let mut written = output.files.clone();
    let mut inputs = Vec::new();
    for input in &chunk.inputs {
        if input.rewrite == Rewrite::Convert {
            let file = DataFile {
                content: Content::PositionDeletes,
                record_count: input.entry.file.record_count,
                referenced_data_file: Some(input.entry.file.path.clone()),
                ..empty_file(context, plan, &chunk)
            };
            written.push(file.clone());
            let kept = Kept::Converted {
                file: Some(Box::new(file)),
                absorbed: own_deletes
                    .remove(&*input.entry.file.path)
                    .unwrap_or_default(),
            };
            inputs.push((input.entry.clone(), Some(kept)));
            continue;
        }

        let mut merged = None;
        if input.merge_deletes {
            let file = DataFile {
                content: Content::PositionDeletes,
                referenced_data_file: Some(input.entry.file.path.clone()),
                ..empty_file(context, plan, &chunk)
            };
            written.push(file.clone());
            merged = Some(Box::new(ManifestEntry {
                sequence_number: newest_delete,
                file,
                ..ManifestEntry::default()
            }));
        }

        let mut kept = None;
        if input.rewrite == Rewrite::Never {
            kept = Some(Kept::Sound {
                is_unmatched: false,
                is_merged: input.merge_deletes,
                merged,
            });
        }
        inputs.push((input.entry.clone(), kept));
    }

    Group {
        number,
        inputs,
        deletes: chunk.deletes,
        outputs: vec![output],
        rows_deleted: 0,
        rows_expired: 0,
        written,
        started_ms: context.now_ms(),
        was_interrupted: false,
    }
}

/// As many data files as the plan expects of a chunk, which share its bytes and rows evenly.
fn made_up_output(context: &Context, plan: &PlanHeader, chunk: &ChunkTask) -> Output {
    let mut bytes = 0;
    let mut rows = 0;
    for input in &chunk.inputs {
        if matches!(input.rewrite, Rewrite::Always | Rewrite::IfMatched) {
            bytes += input.entry.file.bytes();
            rows += input.entry.file.rows();
        }
    }

    let mut files = Vec::new();
    if bytes > 0 {
        let count = plan.settings.output_count(bytes);
        for _ in 0..count {
            files.push(DataFile {
                size: (bytes / count) as i64,
                record_count: (rows / count) as i64,
                ..empty_file(context, plan, chunk)
            });
        }
    }
    Output {
        files,
        origins: Vec::new(),
        row_map: None,
    }
}

/// A file in the chunk's partition, under a new name.
fn empty_file(context: &Context, plan: &PlanHeader, chunk: &ChunkTask) -> DataFile {
    let name = format!("{}.parquet", context.new_id());
    DataFile {
        path: join(&plan.config.location, &name),
        format: "PARQUET".to_owned(),
        partition: chunk.partition.clone(),
        ..DataFile::default()
    }
}
