//! Tells from bounds and bloom filters that a file or a row group holds none of some values.
//!
//! A wrong "no" would let a deleted row come back. So only the types whose stored form and order
//! leave no doubt are judged, and in any other case the answer is that the values may be there.

use std::collections::BTreeSet;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use iceberg::spec::PrimitiveType;
use parquet::basic::ColumnOrder;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;

use super::source::Source;
use crate::runtime::error::Result;
use crate::spec::arrays::cast;
use crate::spec::column::{Column, Kind};
use crate::spec::manifest::DataFile;
use crate::spec::value::{Scalar, Value};

/// The most memory that the values of one column take. More values would rule out little.
const MAX_BYTES: usize = 16 << 20;
/// About the memory that a value takes besides its own bytes.
const BYTES_PER_VALUE: usize = 64;
/// A bloom filter is usually wrong about one value in a hundred. It is not worth a request for more
/// values than this.
const MAX_BLOOM_PROBES: usize = 256;

/// The values that are looked for in one top-level column. None of them is null.
pub(crate) struct SoughtValues {
    field_id: i32,
    of_type: PrimitiveType,
    values: BTreeSet<Key>,
    bytes: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Integer(i64),
    Bytes(Vec<u8>),
}

/// One column of one row group, as its footer describes it.
pub(super) struct StoredChunk<'a> {
    pub metadata: &'a ColumnChunkMetaData,
    pub order: ColumnOrder,
    /// The type that the file gives the column.
    pub data_type: &'a DataType,
    pub source: &'a Source,
}

impl SoughtValues {
    /// An empty set for a column, if the column's type is one that can be judged.
    pub(crate) fn for_column(column: &Column) -> Option<Self> {
        use PrimitiveType as T;
        let Kind::Primitive(of_type) = &column.kind else {
            return None;
        };
        if !matches!(
            of_type,
            T::Int | T::Long | T::Date | T::String | T::Binary | T::Uuid
        ) {
            return None;
        }
        Some(Self {
            field_id: column.id?,
            of_type: of_type.clone(),
            values: BTreeSet::new(),
            bytes: 0,
        })
    }

    /// The set with more values. Gives `None` once one is null, or there are too many.
    pub(crate) fn with(mut self, array: &ArrayRef) -> Result<Option<Self>> {
        if array.logical_null_count() > 0 {
            return Ok(None);
        }

        if self.is_of_integers() {
            let integers = cast(array, &DataType::Int64)?;
            for &integer in integers.as_primitive::<Int64Type>().values() {
                self.insert(Key::Integer(integer), 0);
            }
        } else {
            let strings = cast(array, &DataType::LargeBinary)?;
            for bytes in strings.as_binary::<i64>().iter().flatten() {
                self.insert(Key::Bytes(bytes.to_vec()), bytes.len());
            }
        }
        Ok((self.bytes <= MAX_BYTES).then_some(self))
    }

    /// Whether, by the bounds in its manifest, a file may hold one of the values.
    pub(crate) fn may_be_in(&self, file: &DataFile) -> bool {
        let metrics = file.column(self.field_id);
        let lower = self.decode(metrics.lower);
        let upper = self.decode(metrics.upper);
        self.between(lower.zip(upper)).next().is_some()
    }

    pub(super) fn field_id(&self) -> i32 {
        self.field_id
    }

    /// Whether, by its statistics and its bloom filter, a chunk may hold one of the values. The
    /// call blocks.
    pub(super) fn may_be_in_chunk(&self, chunk: &StoredChunk<'_>) -> bool {
        if !self.is_stored_plainly_as(chunk.data_type) {
            return true;
        }

        let within_bounds = self.between(chunk.bounds());
        let probes: Vec<&Key> = within_bounds.take(MAX_BLOOM_PROBES + 1).collect();
        if probes.is_empty() {
            return false;
        }
        if probes.len() > MAX_BLOOM_PROBES {
            return true;
        }
        match chunk.bloom_filter() {
            Some(filter) => probes
                .iter()
                .any(|key| key.passes(&filter, chunk.data_type)),
            None => true,
        }
    }

