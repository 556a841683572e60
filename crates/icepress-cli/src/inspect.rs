//! `inspect`, as text or as a page.

use std::cell::RefCell;
use std::path::Path;

use icepress::inspection::Inspection;
use icepress::maintenance::{LoadedTable, count_of, format_time};
use icepress::{Catalog, Error, ErrorKind, Options, Result, format_size};
use serde_json::json;

use crate::args::Tables;
use crate::output::{Answer, Row, columns};
use crate::session::Session;
use crate::{page, watch};

const BAR_WIDTH: u64 = 30;

/// A table of text, which the terminal and the page both show.
pub struct Sheet {
    pub title: &'static str,
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
    /// For each row, a figure to chart. There may be none.
    pub bars: Vec<u64>,
}

pub async fn run(
    session: &Session<'_>,
    tables: &Tables,
    options: &Options,
    html: Option<&Path>,
) -> Result<Answer> {
    let (policy, inspections, one_at_a_time) = (
        session.policy().await?,
        RefCell::new(Vec::new()),
        tokio::sync::Mutex::new(()),
    );
    let describe = async |catalog: &dyn Catalog, loaded: &LoadedTable| {
        // Planning a large table takes much memory.
        let _turn = one_at_a_time.lock().await;
        let inspection = session
            .lake
            .inspect(catalog, loaded, &policy.behind(options, &loaded.key.table))
            .await?;
        let row = Row {
            json: json!(inspection),
            lines: if html.is_some() {
                Vec::new()
            } else {
                lines(&inspection)
            },
            problem: None,
        };
        inspections.borrow_mut().push(inspection);
        Ok(row)
    };
    let rows = watch::survey(session, tables, describe).await?;
    let Some(path) = html else {
        return Ok(Answer::of_rows(rows));
    };
    let (mut inspections, problems) = (
        inspections.into_inner(),
        Vec::from_iter(rows.iter().filter_map(|row| row.problem.as_deref())),
    );
    inspections.sort_by_cached_key(|inspection| inspection.table.to_string());
    let page = page::render(
        &inspections,
        &problems,
        &format_time(session.context.ambient().now_ms()),
    );
    std::fs::write(path, page).map_err(|error| {
        Error::new(
            ErrorKind::Other,
            format!("cannot write {}: {error}", path.display()),
        )
    })?;
    Ok(Answer::of_rows(rows).with_lines(vec![format!("Wrote {}.", path.display())]))
}

/// The figures that come first, each with its name.
pub fn facts(inspection: &Inspection) -> [(&'static str, String); 5] {
    let Inspection {
        deletes,
        snapshots,
        next_run,
        ..
    } = inspection;
    let since = snapshots
        .oldest_ms
        .map(|oldest_ms| format!(" since {}", format_time(oldest_ms)))
        .unwrap_or_default();
    let kinds = format!(
        "{} position, {} equality, {}",
        deletes.position_files,
        deletes.equality_files,
        count_of(deletes.vectors, "vector")
    );
    [
        (
            "Data",
            format!(
                "{}, {}, {}",
                count_of(inspection.files, "file"),
                format_size(inspection.bytes),
                count_of(inspection.rows, "row")
            ),
        ),
        (
            "Deletes",
            format!(
                "{kinds}; {}, {}",
                count_of(deletes.rows, "row"),
                format_size(deletes.bytes)
            ),
        ),
        (
            "Snapshots",
            format!(
                "{}{since}; {} can expire",
                snapshots.count, snapshots.expirable
            ),
        ),
        (
            "Reclaimable",
            format!(
                "{}, not counting orphans",
                format_size(inspection.reclaimable_bytes)
            ),
        ),
        (
            "Next run",
            format!(
                "{} About ${:.4} on the stack.",
                next_run.message, next_run.estimated_cost_usd
            ),
        ),
    ]
}

pub fn sheets(inspection: &Inspection) -> [Sheet; 3] {
    let (sizes, partitions) = (
        inspection.file_sizes.iter(),
        inspection.worst_partitions.iter(),
    );
    let mut settings = Vec::from_iter(&inspection.settings);
    settings.sort_by_key(|setting| setting.source == "default");
    [
        Sheet {
            title: "File sizes",
            headings: &["size", "files", "bytes"],
            rows: sizes
                .clone()
                .map(|class| {
                    vec![
                        class.label.clone(),
                        class.files.to_string(),
                        format_size(class.bytes),
                    ]
                })
                .collect(),
            bars: sizes.map(|class| class.files).collect(),
        },
        Sheet {
            title: "Worst partitions",
            headings: &["partition", "files", "small", "delete files", "bytes"],
            bars: partitions
                .clone()
                .map(|load| load.small_files + load.delete_files)
                .collect(),
            rows: partitions
                .map(|load| {
                    let counts = [load.files, load.small_files, load.delete_files]
                        .map(|count| count.to_string());
                    [load.partition.clone()]
                        .into_iter()
                        .chain(counts)
                        .chain([format_size(load.bytes)])
                        .collect()
                })
                .collect(),
        },
        Sheet {
            title: "Settings",
            headings: &["name", "value", "from"],
            rows: settings
                .iter()
                .map(|setting| {
                    vec![
                        setting.name.to_owned(),
                        setting.value.clone(),
                        setting.source.to_owned(),
                    ]
                })
                .collect(),
            bars: Vec::new(),
        },
    ]
}

fn lines(inspection: &Inspection) -> Vec<String> {
    let mut lines = vec![inspection.table.to_string()];
    lines.extend(facts(inspection).map(|(name, fact)| format!("  {name:<13}{fact}")));
    for Sheet {
        title,
        headings,
        mut rows,
        bars,
    } in sheets(inspection)
    {
        let longest = bars.iter().copied().max().unwrap_or(0).max(1);
        rows.iter_mut().zip(bars).for_each(|(row, bar)| {
            row.push("█".repeat((bar * BAR_WIDTH).div_ceil(longest) as usize))
        });
        lines.extend([String::new(), format!("  {title}")]);
        lines.extend(
            columns(headings, rows)
                .iter()
                .map(|line| format!("    {line}")),
        );
    }
    lines.push(String::new());
    lines
}
