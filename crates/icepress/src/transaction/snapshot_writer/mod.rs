//! Writes the files of a new snapshot. Those that a lost attempt wrote serve the next if they can.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::{StreamExt, stream};
use roaring::RoaringTreemap;

use super::metadata_update::NextMetadata;
use super::replacement::{Recipe, Replacements};
use crate::catalog::Catalog;
use crate::context::Context;
use crate::data::deletes::position;
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;
use crate::spec::location;
use crate::spec::manifest::{
    Content, DataFile, FileId, Manifest, ManifestEntry, ManifestFile, ManifestList, ManifestWriter,
    MetricsProjection, Scanner, Status,
};
use crate::spec::metadata::NewSnapshot;

const CONCURRENT_MANIFESTS: usize = 8;
/// What the UUID in the names of our manifests and lists starts with. Some stores take only Java's names for them,
/// and the stack's roles may write only files that they can tell for ours.
const OWN_UUID_START: &str = "1ce94e55";

/// The files that a snapshot adds to its parent's, and those that it takes away.
#[derive(Default)]
pub(crate) struct FileChanges {
    pub added: Vec<ManifestEntry>,
    pub removed: Vec<ManifestEntry>,
    /// The paths of the manifests that hold the removed entries.
    pub touched_manifests: HashSet<String>,
    /// The Puffin files that still hold a live deletion vector afterwards.
    pub live_puffin_files: HashSet<String>,
}

/// Writes the files of one commit, and remembers them so that the unused ones can be deleted.
pub(crate) struct SnapshotWriter {
    context: Context,
    pub snapshot_id: i64,
    /// The UUID in the names of this commit's files.
    commit_id: String,
    named: usize,
    /// Every location that may have been written and has not been deleted.
    written: Vec<String>,
    /// Those that the latest attempt refers to.
    used: HashSet<String>,
    deletes: HashMap<String, (RoaringTreemap, DataFile)>,
    manifests: HashMap<Vec<Recipe>, Vec<ManifestFile>>,
}

impl SnapshotWriter {
    pub(crate) fn new(context: &Context) -> Self {
        let mut commit_id = context.new_id();
        commit_id.replace_range(..OWN_UUID_START.len(), OWN_UUID_START);
        let snapshot_id = context.random();
        let (written, used, deletes, manifests) = Default::default();
        Self {
            context: context.clone(),
            snapshot_id,
            commit_id,
            named: 0,
            written,
            used,
            deletes,
            manifests,
        }
    }

    pub(super) fn begin_attempt(&mut self) {
        self.used.clear();
    }

    /// The delete file that removes these positions from an output.
    pub(crate) async fn carried_deletes(
        &mut self,
        table: &TableConfig,
        output: &DataFile,
        positions: &RoaringTreemap,
    ) -> Result<DataFile> {
        let file = match self
            .deletes
            .get(&output.path)
            .filter(|(held, _)| held == positions)
        {
            Some((_, file)) => file.clone(),
            None => {
                let number = self.next_number();
                let stem = format!("icepress-{}-{number:05}", self.commit_id);
                let path = self.claim(position::location_for(table, output, &stem)?);
                position::write(&self.context, table, output, positions.clone(), path).await?
            }
        };
        self.used.insert(file.path.clone());
        self.deletes
            .insert(output.path.clone(), (positions.clone(), file.clone()));
        Ok(file)
    }

    /// Writes the manifests that a change adds, and those that take the place of the ones it touches.
    pub(crate) async fn manifests_of(
        &mut self,
        table: &TableConfig,
        scanner: &mut Scanner,
        list: &ManifestList,
        change: &FileChanges,
    ) -> Result<Vec<ManifestFile>> {
        let mut fresh = self.added_manifests(table, &change.added).await?;
        let touched: Vec<_> = list
            .manifests
            .iter()
            .filter(|listed| change.touched_manifests.contains(&listed.path))
            .collect();
        fresh.extend(self.replacements(table, scanner, &touched, change).await?);
        Ok(fresh)
    }

