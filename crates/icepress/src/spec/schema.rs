//! Works with a table's schema as the metadata file spells it, in JSON.

use iceberg::spec::Schema;
use serde_json::Value as Json;

use crate::runtime::error::{Error, Result};

/// Loads a schema into the `iceberg` crate, which does not know every type.
pub(crate) fn parse_schema(schema: &Json) -> Result<Schema> {
    let mut fields =
        serde_json::json!({"type": "struct", "schema-id": 0, "fields": schema["fields"]});
    keep_stored_types(&mut fields, "")?;
    serde_json::from_value(fields)
        .map_err(|error| Error::unsupported(format!("the table's schema cannot be read: {error}")))
}

/// Removes fields of type `unknown`, which files never hold, and write defaults, which old rows never get.
fn keep_stored_types(of_type: &mut Json, column: &str) -> Result<()> {
    if let Some(name) = of_type.as_str() {
        let is_supported =
            name != "unknown" && !name.starts_with("geometry") && !name.starts_with("geography");
        return if is_supported {
            Ok(())
        } else {
            Err(Error::unsupported(format!(
                "column {column} holds the type {name}, which icepress cannot write"
            )))
        };
    }
    if let Some(fields) = of_type.get_mut("fields").and_then(Json::as_array_mut) {
        fields.retain(|field| field["type"] != "unknown");
        for field in fields.iter_mut().filter_map(Json::as_object_mut) {
            field.remove("write-default");
            let name = field
                .get("name")
                .and_then(Json::as_str)
                .unwrap_or_default()
                .to_owned();
            field
                .get_mut("type")
                .map_or(Ok(()), |inner| keep_stored_types(inner, &name))?;
        }
    }
    ["element", "key", "value"].iter().try_for_each(|part| {
        of_type
            .get_mut(part)
            .map_or(Ok(()), |inner| keep_stored_types(inner, column))
    })
}

/// Finds a field among a struct's fields and theirs, but not inside lists or maps.
pub(super) fn find_field(of_struct: &Json, field_id: i32) -> Option<&Json> {
    let mut fields = of_struct.get("fields")?.as_array()?.iter();
    fields.find_map(|field| {
        if field["id"] == field_id {
            Some(field)
        } else {
            find_field(&field["type"], field_id)
        }
    })
}
