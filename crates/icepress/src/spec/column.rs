//! A table's columns as trees, with the Arrow types that icepress gives them.

use std::collections::HashMap;
use std::mem;

use arrow_array::{ArrayRef, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef};
use iceberg::arrow::type_to_arrow_type;
use iceberg::spec::{Literal, NestedField, PrimitiveType, StructType, Type};

use super::config::TableConfig;
use super::schema::parse_schema;
use super::shredding::{METADATA, Shredding, TYPED_VALUE, VALUE, VariantType};
use super::spatial::SpatialType;
use crate::runtime::error::{Error, OrCorrupt, Result};

/// The most leaves in a strip, unless it has a map. A decoder can hold megabytes for each.
const MAX_STRIP_LEAVES: usize = 24;

/// A column, or a field at any depth within one.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// The field id. The parts of a variant have none.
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
    Variant(Shredding),
    /// A shredded part of a variant that is a primitive.
    TypedValue(VariantType),
    /// A geometry or a geography.
    Spatial(SpatialType),
}

/// Whether a column may hold nulls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nullability {
    Required,
    Optional,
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
                children = Self::variant_parts(&Shredding::None)?;
                Kind::Variant(Shredding::None)
            }
        };
        let nullability = if field.required {
            Nullability::Required
        } else {
            Nullability::Optional
        };
        Self::of_field(field, nullability, kind, children)
    }

    /// The column as a data file stores it. Both maps are by field id.
    ///
    /// A geometry or a geography comes out of a schema as a variant, and here gets its own type. A
    /// variant that `shreddings` lacks is not shredded.
    pub(crate) fn stored_as(
        &self,
        spatial_types: &HashMap<i32, SpatialType>,
        shreddings: &HashMap<i32, Shredding>,
    ) -> Result<Self> {
        let mut children = Vec::new();
        let kind = match (&self.kind, self.id) {
            (Kind::Variant(_), Some(id)) if let Some(spatial) = spatial_types.get(&id) => {
                Kind::Spatial(spatial.clone())
            }
            (Kind::Variant(_), Some(id)) => {
                let shredding = shreddings.get(&id).cloned().unwrap_or_default();
                children = Self::variant_parts(&shredding)?;
                Kind::Variant(shredding)
            }
            (kind, _) => {
                for child in &self.children {
                    children.push(child.stored_as(spatial_types, shreddings)?);
                }
                kind.clone()
            }
        };
        let mut column = Self::new(self.id, self.name(), self.nullability(), kind, children)?;
        column.initial_default = self.initial_default.clone();
        Ok(column)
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
        if matches!(self.kind, Kind::Variant(_))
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

    fn nullability(&self) -> Nullability {
        if self.field.is_nullable() {
            Nullability::Optional
        } else {
            Nullability::Required
        }
    }

    fn with_children(&self, children: Vec<Self>) -> Result<Self> {
        let kind = self.kind.clone();
        Self::new(self.id, self.name(), self.nullability(), kind, children)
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

    fn variant_parts(shredding: &Shredding) -> Result<Vec<Self>> {
        let mut parts = vec![Self::binary_part(METADATA, Nullability::Required)?];
        if *shredding == Shredding::None {
            parts.push(Self::binary_part(VALUE, Nullability::Required)?);
        } else {
            parts.extend(Self::shredded_parts(shredding)?);
        }
        Ok(parts)
    }

    /// The optional `value` and `typed_value` of a variant, or of one of its fields or elements.
    fn shredded_parts(shredding: &Shredding) -> Result<Vec<Self>> {
        let value = Self::binary_part(VALUE, Nullability::Optional)?;
        let group = |name: &str, inner: &Shredding| {
            let parts = Self::shredded_parts(inner)?;
            Self::new(None, name, Nullability::Required, Kind::Struct, parts)
        };
        let (kind, children) = match shredding {
            Shredding::None => return Ok(vec![value]),
            Shredding::Primitive(of_type) => (Kind::TypedValue(*of_type), Vec::new()),
            Shredding::Array(element) => (Kind::List, vec![group("element", element)?]),
            Shredding::Object(fields) => {
                let groups = fields.iter().map(|(name, field)| group(name, field));
                (Kind::Struct, groups.collect::<Result<_>>()?)
            }
        };
        let typed_value = Self::new(None, TYPED_VALUE, Nullability::Optional, kind, children)?;
        Ok(vec![value, typed_value])
    }

    fn binary_part(name: &str, nullability: Nullability) -> Result<Self> {
        let kind = Kind::Primitive(PrimitiveType::Binary);
        Self::new(None, name, nullability, kind, Vec::new())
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

    /// Joins the arrays of this column's children into a struct.
    pub(crate) fn struct_of(
        &self,
        children: Vec<ArrayRef>,
        nulls: Option<&NullBuffer>,
    ) -> Result<StructArray> {
        let fields = self.children.iter().map(|child| child.field.clone());
        StructArray::try_new(fields.collect(), children, nulls.cloned()).or_corrupt()
    }
}

/// The Arrow type of a column of this kind, with these children.
fn arrow_type(name: &str, kind: &Kind, children: &[Column]) -> Result<DataType> {
    let fields = || children.iter().map(|child| child.field.clone()).collect();
    match (kind, children.first()) {
        (Kind::Primitive(primitive), _) => {
            type_to_arrow_type(&Type::Primitive(primitive.clone())).or_corrupt()
        }
        (Kind::TypedValue(of_type), _) => Ok(of_type.arrow_type()),
        (Kind::Spatial(_), _) => Ok(DataType::LargeBinary),
        (_, None) => Err(Error::unsupported(format!(
            "column {name} is a struct with no stored field, which Parquet cannot hold"
        ))),
        (Kind::Struct | Kind::Variant(_), _) => Ok(DataType::Struct(fields())),
        (Kind::List, Some(element)) => Ok(DataType::List(element.field.clone())),
        (Kind::Map, _) => {
            let entries = Field::new("key_value", DataType::Struct(fields()), false);
            let are_keys_sorted = false;
            Ok(DataType::Map(entries.into(), are_keys_sorted))
        }
    }
}
