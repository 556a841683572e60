//! Opens an input: checks it against its manifest entry, and works out which rows a pass writes.

use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::chunk_rewriter::ChunkRewriter;
use super::open_input::OpenInput;
use super::pass::Pass;
use super::row_lineage::is_lineage_field;
use super::stretch::Stretch;
use crate::compaction::model::{Input, Kept, Purpose, Rewrite};
use crate::data::read::parquet::RowGroup;
use crate::data::read::{FileReader, Opener};
use crate::options::Method;
use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{self, MAX_FILE_ROWS};
use crate::runtime::task::Fetch;

/// About the memory that a leaf column takes in a parsed footer. A tiny file of a wide table takes
/// more that way than stored.
const PARSED_LEAF_BYTES: u64 = 1 << 10;

/// The largest file that is fetched whole although most of it may never be read.
const MAX_PARTLY_READ_FILE_BYTES: u64 = 16 << 20;

/// What opening an input has shown.
pub(super) enum Opened {
    ToRewrite(Arc<OpenInput>),
    /// The input needs no rewriting.
    ToKeep,
    /// The input is unfit or damaged.
    LeftOut(Kept),
}

/// The piece of an input that belongs to the chunk. A large file may be split between chunks.
struct ChunkRows {
    rows: Range<u64>,
    /// The row groups that hold those rows. Only Parquet has any.
    row_groups: Vec<RowGroup>,
}

/// The opening of an input, as work that can be run ahead of its use.
pub(super) fn fetch(
    rewriter: &Arc<ChunkRewriter>,
    pass: &Arc<Pass>,
    number: usize,
) -> Fetch<Opened> {
    let bytes = memory_until_used(rewriter, number);
    let opening = open(rewriter.clone(), pass.clone(), number);
    (bytes, Box::pin(opening))
}

/// Opens the input with this number. A fault of the file's own is no error, but leaves it out.
pub(super) async fn open(
    rewriter: Arc<ChunkRewriter>,
    pass: Arc<Pass>,
    number: usize,
) -> Result<Opened> {
    let input = &rewriter.chunk.inputs[number];
    if let Some(kept) = rewriter.left_out.get(&number) {
        return Ok(Opened::LeftOut(kept.clone()));
    }
    if input.rewrite == Rewrite::Never {
        return Ok(Opened::ToKeep);
    }

    let opener = opener_for(&rewriter, number);
    let examine_file = {
        let rewriter = rewriter.clone();
        move |reader| examine(&rewriter, &pass, number, reader)
    };
    match opener.with(&input.entry.file, examine_file).await {
        Ok(opened) => Ok(opened),
        Err(error) => match Kept::because_of(&error) {
            Some(kept) => Ok(Opened::LeftOut(kept)),
            None => Err(error),
        },
    }
}

/// The memory that an input takes between being opened and being used.
fn memory_until_used(rewriter: &ChunkRewriter, number: usize) -> u64 {
    let input = &rewriter.chunk.inputs[number];
    if input.rewrite == Rewrite::Never {
        return 0;
    }

    let fetched_bytes = input.entry.file.bytes().min(rewriter.budget.fetch_bytes());
    let footer_bytes = rewriter.layout.schema.num_columns() as u64 * PARSED_LEAF_BYTES;
    fetched_bytes + footer_bytes
}

/// An opener that holds no more of an input than suits the way in which it will be read.
fn opener_for(rewriter: &ChunkRewriter, number: usize) -> Opener {
    let input = &rewriter.chunk.inputs[number];
    let mut opener = rewriter.opener.clone();

    let may_be_partly_read = input.rewrite == Rewrite::IfMatched || input.byte_range.is_some();
    if may_be_partly_read {
        opener.whole_file_bytes = opener.whole_file_bytes.min(MAX_PARTLY_READ_FILE_BYTES);
    }
    // Presorted inputs are all open at once, so they share the memory of one fetch.
    if rewriter.is_presorted(number) {
        opener.whole_file_bytes /= rewriter.presorted_input_count() as u64;
    }
    opener
}

