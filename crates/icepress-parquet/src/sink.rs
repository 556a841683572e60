//! Collects a file's bytes without copying its pages.
//!
//! The `parquet` crate's writer lays out the file, and wants every byte to pass through it. So
//! pages go straight to the [`Sink`], and the writer reads as many bytes from a [`Placeholder`],
//! which the sink drops.

use std::io::{self, Read, Write};
use std::mem;

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

/// The bytes of a file that the caller has not yet taken.
#[derive(Default)]
pub(crate) struct Sink {
    pieces: Vec<Bytes>,
    /// What the writer has written since the last piece.
    open_piece: Vec<u8>,
    /// How many of the writer's next bytes only stand for pages that are already in `pieces`.
    bytes_to_drop: usize,
}

impl Sink {
    /// Appends `pages`. The writer must have been flushed, and must next write a placeholder of
    /// exactly their size.
    pub(crate) fn add_pages(&mut self, pages: Vec<Bytes>) {
        self.end_piece();
        self.bytes_to_drop += pages.iter().map(Bytes::len).sum::<usize>();
        self.pieces.extend(pages);
    }

    /// Takes everything that has been collected.
    pub(crate) fn take(&mut self) -> Vec<Bytes> {
        self.end_piece();
        mem::take(&mut self.pieces)
    }

    fn end_piece(&mut self) {
        if !self.open_piece.is_empty() {
            let piece = mem::take(&mut self.open_piece);
            self.pieces.push(piece.into());
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let dropped = self.bytes_to_drop.min(bytes.len());
        self.bytes_to_drop -= dropped;
        self.open_piece.extend_from_slice(&bytes[dropped..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An endless source of bytes that mean nothing, which the writer reads in place of pages.
pub(crate) struct Placeholder;

impl Length for Placeholder {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Placeholder {
    type T = Self;

    fn get_read(&self, _start: u64) -> Result<Self> {
        Ok(Self)
    }

    fn get_bytes(&self, _start: u64, length: usize) -> Result<Bytes> {
        Ok(vec![0; length].into())
    }
}

impl Read for Placeholder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        Ok(out.len())
    }
}
