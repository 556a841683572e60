//! What a command prints, and its exit status.

use std::io::Write;
use std::process::ExitCode;

use icepress::{
    CleanupReport, DeadFile, Error, ErrorKind, Failure, Report, Rewritten, Skipped, Status, TableName, format_size,
};
use serde_json::{Value as Json, json};

use crate::maintain::{Maintained, worst};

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

impl Answer {
    pub fn of_report(report: &Report) -> Self {
        let mut answer = Self::new(json!(report), &report.table, report.status, &report.message, &report.failures);
        if answer.exit != Exit::Done && report.snapshot_id.is_some() {
            answer.lines.push(format!("{}: Part of the work was committed.", report.table));
        }
        if report.snapshot_id.is_some() || matches!(report.status, Status::Planned | Status::DryRun) {
            answer.lines.extend(before_and_after(report));
            answer.lines.extend(describe_skipped(&report.skipped));
        }
        answer
    }

    pub fn of_cleanup(report: &CleanupReport) -> Self {
        let mut answer = Self::new(json!(report), &report.table, report.status, &report.message, &report.failures);
        let describe = |file: &DeadFile| {
            format!(
                "  {:<14}{:>11}  {}",
                json!(file.reason).as_str().unwrap_or_default(),
                format_size(file.bytes),
                file.path
            )
        };
        answer.lines.extend(report.files.iter().map(describe));
        answer.lines.extend(describe_skipped(&report.skipped));
        answer
            .lines
            .extend(report.deletion_lists.iter().map(|folder| format!("  The deleted files are listed in {folder}")));
        answer
    }

    pub fn of_maintenance(tables: &[Maintained]) -> Self {
        let status = worst(tables.iter().map(|table| table.status));
        let mut whole = Self::new(json!({"status": status, "tables": tables}), "", status, "", &[]);
        (whole.lines, whole.problems) = (Vec::new(), Vec::new());
        for table in tables {
            for step in
                [Self::of_report(&table.compaction)].into_iter().chain(table.vacuum.reports().map(Self::of_cleanup))
            {
                whole.lines.extend((!whole.lines.is_empty() && !step.lines.is_empty()).then(String::new));
                whole.lines.extend(step.lines);
                whole.problems.extend(step.problems.iter().map(|problem| format!("{}: {problem}", table.table)));
                whole.exit =
                    if step.exit == Exit::Usage && status == Status::Failed { Exit::Usage } else { whole.exit };
            }
        }
        whole
    }

    fn new(json: Json, table: &str, status: Status, message: &str, failures: &[Failure]) -> Self {
        let exit = match status {
            Status::Failed
                if failures
                    .iter()
                    .any(|failure| failure.chunk.is_none() && failure.error.kind() == ErrorKind::InvalidInput) =>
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
        let Rewritten { chunks_done: done, chunks_already_done: earlier, chunks_left: left, failures, .. } = rewritten;
        let (status, message) = match is_dry_run {
            true => ("dry_run", format!("Chunks: {left} to rewrite, {earlier} already done.")),
            false => (
                if failures.is_empty() { "done" } else { "failed" },
                format!("Chunks: {done} rewritten, {earlier} already done."),
            ),
        };
        let mut json = json!(rewritten);
        (json["status"], json["message"]) = (status.into(), message.as_str().into());
        Self {
            json,
            lines: vec![message],
            problems: describe_failures(failures),
            exit: if failures.is_empty() { Exit::Done } else { Exit::Failed },
        }
    }

    pub fn of_error(table: Option<&TableName>, error: Error) -> Self {
        Self::of_report(&Report::of_error(&table.map(ToString::to_string).unwrap_or_default(), error))
    }

    pub fn with_note(mut self, note: &str) -> Self {
        self.lines.extend([String::new(), note.to_owned()]);
        self
    }

    pub fn print(self, as_json: bool) -> Exit {
        let lines = if as_json { vec![self.json.to_string()] } else { self.lines };
        // A reader that has gone away is no reason to hide how the work ended.
        let _ = lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}"));
        let _ = self.problems.iter().try_for_each(|problem| writeln!(std::io::stderr(), "error: {problem}"));
        self.exit
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Prints what the parser has to say, which may only be help.
pub fn usage_error(error: &clap::Error) -> Exit {
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Done;
    }
    if std::env::args_os().any(|word| word == "--json") {
        let text = error.to_string();
        let message = text.trim_start_matches("error: ").split("\n\nUsage:").next().unwrap_or_default().trim();
        Answer { problems: Vec::new(), ..Answer::of_error(None, Error::new(ErrorKind::InvalidInput, message)) }
            .print(true);
    }
    Exit::Usage
}

fn describe_failures(failures: &[Failure]) -> Vec<String> {
    let describe = |failure: &Failure| {
        failure.chunk.map_or_else(|| failure.error.to_string(), |chunk| format!("chunk {chunk}: {}", failure.error))
    };
    failures.iter().map(describe).collect()
}

fn before_and_after(report: &Report) -> Vec<String> {
    let row = |name: &str, before: String, after: String| format!("  {name:<13}{before:>11}{after:>11}");
    let after = if report.snapshot_id.is_some() { "after" } else { "expected" };
    let mut lines = vec![
        String::new(),
        row("", "before".to_owned(), after.to_owned()),
        row("data files", report.files_before.to_string(), report.files_after.to_string()),
        row("size", format_size(report.bytes_before), format_size(report.bytes_after)),
    ];
    if report.delete_files_before + report.delete_files_after > 0 {
        lines.push(row("delete files", report.delete_files_before.to_string(), report.delete_files_after.to_string()));
    }
    if let Some(before) = report.overlap_before {
        lines.push(row(
            "overlap",
            before.to_string(),
            report.overlap_after.map(|after| after.to_string()).unwrap_or_default(),
        ));
    }
    lines
}

fn describe_skipped(skipped: &[Skipped]) -> impl Iterator<Item = String> {
    skipped
        .iter()
        .map(|skipped| format!("  Skipped {} ({}): {}", skipped.files, format_size(skipped.bytes), skipped.detail))
}
