//! What keeps memory low must change no row: bookmarks, shrinking, buffers and scratch chunks.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, ListBuilder};
use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use arrow_select::take::take_record_batch;
use bytes::Bytes;
use icepress_parquet::{ChunkCursor, ColumnOptions, FileMerger, RowBuffer, ScratchChunk};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Encoding;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;

use crate::inputs::{Input, any_input, any_options};
use crate::properties::{config, kept_rows};
use crate::rows::batch;
use crate::support::{InputFile, footer, read_any, write};

/// One leaf of one row group of an input.
struct Chunk<'a> {
    file: &'a InputFile,
    row_group: usize,
    leaf: usize,
    kept: &'a [bool],
}

impl Chunk<'_> {
    fn open(&self) -> ChunkCursor {
        let footer = footer(&self.file.bytes);
        let metadata = footer.row_group(self.row_group).column(self.leaf);
        let cursor = ChunkCursor::new(Arc::new(self.file.bytes.clone()), metadata, self.kept.len());
        cursor.unwrap().keeping(self.kept.into()).unwrap()
    }
}

fn chunks_of(files: &[InputFile], leaf: usize) -> Vec<Chunk<'_>> {
    let mut chunks = Vec::new();
    for file in files {
        let mut later_rows = file.kept.as_slice();
        for (row_group, metadata) in footer(&file.bytes).row_groups().iter().enumerate() {
            let kept = later_rows
                .split_off(..metadata.num_rows() as usize)
                .unwrap();
            chunks.push(Chunk {
                file,
                row_group,
                leaf,
                kept,
            });
        }
    }
    chunks
}

fn start_file(like: &RecordBatch, options: &ColumnOptions) -> FileMerger {
    let schema = ArrowSchemaConverter::new().convert(&like.schema()).unwrap();
    FileMerger::new(schema.root_schema_ptr(), |_| options.clone()).unwrap()
}

fn finish(mut merger: FileMerger) -> RecordBatch {
    merger.finish().unwrap();
    read_any(&merger.take_output().concat().into())
}

/// Merges the inputs `step` rows at a time. After each step the cursor is dropped, and the merger
/// is made to shrink.
fn check_merge_in_steps(files: &[InputFile], options: &ColumnOptions, step: usize, bytes: u64) {
    let expected = kept_rows(files);
    let mut merger = start_file(&expected, options);
    for (leaf, column) in merger.columns_mut().iter_mut().enumerate() {
        for chunk in chunks_of(files, leaf) {
            let mut cursor = chunk.open();
            while cursor.rows_left() > 0 {
                let rows = step.min(cursor.rows_left());
                column.append(&mut cursor, rows).unwrap();
                column.shrink_to(bytes).unwrap();
                assert!(column.working_memory() <= bytes.max(64));
                cursor = chunk.open().resuming(cursor.bookmark()).unwrap();
            }
        }
    }
    assert_eq!(finish(merger).columns(), expected.columns());
}

