//! The Hilbert curve, which visits the cells of a grid so that each lies next to the one before.
//!
//! A z-order jumps, so a file that holds both sides of a jump has wide bounds. The method here is
//! John Skilling's, from "Programming the Hilbert curve" (2004). It changes a cell's coordinates
//! into numbers whose bits, once interleaved, are the cell's place on the curve.

/// Transforms each row's ranks, which have `bits` bits, so that interleaving them gives the row's
/// place on the curve.
///
/// Each step runs over all rows, with masks in the place of branches, so that it vectorises.
pub(super) fn transform(ranks_by_field: &mut [Vec<u16>], bits: usize) {
    let Some((first_field, other_fields)) = ranks_by_field.split_first_mut() else {
        return;
    };

    // From the coarsest grid down, each quadrant is reflected or turned as the curve is in it.
    for bit in (1..bits).rev() {
        let lower_bits = (1 << bit) - 1;
        for first in first_field.iter_mut() {
            *first ^= lower_bits & ones_if_set(*first, bit);
        }
        for field in other_fields.iter_mut() {
            for (first, rank) in first_field.iter_mut().zip(field) {
                let is_set = ones_if_set(*rank, bit);
                let exchanged = (*first ^ *rank) & lower_bits & !is_set;
                *first ^= exchanged | (lower_bits & is_set);
                *rank ^= exchanged;
            }
        }
    }

    undo_gray_code(ranks_by_field, bits);
}

/// Replaces each of the interleaved bits with the parity of those up to it.
fn undo_gray_code(ranks_by_field: &mut [Vec<u16>], bits: usize) {
    let rows = ranks_by_field.first().map_or(0, Vec::len);
    let mut parities = vec![0; rows];
    for field in ranks_by_field.iter_mut() {
        for (parity, rank) in parities.iter_mut().zip(field) {
            *parity ^= *rank;
            *rank = *parity;
        }
    }

    // Each bit has so far met only those of its own weight. The higher weights come before it.
    let mut of_higher_bits = vec![0; rows];
    for shift in 1..bits {
        for (higher, parity) in of_higher_bits.iter_mut().zip(&parities) {
            *higher ^= parity >> shift;
        }
    }
    for field in ranks_by_field {
        for (rank, higher) in field.iter_mut().zip(&of_higher_bits) {
            *rank ^= higher;
        }
    }
}

/// Sixteen ones if this bit of `value` is set, and else zero.
#[inline(always)]
fn ones_if_set(value: u16, bit: usize) -> u16 {
    ((value >> bit) & 1).wrapping_neg()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compaction::sort::ranks::interleave;

    #[test]
    fn the_curve_visits_every_cell_once_and_never_jumps() {
        for (fields, bits) in [(1, 6), (2, 5), (3, 3), (5, 2)] {
            let cells = 1usize << (fields * bits);
            let coordinate = |cell: usize, field: usize| (cell >> (field * bits)) % (1 << bits);
            let ranks_of = |field| {
                (0..cells)
                    .map(|cell| coordinate(cell, field) as u16)
                    .collect()
            };
            let mut ranks: Vec<Vec<u16>> = (0..fields).map(ranks_of).collect();

            transform(&mut ranks, bits);
            let keys = interleave(&ranks);
            let mut curve: Vec<usize> = (0..cells).collect();
            curve.sort_by_key(|&cell| keys.value(cell));

            for step in curve.windows(2) {
                assert_ne!(keys.value(step[0]), keys.value(step[1]));
                let distance: usize = (0..fields)
                    .map(|field| coordinate(step[0], field).abs_diff(coordinate(step[1], field)))
                    .sum();
                assert_eq!(distance, 1, "{fields} fields");
            }
        }
    }
}
