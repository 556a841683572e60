//! Cuts a file up, so that all of its columns can be decoded within the memory budget.
//!
//! A decoder holds a page of each leaf that it reads, and a table can have thousands of leaves.

use std::ops::Range;

use super::chunk_rewriter::ChunkRewriter;
use crate::data::read::FileReader;
use crate::data::read::parquet::RowGroup;
use crate::runtime::error::Result;

/// Some rows of a file, and the strips of the output columns that can be read of them together.
pub(super) struct Stretch {
    pub rows: Range<u64>,
    /// The row group that holds the rows, unless the file has none.
    pub row_group: Option<RowGroup>,
    /// The numbers of the strips that each reading takes. Together they are all the strips.
    pub strip_groups: Vec<Range<usize>>,
}

impl Stretch {
    /// The stretches that make up these `rows` of a file.
    pub(super) fn all_of(
        rewriter: &ChunkRewriter,
        reader: &FileReader,
        rows: Range<u64>,
    ) -> Result<Vec<Self>> {
        let Some(file) = reader.parquet() else {
            let all_strips = 0..rewriter.layout.strips.len();
            return Ok(vec![Self {
                rows,
                row_group: None,
                strip_groups: vec![all_strips],
            }]);
        };

        let mut stretches = Vec::new();
        for group in &file.row_groups {
            let rows = rows.start.max(group.rows.start)..rows.end.min(group.rows.end);
            if !rows.is_empty() {
                stretches.push(Self {
                    rows,
                    row_group: Some(group.clone()),
                    strip_groups: group_strips(rewriter, reader, group)?,
                });
            }
        }
        Ok(stretches)
    }
}

fn group_strips(
    rewriter: &ChunkRewriter,
    reader: &FileReader,
    row_group: &RowGroup,
) -> Result<Vec<Range<usize>>> {
    let strips = &rewriter.layout.strips;
    let mut groups = Vec::new();
    let mut start = 0;
    let mut memory = 0;
    for (number, strip) in strips.iter().enumerate() {
        let of_strip = reader.page_memory(row_group, strip)?;
        if number > start && memory + of_strip > rewriter.budget.cursor_bytes() {
            groups.push(start..number);
            start = number;
            memory = 0;
        }
        memory += of_strip;
    }
    groups.push(start..strips.len());
    Ok(groups)
}
