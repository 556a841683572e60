//! What the global options name: the store, the catalog, the state folder and the policy.

use std::sync::Arc;

use icepress::lake::{Lake, Pattern, Policy, Selection};
use icepress::{Catalog, Context, Error, ErrorKind, Progress, Result, SqliteCatalog, TableName};
use icepress_aws::deployment::Deployment;
use icepress_aws::engine::Engines;
use icepress_aws::{Aws, GlueCatalog, S3Store};

use crate::args::{Global, Tables};

pub struct Session<'a> {
    global: &'a Global,
    pub context: Context,
    pub lake: Lake,
    pub stack: Option<Deployment>,
    pub engines: Engines,
}

impl<'a> Session<'a> {
    pub async fn open(global: &'a Global, progress: impl Fn(Progress) + Send + Sync + 'static) -> Result<Self> {
        let aws = Aws::default();
        let stack = match given(&global.stack) {
            Some(name) => Some(Deployment::load(&aws, &name).await?),
            None => None,
        };
        let mut store =
            S3Store::new(aws.clone()).with_kms_key(given(&global.kms_key).or_else(|| stack.as_ref()?.kms_key.clone()));
        let state = match &stack {
            Some(stack) => {
                store = store.with_exempt_bucket(&stack.state_bucket);
                format!("s3://{}", stack.state_bucket)
            }
            None => given(&global.state).unwrap_or_else(|| {
                let folder = dirs::state_dir().or_else(dirs::data_local_dir).unwrap_or_else(std::env::temp_dir);
                folder.join("icepress").display().to_string()
            }),
        };
        let context = Context::new(Arc::new(store.clone())).with_progress(progress);
        let sqlite = given(&global.catalog)
            .filter(|_| stack.is_none())
            .and_then(|uri| SqliteCatalog::file_of(&uri)?.canonicalize().ok());
        let lake =
            Lake::new(&context, &state).for_catalog(sqlite.map(|file| file.display().to_string()).unwrap_or_default());
        let engines = Engines {
            aws,
            store,
            catalog_id: given(&global.catalog_id).or_else(|| stack.as_ref()?.catalog_id.clone()),
            athena_workgroup: stack.as_ref().and_then(|stack| stack.athena_workgroup.clone()),
            athena_output: None,
            script_folder: state.starts_with("s3://").then(|| lake.path("emr")),
        };
        Ok(Self { global, context, lake, stack, engines })
    }

    pub fn names_a_catalog(&self) -> bool {
        self.stack.is_some() || given(&self.global.catalog).is_some()
    }

    /// The catalog, if it is Glue.
    pub async fn glue(&self) -> Result<Option<GlueCatalog>> {
        if self.stack.is_none() && !given(&self.global.catalog).is_some_and(|name| name.eq_ignore_ascii_case("glue")) {
            return Ok(None);
        }
        GlueCatalog::new(&self.engines.aws).await?.with_catalog_id(self.engines.catalog_id.clone()).map(Some)
    }

    pub async fn catalog(&self) -> Result<Box<dyn Catalog>> {
        let usage = |problem: &str| {
            let advice = "give --catalog or ICEPRESS_CATALOG as `glue` or sqlite:////absolute/catalog.db";
            Error::new(ErrorKind::InvalidInput, format!("{problem}: {advice}"))
        };
        match (self.glue().await?, given(&self.global.catalog)) {
            (Some(glue), _) => Ok(Box::new(glue)),
            (None, None) => Err(usage("no catalog is named")),
            (None, Some(uri)) if uri.starts_with("sqlite:") || uri.starts_with("jdbc:sqlite:") => {
                Ok(Box::new(SqliteCatalog::open(&uri, self.global.catalog_name.as_deref()).await?))
            }
            // Not echoed, since a URL may hold a password.
            _ => Err(usage("this kind of catalog is not supported")),
        }
    }

    pub async fn policy(&self) -> Result<Policy> {
        match given(&self.global.policy) {
            Some(file) => self.lake.policy_at(&file).await,
            None => self.lake.policy().await,
        }
    }

    /// With no pattern, the stack's tables, or all. Under a stack, a wildcard keeps to its tables.
    pub async fn tables(&self, catalog: &dyn Catalog, asked: &Tables) -> Result<Vec<TableName>> {
        let mut selection = Selection { included: asked.patterns.clone(), excluded: asked.exclude.clone() };
        if asked.patterns.is_empty() {
            selection.included =
                self.stack.as_ref().map_or_else(|| Pattern::list("*"), |stack| Ok(stack.tables.included.clone()))?;
        }
        let mut tables = selection.names(catalog).await?;
        tables
            .retain(|table| asked.names(table) || self.stack.as_ref().is_none_or(|stack| stack.tables.includes(table)));
        Ok(tables)
    }
}

fn given(text: &Option<String>) -> Option<String> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}
