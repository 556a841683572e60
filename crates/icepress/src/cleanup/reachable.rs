//! The files that a table's snapshots reach. It only ever grows, so it may be stale but never unsafe.

use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::context::Context;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::task::{Lookahead, blocking};
use crate::spec::manifest::{LiveFile, ManifestFile, ManifestList, live_files};
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::store::Address;

/// Snapshots whose lists are read before the manifests that are new in them.
pub(super) const SNAPSHOTS_AT_ONCE: usize = 200;
const LOOKAHEAD_BYTES: u64 = 16 << 20;

/// Paths are held as hashes, so that millions fit in memory. A collision keeps a dead file.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ReachableFiles {
    snapshot_ids: HashSet<i64>,
    manifests: Seen,
    files: Hashes,
}

/// How closely a location resembles one that is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PathMatch {
    Same,
    /// The same path, under another scheme or in another bucket.
    OtherOrigin,
    /// A path that some tools would take for the same.
    OtherSpelling,
    /// The same file name. A link or an alias could make it the same file.
    OtherFolder,
}

/// A set of locations in which a collision is out of the question, since it would skip a manifest.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen(Hashes, Hashes);

#[derive(Default)]
struct Hashes(HashSet<u64, foldhash::fast::FixedState>);

impl ReachableFiles {
    /// Adds what the table reaches now. Gives false if the deadline came first. Anything that cannot
    /// be read is an error, because it could refer to any file.
    pub(super) async fn extend(
        &mut self,
        context: &Context,
        table: &TableMetadata,
    ) -> Result<bool> {
        let unreadable = |error: Error| match error.kind() {
            ErrorKind::Cancelled => error,
            kind => Error::new(
                kind,
                format!(
                    "nothing more is deleted, because part of the table's metadata cannot be read: {error}"
                ),
            ),
        };
        self.add_table(context, table).await.map_err(unreadable)
    }

    pub(super) fn add(&mut self, location: &str) {
        self.files.0.extend(keys(location).map(|(_, key)| key));
    }

    pub(super) fn path_match(&self, location: &str) -> Option<PathMatch> {
        keys(location)
            .into_iter()
            .find(|(_, key)| self.files.0.contains(key))
            .map(|(path_match, _)| path_match)
    }

    /// Whether a manifest, and so every live file in it, is reached.
    pub(super) fn has_manifest(&self, location: &str) -> bool {
        self.manifests.contains(location)
    }

    async fn add_table(&mut self, context: &Context, table: &TableMetadata) -> Result<bool> {
        let statistics = table
            .statistics()?
            .into_iter()
            .map(|file| file.statistics_path);
        statistics
            .chain(table.metadata_log()?)
            .chain([table.metadata_location.clone()])
            .for_each(|location| self.add(&location));
        for (name, reference) in &table.refs {
            table
                .snapshot(reference.snapshot_id)
                .ok_or_else(|| Error::corrupt(format!("the snapshot of ref {name} is missing")))?;
        }
        let unvisited: Vec<&Snapshot> = table
            .snapshots
            .iter()
            .filter(|snapshot| !self.snapshot_ids.contains(&snapshot.snapshot_id))
            .collect();
        let mut has_worked = false;
        for snapshots in unvisited.chunks(SNAPSHOTS_AT_ONCE) {
            if has_worked && context.is_past_deadline() {
                return Ok(false);
            }
            let (mut lists, mut unread, mut queued) =
                (read_lists(context, snapshots), Vec::new(), HashSet::new());
            while let Some(list) = lists.next().await? {
                let is_new = |listed: &ManifestFile| {
                    !self.manifests.contains(&listed.path) && queued.insert(listed.path.clone())
                };
                unread.extend(list?.manifests.into_iter().filter(is_new));
            }
            let mut manifests = read_manifests(context, unread);
            while let Some((listed, files)) = manifests.next().await? {
                context.check_cancelled()?;
                if std::mem::replace(&mut has_worked, true) && context.is_past_deadline() {
                    return Ok(false);
                }
                files?.iter().for_each(|file| self.add(&file.path));
                self.add(&listed.path);
                self.manifests.insert(&listed.path);
            }
            for snapshot in snapshots {
                snapshot
                    .manifest_list
                    .iter()
                    .for_each(|location| self.add(location));
                self.snapshot_ids.insert(snapshot.snapshot_id);
            }
            has_worked = true;
        }
        Ok(true)
    }
}

