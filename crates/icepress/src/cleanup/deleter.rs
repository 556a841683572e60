//! Deletes dead files. Every deletion by expiry or by orphan removal passes through here.
//!
//! **[`judge_candidate`] has the last word on whether such a file is safe to delete.** The two
//! steps only propose *candidates*, which a [`DeletionQueue`] stores in *segments*. For each
//! segment, [`DeletionQueue::run`] then:
//!
//! 1. loads the table again, and reads whatever has become reachable;
//! 2. puts each candidate before [`judge_candidate`];
//! 3. writes a *deletion list* of those that passed, from which they can be restored;
//! 4. deletes them.
//!
//! What makes a file a candidate is not asked again here. For expiry, that is that
//! [`retention`](super::retention) let its snapshots go. For an orphan, it is its age and the other
//! rules of `judge_listed_object`, and that no Flink job has staged it; see
//! [`remove_orphans`](super::remove_orphans).
//!
//! Three kinds of file in a table's folders are deleted elsewhere, and are on no deletion list:
//!
//! - Files that icepress itself wrote and did not commit, through `Context::discard`.
//! - Metadata files that a new snapshot pushes out of the metadata log, if the table sets
//!   `write.metadata.delete-after-commit.enabled`. See `delete_obsolete_metadata` in
//!   `transaction/commit_loop.rs`.
//! - Whatever Athena's `VACUUM` deletes, if that is the engine.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::DateTime;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::completion::Completion;
use super::evidence::Evidence;
use super::kept_files::KeptFiles;
use super::reachable::{PathMatch, ReachableFiles};
use super::work::Work;
use crate::catalog::Neighbour;
use crate::context::Context;
use crate::report::{CleanupReport, DeadFile, Reason, SkipReason};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::metadata::table_locations::{TableLocations, within_others};
use crate::store::join;

/// The most files in a segment, and so the most that are deleted on one look at the table.
const SEGMENT_FILES: usize = 10_000;
/// The folder of the segments, within the table's state folder.
const SEGMENTS_FOLDER: &str = "candidates";
const BATCH_FILES: usize = 1000;
const CONCURRENT_BATCHES: usize = 4;
const DELETE_ATTEMPTS: u32 = 7;
/// The pause before another attempt is at least this, doubled for each attempt so far.
const BASE_PAUSE_MS: u64 = 50;

/// What becomes of a candidate for deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    /// The file is safe to delete.
    Delete,
    /// The table refers to the file, so it stays. That is not worth a report.
    Needed,
    /// The file stays, and the report says why.
    Keep(KeepReason),
}

/// Why a file stays although the table does not name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeepReason {
    OutsideOwnLocations,
    InAnotherTable,
    /// Nothing shows that an Iceberg writer made the file.
    UnknownFile,
    /// The path resembles that of a file which the table needs.
    Ambiguous,
    TooRecent,
}

/// Decides whether a file is safe to delete. This is the last word: the first rule that applies
/// gives the verdict, and only a file to which none applies is deleted.
fn judge_candidate(
    file: &DeadFile,
    reachable: &ReachableFiles,
    evidence: &Evidence,
    mut is_in_own_locations: impl FnMut(&str) -> bool,
    is_in_another_table: impl Fn(&str) -> bool,
) -> Verdict {
    let path_match = reachable.path_match(&file.path);
    let is_orphan = file.reason == Reason::Orphan;

    // 1. The table may have come to need the file since it became a candidate.
    if path_match == Some(PathMatch::Same) {
        return Verdict::Needed;
    }

    // 2. Metadata can name any file, such as one that was imported from elsewhere.
    if !is_in_own_locations(&file.path) {
        return Verdict::Keep(KeepReason::OutsideOwnLocations);
    }

    // 3. Metadata also chooses the table's own locations, so those may hold another table.
    if is_in_another_table(&file.path) {
        return Verdict::Keep(KeepReason::InAnotherTable);
    }

    // 4. No metadata named an orphan, so its ending or its folder must show that it is Iceberg's.
    if is_orphan && !evidence.allows(&file.path) {
        return Verdict::Keep(KeepReason::UnknownFile);
    }

    // 5. A path that resembles a needed file's may lead to that very file.
    let is_ambiguous = match path_match {
        None => false,
        // Unless it is an orphan, the metadata named this very file, so its name alone raises no
        // doubt.
        Some(PathMatch::OtherFolder) => is_orphan,
        Some(PathMatch::Same | PathMatch::OtherOrigin | PathMatch::OtherSpelling) => true,
    };
    if is_ambiguous {
        return Verdict::Keep(KeepReason::Ambiguous);
    }

    Verdict::Delete
}

