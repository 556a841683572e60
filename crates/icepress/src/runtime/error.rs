//! The one error type, which has a kind for programs and a message for people.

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
    /// The data or delete file that was being read, if one was.
    #[serde(skip)]
    file: Option<Box<str>>,
    /// Whether a request failed before its service could judge it.
    #[serde(skip)]
    is_unsent: bool,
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
        Self {
            kind,
            message: message.to_string(),
            file: None,
            is_unsent: false,
        }
    }

    /// The error for something that this build lacks, and that a Cargo feature would add.
    #[doc(hidden)]
    pub fn left_out(what: &str, feature: &str) -> Self {
        Self::unsupported(format!(
            "{what} needs the Cargo feature `{feature}`, and this icepress was built without it: \
             build it again without --no-default-features"
        ))
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Replaces the error's message, and keeps its kind and its marks.
    #[doc(hidden)]
    pub fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Marks the failure of a request that never reached its service, because no credentials could
    /// be had for it or the server's certificate was refused.
    #[doc(hidden)]
    pub fn unsent(self) -> Self {
        Self {
            is_unsent: true,
            ..self
        }
    }

    /// Whether the service has yet to judge the request. Whatever its kind, such an error says
    /// nothing of what was asked for, so no guard may take that to be hidden, broken or absent.
    #[doc(hidden)]
    pub fn is_unanswered(&self) -> bool {
        self.is_transient() || self.is_unsent
    }

    /// Puts the name of what was being worked on before the message, unless it is there already.
    pub(crate) fn about(self, subject: &str) -> Self {
        if self.message.contains(subject) {
            return self;
        }
        let message = format!("{subject}: {}", self.message);
        self.with_message(message)
    }

    /// Marks an error as one that was met in reading a data or delete file, and names that file.
    /// An error that is marked already keeps its first file.
    pub(crate) fn in_file(mut self, location: &str) -> Self {
        if self.file.is_none() {
            self.file = Some(location.into());
        }
        self.about(location)
    }

    /// The data or delete file that is itself the cause, because it is damaged or missing, or
    /// cannot be read exactly.
    pub(crate) fn bad_file(&self) -> Option<&str> {
        match self.kind {
            ErrorKind::Corrupt | ErrorKind::NotFound | ErrorKind::Unsupported => {
                self.file.as_deref()
            }
            _ => None,
        }
    }

    /// Whether the same request may succeed if it is made again.
    pub(crate) fn is_transient(&self) -> bool {
        self.kind() == ErrorKind::Transient
    }

    pub(crate) fn is_lost_or_damaged(&self) -> bool {
        matches!(self.kind(), ErrorKind::NotFound | ErrorKind::Corrupt)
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
    /// Makes any error one of the kind [`ErrorKind::Corrupt`], with the same message.
    fn or_corrupt(self) -> Result<T>;
}

impl<T, E: Display> OrCorrupt<T> for Result<T, E> {
    fn or_corrupt(self) -> Result<T> {
        self.map_err(Error::corrupt)
    }
}
