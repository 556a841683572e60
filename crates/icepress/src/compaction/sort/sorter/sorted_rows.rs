//! What a sort gives back, whether its rows stayed in memory or are merged from runs.

use crate::data::write::OutputColumn;
use crate::runtime::error::Result;

/// Rows that come out in order. They are first selected and then written, some at a time.
pub(crate) trait SortedRows: Send {
    /// Selects the next rows, and returns their ordinals. There are no more than `max_rows`, and
    /// they take about `max_bytes` at most. There is at least one, unless none is left.
    fn select(&mut self, max_rows: usize, max_bytes: u64) -> Result<Vec<u32>>;

    /// Appends the rows that were last selected to the output's columns.
    fn write(&mut self, columns: Vec<OutputColumn<'_>>) -> Result<()>;
}
