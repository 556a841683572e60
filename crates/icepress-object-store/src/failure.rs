//! Why a request failed, in words that hold no secret.
//!
//! `object_store`'s own messages can hold a request's URL and the whole of its answer. So only the
//! status, the service's code and the first line of its message are taken from them.

use std::error::Error as StdError;
use std::fmt;

use icepress::{Error, ErrorKind};
use icepress_rest::{UNTRUSTED_REMEDY, is_certificate_refusal};
use object_store::client::HttpError;
use serde::Deserialize;

/// What precedes the status in `object_store`'s message, which is the only place that has it.
const BEFORE_STATUS: &str = "non-2xx status code: ";

const CONFLICT: u16 = 409;
const NOT_FOUND: u16 = 404;
const PRECONDITION_FAILED: u16 = 412;
const RANGE_NOT_SATISFIABLE: u16 = 416;

#[derive(Clone, Debug)]
pub(crate) enum Failure {
    /// The service answered with a status that is no success.
    Refused { status: u16, body: ErrorBody },
    /// No whole answer came.
    Broken(String),
    /// The request was not sent, because no credentials could be had for it.
    NoCredentials(String),
    /// The answer was not the one that the service documents.
    Unexpected(String),
}

/// The XML with which both services explain a refusal.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct ErrorBody {
    code: String,
    message: String,
}

impl Failure {
    pub(crate) fn refused(status: u16, body: &str) -> Self {
        let xml = body.find('<').map_or("", |start| &body[start..]);
        Self::Refused {
            status,
            body: quick_xml::de::from_str(xml).unwrap_or_default(),
        }
    }

    /// Hides these secrets wherever the service's answer repeats one.
    pub(crate) fn without(mut self, secrets: &[String]) -> Self {
        if let Self::Refused { body, .. } = &mut self {
            for secret in secrets {
                body.message = body.message.replace(secret, "[hidden]");
            }
        }
        self
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.kind() == ErrorKind::Transient
    }

    /// Whether the bucket is there, and the object is not.
    pub(crate) fn is_missing_object(&self) -> bool {
        self.status() == Some(NOT_FOUND)
            && !matches!(self.code(), "NoSuchBucket" | "ContainerNotFound")
    }

    /// Whether a conditional write found something else than it expected.
    pub(crate) fn is_unmet_condition(&self) -> bool {
        match self.status() {
            Some(PRECONDITION_FAILED) => true,
            Some(CONFLICT) => self.code() == "BlobAlreadyExists",
            _ => false,
        }
    }

    pub(crate) fn is_beyond_the_end(&self) -> bool {
        self.status() == Some(RANGE_NOT_SATISFIABLE)
    }

    /// The error for a request that would have done `action`, such as "read gs://lake/f". `advice`
    /// says where the credentials came from, or could come from.
    pub(crate) fn into_error(self, action: &str, advice: &str) -> Error {
        let kind = self.kind();
        let message = format!("cannot {action}: {self}");
        match self {
            Self::NoCredentials(_) => Error::new(kind, format!("{message}. {advice}")).unsent(),
            Self::Broken(_) if kind == ErrorKind::AccessDenied => {
                Error::new(kind, format!("{message}: {UNTRUSTED_REMEDY}")).unsent()
            }
            _ if kind == ErrorKind::AccessDenied => {
                Error::new(kind, format!("{message}. {advice}"))
            }
            _ => Error::new(kind, message),
        }
    }

    fn kind(&self) -> ErrorKind {
        match self {
            Self::Refused { status, body } => match *status {
                401 | 403 => ErrorKind::AccessDenied,
                NOT_FOUND => ErrorKind::NotFound,
                CONFLICT if body.code == "BlobArchived" => ErrorKind::Unsupported,
                408 | 429 | 500 | 502.. => ErrorKind::Transient,
                _ => ErrorKind::Other,
            },
            Self::Broken(cause) if is_certificate_refusal(cause) => ErrorKind::AccessDenied,
            Self::Broken(_) => ErrorKind::Transient,
            Self::NoCredentials(_) => ErrorKind::AccessDenied,
            Self::Unexpected(_) => ErrorKind::Other,
        }
    }

    fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    fn code(&self) -> &str {
        match self {
            Self::Refused { body, .. } => &body.code,
            _ => "",
        }
    }
}

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        Self::Broken(innermost_cause(&error))
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        if let Some((_, answer)) = error.to_string().split_once(BEFORE_STATUS)
            && let Some(Ok(status)) = answer.get(..3).map(str::parse)
        {
            return Self::refused(status, answer);
        }
        if matches!(error, object_store::Error::NotFound { .. }) {
            return Self::refused(NOT_FOUND, "");
        }
        if causes(&error).any(|cause| cause.is::<HttpError>()) {
            return Self::Broken(innermost_cause(&error));
        }
        Self::Unexpected(innermost_cause(&error))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { status, body } => {
                write!(out, "the answer was HTTP {status}")?;
                if !body.code.is_empty() {
                    write!(out, " ({})", body.code.escape_debug())?;
                }
                // Azure's further lines hold the request's id and time.
                if let Some(line) = body.message.lines().next() {
                    write!(out, ": {}", line.trim_end_matches('.'))?;
                }
                Ok(())
            }
            Self::NoCredentials(cause) => write!(out, "no credentials could be had: {cause}"),
            Self::Broken(cause) | Self::Unexpected(cause) => out.write_str(cause),
        }
    }
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn innermost_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status_and_body: &str) -> Failure {
        let message = format!(
            "Error performing GET https://host/f?sig=secret in 1s - Server returned non-2xx status \
             code: {status_and_body}"
        );
        Failure::from(object_store::Error::Generic {
            store: "test",
            source: message.into(),
        })
    }

    #[test]
    fn a_refusal_is_worded_without_its_url_or_details() {
        let failure = answer(
            "403 Forbidden: \u{feff}<?xml version=\"1.0\"?><Error><Code>AuthenticationFailed</Code>\
             <Message>Not signed.\nRequestId:1</Message><Detail>secret</Detail></Error>",
        );

        let error = failure.into_error("read f", "Advice");

        assert_eq!(error.kind(), ErrorKind::AccessDenied);
        assert!(!error.is_unanswered());
        assert_eq!(
            error.to_string(),
            "cannot read f: the answer was HTTP 403 (AuthenticationFailed): Not signed. Advice"
        );
    }

    #[test]
    fn only_some_conflicts_are_unmet_conditions_and_a_missing_bucket_is_no_missing_object() {
        let with_code = |status, code| answer(&format!("{status}: <E><Code>{code}</Code></E>"));

        assert!(with_code(409, "BlobAlreadyExists").is_unmet_condition());
        assert!(!with_code(409, "BlobImmutableDueToPolicy").is_unmet_condition());
        assert!(with_code(404, "NoSuchKey").is_missing_object());
        assert!(!with_code(404, "NoSuchBucket").is_missing_object());
    }

    #[test]
    fn a_request_that_the_service_never_judged_is_unanswered() {
        for failure in [
            Failure::NoCredentials("none".to_owned()),
            Failure::Broken("invalid peer certificate: UnknownIssuer".to_owned()),
            Failure::Broken("reset".to_owned()),
            answer("503 Service Unavailable: busy"),
        ] {
            assert!(failure.into_error("read f", "").is_unanswered());
        }
    }
}
