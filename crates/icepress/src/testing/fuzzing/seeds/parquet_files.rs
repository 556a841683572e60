//! Small Parquet files of one column, which are the seeds of the `pages` target.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, ListArray, RecordBatch,
    StringArray,
};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Encoding::{
    BYTE_STREAM_SPLIT, DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY, PLAIN, RLE,
    RLE_DICTIONARY,
};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};

const ROWS: i32 = 40;
const PAGE_ROWS: usize = 15;

/// An uncompressed file for each type of column and each of its encodings, and then a file of
/// strings for each codec.
pub(super) fn parquet_files() -> Vec<Vec<u8>> {
    let string_encodings = [
        RLE_DICTIONARY,
        PLAIN,
        DELTA_LENGTH_BYTE_ARRAY,
        DELTA_BYTE_ARRAY,
    ];
    let columns: [(ArrayRef, &[Encoding]); 6] = [
        (ints(), &[RLE_DICTIONARY, DELTA_BINARY_PACKED]),
        (doubles(), &[PLAIN, BYTE_STREAM_SPLIT]),
        (booleans(), &[PLAIN, RLE]),
        (strings(), &string_encodings),
        (decimals(), &[RLE_DICTIONARY, DELTA_BYTE_ARRAY]),
        (lists(), &[RLE_DICTIONARY, DELTA_BINARY_PACKED]),
    ];
    let codecs = [
        Compression::SNAPPY,
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
    ];

    let mut files = Vec::new();
    for (array, encodings) in columns {
        for &encoding in encodings {
            files.push(write(&array, encoding, Compression::UNCOMPRESSED));
        }
    }
    for codec in codecs {
        files.push(write(&strings(), PLAIN, codec));
    }
    files
}

/// Small numbers that repeat, some of them negative. Every sixth is null.
fn numbers() -> impl Iterator<Item = Option<i32>> {
    (0..ROWS).map(|row| (row % 6 != 0).then_some(row * row % 23 - 5))
}

fn ints() -> ArrayRef {
    Arc::new(Int32Array::from_iter(numbers()))
}

fn doubles() -> ArrayRef {
    Arc::new(Float64Array::from_iter_values((0..ROWS).map(f64::from)))
}

fn booleans() -> ArrayRef {
    let values = numbers().map(|number| number.map(|number| number > 3));
    Arc::new(BooleanArray::from_iter(values))
}

fn strings() -> ArrayRef {
    let values = numbers().map(|number| number.map(|number| format!("żó{number}")));
    Arc::new(StringArray::from_iter(values))
}

fn decimals() -> ArrayRef {
    let values = numbers().map(|number| number.map(i128::from));
    Arc::new(Decimal128Array::from_iter(values))
}

/// Lists of up to three items, of which the second is null.
fn lists() -> ArrayRef {
    let item = |index: i32| (index != 1).then_some(i64::from(index));
    let list = |number: i32| (0..number % 4).map(item);
    let values = numbers().map(|number| number.map(list));
    Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(values))
}

fn write(array: &ArrayRef, encoding: Encoding, compression: Compression) -> Vec<u8> {
    let version = if encoding == PLAIN {
        WriterVersion::PARQUET_1_0
    } else {
        WriterVersion::PARQUET_2_0
    };
    let has_dictionary = encoding == RLE_DICTIONARY;
    let mut properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_dictionary_enabled(has_dictionary)
        .set_compression(compression)
        .set_bloom_filter_ndv(8)
        .set_write_batch_size(PAGE_ROWS)
        .set_data_page_row_count_limit(PAGE_ROWS);
    if !has_dictionary {
        properties = properties.set_encoding(encoding);
    }
    let options = ArrowWriterOptions::new()
        .with_skip_arrow_metadata(true)
        .with_properties(properties.build());

    let batch = RecordBatch::try_from_iter([("c", array.clone())]).unwrap();
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}
