//! The forms in which rows travel through a sort: blocks, and runs of blocks.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, UInt32Array};
use arrow_select::interleave::interleave;

use crate::runtime::error::{OrCorrupt, Result};

/// Some rows, each with its sort key and its *ordinal*, which is its place in the sort's input.
#[derive(Clone)]
pub(crate) struct Block {
    /// The rows' own columns, then their ordinals, then their keys.
    pub(super) batch: RecordBatch,
}

/// Blocks whose rows are in the order of their keys. Advancing a run blocks the thread.
pub(crate) type Run = Box<dyn Iterator<Item = Result<Block>> + Send>;

/// A row among several blocks: the block's index, and the row's index in it. Arrow's `interleave`
/// takes this form.
pub(super) type RowAddress = (usize, usize);

impl Block {
    /// Makes a block of consecutive rows of the input, given an array for each of their columns.
    pub(crate) fn new(
        arrays: Vec<ArrayRef>,
        first_ordinal: u32,
        keys: BinaryArray,
    ) -> Result<Self> {
        let ordinals = UInt32Array::from_iter_values((first_ordinal..).take(keys.len()));
        let added: [ArrayRef; 2] = [Arc::new(ordinals), Arc::new(keys)];

        // Columns are found by their place, so they need no names.
        let is_nullable = true;
        let columns = arrays
            .into_iter()
            .chain(added)
            .map(|array| ("", array, is_nullable));
        let batch = RecordBatch::try_from_iter_with_nullable(columns).or_corrupt()?;
        Ok(Self { batch })
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.batch.num_rows()
    }

    /// The rows' own columns, without their ordinals and keys.
    pub(crate) fn arrays(&self) -> &[ArrayRef] {
        &self.batch.columns()[..self.ordinal_column()]
    }

    pub(crate) fn ordinals(&self) -> &UInt32Array {
        self.batch
            .column(self.ordinal_column())
            .as_primitive::<UInt32Type>()
    }

    pub(super) fn keys(&self) -> &BinaryArray {
        self.batch.column(self.key_column()).as_binary()
    }

    /// Copies some rows of these blocks into a new one, in the order given.
    pub(super) fn gather(blocks: &[Self], rows: &[RowAddress]) -> Result<Self> {
        let first = &blocks[0].batch;
        let mut columns = Vec::with_capacity(first.num_columns());
        for column in 0..first.num_columns() {
            let arrays = blocks.iter().map(|block| block.batch.column(column));
            columns.push(gather_column(arrays, rows)?);
        }
        let batch = RecordBatch::try_new(first.schema(), columns).or_corrupt()?;
        Ok(Self { batch })
    }

    fn ordinal_column(&self) -> usize {
        self.batch.num_columns() - 2
    }

    fn key_column(&self) -> usize {
        self.batch.num_columns() - 1
    }
}

/// Copies some rows of one column into a new array. `arrays` has that column of each block.
pub(super) fn gather_column<'a>(
    arrays: impl Iterator<Item = &'a ArrayRef>,
    rows: &[RowAddress],
) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = arrays.map(AsRef::as_ref).collect();
    interleave(&arrays, rows).or_corrupt()
}
