//! A cursor that keeps its page and its dictionary between uses only while memory allows.
//!
//! A table can have thousands of leaf columns, each with a page of a megabyte. The cursors that do
//! not fit are closed, and later decode their page again.

use std::mem;

use icepress_parquet::{Bookmark, ChunkCursor};
use parquet::errors::Result;

use crate::runtime::allowance::{Allowance, Claim};

/// The memory that a cursor holds even with no page.
const CURSOR_BYTES: u64 = 1 << 10;

/// A place in one column chunk.
#[derive(Default)]
pub(crate) enum ResumableCursor {
    #[default]
    AtStart,
    Open {
        cursor: Box<ChunkCursor>,
        _memory: Claim,
    },
    Closed(Bookmark),
    AtEnd,
}

impl ResumableCursor {
    /// Lets `work` take rows. `open` gives a new cursor at the chunk's start, if one is needed. Its
    /// source holds `source_bytes`.
    pub(crate) fn read(
        &mut self,
        memory: &Allowance,
        source_bytes: u64,
        open: impl FnOnce() -> Result<ChunkCursor>,
        work: impl FnOnce(&mut ChunkCursor) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = match mem::replace(self, Self::AtEnd) {
            Self::AtStart => Box::new(open()?),
            Self::Open { cursor, .. } => cursor,
            Self::Closed(bookmark) => Box::new(open()?.resuming(bookmark)?),
            Self::AtEnd => {
                let message = "more rows were asked of a column than its row group has";
                return Err(parquet::errors::ParquetError::General(message.to_owned()));
            }
        };
        work(&mut cursor)?;

        if cursor.rows_left() > 0 {
            *self = match memory.claim(CURSOR_BYTES + source_bytes + cursor.memory()) {
                Some(claim) => Self::Open {
                    cursor,
                    _memory: claim,
                },
                None => Self::Closed(cursor.bookmark()),
            };
        }
        Ok(())
    }
}
