//! What a command prints, and its exit status.

use std::io::Write;

use icepress::maintenance::{count_of, worst};
use icepress::{
    CleanupReport, DeadFile, Error, ErrorKind, Failure, MaintenanceReport, Report, Rewritten,
    Skipped, Status, TableName, format_size,
};
use serde_json::{Value as Json, json};

const MAX_COLUMN_WIDTH: usize = 80;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Conflict = 3,
    Unknown = 4,
}

/// A command's result, for programs and for people.
pub struct Answer {
    json: Json,
    /// For standard output.
    lines: Vec<String>,
    /// For standard error, with or without `--json`.
    problems: Vec<String>,
    exit: Exit,
}

/// What a command has to say of one table.
pub struct Row {
    pub json: Json,
    pub lines: Vec<String>,
    pub problem: Option<String>,
}

impl Row {
    pub fn of_error(table: &TableName, error: &Error) -> Self {
        Self {
            json: json!({"table": table, "error": error}),
            lines: Vec::new(),
            problem: Some(format!("{table}: {error}")),
        }
    }
}

impl Answer {
    pub fn of_report(report: &Report) -> Self {
        let mut answer = Self::new(
            json!(report),
            &report.table,
            report.status,
            &report.message,
            &report.failures,
        );
        if answer.exit != Exit::Done && report.snapshot_id.is_some() {
            answer
                .lines
                .push(format!("{}: Part of the work was committed.", report.table));
        }
        if report.snapshot_id.is_some()
            || matches!(report.status, Status::Planned | Status::DryRun) && report.job.is_none()
        {
            answer.lines.extend(before_and_after(report));
            answer.lines.extend(describe_skipped(&report.skipped));
        }
        answer
    }

    pub fn of_cleanup(report: &CleanupReport) -> Self {
        let mut answer = Self::new(
            json!(report),
            &report.table,
            report.status,
            &report.message,
            &report.failures,
        );
        let describe = |file: &DeadFile| {
            format!(
                "  {:<14}{:>11}  {}",
                word(&file.reason),
                format_size(file.bytes),
                file.path
            )
        };
        answer.lines.extend(report.files.iter().map(describe));
        answer.lines.extend(describe_skipped(&report.skipped));
        answer.lines.extend(
            report
                .deletion_lists
                .iter()
                .map(|folder| format!("  The deleted files are listed in {folder}")),
        );
        answer
    }

    pub fn of_maintenance(tables: &[MaintenanceReport]) -> Self {
        let status = worst(tables.iter().map(|table| table.status));
        let telling = tables.iter().find(|table| table.status == status);
        let message = telling.map_or_else(
            || describe_count(0),
            |table| format!("{}: {}", table.table, table.message),
        );
        let mut whole = Self::new(
            json!({"status": status, "message": message, "tables": tables}),
            "",
            status,
            "",
            &[],
        );
        (whole.lines, whole.problems) = (
            Vec::from_iter(tables.is_empty().then_some(message)),
            Vec::new(),
        );
        for table in tables {
            let note = |note: &icepress::Result<String>| match note {
                Ok(note) => Self::of_report(&Report::idle(&table.table, note)),
                Err(error) => Self::of_error(None, error.clone()),
            };
            let steps = table
                .compaction
                .iter()
                .map(Self::of_report)
                .chain(table.cleanups.reports().map(Self::of_cleanup));
            let steps: Vec<Self> = match table.status {
                Status::Paused
                | Status::Suspended
                | Status::Blackout
                | Status::Busy
                | Status::Skipped => {
                    vec![note(&Ok(table.message.clone()))]
                }
                _ => steps
                    .chain(table.external_cleanup.iter().map(note))
                    .collect(),
            };
            for step in steps {
                whole
                    .lines
                    .extend((!whole.lines.is_empty() && !step.lines.is_empty()).then(String::new));
                whole.lines.extend(step.lines);
                whole.problems.extend(
                    step.problems
                        .iter()
                        .map(|problem| format!("{}: {problem}", table.table)),
                );
                whole.exit = if step.exit == Exit::Usage && status == Status::Failed {
                    Exit::Usage
                } else {
                    whole.exit
                };
            }
        }
        whole
    }

