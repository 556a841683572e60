//! Samples the key columns of a chunk, for the ranks of a z-order.

use std::iter;
use std::sync::Arc;

use arrow_array::UInt32Array;
use arrow_select::take::take_arrays;
use twox_hash::XxHash64;

use super::chunk_rewriter::ChunkRewriter;
use crate::compaction::model::order::Order;
use crate::compaction::sort::Sample;
use crate::data::read::FileReader;
use crate::runtime::error::{OrCorrupt, Result};
use crate::runtime::task::{Fetch, Lookahead};
use crate::spec::manifest::DataFile;

/// So many evenly spaced marks are laid over all the rows, and each file is sampled for those that
/// fall in it. So no more files than this are read.
const MARKS: u64 = 512;

/// Only key columns are read, so a file is fetched whole only if it is this small.
const WHOLE_FILE_BYTES: u64 = 8 << 20;

/// With fewer rows than a sample should have, each need only be taken this many times.
const MAX_TIMES_A_ROW_IS_TAKEN: u64 = 4;

/// How many rows are to be sampled from a file, and how many it has.
#[derive(Clone, Copy)]
struct Quota {
    wanted_rows: u64,
    file_rows: u64,
}

/// Samples the inputs from the number `first_input` on, each in proportion to its rows.
pub(super) async fn take(
    rewriter: &Arc<ChunkRewriter>,
    order: &Order,
    first_input: usize,
) -> Result<Sample> {
    let fetches = plan_fetches(rewriter, order, first_input);
    let mut file_samples = Lookahead::new(fetches.into_iter(), rewriter.budget.lookahead_bytes());

    let mut sample = Sample::new(order);
    while let Some(file_sample) = file_samples.next().await? {
        rewriter.context.check_cancelled()?;
        if let Some(file_sample) = file_sample {
            sample.join(file_sample);
        }
    }
    Ok(sample)
}

/// A fetch for each file in which a mark falls.
fn plan_fetches(
    rewriter: &Arc<ChunkRewriter>,
    order: &Order,
    first_input: usize,
) -> Vec<Fetch<Option<Sample>>> {
    let inputs = rewriter.chunk.inputs.get(first_input..).unwrap_or_default();
    let total_rows: u64 = inputs.iter().map(|input| input.entry.file.rows()).sum();
    let sample_rows = Sample::WANTED_ROWS.min(total_rows.saturating_mul(MAX_TIMES_A_ROW_IS_TAKEN));
    let marks_before =
        |row: u64| (u128::from(row) * u128::from(MARKS) / u128::from(total_rows.max(1))) as u64;

    let mut fetches: Vec<Fetch<Option<Sample>>> = Vec::new();
    let mut rows_before = 0;
    for input in inputs {
        let file = &input.entry.file;
        let marks = marks_before(rows_before + file.rows()) - marks_before(rows_before);
        rows_before += file.rows();
        if marks == 0 {
            continue;
        }

        let quota = Quota {
            wanted_rows: (marks * sample_rows).div_ceil(MARKS),
            file_rows: file.rows(),
        };
        let bytes = file.bytes().min(whole_file_bytes(rewriter));
        let sampling = open_and_sample(rewriter.clone(), order.clone(), file.clone(), quota);
        fetches.push((bytes, Box::pin(sampling)));
    }
    fetches
}

fn whole_file_bytes(rewriter: &ChunkRewriter) -> u64 {
    rewriter.opener.whole_file_bytes.min(WHOLE_FILE_BYTES)
}

/// Samples one file. A bad file gives no sample, and is reported when it is opened for its rows.
async fn open_and_sample(
    rewriter: Arc<ChunkRewriter>,
    order: Order,
    file: DataFile,
    quota: Quota,
) -> Result<Option<Sample>> {
    let mut opener = rewriter.opener.clone();
    opener.whole_file_bytes = whole_file_bytes(&rewriter);

    let outcome = opener
        .with(&file, move |reader| {
            sample_file(&rewriter, &order, &reader, quota)
        })
        .await;
    match outcome {
        Ok(sample) => Ok(Some(sample)),
        Err(error) if error.bad_file().is_some() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Reads the key columns of an open file, and samples them. This blocks.
fn sample_file(
    rewriter: &ChunkRewriter,
    order: &Order,
    reader: &Arc<FileReader>,
    quota: Quota,
) -> Result<Sample> {
    let columns = order.columns(&rewriter.table)?;
    let mut positions = (0..quota.wanted_rows)
        .map(|number| quota.position(number))
        .peekable();

    let mut sample = Sample::new(order);
    let mut batch_start = 0;
    for arrays in reader.read(&columns)? {
        let arrays = arrays?;
        let batch_end = batch_start + arrays[0].len() as u64;

        let in_batch = iter::from_fn(|| positions.next_if(|&position| position < batch_end));
        let indices = in_batch.map(|position| (position - batch_start) as u32);
        let indices = UInt32Array::from_iter_values(indices);
        let sampled = take_arrays(&arrays, &indices, None).or_corrupt()?;
        sample.add(order, &columns, &sampled)?;

        batch_start = batch_end;
    }
    Ok(sample)
}

impl Quota {
    /// The position in the file of the sampled row with this number.
    ///
    /// The file is cut into equal stretches, and a hash picks one row of each. A fixed step could
    /// fall in with a pattern in the data.
    fn position(self, number: u64) -> u64 {
        let scatter = XxHash64::oneshot(self.file_rows, &number.to_le_bytes()) % self.file_rows;
        let scaled = u128::from(number) * u128::from(self.file_rows) + u128::from(scatter);
        (scaled / u128::from(self.wanted_rows)) as u64
    }
}
