//! A metadata file as it was read, member by member.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{MAX_WHOLE_FILE_BYTES, inflate};
use crate::spec::config::{PartitionSpec, TableConfig};

/// The top-level members of a metadata file, each as its own text.
#[derive(Clone)]
pub(crate) struct Document(pub IndexMap<String, Box<RawValue>>);

impl Document {
    pub(super) fn parse(content: &[u8]) -> Result<Self> {
        let mut unzipped = Vec::new();
        if content.starts_with(&[0x1f, 0x8b]) {
            inflate(
                "it",
                flate2::read::MultiGzDecoder::new(content),
                MAX_WHOLE_FILE_BYTES,
                &mut unzipped,
            )?;
        }
        let text = if unzipped.is_empty() {
            content
        } else {
            &unzipped
        };
        serde_json::from_slice(text)
            .map(Self)
            .map_err(|error| Error::corrupt(format!("not table metadata: {error}")))
    }

    pub(super) fn properties(&self) -> Result<BTreeMap<String, String>> {
        Ok(as_text(self.get("properties")?.unwrap_or_default()))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(member) = self.0.get(key) else {
            return Ok(None);
        };
        serde_json::from_str(member.get())
            .map_err(|error| Error::corrupt(format!("`{key}` cannot be read: {error}")))
    }

    pub(crate) fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?
            .ok_or_else(|| Error::corrupt(format!("the table metadata lacks `{key}`")))
    }

    pub(crate) fn metadata_log(&self) -> Result<Vec<String>> {
        let log: Vec<Json> = self.get("metadata-log")?.unwrap_or_default();
        let file = |entry: &Json| {
            entry["metadata-file"]
                .as_str()
                .map(str::to_owned)
                .ok_or_else(|| Error::corrupt("the metadata log cannot be read"))
        };
        log.iter().map(file).collect()
    }

    pub(super) fn definition(&self) -> Result<TableConfig> {
        if self.0.contains_key("view-uuid") {
            return Err(Error::unsupported("this is a view, not a table"));
        }
        let format_version = self.require("format-version")?;
        if !(1..=3).contains(&format_version) {
            return Err(Error::unsupported(format!(
                "the table has format version {format_version}, and icepress knows 1 to 3"
            )));
        }
        let properties = self.properties()?;
        if properties.contains_key("encryption.key-id")
            || self
                .get::<Vec<Json>>("encryption-keys")?
                .is_some_and(|keys| !keys.is_empty())
        {
            return Err(Error::unsupported(
                "the table is encrypted, and icepress cannot read or write encrypted files",
            ));
        }
        let location: String = self.require("location")?;
        if location
            .split('/')
            .nth(2)
            .is_some_and(|bucket| bucket.ends_with("--table-s3"))
        {
            return Err(Error::unsupported(
                "the table is in S3 Tables, which does its own maintenance and allows no other",
            ));
        }
        let mut specs = match self.get("partition-specs")? {
            Some(specs) => specs,
            None => vec![PartitionSpec {
                spec_id: 0,
                fields: self.require("partition-spec")?,
            }],
        };
        specs.iter_mut().for_each(PartitionSpec::assign_missing_ids);
        Ok(TableConfig {
            format_version,
            uuid: self.get("table-uuid")?,
            location,
            properties,
            schemas: self.schemas()?,
            specs,
            default_spec_id: self.get("default-spec-id")?.unwrap_or(0),
            sort_orders: self.get("sort-orders")?.unwrap_or_default(),
            default_sort_order_id: self.get("default-sort-order-id")?.unwrap_or(0),
        })
    }

    fn schemas(&self) -> Result<Vec<Json>> {
        let (Some(mut schemas), Some(current)) = (
            self.get::<Vec<Json>>("schemas")?,
            self.get::<i64>("current-schema-id")?,
        ) else {
            return Ok(vec![self.require("schema")?]);
        };
        let id = |schema: &Json| schema["schema-id"].as_i64().unwrap_or(0);
        schemas.sort_by_key(|schema| (id(schema) != current, std::cmp::Reverse(id(schema))));
        match schemas.first() {
            Some(first) if id(first) == current => Ok(schemas),
            _ => Err(Error::corrupt(format!(
                "the current schema, {current}, is missing"
            ))),
        }
    }
}

/// Properties and summaries are maps of text, but some writers put numbers in them.
pub(super) fn as_text(map: BTreeMap<String, Json>) -> BTreeMap<String, String> {
    map.into_iter()
        .map(|(key, value)| {
            (
                key,
                if let Json::String(text) = value {
                    text
                } else {
                    value.to_string()
                },
            )
        })
        .collect()
}
