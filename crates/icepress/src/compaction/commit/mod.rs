//! Committing: from a plan's results to one `replace` snapshot.

pub(crate) mod change;
pub(crate) mod rehearse;
pub(crate) mod results;
mod validate;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::FutureExt;

use super::model::{FollowUp, Kept, PlanHeader};
use crate::catalog::{Catalog, Swap};
use crate::context::Context;
use crate::options::Options;
use crate::report::{Failure, Report, SkipReason, Status};
use crate::runtime::error::{Error, Result};
use crate::runtime::units::parse_count;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{Content, ManifestEntry, ManifestList};
use crate::spec::metadata::table_locations::TableLocations;
use crate::spec::metadata::{NewSnapshot, Snapshot, TableMetadata};
use crate::spec::summary_keys::{OVERLAP_KEY, PLAN_ID_KEY, RUN_ID_KEY};
use crate::store::StateFolder;
#[cfg(test)]
use crate::testing::planted_bugs::Bug;
use crate::transaction::publish::{self, Retries};
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::summary;
use change::{Change, ChangeBuilder};
use results::Group;

const MAX_RESULT_AGE: Duration = Duration::from_hours(12);

/// A commit's report, and what its caller may clean up.
pub(crate) struct Outcome {
    pub report: Report,
    /// The files that the new snapshot took over from the results. It is unknown if an earlier
    /// commit of the plan landed, or may have.
    pub committed: Option<HashSet<String>>,
}

/// What came of a plan's chunks.
struct Results {
    groups: Vec<Group>,
    failures: Vec<Failure>,
    /// The plan's report, with the files that turned out unfit.
    report: Report,
}

/// How an attempt ended.
enum Ending {
    /// The snapshot's id and summary.
    Committed(i64, BTreeMap<String, String>),
    /// The same, for a commit of this plan that another attempt made.
    Repeated(i64, BTreeMap<String, String>),
    /// The summary that it would have had.
    Previewed(BTreeMap<String, String>),
    NothingToCommit,
    Conflict(String),
    Unknown(Error),
}

struct Committer<'a> {
    context: &'a Context,
    catalog: &'a dyn Catalog,
    plan: &'a PlanHeader,
    groups: &'a [Group],
    change_builder: ChangeBuilder<'a>,
    staging: SnapshotWriter,
    /// What the latest attempt set out to do.
    change: Change,
    was_quiet: bool,
}

pub(crate) async fn commit(
    context: &Context,
    catalog: &dyn Catalog,
    folder: &StateFolder,
    plan: &PlanHeader,
    is_dry_run: bool,
) -> Result<Outcome> {
    let mut report = plan.report.clone();
    if report.status == Status::NothingToDo {
        return Ok(Outcome {
            report,
            committed: Some(HashSet::new()),
        });
    }
    let table = TableMetadata::load_own(context, catalog, &plan.table).await?;
    let (mut groups, mut failures) = results::collect(folder, plan).await?;
    let is_same_table = table.definition.identity() == plan.definition.identity();
    if is_same_table && table.snapshots_with(PLAN_ID_KEY, &plan.id).next().is_none() {
        let (home, max_age_ms) = (
            TableLocations::of(&table.definition),
            max_result_age_ms(&table.definition)?,
        );
        failures.extend(results::verify(context, &mut groups, &home, max_age_ms).await?);
    }
    failures.extend(note_left_out(&mut report, &groups));
    let own_snapshots = table
        .snapshots_with(RUN_ID_KEY, &plan.run_id)
        .map(|snapshot| snapshot.snapshot_id)
        .collect();
    groups.retain(|group| group.is_worthwhile(plan, &own_snapshots));
    let results = Results {
        groups,
        failures,
        report,
    };
    commit_groups(context, catalog, folder, plan, table, results, is_dry_run).await
}

