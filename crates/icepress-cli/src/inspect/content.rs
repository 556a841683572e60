//! What `inspect` shows of a table, in a form that both the terminal and the page can lay out.

use icepress::format_size;
use icepress::inspection::Inspection;
use icepress::maintenance::{count_of, format_time};

/// The source of a setting that nobody has set.
const DEFAULT_SOURCE: &str = "default";

/// One of the figures that come first, with its name.
pub struct Fact {
    pub name: &'static str,
    pub text: String,
}

/// Rows of text under a title and headings.
pub struct Sheet {
    pub title: &'static str,
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
    /// For each row, the figure that its bar shows. This is empty if the sheet has no chart.
    pub bars: Vec<u64>,
}

impl Sheet {
    pub fn new(title: &'static str, headings: &'static [&'static str]) -> Self {
        Self {
            title,
            headings,
            rows: Vec::new(),
            bars: Vec::new(),
        }
    }

    /// The figure that a bar of full width stands for. It is at least 1, so it can be divided by.
    pub fn full_bar(&self) -> u64 {
        self.bars.iter().copied().max().unwrap_or(0).max(1)
    }
}

pub fn facts(inspection: &Inspection) -> [Fact; 6] {
    let fact = |name, text| Fact { name, text };
    [
        fact("Data", describe_data(inspection)),
        fact("Deletes", describe_deletes(inspection)),
        fact("Snapshots", describe_snapshots(inspection)),
        fact("Reclaimable", describe_reclaimable(inspection)),
        fact("Last month", describe_recent_runs(inspection)),
        fact("Next run", describe_next_run(inspection)),
    ]
}

pub fn sheets(inspection: &Inspection) -> Vec<Sheet> {
    let mut sheets = vec![file_sizes(inspection), worst_partitions(inspection)];
    if !inspection.refs.is_empty() {
        sheets.push(refs(inspection));
    }
    sheets.push(settings(inspection));
    sheets
}

fn refs(inspection: &Inspection) -> Sheet {
    let headings = &["ref", "kind", "expires", "files", "keeps", "alone"];
    let mut sheet = Sheet::new("What refs keep beyond the current files", headings);
    for load in &inspection.refs {
        sheet.rows.push(vec![
            load.name.clone(),
            load.kind.to_owned(),
            load.expires_ms.map_or("never".to_owned(), format_time),
            load.files.to_string(),
            format_size(load.bytes),
            format_size(load.bytes_alone),
        ]);
    }
    sheet
}

fn describe_data(inspection: &Inspection) -> String {
    let files = count_of(inspection.files, "file");
    let size = format_size(inspection.bytes);
    let rows = count_of(inspection.rows, "row");
    format!("{files}, {size}, {rows}")
}

fn describe_deletes(inspection: &Inspection) -> String {
    let deletes = &inspection.deletes;
    let vectors = count_of(deletes.vectors, "vector");
    let rows = count_of(deletes.rows, "row");
    let size = format_size(deletes.bytes);
    format!(
        "{} position, {} equality, {vectors}; {rows}, {size}",
        deletes.position_files, deletes.equality_files
    )
}

fn describe_snapshots(inspection: &Inspection) -> String {
    let snapshots = &inspection.snapshots;
    let since = match snapshots.oldest_ms {
        Some(oldest_ms) => format!(" since {}", format_time(oldest_ms)),
        None => String::new(),
    };
    format!(
        "{}{since}; {} can expire",
        snapshots.count, snapshots.expirable
    )
}

fn describe_reclaimable(inspection: &Inspection) -> String {
    let size = format_size(inspection.reclaimable_bytes);
    format!("{size}, not counting orphans")
}

fn describe_recent_runs(inspection: &Inspection) -> String {
    let recent = &inspection.recent_runs;
    let Some(monthly_cost) = recent.estimated_monthly_cost_usd else {
        return "No figures until the table's second run.".to_owned();
    };

    let runs = count_of(recent.runs, "run");
    let written = format_size(recent.bytes_written);
    let arrived = format_size(recent.bytes_arrived);
    let ratio = match recent.write_ratio {
        Some(ratio) => format!(", or {ratio:.1} bytes for each"),
        None => String::new(),
    };
    format!(
        "{runs} wrote {written} while {arrived} arrived{ratio}. About ${monthly_cost:.2} a month \
         on the stack."
    )
}

fn describe_next_run(inspection: &Inspection) -> String {
    let next_run = &inspection.next_run;
    format!(
        "{} About ${:.4} on the stack.",
        next_run.message, next_run.estimated_cost_usd
    )
}

fn file_sizes(inspection: &Inspection) -> Sheet {
    let mut sheet = Sheet::new("File sizes", &["size", "files", "bytes"]);
    for class in &inspection.file_sizes {
        sheet.rows.push(vec![
            class.label.clone(),
            class.files.to_string(),
            format_size(class.bytes),
        ]);
        sheet.bars.push(class.files);
    }
    sheet
}

fn worst_partitions(inspection: &Inspection) -> Sheet {
    let headings = &["partition", "files", "small", "delete files", "bytes"];
    let mut sheet = Sheet::new("Worst partitions", headings);
    for load in &inspection.worst_partitions {
        sheet.rows.push(vec![
            load.partition.clone(),
            load.files.to_string(),
            load.small_files.to_string(),
            load.delete_files.to_string(),
            format_size(load.bytes),
        ]);
        sheet.bars.push(load.small_files + load.delete_files);
    }
    sheet
}

/// The settings that are in force, with those that have their default last.
fn settings(inspection: &Inspection) -> Sheet {
    let mut settings: Vec<_> = inspection.settings.iter().collect();
    settings.sort_by_key(|setting| setting.source == DEFAULT_SOURCE);

    let mut sheet = Sheet::new("Settings", &["name", "value", "from"]);
    for setting in settings {
        sheet.rows.push(vec![
            setting.name.to_owned(),
            setting.value.clone(),
            setting.source.to_owned(),
        ]);
    }
    sheet
}
