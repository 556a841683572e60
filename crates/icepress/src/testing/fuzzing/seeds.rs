//! Sound inputs for each target, and a quick seeded run on damaged copies of them.
//!
//! With `ICEPRESS_CORPUS` set, they are also written to that folder, for cargo-fuzz to start from.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, ListArray, RecordBatch,
    StringArray,
};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use twox_hash::XxHash64;

use crate::data::deletes::vector;
use crate::spec::avro::{ContainerReader, Encoder};

const MUTATIONS: u64 = 1200;
/// Of each kind of file that a simulation writes.
const SAMPLES: usize = 6;

type Seeds = Vec<Vec<u8>>;
type Target = fn(&[u8]);

#[test]
fn damaged_input_makes_no_decoder_panic() {
    let written: BTreeMap<_, _> = (1..4)
        .flat_map(crate::testing::simulation::files_written)
        .collect();
    let named = |mark: &str| -> Seeds {
        let files: Vec<_> = written
            .iter()
            .filter(|(name, _)| name.contains(mark))
            .collect();
        assert!(!files.is_empty(), "the simulation wrote no {mark}");
        files
            .iter()
            .step_by(files.len().div_ceil(SAMPLES))
            .map(|(_, content)| content.to_vec())
            .collect()
    };
    let runs = written
        .iter()
        .filter(|(name, _)| name.ends_with("/results/0/0-0-0.json"))
        .filter_map(|(name, part)| {
            let plan = name.rsplit_once("/results/")?.0;
            let header = written.get(&format!("{}/plan.json", plan.rsplit_once('/')?.0))?;
            Some(
                [
                    header.as_ref(),
                    written.get(&format!("{plan}/chunks/0.json"))?,
                    part,
                ]
                .join(&b'\n'),
            )
        });
    let state = [
        runs.take(SAMPLES).collect(),
        named("expire.json"),
        named("orphans.json"),
    ]
    .concat();
    let manifests = named(".avro")
        .into_iter()
        .chain(named("snap-"))
        .chain(named("-m.avro"));
    let texts = |texts: &[&str]| texts.iter().map(|text| text.as_bytes().to_vec()).collect();
    let targets: [(&str, Target, Seeds); 7] = [
        (
            "pages",
            super::pages,
            with_choices(parquet_files(), &[0, 1, 6, 9]),
        ),
        (
            "manifests",
            super::manifests,
            with_choices(
                manifests.map(|file| uncompressed(&file)).collect(),
                &[0, 1, 17, 97],
            ),
        ),
        ("vectors", super::vectors, bitmaps()),
        (
            "metadata",
            super::metadata,
            [named(".metadata.json"), vec![super::every_type()]].concat(),
        ),
        ("expressions", super::expressions, texts(EXPRESSIONS)),
        ("policy", super::policy, texts(&[POLICY])),
        ("state", super::state, state),
    ];
    for (name, target, seeds) in targets {
        for (number, seed) in seeds.iter().enumerate() {
            target(seed);
            if let Some(folder) =
                std::env::var_os("ICEPRESS_CORPUS").map(|root| Path::new(&root).join(name))
            {
                std::fs::create_dir_all(&folder).unwrap();
                std::fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
            }
        }
        for number in 0..MUTATIONS {
            let input = mutated(&seeds[number as usize % seeds.len()], number);
            assert!(
                std::panic::catch_unwind(|| target(&input)).is_ok(),
                "mutation {number} of {name}"
            );
        }
    }
}

const EXPRESSIONS: &[&str] = &[
    "c1 >= -5 AND NOT (c2 IN (1, 2) OR c3 LIKE 'ab%') AND c4",
    "c7 BETWEEN 1.5 AND 2 OR c8 <> CAST('3.25' AS DECIMAL) OR c6 < 1e9 OR c20.c25 IS NULL",
    "c9 > DATE '2024-02-29' AND c12 <= '2024-01-01 10:00:00+02:00' AND c10 = '10:00:00' AND c16 = X'ff00'",
    "c1 DESC NULLS LAST, bucket(16, c3), days(c11), truncate(c2, 10)",
    "zorder(c1, \"c3\")",
    "1.5 GiB",
    "5 days",
    "mon-fri 08:00-18:00, 22:00-06:00",
    "Europe/Berlin",
    "sales.*, db.t?",
];

const POLICY: &str = r#"version = 1
[defaults]
quiet-time = "15m"
blackout = ["22:00-06:00", "sun 0:00-24:00"]
target_file_size_bytes = 1000
[tables."db.*"]
expire-older-than = "2 days"
where = "c1 > 5"
shorten-retention = true
[tables.db.t]
delete-ratio-threshold = 0.5
"#;

