//! With a deadline that has already passed, every step does the least that it may. The work must
//! still get done, and come out as it does in one go.

use std::collections::BTreeMap;

use icepress::maintenance::{MaintenanceState, Run, RunCoverage, Step, StepRunner};
use icepress::{CleanupReports, Context, DraftPlan, Status};

use crate::demo::{Demo, options};

/// How many of the table's files have each extension.
async fn files_by_extension(demo: &Demo) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for name in demo.files().await {
        let extension = name.rsplit('.').next().unwrap();
        *counts.entry(extension.to_owned()).or_default() += 1;
    }
    counts
}

/// Compacts, and then cleans up under `context`. Gives the turns that the clean-up took too.
async fn maintain(demo: &Demo, context: &Context) -> (CleanupReports, u64) {
    let options = options(&[("expire-older-than", "0s"), ("compaction", "false")]);
    let report = demo.table().await.compact(&options).await.unwrap();
    assert_eq!(report.status, Status::Committed);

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
