//! A table's columns as trees, with the Arrow and Parquet types that icepress gives them.

use std::mem;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use iceberg::arrow::type_to_arrow_type;
use iceberg::spec::{Literal, NestedField, PrimitiveType, StructType, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type as ParquetType, TypePtr};

use super::avro::legal_name;
use super::config::TableConfig;
use super::schema::parse_schema;
use super::value::UUID_BYTES;
use crate::runtime::error::{Error, OrCorrupt, Result};

/// The most digits of a decimal that Parquet stores in an `INT32`.
const MAX_INT32_PRECISION: u32 = 9;
/// The most digits of a decimal that Parquet stores in an `INT64`.
const MAX_INT64_PRECISION: u32 = 18;

/// The most leaves in a strip, unless it has a map. A decoder can hold megabytes for each.
const MAX_STRIP_LEAVES: usize = 24;

/// A column, or a field at any depth within one.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// The field id. The two parts of a variant have none.
    pub id: Option<i32>,
    pub kind: Kind,
    /// The column's name, whether it is optional, and its Arrow type.
    pub field: FieldRef,
    pub initial_default: Option<Literal>,
    /// A struct's fields, a list's element, a map's key and value, or a variant's parts.
    pub children: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Primitive(PrimitiveType),
    Struct,
    List,
    Map,
    Variant,
}

/// Whether a column may hold nulls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nullability {
    Required,
    Optional,
}

/// Whether the variant columns of a Parquet file get the `VARIANT` annotation.
#[derive(Clone, Copy)]
pub(crate) enum Variants {
    Annotated,
    Unannotated,
}

impl Column {
    /// The column of a field of a schema.
    pub(crate) fn of(field: &NestedField) -> Result<Self> {
        let mut children = Vec::new();
        let kind = match &*field.field_type {
            Type::Primitive(primitive) => Kind::Primitive(primitive.clone()),
            Type::Struct(of_struct) => {
                for child in of_struct.fields() {
                    children.push(Self::of(child)?);
                }
                Kind::Struct
            }
            Type::List(list) => {
                children.push(Self::of(&list.element_field)?);
                Kind::List
            }
            Type::Map(map) => {
                children.push(Self::of(&map.key_field)?);
                children.push(Self::of(&map.value_field)?);
                Kind::Map
            }
            Type::Variant(_) => {
                children.push(Self::variant_part("metadata")?);
                children.push(Self::variant_part("value")?);
                Kind::Variant
            }
        };
        let nullability = if field.required {
            Nullability::Required
        } else {
            Nullability::Optional
        };
        Self::of_field(field, nullability, kind, children)
    }

    /// A column of a primitive type that is in no schema.
    pub(crate) fn primitive(
        id: i32,
        name: &str,
        nullability: Nullability,
        of_type: PrimitiveType,
    ) -> Result<Self> {
        Self::new(
            Some(id),
            name,
            nullability,
            Kind::Primitive(of_type),
            Vec::new(),
        )
    }

    /// The top-level column that holds a primitive field, cut down to the structs that lead to
    /// it, all optional. The field may have been dropped.
    pub(crate) fn leading_to(table: &TableConfig, field_id: i32) -> Result<Self> {
        let unknown = || {
            Error::corrupt(format!(
                "no schema of the table has a primitive field {field_id} outside lists and maps"
            ))
        };
        let schema = table.schema_with(&[field_id]).ok_or_else(unknown)?;
        let schema = parse_schema(schema)?;
        Self::path_to(schema.as_struct(), field_id)?.ok_or_else(unknown)
    }

    pub(crate) fn name(&self) -> &str {
        self.field.name()
    }

    /// The leaves, in the order that Parquet stores them, each with whether it is inside a list or
    /// a map.
    pub(crate) fn leaves(&self) -> Vec<(&Self, bool)> {
        if self.children.is_empty() {
            return vec![(self, false)];
        }
        let repeats = matches!(self.kind, Kind::List | Kind::Map);
        self.children
            .iter()
            .flat_map(Self::leaves)
            .map(|(leaf, is_repeated)| (leaf, repeats || is_repeated))
            .collect()
    }

    /// Cuts a column of many leaves into *strips*, which can be decoded one after the other. Each
    /// is the column with only some of the fields of its structs, and so has the same levels.
    /// Together they have every leaf, in order.
    pub(crate) fn strips(&self) -> Result<Vec<Self>> {
        // A default names the fields of its struct by their places.
        let can_be_cut =
            matches!(self.kind, Kind::Struct | Kind::List) && self.initial_default.is_none();
        if !can_be_cut || self.leaves().len() <= MAX_STRIP_LEAVES {
            return Ok(vec![self.clone()]);
        }

        let mut strips = Vec::new();
        let mut children = Vec::new();
        let mut leaf_count = 0;
        for child in &self.children {
            for (number, of_child) in child.strips()?.into_iter().enumerate() {
                let added_leaves = of_child.leaves().len();
                let repeats_child = number > 0;
                let is_full = leaf_count > 0 && leaf_count + added_leaves > MAX_STRIP_LEAVES;
                if repeats_child || is_full {
                    strips.push(self.with_children(mem::take(&mut children))?);
                    leaf_count = 0;
                }
                children.push(of_child);
                leaf_count += added_leaves;
            }
        }
        strips.push(self.with_children(children)?);
        Ok(strips)
    }

