//! A run on local disk. Its file has no name, so it is gone however the process ends.

use std::fs::File;
use std::io::Seek;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;

use super::{Block, Run};
use crate::error::{Error, Result};

pub(super) struct Spill {
    file: File,
    pub bytes: u64,
}

impl Spill {
    pub(super) fn write(mut run: Run) -> Result<Self> {
        let first = run.next().ok_or_else(|| Error::other("an empty run was to be spilled"))??;
        let mut encoder = tempfile::tempfile().and_then(|file| zstd::Encoder::new(file, 1)).map_err(disk_error)?;
        encoder.include_checksum(true).map_err(disk_error)?;
        let mut writer = StreamWriter::try_new(encoder, first.0.schema_ref()).map_err(disk_error)?;
        for block in [Ok(first)].into_iter().chain(run) {
            writer.write(&block?.0).map_err(disk_error)?;
        }
        let mut file = writer.into_inner().map_err(disk_error)?.finish().map_err(disk_error)?;
        Ok(Self { bytes: file.stream_position().map_err(disk_error)?, file })
    }

    pub(super) fn read(mut self) -> Result<Run> {
        let decoder = self.file.rewind().and_then(|()| zstd::Decoder::new(self.file)).map_err(disk_error)?;
        let mut reader = StreamReader::try_new(decoder, None).map_err(disk_error)?;
        Ok(Box::new(std::iter::from_fn(move || match reader.next() {
            Some(batch) => Some(batch.map(Block).map_err(disk_error)),
            // The checksum comes after the last block.
            None => std::io::copy(reader.get_mut(), &mut std::io::sink()).err().map(|error| Err(disk_error(error))),
        })))
    }
}

fn disk_error(error: impl std::fmt::Display) -> Error {
    Error::other(format!(
        "cannot spill the sort to {}: {error}; free disk space there, point TMPDIR elsewhere, or lower disk-budget-bytes",
        std::env::temp_dir().display()
    ))
}
