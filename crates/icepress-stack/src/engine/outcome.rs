//! What a step of a job can come to.

use icepress::{Error, ErrorKind};

/// What a step came to, if the job has not failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The job has ended, and needs no further step.
    Done,
    /// The caller should take the next step after so many seconds.
    Waiting(u64),
    /// A round made progress, and another is needed.
    MoreRunsNeeded,
}

/// Why a step failed.
#[derive(Debug)]
pub enum JobError {
    /// The engine failed or refused the statement, for this reason.
    Failed(String),
    /// The job used up its rounds or its time.
    LimitReached(String),
    /// Something else went wrong, such as a pause or a missing permission.
    Other(Error),
}

impl JobError {
    /// Appends `clause` to the error's message.
    pub(super) fn followed_by(self, clause: &str) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(message + clause),
            Self::LimitReached(message) => Self::LimitReached(message + clause),
            Self::Other(error) => Self::Other(Error::new(error.kind(), format!("{error}{clause}"))),
        }
    }

    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Other(error) if error.kind() == ErrorKind::Transient)
    }
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<JobError> for Error {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Failed(message) | JobError::LimitReached(message) => {
                Self::new(ErrorKind::Other, message)
            }
            JobError::Other(error) => error,
        }
    }
}
