//! With a deadline that has already passed, every step does the least that it may. The work must
//! still get done, and come out as it does in one go.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use async_trait::async_trait;
use icepress::maintenance::{MaintenanceState, Run, RunCoverage, Step, StepRunner};
use icepress::{
    Ambient, CleanupReport, CleanupReports, Context, DraftPlan, Options, Status, Table,
};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use uuid::Uuid;

use crate::demo::{Demo, options};

/// A clock that moves only when it is told to, with the real ids.
struct ManualClock {
    now_ms: AtomicI64,
    real: Context,
}

#[async_trait]
impl Ambient for ManualClock {
    fn now_ms(&self) -> i64 {
        self.now_ms.load(Ordering::Relaxed)
    }

    async fn sleep(&self, _duration: Duration) {}

    fn uuid(&self) -> Uuid {
        self.real.ambient().uuid()
    }
}

/// A context with ten seconds to its deadline, in which writing a batch of rows takes one.
fn with_slow_writing(context: &Context) -> Context {
    let now_ms = context.ambient().now_ms();
    let clock = Arc::new(ManualClock {
        now_ms: AtomicI64::new(now_ms),
        real: context.clone(),
    });
    let context = context.clone().with_ambient(clock.clone());
    context
        .with_deadline_ms(now_ms + 10_000)
        .with_progress(move |_| {
            clock.now_ms.fetch_add(1000, Ordering::Relaxed);
        })
}

/// The first column of some data files, in the order of its values.
fn sorted_ids(demo: &Demo, names: impl Iterator<Item = String>) -> Vec<i64> {
    let mut ids = Vec::new();
    for name in names.filter(|name| name.ends_with(".parquet")) {
        let file = File::open(demo.path(&format!("demo/{name}"))).unwrap();
        for batch in ParquetRecordBatchReader::try_new(file, 1000).unwrap() {
            ids.extend(
                batch
                    .unwrap()
                    .column(0)
                    .as_primitive::<Int64Type>()
                    .values(),
            );
        }
    }
    ids.sort_unstable();
    ids
}

/// How many of the table's files have each extension.
async fn files_by_extension(demo: &Demo) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for name in demo.files().await {
        let extension = name.rsplit('.').next().unwrap();
        *counts.entry(extension.to_owned()).or_default() += 1;
    }
    counts
}

async fn compact(demo: &Demo, options: &Options) {
    let report = demo.table().await.compact(options).await.unwrap();
    assert_eq!(report.status, Status::Committed);
}

/// Compacts, and then cleans up under `context`. Gives the turns that the clean-up took too.
async fn maintain(demo: &Demo, context: &Context) -> (CleanupReports, u64) {
    let options = options(&[("expire-older-than", "0s"), ("compaction", "false")]);
    compact(demo, &options).await;

    let state = MaintenanceState::new(context, &demo.path("state"));
    let loaded = state.load_table(&demo.catalog, &demo.name).await.unwrap();
    let start = state.start_run(&loaded, &options, "run", "manual", RunCoverage::Whole);
    let mut run: Run = Run::new(start, false);
    run.admit(state.admit(&loaded, &options, false).await.unwrap(), None);

    let runner = StepRunner {
        context,
        catalog: &demo.catalog,
        state: &state,
        run_id: "run",
    };
    while run.next_step() == Step::CleanUp {
        assert!(run.cleanup().rounds < 500, "the clean-up makes no progress");
        let reports = runner.clean_up(&run).await;
        run.add_cleanup(reports);
    }
    (run.cleanup().reports.clone(), run.cleanup().rounds)
}

/// Takes a step past its deadline again and again until it ends. Gives each turn's report.
async fn late_turns(
    demo: &Demo,
    step: impl AsyncFn(&Table) -> CleanupReport,
) -> Vec<CleanupReport> {
    let late = demo.context.clone().with_deadline_ms(0);
    let table = demo
        .table_through(late, Arc::new(demo.catalog.clone()))
        .await;

    let mut reports = Vec::new();
    loop {
        assert!(reports.len() < 50, "the step makes no progress");
        let report = step(&table).await;
        let has_ended = report.status != Status::MoreRunsNeeded;
        reports.push(report);
        if has_ended {
            return reports;
        }
    }
}

