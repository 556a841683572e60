//! Sort keys: for each row, bytes that compare as the order says that the rows do.

use std::slice;

use arrow_array::{ArrayRef, BinaryArray};

use super::hilbert;
use super::ranks::{RANK_BITS, Ranks, Sample, interleave};
use super::row_format;
use crate::compaction::model::order::{Order, SortField};
use crate::runtime::error::{OrCorrupt, Result};
use crate::spec::column::Column;

/// Makes the sort keys of one pass.
pub(crate) struct KeyEncoder {
    fields: Vec<SortField>,
    /// The ranks of each field, if the order is interleaved.
    z_order_ranks: Option<Vec<Ranks>>,
    is_hilbert: bool,
}

impl KeyEncoder {
    /// Makes an encoder. An interleaved order needs a sample of the rows, and no other may have
    /// one.
    pub(crate) fn new(order: &Order, sample: Option<Sample>) -> Self {
        Self {
            fields: order.fields.clone(),
            z_order_ranks: sample.map(Sample::into_ranks),
            is_hilbert: order.is_hilbert,
        }
    }

    /// The keys of some rows. `columns` says what the arrays are.
    pub(crate) fn encode(&self, columns: &[Column], arrays: &[ArrayRef]) -> Result<BinaryArray> {
        let Some(z_order_ranks) = &self.z_order_ranks else {
            let keys = row_format::encode(&self.fields, columns, arrays)?;
            return keys.try_into_binary().or_corrupt();
        };

        let mut ranks_by_field: Vec<Vec<u16>> = Vec::with_capacity(self.fields.len());
        for (field, ranks) in self.fields.iter().zip(z_order_ranks) {
            let values = row_format::encode(slice::from_ref(field), columns, arrays)?;
            let row_ranks = values.iter().map(|value| ranks.rank_of(value.data()));
            ranks_by_field.push(row_ranks.collect());
        }
        if self.is_hilbert {
            hilbert::transform(&mut ranks_by_field, RANK_BITS);
        }
        Ok(interleave(&ranks_by_field))
    }
}
