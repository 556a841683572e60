//! Collects the files that a table's metadata refers to, and matches paths against them.
//!
//! A [`ReachableFiles`] only ever grows, so it may be stale but never unsafe. Checkpoints store its
//! hashes, so neither the seeds nor what is hashed may change.

use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use roaring::RoaringBitmap;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use twox_hash::XxHash64;

use super::completion::Completion;
use super::manifest_index::{FileKeys, ManifestIndex};
use crate::context::Context;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::{Lookahead, blocking};
use crate::spec::manifest::{LiveFile, ManifestFile, ManifestList, live_files};
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::store::Address;

/// The lists of this many snapshots are read before the manifests that are new in them.
pub(super) const SNAPSHOTS_AT_ONCE: usize = 200;
const LOOKAHEAD_BYTES: u64 = 16 << 20;
/// A manifest list's size is not known before it is read, and a decoded list can take megabytes.
const ASSUMED_LIST_BYTES: u64 = LOOKAHEAD_BYTES / 16;

const FIRST_LOCATION_SEED: u64 = 0;
const SECOND_LOCATION_SEED: u64 = 1;
const PATH_SEED: u64 = 2;
const LOOSE_PATH_SEED: u64 = 3;
const FILE_NAME_SEED: u64 = 4;

/// The files that a table needs. Paths are held as hashes, so that millions fit in memory. A
/// collision keeps a dead file.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ReachableFiles {
    /// The snapshots whose files have all been added.
    snapshot_ids: HashSet<i64>,
    /// The manifests whose live files have all been added.
    manifests: LocationSet,
    /// The [`match_keys`] of every file.
    files: Hashes,
    /// Whether the set has only the files that the metadata file itself names. That is enough to
    /// judge manifest lists and metadata files, and no other kind.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_of_metadata_alone: bool,
}

/// How closely a location resembles that of a reachable file, from the closest to the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PathMatch {
    /// The location names the very file. `s3`, `s3a` and `s3n` count as one scheme.
    Same,
    /// The path is the same, under another scheme or in another bucket.
    OtherOrigin,
    /// Some tools would take the two paths for the same.
    OtherSpelling,
    /// Only the file name is the same. A link or an alias could make it the same file.
    OtherFolder,
}

/// A set of locations, each held as two hashes. A collision must be out of the question here,
/// since it would skip a manifest.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LocationSet(Hashes, Hashes);

/// A set of hashes, which is stored as the Base64 of their little-endian bytes.
#[derive(Default)]
struct Hashes(HashSet<u64, foldhash::fast::FixedState>);

impl ReachableFiles {
    /// An empty set that will take only the files that the metadata file itself names.
    pub(super) fn of_metadata_alone() -> Self {
        Self {
            is_of_metadata_alone: true,
            ..Self::default()
        }
    }

    /// Whether [`Self::extend`] would have to look into any snapshot.
    pub(super) fn has_snapshots_to_read(&self, table: &TableMetadata) -> bool {
        let is_unvisited = |it: &Snapshot| !self.snapshot_ids.contains(&it.snapshot_id);
        !self.is_of_metadata_alone && table.snapshots.iter().any(is_unvisited)
    }

    /// Adds every file that `table` refers to, unless the deadline comes first.
    ///
    /// Metadata that cannot be read is an error, because it could refer to any file.
    pub(super) async fn extend(
        &mut self,
        context: &Context,
        table: &TableMetadata,
    ) -> Result<Completion> {
        self.extend_with(context, table, None).await
    }

    /// Does what [`Self::extend`] does. What an `index` has is not read, and what is read is added
    /// to it.
    pub(super) async fn extend_with(
        &mut self,
        context: &Context,
        table: &TableMetadata,
        index: Option<&mut ManifestIndex>,
    ) -> Result<Completion> {
        self.add_table(context, table, index)
            .await
            .map_err(unreadable_table)
    }

    /// Marks one file as needed.
    pub(super) fn add(&mut self, location: &str) {
        for (_, key) in match_keys(location) {
            self.files.insert(key);
        }
    }

    /// The closest match between a location and any reachable file, if there is one.
    pub(super) fn path_match(&self, location: &str) -> Option<PathMatch> {
        for (path_match, key) in match_keys(location) {
            if self.files.contains(key) {
                return Some(path_match);
            }
        }
        None
    }

    /// Whether a manifest, and so every live file in it, is reachable.
    pub(super) fn has_manifest(&self, location: &str) -> bool {
        self.manifests.contains(location)
    }

