//! Turns stored columns into the table's, by field id at every depth.
//!
//! See <https://iceberg.apache.org/spec/#column-projection>.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, FieldRef};
use iceberg::spec::{Literal, PrimitiveLiteral};

use super::leaves::pair_fields;
use super::stored_column::{StoredColumn, locate};
use super::variant;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::arrays::{promote, repeat};
use crate::spec::column::{Column, Kind};
use crate::spec::shredding::{Shredding, VALUE};
use crate::spec::spatial::SpatialType;
use crate::spec::value::Value;

/// A file's identity partition values, by source field id. A null value is `None`.
pub(super) type Constants = HashMap<i32, Option<Value>>;

/// The parts of a stored map, whether the file holds it as a map or as a list of pairs.
struct StoredMap<'a> {
    offsets: &'a OffsetBuffer<i32>,
    nulls: Option<&'a NullBuffer>,
    /// The keys and the values.
    entries: &'a StructArray,
    /// The stored columns of the key and the value.
    columns: &'a [StoredColumn],
}

/// Makes `rows` values of a table's column from a stored column and its values. `stored` is `None`
/// if the file lacks the column.
pub(super) fn project(
    column: &Column,
    stored: Option<(&StoredColumn, &ArrayRef)>,
    rows: usize,
    constants: &Constants,
) -> Result<ArrayRef> {
    let Some((stored, array)) = stored else {
        return fill_absent(column, rows, constants);
    };

    let stored_type = array.data_type();
    let wanted_type = column.field.data_type();
    if *stored_type == DataType::Null {
        return Ok(new_null_array(wanted_type, rows));
    }

    match (&column.kind, stored_type) {
        (Kind::Spatial(spatial), DataType::Binary | DataType::LargeBinary) => {
            check_annotation(column, spatial, stored)?;
            promote(array, wanted_type)
        }
        (Kind::Primitive(_) | Kind::TypedValue(_), _) => promote(array, wanted_type)
            .map_err(|error| error.about(&format!("column {}", column.name()))),
        (Kind::Struct, DataType::Struct(_)) => {
            project_struct(column, stored, array.as_struct(), rows, constants)
        }
        (Kind::Variant(wanted), DataType::Struct(_)) => {
            project_variant(column, wanted, stored, array.as_struct(), constants)
        }
        (Kind::List, DataType::List(_)) if let DataType::List(element) = wanted_type => {
            project_list(column, element, stored, array.as_list(), constants)
        }
        (Kind::Map, _)
            if let DataType::Map(entries, _) = wanted_type
                && let Some(map) = StoredMap::of(stored, array) =>
        {
            project_map(column, entries, &map, constants)
        }
        _ => Err(Error::unsupported(format!(
            "column {} is stored as {stored_type}, which is not its type",
            column.name()
        ))),
    }
}

/// Fails if a file gives a geometry or a geography another type than the table does. Java goes by
/// the table, and Spark by the file.
fn check_annotation(column: &Column, spatial: &SpatialType, stored: &StoredColumn) -> Result<()> {
    let leaf = stored.parquet_leaf.as_deref();
    match leaf.and_then(|leaf| leaf.logical_type_ref()) {
        Some(annotation) if !spatial.is_meant_by(annotation) => Err(Error::unsupported(format!(
            "column {} is stored with another type, CRS or edge algorithm than the table's",
            column.name()
        ))),
        _ => Ok(()),
    }
}

/// Takes a variant's parts as they are if they fit the column's, and else rebuilds each value.
fn project_variant(
    column: &Column,
    wanted: &Shredding,
    stored: &StoredColumn,
    array: &StructArray,
    constants: &Constants,
) -> Result<ArrayRef> {
    let shredding = variant::shredding_of(stored)?;
    let parts_fit = match wanted {
        Shredding::None => {
            let value = array.column_by_name(VALUE);
            value.is_some_and(|value| value.null_count() <= array.null_count())
        }
        _ => pair_fields(column, stored).is_some(),
    };
    if shredding == *wanted && parts_fit {
        return project_struct(column, stored, array, array.len(), constants);
    }
    variant::rebuild(column, wanted, &shredding, array)
        .map_err(|error| error.about(&format!("column {}", column.name())))
}

fn project_struct(
    column: &Column,
    stored: &StoredColumn,
    array: &StructArray,
    rows: usize,
    constants: &Constants,
) -> Result<ArrayRef> {
    let mut children = Vec::with_capacity(column.children.len());
    for child in &column.children {
        let found = locate(child, &stored.children)?;
        let stored_child = found.map(|at| (&stored.children[at], array.column(at)));
        children.push(project(child, stored_child, rows, constants)?);
    }
    Ok(Arc::new(column.struct_of(children, array.nulls())?))
}