/// Scatters the inputs' rows into a scratch chunk, and reverses them from there into a file.
fn check_reordering(files: &[InputFile], options: &ColumnOptions, page_bytes: usize) {
    let rows = kept_rows(files);
    let count = rows.num_rows() as u32;
    let mut scattered: Vec<u32> = (0..count).collect();
    scattered.sort_by_key(|row| row.wrapping_mul(0x9e37_79b9));
    let reversed: Vec<u32> = (0..count).rev().collect();

    let schema = ArrowSchemaConverter::new().convert(&rows.schema()).unwrap();
    let mut merger = start_file(&rows, options);
    for (leaf, column) in merger.columns_mut().iter_mut().enumerate() {
        let mut buffer = RowBuffer::new(schema.column(leaf));
        for chunk in chunks_of(files, leaf) {
            let mut cursor = chunk.open();
            let rows = cursor.rows_left();
            buffer.append(&mut cursor, rows).unwrap();
        }

        let (chunk, pages) =
            ScratchChunk::write(&mut buffer, &scattered, page_bytes, options.compression).unwrap();
        let mut cursor = chunk.open(Arc::new(Bytes::from(pages.concat())), schema.column(leaf));
        buffer.clear();
        buffer.append(&mut cursor, count as usize).unwrap();
        column.append_rows(&mut buffer, &reversed).unwrap();
    }

    let order = UInt32Array::from_iter_values(scattered.into_iter().rev());
    let expected = take_record_batch(&rows, &order).unwrap();
    assert_eq!(finish(merger).columns(), expected.columns());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..config() })]

    #[test]
    fn cursors_that_resume_and_mergers_that_shrink_lose_nothing(
        inputs in prop::collection::vec(any_input(), 1..3),
        options in any_options(),
        step in 20..90usize,
        bytes in prop_oneof![Just(0u64), Just(3000)],
    ) {
        let files: Vec<InputFile> = inputs.iter().map(Input::write).collect();
        prop_assume!(files.iter().any(|file| file.kept.contains(&true)));
        check_merge_in_steps(&files, &options, step, bytes);
    }

    #[test]
    fn buffers_and_scratch_chunks_give_rows_in_the_order_asked_for(
        inputs in prop::collection::vec(any_input(), 1..4),
        options in any_options(),
        page_bytes in prop_oneof![Just(64usize), Just(1 << 16)],
    ) {
        let files: Vec<InputFile> = inputs.iter().map(Input::write).collect();
        prop_assume!(files.iter().any(|file| file.kept.contains(&true)));
        check_reordering(&files, &options, page_bytes);
    }
}

#[test]
fn a_buffer_with_too_many_distinct_values_to_share_keeps_them_all() {
    let seeds: Vec<u64> = (0..80_000u64)
        .map(|row| row.wrapping_mul(0x2545_f491_4f6c_dd1d))
        .collect();
    let bytes = write(&batch(&seeds), WriterProperties::default());
    let kept = vec![true; seeds.len()];
    check_reordering(
        &[InputFile { bytes, kept }],
        &ColumnOptions::default(),
        1 << 16,
    );
}

#[test]
fn a_page_of_very_many_levels_is_decoded_a_stretch_at_a_time() {
    let mut lists = ListBuilder::new(Int64Builder::new());
    for row in 0..300 {
        let items = (0..row * 13 % 5000).map(|item| (item % 11 != 0).then_some(item / 100 + row));
        lists.append_value(items);
    }
    let rows =
        RecordBatch::try_from_iter([("list", Arc::new(lists.finish()) as ArrayRef)]).unwrap();
    let kept: Vec<bool> = (0..300).map(|row| row % 5 != 1).collect();

    let one_page = || WriterProperties::builder().set_data_page_size_limit(usize::MAX);
    let without_dictionary = || one_page().set_dictionary_enabled(false);
    let mut files = Vec::new();
    for properties in [
        one_page(),
        without_dictionary(),
        without_dictionary().set_encoding(Encoding::DELTA_BINARY_PACKED),
    ] {
        let bytes = write(&rows, properties.build());
        files.push(InputFile {
            bytes,
            kept: kept.clone(),
        });
    }

    let mut cursor = chunks_of(&files, 0)[0].open();
    cursor.measure(1).unwrap();
    assert!(cursor.memory() < 1 << 20, "{}", cursor.memory());

    check_merge_in_steps(&files, &ColumnOptions::default(), 70, 1 << 20);
    check_reordering(&files, &ColumnOptions::default(), 1 << 16);
}

#[test]
fn a_small_page_of_long_values_that_share_their_prefixes_is_decoded_a_few_at_a_time() {
    let text = |row: usize| (!row.is_multiple_of(9)).then(|| format!("{}{row}", "-".repeat(5000)));
    let texts: ArrayRef = Arc::new(StringArray::from_iter((0..3000).map(text)));
    let rows = RecordBatch::try_from_iter([("text", texts)]).unwrap();
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::DELTA_BYTE_ARRAY);
    let files = [InputFile {
        bytes: write(&rows, properties.build()),
        kept: (0..3000).map(|row| row % 500 != 1).collect(),
    }];

    let mut cursor = chunks_of(&files, 0)[0].open();
    cursor.measure(1).unwrap();
    assert!(cursor.memory() < 3 << 20, "{}", cursor.memory());

    check_merge_in_steps(&files, &ColumnOptions::default(), 700, 1 << 20);
}
