//! A table's columns as trees, with the Arrow and Parquet types that icepress gives them.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use iceberg::spec::{Literal, NestedField, PrimitiveType, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type as ParquetType, TypePtr};

use super::avro::legal_name;
use super::config::TableConfig;
use super::schema::parse_schema;
use crate::runtime::error::{Error, OrCorrupt, Result};

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// The two parts of a variant have none.
    pub id: Option<i32>,
    pub kind: Kind,
    /// Its name, whether it is optional, and its Arrow type.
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

impl Column {
    pub(crate) fn of(field: &NestedField) -> Result<Self> {
        let (kind, children) = match &*field.field_type {
            Type::Primitive(primitive) => (Kind::Primitive(primitive.clone()), Vec::new()),
            Type::Struct(fields) => (
                Kind::Struct,
                fields
                    .fields()
                    .iter()
                    .map(|field| Self::of(field))
                    .collect::<Result<_>>()?,
            ),
            Type::List(list) => (Kind::List, vec![Self::of(&list.element_field)?]),
            Type::Map(map) => (
                Kind::Map,
                vec![Self::of(&map.key_field)?, Self::of(&map.value_field)?],
            ),
            Type::Variant(_) => {
                let part = |name| {
                    Self::new(
                        None,
                        name,
                        false,
                        Kind::Primitive(PrimitiveType::Binary),
                        Vec::new(),
                    )
                };
                (Kind::Variant, vec![part("metadata")?, part("value")?])
            }
        };
        let column = Self::new(Some(field.id), &field.name, !field.required, kind, children)?;
        Ok(Self {
            initial_default: field.initial_default.clone(),
            ..column
        })
    }

