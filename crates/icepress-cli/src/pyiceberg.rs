//! Reads a catalog's properties from PyIceberg's `.pyiceberg.yaml` and its variables.
//!
//! The file is looked for where PyIceberg looks, and a variable wins over it. As in PyIceberg,
//! every value is text just as it is typed, so an account's id keeps its leading zero.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use icepress::{CatalogKind, Error, ErrorKind, Properties, Result};
use saphyr::{Yaml, YamlLoader};

const FILE_NAME: &str = ".pyiceberg.yaml";
const VARIABLE_PREFIX: &str = "pyiceberg_catalog__";

/// The properties of each catalog, by its name in lower case.
type Catalogs = BTreeMap<String, BTreeMap<String, String>>;

/// The properties of the catalog with this name.
pub fn catalog_named(name: &str) -> Result<Properties> {
    let file = find_file();
    let mut catalogs = match &file {
        Some(path) => read_file(path)?,
        None => Catalogs::new(),
    };
    add_variables(&mut catalogs);

    let Some(mut properties) = catalogs.remove(&name.to_lowercase()) else {
        return Err(not_found(name, file.as_deref(), &catalogs));
    };
    if let Some(key) = properties.get("s3.sse-kms-key-id").cloned() {
        properties.entry("s3.sse.key".to_owned()).or_insert(key);
    }
    // An SQL catalog keeps its tables under the name that it was loaded by.
    let properties = Properties::from_iter(properties).with("name", name);
    let fault = match (CatalogKind::of(&properties), properties.get("type")) {
        (Ok(Some(_)), _) => return Ok(properties),
        (Ok(None), _) => "has neither a uri nor a type".to_owned(),
        (Err(_), Some(kind)) => format!("has the type `{kind}`, or a uri, that icepress lacks"),
        (Err(_), None) => "has a kind of uri that icepress lacks".to_owned(),
    };
    let message = format!(
        "PyIceberg's catalog {name} {fault}: Glue, REST, PostgreSQL and SQLite are supported"
    );
    Err(Error::new(ErrorKind::InvalidInput, message))
}

fn find_file() -> Option<PathBuf> {
    let folders = [
        std::env::var_os("PYICEBERG_HOME").map(PathBuf::from),
        std::env::home_dir(),
        std::env::current_dir().ok(),
    ];
    let mut paths = folders.into_iter().flatten().map(|it| it.join(FILE_NAME));
    paths.find(|path| path.is_file())
}

fn read_file(path: &Path) -> Result<Catalogs> {
    let invalid = |cause: String| {
        let message = format!("cannot read {}: {cause}", path.display());
        Error::new(ErrorKind::InvalidInput, message)
    };
    let text = std::fs::read_to_string(path).map_err(|error| invalid(error.to_string()))?;

    let mut loader = YamlLoader::<Yaml<'_>>::default();
    loader.early_parse(false);
    let is_multi_document = false;
    saphyr_parser::Parser::new_from_str(text.trim_start_matches('\u{feff}'))
        .load(&mut loader, is_multi_document)
        .map_err(|error| invalid(error.to_string()))?;

    if let Some(error) = loader.error() {
        return Err(invalid(error.to_string()));
    }

    let mut catalogs = Catalogs::new();
    for document in loader.into_documents() {
        for (_, section) in members(&document).filter(|(key, _)| key == "catalog") {
            for (name, settings) in members(section) {
                flatten("", settings, catalogs.entry(name).or_default());
            }
        }
    }
    Ok(catalogs)
}

/// The members of a mapping, with their keys in lower case. Any other node has none.
fn members<'a, 'y>(node: &'a Yaml<'y>) -> impl Iterator<Item = (String, &'a Yaml<'y>)> {
    let members = node.as_mapping().into_iter().flatten();
    members.filter_map(|(key, value)| Some((text_of(key)?.to_lowercase(), value)))
}

fn text_of<'a>(node: &'a Yaml<'_>) -> Option<&'a str> {
    match node {
        Yaml::Representation(text, ..) => Some(text),
        _ => node.as_str(),
    }
}

/// Adds the values of a mapping at any depth, with dots between the keys that lead to each.
fn flatten(prefix: &str, node: &Yaml<'_>, properties: &mut BTreeMap<String, String>) {
    for (key, value) in members(node) {
        if let Some(text) = text_of(value) {
            properties.insert(format!("{prefix}{key}"), text.to_owned());
        } else {
            flatten(&format!("{prefix}{key}."), value, properties);
        }
    }
}

/// Adds variables such as `PYICEBERG_CATALOG__LAKE__S3__ACCESS_KEY_ID`.
fn add_variables(catalogs: &mut Catalogs) {
    let as_key = |part: &str| part.replace("__", ".").replace('_', "-");
    for (variable, value) in std::env::vars_os() {
        let variable = variable.to_string_lossy().to_lowercase();
        let rest = variable.strip_prefix(VARIABLE_PREFIX);
        if let Some((name, key)) = rest.and_then(|rest| rest.split_once("__")) {
            let properties = catalogs.entry(as_key(name)).or_default();
            properties.insert(as_key(key), value.to_string_lossy().into_owned());
        }
    }
}

fn not_found(name: &str, file: Option<&Path>, catalogs: &Catalogs) -> Error {
    let place = match file {
        Some(path) => path.display().to_string(),
        None => format!("any {FILE_NAME}"),
    };
    // `--catalog glue` never means an entry of that name.
    let names = Vec::from_iter(
        catalogs
            .keys()
            .map(String::as_str)
            .filter(|&it| it != "glue"),
    );
    let known = if names.is_empty() {
        String::new()
    } else {
        format!(", which have {}", names.join(", "))
    };
    let message = format!(
        "there is no catalog {name} in {place} or in PyIceberg's variables{known}: use such a \
         name, `glue`, a REST catalog's URL, postgresql://host/database or \
         sqlite:////absolute/catalog.db"
    );
    Error::new(ErrorKind::InvalidInput, message)
}
