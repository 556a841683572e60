//! Writes the manifests that a snapshot adds: those of its new files, and those that take the place
//! of the manifests that it removes entries from.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::{FileChanges, SnapshotWriter};
use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;
use crate::spec::location;
use crate::spec::manifest::{
    Content, FileId, Manifest, ManifestEntry, ManifestFile, ManifestList, ManifestWriter, Scanner,
    Status,
};
use crate::transaction::replacement::{Recipe, Replacement, Replacements};

const CONCURRENT_MANIFESTS: usize = 8;

/// What the entries of one manifest must have in common. Manifests are written in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ManifestKind {
    holds_deletes: bool,
    spec_id: i32,
}

impl SnapshotWriter {
    /// Writes the manifests of the files that a change adds, and the manifests that take the place
    /// of those that it touches.
    pub(crate) async fn write_manifests(
        &mut self,
        table: &TableConfig,
        scanner: &mut Scanner,
        list: &ManifestList,
        change: &FileChanges,
    ) -> Result<Vec<ManifestFile>> {
        let mut manifests = self.manifests_of_added(table, &change.added).await?;

        let replacements = plan_replacements(table, scanner, list, change).await?;
        self.write_replacements(table, scanner, &replacements)
            .await?;
        for replacement in &replacements {
            if let Some(written) = self.manifests.get(&replacement.recipes) {
                manifests.extend_from_slice(written);
            }
        }
        Ok(manifests)
    }

    /// Stores a manifest that has been filled, and returns its record for the manifest list.
    pub(crate) async fn add_manifest(
        &mut self,
        table: &TableConfig,
        writer: ManifestWriter,
    ) -> Result<ManifestFile> {
        let path = self.claim_manifest(table);
        store_manifest(&self.context, writer, path, self.snapshot_id).await
    }

    /// Returns the manifests of some added entries, and writes those that no earlier attempt did.
    async fn manifests_of_added(
        &mut self,
        table: &TableConfig,
        added: &[ManifestEntry],
    ) -> Result<Vec<ManifestFile>> {
        let mut entries_by_kind: BTreeMap<ManifestKind, Vec<&ManifestEntry>> = BTreeMap::new();
        for entry in added {
            let kind = ManifestKind {
                holds_deletes: entry.file.content != Content::Data,
                spec_id: entry.file.partition.spec_id,
            };
            entries_by_kind.entry(kind).or_default().push(entry);
        }

        let mut manifests = Vec::new();
        for (kind, entries) in entries_by_kind {
            let recipes = vec![Recipe::adding(&entries)];
            if let Some(earlier) = self.manifests.get(&recipes) {
                manifests.extend_from_slice(earlier);
                continue;
            }

            let mut written = Vec::new();
            for writer in self.fill_with_added(table, kind, &entries)? {
                written.push(self.add_manifest(table, writer).await?);
            }
            manifests.extend_from_slice(&written);
            self.manifests.insert(recipes, written);
        }
        Ok(manifests)
    }

    /// Marks entries as added by this snapshot, and spreads them over as many manifests as they
    /// need.
    fn fill_with_added(
        &self,
        table: &TableConfig,
        kind: ManifestKind,
        entries: &[&ManifestEntry],
    ) -> Result<Vec<ManifestWriter>> {
        let added = entries.iter().map(|&entry| ManifestEntry {
            status: Status::Added,
            snapshot_id: self.snapshot_id,
            ..entry.clone()
        });
        let start =
            || ManifestWriter::new(&self.context, table, kind.spec_id, kind.holds_deletes, None);
        ManifestWriter::fill(added, table.manifest_target_bytes()?, start)
    }

    /// Writes the replacements that no earlier attempt did, and remembers them by their recipes.
    async fn write_replacements(
        &mut self,
        table: &TableConfig,
        scanner: &Scanner,
        replacements: &[Replacement],
    ) -> Result<()> {
        let context = &self.context.clone();
        let snapshot_id = self.snapshot_id;
        let shared_table = &Arc::new(table.clone());

        let mut writes = Vec::new();
        for replacement in replacements {
            if self.manifests.contains_key(&replacement.recipes) {
                continue;
            }
            let path = self.claim_manifest(table);
            writes.push(async move {
                let writer = replacement
                    .fill(context, shared_table, scanner, snapshot_id)
                    .await?;
                let manifest = store_manifest(context, writer, path, snapshot_id).await?;
                Ok::<_, Error>((replacement, manifest))
            });
        }

        // Every write is waited for, so that none lands after a failure has been cleaned up.
        let outcomes: Vec<_> = stream::iter(writes)
            .buffer_unordered(CONCURRENT_MANIFESTS)
            .collect()
            .await;
        for outcome in outcomes {
            let (replacement, manifest) = outcome?;
            self.manifests
                .insert(replacement.recipes.clone(), vec![manifest]);
        }
        Ok(())
    }

    /// Chooses the location of a new manifest, and notes that it is about to be written.
    fn claim_manifest(&mut self, table: &TableConfig) -> String {
        let number = self.next_number();
        let name = format!("{}-m{number}.avro", self.commit_id);
        self.claim(location::of_metadata(table, &name))
    }
}

/// Reads the manifests that a change touches, and decides which new manifest each goes into.
async fn plan_replacements(
    table: &TableConfig,
    scanner: &mut Scanner,
    list: &ManifestList,
    change: &FileChanges,
) -> Result<Vec<Replacement>> {
    let touched: Vec<&ManifestFile> = list
        .manifests
        .iter()
        .filter(|listed| change.touched_manifests.contains(&listed.path))
        .collect();
    let removed_ids: HashSet<FileId<'_>> =
        change.removed.iter().map(|entry| entry.file.id()).collect();
    let target_bytes = table.manifest_target_bytes()?;

    let mut replacements = Replacements::default();
    let visit = |listed: &ManifestFile, manifest: &Manifest| {
        let removed = manifest
            .entries
            .iter()
            .filter(|entry| removed_ids.contains(&entry.file.id()));
        let recipe = Recipe::removing(listed, removed, &change.live_puffin_files);
        let if_gathered = change.gathered_manifests.get(&listed.path).copied();
        replacements.add(listed, manifest, recipe, if_gathered, target_bytes);
        Ok(())
    };
    scanner.scan_without_metrics(&touched, visit).await?;

    if replacements.removed_entries != change.removed.len() {
        return Err(Error::corrupt("the snapshot lists a file more than once"));
    }
    Ok(replacements.all)
}

async fn store_manifest(
    context: &Context,
    writer: ManifestWriter,
    path: String,
    snapshot_id: i64,
) -> Result<ManifestFile> {
    let (content, listed) = writer.finish(path, snapshot_id)?;
    context.store.put(&listed.path, content).await?;
    Ok(listed)
}
