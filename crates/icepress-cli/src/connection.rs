//! Turns the global flags into a catalog's properties, and back into flags for a printed command.

use icepress::{Cloud, Error, ErrorKind, PostgresUri, Properties, Result};

use crate::args::{Global, non_blank};
use crate::pyiceberg;

/// The properties that say where a catalog and its files are, and that are never secret.
const PUBLIC_PROPERTIES: [&str; 24] = [
    "type",
    "uri",
    "name",
    "warehouse",
    "prefix",
    "scope",
    "oauth2-server-uri",
    "id",
    "endpoint",
    "region",
    "profile-name",
    "sigv4-enabled",
    "signing-name",
    "signing-region",
    "namespace-separator",
    "host",
    "no-auth",
    "project-id",
    "user-project",
    "account-name",
    "account-host",
    "anon",
    "blob-storage-authority",
    "blob-storage-scheme",
];

/// The catalog's properties: from `--catalog`, then from the flags that have names of their own,
/// and then from `--catalog-property`. A later one wins.
pub fn properties_of(global: &Global) -> Result<Properties> {
    let has_stack = non_blank(&global.stack).is_some();
    let mut properties = match non_blank(&global.catalog) {
        Some(glue) if glue.eq_ignore_ascii_case("glue") => {
            Properties::default().with("type", &glue)
        }
        Some(name) if is_name(&name) && !has_stack => pyiceberg::catalog_named(&name)?,
        Some(uri) => Properties::default().with("uri", &uri),
        None => Properties::default(),
    };

    let secret = |name| std::env::var(name).ok();
    for (key, value) in [
        ("client.region", non_blank(&global.region)),
        ("glue.id", non_blank(&global.catalog_id)),
        ("name", global.catalog_name.clone()),
        ("credential", secret("ICEPRESS_CATALOG_CREDENTIAL")),
        ("token", secret("ICEPRESS_CATALOG_TOKEN")),
    ] {
        if let Some(value) = value {
            properties = properties.with(key, &value);
        }
    }

    for pair in &global.catalog_property {
        // The text is not repeated in the error, since it may be a secret.
        let Some((key, value)) = pair.split_once('=') else {
            let message = "--catalog-property takes KEY=VALUE";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        properties = properties.with(key.trim(), value);
    }
    Ok(properties)
}

/// The flags with which another command finds the same catalog, state folder and policy, whether
/// this one had them from flags or from variables. Whatever may be secret is left out.
pub fn flags_of(
    global: &Global,
    properties: &Properties,
    state_folder: &str,
    stacks_region: Option<&str>,
) -> Vec<String> {
    let mut flags = Vec::new();
    let mut pairs = Vec::new();
    if let Some(stack) = non_blank(&global.stack) {
        pairs.push(("--stack", Some(stack)));
    } else {
        let mut catalog = non_blank(&global.catalog);
        // The identity of an SQLite catalog is the absolute path of its file.
        if catalog.as_ref().is_some_and(|uri| uri.contains("sqlite:"))
            && let Some(path) = properties.catalog_identity()
        {
            catalog = Some(format!("sqlite:///{path}"));
        }
        let is_by_name = catalog.as_deref().is_some_and(is_name);
        if !is_by_name && let Ok(uri) = PostgresUri::of(properties) {
            flags.extend(["--catalog".to_owned(), uri.without_secrets()]);
        } else {
            pairs.push(("--catalog", catalog));
        }
        pairs.push(("--catalog-name", non_blank(&global.catalog_name)));
        pairs.push(("--catalog-id", non_blank(&global.catalog_id)));
        pairs.push(("--state", Some(state_folder.to_owned())));
    }
    let region = stacks_region
        .map(str::to_owned)
        .or(non_blank(&global.region));
    pairs.push(("--region", region));
    pairs.push(("--policy", non_blank(&global.policy).map(absolute)));
    for pair in &global.catalog_property {
        let key = pair.split('=').next().unwrap_or_default().trim();
        let last_part = key.rsplit('.').next().unwrap_or_default();
        if PUBLIC_PROPERTIES.contains(&last_part) && !key.starts_with("header.") {
            pairs.push(("--catalog-property", Some(pair.clone())));
        }
    }

    for (flag, value) in pairs {
        if let Some(value) = value.filter(|value| !may_hold_a_secret(value)) {
            flags.extend([flag.to_owned(), value]);
        }
    }
    flags
}

/// A location that holds in any working directory.
fn absolute(location: String) -> String {
    match std::path::absolute(&location) {
        Ok(path) if !location.contains(':') => path.display().to_string(),
        _ => location,
    }
}

/// Whether `--catalog` is a name for PyIceberg's settings, and not a URI.
fn is_name(catalog: &str) -> bool {
    !catalog.contains([':', '/', '@'])
}

fn may_hold_a_secret(value: &str) -> bool {
    // A location on Azure has an `@` after its container.
    Cloud::of(value).is_none() && value.contains("://") && value.contains(['@', '?'])
}