    fn is_of_integers(&self) -> bool {
        use PrimitiveType as T;
        matches!(self.of_type, T::Int | T::Long | T::Date)
    }

    /// Whether a file that stores the column as this type stores each value as it is sought.
    fn is_stored_plainly_as(&self, stored: &DataType) -> bool {
        use PrimitiveType as T;
        matches!(
            (&self.of_type, stored),
            (T::Int | T::Long, DataType::Int32 | DataType::Int64)
                | (T::Date, DataType::Date32)
                | (T::String, DataType::Utf8)
                | (T::Binary, DataType::Binary)
                | (T::Uuid, DataType::FixedSizeBinary(16))
        )
    }

    fn insert(&mut self, key: Key, own_bytes: usize) {
        if self.values.insert(key) {
            self.bytes += own_bytes + BYTES_PER_VALUE;
        }
    }

    fn decode(&self, bound: Option<&Value>) -> Option<Key> {
        match bound?.decode(&self.of_type)? {
            Scalar::Integer(integer) => integer.try_into().ok().map(Key::Integer),
            Scalar::Bytes(bytes) => Some(Key::Bytes(bytes.to_vec())),
            Scalar::Float(_) => None,
        }
    }

    /// The values from a lower bound to an upper one, or all of them if the bounds say nothing.
    fn between(&self, bounds: Option<(Key, Key)>) -> impl Iterator<Item = &Key> {
        // Writers disagree about the order of UUIDs.
        let is_ordered = self.of_type != PrimitiveType::Uuid;
        match bounds {
            Some((lower, upper)) if is_ordered && lower <= upper => {
                self.values.range(lower..=upper)
            }
            _ => self.values.range::<Key, _>(..),
        }
    }
}

impl Key {
    /// Whether a bloom filter may have been given this value, in a column of this type.
    fn passes(&self, filter: &Sbbf, stored: &DataType) -> bool {
        match self {
            Self::Bytes(bytes) => filter.check(bytes.as_slice()),
            Self::Integer(integer) if *stored == DataType::Int64 => filter.check(integer),
            Self::Integer(integer) => i32::try_from(*integer).is_ok_and(|it| filter.check(&it)),
        }
    }
}

impl StoredChunk<'_> {
    /// The chunk's bounds, if they are known to be in the order of its type.
    fn bounds(&self) -> Option<(Key, Key)> {
        let statistics = self.metadata.statistics()?;
        let own_order = ColumnOrder::TYPE_DEFINED_ORDER(self.metadata.column_descr().sort_order());
        if self.order != own_order || statistics.is_min_max_deprecated() {
            return None;
        }

        match statistics {
            Statistics::Int32(ints) => {
                let key = |int: &i32| Key::Integer((*int).into());
                Some((key(ints.min_opt()?), key(ints.max_opt()?)))
            }
            Statistics::Int64(longs) => {
                let key = |long: &i64| Key::Integer(*long);
                Some((key(longs.min_opt()?), key(longs.max_opt()?)))
            }
            Statistics::ByteArray(_) => {
                let key = |bytes: &[u8]| Key::Bytes(bytes.to_vec());
                let lower = key(statistics.min_bytes_opt()?);
                Some((lower, key(statistics.max_bytes_opt()?)))
            }
            _ => None,
        }
    }

    /// The chunk's bloom filter, if it has one that can be read and is smaller than the chunk.
    fn bloom_filter(&self) -> Option<Sbbf> {
        let length = self.metadata.bloom_filter_length().map(i64::from);
        if length.is_some_and(|length| length > self.metadata.compressed_size()) {
            return None;
        }
        let source = self.source.for_small_reads();
        let filter = Sbbf::read_from_column_chunk(self.metadata, &source).ok()??;
        (filter.num_blocks() > 0).then_some(filter)
    }
}
