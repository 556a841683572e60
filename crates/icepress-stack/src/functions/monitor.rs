//! Metrics, in CloudWatch's embedded format, and notices to the stack's topic.

use icepress::Status;
use icepress::maintenance::RunRecord;
use icepress_aws::internal::Refusal;
use serde_json::{Value as Json, json};

use super::{Stack, cut, setting};

/// What SNS takes as a subject.
const MAX_SUBJECT_CHARS: usize = 99;

/// Reports a run that has ended.
pub(super) async fn announce(stack: &Stack, run: &RunRecord) {
    let metrics = [
        ("FilesCompacted", run.files_compacted),
        ("BytesCompacted", run.bytes_compacted),
        ("FilesDeleted", run.files_deleted),
        ("BytesDeleted", run.bytes_deleted),
        (
            "RunsSucceeded",
            matches!(
                run.status,
                Status::Done | Status::NothingToDo | Status::Observed
            )
            .into(),
        ),
        ("RunsFailed", run.failure.is_some().into()),
        ("RunSeconds", (run.duration_ms.max(0) as u64).div_ceil(1000)),
    ];
    emit(
        stack,
        &metrics,
        json!({"Table": run.table, "Status": run.status, "Execution": run.run}),
    );

    let Some((failure, topic)) = run.failure.as_ref().zip(setting("ICEPRESS_TOPIC")) else {
        return;
    };
    let (table, event) = (
        &run.table,
        if run.suspended {
            "is suspended"
        } else {
            "failed"
        },
    );
    let mut message = format!(
        "The maintenance of {table} {event}.\n\nCause: {failure}\nExecution: {}\n",
        run.run
    );
    if run.suspended {
        let name = setting("ICEPRESS_STACK").unwrap_or_default();
        message += &format!(
            "\nIt has failed four times in a row. Mend the cause, then run: icepress resume {table} --stack {name}\n"
        );
    }
    let subject =
        format!("icepress: {table} {event}").replace(|letter: char| !letter.is_ascii(), "?");
    let request = aws_sdk_sns::Client::new(stack.aws.config().await)
        .publish()
        .topic_arn(topic);
    if let Err(error) = request
        .subject(cut(&subject, MAX_SUBJECT_CHARS))
        .message(message)
        .send()
        .await
    {
        tracing::error!(
            "{}",
            Refusal::from(error).into_error("send a notice", "sns:Publish")
        );
    }
}

/// Each value of a dimension is billed as a metric of its own, so a table's name is only a field.
pub(super) fn emit(stack: &Stack, metrics: &[(&str, u64)], mut fields: Json) {
    let unit = |name: &str| {
        ["Bytes", "Seconds"]
            .into_iter()
            .find(|unit| name.contains(unit))
            .unwrap_or("Count")
    };
    let declared: Vec<Json> = metrics
        .iter()
        .map(|(name, _)| json!({"Name": name, "Unit": unit(name)}))
        .collect();
    fields["_aws"] = json!({
        "Timestamp": stack.now_ms(),
        "CloudWatchMetrics": [{"Namespace": "icepress", "Dimensions": [["Stack"]], "Metrics": declared}],
    });
    fields["Stack"] = setting("ICEPRESS_STACK")
        .unwrap_or_else(|| "icepress".to_owned())
        .into();
    metrics
        .iter()
        .for_each(|&(name, value)| fields[name] = value.into());
    println!("{fields}");
}
