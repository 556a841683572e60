//! What Glue and S3 Tables share in moving a table's pointer.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use icepress::{Error, ErrorKind, TableName};

const UPDATE_TIMEOUT: Duration = Duration::from_secs(60);

/// How long an update of a pointer waits for its answer.
pub(crate) fn update_timeouts() -> TimeoutConfig {
    TimeoutConfig::builder()
        .operation_timeout(UPDATE_TIMEOUT)
        .build()
}

/// The refusal to update a table that only another system may change. `evidence` is a clause.
pub(crate) fn left_alone(name: &TableName, evidence: &str) -> Error {
    let message = format!("{name} is left alone, because {evidence}");
    Error::new(ErrorKind::Refused, message)
}
