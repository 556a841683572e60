//! Tells how much memory the rows of a row group take once they are decoded.
//!
//! The footer gives an upper bound for each column chunk, but nothing of how the bytes are spread.
//! So chunks that are large and may be uneven are read once, only to be measured.

use std::ops::Range;
use std::sync::Arc;

use icepress_parquet::{ChunkCursor, Form, has_mergeable_pages, most_decoded_bytes};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::data::read::source::Source;
use crate::runtime::error::{OrCorrupt, Result};

/// The most stretches into which a row group is cut to be measured.
const MAX_STRETCHES: u64 = 1 << 16;

/// The sizes of some consecutive rows, which are numbered from zero.
pub(crate) struct RowSizes {
    /// The rows in each stretch. Those of one stretch count as equal.
    stretch_rows: u64,
    /// For each stretch, the size of one of its rows.
    row_bytes: Vec<f64>,
    rows: u64,
}

/// Some column chunks of a row group, and how their rows are to be held.
pub(super) struct MeasuredChunks<'a> {
    pub source: &'a Source,
    pub chunks: Vec<(&'a ColumnChunkMetaData, Form)>,
    pub rows: u64,
}

impl RowSizes {
    /// The sizes of `rows` rows that share `bytes` evenly.
    pub(crate) fn even(rows: u64, bytes: u64) -> Self {
        Self {
            stretch_rows: rows.max(1),
            row_bytes: vec![bytes as f64 / rows.max(1) as f64],
            rows,
        }
    }

    pub(crate) fn add_to_each_row(&mut self, bytes: f64) {
        for row_bytes in &mut self.row_bytes {
            *row_bytes += bytes;
        }
    }

    pub(crate) fn multiply(&mut self, factor: u64) {
        for row_bytes in &mut self.row_bytes {
            *row_bytes *= factor as f64;
        }
    }

    /// The size of a range of the rows.
    pub(crate) fn bytes_of(&self, rows: Range<u64>) -> u64 {
        let mut bytes = 0.0;
        let mut row = rows.start;
        while row < rows.end {
            let (row_bytes, stretch_end) = self.stretch_at(row);
            let end = stretch_end.min(rows.end);
            bytes += (end - row) as f64 * row_bytes;
            row = end;
        }
        bytes as u64
    }

    /// How many rows from `first_row` on fit in `bytes`. One always does.
    pub(crate) fn rows_within(&self, first_row: u64, bytes: u64) -> u64 {
        let mut bytes_left = bytes as f64;
        let mut row = first_row;
        while row < self.rows {
            let (row_bytes, stretch_end) = self.stretch_at(row);
            let affordable = (bytes_left / row_bytes.max(1.0)) as u64;
            if affordable < stretch_end - row {
                row += affordable;
                break;
            }
            bytes_left -= (stretch_end - row) as f64 * row_bytes;
            row = stretch_end;
        }
        (row - first_row).max(1)
    }

    /// The rows in a batch, if all batches have the same number and none may be over `max_bytes`.
    /// A batch may be twice as large as the largest row.
    pub(super) fn batch_rows(&self, max_bytes: u64, max_rows: u64) -> u64 {
        let largest_row = self.row_bytes.iter().copied().fold(0.0, f64::max);
        let max_bytes = max_bytes.max((2.0 * largest_row) as u64);

        let mut batch_rows = max_rows;
        while batch_rows > 1 && self.largest_batch(batch_rows) > max_bytes {
            batch_rows /= 2;
        }
        batch_rows
    }

    fn largest_batch(&self, batch_rows: u64) -> u64 {
        if let [row_bytes] = self.row_bytes[..] {
            return (batch_rows.min(self.rows) as f64 * row_bytes) as u64;
        }
        let starts = (0..self.rows).step_by(batch_rows as usize);
        let sizes = starts.map(|start| self.bytes_of(start..self.rows.min(start + batch_rows)));
        sizes.max().unwrap_or(0)
    }

