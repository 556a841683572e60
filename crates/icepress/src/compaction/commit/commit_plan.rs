//! Commits one plan: collects and checks its results, commits them, and reports on that.

use std::collections::HashSet;
use std::time::Duration;

use futures::FutureExt;

use super::committer::{CommitMode, Committer, Ending};
use super::conclusion::conclude;
use super::results::{self, Group};
use super::validate::ConflictCause;
use crate::catalog::Catalog;
use crate::compaction::model::{Conversion, FollowUp, Kept, PlanFolder, PlanHeader};
use crate::context::Context;
use crate::options::Options;
use crate::report::{Failure, Report, SkipReason, Status};
use crate::runtime::error::Result;
use crate::runtime::units::parse_count;
use crate::spec::config::TableConfig;
use crate::spec::metadata::TableMetadata;
use crate::spec::metadata::table_locations::TableLocations;
use crate::spec::summary_keys::{PLAN_ID_KEY, RUN_ID_KEY};

const MAX_RESULT_AGE: Duration = Duration::from_hours(12);

/// A commit's report, and what its caller may clean up.
pub(crate) struct PlanOutcome {
    pub report: Report,
    pub committed: CommittedFiles,
}

/// Which of the files that a plan's chunks wrote are in the table.
pub(crate) enum CommittedFiles {
    /// These and no others. The set is empty if nothing was committed.
    Exactly(HashSet<String>),
    /// Any of them may be, since an earlier commit of the plan landed or may have.
    Unknown,
}

/// What came of a plan's chunks.
pub(super) struct CheckedResults {
    pub groups: Vec<Group>,
    pub failures: Vec<Failure>,
    /// The plan's report, with the files that turned out unfit.
    pub report: Report,
}

/// Commits every group of a plan whose chunks are all done. The other groups are failures.
pub(crate) async fn commit_plan(
    context: &Context,
    catalog: &dyn Catalog,
    folder: &PlanFolder,
    plan: &PlanHeader,
    mode: CommitMode,
) -> Result<PlanOutcome> {
    if plan.report.status == Status::NothingToDo {
        let report = plan.report.clone();
        let committed = CommittedFiles::Exactly(HashSet::new());
        return Ok(PlanOutcome { report, committed });
    }

    // To give up at one failed read would throw away the work of every chunk.
    let mut failures = 0;
    let (table, results) = loop {
        let checked = check_results(context, catalog, folder, plan).await;
        failures += 1;
        match checked {
            Err(error) if context.wait_to_retry(&error, failures).await => {}
            checked => break checked?,
        }
    };
    commit_results(context, catalog, folder, plan, table, results, mode).await
}

/// Loads the table and the results of a plan's chunks, and checks those. This only reads.
async fn check_results(
    context: &Context,
    catalog: &dyn Catalog,
    folder: &PlanFolder,
    plan: &PlanHeader,
) -> Result<(TableMetadata, CheckedResults)> {
    let mut report = plan.report.clone();
    let table = TableMetadata::load_own(context, catalog, &plan.table).await?;
    let (mut groups, mut failures) = results::collect(folder, plan).await?;

    // In the other two cases the committer stops before it uses any result.
    let is_same_table = table.config.identity() == plan.config.identity();
    let is_committed = table.snapshots_with(PLAN_ID_KEY, &plan.id).next().is_some();
    if is_same_table && !is_committed {
        let locations = TableLocations::of(&table.config);
        let max_age_ms = max_result_age_ms(&table.config)?;
        failures.extend(results::verify(context, &mut groups, &locations, max_age_ms).await?);
    }
    failures.extend(note_left_out(&mut report, &groups));

    let earlier_rounds = table
        .snapshots_with(RUN_ID_KEY, &plan.run_id)
        .map(|snapshot| snapshot.snapshot_id)
        .collect();
    groups.retain(|group| group.is_worthwhile(plan, &earlier_rounds));

    let results = CheckedResults {
        groups,
        failures,
        report,
    };
    Ok((table, results))
}

