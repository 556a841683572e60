//! Reads the sort keys of an input's rows. Only the columns that make the keys are decoded.
//!
//! If rows are partitioned afresh, each key starts with the number of the row's new partition. So
//! one sort brings each partition's rows together, in their old order unless there is a sort order.

use std::iter;
use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, ArrayRef, BinaryArray};

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::{OpenInput, RowBatches};
use super::repartition::Partitioner;
use crate::compaction::sort::KeyEncoder;
use crate::runtime::error::{Error, Result};
use crate::spec::column::Column;
use crate::spec::partition::Partition;

/// The keys that a sort order gives rows.
#[derive(Clone)]
pub(super) struct OrderKeys {
    pub encoder: Arc<KeyEncoder>,
    /// What must be read to make them.
    pub columns: Arc<[Column]>,
}

/// Makes the keys of one pass.
pub(super) struct KeyMaker {
    pub order: Option<OrderKeys>,
    partitioner: Option<Partitioner>,
    /// How many of the keys that were taken belong to each new partition.
    rows_by_partition: Vec<u64>,
    /// The columns that the partitioner needs, and then those of the order.
    columns: Vec<Column>,
}

/// The keys of the rows that a pass writes of one input. Advancing it blocks.
pub(super) struct KeyReader {
    pub input: Arc<OpenInput>,
    batches: RowBatches,
    /// The keys that have been made, and not yet taken.
    made: BinaryArray,
}

impl OrderKeys {
    /// The keys of the rows that a pass writes of an input, from `first_row` on.
    pub(super) fn read(
        &self,
        input: &Arc<OpenInput>,
        first_row: u64,
    ) -> Result<impl Iterator<Item = Result<BinaryArray>> + Send + use<>> {
        let order = self.clone();
        let input = input.clone();
        let batches = input.read(&self.columns, first_row)?;
        Ok(batches.map(move |batch| {
            let batch = batch?;
            let arrays = input.without_dropped(batch.rows, batch.arrays)?;
            order.encoder.encode(&order.columns, &arrays)
        }))
    }

    /// Reads an input's keys to see whether they are in order. What a file says of its order is
    /// only a reason to look.
    pub(super) fn are_in_order(&self, input: &Arc<OpenInput>, first_row: u64) -> Result<bool> {
        let mut last_key = Vec::new();
        for keys in self.read(input, first_row)? {
            let keys = keys?;
            let with_last_key = iter::once(last_key.as_slice()).chain(keys.iter().flatten());
            if !with_last_key.is_sorted() {
                return Ok(false);
            }
            if let Some(Some(key)) = keys.iter().next_back() {
                last_key = key.to_vec();
            }
        }
        Ok(true)
    }
}

impl KeyMaker {
    /// Makes keys by an order, by new partitions, or by both.
    pub(super) fn new(order: Option<OrderKeys>, partitioner: Option<Partitioner>) -> Self {
        let mut columns = Vec::new();
        if let Some(partitioner) = &partitioner {
            columns.extend_from_slice(partitioner.columns());
        }
        if let Some(order) = &order {
            columns.extend_from_slice(&order.columns);
        }
        Self {
            order,
            partitioner,
            rows_by_partition: Vec::new(),
            columns,
        }
    }

    pub(super) fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Starts to read the keys of an input at `first_row`.
    pub(super) fn open(&self, input: &Arc<OpenInput>, first_row: u64) -> Result<KeyReader> {
        Ok(KeyReader {
            input: input.clone(),
            batches: input.read(&self.columns, first_row)?,
            made: BinaryArray::new_null(0),
        })
    }

    /// Takes the next keys of an input, of which there are from one to `max_rows`.
    pub(super) fn take(
        &mut self,
        rewriter: &ChunkRewriter,
        reader: &mut KeyReader,
        max_rows: usize,
    ) -> Result<BinaryArray> {
        while reader.made.is_empty() {
            let Some(batch) = reader.batches.next().transpose()? else {
                return Err(Error::other("the sort has more rows than keys"));
            };
            let arrays = reader.input.without_dropped(batch.rows, batch.arrays)?;
            reader.made = self.make(rewriter, &arrays)?;
        }

        let count = max_rows.min(reader.made.len());
        let taken = reader.made.slice(0, count);
        reader.made = reader.made.slice(count, reader.made.len() - count);

        if let Some(partitioner) = &self.partitioner {
            let partition_count = partitioner.partitions().len();
            self.rows_by_partition.resize(partition_count, 0);
            for number in taken.iter().flatten().filter_map(<[u8]>::first_chunk) {
                self.rows_by_partition[u32::from_be_bytes(*number) as usize] += 1;
            }
        }
        Ok(taken)
    }

    /// Each new partition and its number of rows, in the order of their keys. Gives `None` unless
    /// rows are partitioned afresh.
    pub(super) fn new_partitions(&self) -> Option<Vec<(Partition, u64)>> {
        let partitions = self.partitioner.as_ref()?.partitions().iter().cloned();
        let row_counts = self.rows_by_partition.iter().copied();
        Some(partitions.zip(row_counts).collect())
    }

    /// The keys of some rows, given an array for each of the [`columns`](Self::columns).
    fn make(&mut self, rewriter: &ChunkRewriter, arrays: &[ArrayRef]) -> Result<BinaryArray> {
        let order_columns = self.order.as_ref().map_or(0, |order| order.columns.len());
        let (of_partition, of_order) = arrays.split_at(arrays.len() - order_columns);
        let order_keys = match &self.order {
            Some(order) => Some(order.encoder.encode(&order.columns, of_order)?),
            None => None,
        };
        let Some(partitioner) = &mut self.partitioner else {
            return order_keys.ok_or_else(|| Error::other("a sort has no keys"));
        };

        let mut keys = BinaryBuilder::new();
        let mut key = Vec::new();
        let numbers = partitioner.numbers_of(rewriter, of_partition)?;
        for (row, number) in numbers.into_iter().enumerate() {
            key.clear();
            key.extend(number.to_be_bytes());
            if let Some(order_keys) = &order_keys {
                key.extend_from_slice(order_keys.value(row));
            }
            keys.append_value(&key);
        }
        Ok(keys.finish())
    }
}
