//! Removes whole files whose rows are all too old, as `delete` snapshots.

use std::collections::HashSet;

use async_trait::async_trait;

use super::age::{Age, AgeJudge};
use super::rule::Rule;
use super::survey::{Survey, Tally, projection};
use crate::cleanup::{Ended, Work};
use crate::lifecycle::edit::{self, Edit, Edited, Prepared};
use crate::runtime::error::Result;
use crate::spec::manifest::{Manifest, ManifestFile, ManifestList, MetricsProjection, Scanner};
use crate::spec::metadata::Snapshot;
use crate::spec::summary_keys::{ROW_CUTOFF_KEY, RUN_ID_KEY};
use crate::transaction::snapshot_writer::FileChanges;
use crate::transaction::summary::{FileCounts, Operation};

/// The most data files that one snapshot removes, which bounds the memory of its commit.
const MAX_FILES: usize = 100_000;

/// The manifests that are read between two looks at that limit.
const MANIFESTS_AT_ONCE: usize = 8;

/// The removal of the next of a survey's old files.
struct Dropping<'a> {
    rule: &'a Rule,
    judge: &'a AgeJudge,
    survey: &'a Survey,
    /// The paths of the manifests that have been found since the survey to have no such file.
    other_manifests: HashSet<String>,
    /// The data files that the latest attempt removes.
    dropped: Tally,
}

/// Removes those of the survey's old files that are still live. Files that were added since are
/// left to the next run, because the guard has not counted them. Gives an ending if the step must
/// stop.
pub(super) async fn drop_old_files(
    work: &mut Work<'_>,
    rule: &Rule,
    judge: &AgeJudge,
    survey: &Survey,
) -> Result<Option<Ended>> {
    let mut dropping = Dropping {
        rule,
        judge,
        survey,
        other_manifests: HashSet::new(),
        dropped: Tally::default(),
    };

    let mut files_left = survey.old.files;
    while files_left > 0 {
        match edit::commit(work, &mut dropping).await? {
            Edited::Landed(_) => {}
            Edited::Unneeded => break,
            Edited::Stopped(ended) => return Ok(Some(ended)),
        }

        let Tally { files, rows, bytes } = dropping.dropped;
        let removed = work.report.rows.get_or_insert_default();
        removed.files_dropped += files;
        removed.rows_removed += rows;
        removed.bytes_dropped += bytes;

        files_left = files_left.saturating_sub(files);
        if files_left > 0 {
            if work.context.is_past_deadline() {
                return Ok(Some(Ended::Interrupted));
            }
            work.refresh().await?;
        }
    }
    Ok(None)
}

#[async_trait]
impl Edit for Dropping<'_> {
    async fn prepare(
        &mut self,
        work: &Work<'_>,
        head: &Snapshot,
        list: &ManifestList,
        scanner: &mut Scanner,
    ) -> Result<Option<Prepared>> {
        self.rule.check_still_holds(work)?;

        let mut files = FileChanges::default();
        self.add_data_files(work, list, scanner, &mut files).await?;
        if files.removed.is_empty() {
            return Ok(None);
        }
        add_delete_files(work, list, scanner, &mut files).await?;

        let counts = FileCounts::of(&[], &files.removed);
        let mut summary = counts.summary(&head.summary(), Operation::Delete);
        summary.insert(ROW_CUTOFF_KEY.to_owned(), self.judge.cutoff.to_string());
        summary.insert(RUN_ID_KEY.to_owned(), work.run_id.to_owned());
        Ok(Some(Prepared { files, summary }))
    }
}

impl Dropping<'_> {
    async fn add_data_files(
        &mut self,
        work: &Work<'_>,
        list: &ManifestList,
        scanner: &mut Scanner,
        files: &mut FileChanges,
    ) -> Result<()> {
        let config = &work.table.config;
        let mut manifests = list.of_data();
        manifests.retain(|listed| {
            !self.survey.other_manifests.contains(&listed.path)
                && !self.other_manifests.contains(&listed.path)
                && !self.judge.rules_out(config, listed)
        });

        self.dropped = Tally::default();
        let projection = projection(self.judge);
        for some in manifests.chunks(MANIFESTS_AT_ONCE) {
            if files.removed.len() >= MAX_FILES {
                break;
            }
            let visit = |listed: &ManifestFile, manifest: &Manifest| {
                let old = manifest.entries.iter().filter(|entry| {
                    let file = &entry.file;
                    self.survey.has_as_old(file) && self.judge.age_of(config, file) == Age::Old
                });
                let mut old = old.peekable();
                if old.peek().is_none() {
                    self.other_manifests.insert(listed.path.clone());
                    return Ok(());
                }

                let room = MAX_FILES - files.removed.len();
                for entry in old.take(room) {
                    self.dropped.add(&entry.file);
                    files.removed.push(entry.clone());
                }
                if room > 0 {
                    files.touched_manifests.insert(listed.path.clone());
                }
                Ok(())
            };
            scanner.scan(some, &projection, visit).await?;
        }
        Ok(())
    }
}

/// Also removes the deletion vectors and position delete files that are for one removed file alone.
/// Other delete files may apply to files that stay, and compaction removes them once they do not.
async fn add_delete_files(
    work: &Work<'_>,
    list: &ManifestList,
    scanner: &mut Scanner,
    files: &mut FileChanges,
) -> Result<()> {
    let understood_specs = work.table.config.understood_specs();
    let dropped_paths = files.removed_paths();
    let mut dead = Vec::new();
    let mut touched = HashSet::new();
    let mut live_puffin_files = HashSet::new();

    let visit = |listed: &ManifestFile, manifest: &Manifest| {
        for entry in &manifest.entries {
            let referenced = entry.file.referenced_data_file();
            let is_dead = referenced.is_some_and(|path| dropped_paths.contains(path));
            if is_dead && understood_specs.contains(&listed.spec_id) {
                dead.push(entry.clone());
                touched.insert(listed.path.clone());
            } else if entry.file.is_deletion_vector() {
                live_puffin_files.insert(entry.file.path.clone());
            }
        }
        Ok(())
    };
    scanner
        .scan(&list.of_deletes(), &MetricsProjection::Everything, visit)
        .await?;

    files.removed.extend(dead);
    files.touched_manifests.extend(touched);
    files.live_puffin_files = live_puffin_files;
    Ok(())
}
