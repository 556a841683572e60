//! Decodes Parquet files, and tells which of their pages can be merged without decoding.
//!
//! - `footer` fetches and parses the footer.
//! - `row_sizes` tells how many rows can be decoded at a time, and `sizes` what else a row group
//!   takes in memory.
//! - `pages` gives Arrow's decoders their pages.
//!
//! Every [`RowGroup`] has at least one row, and lies within its file.

mod footer;
mod pages;
mod row_sizes;
mod sizes;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::{FieldRef, Fields};
use bytes::Bytes;
use icepress_parquet::{Form, fits, has_mergeable_pages};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{
    PARQUET_FIELD_ID_META_KEY, ProjectionMask, parquet_to_arrow_field_levels,
    parquet_to_arrow_schema,
};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};

use super::batches::{BATCH_BYTES, BATCH_TOLERANCE_BYTES, Batches, MAX_BATCH_ROWS};
use super::leaves::stored_leaves;
use super::source::Source;
use super::stored_column::{ColumnResolver, FieldIds, StoredColumn, child_fields};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::column::Column;
pub(super) use footer::check_footer_memory;
pub(crate) use footer::{FooterStatistics, fetch_footer, parse_footer};
use pages::GroupPages;
use row_sizes::MeasuredChunks;
pub(crate) use row_sizes::RowSizes;
pub(super) use sizes::page_memory;

/// An open Parquet file.
pub(crate) struct ParquetFile {
    /// The footer, without statistics.
    footer: ParquetMetaData,
    /// The Arrow types to read the columns as, where the file does not settle them.
    fields: Option<Fields>,
    /// The end of the file, which holds the footer.
    tail: Bytes,
    footer_with_statistics: OnceLock<Result<ParquetMetaData>>,
    /// The row groups that have rows.
    pub row_groups: Vec<RowGroup>,
}

/// How much larger rows become, as they are turned from stored columns into the table's.
#[derive(Clone, Copy)]
pub(super) struct Growth {
    pub factor: u64,
    pub added_row_bytes: u64,
}

/// Where a row group lies in its file.
#[derive(Clone, Debug)]
pub(crate) struct RowGroup {
    /// The row group's place in the footer.
    pub number: usize,
    /// The positions of the row group's rows in the file.
    pub rows: Range<u64>,
    pub bytes: Range<u64>,
}

impl ParquetFile {
    /// Opens a file of `size` bytes that ends with `tail`. Returns it with its top-level columns.
    pub(super) fn open(
        tail: &Bytes,
        size: u64,
        resolver: &ColumnResolver,
    ) -> Result<(Self, Vec<StoredColumn>)> {
        let footer = parse_footer(tail, FooterStatistics::Skip)?;
        let row_groups = row_groups(&footer, size)?;

        let schema = footer.file_metadata().schema_descr();
        let columns = stored_columns(schema, resolver)?;
        let fields = fields_for_int96(schema, &columns, resolver);

        let file = Self {
            footer,
            fields,
            tail: tail.clone(),
            footer_with_statistics: OnceLock::new(),
            row_groups,
        };
        Ok((file, columns))
    }

    /// The footer with what it claims about values, which only a copy or a search relies on.
    pub(crate) fn with_statistics(&self) -> Result<&ParquetMetaData> {
        let parsed = self
            .footer_with_statistics
            .get_or_init(|| parse_footer(&self.tail, FooterStatistics::Read));
        parsed.as_ref().map_err(Error::clone)
    }

    pub(crate) fn rows(&self) -> u64 {
        self.row_groups.last().map_or(0, |last| last.rows.end)
    }

    /// Whether any column carries Parquet's `VARIANT` annotation.
    pub(crate) fn marks_variants(&self) -> bool {
        has_variant_annotation(self.footer.file_metadata().schema())
    }

    /// What the footer says about a row group.
    pub(crate) fn group(&self, group: &RowGroup) -> &RowGroupMetaData {
        self.footer.row_group(group.number)
    }

