//! Sort keys: for each row, bytes that compare as the order says that the rows do.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use arrow_row::{RowConverter, Rows};
use arrow_schema::SortOptions;

use super::ranks::{Ranks, Sample, interleave};
use crate::compaction::model::order::{Order, SortField};
use crate::data::read::within_parent;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::arrays::with_one_nan;
use crate::spec::column::{Column, Kind};
use crate::spec::transform;

pub(crate) struct Keys {
    fields: Vec<SortField>,
    /// One for each field of a z-order.
    ranks: Option<Vec<Ranks>>,
}

impl Keys {
    /// A z-order needs a sample of the rows.
    pub(crate) fn new(order: &Order, sample: Option<Sample>) -> Self {
        Self {
            fields: order.fields.clone(),
            ranks: sample.map(Sample::into_ranks),
        }
    }

    /// The keys of some rows. `columns` says what the arrays are.
    pub(crate) fn of(&self, columns: &[Column], arrays: &[ArrayRef]) -> Result<BinaryArray> {
        let Some(ranks) = &self.ranks else {
            return encode(&self.fields, columns, arrays)?
                .try_into_binary()
                .or_corrupt();
        };
        let rank = |(field, ranks): (&SortField, &Ranks)| {
            Ok(encode(std::slice::from_ref(field), columns, arrays)?
                .iter()
                .map(|value| ranks.of(value.data()))
                .collect())
        };
        Ok(interleave(
            &self
                .fields
                .iter()
                .zip(ranks)
                .map(rank)
                .collect::<Result<Vec<_>>>()?,
        ))
    }
}

/// Arrow's row format orders text, bytes and UUIDs as unsigned bytes, and `-0.0` below `0.0`.
pub(super) fn encode(
    fields: &[SortField],
    columns: &[Column],
    arrays: &[ArrayRef],
) -> Result<Rows> {
    let (mut values, mut formats) = (Vec::new(), Vec::new());
    for field in fields {
        let missing = || Error::other(format!("sort column {} was not read", field.source_id));
        let source = find(field.source_id, columns, arrays)?.ok_or_else(missing)?;
        let value = with_one_nan(transform::apply(field.transform, source)?);
        let options = SortOptions {
            descending: field.is_descending,
            nulls_first: field.nulls_first,
        };
        formats.push(arrow_row::SortField::new_with_options(
            value.data_type().clone(),
            options,
        ));
        values.push(value);
    }
    RowConverter::new(formats)
        .and_then(|converter| converter.convert_columns(&values))
        .or_corrupt()
}

fn find(field_id: i32, columns: &[Column], arrays: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    for (column, array) in columns.iter().zip(arrays) {
        if column.id == Some(field_id) {
            return Ok(Some(array.clone()));
        }
        if column.kind == Kind::Struct
            && let Some(leaf) = find(field_id, &column.children, array.as_struct().columns())?
        {
            return within_parent(array.as_struct(), &leaf).map(Some);
        }
    }
    Ok(None)
}
