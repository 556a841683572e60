//! Requests to a REST catalog: their paths, their authorisation, and what their failures mean.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_config::SdkConfig;
use aws_sdk_s3::config::AsyncSleep;
use icepress::{Error, ErrorKind, Result, TableName, VERSION};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::answer::Loaded;
use super::auth::Auth;
use super::http::{Http, Reply, Request, escape, form};
use crate::{Aws, Properties};

/// Before each attempt at a read.
const PAUSES_MS: [u64; 5] = [0, 100, 300, 1000, 3000];
const MAX_MESSAGE_CHARS: usize = 500;

pub(super) struct Client {
    pub settings: Properties,
    http: Http,
    auth: Auth,
    /// Where the keys for SigV4 come from, if requests are signed.
    signing: Option<SdkConfig>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    defaults: Properties,
    #[serde(default)]
    overrides: Properties,
}

impl Client {
    /// Asks the server for its settings.
    pub(super) async fn connect(aws: &Aws) -> Result<Self> {
        let settings = aws.properties();
        let authority = settings
            .get("uri")
            .unwrap_or_default()
            .split('/')
            .nth(2)
            .unwrap_or_default();
        if authority.contains('@')
            || settings
                .get("uri")
                .is_some_and(|uri| uri.contains(['?', '#']))
        {
            let advice = "a REST catalog's URL takes no password and no query: use the properties `credential` or `token`";
            return Err(Error::new(ErrorKind::InvalidInput, advice));
        }
        let is_signed =
            settings.is("rest.sigv4-enabled", "true") || settings.is("rest.auth.type", "sigv4");
        let timeout = Duration::from_millis(
            settings
                .number("rest.client.socket-timeout-ms")?
                .unwrap_or(120_000),
        );
        let signing = if is_signed {
            Some(aws.config_for("rest", &settings).await)
        } else {
            None
        };
        let mut client = Self {
            settings,
            http: Http::new(timeout),
            auth: Auth::default(),
            signing,
        };
        let query = form(&[("warehouse", client.settings.get("warehouse"))]);
        let url = format!("{}/v1/config?{query}", client.base());
        let Configuration {
            defaults,
            overrides,
        } = client
            .get(
                url.trim_end_matches('?').to_owned(),
                false,
                "read the REST catalog's settings",
            )
            .await?;
        client.settings = overrides.over(&client.settings.over(&defaults));
        Ok(client)
    }

    /// The URL of a resource, below the catalog's prefix.
    pub(super) fn url(&self, path: &str) -> String {
        let prefix = self
            .settings
            .get("prefix")
            .map(|prefix| format!("{}/", prefix.trim_matches('/')));
        format!("{}/v1/{}{path}", self.base(), prefix.unwrap_or_default())
    }

    pub(super) fn table_url(&self, table: &TableName) -> String {
        let levels: Vec<_> = table.namespace().split('.').map(str::to_owned).collect();
        self.url_in(&levels, table.name())
    }

    pub(super) fn url_in(&self, namespace: &[String], table: &str) -> String {
        self.url(&format!(
            "namespaces/{}/tables/{}",
            self.spell(namespace),
            escape(table)
        ))
    }

    /// A namespace as a URL has it.
    pub(super) fn spell(&self, namespace: &[String]) -> String {
        let levels: Vec<_> = namespace.iter().map(|level| escape(level)).collect();
        levels.join(self.settings.get("namespace-separator").unwrap_or("%1F"))
    }

