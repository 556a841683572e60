//! The part of a table's metadata that says how its files are read and written.

use std::collections::{BTreeMap, HashMap};

use iceberg::spec::{PrimitiveType, Schema, Transform, Type};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use twox_hash::XxHash64;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::schema::{find_field, parse_schema, spatial_types};
use super::schemas::Schemas;
use super::spatial::SpatialType;
use crate::runtime::error::{Error, Result};
use crate::runtime::units::{parse_size, parse_switch};

/// The property that says whether columns may be dictionary-encoded. Of the properties for writing,
/// it alone has a name of Parquet's.
pub(crate) const DICTIONARIES_KEY: &str = "parquet.enable.dictionary";

/// The table property that gives field ids to the columns of files that have none.
pub(crate) const NAME_MAPPING_KEY: &str = "schema.name-mapping.default";

/// The property that says whether a commit deletes the metadata files that it pushes out of the
/// log.
pub(crate) const DELETE_AFTER_COMMIT_KEY: &str = "write.metadata.delete-after-commit.enabled";

const DEFAULT_MANIFEST_TARGET_BYTES: u64 = 8 << 20;

/// Where version 1 leaves out the ids of a spec's fields, they count up from this.
const FIRST_PARTITION_FIELD_ID: i32 = 1000;

/// The id that a partition field is read with if the metadata gives none.
const MISSING_FIELD_ID: i32 = 0;

/// A table's schemas, specs and properties. A plan carries a copy, so that a rewrite needs no
/// catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableConfig {
    pub format_version: u8,
    /// The table's UUID, which a version 1 table may lack.
    pub uuid: Option<String>,
    pub location: String,
    pub properties: BTreeMap<String, String>,
    pub schemas: Schemas,
    pub specs: Vec<PartitionSpec>,
    pub default_spec_id: i32,
    pub sort_orders: Vec<Json>,
    pub default_sort_order_id: i64,
}

/// One of the ways in which a table's files are, or once were, partitioned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionSpec {
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

/// A field of a partition spec, which is a transform of a source column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionField {
    pub name: String,
    pub transform: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_id: Option<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source_ids: Vec<i32>,
    /// Where version 1 leaves the id out, it is zero until [`PartitionSpec::assign_missing_ids`].
    #[serde(default)]
    pub field_id: i32,
}

impl TableConfig {
    /// The name under which the table's state is kept. The table's own name would not do, since
    /// tools rename tables, and rebuild them under one name.
    pub(crate) fn identity(&self) -> String {
        // The identity becomes a folder's name, so nothing but a real UUID is used as it is.
        if let Some(uuid) = &self.uuid
            && uuid.len() == Hyphenated::LENGTH
            && Uuid::try_parse(uuid).is_ok()
        {
            return uuid.clone();
        }

        let source = self.uuid.as_ref().unwrap_or(&self.location);
        let hash = XxHash64::oneshot(0, source.as_bytes());
        format!("at-{hash:016x}")
    }

    /// Why files that are written to a plan's copy of the config would not fit the table, if they
    /// would not.
    pub(crate) fn disagreement_with(&self, planned: &Self) -> Option<&'static str> {
        if self.identity() != planned.identity() {
            return Some("another table has taken its name");
        }
        if self.format_version != planned.format_version {
            return Some("its format version changed");
        }

