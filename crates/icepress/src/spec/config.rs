//! The part of a table's metadata that says how its files are read and written.

use std::collections::BTreeMap;

use iceberg::spec::{PrimitiveType, Schema, Transform};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::schema::{find_field, parse_schema};
use crate::runtime::error::{Error, Result};
use crate::runtime::units::{parse_size, parse_switch};

/// Whether columns may be dictionary-encoded. Of the properties for writing, it alone has a name of Parquet's.
pub(crate) const DICTIONARIES_KEY: &str = "parquet.enable.dictionary";
/// Whether a commit deletes the metadata files that it pushes out of the log.
pub(crate) const DELETE_AFTER_COMMIT_KEY: &str = "write.metadata.delete-after-commit.enabled";

/// Schemas, specs and properties. A plan carries a copy, so that a rewrite needs no catalog.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TableConfig {
    pub format_version: u8,
    /// Version 1 tables may lack one.
    pub uuid: Option<String>,
    pub location: String,
    pub properties: BTreeMap<String, String>,
    /// The current schema, then the others from newest to oldest, as the metadata spells them.
    pub schemas: Vec<Json>,
    pub specs: Vec<PartitionSpec>,
    pub default_spec_id: i32,
    pub sort_orders: Vec<Json>,
    pub default_sort_order_id: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionSpec {
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionField {
    pub name: String,
    pub transform: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_id: Option<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source_ids: Vec<i32>,
    /// Zero until [`PartitionSpec::assign_missing_ids`], where version 1 leaves it out.
    #[serde(default)]
    pub field_id: i32,
}

impl TableConfig {
    /// The name under which state is kept. Tools rename tables, and rebuild them under one name.
    pub(crate) fn identity(&self) -> String {
        // It becomes a folder's name, so nothing but a real UUID is used as it is.
        let uuid = self
            .uuid
            .as_ref()
            .filter(|uuid| uuid.len() == 36 && uuid::Uuid::try_parse(uuid).is_ok());
        let other = || {
            format!(
                "at-{:016x}",
                twox_hash::XxHash64::oneshot(
                    0,
                    self.uuid.as_ref().unwrap_or(&self.location).as_bytes()
                )
            )
        };
        uuid.cloned().unwrap_or_else(other)
    }

    /// Why files that are written to a plan's copy of this would not fit the table, if they would not.
    pub(crate) fn disagreement_with(&self, planned: &Self) -> Option<&'static str> {
        let fields = |schema: &Json| schema["fields"].clone();
        if self.identity() != planned.identity() {
            Some("another table has taken its name")
        } else if self.format_version != planned.format_version {
            Some("its format version changed")
        } else if !self
            .schemas
            .iter()
            .any(|schema| Some(fields(schema)) == planned.schemas.first().map(fields))
        {
            Some("the table does not have the schema that was planned")
        } else {
            None
        }
    }

    pub(crate) fn spec(&self, spec_id: i32) -> Result<&PartitionSpec> {
        let found = self.specs.iter().find(|spec| spec.spec_id == spec_id);
        found.ok_or_else(|| Error::corrupt(format!("the table has no partition spec {spec_id}")))
    }

    pub(crate) fn understood_specs(&self) -> Vec<i32> {
        self.specs
            .iter()
            .filter(|spec| spec.is_understood(self))
            .map(|spec| spec.spec_id)
            .collect()
    }

    /// The table's sort order, if it has any fields.
    pub(crate) fn default_sort_order(&self) -> Option<&Json> {
        let order = self
            .sort_orders
            .iter()
            .find(|order| order["order-id"] == self.default_sort_order_id);
        order.filter(|order| {
            order["fields"]
                .as_array()
                .is_some_and(|fields| !fields.is_empty())
        })
    }

    /// Whether the table's sort order sorts by the values of a column.
    pub(crate) fn is_sorted_by(&self, field_id: i32) -> bool {
        let keeps_order = |name: &str| !name.starts_with("bucket") && name != "void";
        let mut fields = self
            .default_sort_order()
            .and_then(|order| order["fields"].as_array())
            .into_iter()
            .flatten();
        fields.any(|field| {
            field["source-id"] == field_id && field["transform"].as_str().is_some_and(keeps_order)
        })
    }

    /// The current schema. Fails as unsupported if it has a type that cannot be rewritten.
    pub(crate) fn current_schema(&self) -> Result<Schema> {
        parse_schema(self.schemas.first().unwrap_or(&Json::Null))
    }

    /// The newest schema that has all of these fields.
    pub(crate) fn schema_with(&self, field_ids: &[i32]) -> Option<&Json> {
        self.schemas
            .iter()
            .find(|schema| field_ids.iter().all(|&id| find_field(schema, id).is_some()))
    }

    /// The newest type of a primitive field outside lists and maps, even if it has been dropped.
    pub(crate) fn field_type(&self, field_id: i32) -> Option<PrimitiveType> {
        let field = self
            .schemas
            .iter()
            .find_map(|schema| find_field(schema, field_id))?;
        match serde_json::from_value(field["type"].clone()) {
            Ok(iceberg::spec::Type::Primitive(primitive)) => Some(primitive),
            _ => None,
        }
    }

    pub(crate) fn has_field(&self, field_id: i32) -> bool {
        self.schemas
            .first()
            .and_then(|schema| find_field(schema, field_id))
            .is_some()
    }

    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        self.properties
            .get(key)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// A property that must parse if it is set.
    pub(crate) fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = |value| {
            Error::refused(format!(
                "table property {key} has the value `{value}`, which is not valid for it"
            ))
        };
        self.property(key)
            .map(|value| parse(value).ok_or_else(|| wrong(value)))
            .transpose()
    }

    pub(crate) fn size(&self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, |text| parse_size(text).filter(|&size| size > 0))
    }

    pub(crate) fn switch(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, parse_switch)
    }

    pub(crate) fn manifest_target_bytes(&self) -> Result<u64> {
        Ok(self
            .size("commit.manifest.target-size-bytes")?
            .unwrap_or(8 << 20))
    }

    /// The age in milliseconds, and the count, of the snapshots that the table says to keep. Where it has
    /// both Iceberg's property and Athena's, the one that keeps more wins.
    pub(crate) fn declared_retention(&self) -> Result<(Option<i64>, Option<u64>)> {
        let athenas_age_ms = self
            .number("vacuum_max_snapshot_age_seconds")?
            .map(|seconds| seconds.saturating_mul(1000));
        let count = self
            .number("history.expire.min-snapshots-to-keep")?
            .max(self.number("vacuum_min_snapshots_to_keep")?);
        Ok((
            self.number("history.expire.max-snapshot-age-ms")?
                .max(athenas_age_ms),
            count.map(i64::unsigned_abs),
        ))
    }

    pub(crate) fn number(&self, key: &str) -> Result<Option<i64>> {
        self.parsed(key, |text| {
            text.parse::<i64>().ok().filter(|&number| number >= 0)
        })
    }

    /// A copy for a plan, without the properties that writing does not need: they may hold secrets.
    pub(crate) fn for_writing(&self) -> Self {
        let mut copy = self.clone();
        copy.properties.retain(|key, _| {
            key.starts_with("write") || key.starts_with("schema.") || key == DICTIONARIES_KEY
        });
        copy
    }
}

