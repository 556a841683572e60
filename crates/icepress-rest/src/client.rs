//! Requests to a REST catalog: their authorisation, which are repeated, and what failures mean.

use std::sync::Arc;
use std::time::Duration;

use icepress::{Error, ErrorKind, Properties, Result, TableName, VERSION};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::answer::LoadedTable;
use crate::certificates::PrivateAuthorities;
use crate::clock;
use crate::http::{Http, Reply, Request, has_user_info};
use crate::redirect::{self, MAX_REDIRECTS};
use crate::signer::{Signer, asks_for_sigv4, sign};
use crate::token::TokenCache;
use crate::urls::Urls;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
/// The pause before each repeat of a read.
const RETRY_PAUSES_MS: [u64; 4] = [100, 300, 1000, 3000];
/// How much of a server's message an error quotes.
const MAX_MESSAGE_CHARS: usize = 500;
/// A header's value that is shorter than this is not taken for a secret.
const MIN_SECRET_HEADER_BYTES: usize = 8;

/// A connection to one catalog.
pub(crate) struct Client {
    /// The caller's properties, over the server's defaults and under its overrides.
    pub settings: Properties,
    /// How long one request waits for its answer.
    pub timeout: Duration,
    http: Http,
    token: TokenCache,
    /// Present if requests are signed.
    signer: Option<Arc<dyn Signer>>,
}

/// Whether a read asks the catalog for access to the table's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AccessDelegation {
    None,
    VendedCredentials,
}

/// What came of a request that was sent.
pub(crate) enum Delivery {
    Answered(Reply),
    /// No whole answer came. The server may have acted all the same.
    Unanswered(Error),
}

/// The server's answer to a request for its settings.
#[derive(Deserialize)]
struct ServerSettings {
    #[serde(default)]
    defaults: Properties,
    #[serde(default)]
    overrides: Properties,
}

