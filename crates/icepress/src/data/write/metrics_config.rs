//! Decides which metrics a manifest entry records for each column, by the table's metrics modes.

use iceberg::spec::{PrimitiveType, Schema};
use serde_json::Value as Json;

use super::column_switch::ColumnSwitch;
use crate::spec::column::{Column, Kind};
use crate::spec::config::TableConfig;

const DEFAULT_MODE: Mode = Mode::Truncate(16);
const FULL_MODE: Mode = Mode::Truncate(usize::MAX);
/// How many columns get [`DEFAULT_MODE`] in a table that sets neither a default mode nor a limit.
const DEFAULT_MAX_INFERRED_COLUMNS: usize = 100;

/// One of Iceberg's metrics modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    None,
    Counts,
    /// Counts, and bounds that are cut to this length.
    Truncate(usize),
}

/// What is recorded of one leaf.
pub(super) struct LeafConfig {
    /// The leaf's field id and type. The parts of a variant have neither.
    pub field: Option<(i32, PrimitiveType)>,
    pub mode: Mode,
    /// Whether only the size is recorded, as it is inside a list or a map, and where the table
    /// switches statistics off.
    pub has_only_size: bool,
}

/// What a table's properties say about metrics modes.
struct TableModes<'a> {
    table: &'a TableConfig,
    schema: &'a Schema,
    /// The default mode that the table sets, if it sets one.
    default: Option<Mode>,
    /// The fields that get [`DEFAULT_MODE`] if the table sets no default. Others get no metrics.
    inferred_ids: Vec<i64>,
}

impl LeafConfig {
    /// The config of each leaf of these columns, in the order in which Parquet stores them.
    pub(super) fn of_leaves(table: &TableConfig, schema: &Schema, columns: &[Column]) -> Vec<Self> {
        let modes = TableModes::new(table, schema);
        let mut configs = Vec::new();
        for (leaf, is_repeated) in columns.iter().flat_map(Column::leaves) {
            let config = if let Some(id) = leaf.id
                && let Kind::Primitive(of_type) = &leaf.kind
            {
                // Java measures floats itself, and takes all else from the footer's statistics.
                let is_unmeasured = has_statistics_off(table, schema, id) && !is_float(of_type);
                Self {
                    field: Some((id, of_type.clone())),
                    mode: modes.of_field(id),
                    has_only_size: is_repeated || is_unmeasured,
                }
            } else {
                Self {
                    field: None,
                    mode: Mode::None,
                    has_only_size: true,
                }
            };
            configs.push(config);
        }
        configs
    }

    pub(super) fn field_id(&self) -> Option<i32> {
        self.field.as_ref().map(|(id, _)| *id)
    }

    /// Whether readers may take the leaf's bounds for its least and greatest value.
    pub(super) fn has_exact_bounds(&self) -> bool {
        self.mode == FULL_MODE && !self.has_only_size
    }
}

impl<'a> TableModes<'a> {
    fn new(table: &'a TableConfig, schema: &'a Schema) -> Self {
        let max_inferred = table
            .property("write.metadata.metrics.max-inferred-column-defaults")
            .and_then(|text| text.parse().ok())
            .unwrap_or(DEFAULT_MAX_INFERRED_COLUMNS);
        let mut inferred_ids = Vec::new();
        if let Some(current_schema) = table.schemas.current() {
            list_leaves_shallow_first(current_schema, &mut inferred_ids);
        }
        inferred_ids.truncate(max_inferred);

        Self {
            table,
            schema,
            default: Mode::of_property(table, "write.metadata.metrics.default"),
            inferred_ids,
        }
    }

    fn of_field(&self, field_id: i32) -> Mode {
        let Some(name) = self.schema.name_by_field_id(field_id) else {
            return self.default.unwrap_or(DEFAULT_MODE);
        };
        let own_key = format!("write.metadata.metrics.column.{name}");
        if let Some(own) = Mode::of_property(self.table, &own_key) {
            return own;
        }

        let inferred = if self.inferred_ids.contains(&field_id.into()) {
            DEFAULT_MODE
        } else {
            Mode::None
        };
        let general = self.default.unwrap_or(inferred);

        let has_bounds = matches!(general, Mode::Truncate(_));
        if self.table.is_sorted_by(field_id) && !has_bounds {
            DEFAULT_MODE
        } else {
            general
        }
    }
}

impl Mode {
    /// The mode that a property sets. As in Java, one that makes no sense is passed over, since
    /// metrics are optional.
    fn of_property(table: &TableConfig, key: &str) -> Option<Self> {
        match table.property(key)?.to_ascii_lowercase().as_str() {
            "none" => Some(Self::None),
            "counts" => Some(Self::Counts),
            "full" => Some(FULL_MODE),
            other => {
                let argument = other.strip_prefix("truncate(")?.strip_suffix(')')?;
                match argument.trim().parse().ok()? {
                    0 => None,
                    length => Some(Self::Truncate(length)),
                }
            }
        }
    }
}

pub(super) fn is_float(of_type: &PrimitiveType) -> bool {
    matches!(of_type, PrimitiveType::Float | PrimitiveType::Double)
}

fn has_statistics_off(table: &TableConfig, schema: &Schema, field_id: i32) -> bool {
    let Some(name) = schema.name_by_field_id(field_id) else {
        return false;
    };
    ColumnSwitch::Statistics.for_column(table, name) == Some(false)
}

/// Lists the leaves' ids in the order in which Java hands out the default mode: a struct's own
/// primitives before nested ones. Fields of type `unknown` count too, though no file stores them.
fn list_leaves_shallow_first(of_type: &Json, ids: &mut Vec<i64>) {
    let mut nested_types = Vec::new();
    for (id, child_type) in children_of(of_type) {
        let is_leaf = child_type.is_string();
        if !is_leaf {
            nested_types.push(child_type);
        } else if let Some(id) = id.as_i64() {
            ids.push(id);
        }
    }

    for nested_type in nested_types {
        list_leaves_shallow_first(nested_type, ids);
    }
}

/// The id and the type of each field of a struct, of a list's element, or of a map's key and value.
fn children_of(of_type: &Json) -> Vec<(&Json, &Json)> {
    let mut children = Vec::new();
    if let Some(fields) = of_type["fields"].as_array() {
        for field in fields {
            children.push((&field["id"], &field["type"]));
        }
    }

    let parts = [
        ("element-id", "element"),
        ("key-id", "key"),
        ("value-id", "value"),
    ];
    for (id_key, type_key) in parts {
        if let Some(id) = of_type.get(id_key)
            && let Some(part_type) = of_type.get(type_key)
        {
            children.push((id, part_type));
        }
    }
    children
}
