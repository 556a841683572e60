//! Z-order interleaves ranks, not values. Each column then counts the same, whatever its range or skew.

use arrow_array::{ArrayRef, BinaryArray};
use arrow_buffer::OffsetBuffer;

use super::keys::encode;
use super::sorter::{PREFIX_BYTES, prefix_of};
use crate::compaction::model::order::Order;
use crate::runtime::error::Result;
use crate::spec::column::Column;

const RANK_BITS: usize = 12;
/// Values that agree this far get one rank.
const MAX_VALUE_BYTES: usize = 512;

/// Some encoded values of each field.
pub(crate) struct Sample(Vec<Vec<Box<[u8]>>>);

/// Places any value of one field among its quantiles.
pub(super) struct Ranks {
    /// Distinct, and ascending.
    quantiles: Vec<Box<[u8]>>,
    /// Their first bytes, which decide most comparisons.
    prefixes: Vec<u128>,
    /// For each, the rank at which it starts; then the number of ranks.
    starts: Vec<u16>,
}

impl Sample {
    /// Several for each rank.
    pub(crate) const WANTED_ROWS: u64 = 8 << RANK_BITS;

    pub(crate) fn new(order: &Order) -> Self {
        Self(vec![Vec::new(); order.fields.len()])
    }

    pub(crate) fn add(
        &mut self,
        order: &Order,
        columns: &[Column],
        arrays: &[ArrayRef],
    ) -> Result<()> {
        for (field, values) in order.fields.iter().zip(&mut self.0) {
            let encoded = encode(std::slice::from_ref(field), columns, arrays)?;
            values.extend(encoded.iter().map(|value| cut(value.data()).into()));
        }
        Ok(())
    }

    pub(crate) fn join(&mut self, other: Self) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(values, more)| values.extend(more));
    }

    pub(super) fn into_ranks(self) -> Vec<Ranks> {
        self.0.into_iter().map(Ranks::new).collect()
    }
}

impl Ranks {
    fn new(mut values: Vec<Box<[u8]>>) -> Self {
        values.sort_unstable();
        let (mut quantiles, mut starts) = (Vec::<Box<[u8]>>::new(), Vec::new());
        for rank in 0..1 << RANK_BITS {
            let value = values.get((rank * values.len()) >> RANK_BITS);
            if let Some(value) = value.filter(|&value| quantiles.last() != Some(value)) {
                quantiles.push(value.clone());
                starts.push(rank as u16);
            }
        }
        starts.push(1 << RANK_BITS);
        Self {
            prefixes: quantiles
                .iter()
                .map(|quantile| prefix_of(quantile))
                .collect(),
            quantiles,
            starts,
        }
    }

    pub(super) fn of(&self, value: &[u8]) -> u16 {
        let prefix = prefix_of(value);
        let place = match value.len() <= PREFIX_BYTES {
            true => self.prefixes.binary_search(&prefix),
            false => self
                .quantiles
                .binary_search_by(|quantile| (**quantile).cmp(cut(value))),
        };
        match place {
            // A frequent value takes the middle of its ranks, so that it lies on the side that has most of them.
            Ok(at) => (self.starts[at] + self.starts[at + 1] - 1) / 2,
            Err(at) => self.starts[at].saturating_sub(1),
        }
    }
}

/// One key for each row: the top bit of every field's rank, then the next bit of each, and so on.
pub(super) fn interleave(ranks: &[Vec<u16>]) -> BinaryArray {
    let (rows, width) = (
        ranks.first().map_or(0, Vec::len),
        (ranks.len() * RANK_BITS).div_ceil(8),
    );
    let mut bytes = vec![0u8; rows * width];
    for (field, of_field) in ranks.iter().enumerate() {
        for (key, rank) in bytes.chunks_exact_mut(width).zip(of_field) {
            for bit in 0..RANK_BITS {
                let place = bit * ranks.len() + field;
                key[place / 8] |= ((rank >> (RANK_BITS - 1 - bit)) as u8 & 1) << (7 - place % 8);
            }
        }
    }
    BinaryArray::new(
        OffsetBuffer::from_repeated_length(width, rows),
        bytes.into(),
        None,
    )
}

fn cut(value: &[u8]) -> &[u8] {
    &value[..value.len().min(MAX_VALUE_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_rise_with_values_and_a_frequent_one_takes_the_middle_of_its_share() {
        let ranks = Ranks::new([[2], [4], [4], [4]].map(Box::from).into());
        assert_eq!(
            [1, 2, 3, 4, 5].map(|value| ranks.of(&[value])),
            [0, 511, 1023, 2559, 4095]
        );
    }

    #[test]
    fn the_fields_take_turns_from_their_top_bits_down() {
        assert_eq!(
            interleave(&[vec![0xfff, 0], vec![0, 0x801]])
                .values()
                .as_slice(),
            [0xaa, 0xaa, 0xaa, 0x40, 0, 1]
        );
    }
}
