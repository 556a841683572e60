//! Tests which column chunks get a dictionary.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, FixedSizeBinaryArray, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use icepress_parquet::{BloomOptions, ChunkCursor, ColumnOptions, FileMerger};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder as Reader};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::WriterProperties;

/// Draws `count` numbers below `choices`, in no order, from a linear congruential generator.
fn random_numbers(count: u64, choices: u64) -> impl Iterator<Item = u64> {
    let step = |state: u64| {
        state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1)
    };
    let mut state = step(1);
    (0..count).map(move |_| {
        state = step(state);
        (state >> 32) % choices
    })
}

/// Numbers that take all their four bytes, however they are compressed.
fn amounts(count: u64) -> ArrayRef {
    let values = random_numbers(count, 50_000).map(|amount| (amount * 0x9e37_79b9) as i32);
    Arc::new(Int32Array::from_iter_values(values))
}

/// Writes `column` in row groups of 650 rows, and merges them into one that is still open.
fn merge(column: ArrayRef, options: &ColumnOptions) -> FileMerger {
    let rows = RecordBatch::try_from_iter([("column", column)]).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(650))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    let footer = writer.finish().unwrap();
    let input = Arc::new(Bytes::copy_from_slice(writer.inner()));

    let schema = footer.file_metadata().schema_descr().root_schema_ptr();
    let mut merger = FileMerger::new(schema, |_| options.clone()).unwrap();
    for group in footer.row_groups() {
        let rows = group.num_rows() as usize;
        let mut cursor = ChunkCursor::new(input.clone(), group.column(0), rows).unwrap();
        merger.columns_mut()[0].append(&mut cursor, rows).unwrap();
    }
    merger
}

/// Merges `column` into a file, requires that its values read back, and opens the file.
fn merge_and_open(column: ArrayRef, options: &ColumnOptions) -> Reader<Bytes> {
    let mut merger = merge(column.clone(), options);
    merger.finish().unwrap();
    let file = Bytes::from(merger.take_output().concat());

    let reader = Reader::try_new(file.clone()).unwrap().build().unwrap();
    let batches: Vec<_> = reader.map(Result::unwrap).collect();
    let rows = concat_batches(&batches[0].schema(), &batches).unwrap();
    assert_eq!(rows.column(0), &column);

    let with_indexes = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    Reader::try_new_with_options(file, with_indexes).unwrap()
}

fn has_dictionary(file: &Reader<Bytes>) -> bool {
    let chunk = file.metadata().row_group(0).column(0);
    let has_indices = chunk
        .encodings()
        .any(|encoding| encoding == Encoding::RLE_DICTIONARY);
    assert_eq!(chunk.dictionary_page_offset().is_some(), has_indices);
    has_indices
}

#[test]
fn the_same_column_gets_a_dictionary_only_in_a_chunk_long_enough_to_repay_it() {
    let short = merge_and_open(amounts(26_000), &ColumnOptions::default());
    assert!(!has_dictionary(&short));

    let long = merge_and_open(amounts(200_000), &ColumnOptions::default());
    assert!(has_dictionary(&long));
}

#[test]
fn values_that_the_codec_stores_in_less_room_get_no_dictionary() {
    let ids = Arc::new(Int64Array::from_iter_values(
        (0..200_000).map(|row| row / 4),
    ));
    let mut uncompressed = ColumnOptions::default();
    uncompressed.compression = Compression::UNCOMPRESSED;

    assert!(has_dictionary(&merge_and_open(ids.clone(), &uncompressed)));
    assert!(!has_dictionary(&merge_and_open(
        ids,
        &ColumnOptions::default()
    )));
}

#[test]
fn a_dictionary_that_fills_before_it_has_paid_is_dropped() {
    let mut options = ColumnOptions::default();
    options.dictionary_bytes = 120_000;
    let file = merge_and_open(amounts(200_000), &options);
    assert!(!has_dictionary(&file));
}

#[test]
fn sparse_unique_values_are_plain_and_all_in_the_bloom_filter() {
    let id_of_row = |row: i64| {
        if row % 10 == 0 {
            Some(row * 7919)
        } else {
            None
        }
    };
    let ids: Int64Array = (0..200_000).map(id_of_row).collect();
    let mut options = ColumnOptions::default();
    options.bloom = Some(BloomOptions::default());

    let file = merge_and_open(Arc::new(ids.clone()), &options);
    assert!(!has_dictionary(&file));
    let filter = file
        .get_row_group_column_bloom_filter(0, 0)
        .unwrap()
        .unwrap();
    assert!(ids.iter().flatten().all(|id| filter.check(&id)));
}

#[test]
fn pages_of_nulls_do_not_cost_later_ones_their_dictionary() {
    let code_of_row = |row: i32| if row >= 70_000 { Some(row % 3) } else { None };
    let codes: Int32Array = (0..100_000).map(code_of_row).collect();
    let file = merge_and_open(Arc::new(codes), &ColumnOptions::default());
    assert!(has_dictionary(&file));
}

#[test]
fn pages_that_are_held_back_count_as_memory_and_are_not_held_for_ever() {
    // A byte is no wider than its index, and 256 of them fill no dictionary.
    let memory = |count| {
        let bytes = random_numbers(count, 256).map(|byte| [byte as u8]);
        let column = FixedSizeBinaryArray::try_from_iter(bytes).unwrap();
        merge(Arc::new(column), &ColumnOptions::default()).memory()
    };
    assert!(memory(400_000) > 3 * 400_000);
    assert!(memory(800_000) < 2 * 800_000);
}

#[test]
fn pages_that_lose_their_dictionary_still_have_the_size_asked_for() {
    let texts = StringArray::from_iter_values((0..15_000).map(|row| format!("{row:0100}")));
    let mut options = ColumnOptions::default();
    options.page_bytes = 8192;
    options.compression = Compression::UNCOMPRESSED;

    let file = merge_and_open(Arc::new(texts), &options);
    assert!(!has_dictionary(&file));
    let pages = file.metadata().offset_index().unwrap()[0][0].page_locations();
    let largest = pages.iter().map(|page| page.compressed_page_size).max();
    assert!(largest.unwrap() < 9000);
}

#[test]
fn the_levels_of_lists_of_nulls_do_not_pile_up_uncompressed() {
    let lists =
        ListArray::from_iter_primitive::<Int32Type, _, _>((0..400_000).map(|_| Some([None; 8])));
    let mut merger = merge(Arc::new(lists), &ColumnOptions::default());
    merger.columns_mut()[0].compress().unwrap();

    // The levels take a byte a row until they are compressed, and the open page has two bits for
    // each null.
    assert!(merger.open_bytes() < 100_000, "{}", merger.open_bytes());
}
