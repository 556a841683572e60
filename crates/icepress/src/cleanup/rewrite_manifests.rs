//! Merges small manifests, with their entries in the order of their partitions.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use iceberg::spec::PrimitiveType;

use super::{Ended, Work};
use crate::catalog::Swap;
use crate::report::SkipReason;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::Lookahead;
use crate::spec::manifest::{
    Manifest, ManifestEntry, ManifestFile, ManifestList, ManifestWriter, MetricsProjection,
    Scanner, Status,
};
use crate::spec::metadata::{MAIN, NewSnapshot, TableMetadata};
use crate::transaction::publish::{Retries, landing_of, publish};
use crate::transaction::snapshot_writer::SnapshotWriter;
use crate::transaction::summary;

/// The stored bytes that one commit merges. Decoded, they take some twenty times as much.
const ROUND_BYTES: u64 = 20 << 20;

/// New manifests, and the ones that they replace.
#[derive(Default)]
struct Merge {
    sources: HashSet<String>,
    manifests: Vec<ManifestFile>,
    entries: usize,
    /// Whether small manifests were left for another round.
    is_partial: bool,
}

pub(super) async fn run(work: &mut Work<'_>, default_min_inputs: u64) -> Result<Ended> {
    let min_inputs = work
        .options
        .min_input_manifests
        .unwrap_or(default_min_inputs)
        .max(2) as usize;
    loop {
        let mut staging = SnapshotWriter::new(work.context);
        let outcome = round(work, &mut staging, min_inputs).await;
        match &outcome {
            Ok((Ended::Unknown(_), _)) => {}
            Ok((_, Some(_))) => staging.discard_unused().await,
            _ => staging.discard_all().await,
        }
        match outcome? {
            (Ended::Finished, Some(merge))
                if merge.is_partial && work.context.is_past_deadline() =>
            {
                return Ok(Ended::Interrupted);
            }
            (Ended::Finished, Some(merge)) if merge.is_partial => work.refresh().await?,
            (ended, _) => return Ok(ended),
        }
    }
}

/// Gives the merge too, if it was committed.
async fn round(
    work: &mut Work<'_>,
    staging: &mut SnapshotWriter,
    min_inputs: usize,
) -> Result<(Ended, Option<Merge>)> {
    let (context, mut retries) = (
        work.context,
        Retries::new(work.context, &work.table.definition)?,
    );
    let (mut merge, mut merged_as) = (Merge::default(), None);
    let branch = work
        .options
        .branch
        .clone()
        .unwrap_or_else(|| MAIN.to_owned());
    loop {
        // An attempt that seemed lost had landed, and nothing tells which.
        if let Some(landed) = work.table.snapshot(staging.snapshot_id) {
            staging.keep_all();
            work.report.manifests_after = ManifestList::of_snapshot(context, landed)
                .await?
                .manifests
                .len() as u64;
            work.report.snapshot_id = Some(staging.snapshot_id.to_string());
            return Ok((Ended::Finished, Some(merge)));
        }
        context.check_cancelled()?;
        let head = match work.table.head(&branch)? {
            Some(head) => head,
            None if branch == MAIN => return Ok((Ended::Finished, None)),
            None => {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("{} has no branch {branch}", work.name),
                ));
            }
        };
        let (table, list) = (&work.table, ManifestList::of_snapshot(context, head).await?);
        if work.options.awaits_publication
            && list.manifests.len() >= min_inputs
            && let Some(cause) = table.unpublished_work(&branch, context.now_ms())
        {
            let message =
                format!("Merging manifests is put off, for at most a day, because {cause}.");
            work.report
                .skip(SkipReason::AwaitingPublication, || cause, &branch, 0);
            return Ok((Ended::Idle(message), None));
        }
        let mut scanner = Scanner::new(context, &table.definition, 0);
        // A manifest's record can change while its path stays, when an upgrade gives it row ids.
        let basis = |merge: &Merge| {
            let sources = list
                .manifests
                .iter()
                .filter(|listed| merge.sources.contains(&listed.path));
            Some((
                table.definition.format_version,
                sources
                    .map(|listed| (listed.path.clone(), listed.first_row_id))
                    .collect::<HashSet<_>>(),
            ))
        };
        staging.begin_attempt();
        if merged_as != basis(&merge) {
            merge = merge_small(work, &scanner, staging, &list, min_inputs).await?;
            merged_as = basis(&merge);
        }
        let live = list
            .manifests
            .iter()
            .filter(|listed| listed.may_be_live())
            .count();
        if work.report.snapshot_id.is_none() {
            (work.report.manifests_before, work.report.manifests_after) =
                (live as u64, live as u64);
        }
        if merge.sources.is_empty() {
            return Ok((Ended::Finished, None));
        }
        let after = (live + merge.manifests.len() - merge.sources.len()) as u64;
        let mut snapshot = NewSnapshot::after(
            table,
            head,
            staging.snapshot_id,
            summary::of_replace(&head.summary(), &[], &[]),
        )?;
        snapshot
            .summary
            .insert("entries-processed".to_owned(), merge.entries.to_string());
        staging
            .list(
                &table.definition,
                &mut scanner,
                &list,
                &merge.manifests,
                &merge.sources,
                &mut snapshot,
            )
            .await?;
        let next = table.with_snapshot(context, &branch, &snapshot)?;
        staging.claim_metadata(work.catalog, &next);
        let landing = |now: &TableMetadata| landing_of(&snapshot, &branch, table, now);
        match publish(context, work.catalog, work.name, table, &next, landing).await? {
            Swap::Committed => {
                context.discard(next.obsolete(work.catalog)).await;
                (work.report.snapshot_id, work.report.manifests_after) =
                    (Some(snapshot.snapshot_id.to_string()), after);
                return Ok((Ended::Finished, Some(merge)));
            }
            Swap::Unknown(error) => return Ok((Ended::Unknown(error), None)),
            Swap::Conflict if retries.pause(context).await => work.refresh().await?,
            Swap::Conflict => return Ok((work.lost(), None)),
        }
    }
}

