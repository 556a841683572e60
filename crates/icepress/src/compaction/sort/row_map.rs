//! The record of where a sort put each row. With it, a commit can carry over position deletes that
//! landed meanwhile.
//!
//! A *row map* lists, for each position in the new files, the ordinal of the row that is there. It
//! is stored beside the plan in pieces: a version byte, then a zstd frame of little-endian 32-bit
//! numbers.

use std::collections::HashMap;
use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use roaring::RoaringTreemap;

use crate::compaction::model::RowMap;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::task::blocking;
use crate::store::{StateFolder, join};

const VERSION: u8 = 1;
const ZSTD_LEVEL: i32 = 1;
const ORDINAL_BYTES: usize = size_of::<u32>();

/// A piece is stored as soon as it has so many rows.
const PIECE_ROWS: usize = 1 << 22;
const PIECE_BYTES: usize = PIECE_ROWS * ORDINAL_BYTES;

/// The most that a piece may decompress to. A piece ends with a whole block of rows, so it can be
/// over [`PIECE_BYTES`].
const MAX_PIECE_BYTES: usize = 2 * PIECE_BYTES;

/// The most rows in a map, and in all the maps that a commit holds, which take four bytes for each.
const MAX_ROWS: u64 = 128 << 20;

/// A map costs about three bytes a row, so a larger pass keeps one only if it is wanted.
const ALWAYS_MAPPED_ROWS: u64 = 100_000;

/// Stands for the position of a row that no piece has named yet.
const NO_POSITION: u32 = u32::MAX;

/// Watches the sorted rows go by, checks that each does so once, and stores the map if wanted.
pub(crate) struct RowMapRecorder {
    /// Where the map goes, or `None` if it is not kept.
    destination: Option<Destination>,
    /// For each ordinal, whether its row has gone by.
    seen: BooleanBufferBuilder,
    unseen_rows: u64,
    /// The ordinals that are not yet stored, uncompressed.
    piece: Vec<u8>,
    map: RowMap,
}

struct Destination {
    plan_folder: StateFolder,
    /// What the names of the pieces start with, within the folder.
    stem: String,
}

/// Reads row maps for a commit, and keeps them for its later attempts.
pub(crate) struct RowMapReader {
    plan_folder: StateFolder,
    /// The position of each ordinal in the maps that were read, by the name of a map's first piece.
    cache: HashMap<String, Arc<[u32]>>,
}

/// A row map that is being read and turned round.
struct InverseMap {
    /// For each ordinal, the position of its row in the new files.
    positions: Vec<u32>,
    next_position: u32,
}

impl RowMapRecorder {
    /// Starts the record of a sort of so many rows. The names of its pieces start with `stem`.
    pub(crate) fn new(rows: u64, plan_folder: &StateFolder, stem: String, wants_map: bool) -> Self {
        let max_mapped_rows = if wants_map {
            MAX_ROWS
        } else {
            ALWAYS_MAPPED_ROWS
        };
        let destination = (rows <= max_mapped_rows).then(|| Destination {
            plan_folder: plan_folder.clone(),
            stem,
        });

        let mut seen = BooleanBufferBuilder::new(rows as usize);
        seen.append_n(rows as usize, false);
        Self {
            destination,
            seen,
            unseen_rows: rows,
            piece: Vec::new(),
            map: RowMap::default(),
        }
    }

    /// Records that the rows with these ordinals are written next.
    pub(crate) async fn add(&mut self, ordinals: &[u32]) -> Result<()> {
        for &ordinal in ordinals {
            let ordinal = ordinal as usize;
            if ordinal >= self.seen.len() || self.seen.get_bit(ordinal) {
                return Err(Error::other("the sort gave a row twice"));
            }
            self.seen.set_bit(ordinal, true);
        }
        self.unseen_rows -= ordinals.len() as u64;

        if self.destination.is_none() {
            return Ok(());
        }
        for block in ordinals.chunks(PIECE_ROWS) {
            self.piece
                .extend(block.iter().flat_map(|ordinal| ordinal.to_le_bytes()));
            if self.piece.len() >= PIECE_BYTES {
                self.store_piece().await?;
            }
        }
        Ok(())
    }

    /// Checks that no row is missing, and stores the rest of the map.
    pub(crate) async fn finish(mut self) -> Result<RowMap> {
        if self.unseen_rows > 0 {
            return Err(Error::other(format!(
                "the sort lost {} rows",
                self.unseen_rows
            )));
        }
        self.store_piece().await?;
        Ok(self.map)
    }

    /// Ends the record of a sort that was not written to its end. Returns the map, and for each
    /// ordinal whether its row has gone by. In the map, ordinals count only the rows that have.
    pub(crate) async fn finish_early(mut self) -> Result<(RowMap, BooleanBuffer)> {
        self.store_piece().await?;
        let seen = self.seen.finish();

        if let Some(Destination { plan_folder, .. }) = &self.destination {
            for name in &self.map.pieces {
                let location = join(&plan_folder.location, name);
                let content = plan_folder.store.get(&location).await?;
                let seen = seen.clone();
                let renumbered = blocking(move || renumber_piece(&content, &seen)).await?;
                plan_folder.store.put(&location, renumbered.into()).await?;
            }
        }
        Ok((self.map, seen))
    }

