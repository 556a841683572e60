//! Cuts an open input into *segments*, which are what bin-packing merges or copies.
//!
//! A segment of a Parquet file is a row group, and those of a large file are fetched ahead of their
//! use. A segment of any other format is a batch of decoded rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::{OpenInput, wrong_row_count};
use crate::data::read::parquet::RowGroup;
use crate::data::read::{Arrays, FileReader, Source};
use crate::options::Method;
use crate::runtime::error::Result;
use crate::runtime::task::{Fetch, Lookahead, blocking};
#[cfg(test)]
use crate::testing::planted_bugs::Bug;

/// Consecutive rows of one input.
pub(super) struct Segment {
    pub input: Arc<OpenInput>,
    /// The positions of the rows in the input.
    pub rows: Range<u64>,
    /// The segment's share of the file's size, going by its number of rows.
    pub bytes: u64,
    /// The memory that decoded rows hold, beyond `bytes`.
    pub decoded_bytes: u64,
    /// Which rows are written, or `None` if all are.
    pub kept_mask: Option<BooleanBuffer>,
    pub data: SegmentData,
}

/// The values of a segment.
pub(super) enum SegmentData {
    /// A Parquet row group, and where to read its pages.
    RowGroup(RowGroup, Source),
    /// One array for each output column.
    Arrays(Vec<ArrayRef>),
    /// None of the segment's rows is written, so it was not fetched.
    Dropped,
}

/// Gives the segments of one input, in order.
pub(super) struct SegmentReader {
    input: Arc<OpenInput>,
    file_bytes: u64,
    file_rows: u64,
    remaining: Remaining,
}

/// The rest of an input, in the form that its format and size call for.
enum Remaining {
    /// The row groups of a Parquet file that was fetched whole.
    InMemory(std::vec::IntoIter<RowGroup>),
    /// The row groups of a larger Parquet file, which are fetched one by one.
    Fetched(Lookahead<LoadedRows>),
    /// An ORC or Avro file, which can be read only from its start.
    Sequential(SequentialReader),
}

/// The rows and values that a segment is made from.
struct LoadedRows {
    rows: Range<u64>,
    data: SegmentData,
}

struct SequentialReader {
    rewriter: Arc<ChunkRewriter>,
    reader: Arc<FileReader>,
    /// The batches that are still to come, once reading has begun.
    batches: Option<Arrays>,
    next_row: u64,
    /// The batches before this position went into an earlier part.
    first_wanted_row: u64,
    file_rows: u64,
}

