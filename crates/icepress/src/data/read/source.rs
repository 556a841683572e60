//! A file's bytes, for decoders that read without `async`.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use tokio::runtime::Handle;

use crate::runtime::error::Error;
use crate::store::Store;

#[derive(Clone)]
pub(crate) enum Source {
    /// Bytes in memory, and where in the file they start.
    Held(u64, Bytes),
    /// Fetched as they are asked for. This blocks, so never use it on the runtime's own threads.
    Remote(Arc<Remote>),
}

pub(crate) struct Remote {
    store: Arc<dyn Store>,
    runtime: Handle,
    location: String,
    /// Nothing beyond this is fetched ahead.
    end: u64,
    window_bytes: u64,
    max_windows: usize,
    /// Recently used last.
    windows: Mutex<VecDeque<(u64, Bytes)>>,
    /// Decoders turn errors into text. This keeps the store's own, whose kind decides about retries.
    failure: Arc<OnceLock<Error>>,
}

/// Reads a source from some point on.
pub(crate) struct Stream {
    source: Source,
    next: u64,
    buffer: Bytes,
}

impl Source {
    pub(super) fn remote(
        store: Arc<dyn Store>,
        location: &str,
        size: u64,
        window_bytes: u64,
    ) -> Self {
        let (runtime, location) = (Handle::current(), location.to_owned());
        let (windows, failure) = Default::default();
        Self::Remote(Arc::new(Remote {
            store,
            runtime,
            location,
            end: size,
            window_bytes,
            max_windows: 1,
            windows,
            failure,
        }))
    }

    /// The same file, for reading at `streams` places at once before `end`, with one of `shares`
    /// equal shares of the memory for each.
    pub(crate) fn part(&self, streams: usize, shares: usize, end: u64) -> Self {
        let Self::Remote(whole) = self else {
            return self.clone();
        };
        Self::Remote(Arc::new(Remote {
            store: whole.store.clone(),
            runtime: whole.runtime.clone(),
            location: whole.location.clone(),
            end: end.min(whole.end),
            window_bytes: (whole.window_bytes / shares.max(1) as u64).clamp(64 << 10, 8 << 20),
            max_windows: if streams > 1 { streams + 1 } else { 1 },
            windows: Mutex::default(),
            failure: whole.failure.clone(),
        }))
    }

    pub(super) fn failure(&self) -> Option<Error> {
        if let Self::Remote(remote) = self {
            remote.failure.get().cloned()
        } else {
            None
        }
    }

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

    pub(super) fn exactly(&self, start: u64, length: u64) -> io::Result<Bytes> {
        Ok(self.at_least(start, length)?.slice(..length as usize))
    }

    fn at_least(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let outside = || {
            io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "an offset lies outside the data that it belongs to",
            )
        };
        let end = start
            .checked_add(length)
            .filter(|&end| end <= self.end())
            .ok_or_else(outside)?;
        let remote = match self {
            Self::Held(base, bytes) => {
                return Ok(bytes.slice(start.checked_sub(*base).ok_or_else(outside)? as usize..));
            }
            Self::Remote(_) if length == 0 => return Ok(Bytes::new()),
            Self::Remote(remote) => remote,
        };
        let mut windows = remote
            .windows
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let held = windows
            .iter()
            .position(|(base, bytes)| *base <= start && end <= base + bytes.len() as u64);
        let (base, bytes) = match held.and_then(|at| windows.remove(at)) {
            Some(window) => window,
            None => {
                if windows.len() >= remote.max_windows {
                    windows.pop_front();
                }
                let fetch = remote.store.get_range(
                    &remote.location,
                    start..end.max(start + remote.window_bytes).min(remote.end),
                );
                (
                    start,
                    remote.runtime.block_on(fetch).map_err(|error| {
                        io::Error::other(remote.failure.get_or_init(|| error).clone())
                    })?,
                )
            }
        };
        windows.push_back((base, bytes.clone()));
        Ok(bytes.slice((start - base) as usize..))
    }
}

impl BufRead for Stream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffer.is_empty() && self.next < self.source.end() {
            self.buffer = self.source.at_least(self.next, 1)?;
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
        Ok(self.exactly(start, length as u64)?)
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
        self.exactly(start, length)
    }
}
