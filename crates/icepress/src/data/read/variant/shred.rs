//! Takes values apart into the columns of a shredding.

use std::sync::Arc;

use arrow_array::{ArrayRef, LargeBinaryArray, ListArray, StructArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::FieldRef;

use super::encoding::Names;
use super::node::{Fields, Node, repeated_name};
use super::typed::TypedColumn;
use crate::runtime::error::{OrCorrupt, Result};
use crate::spec::column::Column;
use crate::spec::shredding::Shredding;

/// Builds one group of `value` and `typed_value`.
pub(super) struct Shredder<'a> {
    /// The column of the group.
    group: &'a Column,
    value: EncodedValues,
    typed_value: Typed<'a>,
}

struct EncodedValues {
    bytes: Vec<u8>,
    /// Where each value starts in `bytes`, and then where the last one ends.
    offsets: Vec<i64>,
    nulls: NullBufferBuilder,
}

enum Typed<'a> {
    None,
    Primitive(TypedColumn),
    Object(ObjectColumns<'a>),
    Array(ArrayColumns<'a>),
}

struct ObjectColumns<'a> {
    /// The shredded fields, in the order of their names.
    fields: Vec<Shredder<'a>>,
    nulls: NullBufferBuilder,
}

struct ArrayColumns<'a> {
    element: Box<Shredder<'a>>,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl<'a> Shredder<'a> {
    /// `group` must be a column that was made for this shredding.
    pub(super) fn new(shredding: &Shredding, group: &'a Column) -> Self {
        let inner = group.children.last().map_or(&[][..], |last| &last.children);
        let typed_value = match shredding {
            Shredding::None => Typed::None,
            Shredding::Primitive(of_type) => Typed::Primitive(TypedColumn::new(*of_type)),
            Shredding::Object(fields) => {
                let pairs = fields.values().zip(inner);
                Typed::Object(ObjectColumns {
                    fields: pairs
                        .map(|(field, group)| Self::new(field, group))
                        .collect(),
                    nulls: NullBufferBuilder::new(0),
                })
            }
            Shredding::Array(element) => Typed::Array(ArrayColumns {
                element: Box::new(Self::new(element, &inner[0])),
                lengths: Vec::new(),
                nulls: NullBufferBuilder::new(0),
            }),
        };
        let value = EncodedValues {
            bytes: Vec::new(),
            offsets: vec![0],
            nulls: NullBufferBuilder::new(0),
        };
        Self {
            group,
            value,
            typed_value,
        }
    }

    pub(super) fn append<'v>(&mut self, value: Node<'v>, names: &Names<'v>) -> Result<()> {
        let rest = match &mut self.typed_value {
            Typed::None => Some(value),
            Typed::Primitive(column) => take_primitive(column, value),
            Typed::Object(columns) => columns.take(value, names)?,
            Typed::Array(columns) => columns.take(value, names)?,
        };
        match rest {
            Some(rest) => self.value.append(rest, names),
            None => {
                self.value.append_null();
                Ok(())
            }
        }
    }

    /// Appends a field that its object lacks, or fills the place of a row that is null.
    pub(super) fn append_absent(&mut self) {
        self.value.append_null();
        match &mut self.typed_value {
            Typed::None => {}
            Typed::Primitive(column) => column.append_null(),
            Typed::Object(columns) => columns.append_null(),
            Typed::Array(columns) => columns.append_null(),
        }
    }

    /// The array of `value`, and that of `typed_value` if there is one.
    pub(super) fn finish(mut self) -> Result<Vec<ArrayRef>> {
        let mut nulls = self.value.nulls.finish();
        // An unshredded variant's `value` is required. It lacks one only where its row is null.
        if self
            .group
            .children
            .last()
            .is_some_and(|last| !last.field.is_nullable())
        {
            nulls = None;
        }
        let offsets = OffsetBuffer::new(self.value.offsets.into());
        let value = LargeBinaryArray::try_new(offsets, self.value.bytes.into(), nulls);

        let mut arrays: Vec<ArrayRef> = vec![Arc::new(value.or_corrupt()?)];
        match self.typed_value {
            Typed::None => {}
            Typed::Primitive(column) => arrays.push(column.finish()?),
            Typed::Object(columns) => arrays.push(columns.finish()?),
            Typed::Array(columns) => arrays.push(columns.finish()?),
        }
        Ok(arrays)
    }

    /// The group of a field or of an element, with its own Arrow field.
    fn finish_group(self) -> Result<(FieldRef, ArrayRef)> {
        let group = self.group;
        let parts = group.children.iter().map(|part| part.field.clone());
        let array = struct_of(parts.zip(self.finish()?), None)?;
        Ok((group.field.clone(), array))
    }
}

