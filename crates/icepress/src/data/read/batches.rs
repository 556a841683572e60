//! The batches in which rows are read, and their sizes.

use std::iter;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Fields, Schema};
use arrow_select::concat::concat_batches;

use crate::runtime::error::{OrCorrupt, Result};

/// The most rows in a batch.
pub(super) const MAX_BATCH_ROWS: u64 = 16_384;
/// The decoded size that a batch aims for.
pub(super) const BATCH_BYTES: u64 = 8 << 20;
/// A batch of a Parquet file may be larger by so much, if its rows are uneven.
pub(super) const BATCH_TOLERANCE_BYTES: u64 = 24 << 20;
/// The rows that are decoded at a time from an ORC or Avro file. Nothing tells beforehand how large
/// they are.
pub(super) const SEQUENTIAL_STEP_ROWS: usize = 32;
/// The most rows in a batch of an ORC or Avro file.
const SEQUENTIAL_BATCH_ROWS: usize = MAX_BATCH_ROWS as usize / 4;

/// Successive rows, in the columns and types that the file stores.
pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Successive rows, as one array for each column that was asked for. Advancing the iterator blocks.
pub(crate) type Arrays = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>;

/// Joins the steps in which an ORC or Avro file is decoded into batches of a limited size.
pub(super) fn join_steps(
    steps: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    let mut steps = steps.fuse();
    Box::new(iter::from_fn(move || next_batch(&mut steps).transpose()))
}

fn next_batch(
    steps: &mut impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Option<RecordBatch>> {
    let mut taken = Vec::new();
    let mut rows = 0;
    let mut bytes = 0;
    while rows < SEQUENTIAL_BATCH_ROWS
        && bytes < BATCH_BYTES
        && let Some(step) = steps.next().transpose()?
    {
        rows += step.num_rows();
        bytes += step.get_array_memory_size() as u64;
        taken.push(step);
    }

    let Some(first) = taken.first() else {
        return Ok(None);
    };
    // ORC's decoder calls a column nullable only in the steps in which it has a null.
    let fields = first.schema_ref().fields().iter();
    let nullable = fields.map(|field| field.as_ref().clone().with_nullable(true));
    let schema = Arc::new(Schema::new(nullable.collect::<Fields>()));
    concat_batches(&schema, &taken).or_corrupt().map(Some)
}
