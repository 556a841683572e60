//! The columns that a file stores, with the field ids that tie them to the table's.

use std::collections::HashSet;
use std::ops::Range;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use iceberg::spec::PrimitiveType;
use serde::Deserialize;

use crate::runtime::error::{Error, Result};
use crate::spec::column::{Column, Kind};
use crate::spec::config::TableConfig;

/// A stored column. Its children are a struct's fields, a list's element, or a map's key and value.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub id: Option<i32>,
    pub field: FieldRef,
    /// Its leaves' numbers among the file's.
    pub leaves: Range<usize>,
    pub children: Vec<Shape>,
}

/// The ids that a file's own schema gives a column and its children.
#[derive(Default)]
pub(super) struct Ids {
    pub id: Option<i32>,
    pub children: Vec<Ids>,
}

/// What a table says about reading files that do not speak for themselves.
#[derive(Default)]
pub(crate) struct ColumnResolver {
    name_mapping: Option<Vec<MappedField>>,
    /// The timestamp fields that hold nanoseconds. INT96 and ORC have no unit of their own.
    nanosecond_ids: HashSet<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MappedField {
    field_id: Option<i32>,
    names: Vec<String>,
    fields: Option<Vec<MappedField>>,
}

impl ColumnResolver {
    pub(crate) fn new(table: &TableConfig, columns: &[Column]) -> Result<Self> {
        let name_mapping = table.parsed("schema.name-mapping.default", |text| {
            serde_json::from_str(text).ok()
        })?;
        let leaves = columns
            .iter()
            .flat_map(Column::leaves)
            .map(|(leaf, _)| leaf);
        let in_nanoseconds = leaves.filter(|leaf| {
            matches!(
                leaf.kind,
                Kind::Primitive(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs)
            )
        });
        Ok(Self {
            name_mapping,
            nanosecond_ids: in_nanoseconds.filter_map(|leaf| leaf.id).collect(),
        })
    }

    /// Hints that find these top-level columns by name.
    pub(crate) fn by_name(columns: &[Column]) -> Self {
        let mapped = |column: &Column| MappedField {
            field_id: column.id,
            names: vec![column.name().to_owned()],
            fields: None,
        };
        Self {
            name_mapping: Some(columns.iter().map(mapped).collect()),
            ..Self::default()
        }
    }
}

impl Shape {
    /// The shapes of a file's top-level columns. As in Java, the name mapping is only for a file
    /// with no ids at all.
    pub(super) fn of_file(
        fields: &Fields,
        ids: &[Ids],
        hints: &ColumnResolver,
    ) -> Result<Vec<Self>> {
        let mut shapes = Self::of_fields(fields.iter().cloned().collect(), ids, 0);
        if !shapes.iter().any(Self::has_ids) {
            // Java would match by position, which is a guess.
            let unmapped = || {
                Error::unsupported("the file has no field ids, and the table has no name mapping")
            };
            let mapping = hints.name_mapping.as_deref().ok_or_else(unmapped)?;
            shapes
                .iter_mut()
                .for_each(|shape| shape.apply(mapping, None));
        }
        Ok(shapes)
    }

    pub(super) fn contains(&self, field_id: i32) -> bool {
        self.id == Some(field_id) || self.children.iter().any(|child| child.contains(field_id))
    }

    /// This column's Arrow field, with the table's unit on each timestamp leaf that `lacks_unit`.
    pub(super) fn with_units(
        &self,
        hints: &ColumnResolver,
        lacks_unit: &impl Fn(usize) -> bool,
    ) -> FieldRef {
        let mut children = self
            .children
            .iter()
            .map(|child| child.with_units(hints, lacks_unit));
        let retyped =
            |field: &Field, data_type| FieldRef::new(field.clone().with_data_type(data_type));
        let data_type = match self.field.data_type() {
            DataType::Timestamp(_, zone) if lacks_unit(self.leaves.start) => {
                let in_nanoseconds = self.id.is_some_and(|id| hints.nanosecond_ids.contains(&id));
                DataType::Timestamp(
                    if in_nanoseconds {
                        TimeUnit::Nanosecond
                    } else {
                        TimeUnit::Microsecond
                    },
                    zone.clone(),
                )
            }
            DataType::Struct(_) => DataType::Struct(children.collect()),
            DataType::List(element) => {
                DataType::List(children.next().unwrap_or_else(|| element.clone()))
            }
            DataType::Map(entries, sorted) => DataType::Map(
                retyped(entries, DataType::Struct(children.collect())),
                *sorted,
            ),
            other => other.clone(),
        };
        retyped(&self.field, data_type)
    }

    fn of_fields(fields: Vec<FieldRef>, ids: &[Ids], mut next_leaf: usize) -> Vec<Self> {
        let none = Ids::default();
        let shape = |(at, field): (usize, FieldRef)| {
            let ids = ids.get(at).unwrap_or(&none);
            let children = Self::of_fields(child_fields(&field), &ids.children, next_leaf);
            let leaves = next_leaf
                ..children
                    .last()
                    .map_or(next_leaf + 1, |last| last.leaves.end);
            next_leaf = leaves.end;
            Self {
                id: ids.id,
                field,
                leaves,
                children,
            }
        };
        fields.into_iter().enumerate().map(shape).collect()
    }

    fn has_ids(&self) -> bool {
        self.id.is_some() || self.children.iter().any(Self::has_ids)
    }

    fn apply(&mut self, mapping: &[MappedField], standard_name: Option<&str>) {
        let name = standard_name.unwrap_or(self.field.name());
        let Some(mapped) = mapping
            .iter()
            .find(|mapped| mapped.names.iter().any(|known| known == name))
        else {
            return;
        };
        self.id = mapped.field_id;
        let standard_names: &[&str] = match self.field.data_type() {
            DataType::List(_) => &["element"],
            DataType::Map(..) => &["key", "value"],
            _ => &[],
        };
        for (at, child) in self.children.iter_mut().enumerate() {
            child.apply(
                mapped.fields.as_deref().unwrap_or_default(),
                standard_names.get(at).copied(),
            );
        }
    }
}

pub(super) fn child_fields(field: &Field) -> Vec<FieldRef> {
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().cloned().collect(),
        DataType::List(element) => vec![element.clone()],
        DataType::Map(entries, _) => child_fields(entries),
        _ => Vec::new(),
    }
}

/// The stored column, among `siblings`, that holds a table's column.
pub(crate) fn locate(column: &Column, siblings: &[Shape]) -> Result<Option<usize>> {
    let Some(id) = column.id else {
        return Ok(siblings
            .iter()
            .position(|shape| shape.field.name() == column.name()));
    };
    let found = siblings.iter().position(|shape| shape.id == Some(id));
    if siblings.iter().rposition(|shape| shape.id == Some(id)) != found {
        return Err(Error::unsupported(format!(
            "the file has two columns with the id of {}",
            column.name()
        )));
    }
    // Java reads such a column as null and other engines read its values. Writing nulls would settle it for ever.
    let is_in_doubt = |shape: &Shape| {
        shape.id.is_none() && shape.field.name().to_lowercase() == column.name().to_lowercase()
    };
    if found.is_none() && siblings.iter().any(is_in_doubt) {
        return Err(Error::unsupported(format!(
            "the file has a column named like {}, but no field id or name mapping ties them",
            column.name()
        )));
    }
    Ok(found)
}
