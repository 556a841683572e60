//! Remembers, from one expiry to the next, what the manifest lists and the manifests of the kept
//! snapshots refer to.
//!
//! No file may be deleted until everything that could refer to it has been read. Those files never
//! change, so to have read one once is enough, and an expiry reads only those that are new. An
//! index that is missing, damaged or a week old is made afresh.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::fast::FixedState;
use indexmap::{IndexMap, IndexSet};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::work::Work;
use crate::runtime::error::{ErrorKind, Result};
use crate::spec::manifest::ManifestFile;
use crate::spec::metadata::{Snapshot, TableMetadata};

const INDEX_FILE: &str = "manifests.json";
/// Bounds how long a file that was edited in place, against the spec, can go unnoticed.
const MAX_AGE_MS: i64 = 7 * 86_400_000;
/// Bounds the index's memory. The manifests that do not fit are read by every expiry.
const MAX_FILES: usize = 2_000_000;

/// The hashes under which a file's location is matched.
pub(super) type FileKeys = [u64; 4];

/// Files and manifests are known by their places in the index.
pub(super) struct ManifestIndex {
    created_ms: i64,
    files: IndexSet<FileKeys, FixedState>,
    /// By its location and its length, each manifest's live files, once it has been read.
    manifests: IndexMap<(String, i64), Option<RoaringBitmap>>,
    /// By its location, each manifest list's manifests.
    lists: HashMap<String, RoaringBitmap>,
}

/// An index as the state folder has it. Bitmaps and keys are in Base64. This is a stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredIndex {
    created_ms: i64,
    files: String,
    manifests: Vec<(String, i64, String)>,
    lists: Vec<(String, String)>,
    checksum: String,
}

impl ManifestIndex {
    /// The table's index, or an empty one.
    pub(super) async fn load(work: &Work<'_>) -> Result<Self> {
        let stored: Option<StoredIndex> = match work.recall(INDEX_FILE).await {
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => {
                None
            }
            read => read?,
        };
        let now_ms = work.context.now_ms();
        let index = stored.and_then(StoredIndex::decode);
        let index = index.filter(|it| (0..MAX_AGE_MS).contains(&(now_ms - it.created_ms)));
        Ok(index.unwrap_or_else(|| Self::new(now_ms)))
    }

    /// Stores as much of the index as the table's snapshots need.
    pub(super) async fn save(self, work: &Work<'_>) -> Result<()> {
        let stored = self.into_stored(&work.table);
        work.save(INDEX_FILE, &stored).await
    }

    fn new(created_ms: i64) -> Self {
        Self {
            created_ms,
            files: IndexSet::default(),
            manifests: IndexMap::new(),
            lists: HashMap::new(),
        }
    }

    /// The places of a snapshot's manifests, if the files of all of them are known.
    pub(super) fn manifests_of(&self, snapshot: &Snapshot) -> Option<&RoaringBitmap> {
        let manifests = self.lists.get(snapshot.manifest_list.as_ref()?)?;
        let is_known = |place: u32| self.manifests[place as usize].is_some();
        manifests.iter().all(is_known).then_some(manifests)
    }

    /// The place of a manifest, if its files are known.
    pub(super) fn place_of(&self, listed: &ManifestFile) -> Option<u32> {
        let (place, _, files) = self.manifests.get_full(&key_of(listed))?;
        files.is_some().then_some(place as u32)
    }

    /// The location and the live files of a manifest whose files are known.
    pub(super) fn manifest(&self, place: u32) -> (&str, impl Iterator<Item = FileKeys>) {
        let manifest = self.manifests.get_index(place as usize);
        let location = manifest.map_or("", |((location, _), _)| location);
        let files = self.manifests[place as usize].iter().flatten();
        (location, files.map(|file| self.files[file as usize]))
    }

    pub(super) fn add_list(&mut self, snapshot: &Snapshot, manifests: &[ManifestFile]) {
        let Some(location) = &snapshot.manifest_list else {
            return;
        };
        let mut places = RoaringBitmap::new();
        for listed in manifests {
            let entry = self.manifests.entry(key_of(listed));
            places.insert(entry.index() as u32);
            entry.or_default();
        }
        self.lists.insert(location.clone(), places);
    }

    pub(super) fn add_manifest(&mut self, listed: &ManifestFile, files: &[FileKeys]) {
        if self.files.len() + files.len() > MAX_FILES {
            return;
        }
        let places = files
            .iter()
            .map(|&keys| self.files.insert_full(keys).0 as u32);
        let places = places.collect();
        self.manifests.insert(key_of(listed), Some(places));
    }

    /// Leaves out all that the table's snapshots do not refer to, and numbers the rest afresh.
    fn into_stored(self, table: &TableMetadata) -> StoredIndex {
        let mut lists = Vec::new();
        let mut used_manifests = RoaringBitmap::new();
        for snapshot in &table.snapshots {
            if let Some(location) = &snapshot.manifest_list
                && let Some(manifests) = self.manifests_of(snapshot)
            {
                used_manifests |= manifests;
                lists.push((location, manifests));
            }
        }

        let mut manifests = Vec::new();
        let mut used_files = RoaringBitmap::new();
        for (place, (key, files)) in (0..).zip(&self.manifests) {
            if let Some(files) = files.as_ref().filter(|_| used_manifests.contains(place)) {
                used_files |= files;
                manifests.push((key, files));
            }
        }

        let keys = used_files.iter().flat_map(|file| self.files[file as usize]);
        let keys: Vec<u8> = keys.flat_map(u64::to_le_bytes).collect();
        let new_file_places = new_places(&used_files);
        let new_manifest_places = new_places(&used_manifests);
        let manifests = manifests.into_iter().map(|((location, length), files)| {
            (location.clone(), *length, encode(files, &new_file_places))
        });
        let lists = lists.into_iter().map(|(location, manifests)| {
            (location.clone(), encode(manifests, &new_manifest_places))
        });

        let mut stored = StoredIndex {
            created_ms: self.created_ms,
            files: BASE64_STANDARD.encode(keys),
            manifests: manifests.collect(),
            lists: lists.collect(),
            checksum: String::new(),
        };
        stored.checksum = stored.checksum_of_content();
        stored
    }
}

