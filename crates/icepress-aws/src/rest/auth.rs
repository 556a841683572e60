//! Bearer tokens, OAuth2's client credentials, and SigV4.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_s3::config::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use icepress::{Error, ErrorKind, Result};
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::http::{Http, Request, form};
use crate::Properties;
use crate::error::causes;

/// The longest before its end that a token or a key is renewed.
const MARGIN: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct Auth {
    /// Each with the time at which to renew it.
    token: Mutex<Option<(String, Option<SystemTime>)>>,
    keys: Mutex<Option<(Credentials, Option<SystemTime>)>>,
}

impl Auth {
    /// Adds the bearer token, if there is one. `refused` is one that the server no longer takes.
    pub(super) async fn add_token(
        &self,
        http: &Http,
        settings: &Properties,
        request: &mut Request,
        refused: Option<&str>,
        now: SystemTime,
    ) -> Result<Option<String>> {
        let mut held = self.token.lock().await;
        let known = held
            .clone()
            .or_else(|| Some((settings.get("token")?.to_owned(), None)));
        let is_good = |(token, end): &(String, Option<_>)| {
            Some(token.as_str()) != refused && end.is_none_or(|end| now < end)
        };
        *held = match settings.get("credential") {
            Some(credential) if !known.as_ref().is_some_and(is_good) => {
                Some(fetch_token(http, settings, credential, request, now).await?)
            }
            _ => known,
        };
        let token = held.as_ref().map(|(token, _)| token.clone());
        token
            .iter()
            .for_each(|token| request.set("authorization", &format!("Bearer {token}")));
        Ok(token)
    }

    /// Signs as Iceberg Java does: a bearer token moves to another header.
    pub(super) async fn sign(
        &self,
        config: &SdkConfig,
        settings: &Properties,
        request: &mut Request,
        now: SystemTime,
    ) -> Result<()> {
        let missing =
            |what: &str| Error::new(ErrorKind::InvalidInput, format!("SigV4 needs {what}"));
        let region = settings
            .get("rest.signing-region")
            .or(config.region().map(AsRef::as_ref));
        let region =
            region.ok_or_else(|| missing("a region: set rest.signing-region or AWS_REGION"))?;
        let mut held = self.keys.lock().await;
        let keys = match held
            .as_ref()
            .filter(|(_, end)| end.is_none_or(|end| now < end))
        {
            Some((keys, _)) => keys.clone(),
            None => {
                let provider = config
                    .credentials_provider()
                    .ok_or_else(|| missing("AWS credentials"))?;
                let keys = provider.provide_credentials().await;
                let keys =
                    keys.map_err(|error| missing(&format!("AWS credentials: {}", causes(&error))))?;
                held.insert((
                    keys.clone(),
                    keys.expiry().map(|end| renewal_time(now, end)),
                ))
                .0
                .clone()
            }
        };
        for (name, _) in request
            .headers
            .iter_mut()
            .filter(|(name, _)| name == "authorization")
        {
            *name = "original-authorization".to_owned();
        }
        let (identity, mut style) = (keys.into(), SigningSettings::default());
        style.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        // The signer logs the headers that it signs.
        let headers = request
            .headers
            .iter()
            .filter(|(name, _)| name == "content-type");
        let headers = headers.map(|(name, value)| (name.as_str(), value.as_str()));
        let body = SignableBody::Bytes(request.body.as_deref().unwrap_or_default().as_bytes());
        let name = settings.get("rest.signing-name").unwrap_or("execute-api");
        let terms = SigningParams::builder()
            .identity(&identity)
            .region(region)
            .name(name)
            .time(now)
            .settings(style);
        let failed = |error: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Other, format!("cannot sign a request: {error}"))
        };
        let terms = terms.build().map_err(|error| failed(&error))?.into();
        let quietly = tracing::subscriber::NoSubscriber::default();
        let signed = SignableRequest::new(request.method(), &request.url, headers, body).and_then(
            |signable| tracing::subscriber::with_default(quietly, || sign(signable, &terms)),
        );
        let (instructions, _) = signed.map_err(|error| failed(&error))?.into_parts();
        instructions
            .headers()
            .for_each(|(name, value)| request.set(name, value));
        Ok(())
    }
}

/// When to renew something that is good until `end`.
fn renewal_time(now: SystemTime, end: SystemTime) -> SystemTime {
    end - (end.duration_since(now).unwrap_or_default() / 5).min(MARGIN)
}

async fn fetch_token(
    http: &Http,
    settings: &Properties,
    credential: &str,
    like: &Request,
    now: SystemTime,
) -> Result<(String, Option<SystemTime>)> {
    let (id, secret) = credential
        .split_once(':')
        .map_or((None, credential), |(id, secret)| (Some(id), secret));
    let (base, own_server) = (
        settings
            .get("uri")
            .unwrap_or_default()
            .trim_end_matches('/'),
        "v1/oauth/tokens",
    );
    let url = match settings.get("oauth2-server-uri").unwrap_or(own_server) {
        whole if whole.contains("://") => whole.to_owned(),
        path => format!("{base}/{}", path.trim_start_matches('/')),
    };
    let body = form(&[
        ("grant_type", Some("client_credentials")),
        ("client_id", id),
        ("client_secret", Some(secret)),
        ("scope", settings.get("scope").or(Some("catalog"))),
        ("audience", settings.get("audience")),
        ("resource", settings.get("resource")),
    ]);
    let mut request = Request {
        url,
        headers: like.headers.clone(),
        body: Some(body),
    };
    request.set("content-type", "application/x-www-form-urlencoded");
    let failed =
        |kind, cause: &str| Error::new(kind, format!("cannot get an OAuth2 token: {cause}"));
    let reply = http
        .send(&request)
        .await
        .map_err(|error| failed(error.kind(), &error.to_string()))?;
    let answer: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
    match (reply.fault(), answer["access_token"].as_str()) {
        (None, Some(token)) => {
            let seconds = answer["expires_in"]
                .as_u64()
                .or_else(|| answer["expires_in"].as_str()?.parse().ok());
            let end = seconds.and_then(|seconds| now.checked_add(Duration::from_secs(seconds)));
            Ok((token.to_owned(), end.map(|end| renewal_time(now, end))))
        }
        (Some(ErrorKind::Transient), _) => Err(failed(
            ErrorKind::Transient,
            &format!("HTTP status {}", reply.status),
        )),
        _ => {
            // A description could repeat what was sent, so only a standard code is shown.
            let is_code =
                |code: &&str| code.starts_with("invalid_") || code.starts_with("unauthorized_");
            let code = answer["error"]
                .as_str()
                .filter(is_code)
                .filter(|code| !code.contains(secret));
            let advice = "check `credential`, `scope` and `oauth2-server-uri`";
            let cause = format!(
                "HTTP status {}, {}; {advice}",
                reply.status,
                code.unwrap_or("and no token")
            );
            Err(failed(ErrorKind::AccessDenied, &cause))
        }
    }
}
