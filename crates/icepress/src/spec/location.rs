//! Where a table's new files go, and how partition values are shown in folder names and to people.
//!
//! The layouts are those of Iceberg Java.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::DateTime;
use iceberg::spec::{PrimitiveType, Transform};
use uuid::Uuid;

use super::config::{PartitionField, TableConfig};
use super::partition::Partition;
use super::value::{Scalar, Value};
use crate::runtime::error::{Error, Result};
use crate::store::join;

/// A folder's name means nothing to readers, so a long value is cut to what file systems allow.
const MAX_FOLDER_NAME: usize = 160;

/// The length of an escape such as `%2F`.
const ESCAPE_BYTES: usize = 3;

/// How many bits of a path's hash the object storage layout uses.
const HASH_BITS: usize = 20;

const EPOCH_YEAR: i128 = 1970;
const MONTHS_PER_YEAR: i128 = 12;
const NANOS_PER_MICRO: i128 = 1000;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
const NANOS_PER_HOUR: i128 = 3600 * NANOS_PER_SECOND;
const NANOS_PER_DAY: i128 = 24 * NANOS_PER_HOUR;

/// How a table arranges its data files under their root folder.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// A folder for each partition field.
    Partitioned,
    /// The object storage layout: folders named by a hash, then a folder for each partition field.
    HashedAndPartitioned,
    /// The object storage layout with no partition folders. The hash runs on into the file's name.
    Hashed,
}

/// The location of a metadata file, a manifest or a manifest list.
pub(crate) fn of_metadata(table: &TableConfig, name: &str) -> String {
    match table.property("write.metadata.path") {
        Some(folder) => join(folder, name),
        None => join(&join(&table.location, "metadata"), name),
    }
}

/// The location of a data or delete file.
pub(crate) fn of_data(
    table: &TableConfig,
    spec_id: i32,
    partition: &[Option<Value>],
    name: &str,
) -> Result<String> {
    let uses_object_storage = table
        .switch("write.object-storage.enabled")?
        .unwrap_or(false);
    let spec = table.spec(spec_id)?;
    let layout = if uses_object_storage {
        object_storage_layout(table)?
    } else {
        Layout::Partitioned
    };

    let mut parts = Vec::new();
    if layout != Layout::Hashed && !spec.is_unpartitioned() {
        for (field, value) in spec.fields.iter().zip(partition) {
            parts.push(folder_name(table, field, value.as_ref()));
        }
    }
    parts.push(name.to_owned());
    let path = parts.join("/");

    let root = data_root(table, layout);
    if layout == Layout::Partitioned {
        return Ok(join(&root, &path));
    }

    let hash = hash_folders(&path)?;
    let table_location = table.location.trim_end_matches('/');
    let hashed_path = if !root.starts_with(table_location) {
        // A shared root tells tables apart by the last two parts of their locations.
        format!("{hash}/{}/{path}", last_two_parts(table_location))
    } else if layout == Layout::HashedAndPartitioned {
        format!("{hash}/{path}")
    } else {
        format!("{hash}-{path}")
    };
    Ok(join(&root, &hashed_path))
}

fn object_storage_layout(table: &TableConfig) -> Result<Layout> {
    let has_partition_folders = table.switch("write.object-storage.partitioned-paths")?;
    if has_partition_folders.unwrap_or(true) {
        Ok(Layout::HashedAndPartitioned)
    } else {
        Ok(Layout::Hashed)
    }
}

/// The folder under which a table's new data files go.
fn data_root(table: &TableConfig, layout: Layout) -> String {
    if let Some(folder) = table.property("write.data.path") {
        return folder.to_owned();
    }
    if layout != Layout::Partitioned
        && let Some(folder) = table.property("write.object-storage.path")
    {
        return folder.to_owned();
    }
    if let Some(folder) = table.property("write.folder-storage.path") {
        return folder.to_owned();
    }
    join(&table.location, "data")
}

/// The low bits of a path's hash as folders, such as `0101/0110/1001/10110010`.
fn hash_folders(path: &str) -> Result<String> {
    let hash = murmur3::murmur3_32(&mut path.as_bytes(), 0).map_err(Error::other)?;
    let low_bits = hash & ((1 << HASH_BITS) - 1);
    let digits = format!("{low_bits:0HASH_BITS$b}");
    Ok([&digits[..4], &digits[4..8], &digits[8..12], &digits[12..]].join("/"))
}

/// The last two parts of a location after its scheme, such as `db/events`.
fn last_two_parts(location: &str) -> String {
    let mut parts: Vec<&str> = location
        .rsplit('/')
        .filter(|part| !part.is_empty() && !part.ends_with(':'))
        .take(2)
        .collect();
    parts.reverse();
    parts.join("/")
}

