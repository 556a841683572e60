//! Samples the key columns of a chunk, for the ranks of a z-order.

use std::sync::Arc;

use arrow_array::UInt32Array;

use super::chunk_rewriter::ChunkRewriter;
use crate::compaction::model::order::Order;
use crate::compaction::sort::Sample;
use crate::data::read::{FileReader, Opener};
use crate::runtime::error::{OrCorrupt, Result};
use crate::runtime::task::Lookahead;

/// Of more inputs than this, only some are read.
const MAX_FILES: u64 = 512;
/// Only key columns are read, so a file is fetched whole only if it is small.
const WHOLE_FILE_BYTES: u64 = 8 << 20;

pub(super) async fn take(
    job: &Arc<ChunkRewriter>,
    order: &Order,
    first_input: usize,
) -> Result<Sample> {
    let inputs = job.chunk.inputs.get(first_input..).unwrap_or_default();
    let total: u64 = inputs.iter().map(|input| input.entry.file.rows()).sum();
    let opener = Opener {
        whole_file_bytes: job.opener.whole_file_bytes.min(WHOLE_FILE_BYTES),
        ..job.opener.clone()
    };
    // With fewer rows than are wanted, each need only be taken a few times.
    let sample_rows = Sample::WANTED_ROWS.min(total.saturating_mul(4));
    // Evenly spaced marks fall among all the rows, and each file is sampled for those that fall in it.
    let (mut rows_before, mut reads) = (0, Vec::new());
    for file in inputs.iter().map(|input| &input.entry.file) {
        let marks_before = |rows: u64| {
            (u128::from(rows) * u128::from(MAX_FILES) / u128::from(total.max(1))) as u64
        };
        let marks = marks_before(rows_before + file.rows()) - marks_before(rows_before);
        rows_before += file.rows();
        if marks == 0 {
            continue;
        }
        let (wanted, rows) = ((marks * sample_rows).div_ceil(MAX_FILES), file.rows());
        let (job, order, opener, file) = (job.clone(), order.clone(), opener.clone(), file.clone());
        let bytes = file.bytes().min(opener.whole_file_bytes);
        let read = async move {
            match opener
                .with(&file, move |reader| {
                    sample_file(&job, &order, &reader, wanted, rows)
                })
                .await
            {
                // The file is reported when it is opened for its rows.
                Err(error) if error.bad_file().is_some() => Ok(None),
                sample => sample.map(Some),
            }
        };
        reads.push((bytes, Box::pin(read) as _));
    }
    let (mut reads, mut sample) = (
        Lookahead::<Option<Sample>>::new(reads.into_iter(), job.budget.lookahead_bytes()),
        Sample::new(order),
    );
    while let Some(more) = reads.next().await? {
        job.context.check_cancelled()?;
        more.into_iter().for_each(|more| sample.join(more));
    }
    Ok(sample)
}

fn sample_file(
    job: &ChunkRewriter,
    order: &Order,
    reader: &Arc<FileReader>,
    wanted: u64,
    rows: u64,
) -> Result<Sample> {
    // One row from each equal stretch. A fixed step could fall in with a pattern in the data.
    let place = |number: u64| {
        let scatter = twox_hash::XxHash64::oneshot(rows, &number.to_le_bytes()) % rows;
        ((u128::from(number) * u128::from(rows) + u128::from(scatter)) / u128::from(wanted)) as u64
    };
    let (mut places, mut first) = ((0..wanted).map(place).peekable(), 0);
    let (columns, mut sample) = (order.columns(&job.table)?, Sample::new(order));
    for arrays in reader.read(&columns)? {
        let arrays = arrays?;
        let end = first + arrays[0].len() as u64;
        let here = std::iter::from_fn(|| places.next_if(|&place| place < end));
        let here = UInt32Array::from_iter_values(here.map(|place| (place - first) as u32));
        sample.add(
            order,
            &columns,
            &arrow_select::take::take_arrays(&arrays, &here, None).or_corrupt()?,
        )?;
        first = end;
    }
    Ok(sample)
}
