//! Compares the page merge with the Arrow path, and copying with merging, on random inputs.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use bytes::Bytes;
use icepress_parquet::{ColumnOptions, FileSummary};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseResult};

use crate::inputs::{Input, any_input, any_options};
use crate::rows::{DOUBLE_LEAF, FLOAT_LEAF, LIST_LEAF, LONG_LEAF, TEXT_LEAF, schema};
use crate::support::{InputFile, Method, footer, merge, read, read_any, read_part, write};

pub fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_page_merge_equals_the_arrow_path(
        inputs in prop::collection::vec(any_input(), 1..5),
        options in any_options(),
        runs_per_row_group in 2..40usize,
    ) {
        let files: Vec<InputFile> = inputs.iter().map(Input::write).collect();
        let expected = kept_rows(&files);
        let rows = expected.num_rows();
        prop_assume!(rows > 0);

        let method = Method::Append { runs_per_row_group };
        let (file, summary) = merge(&schema(), &files, &options, method).unwrap();
        prop_assert_eq!(&read(&file), &expected);
        prop_assert_eq!(summary.rows, rows as u64);
        prop_assert_eq!(summary.bytes, file.len() as u64);

        let skipped = rows / 2;
        let wanted = rows - skipped;
        prop_assert_eq!(read_part(&file, skipped, wanted), expected.slice(skipped, wanted));

        check_summary(&summary, &expected)?;
        check_row_groups(&file, &expected)?;
    }

    #[test]
    fn copied_chunks_keep_their_rows_and_their_indexes_still_find_them(
        mut inputs in prop::collection::vec(any_input(), 2..4),
        options in any_options(),
    ) {
        // The first input is made fit to copy.
        for row in &mut inputs[0].rows {
            row.is_kept = true;
        }
        inputs[0].compression = options.compression;
        let files: Vec<InputFile> = inputs.iter().map(Input::write).collect();

        let append = Method::Append { runs_per_row_group: 9 };
        let (copied, copied_summary) = merge(&schema(), &files, &options, Method::Copy).unwrap();
        let (merged, merged_summary) = merge(&schema(), &files, &options, append).unwrap();

        let expected = read(&merged);
        prop_assert_eq!(&read(&copied), &expected);
        let skipped = inputs[0].rows.len() / 2;
        prop_assert_eq!(read_part(&copied, skipped, 1), expected.slice(skipped, 1));

        check_summaries_agree(&copied_summary, &merged_summary)?;
        check_first_row_group_was_copied(&files[0].bytes, &copied, &options)?;
    }
}

/// Reads and filters the inputs with Arrow.
pub fn kept_rows(files: &[InputFile]) -> RecordBatch {
    let mut batches = Vec::new();
    for file in files {
        let mask = file.kept.clone().into();
        batches.push(filter_record_batch(&read_any(&file.bytes), &mask).unwrap());
    }
    concat_batches(&batches[0].schema(), &batches).unwrap()
}

/// Returns each leaf's metadata as Arrow's writer makes it for `rows`, with whole bounds.
fn arrow_chunks(rows: &RecordBatch) -> Vec<ColumnChunkMetaData> {
    let properties = WriterProperties::builder()
        .set_statistics_truncate_length(None)
        .build();
    let file = write(rows, properties);
    footer(&file).row_group(0).columns().to_vec()
}

/// Checks each column's counts and bounds against those that Arrow's writer finds.
fn check_summary(summary: &FileSummary, expected: &RecordBatch) -> TestCaseResult {
    let doubles = expected["double"].as_primitive::<Float64Type>().values();
    let nans = doubles.iter().filter(|value| value.is_nan()).count();
    prop_assert_eq!(summary.columns[DOUBLE_LEAF].nans, nans as u64);

    let chunks = arrow_chunks(expected);
    for (leaf, (ours, chunk)) in summary.columns.iter().zip(&chunks).enumerate() {
        let theirs = chunk.statistics().unwrap();
        prop_assert_eq!(ours.values, chunk.num_values() as u64);
        prop_assert_eq!(Some(ours.nulls), theirs.null_count_opt());

        let comparable = |bound: &[u8]| without_sign_of_zero(leaf, bound);
        let our_range = ours
            .range
            .as_ref()
            .map(|(min, max)| (comparable(min), comparable(max)));
        let their_min = theirs.min_bytes_opt().map(comparable);
        let their_max = theirs.max_bytes_opt().map(comparable);
        prop_assert_eq!(our_range, their_min.zip(their_max), "leaf {}", leaf);
    }
    Ok(())
}

