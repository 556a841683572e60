//! Rebuilds a variant that a file has shredded in one way, so that it is shredded in another.
//!
//! - `stored` tells from a file's schema how it has shredded a variant.
//! - `assemble` puts each value together, as a `node`, and `shred` takes that apart again.
//! - `encoding` slices and joins encoded values, and `typed` moves one into a typed column or out.
//!
//! Every value keeps its type: an 8-bit integer never goes into a column of wider ones, nor a
//! decimal into one of another scale. A primitive is moved as its bytes, so any that was stored can
//! be rebuilt. Arrow's crates for variants give neither: `parquet-variant-compute` casts a value to
//! its column's type, and `parquet-variant` panics on some that Java writes, such as the last date.
//!
//! A row keeps its metadata, so what is not shredded is copied as it is. Nothing here looks deeper
//! into a value than one of the two shreddings goes.

mod assemble;
mod encoding;
mod node;
mod shred;
mod stored;
#[cfg(test)]
mod tests;
mod typed;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_schema::DataType;

use crate::runtime::error::{Error, Result};
use crate::spec::arrays::promote;
use crate::spec::column::Column;
use crate::spec::shredding::{METADATA, Shredding};
use assemble::Assembler;
use encoding::Names;
use node::Node;
use shred::Shredder;
pub(super) use stored::shredding_of;

/// Makes the array of a variant `column`, which is shredded as `wanted`, from one that is shredded
/// as `stored`.
pub(super) fn rebuild(
    column: &Column,
    wanted: &Shredding,
    stored: &Shredding,
    array: &StructArray,
) -> Result<ArrayRef> {
    let metadata = array.column_by_name(METADATA);
    let metadata = metadata.ok_or_else(|| Error::corrupt("it has no metadata"))?;
    let metadata = promote(metadata, &DataType::LargeBinary)?;

    let assembler = Assembler::new(stored, array)?;
    let mut shredder = Shredder::new(wanted, column);
    for (row, bytes) in metadata.as_binary::<i64>().iter().enumerate() {
        let bytes = bytes.unwrap_or_default();
        // A required variant is not null itself, in a row in which its struct is.
        let is_in_null_struct = bytes.is_empty() && assembler.is_blank(row);
        if array.is_null(row) || is_in_null_struct {
            shredder.append_absent();
            continue;
        }

        let names = Names::read(bytes)?;
        let value = assembler.value_at(row, &names)?;
        shredder.append(value.unwrap_or(Node::null()), &names)?;
    }

    let mut parts = vec![metadata.clone()];
    parts.extend(shredder.finish()?);
    Ok(Arc::new(column.struct_of(parts, array.nulls())?))
}