impl KeepReason {
    /// Lists a file in a report as skipped for this reason.
    pub(super) fn add_to(self, report: &mut CleanupReport, path: &str, bytes: u64) {
        let (reason, detail) = match self {
            Self::OutsideOwnLocations => (
                SkipReason::OutsideTable,
                "not inside the table's own locations",
            ),
            Self::InAnotherTable => (SkipReason::OutsideTable, "inside another table's location"),
            Self::UnknownFile => (
                SkipReason::UnknownFile,
                "neither its ending nor its folder is an Iceberg writer's; remove-unknown-files \
                 deletes it too",
            ),
            Self::Ambiguous => (
                SkipReason::Ambiguous,
                "it could be another spelling of a file that the table needs",
            ),
            Self::TooRecent => (
                SkipReason::TooRecent,
                "it may belong to a write in progress",
            ),
        };
        report.skip(reason, || detail.to_owned(), path, bytes);
    }
}

/// The candidates that one expiry or one orphan scan has found. A checkpoint holds the queue, and
/// each segment is a file of its own in the state folder.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct DeletionQueue {
    /// The name of the folder for the queue's deletion lists: a time, and an id.
    #[serde(deserialize_with = "crate::store::state_folder::inner_names")]
    name: String,
    /// The segments not yet dealt with, each as the kind of its files and its file name.
    #[serde(deserialize_with = "crate::store::state_folder::inner_names")]
    segments: Vec<(Reason, String)>,
    /// Candidates that are not in a segment yet. A checkpoint leaves them out, so
    /// [`DeletionQueue::flush`] must come before one.
    #[serde(skip)]
    unstored: BTreeMap<Reason, Vec<DeadFile>>,
}

/// The content of a segment, and of a deletion list.
#[derive(Serialize, Deserialize)]
struct FileList {
    files: Vec<DeadFile>,
}

/// The files that could not be deleted.
#[derive(Default)]
struct Undeleted {
    files: Vec<DeadFile>,
    /// The error for the first of the files.
    first_error: Option<Error>,
}

