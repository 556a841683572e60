//! Stores lists of dead files, and deletes them. Every deletion of a table's files passes through here.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::Work;
use super::evidence::{self, Evidence};
use super::reachable::{PathMatch, ReachableFiles};
use crate::catalog::Neighbour;
use crate::context::Context;
use crate::report::{DeadFile, Reason, SkipReason};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::metadata::table_locations::{TableLocations, within_others};
use crate::store::join;

/// The table is looked at again before each segment.
const SEGMENT_FILES: usize = 10_000;
const CANDIDATES: &str = "candidates";
const BATCH_FILES: usize = 1000;
const CONCURRENT_BATCHES: usize = 4;
const DELETE_ATTEMPTS: u32 = 7;

/// The files that one job has found dead, in stored *segments*.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct DeletionQueue {
    /// The folder of its deletion lists: a time, and an id.
    #[serde(deserialize_with = "crate::store::state_folder::inner_names")]
    name: String,
    /// The segments not yet dealt with.
    #[serde(deserialize_with = "crate::store::state_folder::inner_names")]
    segments: Vec<(Reason, String)>,
    /// Files that are not in a segment yet. [`DeletionQueue::flush`] must come before a checkpoint.
    #[serde(skip)]
    loose: BTreeMap<Reason, Vec<DeadFile>>,
}

#[derive(Serialize, Deserialize)]
struct FileList {
    files: Vec<DeadFile>,
}

impl DeletionQueue {
    pub(super) fn new(context: &Context) -> Self {
        let time = chrono::DateTime::from_timestamp_millis(context.now_ms())
            .unwrap_or_default()
            .format("%Y%m%dT%H%M%SZ");
        Self {
            name: format!("{time}-{}", context.new_id()),
            ..Self::default()
        }
    }

    pub(super) async fn add(&mut self, work: &Work<'_>, file: DeadFile) -> Result<()> {
        let files = self.loose.entry(file.reason).or_default();
        files.push(file);
        if files.len() >= SEGMENT_FILES {
            self.flush(work).await
        } else {
            Ok(())
        }
    }

    pub(super) async fn flush(&mut self, work: &Work<'_>) -> Result<()> {
        for (reason, files) in std::mem::take(&mut self.loose) {
            // A twin of this step numbers its segments alike.
            let name = format!("{:05}-{}.json", self.segments.len(), work.context.new_id());
            work.state
                .write(&candidates(work, &name), &FileList { files })
                .await?;
            self.segments.push((reason, name));
        }
        Ok(())
    }

    /// Deletes what the table does not reach by now. Gives false if the deadline came first.
    pub(super) async fn run(
        &mut self,
        work: &mut Work<'_>,
        reach: &mut ReachableFiles,
    ) -> Result<bool> {
        self.flush(work).await?;
        self.segments.sort();
        let folder = join(&work.deletion_lists, &self.name);
        // A file that cannot be deleted stays in its segment, and does not hold up the others.
        let (mut stuck, mut failure) = (0, None);
        while let Some((_, name)) = self.segments.get(stuck) {
            work.context.check_permitted().await?;
            work.refresh().await?;
            work.check_deletion_is_allowed()?;
            if !reach.extend(work.context, &work.table).await? {
                break;
            }
            let mut left = Vec::new();
            // A step that was killed may have done this one since the checkpoint.
            if let Some(FileList { files }) = work.recall(&format!("{CANDIDATES}/{name}")).await? {
                let dead = still_dead(work, reach, files).await?;
                left = delete_and_record(work, dead, &folder, name).await?;
                if left.is_empty() {
                    work.state.store.delete(&candidates(work, name)).await?;
                }
            }
            if left.is_empty() {
                self.segments.remove(stuck);
            } else {
                let (files, errors): (_, Vec<_>) = left.into_iter().unzip();
                work.state
                    .write(&candidates(work, name), &FileList { files })
                    .await?;
                (stuck, failure) = (stuck + 1, failure.or(errors.into_iter().next()));
            }
            if work.context.is_past_deadline() {
                break;
            }
        }
        failure.map_or(Ok(self.segments.is_empty()), Err)
    }

    /// Gives the job up.
    pub(super) async fn abandon(self, work: &Work<'_>) {
        let locations: Vec<String> = self
            .segments
            .iter()
            .map(|(_, name)| candidates(work, name))
            .collect();
        for batch in locations.chunks(BATCH_FILES) {
            work.state.store.delete_many(batch).await;
        }
    }
}

fn candidates(work: &Work<'_>, name: &str) -> String {
    join(&work.state.location, &format!("{CANDIDATES}/{name}"))
}

