//! From the SDK's errors to ours.

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use icepress::{Error, ErrorKind};

/// What can be told about a failed request.
pub struct Refusal {
    /// The HTTP status, if a reply came.
    pub status: Option<u16>,
    /// AWS's code for the error, or nothing.
    pub code: String,
    detail: String,
    is_unreachable: bool,
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E, HttpResponse>>
    for Refusal
{
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let status = error
            .raw_response()
            .map(|response| response.status().as_u16());
        let detail = match (error.code(), error.message(), status) {
            (Some(code), Some(message), _) => format!("{code}: {message}"),
            (Some(code), None, _) => code.to_owned(),
            (None, _, Some(status)) if status >= 300 => format!("HTTP status {status}"),
            _ => causes(&error),
        };
        let is_unreachable = match &error {
            // Missing credentials or a missing region also fail at dispatch, and do not mend themselves.
            SdkError::DispatchFailure(failure) => {
                failure.is_io() || failure.is_timeout() || failure.as_other().is_some()
            }
            other => matches!(
                other,
                SdkError::TimeoutError(_) | SdkError::ResponseError(_)
            ),
        };
        Self {
            status,
            code: error.code().unwrap_or_default().to_owned(),
            detail,
            is_unreachable,
        }
    }
}

impl Refusal {
    /// The failure of one key in a request for many.
    pub fn of_key(code: Option<&str>, message: Option<&str>) -> Self {
        let code = code.unwrap_or_default().to_owned();
        Self {
            status: None,
            detail: format!("{code}: {}", message.unwrap_or_default()),
            is_unreachable: code == "ServiceUnavailable",
            code,
        }
    }

    /// Whether the service asked for fewer requests.
    pub fn is_throttling(&self) -> bool {
        self.status == Some(429)
            || [
                "Throttl",
                "TooManyRequests",
                "SlowDown",
                "RequestLimitExceeded",
            ]
            .iter()
            .any(|word| self.code.contains(word))
    }

    /// The error for a request that would have done `action`, and that IAM knows as `permission`.
    pub fn into_error(self, action: &str, permission: &str) -> Error {
        let (kind, advice) = match (self.code.as_str(), self.status) {
            ("InvalidObjectState", _) => (
                ErrorKind::Unsupported,
                "; the object is archived, and must be restored first".to_owned(),
            ),
            ("PermanentRedirect" | "AuthorizationHeaderMalformed", _) | (_, Some(301)) => (
                ErrorKind::Other,
                "; set AWS_REGION to the bucket's region".to_owned(),
            ),
            (code, _) if code.starts_with("KMS.") || self.detail.contains("kms:") => (
                ErrorKind::AccessDenied,
                "; it needs kms:Decrypt and kms:GenerateDataKey on the key".to_owned(),
            ),
            _ if self.detail.contains("Lake Formation permission") => (
                ErrorKind::AccessDenied,
                "; grant DESCRIBE on the database, and ALL on the table, in Lake Formation"
                    .to_owned(),
            ),
            (code, _) if code.starts_with("AccessDenied") || code == "AuthorizationError" => (
                ErrorKind::AccessDenied,
                format!("; it needs the permission {permission}"),
            ),
            ("", Some(403)) => (
                ErrorKind::AccessDenied,
                format!("; it needs the permission {permission}"),
            ),
            (
                "UnrecognizedClientException"
                | "InvalidSignatureException"
                | "ExpiredToken"
                | "ExpiredTokenException",
                _,
            )
            | (_, Some(401 | 403)) => (
                ErrorKind::AccessDenied,
                format!("; check the credentials, which need the permission {permission}"),
            ),
            ("EntityNotFoundException", _) | (_, Some(404)) => (ErrorKind::NotFound, String::new()),
            (
                "RequestTimeout"
                | "OperationTimeoutException"
                | "InternalServiceException"
                | "InternalServerException"
                | "InternalError",
                _,
            )
            | (_, Some(408 | 500..)) => (ErrorKind::Transient, String::new()),
            _ if self.is_unreachable || self.is_throttling() => {
                (ErrorKind::Transient, String::new())
            }
            _ => (ErrorKind::Other, String::new()),
        };
        Error::new(
            kind,
            format!(
                "cannot {action}: {}{advice}",
                self.detail.trim_end_matches('.')
            ),
        )
    }
}

/// An error and everything behind it, on one line.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    causes.dedup();
    causes.join(": ")
}
