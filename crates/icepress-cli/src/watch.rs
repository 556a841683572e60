//! The commands for watching over tables: `status`, `history`, `doctor`, `pause` and `resume`.

use futures::{StreamExt, TryStreamExt, stream};
use icepress::maintenance::{
    Assessment, Level, LoadedTable, RunRecord, Trigger, count_of, format_age, format_time,
};
use icepress::{Catalog, Options, Result, Status, TableName, format_size};
use serde_json::json;

use crate::args::Tables;
use crate::output::{Answer, Row, columns, word};
use crate::policy::match_patterns;
use crate::session::Session;

const CONCURRENT_TABLES: usize = 16;

/// Has `describe` make a row of each table. One table's error does not stop the others.
pub async fn survey(
    session: &Session<'_>,
    tables: &Tables,
    describe: impl AsyncFn(&dyn Catalog, &LoadedTable) -> Result<Row>,
) -> Result<Vec<Row>> {
    let catalog = session.catalog().await?;
    let row = async |table: TableName| {
        let described = async {
            describe(
                catalog.as_ref(),
                &session.lake.load_table(catalog.as_ref(), &table).await?,
            )
            .await
        };
        described
            .await
            .unwrap_or_else(|error| Row::of_error(&table, &error))
    };
    Ok(
        stream::iter(session.tables(catalog.as_ref(), tables).await?)
            .map(row)
            .buffered(CONCURRENT_TABLES)
            .collect()
            .await,
    )
}

pub async fn status(session: &Session<'_>, tables: &Tables) -> Result<Answer> {
    let (holds, policy, now_ms) = (
        session.lake.holds().await?,
        session.policy().await?,
        session.context.ambient().now_ms(),
    );
    let describe = async |_: &dyn Catalog, loaded: &LoadedTable| {
        let (key, standing) = (&loaded.key, session.lake.standing(&loaded.key).await?);
        check_exists(loaded)?;
        let state = holds
            .on(key)
            .map_or("active".to_owned(), |hold| word(&hold.status));
        let due = match loaded.assess(
            &policy.behind(&Options::default(), &key.table),
            &standing,
            Trigger::Sweep,
            now_ms,
        ) {
            Assessment::Due(due) => Some(due.reason),
            Assessment::HeldUntil(_) => Some("after_blackout".to_owned()),
            _ => None,
        };
        let (last, failures) = (&standing.last_run, standing.failures_in_a_row);
        let (when, how) = last
            .as_ref()
            .map(|run| (format_time(run.started_ms), word(&run.status)))
            .unwrap_or_default();
        let cells = [
            key.table.to_string(),
            state.clone(),
            due.clone().unwrap_or_default(),
            when,
            how,
            failures.to_string(),
        ];
        let json = json!({"table": key.table, "state": state, "due": due, "failures_in_a_row": failures, "last_run": last});
        Ok(Row {
            json,
            lines: cells.into(),
            problem: None,
        })
    };
    let mut rows = survey(session, tables, describe).await?;
    let cells: Vec<_> = rows
        .iter_mut()
        .map(|row| std::mem::take(&mut row.lines))
        .filter(|cells| !cells.is_empty())
        .collect();
    Ok(Answer::of_rows(rows).with_lines(columns(
        &[
            "table",
            "state",
            "due",
            "last run",
            "result",
            "failures in a row",
        ],
        cells,
    )))
}

pub async fn history(session: &Session<'_>, tables: &Tables, limit: usize) -> Result<Answer> {
    let describe = async |_: &dyn Catalog, loaded: &LoadedTable| {
        let (table, runs) = (
            &loaded.key.table,
            session.lake.history(&loaded.key, limit).await?,
        );
        if runs.is_empty() {
            check_exists(loaded)?;
        }
        let cells = |run: &RunRecord| {
            vec![
                format_time(run.started_ms),
                word(&run.status),
                format_age(std::time::Duration::from_secs(
                    run.duration_ms.max(0) as u64 / 1000,
                )),
                format!(
                    "{} ({})",
                    run.files_compacted,
                    format_size(run.bytes_compacted)
                ),
                format!("{} ({})", run.files_deleted, format_size(run.bytes_deleted)),
                format!("${:.4}", run.estimated_cost_usd),
                run.failure
                    .as_ref()
                    .map(ToString::to_string)
                    .unwrap_or_default(),
            ]
        };
        let headings = [
            "started",
            "status",
            "took",
            "compacted",
            "deleted",
            "cost",
            "failure",
        ];
        let mut lines = vec![format!("{table}: {}", count_of(runs.len() as u64, "run"))];
        lines.extend(
            columns(&headings, runs.iter().map(cells).collect())
                .iter()
                .map(|line| format!("  {line}")),
        );
        Ok(Row {
            json: json!({"table": table, "runs": runs}),
            lines,
            problem: None,
        })
    };
    Ok(Answer::of_rows(survey(session, tables, describe).await?))
}

