//! Reads which PostgreSQL database a catalog's properties name, and how to reach it.
//!
//! The URI is libpq's, SQLAlchemy's or JDBC's. No error repeats any of it, since a password that
//! lacks an escape can end up in any of its parts.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::catalog::Properties;
use crate::runtime::error::{Error, Result};

const DEFAULT_HOST: &str = "localhost";
const DEFAULT_PORT: u16 = 5432;

/// What is escaped in the name of a database, or in the folder of a socket.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// libpq's variables, each with the parameter for which it stands.
const VARIABLES: [(&str, &str); 12] = [
    ("PGHOST", "host"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGOPTIONS", "options"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
];

/// JDBC's names for parameters that libpq has too.
const JDBC_NAMES: [(&str, &str); 2] = [
    ("connectTimeout", "connect_timeout"),
    ("channelBinding", "channel_binding"),
];

/// The parameters that a printed command repeats, beside the hosts and the database.
const PUBLIC_PARAMETERS: [&str; 8] = [
    "user",
    "currentSchema",
    "options",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "channel_binding",
];

/// The parameters of a connection to PostgreSQL. They hold its password, so they have no `Debug`.
pub struct PostgresUri {
    /// Each server's host, or the folder of its socket, with its port.
    pub servers: Vec<(String, u16)>,
    parameters: Parameters,
}

#[derive(Default)]
struct Parameters(BTreeMap<String, String>);

impl PostgresUri {
    /// Whether a URI is meant for PostgreSQL.
    pub fn has_scheme(uri: &str) -> bool {
        let scheme = uri.split_once("://").unwrap_or_default().0.to_lowercase();
        let database = scheme.split('+').next().unwrap_or_default();
        matches!(database, "postgresql" | "postgres" | "jdbc:postgresql")
    }

    /// Reads `uri`. What that lacks comes from the `jdbc.*` properties, and then from libpq's
    /// variables.
    pub fn of(properties: &Properties) -> Result<Self> {
        Self::with_variables(properties, |name| std::env::var(name).ok())
    }

    /// The value of a parameter, by libpq's name for it if there is one, and else by JDBC's.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name)
    }

    /// A URI of the servers and the database, and of nothing else. State folders store it.
    pub fn identity(&self) -> String {
        let mut servers = Vec::new();
        for (host, port) in &self.servers {
            if host.starts_with('/') {
                servers.push(format!("{}:{port}", utf8_percent_encode(host, ESCAPED)));
            } else if host.contains(':') {
                servers.push(format!("[{host}]:{port}"));
            } else {
                servers.push(format!("{}:{port}", host.to_lowercase()));
            }
        }
        // The server takes the user's name for that of the database, if none is given.
        let database = self.get("dbname").or(self.get("user")).unwrap_or_default();
        let database = utf8_percent_encode(database, ESCAPED);
        format!("postgresql://{}/{database}", servers.join(","))
    }

    /// A URI that reaches the same catalog, given the password.
    pub fn without_secrets(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        for name in PUBLIC_PARAMETERS {
            if let Some(value) = self.get(name) {
                query.append_pair(name, value);
            }
        }
        match query.finish().as_str() {
            "" => self.identity(),
            query => format!("{}?{query}", self.identity()),
        }
    }

    fn with_variables(
        properties: &Properties,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let uri = properties.get("uri").unwrap_or_default();
        let Some((_, rest)) = uri.split_once("://").filter(|_| Self::has_scheme(uri)) else {
            return Err(malformed("it must start with postgresql://"));
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (user_info, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        if database.contains('@') || has_stray_at_sign(query) {
            return Err(malformed("it has an `@` after the host"));
        }

        let mut parameters = Parameters::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            parameters.fill(&name, &value);
        }
        parameters.fill("user", &unescape(user)?);
        parameters.fill("password", &unescape(password)?);
        parameters.fill("dbname", &unescape(database)?);
        parameters.fill_servers(servers)?;
        if parameters.has_stray_password() {
            return Err(malformed(
                "its parameters must follow a `?`, with `&` between them",
            ));
        }
        for (name, value) in properties.under("jdbc.") {
            parameters.fill(name, value);
        }
        if parameters.get("ssl") == Some("true") {
            parameters.fill("sslmode", "verify-full");
        }
        for (variable_name, name) in VARIABLES {
            parameters.fill(name, &variable(variable_name).unwrap_or_default());
        }

        Ok(Self {
            servers: parameters.servers()?,
            parameters,
        })
    }
}

impl Parameters {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Sets a parameter, unless it is set already or the value is empty.
    fn fill(&mut self, name: &str, value: &str) {
        let renamed = JDBC_NAMES.iter().find(|(jdbc_name, _)| *jdbc_name == name);
        let name = renamed.map_or(name, |(_, libpq_name)| libpq_name);
        // JDBC takes `ssl` with no value for `ssl=true`.
        let value = match (name, value) {
            ("ssl", "") => "true",
            _ => value,
        };
        if !value.is_empty() && !self.0.contains_key(name) {
            self.0.insert(name.to_owned(), value.to_owned());
        }
    }

    /// Whether a mistyped separator has put the password in a value that messages show.
    fn has_stray_password(&self) -> bool {
        let mut shown = self
            .0
            .iter()
            .filter(|(name, _)| !name.ends_with("password"));
        shown.any(|(_, value)| value.to_lowercase().contains("password="))
    }

    /// Fills the lists `host` and `port` from text such as `one:5432,[::1],three`.
    fn fill_servers(&mut self, servers: &str) -> Result<()> {
        let mut hosts = Vec::new();
        let mut ports = Vec::new();
        for server in servers.split(',') {
            let (host, port) = match server.rsplit_once(':') {
                Some((host, port)) if !port.ends_with(']') => (host, port),
                _ => (server, ""),
            };
            hosts.push(unescape(host.trim_matches(['[', ']']))?);
            ports.push(port);
        }
        self.fill("host", &hosts.join(","));
        if ports.iter().any(|port| !port.is_empty()) {
            self.fill("port", &ports.join(","));
        }
        Ok(())
    }

    /// Pairs the hosts with the ports. A single port is that of every host.
    fn servers(&self) -> Result<Vec<(String, u16)>> {
        let hosts = Vec::from_iter(self.get("host").unwrap_or(DEFAULT_HOST).split(','));
        let mut ports = Vec::new();
        for port in self.get("port").unwrap_or_default().split(',') {
            let port = match port.trim() {
                "" => Ok(DEFAULT_PORT),
                digits => digits.parse(),
            };
            ports.push(port.map_err(|_| malformed("its port is not a number"))?);
        }
        if ports.len() != 1 && ports.len() != hosts.len() {
            return Err(malformed("it must have one port, or one for each host"));
        }
        let hosts = hosts.into_iter().map(str::to_owned);
        Ok(hosts.zip(ports.into_iter().cycle()).collect())
    }
}

/// Whether a query has an `@` that may be the end of a password with a `?` in it.
fn has_stray_at_sign(query: &str) -> bool {
    let mut pairs = query.split('&');
    pairs.any(|pair| {
        let name = pair.split('=').next().unwrap_or_default();
        pair.contains('@') && !matches!(name, "user" | "password" | "sslpassword")
    })
}

fn unescape(text: &str) -> Result<String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(malformed("one of its escapes is not UTF-8")),
    }
}

