//! Makes a run of an input that is in order already. It is not read until the pass is written.

use std::sync::Arc;
use std::vec;

use arrow_array::{Array, UInt32Array};

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use super::segment::{Segment, SegmentData};
use super::segment_column::{SegmentColumn, lost_place};
use super::sort_keys::OrderKeys;
use crate::compaction::sort::sorter::{KeyBlock, Run, RunColumn};
use crate::data::read::parquet::RowGroup;
use crate::data::write::Leaves;
use crate::runtime::allowance::Allowance;
use crate::runtime::error::Result;

/// The rows of a Parquet input that a pass writes, and what it takes to merge them.
pub(super) struct PresortedInput {
    input: Arc<OpenInput>,
    first_row: u64,
    /// The row groups that have rows to write.
    row_groups: Vec<RowGroup>,
    /// The memory that a page of each leaf takes, in the row group where that is most.
    pub page_memory: u64,
    /// The decoded size of the largest column chunk. Nothing says how that is spread over its rows.
    pub largest_chunk_bytes: u64,
    /// The decoded size of a row, in the row group where that is most.
    row_bytes: u64,
}

/// One column of the input.
struct PresortedColumn {
    rewriter: Arc<ChunkRewriter>,
    column: usize,
    later_segments: vec::IntoIter<Arc<Segment>>,
    current: Option<SegmentColumn>,
}

impl PresortedInput {
    /// Judges an input by its footer, from `first_row` on. Gives `None` unless it is Parquet.
    pub(super) fn of(input: &Arc<OpenInput>, first_row: u64) -> Option<Self> {
        let file = input.reader.parquet()?;
        let mut presorted = Self {
            input: input.clone(),
            first_row,
            row_groups: Vec::new(),
            page_memory: 0,
            largest_chunk_bytes: 0,
            row_bytes: 0,
        };

        for group in &input.row_groups {
            let first_wanted_row = first_row.clamp(group.rows.start, group.rows.end);
            if input.kept_within(first_wanted_row..group.rows.end) == 0 {
                continue;
            }
            let sizes = file.sizes_by_footer(group);
            let row_bytes = sizes.decoded_bytes / (group.rows.end - group.rows.start);

            presorted.row_groups.push(group.clone());
            presorted.page_memory = presorted.page_memory.max(sizes.page_memory);
            presorted.largest_chunk_bytes = presorted.largest_chunk_bytes.max(sizes.largest_chunk);
            presorted.row_bytes = presorted.row_bytes.max(row_bytes);
        }
        Some(presorted)
    }

    /// Makes the run. Its rows' ordinals count up from `first_ordinal`. The call blocks.
    pub(super) fn into_run(
        self,
        rewriter: &Arc<ChunkRewriter>,
        order: &OrderKeys,
        first_ordinal: u32,
    ) -> Result<Run> {
        let input = &self.input;
        let mut segments = Vec::new();
        for group in self.row_groups {
            let rows = group.rows.clone();
            let data = SegmentData::RowGroup(group, input.reader.source.clone());
            let segment = Segment::new(rewriter, input.clone(), rows, self.first_row, data);
            segments.push(Arc::new(segment));
        }

        let mut columns: Vec<Box<dyn RunColumn>> = Vec::new();
        for column in 0..rewriter.layout.columns.len() {
            columns.push(Box::new(PresortedColumn {
                rewriter: rewriter.clone(),
                column,
                later_segments: segments.clone().into_iter(),
                current: None,
            }));
        }

        let row_bytes = u32::try_from(self.row_bytes).unwrap_or(u32::MAX);
        let mut next_ordinal = first_ordinal;
        let blocks = order.read(input, self.first_row)?.map(move |keys| {
            let keys = keys?;
            let ordinals = next_ordinal..next_ordinal + keys.len() as u32;
            next_ordinal = ordinals.end;
            Ok(KeyBlock {
                ordinals: UInt32Array::from_iter_values(ordinals),
                sizes: UInt32Array::from_value(row_bytes, keys.len()),
                keys,
            })
        });
        Ok(Run {
            keys: Box::new(blocks),
            columns,
        })
    }
}

impl RunColumn for PresortedColumn {
    fn append_to(
        &mut self,
        leaves: &mut dyn Leaves,
        rows: usize,
        memory: &Allowance,
    ) -> Result<()> {
        let mut rows_wanted = rows as u64;
        while rows_wanted > 0 {
            let mut current = match self.current.take() {
                Some(current) => current,
                None => {
                    let segment = self.later_segments.next().ok_or_else(lost_place)?;
                    SegmentColumn::new(segment, self.column)
                }
            };

            let taken = rows_wanted.min(current.rows_left());
            current.append_to(&self.rewriter, leaves, taken, memory)?;
            rows_wanted -= taken;
            if current.rows_left() > 0 {
                self.current = Some(current);
            }
        }
        Ok(())
    }
}
