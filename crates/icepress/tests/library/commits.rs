//! Every kind of commit meets every kind of answer from its catalog.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use icepress::{
    Ambient, Catalog, Context, Error, ErrorKind, Neighbour, Options, Result, SqliteCatalog, Status,
    Swap, TableName,
};
use uuid::Uuid;

use crate::demo::{Demo, options};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Compaction,
    ManifestMerge,
    Expiry,
    RowRetention,
    Tag,
    Statistics,
}

const KINDS: [Kind; 6] = [
    Kind::Compaction,
    Kind::ManifestMerge,
    Kind::Expiry,
    Kind::RowRetention,
    Kind::Tag,
    Kind::Statistics,
];

/// The demo writes 240 files of 500 rows.
const DEMO_ROWS: u64 = 240 * 500;

/// An hour into 2 January 2026, the second of the demo's days.
const CUTOFF_MS: i64 = 1_767_315_600_000;

/// What a catalog does with one attempt.
#[derive(Clone, Copy)]
enum Answer {
    Throttle,
    Deny,
    Conflict,
    /// The commit lands, and no answer comes.
    LandSilently,
    /// The commit lands, and the answer is that to a repeat of the request.
    LandButConflict,
    /// The commit does not land, and no answer comes.
    Silence,
    /// The answer is a refusal, and the commit lands after the table has been looked at once.
    ThrottleButLandLater,
    /// The answer is a refusal, and the commit lands just ahead of the next attempt.
    ThrottleButLandBeforeNext,
}

/// Answers attempts by its script, and properly once that has run out.
struct ScriptedCatalog {
    real: SqliteCatalog,
    script: Mutex<Script>,
}

#[derive(Default)]
struct Script {
    answers: VecDeque<Answer>,
    attempts: usize,
    late_swap: Option<LateSwap>,
}

struct LateSwap {
    base: String,
    new: String,
    looks_to_wait: usize,
}

/// The real clock and ids, with no time spent in pauses.
struct Impatient(Context);

/// What came of one operation.
struct Trial {
    status: Status,
    attempts: usize,
    has_table_changed: bool,
    added_files: BTreeSet<String>,
    deleted_files: BTreeSet<String>,
}

#[async_trait]
impl Catalog for ScriptedCatalog {
    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        let due = self.script.lock().unwrap().late_swap.take_if(|late| {
            let is_due = late.looks_to_wait == 0;
            late.looks_to_wait = late.looks_to_wait.saturating_sub(1);
            is_due
        });
        if let Some(late) = due {
            let _ = self.real.swap(table, &late.base, &late.new).await?;
        }
        self.real.metadata_location(table).await
    }

    async fn swap(&self, table: &TableName, base: &str, new: &str) -> Result<Swap> {
        let overtaking = self.script.lock().unwrap().late_swap.take();
        if let Some(late) = overtaking {
            let _ = self.real.swap(table, &late.base, &late.new).await?;
        }

        let answer = {
            let mut script = self.script.lock().unwrap();
            script.attempts += 1;
            script.answers.pop_front()
        };
        let throttled = Error::new(ErrorKind::Transient, "slow down");
        let silence = Swap::Unknown(Error::new(ErrorKind::Transient, "no answer"));

        match answer {
            None => self.real.swap(table, base, new).await,
            Some(Answer::Throttle) => Err(throttled),
            Some(Answer::Deny) => Err(Error::new(ErrorKind::AccessDenied, "denied")),
            Some(Answer::Conflict) => Ok(Swap::Conflict),
            Some(Answer::Silence) => Ok(silence),
            Some(Answer::LandSilently) => self.real.swap(table, base, new).await.and(Ok(silence)),
            Some(Answer::LandButConflict) => self
                .real
                .swap(table, base, new)
                .await
                .and(Ok(Swap::Conflict)),
            Some(late @ (Answer::ThrottleButLandLater | Answer::ThrottleButLandBeforeNext)) => {
                self.script.lock().unwrap().late_swap = Some(LateSwap {
                    base: base.to_owned(),
                    new: new.to_owned(),
                    looks_to_wait: match late {
                        Answer::ThrottleButLandLater => 1,
                        _ => usize::MAX,
                    },
                });
                Err(throttled)
            }
        }
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        self.real.namespaces().await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        self.real.tables(namespace).await
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        self.real.neighbours(table).await
    }
}

