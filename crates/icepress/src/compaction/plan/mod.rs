//! Planning: from a snapshot to chunks of work.
//!
//! A *candidate* is a file that some rule picks out. A partition's candidates are packed into
//! *file groups*, which are judged as Iceberg Java judges them, and cut into *chunks* that each fit
//! one invocation.

mod choice;
mod cluster;
mod pack;
mod select;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use futures::FutureExt;
use indexmap::IndexMap;

use super::model::order::Order;
use super::model::{ChunkSummary, ChunkTask, FollowUp, PlanHeader, Rewrite, Settings};
use super::sort::OverlapStats;
use crate::catalog::{Catalog, TableName};
use crate::context::Context;
use crate::data::deletes::position::{PositionCache, PositionReader};
use crate::data::deletes::{DeleteIndex, Liveness};
use crate::data::read::ColumnResolver;
use crate::data::write::Layout;
use crate::expr::filter::Filter;
use crate::options::{JobOrder, Options};
use crate::report::{Report, SkipReason, Skipped, Status};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::units::format_size;
use crate::spec::manifest::{Content, ManifestList, MetricsProjection, Scanner};
use crate::spec::metadata::{MAIN, Snapshot, TableMetadata};
use crate::spec::partition::Partition;
use crate::spec::summary_keys::{BYTES_REWRITTEN_KEY, RUN_ID_KEY};
pub(crate) use choice::Choice;
use pack::FileGroup;
pub(crate) use pack::size_objection;
use select::{Candidate, Selector};

/// What one commit takes on. The rest waits for the next round.
const MAX_PLAN_CHUNKS: usize = 10_000;
const MAX_PLAN_FILES: usize = 200_000;
/// A global delete file counts once for each chunk that it applies to.
const MAX_PLAN_DELETES: usize = 300_000;

/// A plan that has not been stored. Making one writes nothing.
pub struct DraftPlan {
    pub(crate) header: PlanHeader,
    pub(crate) chunks: Vec<ChunkTask>,
}

impl DraftPlan {
    /// Plans one round of compaction. The rounds of one run share a `run_id`.
    pub async fn new(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
        options: &Options,
        run_id: &str,
    ) -> Result<Self> {
        Self::of_choice(context, catalog, name, options, run_id, None).await
    }

