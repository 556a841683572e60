//! The requests that the bindings make. They are private to a release: both sides ship together.

use std::collections::BTreeMap;
use std::fmt::Display;

use icepress::distributed::{Chunk, ChunkResult, Plan};
use icepress::{Context, Error, ErrorKind, Operation, Options, Policy, Properties, Result, Table};
use icepress_aws::Connection;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

/// One call of a binding. Each operation uses only some of the fields.
#[derive(Deserialize)]
struct Request {
    op: Call,
    #[serde(flatten)]
    arguments: Arguments,
}

/// The method of [`Table`] that a request stands for.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Maintain,
    Compact,
    Expire,
    RemoveOrphans,
    RewriteManifests,
    ExpireRows,
    Erase,
    Tag,
    Recompress,
    ComputeStatistics,
    Inspect,
    Plan,
    Rewrite,
    Commit,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    catalog: Properties,
    table: String,
    /// Each option's name and its value, as they would be typed.
    options: BTreeMap<String, String>,
    dry_run: bool,
    /// The state folder.
    state: Option<String>,
    /// The location of a policy file.
    policy: Option<String>,
    data_files: Option<Vec<String>>,
    delete_files: Option<Vec<String>>,
    /// A chunk, a plan and results, each as the JSON text that an earlier reply gave.
    chunk: String,
    plan: String,
    results: Vec<String>,
}

/// Does what a request asks. `watched` gives the progress listener, and the means to cancel.
pub(crate) async fn answer(request: &[u8], watched: Context) -> Result<Json> {
    // The parser's own message could quote a secret.
    let Request { op, arguments } = serde_json::from_slice(request).map_err(|error| {
        let column = error.column();
        invalid(format!("the request is malformed at column {column}"))
    })?;
    let options = arguments.options_of(op)?;

    let mut connection = Connection::open(arguments.catalog.clone()).await?;
    connection.context = watched.with_store_of(&connection.context);
    let table = async || arguments.open(&connection, &arguments.table).await;

    Ok(match op {
        Call::Maintain => json!(table().await?.maintain(&options).await?),
        Call::Compact => json!(table().await?.compact(&options).await?),
        Call::Expire => json!(table().await?.expire(&options).await),
        Call::RemoveOrphans => json!(table().await?.remove_orphans(&options).await),
        Call::RewriteManifests => json!(table().await?.rewrite_manifests(&options).await),
        Call::ExpireRows => json!(table().await?.expire_rows(&options).await),
        Call::Erase => json!(table().await?.erase(&options).await),
        Call::Tag => json!(table().await?.tag(&options).await),
        Call::Recompress => json!(table().await?.recompress(&options).await),
        Call::ComputeStatistics => json!(table().await?.compute_statistics(&options).await),
        Call::Inspect => json!(table().await?.inspect(&options).await?),
        Call::Plan => arguments.plan(&table().await?, &options).await?,
        Call::Rewrite => arguments.rewrite(&connection).await?,
        Call::Commit => arguments.commit(&connection).await?,
    })
}

impl Call {
    /// What the bindings' messages call it.
    fn name(self) -> &'static str {
        match self {
            Self::Maintain => "maintain",
            Self::Compact => "compact",
            Self::Expire => "expire",
            Self::RemoveOrphans => "remove_orphans",
            Self::RewriteManifests => "rewrite_manifests",
            Self::ExpireRows => "expire_rows",
            Self::Erase => "erase",
            Self::Tag => "tag",
            Self::Recompress => "recompress",
            Self::ComputeStatistics => "compute_statistics",
            Self::Inspect => "inspect",
            Self::Plan => "plan",
            Self::Rewrite => "rewrite",
            Self::Commit => "commit",
        }
    }

    /// The operation whose options this call takes, if it takes any.
    fn operation(self) -> Option<Operation> {
        match self {
            Self::Maintain | Self::Inspect => Some(Operation::Maintain),
            // `Operation::Compact` also has the options of other engines.
            Self::Compact | Self::Plan => Some(Operation::Plan),
            Self::Expire => Some(Operation::Expire),
            Self::RemoveOrphans => Some(Operation::Orphans),
            Self::RewriteManifests => Some(Operation::Manifests),
            Self::ExpireRows => Some(Operation::ExpireRows),
            Self::Erase => Some(Operation::Erase),
            Self::Tag => Some(Operation::Tag),
            Self::Recompress => Some(Operation::Recompress),
            Self::ComputeStatistics => Some(Operation::Statistics),
            Self::Rewrite | Self::Commit => None,
        }
    }

    /// Whether this call takes an option, whose name may have hyphens or underscores.
    fn takes_option(self, name: &str) -> bool {
        let Some(operation) = self.operation() else {
            return false;
        };
        let hyphenated = name.replace('_', "-");
        Options::ALL
            .iter()
            .any(|option| option.name == hyphenated && option.applies_to(operation))
    }
}

impl Arguments {
    fn options_of(&self, call: Call) -> Result<Options> {
        let mut options = Options::default();
        for (name, text) in &self.options {
            options.set(name, text)?;
            if !call.takes_option(name) {
                let call = call.name();
                return Err(invalid(format!(
                    "the option {name} does not apply to {call}"
                )));
            }
        }
        Ok(options)
    }

    async fn open(&self, connection: &Connection, name: &str) -> Result<Table> {
        let mut table = connection.table(name).await?.with_dry_run(self.dry_run);
        if let Some(folder) = &self.state {
            table = table.with_state(folder);
        }
        if let Some(location) = &self.policy {
            table = table.with_policy(Policy::read(&connection.context, location).await?);
        }
        Ok(table)
    }

    async fn plan(&self, table: &Table, options: &Options) -> Result<Json> {
        let delete_files = self.delete_files.as_deref();
        let plan = match &self.data_files {
            Some(data_files) => table.plan_files(data_files, delete_files, options).await?,
            None if delete_files.is_some() => {
                return Err(invalid("a list of delete files needs a list of data files"));
            }
            None => table.plan(options).await?,
        };

        let chunks: Vec<_> = plan
            .chunks()
            .iter()
            .map(|chunk| json!(chunk).to_string())
            .collect();
        Ok(json!({"report": plan.report(), "plan": json!(plan).to_string(), "chunks": chunks}))
    }

    /// With a catalog, the chunk is first checked against its table.
    async fn rewrite(&self, connection: &Connection) -> Result<Json> {
        let chunk: Chunk = read("chunk", &self.chunk)?;
        let result = if connection.catalog.is_some() {
            let table = self.open(connection, &chunk.table().to_string()).await?;
            table.rewrite(&chunk).await?
        } else {
            chunk.rewrite(&connection.context).await?
        };
        Ok(json!({"result": json!(result).to_string(), "files": result.files()}))
    }

    async fn commit(&self, connection: &Connection) -> Result<Json> {
        let plan: Plan = read("plan", &self.plan)?;
        let mut results: Vec<ChunkResult> = Vec::new();
        for text in &self.results {
            results.push(read("result", text)?);
        }

        let name = if self.table.is_empty() {
            plan.table().to_string()
        } else {
            self.table.clone()
        };
        let table = self.open(connection, &name).await?;
        Ok(json!(table.commit(&plan, &results).await?))
    }
}

fn read<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        invalid(format!(
            "this is not a {what} that this icepress can read: {error}"
        ))
    })
}

fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