/// Checks an open file, and applies the chunk's deletes to it. This blocks.
fn examine(
    rewriter: &Arc<ChunkRewriter>,
    pass: &Pass,
    number: usize,
    reader: Arc<FileReader>,
) -> Result<Opened> {
    let input = &rewriter.chunk.inputs[number];
    let ChunkRows { rows, row_groups } = rows_in_chunk(input, &reader)?;
    check_stores_a_table_column(rewriter, &reader)?;
    let mut mergeable_leaves = find_mergeable_leaves(rewriter, &reader)?;

    // A match counts even on a row that is already deleted: a rewrite that another engine planned
    // before that delete would still hold the row.
    let deletes = &rewriter.deletes;
    let matched = deletes.equality.matches(number, &input.entry, &reader)?;
    if input.rewrite == Rewrite::IfMatched && matched.is_empty() {
        return Ok(Opened::ToKeep);
    }

    let mut in_chunk = RoaringTreemap::new();
    in_chunk.insert_range(rows.clone());
    let in_pass = pass.rows_of(number).unwrap_or(&in_chunk);
    let mut expired = RoaringTreemap::new();
    if let Some(Purpose::ExpireRows(cutoff)) = &rewriter.settings.purpose {
        expired = cutoff.old_rows(&rewriter.table, &reader)? & in_pass;
    }
    let mut deleted = matched | &deletes.positions[number] | &expired;
    if rewriter.settings.leaves_no_trace && !deleted.is_empty() {
        mergeable_leaves.fill(None);
    }
    deleted &= in_pass;
    let dropped = (&in_chunk - in_pass) | &deleted;

    let input = Arc::new(OpenInput {
        number,
        reader,
        rows,
        row_groups,
        mergeable_leaves,
        dropped,
        deleted,
        expired,
    });
    if rewriter.checks_inputs_before_use {
        for stretch in Stretch::all_of(rewriter, &input.reader, input.rows.clone())? {
            for strips in stretch.strip_groups {
                let columns = &rewriter.layout.strips[strips];
                for batch in input.live_rows(rewriter, columns, stretch.rows.clone())? {
                    batch?;
                }
            }
        }
    }
    Ok(Opened::ToRewrite(input))
}

/// Checks an open file whose rows are only to be matched against equality deletes.
pub(super) fn check_for_matching(
    rewriter: &ChunkRewriter,
    number: usize,
    reader: &FileReader,
) -> Result<()> {
    rows_in_chunk(&rewriter.chunk.inputs[number], reader)?;
    check_stores_a_table_column(rewriter, reader)
}

/// Finds the rows of an input that belong to the chunk, and checks the file's row count.
fn rows_in_chunk(input: &Input, reader: &FileReader) -> Result<ChunkRows> {
    let manifest_rows = input.entry.file.rows();
    limits::check("the file's row count", manifest_rows, MAX_FILE_ROWS)?;
    let Some(file) = reader.parquet() else {
        return Ok(ChunkRows {
            rows: 0..manifest_rows,
            row_groups: Vec::new(),
        });
    };
    if file.rows() != manifest_rows {
        return Err(Error::corrupt(format!(
            "the file has {} rows, and its manifest says {manifest_rows}",
            file.rows()
        )));
    }

    let is_in_chunk = |group: &&RowGroup| match &input.byte_range {
        Some(range) => range.contains(&group.bytes.start),
        None => true,
    };
    let row_groups: Vec<RowGroup> = file
        .row_groups
        .iter()
        .filter(is_in_chunk)
        .cloned()
        .collect();
    let rows = match (row_groups.first(), row_groups.last()) {
        (Some(first), Some(last)) => first.rows.start..last.rows.end,
        _ => 0..0,
    };

    let rows_in_groups: u64 = row_groups
        .iter()
        .map(|group| group.rows.end - group.rows.start)
        .sum();
    if rows_in_groups != rows.end - rows.start {
        return Err(Error::unsupported(
            "the file's row groups are not stored in their order, so it cannot be split",
        ));
    }
    Ok(ChunkRows { rows, row_groups })
}

fn check_stores_a_table_column(rewriter: &ChunkRewriter, reader: &FileReader) -> Result<()> {
    for column in &rewriter.layout.columns {
        if let Some(id) = column.id
            && !is_lineage_field(id)
            && reader.stores_field(id)
        {
            return Ok(());
        }
    }
    Err(Error::unsupported(
        "none of the file's columns is one of the table's, so it would be rewritten as nulls",
    ))
}

/// For each output column, the stored leaves to merge, or `None` if it goes through Arrow.
fn find_mergeable_leaves(
    rewriter: &ChunkRewriter,
    reader: &Arc<FileReader>,
) -> Result<Vec<Option<Vec<usize>>>> {
    let layout = &rewriter.layout;
    let mut mergeable = Vec::with_capacity(layout.columns.len());
    for (column, leaves) in layout.columns.iter().zip(&layout.leaves) {
        // This also fails if the column cannot be converted, so it is asked whatever the method.
        let stored = reader.mergeable_leaves(column, &layout.schema.columns()[leaves.clone()])?;

        // The nulls of a row lineage column must be filled in, which takes Arrow.
        let is_lineage = column.id.is_some_and(is_lineage_field);
        if is_lineage || rewriter.settings.method == Method::Arrow {
            mergeable.push(None);
        } else {
            mergeable.push(stored);
        }
    }
    Ok(mergeable)
}
