//! Drives the real steps as the command line and the state machine do, only more carelessly.

use std::collections::HashSet;

use super::actor::Actor;
use super::world::{DAY_MS, HOME, MINUTE_MS, World};
use crate::catalog::TableName;
use crate::context::Context;
use crate::maintenance::MaintenanceState;
use crate::{Cleanup, CleanupReports, DraftPlan, Options, Status, StoredPlan};

const STATE: &str = "sim://state";
const MAX_INVOCATIONS: usize = 6;

struct Maintainer<'a> {
    world: &'a World,
    name: &'static str,
    skew_ms: i64,
    table: TableName,
    options: Options,
    run_id: String,
}

pub(super) async fn run(world: &World, name: &'static str) {
    let skew_ms = world.state().pick(&[0, 0, 60 * MINUTE_MS, -60 * MINUTE_MS]);
    let runs = world.state().runs;
    for number in 0..runs {
        world.dawdle(500).await;
        if world.state().violation.is_some() {
            return;
        }
        let maintainer = Maintainer {
            world,
            name,
            skew_ms,
            table: "db.t".parse().unwrap(),
            options: options(world),
            run_id: format!("{name}{number}"),
        };
        let heeds_lease = world.state().one_in(4);
        let is_one_process = world.state().one_in(3);
        let lease = async |_: Actor, context: Context| {
            MaintenanceState::new(&context, STATE)
                .lease("t", &maintainer.run_id)
                .acquire(None)
                .await
        };
        if heeds_lease && matches!(maintainer.step(lease).await, Some(Ok(Some(_)))) {
            continue;
        }
        if is_one_process {
            maintainer.compact().await
        } else {
            maintainer.compact_in_steps().await
        }
        if world.state().one_in(2) {
            let time_ms = world.state().pick(&[DAY_MS / 2, 2 * DAY_MS, 4 * DAY_MS]);
            world.leap(time_ms).await;
        }
        maintainer.clean_up().await;
    }
}

/// With the faults over, maintenance must come to rest, and leave no file that the table does not need.
pub(super) async fn settle(world: &World) {
    if world.state().violation.is_some() {
        return;
    }
    world.state().fault_odds = 0;
    world.state().is_clock_stopped = true;
    let mut options = options(world);
    options.rewrite_all = None;
    options.max_files_to_rewrite = None;
    options.allow_mass_deletion = Some(true);
    // One run meets the table while some of its history is still young.
    let time_ms = world.state().pick(&[0, DAY_MS / 2, 2 * DAY_MS]);
    world.leap(time_ms).await;
    maintain_as_previewed(world, &options, "early").await;
    for number in 0..5 {
        world.leap(4 * DAY_MS).await;
        let before = world.state().pointer.clone();
        maintain_as_previewed(world, &options, &format!("last{number}")).await;
        let mut state = world.state();
        if state.pointer == before {
            let logged = state.table().metadata_log().unwrap();
            let leaked = state.objects.keys().find(|file| {
                file.starts_with(HOME) && !state.judge.needs(file) && !logged.contains(file)
            });
            let complaint = leaked.map(|file| format!("{file} is leaked"));
            return state.object(complaint);
        }
    }
    world.state().object(Some(
        "maintenance still commits in its fifth run on an unchanged table".to_owned(),
    ));
}

/// Makes a dry run and then a run, with no fault and no writer. The first must change nothing, and must list every
/// file that the second deletes.
async fn maintain_as_previewed(world: &World, options: &Options, run_id: &str) {
    let actor = Actor::new(world, "last", 0);
    let context = actor.context();
    let table = "db.t".parse().unwrap();
    let cleanup = || Cleanup::new(&context, &actor, &table, options, STATE, run_id);
    let before = world.state().objects.clone();

    let planned = DraftPlan::new(&context, &actor, &table, options, run_id)
        .await
        .map(|draft| draft.report())
        .ok();
    let preview = cleanup()
        .with_dry_run(true)
        .after(planned.as_ref())
        .run_due_steps(CleanupReports::default())
        .await;
    let has_changed = world.state().objects != before;
    world
        .state()
        .object(has_changed.then(|| "a dry run changed the store".to_owned()));

    let compaction = crate::compact(&context, &actor, &table, options)
        .await
        .map(|report| report.failures);
    let done = cleanup().run_due_steps(CleanupReports::default()).await;
    let mut state = world.state();
    let has_succeeded =
        |status| matches!(status, Status::Done | Status::DryRun | Status::NothingToDo);
    let failed = preview
        .reports()
        .chain(done.reports())
        .find(|report| !has_succeeded(report.status));
    state.object(
        failed.map(|report| format!("a clean-up without faults ended thus: {}", report.message)),
    );
    let is_compacted = compaction.as_ref().is_ok_and(Vec::is_empty);
    state.object(
        (!is_compacted).then(|| format!("a compaction without faults failed: {compaction:?}")),
    );

    let listed: HashSet<&String> = preview
        .reports()
        .flat_map(|report| &report.files)
        .map(|file| &file.path)
        .collect();
    let mut deleted = before
        .keys()
        .filter(|file| file.starts_with(HOME) && !state.objects.contains_key(*file));
    let complaint = deleted
        .find(|file| !listed.contains(file))
        .map(|file| format!("the dry run did not list {file}"));
    state.object(complaint);
}