    pub(crate) fn primitive(
        id: i32,
        name: &str,
        is_optional: bool,
        of_type: PrimitiveType,
    ) -> Result<Self> {
        Self::new(
            Some(id),
            name,
            is_optional,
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
        let schema = parse_schema(table.schema_with(&[field_id]).ok_or_else(unknown)?)?;
        for field in schema.as_struct().fields() {
            if let Some(path) = Self::path(field, field_id)? {
                return Ok(path);
            }
        }
        Err(unknown())
    }

    pub(crate) fn name(&self) -> &str {
        self.field.name()
    }

    /// The leaves, in the order that Parquet stores them, each with whether it is inside a list or a map.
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

    pub(crate) fn variant_ids(&self) -> Vec<i32> {
        let own = self.id.filter(|_| self.kind == Kind::Variant);
        own.into_iter()
            .chain(self.children.iter().flat_map(Self::variant_ids))
            .collect()
    }

    /// The type that the Iceberg spec gives the column in a Parquet file.
    fn parquet_type(&self, marks_variants: bool) -> Result<TypePtr> {
        let name = legal_name(self.name());
        let repetition = if self.field.is_nullable() {
            Repetition::OPTIONAL
        } else {
            Repetition::REQUIRED
        };
        let children = self
            .children
            .iter()
            .map(|child| child.parquet_type(marks_variants))
            .collect::<Result<Vec<_>>>()?;
        let repeated = |name, fields| {
            let group = ParquetType::group_type_builder(name)
                .with_repetition(Repetition::REPEATED)
                .with_fields(fields);
            group
                .build()
                .map(|group| vec![Arc::new(group)])
                .or_corrupt()
        };
        let (logical, fields) = match &self.kind {
            Kind::Struct => (None, children),
            Kind::List => (Some(LogicalType::List), repeated("list", children)?),
            Kind::Map => (Some(LogicalType::Map), repeated("key_value", children)?),
            Kind::Variant => (
                marks_variants.then_some(LogicalType::Variant {
                    specification_version: Some(1),
                }),
                children,
            ),
            Kind::Primitive(primitive) => {
                let (physical, length, logical) = stored_as(primitive)?;
                let mut leaf =
                    ParquetType::primitive_type_builder(&name, physical).with_length(length);
                if let Some(LogicalType::Decimal { precision, scale }) = logical {
                    leaf = leaf.with_precision(precision).with_scale(scale);
                }
                return leaf
                    .with_repetition(repetition)
                    .with_logical_type(logical)
                    .with_id(self.id)
                    .build()
                    .map(Arc::new)
                    .or_corrupt();
            }
        };
        let group = ParquetType::group_type_builder(&name)
            .with_repetition(repetition)
            .with_logical_type(logical);
        group
            .with_fields(fields)
            .with_id(self.id)
            .build()
            .map(Arc::new)
            .or_corrupt()
    }

    fn new(
        id: Option<i32>,
        name: &str,
        is_optional: bool,
        kind: Kind,
        children: Vec<Self>,
    ) -> Result<Self> {
        let fields = || children.iter().map(|child| child.field.clone()).collect();
        let data_type = match (&kind, children.first()) {
            (Kind::Primitive(primitive), _) => {
                iceberg::arrow::type_to_arrow_type(&Type::Primitive(primitive.clone()))
                    .or_corrupt()?
            }
            (_, None) => {
                return Err(Error::unsupported(format!(
                    "column {name} is a struct with no stored field, which Parquet cannot hold"
                )));
            }
            (Kind::Struct | Kind::Variant, _) => DataType::Struct(fields()),
            (Kind::List, Some(element)) => DataType::List(element.field.clone()),
            (Kind::Map, _) => DataType::Map(
                Field::new("key_value", DataType::Struct(fields()), false).into(),
                false,
            ),
        };
        Ok(Self {
            id,
            kind,
            field: Field::new(name, data_type, is_optional).into(),
            initial_default: None,
            children,
        })
    }

    fn path(field: &NestedField, field_id: i32) -> Result<Option<Self>> {
        let column = match &*field.field_type {
            Type::Primitive(primitive) if field.id == field_id => {
                Self::primitive(field.id, &field.name, true, primitive.clone())?
            }
            Type::Struct(fields) => {
                match fields
                    .fields()
                    .iter()
                    .find_map(|child| Self::path(child, field_id).transpose())
                {
                    Some(child) => Self::new(
                        Some(field.id),
                        &field.name,
                        true,
                        Kind::Struct,
                        vec![child?],
                    )?,
                    None => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(Self {
            initial_default: field.initial_default.clone(),
            ..column
        }))
    }
}

/// The schema of a Parquet file of these columns.
pub(crate) fn parquet_schema(columns: &[Column]) -> Result<TypePtr> {
    parquet_schema_with(columns, true)
}

/// The same, with or without the annotation on variants.
pub(crate) fn parquet_schema_with(columns: &[Column], marks_variants: bool) -> Result<TypePtr> {
    let fields = columns
        .iter()
        .map(|column| column.parquet_type(marks_variants))
        .collect::<Result<_>>()?;
    ParquetType::group_type_builder("table")
        .with_fields(fields)
        .build()
        .map(Arc::new)
        .or_corrupt()
}

fn stored_as(primitive: &PrimitiveType) -> Result<(Physical, i32, Option<LogicalType>)> {
    use PrimitiveType as T;
    const NO_LENGTH: i32 = -1;
    let timestamp = |unit, is_utc| {
        (
            Physical::INT64,
            NO_LENGTH,
            Some(LogicalType::Timestamp {
                is_adjusted_to_u_t_c: is_utc,
                unit,
            }),
        )
    };
    Ok(match *primitive {
        T::Boolean => (Physical::BOOLEAN, NO_LENGTH, None),
        T::Int => (Physical::INT32, NO_LENGTH, None),
        T::Long => (Physical::INT64, NO_LENGTH, None),
        T::Float => (Physical::FLOAT, NO_LENGTH, None),
        T::Double => (Physical::DOUBLE, NO_LENGTH, None),
        T::Date => (Physical::INT32, NO_LENGTH, Some(LogicalType::Date)),
        T::Time => (
            Physical::INT64,
            NO_LENGTH,
            Some(LogicalType::Time {
                is_adjusted_to_u_t_c: false,
                unit: TimeUnit::MICROS,
            }),
        ),
        T::Timestamp => timestamp(TimeUnit::MICROS, false),
        T::Timestamptz => timestamp(TimeUnit::MICROS, true),
        T::TimestampNs => timestamp(TimeUnit::NANOS, false),
        T::TimestamptzNs => timestamp(TimeUnit::NANOS, true),
        T::String => (Physical::BYTE_ARRAY, NO_LENGTH, Some(LogicalType::String)),
        T::Binary => (Physical::BYTE_ARRAY, NO_LENGTH, None),
        T::Uuid => (Physical::FIXED_LEN_BYTE_ARRAY, 16, Some(LogicalType::Uuid)),
        T::Fixed(length) => (
            Physical::FIXED_LEN_BYTE_ARRAY,
            length.try_into().or_corrupt()?,
            None,
        ),
        T::Decimal { precision, scale } => {
            let logical = Some(LogicalType::Decimal {
                precision: precision as i32,
                scale: scale as i32,
            });
            match precision {
                ..=9 => (Physical::INT32, NO_LENGTH, logical),
                10..=18 => (Physical::INT64, NO_LENGTH, logical),
                _ => (
                    Physical::FIXED_LEN_BYTE_ARRAY,
                    Type::decimal_required_bytes(precision).or_corrupt()? as i32,
                    logical,
                ),
            }
        }
    })
}
