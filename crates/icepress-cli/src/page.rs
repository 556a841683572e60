//! The page that `inspect --html` writes. It has no script, and loads nothing.

use icepress::format_size;
use icepress::inspection::Inspection;

use crate::inspect::{Sheet, facts, sheets};

const HEAD: &str = include_str!("page_head.html");

pub fn render(inspections: &[Inspection], problems: &[&str], time: &str) -> String {
    let mut page = format!(
        "{HEAD}<h1>Iceberg tables</h1>\n<p class=\"quiet\">Inspected by icepress on {}</p>\n",
        text(time)
    );
    page.extend(
        problems
            .iter()
            .map(|problem| format!("<p class=\"problem\">{}</p>\n", text(problem))),
    );
    if inspections.len() > 1 {
        let row = |table: &Inspection| {
            vec![
                table.table.to_string(),
                table.files.to_string(),
                format_size(table.bytes),
                format_size(table.reclaimable_bytes),
            ]
        };
        let (rows, bars) = inspections
            .iter()
            .map(|table| (row(table), table.files))
            .unzip();
        let overview = Sheet {
            title: "Files by table",
            headings: &["table", "files", "bytes", "reclaimable"],
            rows,
            bars,
        };
        page += &format!("<section>{}</section>\n", sheet(&overview));
    }
    for inspection in inspections {
        let facts = facts(inspection)
            .map(|(name, fact)| format!("<dt>{name}</dt><dd>{}</dd>", text(&fact)))
            .concat();
        let sheets = sheets(inspection).each_ref().map(sheet).concat();
        page += &format!(
            "<section>\n<h2>{}</h2>\n<dl>{facts}</dl>\n{sheets}</section>\n",
            text(&inspection.table.to_string())
        );
    }
    page + "</body>\n</html>\n"
}

fn sheet(
    Sheet {
        title,
        headings,
        rows,
        bars,
    }: &Sheet,
) -> String {
    let longest = bars.iter().copied().max().unwrap_or(0).max(1);
    let chart = |bar: &u64| {
        let width = 100.0 * *bar as f64 / longest as f64;
        format!(
            "<td class=\"bar\"><svg role=\"img\" aria-label=\"{bar}\"><rect width=\"{width:.1}%\" height=\"100%\"/></svg></td>"
        )
    };
    let row = |(at, cells): (usize, &Vec<String>)| {
        let cells: String = cells
            .iter()
            .map(|cell| format!("<td>{}</td>", text(cell)))
            .collect();
        format!(
            "<tr>{cells}{}</tr>\n",
            bars.get(at).map(chart).unwrap_or_default()
        )
    };
    let headings: String = headings
        .iter()
        .map(|heading| format!("<th>{heading}</th>"))
        .collect();
    let table = format!(
        "<table>\n<tr>{headings}</tr>\n{}</table>\n",
        rows.iter().enumerate().map(row).collect::<String>()
    );
    match bars.is_empty() {
        true => format!("<details><summary>{title}</summary>\n{table}</details>\n"),
        false => format!("<h3>{title}</h3>\n{table}"),
    }
}

/// Everything that came from a table passes through here.
fn text(raw: &str) -> String {
    let escape = |letter: char| match letter {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(letter)),
        _ => letter.to_string(),
    };
    crate::output::printable(raw).chars().map(escape).collect()
}
