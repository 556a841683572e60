//! Commits a compaction that has not been done, so that a dry run can see what clean-up would do after it.
//!
//! The context and the catalog must be a rehearsal's. The new data files are empty, and are never read. Where the
//! real outcome depends on the rows, this assumes the one after which more is deleted.

use std::sync::Arc;

use bytes::Bytes;

use super::results::Group;
use super::{Results, commit_groups};
use crate::catalog::{Catalog, TableName};
use crate::cleanup::Retention;
use crate::compaction::model::{ChunkTask, FollowUp, Kept, Output, Rewrite, Settings};
use crate::compaction::plan::DraftPlan;
use crate::compaction::stored_plan::MAX_ROUNDS;
use crate::context::Context;
use crate::options::{Engine, Options};
use crate::report::SkipReason;
use crate::runtime::error::Result;
use crate::spec::config::DELETE_AFTER_COMMIT_KEY;
use crate::spec::manifest::{Content, DataFile, ManifestEntry};
use crate::spec::metadata::{NewSnapshot, TableMetadata};
use crate::store::{MemoryStore, StateFolder, join};
use crate::transaction::publish::{Landing, publish};
use crate::transaction::summary;

/// Adds the snapshots that a compaction with these options would.
pub(crate) async fn compaction(
    context: &Context,
    catalog: &dyn Catalog,
    name: &TableName,
    options: &Options,
    run_id: &str,
) -> Result<()> {
    let table = TableMetadata::load(context, catalog, name).await?;
    let resolved = options.resolve(&table.definition)?;
    let retention = Retention::new(&table, &resolved, context.now_ms())?;
    let frees_at_once = retention.age_ms() == 0;
    let mut is_foreseeable = resolved.engine.unwrap_or_default() == Engine::Native;
    let mut rounds = 0;
    while rounds < MAX_ROUNDS {
        let draft = DraftPlan::new(context, catalog, name, options, run_id).await?;
        if !draft.has_work() {
            break;
        }
        let has_deletes = draft.chunks.iter().any(|chunk| !chunk.deletes.is_empty());
        let is_plain = !has_deletes && draft.header.settings.order.is_none();
        is_foreseeable &= is_plain && draft.header.follow_up == FollowUp::No;
        let leaves_files = draft
            .header
            .report
            .skipped
            .iter()
            .any(|skipped| skipped.is(SkipReason::OverLimit));
        // Under an age of zero, the files that a later round packs with this one's are freed too. Made-up files have no
        // bounds, so a later round of sorting cannot be planned on them.
        let may_free_more = frees_at_once && draft.header.settings.order.is_none();
        let goes_on = draft.header.follow_up == FollowUp::Yes && (leaves_files || may_free_more);
        commit_round(context, catalog, draft).await?;
        rounds += 1;
        if !goes_on {
            break;
        }
    }

    // Every commit can push a snapshot past `retain-last`, and a metadata file out of the log. So if the rounds cannot
    // be foreseen, as many are assumed as there can be, and a merge of manifests after them.
    let deletes_old_metadata = table.definition.switch(DELETE_AFTER_COMMIT_KEY)? == Some(true);
    let commits_count = !frees_at_once || retention.min_snapshots() > 1 || deletes_old_metadata;
    if !is_foreseeable && commits_count {
        let branch = Settings::new(options, &table.definition)?.branch;
        for _ in rounds..=MAX_ROUNDS {
            commit_nothing(context, catalog, name, &branch).await?;
        }
    }
    Ok(())
}

async fn commit_round(
    context: &Context,
    catalog: &dyn Catalog,
    DraftPlan { header, chunks }: DraftPlan,
) -> Result<()> {
    let mut groups = Vec::new();
    for (number, chunk) in chunks.into_iter().enumerate() {
        // The other chunks of a group are further pieces of the same file.
        if header.chunks[number].group == number {
            groups.push(group_of(
                context,
                &header.definition.location,
                &header.settings,
                number,
                chunk,
            ));
        }
    }
    // A later round may replace these files. They must count as the run's own, which a preview does not list.
    for file in groups.iter().flat_map(|group| &group.written) {
        context.store.put(&file.path, Bytes::new()).await?;
    }
    let table = TableMetadata::load(context, catalog, &header.table).await?;
    let folder = StateFolder {
        store: Arc::new(MemoryStore::default()),
        location: String::new(),
    };
    let results = Results {
        groups,
        failures: Vec::new(),
        report: header.report.clone(),
    };
    commit_groups(context, catalog, &folder, &header, table, results, false)
        .await
        .map(drop)
}

/// The result that a chunk would have if every file that may be rewritten were.
fn group_of(
    context: &Context,
    table_location: &str,
    settings: &Settings,
    number: usize,
    chunk: ChunkTask,
) -> Group {
    let new_file = || DataFile {
        path: join(table_location, &format!("{}.parquet", context.new_id())),
        format: "PARQUET".to_owned(),
        partition: chunk.partition.clone(),
        ..DataFile::default()
    };
    let rewritten = || {
        chunk
            .inputs
            .iter()
            .filter(|input| input.rewrite != Rewrite::Never)
            .map(|it| &it.entry.file)
    };
    let bytes: u64 = rewritten().map(DataFile::bytes).sum();
    let rows: u64 = rewritten().map(DataFile::rows).sum();
    let count = if bytes > 0 {
        settings.output_count(bytes)
    } else {
        0
    };
    let share = |_| DataFile {
        size: (bytes / count) as i64,
        record_count: (rows / count) as i64,
        ..new_file()
    };
    let output = Output {
        files: (0..count).map(share).collect(),
        origins: Vec::new(),
        shuffle: None,
    };

    let newest_delete = chunk.deletes.iter().map(ManifestEntry::sequence).max();
    let mut written = output.files.clone();
    let mut inputs = Vec::new();
    for input in &chunk.inputs {
        let mut merged = None;
        if input.merge_deletes {
            let referenced_data_file = Some(input.entry.file.path.clone());
            let file = DataFile {
                content: Content::PositionDeletes,
                referenced_data_file,
                ..new_file()
            };
            written.push(file.clone());
            merged = Some(Box::new(ManifestEntry {
                sequence_number: newest_delete,
                file,
                ..ManifestEntry::default()
            }));
        }
        let kept = Kept::Sound {
            is_unmatched: false,
            is_merged: input.merge_deletes,
            merged,
        };
        inputs.push((
            input.entry.clone(),
            (input.rewrite == Rewrite::Never).then_some(kept),
        ));
    }
    Group {
        number,
        inputs,
        deletes: chunk.deletes,
        outputs: vec![output],
        rows_deleted: 0,
        written,
        started_ms: context.now_ms(),
        was_interrupted: false,
    }
}

/// Adds a snapshot that has its parent's files.
async fn commit_nothing(
    context: &Context,
    catalog: &dyn Catalog,
    name: &TableName,
    branch: &str,
) -> Result<()> {
    let table = TableMetadata::load(context, catalog, name).await?;
    let Some(head) = table.head(branch)? else {
        return Ok(());
    };
    let Some(manifest_list) = head.manifest_list.clone() else {
        return Ok(());
    };
    let summary = summary::of_replace(&head.summary(), &[], &[]);
    let snapshot = NewSnapshot {
        manifest_list,
        ..NewSnapshot::after(&table, head, context.random(), summary)?
    };
    let next = table.with_snapshot(context, branch, &snapshot)?;
    // A rehearsal's catalog takes every commit.
    let _ = publish(context, catalog, name, &table, &next, |_| Landing::Absent).await?;
    context.discard(next.obsolete(catalog)).await;
    Ok(())
}