fn malformed(fault: &str) -> Error {
    Error::invalid(format!(
        "the URI of the PostgreSQL catalog is malformed: {fault}. In a password, write `/`, `?`, \
         `@` and `%` as %2F, %3F, %40 and %25, or give it in PGPASSWORD"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(uri: &str) -> Result<PostgresUri> {
        PostgresUri::with_variables(&Properties::default().with("uri", uri), |_| None)
    }

    #[test]
    fn the_three_forms_name_one_database() {
        for uri in [
            "postgresql://ann:a%2Fb%20+@DB.example/lake",
            "postgresql+psycopg2://ann:a%2Fb%20+@db.example:5432/lake",
            "postgres:///lake?host=db.example&user=ann&password=a/b+%2B",
            "jdbc:postgresql://db.example/lake?user=ann&password=a%2Fb+%2B",
        ] {
            let uri = read(uri).unwrap();

            assert_eq!(uri.get("password"), Some("a/b +"));
            assert_eq!(uri.identity(), "postgresql://db.example:5432/lake");
            assert_eq!(
                uri.without_secrets(),
                "postgresql://db.example:5432/lake?user=ann"
            );
        }
    }

    #[test]
    fn a_uri_without_its_secrets_is_read_back_the_same() {
        for uri in [
            "postgresql://a%40b:secret@[::1],two:6432/my%20lake?options=-c+search_path%3Dx",
            "postgresql://ann:secret@/lake?host=/run/postgresql&port=1",
            "jdbc:postgresql://one/lake?ssl&currentSchema=x&user=a@b&sslpassword=secret",
        ] {
            let first = read(uri).unwrap();
            let shown = first.without_secrets();
            let second = read(&shown).unwrap();

            assert!(!shown.contains("secret"), "{shown}");
            assert_eq!(second.servers, first.servers);
            for name in ["dbname", "user", "options", "sslmode", "currentSchema"] {
                assert_eq!(second.get(name), first.get(name), "{name} in {shown}");
            }
        }
    }

    #[test]
    fn the_uri_wins_over_properties_and_those_over_variables() {
        let properties = Properties::from_iter([
            ("uri", "jdbc:postgresql://one,two/lake?user=ann"),
            ("jdbc.user", "other"),
            ("jdbc.password", " spaced "),
            ("jdbc.ssl", "true"),
            ("jdbc.connectTimeout", "3"),
        ]);
        let variable = |_: &str| Some("7".to_owned());

        let uri = PostgresUri::with_variables(&properties, variable).unwrap();

        assert_eq!(uri.identity(), "postgresql://one:7,two:7/lake");
        assert_eq!(uri.get("user"), Some("ann"));
        assert_eq!(uri.get("password"), Some(" spaced "));
        assert_eq!(uri.get("sslmode"), Some("verify-full"));
        assert_eq!(uri.get("connect_timeout"), Some("3"));
    }

    #[test]
    fn a_password_after_a_mistyped_separator_is_refused() {
        for rest in ["&password=x", ";Password=x", "?user=a?password=x"] {
            assert!(read(&format!("jdbc:postgresql://host/lake{rest}")).is_err());
        }
    }

    #[test]
    fn a_password_that_lacks_an_escape_is_refused_and_not_repeated() {
        for password in ["sec/ret", "sec?ret", "1/sec?ret=", "1?sec=ret", "sec%FFret"] {
            let error = read(&format!("postgresql://ann:{password}@host/lake")).err();

            let message = error.unwrap().to_string();
            assert!(message.contains("%2F"), "{message}");
            assert!(!message.contains("sec"), "{message}");
        }
    }
}