fn project_list(
    column: &Column,
    element_field: &FieldRef,
    stored: &StoredColumn,
    list: &ListArray,
    constants: &Constants,
) -> Result<ArrayRef> {
    let elements = project_child(column, 0, &stored.children, list.values(), constants)?;
    let projected = ListArray::try_new(
        element_field.clone(),
        list.offsets().clone(),
        elements,
        list.nulls().cloned(),
    );
    Ok(Arc::new(projected.or_corrupt()?))
}

fn project_map(
    column: &Column,
    entries_field: &FieldRef,
    map: &StoredMap<'_>,
    constants: &Constants,
) -> Result<ArrayRef> {
    let keys = project_child(column, 0, map.columns, map.entries.column(0), constants)?;
    let values = project_child(column, 1, map.columns, map.entries.column(1), constants)?;
    let entries = column.struct_of(vec![keys, values], None)?;

    let is_sorted = false;
    let projected = MapArray::try_new(
        entries_field.clone(),
        map.offsets.clone(),
        entries,
        map.nulls.cloned(),
        is_sorted,
    );
    Ok(Arc::new(projected.or_corrupt()?))
}

/// Projects a list's element, or a map's key or value, which are known by their place `at`.
fn project_child(
    parent: &Column,
    at: usize,
    stored_children: &[StoredColumn],
    values: &ArrayRef,
    constants: &Constants,
) -> Result<ArrayRef> {
    let stored = stored_children.get(at).map(|stored| (stored, values));
    project(&parent.children[at], stored, values.len(), constants)
}

impl<'a> StoredMap<'a> {
    /// The parts of an array, if its type can hold a map.
    fn of(stored: &'a StoredColumn, array: &'a ArrayRef) -> Option<Self> {
        match array.data_type() {
            DataType::Map(..) => {
                let map = array.as_map();
                Some(Self {
                    offsets: map.offsets(),
                    nulls: map.nulls(),
                    entries: map.entries(),
                    columns: &stored.children,
                })
            }
            // Avro holds a map whose keys are not strings as a list of pairs.
            DataType::List(element) if is_pair(element.data_type()) => {
                let list = array.as_list::<i32>();
                Some(Self {
                    offsets: list.offsets(),
                    nulls: list.nulls(),
                    entries: list.values().as_struct(),
                    columns: &stored.children[0].children,
                })
            }
            _ => None,
        }
    }
}

fn is_pair(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(parts) if parts.len() == 2)
}

/// Makes a column that the file lacks from its partition value, else its initial default, else
/// null.
fn fill_absent(column: &Column, rows: usize, constants: &Constants) -> Result<ArrayRef> {
    if let Some(partition_value) = column.id.and_then(|id| constants.get(&id)) {
        let Some(value) = partition_value else {
            return fill_with_nulls(column, rows);
        };
        if let Kind::Primitive(of_type) = &column.kind {
            return repeat(value, of_type, column.field.data_type(), rows);
        }
    }

    match &column.initial_default {
        Some(default) => fill_with_default(column, default, rows, constants),
        None => fill_with_nulls(column, rows),
    }
}

/// About the memory that a row of a column takes if the file lacks it.
pub(super) fn filler_bytes(column: &Column) -> u64 {
    if !column.children.is_empty() {
        return column.children.iter().map(filler_bytes).sum();
    }
    let value_bytes = match (&column.initial_default, column.field.data_type()) {
        (_, DataType::FixedSizeBinary(length)) => *length as usize,
        (Some(Literal::Primitive(PrimitiveLiteral::String(text))), _) => text.len(),
        (Some(Literal::Primitive(PrimitiveLiteral::Binary(bytes))), _) => bytes.len(),
        _ => 0,
    };
    value_bytes.max(size_of::<u64>()) as u64
}

fn fill_with_nulls(column: &Column, rows: usize) -> Result<ArrayRef> {
    if !column.field.is_nullable() {
        return Err(Error::unsupported(format!(
            "the file lacks the required column {}",
            column.name()
        )));
    }
    Ok(new_null_array(column.field.data_type(), rows))
}

fn fill_with_default(
    column: &Column,
    default: &Literal,
    rows: usize,
    constants: &Constants,
) -> Result<ArrayRef> {
    let unusable = || {
        Error::unsupported(format!(
            "the default of column {} cannot be applied",
            column.name()
        ))
    };

    match (&column.kind, default) {
        (Kind::Primitive(of_type), Literal::Primitive(literal)) => {
            let value = Value::of_literal(literal, of_type).ok_or_else(unusable)?;
            repeat(&value, of_type, column.field.data_type(), rows)
        }
        // A struct's default says only that it is present. Its fields have their own.
        (Kind::Struct, Literal::Struct(fields)) if fields.iter().all(|field| field.is_none()) => {
            let mut children = Vec::with_capacity(column.children.len());
            for child in &column.children {
                children.push(fill_absent(child, rows, constants)?);
            }
            Ok(Arc::new(column.struct_of(children, None)?))
        }
        _ => Err(unusable()),
    }
}
