//! The space in which spilled runs are kept.

use std::env;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::runtime::error::{Error, Result};

const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// Where pieces go. Clones share one file.
#[derive(Clone)]
pub(super) enum Scratch {
    OnDisk(SharedFile),
    InMemory,
}

/// Some bytes in scratch space.
pub(super) enum Piece {
    OnDisk(SharedFile, Range<u64>),
    InMemory(Bytes),
}

#[derive(Clone, Default)]
pub(super) struct SharedFile(Arc<Mutex<TemporaryFile>>);

/// A file that is made on first use. It has no name, so it is gone however the process ends.
#[derive(Default)]
struct TemporaryFile {
    file: Option<File>,
    bytes: u64,
}

impl Scratch {
    pub(super) fn on_disk() -> Self {
        Self::OnDisk(SharedFile::default())
    }

    /// The room that the pieces take on disk.
    pub(super) fn bytes(&self) -> u64 {
        match self {
            Self::OnDisk(file) => file.lock().bytes,
            Self::InMemory => 0,
        }
    }

    /// Keeps some parts as one piece.
    pub(super) fn put(&self, parts: &[Bytes]) -> Result<Piece> {
        match self {
            Self::OnDisk(file) => {
                let bytes = file.lock().append(parts).map_err(disk_error)?;
                Ok(Piece::OnDisk(file.clone(), bytes))
            }
            Self::InMemory => Ok(Piece::InMemory(parts.concat().into())),
        }
    }
}

impl SharedFile {
    fn lock(&self) -> MutexGuard<'_, TemporaryFile> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TemporaryFile {
    fn at(&mut self, offset: u64) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile()?,
        };
        let file = self.file.insert(file);
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }

    /// Writes at the end of the file, and returns where the parts now lie.
    fn append(&mut self, parts: &[Bytes]) -> io::Result<Range<u64>> {
        let start = self.bytes;
        let length: usize = parts.iter().map(Bytes::len).sum();

        let mut writer = BufWriter::with_capacity(length.min(WRITE_BUFFER_BYTES), self.at(start)?);
        for part in parts {
            writer.write_all(part)?;
        }
        writer.flush()?;
        drop(writer);

        self.bytes += length as u64;
        Ok(start..self.bytes)
    }
}

impl Length for Piece {
    fn len(&self) -> u64 {
        match self {
            Self::OnDisk(_, bytes) => bytes.end - bytes.start,
            Self::InMemory(bytes) => bytes.len() as u64,
        }
    }
}

impl ChunkReader for Piece {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let rest = self.get_bytes(start, self.len().saturating_sub(start) as usize)?;
        Ok(rest.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        match self {
            Self::OnDisk(file, bytes) => {
                let mut content = vec![0; length];
                let mut file = file.lock();
                file.at(bytes.start + start)?.read_exact(&mut content)?;
                Ok(content.into())
            }
            Self::InMemory(bytes) => bytes.get_bytes(start, length),
        }
    }
}

pub(super) fn disk_error(error: impl Display) -> Error {
    Error::other(format!(
        "cannot spill the sort to {}: {error}; free disk space there, point TMPDIR elsewhere, or \
         lower disk-budget-bytes",
        env::temp_dir().display()
    ))
}