    /// The size of a row, and where its stretch ends.
    fn stretch_at(&self, row: u64) -> (f64, u64) {
        let stretch = row / self.stretch_rows;
        let end = self.rows.min((stretch + 1) * self.stretch_rows);
        (self.row_bytes[stretch as usize], end)
    }

    /// Reads a chunk, and adds the size of each stretch of its rows.
    fn add_chunk(&mut self, source: &Source, chunk: &ColumnChunkMetaData) -> Result<()> {
        let pages = Arc::new(source.clone());
        let mut cursor = ChunkCursor::new(pages, chunk, self.rows as usize).or_corrupt()?;
        for row_bytes in &mut self.row_bytes {
            let rows = cursor.rows_left().min(self.stretch_rows as usize);
            *row_bytes += cursor.measure(rows).or_corrupt()? as f64 / rows as f64;
        }
        Ok(())
    }
}

impl MeasuredChunks<'_> {
    /// Finds the rows' sizes, so that no range of rows is over `tolerance` bytes larger than it is
    /// said to be. The call blocks.
    pub(super) fn row_sizes(&self, tolerance: u64) -> Result<RowSizes> {
        let mut even_bytes: u64 = 0;
        let mut uneven = Vec::new();
        for &(chunk, form) in &self.chunks {
            let pages = Arc::new(self.source.clone());
            let most_bytes = most_decoded_bytes(pages, chunk, form).or_corrupt()?;
            if may_be_uneven(chunk) && has_mergeable_pages(chunk) {
                uneven.push((most_bytes, chunk));
            } else {
                even_bytes = even_bytes.saturating_add(most_bytes);
            }
        }

        // The smallest chunks need not be read, as long as they are within the tolerance together.
        uneven.sort_by_key(|&(most_bytes, _)| most_bytes);
        let mut tolerance_left = tolerance;
        let mut to_read = Vec::new();
        for (most_bytes, chunk) in uneven {
            if most_bytes <= tolerance_left {
                tolerance_left -= most_bytes;
                even_bytes = even_bytes.saturating_add(most_bytes);
            } else {
                to_read.push(chunk);
            }
        }
        if to_read.is_empty() {
            return Ok(RowSizes::even(self.rows, even_bytes));
        }

        let stretch_rows = self.rows.div_ceil(MAX_STRETCHES);
        let stretches = self.rows.div_ceil(stretch_rows) as usize;
        let mut sizes = RowSizes {
            stretch_rows,
            row_bytes: vec![even_bytes as f64 / self.rows as f64; stretches],
            rows: self.rows,
        };
        for chunk in to_read {
            sizes.add_chunk(self.source, chunk)?;
        }
        Ok(sizes)
    }
}

fn may_be_uneven(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_type() == Physical::BYTE_ARRAY || chunk.column_descr().max_rep_level() > 0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten stretches of 100 rows. Those of the fourth take 1,000 bytes each, and the others 10.
    fn skewed() -> RowSizes {
        let mut row_bytes = vec![10.0; 10];
        row_bytes[3] = 1000.0;
        RowSizes {
            stretch_rows: 100,
            row_bytes,
            rows: 1000,
        }
    }

    #[test]
    fn fewer_rows_fit_where_they_are_large() {
        assert_eq!(skewed().rows_within(0, 5000), 302);
        assert_eq!(skewed().rows_within(350, 5000), 5);
        assert_eq!(skewed().rows_within(350, 0), 1);
        assert_eq!(skewed().rows_within(900, 5000), 100);
        assert_eq!(skewed().bytes_of(290..310), 10_100);
    }

    #[test]
    fn batches_are_cut_for_the_largest_rows_and_not_for_the_average() {
        assert_eq!(skewed().batch_rows(20_000, 1024), 16);
        assert_eq!(RowSizes::even(1000, 109_000).batch_rows(20_000, 1024), 128);
    }
}