impl Segment {
    pub(super) fn row_count(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// The segment's stored size, if it is a *healthy* row group, which is worth copying as it is.
    ///
    /// A healthy row group drops no row, is neither tiny nor huge for its table, and has most of
    /// its bytes in the table's types and codec.
    pub(super) fn bytes_if_healthy(&self, rewriter: &ChunkRewriter) -> Option<u64> {
        let SegmentData::RowGroup(group, Source::Held(..)) = &self.data else {
            return None;
        };
        if self.kept_mask.is_some() || rewriter.settings.method != Method::Auto {
            return None;
        }

        let layout = &rewriter.layout;
        let bytes = group.bytes.end - group.bytes.start;
        let rows = self.row_count();
        let is_huge = bytes > layout.row_group_bytes.saturating_mul(2)
            || layout.max_row_group_rows.is_some_and(|limit| rows > limit);
        if is_huge || layout.is_tiny(bytes, rows) {
            return None;
        }

        let metadata = self.input.reader.parquet()?.group(group);
        let mut copyable_bytes = 0;
        for leaves in self.input.mergeable_leaves.iter().flatten() {
            for &leaf in leaves {
                let column_chunk = metadata.column(leaf);
                if layout.has_codec(column_chunk.compression()) {
                    let (_start, length) = column_chunk.byte_range();
                    copyable_bytes += length;
                }
            }
        }
        (copyable_bytes > bytes / 2).then_some(bytes)
    }
}

impl SegmentData {
    fn decoded_bytes(&self) -> u64 {
        match self {
            Self::Arrays(arrays) => arrays
                .iter()
                .map(|array| array.get_array_memory_size() as u64)
                .sum(),
            Self::RowGroup(..) | Self::Dropped => 0,
        }
    }
}

impl SegmentReader {
    /// Reads the segments from `first_row` on, which is where an earlier segment ended.
    pub(super) fn new(
        rewriter: &Arc<ChunkRewriter>,
        input: Arc<OpenInput>,
        first_row: u64,
    ) -> Self {
        let file = &rewriter.entry(input.number).file;
        let remaining = if input.reader.parquet().is_some() {
            row_groups_from(rewriter, &input, first_row)
        } else {
            Remaining::Sequential(SequentialReader {
                rewriter: rewriter.clone(),
                reader: input.reader.clone(),
                batches: None,
                next_row: 0,
                first_wanted_row: first_row,
                file_rows: file.rows(),
            })
        };

        Self {
            input,
            file_bytes: file.bytes(),
            file_rows: file.rows(),
            remaining,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Segment>> {
        let reader = &self.input.reader;
        let loaded = match &mut self.remaining {
            Remaining::InMemory(groups) => Ok(groups.next().map(|group| LoadedRows {
                rows: group.rows.clone(),
                data: SegmentData::RowGroup(group, reader.source.clone()),
            })),
            Remaining::Fetched(groups) => groups.next().await,
            Remaining::Sequential(batches) => batches.next().await,
        };
        let loaded = loaded.map_err(|error| reader.explain(error))?;
        Ok(loaded.map(|loaded| self.make_segment(loaded)))
    }

    fn make_segment(&self, loaded: LoadedRows) -> Segment {
        let LoadedRows { rows, data } = loaded;
        let bytes = u128::from(self.file_bytes) * u128::from(rows.end - rows.start)
            / u128::from(self.file_rows.max(1));

        let kept_mask = self.input.kept_mask(rows.clone());
        #[cfg(test)]
        let kept_mask = if Bug::WrongRowsDropped.is_planted() {
            kept_mask.map(|mask| (0..mask.len()).rev().map(|row| mask.value(row)).collect())
        } else {
            kept_mask
        };

        Segment {
            input: self.input.clone(),
            rows,
            bytes: bytes as u64,
            decoded_bytes: data.decoded_bytes(),
            kept_mask,
            data,
        }
    }
}

impl SequentialReader {
    async fn next(&mut self) -> Result<Option<LoadedRows>> {
        while let Some(arrays) = self.decode_batch().await? {
            let rows = self.next_row..self.next_row + arrays[0].len() as u64;
            self.next_row = rows.end;
            if rows.is_empty() || rows.end <= self.first_wanted_row {
                continue;
            }
            if rows.start < self.first_wanted_row || rows.end > self.file_rows {
                return Err(wrong_row_count(self.file_rows));
            }
            let data = SegmentData::Arrays(arrays);
            return Ok(Some(LoadedRows { rows, data }));
        }

        if self.next_row != self.file_rows {
            return Err(wrong_row_count(self.file_rows));
        }
        Ok(None)
    }

    async fn decode_batch(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        let rewriter = self.rewriter.clone();
        let reader = self.reader.clone();
        let batches = self.batches.take();
        let (arrays, batches) = blocking(move || {
            let mut batches = match batches {
                Some(batches) => batches,
                None => reader.read(&rewriter.layout.columns)?,
            };
            let arrays = batches.next().transpose()?;
            Ok((arrays, batches))
        })
        .await?;

        self.batches = Some(batches);
        Ok(arrays)
    }
}

/// The row groups of a Parquet input that start at `first_row` or later.
fn row_groups_from(
    rewriter: &Arc<ChunkRewriter>,
    input: &Arc<OpenInput>,
    first_row: u64,
) -> Remaining {
    let groups: Vec<RowGroup> = input
        .row_groups
        .iter()
        .filter(|group| group.rows.start >= first_row)
        .cloned()
        .collect();
    if matches!(input.reader.source, Source::Held(..)) {
        return Remaining::InMemory(groups.into_iter());
    }

    let budget = rewriter.budget;
    let rewriter = rewriter.clone();
    let input = input.clone();
    let fetch = move |group: RowGroup| -> Fetch<LoadedRows> {
        let bytes = (group.bytes.end - group.bytes.start).min(budget.fetch_bytes());
        let fetching = fetch_row_group(rewriter.clone(), input.clone(), group);
        (bytes, Box::pin(fetching))
    };
    Remaining::Fetched(Lookahead::new(
        groups.into_iter().map(fetch),
        budget.lookahead_bytes(),
    ))
}

async fn fetch_row_group(
    rewriter: Arc<ChunkRewriter>,
    input: Arc<OpenInput>,
    group: RowGroup,
) -> Result<LoadedRows> {
    let rows = group.rows.clone();
    if input.kept_within(rows.clone()) == 0 {
        let data = SegmentData::Dropped;
        return Ok(LoadedRows { rows, data });
    }

    let fits_one_fetch = group.bytes.end - group.bytes.start <= rewriter.budget.fetch_bytes();
    let source = if fits_one_fetch {
        let store = &rewriter.context.store;
        let content = store
            .get_range(&input.reader.path, group.bytes.clone())
            .await?;
        Source::Held(group.bytes.start, content)
    } else {
        // Each column is then read a piece at a time.
        input.reader.source.clone()
    };
    let data = SegmentData::RowGroup(group, source);
    Ok(LoadedRows { rows, data })
}
