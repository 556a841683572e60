//! Adds up the files that each tag and branch keeps, beyond those of the maintained branch's head.

use std::collections::{HashMap, HashSet};

use twox_hash::XxHash64;

use crate::cleanup::Retention;
use crate::context::Context;
use crate::options::{Options, defaults};
use crate::report::inspection::RefLoad;
use crate::runtime::error::Result;
use crate::spec::manifest::{DataFile, Manifest, ManifestFile, ManifestList, Scanner};
use crate::spec::metadata::TableMetadata;

/// The sizes of some files, by the hashes of their paths.
type Sizes = HashMap<u64, u64>;

/// Reads each manifest once, and remembers those of its files that the head does not have.
struct Reader<'a> {
    context: &'a Context,
    table: &'a TableMetadata,
    in_head: HashSet<u64>,
    by_manifest: HashMap<String, Vec<(u64, u64)>>,
}

/// What each ref but the maintained branch keeps, in the order of their names.
pub(super) async fn loads(
    context: &Context,
    table: &TableMetadata,
    resolved: &Options,
) -> Result<Vec<RefLoad>> {
    let branch = resolved.branch.as_deref().unwrap_or(defaults::BRANCH);
    let mut refs: Vec<_> = table.refs.iter().collect();
    refs.retain(|(name, _)| *name != branch);
    if refs.is_empty() {
        return Ok(Vec::new());
    }

    let mut reader = Reader {
        context,
        table,
        in_head: HashSet::new(),
        by_manifest: HashMap::new(),
    };
    if let Some(head) = table.head(branch)? {
        reader.in_head = reader
            .kept_by(head.snapshot_id)
            .await?
            .into_keys()
            .collect();
        for files in reader.by_manifest.values_mut() {
            *files = Vec::new();
        }
    }

    let mut ref_counts = HashMap::<u64, u32>::new();
    for (_, reference) in &refs {
        for hash in reader.kept_by(reference.snapshot_id).await?.into_keys() {
            *ref_counts.entry(hash).or_default() += 1;
        }
    }

    let retention = Retention::new(table, resolved, context.now_ms())?;
    let mut loads = Vec::new();
    for (name, reference) in refs {
        let kept = reader.kept_by(reference.snapshot_id).await?;
        let alone = kept.iter().filter(|(hash, _)| ref_counts[hash] == 1);
        loads.push(RefLoad {
            name: name.clone(),
            kind: if reference.is_branch() {
                "branch"
            } else {
                "tag"
            },
            snapshot_id: reference.snapshot_id.to_string(),
            expires_ms: retention.ref_end_ms(table, name),
            files: kept.len() as u64,
            bytes: kept.values().sum(),
            bytes_alone: alone.map(|(_, bytes)| bytes).sum(),
        });
    }
    Ok(loads)
}

impl Reader<'_> {
    /// The files of a snapshot that the head does not have.
    async fn kept_by(&mut self, snapshot_id: i64) -> Result<Sizes> {
        let Some(snapshot) = self.table.snapshot(snapshot_id) else {
            return Ok(Sizes::new());
        };
        let list = ManifestList::of_snapshot(self.context, snapshot).await?;
        let mut unread = [list.of_data(), list.of_deletes()].concat();
        unread.retain(|listed| !self.by_manifest.contains_key(&listed.path));

        let visit = |listed: &ManifestFile, manifest: &Manifest| {
            let files = manifest.entries.iter().map(|entry| sized(&entry.file));
            let kept = files.filter(|(hash, _)| !self.in_head.contains(hash));
            self.by_manifest.insert(listed.path.clone(), kept.collect());
            Ok(())
        };
        let mut scanner = Scanner::new(self.context, &self.table.config, 0);
        scanner.scan_without_metrics(&unread, visit).await?;

        let manifests = list.manifests.iter();
        let files = manifests.filter_map(|listed| self.by_manifest.get(&listed.path));
        Ok(files.flatten().copied().collect())
    }
}

fn sized(file: &DataFile) -> (u64, u64) {
    (XxHash64::oneshot(0, file.path.as_bytes()), file.bytes())
}
