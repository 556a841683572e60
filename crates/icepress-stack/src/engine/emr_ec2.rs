//! Spark as a step of an EMR cluster.

use async_trait::async_trait;
use aws_sdk_emr::Client;
use aws_sdk_emr::config::retry::RetryConfig;
use aws_sdk_emr::types::{
    ActionOnFailure, CancelStepsRequestStatus, HadoopJarStepConfig, StepConfig, StepState,
};
use icepress::Result;
use icepress::maintenance::ExternalStatement;
use icepress_aws::internal::Refusal;

use super::{Engines, Refused, Service, State, failure, required};

/// Steps are listed newest first, and one of ours is at most minutes old when it is looked for.
const MAX_PAGES: usize = 20;

pub(super) struct Cluster {
    client: Client,
    id: String,
    arguments: Vec<String>,
}

impl Cluster {
    pub(super) async fn new(engines: &Engines, work: &ExternalStatement) -> Result<Self> {
        let statement = ["-e".to_owned(), work.statement.clone()];
        Ok(Self {
            id: required(work, &work.options.emr_cluster_id, "emr-cluster-id")?,
            client: Client::new(engines.aws.config().await),
            arguments: ["spark-sql".to_owned()]
                .into_iter()
                .chain(engines.spark_settings(work))
                .chain(statement)
                .collect(),
        })
    }

    async fn find(&self, name: &str) -> Result<Option<String>, Refused> {
        let mut pages = self
            .client
            .list_steps()
            .cluster_id(&self.id)
            .into_paginator()
            .send();
        for _ in 0..MAX_PAGES {
            let Some(page) = pages
                .try_next()
                .await
                .map_err(|error| (error.into(), "elasticmapreduce:ListSteps"))?
            else {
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
    /// Adding a step takes no token. So the token is its name, and the request is never simply sent again.
    async fn start(&self, token: &str) -> Result<String, Refused> {
        let name = format!("icepress-{token}");
        if let Some(id) = self.find(&name).await? {
            return Ok(id);
        }
        let command = HadoopJarStepConfig::builder()
            .jar("command-runner.jar")
            .set_args(Some(self.arguments.clone()))
            .build();
        // The other actions end the cluster, or cancel other people's steps.
        let step = StepConfig::builder()
            .name(name)
            .action_on_failure(ActionOnFailure::Continue)
            .hadoop_jar_step(command)
            .build();
        let once = aws_sdk_emr::Config::builder().retry_config(RetryConfig::disabled());
        let reply = self
            .client
            .add_job_flow_steps()
            .job_flow_id(&self.id)
            .steps(step)
            .customize()
            .config_override(once)
            .send()
            .await;
        Ok(reply
            .map_err(|error| (error.into(), "elasticmapreduce:AddJobFlowSteps"))?
            .step_ids()
            .first()
            .cloned()
            .unwrap_or_default())
    }

    async fn poll(&self, id: &str) -> Result<(State, u64), Refused> {
        let reply = self
            .client
            .describe_step()
            .cluster_id(&self.id)
            .step_id(id)
            .send()
            .await;
        let step = reply
            .map_err(|error| (error.into(), "elasticmapreduce:DescribeStep"))?
            .step;
        let Some(status) = step.and_then(|step| step.status) else {
            return Ok((State::Running, 0));
        };
        let state = match status.state() {
            Some(StepState::Completed) => State::Succeeded,
            Some(ended @ (StepState::Failed | StepState::Cancelled | StepState::Interrupted)) => {
                let details = status
                    .failure_details()
                    .map(|details| [details.reason(), details.message(), details.log_file()]);
                let change = status
                    .state_change_reason()
                    .and_then(|reason| reason.message());
                failure(
                    ended.as_str(),
                    details.unwrap_or_default().into_iter().chain([change]),
                )
            }
            _ => State::Running,
        };
        Ok((state, 0))
    }

    async fn stop(&self, id: &str) -> Result<(), Refused> {
        let reply = self
            .client
            .cancel_steps()
            .cluster_id(&self.id)
            .step_ids(id)
            .send()
            .await;
        let permission = "elasticmapreduce:CancelSteps";
        let reply = reply.map_err(|error| (error.into(), permission))?;
        // The request succeeds even if the step cannot be cancelled.
        match reply
            .cancel_steps_info_list()
            .iter()
            .find(|step| step.status() == Some(&CancelStepsRequestStatus::Failed))
        {
            Some(step) => Err((Refusal::of_key(Some("FAILED"), step.reason()), permission)),
            None => Ok(()),
        }
    }
}
