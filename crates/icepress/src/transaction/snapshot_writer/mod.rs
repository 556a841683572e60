//! Writes the files of a new snapshot.
//!
//! - [`gathering`] chooses the small manifests that a snapshot copies into one.
//! - [`manifests`] writes the manifests that a snapshot adds.
//! - [`manifest_list`] writes the snapshot's manifest list.
//!
//! A location is noted before anything is written to it, so the clean-up after a commit also finds
//! the files whose writes seemed to fail. A manifest or a delete file that a lost attempt wrote is
//! used again if the next attempt needs the same content.

mod gathering;
mod manifest_list;
mod manifests;

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use roaring::RoaringTreemap;

use super::metadata_update::NextMetadata;
use super::replacement::{Destination, Recipe};
use crate::catalog::Catalog;
use crate::context::Context;
use crate::data::deletes::position;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::location;
use crate::spec::manifest::{Content, DataFile, ManifestEntry, ManifestFile, ManifestList};

/// What the UUID in the names of our manifests and lists starts with. Some stores take only Java's
/// names for these files, and the stack's roles may write only files that they can tell for ours.
const OWN_UUID_START: &str = "1ce94e55";

/// The files that a snapshot adds to its parent's, and those that it takes away.
#[derive(Default)]
pub(crate) struct FileChanges {
    pub added: Vec<ManifestEntry>,
    pub removed: Vec<ManifestEntry>,
    /// The paths of the manifests that are replaced: those that hold the removed entries, and the
    /// gathered ones.
    pub touched_manifests: HashSet<String>,
    /// Where the live entries of each gathered manifest go, by its path.
    gathered_manifests: HashMap<String, Destination>,
    /// The Puffin files that still hold a live deletion vector afterwards.
    pub live_puffin_files: HashSet<String>,
}

/// Writes the files of one commit, and remembers them so that the unused ones can be deleted.
pub(crate) struct SnapshotWriter {
    context: Context,
    pub snapshot_id: i64,
    /// The UUID in the names of this commit's files.
    commit_id: String,
    /// How many files have been given a number.
    numbered_files: usize,
    /// Every location that may have been written and has not been deleted.
    written: Vec<String>,
    /// The locations that the latest attempt refers to.
    used: HashSet<String>,
    /// The latest delete file that was written for each data file, by the data file's path.
    delete_files: HashMap<String, WrittenDeletes>,
    /// The manifests that have been written, by what went into them.
    manifests: HashMap<Vec<Recipe>, Vec<ManifestFile>>,
}

/// A delete file that an attempt wrote, and the positions in it.
struct WrittenDeletes {
    positions: RoaringTreemap,
    file: DataFile,
}

impl FileChanges {
    /// Has the commit gather those of its parent's manifests that are small and icepress's own.
    pub(crate) fn gather_own_manifests(&mut self, table: &TableConfig, parent_list: &ManifestList) {
        let touched = &mut self.touched_manifests;
        self.gathered_manifests = gathering::manifests_to_gather(
            &parent_list.manifests,
            touched,
            OWN_UUID_START,
            &table.understood_specs(),
        );
        touched.extend(self.gathered_manifests.keys().cloned());
    }

    /// The paths of the removed files.
    pub(crate) fn removed_paths(&self) -> HashSet<&str> {
        self.removed
            .iter()
            .map(|entry| entry.file.path.as_str())
            .collect()
    }
}

impl SnapshotWriter {
    pub(crate) fn new(context: &Context) -> Self {
        let mut commit_id = context.new_id();
        commit_id.replace_range(..OWN_UUID_START.len(), OWN_UUID_START);
        let snapshot_id = context.random();

        Self {
            context: context.clone(),
            snapshot_id,
            commit_id,
            numbered_files: 0,
            written: Vec::new(),
            used: HashSet::new(),
            delete_files: HashMap::new(),
            manifests: HashMap::new(),
        }
    }

    /// Forgets which files the previous attempt used.
    pub(super) fn begin_attempt(&mut self) {
        self.used.clear();
    }

    /// Returns a delete file that removes these positions from a data file. It is written
    /// unless an earlier attempt left one with the same positions.
    pub(crate) async fn carried_deletes(
        &mut self,
        table: &TableConfig,
        data_file: &DataFile,
        positions: &RoaringTreemap,
    ) -> Result<DataFile> {
        if let Some(earlier) = self.delete_files.get(&data_file.path)
            && earlier.positions == *positions
        {
            self.used.insert(earlier.file.path.clone());
            return Ok(earlier.file.clone());
        }

        let number = self.next_number();
        let stem = format!("icepress-{}-{number:05}", self.commit_id);
        let path = self.claim(position::location_for(table, data_file, &stem)?);
        let file =
            position::write(&self.context, table, data_file, positions.clone(), path).await?;

        self.used.insert(file.path.clone());
        let written = WrittenDeletes {
            positions: positions.clone(),
            file: file.clone(),
        };
        self.delete_files.insert(data_file.path.clone(), written);
        Ok(file)
    }

    /// Writes a statistics file for a snapshot, and returns its location.
    pub(crate) async fn write_statistics(
        &mut self,
        table: &TableConfig,
        snapshot_id: i64,
        content: Bytes,
    ) -> Result<String> {
        let number = self.next_number();
        let name = format!("{snapshot_id}-{number}-{}.stats", self.commit_id);
        let path = self.claim(location::of_metadata(table, &name));
        self.context.store.put(&path, content).await?;
        Ok(path)
    }

    /// Notes that this attempt adds files that an earlier one may have written.
    pub(crate) fn use_again(&mut self, added: &[ManifestEntry]) {
        for ManifestEntry { file, .. } in added {
            if file.content != Content::Data {
                self.used.insert(file.path.clone());
            }
        }
    }

    /// After a commit that landed, deletes what only earlier attempts used.
    pub(super) async fn discard_unused(self) {
        let mut unused = self.written;
        unused.retain(|location| !self.used.contains(location));
        self.context.discard(unused).await;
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
        let number = self.numbered_files;
        self.numbered_files += 1;
        number
    }
}
