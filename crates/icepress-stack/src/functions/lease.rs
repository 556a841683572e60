//! A table's lease, as executions hold it.

use aws_sdk_sfn::types::ExecutionStatus;
use icepress::Result;

use super::Stack;
use super::run::Run;

/// Takes it, even from an execution that was stopped. If a live one holds it, names that one.
pub(super) async fn acquire(stack: &Stack, run: &Run) -> Result<Option<String>> {
    let mut lease = stack.lake.lease(&run.ticket.key.identity, &run.ticket.run);
    let Some(holder) = lease.acquire(None).await? else {
        return Ok(None);
    };
    if holder.starts_with("arn:") {
        match aws_sdk_sfn::Client::new(stack.aws.config().await)
            .describe_execution()
            .execution_arn(&holder)
            .send()
            .await
        {
            Ok(execution) if execution.status != ExecutionStatus::Running => {
                return lease.acquire(Some(&holder)).await;
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(
                    "whether {holder} is still running is not known: {}",
                    icepress_aws::internal::causes(&error)
                )
            }
        }
    }
    Ok(Some(holder))
}

pub(super) async fn renew(stack: &Stack, run: &Run) {
    if !run.holds_lease {
        return;
    }
    match stack
        .lake
        .lease(&run.ticket.key.identity, &run.ticket.run)
        .acquire(None)
        .await
    {
        Ok(None) => {}
        Ok(Some(holder)) => tracing::warn!("the lease of {} has passed to {holder}", run.table()),
        Err(error) => tracing::warn!("the lease of {} was not renewed: {error}", run.table()),
    }
}

pub(super) async fn release(stack: &Stack, run: &Run) {
    if run.holds_lease {
        stack
            .lake
            .lease(&run.ticket.key.identity, &run.ticket.run)
            .release()
            .await;
    }
}
