//! Single cases: what must not reach the output, and inputs that must be refused.

use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeBinaryArray, Int32Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use icepress_parquet::{ChunkCursor, ColumnOptions, FileMerger, read_footer};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;

use crate::support::{InputFile, Method, footer, merge, read_any, write};

const APPEND: Method = Method::Append {
    runs_per_row_group: 100,
};

/// Writes a file of one column of text, which is nullable only if it has a null.
fn text_file(values: impl Into<StringArray>) -> Bytes {
    let column: ArrayRef = Arc::new(values.into());
    let rows = RecordBatch::try_from_iter([("text", column)]).unwrap();
    write(&rows, WriterProperties::default())
}

fn uncompressed() -> ColumnOptions {
    let mut options = ColumnOptions::default();
    options.compression = Compression::UNCOMPRESSED;
    options
}

/// Merges one file into an uncompressed one, whose only column is a required one of `data_type`.
fn merge_as(data_type: DataType, bytes: Bytes, kept: Vec<bool>, method: Method) -> Result<Bytes> {
    let schema = Schema::new(vec![Field::new("text", data_type, false)]);
    let input = InputFile { bytes, kept };
    let (file, _) = merge(&schema, &[input], &uncompressed(), method)?;
    Ok(file)
}

fn find(file: &[u8], text: &[u8]) -> Option<usize> {
    file.windows(text.len()).position(|bytes| bytes == text)
}

#[test]
fn a_skipped_rows_value_is_nowhere_in_the_output() {
    let mut values = vec!["kept"; 50];
    values.push("top secret");
    let mut kept = vec![true; 50];
    kept.push(false);

    let file = merge_as(DataType::Utf8, text_file(values), kept, APPEND).unwrap();
    assert!(find(&file, b"kept").is_some());
    assert!(find(&file, b"top").is_none());
}

#[test]
fn a_required_column_takes_the_values_of_an_optional_one_and_refuses_its_nulls() {
    let input = text_file(vec![Some("a"), None]);
    let error = merge_as(DataType::Utf8, input.clone(), vec![true; 2], APPEND).unwrap_err();
    assert!(error.to_string().contains("has a null"));

    let output = merge_as(DataType::Utf8, input, vec![true, false], APPEND).unwrap();
    assert_eq!(read_any(&output), read_any(&text_file(vec!["a"])));
}

#[test]
fn an_input_of_another_type_is_refused() {
    let input = text_file(vec!["a"]);
    let error = merge_as(DataType::Binary, input, vec![true], APPEND).unwrap_err();
    assert!(error.to_string().contains("another type"));
}

#[test]
fn a_column_with_more_or_fewer_rows_than_its_row_group_is_an_error() {
    let file = text_file(vec!["a", "b", "c"]);
    let footer = footer(&file);
    let chunk = footer.row_group(0).column(0);

    for rows in [2, 4] {
        let mut cursor = ChunkCursor::new(Arc::new(file.clone()), chunk, rows).unwrap();
        let schema = footer.file_metadata().schema_descr().root_schema_ptr();
        let mut merger = FileMerger::new(schema, |_| uncompressed()).unwrap();
        let outcome = merger.columns_mut()[0].append(&mut cursor, rows);
        assert!(outcome.is_err(), "{rows} rows");
    }
}

#[test]
fn a_page_that_we_wrote_has_a_checksum_that_both_readers_verify() {
    let input = text_file(vec!["some text"]);
    let file = merge_as(DataType::Utf8, input, vec![true], APPEND).unwrap();
    let mut damaged = file.to_vec();
    damaged[find(&file, b"some").unwrap()] ^= 1;
    let damaged = Bytes::from(damaged);

    let builder = ParquetRecordBatchReaderBuilder::try_new(damaged.clone()).unwrap();
    let theirs = builder.build().unwrap().next().unwrap();
    assert!(theirs.unwrap_err().to_string().contains("checksum"));

    for method in [Method::Copy, APPEND] {
        let ours = merge_as(DataType::Utf8, damaged.clone(), vec![true], method);
        assert!(ours.unwrap_err().to_string().contains("checksum"));
    }
}

#[test]
fn a_footer_that_claims_too_much_is_refused_before_anything_is_allocated() {
    // Field 4, a list of two billion row groups.
    let long_list = [0x49, 0xfc, 0xff, 0xff, 0xff, 0xff, 0x07, 0];
    let error = read_footer(&long_list, false).unwrap_err();
    assert!(error.to_string().contains("malformed"), "{error}");

    // Field 2, a schema of 16,384 groups, each the only child of the last.
    let group_with_one_child = [0x48, 1, b'g', 0x15, 2, 0];
    let mut deep_schema = vec![0x29, 0xfc, 0x80, 0x80, 0x01];
    deep_schema.extend(group_with_one_child.repeat(1 << 14));
    deep_schema.push(0);
    let error = read_footer(&deep_schema, false).unwrap_err();
    assert!(error.to_string().contains("depth"), "{error}");
}

#[test]
fn a_bound_that_is_too_long_for_int96_is_passed_over_and_other_bounds_are_read() {
    let fixed: ArrayRef = Arc::new(FixedSizeBinaryArray::from(vec![&[7; 16]]));
    let number: ArrayRef = Arc::new(Int32Array::from(vec![5]));
    let rows = RecordBatch::try_from_iter([("fixed", fixed), ("number", number)]).unwrap();
    let file = write(&rows, WriterProperties::default());
    let (before_trailer, trailer) = file.split_last_chunk::<8>().unwrap();
    let length = u32::from_le_bytes(*trailer.first_chunk().unwrap()) as usize;
    let mut bytes = before_trailer[before_trailer.len() - length..].to_vec();

    // The schema's element starts with the type and its length. Only the type is changed.
    let fixed_of_16_bytes = [0x15, 0x0e, 0x15, 0x20];
    let int96 = 0x06;
    let element = bytes.windows(4).position(|four| four == fixed_of_16_bytes);
    bytes[element.unwrap() + 1] = int96;

    let footer = read_footer(&bytes, true).unwrap();
    let chunks = footer.row_group(0).columns();
    assert_eq!(chunks[0].statistics(), None);
    let lower_bound = chunks[1].statistics().unwrap().min_bytes_opt();
    assert_eq!(lower_bound, Some(&5_i32.to_le_bytes()[..]));
}
