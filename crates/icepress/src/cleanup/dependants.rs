//! Streaming jobs that need old snapshots in order to restart.
//!
//! A restarting writer walks back from the head to the last snapshot that it made. If it does not find it, it
//! commits the same rows again. A reader walks the other way, from the last snapshot that it read, and fails if that
//! has expired. Either way the job needs the whole chain between that snapshot and the head.

use std::collections::{BTreeMap, HashSet};

use crate::report::SkipReason;
use crate::runtime::units::count_of;
use crate::spec::metadata::Snapshot;

const KAFKA_OFFSETS_PREFIX: &str = "kafka.connect.offsets.";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Dependant {
    FlinkJob {
        job_id: String,
        operator_id: Option<String>,
    },
    SparkQuery(String),
    /// A sink, by its control topic and its consumer group.
    KafkaConnect(String),
    /// Readers leave no trace in a table, so one is assumed that has read all that writers have committed.
    StreamingReader,
}

impl Dependant {
    /// The jobs that depend on a branch, each with the place of its snapshot in `line`, which starts at the head.
    pub(super) fn of_branch(line: &[&Snapshot]) -> Vec<(Self, usize)> {
        let mut seen = HashSet::new();
        let mut newest = Vec::new();
        for (at, snapshot) in line.iter().enumerate() {
            for dependant in Self::of_summary(snapshot.summary()) {
                if seen.insert(dependant.clone()) {
                    newest.push((dependant, at));
                }
            }
        }
        newest
    }

    fn of_summary(mut summary: BTreeMap<String, String>) -> Vec<Self> {
        let mut dependants = Vec::new();
        if summary.contains_key("flink.max-committed-checkpoint-id")
            && let Some(job_id) = summary.remove("flink.job-id")
        {
            dependants.push(Self::FlinkJob {
                job_id,
                operator_id: summary.remove("flink.operator-id"),
            });
        }
        if let Some(query_id) = summary.remove("spark.sql.streaming.queryId") {
            dependants.push(Self::SparkQuery(query_id));
        }
        for sink in summary
            .keys()
            .filter_map(|key| key.strip_prefix(KAFKA_OFFSETS_PREFIX))
        {
            dependants.push(Self::KafkaConnect(sink.to_owned()));
        }
        if summary
            .get("operation")
            .is_none_or(|operation| operation != "replace")
        {
            dependants.push(Self::StreamingReader);
        }
        dependants
    }

    /// The fixed word under which a report lists it.
    pub(super) fn reason(&self) -> SkipReason {
        match self {
            Self::FlinkJob { .. } => SkipReason::FlinkCheckpoint,
            Self::SparkQuery(_) => SkipReason::SparkCheckpoint,
            Self::KafkaConnect(_) => SkipReason::KafkaConnectOffsets,
            Self::StreamingReader => SkipReason::StreamingReader,
        }
    }

    pub(super) fn name(&self) -> &str {
        match self {
            Self::FlinkJob { job_id: name, .. }
            | Self::SparkQuery(name)
            | Self::KafkaConnect(name) => name,
            Self::StreamingReader => "any streaming reader",
        }
    }

    /// Says that so many snapshots stay for its sake.
    pub(super) fn explain(&self, snapshots: usize) -> String {
        let name = self.name();
        let held = count_of(snapshots as u64, "snapshot");
        match self {
            Self::FlinkJob { .. } => {
                format!(
                    "Flink job {name} holds back {held}, which it needs to restore its last checkpoint"
                )
            }
            Self::SparkQuery(_) => {
                format!(
                    "Spark streaming query {name} holds back {held}, which it needs to find its last batch"
                )
            }
            Self::KafkaConnect(_) => {
                format!(
                    "Kafka Connect sink {name} holds back {held}, which it needs to find its last offsets"
                )
            }
            Self::StreamingReader => {
                format!(
                    "streaming readers may need {held} to go on from the last write, and no retention age is set"
                )
            }
        }
    }
}