impl Client {
    /// Asks the server for its settings. The signer is used only if the properties ask for SigV4.
    pub(crate) async fn connect(
        properties: Properties,
        signer: Option<Arc<dyn Signer>>,
    ) -> Result<Self> {
        check_uri(properties.get("uri").unwrap_or_default())?;
        let timeout_ms = properties.number("rest.client.socket-timeout-ms")?;
        let timeout = Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));

        let is_signed = asks_for_sigv4(&properties);
        if is_signed && signer.is_none() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "the catalog's properties ask for SigV4 (rest.sigv4-enabled or rest.auth.type), \
                 and there is no signer: open the catalog with icepress-aws",
            ));
        }

        let mut client = Self {
            http: Http::new(timeout, PrivateAuthorities::of(&properties)?)?,
            settings: properties,
            timeout,
            token: TokenCache::default(),
            signer: if is_signed { signer } else { None },
        };
        let url = client.urls().config();
        let action = "read the REST catalog's settings";
        let server: ServerSettings = client.get(&url, AccessDelegation::None, action).await?;
        client.settings = server
            .overrides
            .over(&client.settings.over(&server.defaults));
        Ok(client)
    }

    pub(crate) fn urls(&self) -> Urls<'_> {
        Urls(&self.settings)
    }

    /// Loads a table, with as few of its snapshots as the server can manage.
    pub(crate) async fn load_table(
        &self,
        url: &str,
        delegation: AccessDelegation,
        name: &str,
    ) -> Result<LoadedTable> {
        let action = format!("load {name}");
        let with_few_snapshots = format!("{url}?snapshots=refs");
        match self.get(&with_few_snapshots, delegation, &action).await {
            // Iceberg Java's server cannot leave out a snapshot that has statistics.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                self.get(url, delegation, &action).await
            }
            outcome => outcome,
        }
    }

    /// Reads a page of a listing. A listing that the server fails at on every attempt is broken, so
    /// its error is not a transient one. `action` completes "cannot ...".
    pub(crate) async fn get_page<T: DeserializeOwned>(&self, url: &str, action: &str) -> Result<T> {
        let sent = self.read_with_retries(url, AccessDelegation::None).await;
        let reply = sent.map_err(|error| cannot(action, error))?;

        let is_broken = reply.status == 500;
        parse(reply).map_err(|error| {
            if is_broken {
                cannot(action, Error::new(ErrorKind::Other, error))
            } else {
                cannot(action, error)
            }
        })
    }

    /// Sends a change to a table, with the token that the catalog gave for that table while it is
    /// accepted. An error means that nothing was acted on.
    pub(crate) async fn post_change(
        &self,
        table: &TableName,
        change: String,
        table_token: Option<&str>,
    ) -> Result<Delivery> {
        let request = self.request(
            &self.urls().table(table),
            Some(change),
            AccessDelegation::None,
        )?;
        if table_token.is_some() {
            let delivery = self.send_with_token(request.clone(), table_token).await?;
            if !delivery.refuses_token() {
                return Ok(delivery);
            }
        }
        self.send(request).await
    }

    /// Reads and parses an answer. `action` completes "cannot ...".
    async fn get<T: DeserializeOwned>(
        &self,
        url: &str,
        delegation: AccessDelegation,
        action: &str,
    ) -> Result<T> {
        let sent = self.read_with_retries(url, delegation).await;
        sent.and_then(parse).map_err(|error| cannot(action, error))
    }

    /// The first outcome of a read that is not a transient failure, or else the last.
    async fn read_with_retries(&self, url: &str, delegation: AccessDelegation) -> Result<Reply> {
        let mut outcome = self.read_once(url, delegation).await;
        for pause_ms in RETRY_PAUSES_MS {
            let error_kind = match &outcome {
                Ok(reply) => reply.error_kind(),
                Err(error) => Some(error.kind()),
            };
            if error_kind != Some(ErrorKind::Transient) {
                break;
            }
            clock::sleep(Duration::from_millis(pause_ms)).await;
            outcome = self.read_once(url, delegation).await;
        }
        outcome
    }

    async fn read_once(&self, url: &str, delegation: AccessDelegation) -> Result<Reply> {
        let request = self.request(url, None, delegation)?;
        match self.send(request).await? {
            Delivery::Answered(reply) => Ok(reply),
            Delivery::Unanswered(error) => Err(error),
        }
    }

    /// A request that has no authorisation yet.
    fn request(
        &self,
        url: &str,
        body: Option<String>,
        delegation: AccessDelegation,
    ) -> Result<Request> {
        self.urls().check_names(url)?;

        let mut request = Request {
            url: url.to_owned(),
            headers: Vec::new(),
            body,
        };
        request.set_header("user-agent", &format!("icepress/{VERSION}"));
        request.set_header("accept", "application/json");
        request.set_header("content-type", "application/json");
        if delegation == AccessDelegation::VendedCredentials {
            request.set_header("x-iceberg-access-delegation", "vended-credentials");
        }
        for (name, value) in self.settings.under("header.") {
            request.set_header(name, value);
        }
        Ok(request)
    }

    /// Sends a request with the catalog's token, and once more only if the server refused that
    /// token and a credential can get another.
    async fn send(&self, request: Request) -> Result<Delivery> {
        let token = self.token_for(&request, None).await?;
        let delivery = self
            .send_with_token(request.clone(), token.as_deref())
            .await?;

        let can_renew = self.settings.get("credential").is_some();
        if delivery.refuses_token() && can_renew {
            let renewed = self.token_for(&request, token.as_deref()).await?;
            return self.send_with_token(request, renewed.as_deref()).await;
        }
        Ok(delivery)
    }

    async fn token_for(&self, request: &Request, refused: Option<&str>) -> Result<Option<String>> {
        self.token
            .token_for(&self.http, &self.settings, request, refused)
            .await
            .map_err(Error::unsent)
    }

    /// Sends a request, and again wherever a redirect that may be followed says. An error means
    /// that nothing was acted on.
    async fn send_with_token(&self, mut request: Request, token: Option<&str>) -> Result<Delivery> {
        let has_own_headers = self.settings.under("header.").next().is_some();
        let has_credentials = token.is_some() || self.signer.is_some() || has_own_headers;

        for _ in 0..MAX_REDIRECTS {
            let delivery = self.send_once(request.clone(), token).await?;
            if let Delivery::Answered(reply) = &delivery
                && let Some(url) = redirect::next_url(&request, reply, has_credentials)
            {
                request.url = url;
            } else {
                return Ok(delivery);
            }
        }
        self.send_once(request, token).await
    }

    /// Authorises a request and sends it once. An error means that it was not sent.
    async fn send_once(&self, mut request: Request, token: Option<&str>) -> Result<Delivery> {
        if let Some(token) = token {
            request.set_bearer_token(token);
        }
        if let Some(signer) = &self.signer {
            let signed = sign(signer.as_ref(), &self.settings, &mut request).await;
            signed.map_err(Error::unsent)?;
        }

        match self.http.send(&request).await {
            Ok(reply) => Ok(Delivery::Answered(self.without_secrets(reply, token))),
            Err(error) if error.kind() == ErrorKind::Transient => Ok(Delivery::Unanswered(error)),
            Err(error) => Err(error),
        }
    }

    /// Takes our secrets out of a failure. Some servers repeat in an error what they were sent.
    fn without_secrets(&self, mut reply: Reply, token: Option<&str>) -> Reply {
        if reply.error_kind().is_none() {
            return reply;
        }

        let mut text = String::from_utf8_lossy(&reply.body).into_owned();
        for secret in self.secrets(token) {
            text = text.replace(secret, "[hidden]");
        }
        // A server that refuses a signature repeats the whole request.
        if text.to_lowercase().contains("x-amz-security-token") {
            text.clear();
        }
        reply.body = text.into_bytes();
        reply
    }

    /// What must not be shown of a request that was sent with this token.
    fn secrets<'a>(&'a self, token: Option<&'a str>) -> Vec<&'a str> {
        let mut secrets = Vec::new();
        for (_, value) in self.settings.under("header.") {
            if value.len() >= MIN_SECRET_HEADER_BYTES {
                secrets.push(value);
            }
        }
        if let Some(token) = token {
            secrets.push(token);
        }
        if let Some(credential) = self.settings.get("credential") {
            let client_secret = credential.rsplit(':').next();
            secrets.push(client_secret.unwrap_or_default());
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets
    }
}

