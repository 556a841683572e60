//! A file's bytes, for decoders that read without `async`.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use tokio::runtime::Handle;

use crate::runtime::error::Error;
use crate::store::Store;

/// The smallest size to which a source's windows are set.
const MIN_WINDOW_BYTES: u64 = 64 << 10;
/// The largest size to which the windows of a [`Source::part`] are set.
const MAX_PART_WINDOW_BYTES: u64 = 8 << 20;
/// So many shares that the windows of a [`Source::part`] have the smallest size.
const SHARES_FOR_SMALLEST_WINDOWS: usize = usize::MAX;
/// The end of a [`Source::part`] that reaches as far as its source does.
const END_OF_FILE: u64 = u64::MAX;

/// Where a decoder gets the bytes of a file.
#[derive(Clone)]
pub(crate) enum Source {
    /// An offset in the file, and the bytes from there on, held in memory.
    Held(u64, Bytes),
    /// Bytes that are fetched as they are asked for. Reading them blocks, so never do it on the
    /// runtime's own threads.
    Remote(Arc<Remote>),
}

/// A file in the store, and the ranges of it that were fetched last.
pub(crate) struct Remote {
    store: Arc<dyn Store>,
    runtime: Handle,
    location: String,
    /// Nothing beyond this offset is fetched.
    end: u64,
    /// How much is fetched at a time, unless more is asked for.
    window_bytes: u64,
    max_windows: usize,
    /// The ranges in memory, with the most recently used one last.
    windows: Mutex<VecDeque<Window>>,
    /// The store's first error, whose kind decides about retries. It is kept here because decoders
    /// turn errors into text.
    store_error: Arc<OnceLock<Error>>,
}

/// A range of a file that is in memory.
struct Window {
    start: u64,
    bytes: Bytes,
}

/// Reads a source from some point on.
pub(crate) struct Stream {
    source: Source,
    /// The offset of the first byte after the buffer.
    next: u64,
    buffer: Bytes,
}

impl Source {
    /// A file of `size` bytes, of which about `window_bytes` are fetched at a time.
    pub(super) fn remote(
        store: Arc<dyn Store>,
        location: &str,
        size: u64,
        window_bytes: u64,
    ) -> Self {
        Self::Remote(Arc::new(Remote {
            store,
            runtime: Handle::current(),
            location: location.to_owned(),
            end: size,
            window_bytes: window_bytes.max(MIN_WINDOW_BYTES),
            max_windows: 1,
            windows: Mutex::default(),
            store_error: Arc::default(),
        }))
    }

    /// Another source of this file, for reading at `streams` places at once before `end`. Each
    /// stream gets one of `shares` equal shares of the memory.
    pub(crate) fn part(&self, streams: usize, shares: usize, end: u64) -> Self {
        let Self::Remote(whole) = self else {
            return self.clone();
        };
        let share_bytes = whole.window_bytes / shares.max(1) as u64;
        Self::Remote(Arc::new(Remote {
            store: whole.store.clone(),
            runtime: whole.runtime.clone(),
            location: whole.location.clone(),
            end: end.min(whole.end),
            window_bytes: share_bytes.clamp(MIN_WINDOW_BYTES, MAX_PART_WINDOW_BYTES),
            max_windows: if streams > 1 { streams + 1 } else { 1 },
            windows: Mutex::default(),
            store_error: whole.store_error.clone(),
        }))
    }

    /// Another source of this file, which fetches `window_bytes` at a time.
    pub(super) fn with_window_bytes(&self, window_bytes: u64) -> Self {
        let Self::Remote(whole) = self else {
            return self.clone();
        };
        Self::Remote(Arc::new(Remote {
            store: whole.store.clone(),
            runtime: whole.runtime.clone(),
            location: whole.location.clone(),
            end: whole.end,
            window_bytes: window_bytes.max(MIN_WINDOW_BYTES),
            max_windows: 1,
            windows: Mutex::default(),
            store_error: whole.store_error.clone(),
        }))
    }

    /// Another source of this file, for one decoder that reads all of it in order.
    pub(super) fn for_sequential_reads(&self) -> Self {
        self.part(1, 1, END_OF_FILE)
    }

    /// Another source of this file, which fetches little beyond what it is asked for.
    pub(super) fn for_small_reads(&self) -> Self {
        self.part(1, SHARES_FOR_SMALLEST_WINDOWS, END_OF_FILE)
    }

