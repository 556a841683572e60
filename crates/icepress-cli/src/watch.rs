//! The commands for watching over tables: `status`, `history`, `doctor`, `pause` and `resume`.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use icepress::maintenance::{
    Assessment, Finding, Level, LoadedTable, Pause, RunRecord, TableKey, TableRunState, Trigger,
    count_of, format_age, format_time,
};
use icepress::{Catalog, Error, Options, Result, Status, TableName, format_size};
use serde_json::json;
use tokio::sync::Mutex;

use crate::args::Tables;
use crate::output::{Answer, Row, columns, word};
use crate::policy::match_patterns;
use crate::session::Session;

const CONCURRENT_TABLES: usize = 16;
/// The state of a table that is neither paused nor suspended.
const ACTIVE: &str = "active";
/// What `status` shows for a table that is due, but in a blackout.
const DUE_AFTER_BLACKOUT: &str = "after_blackout";

const STATUS_HEADINGS: [&str; 6] = [
    "table",
    "state",
    "due",
    "last run",
    "result",
    "failures in a row",
];
const HISTORY_HEADINGS: [&str; 9] = [
    "started",
    "status",
    "took",
    "arrived",
    "compacted",
    "written",
    "deleted",
    "cost",
    "failure",
];

/// Has `describe` make a row of each table. One table's error does not stop the others.
pub async fn survey(
    session: &Session<'_>,
    tables: &Tables,
    describe: impl AsyncFn(&dyn Catalog, &LoadedTable) -> Result<Row>,
) -> Result<Vec<Row>> {
    let catalog = session.catalog().await?;
    let names = session.tables(catalog.as_ref(), tables).await?;

    let row_of = async |name: TableName| {
        let row = match session.state.load_table(catalog.as_ref(), &name).await {
            Ok(loaded) => describe(catalog.as_ref(), &loaded).await,
            Err(error) => Err(error),
        };
        row.unwrap_or_else(|error| Row::of_error(&name, &error))
    };
    let rows = stream::iter(names).map(row_of).buffered(CONCURRENT_TABLES);
    Ok(rows.collect().await)
}

/// Shows whether each table is paused, why a sweep would find it due, and how its last run went.
pub async fn status(session: &Session<'_>, tables: &Tables) -> Result<Answer> {
    let pauses = session.state.pauses().await?;
    let policy = session.policy().await?;
    let now_ms = session.context.ambient().now_ms();

    let describe = async |_: &dyn Catalog, loaded: &LoadedTable| {
        let key = &loaded.key;
        let run_state = session.state.run_state(key).await?;
        check_exists(loaded)?;

        let options = policy.apply_under(&Options::default(), &key.table);
        let assessment = loaded.assess(&options, &run_state, Trigger::Sweep, now_ms);
        Ok(status_row(
            &key.table,
            pauses.on(key),
            &assessment,
            &run_state,
        ))
    };
    let mut rows = survey(session, tables, describe).await?;

    // The cells of all rows are lined up together. The row of an error has none.
    let mut cells = Vec::new();
    for row in &mut rows {
        if !row.lines.is_empty() {
            cells.push(std::mem::take(&mut row.lines));
        }
    }
    Ok(Answer::of_rows(rows).with_lines(columns(&STATUS_HEADINGS, cells)))
}

/// Makes one table's row of `status`. In place of lines, it has a cell for each heading.
fn status_row(
    table: &TableName,
    pause: Option<&Pause>,
    assessment: &Assessment,
    run_state: &TableRunState,
) -> Row {
    let state = match pause {
        Some(pause) => word(&pause.status),
        None => ACTIVE.to_owned(),
    };
    let due = match assessment {
        Assessment::Due(due) => Some(due.reason.to_string()),
        Assessment::PostponedUntil(_) => Some(DUE_AFTER_BLACKOUT.to_owned()),
        Assessment::DueAt(_) | Assessment::NotDue => None,
    };
    let last_run = run_state.last_run.as_ref();

    let json = json!({
        "table": table,
        "state": state,
        "due": due,
        "failures_in_a_row": run_state.failures_in_a_row,
        "last_run": last_run,
    });
    let cells = vec![
        table.to_string(),
        state,
        due.unwrap_or_default(),
        last_run
            .map(|run| format_time(run.started_ms))
            .unwrap_or_default(),
        last_run.map(|run| word(&run.status)).unwrap_or_default(),
        run_state.failures_in_a_row.to_string(),
    ];
    Row {
        json,
        lines: cells,
        problem: None,
    }
}

/// Shows the latest `limit` runs of each table.
pub async fn history(session: &Session<'_>, tables: &Tables, limit: usize) -> Result<Answer> {
    let describe = async |_: &dyn Catalog, loaded: &LoadedTable| {
        let runs = session.state.history(&loaded.key, limit).await?;
        // A table that has been dropped still has its history.
        if runs.is_empty() {
            check_exists(loaded)?;
        }
        Ok(history_row(&loaded.key.table, &runs))
    };
    Ok(Answer::of_rows(survey(session, tables, describe).await?))
}

fn history_row(table: &TableName, runs: &[RunRecord]) -> Row {
    let mut lines = vec![format!("{table}: {}", count_of(runs.len() as u64, "run"))];
    let cells = runs.iter().map(history_cells).collect();
    for line in columns(&HISTORY_HEADINGS, cells) {
        lines.push(format!("  {line}"));
    }
    Row {
        json: json!({"table": table, "runs": runs}),
        lines,
        problem: None,
    }
}

