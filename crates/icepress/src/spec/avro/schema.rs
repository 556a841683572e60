//! Parses the schema with which an Avro file was written, as far as decoding needs it.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{MAX_AVRO_DEPTH, MAX_AVRO_TYPES, MAX_EMPTY_AVRO_TYPES, check};

/// An Avro type. Types that are encoded alike share a variant.
#[derive(Clone, Debug)]
pub(crate) enum Node {
    Null,
    Boolean,
    /// Ints, longs and enums.
    Integer,
    Float,
    Double,
    /// Bytes and strings.
    Bytes,
    Fixed(usize),
    Array(Arc<Node>),
    Map(Arc<Node>),
    Union(Arc<[Node]>),
    Record(Arc<[Field]>),
}

/// A field of a record.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    /// Iceberg's `field-id` attribute.
    pub id: Option<i32>,
    pub name: String,
    pub node: Node,
    /// The field as its writer declared it.
    pub declaration: Json,
}

impl Node {
    pub(crate) fn parse(schema: &Json) -> Result<Self> {
        Parser::default().parse(schema, &mut ExpandedSize::default())
    }

    /// The first branch of a union that is not null. Any other type gives itself.
    pub(crate) fn present(&self) -> &Self {
        let Self::Union(branches) = self else {
            return self;
        };
        let not_null = branches.iter().find(|branch| !matches!(branch, Self::Null));
        not_null.unwrap_or(self)
    }

    /// The fields of a record, or of an optional record.
    pub(crate) fn fields(&self) -> Result<&[Field]> {
        match self.present() {
            Self::Record(fields) => Ok(fields),
            _ => Err(Error::corrupt(
                "the Avro schema lacks a record where Iceberg has one",
            )),
        }
    }

    /// Whether this is a type with no types in it whose values take no bytes.
    fn is_empty_leaf(&self) -> bool {
        match self {
            Self::Null | Self::Fixed(0) => true,
            Self::Record(fields) => fields.is_empty(),
            _ => false,
        }
    }
}

/// How large the contents of a type are, with every name in them written out.
#[derive(Clone, Copy, Default)]
struct ExpandedSize {
    types: u64,
    depth: u64,
    /// The types that take no bytes, apart from the nulls of unions.
    empty_types: u64,
}

impl ExpandedSize {
    /// Counts one more type and its contents, and fails if that passes a limit.
    fn add(&mut self, node: &Node, contents: Self) -> Result<()> {
        self.types += contents.types + 1;
        self.depth = self.depth.max(contents.depth + 1);
        self.empty_types += contents.empty_types;
        if node.is_empty_leaf() {
            self.empty_types += 1;
        }

        check(
            "the number of types in the Avro schema",
            self.types,
            MAX_AVRO_TYPES,
        )?;
        check("the depth of the Avro schema", self.depth, MAX_AVRO_DEPTH)?;
        check(
            "the number of Avro types of no size",
            self.empty_types,
            MAX_EMPTY_AVRO_TYPES,
        )
    }
}

#[derive(Default)]
struct Parser {
    /// The named types so far, by their names without a namespace. A name is known only once its
    /// type is complete, so a recursive type is an error.
    named: HashMap<String, (Node, ExpandedSize)>,
}

impl Parser {
    /// Parses a type, and adds its size to that of the type around it.
    fn parse(&mut self, schema: &Json, parent: &mut ExpandedSize) -> Result<Node> {
        let mut size = ExpandedSize::default();
        let node = match schema {
            Json::String(name) => self
                .look_up(name, &mut size)
                .ok_or_else(|| invalid(schema))?,
            Json::Array(branches) => self.parse_union(branches, &mut size)?,
            Json::Object(_) => self.parse_object(schema, &mut size)?,
            _ => return Err(invalid(schema)),
        };

        if let Some(name) = schema["name"].as_str() {
            let name = without_namespace(name).to_owned();
            self.named.insert(name, (node.clone(), size));
        }
        parent.add(&node, size)?;
        Ok(node)
    }

