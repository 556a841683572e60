//! One pass: notes the runs that have ended, looks at tables, and starts those that are due.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use icepress::maintenance::{
    Assessment, Outcome, Pattern, Pauses, Policy, RunStart, TableKey, Trigger, hash,
};
use icepress::{Catalog, ErrorKind, Options, Result, Status, Store, TableName};
use serde_json::json;

use super::executions::{Executions, Fate};
use super::memory::{self, Memory, Running, Watched};
use super::{Tally, notice};
use crate::functions::{MAX_WIDTH, Stack, monitor};

const CONCURRENT_TABLES: usize = 16;
const HOUR_MS: i64 = 3_600_000;
/// An unchanged table's metadata is read this often, to see whether snapshots have grown old.
const SETTLED_MS: i64 = 23 * HOUR_MS;
const OVERDUE_MS: i64 = 24 * HOUR_MS;
/// A run gets one function for each so many bytes that it may have to rewrite.
const BYTES_PER_FUNCTION: u64 = 2 << 30;
/// With each such wait a table's files count once more, so that small ones get their turn.
const PATIENCE_MS: i64 = 10 * 60_000;

struct Pass<'a> {
    stack: &'a Stack,
    executions: Executions,
    policy: Policy,
    holds: Pauses,
    now_ms: i64,
    /// The metadata files of all tables, if this pass has listed them.
    listed: HashMap<String, String>,
}

pub(super) async fn run(stack: &Stack) -> Result<Tally> {
    let (lake, selection) = (&stack.lake, stack.tables()?);
    let (policy, holds, memory, (notice, notice_files), executions) = futures::try_join!(
        lake.policy(),
        lake.holds(),
        lake.read(memory::FILE),
        notice::gather(stack),
        Executions::new(stack)
    )?;
    let mut memory: Memory = memory.unwrap_or_default();
    let (before, running) = (json!(memory), executions.running().await?);
    let mut pass = Pass {
        stack,
        executions,
        policy,
        holds,
        now_ms: stack.now_ms(),
        listed: HashMap::new(),
    };

    let own: HashSet<String> = memory
        .tables
        .values()
        .filter_map(|table| Some(table.running.as_ref()?.execution.clone()))
        .collect();
    let follow: Vec<_> = memory
        .tables
        .values_mut()
        .filter(|table| table.running.is_some())
        .map(|table| pass.follow(table))
        .collect();
    each(follow).await;

    if std::mem::replace(&mut memory.policy, hash(&pass.policy.text)) != memory.policy {
        memory
            .tables
            .values_mut()
            .for_each(|table| table.settled = None);
    }
    // A catalog that cannot be listed fails the pass, but only after the rest of its work.
    let mut listing = Ok(());
    if notice.sweep {
        match selection.discover(&stack.catalog).await {
            Ok(found) => {
                let patterns: Vec<Pattern> = selection
                    .included
                    .iter()
                    .chain(pass.policy.patterns())
                    .cloned()
                    .collect();
                for warning in Pattern::describe_unmatched(&patterns, &found, &stack.catalog).await
                {
                    tracing::warn!("{warning}");
                }
                pass.sweep(&mut memory, found);
            }
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => listing = Err(error),
        }
    }
    for name in notice.tables {
        memory
            .tables
            .entry(name)
            .or_default()
            .look_now(Trigger::Notice(pass.now_ms));
    }
    memory.tables.retain(|name, table| {
        table.running.is_some() || name.parse().is_ok_and(|name| selection.includes(&name))
    });

    let is_ripe = |table: &Watched| {
        table.running.is_none()
            && table.due.is_none()
            && table.look.is_some_and(|(_, at_ms)| at_ms <= pass.now_ms)
    };
    let looks: Vec<_> = memory
        .tables
        .iter_mut()
        .filter(|(_, table)| is_ripe(table))
        .map(|(name, table)| pass.examine(name, table))
        .collect();
    let mut tally = Tally {
        examined: looks.len() as u64,
        ..Tally::default()
    };
    each(looks).await;

    let by_hand = running.difference(&own).count() as u64 * MAX_WIDTH.min(stack.free_concurrency());
    let outcome = pass.start_due(&mut memory, by_hand, &mut tally).await;
    if json!(memory) != before {
        lake.write(memory::FILE, &memory).await?;
    }
    stack
        .store
        .delete_many(&notice_files)
        .await
        .into_iter()
        .collect::<Result<()>>()?;
    outcome.and(listing)?;
    tally.waiting = memory
        .tables
        .values()
        .filter(|table| table.due.is_some())
        .count() as u64;
    pass.report(&memory, &tally);
    Ok(tally)
}

