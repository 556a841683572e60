//! Writes a Parquet file from merged columns.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescriptor, TypePtr};
use rayon::prelude::*;

use crate::chunk::{ChunkSize, ClosedChunk};
use crate::column::ColumnMerger;
use crate::options::ColumnOptions;
use crate::order::{Extremes, Order};
use crate::sink::{Placeholder, Sink};

/// An estimate never expects compression to leave less than this share of the bytes.
const MIN_COMPRESSION_RATIO: f64 = 0.1;

/// About the memory that the writer holds for each column chunk and for each page, by the time that
/// it writes the footer.
const CHUNK_FOOTER_MEMORY: u64 = 1024;
const PAGE_FOOTER_MEMORY: u64 = 96;
/// The memory that each byte of a chunk's path and bounds takes then, or when the file is read.
const TEXT_FOOTER_MEMORY: u64 = 8;

/// A Parquet file that is being built. The caller decides where row groups end.
pub struct FileMerger {
    writer: SerializedFileWriter<Sink>,
    columns: Vec<ColumnMerger>,
    /// What each leaf column holds in the row groups already ended.
    totals: Vec<ColumnTotals>,
    /// The share of their size that the unfinished pages and the dictionaries of the last row group
    /// kept when they were compressed.
    compression_ratio: f64,
    footer_memory: u64,
}

/// What a finished file holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileSummary {
    /// The file's size.
    pub bytes: u64,
    /// The number of rows in the file.
    pub rows: u64,
    /// Where each row group starts.
    pub row_group_offsets: Vec<u64>,
    /// The file's leaf columns, in the schema's order.
    pub columns: Vec<ColumnSummary>,
}

/// What one leaf column holds, over the whole file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnSummary {
    /// The column's size in the file.
    pub bytes: u64,
    /// The number of values, counting nulls and NaNs.
    pub values: u64,
    /// The number of nulls, counting those of the column's parents.
    pub nulls: u64,
    /// The number of NaNs.
    pub nans: u64,
    /// The least and the greatest value that is not NaN, whole, in plain encoding without a length.
    /// `-0.0` is below `0.0`. Where a chunk was copied they are its writer's bounds, which may be
    /// wider.
    pub range: Option<(Vec<u8>, Vec<u8>)>,
}

impl FileMerger {
    /// Starts a file. `options` is called once for each leaf column.
    pub fn new(
        schema: TypePtr,
        options: impl Fn(&ColumnDescriptor) -> ColumnOptions,
    ) -> Result<Self> {
        let created_by = format!("icepress version {}", env!("CARGO_PKG_VERSION"));
        let properties = WriterProperties::builder()
            .set_created_by(created_by)
            .build();
        let writer = SerializedFileWriter::new(Sink::default(), schema, Arc::new(properties))?;

        let leaves = writer.schema_descr().columns();
        let columns = leaves
            .iter()
            .map(|leaf| ColumnMerger::new(leaf.clone(), options(leaf)))
            .collect::<Result<_>>()?;
        let totals = vec![ColumnTotals::default(); leaves.len()];

        Ok(Self {
            writer,
            columns,
            totals,
            compression_ratio: 1.0,
            footer_memory: 0,
        })
    }

    /// Adds an entry to the footer.
    pub fn add_metadata(&mut self, key: &str, value: String) {
        let entry = KeyValue::new(key.to_owned(), value);
        self.writer.append_key_value_metadata(entry);
    }

    /// The leaf columns of the open row group. Each must be given the same rows.
    pub fn columns_mut(&mut self) -> &mut [ColumnMerger] {
        &mut self.columns
    }

    /// Takes the next bytes of the file, as far as they have been written. Each page is a piece.
    pub fn take_output(&mut self) -> Vec<Bytes> {
        self.writer.inner_mut().take()
    }

    /// The bytes of the row groups already ended.
    pub fn written_bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// The number of row groups already ended. Parquet allows 32,767.
    pub fn row_groups(&self) -> usize {
        self.writer.flushed_row_groups().len()
    }

    /// An estimate of the size that the open row group would have in the file.
    pub fn open_bytes(&self) -> u64 {
        let size = self.open_size();
        let pending_once_compressed = size.pending as f64 * self.compression_ratio;
        size.compressed as u64 + pending_once_compressed as u64
    }

    /// The size of the open row group before compression.
    pub fn open_uncompressed_bytes(&self) -> u64 {
        self.columns
            .iter()
            .map(|column| column.uncompressed_bytes() as u64)
            .sum()
    }

    /// The memory that the open row group takes.
    pub fn memory(&self) -> u64 {
        self.columns.iter().map(ColumnMerger::memory).sum()
    }

