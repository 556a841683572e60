//! The manifests that take the place of those that a commit removes entries from.
//!
//! A *tombstone* is an entry with the status `DELETED`. A streaming writer leaves a manifest for
//! each few files, and a compaction empties most of them. The tombstones of emptied manifests share
//! new manifests, and so do the entries of those that the commit gathers. Any other manifest gets a
//! copy of its own, so that live entries stay grouped as they were.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{
    FileId, Manifest, ManifestEntry, ManifestFile, ManifestWriter, MetricsProjection, OpenManifest,
    Scanner, Status,
};

/// The most manifests that one new manifest replaces. This is few enough that a commit has several
/// manifests to fill at once.
const MAX_SOURCES: usize = 64;
const CONCURRENT_READS: usize = 6;

/// What goes into a new manifest: either added entries, or the entries of one source manifest with
/// some of them removed. An attempt that has the recipes of an earlier one uses its manifests.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    source: Option<SourceKey>,
    /// The entries that are removed from the source, or if there is none, those that are added.
    entries: Vec<EntryKey>,
    /// Deletion vectors in these Puffin files are removed without a tombstone. Java's expiry would
    /// take one as leave to delete the whole file, live vectors and all.
    files_without_tombstones: BTreeSet<String>,
}

/// What tells one source manifest from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SourceKey {
    path: String,
    first_row_id: Option<i64>,
}

/// What tells one manifest entry from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct EntryKey {
    path: String,
    content_offset: Option<i64>,
    sequence_number: i64,
}

/// One new manifest: the manifests that it replaces, and a recipe for each.
#[derive(Default)]
pub(super) struct Replacement {
    sources: Vec<ManifestFile>,
    pub recipes: Vec<Recipe>,
}

/// Sorts the manifests that a commit touches into replacements.
#[derive(Default)]
pub(super) struct Replacements {
    pub all: Vec<Replacement>,
    /// For each kind of emptied or gathered manifest, the index in `all` of its latest replacement.
    latest_shared: HashMap<SharingKey, usize>,
    /// How many entries all of the recipes remove.
    pub removed_entries: usize,
}

/// Which of a commit's shared manifests takes the entries of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Destination {
    /// The one for the tombstones of emptied manifests.
    Tombstones,
    /// One for gathered manifests alone.
    Gathered,
}

/// What emptied or gathered manifests must have in common for their entries to share a manifest.
#[derive(PartialEq, Eq, Hash)]
struct SharingKey {
    destination: Destination,
    spec_id: i32,
    holds_deletes: bool,
    unknown_fields: String,
}

impl EntryKey {
    fn of(entry: &ManifestEntry) -> Self {
        Self {
            path: entry.file.path.clone(),
            content_offset: entry.file.content_offset,
            sequence_number: entry.sequence(),
        }
    }

    fn file_id(&self) -> FileId<'_> {
        (&self.path, self.content_offset)
    }
}

impl Recipe {
    /// The recipe of the manifests that add these entries.
    pub(super) fn adding(entries: &[&ManifestEntry]) -> Self {
        Self {
            source: None,
            entries: entries.iter().copied().map(EntryKey::of).collect(),
            files_without_tombstones: BTreeSet::new(),
        }
    }

    /// The recipe of a copy of `source` from which some entries are removed.
    pub(super) fn removing<'a>(
        source: &ManifestFile,
        removed: impl Iterator<Item = &'a ManifestEntry>,
        live_puffin_files: &HashSet<String>,
    ) -> Self {
        let mut entries = Vec::new();
        let mut files_without_tombstones = BTreeSet::new();
        for entry in removed {
            entries.push(EntryKey::of(entry));
            if live_puffin_files.contains(&entry.file.path) {
                files_without_tombstones.insert(entry.file.path.clone());
            }
        }

        let source = SourceKey {
            path: source.path.clone(),
            first_row_id: source.first_row_id,
        };
        Self {
            source: Some(source),
            entries,
            files_without_tombstones,
        }
    }

    /// Copies the live entries of `source` to `writer`, with the removed ones as tombstones.
    fn copy(
        &self,
        source: &OpenManifest<'_>,
        snapshot_id: i64,
        writer: &mut ManifestWriter,
    ) -> Result<()> {
        let removed: HashSet<FileId<'_>> = self.entries.iter().map(EntryKey::file_id).collect();
        source.for_each_live(&MetricsProjection::Everything, |mut entry| {
            if removed.contains(&entry.file.id()) {
                if self.files_without_tombstones.contains(&entry.file.path) {
                    return Ok(());
                }
                entry.status = Status::Deleted;
                entry.snapshot_id = snapshot_id;
            } else {
                entry.status = Status::Existing;
            }
            writer.add(&entry)
        })?;
        Ok(())
    }
}