pub async fn doctor(session: &Session<'_>, tables: &Tables) -> Result<Answer> {
    let (policy, glue, one_at_a_time) = (
        session.policy().await?,
        session.glue().await?,
        tokio::sync::Mutex::new(()),
    );
    let describe = async |catalog: &dyn Catalog, loaded: &LoadedTable| {
        // Planning a large table takes much memory.
        let (table, _turn) = (&loaded.key.table, one_at_a_time.lock().await);
        let mut findings = session
            .lake
            .check_up(catalog, loaded, &policy.behind(&Options::default(), table))
            .await;
        findings.extend(
            icepress_stack::doctor::check(
                &session.engines.store,
                glue.as_ref(),
                session.stack.as_ref(),
                loaded,
            )
            .await,
        );
        let lines = findings.iter().map(|finding| {
            format!(
                "  {:<9}{:<13}{}",
                word(&finding.level),
                finding.check,
                finding.message
            )
        });
        let problems = findings
            .iter()
            .filter(|finding| finding.level == Level::Problem)
            .count() as u64;
        Ok(Row {
            json: json!({"table": table, "findings": findings}),
            lines: [table.to_string()].into_iter().chain(lines).collect(),
            problem: (problems > 0)
                .then(|| format!("{table} has {}", count_of(problems, "problem"))),
        })
    };
    let rows = survey(session, tables, describe).await?;
    let stacks_patterns = session
        .stack
        .iter()
        .flat_map(|stack| &stack.tables.included);
    // A table that is named outright and does not exist has a row that says so.
    let wildcards = tables
        .patterns
        .iter()
        .filter(|pattern| pattern.exact().is_none());
    let patterns: Vec<_> = stacks_patterns
        .chain(policy.patterns())
        .chain(wildcards)
        .cloned()
        .collect();
    let warnings = if patterns.is_empty() {
        Vec::new()
    } else {
        match_patterns(session, &patterns).await.1
    };
    Ok(Answer::of_rows(rows).with_warnings(warnings))
}

pub async fn hold(
    session: &Session<'_>,
    tables: &Tables,
    pauses: bool,
    is_dry_run: bool,
) -> Result<Answer> {
    let (lake, catalog) = (&session.lake, session.catalog().await?);
    let names = session.tables(catalog.as_ref(), tables).await?;
    let load_table = async |name: &TableName| {
        lake.load_table(catalog.as_ref(), name)
            .await
            .map(|loaded| (check_exists(&loaded), loaded.key))
    };
    let sighted: Vec<_> = stream::iter(&names)
        .map(load_table)
        .buffered(CONCURRENT_TABLES)
        .try_collect()
        .await?;
    let (holds, mut keys, mut rows) = (lake.holds().await?, Vec::new(), Vec::new());
    for (exists, key) in sighted {
        let (before, table) = (holds.on(&key), &key.table);
        if let (Err(error), None) = (exists, before) {
            rows.push(Row::of_error(table, &error));
            continue;
        }
        let change = match (pauses, before, is_dry_run) {
            (false, None, _) => "is not paused or suspended",
            (true, _, true) => "would be paused",
            (true, _, false) => {
                "is paused. A run that is under way stops before its next commit or batch of deletes"
            }
            (false, _, true) => "would be resumed",
            (false, _, false) => "is resumed",
        };
        let state = if pauses {
            word(&Status::Paused)
        } else {
            "active".to_owned()
        };
        rows.push(Row {
            json: json!({"table": table, "state": state}),
            lines: vec![format!("{table} {change}.")],
            problem: None,
        });
        keys.push(key);
    }
    match (is_dry_run, pauses) {
        (true, _) => {}
        (_, true) => lake.hold(&keys, Status::Paused).await?,
        (_, false) => lake.resume(&keys).await?,
    }
    // A stop button that stopped nothing must not look as if it had.
    let answer = if rows.is_empty() {
        Answer::of_nothing_matched()
    } else {
        Answer::of_rows(rows)
    };
    Ok(answer.dry_run_if(is_dry_run))
}

fn check_exists(loaded: &LoadedTable) -> Result<()> {
    loaded
        .error()
        .filter(|_| loaded.is_gone)
        .map_or(Ok(()), |error| Err(error.clone()))
}
