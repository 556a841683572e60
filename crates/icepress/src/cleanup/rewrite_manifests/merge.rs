//! Merges small manifests into larger ones, whose entries are in the order of their partitions.

use std::collections::{BTreeMap, HashSet};

use futures::FutureExt;

use super::joiner::Joiner;
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::{Lookahead, blocking};
use crate::spec::config::TableConfig;
use crate::spec::manifest::{ManifestFile, ManifestList, Scanner};
use crate::transaction::snapshot_writer::SnapshotWriter;

/// The stored bytes that one commit merges.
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

        let joiner = Joiner::new(context, table, kind.spec_id, target_bytes)?;
        let joiner = read_into(joiner, scanner, &sources).await?;
        for joined in blocking(move || joiner.finish()).await? {
            if joined.manifests.len() >= joined.paths.len() {
                continue;
            }
            for manifest in joined.manifests {
                let listed = writer.add_manifest(table, manifest).await?;
                merge.manifests.push(listed);
            }
            merge.sources.extend(joined.paths);
            merge.entries += joined.entries;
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

/// Hands each of some manifests to a joiner, and fetches later ones meanwhile.
async fn read_into(
    mut joiner: Joiner,
    scanner: &Scanner,
    sources: &[&ManifestFile],
) -> Result<Joiner> {
    let mut fetches = Vec::new();
    for listed in sources {
        fetches.push((stored_bytes(listed), scanner.fetch(listed).boxed()));
    }
    let mut contents = Lookahead::new(fetches.into_iter(), MAX_MERGE_BYTES);

    for &listed in sources {
        let Some(content) = contents.next().await? else {
            return Err(Error::other(format!("{} was not read", listed.path)));
        };
        let listed = listed.clone();
        let add = move || {
            let outcome = joiner.add(&listed, &content);
            outcome.map_err(|error| error.about(&listed.path))?;
            Ok(joiner)
        };
        joiner = blocking(add).await?;
    }
    Ok(joiner)
}

fn stored_bytes(listed: &ManifestFile) -> u64 {
    listed.length.max(0) as u64
}