/// One table's trouble does not stop the others, and it is tried again in the next pass.
async fn each(work: Vec<impl Future<Output = Result<()>>>) {
    let mut outcomes = stream::iter(work).buffer_unordered(CONCURRENT_TABLES);
    while let Some(outcome) = outcomes.next().await {
        outcome.unwrap_or_else(|error| tracing::error!("{error}"));
    }
}

impl Pass<'_> {
    /// Sees whether a table's execution has ended, and records it if it could not do so itself.
    async fn follow(&self, table: &mut Watched) -> Result<()> {
        let (Some(key), Some(run), lake) = (&table.key, table.running.clone(), &self.stack.lake)
        else {
            return Ok(());
        };
        let error = match self.executions.fate(&run.execution).await? {
            Fate::Running => return Ok(()),
            Fate::Succeeded => None,
            Fate::Ended(error) => Some(error),
        };
        if lake.standing(key).await?.last_success_ms >= Some(run.started_ms) {
            table.due_since_ms = None;
        }
        let is_recorded = lake
            .history(key, 8)
            .await?
            .iter()
            .any(|record| record.run == run.execution);
        match error {
            _ if is_recorded => {}
            Some(error) => {
                let ticket =
                    RunStart::of_lost_run(key, &run.execution, &run.trigger, run.started_ms);
                let record = lake
                    .record(
                        &self.stack.catalog,
                        &ticket,
                        &Outcome {
                            error: Some(error),
                            ..Outcome::default()
                        },
                    )
                    .await?;
                monitor::announce(self.stack, &record).await;
            }
            // It found the table busy, or a blackout.
            None => table.look_now(run.occasion),
        }
        table.running = None;
        Ok(())
    }

    fn sweep(&mut self, memory: &mut Memory, found: Vec<(TableName, String)>) {
        self.listed = found
            .into_iter()
            .map(|(name, file)| (name.to_string(), file))
            .collect();
        memory
            .tables
            .retain(|name, table| table.running.is_some() || self.listed.contains_key(name));
        for (name, metadata_file) in &self.listed {
            let table = memory.tables.entry(name.clone()).or_default();
            let is_settled = table.settled.as_ref().is_some_and(|(file, at_ms)| {
                file == metadata_file && self.now_ms - at_ms < SETTLED_MS
            });
            if !is_settled && table.running.is_none() {
                table.due = None;
                table.look_now(Trigger::Sweep);
            }
        }
    }

    async fn examine(&self, name: &str, table: &mut Watched) -> Result<()> {
        let Some((occasion, _)) = table.look.filter(|_| self.stack.has_time()) else {
            return Ok(());
        };
        let (lake, parsed): (_, TableName) = (&self.stack.lake, name.parse()?);
        let metadata_file = match self.listed.get(name) {
            Some(file) => Ok(file.clone()),
            None => self.stack.catalog.metadata_location(&parsed).await,
        };
        let loaded = lake.load_table_at(&parsed, metadata_file.clone()).await?;
        let (standing, is_held) = (
            lake.standing(&loaded.key).await?,
            self.holds.on(&loaded.key).is_some(),
        );
        (table.key, table.look, table.settled) = (Some(loaded.key.clone()), None, None);
        table.due_since_ms.take_if(|since_ms| {
            is_held || loaded.is_gone || standing.last_success_ms >= Some(*since_ms)
        });
        match loaded.assess(
            &self.policy.behind(&Options::default(), &parsed),
            &standing,
            occasion,
            self.now_ms,
        ) {
            _ if is_held => {}
            Assessment::NotDue if occasion == Trigger::Sweep => {
                (table.settled, table.due_since_ms) =
                    (metadata_file.ok().map(|file| (file, self.now_ms)), None);
            }
            Assessment::NotDue => {}
            Assessment::DueAt(at_ms) | Assessment::HeldUntil(at_ms) => {
                table.look = Some((occasion, at_ms))
            }
            Assessment::Due(due) => {
                table.due = Some((occasion, due));
                table.due_since_ms.get_or_insert(self.now_ms);
            }
        }
        Ok(())
    }

    /// Starts the worst tables for which there is room beside the `others` functions.
    async fn start_due(&self, memory: &mut Memory, others: u64, tally: &mut Tally) -> Result<()> {
        let running = || {
            memory
                .tables
                .values()
                .filter_map(|table| table.key.as_ref().zip(table.running.as_ref()))
        };
        let mut free = self
            .stack
            .free_concurrency()
            .saturating_sub(others + running().map(|(_, run)| run.width).sum::<u64>());
        let mut busy: HashSet<String> = running().map(|(key, _)| key.identity.clone()).collect();
        let mut waiting: Vec<&mut Watched> = memory
            .tables
            .values_mut()
            .filter(|table| table.due.is_some())
            .collect();
        waiting.sort_by_key(|table| {
            let waits = table
                .due_since_ms
                .map_or(0, |since_ms| (self.now_ms - since_ms).max(0) / PATIENCE_MS)
                as u64;
            Reverse(table.due.as_ref().map_or(0, |(_, due)| {
                due.files.saturating_add(1).saturating_mul(1 + waits)
            }))
        });
        for table in waiting {
            let (Some(key), Some((occasion, due))) = (&table.key, &table.due) else {
                continue;
            };
            // One table can be listed under two names.
            if self.holds.on(key).is_some() || busy.contains(&key.identity) {
                (table.due, table.due_since_ms) = (None, None);
                continue;
            }
            if free == 0 || !self.stack.has_time() {
                continue;
            }
            let width = due
                .bytes
                .div_ceil(BYTES_PER_FUNCTION)
                .clamp(1, MAX_WIDTH)
                .min(free);
            let input =
                json!({"table": key.table, "trigger": due.reason, "max_concurrency": width});
            let execution = self
                .executions
                .start(&self.execution_name(key, table.starts), &input)
                .await?;
            table.starts += 1;
            let Some(execution) = execution else { continue };
            busy.insert(key.identity.clone());
            table.running = Some(Running {
                execution,
                occasion: *occasion,
                trigger: due.reason.clone(),
                started_ms: self.now_ms,
                width,
            });
            (table.due, free, tally.started) = (None, free - width, tally.started + 1);
        }
        Ok(())
    }

    /// A pass that died before it saved its memory is repeated with the same names, and so starts nothing twice.
    fn execution_name(&self, key: &TableKey, starts: u64) -> String {
        let readable = key.table.to_string().replace(
            |letter: char| !letter.is_ascii_alphanumeric() && letter != '_',
            "-",
        );
        let unique = hash(&format!(
            "{} {starts} {}",
            key.identity,
            self.now_ms / HOUR_MS
        ));
        format!("{}-{unique:016x}", &readable[..readable.len().min(60)])
    }

    fn report(&self, memory: &Memory, tally: &Tally) {
        let hold = |table: &Watched| {
            table
                .key
                .as_ref()
                .and_then(|key| self.holds.on(key))
                .map(|hold| hold.status)
        };
        let suspended = memory
            .tables
            .iter()
            .filter(|(_, table)| hold(table) == Some(Status::Suspended));
        let is_overdue = |table: &Watched| {
            table
                .due_since_ms
                .is_some_and(|since_ms| self.now_ms - since_ms > OVERDUE_MS)
        };
        let overdue = memory
            .tables
            .iter()
            .filter(|(_, table)| is_overdue(table) && hold(table).is_none());
        let metrics = [
            ("Dispatches", 1),
            ("TablesStarted", tally.started),
            ("TablesWaiting", tally.waiting),
            ("TablesSuspended", suspended.clone().count() as u64),
            ("TablesOverdue", overdue.clone().count() as u64),
        ];
        let (suspended, overdue): (Vec<_>, Vec<_>) = (
            suspended.map(|(name, _)| name).take(50).collect(),
            overdue.map(|(name, _)| name).take(50).collect(),
        );
        monitor::emit(
            self.stack,
            &metrics,
            json!({"Suspended": suspended, "Overdue": overdue}),
        );
    }
}