    /// For each of a column's `wanted` leaves, the stored leaf whose pages can be merged into it.
    /// Returns `None` if any leaf would need converting.
    pub(super) fn mergeable_leaves(
        &self,
        column: &Column,
        stored: &StoredColumn,
        wanted: &[ColumnDescPtr],
    ) -> Option<Vec<usize>> {
        let leaves = stored_leaves(column, stored)?;
        for (&leaf, wanted) in leaves.iter().zip(wanted) {
            if !self.can_merge(leaf, wanted) {
                return None;
            }
        }
        Some(leaves)
    }

    /// Reads top-level columns, which must be in the file's order, from one row group. The batches
    /// are small enough for the `growth` of what the caller makes of them.
    pub(super) fn batches(
        &self,
        source: &Source,
        group: &RowGroup,
        roots: &[StoredColumn],
        growth: Growth,
    ) -> Result<Batches> {
        let metadata = self.group(group);
        let leaves: Vec<usize> = roots
            .iter()
            .flat_map(StoredColumn::remaining_leaves)
            .collect();
        let chunks: Vec<_> = leaves.iter().map(|&leaf| metadata.column(leaf)).collect();

        let source = source.part(leaves.len(), metadata.num_columns(), end_of(&chunks));
        let forms = leaves.iter().map(|&leaf| (leaf, Form::Values));
        let mut sizes = self.row_sizes(&source, group, forms, BATCH_TOLERANCE_BYTES)?;
        growth.apply_to(&mut sizes);
        let batch_rows = sizes.batch_rows(BATCH_BYTES, MAX_BATCH_ROWS) as usize;

        let schema = self.footer.file_metadata().schema_descr();
        let mask = ProjectionMask::leaves(schema, leaves);
        let levels = parquet_to_arrow_field_levels(schema, mask, self.fields.as_ref())
            .map_err(Error::unsupported)?;
        let pages = GroupPages {
            source: Arc::new(source),
            footer: &self.footer,
            group: metadata,
        };
        let reader =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, batch_rows, None)
                .or_corrupt()?;
        Ok(Box::new(reader.map(OrCorrupt::or_corrupt)))
    }

    /// The decoded sizes of a row group's rows in some leaves, each held in its own form. No range
    /// of rows is over `tolerance` bytes larger than they say. The call blocks.
    pub(super) fn row_sizes(
        &self,
        source: &Source,
        group: &RowGroup,
        leaves: impl Iterator<Item = (usize, Form)>,
        tolerance: u64,
    ) -> Result<RowSizes> {
        let metadata = self.group(group);
        let chunks = leaves.map(|(leaf, form)| (metadata.column(leaf), form));
        let measured = MeasuredChunks {
            source,
            chunks: chunks.collect(),
            rows: group.row_count(),
        };
        measured.row_sizes(tolerance)
    }

    /// Whether the pages of a stored leaf, in every row group, can be merged into a `wanted` leaf.
    fn can_merge(&self, leaf: usize, wanted: &ColumnDescPtr) -> bool {
        let stored = self.footer.file_metadata().schema_descr().column(leaf);
        let mut groups = self.footer.row_groups().iter();
        fits(&stored, wanted) && groups.all(|group| has_mergeable_pages(group.column(leaf)))
    }
}

impl Growth {
    pub(super) fn apply_to(self, sizes: &mut RowSizes) {
        sizes.multiply(self.factor);
        sizes.add_to_each_row(self.added_row_bytes as f64);
    }
}

impl RowGroup {
    pub(super) fn row_count(&self) -> u64 {
        self.rows.end - self.rows.start
    }
}

