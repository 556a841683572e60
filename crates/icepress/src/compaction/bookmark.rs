//! Remembers how far data files have been examined for equality deletes, so that work which a limit
//! cuts short goes on in the next round or the next run.
//!
//! An equality delete file can go only when every data file in its scope is *clear* of it: when the
//! data file has the same rows without it. Files are examined in the order of their [`Place`]. A
//! commit that stops part of the way puts a *bookmark* in its snapshot's summary, which says:
//!
//! > Every data file of this snapshot that comes before this place is clear of these delete files.
//!
//! That speaks only of the files of one snapshot, so it is read back together with that snapshot's
//! manifests. It holds for as long as the snapshot is an ancestor of the branch, and says nothing of
//! a file that anyone has added since. A converted file is clear only because of its position
//! deletes, so it counts for only as long as the branch deletes those positions. A bookmark that is
//! lost or in doubt only repeats work.

use std::collections::HashSet;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::fast::FixedState;
use roaring::RoaringBitmap;
use twox_hash::XxHash64;

use super::model::Place;
use crate::context::Context;
use crate::data::deletes::{DeleteIndex, LostPositions};
use crate::runtime::error::{ErrorKind, Result};
use crate::spec::manifest::{
    Content, Manifest, ManifestEntry, ManifestFile, ManifestList, MetricsProjection, Scanner,
};
use crate::spec::metadata::{Snapshot, TableMetadata};
use crate::spec::summary_keys::BOOKMARK_KEY;

/// The summary's entry in a snapshot that leaves no examination unfinished.
pub(crate) const NO_BOOKMARK: &str = "none";

/// A bookmark, as a snapshot's summary has it. This is a stored format.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bookmark {
    /// The data files before this place are clear.
    before: Place,
    /// The bookmark speaks only of the delete files up to this sequence number, and so of the data
    /// files below it.
    through_sequence: i64,
    /// The delete files, by their places in the list that [`Bookmark::deletes_in_range`] makes.
    deletes: RoaringBitmap,
    /// The sum of the identities of the data files and the delete files. It shows whether a reader
    /// has found the very files that the writer meant.
    checksum: u128,
}

/// Which data files of a branch are known to be clear of which equality delete files.
#[derive(Default)]
pub(crate) struct Cleared {
    data_files: HashSet<u128, FixedState>,
    delete_files: HashSet<u128, FixedState>,
}

impl Bookmark {
    /// Starts a bookmark that has no files yet.
    pub(crate) fn new(before: Place, through_sequence: i64) -> Self {
        Self {
            before,
            through_sequence,
            deletes: RoaringBitmap::new(),
            checksum: 0,
        }
    }

    /// Whether the bookmark speaks of a data file of its snapshot.
    pub(crate) fn covers(&self, data: &ManifestEntry) -> bool {
        data.sequence() < self.through_sequence && Place::of(&data.file) < self.before
    }

    /// Adds a data file that the bookmark [covers](Self::covers). Each of them must be added.
    pub(crate) fn add_data_file(&mut self, data: &ManifestEntry) {
        self.checksum = self.checksum.wrapping_add(identity(data));
    }

    /// Completes the bookmark. `deletes` has each delete file that its snapshot keeps, with whether
    /// the covered files are clear of it. Gives nothing if they are clear of none.
    pub(crate) fn with_deletes(mut self, deletes: Vec<(&ManifestEntry, bool)>) -> Option<Self> {
        for (place, (delete, is_clear)) in (0..).zip(self.deletes_in_range(deletes)) {
            if is_clear {
                self.deletes.insert(place);
                self.checksum = self.checksum.wrapping_add(identity(delete));
            }
        }
        self.deletes.optimize();
        (!self.deletes.is_empty()).then_some(self)
    }

    fn parse(text: &str) -> Option<Self> {
        let [before, through_sequence, checksum, deletes] = *text.split(' ').collect::<Vec<_>>()
        else {
            return None;
        };
        let deletes = BASE64_STANDARD.decode(deletes).ok()?;
        Some(Self {
            before: before.to_owned().try_into().ok()?,
            through_sequence: through_sequence.parse().ok()?,
            deletes: RoaringBitmap::deserialize_from(deletes.as_slice()).ok()?,
            checksum: u128::from_str_radix(checksum, 16).ok()?,
        })
    }

    /// Those of a snapshot's delete files that the bookmark can speak of, in a fixed order.
    fn deletes_in_range<'a, T>(
        &self,
        mut deletes: Vec<(&'a ManifestEntry, T)>,
    ) -> Vec<(&'a ManifestEntry, T)> {
        deletes.retain(|(delete, _)| self.can_speak_of(delete));
        deletes.sort_by_key(|(delete, _)| (delete.sequence(), &delete.file.path));
        deletes
    }

    fn can_speak_of(&self, delete: &ManifestEntry) -> bool {
        delete.file.content == Content::EqualityDeletes
            && delete.sequence() <= self.through_sequence
    }