    pub fn of_rows(rows: Vec<Row>) -> Self {
        let mut answer = Self::of_message(
            json!({"tables": Vec::from_iter(rows.iter().map(|row| &row.json))}),
            &describe_count(rows.len()),
        );
        answer.lines.retain(|_| rows.is_empty());
        for row in rows {
            answer.lines.extend(row.lines);
            answer.problems.extend(row.problem);
        }
        if !answer.problems.is_empty() {
            (answer.json["status"], answer.json["message"], answer.exit) = (
                json!(Status::Failed),
                answer.problems[0].as_str().into(),
                Exit::Failed,
            );
        }
        answer
    }

    pub fn of_nothing_matched() -> Self {
        Self::of_error(None, Error::new(ErrorKind::NotFound, describe_count(0)))
    }

    pub fn of_message(mut json: Json, message: &str) -> Self {
        (json["status"], json["message"]) = (json!(Status::Done), message.into());
        Self {
            json,
            lines: message.lines().map(str::to_owned).collect(),
            problems: Vec::new(),
            exit: Exit::Done,
        }
    }

    pub fn dry_run_if(mut self, is_dry_run: bool) -> Self {
        if is_dry_run && self.exit == Exit::Done {
            self.json["status"] = json!(Status::DryRun);
        }
        self
    }

    pub fn with_lines(mut self, lines: Vec<String>) -> Self {
        self.lines.extend(lines);
        self
    }

    /// Adds what a person should know, and that changes no exit status.
    pub fn with_warnings(self, warnings: Vec<String>) -> Self {
        let lines = warnings
            .iter()
            .map(|warning| format!("Warning: {warning}"))
            .collect();
        self.with_field("warnings", json!(warnings))
            .with_lines(lines)
    }

    pub fn with_field(mut self, name: &str, value: Json) -> Self {
        self.json[name] = value;
        self
    }

    fn new(json: Json, table: &str, status: Status, message: &str, failures: &[Failure]) -> Self {
        let exit = match status {
            Status::Failed
                if failures.iter().any(|failure| {
                    failure.chunk.is_none() && failure.error.kind() == ErrorKind::InvalidInput
                }) =>
            {
                Exit::Usage
            }
            Status::Failed => Exit::Failed,
            Status::Conflict => Exit::Conflict,
            Status::Unknown => Exit::Unknown,
            _ => Exit::Done,
        };
        let mut problems = describe_failures(failures);
        problems.extend(matches!(exit, Exit::Conflict | Exit::Unknown).then(|| message.to_owned()));
        Self {
            json,
            lines: Vec::from_iter((exit == Exit::Done).then(|| format!("{table}: {message}"))),
            problems,
            exit,
        }
    }

    pub fn of_rewrite(rewritten: &Rewritten, is_dry_run: bool) -> Self {
        let Rewritten {
            chunks_done: done,
            chunks_already_done: earlier,
            chunks_left: left,
            failures,
            ..
        } = rewritten;
        let (status, message) = match is_dry_run {
            true => (
                "dry_run",
                format!("Chunks: {left} to rewrite, {earlier} already done."),
            ),
            false => (
                if failures.is_empty() {
                    "done"
                } else {
                    "failed"
                },
                format!("Chunks: {done} rewritten, {earlier} already done."),
            ),
        };
        let mut json = json!(rewritten);
        (json["status"], json["message"]) = (status.into(), message.as_str().into());
        Self {
            json,
            lines: vec![message],
            problems: describe_failures(failures),
            exit: if failures.is_empty() {
                Exit::Done
            } else {
                Exit::Failed
            },
        }
    }

    pub fn of_error(table: Option<&TableName>, error: Error) -> Self {
        Self::of_report(&Report::of_error(
            &table.map(ToString::to_string).unwrap_or_default(),
            error,
        ))
    }

