//! Decides which metrics a manifest entry records for each column, by the table's metrics modes.

use iceberg::spec::{PrimitiveType, Schema};
use serde_json::Value as Json;

use super::column_switch::ColumnSwitch;
use crate::spec::column::{Column, Kind};
use crate::spec::config::TableConfig;
use crate::spec::schema::children_of;
use crate::spec::shredding::Shredding;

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
    /// The field id under which the leaf's metrics are recorded, if they are, and what it holds.
    pub field: Option<(i32, Content)>,
    pub mode: Mode,
    /// Whether only the size is recorded, as it is inside a list or a map, and where the table
    /// switches statistics off.
    pub has_only_size: bool,
}

pub(super) enum Content {
    Primitive(PrimitiveType),
    /// A geometry or a geography, for which no bounds are recorded.
    Spatial,
    /// The metadata of a variant, whose counts are the variant's.
    Variant {
        /// Whether the variant is shredded, and outside lists and maps.
        needs_bound: bool,
    },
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
        for column in columns {
            modes.configure(column, false, &mut configs);
        }
        configs
    }

    pub(super) fn field_id(&self) -> Option<i32> {
        self.field.as_ref().map(|(id, _)| *id)
    }

    /// Whether readers may take the leaf's bounds for its least and greatest value.
    pub(super) fn has_exact_bounds(&self) -> bool {
        let is_primitive = matches!(self.field, Some((_, Content::Primitive(_))));
        is_primitive && self.mode == FULL_MODE && !self.has_only_size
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

    /// Adds the config of each leaf of a column, which may be inside a list or a map.
    fn configure(&self, column: &Column, is_repeated: bool, configs: &mut Vec<LeafConfig>) {
        let content = match &column.kind {
            Kind::Primitive(of_type) => Some(Content::Primitive(of_type.clone())),
            Kind::Spatial(_) => Some(Content::Spatial),
            Kind::Variant(shredding) => Some(Content::Variant {
                needs_bound: *shredding != Shredding::None && !is_repeated,
            }),
            Kind::TypedValue(_) => None,
            Kind::Struct | Kind::List | Kind::Map => {
                for child in &column.children {
                    self.configure(child, is_repeated || column.kind != Kind::Struct, configs);
                }
                return;
            }
        };

        let end = configs.len() + column.leaves().len();
        if let Some((id, content)) = column.id.zip(content) {
            // Java measures floats itself, and takes all else from the footer's statistics.
            let is_float = matches!(&content, Content::Primitive(of_type) if is_float(of_type));
            let is_unmeasured = has_statistics_off(self.table, self.schema, id) && !is_float;
            configs.push(LeafConfig {
                field: Some((id, content)),
                mode: self.of_field(id),
                has_only_size: is_repeated || is_unmeasured,
            });
        }
        // Of a variant's leaves, only the first has metrics.
        configs.resize_with(end, || LeafConfig {
            field: None,
            mode: Mode::None,
            has_only_size: true,
        });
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
