//! Sound inputs for each target, and a quick, repeatable run on damaged copies of them.
//!
//! - [`simulated`] takes metadata, manifests and state files from the simulation.
//! - [`parquet_files`] writes Parquet in many encodings and with many codecs.
//! - [`mutation`] damages an input.
//!
//! With `ICEPRESS_CORPUS` set, the sound inputs are also written to that folder, for cargo-fuzz to
//! start from.

mod mutation;
mod parquet_files;
mod simulated;

use std::path::Path;

use super::fixtures::table_metadata_file;
use super::manifests::{HAS_FIRST_ROW_ID, HOLDS_DELETES, PROJECTS_METRICS};
use super::pages::{COPIES, DROPS_ROWS, HAS_BLOOM_FILTER, HAS_TINY_DICTIONARY};
use crate::data::deletes::vector;
use mutation::mutated;
use parquet_files::parquet_files;
use simulated::SimulatedFiles;

/// How many damaged inputs each target is given.
const MUTATIONS: u64 = 1200;

/// The first bytes that the seeds of the `pages` target have.
const PAGE_CHOICES: [u8; 4] = [
    0,
    COPIES,
    DROPS_ROWS | HAS_TINY_DICTIONARY,
    COPIES | HAS_BLOOM_FILTER,
];

/// The first bytes that the seeds of the `manifests` target have. The low bits are a spec id.
const MANIFEST_CHOICES: [u8; 4] = [
    0,
    1,
    1 | HOLDS_DELETES,
    1 | HAS_FIRST_ROW_ID | PROJECTS_METRICS,
];

const EXPRESSIONS: &[&str] = &[
    "c1 >= -5 AND NOT (c2 IN (1, 2) OR c3 LIKE 'ab%') AND c4",
    "c7 BETWEEN 1.5 AND 2 OR c8 <> CAST('3.25' AS DECIMAL) OR c6 < 1e9 OR c20.c25 IS NULL",
    "c9 > DATE '2024-02-29' AND c12 <= '2024-01-01 10:00:00+02:00' AND c10 = '10:00:00' \
     AND c16 = X'ff00'",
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

struct Target {
    /// The target's name in `fuzz/`, and the name of its folder in the corpus.
    name: &'static str,
    run: fn(&[u8]),
    seeds: Vec<Vec<u8>>,
}

#[test]
fn damaged_input_makes_no_decoder_panic() {
    for Target { name, run, seeds } in targets() {
        for (number, seed) in seeds.iter().enumerate() {
            run(seed);
            add_to_corpus(name, number, seed);
        }

        for number in 0..MUTATIONS {
            let seed = &seeds[number as usize % seeds.len()];
            let input = mutated(seed, number);
            let outcome = std::panic::catch_unwind(|| run(&input));
            assert!(outcome.is_ok(), "mutation {number} of {name}");
        }
    }
}

fn targets() -> [Target; 7] {
    let simulated = SimulatedFiles::new();
    let mut metadata_files = simulated.metadata_files();
    metadata_files.push(table_metadata_file());

    [
        Target {
            name: "pages",
            run: super::pages,
            seeds: with_choices(&parquet_files(), &PAGE_CHOICES),
        },
        Target {
            name: "manifests",
            run: super::manifests,
            seeds: with_choices(&simulated.manifests_and_lists(), &MANIFEST_CHOICES),
        },
        Target {
            name: "vectors",
            run: super::vectors,
            seeds: vec![
                vector_body([1, 5, 1 << 33]),
                vector_body(10..3000),
                vector_body((0..9000).step_by(2)),
            ],
        },
        Target {
            name: "metadata",
            run: super::metadata,
            seeds: metadata_files,
        },
        Target {
            name: "expressions",
            run: super::expressions,
            seeds: EXPRESSIONS.iter().map(|&text| text.into()).collect(),
        },
        Target {
            name: "policy",
            run: super::policy,
            seeds: vec![POLICY.into()],
        },
        Target {
            name: "state",
            run: super::state,
            seeds: simulated.state_files(),
        },
    ]
}

/// Writes a seed to the folder that `ICEPRESS_CORPUS` names, if it is set.
fn add_to_corpus(target_name: &str, number: usize, seed: &[u8]) {
    let Some(corpus) = std::env::var_os("ICEPRESS_CORPUS") else {
        return;
    };
    let folder = Path::new(&corpus).join(target_name);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
}

/// Makes one input for each file and each choice: the byte of the choice, and then the file.
fn with_choices(files: &[Vec<u8>], choices: &[u8]) -> Vec<Vec<u8>> {
    let mut inputs = Vec::new();
    for file in files {
        for &choice in choices {
            inputs.push([&[choice], file.as_slice()].concat());
        }
    }
    inputs
}

/// The blob of a deletion vector, without the length before it and the checksum after it.
fn vector_body(positions: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let (file, blob_length) = vector::encode_file("f", &positions.into_iter().collect()).unwrap();
    let start = vector::OFFSET as usize;
    let blob = &file[start..start + blob_length as usize];
    blob[size_of::<u32>()..blob.len() - size_of::<u32>()].to_vec()
}