/// Commits results that have been checked, starting from `table`.
async fn commit_groups(
    context: &Context,
    catalog: &dyn Catalog,
    folder: &StateFolder,
    plan: &PlanHeader,
    table: TableMetadata,
    Results {
        groups,
        failures,
        mut report,
    }: Results,
    is_dry_run: bool,
) -> Result<Outcome> {
    let staging = SnapshotWriter::new(&if is_dry_run {
        context.without_writes()
    } else {
        context.clone()
    });
    let change_builder = ChangeBuilder::new(context, folder, plan, &groups)?;
    let mut committer = Committer {
        context,
        catalog,
        plan,
        groups: &groups,
        change_builder,
        staging,
        change: Change::default(),
        was_quiet: false,
    };
    let ending = committer.run(table, is_dry_run).boxed().await;
    let Committer {
        staging,
        change,
        was_quiet,
        ..
    } = committer;
    let committed = match &ending {
        #[cfg(test)]
        Ok(Ending::Unknown(_)) if Bug::CleanUpAfterUnknownCommit.is_planted() => {
            staging.discard_all().await;
            Some(HashSet::new())
        }
        Ok(Ending::Unknown(_)) => None,
        // An attempt that seemed lost had landed, and nothing tells which.
        Ok(Ending::Repeated(id, _)) if *id == staging.snapshot_id => None,
        Ok(Ending::Committed(..)) => {
            staging.discard_unused().await;
            Some(
                change
                    .added
                    .iter()
                    .map(|entry| entry.file.path.clone())
                    .collect(),
            )
        }
        other => {
            staging.discard_all().await;
            (!matches!(other, Ok(Ending::Repeated(..)))).then(HashSet::new)
        }
    };

    let ending = ending?;
    for (at, cause) in change
        .lost
        .iter()
        .filter(|_| !matches!(ending, Ending::Repeated(..)))
    {
        groups[*at].replaced().for_each(|entry| {
            report.skip(
                SkipReason::LostToWriter,
                || cause.clone(),
                &entry.file.path,
                entry.file.bytes(),
            )
        });
    }
    let was_interrupted = groups.iter().any(|group| group.was_interrupted)
        && plan.settings.max_files_to_rewrite.is_none();
    let may_remain = was_interrupted
        || plan.follow_up == FollowUp::Yes
        || plan.follow_up == FollowUp::IfQuiet && was_quiet;
    conclude(&mut report, ending, failures);
    let has_unmapped = change
        .lost
        .iter()
        .any(|(_, cause)| cause == validate::UNMAPPED);
    report.work_may_remain = match report.status {
        Status::Committed => may_remain || has_unmapped,
        Status::Failed if report.snapshot_id.is_some() && report.has_only_damaged_files() => {
            may_remain || has_unmapped
        }
        Status::Conflict => has_unmapped,
        _ => false,
    };
    Ok(Outcome { report, committed })
}