        if !self.schemas.include_current_of(&planned.schemas) {
            return Some("the table does not have the schema that was planned");
        }
        None
    }

    pub(crate) fn spec(&self, spec_id: i32) -> Result<&PartitionSpec> {
        let found = self.specs.iter().find(|spec| spec.spec_id == spec_id);
        found.ok_or_else(|| Error::corrupt(format!("the table has no partition spec {spec_id}")))
    }

    /// The ids of the specs under which files and manifests can be written.
    pub(crate) fn understood_specs(&self) -> Vec<i32> {
        self.specs
            .iter()
            .filter(|spec| spec.is_understood(self))
            .map(|spec| spec.spec_id)
            .collect()
    }

    /// The table's sort order, if it has any fields.
    pub(crate) fn default_sort_order(&self) -> Option<&Json> {
        let is_default = |order: &&Json| order["order-id"] == self.default_sort_order_id;
        let order = self.sort_orders.iter().find(is_default)?;
        if order["fields"].as_array()?.is_empty() {
            return None;
        }
        Some(order)
    }

    /// Whether the table's sort order sorts by the values of a column.
    pub(crate) fn is_sorted_by(&self, field_id: i32) -> bool {
        let order = self.default_sort_order();
        let Some(fields) = order.and_then(|order| order["fields"].as_array()) else {
            return false;
        };
        let keeps_order = |transform: &str| !transform.starts_with("bucket") && transform != "void";
        fields.iter().any(|field| {
            field["source-id"] == field_id && field["transform"].as_str().is_some_and(keeps_order)
        })
    }

    /// The current schema. This fails as unsupported if the schema has a type that cannot be
    /// rewritten.
    pub(crate) fn current_schema(&self) -> Result<Schema> {
        parse_schema(self.schemas.current().unwrap_or(&Json::Null))
    }

    /// The geometries and geographies of the current schema, by their field ids.
    pub(crate) fn spatial_types(&self) -> HashMap<i32, SpatialType> {
        spatial_types(self.schemas.current().unwrap_or(&Json::Null))
    }

    /// The newest schema that has all of these fields.
    pub(crate) fn schema_with(&self, field_ids: &[i32]) -> Option<&Json> {
        self.schemas.newest_with(field_ids)
    }

    /// The newest type of a primitive field outside lists and maps, even if it has been dropped.
    pub(crate) fn field_type(&self, field_id: i32) -> Option<PrimitiveType> {
        let field = find_field(self.schema_with(&[field_id])?, field_id)?;
        match serde_json::from_value(field["type"].clone()).ok()? {
            Type::Primitive(primitive) => Some(primitive),
            _ => None,
        }
    }

    /// Whether the current schema has this field outside lists and maps.
    pub(crate) fn has_field(&self, field_id: i32) -> bool {
        let current = self.schemas.current();
        current.is_some_and(|schema| find_field(schema, field_id).is_some())
    }

    /// A hash of the name mapping, if the table has one. Summaries store it.
    pub(crate) fn name_mapping_hash(&self) -> Option<String> {
        let mapping = self.property(NAME_MAPPING_KEY)?;
        Some(format!("{:016x}", XxHash64::oneshot(0, mapping.as_bytes())))
    }

    /// A property's value, without the space around it. A blank value counts as none.
    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        let value = self.properties.get(key)?.trim();
        if value.is_empty() { None } else { Some(value) }
    }

    /// A property that must parse if it is set.
    pub(crate) fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.property(key) else {
            return Ok(None);
        };
        match parse(value) {
            Some(parsed) => Ok(Some(parsed)),
            None => Err(Error::refused(format!(
                "table property {key} has the value `{value}`, which is not valid for it"
            ))),
        }
    }

    /// A property that must be a size above zero if it is set.
    pub(crate) fn size(&self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, |text| parse_size(text).filter(|&size| size > 0))
    }

    /// A property that must be a boolean if it is set.
    pub(crate) fn switch(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, parse_switch)
    }

    /// A property that must be a whole number, and not negative, if it is set.
    pub(crate) fn number(&self, key: &str) -> Result<Option<i64>> {
        self.parsed(key, |text| {
            text.parse::<i64>().ok().filter(|&number| number >= 0)
        })
    }

    pub(crate) fn manifest_target_bytes(&self) -> Result<u64> {
        let configured = self.size("commit.manifest.target-size-bytes")?;
        Ok(configured.unwrap_or(DEFAULT_MANIFEST_TARGET_BYTES))
    }

    /// The age in milliseconds, and the count, of the snapshots that the table says to keep. Where
    /// the table has both Iceberg's property and Athena's, the one that keeps more wins.
    pub(crate) fn declared_retention(&self) -> Result<(Option<i64>, Option<u64>)> {
        let athena_age_seconds = self.number("vacuum_max_snapshot_age_seconds")?;
        let iceberg_count = self.number("history.expire.min-snapshots-to-keep")?;
        let athena_count = self.number("vacuum_min_snapshots_to_keep")?;
        let iceberg_age_ms = self.number("history.expire.max-snapshot-age-ms")?;

        let athena_age_ms = athena_age_seconds.map(|seconds| seconds.saturating_mul(1000));
        let age_ms = iceberg_age_ms.max(athena_age_ms);
        let count = iceberg_count.max(athena_count).map(i64::unsigned_abs);
        Ok((age_ms, count))
    }

    /// A copy for a plan, without the schemas and properties that writing does not need. Those
    /// properties may hold secrets.
    pub(crate) fn for_writing(&self) -> Self {
        let mut copy = self.clone();
        copy.schemas = self.schemas.without_superseded();
        copy.properties.retain(|key, _| {
            key.starts_with("write") || key.starts_with("schema.") || key == DICTIONARIES_KEY
        });
        copy
    }
}

impl PartitionSpec {
    /// Numbers the fields that have no id by their positions in the spec.
    pub(crate) fn assign_missing_ids(&mut self) {
        for (field, id) in self.fields.iter_mut().zip(FIRST_PARTITION_FIELD_ID..) {
            if field.field_id == MISSING_FIELD_ID {
                field.field_id = id;
            }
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
    /// The id of the source column, if the field has exactly one.
    pub(crate) fn source_id(&self) -> Option<i32> {
        if self.source_id.is_some() {
            return self.source_id;
        }
        match self.source_ids[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// The field's transform. That of a field without exactly one source is unknown.
    pub(crate) fn transform(&self) -> Transform {
        if self.source_id().is_none() {
            return Transform::Unknown;
        }
        let name = self.transform.to_ascii_lowercase();
        name.parse().unwrap_or(Transform::Unknown)
    }

    /// The type of the field's values, unless its transform or its source is unknown.
    pub(crate) fn result_type(&self, table: &TableConfig) -> Option<PrimitiveType> {
        let source_type = || table.field_type(self.source_id()?);
        match self.transform() {
            Transform::Identity | Transform::Truncate(_) => source_type(),
            Transform::Void => source_type().or(Some(PrimitiveType::Int)),
            Transform::Day => Some(PrimitiveType::Date),
            Transform::Bucket(_) | Transform::Year | Transform::Month | Transform::Hour => {
                Some(PrimitiveType::Int)
            }
            Transform::Unknown => None,
        }
    }
}
