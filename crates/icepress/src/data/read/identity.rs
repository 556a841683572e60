//! Compares the stored source columns of identity partitions with the file's manifest entry.
//!
//! For such a column Iceberg Java shows the entry's value and never looks in the file, while other
//! readers do. If the two differ, a rewrite would have to choose: metrics from the stored values
//! would hide the file from a filter on its own partition, and the entry's value would wipe out
//! what was stored. So the file is left alone.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Scalar, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_ord::cmp::distinct;

use super::project::Constants;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::arrays::{repeat, with_one_nan};
use crate::spec::column::{Column, Kind};

/// Whether a column is, or holds, the source of an identity partition.
pub(super) fn has_source(column: &Column, constants: &Constants) -> bool {
    if column.id.is_some_and(|id| constants.contains_key(&id)) {
        return true;
    }
    let mut children = column.children.iter();
    column.kind == Kind::Struct && children.any(|child| has_source(child, constants))
}

/// Fails, as unsupported, if a row of `column` has another value than its partition.
pub(super) fn check(column: &Column, array: &ArrayRef, constants: &Constants) -> Result<()> {
    check_within(None, column, array, constants)
}

/// Checks a column that may lie in structs. Only the rows count in which `parents` says that every
/// one of those structs is present.
fn check_within(
    parents: Option<&NullBuffer>,
    column: &Column,
    array: &ArrayRef,
    constants: &Constants,
) -> Result<()> {
    if !has_source(column, constants) {
        return Ok(());
    }
    let Kind::Primitive(of_type) = &column.kind else {
        return check_fields(parents, column, array, constants);
    };

    let partition_value = column.id.and_then(|id| constants.get(&id)?.as_ref());
    let expected = match partition_value {
        Some(value) => repeat(value, of_type, array.data_type(), 1)?,
        None => new_null_array(array.data_type(), 1),
    };

    let stored = with_one_nan(array.clone());
    let expected = Scalar::new(with_one_nan(expected));
    let differs = distinct(&stored, &expected).or_corrupt()?;
    let differs_where_present = BooleanArray::new(differs.values().clone(), parents.cloned());
    if differs_where_present.true_count() > 0 {
        return Err(Error::unsupported(format!(
            "column {} holds other values than the file's partition says, and readers disagree \
             on which are right",
            column.name()
        )));
    }
    Ok(())
}

/// Checks each field of a struct, in the rows where the struct and its `parents` are present.
fn check_fields(
    parents: Option<&NullBuffer>,
    column: &Column,
    array: &ArrayRef,
    constants: &Constants,
) -> Result<()> {
    let Some(parent) = array.as_struct_opt() else {
        return Ok(());
    };
    let present = NullBuffer::union(parents, parent.nulls());
    for (child, field) in column.children.iter().zip(parent.columns()) {
        check_within(present.as_ref(), child, field, constants)?;
    }
    Ok(())
}