    /// The same, considering only the caller's own files if there is a choice.
    pub(crate) async fn of_choice(
        context: &Context,
        catalog: &dyn Catalog,
        name: &TableName,
        options: &Options,
        run_id: &str,
        mut choice: Option<Choice>,
    ) -> Result<Self> {
        let table = TableMetadata::load_own(context, catalog, name).await?;
        let settings = Settings::new(options, &table.definition)?;
        let filter = settings
            .filter
            .as_deref()
            .map(|text| Filter::parse(text, &table.definition))
            .transpose()?;
        let head = table.head(&settings.branch)?;
        if head.is_none() && settings.branch != MAIN {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("{name} has no branch {}", settings.branch),
            ));
        }
        let header = PlanHeader {
            id: context.new_id(),
            run_id: run_id.to_owned(),
            created_ms: context.now_ms(),
            table: name.clone(),
            definition: Arc::new(table.definition.for_writing()),
            snapshot_id: head.map_or(-1, |head| head.snapshot_id),
            sequence_number: head.map_or(0, |head| head.sequence_number),
            settings,
            chunks: Vec::new(),
            report: Report {
                table: name.to_string(),
                ..Report::default()
            },
            follow_up: FollowUp::No,
            deletes_are_likely: false,
        };
        let mut draft = Self {
            header,
            chunks: Vec::new(),
        };
        if let Some(head) = head {
            draft
                .survey(context, &table, head, filter, choice.as_mut())
                .boxed()
                .await?;
        }
        choice.iter().try_for_each(Choice::check_all_are_live)?;
        draft.estimate();
        if draft.has_work()
            && let Some(cause) = draft
                .header
                .settings
                .reason_to_wait(&table, context.now_ms())
        {
            draft.put_off(cause);
        }
        Ok(draft)
    }

    /// Gives up all of the plan's work for now, because something waits to be published.
    pub(crate) fn put_off(&mut self, cause: String) {
        self.chunks.clear();
        self.header.chunks.clear();
        self.header.follow_up = FollowUp::No;
        let planned = std::mem::take(&mut self.header.report);
        self.header.report = Report {
            table: planned.table,
            message: format!("Compaction is put off, for at most a day, because {cause}."),
            files_before: planned.files_before,
            files_after: planned.files_before,
            bytes_before: planned.bytes_before,
            bytes_after: planned.bytes_before,
            delete_files_before: planned.delete_files_before,
            delete_files_after: planned.delete_files_before,
            overlap_before: planned.overlap_before,
            overlap_after: planned.overlap_before,
            skipped: planned.skipped,
            ..Report::default()
        };
        self.header.report.skipped.push(Skipped {
            reason: SkipReason::AwaitingPublication.word().to_owned(),
            detail: cause,
            files: planned.files_rewritten,
            bytes: planned.bytes_rewritten,
            examples: Vec::new(),
        });
    }

    /// What the plan would do, as a dry run reports it.
    pub fn report(&self) -> Report {
        self.header.report.clone()
    }

    /// Whether there is anything to rewrite or to commit.
    pub fn has_work(&self) -> bool {
        self.header.report.status != Status::NothingToDo
    }

    async fn survey(
        &mut self,
        context: &Context,
        table: &TableMetadata,
        head: &Snapshot,
        filter: Option<Filter>,
        mut choice: Option<&mut Choice>,
    ) -> Result<()> {
        let (
            definition,
            PlanHeader {
                settings,
                report,
                run_id,
                deletes_are_likely,
                ..
            },
        ) = (&table.definition, &mut self.header);
        let unwritable = match Layout::new(definition)
            .and_then(|layout| ColumnResolver::new(definition, &layout.columns))
        {
            Err(error) if error.kind() == ErrorKind::Unsupported => Some(error.to_string()),
            outcome => outcome.map(|_| None)?,
        };
        let list = ManifestList::of_snapshot(context, head).await?;
        let mut scanner = Scanner::new(context, definition, 0);
        let deletes = DeleteIndex::load(&mut scanner, definition, &list).await?;
        let mut positions = PositionCache::new(PositionReader::new(
            context,
            Arc::new(definition.clone()),
            HashSet::new(),
        )?);
        let mut liveness = Liveness::new(definition, &deletes, &mut positions, &[]).await;

        let merges_on_read = |statement| {
            definition
                .property(&format!("write.{statement}.mode"))
                .is_some_and(|mode| mode.eq_ignore_ascii_case("merge-on-read"))
        };
        *deletes_are_likely = !deletes.entries.is_empty()
            || ["delete", "update", "merge"]
                .into_iter()
                .any(merges_on_read);
        let measured = filter
            .iter()
            .flat_map(Filter::field_ids)
            .chain(settings.order.iter().flat_map(Order::source_ids));
        let (keep, mut census) = (
            MetricsProjection::Columns(deletes.key_ids().into_iter().chain(measured).collect()),
            OverlapStats::default(),
        );
        let own_snapshots = table
            .snapshots_with(RUN_ID_KEY, run_id)
            .map(|snapshot| snapshot.snapshot_id)
            .collect();
        let understood_specs = definition.understood_specs();
        let selector = Selector {
            table: definition,
            settings,
            deletes: &deletes,
            filter,
            unwritable,
            own_snapshots,
            understood_specs,
        };
        let recent = recent_writes(table, context.now_ms(), settings.quiet_time_ms);
        let recent_deletes = deletes
            .entries
            .iter()
            .filter(|delete| recent.contains(&delete.snapshot_id));
        let mut busy: HashSet<Partition> = recent_deletes
            .map(|delete| delete.file.partition.clone())
            .collect();
        let mut candidates =
            IndexMap::<Partition, Vec<Candidate>, foldhash::fast::RandomState>::default();
        let visit = |_: &_, manifest: &crate::spec::manifest::Manifest| {
            for entry in &manifest.entries {
                report.files_before += 1;
                report.bytes_before += entry.file.bytes();
                liveness.visit(entry, |_| false);
                busy.extend(
                    recent
                        .contains(&entry.snapshot_id)
                        .then(|| entry.file.partition.clone()),
                );
                let extent = settings
                    .order
                    .as_ref()
                    .map(|order| census.add(order, definition, &entry.file));
                if choice
                    .as_mut()
                    .is_none_or(|choice| choice.includes(&entry.file.path))
                    && let Some(candidate) = selector.select(entry, extent, report)
                {
                    match candidates.get_mut(&entry.file.partition) {
                        Some(others) => others.push(candidate),
                        None => {
                            _ = candidates.insert(entry.file.partition.clone(), vec![candidate])
                        }
                    }
                }
            }
            Ok(())
        };
        scanner.scan(&list.of_data(), &keep, visit).await?;

        let size = report.bytes_before
            + deletes
                .entries
                .iter()
                .map(|delete| delete.file.own_bytes())
                .sum::<u64>();
        if let Some(limit) = settings.max_table_size.filter(|&limit| size > limit) {
            let (table, shown, allowed) = (&report.table, format_size(size), format_size(limit));
            return Err(Error::refused(format!(
                "{table} holds {shown} ({size} bytes), and max-table-size-bytes allows {allowed}"
            )));
        }
        report.overlap_before = settings.order.as_ref().map(|_| census.mean_overlap());
        report.delete_files_before = deletes.entries.len() as u64;
        report.delete_files_removed = liveness.dead().len() as u64;
        for Candidate { entry, .. } in busy
            .iter()
            .filter_map(|partition| candidates.shift_remove(partition))
            .flatten()
        {
            let rule = || "a writer added to the partition within quiet-time".to_owned();
            report.skip(
                SkipReason::NotQuiet,
                rule,
                &entry.file.path,
                entry.file.bytes(),
            );
        }
        let earlier_rounds = table.snapshots_with(RUN_ID_KEY, run_id);
        let bytes_done: u64 = earlier_rounds
            .filter_map(|round| {
                round
                    .summary()
                    .get(BYTES_REWRITTEN_KEY)?
                    .parse::<u64>()
                    .ok()
            })
            .sum();
        let bytes_left = settings
            .max_bytes_per_run
            .unwrap_or(u64::MAX)
            .saturating_sub(bytes_done);
        let groups = candidates
            .into_values()
            .flat_map(|candidates| pack::file_groups(candidates, settings, report))
            .collect();
        self.add_groups(groups, &deletes, bytes_left);
        choice.map_or(Ok(()), |choice| {
            choice.check_deletes(&deletes, &self.chunks)
        })
    }

    fn add_groups(
        &mut self,
        mut groups: Vec<FileGroup>,
        deletes: &DeleteIndex,
        mut bytes_left: u64,
    ) {
        let PlanHeader {
            settings,
            report,
            chunks: summaries,
            follow_up,
            ..
        } = &mut self.header;
        match settings.job_order {
            JobOrder::None => {}
            JobOrder::BytesAsc => groups.sort_by_cached_key(FileGroup::bytes),
            JobOrder::BytesDesc => groups.sort_by_cached_key(|group| Reverse(group.bytes())),
            JobOrder::FilesAsc => groups.sort_by_key(|group| group.candidates.len()),
            JobOrder::FilesDesc => groups.sort_by_key(|group| Reverse(group.candidates.len())),
        }
        // Tending may come to nothing, run after run, so it must not use up what rewriting could.
        groups.sort_by_key(|group| !group.is_rewritten);
        let mut rewrites_left = settings
            .max_files_to_rewrite
            .map_or(usize::MAX, |count| count as usize);
        let (mut files_left, mut deletes_left) = (MAX_PLAN_FILES, MAX_PLAN_DELETES);
        let mut partitions = HashSet::new();
        for mut group in groups {
            let is_full = self.chunks.len() >= MAX_PLAN_CHUNKS || deletes_left == 0;
            let room = if is_full {
                0
            } else if group.is_rewritten {
                files_left.min(rewrites_left)
            } else {
                files_left
            };
            let fits = |candidate: &&Candidate| {
                bytes_left
                    .checked_sub(candidate.entry.file.bytes())
                    .map(|left| bytes_left = left)
                    .is_some()
            };
            let mut taken = group.candidates.iter().take(room).take_while(fits).count();
            // Equality deletes go only when every file that they may match has been read.
            if !group.is_rewritten && taken < room.min(group.candidates.len()) {
                taken = 0;
            }
            (files_left, rewrites_left) = (files_left - taken, rewrites_left.saturating_sub(taken));
            let mut left_out: Vec<_> = group
                .candidates
                .drain(taken..)
                .map(|candidate| candidate.entry.file)
                .collect();
            let is_rewritten = group.is_rewritten;
            for together in pack::chunks(group, settings, deletes, report) {
                if self.chunks.len() >= MAX_PLAN_CHUNKS {
                    left_out.extend(
                        together
                            .into_iter()
                            .take(1)
                            .flat_map(|chunk| chunk.inputs)
                            .map(|input| input.entry.file),
                    );
                    continue;
                }
                let group = self.chunks.len();
                for chunk in together {
                    let is_plain = chunk.deletes.is_empty()
                        && settings.order.is_none()
                        && chunk.output_spec_id == chunk.partition.spec_id;
                    let is_split = is_rewritten && !partitions.insert(chunk.partition.clone());
                    *follow_up = (*follow_up).max(if is_split {
                        FollowUp::Yes
                    } else if is_plain {
                        FollowUp::No
                    } else {
                        FollowUp::IfQuiet
                    });
                    deletes_left = deletes_left.saturating_sub(chunk.deletes.len());
                    summaries.push(summarise(&chunk, group));
                    self.chunks.push(chunk);
                }
            }
            for file in left_out {
                *follow_up = FollowUp::Yes;
                let rule = || {
                    "left for later by max-files-to-rewrite, max-bytes-per-run or -day, or the size of one commit"
                        .to_owned()
                };
                report.skip(SkipReason::OverLimit, rule, &file.path, file.bytes());
            }
        }
        if settings.max_files_to_rewrite.is_some() {
            *follow_up = FollowUp::No;
        }
    }

    fn estimate(&mut self) {
        let PlanHeader {
            settings, report, ..
        } = &mut self.header;
        for chunk in &self.chunks {
            let rewritten = || {
                chunk
                    .inputs
                    .iter()
                    .filter(|input| input.rewrite == Rewrite::Always)
            };
            let bytes: u64 = rewritten().map(|input| input.bytes()).sum();
            report.files_rewritten += rewritten()
                .filter(|input| {
                    input
                        .byte_range
                        .as_ref()
                        .is_none_or(|range| range.start == 0)
                })
                .count() as u64;
            report.bytes_rewritten += bytes;
            report.files_written += if bytes > 0 {
                settings.output_count(bytes)
            } else {
                0
            };
        }
        report.chunks = self.chunks.len() as u64;
        report.bytes_written = report.bytes_rewritten;
        report.bytes_after = report.bytes_before;
        report.files_after = report.files_before - report.files_rewritten + report.files_written;
        report.delete_files_after = report.delete_files_before - report.delete_files_removed;
        if report.chunks + report.delete_files_removed > 0 {
            report.status = Status::DryRun;
        } else {
            report.overlap_after = report.overlap_before;
        }
        report.describe();
    }
}

/// The snapshots that writers made within the quiet time.
fn recent_writes(table: &TableMetadata, now_ms: i64, quiet_time_ms: i64) -> HashSet<i64> {
    let recent = table.snapshots.iter().filter(|snapshot| {
        quiet_time_ms > 0 && now_ms.saturating_sub(snapshot.timestamp_ms) < quiet_time_ms
    });
    recent
        .filter(|snapshot| !snapshot.only_replaces())
        .map(|snapshot| snapshot.snapshot_id)
        .collect()
}

fn summarise(chunk: &ChunkTask, group: usize) -> ChunkSummary {
    let equality = chunk
        .deletes
        .iter()
        .filter(|delete| delete.file.content == Content::EqualityDeletes);
    ChunkSummary {
        group,
        files: chunk.inputs.len() as u64,
        bytes: chunk.inputs.iter().map(|input| input.bytes()).sum(),
        equality_keys: equality.map(|delete| delete.file.rows()).sum(),
    }
}
