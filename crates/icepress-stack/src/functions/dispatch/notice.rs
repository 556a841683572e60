//! What dispatch has been told, and has not yet acted on.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use icepress::{Result, Store, TableName};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::functions::Stack;

const FOLDER: &str = "dispatch/notices";
/// What one pass takes on.
const MAX_FILES: usize = 1000;

/// A schedule's input, or a batch from the queue.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Event(Source);

#[derive(Deserialize)]
#[serde(untagged)]
enum Source {
    Schedule {
        action: Action,
    },
    Queue {
        #[serde(rename = "Records")]
        records: Vec<Message>,
    },
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Sweep,
    Tick,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    message_id: String,
    body: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notice {
    /// Whether every table is to be looked at.
    pub sweep: bool,
    /// The tables that have had commits.
    pub tables: BTreeSet<String>,
}

impl Event {
    pub(super) fn is_from_queue(&self) -> bool {
        matches!(self.0, Source::Queue { .. })
    }
}

/// Gives the ids of the messages that make no sense.
pub(super) async fn store(stack: &Stack, Event(source): &Event) -> Result<Vec<String>> {
    let (mut notice, mut unreadable, selection) = (Notice::default(), Vec::new(), stack.tables()?);
    match source {
        Source::Schedule { action } => notice.sweep = *action == Action::Sweep,
        Source::Queue { records } => {
            for message in records {
                match table_in(&message.body) {
                    Some(table) => notice
                        .tables
                        .extend(selection.includes(&table).then(|| table.to_string())),
                    None => unreadable.push(message.message_id.clone()),
                }
            }
        }
    }
    if notice.sweep || !notice.tables.is_empty() {
        stack
            .lake
            .write(
                &format!("{FOLDER}/{}.json", stack.context.ambient().uuid()),
                &notice,
            )
            .await?;
    }
    Ok(unreadable)
}

/// The stored notices as one, and their locations.
pub(super) async fn gather(stack: &Stack) -> Result<(Notice, Vec<String>)> {
    let page = stack
        .store
        .list(&stack.lake.path(FOLDER), None)
        .try_next()
        .await?
        .unwrap_or_default();
    let names: Vec<String> = page
        .iter()
        .take(MAX_FILES)
        .map(|file| format!("{FOLDER}/{}", file.name))
        .collect();
    let reads: Vec<_> = names
        .iter()
        .map(|name| stack.lake.read::<Notice>(name))
        .collect();
    let (mut reads, mut all) = (stream::iter(reads).buffer_unordered(16), Notice::default());
    while let Some(notice) = reads.try_next().await? {
        let notice = notice.unwrap_or_default();
        all.sweep |= notice.sweep;
        all.tables.extend(notice.tables);
    }
    Ok((
        all,
        names.iter().map(|name| stack.lake.path(name)).collect(),
    ))
}

/// Reads Glue's event, or a writer's commit notice. Glue stores names in lower case.
fn table_in(body: &str) -> Option<TableName> {
    let body: Json = serde_json::from_str(body).ok()?;
    let name = match body["table"].as_str() {
        Some(name) => Some(name.to_owned()).filter(|_| body["version"] == 1)?,
        None => format!(
            "{}.{}",
            body["detail"]["databaseName"].as_str()?,
            body["detail"]["tableName"].as_str()?
        ),
    };
    name.to_lowercase().parse().ok()
}