    /// The field ids of the variants in the column, at any depth.
    pub(crate) fn variant_ids(&self) -> Vec<i32> {
        let mut ids = Vec::new();
        if self.kind == Kind::Variant
            && let Some(id) = self.id
        {
            ids.push(id);
        }
        for child in &self.children {
            ids.extend(child.variant_ids());
        }
        ids
    }

    fn new(
        id: Option<i32>,
        name: &str,
        nullability: Nullability,
        kind: Kind,
        children: Vec<Self>,
    ) -> Result<Self> {
        let data_type = arrow_type(name, &kind, &children)?;
        let is_nullable = nullability == Nullability::Optional;
        Ok(Self {
            id,
            kind,
            field: Field::new(name, data_type, is_nullable).into(),
            initial_default: None,
            children,
        })
    }

    fn with_children(&self, children: Vec<Self>) -> Result<Self> {
        let nullability = if self.field.is_nullable() {
            Nullability::Optional
        } else {
            Nullability::Required
        };
        Self::new(
            self.id,
            self.name(),
            nullability,
            self.kind.clone(),
            children,
        )
    }

    /// A column with the id, the name and the initial default of a schema's field.
    fn of_field(
        field: &NestedField,
        nullability: Nullability,
        kind: Kind,
        children: Vec<Self>,
    ) -> Result<Self> {
        let mut column = Self::new(Some(field.id), &field.name, nullability, kind, children)?;
        column.initial_default = field.initial_default.clone();
        Ok(column)
    }

    fn variant_part(name: &str) -> Result<Self> {
        let kind = Kind::Primitive(PrimitiveType::Binary);
        Self::new(None, name, Nullability::Required, kind, Vec::new())
    }

    /// The field of a struct that is or holds a primitive field, cut down to what leads to it.
    fn path_to(of_struct: &StructType, field_id: i32) -> Result<Option<Self>> {
        for field in of_struct.fields() {
            let (kind, children) = match &*field.field_type {
                Type::Primitive(primitive) if field.id == field_id => {
                    (Kind::Primitive(primitive.clone()), Vec::new())
                }
                Type::Struct(inner) => match Self::path_to(inner, field_id)? {
                    Some(child) => (Kind::Struct, vec![child]),
                    None => continue,
                },
                _ => continue,
            };
            return Self::of_field(field, Nullability::Optional, kind, children).map(Some);
        }
        Ok(None)
    }
}

/// The Arrow type of a column of this kind, with these children.
fn arrow_type(name: &str, kind: &Kind, children: &[Column]) -> Result<DataType> {
    let fields = || children.iter().map(|child| child.field.clone()).collect();
    match (kind, children.first()) {
        (Kind::Primitive(primitive), _) => {
            type_to_arrow_type(&Type::Primitive(primitive.clone())).or_corrupt()
        }
        (_, None) => Err(Error::unsupported(format!(
            "column {name} is a struct with no stored field, which Parquet cannot hold"
        ))),
        (Kind::Struct | Kind::Variant, _) => Ok(DataType::Struct(fields())),
        (Kind::List, Some(element)) => Ok(DataType::List(element.field.clone())),
        (Kind::Map, _) => {
            let entries = Field::new("key_value", DataType::Struct(fields()), false);
            let are_keys_sorted = false;
            Ok(DataType::Map(entries.into(), are_keys_sorted))
        }
    }
}

/// The schema of a Parquet file of these columns.
pub(crate) fn parquet_schema(columns: &[Column]) -> Result<TypePtr> {
    parquet_schema_with(columns, Variants::Annotated)
}

/// The schema of a Parquet file of these columns, with or without the annotation on variants.
pub(crate) fn parquet_schema_with(columns: &[Column], variants: Variants) -> Result<TypePtr> {
    let fields = parquet_types(columns, variants)?;
    let root = ParquetType::group_type_builder("table").with_fields(fields);
    Ok(Arc::new(root.build().or_corrupt()?))
}

fn parquet_types(columns: &[Column], variants: Variants) -> Result<Vec<TypePtr>> {
    columns
        .iter()
        .map(|column| parquet_type(column, variants))
        .collect()
}

/// The type that the Iceberg spec gives a column in a Parquet file.
fn parquet_type(column: &Column, variants: Variants) -> Result<TypePtr> {
    let children = parquet_types(&column.children, variants)?;
    match &column.kind {
        Kind::Primitive(primitive) => parquet_leaf(column, primitive),
        Kind::Struct => parquet_group(column, None, children),
        Kind::List => {
            let elements = repeated_group("list", children)?;
            parquet_group(column, Some(LogicalType::List), vec![elements])
        }
        Kind::Map => {
            let entries = repeated_group("key_value", children)?;
            parquet_group(column, Some(LogicalType::Map), vec![entries])
        }
        Kind::Variant => {
            let annotation = match variants {
                Variants::Annotated => Some(LogicalType::Variant {
                    specification_version: Some(1),
                }),
                Variants::Unannotated => None,
            };
            parquet_group(column, annotation, children)
        }
    }
}

