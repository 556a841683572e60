//! The result of a chunk.

use std::fmt;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::runtime::error::{Error, ErrorKind, Result};
use crate::spec::manifest::{DataFile, ManifestEntry};
use crate::store::state_folder::inner_names;

/// A place in a chunk's work. There is one pass, unless rows are partitioned afresh: then there is one
/// for each new partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub pass: usize,
    pub input: usize,
    pub row: u64,
}

/// What one attempt made of a chunk, from one cursor to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Part {
    pub attempt: String,
    pub started_ms: i64,
    pub start: Cursor,
    /// Where the next part starts, unless this one finished the chunk.
    pub end: Option<Cursor>,
    pub outputs: Vec<Output>,
    /// For each input with any, the deleted rows that this part passed over.
    pub rows_deleted: Vec<(usize, u64)>,
    /// The inputs that stay in the table.
    pub kept: Vec<(usize, Kept)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    /// One file, or all those of a sorted pass.
    pub files: Vec<DataFile>,
    /// Where their rows came from. Unless they were sorted, this maps old positions to new.
    pub origins: Vec<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shuffle: Option<RowMap>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub input: usize,
    pub rows: Range<u64>,
    /// The positions within `rows` that were not written here.
    #[serde(
        default,
        skip_serializing_if = "RoaringTreemap::is_empty",
        with = "bitmap"
    )]
    pub dropped: RoaringTreemap,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kept {
    /// It cannot be rewritten exactly, for this reason.
    Unfit(String),
    /// This file, which is the input or a delete file for it, is damaged or missing.
    Damaged { file: String, error: Error },
    /// It did not need rewriting.
    Sound {
        /// None of the chunk's equality deletes matches any of its rows.
        is_unmatched: bool,
        /// The chunk's shared position delete files say nothing about it that `merged` does not, or
        /// if that is absent, that its own delete file does not.
        is_merged: bool,
        merged: Option<Box<ManifestEntry>>,
    },
}

/// Says that an output's rows were reordered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RowMap {
    /// The pieces of its map, within the plan's folder. There are none if no map was kept.
    #[serde(deserialize_with = "inner_names")]
    pub pieces: Vec<String>,
}

impl Kept {
    /// What becomes of an input if reading it, or its deletes, gives this error. Nothing, if no file is to blame.
    pub(crate) fn because_of(error: &Error) -> Option<Self> {
        match (error.kind(), error.bad_file()) {
            (ErrorKind::Unsupported, _) => Some(Self::Unfit(error.to_string())),
            (_, file) => Some(Self::Damaged {
                file: file?.to_owned(),
                error: error.clone(),
            }),
        }
    }

    /// Whether the input was to be rewritten, and could not be.
    pub(crate) fn is_left_out(&self) -> bool {
        matches!(self, Self::Unfit(_) | Self::Damaged { .. })
    }
}

impl Part {
    /// The files that its attempt wrote.
    pub(crate) fn written(&self) -> impl Iterator<Item = &DataFile> {
        let merged = self.kept.iter().filter_map(|(_, kept)| {
            if let Kept::Sound { merged, .. } = kept {
                merged.as_deref()
            } else {
                None
            }
        });
        self.outputs
            .iter()
            .flat_map(|output| &output.files)
            .chain(merged.map(|entry| &entry.file))
    }
}

impl Output {
    pub(crate) fn rows(&self) -> u64 {
        self.files
            .iter()
            .map(DataFile::rows)
            .fold(0, u64::saturating_add)
    }
}

impl Origin {
    pub(crate) fn written_rows(&self) -> u64 {
        self.rows
            .end
            .saturating_sub(self.rows.start)
            .saturating_sub(self.dropped.len())
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}-{}", self.pass, self.input, self.row)
    }
}

/// A portable Roaring bitmap, in Base64.
mod bitmap {
    use serde::{Deserializer, Serializer, de, ser};

    use super::*;

    pub(super) fn serialize<S: Serializer>(
        bitmap: &RoaringTreemap,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        bitmap
            .serialize_into(&mut bytes)
            .map_err(ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<RoaringTreemap, D::Error> {
        let bytes = BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(de::Error::custom)?;
        RoaringTreemap::deserialize_from(bytes.as_slice()).map_err(de::Error::custom)
    }
}