    /// The part of [`memory`](Self::memory) that is not yet compressed pages.
    #[doc(hidden)]
    pub fn working_memory(&self) -> u64 {
        self.columns.iter().map(ColumnMerger::working_memory).sum()
    }

    /// About the memory that the footer and the page indexes take so far.
    #[doc(hidden)]
    pub fn footer_memory(&self) -> u64 {
        self.footer_memory
    }

    /// Writes the open row group, unless it is empty.
    pub fn end_row_group(&mut self) -> Result<()> {
        if self.columns.iter().all(|column| column.rows() == 0) {
            return Ok(());
        }

        let open_size = self.open_size();
        let chunks = self
            .columns
            .par_iter_mut()
            .map(ColumnMerger::close)
            .collect::<Result<Vec<_>>>()?;
        self.update_compression_ratio(open_size, &chunks);
        self.write_row_group(chunks)
    }

    /// Writes the open row group and the footer. Everything is then in the output.
    pub fn finish(&mut self) -> Result<FileSummary> {
        self.end_row_group()?;
        let footer = self.writer.finish()?;

        let mut row_group_offsets = Vec::new();
        for row_group in footer.row_groups() {
            if let Some(first_chunk) = row_group.columns().first() {
                let (start, _length) = first_chunk.byte_range();
                row_group_offsets.push(start);
            }
        }
        let columns = self.totals.drain(..).map(ColumnTotals::into_summary);

        Ok(FileSummary {
            bytes: self.writer.bytes_written() as u64,
            rows: footer.file_metadata().num_rows() as u64,
            row_group_offsets,
            columns: columns.collect(),
        })
    }

    fn open_size(&self) -> ChunkSize {
        let mut total = ChunkSize::default();
        for column in &self.columns {
            let size = column.size();
            total.compressed += size.compressed;
            total.pending += size.pending;
        }
        total
    }

    /// Learns from a row group that had `open_size` just before it was closed into `chunks`.
    fn update_compression_ratio(&mut self, open_size: ChunkSize, chunks: &[ClosedChunk]) {
        if open_size.pending == 0 {
            return;
        }
        let closed_bytes: u64 = chunks.iter().map(|chunk| chunk.result.bytes_written).sum();
        let pending_once_compressed = closed_bytes as f64 - open_size.compressed as f64;
        let ratio = pending_once_compressed / open_size.pending as f64;
        self.compression_ratio = ratio.clamp(MIN_COMPRESSION_RATIO, 1.0);
    }

    fn write_row_group(&mut self, mut chunks: Vec<ClosedChunk>) -> Result<()> {
        // The pages bypass the writer, so whatever it has buffered must reach the sink first.
        self.writer.flush()?;
        for chunk in &mut chunks {
            self.footer_memory += footer_memory_of(chunk);
            let pages = mem::take(&mut chunk.pages);
            self.writer.inner_mut().add_pages(pages);
        }

        let mut row_group = self.writer.next_row_group()?;
        for (chunk, totals) in chunks.into_iter().zip(&mut self.totals) {
            totals.add(&chunk)?;
            row_group.append_column(&Placeholder, chunk.result)?;
        }
        row_group.close()?;
        Ok(())
    }
}

fn footer_memory_of(chunk: &ClosedChunk) -> u64 {
    let metadata = &chunk.result.metadata;
    let mut text_bytes: usize = metadata.column_path().parts().iter().map(String::len).sum();
    if let Some(statistics) = metadata.statistics() {
        let bounds = [statistics.min_bytes_opt(), statistics.max_bytes_opt()];
        text_bytes += bounds.into_iter().flatten().map(<[u8]>::len).sum::<usize>();
    }
    CHUNK_FOOTER_MEMORY
        + PAGE_FOOTER_MEMORY * chunk.pages.len() as u64
        + TEXT_FOOTER_MEMORY * text_bytes as u64
}

/// The sums and extremes of one leaf column's chunks.
#[derive(Clone, Default)]
struct ColumnTotals {
    bytes: u64,
    values: u64,
    nulls: u64,
    extremes: Extremes,
}

impl ColumnTotals {
    fn add(&mut self, chunk: &ClosedChunk) -> Result<()> {
        let metadata = &chunk.result.metadata;
        self.bytes += chunk.result.bytes_written;
        self.values += metadata.num_values() as u64;
        self.nulls += chunk.nulls;

        let order = Order::of(metadata.column_descr())?;
        order.widen(&mut self.extremes, &chunk.extremes);
        Ok(())
    }

    fn into_summary(self) -> ColumnSummary {
        ColumnSummary {
            bytes: self.bytes,
            values: self.values,
            nulls: self.nulls,
            nans: self.extremes.nans,
            range: self.extremes.range.map(|range| (range.min, range.max)),
        }
    }
}
