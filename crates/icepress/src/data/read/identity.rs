//! Holds the stored source columns of identity partitions against the file's entry.
//!
//! For such a column Iceberg Java shows the entry's value and never looks in the file, while other readers do. If the
//! two differ, a rewrite would have to choose: metrics from the stored values would hide the file from a filter on
//! its own partition, and the entry's value would wipe out what was stored. So the file is left alone.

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
    column.id.is_some_and(|id| constants.contains_key(&id))
        || column.kind == Kind::Struct
            && column
                .children
                .iter()
                .any(|child| has_source(child, constants))
}

/// Fails, as unsupported, if a row of `column` has another value than its partition.
pub(super) fn check(column: &Column, array: &ArrayRef, constants: &Constants) -> Result<()> {
    check_within(None, column, array, constants)
}

/// `parents` tells the rows in which every struct around the column is present.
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
        let present = NullBuffer::union(parents, array.nulls());
        let fields = array
            .as_struct_opt()
            .map_or(&[][..], |parent| parent.columns());
        let mut children = column.children.iter().zip(fields);
        return children.try_for_each(|(child, field)| {
            check_within(present.as_ref(), child, field, constants)
        });
    };
    let expected = match column.id.and_then(|id| constants.get(&id)?.as_ref()) {
        Some(value) => repeat(value, of_type, array.data_type(), 1)?,
        None => new_null_array(array.data_type(), 1),
    };
    let differs = distinct(
        &with_one_nan(array.clone()),
        &Scalar::new(with_one_nan(expected)),
    )
    .or_corrupt()?;
    if BooleanArray::new(differs.values().clone(), parents.cloned()).true_count() > 0 {
        return Err(Error::unsupported(format!(
            "column {} holds other values than the file's partition says, and readers disagree on which are right",
            column.name()
        )));
    }
    Ok(())
}
