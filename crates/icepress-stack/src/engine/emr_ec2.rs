//! Runs a statement with Spark, as a step of an EMR cluster.

use async_trait::async_trait;
use aws_sdk_emr::config::retry::RetryConfig;
use aws_sdk_emr::types::{
    ActionOnFailure, CancelStepsRequestStatus, HadoopJarStepConfig, StepConfig, StepState,
    StepStatus,
};
use aws_sdk_emr::{Client, Config};
use icepress::Result;
use icepress::maintenance::ExternalStatement;
use icepress_aws::internal::Refusal;

use super::emr::{failed, required, spark_arguments};
use super::environment::Engines;
use super::service::{AttemptState, Ending, Polled, RequestError, Service};

/// Steps are listed newest first, and one of ours is at most minutes old when it is looked for.
const MAX_PAGES: usize = 20;

pub(super) struct Cluster {
    client: Client,
    id: String,
    /// The command line that runs the statement.
    command: Vec<String>,
}

impl Cluster {
    pub(super) async fn new(engines: &Engines, work: &ExternalStatement) -> Result<Self> {
        let id = required(
            work,
            work.options.emr_cluster_id.as_deref(),
            "emr-cluster-id",
        )?;

        let mut command = vec!["spark-sql".to_owned()];
        command.extend(spark_arguments(engines, work));
        command.push("-e".to_owned());
        command.push(work.statement.clone());

        Ok(Self {
            client: Client::new(engines.aws.config().await),
            id,
            command,
        })
    }

    /// Returns the id of the step that has this name, if a recent one does.
    async fn find_step(&self, name: &str) -> Result<Option<String>, RequestError> {
        let mut pages = self
            .client
            .list_steps()
            .cluster_id(&self.id)
            .into_paginator()
            .send();
        for _ in 0..MAX_PAGES {
            let page = pages
                .try_next()
                .await
                .map_err(|error| RequestError::new(error, "elasticmapreduce:ListSteps"))?;
            let Some(page) = page else {
                break;
            };
            if let Some(step) = page.steps().iter().find(|step| step.name() == Some(name)) {
                return Ok(step.id.clone());
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Service for Cluster {
    /// Adding a step takes no token. So the token is the step's name, which is looked for first,
    /// and the SDK may not send the request again by itself.
    async fn start(&self, token: &str) -> Result<String, RequestError> {
        let name = format!("icepress-{token}");
        if let Some(id) = self.find_step(&name).await? {
            return Ok(id);
        }

        let command = HadoopJarStepConfig::builder()
            .jar("command-runner.jar")
            .set_args(Some(self.command.clone()))
            .build();
        let step = StepConfig::builder()
            .name(name)
            // The other actions end the cluster, or cancel other people's steps.
            .action_on_failure(ActionOnFailure::Continue)
            .hadoop_jar_step(command)
            .build();
        let without_retries = Config::builder().retry_config(RetryConfig::disabled());

        let reply = self
            .client
            .add_job_flow_steps()
            .job_flow_id(&self.id)
            .steps(step)
            .customize()
            .config_override(without_retries)
            .send()
            .await
            .map_err(|error| RequestError::new(error, "elasticmapreduce:AddJobFlowSteps"))?;
        Ok(reply.step_ids().first().cloned().unwrap_or_default())
    }

    async fn poll(&self, id: &str) -> Result<Polled, RequestError> {
        let reply = self
            .client
            .describe_step()
            .cluster_id(&self.id)
            .step_id(id)
            .send()
            .await
            .map_err(|error| RequestError::new(error, "elasticmapreduce:DescribeStep"))?;

        let status = reply.step().and_then(|step| step.status());
        let state = status.map_or(AttemptState::Running, state_of);
        Ok(Polled::without_bytes(state))
    }

    async fn stop(&self, id: &str) -> Result<(), RequestError> {
        let permission = "elasticmapreduce:CancelSteps";
        let reply = self
            .client
            .cancel_steps()
            .cluster_id(&self.id)
            .step_ids(id)
            .send()
            .await
            .map_err(|error| RequestError::new(error, permission))?;

        // The request succeeds even if the step cannot be cancelled.
        for step in reply.cancel_steps_info_list() {
            if step.status() == Some(&CancelStepsRequestStatus::Failed) {
                let refusal = Refusal::of_key(Some("FAILED"), step.reason());
                return Err(RequestError::new(refusal, permission));
            }
        }
        Ok(())
    }
}

fn state_of(status: &StepStatus) -> AttemptState {
    match status.state() {
        Some(StepState::Completed) => AttemptState::Ended(Ending::Succeeded),
        Some(state @ (StepState::Failed | StepState::Cancelled | StepState::Interrupted)) => {
            let mut reasons = Vec::new();
            if let Some(details) = status.failure_details() {
                reasons.extend([details.reason(), details.message(), details.log_file()]);
            }
            if let Some(change) = status.state_change_reason() {
                reasons.push(change.message());
            }
            failed(state.as_str(), &reasons)
        }
        _ => AttemptState::Running,
    }
}