impl DeletionQueue {
    pub(super) fn new(context: &Context) -> Self {
        let now = DateTime::from_timestamp_millis(context.now_ms()).unwrap_or_default();
        let time = now.format("%Y%m%dT%H%M%SZ");
        Self {
            name: format!("{time}-{}", context.new_id()),
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.segments.is_empty() && self.unstored.is_empty()
    }

    /// Adds a candidate. Once those of one kind fill a segment, all are stored.
    pub(super) async fn add(&mut self, work: &Work<'_>, file: DeadFile) -> Result<()> {
        let files = self.unstored.entry(file.reason).or_default();
        files.push(file);
        if files.len() >= SEGMENT_FILES {
            self.flush(work).await?;
        }
        Ok(())
    }

    /// Stores the candidates that are not in a segment yet, in one segment for each kind.
    pub(super) async fn flush(&mut self, work: &Work<'_>) -> Result<()> {
        for (reason, files) in std::mem::take(&mut self.unstored) {
            // The step may be running twice at once, and both would number their segments alike.
            let id = work.context.new_id();
            let segment = format!("{:05}-{id}.json", self.segments.len());
            write_segment(work, &segment, files).await?;
            self.segments.push((reason, segment));
        }
        Ok(())
    }

    /// Deletes the candidates that are safe to delete, until the deadline.
    ///
    /// A file that cannot be deleted stays in its segment, and does not hold up the others. The
    /// first such failure is returned at the end.
    pub(super) async fn run(
        &mut self,
        work: &mut Work<'_>,
        reachable: &mut ReachableFiles,
    ) -> Result<Completion> {
        self.flush(work).await?;
        // This is the order of `Reason`, in which what is left can always be found.
        self.segments.sort();
        let lists_folder = join(&work.deletion_lists, &self.name);

        // A finished segment is removed, so all before `position` have files that could not go.
        let mut position = 0;
        let mut first_error = None;
        while let Some((_, segment)) = self.segments.get(position) {
            work.context.check_permitted().await?;
            work.refresh().await?;
            work.check_deletion_is_allowed()?;
            let reading = reachable.extend(work.context, &work.table).await?;
            if reading != Completion::Complete {
                break;
            }

            let undeleted = delete_segment(work, reachable, segment, &lists_folder).await?;
            if undeleted.files.is_empty() {
                self.segments.remove(position);
            } else {
                write_segment(work, segment, undeleted.files).await?;
                first_error = first_error.or(undeleted.first_error);
                position += 1;
            }

            if work.context.is_past_deadline() {
                break;
            }
        }

        if let Some(error) = first_error {
            return Err(error);
        }
        if self.segments.is_empty() {
            Ok(Completion::Complete)
        } else {
            Ok(Completion::DeadlineCameFirst)
        }
    }

    /// Removes the stored segments, as far as it can, and leaves their candidates undeleted.
    pub(super) async fn abandon(self, work: &Work<'_>) {
        let mut locations = Vec::new();
        for (_, segment) in &self.segments {
            locations.push(segment_location(work, segment));
        }
        for batch in locations.chunks(BATCH_FILES) {
            work.state.store.delete_many(batch).await;
        }
    }
}

/// The path of a segment within the table's state folder.
fn segment_path(segment: &str) -> String {
    format!("{SEGMENTS_FOLDER}/{segment}")
}

fn segment_location(work: &Work<'_>, segment: &str) -> String {
    join(&work.state.location, &segment_path(segment))
}

async fn write_segment(work: &Work<'_>, segment: &str, files: Vec<DeadFile>) -> Result<()> {
    let location = segment_location(work, segment);
    work.state.write(&location, &FileList { files }).await
}

/// Deletes those of a segment's candidates that are safe to delete and, if all of them went, the
/// segment itself.
async fn delete_segment(
    work: &mut Work<'_>,
    reachable: &ReachableFiles,
    segment: &str,
    lists_folder: &str,
) -> Result<Undeleted> {
    let stored: Option<FileList> = work.recall(&segment_path(segment)).await?;
    let Some(candidates) = stored else {
        // A step that was killed has finished this segment since the checkpoint.
        return Ok(Undeleted::default());
    };

    let files = safe_to_delete(work, reachable, candidates.files).await?;
    let undeleted = record_and_delete(work, files, segment, lists_folder).await?;
    if undeleted.files.is_empty() {
        let location = segment_location(work, segment);
        work.state.store.delete(&location).await?;
    }
    Ok(undeleted)
}

/// Returns the candidates that [`judge_candidate`] lets go, and reports those that it keeps.
async fn safe_to_delete(
    work: &mut Work<'_>,
    reachable: &ReachableFiles,
    candidates: Vec<DeadFile>,
) -> Result<Vec<DeadFile>> {
    let own_locations = TableLocations::of(&work.table.config);
    let location = work.table.config.location.clone();
    let neighbours = work.neighbours().await?;
    let other_folders: Vec<&str> = neighbours.iter().filter_map(Neighbour::folder).collect();

    let is_in_another_table = within_others(&location, &other_folders);
    let mut is_in_own_locations = own_locations.ownership();
    let evidence = Evidence::new(&work.table.config, &work.options);

    let mut safe = Vec::with_capacity(candidates.len());
    let mut kept = Vec::new();
    for file in candidates {
        let verdict = judge_candidate(
            &file,
            reachable,
            &evidence,
            &mut is_in_own_locations,
            &is_in_another_table,
        );
        match verdict {
            Verdict::Needed => continue,
            Verdict::Keep(reason) => reason.add_to(&mut work.report, &file.path, file.bytes),
            Verdict::Delete => {
                let Err(error) = work.context.store.check_name(&file.path) else {
                    safe.push(file);
                    continue;
                };
                let reason = SkipReason::UnnameableKey;
                let detail = || error.to_string();
                work.report.skip(reason, detail, &file.path, file.bytes);
            }
        }
        if !matches!(file.reason, Reason::Orphan | Reason::Metadata) {
            kept.push(file.path);
        }
    }
    KeptFiles::add(work, kept).await?;
    Ok(safe)
}

/// Writes a deletion list of some files, deletes them, and adds those that went to the report.
async fn record_and_delete(
    work: &mut Work<'_>,
    files: Vec<DeadFile>,
    segment: &str,
    lists_folder: &str,
) -> Result<Undeleted> {
    work.context.check_cancelled()?;
    if files.is_empty() {
        return Ok(Undeleted::default());
    }

    // What is left of a segment after a failure is shorter, so it will have a list of its own.
    let list_location = join(lists_folder, &format!("{}-{segment}", files.len()));
    // The list comes first, so that nothing is deleted without a record from which to restore it.
    let list = FileList { files };
    work.state.write(&list_location, &list).await?;
    let (deleted, undeleted) = delete_files(work.context, list.files).await;

    // A dry run has deleted the files from its overlay alone, and its report lists them.
    if let Some(overlay) = work.overlay {
        for file in deleted {
            // A file that the run itself would write has no name yet.
            if !overlay.has_written(&file.path) {
                work.report.list(file);
            }
        }
        return Ok(undeleted);
    }

    // If nothing went, the list stays whole: it may be the only record of what a killed attempt
    // deleted.
    if deleted.is_empty() {
        return Ok(undeleted);
    }
    report_deleted(&mut work.report, &deleted, lists_folder);
    if !undeleted.files.is_empty() {
        let corrected = FileList { files: deleted };
        work.state.write(&list_location, &corrected).await?;
    }
    Ok(undeleted)
}

fn report_deleted(report: &mut CleanupReport, deleted: &[DeadFile], lists_folder: &str) {
    report.files_deleted += deleted.len() as u64;
    report.bytes_deleted += deleted.iter().map(|file| file.bytes).sum::<u64>();
    if !report.deletion_lists.iter().any(|it| it == lists_folder) {
        report.deletion_lists.push(lists_folder.to_owned());
    }
}

/// Deletes files, several batches at a time. Returns those that went and those that did not.
async fn delete_files(context: &Context, files: Vec<DeadFile>) -> (Vec<DeadFile>, Undeleted) {
    let mut batches = Vec::new();
    for batch in files.chunks(BATCH_FILES) {
        batches.push(delete_batch(context, batch));
    }
    let outcomes = stream::iter(batches)
        .buffered(CONCURRENT_BATCHES)
        .concat()
        .await;

    let mut deleted = Vec::new();
    let mut undeleted = Undeleted::default();
    for (file, outcome) in files.into_iter().zip(outcomes) {
        match outcome {
            Ok(()) => deleted.push(file),
            Err(error) => {
                undeleted.files.push(file);
                undeleted.first_error.get_or_insert(error);
            }
        }
    }
    (deleted, undeleted)
}

/// Deletes one batch, and returns an outcome for each file. The files that the store was too busy
/// for are tried again, ever more slowly.
async fn delete_batch(context: &Context, files: &[DeadFile]) -> Vec<Result<()>> {
    let not_tried = Error::new(ErrorKind::Transient, "not tried");
    let mut outcomes = vec![Err(not_tried); files.len()];
    for attempt in 0..DELETE_ATTEMPTS {
        let pending = positions_to_retry(&outcomes);
        if pending.is_empty() {
            break;
        }
        if attempt > 0 {
            pause_before(attempt, context).await;
        }

        if let Err(error) = context.check_permitted().await {
            for position in pending {
                outcomes[position] = Err(error.clone());
            }
            continue;
        }

        let mut locations = Vec::with_capacity(pending.len());
        for &position in &pending {
            locations.push(files[position].path.clone());
        }
        let answers = context.store.delete_many(&locations).await;
        for (position, answer) in pending.into_iter().zip(answers) {
            outcomes[position] = answer;
        }
    }
    outcomes
}

fn positions_to_retry(outcomes: &[Result<()>]) -> Vec<usize> {
    let mut positions = Vec::new();
    for (position, outcome) in outcomes.iter().enumerate() {
        if let Err(error) = outcome
            && error.is_transient()
        {
            positions.push(position);
        }
    }
    positions
}

async fn pause_before(attempt: u32, context: &Context) {
    let shortest_ms = BASE_PAUSE_MS << attempt;
    let jitter_ms = context.random() as u64 % shortest_ms;
    let pause = Duration::from_millis(shortest_ms + jitter_ms);
    context.ambient().sleep(pause).await;
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::samples::{history, options};

    const AMBIGUOUS: Verdict = Verdict::Keep(KeepReason::Ambiguous);
    const KINDS: [Reason; 7] = [
        Reason::Data,
        Reason::Deletes,
        Reason::Manifest,
        Reason::ManifestList,
        Reason::Statistics,
        Reason::Metadata,
        Reason::Orphan,
    ];

    /// Judges a candidate of a table in `s3://lake/t`, which also writes to `s3://rows/t`. One
    /// other table lies inside its location, and one around it.
    fn judge_with(pairs: &[(&str, &str)], reason: Reason, path: &str) -> Verdict {
        let more = json!({
            "location": "s3://lake/t",
            "properties": {"write.data.path": "s3://rows/t"},
        });
        let table = history([], more).config;
        let own_locations = TableLocations::of(&table);

        let mut reachable = ReachableFiles::default();
        reachable.add("s3://lake/t/data/a=1/needed.parquet");
        reachable.add("s3://elsewhere/imported.parquet");

        let file = DeadFile {
            path: path.to_owned(),
            reason,
            bytes: 1,
        };
        judge_candidate(
            &file,
            &reachable,
            &Evidence::new(&table, &options(pairs)),
            own_locations.ownership(),
            within_others(&table.location, &["s3://lake/t/inner", "s3://lake"]),
        )
    }

    fn judge(reason: Reason, path: &str) -> Verdict {
        judge_with(&[], reason, path)
    }

    fn assert_for_every_kind(expected: Verdict, paths: &[&str]) {
        for path in paths {
            for reason in KINDS {
                assert_eq!(judge(reason, path), expected, "{reason:?} {path}");
            }
        }
    }

    #[test]
    fn an_unneeded_file_in_the_tables_own_locations_is_deleted() {
        let paths = [
            "s3://lake/t/data/a=1/dead.parquet",
            "s3a://lake/t/metadata/dead.avro",
            "s3://rows/t/dead.parquet",
        ];
        assert_for_every_kind(Verdict::Delete, &paths);
    }

    #[test]
    fn a_reachable_file_is_needed_wherever_it_lies() {
        let paths = [
            "s3://lake/t/data/a=1/needed.parquet",
            "s3a://lake/t/data/a=1/needed.parquet",
            "s3://elsewhere/imported.parquet",
        ];
        assert_for_every_kind(Verdict::Needed, &paths);
    }

    #[test]
    fn a_file_outside_the_tables_own_locations_stays() {
        let paths = [
            "s3://lake/t2/data/dead.parquet",
            "s3://elsewhere/t/data/dead.parquet",
            "s3://lake/t/../u/dead.parquet",
            // Later rules would keep these two as well.
            "s3://lake/u/export.csv",
            "s3://elsewhere/t/data/a=1/needed.parquet",
        ];
        assert_for_every_kind(Verdict::Keep(KeepReason::OutsideOwnLocations), &paths);
    }

    #[test]
    fn a_file_in_another_tables_folder_stays() {
        let paths = [
            "s3://lake/t/inner/data/dead.parquet",
            "s3://lake/t//inner/export.csv",
        ];
        assert_for_every_kind(Verdict::Keep(KeepReason::InAnotherTable), &paths);
        assert_for_every_kind(Verdict::Delete, &["s3://lake/t/inner2/dead.parquet"]);
    }

    #[test]
    fn only_an_orphan_must_look_like_an_iceberg_writers_file() {
        let path = "s3://lake/t/export.csv";
        let unknown = Verdict::Keep(KeepReason::UnknownFile);
        assert_eq!(judge(Reason::Orphan, path), unknown);
        assert_eq!(judge(Reason::Data, path), Verdict::Delete);

        let waived = [("remove-unknown-files", "true")];
        assert_eq!(judge_with(&waived, Reason::Orphan, path), Verdict::Delete);
    }

    #[test]
    fn another_origin_or_spelling_of_a_needed_file_stays() {
        let paths = [
            "s3://rows/t/data/a=1/needed.parquet",
            "s3://lake/t/data//a=1/needed.parquet",
            "s3://lake/t/data/a%3D1/needed.parquet",
        ];
        assert_for_every_kind(AMBIGUOUS, &paths);
    }

    #[test]
    fn the_name_of_a_needed_file_keeps_only_an_orphan() {
        let path = "s3://lake/t/data/a=2/needed.parquet";
        assert_eq!(judge(Reason::Orphan, path), AMBIGUOUS);
        assert_eq!(judge(Reason::Data, path), Verdict::Delete);
    }
}
