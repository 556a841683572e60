//! Reports to those who watch the stack: metrics in CloudWatch's embedded format, and messages to
//! the stack's SNS topic.

use aws_sdk_sns::Client;
use icepress::maintenance::RunRecord;
use icepress::{Error, Status};
use icepress_aws::internal::Refusal;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{Stack, cut, setting};

/// The longest subject that SNS takes.
const MAX_SUBJECT_CHARS: usize = 99;

/// One value of a CloudWatch metric.
pub(super) struct Metric {
    name: &'static str,
    unit: Unit,
    value: u64,
}

/// A unit of a metric, under CloudWatch's name for it.
#[derive(Serialize)]
enum Unit {
    Count,
    Bytes,
    Seconds,
}

impl Metric {
    pub(super) fn count(name: &'static str, value: u64) -> Self {
        Self {
            name,
            unit: Unit::Count,
            value,
        }
    }

    fn bytes(name: &'static str, value: u64) -> Self {
        Self {
            name,
            unit: Unit::Bytes,
            value,
        }
    }

    fn seconds(name: &'static str, value: u64) -> Self {
        Self {
            name,
            unit: Unit::Seconds,
            value,
        }
    }
}

/// Emits the metrics of a run that has ended, and tells the stack's topic if the run failed.
pub(super) async fn announce(stack: &Stack, run: &RunRecord) {
    let has_succeeded = matches!(
        run.status,
        Status::Done | Status::NothingToDo | Status::Observed
    );
    let seconds = (run.duration_ms.max(0) as u64).div_ceil(1000);
    let metrics = [
        Metric::count("FilesCompacted", run.files_compacted),
        Metric::bytes("BytesCompacted", run.bytes_compacted),
        Metric::count("FilesDeleted", run.files_deleted),
        Metric::bytes("BytesDeleted", run.bytes_deleted),
        Metric::count("RunsSucceeded", u64::from(has_succeeded)),
        Metric::count("RunsFailed", u64::from(run.failure.is_some())),
        Metric::seconds("RunSeconds", seconds),
    ];
    let fields = json!({"Table": run.table, "Status": run.status, "Execution": run.run});
    emit(stack, &metrics, fields);

    if let Some(failure) = &run.failure
        && let Some(topic) = setting("ICEPRESS_TOPIC")
    {
        publish_failure(stack, &topic, run, failure).await;
    }
}

/// Prints one log line from which CloudWatch takes `metrics`. The line has the members of `fields`
/// too.
///
/// Each value of a dimension is billed as a metric of its own, so the stack is the only dimension,
/// and a table's name is only a field.
pub(super) fn emit(stack: &Stack, metrics: &[Metric], mut fields: Json) {
    let declarations: Vec<Json> = metrics
        .iter()
        .map(|metric| json!({"Name": metric.name, "Unit": metric.unit}))
        .collect();
    fields["_aws"] = json!({
        "Timestamp": stack.now_ms(),
        "CloudWatchMetrics": [{
            "Namespace": "icepress",
            "Dimensions": [["Stack"]],
            "Metrics": declarations,
        }],
    });

    let stack_name = setting("ICEPRESS_STACK").unwrap_or_else(|| "icepress".to_owned());
    fields["Stack"] = stack_name.into();
    for metric in metrics {
        fields[metric.name] = metric.value.into();
    }
    println!("{fields}");
}

/// Tells the topic of a failed run. If the message cannot be sent, that is only logged.
async fn publish_failure(stack: &Stack, topic: &str, run: &RunRecord, failure: &Error) {
    let table = &run.table;
    let event = if run.suspended {
        "is suspended"
    } else {
        "failed"
    };

    let mut message = format!(
        "The maintenance of {table} {event}.\n\nCause: {failure}\nExecution: {}\n",
        run.run
    );
    if run.suspended {
        let stack_name = setting("ICEPRESS_STACK").unwrap_or_default();
        message += &format!(
            "\nIt has failed four times in a row. \
             Mend the cause, then run: icepress resume {table} --stack {stack_name}\n"
        );
    }
    let subject = format!("icepress: {table} {event}");
    let ascii_subject = subject.replace(|letter: char| !letter.is_ascii(), "?");

    let reply = Client::new(stack.aws.config().await)
        .publish()
        .topic_arn(topic)
        .subject(cut(&ascii_subject, MAX_SUBJECT_CHARS))
        .message(message)
        .send()
        .await;
    if let Err(error) = reply {
        let error = Refusal::from(error).into_error("send a notice", "sns:Publish");
        tracing::error!("{error}");
    }
}
