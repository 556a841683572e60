//! Parquet files.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::{DataType, FieldRef, Fields};
use bytes::Bytes;
use icepress_parquet::{MAX_FOOTER_BYTES, Pages};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{
    PARQUET_FIELD_ID_META_KEY, ProjectionMask, parquet_to_arrow_field_levels,
    parquet_to_arrow_schema,
};
use parquet::basic::{Encoding, LogicalType, Type as Physical};
use parquet::column::page::{Page, PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescPtr, Type};

use super::shape::{ColumnResolver, Ids, Shape, child_fields, locate};
use super::source::Source;
use super::{BATCH_BYTES, BATCH_ROWS, Batches};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::column::{Column, Kind};
use crate::store::Store;

/// Enough for most footers.
const TAIL_BYTES: u64 = 256 << 10;

pub(crate) struct ParquetFile {
    footer: ParquetMetaData,
    /// The Arrow types to read it as, where the file does not settle them.
    fields: Option<Fields>,
    tail: Bytes,
    full_footer: OnceLock<Result<ParquetMetaData>>,
    pub row_groups: Vec<RowGroup>,
}

/// Gives Arrow's decoders their pages through our reader, which holds them to limits.
struct GroupPages<'a> {
    source: Arc<Source>,
    footer: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
}

struct OneChunk(Option<Pages>);

#[derive(Clone, Debug)]
pub(crate) struct RowGroup {
    pub number: usize,
    /// The positions of its rows in the file.
    pub rows: Range<u64>,
    pub bytes: Range<u64>,
}

/// Fetches the end of a file, with the whole footer in it, and tells the file's size.
pub(crate) async fn fetch_footer(store: &dyn Store, location: &str) -> Result<(Bytes, u64)> {
    let (tail, size) = store.get_tail(location, TAIL_BYTES).await?;
    match footer_length(&tail) {
        Ok(length) if length > tail.len() as u64 && length <= size.min(MAX_FOOTER_BYTES as u64) => {
            store.get_tail(location, length).await
        }
        _ => Ok((tail, size)),
    }
}

/// Parses the footer at the end of `tail`.
pub(crate) fn parse_footer(tail: &[u8], with_statistics: bool) -> Result<ParquetMetaData> {
    let start = tail
        .len()
        .checked_sub(footer_length(tail)? as usize)
        .ok_or_else(|| {
            Error::corrupt("the footer is longer than the file, or than the limit of 256 MiB")
        })?;
    icepress_parquet::read_footer(&tail[start..tail.len() - 8], with_statistics).or_corrupt()
}

impl ParquetFile {
    pub(super) fn open(
        tail: &Bytes,
        size: u64,
        hints: &ColumnResolver,
    ) -> Result<(Self, Vec<Shape>)> {
        let footer = parse_footer(tail, false)?;
        let mut next_row = 0u64;
        let mut row_groups = Vec::new();
        for (number, group) in footer.row_groups().iter().enumerate() {
            let first_row = next_row;
            next_row = next_row.saturating_add(group.num_rows().try_into().or_corrupt()?);
            if next_row > first_row {
                row_groups.push(RowGroup {
                    number,
                    rows: first_row..next_row,
                    bytes: byte_range(group, size)?,
                });
            }
        }

        // A writer's Arrow hints are no part of the table.
        let schema = parquet_to_arrow_schema(footer.file_metadata().schema_descr(), None)
            .map_err(Error::unsupported)?;
        let ids: Vec<Ids> = schema.fields().iter().map(ids_of).collect();
        let shapes = Shape::of_file(schema.fields(), &ids, hints)?;
        let leaves = footer.file_metadata().schema_descr().columns();
        if shapes.last().map_or(0, |last| last.leaves.end) != leaves.len() {
            return Err(Error::unsupported(
                "the file's schema has a layout that icepress does not know",
            ));
        }
        let is_int96 = |leaf: usize| leaves[leaf].physical_type() == Physical::INT96;
        let with_units = || {
            shapes
                .iter()
                .map(|shape| shape.with_units(hints, &is_int96))
                .collect()
        };
        let fields = (0..leaves.len()).any(is_int96).then(with_units);
        Ok((
            Self {
                footer,
                fields,
                tail: tail.clone(),
                full_footer: OnceLock::new(),
                row_groups,
            },
            shapes,
        ))
    }