fn mutated(seed: &[u8], number: u64) -> Vec<u8> {
    let (mut input, mut dice) = (seed.to_vec(), number);
    let mut below = |limit: usize| {
        dice = XxHash64::oneshot(dice, b"next");
        dice as usize % limit.max(1)
    };
    for _ in 0..=below(3) {
        let (at, from) = (below(input.len()), below(seed.len()));
        let end = input.len().min(at + 1);
        let replacement: &[u8] = match below(5) {
            0 => &[below(256) as u8],
            1 => &[0xff, 0xff, 0xff, 0xff, 0x07],
            2 => b"9223372036854775807",
            3 => &seed[from..seed.len().min(from + below(12))],
            _ => &[input.get(at).copied().unwrap_or(0) ^ 1 << below(8)],
        };
        input.splice(at..end, replacement.to_vec());
    }
    input
}

fn with_choices(files: Seeds, choices: &[u8]) -> Seeds {
    files
        .iter()
        .flat_map(|file| {
            choices
                .iter()
                .map(move |choice| [&[*choice], file.as_slice()].concat())
        })
        .collect()
}

fn parquet_files() -> Seeds {
    use Encoding::*;
    let numbers = || (0..40).map(|row| (row % 6 > 0).then_some(row * row % 23 - 5));
    let decimals = Decimal128Array::from_iter(numbers().map(|number| number.map(i128::from)));
    let lists = numbers().map(|number| {
        number.map(|number| (0..number % 4).map(|item| (item != 1).then_some(item.into())))
    });
    let columns: [(ArrayRef, &[Encoding]); 6] = [
        (
            Arc::new(Int32Array::from_iter(numbers())),
            &[RLE_DICTIONARY, DELTA_BINARY_PACKED],
        ),
        (
            Arc::new(Float64Array::from_iter_values((0..40).map(f64::from))),
            &[PLAIN, BYTE_STREAM_SPLIT],
        ),
        (
            Arc::new(BooleanArray::from_iter(
                numbers().map(|number| number.map(|number| number > 3)),
            )),
            &[PLAIN, RLE],
        ),
        (
            Arc::new(StringArray::from_iter(
                numbers().map(|number| number.map(|number| format!("żó{number}"))),
            )),
            &[
                RLE_DICTIONARY,
                PLAIN,
                DELTA_LENGTH_BYTE_ARRAY,
                DELTA_BYTE_ARRAY,
            ],
        ),
        (Arc::new(decimals), &[RLE_DICTIONARY, DELTA_BYTE_ARRAY]),
        (
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)),
            &[RLE_DICTIONARY, DELTA_BINARY_PACKED],
        ),
    ];
    let write = |array: &ArrayRef, encoding: Encoding, compression| {
        let mut properties = WriterProperties::builder()
            .set_writer_version(if encoding == PLAIN {
                WriterVersion::PARQUET_1_0
            } else {
                WriterVersion::PARQUET_2_0
            })
            .set_dictionary_enabled(encoding == RLE_DICTIONARY)
            .set_compression(compression)
            .set_bloom_filter_ndv(8)
            .set_write_batch_size(15)
            .set_data_page_row_count_limit(15);
        if encoding != RLE_DICTIONARY {
            properties = properties.set_encoding(encoding);
        }
        let batch = RecordBatch::try_from_iter([("c", array.clone())]).unwrap();
        let options =
            parquet::arrow::arrow_writer::ArrowWriterOptions::new().with_skip_arrow_metadata(true);
        let mut writer = ArrowWriter::try_new_with_options(
            Vec::new(),
            batch.schema(),
            options.with_properties(properties.build()),
        )
        .unwrap();
        writer.write(&batch).unwrap();
        writer.into_inner().unwrap()
    };
    let (zstd, gzip) = (
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
    );
    let codecs = [
        Compression::SNAPPY,
        Compression::LZ4,
        Compression::LZ4_RAW,
        zstd,
        gzip,
        Compression::BROTLI(Default::default()),
    ];
    let each_encoding = columns.iter().flat_map(|(array, encodings)| {
        encodings
            .iter()
            .map(|&encoding| write(array, encoding, Compression::UNCOMPRESSED))
    });
    each_encoding
        .chain(codecs.map(|codec| write(&columns[3].0, PLAIN, codec)))
        .collect()
}

fn bitmaps() -> Seeds {
    let sets = [
        vec![1, 5, 1 << 33],
        (10..3000).collect(),
        (0..9000).step_by(2).collect::<Vec<u64>>(),
    ];
    let body = |positions: Vec<u64>| {
        let (file, length) = vector::encode_file("f", &positions.into_iter().collect()).unwrap();
        file[vector::OFFSET as usize..][4..length as usize - 4].to_vec()
    };
    sets.map(body).into()
}

/// Mutations of a deflated block would hardly reach its records.
fn uncompressed(file: &[u8]) -> Vec<u8> {
    let (container, mut out) = (ContainerReader::open(file).unwrap(), Encoder::default());
    out.raw(b"Obj\x01");
    out.array(
        &[container.header("avro.schema").unwrap()],
        |out, schema| {
            out.bytes("avro.schema");
            out.bytes(schema);
        },
    );
    out.raw([0; 16]);
    let schema = container.schema().unwrap();
    let copy = |decoder: &mut crate::spec::avro::Decoder<'_>| {
        out.long(1);
        out.bytes(decoder.span(&schema)?);
        out.raw([0; 16]);
        Ok(())
    };
    container.for_each(copy).unwrap();
    out.out
}
