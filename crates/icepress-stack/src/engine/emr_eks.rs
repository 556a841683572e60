//! Spark as a job run of EMR on EKS.

use async_trait::async_trait;
use aws_sdk_emrcontainers::Client;
use aws_sdk_emrcontainers::types::{JobDriver, JobRunState, SparkSqlJobDriver};
use icepress::{Result, Store};

use super::{EngineJob, Engines, Refused, Service, State, failure, required};

const ICEBERG_JAR: &str = "local:///usr/share/aws/iceberg/lib/iceberg-spark3-runtime.jar";

pub(super) struct VirtualCluster {
    client: Client,
    id: String,
    role: String,
    release: String,
    driver: SparkSqlJobDriver,
}

impl VirtualCluster {
    /// The statement must be a file, so this stores it for a job that is about to start.
    pub(super) async fn new(engines: &Engines, job: &EngineJob) -> Result<Self> {
        let (work, options) = (&job.work, &job.work.options);
        let id = required(
            work,
            &options.emr_virtual_cluster_id,
            "emr-virtual-cluster-id",
        )?;
        let role = required(work, &options.emr_execution_role, "emr-execution-role")?;
        let release = required(work, &options.emr_release_label, "emr-release-label")?;
        let folder = required(
            work,
            &options
                .emr_script_folder
                .clone()
                .or(engines.script_folder.clone()),
            "emr-script-folder",
        )?;
        let script = format!("{}/{}.sql", folder.trim_end_matches('/'), &job.seed[..32]);
        if !job.is_running {
            engines
                .store
                .put(&script, format!("{};\n", work.statement).into())
                .await?;
        }
        let parameters = format!(
            "--jars {ICEBERG_JAR} {}",
            engines.spark_settings(work).join(" ")
        );
        let driver = SparkSqlJobDriver::builder()
            .entry_point(script)
            .spark_sql_parameters(parameters)
            .build();
        Ok(Self {
            client: Client::new(engines.aws.config().await),
            id,
            role,
            release,
            driver,
        })
    }
}

#[async_trait]
impl Service for VirtualCluster {
    async fn start(&self, token: &str) -> Result<String, Refused> {
        let request = self
            .client
            .start_job_run()
            .virtual_cluster_id(&self.id)
            .name("icepress")
            .client_token(token);
        let request = request
            .execution_role_arn(&self.role)
            .release_label(&self.release);
        let reply = request
            .job_driver(
                JobDriver::builder()
                    .spark_sql_job_driver(self.driver.clone())
                    .build(),
            )
            .send()
            .await;
        Ok(reply
            .map_err(|error| (error.into(), "emr-containers:StartJobRun"))?
            .id
            .unwrap_or_default())
    }

    async fn poll(&self, id: &str) -> Result<(State, u64), Refused> {
        let reply = self
            .client
            .describe_job_run()
            .virtual_cluster_id(&self.id)
            .id(id)
            .send()
            .await;
        let Some(run) = reply
            .map_err(|error| (error.into(), "emr-containers:DescribeJobRun"))?
            .job_run
        else {
            return Ok((State::Running, 0));
        };
        let state = match run.state() {
            Some(JobRunState::Completed) => State::Succeeded,
            Some(ended @ (JobRunState::Failed | JobRunState::Cancelled)) => failure(
                ended.as_str(),
                [
                    run.failure_reason().map(|reason| reason.as_str()),
                    run.state_details(),
                ],
            ),
            _ => State::Running,
        };
        Ok((state, 0))
    }

    async fn stop(&self, id: &str) -> Result<(), Refused> {
        let reply = self
            .client
            .cancel_job_run()
            .virtual_cluster_id(&self.id)
            .id(id)
            .send()
            .await;
        reply
            .map(drop)
            .map_err(|error| (error.into(), "emr-containers:CancelJobRun"))
    }
}