/// The last word on what is deleted.
async fn still_dead(
    work: &mut Work<'_>,
    reach: &ReachableFiles,
    mut files: Vec<DeadFile>,
) -> Result<Vec<DeadFile>> {
    let home = TableLocations::of(&work.table.definition);
    let location = work.table.definition.location.clone();
    let theirs = within_others(
        &location,
        &Vec::from_iter(
            work.neighbours()
                .await?
                .iter()
                .filter_map(Neighbour::folder),
        ),
    );
    let mut is_ours = home.ownership();
    let evidence = Evidence::new(&work.table.definition, &work.options);
    files.retain(|file| {
        let (reason, detail) = match reach.path_match(&file.path) {
            Some(PathMatch::Same) => return false,
            _ if !is_ours(&file.path) => (
                SkipReason::OutsideTable,
                "not inside the table's own locations",
            ),
            _ if theirs(&file.path) => {
                (SkipReason::OutsideTable, "inside another table's location")
            }
            _ if file.reason == Reason::Orphan && !evidence.allows(&file.path) => {
                evidence::UNKNOWN_FILE
            }
            // A manifest named this very file, so its name alone raises no doubt.
            Some(PathMatch::OtherFolder) if file.reason != Reason::Orphan => return true,
            Some(_) => (
                SkipReason::Ambiguous,
                "it could be another spelling of a file that the table needs",
            ),
            None => return true,
        };
        work.report
            .skip(reason, || detail.to_owned(), &file.path, file.bytes);
        false
    });
    Ok(files)
}

/// Gives the files that could not be deleted.
async fn delete_and_record(
    work: &mut Work<'_>,
    files: Vec<DeadFile>,
    folder: &str,
    name: &str,
) -> Result<Vec<(DeadFile, Error)>> {
    work.context.check_cancelled()?;
    let (mut deleted, mut left) = (Vec::new(), Vec::new());
    // What is left of a segment after a failure is shorter, so it will have a list of its own.
    let list = join(folder, &format!("{}-{name}", files.len()));
    if !files.is_empty() {
        // The list comes first, so that nothing is ever deleted without a record from which to restore it.
        let listed = FileList { files };
        work.state.write(&list, &listed).await?;
        let files = listed.files;
        let batches: Vec<_> = files
            .chunks(BATCH_FILES)
            .map(|batch| delete_batch(work.context, batch))
            .collect();
        let outcomes = stream::iter(batches)
            .buffered(CONCURRENT_BATCHES)
            .concat()
            .await;
        for (file, outcome) in files.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => deleted.push(file),
                Err(error) => left.push((file, error)),
            }
        }
    }
    let report = &mut work.report;
    if let Some(overlay) = work.overlay {
        // A file that the run itself would write has no name yet.
        for file in deleted
            .into_iter()
            .filter(|file| !overlay.has_written(&file.path))
        {
            report.list(file);
        }
        return Ok(left);
    }
    report.files_deleted += deleted.len() as u64;
    report.bytes_deleted += deleted.iter().map(|file| file.bytes).sum::<u64>();
    if !deleted.is_empty() && !report.deletion_lists.iter().any(|listed| listed == folder) {
        report.deletion_lists.push(folder.to_owned());
    }
    // If nothing went now, the list stays whole: it may be all that a killed attempt left of what it deleted.
    if !deleted.is_empty() && !left.is_empty() {
        work.state
            .write(&list, &FileList { files: deleted })
            .await?;
    }
    Ok(left)
}

/// Tries again, ever more slowly, the files that the store was too busy for.
async fn delete_batch(context: &Context, files: &[DeadFile]) -> Vec<Result<()>> {
    let mut outcomes = vec![Err(Error::new(ErrorKind::Transient, "not tried")); files.len()];
    for attempt in 0..DELETE_ATTEMPTS {
        let is_pending = |&at: &usize| {
            outcomes[at]
                .as_ref()
                .is_err_and(|error: &Error| error.kind() == ErrorKind::Transient)
        };
        let pending: Vec<usize> = (0..files.len()).filter(is_pending).collect();
        if pending.is_empty() {
            break;
        }
        if attempt > 0 {
            let shortest_ms = 50 << attempt;
            context
                .ambient()
                .sleep(Duration::from_millis(
                    shortest_ms + context.random() as u64 % shortest_ms,
                ))
                .await;
        }
        if let Err(error) = context.check_permitted().await {
            pending
                .into_iter()
                .for_each(|at| outcomes[at] = Err(error.clone()));
            continue;
        }
        let locations: Vec<String> = pending.iter().map(|&at| files[at].path.clone()).collect();
        pending
            .into_iter()
            .zip(context.store.delete_many(&locations).await)
            .for_each(|(at, outcome)| outcomes[at] = outcome);
    }
    outcomes
}