    async fn add_table(
        &mut self,
        context: &Context,
        table: &TableMetadata,
        mut index: Option<&mut ManifestIndex>,
    ) -> Result<Completion> {
        self.add_metadata_files(table)?;
        check_refs_have_snapshots(table)?;
        if self.is_of_metadata_alone {
            for list in table.snapshots.iter().flat_map(|it| &it.manifest_list) {
                self.add(list);
            }
            return Ok(Completion::Complete);
        }
        if let Some(index) = &index {
            self.add_indexed_snapshots(table, index);
        }

        let mut unvisited = Vec::new();
        for snapshot in &table.snapshots {
            if !self.snapshot_ids.contains(&snapshot.snapshot_id) {
                unvisited.push(snapshot);
            }
        }

        // The deadline counts only once something is done, so that every call gets further.
        let mut has_progressed = false;
        for snapshots in unvisited.chunks(SNAPSHOTS_AT_ONCE) {
            if has_progressed && context.is_past_deadline() {
                return Ok(Completion::DeadlineCameFirst);
            }

            let unread = self
                .unread_manifests(context, snapshots, index.as_deref_mut())
                .await?;
            let mut manifests = read_manifests(context, unread);
            while let Some((manifest, files)) = manifests.next().await? {
                context.check_cancelled()?;
                if has_progressed && context.is_past_deadline() {
                    return Ok(Completion::DeadlineCameFirst);
                }
                let files: Vec<FileKeys> = files?.iter().map(|it| keys_of(&it.path)).collect();
                if let Some(index) = &mut index {
                    index.add_manifest(&manifest, &files);
                }
                self.add_manifest(&manifest.path, files.into_iter());
                has_progressed = true;
            }

            for snapshot in snapshots {
                self.finish_snapshot(snapshot);
            }
            has_progressed = true;
        }
        Ok(Completion::Complete)
    }

    /// Adds the statistics files, the files of the metadata log and the current metadata file.
    fn add_metadata_files(&mut self, table: &TableMetadata) -> Result<()> {
        let statistics = table.statistics()?;
        let metadata_log = table.metadata_log()?;

        for file in &statistics {
            self.add(&file.statistics_path);
        }
        for location in &metadata_log {
            self.add(location);
        }
        self.add(&table.metadata_location);
        Ok(())
    }

    /// Adds the snapshots of which the index knows all.
    fn add_indexed_snapshots(&mut self, table: &TableMetadata, index: &ManifestIndex) {
        let mut manifests = RoaringBitmap::new();
        for snapshot in &table.snapshots {
            if let Some(of_snapshot) = index.manifests_of(snapshot) {
                manifests |= of_snapshot;
                self.finish_snapshot(snapshot);
            }
        }
        for place in manifests {
            let (location, files) = index.manifest(place);
            self.add_manifest(location, files);
        }
    }

    /// The manifests of some snapshots that must be read, each once. Those that the `index` has are
    /// added at once.
    async fn unread_manifests(
        &mut self,
        context: &Context,
        snapshots: &[&Snapshot],
        mut index: Option<&mut ManifestIndex>,
    ) -> Result<Vec<ManifestFile>> {
        let mut unread = Vec::new();
        let mut queued = HashSet::new();
        let mut lists = read_lists(context, snapshots);
        for snapshot in snapshots {
            let no_list = || Error::other("a manifest list was not read");
            let manifests = lists.next().await?.ok_or_else(no_list)??.manifests;
            if let Some(index) = &mut index {
                index.add_list(snapshot, &manifests);
            }

            for manifest in manifests {
                if self.has_manifest(&manifest.path) || !queued.insert(manifest.path.clone()) {
                    continue;
                }
                if let Some(index) = &index
                    && let Some(place) = index.place_of(&manifest)
                {
                    let (location, files) = index.manifest(place);
                    self.add_manifest(location, files);
                } else {
                    unread.push(manifest);
                }
            }
        }
        Ok(unread)
    }

    fn add_manifest(&mut self, location: &str, files: impl Iterator<Item = FileKeys>) {
        for key in files.flatten() {
            self.files.insert(key);
        }
        self.add(location);
        self.manifests.insert(location);
    }

    /// Notes that all of a snapshot's manifests are added.
    fn finish_snapshot(&mut self, snapshot: &Snapshot) {
        if let Some(manifest_list) = &snapshot.manifest_list {
            self.add(manifest_list);
        }
        self.snapshot_ids.insert(snapshot.snapshot_id);
    }
}

