//! Draws random inputs and options, and writes the inputs with Arrow's writer.

use icepress_parquet::{BloomOptions, ColumnOptions};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::schema::types::ColumnPath;
use proptest::prelude::*;

use crate::rows::batch;
use crate::support::{InputFile, write};

/// The rows of one input, and how its file is written.
#[derive(Clone, Debug)]
pub struct Input {
    pub rows: Vec<Row>,
    is_v2: bool,
    /// Which of its [`OTHER_ENCODINGS`] a column has where it has no dictionary. A number beyond
    /// them means the plain encoding.
    encoding: usize,
    dictionary_bytes: usize,
    page_rows: usize,
    row_group_rows: usize,
    pub compression: Compression,
}

#[derive(Clone, Debug)]
pub struct Row {
    seed: u64,
    pub is_kept: bool,
}

/// The paths of some columns, each with two encodings that its type can have.
const OTHER_ENCODINGS: [(&str, [Encoding; 2]); 7] = {
    use Encoding::{
        BYTE_STREAM_SPLIT, DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY, PLAIN,
    };
    [
        ("long", [DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]),
        ("struct.inner", [DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]),
        ("double", [BYTE_STREAM_SPLIT, PLAIN]),
        ("text", [DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY]),
        ("binary", [DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY]),
        (
            "list.list.item",
            [DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY],
        ),
        ("decimal", [DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT]),
    ]
};

impl Input {
    pub fn write(&self) -> InputFile {
        let seeds: Vec<u64> = self.rows.iter().map(|row| row.seed).collect();
        InputFile {
            bytes: write(&batch(&seeds), self.writer_properties()),
            kept: self.rows.iter().map(|row| row.is_kept).collect(),
        }
    }

    fn writer_properties(&self) -> WriterProperties {
        let mut properties = WriterProperties::builder()
            .set_writer_version(WriterVersion::PARQUET_1_0)
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_enabled(self.dictionary_bytes > 0)
            .set_dictionary_page_size_limit(self.dictionary_bytes)
            .set_data_page_row_count_limit(self.page_rows)
            .set_write_batch_size(self.page_rows)
            .set_max_row_group_row_count(Some(self.row_group_rows))
            .set_bloom_filter_ndv(100)
            .set_compression(self.compression);
        if self.is_v2 {
            properties = properties
                .set_writer_version(WriterVersion::PARQUET_2_0)
                .set_column_encoding("flag".into(), Encoding::RLE);
        }

        for (path, choices) in OTHER_ENCODINGS {
            let path = ColumnPath::new(path.split('.').map(String::from).collect());
            let encoding = choices.get(self.encoding).unwrap_or(&Encoding::PLAIN);
            properties = properties.set_column_encoding(path, *encoding);
        }
        properties.build()
    }
}

prop_compose! {
    pub fn any_input()(
        rows in any_rows(),
        is_v2 in any::<bool>(),
        encoding in 0..3usize,
        dictionary_bytes in prop_oneof![Just(0usize), Just(64), Just(1 << 20)],
        page_rows in 1..200usize,
        row_group_rows in 20..400usize,
        compression in any_compression(),
    ) -> Input {
        Input { rows, is_v2, encoding, dictionary_bytes, page_rows, row_group_rows, compression }
    }
}

prop_compose! {
    pub fn any_options()(
        compression in any_compression(),
        page_bytes in prop_oneof![Just(100usize), Just(1 << 20)],
        page_rows in 5..500usize,
        dictionary_bytes in prop_oneof![Just(0usize), Just(200), Just(1 << 20)],
    ) -> ColumnOptions {
        let mut bloom = BloomOptions::default();
        bloom.max_bytes = 4096;

        let mut options = ColumnOptions::default();
        options.compression = compression;
        options.page_bytes = page_bytes;
        options.page_rows = page_rows;
        options.dictionary_bytes = dictionary_bytes;
        options.bloom = Some(bloom);
        options
    }
}

fn any_rows() -> impl Strategy<Value = Vec<Row>> {
    let distinct_seeds = prop_oneof![Just(1u64), Just(5), Just(u64::MAX)];
    let share_kept = prop_oneof![Just(1.0), Just(0.9), Just(0.2)];
    (distinct_seeds, share_kept).prop_flat_map(|(distinct_seeds, share_kept)| {
        let parts = (0..distinct_seeds, prop::bool::weighted(share_kept));
        let row = parts.prop_map(|(seed, is_kept)| Row { seed, is_kept });
        prop::collection::vec(row, 1..300)
    })
}

fn any_compression() -> impl Strategy<Value = Compression> {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
    ];
    (0..codecs.len()).prop_map(move |number| codecs[number])
}