impl Seen {
    /// Gives false if it was there already.
    pub(super) fn insert(&mut self, location: &str) -> bool {
        self.0.0.insert(hash(0, location)) | self.1.0.insert(hash(1, location))
    }

    pub(super) fn contains(&self, location: &str) -> bool {
        self.0.0.contains(&hash(0, location)) && self.1.0.contains(&hash(1, location))
    }
}

/// The lists of some snapshots, in order. One that cannot be read does not stop the others.
pub(super) fn read_lists(
    context: &Context,
    snapshots: &[&Snapshot],
) -> Lookahead<Result<ManifestList>> {
    let read = |snapshot: &&Snapshot| {
        let (context, snapshot) = (context.clone(), Snapshot::clone(snapshot));
        // Its size is not known, and a decoded list can take megabytes.
        (
            LOOKAHEAD_BYTES / 16,
            Box::pin(async move { Ok(ManifestList::of_snapshot(&context, &snapshot).await) }) as _,
        )
    };
    Lookahead::new(
        snapshots.iter().map(read).collect::<Vec<_>>().into_iter(),
        LOOKAHEAD_BYTES,
    )
}

/// The same for the live files of some manifests.
pub(super) fn read_manifests(
    context: &Context,
    manifests: Vec<ManifestFile>,
) -> Lookahead<(Arc<ManifestFile>, Result<Vec<LiveFile>>)> {
    let store = context.store.clone();
    let read = move |listed: ManifestFile| {
        let (store, bytes, listed) = (store.clone(), listed.length.max(0) as u64, Arc::new(listed));
        let read = async move {
            let (content, parsed) = (store.get(&listed.path).await, listed.clone());
            let files = blocking(move || live_files(&parsed, &content?))
                .await
                .map_err(|error| error.about(&listed.path));
            Ok((listed, files))
        };
        (bytes, Box::pin(read) as _)
    };
    Lookahead::new(manifests.into_iter().map(read), LOOKAHEAD_BYTES)
}

/// A hash for each degree of likeness, the closest first. Checkpoints store these, so they must not change.
fn keys(location: &str) -> [(PathMatch, u64); 4] {
    let address = Address::of(location);
    let (path, loose) = (hash(2, &*address.path), address.loose_path());
    // A tool that parses keys as URLs loses what follows `?` or `#`.
    let name = loose
        .rsplit(|&byte| byte == b'/')
        .next()
        .and_then(|name| name.split(|byte| b"?#".contains(byte)).next());
    [
        (PathMatch::Same, hash(path, &address.origin)),
        (PathMatch::OtherOrigin, path),
        (PathMatch::OtherSpelling, hash(3, &loose)),
        (
            PathMatch::OtherFolder,
            hash(4, name.unwrap_or_default().to_ascii_lowercase()),
        ),
    ]
}

fn hash(seed: u64, bytes: impl AsRef<[u8]>) -> u64 {
    XxHash64::oneshot(seed, bytes.as_ref())
}

impl Serialize for Hashes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(
            &BASE64_STANDARD.encode(
                self.0
                    .iter()
                    .flat_map(|hash| hash.to_le_bytes())
                    .collect::<Vec<u8>>(),
            ),
        )
    }
}

impl<'de> Deserialize<'de> for Hashes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)?;
        Ok(Self(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|hash| u64::from_le_bytes(*hash))
                .collect(),
        ))
    }
}