/// Turns a bound of `-0.0` into `0.0`. Parquet widens a zero bound to both zeros, and Iceberg does
/// not.
fn without_sign_of_zero(leaf: usize, bound: &[u8]) -> Vec<u8> {
    let is_negative_zero = match leaf {
        FLOAT_LEAF => bound == (-0.0f32).to_le_bytes(),
        DOUBLE_LEAF => bound == (-0.0f64).to_le_bytes(),
        _ => false,
    };
    if is_negative_zero {
        vec![0; bound.len()]
    } else {
        bound.to_vec()
    }
}

/// Checks that the bloom filters and the bounds of text cover the values of each row group.
fn check_row_groups(file: &Bytes, expected: &RecordBatch) -> TestCaseResult {
    let mut first_row = 0;
    for (number, row_group) in footer(file).row_groups().iter().enumerate() {
        let rows = expected.slice(first_row, row_group.num_rows() as usize);
        first_row += rows.num_rows();

        let long_filter = bloom_filter(file, number, LONG_LEAF).unwrap();
        for long in rows["long"].as_primitive::<Int64Type>().values() {
            prop_assert!(long_filter.check(long));
        }
        let text_filter = bloom_filter(file, number, TEXT_LEAF).unwrap();
        for text in rows["text"].as_string::<i32>().iter().flatten() {
            prop_assert!(text_filter.check(text));
        }

        let ours = row_group.column(TEXT_LEAF).statistics().unwrap();
        let chunks = arrow_chunks(&rows);
        let exact = chunks[TEXT_LEAF].statistics().unwrap();
        if ours.min_bytes_opt().is_some() {
            prop_assert!(ours.min_bytes_opt() <= exact.min_bytes_opt());
            prop_assert!(ours.max_bytes_opt() >= exact.max_bytes_opt());
        }
    }
    Ok(())
}

fn check_summaries_agree(copied: &FileSummary, merged: &FileSummary) -> TestCaseResult {
    for (leaf, (copied, merged)) in copied.columns.iter().zip(&merged.columns).enumerate() {
        prop_assert_eq!(copied.values, merged.values);
        prop_assert_eq!(copied.nulls, merged.nulls);
        prop_assert_eq!(copied.nans, merged.nans);

        // In the bounds of a copied chunk, long text is cut short, and a zero is widened.
        if matches!(leaf, TEXT_LEAF | LIST_LEAF)
            && let Some((min, max)) = &copied.range
            && let Some((exact_min, exact_max)) = &merged.range
        {
            prop_assert!(min <= exact_min && max >= exact_max);
        } else if leaf != FLOAT_LEAF {
            prop_assert_eq!(&copied.range, &merged.range, "leaf {}", leaf);
        }
    }
    Ok(())
}

fn check_first_row_group_was_copied(
    input: &Bytes,
    output: &Bytes,
    options: &ColumnOptions,
) -> TestCaseResult {
    for leaf in [LONG_LEAF, TEXT_LEAF, LIST_LEAF] {
        let before = FirstChunk::read(input, leaf);
        let after = FirstChunk::read(output, leaf);
        if options.dictionary_bytes == 0 && before.has_dictionary {
            prop_assert!(
                !after.has_dictionary,
                "leaf {} kept a dictionary that is switched off",
                leaf
            );
        } else {
            prop_assert!(after == before, "leaf {} was not copied whole", leaf);
        }
    }
    Ok(())
}

/// All that a file stores for one leaf column of its first row group.
#[derive(PartialEq)]
struct FirstChunk {
    pages: Bytes,
    has_dictionary: bool,
    column_index: ColumnIndexMetaData,
    /// The filter's `Debug` text, since filters cannot be compared.
    bloom_filter: String,
}

impl FirstChunk {
    fn read(file: &Bytes, leaf: usize) -> Self {
        let footer = ParquetMetaDataReader::new()
            .with_page_index_policy(PageIndexPolicy::Optional)
            .parse_and_finish(file)
            .unwrap();
        let chunk = footer.row_group(0).column(leaf);
        let (start, length) = chunk.byte_range();
        Self {
            pages: file.slice(start as usize..(start + length) as usize),
            has_dictionary: chunk.dictionary_page_offset().is_some(),
            column_index: footer.column_index().unwrap()[0][leaf].clone(),
            bloom_filter: format!("{:?}", bloom_filter(file, 0, leaf)),
        }
    }
}

fn bloom_filter(file: &Bytes, row_group: usize, leaf: usize) -> Option<Sbbf> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
    reader
        .get_row_group_column_bloom_filter(row_group, leaf)
        .unwrap()
}