#[async_trait]
impl Ambient for Impatient {
    fn now_ms(&self) -> i64 {
        self.0.ambient().now_ms()
    }

    async fn sleep(&self, _duration: Duration) {}

    fn uuid(&self) -> Uuid {
        self.0.ambient().uuid()
    }
}

impl Kind {
    fn success(self) -> Status {
        match self {
            Self::Compaction => Status::Committed,
            _ => Status::Done,
        }
    }

    fn adds_snapshot(self) -> bool {
        matches!(
            self,
            Self::Compaction | Self::ManifestMerge | Self::RowRetention
        )
    }
}

/// Makes one kind of commit, checks that the table is still whole, and puts it back as it was.
async fn try_commit(demo: &Demo, kind: Kind, answers: &[Answer]) -> Trial {
    let backup = demo.back_up().await;
    let catalog = Arc::new(ScriptedCatalog {
        real: demo.catalog.clone(),
        script: Mutex::new(Script {
            answers: answers.iter().copied().collect(),
            ..Script::default()
        }),
    });
    let impatient = Arc::new(Impatient(demo.context.clone()));
    let context = demo.context.clone().with_ambient(impatient);
    let table = demo.table_through(context, catalog.clone()).await;
    let files_before = demo.files().await;
    let metadata_before = demo.metadata_location().await;

    let row_ttl = format!("{}s", (demo.context.ambient().now_ms() - CUTOFF_MS) / 1000);
    let options = options(&[
        ("max-files-to-rewrite", "6"),
        ("expire-older-than", "0s"),
        ("row-ttl", &row_ttl),
        ("row-ttl-column", "happened_at"),
        ("row-ttl-from", "clock"),
        ("restore-points", "7 daily"),
        ("statistics-columns", "kind"),
    ]);
    let status = match kind {
        Kind::Compaction => table
            .compact(&options)
            .await
            .map_or(Status::Failed, |it| it.status),
        Kind::ManifestMerge => table.rewrite_manifests(&options).await.status,
        Kind::Expiry => table.expire(&options).await.status,
        Kind::RowRetention => table.expire_rows(&options).await.status,
        Kind::Tag => table.tag(&options).await.status,
        Kind::Statistics => table.compute_statistics(&options).await.status,
    };

    let files_after = demo.files().await;
    let has_table_changed = demo.metadata_location().await != metadata_before;
    let rows = rows_of_live_files(demo, &files_after).await;
    if kind == Kind::RowRetention && has_table_changed {
        assert!(
            (DEMO_ROWS / 2..DEMO_ROWS).contains(&rows),
            "{rows} rows are left"
        );
    } else {
        assert_eq!(rows, DEMO_ROWS);
    }
    let attempts = catalog.script.lock().unwrap().attempts;
    demo.restore(backup).await;
    Trial {
        status,
        attempts,
        has_table_changed,
        added_files: &files_after - &files_before,
        deleted_files: &files_before - &files_after,
    }
}

/// Counts the table's rows, and checks that each live file is among `files`. Planning reads the
/// metadata and every manifest, and this plan names every data file.
async fn rows_of_live_files(demo: &Demo, files: &BTreeSet<String>) -> u64 {
    let mut options = Options::default();
    options.rewrite_all = Some(true);
    let plan = demo.table().await.plan(&options).await.unwrap();

    let plan = serde_json::json!(plan);
    let mut rows = 0;
    for chunk in plan["chunks"].as_array().unwrap() {
        for input in chunk["inputs"].as_array().unwrap() {
            let path = input["file"]["path"].as_str().unwrap();
            assert!(
                files.iter().any(|name| path.ends_with(name)),
                "{path} is gone"
            );
            rows += input["file"]["record_count"].as_u64().unwrap();
        }
    }
    rows
}

