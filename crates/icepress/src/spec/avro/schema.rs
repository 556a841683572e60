//! A writer's schema.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{MAX_AVRO_DEPTH, MAX_AVRO_TYPES, MAX_EMPTY_AVRO_TYPES, check};

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Null,
    Boolean,
    /// Ints, longs and enums.
    Integer,
    Float,
    Double,
    /// Strings too.
    Bytes,
    Fixed(usize),
    Array(Arc<Node>),
    Map(Arc<Node>),
    Union(Arc<[Node]>),
    Record(Arc<[Field]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub id: Option<i32>,
    pub name: String,
    pub node: Node,
    /// The field as its writer declared it.
    pub declaration: Json,
}

/// How large a type is with every name in it written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    types: u64,
    depth: u64,
    /// The types outside unions that take no bytes.
    empty: u64,
}

impl Node {
    pub(crate) fn parse(schema: &Json) -> Result<Self> {
        parse(schema, &mut HashMap::new(), &mut Extent::default())
    }

    /// The type itself, or what it is when it is not null.
    pub(crate) fn present(&self) -> &Self {
        match self {
            Self::Union(branches) => branches
                .iter()
                .find(|branch| !matches!(branch, Self::Null))
                .unwrap_or(self),
            _ => self,
        }
    }

    pub(crate) fn fields(&self) -> Result<&[Field]> {
        match self.present() {
            Self::Record(fields) => Ok(fields),
            _ => Err(Error::corrupt(
                "the Avro schema lacks a record where Iceberg has one",
            )),
        }
    }
}

/// Escapes a name as Iceberg Java does, for Avro and for Parquet. It keeps the letters and digits of any script.
pub(crate) fn legal_name(name: &str) -> String {
    use GeneralCategory as Category;
    let mut legal = String::new();
    // Java judges UTF-16 units, so it escapes both halves of a character that takes two.
    for (at, unit) in name.encode_utf16().enumerate() {
        let letter = char::from_u32(unit.into()).unwrap_or(char::REPLACEMENT_CHARACTER);
        match get_general_category(letter) {
            Category::DecimalNumber if at == 0 => legal.extend(['_', letter]),
            Category::DecimalNumber
            | Category::UppercaseLetter
            | Category::LowercaseLetter
            | Category::TitlecaseLetter
            | Category::ModifierLetter
            | Category::OtherLetter => legal.push(letter),
            _ if letter == '_' => legal.push(letter),
            _ => legal.push_str(&format!("_x{unit:X}")),
        }
    }
    legal
}

/// A name is known only once its type is complete, so a recursive type is an error.
fn parse(
    schema: &Json,
    named: &mut HashMap<String, (Node, Extent)>,
    parent: &mut Extent,
) -> Result<Node> {
    let mut extent = Extent::default();
    let invalid = || Error::corrupt(format!("the Avro type {schema} is not valid"));
    let short = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
    let node = match (schema, schema["type"].as_str()) {
        (Json::String(name), _) => match name.as_str() {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" | "long" => Node::Integer,
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" | "string" => Node::Bytes,
            _ => {
                let (node, known) = named.get(&short(name)).ok_or_else(invalid)?;
                extent = *known;
                node.clone()
            }
        },
        (Json::Array(branches), _) => Node::Union(
            branches
                .iter()
                .map(|branch| {
                    if branch == "null" {
                        Ok(Node::Null)
                    } else {
                        parse(branch, named, &mut extent)
                    }
                })
                .collect::<Result<_>>()?,
        ),
        (_, Some("enum")) => Node::Integer,
        (_, Some("fixed")) => Node::Fixed(schema["size"].as_u64().ok_or_else(invalid)? as usize),
        (_, Some("array")) => Node::Array(parse(&schema["items"], named, &mut extent)?.into()),
        (_, Some("map")) => Node::Map(parse(&schema["values"], named, &mut extent)?.into()),
        (_, Some("record")) => {
            let fields = schema["fields"]
                .as_array()
                .ok_or_else(invalid)?
                .iter()
                .map(|field| {
                    Ok(Field {
                        id: field["field-id"].as_i64().and_then(|id| id.try_into().ok()),
                        name: field["name"].as_str().ok_or_else(invalid)?.to_owned(),
                        node: parse(&field["type"], named, &mut extent)?,
                        declaration: field.clone(),
                    })
                });
            Node::Record(fields.collect::<Result<_>>()?)
        }
        (Json::Object(object), _) => {
            parse(object.get("type").ok_or_else(invalid)?, named, &mut extent)?
        }
        _ => return Err(invalid()),
    };
    if let Some(name) = schema["name"].as_str() {
        named.insert(short(name), (node.clone(), extent));
    }
    let is_empty = matches!(node, Node::Null | Node::Fixed(0))
        || matches!(&node, Node::Record(fields) if fields.is_empty());
    parent.types += extent.types + 1;
    parent.depth = parent.depth.max(extent.depth + 1);
    parent.empty += extent.empty + u64::from(is_empty);
    check(
        "the number of types in the Avro schema",
        parent.types,
        MAX_AVRO_TYPES,
    )?;
    check("the depth of the Avro schema", parent.depth, MAX_AVRO_DEPTH)?;
    check(
        "the number of Avro types of no size",
        parent.empty,
        MAX_EMPTY_AVRO_TYPES,
    )?;
    Ok(node)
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