    /// Finds the bookmark's files in its own snapshot. Gives nothing unless they fit the checksum.
    /// `head` has the delete files of the branch as it is now.
    async fn find_files(
        &self,
        context: &Context,
        table: &TableMetadata,
        snapshot: &Snapshot,
        head: &DeleteIndex,
    ) -> Result<Option<Cleared>> {
        let list = ManifestList::of_snapshot(context, snapshot).await?;
        let mut scanner = Scanner::new(context, &table.config, 0);
        let mut cleared = Cleared::default();
        let mut checksum: u128 = 0;

        let index = DeleteIndex::load(&mut scanner, &table.config, &list).await?;
        let deletes = index.entries.iter().map(|delete| (delete, ())).collect();
        for (place, (delete, ())) in (0..).zip(self.deletes_in_range(deletes)) {
            if self.deletes.contains(place) {
                checksum = checksum.wrapping_add(identity(delete));
                cleared.delete_files.insert(identity(delete));
            }
        }

        let mut lost_positions = LostPositions::new(&index, head);
        let visit = |_: &ManifestFile, manifest: &Manifest| {
            for data in manifest.entries.iter().filter(|data| self.covers(data)) {
                checksum = checksum.wrapping_add(identity(data));
                cleared.data_files.insert(identity(data));
                lost_positions.visit(data);
            }
            Ok(())
        };
        let no_metrics = MetricsProjection::Columns([].into());
        scanner.scan(&list.of_data(), &no_metrics, visit).await?;

        if checksum != self.checksum {
            return Ok(None);
        }
        for data in lost_positions.data_files(context, &table.config).await? {
            cleared.data_files.remove(&identity(&data));
        }
        Ok(Some(cleared))
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut deletes = Vec::new();
        self.deletes
            .serialize_into(&mut deletes)
            .map_err(|_| fmt::Error)?;
        write!(
            out,
            "{} {} {:032x} {}",
            self.before,
            self.through_sequence,
            self.checksum,
            BASE64_STANDARD.encode(deletes)
        )
    }
}

impl Cleared {
    /// Reads what the newest bookmark of `head` and its ancestors says. `deletes` has the head's
    /// delete files.
    pub(crate) async fn load(
        context: &Context,
        table: &TableMetadata,
        head: &Snapshot,
        deletes: &DeleteIndex,
    ) -> Result<Self> {
        if deletes.key_ids().is_empty() {
            return Ok(Self::default());
        }
        let ancestors = table.ancestry()(head.snapshot_id);
        let newest = ancestors
            .into_iter()
            .find_map(|snapshot| Some((snapshot, snapshot.summary_entry(BOOKMARK_KEY)?)));
        let Some((snapshot, text)) = newest else {
            return Ok(Self::default());
        };
        let Some(bookmark) = Bookmark::parse(&text) else {
            return Ok(Self::default());
        };
        if !deletes.entries.iter().any(|it| bookmark.can_speak_of(it)) {
            return Ok(Self::default());
        }

        match bookmark.find_files(context, table, snapshot, deletes).await {
            Ok(cleared) => Ok(cleared.unwrap_or_default()),
            // The snapshot has just expired, or one of its files cannot be read.
            Err(error) if error.kind() == ErrorKind::NotFound || error.bad_file().is_some() => {
                Ok(Self::default())
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.delete_files.is_empty()
    }

    /// Whether a data file is clear of all of the [delete files](Self::delete_files_of).
    pub(crate) fn has_data_file(&self, data: &ManifestEntry) -> bool {
        !self.is_empty() && self.data_files.contains(&identity(data))
    }

    /// For each delete file of an index, whether the data files are clear of it.
    pub(crate) fn delete_files_of(&self, index: &DeleteIndex) -> Vec<bool> {
        let is_listed = |delete: &ManifestEntry| {
            delete.file.content == Content::EqualityDeletes
                && self.delete_files.contains(&identity(delete))
        };
        index.entries.iter().map(is_listed).collect()
    }
}

/// Tells a file from all others, and from the same file if it was removed and added again.
fn identity(entry: &ManifestEntry) -> u128 {
    let hash = |seed: i64| XxHash64::oneshot(seed as u64, entry.file.path.as_bytes());
    u128::from(hash(entry.snapshot_id)) << 64 | u128::from(hash(!entry.sequence()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(content: Content, path: &str, sequence_number: i64) -> ManifestEntry {
        let mut entry = ManifestEntry {
            snapshot_id: 7,
            sequence_number: Some(sequence_number),
            ..ManifestEntry::default()
        };
        entry.file.content = content;
        entry.file.path = path.to_owned();
        entry
    }

    #[test]
    fn the_stored_text_does_not_change_and_reads_back() {
        let data = entry(Content::Data, "/t/a.parquet", 1);
        let needed = entry(Content::EqualityDeletes, "/t/d.parquet", 2);
        let clear = entry(Content::EqualityDeletes, "/t/c.parquet", 3);
        let too_new = entry(Content::EqualityDeletes, "/t/b.parquet", 4);

        let mut bookmark = Bookmark::new(Place::of(&needed.file), 3);
        bookmark.add_data_file(&data);
        let deletes = vec![(&too_new, true), (&clear, true), (&needed, false)];
        let bookmark = bookmark.with_deletes(deletes).unwrap();

        assert_eq!(bookmark.deletes, RoaringBitmap::from([1]));
        assert_eq!(
            bookmark.to_string(),
            "00000000000000008750168769992822 3 747c4dcb80eeb5abce94390c3523719f \
             OjAAAAEAAAAAAAAAEAAAAAEA"
        );
        assert_eq!(Bookmark::parse(&bookmark.to_string()), Some(bookmark));
        assert_eq!(Bookmark::parse(NO_BOOKMARK), None);
    }

    #[test]
    fn there_is_no_bookmark_if_no_delete_file_is_cleared() {
        let needed = entry(Content::EqualityDeletes, "/t/d.parquet", 2);
        let bookmark = Bookmark::new(Place::of(&needed.file), 3);
        assert_eq!(bookmark.with_deletes(vec![(&needed, false)]), None);
    }
}