// Spawning also shows that the steps can move between threads.
#[tokio::test(flavor = "multi_thread")]
async fn a_chunk_that_always_runs_late_commits_every_row_once() {
    let test = async {
        let demo = Demo::new().await;
        let Demo {
            context, catalog, ..
        } = &demo;
        let options = options(&[("max-files-to-rewrite", "6")]);
        let draft = DraftPlan::new(context, catalog, &demo.name, &options, "run")
            .await
            .unwrap();
        let plan = draft.store(context, &demo.path("plan")).await.unwrap();

        let late = context.clone().with_deadline_ms(0);
        for _ in 0..5 {
            assert_eq!(plan.rewrite(&late, 0..1).await.unwrap().chunks_left, 1);
            let report = plan.commit(context, catalog).await.unwrap();
            assert_eq!(report.status, Status::Failed);
        }
        assert_eq!(plan.rewrite(&late, 0..1).await.unwrap().chunks_done, 1);

        let report = plan.commit(context, catalog).await.unwrap();
        assert_eq!(report.status, Status::Committed);
        assert_eq!(report.files_rewritten, 6);
        assert_eq!(report.rows_written, 3000);
    };
    tokio::spawn(test).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sort_that_runs_late_while_it_writes_stops_and_later_parts_write_the_rest() {
    let demo = Demo::new().await;
    let Demo {
        context, catalog, ..
    } = &demo;
    let inputs = demo.files().await;
    let options = options(&[
        ("sort-order", "amount DESC"),
        ("target-file-size-bytes", "8000"),
        ("max-chunk-size-bytes", "1MB"),
        ("rewrite-all", "true"),
        ("verify", "true"),
    ]);
    let draft = DraftPlan::new(context, catalog, &demo.name, &options, "run")
        .await
        .unwrap();
    let plan = draft.store(context, &demo.path("plan")).await.unwrap();

    let mut interruptions = 0;
    loop {
        let hurried = with_slow_writing(context);
        let started_ms = hurried.ambient().now_ms();
        let rewritten = plan.rewrite(&hurried, 0..1).await.unwrap();
        assert!(rewritten.failures.is_empty(), "{:?}", rewritten.failures);
        assert!(hurried.ambient().now_ms() - started_ms <= 10_000);
        if rewritten.chunks_done == 1 {
            break;
        }
        interruptions += 1;
    }
    assert!(interruptions >= 2, "{interruptions}");

    assert!(
        plan.rewrite(context, 0..plan.chunks())
            .await
            .unwrap()
            .failures
            .is_empty()
    );
    let report = plan.commit(context, catalog).await.unwrap();
    assert_eq!(report.status, Status::Committed);
    let outputs = &demo.files().await - &inputs;
    let ids = sorted_ids(&demo, outputs.into_iter());
    assert!(ids.into_iter().eq(0..120_000));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clean_up_that_always_runs_late_deletes_what_an_unhurried_one_does() {
    let figures = |done: &CleanupReports| -> Vec<_> {
        done.reports()
            .map(|it| (it.status, it.snapshots_expired, it.files_deleted))
            .collect()
    };
    let test = async move {
        let unhurried = Demo::new().await;
        let (expected, one) = maintain(&unhurried, &unhurried.context).await;
        let hurried = Demo::new().await;
        let late = hurried.context.clone().with_deadline_ms(0);
        let (done, many) = maintain(&hurried, &late).await;

        assert!(one == 1 && many > 10, "{one} and {many} turns");
        assert_eq!(figures(&done), figures(&expected));
        assert_eq!(
            figures(&done),
            [
                (Status::Done, 0, 0),
                (Status::Done, 41, 323),
                (Status::Done, 0, 1)
            ]
        );
        assert_eq!(
            files_by_extension(&hurried).await,
            files_by_extension(&unhurried).await
        );
    };
    tokio::spawn(test).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn statistics_that_always_run_late_give_the_counts_of_unhurried_ones() {
    let counts = |report: &CleanupReport| -> Vec<_> {
        let columns = &report.distinct_counts.as_ref().unwrap().columns;
        columns
            .iter()
            .map(|it| (it.name.clone(), it.distinct))
            .collect()
    };
    let options = options(&[]);
    let unhurried = Demo::new().await;
    let expected = unhurried.table().await.compute_statistics(&options).await;

    // Each turn reads one file, so the same rows are first put in fewer files.
    let hurried = Demo::new().await;
    compact(&hurried, &options).await;
    let step = async |table: &Table| table.compute_statistics(&options).await;
    let turns = late_turns(&hurried, step).await;

    assert!(turns.len() >= 3, "{} turns", turns.len());
    assert_eq!(counts(&expected).len(), 4);
    assert_eq!(counts(turns.last().unwrap()), counts(&expected));
}

#[tokio::test(flavor = "multi_thread")]
async fn row_retention_that_always_runs_late_removes_each_old_row_once() {
    const NOON_OF_THE_SECOND_DAY_MS: i64 = 1_767_355_200_000;
    let demo = Demo::new().await;
    // The first day's files are wholly old. In this order, all of the second day's straddle noon.
    let order = [("sort-order", "amount"), ("target-file-size-bytes", "50KB")];
    compact(&demo, &options(&order)).await;

    let age_ms = demo.context.ambient().now_ms() - NOON_OF_THE_SECOND_DAY_MS;
    let options = options(&[
        ("row-ttl", &format!("{}s", age_ms / 1000)),
        ("row-ttl-column", "happened_at"),
        ("row-ttl-from", "clock"),
        ("row-ttl-lateness", "0s"),
        ("row-ttl-max-share", "0.6"),
    ]);
    let before = demo.files().await;
    let turns = late_turns(&demo, async |table| table.expire_rows(&options).await).await;

    assert!(turns.len() >= 4, "{} turns", turns.len());
    assert_eq!(turns.last().unwrap().status, Status::Done);
    let figures = turns.iter().filter_map(|it| it.rows.as_ref());
    assert_eq!(figures.map(|it| it.rows_removed).sum::<u64>(), 60_000);

    // The second day has every third run of 500 ids, and its afternoon has those from 60,000.
    let afternoon = (60_000..120_000).filter(|id| id / 500 % 3 == 1);
    let outputs = &demo.files().await - &before;
    assert!(
        sorted_ids(&demo, outputs.into_iter())
            .into_iter()
            .eq(afternoon)
    );
}
