//! The step that merges small manifests. It changes no data file, and deletes none.
//!
//! [`merge`] chooses the manifests and [`joiner`] makes their replacements. This file commits them
//! as a `replace` snapshot, and again for as long as a merge leaves small manifests over.

mod joiner;
mod merge;

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;

use super::step::{CleanupStep, Scope};
use super::work::{Ended, Work};
use crate::options::{Options, defaults};
use crate::report::SkipReason;
use crate::runtime::error::Result;
use crate::spec::manifest::{ManifestList, Scanner};
use crate::spec::metadata::{NewSnapshot, TableMetadata};
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::{self, Attempt, Change, CommitOutcome, Update, summary};
use merge::{Merge, merge_small_manifests};

/// The fewest manifests that can be merged.
const MIN_INPUTS: u64 = 2;

/// Merges small manifests.
pub(crate) struct RewriteManifests;

#[async_trait]
impl CleanupStep for RewriteManifests {
    fn name(&self) -> &'static str {
        "manifests"
    }

    fn title(&self) -> &'static str {
        "Merging manifests"
    }

    fn is_switched_on(&self, options: &Options) -> bool {
        options
            .manifest_merging
            .unwrap_or(defaults::MANIFEST_MERGING)
    }

    fn deletes_files(&self) -> bool {
        false
    }

    fn idle_message(&self) -> &'static str {
        "Too few manifests are small to be worth merging (min-input-manifests)."
    }

    async fn run(&self, work: &mut Work<'_>, scope: Scope) -> Result<Ended> {
        let default_min_inputs = match scope {
            Scope::Everything => defaults::MIN_INPUT_MANIFESTS,
            Scope::OnlyWhatIsDue => defaults::MIN_INPUT_MANIFESTS_UNDER_MAINTAIN,
        };
        let asked = work.options.min_input_manifests;
        let min_inputs = asked.unwrap_or(default_min_inputs).max(MIN_INPUTS) as usize;

        loop {
            let mut change = ManifestRewrite::new(work, min_inputs);
            let ended = change.commit().await?;
            let goes_on = change.has_landed && change.merge.leaves_small_manifests;
            if !goes_on {
                return Ok(ended);
            }
            if work.context.is_past_deadline() {
                return Ok(Ended::Interrupted);
            }
            work.refresh().await?;
        }
    }
}

/// The commit of one merge.
struct ManifestRewrite<'a, 'w> {
    work: &'a mut Work<'w>,
    branch: String,
    min_inputs: usize,
    /// The latest attempt's merge. It serves the next attempt too, if its sources are unchanged.
    merge: Merge,
    merged_from: Option<Sources>,
    has_landed: bool,
}

/// The manifests that a merge replaces, as a manifest list has them. A manifest's record can change
/// while its path stays, when an upgrade of the format gives it row ids.
#[derive(PartialEq)]
struct Sources {
    format_version: i64,
    first_row_ids: BTreeMap<String, Option<i64>>,
}

impl<'a, 'w> ManifestRewrite<'a, 'w> {
    fn new(work: &'a mut Work<'w>, min_inputs: usize) -> Self {
        let branch = work.branch().to_owned();
        Self {
            work,
            branch,
            min_inputs,
            merge: Merge::default(),
            merged_from: None,
            has_landed: false,
        }
    }

    async fn commit(&mut self) -> Result<Ended> {
        let Work {
            context,
            catalog,
            name,
            ..
        } = *self.work;
        let writer = SnapshotWriter::new(context);
        let snapshot_id = writer.snapshot_id;

        match transaction::commit(context, catalog, name, self, writer).await? {
            CommitOutcome::Landed(landed) => {
                self.has_landed = true;
                self.work.report.snapshot_id = Some(snapshot_id.to_string());
                self.work.report.manifests_after = summary::manifest_count(&landed.summary);
                Ok(Ended::Finished)
            }
            CommitOutcome::Stopped(ended) => Ok(ended),
            CommitOutcome::Conflict => Ok(self.work.lost()),
            CommitOutcome::Unknown(error) => Ok(Ended::Unknown(error)),
        }
    }

    /// Why the branch must stay where it is for now, as a clause, if a merge would move it.
    fn reason_to_wait(&self, list: &ManifestList) -> Option<String> {
        let work = &self.work;
        if !work.options.awaits_publication || list.manifests.len() < self.min_inputs {
            return None;
        }
        work.table
            .unpublished_work(&self.branch, work.context.now_ms())
    }

    fn sources_in(&self, list: &ManifestList, paths: &HashSet<String>) -> Sources {
        let sources = list.manifests.iter().filter(|it| paths.contains(&it.path));
        Sources {
            format_version: self.work.table.config.format_version.into(),
            first_row_ids: sources
                .map(|listed| (listed.path.clone(), listed.first_row_id))
                .collect(),
        }
    }
}

#[async_trait]
impl Change for ManifestRewrite<'_, '_> {
    type Stop = Ended;

    fn table(&self) -> &TableMetadata {
        &self.work.table
    }

    async fn reload(&mut self) -> Result<()> {
        self.work.refresh().await
    }

    async fn build(&mut self, writer: &mut SnapshotWriter) -> Result<Attempt<Ended>> {
        let context = self.work.context;
        let branch = &self.branch;
        let Some(head) = self.work.head()? else {
            return Ok(Attempt::Stop(Ended::Finished));
        };

        let list = ManifestList::of_snapshot(context, &head).await?;
        if let Some(cause) = self.reason_to_wait(&list) {
            let message =
                format!("Merging manifests is put off, for at most a day, because {cause}.");
            let report = &mut self.work.report;
            report.skip(SkipReason::AwaitingPublication, || cause, branch, 0);
            return Ok(Attempt::Stop(Ended::Idle(message)));
        }

        let is_first_commit = self.work.report.snapshot_id.is_none();
        let mut scanner = Scanner::new(context, &self.work.table.config, 0);
        if self.merged_from != Some(self.sources_in(&list, &self.merge.sources)) {
            // Once a merge has been cut short, the next finishes what it began.
            let min_inputs = if is_first_commit {
                self.min_inputs
            } else {
                MIN_INPUTS as usize
            };
            let config = &self.work.table.config;
            self.merge =
                merge_small_manifests(context, config, &scanner, writer, &list, min_inputs).await?;
            self.merged_from = Some(self.sources_in(&list, &self.merge.sources));
        }

        if is_first_commit {
            let live = list.manifests.iter().filter(|it| it.may_be_live()).count();
            self.work.report.manifests_before = live as u64;
            self.work.report.manifests_after = live as u64;
        }
        let Merge {
            sources,
            manifests,
            entries,
            ..
        } = &self.merge;
        if sources.is_empty() {
            return Ok(Attempt::Stop(Ended::Finished));
        }

        let table = &self.work.table;
        let mut summary = summary::of_same_files(&head.summary());
        summary.insert("entries-processed".to_owned(), entries.to_string());
        let mut snapshot = NewSnapshot::after(table, &head, writer.snapshot_id, summary)?;
        let config = &table.config;
        writer
            .write_manifest_list(
                config,
                &mut scanner,
                &list,
                manifests,
                sources,
                &mut snapshot,
            )
            .await?;

        let update = Update::add_snapshot(context, table, branch, snapshot)?;
        Ok(Attempt::Publish(Box::new(update)))
    }
}