impl Committer<'_> {
    async fn run(&mut self, mut table: TableMetadata, is_dry_run: bool) -> Result<Ending> {
        let mut retries = Retries::new(self.context, &table.definition)?;
        loop {
            self.context.check_cancelled()?;
            let setback = match self.attempt(&table, is_dry_run).await {
                Ok(Some(ending)) => return Ok(ending),
                Ok(None) => Ok(Ending::Conflict(
                    "other writers committed first on every attempt".to_owned(),
                )),
                Err(error) if retries.should_retry(&error) => Err(error),
                Err(error) => return Err(error),
            };
            if !retries.pause(self.context).await {
                return setback;
            }
            table = TableMetadata::load(self.context, self.catalog, &self.plan.table).await?;
        }
    }

    /// Gives nothing if the table changed meanwhile.
    async fn attempt(&mut self, table: &TableMetadata, is_dry_run: bool) -> Result<Option<Ending>> {
        let plan = self.plan;
        if let Some(snapshot) = table.snapshots_with(PLAN_ID_KEY, &plan.id).next() {
            self.was_quiet = snapshot.parent_snapshot_id == Some(plan.snapshot_id);
            return Ok(Some(Ending::Repeated(
                snapshot.snapshot_id,
                snapshot.summary(),
            )));
        }
        let head = match self.head_of(table)? {
            Ok(head) => head,
            Err(cause) => return Ok(Some(Ending::Conflict(cause))),
        };
        self.was_quiet = head.snapshot_id == plan.snapshot_id;
        self.staging.begin_attempt();
        let list = ManifestList::of_snapshot(self.context, head).await?;
        self.change = self
            .change_builder
            .change(table, &list, &mut self.staging)
            .await?;
        match self.change.lost.first() {
            // Dropping dead delete files alone would hide that all the work was lost.
            Some((_, cause))
                if self.change.lost.len() == self.groups.len()
                    || self.change.removed.is_empty() =>
            {
                return Ok(Some(Ending::Conflict(cause.clone())));
            }
            None if self.change.removed.is_empty() && self.change.was_overtaken => {
                return Ok(Some(Ending::Conflict(
                    "a writer changed the files whose deletes were to be tidied".to_owned(),
                )));
            }
            None if self.change.removed.is_empty() => return Ok(Some(Ending::NothingToCommit)),
            _ => {}
        }

        let mut snapshot =
            NewSnapshot::after(table, head, self.staging.snapshot_id, self.summary(head))?;
        if is_dry_run {
            return Ok(Some(Ending::Previewed(snapshot.summary)));
        }
        let (definition, scanner) = (&table.definition, &mut self.change_builder.scanner);
        let fresh = self
            .staging
            .manifests_of(definition, scanner, &list, &self.change)
            .await?;
        self.staging
            .list(
                definition,
                scanner,
                &list,
                &fresh,
                &self.change.touched_manifests,
                &mut snapshot,
            )
            .await?;
        let next = table.with_snapshot(self.context, &plan.settings.branch, &snapshot)?;
        self.staging.claim_metadata(self.catalog, &next);
        let has_landed =
            |now: &TableMetadata| publish::landing_of(&snapshot, &plan.settings.branch, table, now);
        Ok(
            match publish::publish(
                self.context,
                self.catalog,
                &plan.table,
                table,
                &next,
                has_landed,
            )
            .await?
            {
                Swap::Committed => {
                    self.context.discard(next.obsolete(self.catalog)).await;
                    Some(Ending::Committed(snapshot.snapshot_id, snapshot.summary))
                }
                Swap::Conflict => None,
                Swap::Unknown(error) => Some(Ending::Unknown(error)),
            },
        )
    }

    /// The snapshot to build on, or why the plan no longer fits the table.
    fn head_of<'t>(&self, table: &'t TableMetadata) -> Result<Result<&'t Snapshot, String>> {
        let (plan, branch) = (self.plan, &self.plan.settings.branch);
        if let Some(fault) = table.definition.disagreement_with(&plan.definition) {
            return Ok(Err(fault.to_owned()));
        }
        if let Some(cause) = plan.settings.reason_to_wait(table, self.context.now_ms()) {
            return Ok(Err(cause));
        }
        Ok(match table.head(branch)? {
            Some(head) if table.descends_from(head, plan.snapshot_id) => Ok(head),
            _ => Err(format!(
                "branch {branch} no longer descends from snapshot {}, which was planned",
                plan.snapshot_id
            )),
        })
    }

    fn summary(&self, head: &Snapshot) -> BTreeMap<String, String> {
        let change = &self.change;
        let totals = |entries: &[ManifestEntry]| {
            let data = entries
                .iter()
                .filter(|entry| entry.file.content == Content::Data)
                .map(|entry| &entry.file);
            let (files, bytes, rows) = data.fold((0, 0, 0), |sum, file| {
                (sum.0 + 1, sum.1 + file.bytes(), sum.2 + file.rows())
            });
            (files, bytes, rows, entries.len() as u64 - files)
        };
        let (added, removed) = (totals(&change.added), totals(&change.removed));
        let mut figures = Report {
            bytes_rewritten: removed.1,
            bytes_written: added.1,
            rows_deleted: removed.2 - added.2,
            files_after: change.data_files + added.0 - removed.0,
            bytes_after: change.data_bytes + added.1 - removed.1,
            delete_files_after: change.delete_files + added.3 - removed.3,
            ..Report::default()
        };
        let mut summary = summary::of_replace(
            &change.totals.correct(head.summary()),
            &change.added,
            &change.removed,
        );
        let own = summary::figures(&mut figures)
            .into_iter()
            .filter(|(key, _)| key.starts_with("icepress."));
        summary.extend(own.map(|(key, figure)| (key.to_owned(), figure.to_string())));
        summary.extend(
            change
                .overlap
                .map(|overlap| (OVERLAP_KEY.to_owned(), overlap.to_string())),
        );
        let marks = [
            (PLAN_ID_KEY, self.plan.id.as_str()),
            (RUN_ID_KEY, &self.plan.run_id),
        ];
        summary.extend(marks.map(|(key, value)| (key.to_owned(), value.to_owned())));
        summary
    }
}

