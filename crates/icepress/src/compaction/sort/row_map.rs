//! The record of where a sort put each row. With it, a commit can carry over position deletes that
//! landed meanwhile.
//!
//! A *map* lists, for each position in the new files, the ordinal of the row that is there. It is stored
//! beside the plan in pieces: a version byte, then a zstd frame of little-endian 32-bit numbers.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_buffer::BooleanBufferBuilder;
use roaring::RoaringTreemap;

use crate::compaction::model::RowMap;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::task::blocking;
use crate::store::{StateFolder, join};

const VERSION: u8 = 1;
const PIECE_ROWS: usize = 1 << 22;
/// A commit holds four bytes for each row of the maps that it uses.
const MAX_ROWS: u64 = 128 << 20;
/// A map costs about three bytes a row, so a larger pass keeps one only if deletes are likely.
const ALWAYS_MAPPED_ROWS: u64 = 100_000;

/// Watches the rows go by, checks that each does so once, and stores the map if one is wanted.
pub(crate) struct RowMapRecorder {
    /// The plan's folder, and what the names of the pieces start with.
    target: Option<(StateFolder, String)>,
    seen: BooleanBufferBuilder,
    unseen: u64,
    piece: Vec<u8>,
    shuffle: RowMap,
}

/// The maps that a commit has read, turned round: for each ordinal, its position.
pub(crate) struct RowMapReader {
    folder: StateFolder,
    read: HashMap<String, Arc<[u32]>>,
}

impl RowMapRecorder {
    pub(crate) fn new(
        rows: u64,
        folder: &StateFolder,
        stem: String,
        deletes_are_likely: bool,
    ) -> Self {
        let is_mapped = rows
            <= if deletes_are_likely {
                MAX_ROWS
            } else {
                ALWAYS_MAPPED_ROWS
            };
        let mut seen = BooleanBufferBuilder::new(rows as usize);
        seen.append_n(rows as usize, false);
        let target = is_mapped.then(|| (folder.clone(), stem));
        Self {
            target,
            seen,
            unseen: rows,
            piece: Vec::new(),
            shuffle: RowMap::default(),
        }
    }

    pub(crate) async fn add(&mut self, ordinals: &[u32]) -> Result<()> {
        for ordinal in ordinals.iter().map(|&ordinal| ordinal as usize) {
            if ordinal >= self.seen.len() || self.seen.get_bit(ordinal) {
                return Err(Error::other("the sort gave a row twice"));
            }
            self.seen.set_bit(ordinal, true);
        }
        self.unseen -= ordinals.len() as u64;
        if self.target.is_some() {
            self.piece
                .extend(ordinals.iter().flat_map(|ordinal| ordinal.to_le_bytes()));
        }
        if self.piece.len() >= 4 * PIECE_ROWS {
            self.store_piece().await
        } else {
            Ok(())
        }
    }

    pub(crate) async fn finish(mut self) -> Result<RowMap> {
        if self.unseen > 0 {
            return Err(Error::other(format!("the sort lost {} rows", self.unseen)));
        }
        self.store_piece().await.map(|()| self.shuffle)
    }

    async fn store_piece(&mut self) -> Result<()> {
        let piece = std::mem::take(&mut self.piece);
        let Some((folder, stem)) = self.target.as_ref().filter(|_| !piece.is_empty()) else {
            return Ok(());
        };
        let encode = move || {
            let mut encoder = zstd::Encoder::new(vec![VERSION], 1)?;
            encoder.include_checksum(true)?;
            std::io::Write::write_all(&mut encoder, &piece)?;
            encoder.finish()
        };
        let name = format!("{stem}-{}.bin", self.shuffle.pieces.len());
        folder
            .store
            .put(
                &join(&folder.location, &name),
                blocking(move || encode().map_err(Error::other))
                    .await?
                    .into(),
            )
            .await?;
        self.shuffle.pieces.push(name);
        Ok(())
    }
}

impl RowMapReader {
    pub(crate) fn new(folder: &StateFolder) -> Self {
        Self {
            folder: folder.clone(),
            read: HashMap::new(),
        }
    }

    /// Where the rows with these ordinals went, among so many, unless no map was kept.
    pub(crate) async fn follow(
        &mut self,
        shuffle: &RowMap,
        rows: u64,
        ordinals: &RoaringTreemap,
    ) -> Result<Option<RoaringTreemap>> {
        let Some(first) = shuffle.pieces.first().filter(|_| rows <= MAX_ROWS) else {
            return Ok(None);
        };
        if !self.read.contains_key(first) {
            if self.read.values().map(|map| map.len() as u64).sum::<u64>() + rows > MAX_ROWS {
                self.read.clear();
            }
            self.read
                .insert(first.clone(), self.load(shuffle, rows).await?.into());
        }
        Ok(Some(
            ordinals
                .iter()
                .filter_map(|ordinal| self.read[first].get(ordinal as usize))
                .map(|&at| u64::from(at))
                .collect(),
        ))
    }

    async fn load(&self, shuffle: &RowMap, rows: u64) -> Result<Vec<u32>> {
        let (mut positions, mut next) = (vec![u32::MAX; rows as usize], 0);
        for name in &shuffle.pieces {
            let location = join(&self.folder.location, name);
            let content = self.folder.store.get(&location).await?;
            let enter = move || {
                let frame = content.strip_prefix(&[VERSION]);
                let frame = frame.ok_or_else(|| {
                    Error::unsupported("it has a version that this icepress does not know")
                })?;
                for ordinal in zstd::bulk::decompress(frame, 8 * PIECE_ROWS)
                    .or_corrupt()?
                    .as_chunks()
                    .0
                {
                    let slot = positions
                        .get_mut(u32::from_le_bytes(*ordinal) as usize)
                        .filter(|slot| **slot == u32::MAX);
                    *slot.ok_or_else(|| {
                        Error::corrupt("it names a row twice, or one that was not sorted")
                    })? = next;
                    next += 1;
                }
                Ok((positions, next))
            };
            (positions, next) = blocking(enter)
                .await
                .map_err(|error| error.about(&location))?;
        }
        match u64::from(next) == rows {
            true => Ok(positions),
            false => Err(Error::corrupt(format!(
                "the map {} has {next} of {rows} rows",
                shuffle.pieces[0]
            ))),
        }
    }
}
