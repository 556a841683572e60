//! Runs a statement with Spark, as a job run of EMR on EKS.

use async_trait::async_trait;
use aws_sdk_emrcontainers::Client;
use aws_sdk_emrcontainers::types::{JobDriver, JobRun, JobRunState, SparkSqlJobDriver};
use icepress::maintenance::ExternalStatement;
use icepress::{Result, Store};

use super::emr::{failed, required, spark_arguments};
use super::environment::Engines;
use super::service::{AttemptState, Ending, Polled, RequestError, Service};

const ICEBERG_JAR: &str = "local:///usr/share/aws/iceberg/lib/iceberg-spark3-runtime.jar";
const SCRIPT_NAME_LENGTH: usize = 32;

pub(super) struct VirtualCluster {
    client: Client,
    id: String,
    execution_role: String,
    release_label: String,
    driver: SparkSqlJobDriver,
}

/// The file that holds the statement, since EMR on EKS takes SQL only as a file.
pub(super) struct Script<'a> {
    /// A digest that is unique to the job, whose beginning names the file.
    pub digest: &'a str,
    pub is_stored: bool,
}

impl VirtualCluster {
    /// Checks the options, and stores the script unless it is stored already.
    pub(super) async fn new(
        engines: &Engines,
        work: &ExternalStatement,
        script: Script<'_>,
    ) -> Result<Self> {
        let options = &work.options;
        let id = required(
            work,
            options.emr_virtual_cluster_id.as_deref(),
            "emr-virtual-cluster-id",
        )?;
        let execution_role = required(
            work,
            options.emr_execution_role.as_deref(),
            "emr-execution-role",
        )?;
        let release_label = required(
            work,
            options.emr_release_label.as_deref(),
            "emr-release-label",
        )?;
        let folder = options
            .emr_script_folder
            .as_deref()
            .or(engines.script_folder.as_deref());
        let folder = required(work, folder, "emr-script-folder")?;

        let script_name = &script.digest[..SCRIPT_NAME_LENGTH];
        let script_location = format!("{}/{script_name}.sql", folder.trim_end_matches('/'));
        if !script.is_stored {
            let content = format!("{};\n", work.statement);
            engines.store.put(&script_location, content.into()).await?;
        }

        let arguments = spark_arguments(engines, work).join(" ");
        let driver = SparkSqlJobDriver::builder()
            .entry_point(script_location)
            .spark_sql_parameters(format!("--jars {ICEBERG_JAR} {arguments}"))
            .build();
        Ok(Self {
            client: Client::new(engines.aws.config().await),
            id,
            execution_role,
            release_label,
            driver,
        })
    }
}

#[async_trait]
impl Service for VirtualCluster {
    async fn start(&self, token: &str) -> Result<String, RequestError> {
        let driver = JobDriver::builder()
            .spark_sql_job_driver(self.driver.clone())
            .build();
        let reply = self
            .client
            .start_job_run()
            .virtual_cluster_id(&self.id)
            .name("icepress")
            .client_token(token)
            .execution_role_arn(&self.execution_role)
            .release_label(&self.release_label)
            .job_driver(driver)
            .send()
            .await
            .map_err(|error| RequestError::new(error, "emr-containers:StartJobRun"))?;
        Ok(reply.id.unwrap_or_default())
    }

    async fn poll(&self, id: &str) -> Result<Polled, RequestError> {
        let reply = self
            .client
            .describe_job_run()
            .virtual_cluster_id(&self.id)
            .id(id)
            .send()
            .await
            .map_err(|error| RequestError::new(error, "emr-containers:DescribeJobRun"))?;

        let state = reply.job_run().map_or(AttemptState::Running, state_of);
        Ok(Polled::without_bytes(state))
    }

    async fn stop(&self, id: &str) -> Result<(), RequestError> {
        self.client
            .cancel_job_run()
            .virtual_cluster_id(&self.id)
            .id(id)
            .send()
            .await
            .map_err(|error| RequestError::new(error, "emr-containers:CancelJobRun"))?;
        Ok(())
    }
}

fn state_of(run: &JobRun) -> AttemptState {
    match run.state() {
        Some(JobRunState::Completed) => AttemptState::Ended(Ending::Succeeded),
        Some(state @ (JobRunState::Failed | JobRunState::Cancelled)) => {
            let reason = run.failure_reason().map(|reason| reason.as_str());
            failed(state.as_str(), &[reason, run.state_details()])
        }
        _ => AttemptState::Running,
    }
}
