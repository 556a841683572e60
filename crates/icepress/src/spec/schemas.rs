//! A table's schemas, of which the old ones are parsed only when they are needed.
//!
//! A wide table can have hundreds, and parsed JSON takes tens of times the memory of its text.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value as Json;
use serde_json::value::{RawValue, to_raw_value};

use super::schema::{field_ids, find_field};
use crate::runtime::error::{Error, Result};

/// JSON text that its holders share.
pub(crate) type SharedText = Arc<Box<RawValue>>;

/// The current schema, then the others from newest to oldest, as the metadata spells them. Clones
/// share them.
#[derive(Clone, Debug)]
pub(crate) struct Schemas(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    schemas: Vec<LazySchema>,
    /// For each field outside lists and maps, the place of the newest schema that has it.
    newest_by_field: OnceLock<HashMap<i32, usize>>,
}

#[derive(Clone, Debug)]
struct LazySchema {
    /// Some text, and where in it the schema is.
    source: SharedText,
    place: Range<usize>,
    parsed: OnceLock<Json>,
}

/// All that is read of a schema until it is needed.
#[derive(Deserialize)]
struct SchemaId {
    #[serde(default, rename = "schema-id")]
    id: Json,
}

impl Schemas {
    /// Finds the schemas in the text of a JSON array.
    pub(super) fn of_array(array: &SharedText, current_id: i64) -> Result<Self> {
        let unreadable = |error| Error::corrupt(format!("`schemas` cannot be read: {error}"));
        let text = array.get();
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(unreadable)?;

        let mut with_ids = Vec::with_capacity(items.len());
        for item in items {
            let SchemaId { id } = serde_json::from_str(item.get()).map_err(unreadable)?;
            // An item borrows from the array, so its address tells its place.
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            let schema = LazySchema {
                source: array.clone(),
                place: start..start + item.get().len(),
                parsed: OnceLock::new(),
            };
            with_ids.push((id.as_i64().unwrap_or(0), schema));
        }

        with_ids.sort_by_key(|&(id, _)| Reverse((id == current_id, id)));
        let Some((_, current)) = with_ids.first().filter(|(id, _)| *id == current_id) else {
            return Err(Error::corrupt(format!(
                "the current schema, {current_id}, is missing"
            )));
        };
        let parsed = serde_json::from_str(current.text()).map_err(unreadable)?;
        current.parsed.get_or_init(|| parsed);
        Ok(Self::new(with_ids.into_iter().map(|(_, it)| it).collect()))
    }

    /// The schemas of a table that has only one.
    pub(super) fn of_one(text: &SharedText) -> Self {
        Self::new(vec![LazySchema::of(text.clone())])
    }

    fn new(schemas: Vec<LazySchema>) -> Self {
        Self(Arc::new(Shared {
            schemas,
            newest_by_field: OnceLock::new(),
        }))
    }

    pub(crate) fn current(&self) -> Option<&Json> {
        self.0.schemas.first().map(LazySchema::json)
    }

    /// The newest schema that has all of these fields outside lists and maps.
    pub(crate) fn newest_with(&self, ids: &[i32]) -> Option<&Json> {
        let has_all = |schema: &Json| ids.iter().all(|&id| find_field(schema, id).is_some());
        let current = self.current()?;
        if has_all(current) {
            return Some(current);
        }

        let mut first_possible = 0;
        for id in ids {
            first_possible = first_possible.max(*self.newest_by_field().get(id)?);
        }
        let mut candidates = self.0.schemas[first_possible..].iter();
        let found = candidates.find(|schema| schema.satisfies(has_all))?;
        Some(found.json())
    }

    /// Whether any schema has the same fields as the current one of `other`.
    pub(super) fn include_current_of(&self, other: &Self) -> bool {
        let fields = other.current().map(|schema| &schema["fields"]);
        let has_fields = |schema: &Json| Some(&schema["fields"]) == fields;
        self.0.schemas.iter().any(|it| it.satisfies(has_fields))
    }

    /// Only the current schema, and the last that had each dropped field.
    pub(super) fn without_superseded(&self) -> Self {
        let needed: HashSet<usize> = self.newest_by_field().values().copied().collect();
        let schemas = self.0.schemas.iter().enumerate();
        let kept = schemas.filter(|(place, _)| *place == 0 || needed.contains(place));
        Self::new(kept.map(|(_, schema)| schema.clone()).collect())
    }

