//! Puts a value together from the columns into which it was shredded.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, ListArray, StructArray};
use arrow_schema::DataType;

use super::encoding::Names;
use super::node::{Fields, Node};
use super::typed::TypedValues;
use crate::runtime::error::{Error, Result};
use crate::spec::arrays::promote;
use crate::spec::shredding::{Shredding, TYPED_VALUE, VALUE};

/// Reads one group of `value` and `typed_value`.
pub(super) struct Assembler<'a> {
    group: &'a StructArray,
    value: Option<LargeBinaryArray>,
    typed_value: Option<(&'a ArrayRef, Typed<'a>)>,
}

enum Typed<'a> {
    Primitive(TypedValues),
    Object(BTreeMap<&'a str, Assembler<'a>>),
    Array(&'a ListArray, Box<Assembler<'a>>),
}

impl<'a> Assembler<'a> {
    /// The group must be shredded as is said.
    pub(super) fn new(shredding: &'a Shredding, group: &'a StructArray) -> Result<Self> {
        let mut value = None;
        if let Some(stored) = group.column_by_name(VALUE) {
            value = Some(promote(stored, &DataType::LargeBinary)?.as_binary().clone());
        }

        let mut typed_value = None;
        if let Some(array) = group.column_by_name(TYPED_VALUE) {
            let typed = Typed::new(shredding, array)?;
            typed_value = Some((array, typed));
        }
        Ok(Self {
            group,
            value,
            typed_value,
        })
    }

    /// Whether a row holds not even one byte.
    pub(super) fn is_blank(&self, row: usize) -> bool {
        self.encoded_at(row).unwrap_or_default().is_empty() && self.typed_at(row).is_none()
    }

    /// The value in a row. There is none for a field that its object lacks.
    pub(super) fn value_at<'r>(
        &'r self,
        row: usize,
        names: &Names<'r>,
    ) -> Result<Option<Node<'r>>> {
        if self.group.is_null(row) {
            return Ok(None);
        }
        let untyped = self.encoded_at(row).map(Node::read).transpose()?;
        let Some(typed) = self.typed_at(row) else {
            return Ok(untyped);
        };

        let value = match (typed, untyped) {
            (Typed::Primitive(values), None) => Node::Primitive(values.at(row)),
            (Typed::Array(lists, element), None) => {
                let offsets = lists.offsets();
                let mut elements = Vec::new();
                for at in offsets[row]..offsets[row + 1] {
                    let value = element.value_at(at as usize, names)?;
                    elements.push(value.unwrap_or(Node::null()));
                }
                Node::Array(elements)
            }
            (Typed::Object(shredded), rest) => {
                let rest = match rest.map(|rest| rest.opened(names)).transpose()? {
                    None => Fields::new(),
                    Some(Node::Object(rest)) => rest,
                    Some(_) => return Err(stored_twice()),
                };
                Node::Object(all_fields(shredded, rest, row, names)?)
            }
            (_, Some(_)) => return Err(stored_twice()),
        };
        Ok(Some(value))
    }

    fn encoded_at(&self, row: usize) -> Option<&[u8]> {
        let values = self.value.as_ref()?;
        values.is_valid(row).then(|| values.value(row))
    }

    fn typed_at(&self, row: usize) -> Option<&Typed<'a>> {
        let (array, typed) = self.typed_value.as_ref()?;
        array.is_valid(row).then_some(typed)
    }
}

impl<'a> Typed<'a> {
    fn new(shredding: &'a Shredding, array: &'a ArrayRef) -> Result<Self> {
        let mismatch = || Error::other("a variant is not shredded as its schema says");
        match shredding {
            Shredding::None => Err(mismatch()),
            Shredding::Primitive(of_type) => Ok(Self::Primitive(TypedValues::new(array, *of_type))),
            Shredding::Array(element) => {
                let lists = array.as_list_opt().ok_or_else(mismatch)?;
                let elements = lists.values().as_struct_opt().ok_or_else(mismatch)?;
                Ok(Self::Array(
                    lists,
                    Assembler::new(element, elements)?.into(),
                ))
            }
            Shredding::Object(fields) => {
                let object = array.as_struct_opt().ok_or_else(mismatch)?;
                let mut assemblers = BTreeMap::new();
                for (name, field) in fields {
                    let group = object.column_by_name(name).and_then(AsArray::as_struct_opt);
                    let assembler = Assembler::new(field, group.ok_or_else(mismatch)?)?;
                    assemblers.insert(name.as_str(), assembler);
                }
                Ok(Self::Object(assemblers))
            }
        }
    }
}

/// Joins the shredded fields of an object to the `rest`.
fn all_fields<'r>(
    shredded: &'r BTreeMap<&str, Assembler<'_>>,
    mut rest: Fields<'r>,
    row: usize,
    names: &Names<'r>,
) -> Result<Fields<'r>> {
    if rest.iter().any(|(name, _)| shredded.contains_key(name)) {
        return Err(stored_twice());
    }
    for (name, field) in shredded {
        if let Some(value) = field.value_at(row, names)? {
            rest.push((name, value));
        }
    }
    Ok(rest)
}

fn stored_twice() -> Error {
    Error::unsupported(
        "a value is stored both shredded and unshredded, and readers disagree on which is right",
    )
}
