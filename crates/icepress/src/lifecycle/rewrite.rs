//! Rewrites the data files that a step has chosen, with the code of a compaction's round.
//!
//! All of it happens in this process. Under a deadline the plan and its results are stored, so that
//! the step goes on from there when it is taken again.

use futures::{FutureExt, TryStreamExt};

use crate::cleanup::{Ended, Work, replaced};
use crate::compaction::model::{Purpose, Settings};
use crate::compaction::plan::{DraftPlan, Request, Target};
use crate::compaction::stored_plan::StoredPlan;
use crate::options::Options;
use crate::report::{Report, SkipReason, Skipped, Status};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::store::join;

/// An older plan is given up, since its first results would soon be too old to commit.
const MAX_PLAN_AGE_MS: i64 = 10 * 3_600_000;

/// The reasons for which a round leaves files that a later one may take.
pub(super) const LEFT_FOR_LATER: [SkipReason; 3] = [
    SkipReason::OverLimit,
    SkipReason::LostToWriter,
    SkipReason::AwaitingPublication,
];

/// What came of one round of rewriting.
pub(super) enum Round {
    /// A snapshot was committed, which this report describes. Some files may be left.
    Committed(Box<Report>),
    /// Nothing could be committed. This is why files were left alone.
    Stuck(Vec<Skipped>),
    /// The step must end here, in this way. A dry run always does.
    Stopped(Ended),
}

/// Rewrites as many of a target's files as one commit takes, and counts that in the step's report.
/// If `step` has an unfinished plan for the same purpose, that is finished instead.
pub(super) async fn round(work: &mut Work<'_>, step: &str, target: Target) -> Result<Round> {
    if work.is_dry_run() {
        let planned = plan(work, target).await?.report();
        add_preview(work, planned);
        return Ok(Round::Stopped(Ended::Finished));
    }

    let report = if work.context.has_deadline() {
        match rewrite_in_parts(work, step, target).boxed().await? {
            Some(report) => report,
            None => return Ok(Round::Stopped(Ended::Interrupted)),
        }
    } else {
        let draft = plan(work, target).await?;
        let rewriting = draft.rewrite_and_commit(work.context, work.catalog);
        rewriting.boxed().await?
    };
    let round = conclude(work, report)?;
    if !matches!(round, Round::Stopped(_)) {
        work.refresh().await?;
    }
    Ok(round)
}

async fn plan(work: &Work<'_>, target: Target) -> Result<DraftPlan> {
    let options = options_of(work);
    let request = Request::For(target);
    let Work {
        context,
        catalog,
        name,
        run_id,
        ..
    } = *work;
    let planning = DraftPlan::of_request(context, catalog, name, &options, run_id, request);
    let mut draft = planning.boxed().await?;

    if draft.header.config.identity() != work.table.config.identity() {
        return Err(replaced(name));
    }
    if !draft.header.settings.has_row_ttl_of(&work.table.config) {
        return Err(Error::refused(format!(
            "the row retention of {name} changed during the run, so no more rows are removed"
        )));
    }
    // Only an erasure has reason to commit for the sake of dead delete files alone.
    if draft.chunks.is_empty() && !draft.header.settings.erases() {
        draft.header.report.status = Status::NothingToDo;
    }
    Ok(draft)
}

fn options_of(work: &Work<'_>) -> Options {
    Options {
        memory_budget_bytes: Some(work.memory_budget()),
        ..work.asked.clone()
    }
}

