//! The file formats that can be read.

use super::batches::Batches;
use super::source::Source;
use super::stored_column::{ColumnResolver, StoredColumn};
use super::{avro, orc};
use crate::runtime::error::Result;
use crate::spec::manifest::DataFile;

#[derive(Clone, Copy)]
pub(super) enum FileFormat {
    Parquet,
    Sequential(SequentialFormat),
}

/// A format whose files are always read from their start, with all of their columns.
#[derive(Clone, Copy)]
pub(super) enum SequentialFormat {
    Orc,
    Avro,
}

/// Whether icepress can read a file's format.
pub(crate) fn is_readable(file: &DataFile) -> bool {
    FileFormat::of(file).is_some()
}

impl FileFormat {
    pub(super) fn of(file: &DataFile) -> Option<Self> {
        if file.has_format("parquet") {
            Some(Self::Parquet)
        } else if file.has_format("orc") {
            Some(Self::Sequential(SequentialFormat::Orc))
        } else if file.has_format("avro") {
            Some(Self::Sequential(SequentialFormat::Avro))
        } else {
            None
        }
    }
}

impl SequentialFormat {
    /// Starts to read a file. Returns its top-level columns and its rows.
    pub(super) fn open(
        self,
        source: &Source,
        resolver: &ColumnResolver,
    ) -> Result<(Vec<StoredColumn>, Batches)> {
        match self {
            Self::Orc => orc::open(source, resolver),
            Self::Avro => avro::open(source, resolver),
        }
    }
}
