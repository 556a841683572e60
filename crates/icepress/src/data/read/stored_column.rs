//! The columns that a file stores, with the field ids that tie them to the table's.

use std::collections::HashSet;
use std::ops::Range;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use iceberg::spec::PrimitiveType;
use parquet::schema::types::ColumnDescPtr;
use serde::Deserialize;

use crate::runtime::error::{Error, Result};
use crate::spec::column::{Column, Kind};
use crate::spec::config::{NAME_MAPPING_KEY, TableConfig};

/// A column as a file stores it.
#[derive(Clone, Debug)]
pub(super) struct StoredColumn {
    pub id: Option<i32>,
    pub field: FieldRef,
    /// The numbers of the column's leaves, among all the leaves of the file.
    pub leaves: Range<usize>,
    /// A struct's fields, a list's element, or a map's key and value.
    pub children: Vec<StoredColumn>,
    /// How a leaf of a Parquet file is stored, of which its Arrow type tells only some.
    pub parquet_leaf: Option<ColumnDescPtr>,
}

/// The field ids that a file's own schema gives a column and its children.
#[derive(Default)]
pub(super) struct FieldIds {
    pub id: Option<i32>,
    pub children: Vec<FieldIds>,
}

/// Supplies from the table what a file may leave unsaid: field ids, and the units of timestamps.
#[derive(Default)]
pub(crate) struct ColumnResolver {
    name_mapping: Option<Vec<MappedField>>,
    /// The timestamp fields that hold nanoseconds. INT96 and ORC have no unit of their own.
    nanosecond_ids: HashSet<i32>,
}

/// One field of Iceberg's name mapping.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MappedField {
    field_id: Option<i32>,
    names: Vec<String>,
    fields: Option<Vec<MappedField>>,
}

impl ColumnResolver {
    /// A resolver for these columns of a table, which uses the table's name mapping.
    pub(crate) fn new(table: &TableConfig, columns: &[Column]) -> Result<Self> {
        let name_mapping =
            table.parsed(NAME_MAPPING_KEY, |text| serde_json::from_str(text).ok())?;

        let mut nanosecond_ids = HashSet::new();
        for (leaf, _) in columns.iter().flat_map(Column::leaves) {
            let is_in_nanoseconds = matches!(
                leaf.kind,
                Kind::Primitive(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs)
            );
            if is_in_nanoseconds && let Some(id) = leaf.id {
                nanosecond_ids.insert(id);
            }
        }

        Ok(Self {
            name_mapping,
            nanosecond_ids,
        })
    }

    /// A resolver that finds these top-level columns by name.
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

    /// The unit that the table gives a timestamp field.
    fn time_unit(&self, field_id: Option<i32>) -> TimeUnit {
        if field_id.is_some_and(|id| self.nanosecond_ids.contains(&id)) {
            TimeUnit::Nanosecond
        } else {
            TimeUnit::Microsecond
        }
    }
}

impl StoredColumn {
    /// The top-level columns of a file. As in Java, the name mapping is only for a file with no ids
    /// at all.
    pub(super) fn of_file(
        fields: &Fields,
        ids: &[FieldIds],
        resolver: &ColumnResolver,
    ) -> Result<Vec<Self>> {
        let mut columns = Self::of_fields(fields, ids, 0);
        if columns.iter().any(Self::has_ids) {
            return Ok(columns);
        }

        // Without a mapping Java would match by position, which is a guess.
        let Some(mapping) = &resolver.name_mapping else {
            return Err(Error::unsupported(
                "the file has no field ids, and the table has no name mapping",
            ));
        };
        for column in &mut columns {
            column.apply_name_mapping(mapping, None);
        }
        Ok(columns)
    }

    /// This column, or the one below it, that has a field id.
    pub(super) fn with_id(&self, field_id: i32) -> Option<&Self> {
        if self.id == Some(field_id) {
            return Some(self);
        }
        let mut children = self.children.iter();
        children.find_map(|child| child.with_id(field_id))
    }

    /// Tells each leaf of this column how it is stored. `leaves` are all those of its file.
    pub(super) fn describe_leaves(&mut self, leaves: &[ColumnDescPtr]) {
        if self.children.is_empty() {
            self.parquet_leaf = leaves.get(self.leaves.start).cloned();
        }
        for child in &mut self.children {
            child.describe_leaves(leaves);
        }
    }

    /// This column with only those fields of its structs that the `wanted` columns have. Each
    /// struct keeps at least one, whose levels tell where it is null. Only `children` is cut.
    pub(super) fn cut_to(&self, wanted: &[&Column]) -> Result<Self> {
        let all_are = |kind: Kind| wanted.iter().all(|column| column.kind == kind);
        let mut wanted_of_children = vec![Vec::new(); self.children.len()];
        match self.field.data_type() {
            DataType::Struct(_) if all_are(Kind::Struct) => {
                for child in wanted.iter().flat_map(|column| &column.children) {
                    if let Some(at) = locate(child, &self.children)? {
                        wanted_of_children[at].push(child);
                    }
                }
            }
            DataType::List(_) if all_are(Kind::List) => {
                wanted_of_children[0].extend(wanted.iter().flat_map(|column| &column.children));
            }
            _ => return Ok(self.clone()),
        }

        let mut children = Vec::new();
        for (child, wanted) in self.children.iter().zip(&wanted_of_children) {
            if !wanted.is_empty() {
                children.push(child.cut_to(wanted)?);
            }
        }
        if children.is_empty()
            && let Some(first) = self.children.first()
        {
            children.push(first.cut_to(&[])?);
        }
        Ok(Self {
            id: self.id,
            field: self.field.clone(),
            leaves: self.leaves.clone(),
            children,
            parquet_leaf: self.parquet_leaf.clone(),
        })
    }

