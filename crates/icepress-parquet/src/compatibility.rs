//! Tells whether an input's column can be merged page by page into a column of the output.

use parquet::basic::{ConvertedType, Encoding, LogicalType, TimeUnit};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use crate::values::Width;

/// Whether two leaf columns have the same physical type, logical type and greatest levels. An input
/// that has no levels, and so no nulls, also fits an output that may have nulls.
///
/// The caller must know that equal levels mean the same in both, that is, that their parents match.
pub fn fits(input: &ColumnDescriptor, output: &ColumnDescriptor) -> bool {
    let definitions_fit =
        input.max_def_level() == 0 || input.max_def_level() == output.max_def_level();
    // The merge keeps each level in a byte.
    let levels_fit_a_byte = output.max_def_level() <= i16::from(u8::MAX);

    definitions_fit && levels_fit_a_byte && differs_only_in_nulls(input, output)
}

/// Fails unless [`fits`] holds.
pub(crate) fn check_fits(input: &ColumnDescriptor, output: &ColumnDescriptor) -> Result<()> {
    if fits(input, output) {
        return Ok(());
    }
    let message = format!("an input of column {} has another type", output.path());
    Err(ParquetError::General(message))
}

/// Whether an input may have nulls, and fits an output that may not for as long as it has none.
pub(crate) fn fits_without_nulls(input: &ColumnDescriptor, output: &ColumnDescriptor) -> bool {
    input.max_def_level() == 1
        && output.max_def_level() == 0
        && differs_only_in_nulls(input, output)
}

fn differs_only_in_nulls(input: &ColumnDescriptor, output: &ColumnDescriptor) -> bool {
    input.physical_type() == output.physical_type()
        && Width::of(input) == Width::of(output)
        && input.max_rep_level() == output.max_rep_level()
        && Annotation::of(input) == Annotation::of(output)
}

/// Whether a [`ChunkCursor`](crate::ChunkCursor) can read every encoding that the chunk's footer
/// lists.
pub fn has_mergeable_pages(chunk: &ColumnChunkMetaData) -> bool {
    let lists = |wanted: Encoding| chunk.encodings().any(|encoding| encoding == wanted);
    #[expect(deprecated, reason = "old files name `BIT_PACKED`")]
    let lists_bit_packed = lists(Encoding::BIT_PACKED);
    let has_levels = chunk.column_descr().max_def_level() > 0;

    // Old writers list BIT_PACKED for levels that they never write, but write RLE where they do.
    let has_bit_packed_levels = has_levels && lists_bit_packed && !lists(Encoding::RLE);
    !has_bit_packed_levels
}

/// A column's type annotation, in a form that is equal however old its writer was.
#[derive(PartialEq)]
enum Annotation {
    None,
    Logical(LogicalType),
    /// A converted type that is not translated into a logical type here.
    Converted(ConvertedType),
}

impl Annotation {
    /// A signed integer counts as not annotated, since a narrow one is stored as the wide one with
    /// the same value.
    fn of(column: &ColumnDescriptor) -> Self {
        match column.logical_type_ref() {
            Some(LogicalType::Integer {
                is_signed: true, ..
            }) => Self::None,
            Some(logical) => Self::Logical(logical.clone()),
            None => Self::of_converted_type(column),
        }
    }

    fn of_converted_type(column: &ColumnDescriptor) -> Self {
        match column.converted_type() {
            ConvertedType::NONE
            | ConvertedType::INT_8
            | ConvertedType::INT_16
            | ConvertedType::INT_32
            | ConvertedType::INT_64 => Self::None,
            ConvertedType::UTF8 => Self::Logical(LogicalType::String),
            ConvertedType::DATE => Self::Logical(LogicalType::Date),
            ConvertedType::DECIMAL => Self::Logical(LogicalType::Decimal {
                scale: column.type_scale(),
                precision: column.type_precision(),
            }),
            ConvertedType::TIMESTAMP_MICROS => Self::Logical(LogicalType::Timestamp {
                is_adjusted_to_u_t_c: true,
                unit: TimeUnit::MICROS,
            }),
            other => Self::Converted(other),
        }
    }
}