impl StoredIndex {
    /// Gives nothing unless the index is whole.
    pub(super) fn decode(self) -> Option<ManifestIndex> {
        if self.checksum != self.checksum_of_content() {
            return None;
        }
        let mut index = ManifestIndex::new(self.created_ms);

        let bytes = BASE64_STANDARD.decode(self.files).ok()?;
        let (hashes, _) = bytes.as_chunks::<8>();
        for keys in hashes.as_chunks::<4>().0 {
            index.files.insert(keys.map(u64::from_le_bytes));
        }
        for (location, length, files) in self.manifests {
            let files = decode(&files, index.files.len())?;
            index.manifests.insert((location, length), Some(files));
        }
        for (location, manifests) in self.lists {
            let manifests = decode(&manifests, index.manifests.len())?;
            index.lists.insert(location, manifests);
        }
        Some(index)
    }

    fn checksum_of_content(&self) -> String {
        let of_files = XxHash64::oneshot(0, self.files.as_bytes());
        let rest = serde_json::json!([self.manifests, self.lists]).to_string();
        format!("{:x}", XxHash64::oneshot(of_files, rest.as_bytes()))
    }
}

fn key_of(listed: &ManifestFile) -> (String, i64) {
    (listed.path.clone(), listed.length)
}

/// For each place up to the last that is used, what it becomes once the unused ones are left out.
fn new_places(used: &RoaringBitmap) -> Vec<u32> {
    let mut places = vec![0; used.max().map_or(0, |last| last as usize + 1)];
    for (new_place, place) in (0..).zip(used) {
        places[place as usize] = new_place;
    }
    places
}

fn encode(places: &RoaringBitmap, new_places: &[u32]) -> String {
    let mut bitmap: RoaringBitmap = places.iter().map(|it| new_places[it as usize]).collect();
    bitmap.optimize();
    let mut bytes = Vec::new();
    // Writing to memory does not fail, and an empty text would not be decoded.
    match bitmap.serialize_into(&mut bytes) {
        Ok(()) => BASE64_STANDARD.encode(bytes),
        Err(_) => String::new(),
    }
}

/// Decodes a bitmap whose places must all be below `count`.
fn decode(text: &str, count: usize) -> Option<RoaringBitmap> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let bitmap = RoaringBitmap::deserialize_from(bytes.as_slice()).ok()?;
    let is_in_range = bitmap.max().is_none_or(|last| (last as usize) < count);
    is_in_range.then_some(bitmap)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::samples::{append, history};

    fn listed(name: &str) -> ManifestFile {
        ManifestFile {
            path: name.to_owned(),
            length: 10,
            ..ManifestFile::default()
        }
    }

    /// A table of three snapshots, and an index in which the last one's manifest is not read.
    fn sample() -> (TableMetadata, ManifestIndex) {
        let mut table = history([append(3), append(2), append(1)], serde_json::json!({}));
        let mut index = ManifestIndex::new(0);
        for (snapshot, names) in
            table
                .snapshots
                .iter_mut()
                .zip([["a", "b"], ["b", "c"], ["c", "d"]])
        {
            snapshot.manifest_list = Some(format!("list-{}", snapshot.snapshot_id));
            index.add_list(snapshot, &names.map(listed));
        }
        index.add_manifest(&listed("a"), &[[1; 4], [2; 4]]);
        index.add_manifest(&listed("b"), &[[3; 4]]);
        index.add_manifest(&listed("c"), &[[2; 4], [4; 4]]);
        (table, index)
    }

    #[test]
    fn a_stored_index_has_just_what_the_kept_and_wholly_read_snapshots_refer_to() {
        let (mut table, index) = sample();
        table.snapshots.remove(0);
        let index = index.into_stored(&table).decode().unwrap();

        let mut found = Vec::new();
        for place in index.manifests_of(&table.snapshots[0]).unwrap() {
            let (location, files) = index.manifest(place);
            found.push((location, files.map(|keys| keys[0]).collect::<Vec<_>>()));
        }
        assert_eq!(found, [("b", vec![3]), ("c", vec![2, 4])]);
        assert_eq!(index.files.len(), 3);
        assert_eq!(index.manifests_of(&table.snapshots[1]), None);
        assert_eq!(index.place_of(&listed("a")), None);
    }

    #[test]
    fn a_manifest_of_another_length_is_another_manifest() {
        let (_, index) = sample();
        let longer = ManifestFile {
            length: 11,
            ..listed("b")
        };
        assert!(index.place_of(&listed("b")).is_some());
        assert_eq!(index.place_of(&longer), None);
    }

    #[test]
    fn a_damaged_index_is_not_used() {
        let (table, index) = sample();
        let mut stored = index.into_stored(&table);
        stored.files.replace_range(..1, "B");
        assert!(stored.decode().is_none());
    }
}
