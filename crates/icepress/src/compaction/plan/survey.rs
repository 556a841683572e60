//! Reads a snapshot's manifests once, to find its candidates and to measure it for the report.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::activity::Activity;
use super::choice::Choice;
use super::holders::Holdings;
use super::select::{Candidate, EqualityWork, Selector, UnreadableDeletes};
use super::target::Target;
use crate::compaction::bookmark::Cleared;
use crate::compaction::model::{PlanHeader, Settings};
use crate::compaction::sort::OverlapStats;
use crate::context::Context;
use crate::data::deletes::position::{PositionCache, PositionReader};
use crate::data::deletes::{DeleteIndex, DeleteUnion, Liveness};
use crate::data::read::ColumnResolver;
use crate::data::write::Layout;
use crate::expr::filter::Filter;
use crate::report::{Report, SkipReason};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::units::format_size;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{
    Manifest, ManifestEntry, ManifestFile, ManifestList, MetricsProjection, Scanner,
};
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::spec::partition::Partition;
use crate::spec::summary_keys::RUN_ID_KEY;

/// The table properties that say how each kind of statement removes rows.
const WRITE_MODE_KEYS: [&str; 3] = ["write.delete.mode", "write.update.mode", "write.merge.mode"];

/// Candidates by partition, in the order in which the manifests first gave one for each.
pub(super) type CandidatesByPartition =
    IndexMap<Partition, Vec<Candidate>, foldhash::fast::RandomState>;

/// A snapshot's manifest list, and what is known of its deletes.
pub(super) struct Deletes {
    list: ManifestList,
    pub index: DeleteIndex,
    cleared: Cleared,
}

/// What keeps a plan to some of a snapshot's files.
pub(super) struct Narrowing<'a> {
    pub filter: Option<Filter>,
    pub target: Option<&'a Target>,
}

/// What a snapshot holds that a round could work on.
pub(super) struct Survey<'a> {
    pub candidates: CandidatesByPartition,
    pub holdings: Holdings<'a>,
    pub activity: Activity,
}

/// What is gathered while the data files of a snapshot are visited.
struct DataFileVisitor<'a, 'd> {
    selector: Selector<'a>,
    choice: Option<&'a mut Choice>,
    report: &'a mut Report,
    cleared: &'a Cleared,
    liveness: Liveness<'a>,
    needed_by_cleared: DeleteUnion<'a>,
    needed_by_others: DeleteUnion<'a>,
    overlap: OverlapStats,
    survey: Survey<'d>,
}

impl Deletes {
    pub(super) async fn of_snapshot(
        context: &Context,
        table: &TableMetadata,
        head: &Snapshot,
    ) -> Result<Self> {
        let list = ManifestList::of_snapshot(context, head).await?;
        let mut scanner = Scanner::new(context, &table.config, 0);
        let index = DeleteIndex::load(&mut scanner, &table.config, &list).await?;
        let cleared = Cleared::load(context, table, head, &index).await?;
        Ok(Self {
            list,
            index,
            cleared,
        })
    }
}

impl<'d> Survey<'d> {
    /// Surveys the data files of a snapshot. The plan's `header` is told how large the table is,
    /// which files are skipped, and whether deletes are likely.
    pub(super) async fn of_snapshot(
        context: &Context,
        table: &TableMetadata,
        snapshot: &'d Deletes,
        narrowing: Narrowing<'_>,
        choice: Option<&mut Choice>,
        header: &mut PlanHeader,
    ) -> Result<Self> {
        let Narrowing { filter, target } = narrowing;
        let config = &table.config;
        let settings = &header.settings;
        let unwritable = why_unwritable(config)?;

        let deletes = &snapshot.index;
        header.deletes_are_likely = !deletes.entries.is_empty() || merges_on_read(config);
        header.report.manifests = snapshot.list.manifests.len() as u64;

        let reader = PositionReader::new(context, Arc::new(config.clone()), HashSet::new())?;
        let mut positions = PositionCache::new(reader);
        let mut likely_dead = Vec::new();
        if settings.erases() {
            likely_dead.extend(0..deletes.entries.len());
        }
        let liveness = Liveness::new(config, deletes, &mut positions, &likely_dead).await;

        let mut activity = Activity::new(table, settings, context.now_ms());
        for delete in &deletes.entries {
            activity.visit(delete);
        }

        let metrics = needed_metrics(settings, filter.as_ref(), deletes);
        let selector = Selector {
            table: config,
            settings,
            deletes,
            filter,
            target,
            unwritable,
            own_snapshots: snapshots_of_run(table, &header.run_id),
            understood_specs: config.understood_specs(),
            unreadable_deletes: UnreadableDeletes::of(deletes),
        };
        let mut visitor = DataFileVisitor {
            selector,
            choice,
            report: &mut header.report,
            cleared: &snapshot.cleared,
            liveness,
            needed_by_cleared: DeleteUnion::new(deletes),
            needed_by_others: DeleteUnion::new(deletes),
            overlap: OverlapStats::default(),
            survey: Self {
                candidates: CandidatesByPartition::default(),
                holdings: Holdings::new(deletes, &snapshot.cleared),
                activity,
            },
        };
        let visit = |_: &ManifestFile, manifest: &Manifest| {
            for entry in &manifest.entries {
                visitor.visit(entry);
            }
            Ok(())
        };
        let mut scanner = Scanner::new(context, config, 0);
        scanner
            .scan(&snapshot.list.of_data(), &metrics, visit)
            .await?;
        visitor.finish()
    }
}

