//! Sends requests to one bucket or container, and words their failures.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use icepress::Error;
use object_store::ObjectStore;
use object_store::client::{HttpRequest, HttpRequestBody, HttpService};
use percent_encoding::percent_decode_str;

use crate::failure::Failure;
use crate::service::Service;
use crate::transport::RETRIES;

/// Away from its cloud, a request for the machine's own credentials is never answered.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(20);
/// After a search for credentials has failed, requests fail at once for this long.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub(crate) struct Bucket {
    pub service: Box<dyn Service>,
    /// Where the credentials came from, if that was a catalog.
    advice: Option<String>,
    /// When and why the search for credentials last failed.
    credentials_failure: Mutex<Option<(Instant, Failure)>>,
    /// The tokens of the latest request, which a gateway's error may repeat.
    secrets: Mutex<Vec<String>>,
}

pub(crate) struct Answer {
    pub headers: HeaderMap,
    pub body: String,
}

impl Bucket {
    pub(crate) fn new(service: Box<dyn Service>, advice: Option<String>) -> Self {
        Self {
            service,
            advice,
            credentials_failure: Mutex::default(),
            secrets: Mutex::default(),
        }
    }

    /// What reads and writes the objects, once there are credentials for it. Its own errors do not
    /// tell a refused login from a refused request.
    pub(crate) async fn objects(&self) -> Result<&dyn ObjectStore, Failure> {
        self.authorised(Method::HEAD, self.service.url()).await?;
        Ok(self.service.objects())
    }

    /// Sends a request with no body, and repeats it while it fails in a way that may pass.
    pub(crate) async fn send(&self, method: Method, url: &str) -> Result<Answer, Failure> {
        let started = Instant::now();
        let mut pause = RETRIES.backoff.init_backoff;
        for _ in 0..RETRIES.max_retries {
            match self.send_once(method.clone(), url).await {
                Err(failure)
                    if failure.is_transient() && started.elapsed() < RETRIES.retry_timeout => {}
                outcome => return outcome,
            }
            icepress_rest::sleep(pause).await;
            pause = RETRIES.backoff.max_backoff.min(pause * 2);
        }
        self.send_once(method, url).await
    }

    /// The error for a request that would have done `verb` to a location.
    pub(crate) fn explain(&self, failure: Failure, verb: &str, location: &str) -> Error {
        let advice = self.advice.as_deref().unwrap_or(self.service.advice());
        let failure = failure.without(&lock(&self.secrets));
        failure.into_error(&format!("{verb} {location}"), advice)
    }

    async fn send_once(&self, method: Method, url: &str) -> Result<Answer, Failure> {
        let request = self.authorised(method, url).await?;
        let (head, body) = self.service.transport().call(request).await?.into_parts();
        let body = String::from_utf8(body.bytes().await?.into())
            .map_err(|_| Failure::Unexpected("the answer is not UTF-8".to_owned()));

        if !head.status.is_success() {
            let body = body.unwrap_or_default();
            return Err(Failure::refused(head.status.as_u16(), &body));
        }
        Ok(Answer {
            headers: head.headers,
            body: body?,
        })
    }

    async fn authorised(&self, method: Method, url: &str) -> Result<HttpRequest, Failure> {
        if let Some((failed_at, failure)) = &*lock(&self.credentials_failure)
            && failed_at.elapsed() < REST_AFTER_FAILURE
        {
            return Err(failure.clone());
        }

        let request = http::Request::builder().method(method).uri(url);
        let mut request = request
            .body(HttpRequestBody::empty())
            .map_err(|error| Failure::Unexpected(error.to_string()))?;

        let signing = self.service.authorise(&mut request);
        let cause = match tokio::time::timeout(CREDENTIALS_TIMEOUT, signing).await {
            Ok(Ok(())) => {
                *lock(&self.secrets) = secrets_in(&request);
                return Ok(request);
            }
            Ok(Err(error)) => Failure::from(error).to_string(),
            Err(_) => format!("no answer came in {} s", CREDENTIALS_TIMEOUT.as_secs()),
        };
        let failure = Failure::NoCredentials(cause);
        *lock(&self.credentials_failure) = Some((Instant::now(), failure.clone()));
        Err(failure)
    }
}

/// A request's bearer token, and the signature of its SAS token with and without its escapes.
fn secrets_in(request: &HttpRequest) -> Vec<String> {
    let mut secrets = Vec::new();
    if let Some(header) = request.headers().get(AUTHORIZATION)
        && let Some((_scheme, token)) = header.to_str().unwrap_or_default().split_once(' ')
    {
        secrets.push(token.to_owned());
    }
    let mut pairs = request.uri().query().unwrap_or_default().split('&');
    if let Some(signature) = pairs.find_map(|pair| pair.strip_prefix("sig=")) {
        secrets.push(signature.to_owned());
        secrets.push(
            percent_decode_str(signature)
                .decode_utf8_lossy()
                .into_owned(),
        );
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
