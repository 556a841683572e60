//! What a rewrite made of a chunk, as it hands that to the commit. This is a stored format.
//!
//! A chunk's result is a chain of [`Part`]s. There is more than one if an attempt stopped early,
//! and another went on from its [`Cursor`].

use std::fmt;
use std::ops::Range;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::runtime::error::{Error, ErrorKind};
use crate::spec::manifest::{DataFile, ManifestEntry};
use crate::store::state_folder::inner_names;

/// A place in a chunk's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// This goes up by one after each part that leaves or writes [`Unwritten`] rows. Where rows are
    /// partitioned afresh, it counts from [`Cursor::ALL_PARTITIONS`].
    pub pass: usize,
    pub input: usize,
    pub row: u64,
}

impl Cursor {
    /// The first pass of those that write to every new partition at once. The first release made a
    /// pass for each new partition, and a lower number means the one with that place in their
    /// order.
    pub(crate) const ALL_PARTITIONS: usize = 1 << 30;
}

/// What one attempt made of a chunk, from one cursor to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Part {
    /// The attempt's id, which is also in the names of the files that it wrote.
    pub attempt: String,
    pub started_ms: i64,
    pub start: Cursor,
    /// Where the next part starts, unless this one finished the chunk.
    pub end: Option<Cursor>,
    pub outputs: Vec<Output>,
    /// The number of each input with deleted rows, and how many of those this part passed over.
    pub rows_deleted: Vec<(usize, u64)>,
    /// How many of all those rows were before the cutoff, in a rewrite for row retention.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows_expired: Option<u64>,
    /// The number of each input that stays in the table, and why it does.
    pub kept: Vec<(usize, Kept)>,
    /// What the next part is to write, in the place of the rows from `end` on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwritten: Option<Unwritten>,
}

/// The rows that a sort took in, and that its deadline kept from being written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unwritten {
    pub inputs: Vec<InputRows>,
    /// Where the chunk goes on once these rows are written, unless that is its end.
    pub then: Option<Cursor>,
}

/// The positions of some rows of one input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InputRows {
    pub input: usize,
    #[serde(with = "bitmap")]
    pub rows: RoaringTreemap,
}

/// New data files, and where their rows came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    /// One file, or all those of a sorted pass, which may be of several partitions.
    pub files: Vec<DataFile>,
    /// The sources of the rows. Unless the rows were sorted, this maps old positions to new.
    pub origins: Vec<Origin>,
    /// The map of the rows, which is present if they were sorted.
    #[serde(rename = "shuffle", default, skip_serializing_if = "Option::is_none")]
    pub row_map: Option<RowMap>,
}

/// A range of one input's rows that went into an output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub input: usize,
    pub rows: Range<u64>,
    /// The positions within `rows` that were not written to this output.
    #[serde(
        default,
        skip_serializing_if = "RoaringTreemap::is_empty",
        with = "bitmap"
    )]
    pub dropped: RoaringTreemap,
}

/// Why an input stays in the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kept {
    /// The input cannot be rewritten exactly, for this reason.
    Unfit(String),
    /// This file, which is the input or a delete file for it, is damaged or missing.
    Damaged { file: String, error: Error },
    /// The input did not need rewriting.
    Sound {
        /// None of the chunk's equality deletes matches any of the input's rows.
        is_unmatched: bool,
        /// The chunk's shared position delete files say nothing about the input that `merged` does
        /// not, or if that is absent, that the input's own delete file does not.
        is_merged: bool,
        /// The new delete file that holds all of the input's position deletes.
        merged: Option<Box<ManifestEntry>>,
    },
    /// With `file`, the input has the same rows without the chunk's equality deletes.
    Converted {
        /// The new delete file, unless no live row is matched. A deletion vector also holds all of
        /// the input's earlier position deletes.
        file: Option<Box<DataFile>>,
        /// The input's own position delete files whose positions `file` holds too, by their places
        /// among the chunk's deletes.
        absorbed: Vec<usize>,
    },
}

/// Says that an output's rows were reordered, and where the map of their new places is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RowMap {
    /// The pieces of the map, within the plan's folder. There are none if no map was kept.
    #[serde(deserialize_with = "inner_names")]
    pub pieces: Vec<String>,
}

impl Kept {
    /// What becomes of an input if reading it, or its deletes, gives this error. Returns `None` if
    /// no file is to blame.
    pub(crate) fn because_of(error: &Error) -> Option<Self> {
        if error.kind() == ErrorKind::Unsupported {
            return Some(Self::Unfit(error.to_string()));
        }

        let file = error.bad_file()?;
        Some(Self::Damaged {
            file: file.to_owned(),
            error: error.clone(),
        })
    }

    /// Whether the input was to be rewritten, and could not be.
    pub(crate) fn is_left_out(&self) -> bool {
        matches!(self, Self::Unfit(_) | Self::Damaged { .. })
    }

    /// The delete file that was written for the input, if one was.
    fn new_delete_file(&self) -> Option<&DataFile> {
        match self {
            Self::Sound { merged, .. } => merged.as_ref().map(|entry| &entry.file),
            Self::Converted { file, .. } => file.as_deref(),
            Self::Unfit(_) | Self::Damaged { .. } => None,
        }
    }
}

impl Part {
    /// The data files and delete files that the part's attempt wrote.
    pub(crate) fn written(&self) -> impl Iterator<Item = &DataFile> {
        let data_files = self.outputs.iter().flat_map(|output| &output.files);
        let delete_files = self
            .kept
            .iter()
            .filter_map(|(_, kept)| kept.new_delete_file());
        data_files.chain(delete_files)
    }
}

impl Output {
    /// The number of rows in all of the output's files.
    pub(crate) fn rows(&self) -> u64 {
        self.files
            .iter()
            .map(DataFile::rows)
            .fold(0, u64::saturating_add)
    }
}

impl Origin {
    /// The positions of the rows in the range that were not dropped.
    pub(crate) fn positions(&self) -> RoaringTreemap {
        let mut rows = RoaringTreemap::new();
        rows.insert_range(self.rows.clone());
        rows - &self.dropped
    }

    /// The number of rows in the range that were not dropped.
    pub(crate) fn written_rows(&self) -> u64 {
        let rows = self.rows.end.saturating_sub(self.rows.start);
        rows.saturating_sub(self.dropped.len())
    }
}

/// A cursor's text names the file of the part that starts at it, so it must not change.
impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}-{}", self.pass, self.input, self.row)
    }
}

/// Stores a Roaring bitmap in its portable format, as Base64 text.
mod bitmap {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use roaring::RoaringTreemap;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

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
        let text = String::deserialize(deserializer)?;
        let bytes = BASE64_STANDARD.decode(text).map_err(de::Error::custom)?;
        RoaringTreemap::deserialize_from(bytes.as_slice()).map_err(de::Error::custom)
    }
}
