//! Finds the optional columns that an output file can store as required.
//!
//! Spark stores a column as required whenever its query can give no null. Such pages have no
//! levels, so they can be copied only into a file that does the same. That file can take no null,
//! so every input must do the same too.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use crate::compaction::model::{Input, Rewrite};
use crate::data::read::FileReader;

const CONCURRENT_FOOTERS: usize = 8;

/// The optional columns that `first` and all later inputs store as required, in the table's types.
///
/// To find out costs a request for each input, so there are none if most inputs are too small to be
/// copied.
pub(super) async fn find(rewriter: &Arc<ChunkRewriter>, first: &OpenInput) -> Vec<usize> {
    let all_columns = 0..rewriter.layout.columns.len();
    let mut columns = stored_as_required(rewriter, &first.reader, all_columns);
    // Row lineage is filled in through Arrow, as is everything if that is the method.
    columns.retain(|&column| first.mergeable_leaves[column].is_some());

    let later_inputs: Vec<Input> = rewriter.chunk.inputs[first.number + 1..]
        .iter()
        .filter(|input| input.rewrite != Rewrite::Never)
        .cloned()
        .collect();
    if are_most_tiny(rewriter, &later_inputs) {
        return Vec::new();
    }

    let candidates = columns.clone();
    let mut footers = stream::iter(later_inputs)
        .map(|input: Input| read_from_footer(rewriter.clone(), input, candidates.clone()))
        .buffered(CONCURRENT_FOOTERS);
    while !columns.is_empty()
        && let Some(required_there) = footers.next().await
    {
        columns.retain(|column| required_there.contains(column));
    }
    columns
}

/// Whether over half of the inputs are too small to be copied, counting the first, which is not.
fn are_most_tiny(rewriter: &ChunkRewriter, later_inputs: &[Input]) -> bool {
    let files = later_inputs.iter().map(|input| &input.entry.file);
    let tiny_files = files.filter(|file| rewriter.layout.is_tiny(file.bytes(), file.rows()));
    tiny_files.count() * 2 > later_inputs.len() + 1
}

/// Fetches only the footer of an input, and gives the candidates that it stores as required.
async fn read_from_footer(
    rewriter: Arc<ChunkRewriter>,
    input: Input,
    candidates: Vec<usize>,
) -> Vec<usize> {
    let file = &input.entry.file;
    if !file.has_format("parquet") {
        return Vec::new();
    }

    let mut opener = rewriter.opener.clone();
    opener.whole_file_bytes = 0;
    let found = opener
        .with(file, move |reader| {
            Ok(stored_as_required(&rewriter, &reader, candidates))
        })
        .await;
    // A fault is reported when the file is opened for its rows.
    found.unwrap_or_default()
}

/// The candidate columns that are optional in the table, and required in this file.
fn stored_as_required(
    rewriter: &ChunkRewriter,
    reader: &FileReader,
    candidates: impl IntoIterator<Item = usize>,
) -> Vec<usize> {
    let layout = &rewriter.layout;
    let mut required = Vec::new();
    for number in candidates {
        let column = &layout.columns[number];
        let leaves = &layout.schema.columns()[layout.leaves[number].clone()];
        if column.field.is_nullable() && reader.stores_as_required(column, leaves) {
            required.push(number);
        }
    }
    required
}
