//! The page that `inspect --html` writes. The page has no script, and loads nothing.
//!
//! All text that came from a table passes through [`escape`].

use icepress::format_size;
use icepress::inspection::Inspection;

use crate::inspect::content::{Fact, Sheet, facts, sheets};
use crate::output::printable;

/// The page up to the opening of its body, with the styles.
const HEAD: &str = include_str!("page_head.html");

/// Makes the whole page. `problems` says why other tables could not be inspected.
pub fn render(inspections: &[Inspection], problems: &[&str], time: &str) -> String {
    let time = escape(time);
    let mut page = HEAD.to_owned();
    page += "<h1>Iceberg tables</h1>\n";
    page += &format!("<p class=\"quiet\">Inspected by icepress on {time}</p>\n");
    for problem in problems {
        page += &format!("<p class=\"problem\">{}</p>\n", escape(problem));
    }

    if inspections.len() > 1 {
        let overview = render_sheet(&overview(inspections));
        page += &format!("<section>{overview}</section>\n");
    }
    for inspection in inspections {
        page += &render_inspection(inspection);
    }
    page + "</body>\n</html>\n"
}

/// A sheet with a row for each table.
fn overview(inspections: &[Inspection]) -> Sheet {
    let headings = &["table", "files", "bytes", "reclaimable"];
    let mut sheet = Sheet::new("Files by table", headings);
    for inspection in inspections {
        sheet.rows.push(vec![
            inspection.table.to_string(),
            inspection.files.to_string(),
            format_size(inspection.bytes),
            format_size(inspection.reclaimable_bytes),
        ]);
        sheet.bars.push(inspection.files);
    }
    sheet
}

fn render_inspection(inspection: &Inspection) -> String {
    let table_name = escape(&inspection.table.to_string());
    let mut html = format!("<section>\n<h2>{table_name}</h2>\n");

    html += "<dl>";
    for Fact { name, text } in facts(inspection) {
        html += &format!("<dt>{name}</dt><dd>{}</dd>", escape(&text));
    }
    html += "</dl>\n";

    for sheet in sheets(inspection) {
        html += &render_sheet(&sheet);
    }
    html + "</section>\n"
}

/// Renders a sheet under its title. A sheet that has no chart starts folded.
fn render_sheet(sheet: &Sheet) -> String {
    let title = sheet.title;
    let table = render_table(sheet);
    if sheet.bars.is_empty() {
        format!("<details><summary>{title}</summary>\n{table}</details>\n")
    } else {
        format!("<h3>{title}</h3>\n{table}")
    }
}

fn render_table(sheet: &Sheet) -> String {
    let mut html = "<table>\n<tr>".to_owned();
    for heading in sheet.headings {
        html += &format!("<th>{heading}</th>");
    }
    html += "</tr>\n";

    let full_bar = sheet.full_bar();
    for (index, row) in sheet.rows.iter().enumerate() {
        html += "<tr>";
        for cell in row {
            html += &format!("<td>{}</td>", escape(cell));
        }
        if let Some(&figure) = sheet.bars.get(index) {
            html += &render_bar(figure, full_bar);
        }
        html += "</tr>\n";
    }
    html + "</table>\n"
}

fn render_bar(figure: u64, full_bar: u64) -> String {
    let percent = 100.0 * figure as f64 / full_bar as f64;
    format!(
        "<td class=\"bar\"><svg role=\"img\" aria-label=\"{figure}\">\
         <rect width=\"{percent:.1}%\" height=\"100%\"/></svg></td>"
    )
}

/// Makes text safe to put in the page: it can hold no markup, and no character that cannot be
/// printed.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        if matches!(character, '&' | '<' | '>' | '"' | '\'') {
            escaped += &format!("&#{};", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
