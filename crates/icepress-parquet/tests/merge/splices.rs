//! Plain pages that go into the output as they are stored, and those that must not.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, ListBuilder};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use bytes::Bytes;
use icepress_parquet::{ChunkCursor, ColumnOptions, FileMerger};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::{InputFile, Method, footer, merge, read_any, write};

const PAGE_ROWS: usize = 10_000;
const ROWS: usize = 3 * PAGE_ROWS;
const ONE_ROW_GROUP: Method = Method::Append {
    runs_per_row_group: usize::MAX,
};

/// Values that no dictionary helps with.
fn scatter(row: usize) -> i64 {
    (row as i64).wrapping_mul(0x2545_f491_4f6c_dd1d) >> 20
}

/// Columns of numbers, of text with nulls, and of lists, for the rows from `first_row` on.
fn rows(first_row: usize) -> RecordBatch {
    let rows = first_row..first_row + ROWS;
    let numbers = Int64Array::from_iter_values(rows.clone().map(scatter));
    let text = |row| (row % 7 != 0).then(|| format!("the text of row {}", scatter(row)));
    let texts = StringArray::from_iter(rows.clone().map(text));
    let mut lists = ListBuilder::new(Int64Builder::new());
    for row in rows {
        lists.append_value((0..row % 4).map(|item| Some(scatter(4 * row + item))));
    }

    RecordBatch::try_from_iter([
        ("number", Arc::new(numbers) as ArrayRef),
        ("text", Arc::new(texts)),
        ("list", Arc::new(lists.finish())),
    ])
    .unwrap()
}

/// Writes plain pages, at a level whose bytes the merger's own would not match.
fn plain_file(rows: &RecordBatch, page_rows: usize, version: WriterVersion) -> Bytes {
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_encoding(Encoding::PLAIN)
        .set_dictionary_enabled(false)
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(7).unwrap()))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(100);
    write(rows, properties.build())
}

fn whole(bytes: Bytes) -> InputFile {
    let kept = vec![true; ROWS];
    InputFile { bytes, kept }
}

/// For each data page of a leaf of `input`, whether `output` has it as it is stored.
fn are_spliced(input: &Bytes, leaf: usize, output: &Bytes) -> Vec<bool> {
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Required);
    let footer = reader.parse_and_finish(input).unwrap();

    let mut found = Vec::new();
    for page in footer.offset_index().unwrap()[0][leaf].page_locations() {
        // The header is written afresh, and is shorter than this.
        let body_start = page.offset as usize + 64;
        let body =
            &input[body_start..(page.offset + i64::from(page.compressed_page_size)) as usize];
        let mut places = output.windows(body.len());
        found.push(places.any(|bytes| bytes[0] == body[0] && bytes == body));
    }
    found
}

fn merged(inputs: &[InputFile], options: &ColumnOptions, method: Method) -> Bytes {
    let mut expected = Vec::new();
    for input in inputs {
        let mask = input.kept.clone().into();
        expected.push(filter_record_batch(&read_any(&input.bytes), &mask).unwrap());
    }
    let schema = expected[0].schema();
    let expected = concat_batches(&schema, &expected).unwrap();

    let (output, _) = merge(&schema, inputs, options, method).unwrap();
    assert_eq!(read_any(&output).columns(), expected.columns());
    output
}

#[test]
fn whole_plain_pages_are_not_compressed_again() {
    let inputs = [
        whole(plain_file(&rows(0), PAGE_ROWS, WriterVersion::PARQUET_1_0)),
        whole(plain_file(
            &rows(ROWS),
            PAGE_ROWS,
            WriterVersion::PARQUET_2_0,
        )),
    ];

    let output = merged(&inputs, &ColumnOptions::default(), ONE_ROW_GROUP);

    for input in &inputs {
        for leaf in 0..3 {
            assert_eq!(
                are_spliced(&input.bytes, leaf, &output),
                [true; 3],
                "{leaf}"
            );
        }
    }
}

#[test]
fn a_page_that_loses_a_row_is_encoded_afresh() {
    let mut input = whole(plain_file(&rows(0), PAGE_ROWS, WriterVersion::PARQUET_1_0));
    input.kept[ROWS / 2] = false;
    let bytes = input.bytes.clone();

    let output = merged(&[input], &ColumnOptions::default(), ONE_ROW_GROUP);

    for leaf in 0..3 {
        assert_eq!(are_spliced(&bytes, leaf, &output), [true, false, true]);
    }
}

#[test]
fn a_page_in_which_a_row_group_ends_is_encoded_afresh() {
    let input = whole(plain_file(&rows(0), PAGE_ROWS, WriterVersion::PARQUET_1_0));
    let bytes = input.bytes.clone();
    // A run has twenty rows on average.
    let runs_per_row_group = 3 * PAGE_ROWS / 40 + 10;

    let output = merged(
        &[input],
        &ColumnOptions::default(),
        Method::Append { runs_per_row_group },
    );

    assert_eq!(footer(&output).num_row_groups(), 2);
    assert_eq!(are_spliced(&bytes, 1, &output), [true, false, true]);
}

#[test]
fn tiny_pages_and_those_of_another_codec_are_encoded_afresh() {
    let mut snappy = ColumnOptions::default();
    snappy.compression = Compression::SNAPPY;

    for (page_rows, version, options) in [
        (1000, WriterVersion::PARQUET_1_0, ColumnOptions::default()),
        (PAGE_ROWS, WriterVersion::PARQUET_1_0, snappy.clone()),
        (PAGE_ROWS, WriterVersion::PARQUET_2_0, snappy),
    ] {
        let bytes = plain_file(&rows(0), page_rows, version);
        let output = merged(&[whole(bytes.clone())], &options, ONE_ROW_GROUP);
        assert!(!are_spliced(&bytes, 1, &output).contains(&true));
    }
}

#[test]
fn halves_of_two_pages_are_not_taken_for_one_whole() {
    let files =
        [0, ROWS].map(|first| plain_file(&rows(first), PAGE_ROWS, WriterVersion::PARQUET_1_0));
    let [mut first, mut second] = files.map(|file| {
        let chunk = footer(&file).row_group(0).column(0).clone();
        ChunkCursor::new(Arc::new(file), &chunk, ROWS).unwrap()
    });
    let numbers = rows(0).project(&[0]).unwrap();
    let schema = ArrowSchemaConverter::new()
        .convert(&numbers.schema())
        .unwrap();
    let mut merger =
        FileMerger::new(schema.root_schema_ptr(), |_| ColumnOptions::default()).unwrap();

    let half = PAGE_ROWS / 2;
    second.measure(half).unwrap();
    merger.columns_mut()[0].append(&mut first, half).unwrap();
    merger.columns_mut()[0].append(&mut second, half).unwrap();
    merger.finish().unwrap();

    let expected = (0..half).chain(ROWS + half..ROWS + PAGE_ROWS).map(scatter);
    let output = read_any(&merger.take_output().concat().into());
    assert_eq!(
        output.column(0).as_ref(),
        &Int64Array::from_iter_values(expected)
    );
}
