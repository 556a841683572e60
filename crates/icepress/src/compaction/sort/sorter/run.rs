//! Rows that are in the order of their keys, and are read once, from the first to the last.

use arrow_array::{BinaryArray, UInt32Array};

use crate::data::write::Leaves;
use crate::runtime::allowance::Allowance;
use crate::runtime::error::Result;

/// The keys of a run, and its columns. Each is read at its own pace, and reading blocks.
pub(crate) struct Run {
    pub keys: Box<dyn Iterator<Item = Result<KeyBlock>> + Send>,
    pub columns: Vec<Box<dyn RunColumn>>,
}

/// What a merge must know of some consecutive rows of a run.
pub(crate) struct KeyBlock {
    pub keys: BinaryArray,
    pub ordinals: UInt32Array,
    /// About the memory that each row takes when it is decoded.
    pub sizes: UInt32Array,
}

/// One column of a run.
pub(crate) trait RunColumn: Send {
    /// Appends the next `rows` rows to `leaves`. What is kept for later rows comes out of `memory`.
    fn append_to(&mut self, leaves: &mut dyn Leaves, rows: usize, memory: &Allowance)
    -> Result<()>;
}
