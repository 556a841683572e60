//! Turns Arrow arrays into pages that the page merge can take.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use bytes::Bytes;
use icepress_parquet::{ChunkCursor, ColumnMerger};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::SchemaDescriptor;

use crate::runtime::error::{OrCorrupt, Result};
use crate::spec::column::Column;
use crate::spec::parquet_types::parquet_schema;

/// Turns arrays of one column into plain, uncompressed pages of the output's type. So every value
/// reaches a file through the page merge, which alone keeps dictionaries and statistics.
#[derive(Clone)]
pub(crate) struct Encoder {
    schema: SchemaRef,
    options: ArrowWriterOptions,
}

impl Encoder {
    pub(crate) fn new(column: &Column) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true)
            .set_max_row_group_row_count(None)
            .build();
        let stored_schema = SchemaDescriptor::new(parquet_schema(std::slice::from_ref(column))?);
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(stored_schema);

        Ok(Self {
            schema: Arc::new(Schema::new([column.field.clone()])),
            options,
        })
    }

    /// Encodes an array. Returns a cursor for each of the column's leaves, or none if the array is
    /// empty.
    pub(crate) fn encode(&self, array: ArrayRef) -> Result<Vec<ChunkCursor>> {
        let rows = array.len();
        let batch = RecordBatch::try_new(self.schema.clone(), vec![array]).or_corrupt()?;

        let options = self.options.clone();
        let mut writer =
            ArrowWriter::try_new_with_options(Vec::new(), self.schema.clone(), options)
                .or_corrupt()?;
        writer.write(&batch).or_corrupt()?;
        let footer = writer.finish().or_corrupt()?;
        let pages = Arc::new(Bytes::from(std::mem::take(writer.inner_mut())));

        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        chunks
            .map(|chunk| ChunkCursor::new(pages.clone(), chunk, rows).or_corrupt())
            .collect()
    }

    /// Appends a whole array to the column's leaves.
    pub(crate) fn append(&self, array: ArrayRef, leaves: &mut [ColumnMerger]) -> Result<()> {
        let rows = array.len();
        let mut cursors = self.encode(array)?;
        for (cursor, leaf) in cursors.iter_mut().zip(leaves) {
            leaf.append(cursor, rows).or_corrupt()?;
        }
        Ok(())
    }
}
