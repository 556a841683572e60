//! Writes files with Arrow's writer, merges them, and reads them back.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use icepress_parquet::{
    ChunkCursor, ColumnOptions, FileMerger, FileSummary, StoredChunk, has_mergeable_pages,
};
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::errors::Result;
use parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::properties::WriterProperties;

use crate::rows::{DOUBLE_LEAF, schema};

/// A Parquet file, and whether each of its rows is kept.
pub struct InputFile {
    pub bytes: Bytes,
    pub kept: Vec<bool>,
}

/// How [`merge`] feeds its inputs to the merger.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Appends the kept rows in runs, and ends a row group after this many runs. A run is a few
    /// rows, or the whole of every other row group.
    Append { runs_per_row_group: usize },
    /// Copies what it can of each row group that drops no row, and appends the others in runs.
    Copy,
}

/// Merges the kept rows of `inputs` into one file.
pub fn merge(
    schema: &Schema,
    inputs: &[InputFile],
    options: &ColumnOptions,
    method: Method,
) -> Result<(Bytes, FileSummary)> {
    let schema = ArrowSchemaConverter::new().convert(schema)?;
    let mut merger = FileMerger::new(schema.root_schema_ptr(), |_| options.clone())?;
    let mut runs = 0;

    for input in inputs {
        let footer = footer(&input.bytes);
        let mut later_rows = input.kept.as_slice();
        for (number, row_group) in footer.row_groups().iter().enumerate() {
            let rows = row_group.num_rows() as usize;
            let kept = later_rows.split_off(..rows).unwrap();
            let mut cursors = open_cursors(&input.bytes, row_group, kept)?;

            if method == Method::Copy && cursors[0].rows_left() == rows {
                copy_row_group(&mut merger, &input.bytes, &footer, number, &mut cursors)?;
                continue;
            }

            while cursors[0].rows_left() > 0 {
                let rows_left = cursors[0].rows_left();
                let run = if rows_left == rows && number % 2 == 1 {
                    rows_left
                } else {
                    rows_left.min(1 + runs * 7 % 40)
                };
                for (cursor, column) in cursors.iter_mut().zip(merger.columns_mut()) {
                    column.append(cursor, run)?;
                }

                runs += 1;
                if let Method::Append { runs_per_row_group } = method
                    && runs.is_multiple_of(runs_per_row_group)
                {
                    merger.end_row_group()?;
                }
            }
        }
    }

    let summary = merger.finish()?;
    Ok((merger.take_output().concat().into(), summary))
}

fn open_cursors(
    file: &Bytes,
    row_group: &RowGroupMetaData,
    kept: &[bool],
) -> Result<Vec<ChunkCursor>> {
    let mut cursors = Vec::new();
    for chunk in row_group.columns() {
        assert!(has_mergeable_pages(chunk));
        let cursor = ChunkCursor::new(Arc::new(file.clone()), chunk, kept.len())?;
        cursors.push(cursor.keeping(kept.into())?);
    }
    Ok(cursors)
}

/// Makes a row group of `file` a row group of the output. A column that cannot be copied is merged.
fn copy_row_group(
    merger: &mut FileMerger,
    file: &Bytes,
    footer: &ParquetMetaData,
    row_group: usize,
    cursors: &mut [ChunkCursor],
) -> Result<()> {
    merger.end_row_group()?;
    let rows = footer.row_group(row_group).num_rows() as usize;
    for (leaf, column) in merger.columns_mut().iter_mut().enumerate() {
        let stored = StoredChunk {
            footer,
            row_group,
            leaf,
            pages: Arc::new(file.clone()),
            file,
            lacks_nans: leaf != DOUBLE_LEAF,
        };
        if !column.copy(&stored)? {
            column.append(&mut cursors[leaf], rows)?;
        }
    }
    merger.end_row_group()
}

pub fn write(batch: &RecordBatch, properties: WriterProperties) -> Bytes {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

pub fn footer(file: &Bytes) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(file).unwrap()
}

/// Reads every row of a file that has the columns of [`schema`].
pub fn read(file: &Bytes) -> RecordBatch {
    read_to_end(open(file))
}

/// Reads every row of a file that has any columns, and finds its pages by their index.
pub fn read_any(file: &Bytes) -> RecordBatch {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options);
    read_to_end(builder.unwrap())
}

/// Reads `count` rows after the first `skipped`, which makes the reader seek by the offset index.
pub fn read_part(file: &Bytes, skipped: usize, count: usize) -> RecordBatch {
    let selectors = vec![RowSelector::skip(skipped), RowSelector::select(count)];
    read_to_end(open(file).with_row_selection(RowSelection::from(selectors)))
}

fn open(file: &Bytes) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new()
        .with_page_index_policy(PageIndexPolicy::Optional)
        .with_schema(schema());
    ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap()
}

fn read_to_end(builder: ParquetRecordBatchReaderBuilder<Bytes>) -> RecordBatch {
    let schema = builder.schema().clone();
    let reader = builder.build().unwrap();
    let batches: Vec<RecordBatch> = reader.map(|batch| batch.unwrap()).collect();
    concat_batches(&schema, &batches).unwrap()
}
