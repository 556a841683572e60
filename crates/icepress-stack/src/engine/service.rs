//! What a job asks of an engine. One *attempt* at a statement is an Athena query, a step of an EMR
//! cluster, or a job run of EMR on EKS.

use async_trait::async_trait;
use icepress::Error;
use icepress_aws::internal::Refusal;

/// An AWS service that runs one statement.
#[async_trait]
pub(super) trait Service: Send + Sync {
    /// Starts an attempt, and returns its id. The same token never starts a second attempt.
    async fn start(&self, token: &str) -> Result<String, RequestError>;

    /// Asks how an attempt is doing.
    async fn poll(&self, id: &str) -> Result<Polled, RequestError>;

    /// Cancels an attempt.
    async fn stop(&self, id: &str) -> Result<(), RequestError>;
}

/// What a service says of an attempt.
pub(super) struct Polled {
    pub state: AttemptState,
    /// The bytes that are billed. Only Athena counts them.
    pub bytes_scanned: u64,
}

pub(super) enum AttemptState {
    Running,
    Ended(Ending),
}

/// How an attempt ended. Any text is the engine's reason.
pub(super) enum Ending {
    Succeeded,
    /// The attempt made progress, and stopped at one of the engine's limits.
    MoreRunsNeeded,
    Throttled(String),
    /// The attempt lost its commit to a writer.
    LostToWriter(String),
    Failed(String),
}

/// A request that failed, and the permission that it needs.
pub(super) struct RequestError {
    pub refusal: Refusal,
    permission: &'static str,
}

impl Polled {
    /// The reply of a service that does not bill by the byte.
    pub(super) fn without_bytes(state: AttemptState) -> Self {
        Self {
            state,
            bytes_scanned: 0,
        }
    }
}

impl RequestError {
    pub(super) fn new(refusal: impl Into<Refusal>, permission: &'static str) -> Self {
        Self {
            refusal: refusal.into(),
            permission,
        }
    }

    /// Whether the service answered that it did not accept the request. After any other failure,
    /// the request may have taken effect.
    pub(super) fn is_client_error(&self) -> bool {
        matches!(self.refusal.status, Some(400..500))
    }

    /// Makes the error for a user. `action` says what the request was meant to do.
    pub(super) fn into_error(self, action: &str) -> Error {
        self.refusal.into_error(action, self.permission)
    }
}
