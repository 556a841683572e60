//! Snapshot expiry.
//!
//! The snapshots are stored before the commit that removes them, so a crash leaks nothing. Once a
//! reload shows them gone, what they reached and no kept snapshot reaches is listed, then deleted.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::deleter::DeletionQueue;
use super::reachable::{
    PathMatch, ReachableFiles, SNAPSHOTS_AT_ONCE, Seen, read_lists, read_manifests,
};
use super::retention::Retention;
use super::{Ended, Work, guards};
use crate::catalog::Swap;
use crate::report::{DeadFile, Reason, SkipReason};
use crate::runtime::error::{ErrorKind, Result};
use crate::spec::manifest::ManifestFile;
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::transaction::publish::{Landing, Retries, publish};

const CHECKPOINT: &str = "expire.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// The run that last selected snapshots. It selects no more, or it could chase a writer for ever.
    run_id: String,
    job: Option<ExpiryProgress>,
}

#[derive(Default, Serialize, Deserialize)]
struct ExpiryProgress {
    /// Expired snapshots whose files have not been listed yet.
    snapshots: Vec<Snapshot>,
    /// Statistics and metadata files that go with them.
    files: Vec<DeadFile>,
    reach: ReachableFiles,
    /// The manifests and content files that are in the sweep.
    listed: Seen,
    sweep: DeletionQueue,
}

pub(super) async fn run(work: &mut Work<'_>) -> Result<Ended> {
    work.check_deletion_is_allowed()?;
    let mut checkpoint: Checkpoint = work.recall(CHECKPOINT).await?.unwrap_or_default();
    let is_selected = checkpoint.run_id == work.run_id;
    // An earlier job's commit may not have landed. If it lands later, its files are left as orphans.
    if let Some(job) = &mut checkpoint.job {
        job.forget_kept(&work.table);
    }
    if !is_selected && let Some(ended) = remove_snapshots(work, &mut checkpoint).await? {
        return Ok(ended);
    }
    let Some(job) = &mut checkpoint.job else {
        return Ok(Ended::Finished);
    };
    work.refresh().await?;
    job.forget_kept(&work.table);
    let mut is_finished = job.reach.extend(work.context, &work.table).await?;
    if is_finished && !(job.snapshots.is_empty() && job.files.is_empty()) {
        is_finished = job.list_dead_files(work).await?;
        job.sweep.flush(work).await?;
        // Once manifests start to go, they can no longer tell what else must.
        work.save(CHECKPOINT, &checkpoint).await?;
    }
    if is_finished && let Some(job) = &mut checkpoint.job {
        is_finished = job.sweep.run(work, &mut job.reach).await?;
    }
    checkpoint.job.take_if(|_| is_finished);
    work.save(CHECKPOINT, &checkpoint).await?;
    Ok(if is_finished {
        Ended::Finished
    } else {
        Ended::Interrupted
    })
}

/// Commits the removal of whatever has expired, unless that ends the work.
async fn remove_snapshots(
    work: &mut Work<'_>,
    checkpoint: &mut Checkpoint,
) -> Result<Option<Ended>> {
    let (context, mut retries) = (
        work.context,
        Retries::new(work.context, &work.table.definition)?,
    );
    // What an unfinished job took for reached may be about to expire.
    if let Some(job) = &mut checkpoint.job {
        job.reach = ReachableFiles::default();
    }
    let mut is_alone = false;
    loop {
        context.check_cancelled()?;
        work.check_deletion_is_allowed()?;
        let table = &work.table;
        let selection = Retention::new(table, &work.options, context.now_ms())?.select(table);
        work.report
            .skipped
            .retain(|skipped| skipped.is(SkipReason::UnreadNeighbour));
        for (dependant, snapshots) in &selection.held_back {
            work.report.skip(
                dependant.reason(),
                || dependant.explain(*snapshots),
                dependant.name(),
                0,
            );
        }
        if selection.snapshot_ids.is_empty() && selection.ref_names.is_empty() {
            checkpoint.run_id = work.run_id.to_owned();
            return Ok(None);
        }
        if !std::mem::replace(&mut is_alone, true) {
            guards::check_registered_once(work).await?;
        }
        let table = &work.table;
        let next = table.without(context, &selection.snapshot_ids, &selection.ref_names)?;
        let is_expired = |id: &i64| selection.snapshot_ids.contains(id);
        let statistics = table
            .statistics()?
            .into_iter()
            .filter(|file| is_expired(&file.snapshot_id));
        let statistics = statistics.map(|file| DeadFile {
            path: file.statistics_path,
            reason: Reason::Statistics,
            bytes: file.file_size_in_bytes,
        });
        let metadata = next
            .obsolete(work.catalog)
            .into_iter()
            .map(|path| DeadFile {
                path,
                reason: Reason::Metadata,
                bytes: 0,
            });
        let job = checkpoint.job.get_or_insert_with(|| ExpiryProgress {
            sweep: DeletionQueue::new(context),
            ..ExpiryProgress::default()
        });
        // Whoever beat an earlier attempt may have removed its snapshots, so they stay in the job.
        job.files.extend(statistics.chain(metadata));
        job.files.sort_by(|a, b| a.path.cmp(&b.path));
        job.files.dedup_by(|a, b| a.path == b.path);
        job.snapshots
            .retain(|snapshot| !is_expired(&snapshot.snapshot_id));
        job.snapshots.extend(
            table
                .snapshots
                .iter()
                .filter(|snapshot| is_expired(&snapshot.snapshot_id))
                .cloned(),
        );
        work.save(CHECKPOINT, checkpoint).await?;

        // Where the catalog names the metadata file, only the effect can show that the commit landed.
        let landing = |now: &TableMetadata| {
            let has_effect = !now
                .snapshots
                .iter()
                .any(|snapshot| is_expired(&snapshot.snapshot_id))
                && !selection
                    .ref_names
                    .iter()
                    .any(|name| now.refs.contains_key(name));
            if work.catalog.writes_metadata() && has_effect {
                Landing::Landed
            } else {
                Landing::Absent
            }
        };
        let setback = match publish(context, work.catalog, work.name, table, &next, landing).await {
            Ok(Swap::Committed) => {
                work.report.snapshots_expired += selection.snapshot_ids.len() as u64;
                work.report.refs_removed.extend(selection.ref_names);
                checkpoint.run_id = work.run_id.to_owned();
                return Ok(None);
            }
            Ok(Swap::Unknown(error)) => return Ok(Some(Ended::Unknown(error))),
            Ok(Swap::Conflict) => Ok(()),
            Err(error) => Err(error),
        };
        context
            .discard((!work.catalog.writes_metadata()).then_some(next.location))
            .await;
        if setback
            .as_ref()
            .is_err_and(|error| !retries.should_retry(error))
            || !retries.pause(context).await
        {
            return setback.map(|()| Some(work.lost()));
        }
        work.refresh().await?;
    }
}