fn parquet_leaf(column: &Column, primitive: &PrimitiveType) -> Result<TypePtr> {
    let name = legal_name(column.name());
    let stored = StoredType::of(primitive)?;
    let mut leaf = ParquetType::primitive_type_builder(&name, stored.physical)
        .with_length(stored.length)
        .with_repetition(repetition(column))
        .with_id(column.id);
    if let Some(LogicalType::Decimal { precision, scale }) = stored.logical {
        leaf = leaf.with_precision(precision).with_scale(scale);
    }
    leaf = leaf.with_logical_type(stored.logical);
    Ok(Arc::new(leaf.build().or_corrupt()?))
}

fn parquet_group(
    column: &Column,
    logical: Option<LogicalType>,
    fields: Vec<TypePtr>,
) -> Result<TypePtr> {
    let name = legal_name(column.name());
    let group = ParquetType::group_type_builder(&name)
        .with_repetition(repetition(column))
        .with_logical_type(logical)
        .with_fields(fields)
        .with_id(column.id);
    Ok(Arc::new(group.build().or_corrupt()?))
}

/// The group that Parquet puts between a list or a map and its contents.
fn repeated_group(name: &str, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let group = ParquetType::group_type_builder(name)
        .with_repetition(Repetition::REPEATED)
        .with_fields(fields);
    Ok(Arc::new(group.build().or_corrupt()?))
}

fn repetition(column: &Column) -> Repetition {
    if column.field.is_nullable() {
        Repetition::OPTIONAL
    } else {
        Repetition::REQUIRED
    }
}

/// How Parquet stores a primitive type.
struct StoredType {
    physical: Physical,
    /// The length of a `FIXED_LEN_BYTE_ARRAY`, or [`StoredType::NO_LENGTH`] for any other type.
    length: i32,
    logical: Option<LogicalType>,
}

impl StoredType {
    const NO_LENGTH: i32 = -1;

    fn of(primitive: &PrimitiveType) -> Result<Self> {
        use PrimitiveType as T;
        Ok(match *primitive {
            T::Boolean => Self::plain(Physical::BOOLEAN),
            T::Int => Self::plain(Physical::INT32),
            T::Long => Self::plain(Physical::INT64),
            T::Float => Self::plain(Physical::FLOAT),
            T::Double => Self::plain(Physical::DOUBLE),
            T::Date => Self::plain(Physical::INT32).annotated(LogicalType::Date),
            T::Time => Self::plain(Physical::INT64).annotated(LogicalType::Time {
                is_adjusted_to_u_t_c: false,
                unit: TimeUnit::MICROS,
            }),
            T::Timestamp | T::Timestamptz => {
                Self::plain(Physical::INT64).annotated(LogicalType::Timestamp {
                    is_adjusted_to_u_t_c: *primitive == T::Timestamptz,
                    unit: TimeUnit::MICROS,
                })
            }
            T::TimestampNs | T::TimestamptzNs => {
                Self::plain(Physical::INT64).annotated(LogicalType::Timestamp {
                    is_adjusted_to_u_t_c: *primitive == T::TimestamptzNs,
                    unit: TimeUnit::NANOS,
                })
            }
            T::String => Self::plain(Physical::BYTE_ARRAY).annotated(LogicalType::String),
            T::Binary => Self::plain(Physical::BYTE_ARRAY),
            T::Uuid => Self::fixed(UUID_BYTES as i32).annotated(LogicalType::Uuid),
            T::Fixed(length) => Self::fixed(length.try_into().or_corrupt()?),
            T::Decimal { precision, scale } => {
                Self::for_decimal_digits(precision)?.annotated(LogicalType::Decimal {
                    precision: precision as i32,
                    scale: scale as i32,
                })
            }
        })
    }

    fn for_decimal_digits(precision: u32) -> Result<Self> {
        if precision <= MAX_INT32_PRECISION {
            Ok(Self::plain(Physical::INT32))
        } else if precision <= MAX_INT64_PRECISION {
            Ok(Self::plain(Physical::INT64))
        } else {
            let length = Type::decimal_required_bytes(precision).or_corrupt()?;
            Ok(Self::fixed(length as i32))
        }
    }

    fn plain(physical: Physical) -> Self {
        Self {
            physical,
            length: Self::NO_LENGTH,
            logical: None,
        }
    }

    fn fixed(length: i32) -> Self {
        Self {
            physical: Physical::FIXED_LEN_BYTE_ARRAY,
            length,
            logical: None,
        }
    }

    fn annotated(mut self, logical: LogicalType) -> Self {
        self.logical = Some(logical);
        self
    }
}