fn check_refs_have_snapshots(table: &TableMetadata) -> Result<()> {
    for (name, reference) in &table.refs {
        if table.snapshot(reference.snapshot_id).is_none() {
            return Err(Error::corrupt(format!(
                "the snapshot of ref {name} is missing"
            )));
        }
    }
    Ok(())
}

fn unreadable_table(error: Error) -> Error {
    if error.kind() == ErrorKind::Cancelled {
        return error;
    }
    let message = format!(
        "nothing more is deleted, because part of the table's metadata cannot be read: {error}"
    );
    Error::new(error.kind(), message)
}

/// Reads the manifest lists of some snapshots, in order. A list that cannot be read does not stop
/// the others.
pub(super) fn read_lists(
    context: &Context,
    snapshots: &[&Snapshot],
) -> Lookahead<Result<ManifestList>> {
    let mut reads = Vec::new();
    for &snapshot in snapshots {
        let context = context.clone();
        let snapshot = snapshot.clone();
        let read = async move { Ok(ManifestList::of_snapshot(&context, &snapshot).await) };
        reads.push((ASSUMED_LIST_BYTES, read.boxed()));
    }
    Lookahead::new(reads.into_iter(), LOOKAHEAD_BYTES)
}

/// Reads the live files of some manifests, in order. A manifest that cannot be read does not stop
/// the others.
pub(super) fn read_manifests(
    context: &Context,
    manifests: Vec<ManifestFile>,
) -> Lookahead<(Arc<ManifestFile>, Result<Vec<LiveFile>>)> {
    let store = context.store.clone();
    let reads = manifests.into_iter().map(move |manifest| {
        let store = store.clone();
        let bytes = manifest.length.max(0) as u64;
        let manifest = Arc::new(manifest);
        let read = async move {
            let content = store.get(&manifest.path).await;
            let to_decode = manifest.clone();
            let files = blocking(move || live_files(&to_decode, &content?)).await;
            let files = files.map_err(|error| error.about(&manifest.path));
            Ok((manifest, files))
        };
        (bytes, read.boxed())
    });
    Lookahead::new(reads, LOOKAHEAD_BYTES)
}

/// One hash of a location for each kind of match, the closest first. Two locations match in a way
/// if their hashes for it are equal.
fn match_keys(location: &str) -> [(PathMatch, u64); 4] {
    let address = Address::of(location);
    let loose_path = address.loose_path();

    let of_path = hash(PATH_SEED, address.path.as_bytes());
    let of_origin_and_path = hash(of_path, address.origin.as_bytes());
    let of_loose_path = hash(LOOSE_PATH_SEED, &loose_path);
    let of_file_name = hash(FILE_NAME_SEED, &loose_file_name(&loose_path));
    [
        (PathMatch::Same, of_origin_and_path),
        (PathMatch::OtherOrigin, of_path),
        (PathMatch::OtherSpelling, of_loose_path),
        (PathMatch::OtherFolder, of_file_name),
    ]
}

fn keys_of(location: &str) -> FileKeys {
    match_keys(location).map(|(_, key)| key)
}

/// The last part of a path, in lower case and up to any `?` or `#`. A tool that parses keys as URLs
/// loses what follows those.
fn loose_file_name(loose_path: &[u8]) -> Vec<u8> {
    let mut parts = loose_path.rsplit(|&byte| byte == b'/');
    let name = parts.next().unwrap_or_default();
    let end = name.iter().position(|byte| b"?#".contains(byte));
    name[..end.unwrap_or(name.len())].to_ascii_lowercase()
}

fn hash(seed: u64, bytes: &[u8]) -> u64 {
    XxHash64::oneshot(seed, bytes)
}

impl LocationSet {
    /// Adds a location. Returns false if it was there already.
    pub(super) fn insert(&mut self, location: &str) -> bool {
        let Self(first, second) = self;
        let is_new_to_first = first.insert(hash(FIRST_LOCATION_SEED, location.as_bytes()));
        let is_new_to_second = second.insert(hash(SECOND_LOCATION_SEED, location.as_bytes()));
        is_new_to_first || is_new_to_second
    }

    pub(super) fn is_empty(&self) -> bool {
        let Self(Hashes(first), _) = self;
        first.is_empty()
    }

    pub(super) fn contains(&self, location: &str) -> bool {
        let Self(first, second) = self;
        first.contains(hash(FIRST_LOCATION_SEED, location.as_bytes()))
            && second.contains(hash(SECOND_LOCATION_SEED, location.as_bytes()))
    }
}

impl Hashes {
    fn insert(&mut self, hash: u64) -> bool {
        self.0.insert(hash)
    }

    fn contains(&self, hash: u64) -> bool {
        self.0.contains(&hash)
    }
}

