//! The state machine's executions.

use std::collections::HashSet;

use aws_sdk_sfn::Client;
use aws_sdk_sfn::types::ExecutionStatus;
use icepress::{Error, ErrorKind, Result};
use icepress_aws::internal::Refusal;
use serde_json::Value as Json;

use crate::functions::run::Caught;
use crate::functions::{Stack, setting};

pub(super) struct Executions {
    client: Client,
    state_machine: String,
}

pub(super) enum Fate {
    Running,
    Succeeded,
    /// With what it would have recorded, had it reached its last step.
    Ended(Error),
}

impl Executions {
    pub(super) async fn new(stack: &Stack) -> Result<Self> {
        let missing = || {
            Error::new(
                ErrorKind::InvalidInput,
                "ICEPRESS_STATE_MACHINE must name the state machine",
            )
        };
        Ok(Self {
            client: Client::new(stack.aws.config().await),
            state_machine: setting("ICEPRESS_STATE_MACHINE").ok_or_else(missing)?,
        })
    }

    /// The list may lag behind.
    pub(super) async fn running(&self) -> Result<HashSet<String>> {
        let request = self
            .client
            .list_executions()
            .state_machine_arn(&self.state_machine)
            .status_filter(ExecutionStatus::Running);
        let listed = request
            .max_results(1000)
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await;
        let listed = listed.map_err(|error| {
            Refusal::from(error).into_error("list the executions", "states:ListExecutions")
        })?;
        Ok(listed
            .into_iter()
            .filter(|execution| execution.map_run_arn.is_none())
            .map(|execution| execution.execution_arn)
            .collect())
    }

    pub(super) async fn fate(&self, execution: &str) -> Result<Fate> {
        let reply = match self
            .client
            .describe_execution()
            .execution_arn(execution)
            .send()
            .await
            .map_err(Refusal::from)
        {
            Ok(reply) => reply,
            Err(refusal) if refusal.code == "ExecutionDoesNotExist" => return Ok(Fate::Succeeded),
            Err(refusal) => {
                return Err(refusal
                    .into_error(&format!("check on {execution}"), "states:DescribeExecution"));
            }
        };
        Ok(match reply.status {
            ExecutionStatus::Running => Fate::Running,
            ExecutionStatus::Succeeded => Fate::Succeeded,
            ExecutionStatus::Aborted => Fate::Ended(Error::new(
                ErrorKind::Cancelled,
                "the execution was stopped",
            )),
            ExecutionStatus::TimedOut => {
                Fate::Ended(Error::new(ErrorKind::Other, "the execution timed out"))
            }
            _ => Fate::Ended(
                Caught {
                    error: reply.error,
                    cause: reply.cause,
                }
                .to_error(),
            ),
        })
    }

    /// Gives its ARN, unless the name has been used for another.
    pub(super) async fn start(&self, name: &str, input: &Json) -> Result<Option<String>> {
        let request = self
            .client
            .start_execution()
            .state_machine_arn(&self.state_machine)
            .name(name)
            .input(input.to_string());
        match request.send().await.map_err(Refusal::from) {
            Ok(reply) => Ok(Some(reply.execution_arn)),
            Err(refusal) if refusal.code == "ExecutionAlreadyExists" => Ok(None),
            Err(refusal) => Err(refusal.into_error(
                &format!("start the execution {name}"),
                "states:StartExecution",
            )),
        }
    }
}