impl PartitionSpec {
    pub(crate) fn assign_missing_ids(&mut self) {
        for (field, id) in self
            .fields
            .iter_mut()
            .zip(1000..)
            .filter(|(field, _)| field.field_id == 0)
        {
            field.field_id = id;
        }
    }

    /// Whether files and manifests can be written under this spec.
    pub(crate) fn is_understood(&self, table: &TableConfig) -> bool {
        self.fields
            .iter()
            .all(|field| field.result_type(table).is_some())
    }

    /// Whether every file has the same partition. Equality deletes of such a spec are global.
    pub(crate) fn is_unpartitioned(&self) -> bool {
        self.fields
            .iter()
            .all(|field| field.transform() == Transform::Void)
    }
}

impl PartitionField {
    pub(crate) fn source_id(&self) -> Option<i32> {
        self.source_id.or(if let [only] = self.source_ids[..] {
            Some(only)
        } else {
            None
        })
    }

    pub(crate) fn transform(&self) -> Transform {
        self.source_id()
            .and_then(|_| self.transform.to_ascii_lowercase().parse().ok())
            .unwrap_or(Transform::Unknown)
    }

    /// The type of the field's values, unless its transform or its source is unknown.
    pub(crate) fn result_type(&self, table: &TableConfig) -> Option<PrimitiveType> {
        let source = || table.field_type(self.source_id()?);
        match self.transform() {
            Transform::Identity | Transform::Truncate(_) => source(),
            Transform::Void => source().or(Some(PrimitiveType::Int)),
            Transform::Day => Some(PrimitiveType::Date),
            Transform::Bucket(_) | Transform::Year | Transform::Month | Transform::Hour => {
                Some(PrimitiveType::Int)
            }
            Transform::Unknown => None,
        }
    }
}
