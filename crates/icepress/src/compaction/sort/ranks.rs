//! The ranks that a z-order interleaves.
//!
//! A value's *rank* is its place among the quantiles of a sample of its field. Since ranks are
//! interleaved and not values, each field counts the same, whatever its range or skew.

use std::slice;

use arrow_array::{ArrayRef, BinaryArray};
use arrow_buffer::OffsetBuffer;

use super::key_prefix::{PREFIX_BYTES, prefix_of};
use super::row_format;
use crate::compaction::model::order::Order;
use crate::runtime::error::Result;
use crate::spec::column::Column;

pub(super) const RANK_BITS: usize = 12;
const RANK_COUNT: usize = 1 << RANK_BITS;
const SAMPLED_ROWS_PER_RANK: u64 = 8;

/// Values that agree in so many bytes get one rank.
const MAX_VALUE_BYTES: usize = 512;

/// A value of one field in Arrow's row format, cut to [`MAX_VALUE_BYTES`].
type EncodedValue = Box<[u8]>;

/// Some values of each field of a z-order.
pub(crate) struct Sample {
    values_by_field: Vec<Vec<EncodedValue>>,
}

/// Places any value of one field among the field's quantiles.
pub(super) struct Ranks {
    /// The distinct quantiles, ascending.
    quantiles: Vec<EncodedValue>,
    /// The first bytes of each quantile, which decide most comparisons.
    prefixes: Vec<u128>,
    /// The rank at which each quantile starts, and after those the number of ranks.
    first_ranks: Vec<u16>,
}

impl Sample {
    /// How many rows a sample should have.
    pub(crate) const WANTED_ROWS: u64 = SAMPLED_ROWS_PER_RANK * RANK_COUNT as u64;

    pub(crate) fn new(order: &Order) -> Self {
        Self {
            values_by_field: vec![Vec::new(); order.fields.len()],
        }
    }

    /// Adds every row of the arrays. `columns` says what the arrays are.
    pub(crate) fn add(
        &mut self,
        order: &Order,
        columns: &[Column],
        arrays: &[ArrayRef],
    ) -> Result<()> {
        for (field, values) in order.fields.iter().zip(&mut self.values_by_field) {
            let encoded = row_format::encode(slice::from_ref(field), columns, arrays)?;
            values.extend(encoded.iter().map(|value| truncate(value.data()).into()));
        }
        Ok(())
    }

    /// Adds the rows of another sample for the same order.
    pub(crate) fn join(&mut self, other: Self) {
        for (values, more) in self.values_by_field.iter_mut().zip(other.values_by_field) {
            values.extend(more);
        }
    }

    pub(super) fn into_ranks(self) -> Vec<Ranks> {
        self.values_by_field.into_iter().map(Ranks::new).collect()
    }
}

impl Ranks {
    fn new(mut values: Vec<EncodedValue>) -> Self {
        values.sort_unstable();

        let mut quantiles: Vec<EncodedValue> = Vec::new();
        let mut first_ranks = Vec::new();
        for rank in 0..RANK_COUNT {
            if let Some(value) = values.get(rank * values.len() / RANK_COUNT)
                && quantiles.last() != Some(value)
            {
                quantiles.push(value.clone());
                first_ranks.push(rank as u16);
            }
        }
        first_ranks.push(RANK_COUNT as u16);

        let prefixes = quantiles
            .iter()
            .map(|quantile| prefix_of(quantile))
            .collect();
        Self {
            quantiles,
            prefixes,
            first_ranks,
        }
    }

    /// The rank of a value in Arrow's row format.
    pub(super) fn rank_of(&self, value: &[u8]) -> u16 {
        let search = if value.len() <= PREFIX_BYTES {
            self.prefixes.binary_search(&prefix_of(value))
        } else {
            let value = truncate(value);
            self.quantiles
                .binary_search_by(|quantile| (**quantile).cmp(value))
        };

        match search {
            // A frequent value takes the middle of its ranks, so that it lies on the side that has
            // most of them.
            Ok(equal) => (self.first_ranks[equal] + self.first_ranks[equal + 1] - 1) / 2,
            Err(next_higher) => self.first_ranks[next_higher].saturating_sub(1),
        }
    }
}

/// One key for each row: the top bit of every field's rank, then the next bit of each, and so on.
pub(super) fn interleave(ranks_by_field: &[Vec<u16>]) -> BinaryArray {
    let field_count = ranks_by_field.len();
    let row_count = ranks_by_field.first().map_or(0, Vec::len);
    let key_bytes = (field_count * RANK_BITS).div_ceil(8);

    let mut keys = vec![0u8; row_count * key_bytes];
    for (field, ranks) in ranks_by_field.iter().enumerate() {
        for (key, rank) in keys.chunks_exact_mut(key_bytes).zip(ranks) {
            // Both the rank's bits and the key's are counted from the top.
            for rank_bit in 0..RANK_BITS {
                let bit = (rank >> (RANK_BITS - 1 - rank_bit)) as u8 & 1;
                let key_bit = rank_bit * field_count + field;
                key[key_bit / 8] |= bit << (7 - key_bit % 8);
            }
        }
    }

    let offsets = OffsetBuffer::from_repeated_length(key_bytes, row_count);
    BinaryArray::new(offsets, keys.into(), None)
}

fn truncate(value: &[u8]) -> &[u8] {
    &value[..value.len().min(MAX_VALUE_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_rise_with_values_and_a_frequent_one_takes_the_middle_of_its_share() {
        let ranks = Ranks::new([[2], [4], [4], [4]].map(Box::from).into());
        assert_eq!(
            [1, 2, 3, 4, 5].map(|value| ranks.rank_of(&[value])),
            [0, 511, 1023, 2559, 4095]
        );
    }

    #[test]
    fn the_fields_take_turns_from_their_top_bits_down() {
        let keys = interleave(&[vec![0xfff, 0], vec![0, 0x801]]);
        assert_eq!(keys.values().as_slice(), [0xaa, 0xaa, 0xaa, 0x40, 0, 1]);
    }
}
