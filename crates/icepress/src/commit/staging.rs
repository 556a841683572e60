//! Writes the files of a new snapshot. Those that a lost attempt wrote serve the next if they can.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::{StreamExt, stream};
use roaring::RoaringTreemap;

use super::change::Change;
use crate::catalog::Catalog;
use crate::context::Context;
use crate::deletes::position;
use crate::error::{Error, Result};
use crate::manifest::{
    Content, DataFile, Entry, FileId, Keep, Manifest, ManifestFile, ManifestList, ManifestWriter, Scanner, Status,
};
use crate::table::definition::Definition;
use crate::table::{NewSnapshot, NextMetadata, location};
use crate::task::blocking;

const CONCURRENT_MANIFESTS: usize = 8;

pub(crate) struct Staging {
    context: Context,
    pub snapshot_id: i64,
    /// What the names of this commit's files start with.
    prefix: String,
    named: usize,
    /// Every location that may have been written and has not been deleted.
    written: Vec<String>,
    /// Those that the latest attempt refers to.
    used: HashSet<String>,
    deletes: HashMap<String, (RoaringTreemap, DataFile)>,
    manifests: HashMap<Recipe, Vec<ManifestFile>>,
}

/// What went into some manifests: the manifest that they replace, if any, and the entries that
/// they remove or add.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Recipe {
    source: Option<(String, Option<i64>)>,
    entries: Vec<(String, Option<i64>, i64)>,
    /// Vectors in these files are removed without a tombstone. Java's expiry would take one as
    /// leave to delete the whole Puffin file, live vectors and all.
    unmarked: BTreeSet<String>,
}

impl Recipe {
    fn new<'a>(
        source: Option<&ManifestFile>,
        entries: impl Iterator<Item = &'a Entry>,
        live_puffin_files: &HashSet<String>,
    ) -> Self {
        let entries: Vec<_> =
            entries.map(|entry| (entry.file.path.clone(), entry.file.content_offset, entry.sequence())).collect();
        let unmarked = entries.iter().filter_map(|(path, ..)| live_puffin_files.get(path).cloned()).collect();
        Self { source: source.map(|source| (source.path.clone(), source.first_row_id)), entries, unmarked }
    }
}

impl Staging {
    pub(crate) fn new(context: &Context) -> Self {
        let (prefix, snapshot_id) = (format!("icepress-{}", context.new_id()), context.random());
        let (written, used, deletes, manifests) = Default::default();
        Self { context: context.clone(), snapshot_id, prefix, named: 0, written, used, deletes, manifests }
    }

    pub(crate) fn begin_attempt(&mut self) {
        self.used.clear();
    }

    /// The delete file that removes these positions from an output.
    pub(super) async fn carried_deletes(
        &mut self,
        table: &Definition,
        output: &DataFile,
        positions: &RoaringTreemap,
    ) -> Result<DataFile> {
        let file = match self.deletes.get(&output.path).filter(|(held, _)| held == positions) {
            Some((_, file)) => file.clone(),
            None => {
                let path = self.claim(|stem| position::location_for(table, output, stem))?;
                position::write(&self.context, table, output, positions.clone(), path).await?
            }
        };
        self.used.insert(file.path.clone());
        self.deletes.insert(output.path.clone(), (positions.clone(), file.clone()));
        Ok(file)
    }

    /// Writes the manifests that a change adds, and those that take the place of the ones it touches.
    pub(super) async fn manifests_of(
        &mut self,
        table: &Definition,
        scanner: &mut Scanner,
        list: &ManifestList,
        change: &Change,
    ) -> Result<Vec<ManifestFile>> {
        let mut fresh = self.added_manifests(table, &change.added).await?;
        let touched: Vec<_> =
            list.manifests.iter().filter(|listed| change.touched_manifests.contains(&listed.path)).collect();
        fresh.extend(self.replacements(table, scanner, &touched, change).await?);
        Ok(fresh)
    }

