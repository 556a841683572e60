//! The URLs of the REST protocol, and how names are escaped in them.

use icepress::{Error, ErrorKind, Properties, Result, TableName};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Every character but those that RFC 3986 calls unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// ASCII's unit separator, which joins the levels of a namespace unless the server names another.
const DEFAULT_NAMESPACE_SEPARATOR: &str = "%1F";

/// Builds the URLs of the catalog that has these settings.
pub(crate) struct Urls<'a>(pub &'a Properties);

impl Urls<'_> {
    /// The URL of the server's settings. It is the only one of the protocol's that has no prefix,
    /// apart from that of its tokens.
    pub(crate) fn config(&self) -> String {
        let url = format!("{}/v1/config", self.base());
        match self.0.get("warehouse") {
            Some(warehouse) => format!("{url}?warehouse={}", escape(warehouse)),
            None => url,
        }
    }

    /// The URL at which a credential is exchanged for a token.
    pub(crate) fn token(&self) -> String {
        let server = self.0.get("oauth2-server-uri").unwrap_or("v1/oauth/tokens");
        if server.contains("://") {
            server.to_owned()
        } else {
            format!("{}/{}", self.base(), server.trim_start_matches('/'))
        }
    }

    /// The URL of one page of the namespaces in `parent`, which is empty for the top level.
    pub(crate) fn namespaces(&self, parent: &[String], page_token: &str) -> String {
        let url = self.under_prefix("namespaces");
        let paging = self.paging(page_token);
        if parent.is_empty() {
            format!("{url}?{paging}")
        } else {
            format!("{url}?parent={}&{paging}", self.escape_namespace(parent))
        }
    }

    /// The URL of one page of a namespace's tables.
    pub(crate) fn tables(&self, namespace: &[String], page_token: &str) -> String {
        format!("{}?{}", self.all_tables(namespace), self.paging(page_token))
    }

    /// The URL of a table whose namespace is given level by level.
    pub(crate) fn table_in(&self, namespace: &[String], name: &str) -> String {
        format!("{}/{}", self.all_tables(namespace), escape(name))
    }

    pub(crate) fn table(&self, table: &TableName) -> String {
        self.table_in(&levels_of(table.namespace()), table.name())
    }

    /// Refuses a URL in which a table or a namespace is named `.` or `..`. reqwest would resolve
    /// such a name as in a file's path, and so ask for something else.
    pub(crate) fn check_names(&self, url: &str) -> Result<()> {
        let Some(names) = url.strip_prefix(&self.under_prefix("namespaces/")) else {
            return Ok(());
        };
        let path = names.split_once('?').map_or(names, |(path, _)| path);
        for segment in path.split('/') {
            let segment = segment.to_ascii_lowercase().replace("%2e", ".");
            if segment == "." || segment == ".." {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    format!("the name `{segment}` cannot be part of a URL"),
                ));
            }
        }
        Ok(())
    }

    fn all_tables(&self, namespace: &[String]) -> String {
        let namespace = self.escape_namespace(namespace);
        self.under_prefix(&format!("namespaces/{namespace}/tables"))
    }

    fn under_prefix(&self, path: &str) -> String {
        let base = self.base();
        match self.0.get("prefix") {
            Some(prefix) => format!("{base}/v1/{}/{path}", prefix.trim_matches('/')),
            None => format!("{base}/v1/{path}"),
        }
    }

    fn base(&self) -> &str {
        self.0.get("uri").unwrap_or_default().trim_end_matches('/')
    }

    fn paging(&self, page_token: &str) -> String {
        form(&[
            ("pageToken", Some(page_token)),
            ("pageSize", self.0.get("rest-page-size")),
        ])
    }

    fn escape_namespace(&self, namespace: &[String]) -> String {
        let separator = self
            .0
            .get("namespace-separator")
            .unwrap_or(DEFAULT_NAMESPACE_SEPARATOR);
        let levels: Vec<String> = namespace.iter().map(|level| escape(level)).collect();
        levels.join(separator)
    }
}

/// The levels of a namespace that is written with dots.
pub(crate) fn levels_of(namespace: &str) -> Vec<String> {
    namespace.split('.').map(str::to_owned).collect()
}

/// A query, or a form, of the pairs that have a value.
pub(crate) fn form(pairs: &[(&str, Option<&str>)]) -> String {
    let mut fields = Vec::new();
    for (key, value) in pairs {
        if let Some(value) = value {
            fields.push(format!("{key}={}", escape(value)));
        }
    }
    fields.join("&")
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings() -> Properties {
        Properties::from_iter([("uri", "http://127.0.0.1/api/"), ("prefix", "/lake/")])
    }

    #[test]
    fn names_are_escaped_below_the_prefix() {
        let table: TableName = "a.é.b?c/d".parse().unwrap();

        assert_eq!(
            Urls(&settings()).table(&table),
            "http://127.0.0.1/api/v1/lake/namespaces/a%1F%C3%A9/tables/b%3Fc%2Fd"
        );
    }

    #[test]
    fn the_first_page_is_asked_for_with_an_empty_token() {
        let settings = settings().with("rest-page-size", "2");

        assert_eq!(
            Urls(&settings).namespaces(&levels_of("a.b"), ""),
            "http://127.0.0.1/api/v1/lake/namespaces?parent=a%1Fb&pageToken=&pageSize=2"
        );
    }

    #[test]
    fn a_name_that_a_url_would_resolve_is_refused() {
        let settings = settings();
        let urls = Urls(&settings);
        let db = levels_of("db");

        assert!(urls.check_names(&urls.table_in(&db, "..")).is_err());
        assert!(
            urls.check_names(&urls.tables(&[".".to_owned()], ""))
                .is_err()
        );
        assert!(urls.check_names(&urls.table_in(&db, "...")).is_ok());
        assert!(urls.check_names(&urls.tables(&db, "..")).is_ok());
    }
}