    /// The primitive type, or the earlier named type, that has this name.
    fn look_up(&self, name: &str, size: &mut ExpandedSize) -> Option<Node> {
        match name {
            "null" => Some(Node::Null),
            "boolean" => Some(Node::Boolean),
            "int" | "long" => Some(Node::Integer),
            "float" => Some(Node::Float),
            "double" => Some(Node::Double),
            "bytes" | "string" => Some(Node::Bytes),
            _ => {
                let (node, named_size) = self.named.get(without_namespace(name))?;
                *size = *named_size;
                Some(node.clone())
            }
        }
    }

    fn parse_union(&mut self, branches: &[Json], size: &mut ExpandedSize) -> Result<Node> {
        let mut nodes = Vec::new();
        for branch in branches {
            if branch == "null" {
                // The branch's index takes a byte, so this null does not count as an empty type.
                nodes.push(Node::Null);
            } else {
                nodes.push(self.parse(branch, size)?);
            }
        }
        Ok(Node::Union(nodes.into()))
    }

    fn parse_object(&mut self, schema: &Json, size: &mut ExpandedSize) -> Result<Node> {
        let of_type = schema.get("type").ok_or_else(|| invalid(schema))?;
        match of_type.as_str() {
            Some("enum") => Ok(Node::Integer),
            Some("fixed") => {
                let length = schema["size"].as_u64().ok_or_else(|| invalid(schema))?;
                Ok(Node::Fixed(length as usize))
            }
            Some("array") => Ok(Node::Array(self.parse(&schema["items"], size)?.into())),
            Some("map") => Ok(Node::Map(self.parse(&schema["values"], size)?.into())),
            Some("record") => self.parse_record(schema, size),
            // The object only adds attributes, such as a logical type, to another type.
            _ => self.parse(of_type, size),
        }
    }

    fn parse_record(&mut self, schema: &Json, size: &mut ExpandedSize) -> Result<Node> {
        let declarations = schema["fields"].as_array().ok_or_else(|| invalid(schema))?;
        let mut fields = Vec::new();
        for declaration in declarations {
            let id = declaration["field-id"].as_i64();
            let name = declaration["name"]
                .as_str()
                .ok_or_else(|| invalid(schema))?;
            fields.push(Field {
                id: id.and_then(|id| id.try_into().ok()),
                name: name.to_owned(),
                node: self.parse(&declaration["type"], size)?,
                declaration: declaration.clone(),
            });
        }
        Ok(Node::Record(fields.into()))
    }
}

fn without_namespace(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn invalid(schema: &Json) -> Error {
    Error::corrupt(format!("the Avro type {schema} is not valid"))
}

/// Escapes a name as Iceberg Java does, for Avro and for Parquet. The letters and digits of any
/// script are kept.
pub(crate) fn legal_name(name: &str) -> String {
    let mut legal = String::new();
    // Java judges UTF-16 units, so it escapes both halves of a character that takes two.
    for (index, unit) in name.encode_utf16().enumerate() {
        let character = char::from_u32(unit.into()).unwrap_or(char::REPLACEMENT_CHARACTER);
        let category = get_general_category(character);
        let is_digit = matches!(category, GeneralCategory::DecimalNumber);
        let is_letter = matches!(
            category,
            GeneralCategory::UppercaseLetter
                | GeneralCategory::LowercaseLetter
                | GeneralCategory::TitlecaseLetter
                | GeneralCategory::ModifierLetter
                | GeneralCategory::OtherLetter
        );

        if is_digit && index == 0 {
            legal.push('_');
        }
        if is_digit || is_letter || character == '_' {
            legal.push(character);
        } else {
            legal.push_str(&format!("_x{unit:X}"));
        }
    }
    legal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_escaped_as_java_escapes_them() {
        for (name, legal) in [
            ("größe_日", "größe_日"),
            ("1 a", "_1_x20a"),
            ("m²", "m_xB2"),
            ("😀", "_xD83D_xDE00"),
            ("Ⅷ", "_x2167"),
        ] {
            assert_eq!(legal_name(name), legal);
        }
    }
}