/// Goes on with the step's stored plan, or with a new one. Gives the report of its commit, unless
/// the deadline comes first.
async fn rewrite_in_parts(work: &Work<'_>, step: &str, target: Target) -> Result<Option<Report>> {
    let context = work.context;
    let folder = join(&work.state.location, &format!("plans/{step}"));

    let purpose = target.purpose.clone();
    let mut stored = StoredPlan::open_if_present(context, &folder).await?;
    if let Some(earlier) = &stored
        && !can_go_on_with(work, earlier, &purpose).await?
    {
        remove_plan(work, &folder).await?;
        stored = None;
    }
    let stored = match stored {
        Some(stored) => stored,
        None => {
            let draft = plan(work, target).await?;
            if !draft.has_work() {
                return Ok(Some(draft.report()));
            }
            // Another process may have stored a plan of its own first.
            let stored = draft.store(context, &folder).await?;
            if !can_go_on_with(work, &stored, &purpose).await? {
                return Ok(None);
            }
            stored
        }
    };

    let rewritten = stored.rewrite(context, 0..stored.chunks()).await?;
    if rewritten.chunks_left > 0 {
        return Ok(None);
    }
    // The finished chunks keep until the step is taken again.
    let mut errors = rewritten.failures.into_iter().map(|it| it.error);
    if let Some(error) = errors.find(Error::is_transient) {
        return Err(error);
    }

    // To lose to one writer at the deadline would throw away all the work.
    let report = stored
        .commit(&context.without_deadline(), work.catalog)
        .await?;
    if report.status != Status::Unknown {
        remove_plan(work, &folder).await?;
    }
    Ok(Some(report))
}

/// Whether a stored plan is recent, fits the table, and has the purpose that is wanted now.
async fn can_go_on_with(work: &Work<'_>, stored: &StoredPlan, purpose: &Purpose) -> Result<bool> {
    let header = &stored.header;
    let wanted = Settings::for_purpose(&options_of(work), &work.table.config, purpose.clone())?;
    let is_same_work = header.settings.purpose == wanted.purpose
        && header.settings.branch == wanted.branch
        && header.settings.row_ttl_properties == wanted.row_ttl_properties;
    if !is_same_work || work.context.now_ms() - header.created_ms > MAX_PLAN_AGE_MS {
        return Ok(false);
    }

    match stored.check(work.context, work.catalog, work.name).await {
        Err(error) if error.kind() == ErrorKind::Refused => Ok(false),
        checked => checked.map(|()| true),
    }
}

/// Removes a plan's folder. Data files that it wrote and did not commit are left as orphans.
async fn remove_plan(work: &Work<'_>, folder: &str) -> Result<()> {
    let store = &work.state.store;
    // With its header gone, no one takes what is left of the folder for a plan.
    store.delete(&join(folder, "plan.json")).await?;

    let pages: Vec<_> = store.list(folder, None).try_collect().await?;
    for file in pages.into_iter().flatten() {
        store.delete(&join(folder, &file.name)).await?;
    }
    Ok(())
}

fn conclude(work: &mut Work<'_>, report: Report) -> Result<Round> {
    if report.snapshot_id.is_some() {
        work.report.snapshot_id = report.snapshot_id.clone();
        work.report.rewrite.get_or_insert_default().add(&report);
    }

    match report.status {
        Status::Conflict => return Ok(Round::Stopped(work.lost())),
        Status::Unknown => {
            let error = Error::new(ErrorKind::Transient, "the catalog did not say");
            return Ok(Round::Stopped(Ended::Unknown(error)));
        }
        _ => {}
    }
    // A damaged file is among the skipped, and holds back no other.
    if let Some(failure) = report.failures.iter().find(|it| it.file.is_none()) {
        return Err(failure.error.clone());
    }

    if report.snapshot_id.is_some() {
        return Ok(Round::Committed(Box::new(report)));
    }
    work.report.skipped.extend(report.skipped.clone());
    Ok(Round::Stuck(report.skipped))
}

/// Counts in a dry run's report what a plan would do, and what it leaves to later rounds.
fn add_preview(work: &mut Work<'_>, mut planned: Report) {
    let is_for_later = |skipped: &mut Skipped| skipped.is(SkipReason::OverLimit);
    for later in planned.skipped.extract_if(.., is_for_later) {
        planned.files_rewritten += later.files;
        planned.files_written += later.files;
        planned.bytes_rewritten += later.bytes;
        planned.bytes_written += later.bytes;
    }
    if planned.status == Status::DryRun {
        work.report.rewrite.get_or_insert_default().add(&planned);
    }
    work.report.skipped.extend(planned.skipped);
}
