//! The catalog's bearer token: one that is given, or one that OAuth2's client credentials get.

use std::time::{Duration, SystemTime};

use icepress::{Error, ErrorKind, Properties, Result};
use serde_json::Value as Json;
use tokio::sync::Mutex;

use crate::clock;
use crate::http::{Http, Request};
use crate::urls::{Urls, form};

/// The longest before its end that a token is renewed.
const MAX_RENEWAL_MARGIN: Duration = Duration::from_mins(5);

/// Holds the token that is in use. Requests wait for each other here, so one renewal serves all.
#[derive(Default)]
pub(crate) struct TokenCache(Mutex<Option<Token>>);

#[derive(Clone)]
struct Token {
    value: String,
    /// A token whose end is not known is used until it is refused.
    renew_at: Option<SystemTime>,
}

impl TokenCache {
    /// The token for a request, if the settings give a way to one. `refused` is a token that the
    /// server has stopped taking.
    pub(crate) async fn token_for(
        &self,
        http: &Http,
        settings: &Properties,
        request: &Request,
        refused: Option<&str>,
    ) -> Result<Option<String>> {
        let now = clock::now();
        let mut held = self.0.lock().await;

        let mut token = held.clone();
        if token.is_none()
            && let Some(given) = settings.get("token")
        {
            token = Some(Token {
                value: given.to_owned(),
                renew_at: None,
            });
        }

        let is_usable = token
            .as_ref()
            .is_some_and(|token| token.is_usable(now, refused));
        if !is_usable && let Some(credential) = settings.get("credential") {
            token = Some(fetch_token(http, settings, credential, request, now).await?);
        }

        held.clone_from(&token);
        Ok(token.map(|token| token.value))
    }
}

impl Token {
    fn is_usable(&self, now: SystemTime, refused: Option<&str>) -> bool {
        let is_refused = refused == Some(self.value.as_str());
        let is_due = self.renew_at.is_some_and(|time| time <= now);
        !is_refused && !is_due
    }
}

/// Exchanges a credential, which is `id:secret` or a secret alone, for a token. The exchange
/// carries the headers of the request that needs the token.
async fn fetch_token(
    http: &Http,
    settings: &Properties,
    credential: &str,
    needed_by: &Request,
    now: SystemTime,
) -> Result<Token> {
    let (client_id, secret) = match credential.split_once(':') {
        Some((client_id, secret)) => (Some(client_id), secret),
        None => (None, credential),
    };
    let body = form(&[
        ("grant_type", Some("client_credentials")),
        ("client_id", client_id),
        ("client_secret", Some(secret)),
        ("scope", settings.get("scope").or(Some("catalog"))),
        ("audience", settings.get("audience")),
        ("resource", settings.get("resource")),
    ]);
    let mut request = Request {
        url: Urls(settings).token(),
        headers: needed_by.headers.clone(),
        body: Some(body),
    };
    request.set_header("content-type", "application/x-www-form-urlencoded");

    let sent = http.send(&request).await;
    let reply = sent.map_err(|error| token_error(error.kind(), &error.to_string()))?;
    let status = reply.status;
    if reply.error_kind() == Some(ErrorKind::Transient) {
        return Err(token_error(
            ErrorKind::Transient,
            &format!("HTTP status {status}"),
        ));
    }

    let answer: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
    if reply.error_kind().is_none()
        && let Some(value) = answer["access_token"].as_str()
    {
        return Ok(Token {
            value: value.to_owned(),
            renew_at: renewal_time(&answer, now),
        });
    }

    let code = standard_error_code(&answer, secret).unwrap_or("and no token");
    let advice = "check `credential`, `scope` and `oauth2-server-uri`";
    Err(token_error(
        ErrorKind::AccessDenied,
        &format!("HTTP status {status}, {code}; {advice}"),
    ))
}

/// When to renew the token in an answer: once a fifth of its life is left, or the margin.
fn renewal_time(answer: &Json, now: SystemTime) -> Option<SystemTime> {
    let seconds = match &answer["expires_in"] {
        Json::String(digits) => digits.parse().ok()?,
        number => number.as_u64()?,
    };
    let life = Duration::from_secs(seconds);
    let end = now.checked_add(life)?;
    Some(end - (life / 5).min(MAX_RENEWAL_MARGIN))
}

/// An error's description could repeat what was sent, so only a standard code is shown.
fn standard_error_code<'a>(answer: &'a Json, secret: &str) -> Option<&'a str> {
    let code = answer["error"].as_str()?;
    let is_standard = code.starts_with("invalid_") || code.starts_with("unauthorized_");
    if is_standard && !code.contains(secret) {
        Some(code)
    } else {
        None
    }
}

fn token_error(kind: ErrorKind, cause: &str) -> Error {
    Error::new(kind, format!("cannot get an OAuth2 token: {cause}"))
}