    pub fn with_note(self, note: &str) -> Self {
        self.with_lines(vec![String::new(), note.to_owned()])
    }

    pub fn print(self, as_json: bool) -> Exit {
        let lines = if as_json {
            vec![self.json.to_string()]
        } else {
            self.lines.iter().map(|line| printable(line)).collect()
        };
        // A reader that has gone away is no reason to hide how the work ended.
        let _ = lines
            .iter()
            .try_for_each(|line| writeln!(std::io::stdout(), "{line}"));
        let _ = self
            .problems
            .iter()
            .try_for_each(|problem| writeln!(std::io::stderr(), "error: {}", printable(problem)));
        self.exit
    }
}

/// Prints what the parser has to say, which may only be help.
pub fn usage_error(error: &clap::Error, wants_json: bool) -> Exit {
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Done;
    }
    if wants_json {
        let text = error.to_string();
        let message = text
            .trim_start_matches("error: ")
            .split("\n\nUsage:")
            .next()
            .unwrap_or_default()
            .trim();
        Answer {
            problems: Vec::new(),
            ..Answer::of_error(None, Error::new(ErrorKind::InvalidInput, message))
        }
        .print(true);
    }
    Exit::Usage
}

/// Text from a table, with whatever a terminal would act on spelt out.
pub fn printable(text: &str) -> String {
    let is_safe = |letter: char| !letter.is_control() || matches!(letter, '\n' | '\t');
    text.chars()
        .map(|letter| {
            if is_safe(letter) {
                letter.to_string()
            } else {
                letter.escape_default().to_string()
            }
        })
        .collect()
}

/// A value's name in JSON.
pub fn word(value: &impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

/// Lines up cells under their headings. With no rows there are no lines.
pub fn columns(headings: &[&str], mut rows: Vec<Vec<String>>) -> Vec<String> {
    if !rows.is_empty() {
        rows.insert(
            0,
            headings.iter().map(|&heading| heading.to_owned()).collect(),
        );
    }
    let width = |at: usize| {
        rows.iter()
            .filter_map(|row| row.get(at))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..=headings.len())
        .map(|at| width(at).min(MAX_COLUMN_WIDTH))
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:<width$}  ", cell.replace('\n', " ")));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn describe_count(tables: usize) -> String {
    if tables == 0 {
        "No table matches.".to_owned()
    } else {
        format!("{}.", count_of(tables as u64, "table"))
    }
}

fn describe_failures(failures: &[Failure]) -> Vec<String> {
    let describe = |failure: &Failure| {
        failure.chunk.map_or_else(
            || failure.error.to_string(),
            |chunk| format!("chunk {chunk}: {}", failure.error),
        )
    };
    failures.iter().map(describe).collect()
}

fn before_and_after(report: &Report) -> Vec<String> {
    let row =
        |name: &str, before: String, after: String| format!("  {name:<13}{before:>11}{after:>11}");
    let after = if report.snapshot_id.is_some() {
        "after"
    } else {
        "expected"
    };
    let mut lines = vec![
        String::new(),
        row("", "before".to_owned(), after.to_owned()),
        row(
            "data files",
            report.files_before.to_string(),
            report.files_after.to_string(),
        ),
        row(
            "size",
            format_size(report.bytes_before),
            format_size(report.bytes_after),
        ),
    ];
    if report.delete_files_before + report.delete_files_after > 0 {
        lines.push(row(
            "delete files",
            report.delete_files_before.to_string(),
            report.delete_files_after.to_string(),
        ));
    }
    if let Some(before) = report.overlap_before {
        lines.push(row(
            "overlap",
            before.to_string(),
            report
                .overlap_after
                .map(|after| after.to_string())
                .unwrap_or_default(),
        ));
    }
    lines
}

fn describe_skipped(skipped: &[Skipped]) -> impl Iterator<Item = String> {
    skipped.iter().map(|skipped| {
        format!(
            "  Skipped {} ({}): {}",
            skipped.files,
            format_size(skipped.bytes),
            skipped.detail
        )
    })
}
