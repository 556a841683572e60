//! Optional columns that a file stores as required.
//!
//! Spark stores a column as required whenever its query can give no null. Such pages have no levels, so they can
//! be copied only into a file that does the same. That file can take no null, so every input must do the same too.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use crate::compaction::model::{Input, Rewrite};
use crate::data::read::FileReader;

const CONCURRENT_FOOTERS: usize = 8;

/// The optional columns that `first` and all later inputs store as required, in the table's types. To find out
/// costs a request for each input, so there are none if most inputs are too small to be copied.
pub(super) async fn columns_from(job: &Arc<ChunkRewriter>, first: &OpenInput) -> Vec<usize> {
    let mut columns = among(job, &first.reader, 0..job.layout.columns.len());
    // Row lineage is filled in through Arrow, as is everything if that is the method.
    columns.retain(|&at| first.mergeable[at].is_some());
    let later: Vec<Input> = job.chunk.inputs[first.number + 1..]
        .iter()
        .filter(|input| input.rewrite != Rewrite::Never)
        .cloned()
        .collect();
    let tiny = later.iter().filter(|input| {
        job.layout
            .is_tiny(input.entry.file.bytes(), input.entry.file.rows())
    });
    if tiny.count() * 2 > later.len() + 1 {
        return Vec::new();
    }

    let candidates = columns.clone();
    let survey = |input: Input| {
        let (job, mut opener, candidates) = (job.clone(), job.opener.clone(), candidates.clone());
        opener.whole_file_bytes = 0;
        async move {
            if !input.entry.file.has_format("parquet") {
                return Vec::new();
            }
            // A fault is reported when the file is opened for its rows.
            opener
                .with(&input.entry.file, move |reader| {
                    Ok(among(&job, &reader, candidates))
                })
                .await
                .unwrap_or_default()
        }
    };
    let mut surveys = stream::iter(later).map(survey).buffered(CONCURRENT_FOOTERS);
    while !columns.is_empty()
        && let Some(found) = surveys.next().await
    {
        columns.retain(|at| found.contains(at));
    }
    columns
}

fn among(
    job: &ChunkRewriter,
    reader: &FileReader,
    columns: impl IntoIterator<Item = usize>,
) -> Vec<usize> {
    let is_required = |&at: &usize| {
        let (column, leaves) = (&job.layout.columns[at], job.layout.leaves[at].clone());
        column.field.is_nullable()
            && reader.stores_as_required(column, &job.layout.schema.columns()[leaves])
    };
    columns.into_iter().filter(is_required).collect()
}
