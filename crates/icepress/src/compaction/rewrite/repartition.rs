//! Works out which partition of another spec each row of a chunk belongs to.
//!
//! The rows of each new partition are then written in a pass of their own, so memory does not grow
//! with the number of partitions, but an input is read once for each that it has rows in.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_row::{RowConverter, SortField};
use iceberg::spec::Transform;
use roaring::RoaringTreemap;

use super::chunk_rewriter::{ChunkRewriter, Opened, Pass};
use super::open_input::OpenInput;
use crate::compaction::model::Part;
use crate::data::read::only_leaf;
use crate::runtime::error::{OrCorrupt, Result};
use crate::runtime::task::{Lookahead, blocking};
use crate::spec::arrays::value_at;
use crate::spec::column::Column;
use crate::spec::config::PartitionField;
use crate::spec::partition::Partition;
use crate::spec::transform;

/// The passes of a chunk, in an order that every attempt agrees on.
pub(super) async fn passes(job: &Arc<ChunkRewriter>, part: &mut Part) -> Result<Vec<Pass>> {
    let (everything, owner) = (
        Arc::new(Pass {
            partition: Partition::default(),
            scopes: None,
        }),
        job.clone(),
    );
    let fetch = move |number| {
        (
            owner.fetched_bytes(number),
            Box::pin(owner.clone().open(everything.clone(), number)) as _,
        )
    };
    let mut inputs = Lookahead::new(
        (0..job.chunk.inputs.len()).map(fetch),
        job.budget.lookahead_bytes(),
    );
    let mut scopes = BTreeMap::<Partition, BTreeMap<usize, RoaringTreemap>>::new();
    for number in 0..job.chunk.inputs.len() {
        job.context.check_cancelled()?;
        match inputs.next().await? {
            Some(Opened::ToRewrite(input)) => {
                let (job, reader) = (job.clone(), input.reader.clone());
                for (partition, rows) in blocking(move || assign(&job, &input))
                    .await
                    .map_err(|error| reader.explain(error))?
                {
                    *scopes
                        .entry(partition)
                        .or_default()
                        .entry(number)
                        .or_default() |= rows;
                }
            }
            Some(Opened::LeftOut(kept)) => part.kept.push((number, kept)),
            _ => {}
        }
    }
    Ok(scopes
        .into_iter()
        .map(|(partition, scopes)| Pass {
            partition,
            scopes: Some(scopes),
        })
        .collect())
}

fn assign(job: &ChunkRewriter, input: &OpenInput) -> Result<Vec<(Partition, RoaringTreemap)>> {
    let spec = job.table.spec(job.chunk.output_spec_id)?;
    let source = |field: &PartitionField| {
        field
            .source_id()
            .filter(|_| field.transform() != Transform::Void)
    };
    // One column is read even if no field needs it, to count the rows by.
    let mut columns = spec
        .fields
        .iter()
        .filter_map(source)
        .map(|id| Column::leading_to(&job.table, id))
        .collect::<Result<Vec<_>>>()?;
    if columns.is_empty() {
        columns.extend(job.layout.columns.first().cloned());
    }
    let (mut found, mut numbers) = (
        Vec::<(Partition, RoaringTreemap)>::new(),
        HashMap::<Vec<u8>, usize>::new(),
    );
    for batch in input.read(&columns, 0)? {
        let (rows, arrays) = batch?;
        let mut sources = arrays.into_iter().peekable();
        let nulls: ArrayRef = Arc::new(BooleanArray::new_null(
            sources.peek().map_or(0, |array| array.len()),
        ));
        let mut values = Vec::new();
        for field in &spec.fields {
            values.push(match source(field).and_then(|_| sources.next()) {
                Some(array) => transform::apply(field.transform(), only_leaf(array)?)?,
                None => nulls.clone(),
            });
        }
        let keyed = [values.as_slice(), &[nulls]].concat();
        let converter = RowConverter::new(
            keyed
                .iter()
                .map(|array| SortField::new(array.data_type().clone()))
                .collect(),
        )
        .or_corrupt()?;
        for (row, key) in converter
            .convert_columns(&keyed)
            .or_corrupt()?
            .iter()
            .enumerate()
        {
            let number = match numbers.get(key.data()) {
                Some(&number) => number,
                None => {
                    let value = |(field, array): (&PartitionField, _)| {
                        field
                            .result_type(&job.table)
                            .map_or(Ok(None), |of_type| value_at(array, row, &of_type))
                    };
                    let values = spec
                        .fields
                        .iter()
                        .zip(&values)
                        .map(value)
                        .collect::<Result<_>>()?;
                    found.push((
                        Partition {
                            spec_id: spec.spec_id,
                            values,
                        },
                        RoaringTreemap::new(),
                    ));
                    *numbers
                        .entry(key.data().to_vec())
                        .or_insert(found.len() - 1)
                }
            };
            found[number].1.insert(rows.start + row as u64);
        }
    }
    Ok(found)
}