impl Serialize for Hashes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<u8> = self.0.iter().flat_map(|hash| hash.to_le_bytes()).collect();
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for Hashes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let bytes = BASE64_STANDARD.decode(text).map_err(D::Error::custom)?;
        let (chunks, _remainder) = bytes.as_chunks();
        let hashes = chunks.iter().map(|chunk| u64::from_le_bytes(*chunk));
        Ok(Self(hashes.collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEEDED: &str = "s3://lake/t/a=x y/f.parquet";

    fn assert_matches(expected: Option<PathMatch>, locations: &[&str]) {
        let mut reachable = ReachableFiles::default();
        reachable.add(NEEDED);
        for location in locations {
            assert_eq!(reachable.path_match(location), expected, "{location}");
        }
    }

    #[test]
    fn the_three_schemes_of_s3_name_the_same_file() {
        let locations = [
            NEEDED,
            "s3a://lake/t/a=x y/f.parquet",
            "s3n://lake/t/a=x y/f.parquet",
        ];
        assert_matches(Some(PathMatch::Same), &locations);
    }

    #[test]
    fn a_path_on_disk_is_the_same_with_or_without_its_scheme() {
        let mut reachable = ReachableFiles::default();
        reachable.add("file:///t/f.parquet");
        for location in ["/t/f.parquet", "file:/t/f.parquet"] {
            assert_eq!(reachable.path_match(location), Some(PathMatch::Same));
        }
    }

    #[test]
    fn another_scheme_or_bucket_is_another_origin() {
        let locations = [
            "s3://other/t/a=x y/f.parquet",
            "gs://lake/t/a=x y/f.parquet",
            "/t/a=x y/f.parquet",
        ];
        assert_matches(Some(PathMatch::OtherOrigin), &locations);
    }

    #[test]
    fn slashes_escapes_and_dots_make_another_spelling() {
        let locations = [
            "s3://lake/t//a=x y/f.parquet",
            "s3://lake/t/a%3Dx%20y/f.parquet",
            "s3://lake/t/a=x+y/f.parquet",
            "s3://lake/t/u/../a=x y/f.parquet",
            "s3://other/t/./a=x y/f.parquet",
        ];
        assert_matches(Some(PathMatch::OtherSpelling), &locations);
    }

    #[test]
    fn the_file_name_alone_is_the_loosest_match() {
        let locations = [
            "s3://lake/t/a=z/f.parquet",
            "s3://lake/t/a=x y/F.PARQUET",
            "s3://lake/t/a=x y/f.parquet?version=1",
            "s3://lake/t/a=x y/f.parquet#part",
        ];
        assert_matches(Some(PathMatch::OtherFolder), &locations);
    }

    #[test]
    fn another_file_name_is_no_match() {
        let locations = [
            "s3://lake/t/a=x y/g.parquet",
            "s3://lake/t/a=x y/f.parquet.tmp",
            "s3://lake/t/a=x y/f.parquet/g",
        ];
        assert_matches(None, &locations);
    }

    #[test]
    fn the_hashes_that_checkpoints_store_do_not_change() {
        let keys = match_keys("s3://lake/t//F.parquet").map(|(_, key)| key);
        assert_eq!(
            keys,
            [
                0x35f9_1118_af5e_e8b0,
                0x57cb_fa76_a1bb_2799,
                0x7511_0943_f8a5_7496,
                0xe9e9_4be9_8c6d_0c75
            ]
        );

        let mut seen = LocationSet::default();
        seen.insert(NEEDED);
        let stored = serde_json::to_string(&seen).unwrap();
        assert_eq!(stored, r#"["IVMk1Z5LUNk=","++AT3OzQ3YY="]"#);
    }

    #[test]
    fn a_stored_set_matches_what_was_added() {
        let mut reachable = ReachableFiles::default();
        reachable.add(NEEDED);

        let stored = serde_json::to_string(&reachable).unwrap();
        let restored: ReachableFiles = serde_json::from_str(&stored).unwrap();
        assert_eq!(restored.path_match(NEEDED), Some(PathMatch::Same));
        assert_eq!(restored.path_match("s3://lake/t/g.parquet"), None);
    }

    #[test]
    fn a_location_is_seen_only_in_its_own_spelling() {
        let mut seen = LocationSet::default();
        assert!(seen.insert("s3://lake/t/m.avro"));
        assert!(!seen.insert("s3://lake/t/m.avro"));
        assert!(seen.contains("s3://lake/t/m.avro"));
        assert!(!seen.contains("s3://lake/t//m.avro"));
    }
}