    /// Writes the list that follows `list`, and fills in what the snapshot's record says of it.
    pub(crate) async fn list(
        &mut self,
        table: &TableConfig,
        scanner: &mut Scanner,
        list: &ManifestList,
        fresh: &[ManifestFile],
        replaced: &HashSet<String>,
        snapshot: &mut NewSnapshot,
    ) -> Result<()> {
        self.used
            .extend(fresh.iter().map(|manifest| manifest.path.clone()));
        let kept = list
            .manifests
            .iter()
            .filter(|listed| !replaced.contains(&listed.path) && listed.may_be_live());
        let mut counts = HashMap::new();
        let count = |listed: &ManifestFile, manifest: &Manifest| {
            counts.insert(listed.path.clone(), manifest.counts);
            Ok(())
        };
        let uncounted: Vec<_> = kept
            .clone()
            .filter(|listed| listed.counts.is_none())
            .collect();
        scanner
            .scan(&uncounted, &MetricsProjection::Columns([].into()), count)
            .await?;
        let kept = kept.map(|listed| ManifestFile {
            counts: listed.counts.or(counts.get(&listed.path).copied()),
            ..listed.clone()
        });
        let mut manifests: Vec<_> = fresh
            .iter()
            .map(|manifest| manifest.in_commit(snapshot.sequence_number))
            .chain(kept)
            .collect();
        manifests.sort_by_key(|manifest| manifest.holds_deletes);
        for (key, count) in [
            ("created", fresh.len()),
            ("kept", manifests.len() - fresh.len()),
            ("replaced", replaced.len()),
        ] {
            snapshot
                .summary
                .insert(format!("manifests-{key}"), count.to_string());
        }
        if let Some(first_row_id) = snapshot.first_row_id {
            let mut next = first_row_id;
            for manifest in manifests
                .iter_mut()
                .filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none())
            {
                manifest.first_row_id = Some(next);
                next += manifest.counts.map_or(0, |counts| counts.live_rows());
            }
            snapshot.added_rows = Some(next - first_row_id);
        }
        let number = self.next_number();
        let name = format!("snap-{}-{number}-{}.avro", self.snapshot_id, self.commit_id);
        snapshot.manifest_list = self.claim(location::of_metadata(table, &name));
        let content =
            list.encode_next(&self.context, table.format_version, snapshot, &manifests)?;
        self.context
            .store
            .put(&snapshot.manifest_list, content)
            .await
    }

    /// After a commit that landed, deletes what only earlier attempts used.
    pub(super) async fn discard_unused(self) {
        self.context
            .discard(
                self.written
                    .into_iter()
                    .filter(|location| !self.used.contains(location)),
            )
            .await;
    }

    /// After attempts that all certainly failed, deletes everything.
    pub(super) async fn discard_all(self) {
        self.context.discard(self.written).await;
    }

    /// Notes the next metadata file, unless the catalog writes its own.
    pub(super) fn claim_metadata(&mut self, catalog: &dyn Catalog, next: &NextMetadata) {
        if !catalog.writes_metadata() {
            self.claim(next.location.clone());
        }
    }

    /// Notes that a file is about to be written, and gives its location back.
    fn claim(&mut self, location: String) -> String {
        self.written.push(location.clone());
        self.used.insert(location.clone());
        location
    }

    /// A number that no other file of this commit has.
    fn next_number(&mut self) -> usize {
        self.named += 1;
        self.named - 1
    }

    async fn added_manifests(
        &mut self,
        table: &TableConfig,
        added: &[ManifestEntry],
    ) -> Result<Vec<ManifestFile>> {
        let mut kinds = BTreeMap::<_, Vec<&ManifestEntry>>::new();
        for entry in added {
            kinds
                .entry((
                    entry.file.content != Content::Data,
                    entry.file.partition.spec_id,
                ))
                .or_default()
                .push(entry);
        }
        let mut all = Vec::new();
        for ((holds_deletes, spec_id), entries) in kinds {
            let recipe = vec![Recipe::new(None, entries.iter().copied(), &HashSet::new())];
            if !self.manifests.contains_key(&recipe) {
                let entries = entries.into_iter().map(|entry| ManifestEntry {
                    status: Status::Added,
                    snapshot_id: self.snapshot_id,
                    ..entry.clone()
                });
                let start =
                    || ManifestWriter::new(&self.context, table, spec_id, holds_deletes, None);
                let mut manifests = Vec::new();
                for writer in ManifestWriter::fill(entries, table.manifest_target_bytes()?, start)?
                {
                    manifests.push(self.add_manifest(table, writer).await?);
                }
                self.manifests.insert(recipe.clone(), manifests);
            }
            all.extend(self.manifests.get(&recipe).into_iter().flatten().cloned());
        }
        Ok(all)
    }

    /// Manifests with the entries of `sources`, in which the removed ones are marked deleted.
    async fn replacements(
        &mut self,
        table: &TableConfig,
        scanner: &mut Scanner,
        sources: &[&ManifestFile],
        change: &FileChanges,
    ) -> Result<Vec<ManifestFile>> {
        let ids: HashSet<FileId<'_>> = change.removed.iter().map(|entry| entry.file.id()).collect();
        let (mut replacements, target_bytes) =
            (Replacements::default(), table.manifest_target_bytes()?);
        let note = |listed: &ManifestFile, manifest: &Manifest| {
            let removed = manifest
                .entries
                .iter()
                .filter(|entry| ids.contains(&entry.file.id()));
            let recipe = Recipe::new(Some(listed), removed, &change.live_puffin_files);
            replacements.add(listed, manifest, recipe, target_bytes);
            Ok(())
        };
        scanner
            .scan(sources, &MetricsProjection::Everything, note)
            .await?;
        if replacements.removed_entries != change.removed.len() {
            return Err(Error::corrupt("the snapshot lists a file more than once"));
        }

        let (context, snapshot_id) = (self.context.clone(), self.snapshot_id);
        let mut writes = Vec::new();
        for replacement in &replacements.all {
            if !self.manifests.contains_key(&replacement.recipes) {
                let (path, context, scanner) = (self.claim_manifest(table), &context, &*scanner);
                writes.push(async move {
                    let writer = replacement
                        .fill(context, table, scanner, snapshot_id)
                        .await?;
                    Ok::<_, Error>((
                        replacement,
                        store_manifest(context, writer, path, snapshot_id).await?,
                    ))
                });
            }
        }
        // Every write is waited for, so that none lands after a failure has been cleaned up.
        for written in stream::iter(writes)
            .buffer_unordered(CONCURRENT_MANIFESTS)
            .collect::<Vec<_>>()
            .await
        {
            let (replacement, manifest) = written?;
            self.manifests
                .insert(replacement.recipes.clone(), vec![manifest]);
        }
        let manifests = replacements
            .all
            .iter()
            .filter_map(|replacement| self.manifests.get(&replacement.recipes));
        Ok(manifests.flatten().cloned().collect())
    }

    pub(crate) async fn add_manifest(
        &mut self,
        table: &TableConfig,
        writer: ManifestWriter,
    ) -> Result<ManifestFile> {
        let path = self.claim_manifest(table);
        store_manifest(&self.context, writer, path, self.snapshot_id).await
    }

    fn claim_manifest(&mut self, table: &TableConfig) -> String {
        let number = self.next_number();
        self.claim(location::of_metadata(
            table,
            &format!("{}-m{number}.avro", self.commit_id),
        ))
    }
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
