//! Pairs the leaves of a table's column with the leaves that a Parquet file stores.

use arrow_schema::DataType;

use super::stored_column::{StoredColumn, locate};
use super::variant::shredding_of;
use crate::spec::column::{Column, Kind};

/// The number of the stored leaf for each leaf of a top-level column, if the levels in the stored
/// pages can be merged into the column's.
pub(super) fn stored_leaves(column: &Column, stored: &StoredColumn) -> Option<Vec<usize>> {
    // Spark stores a column as required whenever its query can give no null.
    if column.children.is_empty() && stored.is_required_leaf() {
        return Some(vec![stored.leaves.start]);
    }
    pair_leaves(column, stored)
}

/// The number of the stored leaf for each of a column's leaves, if both columns nest alike, so that
/// their levels mean the same.
fn pair_leaves(column: &Column, stored: &StoredColumn) -> Option<Vec<usize>> {
    if column.field.is_nullable() != stored.field.is_nullable() {
        return None;
    }

    let has_as_many_children = stored.children.len() == column.children.len();
    match (&column.kind, stored.field.data_type()) {
        (Kind::Primitive(_) | Kind::TypedValue(_) | Kind::Spatial(_), _)
            if stored.children.is_empty() =>
        {
            Some(vec![stored.leaves.start])
        }
        (Kind::Struct, DataType::Struct(_)) => pair_fields(column, stored),
        // Integers of all widths have pages that fit each other, and are other types in a variant.
        (Kind::Variant(wanted), DataType::Struct(_)) if shredding_of(stored).ok()? == *wanted => {
            pair_fields(column, stored)
        }
        (Kind::List, DataType::List(_)) | (Kind::Map, DataType::Map(..))
            if has_as_many_children =>
        {
            pair_in_order(column, stored)
        }
        _ => None,
    }
}

/// Pairs the leaves below the fields of a struct or a variant, which may be stored in any order.
pub(super) fn pair_fields(column: &Column, stored: &StoredColumn) -> Option<Vec<usize>> {
    let mut leaves = Vec::new();
    for child in &column.children {
        let at = locate(child, &stored.children).ok().flatten()?;
        leaves.extend(pair_leaves(child, &stored.children[at])?);
    }
    Some(leaves)
}

/// Pairs the leaves below a list's element, or below a map's key and value.
fn pair_in_order(column: &Column, stored: &StoredColumn) -> Option<Vec<usize>> {
    let mut leaves = Vec::new();
    for (child, stored_child) in column.children.iter().zip(&stored.children) {
        leaves.extend(pair_leaves(child, stored_child)?);
    }
    Some(leaves)
}
