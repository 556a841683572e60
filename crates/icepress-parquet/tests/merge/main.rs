//! The page merge against the Arrow path: decode every input, filter, and encode with Arrow's writer.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::*;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use bytes::Bytes;
use icepress_parquet::{
    BloomOptions, ChunkCursor, ColumnOptions, FileMerger, FileSummary, StoredChunk,
    has_mergeable_pages,
};
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::schema::types::ColumnPath;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// One input: a seed for each row, whether the row is kept, and how the file is written.
#[derive(Clone, Debug)]
struct Input {
    rows: Vec<(u64, bool)>,
    is_v2: bool,
    /// Which of its types' other encodings a column has where it has no dictionary.
    encoding: usize,
    dictionary_bytes: usize,
    page_rows: usize,
    row_group_rows: usize,
    compression: Compression,
}

fn compression() -> impl Strategy<Value = Compression> {
    use Compression::*;
    let codecs = [
        UNCOMPRESSED,
        SNAPPY,
        LZ4_RAW,
        ZSTD(Default::default()),
        GZIP(Default::default()),
        BROTLI(Default::default()),
    ];
    (0..codecs.len()).prop_map(move |at| codecs[at])
}

fn input() -> impl Strategy<Value = Input> {
    let rows = (
        prop_oneof![Just(1u64), Just(5), Just(u64::MAX)],
        prop_oneof![Just(1.0), Just(0.9), Just(0.2)],
    )
        .prop_flat_map(|(distinct, kept)| {
            prop::collection::vec((0..distinct, prop::bool::weighted(kept)), 1..300)
        });
    (
        rows,
        (any::<bool>(), 0..3usize),
        prop_oneof![Just(0usize), Just(64), Just(1 << 20)],
        1..200usize,
        20..400usize,
        compression(),
    )
        .prop_map(
            |(
                rows,
                (is_v2, encoding),
                dictionary_bytes,
                page_rows,
                row_group_rows,
                compression,
            )| Input {
                rows,
                is_v2,
                encoding,
                dictionary_bytes,
                page_rows,
                row_group_rows,
                compression,
            },
        )
}

fn options() -> impl Strategy<Value = ColumnOptions> {
    let dictionary_bytes = prop_oneof![Just(0usize), Just(200), Just(1 << 20)];
    (
        compression(),
        prop_oneof![Just(100usize), Just(1 << 20)],
        5..500usize,
        dictionary_bytes,
    )
        .prop_map(|(compression, page_bytes, page_rows, dictionary_bytes)| {
            let mut options = ColumnOptions::default();
            (
                options.compression,
                options.page_bytes,
                options.page_rows,
                options.dictionary_bytes,
            ) = (compression, page_bytes, page_rows, dictionary_bytes);
            options.bloom = Some(BloomOptions::default());
            options.bloom.as_mut().unwrap().max_bytes = 4096;
            options
        })
}

fn schema() -> SchemaRef {
    batch(&[]).schema()
}

