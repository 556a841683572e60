//! Decodes ORC files. A file that the ORC library and Iceberg Java would read differently is
//! refused as unsupported.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{ArrowError, Schema};
use bytes::Bytes;
use chrono::DateTime;
use chrono_tz::Tz;
use orc_rust::ArrowReaderBuilder;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::error::OrcError;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{ColumnStatistics, Footer, PostScript, StripeFooter, Type};
use prost::Message;

use super::batches::{Batches, SEQUENTIAL_STEP_ROWS, join_steps};
use super::source::Source;
use super::stored_column::{ColumnResolver, FieldIds, StoredColumn};
use crate::runtime::error::{Error, OrCorrupt, Result};

/// The number of Apache ORC's C++ writer, which PyArrow uses.
const CPP_WRITER: u32 = 1;
/// The place of the root struct among a file's types.
const ROOT_TYPE: usize = 0;
const UTC_NAMES: [&str; 6] = ["UTC", "GMT", "Etc/UTC", "Etc/GMT", "Universal", "Zulu"];
/// The times from 2 January 1970 to 31 December 2037. Outside them, Java's offsets for a time zone
/// are not the library's.
const AGREED_ZONES_MS: Range<i64> = 86_400_000..2_145_830_400_000;

/// The range of a timestamp column. An end that the statistics do not give is the furthest `i64`.
struct TimeBounds {
    earliest_ms: i64,
    latest_ms: i64,
}

/// Starts to read a file. Returns its top-level columns and its rows.
pub(super) fn open(
    source: &Source,
    resolver: &ColumnResolver,
) -> Result<(Vec<StoredColumn>, Batches)> {
    let builder = ArrowReaderBuilder::try_new(source.for_sequential_reads()).or_corrupt()?;
    let compression = builder.file_metadata().compression();
    let footer = read_footer(source, compression)?;

    check_names(&footer)?;
    let zones = writer_zones(source, &footer, compression)?;
    check_zones(&zones)?;
    check_timestamps(&footer, &zones)?;
    check_no_chars(&footer)?;

    let ids = ids_of(&footer.types, ROOT_TYPE)?.children;
    let columns = StoredColumn::of_file(builder.schema().fields(), &ids, resolver)?;

    // No timestamp in ORC has a unit of its own.
    let lacks_unit = |_leaf: usize| true;
    let fields: Vec<_> = columns
        .iter()
        .map(|column| column.field_with_units(resolver, &lacks_unit))
        .collect();
    let reader = builder
        .with_schema(Arc::new(Schema::new(fields)))
        .with_batch_size(SEQUENTIAL_STEP_ROWS)
        .build();
    let batches = reader.map(|batch| batch.map_err(decoding_error));
    Ok((columns, join_steps(batches)))
}

/// Turns the library's error into ours. A timestamp that does not fit is no sign of damage.
fn decoding_error(error: ArrowError) -> Error {
    if let ArrowError::ExternalError(cause) = &error
        && matches!(cause.downcast_ref(), Some(OrcError::DecodeTimestamp { .. }))
    {
        return Error::unsupported(
            "a timestamp is finer than its column, or outside what that can hold",
        );
    }
    Error::corrupt(error)
}

