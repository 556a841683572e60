//! Encodes the fields of a sort order in Arrow's row format, whose bytes compare as the values do.
//!
//! That format orders text, bytes and UUIDs as unsigned bytes, and `-0.0` below `0.0`.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_row::{RowConverter, Rows};
use arrow_schema::SortOptions;

use crate::compaction::model::order::SortField;
use crate::data::read::within_parent;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::arrays::with_one_nan;
use crate::spec::column::{Column, Kind};
use crate::spec::transform;

/// Encodes sort fields of each row, after their transforms. `columns` says what the arrays are.
pub(super) fn encode(
    fields: &[SortField],
    columns: &[Column],
    arrays: &[ArrayRef],
) -> Result<Rows> {
    let mut values = Vec::new();
    let mut formats = Vec::new();
    for field in fields {
        let Some(source) = find_field(field.source_id, columns, arrays)? else {
            return Err(Error::other(format!(
                "sort column {} was not read",
                field.source_id
            )));
        };
        let value = with_one_nan(transform::apply(field.transform, source)?);

        let options = SortOptions {
            descending: field.is_descending,
            nulls_first: field.nulls_first,
        };
        let data_type = value.data_type().clone();
        formats.push(arrow_row::SortField::new_with_options(data_type, options));
        values.push(value);
    }

    let converter = RowConverter::new(formats).or_corrupt()?;
    converter.convert_columns(&values).or_corrupt()
}

/// The values of a field, which may lie within structs. They are null where such a struct is.
fn find_field(field_id: i32, columns: &[Column], arrays: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    for (column, array) in columns.iter().zip(arrays) {
        if column.id == Some(field_id) {
            return Ok(Some(array.clone()));
        }
        if column.kind == Kind::Struct {
            let parent = array.as_struct();
            if let Some(leaf) = find_field(field_id, &column.children, parent.columns())? {
                return within_parent(parent, &leaf).map(Some);
            }
        }
    }
    Ok(None)
}