    fn newest_by_field(&self) -> &HashMap<i32, usize> {
        self.0.newest_by_field.get_or_init(|| {
            let mut newest = HashMap::new();
            for (place, schema) in self.0.schemas.iter().enumerate() {
                for id in field_ids(&schema.parse()) {
                    newest.entry(id).or_insert(place);
                }
            }
            newest
        })
    }
}

impl LazySchema {
    fn of(source: SharedText) -> Self {
        Self {
            place: 0..source.get().len(),
            source,
            parsed: OnceLock::new(),
        }
    }

    fn text(&self) -> &str {
        &self.source.get()[self.place.clone()]
    }

    /// The schema as JSON, which is kept from now on.
    fn json(&self) -> &Json {
        self.parsed.get_or_init(|| self.parse())
    }

    /// Tests the schema, and keeps nothing that it had to parse for that.
    fn satisfies(&self, test: impl Fn(&Json) -> bool) -> bool {
        match self.parsed.get() {
            Some(parsed) => test(parsed),
            None => test(&self.parse()),
        }
    }

    /// The text is valid JSON. If it is nested too deeply to be parsed, it has no fields.
    fn parse(&self) -> Json {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

impl PartialEq for Schemas {
    fn eq(&self, other: &Self) -> bool {
        self.0.schemas == other.0.schemas
    }
}

impl PartialEq for LazySchema {
    /// Writers differ in their spacing, and in the order of their keys.
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() || self.parse() == other.parse()
    }
}

// Both directions take one schema at a time. They go by way of `Json`, since a plan may be held in
// other formats than JSON's text.

impl Serialize for Schemas {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(Some(self.0.schemas.len()))?;
        for schema in &self.0.schemas {
            let json: Json = serde_json::from_str(schema.text()).map_err(ser::Error::custom)?;
            array.serialize_element(&json)?;
        }
        array.end()
    }
}

impl<'de> Deserialize<'de> for Schemas {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::new)
    }
}

impl<'de> Deserialize<'de> for LazySchema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        let text = to_raw_value(&json).map_err(de::Error::custom)?;
        Ok(Self::of(Arc::new(text)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Schemas with these ids and field ids, of which the one with the id 2 is current.
    fn history(schemas: &[(i64, &[i32])]) -> Schemas {
        let schema = |&(id, field_ids): &(i64, &[i32])| {
            let fields: Vec<_> = field_ids.iter().map(|id| json!({"id": id})).collect();
            json!({"schema-id": id, "fields": fields})
        };
        let array: Vec<_> = schemas.iter().map(schema).collect();
        Schemas::of_array(&Arc::new(to_raw_value(&array).unwrap()), 2).unwrap()
    }

    fn parsed_count(schemas: &Schemas) -> usize {
        let all = schemas.0.schemas.iter();
        all.filter(|schema| schema.parsed.get().is_some()).count()
    }

    #[test]
    fn an_old_schema_is_kept_parsed_only_if_it_is_the_answer() {
        let schemas = history(&[(0, &[1, 2, 3]), (1, &[1, 2]), (2, &[1]), (3, &[1, 4])]);
        let id_with = |ids: &[i32]| schemas.newest_with(ids).map(|it| it["schema-id"].clone());

        assert_eq!(id_with(&[1]), Some(json!(2)));
        assert_eq!(id_with(&[9]), None);
        assert_eq!(id_with(&[2, 4]), None);
        assert_eq!(parsed_count(&schemas), 1);

        assert_eq!(id_with(&[1, 2]), Some(json!(1)));
        assert_eq!(parsed_count(&schemas), 2);
        assert_eq!(id_with(&[2, 3]), Some(json!(0)));
        assert_eq!(id_with(&[4]), Some(json!(3)));
    }

    #[test]
    fn a_plan_keeps_only_the_schemas_that_tell_of_dropped_fields() {
        let schemas = history(&[(0, &[1]), (1, &[1, 2]), (2, &[1, 3]), (3, &[1])]);

        let stored = json!(schemas.without_superseded());
        let kept: Schemas = serde_json::from_value(stored.clone()).unwrap();

        assert_eq!(json!(kept), stored);
        let ids: Vec<_> = stored
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["schema-id"])
            .collect();
        assert_eq!(ids, [2, 1]);
        assert!(schemas.include_current_of(&kept));
        assert!(!history(&[(2, &[1])]).include_current_of(&kept));
    }
}
