//! What a manifest says about one file.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::spec::field_ids::PATH_ID;
use crate::spec::partition::Partition;
use crate::spec::value::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    #[default]
    Data = 0,
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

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
    /// The data sequence number, which decides which deletes apply. An added entry may leave it to be inherited.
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
    #[serde(skip)]
    pub unknown: Box<[u8]>,
}

/// Values by field id.
pub(crate) type ById<T> = Option<Vec<(i32, T)>>;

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

/// Tells files apart. Several deletion vectors can share one path.
pub(crate) type FileId<'a> = (&'a str, Option<i64>);

impl ManifestEntry {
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

    /// Its size, or for a vector, its share of its Puffin file.
    pub(crate) fn own_bytes(&self) -> u64 {
        self.content_size
            .filter(|_| self.is_deletion_vector())
            .map_or(self.bytes(), i64::unsigned_abs)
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

    /// The one data file that a vector or a position delete file is for, if its entry tells.
    pub(crate) fn referenced_data_file(&self) -> Option<&str> {
        if self.content != Content::PositionDeletes {
            return None;
        }
        self.referenced_data_file.as_deref().or_else(|| {
            let paths = self.column(PATH_ID);
            str::from_utf8(&paths.lower.filter(|_| paths.lower == paths.upper)?.0).ok()
        })
    }

    /// An equality delete file's key columns, ascending.
    pub(crate) fn key_ids(&self) -> Vec<i32> {
        self.equality_ids
            .iter()
            .flatten()
            .copied()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    pub(crate) fn column(&self, field_id: i32) -> ColumnMetrics<'_> {
        fn find<T>(map: &ById<T>, field_id: i32) -> Option<&T> {
            map.as_ref()?
                .iter()
                .find(|(id, _)| *id == field_id)
                .map(|(_, value)| value)
        }
        let Some(metrics) = &self.metrics else {
            return ColumnMetrics::default();
        };
        let count = |map| {
            find(map, field_id)
                .copied()
                .filter(|&count: &i64| count >= 0)
        };
        ColumnMetrics {
            values: count(&metrics.value_counts),
            nulls: count(&metrics.null_counts),
            nans: count(&metrics.nan_counts),
            lower: find(&metrics.lower_bounds, field_id),
            upper: find(&metrics.upper_bounds, field_id),
        }
    }
}

impl ColumnMetrics<'_> {
    pub(crate) fn may_have_nulls(&self) -> bool {
        self.nulls != Some(0)
    }

    pub(crate) fn has_only_nulls(&self) -> bool {
        self.nulls.is_some() && self.nulls == self.values
    }
}
