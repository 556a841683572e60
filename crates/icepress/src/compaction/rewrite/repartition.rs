//! Works out which partition of another spec each row of a chunk belongs to.
//!
//! A sort by those partitions then writes them all in one pass. The first release made a pass for
//! each of them, and a chunk that it began is finished in that way.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_row::{RowConverter, Rows, SortField};
use iceberg::spec::Transform;
use roaring::RoaringTreemap;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use super::opening::{self, Opened};
use super::pass::{Pass, RowsByInput};
use crate::compaction::model::Part;
use crate::data::read::only_leaf;
use crate::runtime::error::{OrCorrupt, Result};
use crate::runtime::task::{Lookahead, blocking};
use crate::spec::arrays::value_at;
use crate::spec::column::Column;
use crate::spec::config::{PartitionField, PartitionSpec, TableConfig};
use crate::spec::partition::Partition;
use crate::spec::transform;

/// Numbers the new partitions, as it meets them.
pub(super) struct Partitioner {
    columns: Vec<Column>,
    partitions: Vec<Partition>,
    number_by_key: HashMap<Vec<u8>, u32>,
}

impl Partitioner {
    pub(super) fn new(rewriter: &ChunkRewriter) -> Result<Self> {
        let spec = rewriter.table.spec(rewriter.chunk.output_spec_id)?;
        Ok(Self {
            columns: source_columns(rewriter, spec)?,
            partitions: Vec::new(),
            number_by_key: HashMap::new(),
        })
    }

    /// What must be read to tell a row's partition. There is at least one column.
    pub(super) fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The partitions that have been met, by their numbers.
    pub(super) fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// The number of each row's partition, given an array for each of the columns.
    pub(super) fn numbers_of(
        &mut self,
        rewriter: &ChunkRewriter,
        arrays: &[ArrayRef],
    ) -> Result<Vec<u32>> {
        let spec = rewriter.table.spec(rewriter.chunk.output_spec_id)?;
        let row_count = arrays.first().map_or(0, |array| array.len());
        let nulls: ArrayRef = Arc::new(BooleanArray::new_null(row_count));
        let values = partition_values(spec, arrays.to_vec(), &nulls)?;

        let mut numbers = Vec::with_capacity(row_count);
        for (row, key) in partition_keys(&values, nulls)?.iter().enumerate() {
            if let Some(&number) = self.number_by_key.get(key.data()) {
                numbers.push(number);
                continue;
            }
            let number = self.partitions.len() as u32;
            let partition = partition_at(&rewriter.table, spec, &values, row)?;
            self.partitions.push(partition);
            self.number_by_key.insert(key.data().to_vec(), number);
            numbers.push(number);
        }
        Ok(numbers)
    }
}

/// A pass for each new partition, in an order that every attempt agrees on. The inputs that cannot
/// be rewritten go into `part.kept`.
pub(super) async fn passes(rewriter: &Arc<ChunkRewriter>, part: &mut Part) -> Result<Vec<Pass>> {
    let input_count = rewriter.chunk.inputs.len();
    let fetch = {
        let rewriter = rewriter.clone();
        let all_rows = Arc::new(Pass::of_all_rows(None));
        move |number| opening::fetch(&rewriter, &all_rows, number)
    };
    let mut inputs = Lookahead::new(
        (0..input_count).map(fetch),
        rewriter.budget.lookahead_bytes(),
    );

    let mut rows_by_partition = BTreeMap::<Partition, RowsByInput>::new();
    for number in 0..input_count {
        rewriter.context.check_cancelled()?;
        let input = match inputs.next().await? {
            Some(Opened::ToRewrite(input)) => input,
            Some(Opened::LeftOut(kept)) => {
                part.kept.push((number, kept));
                continue;
            }
            Some(Opened::ToKeep) | None => continue,
        };

        let rewriter = rewriter.clone();
        let reader = input.reader.clone();
        let groups = blocking(move || group_by_partition(&rewriter, &input))
            .await
            .map_err(|error| reader.explain(error))?;
        for (partition, rows) in groups {
            let rows_by_input = rows_by_partition.entry(partition).or_default();
            *rows_by_input.entry(number).or_default() |= rows;
        }
    }

    Ok(rows_by_partition
        .into_iter()
        .map(|(partition, rows)| Pass::of_rows(Some(partition), rows))
        .collect())
}

/// Groups the rows of an input, deleted ones too, by their new partitions. This blocks.
fn group_by_partition(
    rewriter: &ChunkRewriter,
    input: &OpenInput,
) -> Result<Vec<(Partition, RoaringTreemap)>> {
    let mut partitioner = Partitioner::new(rewriter)?;
    let mut rows_by_number: Vec<RoaringTreemap> = Vec::new();
    for batch in input.read(&partitioner.columns, 0)? {
        let batch = batch?;
        let numbers = partitioner.numbers_of(rewriter, &batch.arrays)?;
        rows_by_number.resize_with(partitioner.partitions.len(), RoaringTreemap::new);
        for (row, number) in batch.rows.zip(numbers) {
            rows_by_number[number as usize].insert(row);
        }
    }
    Ok(partitioner
        .partitions
        .into_iter()
        .zip(rows_by_number)
        .collect())
}

/// The id of the field that must be read to compute a partition field, if any must.
fn source_to_read(field: &PartitionField) -> Option<i32> {
    if field.transform() == Transform::Void {
        None
    } else {
        field.source_id()
    }
}

/// A column for each partition field that has a source to read, in the spec's order.
fn source_columns(rewriter: &ChunkRewriter, spec: &PartitionSpec) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for source_id in spec.fields.iter().filter_map(source_to_read) {
        columns.push(Column::leading_to(&rewriter.table, source_id)?);
    }

    // One column is read even if no field needs it, to count the rows by.
    if columns.is_empty()
        && let Some(first) = rewriter.layout.columns.first()
    {
        columns.push(first.clone());
    }
    Ok(columns)
}

/// An array for each partition field, from a batch of the [`source_columns`]. A field that has no
/// source to read gets `nulls`.
fn partition_values(
    spec: &PartitionSpec,
    sources: Vec<ArrayRef>,
    nulls: &ArrayRef,
) -> Result<Vec<ArrayRef>> {
    let mut sources = sources.into_iter();
    let mut values = Vec::new();
    for field in &spec.fields {
        if source_to_read(field).is_some()
            && let Some(source) = sources.next()
        {
            values.push(transform::apply(field.transform(), only_leaf(source)?)?);
        } else {
            values.push(nulls.clone());
        }
    }
    Ok(values)
}

/// For each row, bytes that are equal for the rows of one partition. The `nulls` are part of each
/// key, so that there are keys even if the spec has no field.
fn partition_keys(values: &[ArrayRef], nulls: ArrayRef) -> Result<Rows> {
    let arrays = [values, &[nulls]].concat();
    let fields = arrays
        .iter()
        .map(|array| SortField::new(array.data_type().clone()))
        .collect();
    let converter = RowConverter::new(fields).or_corrupt()?;
    converter.convert_columns(&arrays).or_corrupt()
}

/// The partition of one row, given an array of `values` for each partition field.
fn partition_at(
    table: &TableConfig,
    spec: &PartitionSpec,
    values: &[ArrayRef],
    row: usize,
) -> Result<Partition> {
    let mut partition = Partition {
        spec_id: spec.spec_id,
        values: Vec::with_capacity(values.len()),
    };
    for (field, array) in spec.fields.iter().zip(values) {
        let value = match field.result_type(table) {
            Some(result_type) => value_at(array, row, &result_type)?,
            None => None,
        };
        partition.values.push(value);
    }
    Ok(partition)
}