impl EncodedValues {
    fn append(&mut self, value: Node<'_>, names: &Names<'_>) -> Result<()> {
        value.write(names, &mut self.bytes)?;
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append_non_null();
        Ok(())
    }

    fn append_null(&mut self) {
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append_null();
    }
}

impl ObjectColumns<'_> {
    /// Appends the shredded fields of a value, and gives back what is left of it.
    fn take<'v>(&mut self, value: Node<'v>, names: &Names<'v>) -> Result<Option<Node<'v>>> {
        let fields = match value.opened(names)? {
            Node::Object(fields) => fields,
            other => {
                self.append_null();
                return Ok(Some(other));
            }
        };

        let mut rest = Fields::new();
        let mut is_present = vec![false; self.fields.len()];
        for (name, value) in fields {
            match self.fields.binary_search_by(|it| it.group.name().cmp(name)) {
                Ok(at) if is_present[at] => return Err(repeated_name()),
                Ok(at) => {
                    is_present[at] = true;
                    self.fields[at].append(value, names)?;
                }
                Err(_) => rest.push((name, value)),
            }
        }
        for (field, is_present) in self.fields.iter_mut().zip(is_present) {
            if !is_present {
                field.append_absent();
            }
        }

        self.nulls.append_non_null();
        if rest.is_empty() {
            Ok(None)
        } else {
            Ok(Some(Node::Object(rest)))
        }
    }

    fn append_null(&mut self) {
        self.nulls.append_null();
        for field in &mut self.fields {
            field.append_absent();
        }
    }

    fn finish(mut self) -> Result<ArrayRef> {
        let groups = self.fields.into_iter().map(Shredder::finish_group);
        let groups = groups.collect::<Result<Vec<_>>>()?;
        struct_of(groups.into_iter(), self.nulls.finish())
    }
}

impl ArrayColumns<'_> {
    /// Appends a value if it is an array, and gives back any other.
    fn take<'v>(&mut self, value: Node<'v>, names: &Names<'v>) -> Result<Option<Node<'v>>> {
        let elements = match value.opened(names)? {
            Node::Array(elements) => elements,
            other => {
                self.append_null();
                return Ok(Some(other));
            }
        };
        self.lengths.push(elements.len());
        self.nulls.append_non_null();
        for element in elements {
            self.element.append(element, names)?;
        }
        Ok(None)
    }

    fn append_null(&mut self) {
        self.lengths.push(0);
        self.nulls.append_null();
    }

    fn finish(mut self) -> Result<ArrayRef> {
        let (field, elements) = self.element.finish_group()?;
        let offsets = OffsetBuffer::from_lengths(self.lengths);
        let lists = ListArray::try_new(field, offsets, elements, self.nulls.finish());
        Ok(Arc::new(lists.or_corrupt()?))
    }
}

/// Appends a value if it has exactly the column's type, and gives back any other.
fn take_primitive<'v>(column: &mut TypedColumn, value: Node<'v>) -> Option<Node<'v>> {
    match &value {
        Node::Primitive(primitive) if column.holds(primitive) => {
            column.append(primitive);
            None
        }
        _ => {
            column.append_null();
            Some(value)
        }
    }
}

fn struct_of(
    children: impl Iterator<Item = (FieldRef, ArrayRef)>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (fields, arrays): (Vec<_>, Vec<_>) = children.unzip();
    let array = StructArray::try_new(fields.into(), arrays, nulls);
    Ok(Arc::new(array.or_corrupt()?))
}
