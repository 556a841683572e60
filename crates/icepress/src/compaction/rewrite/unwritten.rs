//! Hands on the rows that a sort took in and did not write, because its deadline passed.
//!
//! Those are the rows with the greatest keys, so they lie all over the inputs, and no cursor can
//! stand for them. The part lists them, and the next part writes them before it goes on.
//!
//! A listed row is live, and its input is to be rewritten. Deleted rows, and inputs that stay, are
//! accounted for by the part that first took them in.

use arrow_buffer::BooleanBuffer;
use roaring::RoaringTreemap;

use super::pass::RowsByInput;
use crate::compaction::model::{Cursor, InputRows, Origin, Output, Part, Unwritten};

/// Drops from `origins` the rows that were not written, and returns both. `is_written` has a bit
/// for each of the origins' rows, in their order.
pub(super) fn take_from(
    mut origins: Vec<Origin>,
    is_written: &BooleanBuffer,
) -> (Vec<Origin>, RowsByInput) {
    let mut unwritten = RowsByInput::new();
    let mut bits = is_written.iter();
    for origin in &mut origins {
        let rows = origin.positions().into_iter().zip(&mut bits);
        let left: RoaringTreemap = rows
            .filter(|&(_, is_written)| !is_written)
            .map(|(row, _)| row)
            .collect();

        if !left.is_empty() {
            origin.dropped |= &left;
            *unwritten.entry(origin.input).or_default() |= left;
        }
    }
    origins.retain(|origin| origin.written_rows() > 0);
    (origins, unwritten)
}

/// The rows that an earlier part left.
pub(super) fn rows_of(unwritten: &Unwritten) -> RowsByInput {
    let inputs = unwritten.inputs.iter();
    inputs.map(|it| (it.input, it.rows.clone())).collect()
}

/// The rows that went into an output.
pub(super) fn rows_in(output: &Output) -> RowsByInput {
    let mut rows = RowsByInput::new();
    for origin in &output.origins {
        *rows.entry(origin.input).or_default() |= origin.positions();
    }
    rows
}

/// Those of some rows that a part has neither written, nor left in the table with their input.
pub(super) fn left_of(mut rows: RowsByInput, part: &Part) -> RowsByInput {
    for origin in part.outputs.iter().flat_map(|output| &output.origins) {
        if let Some(of_input) = rows.get_mut(&origin.input) {
            *of_input -= origin.positions();
        }
    }
    for (input, _) in &part.kept {
        rows.remove(input);
    }
    rows.retain(|_, of_input| !of_input.is_empty());
    rows
}

/// Ends a part so that the next writes `rows`, if there are any, and the work then goes on from
/// `then`. Cursors must ascend, so the next part's is in the pass after `pass`.
pub(super) fn hand_on(part: &mut Part, pass: usize, rows: RowsByInput, then: Option<Cursor>) {
    let pass = pass + 1;
    if rows.is_empty() {
        part.end = then.map(|cursor| Cursor { pass, ..cursor });
        return;
    }

    part.end = Some(Cursor {
        pass,
        ..Cursor::default()
    });
    let inputs = rows
        .into_iter()
        .map(|(input, rows)| InputRows { input, rows });
    part.unwritten = Some(Unwritten {
        inputs: inputs.collect(),
        then,
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unwritten_rows_move_from_the_origins_to_the_list_and_deleted_ones_stay_out_of_it() {
        let origin = |input, rows, dropped: &[u64]| Origin {
            input,
            rows,
            dropped: dropped.iter().collect(),
        };
        let origins = vec![origin(0, 10..14, &[11]), origin(3, 0..2, &[])];
        let is_written = BooleanBuffer::from(vec![true, false, true, false, false]);

        let (origins, unwritten) = take_from(origins, &is_written);

        assert_eq!(origins.len(), 1);
        assert_eq!(origins[0].positions(), [10, 13].into());
        assert_eq!(unwritten, [(0, [12].into()), (3, [0, 1].into())].into());
    }
}