    /// Writes the list that follows `list`, and fills in what the snapshot's record says of it.
    pub(crate) async fn list(
        &mut self,
        table: &Definition,
        scanner: &mut Scanner,
        list: &ManifestList,
        fresh: &[ManifestFile],
        replaced: &HashSet<String>,
        snapshot: &mut NewSnapshot,
    ) -> Result<()> {
        self.used.extend(fresh.iter().map(|manifest| manifest.path.clone()));
        let kept = list.manifests.iter().filter(|listed| !replaced.contains(&listed.path) && listed.may_be_live());
        let mut counts = HashMap::new();
        let count = |listed: &ManifestFile, manifest: &Manifest| {
            counts.insert(listed.path.clone(), manifest.counts);
            Ok(())
        };
        let uncounted: Vec<_> = kept.clone().filter(|listed| listed.counts.is_none()).collect();
        scanner.scan(&uncounted, &Keep::Columns([].into()), count).await?;
        let kept = kept.map(|listed| ManifestFile {
            counts: listed.counts.or(counts.get(&listed.path).copied()),
            ..listed.clone()
        });
        let mut manifests: Vec<_> =
            fresh.iter().map(|manifest| manifest.in_commit(snapshot.sequence_number)).chain(kept).collect();
        manifests.sort_by_key(|manifest| manifest.holds_deletes);
        for (key, count) in
            [("created", fresh.len()), ("kept", manifests.len() - fresh.len()), ("replaced", replaced.len())]
        {
            snapshot.summary.insert(format!("manifests-{key}"), count.to_string());
        }
        if let Some(first_row_id) = snapshot.first_row_id {
            let mut next = first_row_id;
            for manifest in
                manifests.iter_mut().filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none())
            {
                manifest.first_row_id = Some(next);
                next += manifest.counts.map_or(0, |counts| counts.live_rows());
            }
            snapshot.added_rows = Some(next - first_row_id);
        }
        let id = self.snapshot_id;
        snapshot.manifest_list =
            self.claim(|stem| Ok(location::of_metadata(table, &format!("{stem}-snap-{id}.avro"))))?;
        let content = list.encode_next(&self.context, table.format_version, snapshot, &manifests)?;
        self.context.store.put(&snapshot.manifest_list, content).await
    }

    /// After a commit that landed, deletes what only earlier attempts used.
    pub(crate) async fn discard_unused(self) {
        self.context.discard(self.written.into_iter().filter(|location| !self.used.contains(location))).await;
    }

    /// Leaves every file where it is, whatever comes after.
    pub(crate) fn keep_all(&mut self) {
        self.written.clear();
    }

    /// After attempts that all certainly failed, deletes everything.
    pub(crate) async fn discard_all(self) {
        self.context.discard(self.written).await;
    }

    /// Gives `locate` a new name, and notes the location that it makes.
    pub(crate) fn claim(&mut self, locate: impl FnOnce(&str) -> Result<String>) -> Result<String> {
        self.named += 1;
        let location = locate(&format!("{}-{:05}", self.prefix, self.named))?;
        self.written.push(location.clone());
        self.used.insert(location.clone());
        Ok(location)
    }

    /// Notes the next metadata file, unless the catalog writes its own.
    pub(crate) fn claim_metadata(&mut self, catalog: &dyn Catalog, next: &NextMetadata) -> Result<()> {
        if catalog.writes_metadata() { Ok(()) } else { self.claim(|_| Ok(next.location.clone())).map(drop) }
    }

    async fn added_manifests(&mut self, table: &Definition, added: &[Entry]) -> Result<Vec<ManifestFile>> {
        let mut kinds = BTreeMap::<_, Vec<&Entry>>::new();
        for entry in added {
            kinds.entry((entry.file.content != Content::Data, entry.file.partition.spec_id)).or_default().push(entry);
        }
        let mut all = Vec::new();
        for ((holds_deletes, spec_id), entries) in kinds {
            let recipe = Recipe::new(None, entries.iter().copied(), &HashSet::new());
            if !self.manifests.contains_key(&recipe) {
                let entries = entries.into_iter().map(|entry| Entry {
                    status: Status::Added,
                    snapshot_id: self.snapshot_id,
                    ..entry.clone()
                });
                let start = || ManifestWriter::new(&self.context, table, spec_id, holds_deletes, None);
                let mut manifests = Vec::new();
                for writer in ManifestWriter::fill(entries, table.manifest_target_bytes()?, start)? {
                    manifests.push(self.add_manifest(table, writer).await?);
                }
                self.manifests.insert(recipe.clone(), manifests);
            }
            all.extend(self.manifests.get(&recipe).into_iter().flatten().cloned());
        }
        Ok(all)
    }

    /// A copy of each of `sources` in which the removed entries are marked deleted.
    async fn replacements(
        &mut self,
        table: &Definition,
        scanner: &mut Scanner,
        sources: &[&ManifestFile],
        change: &Change,
    ) -> Result<Vec<ManifestFile>> {
        let removed = &change.removed;
        let ids: HashSet<FileId<'_>> = removed.iter().map(|entry| entry.file.id()).collect();
        let mut recipes = Vec::new();
        let note = |listed: &ManifestFile, manifest: &Manifest| {
            recipes.push(Recipe::new(
                Some(listed),
                manifest.entries.iter().filter(|entry| ids.contains(&entry.file.id())),
                &change.live_puffin_files,
            ));
            Ok(())
        };
        scanner.scan(sources, &Keep::Everything, note).await?;
        if recipes.iter().map(|recipe| recipe.entries.len()).sum::<usize>() != removed.len() {
            return Err(Error::corrupt("the snapshot lists a file more than once"));
        }

        let mut writes = Vec::new();
        for (source, recipe) in sources.iter().zip(&recipes) {
            if !self.manifests.contains_key(recipe) {
                let (path, read) = (self.claim_manifest(table)?, scanner.read(source, &Keep::Everything));
                let replacement = Replacement {
                    context: self.context.clone(),
                    source: (*source).clone(),
                    recipe: recipe.clone(),
                    snapshot_id: self.snapshot_id,
                };
                writes.push(replacement.write(table, read, path));
            }
        }
        // Every write is waited for, so that none lands after a failure has been cleaned up.
        for written in stream::iter(writes).buffer_unordered(CONCURRENT_MANIFESTS).collect::<Vec<_>>().await {
            let (recipe, manifest) = written?;
            self.manifests.insert(recipe, vec![manifest]);
        }
        Ok(recipes.iter().filter_map(|recipe| self.manifests.get(recipe)).flatten().cloned().collect())
    }

    pub(crate) async fn add_manifest(&mut self, table: &Definition, writer: ManifestWriter) -> Result<ManifestFile> {
        let path = self.claim_manifest(table)?;
        store_manifest(&self.context, writer, path, self.snapshot_id).await
    }

    fn claim_manifest(&mut self, table: &Definition) -> Result<String> {
        self.claim(|stem| Ok(location::of_metadata(table, &format!("{stem}-m.avro"))))
    }
}

struct Replacement {
    context: Context,
    source: ManifestFile,
    recipe: Recipe,
    snapshot_id: i64,
}

impl Replacement {
    async fn write(
        self,
        table: &Definition,
        read: impl Future<Output = Result<Manifest>>,
        path: String,
    ) -> Result<(Recipe, ManifestFile)> {
        let Self { context, source, recipe, snapshot_id } = self;
        let manifest = read.await?;
        let mut writer = ManifestWriter::new(&context, table, source.spec_id, source.holds_deletes, Some(&manifest))?;
        let copy = move || {
            let removed: HashSet<FileId<'_>> =
                recipe.entries.iter().map(|(path, offset, _)| (path.as_str(), *offset)).collect();
            for entry in manifest.entries {
                writer.add(&match removed.contains(&entry.file.id()) {
                    true if recipe.unmarked.contains(&entry.file.path) => continue,
                    true => Entry { status: Status::Deleted, snapshot_id, ..entry },
                    false => Entry { status: Status::Existing, ..entry },
                })?;
            }
            Ok((writer, recipe))
        };
        let (writer, recipe) = blocking(copy).await?;
        Ok((recipe, store_manifest(&context, writer, path, snapshot_id).await?))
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