impl Replacements {
    /// Puts a touched manifest into a replacement. `source` is its record in the manifest list.
    /// `if_gathered` says where it goes if the commit gathers it.
    pub(super) fn add(
        &mut self,
        source: &ManifestFile,
        manifest: &Manifest,
        recipe: Recipe,
        if_gathered: Option<Destination>,
        target_bytes: u64,
    ) {
        self.removed_entries += recipe.entries.len();

        let is_emptied = recipe.entries.len() == manifest.entries.len();
        let destination = if is_emptied {
            Some(Destination::Tombstones)
        } else {
            if_gathered
        };
        let index = match destination {
            Some(shared) => self.find_or_start_shared(shared, source, manifest, target_bytes),
            None => self.start_replacement(),
        };

        let replacement = &mut self.all[index];
        // A list has its newest manifests first. Gathered entries go oldest first, so that a reader
        // starts on the large files and its other threads meanwhile take the small ones.
        let place = match if_gathered {
            Some(_) => 0,
            None => replacement.sources.len(),
        };
        replacement.sources.insert(place, source.clone());
        replacement.recipes.insert(place, recipe);
    }

    /// Returns the index of a replacement that has room for an emptied or gathered manifest.
    fn find_or_start_shared(
        &mut self,
        destination: Destination,
        source: &ManifestFile,
        manifest: &Manifest,
        target_bytes: u64,
    ) -> usize {
        let key = SharingKey {
            destination,
            spec_id: source.spec_id,
            holds_deletes: source.holds_deletes,
            unknown_fields: manifest.unknown_fields(),
        };
        if let Some(&latest) = self.latest_shared.get(&key)
            && self.all[latest].has_room_for(source, target_bytes)
        {
            return latest;
        }

        let index = self.start_replacement();
        self.latest_shared.insert(key, index);
        index
    }

    /// Adds an empty replacement, and returns its index.
    fn start_replacement(&mut self) -> usize {
        self.all.push(Replacement::default());
        self.all.len() - 1
    }
}

impl Replacement {
    /// Fills a manifest with the sources' live entries, with the removed ones as tombstones.
    pub(super) async fn fill(
        &self,
        context: &Context,
        table: &Arc<TableConfig>,
        scanner: &Scanner,
        snapshot_id: i64,
    ) -> Result<ManifestWriter> {
        let fetches: Vec<_> = self.sources.iter().map(|it| scanner.fetch(it)).collect();
        let mut contents = stream::iter(fetches).buffered(CONCURRENT_READS);

        // The writer needs the unknown fields of a source, so it starts once the first is read.
        let mut open_writer = None;
        for (source, recipe) in self.sources.iter().zip(self.recipes.clone()) {
            let content = contents.try_next().await?.ok_or_else(unread_manifest)?;
            let context = context.clone();
            let table = table.clone();
            let source = source.clone();

            let copy = move || {
                let about_source = |error: Error| error.about(&source.path);
                let manifest =
                    OpenManifest::new(&table, &source, &content).map_err(about_source)?;
                let mut writer = match open_writer {
                    Some(writer) => writer,
                    None => ManifestWriter::new(
                        &context,
                        &table,
                        source.spec_id,
                        source.holds_deletes,
                        Some(&manifest.unknown),
                    )?,
                };
                recipe
                    .copy(&manifest, snapshot_id, &mut writer)
                    .map_err(about_source)?;
                Ok(writer)
            };
            open_writer = Some(blocking(copy).await?);
        }
        open_writer.ok_or_else(unread_manifest)
    }

    fn has_room_for(&self, next: &ManifestFile, target_bytes: u64) -> bool {
        let bytes_of = |manifest: &ManifestFile| manifest.length.max(0) as u64;
        let mut bytes = bytes_of(next);
        for source in &self.sources {
            bytes = bytes.saturating_add(bytes_of(source));
        }
        self.sources.len() < MAX_SOURCES && bytes <= target_bytes
    }
}

fn unread_manifest() -> Error {
    Error::other("a manifest was not read")
}
