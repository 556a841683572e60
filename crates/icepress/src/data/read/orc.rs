//! ORC files. Those that the ORC library and Iceberg Java would read differently are refused as unsupported.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{ArrowError, Schema};
use bytes::Bytes;
use chrono::DateTime;
use orc_rust::ArrowReaderBuilder;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::error::OrcError;
use orc_rust::proto::{Footer, PostScript, StripeFooter, Type, r#type::Kind};
use prost::Message;

use super::shape::{ColumnResolver, Ids, Shape};
use super::source::Source;
use super::{BATCH_ROWS, Batches};
use crate::runtime::error::{Error, OrCorrupt, Result};

/// The number of Apache ORC's C++ writer, which PyArrow uses.
const CPP_WRITER: u32 = 1;
const UTC_NAMES: [&str; 6] = ["UTC", "GMT", "Etc/UTC", "Etc/GMT", "Universal", "Zulu"];
/// From 2 January 1970 to 31 December 2037. Outside it, Java's offsets for a time zone are not the library's.
const AGREED_ZONES_MS: Range<i64> = 86_400_000..2_145_830_400_000;

pub(super) fn open(source: &Source, hints: &ColumnResolver) -> Result<(Vec<Shape>, Batches)> {
    let builder = ArrowReaderBuilder::try_new(source.part(1, 1, u64::MAX)).or_corrupt()?;
    let compression = builder.file_metadata().compression();
    let footer = read_footer(source, compression)?;
    check_names(&footer)?;
    check_timestamps(&footer, &writer_zones(source, &footer, compression)?)?;
    if footer
        .types
        .iter()
        .any(|stored| stored.kind() == Kind::Char)
    {
        return Err(Error::unsupported(
            "the file has an ORC char column, whose padding readers treat differently",
        ));
    }
    let shapes = Shape::of_file(
        builder.schema().fields(),
        &ids_of(&footer.types, 0)?.children,
        hints,
    )?;
    let fields: Vec<_> = shapes
        .iter()
        .map(|shape| shape.with_units(hints, &|_| true))
        .collect();
    let reader = builder
        .with_schema(Arc::new(Schema::new(fields)))
        .with_batch_size(BATCH_ROWS as usize / 4)
        .build();
    Ok((shapes, Box::new(reader.map(|batch| batch.map_err(explain)))))
}

fn explain(error: ArrowError) -> Error {
    match &error {
        ArrowError::ExternalError(cause)
            if matches!(cause.downcast_ref(), Some(OrcError::DecodeTimestamp { .. })) =>
        {
            Error::unsupported(
                "a timestamp is finer than its column, or outside what that can hold",
            )
        }
        _ => Error::corrupt(error),
    }
}

/// Old Hive calls every column `_col0`, `_col1` and so on. Java then goes by a column's place in the query, whatever
/// ids or the name mapping say, so there is no one answer to what the file's rows are.
fn check_names(footer: &Footer) -> Result<()> {
    let is_numbered = |name: &String| {
        name.strip_prefix("_col")
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    match footer.types.first() {
        Some(root) if root.field_names.iter().all(is_numbered) => Err(Error::unsupported(
            "the file's columns are named _col0, _col1 and so on, which Iceberg Java reads by their place in each query",
        )),
        _ => Ok(()),
    }
}

/// Judges each timestamp column by its statistics, since the library decodes some wrongly without an error.
fn check_timestamps(footer: &Footer, zones: &[String]) -> Result<()> {
    if let Some(zone) = zones
        .iter()
        .find(|zone| zone.parse::<chrono_tz::Tz>().is_err())
    {
        return Err(Error::unsupported(format!(
            "the file was written in the time zone `{zone}`, which only Java knows"
        )));
    }
    let other_zone = zones
        .iter()
        .find(|zone| !UTC_NAMES.contains(&zone.as_str()));
    for (at, stored) in footer.types.iter().enumerate() {
        let statistics = footer.statistics.get(at);
        let is_empty = statistics.is_some_and(|statistics| statistics.number_of_values == Some(0));
        if is_empty || !matches!(stored.kind(), Kind::Timestamp | Kind::TimestampInstant) {
            continue;
        }
        let bounds = statistics.and_then(|statistics| statistics.timestamp_statistics.as_ref());
        let earliest_ms = bounds
            .and_then(|bounds| bounds.minimum_utc.or(bounds.minimum))
            .unwrap_or(i64::MIN);
        let latest_ms = bounds
            .and_then(|bounds| bounds.maximum_utc.or(bounds.maximum))
            .unwrap_or(i64::MAX);
        if let Some(zone) = other_zone.filter(|_| stored.kind() == Kind::Timestamp)
            && !(AGREED_ZONES_MS.contains(&earliest_ms) && AGREED_ZONES_MS.contains(&latest_ms))
        {
            return Err(Error::unsupported(format!(
                "the file was written in the time zone {zone}, and may have timestamps before 1970 or after 2037, which readers shift differently"
            )));
        }
        let is_known = earliest_ms > i64::MIN && latest_ms < i64::MAX;
        if is_known
            && [earliest_ms, latest_ms]
                .into_iter()
                .any(|ms| DateTime::from_timestamp_millis(ms).is_none())
        {
            return Err(Error::unsupported(
                "the file has a timestamp so far off that it would be read as null",
            ));
        }
        if footer.writer == Some(CPP_WRITER) && earliest_ms <= 0 {
            return Err(Error::unsupported(
                "ORC's C++ writer wrote the file, and it may have timestamps before 1970, whose fractions readers take differently",
            ));
        }
    }
    Ok(())
}

/// The time zones that the file's stripes were written in.
fn writer_zones(
    source: &Source,
    footer: &Footer,
    compression: Option<Compression>,
) -> Result<Vec<String>> {
    // Little is fetched beyond each stripe's footer.
    let source = source.part(1, usize::MAX, u64::MAX);
    let mut zones = Vec::new();
    for stripe in &footer.stripes {
        let start = stripe
            .offset()
            .saturating_add(stripe.index_length())
            .saturating_add(stripe.data_length());
        let stored = source.exactly(start, stripe.footer_length()).or_corrupt()?;
        zones.extend(decode::<StripeFooter>(stored, compression)?.writer_timezone);
    }
    Ok(zones)
}

fn decode<T: Message + Default>(stored: Bytes, compression: Option<Compression>) -> Result<T> {
    let mut plain = Vec::new();
    Decompressor::new(stored, compression, Vec::new())
        .read_to_end(&mut plain)
        .or_corrupt()?;
    T::decode(plain.as_slice()).or_corrupt()
}

/// The whole footer. The ORC reader leaves out the attributes of its types, where Iceberg keeps ids.
fn read_footer(source: &Source, compression: Option<Compression>) -> Result<Footer> {
    let mut end = source.end();
    let mut previous = |length: u64| {
        end = end
            .checked_sub(length)
            .ok_or_else(|| Error::corrupt("the footer is longer than the file"))?;
        source.exactly(end, length).or_corrupt()
    };
    let postscript_length = previous(1)?[0];
    let postscript = PostScript::decode(previous(postscript_length.into())?).or_corrupt()?;
    decode(previous(postscript.footer_length())?, compression)
}

fn ids_of(types: &[Type], at: usize) -> Result<Ids> {
    let stored = types
        .get(at)
        .filter(|stored| stored.subtypes.iter().all(|&child| child as usize > at));
    let stored = stored.ok_or_else(|| Error::corrupt("the file's types do not form a tree"))?;
    let id = stored
        .attributes
        .iter()
        .find(|pair| pair.key() == "iceberg.id")
        .and_then(|pair| pair.value().parse().ok());
    Ok(Ids {
        id,
        children: stored
            .subtypes
            .iter()
            .map(|&child| ids_of(types, child as usize))
            .collect::<Result<_>>()?,
    })
}
