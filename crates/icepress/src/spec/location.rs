//! Where a table's new files go. The layouts are those of Iceberg Java.

use base64::Engine;
use chrono::DateTime;
use iceberg::spec::{PrimitiveType, Transform};

use super::config::{PartitionField, TableConfig};
use super::partition::Partition;
use super::value::{Scalar, Value};
use crate::runtime::error::{Error, Result};
use crate::store::join;

/// A folder's name means nothing to readers, so a long value is cut to what file systems allow.
const MAX_FOLDER_NAME: usize = 160;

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
    let is_hashed = table
        .switch("write.object-storage.enabled")?
        .unwrap_or(false);
    let configured = table
        .property("write.data.path")
        .or_else(|| {
            table
                .property("write.object-storage.path")
                .filter(|_| is_hashed)
        })
        .or_else(|| table.property("write.folder-storage.path"));
    let root = configured.map_or_else(|| join(&table.location, "data"), str::to_owned);

    let spec = table.spec(spec_id)?;
    let has_folders = !is_hashed
        || table
            .switch("write.object-storage.partitioned-paths")?
            .unwrap_or(true);
    let mut parts = Vec::new();
    if has_folders && !spec.is_unpartitioned() {
        parts.extend(
            spec.fields
                .iter()
                .zip(partition)
                .map(|(field, value)| folder_name(table, field, value.as_ref())),
        );
    }
    parts.push(name.to_owned());
    let path = parts.join("/");
    if !is_hashed {
        return Ok(join(&root, &path));
    }

    let bits = format!(
        "{:020b}",
        murmur3::murmur3_32(&mut path.as_bytes(), 0).map_err(Error::other)? & 0xf_ffff
    );
    let hash = format!(
        "{}/{}/{}/{}",
        &bits[..4],
        &bits[4..8],
        &bits[8..12],
        &bits[12..]
    );
    let home = table.location.trim_end_matches('/');
    Ok(if !root.starts_with(home) {
        // A shared root tells tables apart by the last two parts of their locations.
        let mut owner: Vec<&str> = home
            .rsplit('/')
            .filter(|part| !part.is_empty() && !part.ends_with(':'))
            .take(2)
            .collect();
        owner.reverse();
        join(&root, &format!("{hash}/{}/{path}", owner.join("/")))
    } else {
        join(
            &root,
            &format!("{hash}{}{path}", if has_folders { '/' } else { '-' }),
        )
    })
}

/// A partition as people read it.
pub(crate) fn describe(table: &TableConfig, partition: &Partition) -> Result<String> {
    let fields = table
        .spec(partition.spec_id)?
        .fields
        .iter()
        .zip(&partition.values);
    let parts: Vec<_> = fields
        .map(|(field, value)| {
            format!(
                "{}={}",
                field.name,
                show_field(table, field, value.as_ref())
            )
        })
        .collect();
    Ok(if parts.is_empty() {
        "(unpartitioned)".to_owned()
    } else {
        parts.join("/")
    })
}

fn show_field(table: &TableConfig, field: &PartitionField, value: Option<&Value>) -> String {
    let shown = value
        .zip(field.result_type(table))
        .and_then(|(value, of_type)| show(value, field.transform(), &of_type));
    shown.unwrap_or_else(|| "null".to_owned())
}

fn folder_name(table: &TableConfig, field: &PartitionField, value: Option<&Value>) -> String {
    let mut name = format!(
        "{}={}",
        escape(&field.name),
        escape(&show_field(table, field, value))
    );
    if name.len() > MAX_FOLDER_NAME {
        // Never in the middle of an escape.
        let end = name[MAX_FOLDER_NAME - 2..MAX_FOLDER_NAME]
            .find('%')
            .map_or(MAX_FOLDER_NAME, |at| MAX_FOLDER_NAME - 2 + at);
        name.truncate(end);
    }
    name
}

fn escape(text: &str) -> String {
    let escape_byte = |byte: u8| match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape_byte).collect()
}

pub(crate) fn show(value: &Value, transform: Transform, of_type: &PrimitiveType) -> Option<String> {
    use PrimitiveType as T;
    let number = match (value.decode(of_type)?, of_type) {
        (Scalar::Integer(number), _) => number,
        (Scalar::Float(number), T::Float) => return Some(format!("{:?}", number as f32)),
        (Scalar::Float(number), _) => return Some(format!("{number:?}")),
        (Scalar::Bytes(bytes), T::String) => {
            return Some(String::from_utf8_lossy(bytes).into_owned());
        }
        (Scalar::Bytes(bytes), T::Uuid) => {
            return uuid::Uuid::from_slice(bytes)
                .ok()
                .map(|uuid| uuid.to_string());
        }
        (Scalar::Bytes(bytes), _) => return Some(base64::prelude::BASE64_STANDARD.encode(bytes)),
    };
    let time = |nanos_per_tick: i128, format: &str| {
        let (nanos, second) = (number * nanos_per_tick, 1_000_000_000);
        let time = DateTime::from_timestamp(
            nanos.div_euclid(second).try_into().ok()?,
            nanos.rem_euclid(second) as u32,
        )?;
        Some(time.format(format).to_string())
    };
    let shown = match (transform, of_type) {
        (Transform::Year, _) => Some(format!("{:04}", 1970 + number)),
        (Transform::Month, _) => Some(format!(
            "{:04}-{:02}",
            1970 + number.div_euclid(12),
            1 + number.rem_euclid(12)
        )),
        (Transform::Hour, _) => time(3_600_000_000_000, "%Y-%m-%d-%H"),
        (_, T::Date) => time(86_400_000_000_000, "%Y-%m-%d"),
        (_, T::Time) => time(1000, "%H:%M:%S%.f"),
        (_, T::Timestamp) => time(1000, "%Y-%m-%dT%H:%M:%S%.f"),
        (_, T::Timestamptz) => time(1000, "%Y-%m-%dT%H:%M:%S%.f+00:00"),
        (_, T::TimestampNs) => time(1, "%Y-%m-%dT%H:%M:%S%.f"),
        (_, T::TimestamptzNs) => time(1, "%Y-%m-%dT%H:%M:%S%.f+00:00"),
        (_, T::Boolean) => Some((number != 0).to_string()),
        (_, &T::Decimal { scale, .. }) if scale > 0 => {
            let digits = format!(
                "{:0width$}",
                number.unsigned_abs(),
                width = scale as usize + 1
            );
            let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
            Some(format!(
                "{}{whole}.{fraction}",
                if number < 0 { "-" } else { "" }
            ))
        }
        _ => None,
    };
    shown.or_else(|| Some(number.to_string()))
}
