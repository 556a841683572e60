//! Cuts an open input into *segments*, which are what a pass merges, copies or sorts.
//!
//! A segment of a Parquet file is a row group, and those of a large file are fetched ahead of their
//! use. A segment of any other format is a batch of decoded rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter;
use icepress_parquet::Form;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::{OpenInput, wrong_row_count};
use crate::data::read::parquet::{RowGroup, RowSizes};
use crate::data::read::{Arrays, FileReader, Source};
use crate::options::Method;
use crate::runtime::error::{OrCorrupt, Result};
use crate::runtime::task::{Fetch, Lookahead, blocking};
use crate::spec::column::Column;
#[cfg(test)]
use crate::testing::planted_bugs::Bug;

/// Consecutive rows of one input.
pub(super) struct Segment {
    pub input: Arc<OpenInput>,
    /// The positions of the rows in the input.
    pub rows: Range<u64>,
    /// The rows before this position went into an earlier part, and count as dropped.
    pub first_row: u64,
    /// The segment's share of the file's size, going by its number of rows.
    pub bytes: u64,
    kept_rows: u64,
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
    rewriter: Arc<ChunkRewriter>,
    input: Arc<OpenInput>,
    first_row: u64,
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
    /// Makes a segment of some `rows` of an input, of which those from `first_row` on are wanted.
    pub(super) fn new(
        rewriter: &ChunkRewriter,
        input: Arc<OpenInput>,
        rows: Range<u64>,
        first_row: u64,
        data: SegmentData,
    ) -> Self {
        let file = &rewriter.entry(input.number).file;
        let bytes = u128::from(file.bytes()) * u128::from(rows.end - rows.start)
            / u128::from(file.rows().max(1));
        let first_row = first_row.max(rows.start);

        let mut kept_mask = input.kept_mask(rows.clone());
        if first_row > rows.start {
            let is_wanted: BooleanBuffer = rows.clone().map(|row| row >= first_row).collect();
            kept_mask = Some(match kept_mask {
                Some(is_live) => &is_live & &is_wanted,
                None => is_wanted,
            });
        }
        #[cfg(test)]
        if Bug::WrongRowsDropped.is_planted() {
            kept_mask = kept_mask.map(|mask| mask.iter().rev().collect());
        }

        Self {
            kept_rows: input.kept_within(first_row..rows.end),
            input,
            rows,
            first_row,
            bytes: bytes as u64,
            kept_mask,
            data,
        }
    }

    /// The number of rows that are written.
    pub(super) fn kept_rows(&self) -> u64 {
        self.kept_rows
    }

    /// About the memory that the segment holds.
    pub(super) fn memory(&self) -> u64 {
        self.bytes + self.data.decoded_bytes()
    }

    /// About the memory that a page of each leaf takes.
    pub(super) fn page_memory(&self) -> u64 {
        match (&self.data, self.input.reader.parquet()) {
            (SegmentData::RowGroup(group, _), Some(file)) => {
                file.sizes_by_footer(group).page_memory
            }
            _ => 0,
        }
    }

    /// The memory that the rows take if pages that fit are held in `form`, and keys are made from
    /// `key_columns`. The call blocks.
    pub(super) fn row_sizes(
        &self,
        rewriter: &ChunkRewriter,
        form: Form,
        key_columns: &[Column],
    ) -> Result<RowSizes> {
        let SegmentData::RowGroup(group, source) = &self.data else {
            return Ok(RowSizes::even(self.row_count(), self.data.decoded_bytes()));
        };
        let mergeable = &self.input.mergeable_leaves;
        let stored_leaves = mergeable
            .iter()
            .flatten()
            .flatten()
            .map(|&leaf| (leaf, form));
        let columns = rewriter.layout.columns.iter().zip(mergeable);
        let decoded = columns.filter_map(|(column, leaves)| leaves.is_none().then_some(column));

        let reader = &self.input.reader;
        let tolerance = rewriter.budget.sort_batch_bytes();
        reader
            .row_sizes(
                (source, group),
                stored_leaves,
                decoded.chain(key_columns),
                tolerance,
            )
            .map_err(|error| reader.explain(error))
    }

    /// Removes the rows that are not written from an array that holds these `rows` of the segment.
    pub(super) fn without_dropped(&self, rows: Range<u64>, array: ArrayRef) -> Result<ArrayRef> {
        let Some(mask) = &self.kept_mask else {
            return Ok(array);
        };
        let mask = mask.slice((rows.start - self.rows.start) as usize, array.len());
        filter(&array, &BooleanArray::from(mask)).or_corrupt()
    }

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
        // A row group that is copied is one batch, and those of its columns that are merged can
        // grow.
        if rewriter.measures_rows {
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
    /// Reads the segments that have rows from `first_row` on.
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
            rewriter: rewriter.clone(),
            input,
            first_row,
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
        let Some(LoadedRows { rows, data }) = loaded.map_err(|error| reader.explain(error))? else {
            return Ok(None);
        };

        let input = self.input.clone();
        Ok(Some(Segment::new(
            &self.rewriter,
            input,
            rows,
            self.first_row,
            data,
        )))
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
            if rows.end > self.file_rows {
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

/// The row groups of a Parquet input that have rows from `first_row` on.
fn row_groups_from(
    rewriter: &Arc<ChunkRewriter>,
    input: &Arc<OpenInput>,
    first_row: u64,
) -> Remaining {
    let groups: Vec<RowGroup> = input
        .row_groups
        .iter()
        .filter(|group| group.rows.end > first_row)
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