fn count_ending(files: &BTreeSet<String>, ending: &str) -> usize {
    files.iter().filter(|name| name.ends_with(ending)).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn throttled_and_beaten_attempts_are_repeated_and_leave_nothing_behind() {
    let demo = Demo::new().await;
    for kind in KINDS {
        let answers = [Answer::Throttle, Answer::Conflict, Answer::Throttle];
        let trial = try_commit(&demo, kind, &answers).await;

        assert_eq!(trial.status, kind.success(), "{kind:?}");
        assert_eq!(trial.attempts, 4, "{kind:?}");
        assert_eq!(
            count_ending(&trial.added_files, ".metadata.json"),
            1,
            "{kind:?}"
        );
        let manifest_lists = trial.added_files.iter().filter(|it| it.contains("/snap-"));
        let expected = usize::from(kind.adds_snapshot());
        assert_eq!(manifest_lists.count(), expected, "{kind:?}");
        let expected = usize::from(kind == Kind::Statistics);
        assert_eq!(
            count_ending(&trial.added_files, ".stats"),
            expected,
            "{kind:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_certainly_failed_leaves_the_tables_folder_as_it_was() {
    let demo = Demo::new().await;
    for kind in KINDS {
        for (answer, status, attempts) in [
            (Answer::Deny, Status::Failed, 1),
            (Answer::Throttle, Status::Failed, 5),
            (Answer::Conflict, Status::Conflict, 51),
        ] {
            let trial = try_commit(&demo, kind, &[answer; 100]).await;

            assert_eq!(
                (trial.status, trial.attempts),
                (status, attempts),
                "{kind:?}"
            );
            assert!(!trial.has_table_changed, "{kind:?}");
            assert_eq!(trial.added_files, BTreeSet::new(), "{kind:?}");
            assert_eq!(trial.deleted_files, BTreeSet::new(), "{kind:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_landed_is_recognised_whatever_the_answer() {
    let demo = Demo::new().await;
    for kind in KINDS {
        for answer in [
            Answer::LandSilently,
            Answer::LandButConflict,
            Answer::ThrottleButLandLater,
        ] {
            let trial = try_commit(&demo, kind, &[answer]).await;

            assert_eq!(
                (trial.status, trial.attempts),
                (kind.success(), 1),
                "{kind:?}"
            );
            assert!(trial.has_table_changed, "{kind:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_attempt_that_overtakes_the_next_keeps_its_files_whatever_that_one_is_told() {
    let demo = Demo::new().await;
    for kind in KINDS {
        for second in [Answer::Conflict, Answer::Deny, Answer::Silence] {
            let trial = try_commit(&demo, kind, &[Answer::ThrottleButLandBeforeNext, second]).await;

            assert_eq!(
                (trial.status, trial.attempts),
                (kind.success(), 2),
                "{kind:?}"
            );
            assert!(trial.has_table_changed, "{kind:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_deleted_or_repeated_while_the_outcome_is_unknown() {
    let demo = Demo::new().await;
    for kind in KINDS {
        let trial = try_commit(&demo, kind, &[Answer::Silence]).await;

        assert_eq!(
            (trial.status, trial.attempts),
            (Status::Unknown, 1),
            "{kind:?}"
        );
        assert_eq!(trial.deleted_files, BTreeSet::new(), "{kind:?}");
        assert_eq!(
            count_ending(&trial.added_files, ".metadata.json"),
            1,
            "{kind:?}"
        );
        let wrote_manifests = count_ending(&trial.added_files, ".avro") > 0;
        assert_eq!(wrote_manifests, kind.adds_snapshot(), "{kind:?}");
        let wrote_data = count_ending(&trial.added_files, ".parquet") > 0;
        assert_eq!(wrote_data, kind == Kind::Compaction, "{kind:?}");
    }
}