/// Refuses a file whose columns are called `_col0`, `_col1` and so on, as old Hive calls them. Java
/// then goes by a column's place in the query, whatever ids or the name mapping say, so there is no
/// one answer to what the file's rows are.
fn check_names(footer: &Footer) -> Result<()> {
    let is_numbered = |name: &String| {
        name.strip_prefix("_col")
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    if let Some(root) = footer.types.first()
        && root.field_names.iter().all(is_numbered)
    {
        return Err(Error::unsupported(
            "the file's columns are named _col0, _col1 and so on, which Iceberg Java reads by \
             their place in each query",
        ));
    }
    Ok(())
}

fn check_no_chars(footer: &Footer) -> Result<()> {
    for stored in &footer.types {
        if stored.kind() == Kind::Char {
            return Err(Error::unsupported(
                "the file has an ORC char column, whose padding readers treat differently",
            ));
        }
    }
    Ok(())
}

fn check_zones(zones: &[String]) -> Result<()> {
    for zone in zones {
        if zone.parse::<Tz>().is_err() {
            return Err(Error::unsupported(format!(
                "the file was written in the time zone `{zone}`, which only Java knows"
            )));
        }
    }
    Ok(())
}

/// Checks each timestamp column by its statistics, since the library decodes some timestamps
/// wrongly without an error.
fn check_timestamps(footer: &Footer, zones: &[String]) -> Result<()> {
    let non_utc_zone = zones
        .iter()
        .find(|zone| !UTC_NAMES.contains(&zone.as_str()));

    for (at, stored) in footer.types.iter().enumerate() {
        let statistics = footer.statistics.get(at);
        let is_empty = statistics.is_some_and(|statistics| statistics.number_of_values == Some(0));
        let is_timestamp = matches!(stored.kind(), Kind::Timestamp | Kind::TimestampInstant);
        if is_empty || !is_timestamp {
            continue;
        }

        let bounds = TimeBounds::of(statistics);
        if let Some(zone) = non_utc_zone
            && stored.kind() == Kind::Timestamp
            && !bounds.are_within(&AGREED_ZONES_MS)
        {
            return Err(Error::unsupported(format!(
                "the file was written in the time zone {zone}, and may have timestamps before \
                 1970 or after 2037, which readers shift differently"
            )));
        }
        if bounds.are_known() && !bounds.are_representable() {
            return Err(Error::unsupported(
                "the file has a timestamp so far off that it would be read as null",
            ));
        }
        if footer.writer == Some(CPP_WRITER) && bounds.earliest_ms <= 0 {
            return Err(Error::unsupported(
                "ORC's C++ writer wrote the file, and it may have timestamps before 1970, whose \
                 fractions readers take differently",
            ));
        }
    }
    Ok(())
}

impl TimeBounds {
    fn of(statistics: Option<&ColumnStatistics>) -> Self {
        let times = statistics.and_then(|statistics| statistics.timestamp_statistics.as_ref());
        let earliest_ms = times.and_then(|times| times.minimum_utc.or(times.minimum));
        let latest_ms = times.and_then(|times| times.maximum_utc.or(times.maximum));
        Self {
            earliest_ms: earliest_ms.unwrap_or(i64::MIN),
            latest_ms: latest_ms.unwrap_or(i64::MAX),
        }
    }

    fn are_known(&self) -> bool {
        self.earliest_ms > i64::MIN && self.latest_ms < i64::MAX
    }

    fn are_within(&self, range_ms: &Range<i64>) -> bool {
        range_ms.contains(&self.earliest_ms) && range_ms.contains(&self.latest_ms)
    }

    /// Whether a [`DateTime`] can hold both ends.
    fn are_representable(&self) -> bool {
        DateTime::from_timestamp_millis(self.earliest_ms).is_some()
            && DateTime::from_timestamp_millis(self.latest_ms).is_some()
    }
}

/// The time zones that the file's stripes were written in.
fn writer_zones(
    source: &Source,
    footer: &Footer,
    compression: Option<Compression>,
) -> Result<Vec<String>> {
    let source = source.for_small_reads();
    let mut zones = Vec::new();
    for stripe in &footer.stripes {
        let start = stripe
            .offset()
            .saturating_add(stripe.index_length())
            .saturating_add(stripe.data_length());
        let stored = source
            .read_exactly(start, stripe.footer_length())
            .or_corrupt()?;
        let stripe_footer: StripeFooter = decode_message(stored, compression)?;
        if let Some(zone) = stripe_footer.writer_timezone {
            zones.push(zone);
        }
    }
    Ok(zones)
}

fn decode_message<T: Message + Default>(
    stored: Bytes,
    compression: Option<Compression>,
) -> Result<T> {
    let mut plain = Vec::new();
    Decompressor::new(stored, compression, Vec::new())
        .read_to_end(&mut plain)
        .or_corrupt()?;
    T::decode(plain.as_slice()).or_corrupt()
}

/// Reads the whole footer. The ORC library leaves out the attributes of its types, where Iceberg
/// keeps field ids.
fn read_footer(source: &Source, compression: Option<Compression>) -> Result<Footer> {
    // A file ends with the footer, the postscript, and one byte for the postscript's length.
    let mut offset = source.end();
    let mut read_previous = |length: u64| {
        offset = offset
            .checked_sub(length)
            .ok_or_else(|| Error::corrupt("the footer is longer than the file"))?;
        source.read_exactly(offset, length).or_corrupt()
    };

    let postscript_length = read_previous(1)?[0];
    let postscript = PostScript::decode(read_previous(postscript_length.into())?).or_corrupt()?;
    decode_message(read_previous(postscript.footer_length())?, compression)
}

/// The field ids of the type at one place in a file's list of types, and of those below it.
fn ids_of(types: &[Type], at: usize) -> Result<FieldIds> {
    let not_a_tree = || Error::corrupt("the file's types do not form a tree");
    let stored = types.get(at).ok_or_else(not_a_tree)?;
    // Children come after their parent, which rules out a cycle.
    if stored.subtypes.iter().any(|&child| child as usize <= at) {
        return Err(not_a_tree());
    }

    let id = stored
        .attributes
        .iter()
        .find(|attribute| attribute.key() == "iceberg.id")
        .and_then(|attribute| attribute.value().parse().ok());
    let mut children = Vec::new();
    for &child in &stored.subtypes {
        children.push(ids_of(types, child as usize)?);
    }
    Ok(FieldIds { id, children })
}
