//! The backend of the full build: S3, every catalog, a deployed stack, Athena and EMR.

use std::sync::Arc;

use icepress::maintenance::{ExternalEngines, Finding, LoadedTable, PolicySource, Selection};
use icepress::{Catalog, Context, Error, ErrorKind, Properties, Result, Store, TableName};
use icepress_aws::{Aws, S3Store};
use icepress_rest::PrivateAuthorities;
use icepress_stack::catalog::StackCatalog;
use icepress_stack::deployment::Deployment;
use icepress_stack::engine::Engines;
use icepress_stack::lake::store_of_stack;
use icepress_stack::manual_executions;
use serde_json::Value as Json;

use super::Waiting;
use super::engines::AwsEngines;
use crate::args::{Global, non_blank};

pub struct Backend {
    /// The caller's own settings.
    aws: Aws,
    /// The settings for the catalog and its tables. Under a stack, they include the stack's.
    lake: Aws,
    store: S3Store,
    /// The deployed stack that `--stack` names.
    stack: Option<Deployment>,
}

impl Backend {
    pub async fn open(global: &Global, properties: &Properties) -> Result<Self> {
        PrivateAuthorities::check(properties)?;
        let aws = Aws::with_properties(properties.clone());
        let kms_key = non_blank(&global.kms_key);
        let Some(stack_name) = non_blank(&global.stack) else {
            let store = S3Store::new(aws.clone()).with_other_clouds(&aws);
            return Ok(Self {
                store: store.with_kms_key(kms_key),
                lake: aws.clone(),
                aws,
                stack: None,
            });
        };

        let stack = Deployment::load(&aws, &stack_name).await?;
        let lake = Aws::with_properties(stack.lake.properties_under(properties)?);
        let store = store_of_stack(&aws, &lake, &stack.state_bucket, stack.policy.file.clone());
        Ok(Self {
            store: store.with_kms_key(kms_key.or(stack.kms_key.clone())),
            aws,
            lake,
            stack: Some(stack),
        })
    }

    pub fn store(&self) -> Arc<dyn Store> {
        Arc::new(self.store.clone())
    }

    /// The state folder of the deployed stack, if one is named.
    pub fn stack_state_folder(&self) -> Option<String> {
        let stack = self.stack.as_ref()?;
        Some(format!("s3://{}", stack.state_bucket))
    }

    /// The tables of the deployed stack, if one is named.
    pub fn stack_tables(&self) -> Option<&Selection> {
        Some(&self.stack.as_ref()?.tables)
    }

    pub fn stack_region(&self) -> Option<&str> {
        Some(&self.stack.as_ref()?.region)
    }

    /// Why the deployed stack cannot maintain a table, if one is named and cannot.
    pub fn why_not_covered(&self, loaded: &LoadedTable) -> Option<String> {
        self.stack.as_ref()?.why_not_covered(loaded)
    }

    /// The policy file and the mode of the deployed stack, if one is named.
    pub fn stack_policy(&self) -> PolicySource {
        let of_stack = self.stack.as_ref().map(|stack| stack.policy.clone());
        of_stack.unwrap_or_default()
    }

    /// Starts an execution of the deployed stack, and gives its ARN.
    pub async fn start_execution(
        &self,
        context: &Context,
        table: &TableName,
        input: &Json,
    ) -> Result<String> {
        let Some(stack) = &self.stack else {
            return Err(Error::new(ErrorKind::InvalidInput, "no stack is named"));
        };
        manual_executions::start(&self.aws, stack, context, table, input).await
    }

    /// Waits for an execution to end.
    pub async fn output_of_execution(&self, context: &Context, arn: &str) -> Result<Json> {
        manual_executions::output_of(&self.aws, context, arn).await
    }

    /// Opens the catalog, if one is named.
    pub async fn catalog(&self) -> Result<Option<Arc<dyn Catalog>>> {
        let Some(stack) = &self.stack else {
            return icepress_aws::catalog_of(&self.lake).await;
        };
        let catalog = StackCatalog::new(&self.aws, &self.lake, &stack.lake).await?;
        Ok(Some(Arc::new(catalog)))
    }

    /// What `doctor` finds about a table's bucket, its entry in the catalog and the stack's rights.
    pub async fn check_up(&self, loaded: &LoadedTable) -> Result<Vec<Finding>> {
        let stack = self.stack.as_ref();
        icepress_stack::doctor::check(&self.store, &self.lake, stack, loaded).await
    }

    /// Athena and EMR. A job's SQL file goes into `state_folder`, if that is in S3.
    pub fn engines(&self, state_folder: &str, waiting: Waiting) -> impl ExternalEngines + use<> {
        let stack = self.stack.as_ref();
        let mut script_folder = None;
        if state_folder.starts_with("s3://") {
            script_folder = Some(format!("{state_folder}/emr"));
        }

        AwsEngines {
            engines: Engines {
                aws: self.aws.clone(),
                store: self.store.clone(),
                catalog: self.lake.properties().clone(),
                athena_workgroup: stack.and_then(|stack| stack.athena_workgroup.clone()),
                athena_output: None,
                script_folder,
            },
            default_cleanup_engine: stack.and_then(|stack| stack.vacuum_engine),
            waiting,
        }
    }
}
