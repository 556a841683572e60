//! A run on local disk. Its file has no name, so it is gone however the process ends.

use std::fs::File;
use std::io::Seek;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use super::{Block, Run};
use crate::runtime::error::{Error, Result};

pub(super) struct Spill {
    file: File,
    pub bytes: u64,
}

impl Spill {
    pub(super) fn write(mut run: Run) -> Result<Self> {
        let first = run
            .next()
            .ok_or_else(|| Error::other("an empty run was to be spilled"))??;
        // zstd would take less room, but a quarter of the whole sort's time.
        let frame = FrameInfo::new()
            .block_size(BlockSize::Max256KB)
            .block_checksums(true);
        let encoder =
            FrameEncoder::with_frame_info(frame, tempfile::tempfile().map_err(disk_error)?);
        let mut writer =
            StreamWriter::try_new(encoder, first.0.schema_ref()).map_err(disk_error)?;
        for block in [Ok(first)].into_iter().chain(run) {
            writer.write(&block?.0).map_err(disk_error)?;
        }
        let mut file = writer
            .into_inner()
            .map_err(disk_error)?
            .finish()
            .map_err(disk_error)?;
        Ok(Self {
            bytes: file.stream_position().map_err(disk_error)?,
            file,
        })
    }

    pub(super) fn read(mut self) -> Result<Run> {
        self.file.rewind().map_err(disk_error)?;
        let reader =
            StreamReader::try_new(FrameDecoder::new(self.file), None).map_err(disk_error)?;
        Ok(Box::new(
            reader.map(|batch| batch.map(Block).map_err(disk_error)),
        ))
    }
}

fn disk_error(error: impl std::fmt::Display) -> Error {
    Error::other(format!(
        "cannot spill the sort to {}: {error}; free disk space there, point TMPDIR elsewhere, or lower disk-budget-bytes",
        std::env::temp_dir().display()
    ))
}
