//! Row lineage, in format version 3: each row's id, and the sequence number of its last update.
//!
//! A row that stores a null for either inherits the value from its file's manifest entry. A rewrite
//! moves the row to another file, so it must write the inherited value out.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};

use crate::spec::field_ids::{LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID};
use crate::spec::manifest::ManifestEntry;

pub(super) fn is_lineage_field(field_id: i32) -> bool {
    matches!(field_id, ROW_ID | LAST_UPDATED_SEQUENCE_NUMBER)
}

/// Fills in the nulls of a row lineage column, and gives any other column back as it is.
///
/// `array` holds consecutive rows of the file `source`, from the position `first_row` on.
pub(super) fn with_lineage(
    field_id: Option<i32>,
    array: ArrayRef,
    source: &ManifestEntry,
    first_row: u64,
) -> ArrayRef {
    let Some(first_row_id) = source.file.first_row_id else {
        return array;
    };
    match field_id {
        Some(ROW_ID) => {
            let first_id = first_row_id + first_row as i64;
            fill_nulls(&array, |row| first_id + row as i64)
        }
        Some(LAST_UPDATED_SEQUENCE_NUMBER) => {
            let sequence_number = source.sequence();
            fill_nulls(&array, |_| sequence_number)
        }
        _ => array,
    }
}

/// Replaces each null with what `inherited` gives for its index in the array.
fn fill_nulls(array: &ArrayRef, inherited: impl Fn(usize) -> i64) -> ArrayRef {
    let stored = array.as_primitive::<Int64Type>().iter().enumerate();
    let filled = stored.map(|(row, value)| value.unwrap_or(inherited(row)));
    Arc::new(Int64Array::from_iter_values(filled))
}
