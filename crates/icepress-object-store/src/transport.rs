//! The HTTP client, whose connections all buckets share.

use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use icepress::{Error, ErrorKind, Properties, Result};
use icepress_rest::PrivateAuthorities;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};

/// How long a request may go without a byte of its answer. That includes the time to send it.
const SILENCE_TIMEOUT: Duration = Duration::from_mins(2);

/// The pauses must add up to a few seconds, since Google takes one write a second to an object.
pub(crate) const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(250),
        max_backoff: Duration::from_secs(5),
        base: 2.0,
    },
    max_retries: 6,
    retry_timeout: Duration::from_mins(3),
};

#[derive(Clone, Debug)]
pub(crate) struct Transport {
    client: HttpClient,
    /// What is added to each request whose URL starts with `headers_under`.
    pub headers: HeaderMap,
    pub headers_under: String,
}

impl Transport {
    /// A client that trusts the system's authorities, and any that the properties name.
    pub(crate) fn new(properties: &Properties) -> Result<Self> {
        // An endpoint is plain HTTP only if its user says so, or if it is a cloud's metadata.
        let mut options = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(SILENCE_TIMEOUT);
        if let Some(authorities) = PrivateAuthorities::of(properties)? {
            for certificate in Certificate::from_pem_bundle(authorities.pem()).map_err(unusable)? {
                options = options.with_root_certificate(certificate);
            }
        }

        let connector = ReqwestConnector::default();
        Ok(Self {
            client: connector.connect(&options).map_err(unusable)?,
            headers: HeaderMap::new(),
            headers_under: String::new(),
        })
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if !self.headers.is_empty() && request.uri().to_string().starts_with(&self.headers_under) {
            request.headers_mut().extend(self.headers.clone());
        }
        self.client.execute(request).await
    }
}

fn unusable(error: object_store::Error) -> Error {
    let message = format!("no HTTP client can be made: {error}");
    Error::new(ErrorKind::Other, message)
}