/// The row groups that have rows, in a file of `size` bytes.
fn row_groups(footer: &ParquetMetaData, size: u64) -> Result<Vec<RowGroup>> {
    let mut row_groups = Vec::new();
    let mut start = 0u64;
    for (number, group) in footer.row_groups().iter().enumerate() {
        let rows = u64::try_from(group.num_rows()).or_corrupt()?;
        let end = start.saturating_add(rows);
        if end > start {
            row_groups.push(RowGroup {
                number,
                rows: start..end,
                bytes: byte_range(group, size)?,
            });
        }
        start = end;
    }
    Ok(row_groups)
}

/// The range that covers all of a row group's column chunks, in a file of `size` bytes.
fn byte_range(group: &RowGroupMetaData, size: u64) -> Result<Range<u64>> {
    let mut start = size;
    let mut end = 0;
    for chunk in group.columns() {
        let chunk_start = chunk
            .dictionary_page_offset()
            .unwrap_or(chunk.data_page_offset());
        let chunk_end = chunk_start.saturating_add(chunk.compressed_size());

        let is_within_size =
            0 <= chunk_start && chunk_start <= chunk_end && chunk_end as u64 <= size;
        let is_in_another_file = chunk.file_path().is_some();
        if !is_within_size || is_in_another_file {
            return Err(Error::corrupt(
                "the footer places a column outside the file",
            ));
        }

        start = start.min(chunk_start as u64);
        end = end.max(chunk_end as u64);
    }
    Ok(start.min(end)..end)
}

/// The offset at which the last of some column chunks ends.
fn end_of(chunks: &[&ColumnChunkMetaData]) -> u64 {
    let mut end = 0;
    for chunk in chunks {
        let (start, length) = chunk.byte_range();
        end = end.max(start + length);
    }
    end
}

/// The top-level columns of a file with this schema.
fn stored_columns(
    schema: &SchemaDescriptor,
    resolver: &ColumnResolver,
) -> Result<Vec<StoredColumn>> {
    // A writer's Arrow hints are no part of the table, so none are passed.
    let arrow_schema = parquet_to_arrow_schema(schema, None).map_err(Error::unsupported)?;
    let ids: Vec<FieldIds> = arrow_schema.fields().iter().map(ids_of).collect();
    let mut columns = StoredColumn::of_file(arrow_schema.fields(), &ids, resolver)?;

    let leaf_count = columns.last().map_or(0, |last| last.leaves.end);
    if leaf_count != schema.columns().len() {
        return Err(Error::unsupported(
            "the file's schema has a layout that icepress does not know",
        ));
    }
    for column in &mut columns {
        column.describe_leaves(schema.columns());
    }
    Ok(columns)
}

/// The Arrow fields to read a file as, if it has INT96 timestamps, which have no unit of their own.
fn fields_for_int96(
    schema: &SchemaDescriptor,
    columns: &[StoredColumn],
    resolver: &ColumnResolver,
) -> Option<Fields> {
    let leaves = schema.columns();
    let is_int96 = |leaf: usize| leaves[leaf].physical_type() == Physical::INT96;
    if !(0..leaves.len()).any(is_int96) {
        return None;
    }

    let fields = columns
        .iter()
        .map(|column| column.field_with_units(resolver, &is_int96));
    Some(fields.collect())
}

fn ids_of(field: &FieldRef) -> FieldIds {
    let text = field.metadata().get(PARQUET_FIELD_ID_META_KEY);
    let id = text.and_then(|text| text.parse::<i32>().ok());
    FieldIds {
        // Arrow's writer marks a missing id as -1.
        id: id.filter(|&id| id >= 0),
        children: child_fields(field).iter().map(ids_of).collect(),
    }
}

/// Whether a type, or one below it, carries Parquet's `VARIANT` annotation.
fn has_variant_annotation(stored: &Type) -> bool {
    let annotation = stored.get_basic_info().logical_type_ref();
    if matches!(annotation, Some(LogicalType::Variant { .. })) {
        return true;
    }
    if !stored.is_group() {
        return false;
    }
    let mut fields = stored.get_fields().iter();
    fields.any(|field| has_variant_annotation(field))
}
