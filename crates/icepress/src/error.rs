//! The one error type.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The message names the table or file, the cause and, where it can, the remedy.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of error that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option, a name or an expression is wrong.
    InvalidInput,
    /// A table or a file does not exist.
    NotFound,
    /// A permission is missing.
    AccessDenied,
    /// A file is damaged, or disagrees with the metadata that names it.
    Corrupt,
    /// The table or file is valid, but icepress cannot rewrite it exactly.
    Unsupported,
    /// A guard stopped the work.
    Refused,
    /// A service failed in a way that may pass. The step can be run again.
    Transient,
    /// The caller asked to stop.
    Cancelled,
    /// Anything else, such as a full disk.
    #[serde(other)]
    Other,
}

impl Error {
    /// Makes an error.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts the name of what was being worked on before the message, unless it is there already.
    pub(crate) fn about(self, subject: &str) -> Self {
        if self.message.contains(subject) { self } else { Self::new(self.kind, format!("{subject}: {}", self.message)) }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn corrupt(message: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn other(message: impl Display) -> Self {
        Self::new(ErrorKind::Other, message)
    }
}

/// Turns a decoder's error into ours.
pub(crate) trait OrCorrupt<T> {
    fn or_corrupt(self) -> Result<T>;
}

impl<T, E: Display> OrCorrupt<T> for Result<T, E> {
    fn or_corrupt(self) -> Result<T> {
        self.map_err(Error::corrupt)
    }
}
