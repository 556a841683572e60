//! Reads a snapshot's manifests, to find what row retention would remove.

use std::collections::HashSet;

use twox_hash::XxHash64;

use super::age::{Age, AgeJudge};
use crate::cleanup::Work;
use crate::report::SkipReason;
use crate::runtime::error::Result;
use crate::spec::manifest::{
    Content, DataFile, Manifest, ManifestFile, ManifestList, MetricsProjection, Scanner,
};
use crate::spec::metadata::Snapshot;

/// The most straddlers that one pass rewrites. The others wait for the next run.
const MAX_STRADDLERS: usize = 200_000;

/// What a snapshot holds that is too old.
#[derive(Default)]
pub(super) struct Survey {
    /// The rows of all data files, less those that are deleted by position.
    pub all_rows: u64,
    /// The files that are all too old.
    pub old: Tally,
    /// The rows of those files that are known to be deleted already.
    pub old_deleted_rows: u64,
    /// A hash of the path of each of those files.
    old_paths: HashSet<u64>,
    /// The paths of the manifests that have none of them.
    pub other_manifests: HashSet<String>,
    /// The files to rewrite, in the order of their paths, without their metrics.
    pub straddlers: Vec<DataFile>,
    /// The rows of the straddlers for which there was no room.
    pub unlisted_rows: u64,
}

/// Some data files, added up.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub files: u64,
    pub rows: u64,
    pub bytes: u64,
}

impl Survey {
    /// Surveys a snapshot. The step's report is told of the files that cannot be judged.
    pub(super) async fn of(work: &mut Work<'_>, judge: &AgeJudge, head: &Snapshot) -> Result<Self> {
        let config = &work.table.config;
        let list = ManifestList::of_snapshot(work.context, head).await?;
        let mut survey = Self::default();

        let mut to_read = Vec::new();
        for listed in list.of_data() {
            match listed.counts {
                Some(counts) if judge.rules_out(config, listed) => {
                    survey.all_rows += counts.live_rows().max(0) as u64;
                    survey.other_manifests.insert(listed.path.clone());
                }
                _ => to_read.push(listed),
            }
        }

        let understood_specs = config.understood_specs();
        let report = &mut work.report;
        // An earlier turn of the same run has listed the same files.
        report.skipped.clear();
        let visit = |listed: &ManifestFile, manifest: &Manifest| {
            let old_files_before = survey.old.files;
            for file in manifest.entries.iter().map(|entry| &entry.file) {
                survey.all_rows += file.rows();
                let mut skip = |reason, detail: &str| {
                    report.skip(reason, || detail.to_owned(), &file.path, file.bytes());
                };
                match judge.age_of(config, file) {
                    Age::NotDue => {}
                    Age::Unproven => skip(
                        SkipReason::Unproven,
                        "the file has no bounds for row-ttl-column, so it stays until its whole \
                         partition is past",
                    ),
                    _ if !understood_specs.contains(&listed.spec_id) => skip(
                        SkipReason::UnknownTransform,
                        "its partition spec has a transform that icepress does not know",
                    ),
                    _ if file.record_count < 0 => skip(
                        SkipReason::UnknownRowCount,
                        "the manifest gives no row count",
                    ),
                    Age::Old => survey.add_old(file),
                    Age::Straddles => survey.add_straddler(file),
                }
            }
            if survey.old.files == old_files_before {
                survey.other_manifests.insert(listed.path.clone());
            }
            Ok(())
        };
        let mut scanner = Scanner::new(work.context, config, 0);
        scanner.scan(&to_read, &projection(judge), visit).await?;
        if survey.old.files > 0 || !survey.straddlers.is_empty() {
            survey.subtract_deletes(&mut scanner, &list).await?;
        }

        survey.straddlers.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(survey)
    }

    /// Whether the survey found this file to be all too old.
    pub(super) fn has_as_old(&self, file: &DataFile) -> bool {
        self.old_paths.contains(&hash_of(&file.path))
    }

    /// An equality delete may match any number of rows or none, so only positions are counted.
    async fn subtract_deletes(&mut self, scanner: &mut Scanner, list: &ManifestList) -> Result<()> {
        let visit = |_: &ManifestFile, manifest: &Manifest| {
            for file in manifest.entries.iter().map(|entry| &entry.file) {
                if file.content == Content::PositionDeletes {
                    self.all_rows = self.all_rows.saturating_sub(file.rows());
                }
                let referenced = file.referenced_data_file().map(hash_of);
                if referenced.is_some_and(|hash| self.old_paths.contains(&hash)) {
                    self.old_deleted_rows += file.rows();
                }
            }
            Ok(())
        };
        let everything = MetricsProjection::Everything;
        scanner.scan(&list.of_deletes(), &everything, visit).await
    }

    fn add_old(&mut self, file: &DataFile) {
        self.old.add(file);
        self.old_paths.insert(hash_of(&file.path));
    }

    fn add_straddler(&mut self, file: &DataFile) {
        if self.straddlers.len() >= MAX_STRADDLERS {
            self.unlisted_rows += file.rows();
            return;
        }
        self.straddlers.push(DataFile {
            metrics: None,
            ..file.clone()
        });
    }
}

impl Tally {
    pub(super) fn add(&mut self, file: &DataFile) {
        self.files += 1;
        self.rows += file.rows();
        self.bytes += file.bytes();
    }
}

/// The metrics that a judge needs.
pub(super) fn projection(judge: &AgeJudge) -> MetricsProjection {
    MetricsProjection::Columns([judge.cutoff.field_id].into())
}

pub(super) fn hash_of(path: &str) -> u64 {
    XxHash64::oneshot(0, path.as_bytes())
}