async fn merge_small(
    work: &Work<'_>,
    scanner: &Scanner,
    staging: &mut SnapshotWriter,
    list: &ManifestList,
    min_inputs: usize,
) -> Result<Merge> {
    let table = &work.table.definition;
    let (target, understood) = (table.manifest_target_bytes()?, table.understood_specs());
    let is_small = |listed: &&ManifestFile| {
        (listed.length as u64) < target / 4 * 3 && understood.contains(&listed.spec_id)
    };
    let mut kinds = BTreeMap::<_, Vec<&ManifestFile>>::new();
    for listed in list
        .of_data()
        .into_iter()
        .chain(list.of_deletes())
        .filter(is_small)
    {
        kinds
            .entry((listed.holds_deletes, listed.spec_id))
            .or_default()
            .push(listed);
    }
    // Once a round has been cut short, the next finishes what it began.
    let min_inputs = if work.report.snapshot_id.is_some() {
        2
    } else {
        min_inputs
    };

    let (mut merge, mut bytes) = (Merge::default(), 0);
    for ((holds_deletes, spec_id), mut sources) in kinds
        .into_iter()
        .filter(|(_, sources)| sources.len() >= min_inputs)
    {
        let fits = |listed: &&&ManifestFile| {
            let fits = bytes < ROUND_BYTES;
            bytes += listed.length.max(0) as u64;
            fits
        };
        let fitting = sources.iter().take_while(fits).count();
        merge.is_partial |= fitting < sources.len();
        sources.truncate(fitting);

        let reads: Vec<_> = sources
            .iter()
            .map(|listed| {
                (
                    listed.length.max(0) as u64,
                    Box::pin(scanner.read(listed, &MetricsProjection::Everything)) as _,
                )
            })
            .collect();
        let (mut reads, mut alike) = (
            Lookahead::<Manifest>::new(reads.into_iter(), ROUND_BYTES),
            BTreeMap::<String, (Vec<String>, Manifest)>::new(),
        );
        for listed in sources {
            let mut manifest = reads
                .next()
                .await?
                .ok_or_else(|| Error::other(format!("{} was not read", listed.path)))?;
            let entries = std::mem::take(&mut manifest.entries);
            let (paths, joined) = alike
                .entry(manifest.unknown_fields())
                .or_insert((Vec::new(), manifest));
            paths.push(listed.path.clone());
            joined.entries.extend(entries);
        }
        for (paths, mut joined) in alike.into_values() {
            let types: Vec<_> = table
                .spec(spec_id)?
                .fields
                .iter()
                .filter_map(|field| field.result_type(table))
                .collect();
            let mut entries = std::mem::take(&mut joined.entries);
            entries.sort_by(|left, right| {
                by_partition(left, right, &types).then(left.sequence().cmp(&right.sequence()))
            });
            let count = entries.len();
            let entries = entries.into_iter().map(|entry| ManifestEntry {
                status: Status::Existing,
                ..entry
            });
            let writers = ManifestWriter::fill(entries, target, || {
                ManifestWriter::new(work.context, table, spec_id, holds_deletes, Some(&joined))
            })?;
            if writers.len() >= paths.len() {
                continue;
            }
            for writer in writers {
                merge
                    .manifests
                    .push(staging.add_manifest(table, writer).await?);
            }
            merge.sources.extend(paths);
            merge.entries += count;
        }
    }
    Ok(merge)
}

fn by_partition(left: &ManifestEntry, right: &ManifestEntry, types: &[PrimitiveType]) -> Ordering {
    let pairs = left
        .file
        .partition
        .values
        .iter()
        .zip(&right.file.partition.values)
        .zip(types);
    let mut orders = pairs.filter_map(|((left, right), of_type)| {
        left.as_ref()
            .and_then(|value| value.decode(of_type))
            .partial_cmp(&right.as_ref().and_then(|value| value.decode(of_type)))
    });
    orders
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}