impl ExpiryProgress {
    fn forget_kept(&mut self, table: &TableMetadata) {
        let kept: HashSet<i64> = table
            .snapshots
            .iter()
            .map(|snapshot| snapshot.snapshot_id)
            .collect();
        self.snapshots
            .retain(|snapshot| !kept.contains(&snapshot.snapshot_id));
    }

    /// Moves what the expired snapshots alone reach into the sweep. Gives false if the deadline came first.
    async fn list_dead_files(&mut self, work: &mut Work<'_>) -> Result<bool> {
        let mut has_worked = false;
        while !self.snapshots.is_empty() {
            if has_worked && work.context.is_past_deadline() {
                return Ok(false);
            }
            let rest = self.snapshots.len().saturating_sub(SNAPSHOTS_AT_ONCE);
            let snapshots: Vec<&Snapshot> = self.snapshots[rest..].iter().collect();
            let (mut lists, mut dead_lists, mut unread, mut queued) = (
                read_lists(work.context, &snapshots),
                Vec::new(),
                Vec::new(),
                HashSet::new(),
            );
            for snapshot in snapshots {
                let Some(list) = lists.next().await?.map(readable).transpose()?.flatten() else {
                    continue;
                };
                dead_lists.extend(snapshot.manifest_list.clone().map(|path| DeadFile {
                    path,
                    reason: Reason::ManifestList,
                    bytes: list.bytes,
                }));
                let is_new = |listed: &ManifestFile| {
                    !self.reach.has_manifest(&listed.path)
                        && !self.listed.contains(&listed.path)
                        && queued.insert(listed.path.clone())
                };
                unread.extend(list.manifests.into_iter().filter(is_new));
            }
            let mut manifests = read_manifests(work.context, unread);
            while let Some((listed, files)) = manifests.next().await? {
                work.context.check_cancelled()?;
                if std::mem::replace(&mut has_worked, true) && work.context.is_past_deadline() {
                    return Ok(false);
                }
                let Some(files) = readable(files)? else {
                    self.listed.insert(&listed.path);
                    continue;
                };
                for file in files {
                    let reason = if file.holds_deletes {
                        Reason::Deletes
                    } else {
                        Reason::Data
                    };
                    self.add(
                        work,
                        DeadFile {
                            path: file.path,
                            reason,
                            bytes: file.bytes,
                        },
                    )
                    .await?;
                }
                self.add(
                    work,
                    DeadFile {
                        path: listed.path.clone(),
                        reason: Reason::Manifest,
                        bytes: listed.length.max(0) as u64,
                    },
                )
                .await?;
                self.listed.insert(&listed.path);
            }
            for list in dead_lists {
                self.add(work, list).await?;
            }
            self.snapshots.truncate(rest);
            has_worked = true;
        }
        for mut file in std::mem::take(&mut self.files) {
            if file.reason == Reason::Metadata {
                // The log does not record sizes.
                file.bytes = work
                    .context
                    .store
                    .get_tail(&file.path, 1)
                    .await
                    .map_or(0, |(_, size)| size);
            }
            self.add(work, file).await?;
        }
        Ok(true)
    }

    async fn add(&mut self, work: &Work<'_>, file: DeadFile) -> Result<()> {
        let is_dead = self.reach.path_match(&file.path) != Some(PathMatch::Same)
            && self.listed.insert(&file.path);
        if is_dead {
            self.sweep.add(work, file).await
        } else {
            Ok(())
        }
    }
}

/// An expired snapshot's file that is gone or damaged only leaves orphans. Any other trouble may pass.
fn readable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => {
            tracing::warn!("the files of an expired snapshot are left to orphan removal: {error}");
            Ok(None)
        }
        other => other.map(Some),
    }
}
