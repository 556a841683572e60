//! Works with a table's schema as the metadata file spells it, in JSON.

use std::collections::HashMap;

use iceberg::spec::{NestedFieldRef, Schema};
use serde_json::{Value as Json, json};

use super::spatial::SpatialType;
use crate::runtime::error::{Error, Result};

/// The top-level field with this name. If none has it exactly, one that alone has it in another
/// case serves.
pub(crate) fn top_level_field<'a>(schema: &'a Schema, name: &str) -> Option<&'a NestedFieldRef> {
    let fields = || schema.as_struct().fields().iter();
    if let Some(exact) = fields().find(|field| field.name == name) {
        return Some(exact);
    }
    let mut alike = fields().filter(|field| field.name.eq_ignore_ascii_case(name));
    alike.next().filter(|_| alike.next().is_none())
}

/// Loads a schema into the `iceberg` crate, which does not know every type.
///
/// A geometry or a geography is given to it as a variant. Those too are no primitives, so they
/// cannot be compared, sorted by or counted. [`spatial_types`] tells which fields these are.
pub(super) fn parse_schema(schema: &Json) -> Result<Schema> {
    let mut stored = json!({"type": "struct", "schema-id": 0, "fields": schema["fields"]});
    keep_stored_types(&mut stored, "")?;
    serde_json::from_value(stored)
        .map_err(|error| Error::unsupported(format!("the table's schema cannot be read: {error}")))
}

/// Removes fields of type `unknown`, which files never hold, and write defaults, which old rows
/// never get. `column` is the name of the field that has this type, for errors.
fn keep_stored_types(of_type: &mut Json, column: &str) -> Result<()> {
    if let Some(name) = of_type.as_str() {
        if name == "unknown" {
            return Err(Error::unsupported(format!(
                "column {column} holds the type unknown, which icepress cannot write"
            )));
        }
        if SpatialType::parse(name).is_some() {
            *of_type = json!("variant");
        }
        return Ok(());
    }

    if let Some(fields) = of_type.get_mut("fields").and_then(Json::as_array_mut) {
        fields.retain(|field| field["type"] != "unknown");
        for field in fields.iter_mut().filter_map(Json::as_object_mut) {
            field.remove("write-default");
            let name = field.get("name").and_then(Json::as_str);
            let name = name.unwrap_or_default().to_owned();
            if let Some(field_type) = field.get_mut("type") {
                keep_stored_types(field_type, &name)?;
            }
        }
    }

    for part in ["element", "key", "value"] {
        if let Some(part_type) = of_type.get_mut(part) {
            keep_stored_types(part_type, column)?;
        }
    }
    Ok(())
}

/// The geometries and geographies in a type, at any depth, by their field ids.
pub(super) fn spatial_types(of_type: &Json) -> HashMap<i32, SpatialType> {
    let mut found = HashMap::new();
    for (id, child_type) in children_of(of_type) {
        let id = id.as_i64().and_then(|id| i32::try_from(id).ok());
        match (id, child_type.as_str().and_then(SpatialType::parse)) {
            (Some(id), Some(spatial)) => found.extend([(id, spatial)]),
            _ => found.extend(spatial_types(child_type)),
        }
    }
    found
}

/// The id and the type of each field of a struct, of a list's element, or of a map's key and value.
pub(crate) fn children_of(of_type: &Json) -> Vec<(&Json, &Json)> {
    let mut children = Vec::new();
    if let Some(fields) = of_type["fields"].as_array() {
        for field in fields {
            children.push((&field["id"], &field["type"]));
        }
    }

    let parts = [
        ("element-id", "element"),
        ("key-id", "key"),
        ("value-id", "value"),
    ];
    for (id_key, type_key) in parts {
        if let Some(id) = of_type.get(id_key)
            && let Some(part_type) = of_type.get(type_key)
        {
            children.push((id, part_type));
        }
    }
    children
}

/// Finds a field in a struct or in the structs within it, but not inside lists or maps.
pub(super) fn find_field(of_struct: &Json, field_id: i32) -> Option<&Json> {
    for field in of_struct.get("fields")?.as_array()? {
        if field["id"] == field_id {
            return Some(field);
        }
        if let Some(nested) = find_field(&field["type"], field_id) {
            return Some(nested);
        }
    }
    None
}

/// The ids of all the fields that [`find_field`] finds in a struct.
pub(super) fn field_ids(of_struct: &Json) -> Vec<i32> {
    let mut ids = Vec::new();
    for field in of_struct["fields"].as_array().into_iter().flatten() {
        if let Some(id) = field["id"].as_i64().and_then(|id| i32::try_from(id).ok()) {
            ids.push(id);
        }
        ids.extend(field_ids(&field["type"]));
    }
    ids
}
