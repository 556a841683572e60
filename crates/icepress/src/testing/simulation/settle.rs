//! The end of a simulation. With the faults and the writer gone, maintenance must come to rest,
//! leave no file that the table does not need, and do only what its dry run said.

use std::collections::HashSet;

use super::actor::Actor;
use super::lifecycle;
use super::maintainer::{Process, random_options};
use super::world::{DAY_MS, Objects, TABLE_LOCATION, World};
use crate::maintenance::{NoExternalEngines, Run};
use crate::options::Options;
use crate::report::Status;

/// The most runs that an unchanged table may take to come to rest.
const MAX_RUNS: usize = 5;

/// The runs that it may take beyond those, while its rows grow old and are erased.
const LIFECYCLE_RUNS: usize = 4;

pub(super) async fn settle(world: &World) {
    if world.state().violation.is_some() {
        return;
    }
    world.state().fault_odds = 0;
    world.state().is_clock_stopped = true;
    let mut options = random_options(world);
    options.rewrite_all = None;
    options.max_files_to_rewrite = None;
    options.max_bytes_per_run = None;
    options.allow_mass_deletion = Some(true);
    // A restore point is made each day, whether or not the table has changed.
    options.restore_points = None;

    // One run meets the table while some of its history is still young.
    let time_ms = world.state().pick(&[0, DAY_MS / 2, 2 * DAY_MS]);
    world.advance_clock(time_ms).await;
    maintain_as_previewed(world, &options, "early").await;

    let has_lifecycle = world.state().has_lifecycle;
    let max_runs = MAX_RUNS + if has_lifecycle { LIFECYCLE_RUNS } else { 0 };
    for number in 0..max_runs {
        world.advance_clock(4 * DAY_MS).await;
        let pointer_before = world.state().pointer.clone();
        maintain_as_previewed(world, &options, &format!("last{number}")).await;
        if world.state().pointer == pointer_before {
            return check_nothing_is_leaked(world);
        }
    }
    let violation = "maintenance still commits after many runs on an unchanged table";
    world.state().record_violation(violation.to_owned());
}

fn check_nothing_is_leaked(world: &World) {
    let mut state = world.state();
    let logged = state.table().metadata_log().unwrap();
    let is_leaked = |file: &&String| {
        file.starts_with(TABLE_LOCATION) && !state.judge.needs(file) && !logged.contains(file)
    };
    if let Some(file) = state.objects.keys().find(is_leaked) {
        let violation = format!("{file} is leaked");
        state.record_violation(violation);
    }
}

/// Makes a dry run and then a run. The first must change nothing, and must list every file that
/// the second deletes.
async fn maintain_as_previewed(world: &World, options: &Options, run_id: &str) {
    let before = world.state().objects.clone();
    let preview = maintain(world, options, run_id, true).await;
    if world.state().objects != before {
        let violation = "a dry run changed the store".to_owned();
        world.state().record_violation(violation);
    }

    let done = maintain(world, options, run_id, false).await;
    check_all_went_well(world, &preview);
    check_all_went_well(world, &done);
    lifecycle::check_erasure(&mut world.state(), &done.cleanup().reports);
    check_deleted_files_were_listed(world, &before, &preview);
}

async fn maintain(world: &World, options: &Options, run_id: &str, is_dry_run: bool) -> Run {
    let actor = Actor::new(world, "last", 0);
    let process = Process::new(actor.clone(), actor.context(), run_id);
    let (mut run, loaded) = process.admit(options, is_dry_run).await.unwrap();
    let runner = process.runner();
    Box::pin(runner.take_all_steps(&mut run, &loaded, &NoExternalEngines)).await;
    run
}

fn check_all_went_well(world: &World, run: &Run) {
    let mut state = world.state();
    let compaction = run.compaction().unwrap();
    if !compaction.failures.is_empty() {
        let failures = &compaction.failures;
        state.record_violation(format!("a compaction without faults failed: {failures:?}"));
    }

    let reports = &run.cleanup().reports;
    for report in reports.reports() {
        if !matches!(
            report.status,
            Status::Done | Status::DryRun | Status::NothingToDo
        ) {
            let message = &report.message;
            state.record_violation(format!("a clean-up without faults ended thus: {message}"));
        }
    }
    if reports.get("orphans").is_none() {
        state.record_violation("a run without faults did not come to its last step".to_owned());
    }
}

fn check_deleted_files_were_listed(world: &World, before: &Objects, preview: &Run) {
    let mut listed = HashSet::new();
    for report in preview.cleanup().reports.reports() {
        listed.extend(report.files.iter().map(|file| &file.path));
    }

    let mut state = world.state();
    for file in before.keys() {
        let was_deleted = file.starts_with(TABLE_LOCATION) && !state.objects.contains_key(file);
        // A dry run does not foresee which files the lifecycle steps push out of the metadata log.
        let is_excused = state.has_lifecycle && file.ends_with(".metadata.json");
        if was_deleted && !is_excused && !listed.contains(file) {
            state.record_violation(format!("the dry run did not list {file}"));
        }
    }
}
