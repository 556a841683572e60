//! Turns a URI's parameters into the settings of a connection.

use std::time::Duration;

use icepress::{Error, ErrorKind, PostgresUri, Properties, Result};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::tls::{self, TlsMode};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a connection is silent before the system asks whether the server is still there.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

pub(crate) struct Settings {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub connect_timeout: Duration,
    /// How long the answer to a statement is waited for.
    pub answer_timeout: Duration,
}

impl Settings {
    pub(crate) fn of(uri: &PostgresUri, properties: &Properties) -> Result<Self> {
        let connect_timeout = seconds(uri, "connect_timeout")?.unwrap_or(DEFAULT_CONNECT_TIMEOUT);
        let answer_timeout = seconds(uri, "socketTimeout")?.unwrap_or(DEFAULT_ANSWER_TIMEOUT);
        let tls_mode = TlsMode::of(uri)?;

        let mut config = Config::new();
        config
            .application_name("icepress")
            .connect_timeout(connect_timeout)
            .keepalives_idle(KEEPALIVE_IDLE)
            .channel_binding(channel_binding(uri)?);
        for (host, port) in &uri.servers {
            config.host(host).port(*port);
        }
        if uri.servers.len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }

        // As in libpq, a socket on this machine is never encrypted.
        let is_local = uri.servers.iter().all(|(host, _)| host.starts_with('/'));
        config.ssl_mode(match tls_mode {
            _ if is_local => SslMode::Disable,
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            TlsMode::Require | TlsMode::VerifyCa | TlsMode::VerifyFull => SslMode::Require,
        });

        if let Some(user) = uri.get("user") {
            config.user(user);
        }
        if let Some(password) = uri.get("password") {
            config.password(password);
        }
        if let Some(database) = uri.get("dbname") {
            config.dbname(database);
        }
        if let Some(options) = server_options(uri) {
            config.options(options);
        }

        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(tls::client_config(tls_mode, uri, properties)?),
            connect_timeout,
            answer_timeout,
        })
    }
}

/// A limit on waiting. Other clients take 0 for none, which a run that nobody watches must not
/// have, so that gives the default.
fn seconds(uri: &PostgresUri, name: &str) -> Result<Option<Duration>> {
    match uri.get(name).map(str::parse::<u16>) {
        None | Some(Ok(0)) => Ok(None),
        Some(Ok(seconds)) => Ok(Some(Duration::from_secs(seconds.into()))),
        Some(Err(_)) => Err(invalid(name, "a whole number of seconds, up to 65535")),
    }
}

fn channel_binding(uri: &PostgresUri) -> Result<ChannelBinding> {
    match uri.get("channel_binding") {
        Some("disable") => Ok(ChannelBinding::Disable),
        Some("prefer") | None => Ok(ChannelBinding::Prefer),
        Some("require") => Ok(ChannelBinding::Require),
        Some(_) => Err(invalid("channel_binding", "disable, prefer or require")),
    }
}

/// The command-line options for the server, with JDBC's `currentSchema` as one of them.
fn server_options(uri: &PostgresUri) -> Option<String> {
    let options = uri.get("options");
    let Some(schema) = uri.get("currentSchema") else {
        return options.map(str::to_owned);
    };

    let mut options = format!("{} -c search_path=", options.unwrap_or_default());
    for character in schema.chars() {
        // The server would take white space for the end of the option.
        if character == '\\' || character.is_ascii_whitespace() || character == '\u{b}' {
            options.push('\\');
        }
        options.push(character);
    }
    Some(options)
}

fn invalid(name: &str, expected: &str) -> Error {
    let message = format!("the PostgreSQL parameter {name} must be {expected}");
    Error::new(ErrorKind::InvalidInput, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_cannot_add_an_option() {
        let uri = "jdbc:postgresql://host/lake?options=-cx=1&currentSchema=a+-c+y=%5C";
        let uri = PostgresUri::of(&Properties::default().with("uri", uri)).unwrap();

        assert_eq!(
            server_options(&uri).unwrap(),
            r"-cx=1 -c search_path=a\ -c\ y=\\"
        );
    }
}
