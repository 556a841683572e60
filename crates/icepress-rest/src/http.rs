//! One HTTP request, sent once. Nothing here logs a header or a body.

use std::sync::Arc;
use std::time::Duration;

use icepress::{Error, ErrorKind, MAX_WHOLE_FILE_BYTES, Result};
use reqwest::header::{HeaderValue, LOCATION};
use reqwest::{Url, redirect, retry};
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;

use crate::certificates::{PrivateAuthorities, UNTRUSTED_REMEDY, is_certificate_refusal};

/// An HTTP client that goes through the proxy that the environment names, if it names one.
pub(crate) struct Http {
    client: reqwest::Client,
    /// The limit on a whole exchange, from connecting to the last byte of the answer.
    timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub url: String,
    /// Each header's name, in lower case, and its value.
    pub headers: Vec<(String, String)>,
    /// A request with a body is a POST, and any other a GET.
    pub body: Option<String>,
}

pub(crate) struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
    /// The URL in the `Location` header, if there is one.
    pub location: Option<Url>,
}

impl Http {
    pub(crate) fn new(timeout: Duration, authorities: Option<PrivateAuthorities>) -> Result<Self> {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls_config(authorities)?)
            // A second copy of a commit that had landed would be told of a conflict. Redirects
            // are for the caller to judge, since it knows which headers are secret.
            .retry(retry::never())
            .redirect(redirect::Policy::none())
            // Another crate in the program may switch these features on.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
            // `timeout` is the only limit on waiting.
            .tcp_keepalive(None)
            .tcp_keepalive_interval(None)
            .tcp_keepalive_retries(None);
        #[cfg(target_os = "linux")]
        let builder = builder.tcp_user_timeout(None);

        let client = builder.build().map_err(|error| setup_error(&error))?;
        Ok(Self { client, timeout })
    }

    /// Sends a request. A transient error means that no whole answer came, and the server may have
    /// acted all the same. Any other error means that nothing was sent.
    pub(crate) async fn send(&self, request: &Request) -> Result<Reply> {
        let request = request.to_reqwest()?;
        match tokio::time::timeout(self.timeout, self.exchange(request)).await {
            Ok(outcome) => outcome,
            Err(_) => {
                let seconds = self.timeout.as_secs_f64();
                Err(Error::new(
                    ErrorKind::Transient,
                    format!("no answer came in {seconds} s"),
                ))
            }
        }
    }

    async fn exchange(&self, request: reqwest::Request) -> Result<Reply> {
        let mut response = self.client.execute(request).await.map_err(unanswered)?;
        let status = response.status().as_u16();
        let location = location_of(&response);

        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(unanswered)? {
            body.extend_from_slice(&piece);
            if body.len() as u64 > MAX_WHOLE_FILE_BYTES {
                return Err(Error::new(
                    ErrorKind::Transient,
                    format!("the answer is over the limit of {MAX_WHOLE_FILE_BYTES} bytes"),
                ));
            }
        }
        Ok(Reply {
            status,
            body,
            location,
        })
    }
}

impl Request {
    pub(crate) fn method(&self) -> &'static str {
        if self.body.is_some() { "POST" } else { "GET" }
    }

    /// The URL as the server will see it. reqwest tidies a URL: it lowers the case of the host's
    /// name, for one.
    pub(crate) fn url_as_sent(&self) -> String {
        match Url::parse(&self.url) {
            Ok(url) => url.into(),
            Err(_) => self.url.clone(),
        }
    }

    /// The value of a header, whose name is given in lower case.
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(known, _)| known == name)?;
        Some(value)
    }

    /// Adds a header, in place of any that has its name.
    pub(crate) fn set_header(&mut self, name: &str, value: &str) {
        self.headers
            .retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self.headers
            .push((name.to_ascii_lowercase(), value.to_owned()));
    }

    pub(crate) fn set_bearer_token(&mut self, token: &str) {
        self.set_header("authorization", &format!("Bearer {token}"));
    }

    /// Checks and converts the request. No error repeats the URL or a header's value.
    fn to_reqwest(&self) -> Result<reqwest::Request> {
        if has_user_info(&self.url) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a URL takes no password: use the properties `credential` or `token`",
            ));
        }

        let mut builder = http::Request::builder()
            .method(self.method())
            .uri(&self.url);
        for (name, value) in &self.headers {
            let Ok(mut value) = HeaderValue::from_str(value) else {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    format!("the value of the header {name} cannot be sent"),
                ));
            };
            value.set_sensitive(true);
            builder = builder.header(name, value);
        }

        let invalid = || {
            Error::new(
                ErrorKind::InvalidInput,
                "a URL or a header's name is not valid",
            )
        };
        let body = self.body.clone().unwrap_or_default();
        let request = builder.body(body).map_err(|_| invalid())?;
        reqwest::Request::try_from(request).map_err(|_| invalid())
    }
}

impl Reply {
    /// Whether the server does not take the bearer token. 419 is the protocol's status for one that
    /// has expired.
    pub(crate) fn refuses_token(&self) -> bool {
        matches!(self.status, 401 | 419)
    }

    /// The kind of error that the status stands for, unless it is a success.
    pub(crate) fn error_kind(&self) -> Option<ErrorKind> {
        match self.status {
            200..300 => None,
            400 => Some(ErrorKind::InvalidInput),
            401 | 403 | 419 => Some(ErrorKind::AccessDenied),
            404 => Some(ErrorKind::NotFound),
            408 | 429 | 500.. => Some(ErrorKind::Transient),
            _ => Some(ErrorKind::Other),
        }
    }
}

/// Whether a URL has a user's name or a password before its host.
pub(crate) fn has_user_info(url: &str) -> bool {
    let authority = url.split('/').nth(2);
    authority.is_some_and(|authority| authority.contains('@'))
}

fn location_of(response: &reqwest::Response) -> Option<Url> {
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    response.url().join(location).ok()
}

/// The provider of cryptography is named here, because the process's default one is for the
/// program to choose, and not for a library.
fn tls_config(authorities: Option<PrivateAuthorities>) -> Result<ClientConfig> {
    let roots = PrivateAuthorities::beside_the_systems(authorities);

    let provider = Arc::new(aws_lc_rs::default_provider());
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| setup_error(&error))?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

fn setup_error(cause: &dyn std::error::Error) -> Error {
    Error::new(
        ErrorKind::Other,
        format!("cannot set up an HTTP client: {cause}"),
    )
}

/// The error for a request that got no whole answer, with everything behind it on one line.
fn unanswered(error: reqwest::Error) -> Error {
    // The URL of an OAuth2 server may hold a secret in its query.
    let error = error.without_url();

    let mut causes = Vec::new();
    let mut next: Option<&dyn std::error::Error> = Some(&error);
    while let Some(cause) = next {
        causes.push(cause.to_string());
        next = cause.source();
    }
    causes.dedup();
    let message = causes.join(": ");

    // The handshake failed, so nothing was sent, and it would fail again.
    if is_certificate_refusal(&message) {
        return Error::new(ErrorKind::Other, format!("{message}; {UNTRUSTED_REMEDY}")).unsent();
    }
    Error::new(ErrorKind::Transient, message)
}
