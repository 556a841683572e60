//! One HTTP request, sent once. Nothing here logs a header or a body.

use std::time::Duration;

use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::http::Request as HttpRequest;
use icepress::{Error, ErrorKind, MAX_WHOLE_FILE_BYTES, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::causes;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub(super) struct Http {
    connector: Connector,
    timeout: Duration,
}

#[derive(Clone)]
pub(super) struct Request {
    pub url: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// A request with a body is a POST, and any other a GET.
    pub body: Option<String>,
}

pub(super) struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Http {
    pub(super) fn new(timeout: Duration) -> Self {
        let tls = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
        Self {
            connector: tls.proxy_config(ProxyConfig::from_env()).build(),
            timeout,
        }
    }

    /// A transient error means that no whole answer came. The server may have acted all the same.
    pub(super) async fn send(&self, request: &Request) -> Result<Reply> {
        if request
            .url
            .split('/')
            .nth(2)
            .is_some_and(|authority| authority.contains('@'))
        {
            let advice = "a URL takes no password: use the properties `credential` or `token`";
            return Err(Error::new(ErrorKind::InvalidInput, advice));
        }
        let mut built = http::Request::builder()
            .method(request.method())
            .uri(&request.url);
        for (name, value) in &request.headers {
            let invalid = |_| {
                Error::new(
                    ErrorKind::InvalidInput,
                    format!("the value of the header {name} cannot be sent"),
                )
            };
            let mut value = http::HeaderValue::from_str(value).map_err(invalid)?;
            value.set_sensitive(true);
            built = built.header(name, value);
        }
        let built = built.body(
            request
                .body
                .clone()
                .map_or_else(SdkBody::empty, SdkBody::from),
        );
        let built = built
            .ok()
            .and_then(|built| HttpRequest::try_from(built).ok());
        let built = built.ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                "a URL or a header's name is not valid",
            )
        })?;
        let exchange = async {
            let reply = self
                .connector
                .call(built)
                .await
                .map_err(|error| causes(&error))?;
            let (status, mut pieces, mut body) = (
                reply.status().as_u16(),
                ByteStream::new(reply.into_body()),
                Vec::new(),
            );
            while let Some(piece) = pieces.try_next().await.map_err(|error| causes(&error))? {
                body.extend_from_slice(&piece);
                if body.len() as u64 > MAX_WHOLE_FILE_BYTES {
                    return Err(format!(
                        "the answer is over the limit of {MAX_WHOLE_FILE_BYTES} bytes"
                    ));
                }
            }
            Ok(Reply { status, body })
        };
        let late = |_| {
            Err(format!(
                "no answer came in {} s",
                self.timeout.as_secs_f64()
            ))
        };
        let outcome = tokio::time::timeout(self.timeout, exchange)
            .await
            .unwrap_or_else(late);
        outcome.map_err(|cause| Error::new(ErrorKind::Transient, cause))
    }
}

impl Request {
    pub(super) fn method(&self) -> &'static str {
        if self.body.is_some() { "POST" } else { "GET" }
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.headers
            .retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self.headers
            .push((name.to_ascii_lowercase(), value.to_owned()));
    }
}

impl Reply {
    pub(super) fn refuses_token(&self) -> bool {
        matches!(self.status, 401 | 419)
    }

    /// The kind of error that it is, unless it is a success.
    pub(super) fn fault(&self) -> Option<ErrorKind> {
        Some(match self.status {
            200..300 => return None,
            401 | 403 | 419 => ErrorKind::AccessDenied,
            400 => ErrorKind::InvalidInput,
            404 => ErrorKind::NotFound,
            408 | 429 | 500.. => ErrorKind::Transient,
            _ => ErrorKind::Other,
        })
    }
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A query, or a form, of the pairs that have a value.
pub(super) fn form(pairs: &[(&str, Option<&str>)]) -> String {
    let given = pairs
        .iter()
        .filter_map(|(key, value)| Some(format!("{key}={}", escape((*value)?))));
    given.collect::<Vec<_>>().join("&")
}
