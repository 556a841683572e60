//! A variant's value while it is being rebuilt, and its encoding.

use parquet_variant::{
    BuilderSpecificState, ListBuilder, ObjectBuilder, ParentState, ReadOnlyMetadataBuilder,
    ValueBuilder, Variant, VariantMetadata,
};

use crate::runtime::error::{Error, OrCorrupt, Result};

/// An object's fields, each with its name.
pub(super) type Fields<'a> = Vec<(&'a str, Node<'a>)>;

pub(super) enum Node<'a> {
    /// A primitive, or an object or an array that is still encoded.
    Whole(Variant<'a, 'a>),
    Object(Fields<'a>),
    Array(Vec<Node<'a>>),
}

impl<'a> Node<'a> {
    /// An object's fields. Any other value is given back.
    pub(super) fn into_fields(self) -> Result<Fields<'a>, Self> {
        match self {
            Self::Object(fields) => Ok(fields),
            Self::Whole(Variant::Object(object)) => {
                let fields = object
                    .iter()
                    .map(|(name, value)| (name, Self::Whole(value)));
                Ok(fields.collect())
            }
            other => Err(other),
        }
    }

    /// An array's elements. Any other value is given back.
    pub(super) fn into_elements(self) -> Result<Vec<Self>, Self> {
        match self {
            Self::Array(elements) => Ok(elements),
            Self::Whole(Variant::List(list)) => Ok(list.iter().map(Self::Whole).collect()),
            other => Err(other),
        }
    }

    /// Appends the encoded value to `out`. The metadata must have the names of all its fields.
    pub(super) fn encode(
        self,
        metadata: &VariantMetadata<'_>,
        out: &mut ValueBuilder,
    ) -> Result<()> {
        let mut names = ReadOnlyMetadataBuilder::new(metadata);
        let place = ParentState::variant(out, &mut names);
        let refuses_repeated_names = true;
        match self {
            Self::Whole(value) => {
                ValueBuilder::append_variant_bytes(place, value);
                Ok(())
            }
            Self::Object(fields) => {
                encode_object(fields, ObjectBuilder::new(place, refuses_repeated_names))
            }
            Self::Array(elements) => {
                encode_array(elements, ListBuilder::new(place, refuses_repeated_names))
            }
        }
    }
}

fn encode_object(
    fields: Fields<'_>,
    mut object: ObjectBuilder<'_, impl BuilderSpecificState>,
) -> Result<()> {
    check_one_order(&fields)?;
    for (name, value) in fields {
        match value {
            Node::Whole(value) => object.try_insert_bytes(name, value).or_corrupt()?,
            Node::Object(fields) => {
                encode_object(fields, object.try_new_object(name).or_corrupt()?)?
            }
            Node::Array(elements) => {
                encode_array(elements, object.try_new_list(name).or_corrupt()?)?
            }
        }
    }
    object.finish();
    Ok(())
}

fn encode_array(
    elements: Vec<Node<'_>>,
    mut array: ListBuilder<'_, impl BuilderSpecificState>,
) -> Result<()> {
    for element in elements {
        match element {
            Node::Whole(value) => array.append_value_bytes(value),
            Node::Object(fields) => encode_object(fields, array.new_object())?,
            Node::Array(elements) => encode_array(elements, array.new_list())?,
        }
    }
    array.finish();
    Ok(())
}

/// An object's fields are encoded in the order of their names, and readers search them by halves.
/// The spec compares UTF-8 and Java compares UTF-16, so where those differ, one would miss a field.
fn check_one_order(fields: &Fields<'_>) -> Result<()> {
    if fields.iter().all(|(name, _)| name.is_ascii()) {
        return Ok(());
    }
    let mut names = Vec::from_iter(fields.iter().map(|(name, _)| *name));
    names.sort_unstable();
    if names.is_sorted_by(|one, next| one.encode_utf16().le(next.encode_utf16())) {
        return Ok(());
    }
    Err(Error::unsupported(
        "readers disagree on the order of the names in one of its objects",
    ))
}
