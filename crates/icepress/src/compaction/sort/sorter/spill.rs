//! Makes a run of rows that were sorted in memory.
//!
//! Keys are kept as Arrow streams, and each leaf as Parquet pages. Both have checksums. A leaf
//! is cut into *stripes*, since its pages are held until one ends.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use bytes::Bytes;
use icepress_parquet::{RowBuffer, ScratchChunk};
use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use parquet::basic::Compression;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::in_memory::{SortedInMemory, used_memory_of};
use super::run::{KeyBlock, Run, RunColumn};
use super::scratch::{Piece, Scratch, disk_error};
use crate::data::read::ResumableCursor;
use crate::data::write::Leaves;
use crate::runtime::allowance::Allowance;
use crate::runtime::error::{Error, Result};
use crate::runtime::task::for_each_largest_first;

/// The size of a block of keys, of which the merge holds one for each run.
const KEY_BLOCK_BYTES: usize = 192 << 10;
/// What a block holds for each row, beside its key.
const KEY_BLOCK_BYTES_PER_ROW: usize = 3 * size_of::<u32>();

/// How a run is kept.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The decoded size of a stripe, over all leaves.
    pub stripe_bytes: u64,
    pub page_bytes: usize,
    pub codec: Compression,
}

/// One column of a spilled run.
struct SpilledColumn(Vec<SpilledLeaf>);

struct SpilledLeaf {
    column: ColumnDescPtr,
    /// The stripes that have rows left.
    stripes: VecDeque<Stripe>,
    /// The place in the first of them.
    cursor: ResumableCursor,
}

struct Stripe {
    chunk: ScratchChunk,
    pages: Arc<Piece>,
    rows_left: usize,
}

/// Writes sorted rows to scratch space.
pub(super) fn write(sorted: &mut SortedInMemory, format: Format, scratch: &Scratch) -> Result<Run> {
    let stripes = cut_into_stripes(sorted, format.stripe_bytes);
    let mut buffers = mem::take(&mut sorted.rows.columns);

    let mut columns: Vec<Vec<SpilledLeaf>> = buffers.iter().map(|_| Vec::new()).collect();
    let write_column = |(buffers, column): (&mut Vec<RowBuffer>, &mut Vec<SpilledLeaf>)| {
        let leaves = buffers
            .par_iter_mut()
            .map(|buffer| write_leaf(buffer, &stripes, &sorted.order, format, scratch));
        *column = leaves.collect::<Result<_>>()?;
        Ok(())
    };
    let write_columns = || {
        let pairs = buffers.iter_mut().zip(&mut columns);
        for_each_largest_first(pairs, |(buffers, _)| used_memory_of(buffers), write_column)
    };
    let (key_blocks, columns_outcome) = rayon::join(|| write_keys(sorted, scratch), write_columns);
    sorted.rows.columns = buffers;
    columns_outcome?;

    let keys = key_blocks?.into_iter().map(|piece| read_key_block(&piece));
    let as_run_column = |leaves| Box::new(SpilledColumn(leaves)) as Box<dyn RunColumn>;
    Ok(Run {
        keys: Box::new(keys.map(|block| block.map_err(disk_error))),
        columns: columns.into_iter().map(as_run_column).collect(),
    })
}

/// The part of the order that each stripe holds.
fn cut_into_stripes(sorted: &SortedInMemory, stripe_bytes: u64) -> Vec<Range<usize>> {
    let mut stripes = Vec::new();
    let mut start = 0;
    while start < sorted.order.len() {
        let end = start + sorted.count_within(start, usize::MAX, stripe_bytes);
        stripes.push(start..end);
        start = end;
    }
    stripes
}

fn write_leaf(
    buffer: &mut RowBuffer,
    stripes: &[Range<usize>],
    order: &[u32],
    format: Format,
    scratch: &Scratch,
) -> Result<SpilledLeaf> {
    let mut written = VecDeque::with_capacity(stripes.len());
    for stripe in stripes {
        let rows = &order[stripe.clone()];
        let (chunk, pages) = ScratchChunk::write(buffer, rows, format.page_bytes, format.codec)
            .map_err(Error::other)?;
        written.push_back(Stripe {
            chunk,
            pages: Arc::new(scratch.put(&pages)?),
            rows_left: rows.len(),
        });
    }
    Ok(SpilledLeaf {
        column: buffer.column().clone(),
        stripes: written,
        cursor: ResumableCursor::AtStart,
    })
}

fn write_keys(sorted: &SortedInMemory, scratch: &Scratch) -> Result<Vec<Piece>> {
    let block_rows = KEY_BLOCK_BYTES / (sorted.rows.keys.longest + KEY_BLOCK_BYTES_PER_ROW);
    let block_rows = block_rows.max(1);
    let rows = sorted.order.len();
    let write_block = |start: usize| {
        let block = sorted.key_block(start..rows.min(start + block_rows));
        let content = encode_key_block(block).map_err(Error::other)?;
        scratch.put(&[content])
    };
    let starts = (0..rows).into_par_iter().step_by(block_rows);
    starts.map(write_block).collect()
}

fn encode_key_block(block: KeyBlock) -> Result<Bytes, ArrowError> {
    let batch = RecordBatch::try_from_iter([
        ("keys", Arc::new(block.keys) as ArrayRef),
        ("ordinals", Arc::new(block.ordinals)),
        ("sizes", Arc::new(block.sizes)),
    ])?;

    let frame = FrameInfo::new().block_checksums(true);
    let encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    let mut writer = StreamWriter::try_new(encoder, batch.schema_ref())?;
    writer.write(&batch)?;
    let content = writer.into_inner()?.finish();
    Ok(content.map_err(std::io::Error::from)?.into())
}

fn read_key_block(piece: &Piece) -> Result<KeyBlock, ArrowError> {
    let decoder = FrameDecoder::new(piece.get_read(0)?);
    let Some(batch) = StreamReader::try_new(decoder, None)?.next().transpose()? else {
        return Err(ArrowError::IpcError("a block of keys is empty".to_owned()));
    };
    Ok(KeyBlock {
        keys: batch.column(0).as_binary().clone(),
        ordinals: batch.column(1).as_primitive().clone(),
        sizes: batch.column(2).as_primitive().clone(),
    })
}

impl RunColumn for SpilledColumn {
    fn append_to(
        &mut self,
        leaves: &mut dyn Leaves,
        rows: usize,
        memory: &Allowance,
    ) -> Result<()> {
        for (number, leaf) in self.0.iter_mut().enumerate() {
            leaf.append_to(leaves, number, rows, memory)?;
        }
        Ok(())
    }
}

impl SpilledLeaf {
    /// Appends the next `rows` rows to the one of `leaves` that has this `number`.
    fn append_to(
        &mut self,
        leaves: &mut dyn Leaves,
        number: usize,
        mut rows: usize,
        memory: &Allowance,
    ) -> Result<()> {
        while rows > 0 {
            let Some(stripe) = self.stripes.front_mut() else {
                return Err(Error::other("a run of the sort has more keys than rows"));
            };
            let taken = rows.min(stripe.rows_left);
            let open = || Ok(stripe.chunk.open(stripe.pages.clone(), self.column.clone()));
            self.cursor
                .read(memory, 0, open, |cursor| {
                    leaves.append(number, cursor, taken)
                })
                .map_err(disk_error)?;

            rows -= taken;
            stripe.rows_left -= taken;
            if stripe.rows_left == 0 {
                self.stripes.pop_front();
                self.cursor = ResumableCursor::AtStart;
            }
        }
        Ok(())
    }
}