    /// The numbers of the leaves that are left in this column, which may have been cut.
    pub(super) fn remaining_leaves(&self) -> Vec<usize> {
        if self.children.is_empty() {
            return self.leaves.clone().collect();
        }
        let children = self.children.iter();
        children.flat_map(Self::remaining_leaves).collect()
    }

    pub(super) fn is_required_leaf(&self) -> bool {
        self.children.is_empty() && !self.field.is_nullable()
    }

    /// This column's Arrow field, with the table's unit on each timestamp leaf for whose number
    /// `lacks_unit` is true.
    pub(super) fn field_with_units(
        &self,
        resolver: &ColumnResolver,
        lacks_unit: &impl Fn(usize) -> bool,
    ) -> FieldRef {
        let mut children = self
            .children
            .iter()
            .map(|child| child.field_with_units(resolver, lacks_unit));

        let data_type = match self.field.data_type() {
            DataType::Timestamp(_, zone) if lacks_unit(self.leaves.start) => {
                DataType::Timestamp(resolver.time_unit(self.id), zone.clone())
            }
            DataType::Struct(_) => DataType::Struct(children.collect()),
            DataType::List(element) => {
                DataType::List(children.next().unwrap_or_else(|| element.clone()))
            }
            DataType::Map(entries, is_sorted) => {
                let entries = with_type(entries, DataType::Struct(children.collect()));
                DataType::Map(entries, *is_sorted)
            }
            other => other.clone(),
        };
        with_type(&self.field, data_type)
    }

    /// The columns of sibling fields, whose leaves are numbered from `first_leaf`.
    fn of_fields(fields: &[FieldRef], ids: &[FieldIds], first_leaf: usize) -> Vec<Self> {
        let no_ids = FieldIds::default();
        let mut columns = Vec::with_capacity(fields.len());
        let mut start = first_leaf;
        for (at, field) in fields.iter().enumerate() {
            let ids = ids.get(at).unwrap_or(&no_ids);
            let children = Self::of_fields(&child_fields(field), &ids.children, start);
            let end = match children.last() {
                Some(last) => last.leaves.end,
                None => start + 1,
            };

            columns.push(Self {
                id: ids.id,
                field: field.clone(),
                leaves: start..end,
                children,
                parquet_leaf: None,
            });
            start = end;
        }
        columns
    }

    fn has_ids(&self) -> bool {
        self.id.is_some() || self.children.iter().any(Self::has_ids)
    }

    /// Gives this column and its children the ids that a name mapping has for them. A list's
    /// element and a map's key and value go by a `standard_name`, whatever the file calls them.
    fn apply_name_mapping(&mut self, mapping: &[MappedField], standard_name: Option<&str>) {
        let name = standard_name.unwrap_or(self.field.name());
        let has_name = |mapped: &&MappedField| mapped.names.iter().any(|known| known == name);
        let Some(mapped) = mapping.iter().find(has_name) else {
            return;
        };
        self.id = mapped.field_id;

        let child_mapping = mapped.fields.as_deref().unwrap_or_default();
        let standard_names: &[&str] = match self.field.data_type() {
            DataType::List(_) => &["element"],
            DataType::Map(..) => &["key", "value"],
            _ => &[],
        };
        for (at, child) in self.children.iter_mut().enumerate() {
            child.apply_name_mapping(child_mapping, standard_names.get(at).copied());
        }
    }
}

fn with_type(field: &Field, data_type: DataType) -> FieldRef {
    FieldRef::new(field.clone().with_data_type(data_type))
}

/// A struct's fields, a list's element, or a map's key and value.
pub(super) fn child_fields(field: &Field) -> Vec<FieldRef> {
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().cloned().collect(),
        DataType::List(element) => vec![element.clone()],
        DataType::Map(entries, _) => child_fields(entries),
        _ => Vec::new(),
    }
}

/// The place, among `siblings`, of the stored column that holds a table's column, if one does.
pub(super) fn locate(column: &Column, siblings: &[StoredColumn]) -> Result<Option<usize>> {
    // The parts of a variant have no ids, so they go by name.
    let Some(id) = column.id else {
        let has_name = |stored: &StoredColumn| stored.field.name() == column.name();
        return Ok(siblings.iter().position(has_name));
    };

    let has_id = |stored: &StoredColumn| stored.id == Some(id);
    let first = siblings.iter().position(has_id);
    let last = siblings.iter().rposition(has_id);
    if first != last {
        return Err(Error::unsupported(format!(
            "the file has two columns with the id of {}",
            column.name()
        )));
    }

    // Java reads a column with the right name and no id as null, and other engines read its values.
    // Writing nulls would settle the matter for ever.
    let has_only_name = |stored: &StoredColumn| {
        stored.id.is_none() && stored.field.name().to_lowercase() == column.name().to_lowercase()
    };
    if first.is_none() && siblings.iter().any(has_only_name) {
        return Err(Error::unsupported(format!(
            "the file has a column named like {}, but no field id or name mapping ties them",
            column.name()
        )));
    }
    Ok(first)
}