fn batch(seeds: &[u64]) -> RecordBatch {
    let mix = |seed: u64, salt: u64| {
        (seed ^ salt)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
    };
    let values = |salt| seeds.iter().map(move |&seed| mix(seed, salt));
    let nullable = |salt| values(salt).map(|value| (value % 4 != 0).then_some(value));
    let float = |value: u64| {
        [
            0.0,
            -0.0,
            f64::INFINITY,
            value as i64 as f64,
            value as i32 as f64 / 7.0,
        ][value as usize % 5]
    };
    let text = |value: u64| {
        format!(
            "{}{value:x}",
            ["", "é", "z", "\u{10ffff}"][value as usize / 4 % 4].repeat(value as usize % 80)
        )
    };
    let mut lists = ListBuilder::new(StringBuilder::new());
    for value in nullable(8) {
        lists.append_option(
            value.map(|value| {
                (0..value % 5).map(move |item| (item != 2).then(|| text(value ^ item)))
            }),
        );
    }
    let inner: ArrayRef = Arc::new(Int32Array::from_iter(
        nullable(9).map(|value| value.map(|value| value as i32)),
    ));
    let present = nullable(10)
        .map(|value| value.is_some())
        .collect::<Vec<_>>();
    let decimals = Decimal128Array::from_iter(
        nullable(6).map(|value| value.map(|value| i128::from(value as i64) << 20)),
    );
    let columns: [(&str, ArrayRef, bool); 10] = [
        (
            "long",
            Arc::new(Int64Array::from_iter_values(
                values(1).map(|value| value as i64),
            )),
            false,
        ),
        (
            "flag",
            Arc::new(BooleanArray::from_iter(
                nullable(2).map(|value| value.map(|value| value % 3 == 0)),
            )),
            true,
        ),
        (
            "float",
            Arc::new(Float32Array::from_iter(
                nullable(3).map(|value| value.map(|value| float(value) as f32)),
            )),
            true,
        ),
        (
            "double",
            Arc::new(Float64Array::from_iter_values(values(4).map(|value| {
                if value % 97 == 0 {
                    f64::NAN
                } else {
                    float(value)
                }
            }))),
            false,
        ),
        (
            "text",
            Arc::new(StringArray::from_iter(
                nullable(5).map(|value| value.map(text)),
            )),
            true,
        ),
        (
            "decimal",
            Arc::new(decimals.with_precision_and_scale(30, 2).unwrap()),
            true,
        ),
        (
            "binary",
            Arc::new(BinaryArray::from_iter_values(
                values(7).map(|value| value.to_le_bytes()[..value as usize % 9].to_vec()),
            )),
            false,
        ),
        ("list", Arc::new(lists.finish()), true),
        (
            "struct",
            Arc::new(StructArray::new(
                vec![Field::new("inner", DataType::Int32, true)].into(),
                vec![inner],
                Some(present.into()),
            )),
            true,
        ),
        ("empty", new_null_array(&DataType::Utf8, seeds.len()), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn write(batch: &RecordBatch, properties: WriterProperties) -> Bytes {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn write_input(input: &Input) -> Bytes {
    use Encoding::*;
    let properties = WriterProperties::builder()
        .set_writer_version(if input.is_v2 {
            WriterVersion::PARQUET_2_0
        } else {
            WriterVersion::PARQUET_1_0
        })
        .set_encoding(Encoding::PLAIN)
        .set_column_encoding(
            "flag".into(),
            if input.is_v2 {
                Encoding::RLE
            } else {
                Encoding::PLAIN
            },
        )
        .set_dictionary_enabled(input.dictionary_bytes > 0)
        .set_dictionary_page_size_limit(input.dictionary_bytes)
        .set_data_page_row_count_limit(input.page_rows)
        .set_write_batch_size(input.page_rows)
        .set_max_row_group_row_count(Some(input.row_group_rows))
        .set_bloom_filter_ndv(100)
        .set_compression(input.compression);
    let encodings: [(&[&str], _); 7] = [
        (&["long"], [DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]),
        (
            &["struct", "inner"],
            [DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
        ),
        (&["double"], [BYTE_STREAM_SPLIT, PLAIN]),
        (&["text"], [DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY]),
        (&["binary"], [DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY]),
        (
            &["list", "list", "item"],
            [DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY],
        ),
        (&["decimal"], [DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT]),
    ];
    let properties = encodings
        .iter()
        .fold(properties, |properties, (path, choices)| {
            let path = ColumnPath::new(path.iter().map(|part| part.to_string()).collect());
            properties
                .set_column_encoding(path, choices.get(input.encoding).copied().unwrap_or(PLAIN))
        });
    write(
        &batch(&input.rows.iter().map(|row| row.0).collect::<Vec<_>>()),
        properties.build(),
    )
}

fn footer(file: &Bytes) -> parquet::errors::Result<ParquetMetaData> {
    ParquetMetaDataReader::new().parse_and_finish(file)
}

fn read(file: &Bytes, selection: Option<RowSelection>) -> RecordBatch {
    let options = ArrowReaderOptions::new()
        .with_page_index_policy(PageIndexPolicy::Optional)
        .with_schema(schema());
    let builder =
        ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap();
    let reader = selection
        .into_iter()
        .fold(builder, |builder, selection| {
            builder.with_row_selection(selection)
        })
        .build()
        .unwrap();
    concat_batches(&schema(), &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

/// Merges the kept rows, ending a row group after every `row_group_runs` runs. A run is a few rows, or the whole of
/// every other row group. With no runs, it copies what it can of each row group that drops no row.
fn merge(
    schema: &Schema,
    files: &[(Bytes, Vec<bool>)],
    options: &ColumnOptions,
    row_group_runs: usize,
) -> parquet::errors::Result<(Bytes, FileSummary)> {
    let mut merger = FileMerger::new(
        ArrowSchemaConverter::new()
            .convert(schema)?
            .root_schema_ptr(),
        |_| options.clone(),
    )?;
    let mut runs = 0;
    for (file, kept) in files {
        let (mut kept, footer, pages) = (kept.as_slice(), &footer(file)?, Arc::new(file.clone()));
        for (row_group, group) in footer.row_groups().iter().enumerate() {
            assert!(group.columns().iter().all(has_mergeable_pages));
            let rows = group.num_rows() as usize;
            let kept = kept.split_off(..rows).unwrap();
            let open = |chunk| ChunkCursor::new(pages.clone(), chunk, rows)?.keeping(kept.into());
            let mut cursors = group
                .columns()
                .iter()
                .map(open)
                .collect::<Result<Vec<_>, _>>()?;
            if row_group_runs == 0 && cursors[0].rows_left() == rows {
                merger.end_row_group()?;
                for (leaf, column) in merger.columns_mut().iter_mut().enumerate() {
                    let stored = StoredChunk {
                        footer,
                        row_group,
                        leaf,
                        pages: pages.clone(),
                        file,
                        lacks_nans: leaf != 3,
                    };
                    if !column.copy(&stored)? {
                        column.append(&mut cursors[leaf], rows)?;
                    }
                }
                merger.end_row_group()?;
                continue;
            }
            while let left @ 1.. = cursors[0].rows_left() {
                let run = if left == rows && row_group % 2 == 1 {
                    left
                } else {
                    left.min(1 + runs * 7 % 40)
                };
                for (cursor, column) in cursors.iter_mut().zip(merger.columns_mut()) {
                    column.append(cursor, run)?;
                }
                runs += 1;
                if runs.is_multiple_of(row_group_runs) {
                    merger.end_row_group()?;
                }
            }
        }
    }
    let summary = merger.finish()?;
    Ok((merger.take_output().concat().into(), summary))
}

/// Each leaf's value count, null count and bounds, as Arrow's writer finds them.
fn arrow_statistics(rows: &RecordBatch) -> Vec<(i64, parquet::file::statistics::Statistics)> {
    let file = write(
        rows,
        WriterProperties::builder()
            .set_statistics_truncate_length(None)
            .build(),
    );
    footer(&file)
        .unwrap()
        .row_group(0)
        .columns()
        .iter()
        .map(|chunk| (chunk.num_values(), chunk.statistics().unwrap().clone()))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 200, ..ProptestConfig::default() })]

    #[test]
    fn the_page_merge_equals_the_arrow_path(inputs in prop::collection::vec(input(), 1..5), options in options(), row_group_runs in 2..40usize) {
        let files: Vec<_> = inputs.iter().map(|input| (write_input(input), input.rows.iter().map(|row| row.1).collect::<Vec<_>>())).collect();
        let filtered = files.iter().map(|(file, kept)| filter_record_batch(&read(file, None), &kept.clone().into()).unwrap());
        let expected = concat_batches(&schema(), &filtered.collect::<Vec<_>>()).unwrap();
        prop_assume!(expected.num_rows() > 0);

        let (file, summary) = merge(&schema(), &files, &options, row_group_runs).unwrap();
        prop_assert_eq!(&read(&file, None), &expected);
        prop_assert_eq!((summary.rows, summary.bytes), (expected.num_rows() as u64, file.len() as u64));

        // Reading the second half alone seeks by the offset index.
        let (skipped, wanted) = (expected.num_rows() / 2, expected.num_rows().div_ceil(2));
        let selection = RowSelection::from(vec![RowSelector::skip(skipped), RowSelector::select(wanted)]);
        prop_assert_eq!(&read(&file, Some(selection)), &expected.slice(skipped, wanted));

        let nans = expected["double"].as_any().downcast_ref::<Float64Array>().unwrap().values().iter().filter(|value| value.is_nan()).count();
        prop_assert_eq!(summary.columns[3].nans, nans as u64);
        for (leaf, (ours, (values, theirs))) in summary.columns.iter().zip(arrow_statistics(&expected)).enumerate() {
            prop_assert_eq!((ours.values, Some(ours.nulls)), (values as u64, theirs.null_count_opt()));
            // Parquet widens a zero bound to both zeros, and Iceberg does not.
            let plain = |bound: &[u8]| match (leaf, bound) {
                (2 | 3, [zeros @ .., 0x80]) if zeros.iter().all(|&byte| byte == 0) => vec![0; bound.len()],
                _ => bound.to_vec(),
            };
            let bounds = ours.range.as_ref().map(|(min, max)| (plain(min), plain(max)));
            prop_assert_eq!(bounds, theirs.min_bytes_opt().map(plain).zip(theirs.max_bytes_opt().map(plain)), "leaf {}", leaf);
        }

        let reader = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
        let mut first_row = 0;
        for (number, group) in reader.metadata().row_groups().iter().enumerate() {
            let rows = expected.slice(first_row, group.num_rows() as usize);
            first_row += rows.num_rows();
            let bloom = |leaf| reader.get_row_group_column_bloom_filter(number, leaf).unwrap().unwrap();
            let (longs, texts) = (bloom(0), bloom(4));
            prop_assert!(rows["long"].as_any().downcast_ref::<Int64Array>().unwrap().values().iter().all(|value| longs.check(value)));
            prop_assert!(rows["text"].as_any().downcast_ref::<StringArray>().unwrap().iter().flatten().all(|value| texts.check(value)));
            let (ours, theirs) = (group.column(4).statistics().unwrap(), &arrow_statistics(&rows)[4].1);
            prop_assert!(ours.min_bytes_opt().is_none() || ours.min_bytes_opt() <= theirs.min_bytes_opt() && ours.max_bytes_opt() >= theirs.max_bytes_opt());
        }
    }

    #[test]
    fn copied_chunks_keep_their_rows_and_their_indexes_still_find_them(mut inputs in prop::collection::vec(input(), 2..4), options in options()) {
        inputs[0].rows.iter_mut().for_each(|row| row.1 = true);
        inputs[0].compression = options.compression;
        let files: Vec<_> = inputs.iter().map(|input| (write_input(input), input.rows.iter().map(|row| row.1).collect::<Vec<_>>())).collect();
        let ((file, copied), (expected, merged)) = (merge(&schema(), &files, &options, 0).unwrap(), merge(&schema(), &files, &options, 9).unwrap());
        let expected = read(&expected, None);
        prop_assert_eq!(&read(&file, None), &expected);
        let skipped = inputs[0].rows.len() / 2;
        let selection = RowSelection::from(vec![RowSelector::skip(skipped), RowSelector::select(1)]);
        prop_assert_eq!(&read(&file, Some(selection)), &expected.slice(skipped, 1));
        for (leaf, (copied, merged)) in copied.columns.iter().zip(&merged.columns).enumerate() {
            prop_assert_eq!((copied.values, copied.nulls, copied.nans), (merged.values, merged.nulls, merged.nans));
            match (leaf, &copied.range, &merged.range) {
                // Long text is cut short, and a zero is widened.
                (4 | 7, Some(ours), Some(exact)) => prop_assert!(ours.0 <= exact.0 && ours.1 >= exact.1),
                (2, ..) => {}
                (_, ours, exact) => prop_assert_eq!(ours, exact, "leaf {}", leaf),
            }
        }

        let indexed = |file: &Bytes| ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional).parse_and_finish(file).unwrap();
        let (before, after) = (indexed(&files[0].0), indexed(&file));
        let stored = |file: &Bytes, footer: &ParquetMetaData, leaf| {
            let (start, length) = footer.row_group(0).column(leaf).byte_range();
            let bloom = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap().get_row_group_column_bloom_filter(0, leaf).unwrap();
            (file.slice(start as usize..(start + length) as usize), footer.column_index().unwrap()[0][leaf].clone(), format!("{bloom:?}"))
        };
        for leaf in [0, 4, 7] {
            let has_dictionary = |footer: &ParquetMetaData| footer.row_group(0).column(leaf).dictionary_page_offset().is_some();
            if options.dictionary_bytes == 0 && has_dictionary(&before) {
                prop_assert!(!has_dictionary(&after), "leaf {} kept a dictionary that is switched off", leaf);
                continue;
            }
            prop_assert!(stored(&file, &after, leaf) == stored(&files[0].0, &before, leaf), "leaf {} was not copied whole", leaf);
        }
    }
}

fn texts(values: &[&str]) -> RecordBatch {
    RecordBatch::try_from_iter([(
        "text",
        Arc::new(StringArray::from(values.to_vec())) as ArrayRef,
    )])
    .unwrap()
}

fn uncompressed() -> ColumnOptions {
    let mut options = ColumnOptions::default();
    options.compression = Compression::UNCOMPRESSED;
    options
}

#[test]
fn a_skipped_rows_value_is_nowhere_in_the_output() {
    let rows = texts(&[["kept"; 50].as_slice(), &["top secret"]].concat());
    let kept = (0..51).map(|row| row < 50).collect();
    let (file, _) = merge(
        &rows.schema(),
        &[(write(&rows, WriterProperties::default()), kept)],
        &uncompressed(),
        100,
    )
    .unwrap();
    assert!(file.windows(4).any(|bytes| bytes == b"kept"));
    assert!(!file.windows(3).any(|bytes| bytes == b"top"));
}

#[test]
fn a_required_column_refuses_an_input_that_may_have_nulls() {
    let values = Arc::new(StringArray::from(vec![Some("a"), None])) as ArrayRef;
    let file = write(
        &RecordBatch::try_from_iter([("text", values)]).unwrap(),
        WriterProperties::default(),
    );
    let error = merge(
        &texts(&["a"]).schema(),
        &[(file, vec![true; 2])],
        &uncompressed(),
        100,
    )
    .unwrap_err();
    assert!(error.to_string().contains("another type"));
}

#[test]
fn an_input_of_another_type_is_refused() {
    let wanted = Schema::new(vec![Field::new("text", DataType::Binary, false)]);
    let file = write(&texts(&["a"]), WriterProperties::default());
    assert!(
        merge(&wanted, &[(file, vec![true])], &uncompressed(), 100)
            .unwrap_err()
            .to_string()
            .contains("another type")
    );
}

#[test]
fn a_column_with_more_or_fewer_rows_than_its_row_group_is_an_error() {
    let file = write(&texts(&["a", "b", "c"]), WriterProperties::default());
    for rows in [2, 4] {
        let mut cursor = ChunkCursor::new(
            Arc::new(file.clone()),
            footer(&file).unwrap().row_group(0).column(0),
            rows,
        )
        .unwrap();
        let schema = footer(&file)
            .unwrap()
            .file_metadata()
            .schema_descr()
            .root_schema_ptr();
        let mut merger = FileMerger::new(schema, |_| uncompressed()).unwrap();
        assert!(
            merger.columns_mut()[0].append(&mut cursor, rows).is_err(),
            "{rows} rows"
        );
    }
}

#[test]
fn a_page_that_we_wrote_has_a_checksum_that_both_readers_verify() {
    let rows = texts(&["some text"]);
    let (file, _) = merge(
        &rows.schema(),
        &[(write(&rows, WriterProperties::default()), vec![true])],
        &uncompressed(),
        9,
    )
    .unwrap();
    let mut damaged = file.to_vec();
    damaged[file.windows(4).position(|bytes| bytes == b"some").unwrap()] ^= 1;
    let damaged = Bytes::from(damaged);
    let theirs = ParquetRecordBatchReaderBuilder::try_new(damaged.clone())
        .unwrap()
        .build()
        .unwrap()
        .next()
        .unwrap();
    assert!(theirs.unwrap_err().to_string().contains("checksum"));
    for row_group_runs in [0, 9] {
        let ours = merge(
            &rows.schema(),
            &[(damaged.clone(), vec![true])],
            &uncompressed(),
            row_group_runs,
        );
        assert!(ours.unwrap_err().to_string().contains("checksum"));
    }
}

#[test]
fn a_footer_that_claims_too_much_is_refused_before_anything_is_allocated() {
    // Field 4, a list of two billion row groups.
    let error =
        icepress_parquet::read_footer(&[0x49, 0xfc, 0xff, 0xff, 0xff, 0xff, 0x07, 0], false)
            .unwrap_err();
    assert!(error.to_string().contains("malformed"), "{error}");
    // Field 2, a schema of 16,384 groups, each the only child of the last.
    let nested = [
        &[0x29, 0xfc, 0x80, 0x80, 0x01][..],
        &[0x48, 1, b'g', 0x15, 2, 0].repeat(1 << 14),
        &[0],
    ]
    .concat();
    let error = icepress_parquet::read_footer(&nested, false).unwrap_err();
    assert!(error.to_string().contains("depth"), "{error}");
}
