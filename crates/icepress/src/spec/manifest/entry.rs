//! What a manifest says about one file.

use serde::{Deserialize, Serialize};

use crate::spec::field_ids::DELETE_FILE_PATH_ID;
use crate::spec::partition::Partition;
use crate::spec::value::Value;

/// What a file holds. Each discriminant is the code that a manifest stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    #[default]
    Data = 0,
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

/// What the snapshot that wrote a manifest did with a file. Each discriminant is the code that a
/// manifest stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Status {
    #[default]
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// A file's entry, with what it inherits from its manifest filled in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ManifestEntry {
    #[serde(skip)]
    pub status: Status,
    pub snapshot_id: i64,
    /// The data sequence number, which decides which deletes apply. An added entry may leave it to
    /// be inherited.
    pub sequence_number: Option<i64>,
    #[serde(skip)]
    pub file_sequence_number: Option<i64>,
    pub file: DataFile,
    /// The encoded values of the fields that icepress does not know.
    #[serde(skip)]
    pub unknown: Box<[u8]>,
}

/// A data file, a delete file or a deletion vector.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DataFile {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub partition: Partition,
    pub record_count: i64,
    pub size: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Box<Metrics>>,
    /// What is kept of the null counts where `metrics` has only some columns.
    #[serde(default, skip_serializing_if = "NullFreeColumns::is_empty")]
    pub null_free: NullFreeColumns,
    #[serde(skip)]
    pub key_metadata: Option<Box<[u8]>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_offsets: Option<Vec<i64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub equality_ids: Option<Vec<i32>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sort_order_id: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub referenced_data_file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_offset: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_size: Option<i64>,
    /// The encoded values of the fields that icepress does not know.
    #[serde(skip)]
    pub unknown: Box<[u8]>,
}

/// The columns whose null count is zero, as a bit for each field id. There is room for the ids of
/// the first hundred columns, which are those that writers count unless they are told otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct NullFreeColumns([u64; 2]);

impl NullFreeColumns {
    pub(super) fn insert(&mut self, field_id: i32) {
        let field_id = field_id.cast_unsigned();
        if let Some(word) = self.0.get_mut((field_id / u64::BITS) as usize) {
            *word |= 1 << (field_id % u64::BITS);
        }
    }

    pub(crate) fn contains(&self, field_id: i32) -> bool {
        let field_id = field_id.cast_unsigned();
        let word = self.0.get((field_id / u64::BITS) as usize);
        word.is_some_and(|word| word & (1 << (field_id % u64::BITS)) != 0)
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Values by field id, or `None` if the entry has no such map.
pub(crate) type ById<T> = Option<Vec<(i32, T)>>;

/// The sizes, counts and bounds of a file's columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Metrics {
    pub column_sizes: ById<i64>,
    pub value_counts: ById<i64>,
    pub null_counts: ById<i64>,
    pub nan_counts: ById<i64>,
    pub lower_bounds: ById<Value>,
    pub upper_bounds: ById<Value>,
}

/// What a file's metrics say about one column.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ColumnMetrics<'a> {
    pub values: Option<i64>,
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    pub lower: Option<&'a Value>,
    pub upper: Option<&'a Value>,
}

/// A file's path and content offset, which tell files apart. Several deletion vectors can share one
/// path.
pub(crate) type FileId<'a> = (&'a str, Option<i64>);

impl Metrics {
    fn memory(&self) -> usize {
        let counts = [
            &self.column_sizes,
            &self.value_counts,
            &self.null_counts,
            &self.nan_counts,
        ];
        let mut bytes = size_of::<Self>() + counts.into_iter().map(memory_of_list).sum::<usize>();
        for bounds in [&self.lower_bounds, &self.upper_bounds] {
            let values = bounds.iter().flatten().map(|(_, value)| value.0.len());
            bytes += memory_of_list(bounds) + values.sum::<usize>();
        }
        bytes
    }
}

fn memory_of_list<T>(list: &Option<Vec<T>>) -> usize {
    list.as_ref()
        .map_or(0, |list| size_of::<T>() * list.capacity())
}

fn memory_of_value(value: &Value) -> usize {
    size_of::<Value>() + value.0.len()
}

impl Content {
    pub(super) fn from_code(code: i64) -> Option<Self> {
        match code {
            0 => Some(Self::Data),
            1 => Some(Self::PositionDeletes),
            2 => Some(Self::EqualityDeletes),
            _ => None,
        }
    }
}

