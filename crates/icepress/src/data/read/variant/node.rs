//! A variant's value while it is being rebuilt.

use super::encoding::{Container, Encoded, Names, Primitive, type_id, write_container};
use crate::runtime::error::{Error, Result};

/// An object's fields, each with its name.
pub(super) type Fields<'a> = Vec<(&'a str, Node<'a>)>;

pub(super) enum Node<'a> {
    Primitive(Primitive<'a>),
    /// An object or an array that has not been looked into.
    Whole(Container<'a>),
    Object(Fields<'a>),
    Array(Vec<Node<'a>>),
}

impl<'a> Node<'a> {
    pub(super) fn null() -> Self {
        Self::Primitive(Primitive::new(type_id::NULL, &[]))
    }

    pub(super) fn read(mut encoded: &'a [u8]) -> Result<Self> {
        Encoded::take(&mut encoded).map(Self::from)
    }

    /// Takes an object or an array apart, by one level.
    pub(super) fn opened(self, names: &Names<'a>) -> Result<Self> {
        let Self::Whole(container) = self else {
            return Ok(self);
        };
        let members = container.members()?.into_iter().map(Self::from);
        if container.is_object() {
            let names = container.names(names)?.into_iter();
            Ok(Self::Object(names.zip(members).collect()))
        } else {
            Ok(Self::Array(members.collect()))
        }
    }

    /// Appends the encoded value to `out`.
    pub(super) fn write(self, names: &Names<'_>, out: &mut Vec<u8>) -> Result<()> {
        let (name_ids, members) = match self {
            Self::Primitive(primitive) => {
                primitive.write(out);
                return Ok(());
            }
            Self::Whole(container) => {
                out.extend_from_slice(container.encoded);
                return Ok(());
            }
            Self::Array(elements) => (None, elements),
            Self::Object(mut fields) => {
                sort_by_name(&mut fields)?;
                let ids = fields.iter().map(|(name, _)| names.id_of(name));
                let ids = ids.collect::<Result<Vec<_>>>()?;
                (
                    Some(ids),
                    fields.into_iter().map(|(_, value)| value).collect(),
                )
            }
        };

        let mut offsets = Vec::with_capacity(members.len());
        let mut encoded = Vec::new();
        for member in members {
            offsets.push(encoded.len());
            member.write(names, &mut encoded)?;
        }
        write_container(name_ids.as_deref(), &offsets, &encoded, out)
    }
}

impl<'a> From<Encoded<'a>> for Node<'a> {
    fn from(encoded: Encoded<'a>) -> Self {
        match encoded {
            Encoded::Primitive(primitive) => Self::Primitive(primitive),
            Encoded::Container(container) => Self::Whole(container),
        }
    }
}

/// An object's fields are encoded in the order of their names, and readers search them by halves.
/// The spec compares UTF-8 and Java compares UTF-16, so where those differ, one would miss a field.
fn sort_by_name(fields: &mut Fields<'_>) -> Result<()> {
    fields.sort_by_key(|(name, _)| *name);
    for pair in fields.windows(2) {
        let name = pair[0].0;
        let next = pair[1].0;
        if name == next {
            return Err(repeated_name());
        }
        if !next.is_ascii() && name.encode_utf16().gt(next.encode_utf16()) {
            return Err(Error::unsupported(
                "readers disagree on the order of the names in one of its objects",
            ));
        }
    }
    Ok(())
}

pub(super) fn repeated_name() -> Error {
    Error::unsupported("an object has two fields of one name")
}