    /// The footer with what it claims about values, which only a copy relies on.
    pub(crate) fn with_statistics(&self) -> Result<&ParquetMetaData> {
        self.full_footer
            .get_or_init(|| parse_footer(&self.tail, true))
            .as_ref()
            .map_err(Error::clone)
    }

    pub(crate) fn rows(&self) -> u64 {
        self.row_groups.last().map_or(0, |last| last.rows.end)
    }

    /// Whether any column carries Parquet's `VARIANT` annotation.
    pub(crate) fn marks_variants(&self) -> bool {
        fn is_marked(stored: &Type) -> bool {
            matches!(
                stored.get_basic_info().logical_type_ref(),
                Some(LogicalType::Variant { .. })
            ) || stored.is_group() && stored.get_fields().iter().any(|field| is_marked(field))
        }
        is_marked(self.footer.file_metadata().schema())
    }

    pub(crate) fn group(&self, group: &RowGroup) -> &RowGroupMetaData {
        self.footer.row_group(group.number)
    }

    /// For each of a column's `wanted` leaves, the stored leaf whose pages can be merged into it.
    /// None if any leaf would need converting.
    pub(super) fn mergeable_leaves(
        &self,
        column: &Column,
        shape: &Shape,
        wanted: &[ColumnDescPtr],
    ) -> Option<Vec<usize>> {
        let mut leaves = Vec::with_capacity(wanted.len());
        match column.kind {
            // Spark stores a column as required whenever its query can give no null.
            Kind::Primitive(_) if shape.children.is_empty() && !shape.field.is_nullable() => {
                leaves.push(shape.leaves.start)
            }
            _ => pair_leaves(column, shape, &mut leaves)?,
        }
        let footer = &self.footer;
        let can_merge = |(&leaf, wanted): (&usize, &ColumnDescPtr)| {
            icepress_parquet::fits(&footer.file_metadata().schema_descr().column(leaf), wanted)
                && footer
                    .row_groups()
                    .iter()
                    .all(|group| icepress_parquet::has_mergeable_pages(group.column(leaf)))
        };
        leaves.iter().zip(wanted).all(can_merge).then_some(leaves)
    }

    /// Reads top-level columns, which must be in the file's order, from one row group.
    pub(super) fn batches(
        &self,
        source: &Source,
        group: &RowGroup,
        roots: &[&Shape],
    ) -> Result<Batches> {
        let leaves: Vec<usize> = roots
            .iter()
            .flat_map(|shape| shape.leaves.clone())
            .collect();
        let chunks = || leaves.iter().map(|&leaf| self.group(group).column(leaf));
        let row_bytes = chunks()
            .map(|chunk| chunk.uncompressed_size().max(0) as u64)
            .sum::<u64>()
            / (group.rows.end - group.rows.start);
        let end = chunks()
            .map(|chunk| chunk.byte_range().0 + chunk.byte_range().1)
            .max()
            .unwrap_or(0);
        let source = source.part(leaves.len(), self.group(group).num_columns(), end);
        // A few bytes of dictionary indices can stand for any amount of text.
        let expansions = chunks().map(|chunk| {
            widest_entry(&source, chunk)
                .map(|widest| widest.saturating_mul(chunk.num_values().max(0) as u64))
        });
        let widest_row = expansions.sum::<Result<u64>>()? / (group.rows.end - group.rows.start);
        let row_bytes = row_bytes.max(widest_row / 4);
        let (schema, rows) = (
            self.footer.file_metadata().schema_descr(),
            BATCH_BYTES / row_bytes.max(1),
        );
        let wanted = ProjectionMask::leaves(schema, leaves.iter().copied());
        let levels = parquet_to_arrow_field_levels(schema, wanted, self.fields.as_ref())
            .map_err(Error::unsupported)?;
        let pages = GroupPages {
            source: Arc::new(source),
            footer: &self.footer,
            group: self.group(group),
        };
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(
            &levels,
            &pages,
            rows.clamp(1, BATCH_ROWS) as usize,
            None,
        );
        Ok(Box::new(reader.or_corrupt()?.map(OrCorrupt::or_corrupt)))
    }
}