    async fn store_piece(&mut self) -> Result<()> {
        let Some(Destination { plan_folder, stem }) = &self.destination else {
            return Ok(());
        };
        if self.piece.is_empty() {
            return Ok(());
        }

        let piece = mem::take(&mut self.piece);
        let content = blocking(move || encode_piece(&piece).map_err(Error::other)).await?;

        let name = format!("{stem}-{}.bin", self.map.pieces.len());
        let location = join(&plan_folder.location, &name);
        plan_folder.store.put(&location, content.into()).await?;
        self.map.pieces.push(name);
        Ok(())
    }
}

fn encode_piece(ordinals: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(vec![VERSION], ZSTD_LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.write_all(ordinals)?;
    encoder.finish()
}

/// The ordinals of a stored piece, uncompressed.
fn decode_piece(content: &[u8]) -> Result<Vec<u8>> {
    let Some(frame) = content.strip_prefix(&[VERSION]) else {
        return Err(Error::unsupported(
            "it has a version that this icepress does not know",
        ));
    };
    zstd::bulk::decompress(frame, MAX_PIECE_BYTES).or_corrupt()
}

/// Replaces each ordinal of a stored piece with the number of lower ones that are `seen`.
fn renumber_piece(content: &[u8], seen: &BooleanBuffer) -> Result<Vec<u8>> {
    let words: Vec<u64> = seen.bit_chunks().iter_padded().collect();
    let mut seen_before_word = Vec::with_capacity(words.len());
    let mut count = 0;
    for word in &words {
        seen_before_word.push(count);
        count += word.count_ones();
    }

    let mut piece = decode_piece(content)?;
    let (ordinals, _remainder) = piece.as_chunks_mut::<ORDINAL_BYTES>();
    for stored in ordinals {
        let ordinal = u32::from_le_bytes(*stored);
        let word = (ordinal / u64::BITS) as usize;
        let lower_bits = words[word] & ((1 << (ordinal % u64::BITS)) - 1);
        *stored = (seen_before_word[word] + lower_bits.count_ones()).to_le_bytes();
    }
    encode_piece(&piece).map_err(Error::other)
}

impl RowMapReader {
    pub(crate) fn new(plan_folder: &StateFolder) -> Self {
        Self {
            plan_folder: plan_folder.clone(),
            cache: HashMap::new(),
        }
    }

    /// The positions that a sort of so many `rows` gave to the rows with these ordinals, or `None`
    /// if it kept no map.
    pub(crate) async fn follow(
        &mut self,
        map: &RowMap,
        rows: u64,
        ordinals: &RoaringTreemap,
    ) -> Result<Option<RoaringTreemap>> {
        let Some(first_piece) = map.pieces.first() else {
            return Ok(None);
        };
        if rows > MAX_ROWS {
            return Ok(None);
        }

        if !self.cache.contains_key(first_piece) {
            let cached_rows: u64 = self.cache.values().map(|map| map.len() as u64).sum();
            if cached_rows + rows > MAX_ROWS {
                self.cache.clear();
            }
            let positions = self.read_positions(map, rows).await?;
            self.cache.insert(first_piece.clone(), positions.into());
        }

        let positions = &self.cache[first_piece];
        let followed = ordinals
            .iter()
            .filter_map(|ordinal| positions.get(ordinal as usize))
            .map(|&position| u64::from(position))
            .collect();
        Ok(Some(followed))
    }

    /// Reads a map of so many rows, and gives the position of each ordinal.
    async fn read_positions(&self, map: &RowMap, rows: u64) -> Result<Vec<u32>> {
        let mut inverse = InverseMap {
            positions: vec![NO_POSITION; rows as usize],
            next_position: 0,
        };
        for name in &map.pieces {
            let location = join(&self.plan_folder.location, name);
            let content = self.plan_folder.store.get(&location).await?;
            let add_piece = move || {
                inverse.add_piece(&content)?;
                Ok(inverse)
            };
            inverse = blocking(add_piece)
                .await
                .map_err(|error| error.about(&location))?;
        }

        if u64::from(inverse.next_position) != rows {
            return Err(Error::corrupt(format!(
                "the map {} has {} of {rows} rows",
                map.pieces[0], inverse.next_position
            )));
        }
        Ok(inverse.positions)
    }
}

impl InverseMap {
    /// Decodes the map's next piece, as it is stored.
    fn add_piece(&mut self, content: &[u8]) -> Result<()> {
        let piece = decode_piece(content)?;
        let (ordinals, _remainder) = piece.as_chunks::<ORDINAL_BYTES>();
        for &ordinal in ordinals {
            let ordinal = u32::from_le_bytes(ordinal) as usize;
            if self.positions.get(ordinal) != Some(&NO_POSITION) {
                return Err(Error::corrupt(
                    "it names a row twice, or one that was not sorted",
                ));
            }
            self.positions[ordinal] = self.next_position;
            self.next_position += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryStore;

    #[tokio::test]
    async fn a_map_that_ends_early_counts_only_the_rows_that_were_written() {
        let folder = StateFolder {
            store: Arc::new(MemoryStore::default()),
            location: "plan".to_owned(),
        };
        let mut recorder = RowMapRecorder::new(200, &folder, "map".to_owned(), true);
        recorder.add(&[130, 7, 199, 64]).await.unwrap();

        let (map, is_written) = recorder.finish_early().await.unwrap();

        assert_eq!(Vec::from_iter(is_written.set_indices()), [7, 64, 130, 199]);
        let mut reader = RowMapReader::new(&folder);
        for (ordinal, position) in [(0, 1), (1, 3), (2, 0), (3, 2)] {
            let followed = reader.follow(&map, 4, &[ordinal].into()).await.unwrap();
            assert_eq!(followed, Some([position].into()));
        }
    }
}