    /// Reads, and tries again while the failure may pass. `action` completes "cannot ...".
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        url: String,
        wants_keys: bool,
        action: &str,
    ) -> Result<T> {
        let reply = self.insist(url, wants_keys).await;
        self.parse(reply, action)
    }

    /// Reads a listing. One that the server fails at on every attempt is broken, so its error is not a transient one.
    pub(super) async fn get_listing<T: DeserializeOwned>(
        &self,
        url: String,
        action: &str,
    ) -> Result<T> {
        let reply = self.insist(url, false).await;
        let is_broken = reply.as_ref().is_ok_and(|reply| reply.status == 500);
        self.parse(reply, action).map_err(|error| {
            if is_broken {
                Error::new(ErrorKind::Other, error)
            } else {
                error
            }
        })
    }

    /// The first reply to a read that shows no passing failure, or else the last.
    async fn insist(&self, url: String, wants_keys: bool) -> Result<Reply> {
        let mut outcome = Err(Error::new(ErrorKind::Transient, "not tried"));
        for pause_ms in PAUSES_MS {
            aws_smithy_async::rt::sleep::TokioSleep::new()
                .sleep(Duration::from_millis(pause_ms))
                .await;
            outcome = self
                .send(self.request(url.clone(), None, wants_keys))
                .await
                .flatten();
            let fault = outcome
                .as_ref()
                .map_or_else(|error| Some(error.kind()), Reply::fault);
            if fault != Some(ErrorKind::Transient) {
                break;
            }
        }
        outcome
    }

    fn parse<T: DeserializeOwned>(&self, reply: Result<Reply>, action: &str) -> Result<T> {
        let outcome = reply.and_then(|reply| self.body_of(reply));
        // A parser's own message would quote the answer, which may hold keys.
        let parse = |body: Vec<u8>| {
            let alien = |_| {
                Error::new(
                    ErrorKind::Other,
                    "the answer is not that of an Iceberg REST catalog",
                )
            };
            serde_json::from_slice(&body).map_err(alien)
        };
        outcome
            .and_then(parse)
            .map_err(|error| Error::new(error.kind(), format!("cannot {action}: {error}")))
    }

    /// Loads a table, with as few of its snapshots as the server can manage.
    pub(super) async fn load(&self, url: &str, wants_keys: bool, name: &str) -> Result<Loaded> {
        let action = format!("load {name}");
        match self
            .get(format!("{url}?snapshots=refs"), wants_keys, &action)
            .await
        {
            // Iceberg Java's server cannot leave out a snapshot that has statistics.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                self.get(url.to_owned(), wants_keys, &action).await
            }
            loaded => loaded,
        }
    }

    /// Sends a change to a table, with the token that the catalog gave for that table while it is accepted. The
    /// outer error means that nothing was acted on, and the inner one that no answer came.
    pub(super) async fn post(
        &self,
        url: String,
        body: String,
        table_token: Option<&str>,
    ) -> Result<Result<Reply>> {
        let plain = self.request(url, Some(body), false);
        if let Some(token) = table_token {
            let mut request = plain.clone();
            request.set("authorization", &format!("Bearer {token}"));
            match self.sign_and_send(request, table_token).await? {
                Ok(reply) if reply.refuses_token() => {}
                outcome => return Ok(outcome),
            }
        }
        self.send(plain).await
    }

    /// A request that has no authorisation yet.
    fn request(&self, url: String, body: Option<String>, wants_keys: bool) -> Request {
        let mut plain = Request {
            url,
            headers: Vec::new(),
            body,
        };
        plain.set("user-agent", &format!("icepress/{VERSION}"));
        plain.set("accept", "application/json");
        plain.set("content-type", "application/json");
        if wants_keys {
            plain.set("x-iceberg-access-delegation", "vended-credentials");
        }
        self.settings
            .under("header.")
            .for_each(|(name, value)| plain.set(name, value));
        plain
    }

    /// Sends a request with the catalog's token, and once more only if that was refused.
    async fn send(&self, plain: Request) -> Result<Result<Reply>> {
        let mut refused = None;
        loop {
            let mut request = plain.clone();
            let token = self
                .auth
                .add_token(
                    &self.http,
                    &self.settings,
                    &mut request,
                    refused.as_deref(),
                    now(),
                )
                .await?;
            let can_renew = refused.is_none() && self.settings.get("credential").is_some();
            match self.sign_and_send(request, token.as_deref()).await? {
                Ok(reply) if reply.refuses_token() && can_renew => refused = token,
                outcome => return Ok(outcome),
            }
        }
    }

    async fn sign_and_send(
        &self,
        mut request: Request,
        token: Option<&str>,
    ) -> Result<Result<Reply>> {
        if let Some(config) = &self.signing {
            self.auth
                .sign(config, &self.settings, &mut request, now())
                .await?;
        }
        match self.http.send(&request).await {
            Err(error) if error.kind() != ErrorKind::Transient => Err(error),
            outcome => Ok(outcome.map(|reply| self.without_secrets(reply, token))),
        }
    }

    /// The body of a success, or the server's words for a failure.
    pub(super) fn body_of(&self, reply: Reply) -> Result<Vec<u8>> {
        let Some(kind) = reply.fault() else {
            return Ok(reply.body);
        };
        let answer: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
        let message = answer["error"]["message"]
            .as_str()
            .or(answer["message"].as_str());
        let message = message
            .map(|message| format!(": {message:.MAX_MESSAGE_CHARS$}"))
            .unwrap_or_default();
        let advice = if reply.status == 401 {
            "; check the catalog's `credential`, `token` or SigV4 settings"
        } else {
            ""
        };
        Err(Error::new(
            kind,
            format!(
                "the REST catalog answered {}{message}{advice}",
                reply.status
            ),
        ))
    }

    /// Some servers repeat in an error what they were sent. One that refuses a signature repeats the whole request.
    fn without_secrets(&self, mut reply: Reply, token: Option<&str>) -> Reply {
        if reply.fault().is_some() {
            let headers = self
                .settings
                .under("header.")
                .map(|(_, value)| value)
                .filter(|value| value.len() >= 8);
            let secret = self
                .settings
                .get("credential")
                .and_then(|credential| credential.rsplit(':').next());
            let text = String::from_utf8_lossy(&reply.body).into_owned();
            let secrets = headers
                .chain(token)
                .chain(secret)
                .filter(|secret| !secret.is_empty());
            let text = secrets.fold(text, |text, secret| text.replace(secret, "[hidden]"));
            reply.body = if text.to_lowercase().contains("x-amz-security-token") {
                Vec::new()
            } else {
                text.into()
            };
        }
        reply
    }

    fn base(&self) -> &str {
        self.settings
            .get("uri")
            .unwrap_or_default()
            .trim_end_matches('/')
    }
}

pub(super) fn now() -> SystemTime {
    aws_smithy_async::time::SharedTimeSource::default().now()
}

pub(super) fn from_epoch_ms(time_ms: u64) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_millis(time_ms))
}
