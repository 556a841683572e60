//! Reads a file's footer.
//!
//! The `parquet` crate reserves memory for whatever length a list claims, and follows a schema to
//! any depth. Either can end the process, so the bytes are checked here before it parses them.

use parquet::basic::Type as PhysicalType;
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy, RowGroupMetaData,
};

use crate::error::damaged;
use crate::limits::{MAX_FOOTER_BYTES, MAX_ROW_GROUP_ROWS, MAX_SCHEMA_DEPTH, check};
use crate::shapes::{FILE_METADATA_FIELDS, SCHEMA_ELEMENT_FIELDS};
use crate::thrift::{Reader, Shape, wire};

/// The id of `FileMetaData.schema`.
const SCHEMA: usize = 2;
/// The id of `SchemaElement.num_children`.
const NUM_CHILDREN: usize = 5;

/// Parses a footer, without the eight bytes that follow it. Statistics are needed only to copy a
/// [`StoredChunk`](crate::StoredChunk). Those of an INT96 column are never read.
pub fn read_footer(bytes: &[u8], with_statistics: bool) -> Result<ParquetMetaData> {
    check("the footer's size", bytes.len(), MAX_FOOTER_BYTES)?;
    check_shape(bytes)?;

    let options = if with_statistics {
        options_with_statistics(bytes)?
    } else {
        options_with(ParquetStatisticsPolicy::SkipAll)
    };
    let footer = ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options))?;
    let footer = without_zero_offsets(footer)?;

    for row_group in footer.row_groups() {
        check_row_group(row_group)?;
    }
    Ok(footer)
}

/// INT96 has no defined order, so its bounds say nothing. The `parquet` crate panics on one that is
/// too long.
fn options_with_statistics(footer: &[u8]) -> Result<ParquetMetaDataOptions> {
    let schema = ParquetMetaDataReader::decode_schema(footer)?;
    let kept_leaves: Vec<usize> = (0..schema.num_columns())
        .filter(|&leaf| schema.column(leaf).physical_type() != PhysicalType::INT96)
        .collect();

    let policy = ParquetStatisticsPolicy::skip_except(&kept_leaves);
    Ok(options_with(policy).with_schema(schema))
}

fn options_with(policy: ParquetStatisticsPolicy) -> ParquetMetaDataOptions {
    ParquetMetaDataOptions::new()
        .with_column_stats_policy(policy.clone())
        .with_encoding_stats_as_mask(false)
        .with_encoding_stats_policy(policy)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
}

fn check_shape(footer: &[u8]) -> Result<()> {
    Reader::new(footer).read_struct(|reader, id, wire_type| match (id, wire_type) {
        (SCHEMA, wire::LIST) => check_schema(reader),
        (SCHEMA, _) => damaged("the footer has no schema"),
        _ => reader.skip(wire_type, Shape::of_field(FILE_METADATA_FIELDS, id)),
    })
}

/// Skips a schema, and fails if it nests too deeply. A schema is stored as its tree in depth-first
/// order, each element with the number of its children.
fn check_schema(reader: &mut Reader<'_>) -> Result<()> {
    let elements = reader.list_header()?.length;
    // For each element on the path from the root, how many of its children are still to come.
    let mut children_left: Vec<usize> = Vec::new();

    for later_elements in (0..elements).rev() {
        let children = read_child_count(reader)?;
        if children > later_elements {
            return damaged("a group of the schema has more children than the schema has");
        }

        while children_left.last() == Some(&0) {
            children_left.pop();
        }
        if let Some(left_of_parent) = children_left.last_mut() {
            *left_of_parent -= 1;
        }
        children_left.push(children);
        check("the schema's depth", children_left.len(), MAX_SCHEMA_DEPTH)?;
    }
    Ok(())
}

/// Skips one element of a schema, and returns the number of its children.
fn read_child_count(reader: &mut Reader<'_>) -> Result<usize> {
    let mut children = 0;
    reader.read_struct(|reader, id, wire_type| {
        if id == NUM_CHILDREN {
            children = reader.lookahead().number()? as usize;
        }
        reader.skip(wire_type, Shape::of_field(SCHEMA_ELEMENT_FIELDS, id))
    })?;
    Ok(children)
}

fn check_row_group(row_group: &RowGroupMetaData) -> Result<()> {
    let rows = row_group.num_rows() as usize;
    check("a row group's row count", rows, MAX_ROW_GROUP_ROWS)?;

    for chunk in row_group.columns() {
        let start = chunk
            .dictionary_page_offset()
            .unwrap_or(chunk.data_page_offset());
        if start < 0 || chunk.compressed_size() < 0 || chunk.num_values() < 0 {
            return damaged("the footer gives a negative offset or size");
        }
    }
    Ok(())
}

/// Removes each `dictionary_page_offset` of 0, where no page can be. Some writers give that offset
/// to a chunk that has no dictionary.
fn without_zero_offsets(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let has_zero_offset = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    let needs_repair = footer
        .row_groups()
        .iter()
        .flat_map(RowGroupMetaData::columns)
        .any(has_zero_offset);
    if !needs_repair {
        return Ok(footer);
    }

    let mut footer = footer.into_builder();
    let mut row_groups = footer.take_row_groups();
    for row_group in &mut row_groups {
        for chunk in row_group.columns_mut() {
            if has_zero_offset(chunk) {
                let builder = chunk.clone().into_builder();
                *chunk = builder.set_dictionary_page_offset(None).build()?;
            }
        }
    }
    Ok(footer.set_row_groups(row_groups).build())
}
