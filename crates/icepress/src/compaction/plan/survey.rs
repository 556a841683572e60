//! Reads a snapshot's manifests, and finds its candidates.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::choice::Choice;
use super::draft::DraftPlan;
use super::pack;
use super::select::{Candidate, Selector};
use crate::compaction::model::PlanHeader;
use crate::compaction::model::order::Order;
use crate::compaction::sort::OverlapStats;
use crate::context::Context;
use crate::data::deletes::position::{PositionCache, PositionReader};
use crate::data::deletes::{DeleteIndex, Liveness};
use crate::data::read::ColumnResolver;
use crate::data::write::Layout;
use crate::expr::filter::Filter;
use crate::report::SkipReason;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::units::format_size;
use crate::spec::manifest::{ManifestList, MetricsProjection, Scanner};
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::spec::partition::Partition;
use crate::spec::summary_keys::{BYTES_REWRITTEN_KEY, RUN_ID_KEY};

impl DraftPlan {
    pub(super) async fn survey(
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
