//! Takes fields out of struct arrays, together with the nulls of the structs around them.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StructArray};
use arrow_select::nullif::nullif;

use crate::runtime::error::{OrCorrupt, Result};

/// The leaf of a column made by [`Column::leading_to`], made null wherever a parent is.
///
/// [`Column::leading_to`]: crate::spec::column::Column::leading_to
pub(crate) fn only_leaf(array: ArrayRef) -> Result<ArrayRef> {
    let Some(parent) = array.as_struct_opt() else {
        return Ok(array);
    };
    only_leaf(within_parent(parent, parent.column(0))?)
}

/// A struct's field, made null wherever the struct is.
pub(crate) fn within_parent(parent: &StructArray, field: &ArrayRef) -> Result<ArrayRef> {
    let Some(present) = parent.nulls() else {
        return Ok(field.clone());
    };
    let is_parent_null = BooleanArray::from(!present.inner());
    nullif(field, &is_parent_null).or_corrupt()
}

/// For each row of a column made by [`Column::leading_to`], the depth at which it first meets a
/// null, as one bit: 1 if the column itself is null, 2 if its field is, and so on. A row that meets
/// no null gets zero.
///
/// [`Column::leading_to`]: crate::spec::column::Column::leading_to
pub(crate) fn null_depths(array: &ArrayRef) -> Vec<u64> {
    let field_depths = array
        .as_struct_opt()
        .map(|parent| null_depths(parent.column(0)));

    let depth_of = |row: usize| {
        if array.is_null(row) {
            1
        } else if let Some(field_depths) = &field_depths {
            field_depths[row] << 1
        } else {
            0
        }
    };
    (0..array.len()).map(depth_of).collect()
}
