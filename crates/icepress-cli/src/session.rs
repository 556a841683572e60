//! What the global options name: the store, the catalog, the state folder and the policy.

use std::sync::Arc;

use icepress::maintenance::{MaintenanceState, Pattern, Policy, Selection, default_state_folder};
use icepress::{Catalog, Context, Error, ErrorKind, Progress, Result, SqliteCatalog, TableName};
use icepress_aws::{Aws, GlueCatalog, Properties, S3Store};
use icepress_stack::deployment::Deployment;
use icepress_stack::engine::Engines;

use crate::args::{Global, Tables, given};

pub struct Session<'a> {
    global: &'a Global,
    pub context: Context,
    pub lake: MaintenanceState,
    pub stack: Option<Deployment>,
    pub engines: Engines,
    properties: Properties,
}

impl<'a> Session<'a> {
    pub async fn open(
        global: &'a Global,
        progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self> {
        let properties = properties_of(global)?.checked()?;
        let aws = Aws::with_properties(properties.clone());
        let stack = match given(&global.stack) {
            Some(name) => Some(Deployment::load(&aws, &name).await?),
            None => None,
        };
        let mut store = S3Store::new(aws.clone())
            .with_kms_key(given(&global.kms_key).or_else(|| stack.as_ref()?.kms_key.clone()));
        let state = match &stack {
            Some(stack) => {
                store = store
                    .with_exempt_bucket(&stack.state_bucket)
                    .with_catalog_id(stack.catalog_id.as_deref());
                format!("s3://{}", stack.state_bucket)
            }
            None => given(&global.state).unwrap_or_else(default_state_folder),
        };
        let context = Context::new(Arc::new(store.clone())).with_progress(progress);
        let identity = identity_of(&properties).filter(|_| stack.is_none());
        let lake =
            MaintenanceState::new(&context, &state).for_catalog(identity.unwrap_or_default());
        let engines = Engines {
            aws,
            store,
            catalog_id: properties
                .get("glue.id")
                .map(str::to_owned)
                .or_else(|| stack.as_ref()?.catalog_id.clone()),
            athena_workgroup: stack
                .as_ref()
                .and_then(|stack| stack.athena_workgroup.clone()),
            athena_output: None,
            script_folder: state.starts_with("s3://").then(|| lake.path("emr")),
        };
        Ok(Self {
            global,
            properties,
            context,
            lake,
            stack,
            engines,
        })
    }

    pub fn names_a_catalog(&self) -> bool {
        self.stack.is_some()
            || ["uri", "type"]
                .iter()
                .any(|key| self.properties.get(key).is_some())
    }

    /// The catalog, if it is Glue.
    pub async fn glue(&self) -> Result<Option<GlueCatalog>> {
        if self.stack.is_none()
            && !self
                .properties
                .get("type")
                .is_some_and(|kind| kind.eq_ignore_ascii_case("glue"))
        {
            return Ok(None);
        }
        GlueCatalog::new(&self.engines.aws)
            .await?
            .with_catalog_id(self.engines.catalog_id.clone())
            .map(Some)
    }

    pub async fn catalog(&self) -> Result<Arc<dyn Catalog>> {
        if let Some(glue) = self.glue().await? {
            return Ok(Arc::new(glue));
        }
        let advice = "give --catalog or ICEPRESS_CATALOG as `glue`, a REST catalog's URL, or sqlite:////absolute/catalog.db";
        let missing = || {
            Error::new(
                ErrorKind::InvalidInput,
                format!("no catalog is named: {advice}"),
            )
        };
        icepress_aws::catalog_of(&self.engines.aws)
            .await?
            .ok_or_else(missing)
    }

    pub async fn policy(&self) -> Result<Policy> {
        match given(&self.global.policy) {
            Some(file) => self.lake.policy_at(&file).await,
            None => self.lake.policy().await,
        }
    }

    /// With no pattern, the stack's tables, or all. Under a stack, a wildcard keeps to its tables.
    pub async fn tables(&self, catalog: &dyn Catalog, asked: &Tables) -> Result<Vec<TableName>> {
        let mut selection = Selection {
            included: asked.patterns.clone(),
            excluded: asked.exclude.clone(),
        };
        if asked.patterns.is_empty() {
            selection.included = self.stack.as_ref().map_or_else(
                || Pattern::list("*"),
                |stack| Ok(stack.tables.included.clone()),
            )?;
        }
        let mut tables = selection.names(catalog).await?;
        tables.retain(|table| {
            asked.names(table)
                || self
                    .stack
                    .as_ref()
                    .is_none_or(|stack| stack.tables.includes(table))
        });
        Ok(tables)
    }
}

fn properties_of(global: &Global) -> Result<Properties> {
    let secret = |name| std::env::var(name).ok();
    let is_glue =
        given(&global.catalog).is_some_and(|catalog| catalog.eq_ignore_ascii_case("glue"));
    let named = [
        (if is_glue { "type" } else { "uri" }, given(&global.catalog)),
        ("glue.id", given(&global.catalog_id)),
        ("name", global.catalog_name.clone()),
        ("credential", secret("ICEPRESS_CATALOG_CREDENTIAL")),
        ("token", secret("ICEPRESS_CATALOG_TOKEN")),
    ];
    let named: Properties = named
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect();
    global
        .catalog_property
        .iter()
        .try_fold(named, |properties, pair| match pair.split_once('=') {
            Some((key, value)) => Ok(properties.with(key.trim(), value)),
            // Not echoed, since it may be a secret.
            None => Err(Error::new(
                ErrorKind::InvalidInput,
                "--catalog-property takes KEY=VALUE",
            )),
        })
}

/// What tells a catalog from others that share a state folder. It holds no secret.
fn identity_of(properties: &Properties) -> Option<String> {
    let uri = properties.get("uri")?;
    if let Some(file) = SqliteCatalog::file_of(uri) {
        return Some(file.canonicalize().ok()?.display().to_string());
    }
    let parts = [
        Some(uri.trim_end_matches('/')),
        properties.get("warehouse"),
        properties.get("prefix"),
    ];
    (uri.contains("://") && !uri.contains(['@', '?']))
        .then(|| Vec::from_iter(parts.into_iter().flatten()).join(" "))
}
