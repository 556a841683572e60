//! What a command prints, and its exit status.

use std::io::Write;
use std::process::ExitCode;

use icepress::{Error, ErrorKind, Failure, Report, Rewritten, Status, TableName, format_size};
use serde_json::{Value as Json, json};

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
        let exit = match report.status {
            Status::Failed => Exit::Failed,
            Status::Conflict => Exit::Conflict,
            Status::Unknown => Exit::Unknown,
            _ => Exit::Done,
        };
        let (mut lines, mut problems) = (Vec::new(), describe_failures(&report.failures));
        if matches!(exit, Exit::Conflict | Exit::Unknown) {
            problems.push(report.message.clone());
        }
        if exit == Exit::Done {
            lines.push(format!("{}: {}", report.table, report.message));
        } else if report.snapshot_id.is_some() {
            lines.push(format!("{}: Part of the work was committed.", report.table));
        }
        if report.snapshot_id.is_some() || matches!(report.status, Status::Planned | Status::DryRun) {
            lines.extend(before_and_after(report));
        }
        Self { json: json!(report), lines, problems, exit }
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
        let exit = if error.kind() == ErrorKind::InvalidInput { Exit::Usage } else { Exit::Failed };
        Self { exit, ..Self::of_report(&Report::of_error(&table.map(ToString::to_string).unwrap_or_default(), error)) }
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
    if !report.skipped.is_empty() {
        lines.push(String::new());
    }
    lines.extend(
        report
            .skipped
            .iter()
            .map(|skipped| format!("  Skipped {} ({}): {}", skipped.files, format_size(skipped.bytes), skipped.detail)),
    );
    lines
}
