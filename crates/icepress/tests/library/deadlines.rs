//! With a deadline that has already passed, every step does the least that it may. The work must
//! still get done, and come out as it does in one go.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;
use icepress::{
    Cleanup, CleanupReports, Context, DraftPlan, LocalStore, Options, SqliteCatalog, Status, Store,
    TableName,
};

struct Demo {
    folder: tempfile::TempDir,
    context: Context,
    catalog: SqliteCatalog,
    table: TableName,
}

impl Demo {
    async fn new() -> Self {
        let (folder, context) = (
            tempfile::tempdir().unwrap(),
            Context::new(Arc::new(LocalStore::default())),
        );
        let (catalog, table) = icepress::create_demo_table(&context, folder.path())
            .await
            .unwrap();
        Self {
            folder,
            context,
            catalog,
            table,
        }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// How many of the table's files have each extension.
    async fn files(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for file in LocalStore::default()
            .list(&self.path("demo"), None)
            .try_concat()
            .await
            .unwrap()
        {
            *counts
                .entry(file.name.rsplit('.').next().unwrap().to_owned())
                .or_default() += 1;
        }
        counts
    }

    /// Compacts, then cleans up under `context`. Gives the steps that the clean-up took too.
    async fn maintain(&self, context: &Context) -> (CleanupReports, usize) {
        let state = self.path("state");
        let mut options = Options::default();
        options.set("expire-older-than", "0s").unwrap();
        let report = icepress::compact(&self.context, &self.catalog, &self.table, &options)
            .await
            .unwrap();
        assert_eq!(report.status, Status::Committed);
        let (cleanup, mut done) = (
            Cleanup::new(context, &self.catalog, &self.table, &options, &state, "run"),
            CleanupReports::default(),
        );
        let mut steps = 0;
        while steps == 0 || done.needs_more_runs() {
            (done, steps) = (cleanup.run_due_steps(done).await, steps + 1);
            assert!(steps < 500, "the clean-up makes no progress");
        }
        (done, steps)
    }
}

// Spawning also shows that the steps can move between threads.
#[tokio::test(flavor = "multi_thread")]
async fn a_chunk_that_always_runs_late_commits_every_row_once() {
    let run = async {
        let (demo, mut options) = (Demo::new().await, Options::default());
        options.set("max-files-to-rewrite", "6").unwrap();
        let draft = DraftPlan::new(&demo.context, &demo.catalog, &demo.table, &options, "run")
            .await
            .unwrap();
        let plan = draft
            .store(&demo.context, &demo.path("plan"))
            .await
            .unwrap();
        let late = demo.context.clone().with_deadline_ms(0);
        for _ in 0..5 {
            assert_eq!(plan.rewrite(&late, 0..1).await.unwrap().chunks_left, 1);
            assert_eq!(
                plan.commit(&demo.context, &demo.catalog)
                    .await
                    .unwrap()
                    .status,
                Status::Failed
            );
        }
        assert_eq!(plan.rewrite(&late, 0..1).await.unwrap().chunks_done, 1);
        let report = plan.commit(&demo.context, &demo.catalog).await.unwrap();
        assert_eq!(
            (report.status, report.files_rewritten, report.rows_written),
            (Status::Committed, 6, 3000)
        );
    };
    tokio::spawn(run).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clean_up_that_always_runs_late_deletes_what_an_unhurried_one_does() {
    let run = async {
        let (unhurried, hurried) = (Demo::new().await, Demo::new().await);
        let (expected, one) = unhurried.maintain(&unhurried.context).await;
        let (done, many) = hurried
            .maintain(&hurried.context.clone().with_deadline_ms(0))
            .await;
        assert!(one == 1 && many > 10, "{one} and {many} steps");
        let figures = |done: &CleanupReports| {
            done.reports()
                .map(|report| {
                    (
                        report.status,
                        report.snapshots_expired,
                        report.files_deleted,
                    )
                })
                .collect::<Vec<_>>()
        };
        assert_eq!(figures(&done), figures(&expected));
        assert_eq!(
            figures(&done),
            [
                (Status::Done, 0, 0),
                (Status::Done, 41, 323),
                (Status::Done, 0, 1)
            ]
        );
        assert_eq!(hurried.files().await, unhurried.files().await);
    };
    tokio::spawn(run).await.unwrap();
}
