//! Merges small manifests into larger ones, whose entries are in the order of their partitions.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use futures::FutureExt;
use iceberg::spec::PrimitiveType;

use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::Lookahead;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{
    Manifest, ManifestEntry, ManifestFile, ManifestList, ManifestWriter, MetricsProjection,
    Scanner, Status,
};
use crate::transaction::snapshot_writer::SnapshotWriter;

/// The stored bytes that one commit merges. Decoded, they take some twenty times as much.
const MAX_MERGE_BYTES: u64 = 20 << 20;

/// New manifests, and the ones that they replace.
#[derive(Default)]
pub(super) struct Merge {
    /// The paths of the manifests that are replaced.
    pub sources: HashSet<String>,
    pub manifests: Vec<ManifestFile>,
    /// How many entries the new manifests hold.
    pub entries: usize,
    /// Whether the limit on one merge left small manifests for another.
    pub leaves_small_manifests: bool,
}

/// Only manifests of one kind can be merged with each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    holds_deletes: bool,
    spec_id: i32,
}

/// Manifests that have been read, and whose entries have the same unknown fields.
struct Joined {
    paths: Vec<String>,
    /// The first of the manifests, with the entries of all.
    manifest: Manifest,
}

/// Merges the small manifests of each kind of which `list` has at least `min_inputs`.
pub(super) async fn merge_small_manifests(
    context: &Context,
    table: &TableConfig,
    scanner: &Scanner,
    writer: &mut SnapshotWriter,
    list: &ManifestList,
    min_inputs: usize,
) -> Result<Merge> {
    let target_bytes = table.manifest_target_bytes()?;
    let mut merge = Merge::default();
    let mut bytes_taken = 0;

    for (kind, small) in small_manifests(table, list, target_bytes) {
        if small.len() < min_inputs {
            continue;
        }
        let mut sources = Vec::new();
        for listed in small {
            if bytes_taken >= MAX_MERGE_BYTES {
                merge.leaves_small_manifests = true;
                break;
            }
            bytes_taken += stored_bytes(listed);
            sources.push(listed);
        }

        for mut joined in read_and_join(scanner, &sources).await? {
            let entries = take_sorted_entries(table, kind, &mut joined.manifest)?;
            let entry_count = entries.len();
            let start_manifest = || {
                let source = Some(&joined.manifest);
                ManifestWriter::new(context, table, kind.spec_id, kind.holds_deletes, source)
            };
            let filled = ManifestWriter::fill(entries.into_iter(), target_bytes, start_manifest)?;
            if filled.len() >= joined.paths.len() {
                continue;
            }

            for manifest in filled {
                let listed = writer.add_manifest(table, manifest).await?;
                merge.manifests.push(listed);
            }
            merge.sources.extend(joined.paths);
            merge.entries += entry_count;
        }
    }
    Ok(merge)
}

/// The live manifests that are under three quarters of the target size, by their kind.
fn small_manifests<'a>(
    table: &TableConfig,
    list: &'a ManifestList,
    target_bytes: u64,
) -> BTreeMap<Kind, Vec<&'a ManifestFile>> {
    let understood_specs = table.understood_specs();
    let mut by_kind = BTreeMap::<Kind, Vec<&ManifestFile>>::new();
    for listed in list.of_data().into_iter().chain(list.of_deletes()) {
        let is_small = (listed.length as u64) < target_bytes / 4 * 3;
        if is_small && understood_specs.contains(&listed.spec_id) {
            let kind = Kind {
                holds_deletes: listed.holds_deletes,
                spec_id: listed.spec_id,
            };
            by_kind.entry(kind).or_default().push(listed);
        }
    }
    by_kind
}

/// Reads manifests of one kind. Fields that icepress does not know must pass through, so only
/// manifests that have the same ones are joined.
async fn read_and_join(scanner: &Scanner, sources: &[&ManifestFile]) -> Result<Vec<Joined>> {
    let mut reads = Vec::new();
    for listed in sources {
        let read = scanner.read(listed, &MetricsProjection::Everything);
        reads.push((stored_bytes(listed), read.boxed()));
    }
    let mut reads = Lookahead::new(reads.into_iter(), MAX_MERGE_BYTES);

    let mut by_unknown_fields = BTreeMap::new();
    for listed in sources {
        let Some(mut manifest) = reads.next().await? else {
            return Err(Error::other(format!("{} was not read", listed.path)));
        };
        let entries = std::mem::take(&mut manifest.entries);
        let joined = by_unknown_fields
            .entry(manifest.unknown_fields())
            .or_insert(Joined {
                paths: Vec::new(),
                manifest,
            });
        joined.paths.push(listed.path.clone());
        joined.manifest.entries.extend(entries);
    }
    Ok(by_unknown_fields.into_values().collect())
}

/// Takes a manifest's entries, marked as existing, by partition and then by sequence number.
fn take_sorted_entries(
    table: &TableConfig,
    kind: Kind,
    manifest: &mut Manifest,
) -> Result<Vec<ManifestEntry>> {
    let fields = table.spec(kind.spec_id)?.fields.iter();
    let types: Vec<_> = fields.filter_map(|it| it.result_type(table)).collect();

    let mut entries = std::mem::take(&mut manifest.entries);
    entries.sort_by(|left, right| {
        compare_partitions(left, right, &types).then(left.sequence().cmp(&right.sequence()))
    });
    for entry in &mut entries {
        entry.status = Status::Existing;
    }
    Ok(entries)
}

fn compare_partitions(
    left: &ManifestEntry,
    right: &ManifestEntry,
    types: &[PrimitiveType],
) -> Ordering {
    let left_values = left.file.partition.values.iter();
    let right_values = right.file.partition.values.iter();
    for ((left, right), of_type) in left_values.zip(right_values).zip(types) {
        let left = left.as_ref().and_then(|value| value.decode(of_type));
        let right = right.as_ref().and_then(|value| value.decode(of_type));
        match left.partial_cmp(&right) {
            Some(Ordering::Equal) | None => {}
            Some(order) => return order,
        }
    }
    Ordering::Equal
}

fn stored_bytes(listed: &ManifestFile) -> u64 {
    listed.length.max(0) as u64
}
