//! Turns stored columns into the table's, by field id at every depth.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use iceberg::spec::Literal;

use super::shape::{Shape, locate};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::arrays::{promote, repeat};
use crate::spec::column::{Column, Kind};
use crate::spec::value::Value;

/// A file's identity partition values, by source field id.
pub(super) type Constants = HashMap<i32, Option<Value>>;

/// `column` as the rows of a file give it. `stored` is none if the file lacks it.
pub(super) fn project(
    column: &Column,
    stored: Option<(&Shape, &ArrayRef)>,
    rows: usize,
    constants: &Constants,
) -> Result<ArrayRef> {
    let Some((shape, array)) = stored else {
        return absent(column, rows, constants);
    };
    let child = |at: usize, shapes: &[Shape], values: &ArrayRef| {
        project(
            &column.children[at],
            shapes.get(at).map(|shape| (shape, values)),
            values.len(),
            constants,
        )
    };
    let map = |offsets,
               entries: &StructArray,
               shapes: &[Shape],
               field: &Arc<arrow_schema::Field>|
     -> Result<ArrayRef> {
        let entries = vec![
            child(0, shapes, entries.column(0))?,
            child(1, shapes, entries.column(1))?,
        ];
        let entries = StructArray::try_new(fields_of(column), entries, None).or_corrupt()?;
        Ok(Arc::new(
            MapArray::try_new(
                field.clone(),
                offsets,
                entries,
                array.nulls().cloned(),
                false,
            )
            .or_corrupt()?,
        ))
    };
    match (&column.kind, array.data_type(), column.field.data_type()) {
        (_, DataType::Null, wanted) => Ok(new_null_array(wanted, rows)),
        (Kind::Primitive(_), _, wanted) => promote(array, wanted)
            .map_err(|error| error.about(&format!("column {}", column.name()))),
        (Kind::Variant, DataType::Struct(parts), _)
            if parts.len() != 2 || parts.find("value").is_none() =>
        {
            Err(Error::unsupported(format!(
                "variant column {} is shredded, which icepress cannot rewrite",
                column.name()
            )))
        }
        (Kind::Struct | Kind::Variant, DataType::Struct(_), _) => {
            let children = column.children.iter().map(|child| {
                let stored = locate(child, &shape.children)?
                    .map(|at| (&shape.children[at], array.as_struct().column(at)));
                project(child, stored, rows, constants)
            });
            assemble(
                column,
                children.collect::<Result<_>>()?,
                array.nulls().cloned(),
            )
        }
        (Kind::List, DataType::List(_), DataType::List(element)) => {
            let list = array.as_list::<i32>();
            let values = child(0, &shape.children, list.values())?;
            Ok(Arc::new(
                ListArray::try_new(
                    element.clone(),
                    list.offsets().clone(),
                    values,
                    list.nulls().cloned(),
                )
                .or_corrupt()?,
            ))
        }
        (Kind::Map, DataType::Map(..), DataType::Map(field, _)) => map(
            array.as_map().offsets().clone(),
            array.as_map().entries(),
            &shape.children,
            field,
        ),
        // Avro holds a map whose keys are not strings as a list of pairs.
        (Kind::Map, DataType::List(pair), DataType::Map(field, _)) if matches!(pair.data_type(), DataType::Struct(parts) if parts.len() == 2) =>
        {
            let list = array.as_list::<i32>();
            map(
                list.offsets().clone(),
                list.values().as_struct(),
                &shape.children[0].children,
                field,
            )
        }
        (_, stored, _) => Err(Error::unsupported(format!(
            "column {} is stored as {stored}, which is not its type",
            column.name()
        ))),
    }
}

/// The leaf of a column made by [`Column::leading_to`]. It is null wherever a parent is.
pub(crate) fn only_leaf(array: ArrayRef) -> Result<ArrayRef> {
    let Some(parent) = array.as_struct_opt() else {
        return Ok(array);
    };
    only_leaf(within_parent(parent, parent.column(0))?)
}

/// A struct's field, made null wherever the struct is.
pub(crate) fn within_parent(parent: &StructArray, field: &ArrayRef) -> Result<ArrayRef> {
    let Some(present) = parent.nulls() else {
        return Ok(field.clone());
    };
    arrow_select::nullif::nullif(field, &arrow_array::BooleanArray::from(!present.inner()))
        .or_corrupt()
}

/// For each row of such a column, a bit for the depth at which it first meets a null, or zero.
pub(crate) fn null_depths(array: &ArrayRef) -> Vec<u64> {
    let inner = array
        .as_struct_opt()
        .map(|parent| null_depths(parent.column(0)));
    (0..array.len())
        .map(|row| {
            if array.is_null(row) {
                1
            } else {
                inner.as_ref().map_or(0, |inner| inner[row] << 1)
            }
        })
        .collect()
}

/// A column that the file lacks: its partition value, else its initial default, else null.
fn absent(column: &Column, rows: usize, constants: &Constants) -> Result<ArrayRef> {
    let unusable = || {
        Error::unsupported(format!(
            "the default of column {} cannot be applied",
            column.name()
        ))
    };
    let constant = column.id.and_then(|id| constants.get(&id));
    match (&column.kind, constant, &column.initial_default) {
        (Kind::Primitive(of_type), Some(Some(value)), _) => {
            repeat(value, of_type, column.field.data_type(), rows)
        }
        (_, Some(None), _) | (_, _, None) if column.field.is_nullable() => {
            Ok(new_null_array(column.field.data_type(), rows))
        }
        (_, Some(None), _) | (_, _, None) => Err(Error::unsupported(format!(
            "the file lacks the required column {}",
            column.name()
        ))),
        (Kind::Primitive(of_type), _, Some(Literal::Primitive(default))) => repeat(
            &Value::of_literal(default, of_type).ok_or_else(unusable)?,
            of_type,
            column.field.data_type(),
            rows,
        ),
        // A struct's default says only that it is present. Its fields have their own.
        (Kind::Struct, _, Some(Literal::Struct(fields)))
            if fields.iter().all(|field| field.is_none()) =>
        {
            assemble(
                column,
                column
                    .children
                    .iter()
                    .map(|child| absent(child, rows, constants))
                    .collect::<Result<_>>()?,
                None,
            )
        }
        _ => Err(unusable()),
    }
}

fn assemble(
    column: &Column,
    children: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(Arc::new(
        StructArray::try_new(fields_of(column), children, nulls).or_corrupt()?,
    ))
}

fn fields_of(column: &Column) -> arrow_schema::Fields {
    column
        .children
        .iter()
        .map(|child| child.field.clone())
        .collect()
}