fn folder_name(table: &TableConfig, field: &PartitionField, value: Option<&Value>) -> String {
    let shown = show_field(table, field, value);
    let mut name = format!("{}={}", escape(&field.name), escape(&shown));
    if name.len() > MAX_FOLDER_NAME {
        name.truncate(MAX_FOLDER_NAME);
        // The name must not end in the middle of an escape.
        let tail_start = MAX_FOLDER_NAME - (ESCAPE_BYTES - 1);
        if let Some(offset) = name[tail_start..].find('%') {
            name.truncate(tail_start + offset);
        }
    }
    name
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            escaped.push(char::from(byte));
        } else if byte == b' ' {
            escaped.push('+');
        } else {
            escaped.push_str(&format!("%{byte:02X}"));
        }
    }
    escaped
}

/// A partition as people read it.
pub(crate) fn describe(table: &TableConfig, partition: &Partition) -> Result<String> {
    let spec = table.spec(partition.spec_id)?;
    let mut parts = Vec::new();
    for (field, value) in spec.fields.iter().zip(&partition.values) {
        let shown = show_field(table, field, value.as_ref());
        parts.push(format!("{}={shown}", field.name));
    }

    if parts.is_empty() {
        return Ok("(unpartitioned)".to_owned());
    }
    Ok(parts.join("/"))
}

fn show_field(table: &TableConfig, field: &PartitionField, value: Option<&Value>) -> String {
    if let Some(value) = value
        && let Some(of_type) = field.result_type(table)
        && let Some(shown) = show(value, field.transform(), &of_type)
    {
        shown
    } else {
        "null".to_owned()
    }
}

/// The result of a transform as people read it, if the value is of type `of_type`.
pub(crate) fn show(value: &Value, transform: Transform, of_type: &PrimitiveType) -> Option<String> {
    match value.decode(of_type)? {
        Scalar::Integer(number) => Some(show_integer(number, transform, of_type)),
        Scalar::Float(number) => match of_type {
            PrimitiveType::Float => Some(format!("{:?}", number as f32)),
            _ => Some(format!("{number:?}")),
        },
        Scalar::Bytes(bytes) => match of_type {
            PrimitiveType::String => Some(String::from_utf8_lossy(bytes).into_owned()),
            PrimitiveType::Uuid => Some(Uuid::from_slice(bytes).ok()?.to_string()),
            _ => Some(BASE64_STANDARD.encode(bytes)),
        },
    }
}

/// Shows an integer as what it stands for. A time that the calendar cannot hold stays a number.
fn show_integer(number: i128, transform: Transform, of_type: &PrimitiveType) -> String {
    use PrimitiveType as T;
    let time = |nanos_per_tick: i128, format: &str| {
        show_time(number * nanos_per_tick, format).unwrap_or_else(|| number.to_string())
    };
    match (transform, of_type) {
        (Transform::Year, _) => format!("{:04}", EPOCH_YEAR + number),
        (Transform::Month, _) => {
            let year = EPOCH_YEAR + number.div_euclid(MONTHS_PER_YEAR);
            let month = 1 + number.rem_euclid(MONTHS_PER_YEAR);
            format!("{year:04}-{month:02}")
        }
        (Transform::Hour, _) => time(NANOS_PER_HOUR, "%Y-%m-%d-%H"),
        (_, T::Date) => time(NANOS_PER_DAY, "%Y-%m-%d"),
        (_, T::Time) => time(NANOS_PER_MICRO, "%H:%M:%S%.f"),
        (_, T::Timestamp) => time(NANOS_PER_MICRO, "%Y-%m-%dT%H:%M:%S%.f"),
        (_, T::Timestamptz) => time(NANOS_PER_MICRO, "%Y-%m-%dT%H:%M:%S%.f+00:00"),
        (_, T::TimestampNs) => time(1, "%Y-%m-%dT%H:%M:%S%.f"),
        (_, T::TimestamptzNs) => time(1, "%Y-%m-%dT%H:%M:%S%.f+00:00"),
        (_, T::Boolean) => (number != 0).to_string(),
        (_, &T::Decimal { scale, .. }) => show_decimal(number, scale as usize),
        _ => number.to_string(),
    }
}

fn show_time(nanos_since_epoch: i128, format: &str) -> Option<String> {
    let seconds = i64::try_from(nanos_since_epoch.div_euclid(NANOS_PER_SECOND)).ok()?;
    let nanos = nanos_since_epoch.rem_euclid(NANOS_PER_SECOND) as u32;
    let time = DateTime::from_timestamp(seconds, nanos)?;
    Some(time.format(format).to_string())
}

fn show_decimal(unscaled: i128, scale: usize) -> String {
    if scale == 0 {
        return unscaled.to_string();
    }
    let sign = if unscaled < 0 { "-" } else { "" };
    let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{sign}{whole}.{fraction}")
}
