//! Writes the manifest list of a new snapshot.

use std::collections::{HashMap, HashSet};

use super::SnapshotWriter;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::location;
use crate::spec::manifest::{Manifest, ManifestFile, ManifestList, MetricsProjection, Scanner};
use crate::spec::metadata::NewSnapshot;
use crate::transaction::summary::{
    MANIFESTS_CREATED_KEY, MANIFESTS_KEPT_KEY, MANIFESTS_REPLACED_KEY,
};

impl SnapshotWriter {
    /// Writes a manifest list that has the `created` manifests, and those of `parent_list` whose
    /// paths are not among the `replaced`. Fills in what the snapshot's record says of that list.
    pub(crate) async fn write_manifest_list(
        &mut self,
        table: &TableConfig,
        scanner: &mut Scanner,
        parent_list: &ManifestList,
        created: &[ManifestFile],
        replaced: &HashSet<String>,
        snapshot: &mut NewSnapshot,
    ) -> Result<()> {
        let mut manifests = Vec::new();
        for manifest in created {
            self.used.insert(manifest.path.clone());
            manifests.push(manifest.in_commit(snapshot.sequence_number));
        }

        let kept = kept_manifests(scanner, parent_list, replaced).await?;
        for (key, count) in [
            (MANIFESTS_CREATED_KEY, created.len()),
            (MANIFESTS_KEPT_KEY, kept.len()),
            (MANIFESTS_REPLACED_KEY, replaced.len()),
        ] {
            snapshot.summary.insert(key.to_owned(), count.to_string());
        }
        manifests.extend(kept);
        manifests.sort_by_key(|manifest| manifest.holds_deletes);

        if let Some(first_row_id) = snapshot.first_row_id {
            snapshot.added_rows = Some(assign_row_ids(&mut manifests, first_row_id));
        }

        let number = self.next_number();
        let name = format!("snap-{}-{number}-{}.avro", self.snapshot_id, self.commit_id);
        snapshot.manifest_list = self.claim(location::of_metadata(table, &name));
        let content =
            parent_list.encode_next(&self.context, table.format_version, snapshot, &manifests)?;
        self.context
            .store
            .put(&snapshot.manifest_list, content)
            .await
    }
}

/// The manifests of the parent's list that are not replaced and may hold a live file. One whose
/// record has no counts, as format version 1 allows, is read in order to fill them in.
async fn kept_manifests(
    scanner: &mut Scanner,
    parent_list: &ManifestList,
    replaced: &HashSet<String>,
) -> Result<Vec<ManifestFile>> {
    let mut kept = Vec::new();
    let mut uncounted = Vec::new();
    for listed in &parent_list.manifests {
        if replaced.contains(&listed.path) || !listed.may_be_live() {
            continue;
        }
        kept.push(listed.clone());
        if listed.counts.is_none() {
            uncounted.push(listed);
        }
    }

    let mut counts_by_path = HashMap::new();
    let note_counts = |listed: &ManifestFile, manifest: &Manifest| {
        counts_by_path.insert(listed.path.clone(), manifest.counts);
        Ok(())
    };
    let no_metrics = MetricsProjection::Columns([].into());
    scanner.scan(&uncounted, &no_metrics, note_counts).await?;

    for manifest in &mut kept {
        if manifest.counts.is_none() {
            manifest.counts = counts_by_path.get(&manifest.path).copied();
        }
    }
    Ok(kept)
}

/// Gives a range of row ids to each data manifest that has none, and returns how many ids that
/// took.
fn assign_row_ids(manifests: &mut [ManifestFile], first_row_id: i64) -> i64 {
    let mut next_row_id = first_row_id;
    for manifest in manifests {
        if manifest.holds_deletes || manifest.first_row_id.is_some() {
            continue;
        }
        manifest.first_row_id = Some(next_row_id);
        if let Some(counts) = manifest.counts {
            next_row_id += counts.live_rows();
        }
    }
    next_row_id - first_row_id
}