fn options(world: &World) -> Options {
    let choices: [(&str, &[&str]); 14] = [
        ("retain-last", &["", "", "3"]),
        ("min-input-files", &["2", "2", "3"]),
        ("target-file-size-bytes", &["", "", "4000", "9000"]),
        ("max-chunk-size-bytes", &["", "", "6000"]),
        ("sort-order", &["", "", "", "text DESC", "zorder(id, text)"]),
        ("rewrite-all", &["", "", "", "true"]),
        ("delete-file-threshold", &["", "", "1"]),
        ("equality-delete-file-threshold", &["", "1", "2"]),
        ("output-spec-id", &["", "", "", "current"]),
        ("max-files-to-rewrite", &["", "", "", "", "3"]),
        ("min-input-manifests", &["", "2"]),
        ("verify", &["", "", "", "", "", "true"]),
        ("rewrite-method", &["", "", "", "", "", "", "", "arrow"]),
        ("orphans-interval", &["0s"]),
    ];
    let (mut state, mut options) = (world.state(), Options::default());
    for (name, text) in choices
        .map(|(name, texts)| (name, state.pick(texts)))
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
    {
        options.set(name, text).unwrap();
    }
    options.verify = state.verifies.or(options.verify);
    state.note(format!("options {}", serde_json::json!(options)));
    options
}

impl Maintainer<'_> {
    /// Runs one invocation in a process of its own, which may be short of time. Gives nothing if it crashed.
    async fn step<T>(&self, work: impl AsyncFnOnce(Actor, Context) -> T) -> Option<T> {
        let _running = self.world.steps.read().await;
        let actor = Actor::new(self.world, self.name, self.skew_ms);
        let time_ms = self
            .world
            .state()
            .pick(&[0, 150, 15 * MINUTE_MS, 15 * MINUTE_MS]);
        let context = actor
            .context()
            .with_deadline_ms(actor.context().now_ms() + time_ms);
        actor.survive(work(actor.clone(), context)).await
    }

    /// The same, sometimes with a twin at its side, and sometimes once more afterwards.
    async fn careless_step<T>(&self, work: impl AsyncFn(Actor, Context) -> T) -> Option<T> {
        let choice = self.world.state().below(6);
        match choice {
            0 => futures::join!(self.step(&work), self.step(&work)).0,
            1 => self.step(&work).await.and(self.step(&work).await),
            _ => self.step(&work).await,
        }
    }

    async fn compact(&self) {
        let compact = async |actor: Actor, _| {
            crate::compact(&actor.context(), &actor, &self.table, &self.options).await
        };
        let outcome = self
            .step(compact)
            .await
            .map(|outcome| outcome.map(|report| report.message));
        self.world
            .state()
            .note(format!("{} compacted: {outcome:?}", self.name));
    }

    async fn compact_in_steps(&self) {
        let folder = &format!("{STATE}/runs/{}", self.run_id);
        let plan = async |actor: Actor, context: Context| {
            DraftPlan::new(&context, &actor, &self.table, &self.options, &self.run_id)
                .await?
                .store(&context, folder)
                .await
                .map(drop)
        };
        let rewrite = async |_: Actor, context: Context| {
            let plan = StoredPlan::open(&context, folder).await?;
            plan.rewrite(&context, 0..plan.chunks())
                .await
                .map(|done| done.chunks_left == 0 && done.failures.is_empty())
        };
        let commit = async |actor: Actor, context: Context| {
            StoredPlan::open(&context, folder)
                .await?
                .commit(&context, &actor)
                .await
        };
        let _ = self.careless_step(plan).await;
        for _ in 0..MAX_INVOCATIONS {
            if let Some(Ok(true)) = self.careless_step(&rewrite).await {
                break;
            }
        }
        for _ in 0..3 {
            // The step wakes late, even after its files have been taken for orphans.
            if self.world.state().one_in(8) {
                self.world.leap(4 * DAY_MS).await;
            }
            self.world.dawdle(300).await;
            let outcome = self
                .careless_step(&commit)
                .await
                .map(|outcome| outcome.map(|report| (report.status, report.message)));
            self.world
                .state()
                .note(format!("{} committed: {outcome:?}", self.name));
            if matches!(outcome, Some(Ok((status, _))) if status != Status::Unknown) {
                break;
            }
        }
    }

    async fn clean_up(&self) {
        let mut so_far = CleanupReports::default();
        for _ in 0..MAX_INVOCATIONS {
            let step = async |actor: Actor, context: Context| {
                Cleanup::new(
                    &context,
                    &actor,
                    &self.table,
                    &self.options,
                    STATE,
                    &self.run_id,
                )
                .run_due_steps(so_far.clone())
                .await
            };
            match self.careless_step(step).await {
                Some(done) if done.needs_more_runs() => so_far = done,
                Some(done) if done.reports().all(|report| report.failures.is_empty()) => break,
                _ => {}
            }
        }
    }
}