fn history_cells(run: &RunRecord) -> Vec<String> {
    let whole_seconds = run.duration_ms.max(0) as u64 / 1000;
    let files_and_size = |files: u64, bytes: u64| format!("{files} ({})", format_size(bytes));
    let failure = run.failure.as_ref().map(ToString::to_string);
    vec![
        format_time(run.started_ms),
        word(&run.status),
        format_age(Duration::from_secs(whole_seconds)),
        format_size(run.bytes_arrived),
        files_and_size(run.files_compacted, run.bytes_compacted),
        format_size(run.bytes_written),
        files_and_size(run.files_deleted, run.bytes_deleted),
        format!("${:.4}", run.estimated_cost_usd),
        failure.unwrap_or_default(),
    ]
}

/// Checks each table for problems, and warns of patterns that match no table.
pub async fn doctor(session: &Session<'_>, tables: &Tables) -> Result<Answer> {
    let policy = session.policy().await?;
    // Planning a large table takes much memory.
    let one_at_a_time = Mutex::new(());

    let describe = async |catalog: &dyn Catalog, loaded: &LoadedTable| {
        let _turn = one_at_a_time.lock().await;
        let table = &loaded.key.table;
        let options = policy.apply_under(&Options::default(), table);

        let mut findings = session.state.check_up(catalog, loaded, &options).await;
        findings.extend(session.backend.check_up(loaded).await?);
        Ok(doctor_row(table, &findings))
    };
    let rows = survey(session, tables, describe).await?;

    let mut patterns = Vec::new();
    if let Some(stack_tables) = session.backend.stack_tables() {
        patterns.extend_from_slice(&stack_tables.included);
    }
    patterns.extend(policy.patterns().cloned());
    for pattern in &tables.patterns {
        // A table that is named outright and does not exist has a row that says so.
        if pattern.exact().is_none() {
            patterns.push(pattern.clone());
        }
    }

    let mut warnings = Vec::new();
    if !patterns.is_empty() {
        warnings = match_patterns(session, &patterns).await.warnings;
    }
    Ok(Answer::of_rows(rows).with_warnings(warnings))
}

fn doctor_row(table: &TableName, findings: &[Finding]) -> Row {
    let mut lines = vec![table.to_string()];
    let mut problems = 0;
    for finding in findings {
        let level = word(&finding.level);
        lines.push(format!(
            "  {level:<9}{:<13}{}",
            finding.check, finding.message
        ));
        if finding.level == Level::Problem {
            problems += 1;
        }
    }

    let problem = if problems > 0 {
        Some(format!("{table} has {}", count_of(problems, "problem")))
    } else {
        None
    };
    Row {
        json: json!({"table": table, "findings": findings}),
        lines,
        problem,
    }
}

/// What the commands `pause` and `resume` do to a table.
#[derive(Clone, Copy)]
pub enum PauseChange {
    Pause,
    Resume,
}

/// A table that is to be paused or resumed. Its metadata is not kept, since there may be many.
struct PauseTarget {
    key: TableKey,
    /// The catalog's error, if it has no such table.
    not_found: Option<Error>,
}

/// Pauses or resumes tables.
pub async fn change_pause(
    session: &Session<'_>,
    tables: &Tables,
    change: PauseChange,
    is_dry_run: bool,
) -> Result<Answer> {
    let targets = pause_targets(session, tables).await?;
    let pauses = session.state.pauses().await?;

    let mut keys = Vec::new();
    let mut rows = Vec::new();
    for PauseTarget { key, not_found } in targets {
        let table = &key.table;
        let was_paused = pauses.on(&key).is_some();
        // The pause of a table that has been dropped can still be changed.
        if !was_paused && let Some(error) = not_found {
            rows.push(Row::of_error(table, &error));
            continue;
        }

        let effect = match change {
            PauseChange::Pause if is_dry_run => "would be paused",
            PauseChange::Pause => {
                "is paused. A run that is under way stops before its next commit or batch of \
                 deletes"
            }
            PauseChange::Resume if !was_paused => "is not paused or suspended",
            PauseChange::Resume if is_dry_run => "would be resumed",
            PauseChange::Resume => "is resumed",
        };
        let state = match change {
            PauseChange::Pause => word(&Status::Paused),
            PauseChange::Resume => ACTIVE.to_owned(),
        };
        rows.push(Row {
            json: json!({"table": table, "state": state}),
            lines: vec![format!("{table} {effect}.")],
            problem: None,
        });
        keys.push(key);
    }

    if !is_dry_run {
        match change {
            PauseChange::Pause => session.state.pause(&keys, Status::Paused).await?,
            PauseChange::Resume => session.state.resume(&keys).await?,
        }
    }

    // A command that paused nothing must not look as if it had.
    let answer = if rows.is_empty() {
        Answer::of_nothing_matched()
    } else {
        Answer::of_rows(rows)
    };
    Ok(answer.dry_run_if(is_dry_run))
}

async fn pause_targets(session: &Session<'_>, tables: &Tables) -> Result<Vec<PauseTarget>> {
    let catalog = session.catalog().await?;
    let names = session.tables(catalog.as_ref(), tables).await?;

    let target_of = async |name: &TableName| -> Result<PauseTarget> {
        let loaded = session.state.load_table(catalog.as_ref(), name).await?;
        Ok(PauseTarget {
            not_found: check_exists(&loaded).err(),
            key: loaded.key,
        })
    };
    stream::iter(&names)
        .map(target_of)
        .buffered(CONCURRENT_TABLES)
        .try_collect()
        .await
}

/// Fails if the catalog has no such table. A table that exists and cannot be read passes.
fn check_exists(loaded: &LoadedTable) -> Result<()> {
    if loaded.is_gone
        && let Some(error) = loaded.error()
    {
        return Err(error.clone());
    }
    Ok(())
}
