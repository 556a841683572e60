//! `maintain`: everything that is due on a table, in order.

use icepress::{Catalog, Cleanup, Context, Draft, Options, Report, Status, TableName, Vacuumed};
use serde::Serialize;

/// From the least to the most in need of attention.
const SEVERITY: [Status; 6] =
    [Status::NothingToDo, Status::DryRun, Status::Done, Status::Conflict, Status::Failed, Status::Unknown];

#[derive(Serialize)]
pub struct Maintained {
    pub table: String,
    pub status: Status,
    pub message: String,
    pub compaction: Report,
    #[serde(flatten)]
    pub vacuum: Vacuumed,
}

pub async fn maintain(
    context: &Context,
    catalog: &dyn Catalog,
    table: &TableName,
    options: &Options,
    state: &str,
    is_dry_run: bool,
) -> Maintained {
    let run_id = context.ambient().uuid().to_string();
    let compaction = match is_dry_run {
        true => Draft::new(context, catalog, table, options, &run_id).await.map(|draft| draft.report()),
        false => icepress::compact(context, catalog, table, options).await,
    };
    let compaction = compaction.unwrap_or_else(|error| Report::of_error(&table.to_string(), error));
    let mut vacuum = Vacuumed::default();
    // Nothing is deleted from a table on which something has just gone wrong.
    if !matches!(compaction.status, Status::Failed | Status::Unknown) {
        vacuum = Cleanup::new(context, catalog, table, options, state, &run_id)
            .with_dry_run(is_dry_run)
            .whatever_is_due(vacuum)
            .await;
    }
    let messages: Vec<&str> = [&compaction.message]
        .into_iter()
        .chain(vacuum.reports().map(|report| &report.message))
        .map(String::as_str)
        .collect();
    let status = worst([compaction.status].into_iter().chain(vacuum.reports().map(|report| report.status)));
    Maintained { table: table.to_string(), status, message: messages.join(" "), compaction, vacuum }
}

pub fn worst(statuses: impl Iterator<Item = Status>) -> Status {
    let statuses = statuses.map(|status| if status == Status::Committed { Status::Done } else { status });
    statuses.max_by_key(|status| SEVERITY.iter().position(|known| known == status)).unwrap_or_default()
}