/// Commits results that have been checked, starting from `table`.
pub(super) async fn commit_results(
    context: &Context,
    catalog: &dyn Catalog,
    folder: &PlanFolder,
    plan: &PlanHeader,
    table: TableMetadata,
    results: CheckedResults,
    mode: CommitMode,
) -> Result<PlanOutcome> {
    let CheckedResults {
        groups,
        failures,
        mut report,
    } = results;
    let mut committer = Committer::new(context, catalog, folder, plan, &groups, table, mode)?;
    let ending = committer.commit().boxed().await?;
    let change = &committer.latest_change;

    let committed = match &ending {
        Ending::Committed(_) => {
            let added = change.files.added.iter();
            CommittedFiles::Exactly(added.map(|entry| entry.file.path.clone()).collect())
        }
        Ending::CommittedEarlier(_) | Ending::Unknown(_) => CommittedFiles::Unknown,
        Ending::Previewed(_) | Ending::NothingToCommit | Ending::Conflict(_) => {
            CommittedFiles::Exactly(HashSet::new())
        }
    };

    // The latest attempt says nothing of what an earlier one left out.
    if !matches!(ending, Ending::CommittedEarlier(_)) {
        for lost in &change.lost {
            for entry in groups[lost.index].replaced() {
                let file = &entry.file;
                let detail = || lost.cause.to_string();
                report.skip(SkipReason::LostToWriter, detail, &file.path, file.bytes());
            }
        }
        for file in &change.unconverted {
            let detail = || "a writer changed it or its deletes during the conversion".to_owned();
            report.skip(SkipReason::LostToWriter, detail, &file.path, file.bytes());
        }
    }

    conclude(&mut report, ending, failures);
    report.is_conversion = plan.conversion == Conversion::ThisRound;
    report.conversion_is_next = plan.conversion == Conversion::NextRound && may_go_on(&report);
    report.work_may_remain =
        report.conversion_is_next || work_may_remain(&report, plan, &groups, &committer);
    Ok(PlanOutcome { report, committed })
}

/// Whether a run may go on to other work after the commit that `report` tells of.
fn may_go_on(report: &Report) -> bool {
    match report.status {
        Status::Committed | Status::NothingToDo | Status::Conflict => true,
        Status::Failed => report.has_only_damaged_files(),
        _ => false,
    }
}

/// Whether planning again, after the commit that `report` tells of, may find more to do.
fn work_may_remain(
    report: &Report,
    plan: &PlanHeader,
    groups: &[Group],
    committer: &Committer<'_>,
) -> bool {
    // A sort that met position deletes and had kept no row map will keep one next time.
    let lost = &committer.latest_change.lost;
    let lacked_a_row_map = lost
        .iter()
        .any(|group| group.cause == ConflictCause::NoRowMap);
    if report.status == Status::Conflict {
        return lacked_a_row_map;
    }

    let has_committed_all_it_could = match report.status {
        Status::Committed => true,
        Status::Failed => report.snapshot_id.is_some() && report.has_only_damaged_files(),
        _ => false,
    };
    if !has_committed_all_it_could {
        return false;
    }

    // A chunk that met its deadline leaves a short file where it stopped.
    let was_interrupted = groups.iter().any(|group| group.was_interrupted)
        && plan.settings.max_files_to_rewrite.is_none();
    let plan_asks_for_more = match plan.follow_up {
        FollowUp::No => false,
        FollowUp::IfQuiet => committer.was_quiet,
        FollowUp::Yes => true,
    };
    was_interrupted || plan_asks_for_more || lacked_a_row_map
}

/// Results must be well short of the age at which their files would count as orphans. That is our
/// orphan age, or the snapshot age that Athena's `VACUUM` uses as its own.
fn max_result_age_ms(table: &TableConfig) -> Result<i64> {
    let athenas_age = table
        .parsed("vacuum_max_snapshot_age_seconds", parse_count)?
        .map(Duration::from_secs);
    let our_age = Options::default().resolve(table)?.orphans_older_than;

    let mut max_age = MAX_RESULT_AGE;
    for orphan_age in [athenas_age, our_age].into_iter().flatten() {
        max_age = max_age.min(orphan_age / 2);
    }
    Ok(max_age.as_millis() as i64)
}

/// Lists the inputs that could not be rewritten, and gives a failure for each damaged file.
fn note_left_out(report: &mut Report, groups: &[Group]) -> Vec<Failure> {
    let mut failures = Vec::new();
    for group in groups {
        for (entry, kept) in &group.inputs {
            let input = &entry.file;
            match kept {
                Some(Kept::Unfit(reason)) => {
                    let detail = || reason.clone();
                    report.skip(
                        SkipReason::CannotRewrite,
                        detail,
                        &input.path,
                        input.bytes(),
                    );
                }
                Some(Kept::Damaged { file, error }) => {
                    let detail = || error.to_string();
                    report.skip(SkipReason::Damaged, detail, &input.path, input.bytes());
                    let failure =
                        Failure::of_damaged_file(group.number, file.clone(), error.clone());
                    failures.push(failure);
                }
                Some(Kept::Sound { .. } | Kept::Converted { .. }) | None => {}
            }
        }
    }
    failures
}
