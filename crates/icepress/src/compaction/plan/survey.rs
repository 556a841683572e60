//! Reads a snapshot's manifests once, to find its candidates and to measure it for the report.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::choice::Choice;
use super::select::{Candidate, Selector};
use crate::compaction::model::{PlanHeader, Settings};
use crate::compaction::sort::OverlapStats;
use crate::context::Context;
use crate::data::deletes::position::{PositionCache, PositionReader};
use crate::data::deletes::{DeleteIndex, Liveness};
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
type CandidatesByPartition = IndexMap<Partition, Vec<Candidate>, foldhash::fast::RandomState>;

/// What a snapshot holds that a round could work on.
pub(super) struct Survey {
    pub candidates: CandidatesByPartition,
    /// All of the snapshot's delete files.
    pub deletes: DeleteIndex,
}

/// What is gathered while the data files of a snapshot are visited.
struct DataFileVisitor<'a> {
    selector: Selector<'a>,
    choice: Option<&'a mut Choice>,
    report: &'a mut Report,
    liveness: Liveness<'a>,
    recent_writes: RecentWrites,
    overlap: OverlapStats,
    candidates: CandidatesByPartition,
}

/// What writers have done within `quiet-time`.
struct RecentWrites {
    snapshot_ids: HashSet<i64>,
    /// The partitions to which those snapshots added a data file or a delete file.
    partitions: HashSet<Partition>,
}

impl Survey {
    /// Surveys the snapshot `head`. The plan's `header` is told how large the table is, which files
    /// are skipped, and whether deletes are likely.
    pub(super) async fn of_snapshot(
        context: &Context,
        table: &TableMetadata,
        head: &Snapshot,
        filter: Option<Filter>,
        choice: Option<&mut Choice>,
        header: &mut PlanHeader,
    ) -> Result<Self> {
        let config = &table.config;
        let settings = &header.settings;
        let unwritable = why_unwritable(config)?;

        let list = ManifestList::of_snapshot(context, head).await?;
        let mut scanner = Scanner::new(context, config, 0);
        let deletes = DeleteIndex::load(&mut scanner, config, &list).await?;
        header.deletes_are_likely = !deletes.entries.is_empty() || merges_on_read(config);

        let reader = PositionReader::new(context, Arc::new(config.clone()), HashSet::new())?;
        let mut positions = PositionCache::new(reader);
        let liveness = Liveness::new(config, &deletes, &mut positions, &[]).await;

        let mut recent_writes = RecentWrites::new(table, context.now_ms(), settings.quiet_time_ms);
        for delete in &deletes.entries {
            recent_writes.visit(delete);
        }

        let metrics = needed_metrics(settings, filter.as_ref(), &deletes);
        let selector = Selector {
            table: config,
            settings,
            deletes: &deletes,
            filter,
            unwritable,
            own_snapshots: snapshots_of_run(table, &header.run_id),
            understood_specs: config.understood_specs(),
        };
        let mut visitor = DataFileVisitor {
            selector,
            choice,
            report: &mut header.report,
            liveness,
            recent_writes,
            overlap: OverlapStats::default(),
            candidates: CandidatesByPartition::default(),
        };
        let visit = |_: &ManifestFile, manifest: &Manifest| {
            for entry in &manifest.entries {
                visitor.visit(entry);
            }
            Ok(())
        };
        scanner.scan(&list.of_data(), &metrics, visit).await?;

        let candidates = visitor.finish()?;
        Ok(Self {
            candidates,
            deletes,
        })
    }
}

impl DataFileVisitor<'_> {
    fn visit(&mut self, entry: &ManifestEntry) {
        let file = &entry.file;
        self.report.files_before += 1;
        self.report.bytes_before += file.bytes();
        self.liveness.visit(entry, |_| false);
        self.recent_writes.visit(entry);

        let order = self.selector.settings.order.as_ref();
        let key_range = order.map(|order| self.overlap.add(order, self.selector.table, file));

        if let Some(choice) = &mut self.choice
            && !choice.visit(&file.path)
        {
            return;
        }
        let Some(candidate) = self.selector.select(entry, key_range, self.report) else {
            return;
        };

        // Looking first saves a copy of the partition for each file.
        if let Some(others) = self.candidates.get_mut(&file.partition) {
            others.push(candidate);
        } else {
            self.candidates
                .insert(file.partition.clone(), vec![candidate]);
        }
    }

    /// Completes the report once every data file has been visited, and returns the candidates.
    fn finish(mut self) -> Result<CandidatesByPartition> {
        self.check_table_size()?;

        if self.selector.settings.order.is_some() {
            self.report.overlap_before = Some(self.overlap.mean_overlap());
        }
        self.report.delete_files_before = self.selector.deletes.entries.len() as u64;
        self.report.delete_files_removed = self.liveness.dead().len() as u64;

        for partition in &self.recent_writes.partitions {
            let candidates = self.candidates.shift_remove(partition).unwrap_or_default();
            for candidate in candidates {
                candidate.skip(
                    SkipReason::NotQuiet,
                    "a writer added to the partition within quiet-time",
                    self.report,
                );
            }
        }
        Ok(self.candidates)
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

impl RecentWrites {
    fn new(table: &TableMetadata, now_ms: i64, quiet_time_ms: i64) -> Self {
        let mut snapshot_ids = HashSet::new();
        for snapshot in &table.snapshots {
            let age_ms = now_ms.saturating_sub(snapshot.timestamp_ms);
            let is_recent = quiet_time_ms > 0 && age_ms < quiet_time_ms;
            if is_recent && !snapshot.only_replaces() {
                snapshot_ids.insert(snapshot.snapshot_id);
            }
        }

        Self {
            snapshot_ids,
            partitions: HashSet::new(),
        }
    }

    fn visit(&mut self, entry: &ManifestEntry) {
        if self.snapshot_ids.contains(&entry.snapshot_id) {
            self.partitions.insert(entry.file.partition.clone());
        }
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
