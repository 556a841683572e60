//! Finds the streaming jobs that need old snapshots in order to restart.
//!
//! A restarting writer walks back from the head to the last snapshot that it made. If it does not
//! find that snapshot, it commits the same rows again. A reader walks the other way, from the last
//! snapshot that it read, and fails if that has expired. Either way the job needs the whole chain
//! between that snapshot and the head.

use std::collections::{BTreeMap, HashSet};

use crate::report::SkipReason;
use crate::runtime::units::count_of;
use crate::spec::metadata::Snapshot;
use crate::spec::summary_keys::{CONVERTED_KEY, ROW_CUTOFF_KEY};

// The keys that streaming writers put in a snapshot's summary.
const FLINK_CHECKPOINT_KEY: &str = "flink.max-committed-checkpoint-id";
const FLINK_JOB_KEY: &str = "flink.job-id";
const FLINK_OPERATOR_KEY: &str = "flink.operator-id";
const SPARK_QUERY_KEY: &str = "spark.sql.streaming.queryId";
const KAFKA_OFFSETS_PREFIX: &str = "kafka.connect.offsets.";

/// A streaming job that depends on a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Dependant {
    /// One operator of a Flink job that writes to the table.
    FlinkJob {
        job_id: String,
        operator_id: Option<String>,
    },
    /// A Spark streaming writer, by its query id.
    SparkQuery(String),
    /// A Kafka Connect sink, by its control topic and its consumer group.
    KafkaConnect(String),
    /// Readers leave no trace in a table, so one is assumed that has read all that writers have
    /// committed.
    StreamingReader,
}

/// A job, and the snapshot of a branch from which it would restart.
pub(super) struct Dependency {
    pub dependant: Dependant,
    /// How far the snapshot lies behind the branch's head, whose own depth is 0.
    pub depth: usize,
}

/// Finds each job's newest snapshot in the ancestry of a branch, which starts at the head.
pub(super) fn dependencies_of(ancestry: &[&Snapshot]) -> Vec<Dependency> {
    let mut seen = HashSet::new();
    let mut dependencies = Vec::new();
    for (depth, snapshot) in ancestry.iter().enumerate() {
        for dependant in Dependant::of_summary(snapshot.summary()) {
            let is_its_newest = seen.insert(dependant.clone());
            if is_its_newest {
                dependencies.push(Dependency { dependant, depth });
            }
        }
    }
    dependencies
}

impl Dependant {
    /// The jobs that could restart from a snapshot with this summary.
    fn of_summary(mut summary: BTreeMap<String, String>) -> Vec<Self> {
        let mut dependants = Vec::new();
        if summary.contains_key(FLINK_CHECKPOINT_KEY)
            && let Some(job_id) = summary.remove(FLINK_JOB_KEY)
        {
            dependants.push(Self::FlinkJob {
                job_id,
                operator_id: summary.remove(FLINK_OPERATOR_KEY),
            });
        }

        if let Some(query_id) = summary.remove(SPARK_QUERY_KEY) {
            dependants.push(Self::SparkQuery(query_id));
        }

        for key in summary.keys() {
            if let Some(sink) = key.strip_prefix(KAFKA_OFFSETS_PREFIX) {
                dependants.push(Self::KafkaConnect(sink.to_owned()));
            }
        }

        let operation = summary.get("operation").map(String::as_str);
        let is_own = summary.contains_key(CONVERTED_KEY) || summary.contains_key(ROW_CUTOFF_KEY);
        if operation != Some("replace") && !is_own {
            dependants.push(Self::StreamingReader);
        }
        dependants
    }

    /// The fixed word under which a report lists the job.
    pub(super) fn skip_reason(&self) -> SkipReason {
        match self {
            Self::FlinkJob { .. } => SkipReason::FlinkCheckpoint,
            Self::SparkQuery(_) => SkipReason::SparkCheckpoint,
            Self::KafkaConnect(_) => SkipReason::KafkaConnectOffsets,
            Self::StreamingReader => SkipReason::StreamingReader,
        }
    }

    /// What a report calls the job.
    pub(super) fn name(&self) -> &str {
        match self {
            Self::FlinkJob { job_id, .. } => job_id,
            Self::SparkQuery(query_id) => query_id,
            Self::KafkaConnect(sink) => sink,
            Self::StreamingReader => "any streaming reader",
        }
    }

    /// Says that so many snapshots stay for the job's sake.
    pub(super) fn explain(&self, snapshots: usize) -> String {
        let name = self.name();
        let held = count_of(snapshots as u64, "snapshot");
        match self {
            Self::FlinkJob { .. } => format!(
                "Flink job {name} holds back {held}, which it needs to restore its last checkpoint"
            ),
            Self::SparkQuery(_) => format!(
                "Spark streaming query {name} holds back {held}, which it needs to find its last \
                 batch"
            ),
            Self::KafkaConnect(_) => format!(
                "Kafka Connect sink {name} holds back {held}, which it needs to find its last \
                 offsets"
            ),
            Self::StreamingReader => format!(
                "streaming readers may need {held} to go on from the last write, and no retention \
                 age is set"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dependants(entries: &[(&str, &str)]) -> Vec<Dependant> {
        let mut summary = BTreeMap::new();
        for (key, value) in entries {
            summary.insert(key.to_string(), value.to_string());
        }
        Dependant::of_summary(summary)
    }

    #[test]
    fn a_reader_is_assumed_for_every_snapshot_but_those_of_maintenance() {
        let reader = [Dependant::StreamingReader];
        assert_eq!(dependants(&[("operation", "append")]), reader);
        assert_eq!(dependants(&[("operation", "delete")]), reader);
        assert_eq!(dependants(&[]), reader);
        assert!(dependants(&[("operation", "replace")]).is_empty());
        assert!(dependants(&[("operation", "overwrite"), (CONVERTED_KEY, "0")]).is_empty());
    }

    #[test]
    fn a_flink_job_counts_only_with_a_checkpoint() {
        let job = ("flink.job-id", "j");
        assert_eq!(dependants(&[job]), [Dependant::StreamingReader]);

        let checkpoint = ("flink.max-committed-checkpoint-id", "7");
        let flink = Dependant::FlinkJob {
            job_id: "j".to_owned(),
            operator_id: None,
        };
        assert_eq!(
            dependants(&[job, checkpoint]),
            [flink, Dependant::StreamingReader]
        );
    }

    #[test]
    fn each_kafka_offsets_key_is_a_sink_of_its_own() {
        let found = dependants(&[
            ("kafka.connect.commit-id", "1"),
            ("kafka.connect.offsets.control.a", "{}"),
            ("kafka.connect.offsets.control.b", "{}"),
        ]);
        let expected = [
            Dependant::KafkaConnect("control.a".to_owned()),
            Dependant::KafkaConnect("control.b".to_owned()),
            Dependant::StreamingReader,
        ];
        assert_eq!(found, expected);
    }
}
