//! The batches in which rows are read, and their sizes.

use arrow_array::{ArrayRef, RecordBatch};

use crate::runtime::error::Result;

/// The most rows in a batch.
pub(super) const MAX_BATCH_ROWS: u64 = 16_384;
/// The decoded size that a batch of a Parquet file aims for.
pub(super) const BATCH_BYTES: u64 = 4 << 20;
/// The rows in a batch of an ORC or Avro file.
pub(super) const SEQUENTIAL_BATCH_ROWS: usize = MAX_BATCH_ROWS as usize / 4;

/// Successive rows, in the columns and types that the file stores.
pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Successive rows, as one array for each column that was asked for. Advancing the iterator blocks.
pub(crate) type Arrays = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>;