impl Delivery {
    fn refuses_token(&self) -> bool {
        matches!(self, Self::Answered(reply) if reply.refuses_token())
    }
}

/// The body of a success, or the server's words for a failure.
pub(crate) fn body_of(reply: Reply) -> Result<Vec<u8>> {
    let Some(kind) = reply.error_kind() else {
        return Ok(reply.body);
    };

    let mut text = format!("the REST catalog answered {}", reply.status);
    let answer: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
    let message = answer["error"]["message"]
        .as_str()
        .or(answer["message"].as_str());
    if let Some(message) = message {
        text.push_str(&format!(": {message:.MAX_MESSAGE_CHARS$}"));
    }
    if reply.status == 401 {
        text.push_str("; check the catalog's `credential`, `token` or SigV4 settings");
    }
    if let Some(target) = reply
        .location
        .filter(|_| (300..400).contains(&reply.status))
    {
        // The rest of the URL may hold a secret.
        let server = target.origin().ascii_serialization();
        text.push_str(&format!(
            "; its redirect to {server} is not followed: if the catalog has moved, change `uri`"
        ));
    }
    Err(Error::new(kind, text))
}

fn parse<T: DeserializeOwned>(reply: Reply) -> Result<T> {
    let body = body_of(reply)?;
    // The parser's own message would quote the answer, which may hold keys.
    serde_json::from_slice(&body).map_err(|_| {
        Error::new(
            ErrorKind::Other,
            "the answer is not that of an Iceberg REST catalog",
        )
    })
}

fn cannot(action: &str, cause: Error) -> Error {
    let message = format!("cannot {action}: {cause}");
    cause.with_message(message)
}

fn check_uri(uri: &str) -> Result<()> {
    if has_user_info(uri) || uri.contains(['?', '#']) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "a REST catalog's URL takes no password and no query: use the properties \
             `credential` or `token`",
        ));
    }
    Ok(())
}
