//! Collects a file's bytes without copying its pages.
//!
//! The `parquet` crate's writer lays out the file, and wants every byte to pass through it. So pages go
//! straight to the [`Sink`], and the writer is given a [`Blank`] of their size, which the sink drops.

use std::io::{self, Read, Write};

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use crate::Result;

#[derive(Default)]
pub(crate) struct Sink {
    pieces: Vec<Bytes>,
    written: Vec<u8>,
    blanks_due: usize,
}

pub(crate) struct Blank;

impl Sink {
    /// The writer must have been flushed, and must next write blanks for exactly these.
    pub(crate) fn add_pages(&mut self, pages: Vec<Bytes>) {
        self.end_piece();
        self.blanks_due += pages.iter().map(Bytes::len).sum::<usize>();
        self.pieces.extend(pages);
    }

    pub(crate) fn take(&mut self) -> Vec<Bytes> {
        self.end_piece();
        std::mem::take(&mut self.pieces)
    }

    fn end_piece(&mut self) {
        self.pieces
            .extend((!self.written.is_empty()).then(|| std::mem::take(&mut self.written).into()));
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let blanks = self.blanks_due.min(bytes.len());
        self.blanks_due -= blanks;
        self.written.extend_from_slice(&bytes[blanks..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Length for Blank {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Blank {
    type T = Self;

    fn get_read(&self, _start: u64) -> Result<Self> {
        Ok(Self)
    }

    fn get_bytes(&self, _start: u64, length: usize) -> Result<Bytes> {
        Ok(vec![0; length].into())
    }
}

impl Read for Blank {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        Ok(out.len())
    }
}