impl<'d> DataFileVisitor<'_, 'd> {
    fn visit(&mut self, entry: &ManifestEntry) {
        let file = &entry.file;
        self.report.files_before += 1;
        self.report.bytes_before += file.bytes();
        self.note_needed_deletes(entry);
        self.survey.activity.visit(entry);

        let candidate = self.select(entry);
        let is_holder = |it: &Candidate| it.equality != EqualityWork::None;
        if !candidate.as_ref().is_some_and(is_holder) {
            self.survey.holdings.pin(entry);
        }
        let Some(mut candidate) = candidate else {
            return;
        };
        candidate.age_rank = self.survey.activity.rank_of(entry);

        // Looking first saves a copy of the partition for each file.
        let candidates = &mut self.survey.candidates;
        if let Some(others) = candidates.get_mut(&file.partition) {
            others.push(candidate);
        } else {
            candidates.insert(file.partition.clone(), vec![candidate]);
        }
    }

    fn note_needed_deletes(&mut self, entry: &ManifestEntry) {
        if self.cleared.has_data_file(entry) {
            let is_excused = |number| self.survey.holdings.is_bookmarked(number);
            self.liveness
                .visit(entry, &mut self.needed_by_cleared, is_excused);
        } else {
            self.liveness
                .visit(entry, &mut self.needed_by_others, |_| false);
        }
    }

    fn select(&mut self, entry: &ManifestEntry) -> Option<Candidate> {
        let file = &entry.file;
        let order = self.selector.settings.order.as_ref();
        let key_range = order.map(|order| self.overlap.add(order, self.selector.table, file));

        if let Some(choice) = &mut self.choice
            && !choice.visit(&file.path)
        {
            return None;
        }
        let holdings = &self.survey.holdings;
        self.selector
            .select(entry, key_range, holdings, self.report)
    }

    /// Completes the report and the survey, once every data file has been visited.
    fn finish(mut self) -> Result<Survey<'d>> {
        self.check_table_size()?;

        if self.selector.settings.order.is_some() {
            self.report.overlap_before = Some(self.overlap.mean_overlap());
        }
        self.report.delete_files_before = self.selector.deletes.entries.len() as u64;
        self.report.delete_files_removed = self.liveness.dead_count() as u64;

        let survey = &mut self.survey;
        for partition in &survey.activity.being_written {
            let candidates = survey.candidates.shift_remove(partition);
            for candidate in candidates.unwrap_or_default() {
                survey.holdings.pin(&candidate.entry);
                candidate.skip(
                    SkipReason::NotQuiet,
                    "a writer added to the partition within quiet-time",
                    self.report,
                );
            }
        }
        Ok(self.survey)
    }

    /// Refuses a table whose live data and delete files exceed `max-table-size-bytes`.
    fn check_table_size(&self) -> Result<()> {
        let deletes = &self.selector.deletes.entries;
        let delete_bytes: u64 = deletes.iter().map(|delete| delete.file.own_bytes()).sum();
        let size = self.report.bytes_before + delete_bytes;

        if let Some(limit) = self.selector.settings.max_table_size
            && size > limit
        {
            return Err(Error::refused(format!(
                "{} holds {} ({size} bytes), and max-table-size-bytes allows {}",
                self.report.table,
                format_size(size),
                format_size(limit)
            )));
        }
        Ok(())
    }
}

/// Why icepress cannot write the table's schema, if it cannot.
fn why_unwritable(table: &TableConfig) -> Result<Option<String>> {
    let trial = Layout::new(table).and_then(|layout| ColumnResolver::new(table, &layout.columns));
    match trial {
        Ok(_) => Ok(None),
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Some(error.to_string())),
        Err(error) => Err(error),
    }
}

/// Whether the table asks any kind of statement to write delete files.
fn merges_on_read(table: &TableConfig) -> bool {
    WRITE_MODE_KEYS
        .into_iter()
        .filter_map(|key| table.property(key))
        .any(|mode| mode.eq_ignore_ascii_case("merge-on-read"))
}

/// The columns whose metrics planning needs: those of equality deletes, of the filter and of the
/// order.
fn needed_metrics(
    settings: &Settings,
    filter: Option<&Filter>,
    deletes: &DeleteIndex,
) -> MetricsProjection {
    let mut field_ids: Vec<i32> = deletes.key_ids().into_iter().collect();
    if let Some(filter) = filter {
        field_ids.extend(filter.field_ids());
    }
    if let Some(order) = &settings.order {
        field_ids.extend(order.source_ids());
    }
    MetricsProjection::Columns(field_ids.into_iter().collect())
}

/// The ids of the snapshots that a run's earlier rounds made.
fn snapshots_of_run(table: &TableMetadata, run_id: &str) -> HashSet<i64> {
    table
        .snapshots_with(RUN_ID_KEY, run_id)
        .map(|snapshot| snapshot.snapshot_id)
        .collect()
}
