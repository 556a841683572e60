//! A plan that has not been stored.

use std::sync::Arc;

use futures::FutureExt;

use super::choice::Choice;
use crate::catalog::{Catalog, TableName};
use crate::compaction::model::{ChunkTask, FollowUp, PlanHeader, Rewrite, Settings};
use crate::context::Context;
use crate::expr::filter::Filter;
use crate::options::Options;
use crate::report::{Report, SkipReason, Skipped, Status};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::metadata::{MAIN, TableMetadata};

/// A plan that has not been stored. Making one writes nothing.
pub struct DraftPlan {
    pub(crate) header: PlanHeader,
    pub(crate) chunks: Vec<ChunkTask>,
}

impl DraftPlan {
    /// Plans one round of compaction. The rounds of one run share a `run_id`.
    pub async fn new(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
        options: &Options,
        run_id: &str,
    ) -> Result<Self> {
        Self::of_choice(context, catalog, name, options, run_id, None).await
    }

    /// The same, considering only the caller's own files if there is a choice.
    pub(crate) async fn of_choice(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
        options: &Options,
        run_id: &str,
        mut choice: Option<Choice>,
    ) -> Result<Self> {
        let table = TableMetadata::load_own(context, catalog, name).await?;
        let settings = Settings::new(options, &table.definition)?;
        let filter = settings
            .filter
            .as_deref()
            .map(|text| Filter::parse(text, &table.definition))
            .transpose()?;
        let head = table.head(&settings.branch)?;
        if head.is_none() && settings.branch != MAIN {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("{name} has no branch {}", settings.branch),
            ));
        }
        let header = PlanHeader {
            id: context.new_id(),
            run_id: run_id.to_owned(),
            created_ms: context.now_ms(),
            table: name.clone(),
            definition: Arc::new(table.definition.for_writing()),
            snapshot_id: head.map_or(-1, |head| head.snapshot_id),
            sequence_number: head.map_or(0, |head| head.sequence_number),
            settings,
            chunks: Vec::new(),
            report: Report {
                table: name.to_string(),
                ..Report::default()
            },
            follow_up: FollowUp::No,
            deletes_are_likely: false,
        };
        let mut draft = Self {
            header,
            chunks: Vec::new(),
        };
        if let Some(head) = head {
            draft
                .survey(context, &table, head, filter, choice.as_mut())
                .boxed()
                .await?;
        }
        choice.iter().try_for_each(Choice::check_all_are_live)?;
        draft.estimate();
        if draft.has_work()
            && let Some(cause) = draft
                .header
                .settings
                .reason_to_wait(&table, context.now_ms())
        {
            draft.put_off(cause);
        }
        Ok(draft)
    }

    /// Gives up all of the plan's work for now, because something waits to be published.
    pub(crate) fn put_off(&mut self, cause: String) {
        self.chunks.clear();
        self.header.chunks.clear();
        self.header.follow_up = FollowUp::No;
        let planned = std::mem::take(&mut self.header.report);
        self.header.report = Report {
            table: planned.table,
            message: format!("Compaction is put off, for at most a day, because {cause}."),
            files_before: planned.files_before,
            files_after: planned.files_before,
            bytes_before: planned.bytes_before,
            bytes_after: planned.bytes_before,
            delete_files_before: planned.delete_files_before,
            delete_files_after: planned.delete_files_before,
            overlap_before: planned.overlap_before,
            overlap_after: planned.overlap_before,
            skipped: planned.skipped,
            ..Report::default()
        };
        self.header.report.skipped.push(Skipped {
            reason: SkipReason::AwaitingPublication.word().to_owned(),
            detail: cause,
            files: planned.files_rewritten,
            bytes: planned.bytes_rewritten,
            examples: Vec::new(),
        });
    }

    /// What the plan would do, as a dry run reports it.
    pub fn report(&self) -> Report {
        self.header.report.clone()
    }

    /// Whether there is anything to rewrite or to commit.
    pub fn has_work(&self) -> bool {
        self.header.report.status != Status::NothingToDo
    }

    fn estimate(&mut self) {
        let PlanHeader {
            settings, report, ..
        } = &mut self.header;
        for chunk in &self.chunks {
            let rewritten = || {
                chunk
                    .inputs
                    .iter()
                    .filter(|input| input.rewrite == Rewrite::Always)
            };
            let bytes: u64 = rewritten().map(|input| input.bytes()).sum();
            report.files_rewritten += rewritten()
                .filter(|input| {
                    input
                        .byte_range
                        .as_ref()
                        .is_none_or(|range| range.start == 0)
                })
                .count() as u64;
            report.bytes_rewritten += bytes;
            report.files_written += if bytes > 0 {
                settings.output_count(bytes)
            } else {
                0
            };
        }
        report.chunks = self.chunks.len() as u64;
        report.bytes_written = report.bytes_rewritten;
        report.bytes_after = report.bytes_before;
        report.files_after = report.files_before - report.files_rewritten + report.files_written;
        report.delete_files_after = report.delete_files_before - report.delete_files_removed;
        if report.chunks + report.delete_files_removed > 0 {
            report.status = Status::DryRun;
        } else {
            report.overlap_after = report.overlap_before;
        }
        report.describe();
    }
}