    /// Another source of this file, for reading at two places at once, anywhere in the file, with
    /// the least memory for each.
    pub(crate) fn for_small_reads_at_two_places(&self) -> Self {
        self.part(2, SHARES_FOR_SMALLEST_WINDOWS, END_OF_FILE)
    }

    /// The least that is held for each place at which this source is read.
    pub(crate) fn least_bytes_per_stream(&self) -> u64 {
        match self {
            Self::Held(..) => 0,
            Self::Remote(_) => MIN_WINDOW_BYTES,
        }
    }

    /// The first error that the store gave to this source or to another part of the same file.
    pub(super) fn store_error(&self) -> Option<Error> {
        match self {
            Self::Held(..) => None,
            Self::Remote(remote) => remote.store_error.get().cloned(),
        }
    }

    /// The offset in the file at which this source ends.
    pub(super) fn end(&self) -> u64 {
        match self {
            Self::Held(start, bytes) => start + bytes.len() as u64,
            Self::Remote(remote) => remote.end,
        }
    }

    pub(super) fn stream(&self, start: u64) -> Stream {
        Stream {
            source: self.clone(),
            next: start,
            buffer: Bytes::new(),
        }
    }

    pub(super) fn read_exactly(&self, start: u64, length: u64) -> io::Result<Bytes> {
        Ok(self.read_at_least(start, length)?.slice(..length as usize))
    }

    /// Reads `length` bytes from `start`, with whatever follows them in memory.
    fn read_at_least(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.checked_add(length).ok_or_else(out_of_range)?;
        if end > self.end() {
            return Err(out_of_range());
        }

        match self {
            Self::Held(held_start, bytes) => {
                let skipped = start.checked_sub(*held_start).ok_or_else(out_of_range)?;
                Ok(bytes.slice(skipped as usize..))
            }
            Self::Remote(remote) => remote.read_at_least(start..end),
        }
    }
}

impl Remote {
    /// Reads a range and the rest of the window that holds it. If none does, a new window is
    /// fetched, which takes the place of the least recently used one once there is no more room.
    fn read_at_least(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }

        let mut windows = self.windows.lock().unwrap_or_else(PoisonError::into_inner);
        let held = windows.iter().position(|window| window.contains(&range));
        let window = match held.and_then(|at| windows.remove(at)) {
            Some(window) => window,
            None => {
                if windows.len() >= self.max_windows {
                    windows.pop_front();
                }
                self.fetch_window(&range)?
            }
        };

        let bytes = window.bytes.slice((range.start - window.start) as usize..);
        windows.push_back(window);
        Ok(bytes)
    }

    /// Fetches a window that starts with a range.
    fn fetch_window(&self, range: &Range<u64>) -> io::Result<Window> {
        let start = range.start;
        let end = range.end.max(start + self.window_bytes).min(self.end);
        let fetch = self.store.get_range(&self.location, start..end);
        match self.runtime.block_on(fetch) {
            Ok(bytes) => Ok(Window { start, bytes }),
            Err(error) => {
                let first_error = self.store_error.get_or_init(|| error);
                Err(io::Error::other(first_error.clone()))
            }
        }
    }
}

impl Window {
    fn contains(&self, range: &Range<u64>) -> bool {
        self.start <= range.start && range.end <= self.start + self.bytes.len() as u64
    }
}

fn out_of_range() -> io::Error {
    io::Error::new(
        io::ErrorKind::UnexpectedEof,
        "an offset lies outside the data that it belongs to",
    )
}

impl BufRead for Stream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffer.is_empty() && self.next < self.source.end() {
            self.buffer = self.source.read_at_least(self.next, 1)?;
            self.next += self.buffer.len() as u64;
        }
        Ok(&self.buffer)
    }

    fn consume(&mut self, count: usize) {
        self.buffer.advance(count);
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl parquet::file::reader::Length for Source {
    fn len(&self) -> u64 {
        self.end()
    }
}

impl parquet::file::reader::ChunkReader for Source {
    type T = Stream;

    fn get_read(&self, start: u64) -> Result<Stream, ParquetError> {
        Ok(self.stream(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.read_exactly(start, length as u64)?)
    }
}

impl orc_rust::reader::ChunkReader for Source {
    type T = Stream;

    fn len(&self) -> u64 {
        self.end()
    }

    fn get_read(&self, start: u64) -> io::Result<Stream> {
        Ok(self.stream(start))
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        self.read_exactly(start, length)
    }
}
