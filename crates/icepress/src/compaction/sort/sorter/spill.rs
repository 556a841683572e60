//! A run on local disk, as an Arrow stream that is compressed with LZ4.

use std::env;
use std::fmt::Display;
use std::fs::File;
use std::io::Seek;
use std::iter;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use super::block::{Block, Run};
use crate::runtime::error::{Error, Result};

/// A run in a temporary file. The file has no name, so it is gone however the process ends.
pub(super) struct Spill {
    file: File,
    /// The size of the file.
    pub bytes: u64,
}

impl Spill {
    /// Writes a run, which must have a block, to a new file.
    pub(super) fn write(mut run: Run) -> Result<Self> {
        let Some(first) = run.next().transpose()? else {
            return Err(Error::other("an empty run was to be spilled"));
        };

        // zstd would take less room, but a quarter of the whole sort's time.
        let frame = FrameInfo::new()
            .block_size(BlockSize::Max256KB)
            .block_checksums(true);
        let file = tempfile::tempfile().map_err(disk_error)?;
        let encoder = FrameEncoder::with_frame_info(frame, file);
        let mut writer =
            StreamWriter::try_new(encoder, first.batch.schema_ref()).map_err(disk_error)?;
        for block in iter::once(Ok(first)).chain(run) {
            writer.write(&block?.batch).map_err(disk_error)?;
        }

        let encoder = writer.into_inner().map_err(disk_error)?;
        let mut file = encoder.finish().map_err(disk_error)?;
        let bytes = file.stream_position().map_err(disk_error)?;
        Ok(Self { file, bytes })
    }

    /// Reads the run back. The file is gone when the run is dropped.
    pub(super) fn read(mut self) -> Result<Run> {
        self.file.rewind().map_err(disk_error)?;
        let decoder = FrameDecoder::new(self.file);
        let batches = StreamReader::try_new(decoder, None).map_err(disk_error)?;
        Ok(Box::new(batches.map(|batch| {
            let batch = batch.map_err(disk_error)?;
            Ok(Block { batch })
        })))
    }
}

fn disk_error(error: impl Display) -> Error {
    Error::other(format!(
        "cannot spill the sort to {}: {error}; free disk space there, point TMPDIR elsewhere, or \
         lower disk-budget-bytes",
        env::temp_dir().display()
    ))
}
