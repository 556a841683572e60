//! Seeds that are taken from the files that a few runs of the simulation write.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use crate::spec::avro::{ContainerReader, Decoder, Encoder};
use crate::testing::simulation::files_written;

const SIMULATION_SEEDS: Range<u64> = 1..4;

/// The most files of one kind that become seeds.
const SAMPLES: usize = 6;

/// How the location of the first result of a plan's first chunk ends.
const FIRST_RESULT: &str = "/results/0/0-0-0.json";

const AVRO_MAGIC: &[u8] = b"Obj\x01";
const SYNC_MARKER: [u8; 16] = [0; 16];

/// The content of each file that the simulation wrote, by its location.
pub(super) struct SimulatedFiles(BTreeMap<String, Bytes>);

impl SimulatedFiles {
    pub(super) fn new() -> Self {
        Self(SIMULATION_SEEDS.flat_map(files_written).collect())
    }

    pub(super) fn metadata_files(&self) -> Vec<Vec<u8>> {
        self.sample(".metadata.json")
    }

    pub(super) fn manifests_and_lists(&self) -> Vec<Vec<u8>> {
        let mut files = self.sample(".avro");
        files.extend(self.sample("snap-"));
        files.extend(self.sample("-m.avro"));
        files.iter().map(|file| uncompressed(file)).collect()
    }

    /// Plans, in the form that the `state` target takes, and the checkpoints of clean-ups.
    pub(super) fn state_files(&self) -> Vec<Vec<u8>> {
        let mut files: Vec<Vec<u8>> = self
            .0
            .keys()
            .filter_map(|location| self.plan_with_result(location))
            .take(SAMPLES)
            .collect();
        files.extend(self.sample("expire.json"));
        files.extend(self.sample("orphans.json"));
        files
    }

    /// If a plan's first result is at `location`, gives three lines: the plan's header, its first
    /// chunk and that result.
    fn plan_with_result(&self, location: &str) -> Option<Vec<u8>> {
        let plan_folder = location.strip_suffix(FIRST_RESULT)?;
        let (run_folder, _) = plan_folder.rsplit_once('/')?;

        let header: &[u8] = self.0.get(&format!("{run_folder}/plan.json"))?;
        let chunk: &[u8] = self.0.get(&format!("{plan_folder}/chunks/0.json"))?;
        let result: &[u8] = &self.0[location];
        Some([header, chunk, result].join(&b'\n'))
    }

    /// An evenly spaced sample of the files whose locations contain `text`.
    fn sample(&self, text: &str) -> Vec<Vec<u8>> {
        let mut files = Vec::new();
        for (location, content) in &self.0 {
            if location.contains(text) {
                files.push(content);
            }
        }
        assert!(!files.is_empty(), "the simulation wrote no {text}");

        let step = files.len().div_ceil(SAMPLES);
        files
            .iter()
            .step_by(step)
            .map(|content| content.to_vec())
            .collect()
    }
}

/// Writes an Avro file again with no compression, and with a block for each record. Mutations of a
/// deflated block would hardly reach its records.
fn uncompressed(file: &[u8]) -> Vec<u8> {
    let container = ContainerReader::open(file).unwrap();
    let schema_text = container.header("avro.schema").unwrap();
    let schema = container.schema().unwrap();

    let mut encoder = Encoder::default();
    encoder.raw(AVRO_MAGIC);
    encoder.array(&[schema_text], |header, schema_text| {
        header.bytes("avro.schema");
        header.bytes(schema_text);
    });
    encoder.raw(SYNC_MARKER);

    let write_block = |decoder: &mut Decoder<'_>| {
        let record_count = 1;
        encoder.long(record_count);
        encoder.bytes(decoder.span(&schema)?);
        encoder.raw(SYNC_MARKER);
        Ok(())
    };
    container.for_each(write_block).unwrap();
    encoder.out
}
