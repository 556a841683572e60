//! Writes a Parquet file from merged columns.

use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescriptor, TypePtr};
use rayon::prelude::*;

use crate::Result;
use crate::column::{ColumnMerger, ColumnOptions};
use crate::order::{Extremes, Order};
use crate::sink::{Blank, Sink};

/// A Parquet file that is being built. The caller decides where row groups end.
pub struct FileMerger {
    writer: SerializedFileWriter<Sink>,
    columns: Vec<ColumnMerger>,
    totals: Vec<(ColumnSummary, Extremes)>,
    /// How far the unfinished pages and the dictionaries of the last row group shrank.
    shrinkage: f64,
}

/// What a finished file holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileSummary {
    /// The file's size.
    pub bytes: u64,
    /// Its rows.
    pub rows: u64,
    /// Where each row group starts.
    pub row_group_offsets: Vec<u64>,
    /// Its leaf columns, in the schema's order.
    pub columns: Vec<ColumnSummary>,
}

/// What one leaf column holds, over the whole file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnSummary {
    /// Its size in the file.
    pub bytes: u64,
    /// Its values, counting nulls and NaNs.
    pub values: u64,
    /// Its nulls, counting those of its parents.
    pub nulls: u64,
    /// Its NaNs.
    pub nans: u64,
    /// Its least and greatest value that is not NaN, whole, in plain encoding without a length.
    /// `-0.0` is below `0.0`. Where a chunk was copied they are its writer's bounds, which may be wider.
    pub range: Option<(Vec<u8>, Vec<u8>)>,
}

impl FileMerger {
    /// Starts a file. `options` is asked once for each leaf column.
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
        let totals = vec![Default::default(); leaves.len()];
        Ok(Self {
            writer,
            columns,
            totals,
            shrinkage: 1.0,
        })
    }

    /// Adds an entry to the footer.
    pub fn add_metadata(&mut self, key: &str, value: String) {
        self.writer
            .append_key_value_metadata(KeyValue::new(key.to_owned(), value));
    }

    /// The leaf columns of the open row group. Each must be given the same rows.
    pub fn columns_mut(&mut self) -> &mut [ColumnMerger] {
        &mut self.columns
    }

    /// The next bytes of the file, as far as they have been written. Each page is a piece.
    pub fn take_output(&mut self) -> Vec<Bytes> {
        self.writer.inner_mut().take()
    }

    /// The bytes of the row groups already ended.
    pub fn written_bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// The row groups already ended. Parquet allows 32,767.
    pub fn row_groups(&self) -> usize {
        self.writer.flushed_row_groups().len()
    }

    /// An estimate of the size that the open row group would have in the file.
    pub fn open_bytes(&self) -> u64 {
        let (compressed, raw) = self.open_size();
        compressed as u64 + (raw as f64 * self.shrinkage) as u64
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
        self.columns
            .iter()
            .map(|column| column.memory() as u64)
            .sum()
    }

    /// Writes the open row group, unless it is empty.
    pub fn end_row_group(&mut self) -> Result<()> {
        if self.columns.iter().all(|column| column.rows() == 0) {
            return Ok(());
        }
        let (compressed, raw) = self.open_size();
        let mut chunks = self
            .columns
            .par_iter_mut()
            .map(ColumnMerger::close)
            .collect::<Result<Vec<_>>>()?;
        let size: u64 = chunks.iter().map(|chunk| chunk.result.bytes_written).sum();
        if raw > 0 {
            self.shrinkage = ((size as f64 - compressed as f64) / raw as f64).clamp(0.1, 1.0);
        }

        self.writer.flush()?;
        chunks.iter_mut().for_each(|chunk| {
            self.writer
                .inner_mut()
                .add_pages(std::mem::take(&mut chunk.pages))
        });
        let mut row_group = self.writer.next_row_group()?;
        for (chunk, (total, extremes)) in chunks.into_iter().zip(&mut self.totals) {
            total.bytes += chunk.result.bytes_written;
            total.values += chunk.result.metadata.num_values() as u64;
            total.nulls += chunk.nulls;
            Order::of(chunk.result.metadata.column_descr())?.widen(extremes, &chunk.extremes);
            row_group.append_column(&Blank, chunk.result)?;
        }
        row_group.close()?;
        Ok(())
    }

    /// Writes the open row group and the footer. Everything is then in the output.
    pub fn finish(&mut self) -> Result<FileSummary> {
        self.end_row_group()?;
        let footer = self.writer.finish()?;
        let columns = self
            .totals
            .drain(..)
            .map(|(total, Extremes { range, nans })| ColumnSummary {
                nans,
                range,
                ..total
            });
        let starts = footer
            .row_groups()
            .iter()
            .filter_map(|group| group.columns().first());
        Ok(FileSummary {
            bytes: self.writer.bytes_written() as u64,
            rows: footer.file_metadata().num_rows() as u64,
            row_group_offsets: starts.map(|chunk| chunk.byte_range().0).collect(),
            columns: columns.collect(),
        })
    }

    fn open_size(&self) -> (usize, usize) {
        self.columns
            .iter()
            .map(ColumnMerger::size)
            .fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }
}
