//! The `inspect` command, which shows tables as text or as a web page.
//!
//! [`content`] says what is shown of a table. [`text`] lays that out for the terminal, and
//! [`crate::page`] lays it out as HTML.

pub mod content;
mod text;

use std::cell::RefCell;
use std::path::Path;

use icepress::inspection::Inspection;
use icepress::maintenance::{LoadedTable, format_time};
use icepress::{Catalog, Error, ErrorKind, Options, Result};
use serde_json::json;

use crate::args::Tables;
use crate::output::{Answer, Row};
use crate::session::Session;
use crate::{page, watch};

/// Inspects the tables. If `html` names a file, a page is written there in place of the text.
pub async fn run(
    session: &Session<'_>,
    tables: &Tables,
    options: &Options,
    html: Option<&Path>,
) -> Result<Answer> {
    let policy = session.policy().await?;
    let inspections = RefCell::new(Vec::new());
    let one_at_a_time = tokio::sync::Mutex::new(());

    let inspect_table = async |catalog: &dyn Catalog, loaded: &LoadedTable| {
        // Planning a large table takes much memory.
        let _turn = one_at_a_time.lock().await;
        let options = policy.apply_under(options, &loaded.key.table);
        let inspection = session.state.inspect(catalog, loaded, &options).await?;

        let lines = match html {
            Some(_) => Vec::new(),
            None => text::lines(&inspection),
        };
        let row = Row {
            json: json!(inspection),
            lines,
            problem: None,
        };
        inspections.borrow_mut().push(inspection);
        Ok(row)
    };
    let rows = watch::survey(session, tables, inspect_table).await?;

    let Some(path) = html else {
        return Ok(Answer::of_rows(rows));
    };
    write_page(session, path, inspections.into_inner(), &rows)?;
    Ok(Answer::of_rows(rows).with_lines(vec![format!("Wrote {}.", path.display())]))
}

/// Writes a page of the inspections, in the order of their tables' names, and of the problems that
/// `rows` have.
fn write_page(
    session: &Session<'_>,
    path: &Path,
    mut inspections: Vec<Inspection>,
    rows: &[Row],
) -> Result<()> {
    inspections.sort_by_cached_key(|inspection| inspection.table.to_string());
    let problems: Vec<&str> = rows
        .iter()
        .filter_map(|row| row.problem.as_deref())
        .collect();
    let time = format_time(session.context.ambient().now_ms());

    let page = page::render(&inspections, &problems, &time);
    std::fs::write(path, page).map_err(|error| {
        let message = format!("cannot write {}: {error}", path.display());
        Error::new(ErrorKind::Other, message)
    })
}