impl Status {
    pub(super) fn from_code(code: i64) -> Option<Self> {
        match code {
            0 => Some(Self::Existing),
            1 => Some(Self::Added),
            2 => Some(Self::Deleted),
            _ => None,
        }
    }
}

impl ManifestEntry {
    /// About the memory that the entry takes.
    pub(crate) fn memory(&self) -> u64 {
        let file = &self.file;
        let referenced = file.referenced_data_file.as_ref().map_or(0, String::len);
        let texts = file.path.len() + file.format.len() + referenced;
        let key_metadata = file.key_metadata.as_ref().map_or(0, |bytes| bytes.len());
        let opaque = self.unknown.len() + file.unknown.len() + key_metadata;
        let lists = memory_of_list(&file.split_offsets) + memory_of_list(&file.equality_ids);
        let partition: usize = file
            .partition
            .values
            .iter()
            .flatten()
            .map(memory_of_value)
            .sum();
        let metrics = file.metrics.as_deref().map_or(0, Metrics::memory);
        (size_of::<Self>() + texts + opaque + lists + partition + metrics) as u64
    }

    /// The data sequence number. An entry that has yet to inherit one is newer than all others.
    pub(crate) fn sequence(&self) -> i64 {
        self.sequence_number.unwrap_or(i64::MAX)
    }
}

impl DataFile {
    pub(crate) fn id(&self) -> FileId<'_> {
        (&self.path, self.content_offset)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.size.max(0) as u64
    }

    /// The file's size, or for a deletion vector, its share of its Puffin file.
    pub(crate) fn own_bytes(&self) -> u64 {
        if let Some(content_size) = self.content_size
            && self.is_deletion_vector()
        {
            return content_size.unsigned_abs();
        }
        self.bytes()
    }

    pub(crate) fn rows(&self) -> u64 {
        self.record_count.max(0) as u64
    }

    pub(crate) fn has_format(&self, format: &str) -> bool {
        self.format.eq_ignore_ascii_case(format)
    }

    pub(crate) fn is_deletion_vector(&self) -> bool {
        self.content == Content::PositionDeletes && self.has_format("puffin")
    }

    /// The one data file that a deletion vector or a position delete file is for, if its entry
    /// tells.
    pub(crate) fn referenced_data_file(&self) -> Option<&str> {
        if self.content != Content::PositionDeletes {
            return None;
        }
        if let Some(path) = &self.referenced_data_file {
            return Some(path);
        }

        // If the bounds of the path column are equal, every row has that path.
        let paths = self.column(DELETE_FILE_PATH_ID);
        if paths.lower != paths.upper {
            return None;
        }
        str::from_utf8(&paths.lower?.0).ok()
    }

    /// Whether this is a position delete file that may name any data file of its partition.
    pub(crate) fn is_shared_position_file(&self) -> bool {
        self.content == Content::PositionDeletes && self.referenced_data_file().is_none()
    }

    /// The stored size of one column, if the metrics give it.
    pub(crate) fn column_bytes(&self, field_id: i32) -> Option<u64> {
        let sizes = &self.metrics.as_ref()?.column_sizes;
        find_count(sizes, field_id).map(i64::unsigned_abs)
    }

    /// An equality delete file's key columns, ascending.
    pub(crate) fn key_ids(&self) -> Vec<i32> {
        let mut ids = self.equality_ids.clone().unwrap_or_default();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// What the file's metrics say about one column. A negative count is taken to be unknown.
    pub(crate) fn column(&self, field_id: i32) -> ColumnMetrics<'_> {
        let Some(metrics) = &self.metrics else {
            return ColumnMetrics::default();
        };
        ColumnMetrics {
            values: find_count(&metrics.value_counts, field_id),
            nulls: find_count(&metrics.null_counts, field_id),
            nans: find_count(&metrics.nan_counts, field_id),
            lower: find(&metrics.lower_bounds, field_id),
            upper: find(&metrics.upper_bounds, field_id),
        }
    }
}

fn find<T>(map: &ById<T>, field_id: i32) -> Option<&T> {
    let (_, value) = map.as_ref()?.iter().find(|(id, _)| *id == field_id)?;
    Some(value)
}

fn find_count(counts: &ById<i64>, field_id: i32) -> Option<i64> {
    find(counts, field_id).copied().filter(|&count| count >= 0)
}

impl ColumnMetrics<'_> {
    pub(crate) fn may_have_nulls(&self) -> bool {
        self.nulls != Some(0)
    }

    pub(crate) fn has_only_nulls(&self) -> bool {
        self.nulls.is_some() && self.nulls == self.values
    }
}