/// Results must be well short of the age at which their files would count as orphans: ours, or that of
/// Athena's VACUUM, which uses its snapshot age.
fn max_result_age_ms(table: &TableConfig) -> Result<i64> {
    let athenas = table
        .parsed("vacuum_max_snapshot_age_seconds", parse_count)?
        .map(Duration::from_secs);
    let ours = Options::default().resolve(table)?.orphans_older_than;
    Ok(athenas
        .into_iter()
        .chain(ours)
        .map(|age| age / 2)
        .fold(MAX_RESULT_AGE, Duration::min)
        .as_millis() as i64)
}

/// Lists the inputs that could not be rewritten, and gives a failure for each damaged file.
fn note_left_out(report: &mut Report, groups: &[Group]) -> Vec<Failure> {
    let mut failures = Vec::new();
    for group in groups {
        for (ManifestEntry { file: input, .. }, kept) in &group.inputs {
            match kept {
                Some(Kept::Unfit(reason)) => report.skip(
                    SkipReason::CannotRewrite,
                    || reason.clone(),
                    &input.path,
                    input.bytes(),
                ),
                Some(Kept::Damaged { file, error }) => {
                    report.skip(
                        SkipReason::Damaged,
                        || error.to_string(),
                        &input.path,
                        input.bytes(),
                    );
                    failures.push(Failure::of_damaged_file(
                        group.number,
                        file.clone(),
                        error.clone(),
                    ));
                }
                Some(Kept::Sound { .. }) | None => {}
            }
        }
    }
    failures
}

/// Replaces the plan's estimates with what happened.
fn conclude(report: &mut Report, ending: Ending, failures: Vec<Failure>) {
    let (table, mut figures) = (report.table.clone(), BTreeMap::new());
    match ending {
        Ending::Committed(id, summary) | Ending::Repeated(id, summary) => {
            (report.status, report.snapshot_id, report.rounds, figures) =
                (Status::Committed, Some(id.to_string()), 1, summary);
        }
        Ending::Previewed(summary) => (report.status, figures) = (Status::DryRun, summary),
        Ending::NothingToCommit => report.status = Status::NothingToDo,
        Ending::Conflict(cause) => {
            (report.status, report.message) = (
                Status::Conflict,
                format!("Nothing was committed to {table}, because of a conflict: {cause}."),
            );
        }
        Ending::Unknown(error) => {
            (report.status, report.message) =
                (Status::Unknown, publish::unknown_outcome(&table, &error))
        }
    }
    for (key, figure) in summary::figures(report) {
        *figure = figures
            .get(key)
            .and_then(|text| text.parse().ok())
            .unwrap_or(0);
    }
    report.overlap_after = figures.get(OVERLAP_KEY).and_then(|text| text.parse().ok());
    if figures.is_empty() {
        report.overlap_after = report.overlap_before;
        (
            report.files_after,
            report.bytes_after,
            report.delete_files_after,
        ) = (
            report.files_before,
            report.bytes_before,
            report.delete_files_before,
        );
    }
    let is_unknown = report.status == Status::Unknown;
    for failure in failures {
        report.fail(failure);
    }
    if is_unknown {
        report.status = Status::Unknown;
    }
    report.describe();
}
