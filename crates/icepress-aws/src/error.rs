//! From the SDK's errors to ours, with the remedy where one is known.

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use icepress::{Error, ErrorKind};
use icepress_rest::{UNTRUSTED_REMEDY, is_certificate_refusal};

/// A code that holds any of these words asks for fewer requests.
const THROTTLING_WORDS: [&str; 4] = [
    "Throttl",
    "TooManyRequests",
    "SlowDown",
    "RequestLimitExceeded",
];

const WRONG_REGION_CODES: [&str; 2] = ["PermanentRedirect", "AuthorizationHeaderMalformed"];

const BAD_CREDENTIALS_CODES: [&str; 4] = [
    "UnrecognizedClientException",
    "InvalidSignatureException",
    "ExpiredToken",
    "ExpiredTokenException",
];

const TRANSIENT_CODES: [&str; 5] = [
    "RequestTimeout",
    "OperationTimeoutException",
    "InternalServiceException",
    "InternalServerException",
    "InternalError",
];

/// What can be told about a failed request.
pub struct Refusal {
    /// The HTTP status, if a reply came.
    pub status: Option<u16>,
    /// AWS's code for the error. It is empty if there is none.
    pub code: String,
    /// The Region that S3 says the bucket is in.
    bucket_region: Option<String>,
    detail: String,
    is_unreachable: bool,
    /// Whether there were no credentials for the request, or the server's certificate was refused.
    is_unsent: bool,
}

/// A failure that the user can mend.
struct Diagnosis {
    kind: ErrorKind,
    remedy: String,
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E, HttpResponse>>
    for Refusal
{
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let status = error
            .raw_response()
            .map(|response| response.status().as_u16());
        let bucket_region = error
            .raw_response()
            .and_then(|response| response.headers().get("x-amz-bucket-region"));

        let detail = if let Some(code) = error.code() {
            match error.message() {
                Some(message) => format!("{code}: {message}"),
                None => code.to_owned(),
            }
        } else if let Some(status @ 300..) = status {
            format!("HTTP status {status}")
        } else {
            causes(&error)
        };

        let is_unreachable = match &error {
            // Missing credentials or a missing region also fail at dispatch, and do not mend
            // themselves.
            SdkError::DispatchFailure(failure) => {
                failure.is_io() || failure.is_timeout() || failure.as_other().is_some()
            }
            SdkError::TimeoutError(_) | SdkError::ResponseError(_) => true,
            _ => false,
        };

        let is_unsent =
            status.is_none() && (lacks_credentials(&error) || is_certificate_refusal(&detail));

        Self {
            status,
            code: error.code().unwrap_or_default().to_owned(),
            bucket_region: bucket_region.map(str::to_owned),
            detail,
            is_unreachable,
            is_unsent,
        }
    }
}

impl Refusal {
    /// The failure of one key in a request for many.
    pub fn of_key(code: Option<&str>, message: Option<&str>) -> Self {
        let code = code.unwrap_or_default().to_owned();
        Self {
            status: None,
            bucket_region: None,
            detail: format!("{code}: {}", message.unwrap_or_default()),
            is_unreachable: code == "ServiceUnavailable",
            is_unsent: false,
            code,
        }
    }

    /// Whether the service asked for fewer requests.
    pub fn is_throttling(&self) -> bool {
        self.status == Some(429) || THROTTLING_WORDS.iter().any(|word| self.code.contains(word))
    }

    /// The Region to which the request should have gone, if it was refused for going to another.
    pub(crate) fn right_region(&self) -> Option<&str> {
        // The name becomes part of a host's.
        let is_plain = |name: &&str| {
            name.bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        let may_be_misdirected = matches!(self.status, Some(301 | 307 | 400));
        self.bucket_region
            .as_deref()
            .filter(is_plain)
            .filter(|_| may_be_misdirected)
    }

    /// The error for a request that would have done `action`, and that IAM knows as `permission`.
    pub fn into_error(self, action: &str, permission: &str) -> Error {
        let error = self.explain(action, permission);
        if self.is_unsent {
            return error.unsent();
        }
        error
    }

    fn explain(&self, action: &str, permission: &str) -> Error {
        let message = format!("cannot {action}: {}", self.detail.trim_end_matches('.'));
        if let Some(Diagnosis { kind, remedy }) = self.diagnose(permission) {
            return Error::new(kind, format!("{message}; {remedy}"));
        }

        let kind = if self.code == "EntityNotFoundException" || self.status == Some(404) {
            ErrorKind::NotFound
        } else if self.is_transient() {
            ErrorKind::Transient
        } else {
            ErrorKind::Other
        };
        Error::new(kind, message)
    }

    /// Finds the remedy, if one is known. The narrow causes come first, since most of them have the
    /// status of a plain denial too.
    fn diagnose(&self, permission: &str) -> Option<Diagnosis> {
        let code = self.code.as_str();
        if code == "InvalidObjectState" {
            let remedy = "the object is archived, and must be restored first";
            return Some(Diagnosis::new(ErrorKind::Unsupported, remedy));
        }
        if WRONG_REGION_CODES.contains(&code) || self.status == Some(301) {
            let remedy = "set AWS_REGION to the bucket's region";
            return Some(Diagnosis::new(ErrorKind::Other, remedy));
        }

        if is_certificate_refusal(&self.detail) {
            return Some(Diagnosis::new(ErrorKind::Other, UNTRUSTED_REMEDY));
        }

        let remedy = if code == "GlueEncryptionException" {
            "the catalog is encrypted, so it needs kms:Decrypt, kms:Encrypt and \
             kms:GenerateDataKey on the catalog's key (a stack's CatalogKmsKeyArn)"
        } else if self.status.is_none() && self.detail.contains("sts:AssumeRole") {
            "the role's trust policy must admit the caller, with its external id if it has one"
        } else if code.starts_with("KMS.") || self.detail.contains("kms:") {
            "it needs kms:Decrypt and kms:GenerateDataKey on the key"
        } else if self.detail.contains("Lake Formation permission") {
            "grant DESCRIBE on the database, and ALL on the table, in Lake Formation; a commit may \
             also need DATA_LOCATION_ACCESS on the table's location"
        } else if self.lacks_permission() {
            &format!("it needs the permission {permission}")
        } else if BAD_CREDENTIALS_CODES.contains(&code) || matches!(self.status, Some(401 | 403)) {
            &format!("check the credentials, which need the permission {permission}")
        } else {
            return None;
        };
        Some(Diagnosis::new(ErrorKind::AccessDenied, remedy))
    }

    fn lacks_permission(&self) -> bool {
        let is_bare_403 = self.code.is_empty() && self.status == Some(403);
        self.code.starts_with("AccessDenied") || self.code == "AuthorizationError" || is_bare_403
    }

    fn is_transient(&self) -> bool {
        TRANSIENT_CODES.contains(&self.code.as_str())
            // 501 says that a store lacks the operation, which does not pass.
            || matches!(self.status, Some(408 | 500 | 502..))
            || self.is_unreachable
            || self.is_throttling()
    }
}

impl Diagnosis {
    fn new(kind: ErrorKind, remedy: &str) -> Self {
        Self {
            kind,
            remedy: remedy.to_owned(),
        }
    }
}

/// An error and everything behind it, on one line.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> = chain(error).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}

/// Whether a request failed because its credentials could not be had.
fn lacks_credentials(error: &(dyn std::error::Error + 'static)) -> bool {
    chain(error).any(|cause| cause.is::<CredentialsError>())
}

/// An error, and then each error that lies behind it.
fn chain<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |cause| cause.source())
}
