//! Finds the optional columns that an output file can store as required.
//!
//! Spark stores a column as required whenever its query can give no null. Such pages have no
//! levels, so they can be copied or spliced only into a file that does the same. That file can take
//! no null, so no input may have one.

use std::sync::Arc;

use futures::{StreamExt, stream};
use icepress_parquet::MIN_SPLICED_PAGE_BYTES;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use super::segment::{Segment, SegmentData};
use crate::compaction::model::{Input, Rewrite};
use crate::data::read::FileReader;

const CONCURRENT_FOOTERS: usize = 8;

/// The optional columns that `first` and all later inputs store as required, in the table's types.
///
/// To find out costs a request for each input, so there are none if most inputs are too small to be
/// copied.
pub(super) async fn for_copying(rewriter: &Arc<ChunkRewriter>, first: &OpenInput) -> Vec<usize> {
    let mut columns = merged_as_required(rewriter, first);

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

/// The optional columns that the input of `first` stores as required, and in which the manifests
/// show that no input has a null. Gives `None` if none of them has pages that are worth splicing.
pub(super) fn for_splicing(rewriter: &ChunkRewriter, first: &Segment) -> Option<Vec<usize>> {
    let input = &first.input;
    let SegmentData::RowGroup(group, _) = &first.data else {
        return None;
    };
    let row_group = input.reader.parquet()?.group(group);
    let is_worth_splicing = |&column: &usize| {
        let mut leaves = input.mergeable_leaves[column].iter().flatten();
        leaves.any(|&leaf| {
            let chunk = row_group.column(leaf);
            chunk.uncompressed_size() >= MIN_SPLICED_PAGE_BYTES as i64
                && rewriter.layout.has_codec(chunk.compression())
        })
    };

    let mut columns = merged_as_required(rewriter, input);
    columns.retain(|&column| has_no_nulls(rewriter, column));
    columns.iter().any(is_worth_splicing).then_some(columns)
}

/// Whether a segment's own footer shows that it can go into a file that requires these columns.
pub(super) fn admit(rewriter: &ChunkRewriter, columns: &[usize], segment: &Segment) -> bool {
    let SegmentData::RowGroup(group, _) = &segment.data else {
        return columns.is_empty();
    };
    let reader = &segment.input.reader;
    let mut columns = columns.iter().map(|&it| &rewriter.layout.columns[it]);
    columns.all(|column| reader.shows_no_nulls(group, column))
}

/// Whether the manifests say of each input that may be rewritten that it is Parquet, and has no
/// null in a column.
fn has_no_nulls(rewriter: &ChunkRewriter, column: usize) -> bool {
    let Some(id) = rewriter.layout.columns[column].id else {
        return false;
    };
    let inputs = rewriter.chunk.inputs.iter();
    inputs
        .filter(|input| input.rewrite != Rewrite::Never)
        .map(|input| &input.entry.file)
        .all(|file| file.has_format("parquet") && file.null_free.contains(id))
}

/// The optional columns that an input stores as required, in pages that are merged.
fn merged_as_required(rewriter: &ChunkRewriter, input: &OpenInput) -> Vec<usize> {
    // Row lineage is filled in through Arrow, as is everything if that is the method.
    let all_columns = 0..rewriter.layout.columns.len();
    let merged = all_columns.filter(|&column| input.mergeable_leaves[column].is_some());
    stored_as_required(rewriter, &input.reader, merged)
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
