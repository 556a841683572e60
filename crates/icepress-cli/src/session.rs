//! What the global options name: the store, the catalog, the state folder and the policy.

use std::sync::Arc;

use icepress::maintenance::{MaintenanceState, Pattern, Selection, default_state_folder};
use icepress::{
    Catalog, Context, Error, ErrorKind, Policy, Progress, Properties, Result, TableName,
};

use crate::args::{Global, Tables, non_blank};
use crate::backend::Backend;

/// What every command works with.
pub struct Session<'a> {
    global: &'a Global,
    properties: Properties,
    pub backend: Backend,
    pub context: Context,
    pub state: MaintenanceState,
}

impl<'a> Session<'a> {
    pub async fn open(
        global: &'a Global,
        progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self> {
        let properties = properties_of(global)?.checked()?;
        let backend = Backend::open(global, &properties).await?;
        let context = Context::new(backend.store()).with_progress(progress);

        let state = match backend.stack_state_folder() {
            Some(folder) => MaintenanceState::new(&context, &folder),
            None => {
                let folder = non_blank(&global.state).unwrap_or_else(default_state_folder);
                let catalog = properties.catalog_identity().unwrap_or_default();
                MaintenanceState::new(&context, &folder).for_catalog(catalog)
            }
        };
        Ok(Self {
            global,
            properties,
            backend,
            context,
            state,
        })
    }

    /// A new id for a run.
    pub fn new_run_id(&self) -> String {
        self.context.ambient().uuid().to_string()
    }

    pub fn names_a_catalog(&self) -> bool {
        self.backend.stack_tables().is_some()
            || self.properties.get("uri").is_some()
            || self.properties.get("type").is_some()
    }

    pub async fn catalog(&self) -> Result<Arc<dyn Catalog>> {
        self.backend.catalog().await?.ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                "no catalog is named: give --catalog or ICEPRESS_CATALOG as `glue`, a REST \
                 catalog's URL, or sqlite:////absolute/catalog.db",
            )
        })
    }

    /// The file that `--policy` names, or else the state folder's policy.
    pub async fn policy(&self) -> Result<Policy> {
        match non_blank(&self.global.policy) {
            Some(file) => self.state.policy_at(&file).await,
            None => self.state.policy().await,
        }
    }

    /// The tables that a command's patterns name. With no pattern, those are the stack's tables, or
    /// all. Under a stack, a wildcard keeps to the stack's tables.
    pub async fn tables(&self, catalog: &dyn Catalog, asked: &Tables) -> Result<Vec<TableName>> {
        let stack_tables = self.backend.stack_tables();
        let mut included = asked.patterns.clone();
        if included.is_empty() {
            included = match stack_tables {
                Some(stack_tables) => stack_tables.included.clone(),
                None => Pattern::list("*")?,
            };
        }
        let selection = Selection {
            included,
            excluded: asked.exclude.clone(),
        };

        let mut tables = selection.names(catalog).await?;
        if let Some(stack_tables) = stack_tables {
            tables.retain(|table| asked.names(table) || stack_tables.includes(table));
        }
        Ok(tables)
    }
}

/// The catalog's properties, from the flags that have names of their own and then from
/// `--catalog-property`.
fn properties_of(global: &Global) -> Result<Properties> {
    let catalog = non_blank(&global.catalog);
    let catalog_key = match &catalog {
        Some(catalog) if catalog.eq_ignore_ascii_case("glue") => "type",
        _ => "uri",
    };
    let secret = |name| std::env::var(name).ok();

    let mut properties = Properties::default();
    for (key, value) in [
        (catalog_key, catalog),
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
