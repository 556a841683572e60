//! The manifests that take the place of those that a commit removes entries from.
//!
//! A streaming writer leaves a manifest for each few files, and a compaction empties most of them. Their
//! tombstones share manifests. Any other manifest gets a copy of its own, so live entries stay grouped as they were.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use crate::context::Context;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::blocking;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{
    FileId, Manifest, ManifestEntry, ManifestFile, ManifestWriter, MetricsProjection, Scanner,
    Status,
};

/// Few enough that a commit has several manifests to fill at once.
const MAX_SOURCES: usize = 64;
const CONCURRENT_READS: usize = 6;

/// What went into some manifests: a manifest that they replace, if any, and the entries that
/// they remove from it or add.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    source: Option<(String, Option<i64>)>,
    entries: Vec<(String, Option<i64>, i64)>,
    /// Vectors in these files are removed without a tombstone. Java's expiry would take one as
    /// leave to delete the whole Puffin file, live vectors and all.
    unmarked: BTreeSet<String>,
}

/// One new manifest: its sources, and a recipe for each.
#[derive(Default)]
pub(super) struct Replacement {
    sources: Vec<ManifestFile>,
    pub recipes: Vec<Recipe>,
}

/// Sorts the touched manifests into replacements.
#[derive(Default)]
pub(super) struct Replacements {
    pub all: Vec<Replacement>,
    /// The latest that holds only tombstones, by spec, content and unknown fields.
    shared: HashMap<(i32, bool, String), usize>,
    pub removed_entries: usize,
}

impl Recipe {
    pub(super) fn new<'a>(
        source: Option<&ManifestFile>,
        entries: impl Iterator<Item = &'a ManifestEntry>,
        live_puffin_files: &HashSet<String>,
    ) -> Self {
        let entries: Vec<_> = entries
            .map(|entry| {
                (
                    entry.file.path.clone(),
                    entry.file.content_offset,
                    entry.sequence(),
                )
            })
            .collect();
        let unmarked = entries
            .iter()
            .filter_map(|(path, ..)| live_puffin_files.get(path).cloned())
            .collect();
        Self {
            source: source.map(|source| (source.path.clone(), source.first_row_id)),
            entries,
            unmarked,
        }
    }

    fn copy(&self, source: Manifest, snapshot_id: i64, writer: &mut ManifestWriter) -> Result<()> {
        let removed: HashSet<FileId<'_>> = self
            .entries
            .iter()
            .map(|(path, offset, _)| (path.as_str(), *offset))
            .collect();
        for entry in source.entries {
            writer.add(&match removed.contains(&entry.file.id()) {
                true if self.unmarked.contains(&entry.file.path) => continue,
                true => ManifestEntry {
                    status: Status::Deleted,
                    snapshot_id,
                    ..entry
                },
                false => ManifestEntry {
                    status: Status::Existing,
                    ..entry
                },
            })?;
        }
        Ok(())
    }
}

impl Replacements {
    pub(super) fn add(
        &mut self,
        source: &ManifestFile,
        manifest: &Manifest,
        recipe: Recipe,
        target_bytes: u64,
    ) {
        self.removed_entries += recipe.entries.len();
        let mut at = self.all.len();
        if recipe.entries.len() == manifest.entries.len() {
            let kind = (
                source.spec_id,
                source.holds_deletes,
                manifest.unknown_fields(),
            );
            let latest = self.shared.entry(kind).or_insert(at);
            if !self
                .all
                .get(*latest)
                .is_some_and(|latest| latest.has_room_for(source, target_bytes))
            {
                *latest = at;
            }
            at = *latest;
        }
        self.all
            .resize_with(self.all.len().max(at + 1), Replacement::default);
        self.all[at].sources.push(source.clone());
        self.all[at].recipes.push(recipe);
    }
}

impl Replacement {
    /// The sources' live entries, with the removed ones marked deleted.
    pub(super) async fn fill(
        &self,
        context: &Context,
        table: &TableConfig,
        scanner: &Scanner,
        snapshot_id: i64,
    ) -> Result<ManifestWriter> {
        let reads: Vec<_> = self
            .sources
            .iter()
            .map(|source| scanner.read(source, &MetricsProjection::Everything))
            .collect();
        let (mut manifests, mut open) = (stream::iter(reads).buffered(CONCURRENT_READS), None);
        for (source, recipe) in self.sources.iter().zip(self.recipes.clone()) {
            let manifest = manifests.try_next().await?.ok_or_else(unread)?;
            let start = || {
                ManifestWriter::new(
                    context,
                    table,
                    source.spec_id,
                    source.holds_deletes,
                    Some(&manifest),
                )
            };
            let mut writer = open.map_or_else(start, Ok)?;
            open = Some(
                blocking(move || {
                    recipe
                        .copy(manifest, snapshot_id, &mut writer)
                        .map(|()| writer)
                })
                .await?,
            );
        }
        open.ok_or_else(unread)
    }

    fn has_room_for(&self, next: &ManifestFile, target_bytes: u64) -> bool {
        let bytes = self
            .sources
            .iter()
            .chain([next])
            .map(|source| source.length.max(0) as u64);
        self.sources.len() < MAX_SOURCES && bytes.fold(0, u64::saturating_add) <= target_bytes
    }
}

fn unread() -> Error {
    Error::other("a manifest was not read")
}
