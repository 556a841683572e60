//! The requests that the bindings make. They are private to a release: both sides ship together.

use std::collections::BTreeMap;

use icepress::distributed::{Chunk, ChunkResult, Plan};
use icepress::{Context, Error, ErrorKind, Options, Result, Table};
use icepress_aws::{Connection, Properties};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    op: String,
    catalog: Properties,
    table: String,
    options: BTreeMap<String, String>,
    dry_run: bool,
    state: Option<String>,
    data_files: Option<Vec<String>>,
    delete_files: Option<Vec<String>>,
    chunk: String,
    plan: String,
    results: Vec<String>,
}

/// `watched` gives the progress listener, and the means to cancel.
pub(crate) async fn answer(request: &[u8], watched: Context) -> Result<Json> {
    // The parser's own message could quote a secret.
    let malformed = |error: serde_json::Error| {
        invalid(format!(
            "the request is malformed at column {}",
            error.column()
        ))
    };
    let request: Request = serde_json::from_slice(request).map_err(malformed)?;
    let options = request.options()?;
    let mut connection = Connection::open(request.catalog.clone()).await?;
    connection.context = watched.with_store_of(&connection.context);
    let open = async |name: &str| -> Result<Table> {
        let table = connection.table(name).await?.with_dry_run(request.dry_run);
        Ok(request
            .state
            .iter()
            .fold(table, |table, folder| table.with_state(folder)))
    };
    Ok(match request.op.as_str() {
        "compact" => json!(open(&request.table).await?.compact(&options).await?),
        "expire" => json!(open(&request.table).await?.expire(&options).await),
        "remove_orphans" => json!(open(&request.table).await?.remove_orphans(&options).await),
        "rewrite_manifests" => json!(
            open(&request.table)
                .await?
                .rewrite_manifests(&options)
                .await
        ),
        "inspect" => json!(open(&request.table).await?.inspect(&options).await?),
        "plan" => {
            let table = open(&request.table).await?;
            let plan = match (&request.data_files, request.delete_files.as_deref()) {
                (Some(data_files), delete_files) => {
                    table.plan_files(data_files, delete_files, &options).await?
                }
                (None, Some(_)) => {
                    return Err(invalid("a list of delete files needs a list of data files"));
                }
                (None, None) => table.plan(&options).await?,
            };
            let chunks: Vec<_> = plan
                .chunks()
                .iter()
                .map(|chunk| json!(chunk).to_string())
                .collect();
            json!({"report": plan.report(), "plan": json!(plan).to_string(), "chunks": chunks})
        }
        "rewrite" => {
            let chunk: Chunk = read("chunk", &request.chunk)?;
            let result = match connection.catalog {
                Some(_) => {
                    open(&chunk.table().to_string())
                        .await?
                        .rewrite(&chunk)
                        .await?
                }
                None => chunk.rewrite(&connection.context).await?,
            };
            json!({"result": json!(result).to_string(), "files": result.files()})
        }
        "commit" => {
            let plan: Plan = read("plan", &request.plan)?;
            let results = request
                .results
                .iter()
                .map(|text| read("result", text))
                .collect::<Result<Vec<ChunkResult>>>()?;
            let name = if request.table.is_empty() {
                plan.table().to_string()
            } else {
                request.table.clone()
            };
            json!(open(&name).await?.commit(&plan, &results).await?)
        }
        other => return Err(invalid(format!("there is no operation `{other}`"))),
    })
}

impl Request {
    fn options(&self) -> Result<Options> {
        let command = match self.op.as_str() {
            "remove_orphans" => "orphans",
            "rewrite_manifests" => "manifests",
            "inspect" => "maintain",
            "compact" => "plan",
            other => other,
        };
        let mut options = Options::default();
        for (name, text) in &self.options {
            options.set(name, text)?;
            if !Options::ALL
                .iter()
                .any(|option| option.name == name.replace('_', "-") && option.is_for(command))
            {
                return Err(invalid(format!(
                    "the option {name} does not apply to {}",
                    self.op
                )));
            }
        }
        Ok(options)
    }
}

fn read<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        invalid(format!(
            "this is not a {what} that this icepress can read: {error}"
        ))
    })
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