impl RowGroups for GroupPages<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        Ok(Box::new(OneChunk(Some(Pages::new(
            self.source.clone(),
            self.group.column(leaf),
        )?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(|pages| Ok(Box::new(pages) as _))
    }
}

impl PageIterator for OneChunk {}

/// The length of the longest string in a chunk's dictionary, if it has one.
fn widest_entry(source: &Source, chunk: &ColumnChunkMetaData) -> Result<u64> {
    let has_dictionary = chunk.encodings().any(|encoding| {
        matches!(
            encoding,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
        )
    });
    if chunk.column_type() != Physical::BYTE_ARRAY || !has_dictionary {
        return Ok(0);
    }
    let mut pages = Pages::new(Arc::new(source.clone()), chunk).or_corrupt()?;
    let Some(Page::DictionaryPage { buf, .. }) = pages.next().transpose().or_corrupt()? else {
        return Ok(0);
    };
    let (mut rest, mut widest) = (buf.as_ref(), 0);
    while let Some((length, after)) = rest.split_first_chunk() {
        widest = widest.max(u32::from_le_bytes(*length));
        rest = after
            .get(u32::from_le_bytes(*length) as usize..)
            .unwrap_or_default();
    }
    Ok(widest.into())
}

/// The footer's length, with the eight bytes that follow it.
fn footer_length(tail: &[u8]) -> Result<u64> {
    match tail.last_chunk() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => {
            Ok(u64::from(u32::from_le_bytes([a, b, c, d])) + 8)
        }
        Some([.., b'P', b'A', b'R', b'E']) => Err(Error::unsupported("the file is encrypted")),
        _ => Err(Error::corrupt(
            "the file does not end with a Parquet footer",
        )),
    }
}

fn byte_range(group: &RowGroupMetaData, size: u64) -> Result<Range<u64>> {
    let (mut start, mut end) = (size, 0);
    for chunk in group.columns() {
        let first = chunk
            .dictionary_page_offset()
            .unwrap_or(chunk.data_page_offset());
        let last = first.saturating_add(chunk.compressed_size());
        if first < 0 || last < first || last as u64 > size || chunk.file_path().is_some() {
            return Err(Error::corrupt(
                "the footer places a column outside the file",
            ));
        }
        (start, end) = (start.min(first as u64), end.max(last as u64));
    }
    Ok(start.min(end)..end)
}

fn ids_of(field: &FieldRef) -> Ids {
    // Arrow's writer marks a missing id as -1.
    let id = field
        .metadata()
        .get(PARQUET_FIELD_ID_META_KEY)
        .and_then(|id| id.parse().ok())
        .filter(|&id| id >= 0);
    Ids {
        id,
        children: child_fields(field).iter().map(ids_of).collect(),
    }
}

/// Lists the stored leaf for each of the column's, if both nest alike, so that their levels mean the same.
fn pair_leaves(column: &Column, shape: &Shape, leaves: &mut Vec<usize>) -> Option<()> {
    if column.field.is_nullable() != shape.field.is_nullable() {
        return None;
    }
    match (&column.kind, shape.field.data_type()) {
        (Kind::Primitive(_), _) if shape.children.is_empty() => leaves.push(shape.leaves.start),
        (Kind::Variant, _) if shape.children.len() != column.children.len() => return None,
        (Kind::Struct | Kind::Variant, DataType::Struct(_)) => {
            for child in &column.children {
                pair_leaves(
                    child,
                    &shape.children[locate(child, &shape.children).ok()??],
                    leaves,
                )?;
            }
        }
        (Kind::List, DataType::List(_)) | (Kind::Map, DataType::Map(..))
            if shape.children.len() == column.children.len() =>
        {
            column
                .children
                .iter()
                .zip(&shape.children)
                .try_for_each(|(child, stored)| pair_leaves(child, stored, leaves))?;
        }
        _ => return None,
    }
    Some(())
}
