//! Makes the plan of one round, and estimates what it would do.

use std::sync::Arc;

use futures::FutureExt;

use super::choice::Choice;
use super::limits::RunSoFar;
use super::round::{Priority, RoundPlanner};
use super::survey::{Deletes, Narrowing, Survey};
use super::target::Target;
use crate::catalog::{Catalog, TableName};
use crate::compaction::model::{ChunkTask, Conversion, FollowUp, PlanHeader, Rewrite, Settings};
use crate::context::Context;
use crate::expr::filter::Filter;
use crate::options::Options;
use crate::report::{Report, SkipReason, Skipped, Status};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};

/// The snapshot id in the plan of a table that has no snapshot yet.
const NO_SNAPSHOT_ID: i64 = -1;

/// What a plan is to take up, beyond what its options say.
pub(crate) enum Request {
    /// Whatever is due, with this kind of work first.
    Due(Priority),
    /// Only the caller's own files.
    Chosen(Choice),
    /// A rewrite that is no compaction.
    For(Target),
}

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
        let request = Request::Due(Priority::Rewriting);
        Self::of_request(context, catalog, name, options, run_id, request).await
    }

    /// Plans one round of compaction, as the `request` says.
    pub(crate) async fn of_request(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
        options: &Options,
        run_id: &str,
        request: Request,
    ) -> Result<Self> {
        let mut priority = Priority::Rewriting;
        let mut choice = None;
        let mut target = None;
        match request {
            Request::Due(first) => priority = first,
            Request::Chosen(chosen) => choice = Some(chosen),
            Request::For(wanted) => target = Some(wanted),
        }
        let table = TableMetadata::load_own(context, catalog, name).await?;
        let mut config = table.config.for_writing();
        let settings = match &target {
            Some(Target { purpose, .. }) => {
                purpose.adjust(&mut config);
                Settings::for_purpose(options, &table.config, purpose.clone())?
            }
            None => Settings::new(options, &table.config)?,
        };
        let now_ms = options.now_ms.unwrap_or(context.now_ms());
        let filter = match &settings.filter {
            Some(text) => Some(Filter::parse(text, &table.config, now_ms)?),
            None => None,
        };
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
            config: Arc::new(config),
            snapshot_id: head.map_or(NO_SNAPSHOT_ID, |head| head.snapshot_id),
            sequence_number: head.map_or(0, |head| head.sequence_number),
            settings,
            chunks: Vec::new(),
            report: Report {
                table: name.to_string(),
                ..Report::default()
            },
            follow_up: FollowUp::No,
            deletes_are_likely: false,
            conversion: Conversion::NotDue,
            first_unexamined: None,
        };
        let mut draft = Self {
            header,
            chunks: Vec::new(),
        };

        if let Some(head) = head {
            let narrowing = Narrowing {
                filter,
                target: target.as_ref(),
            };
            draft
                .add_work(context, &table, head, narrowing, choice.as_mut(), priority)
                .boxed()
                .await?;
        }
        if let Some(choice) = &choice {
            choice.check_all_are_live()?;
        }
        draft.estimate();

        let settings = &draft.header.settings;
        if draft.has_work()
            && let Some(cause) = settings.reason_to_wait(&table, context.now_ms())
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
        self.header.conversion = Conversion::NotDue;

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

    /// Surveys the snapshot `head`, and makes the chunks of this round.
    async fn add_work(
        &mut self,
        context: &Context,
        table: &TableMetadata,
        head: &Snapshot,
        narrowing: Narrowing<'_>,
        mut choice: Option<&mut Choice>,
        priority: Priority,
    ) -> Result<()> {
        let header = &mut self.header;
        let deletes = Deletes::of_snapshot(context, table, head).await?;
        let survey = Survey::of_snapshot(
            context,
            table,
            &deletes,
            narrowing,
            choice.as_deref_mut(),
            header,
        );
        let survey = survey.await?;

        let planner = RoundPlanner {
            context,
            settings: &header.settings,
            deletes: &deletes.index,
            holdings: survey.holdings,
            activity: survey.activity,
            so_far: RunSoFar::of(table, &header.run_id),
            report: &mut header.report,
        };
        let round = planner.plan(survey.candidates, priority).await?;
        header.first_unexamined = round.first_unexamined();
        header.chunks = round.summaries;
        header.follow_up = round.follow_up;
        header.conversion = round.conversion;
        self.chunks = round.chunks;

        if let Some(choice) = choice {
            choice.check_deletes(&deletes.index, &self.chunks)?;
        }
        Ok(())
    }

    /// Fills in the report with what the chunks are expected to do. Only the files that are sure
    /// to be rewritten count.
    fn estimate(&mut self) {
        let settings = &self.header.settings;
        let report = &mut self.header.report;

        for chunk in &self.chunks {
            let mut bytes = 0;
            for input in &chunk.inputs {
                if input.rewrite != Rewrite::Always {
                    continue;
                }
                bytes += input.bytes();
                // A file that is split among chunks counts once.
                if input.starts_its_file() {
                    report.files_rewritten += 1;
                }
            }

            report.bytes_rewritten += bytes;
            if bytes > 0 {
                report.files_written += settings.output_count(bytes);
            }
        }

        report.chunks = self.chunks.len() as u64;
        report.bytes_written = report.bytes_rewritten;
        report.bytes_after = report.bytes_before;
        report.files_after = report.files_before - report.files_rewritten + report.files_written;
        report.delete_files_removed += report.delete_files_converted;
        report.delete_files_removed = report.delete_files_removed.min(report.delete_files_before);
        report.delete_files_after = report.delete_files_before - report.delete_files_removed;
        if report.chunks > 0 || report.delete_files_removed > 0 {
            report.status = Status::DryRun;
        } else {
            report.overlap_after = report.overlap_before;
        }
        report.describe();
    }
}
