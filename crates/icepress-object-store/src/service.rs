//! What differs between the two clouds.

use async_trait::async_trait;
use http::HeaderMap;
use icepress::{Error, ErrorKind, Listed, Properties, Result};
use object_store::client::HttpRequest;
use object_store::{ObjectMeta, ObjectStore};

use crate::failure::Failure;
use crate::transport::Transport;

/// One bucket or container, with one set of credentials.
#[async_trait]
pub(crate) trait Service: Send + Sync {
    /// What reads and writes the objects.
    fn objects(&self) -> &dyn ObjectStore;

    fn transport(&self) -> &Transport;

    /// The bucket's URL, with no slash at its end.
    fn url(&self) -> &str;

    /// A sentence that says how to give credentials.
    fn advice(&self) -> &'static str;

    /// Adds the credentials to a request. They are fetched if there are none, or they are old.
    async fn authorise(&self, request: &mut HttpRequest) -> object_store::Result<()>;

    /// The query for a page of the keys that start with `prefix`. The service may leave out those
    /// up to `after`.
    fn listing_query<'a>(&self, request: &PageRequest<'a>) -> Vec<(&'static str, &'a str)>;

    fn read_page(&self, answer: &str) -> Result<Page, Failure>;

    /// What a conditional write must name, to replace this version of an object and no other.
    fn tag_of(&self, object: ObjectMeta) -> Option<String>;

    /// The storage class in the headers of an object, if that class charges for retrieval.
    fn cold_class(&self, headers: &HeaderMap) -> Option<String>;
}

pub(crate) struct PageRequest<'a> {
    pub prefix: &'a str,
    pub after: Option<&'a str>,
    /// The token of the page before, unless this is the first.
    pub token: Option<&'a str>,
}

/// One answer to a listing.
pub(crate) struct Page {
    /// The objects, each under its whole key.
    pub objects: Vec<Listed>,
    /// Whether the keys are in the order of a hierarchical namespace, in which `/` sorts lowest.
    pub is_hierarchical: bool,
    pub next_token: Option<String>,
}

/// The value of an environment variable, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Refuses properties that icepress cannot obey, and that it would be wrong to ignore.
pub(crate) fn refuse_any_of(properties: &Properties, keys: &[&str]) -> Result<()> {
    match keys.iter().find(|key| properties.get(key).is_some()) {
        Some(key) => Err(invalid(format!("icepress cannot obey the property {key}"))),
        None => Ok(()),
    }
}

/// The error for settings from which no client can be made.
pub(crate) fn invalid(fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, fault)
}

/// Checks that an endpoint is a URL with no query. It is given back with no slash at its end.
pub(crate) fn checked_endpoint(endpoint: &str) -> Result<String> {
    let uri = endpoint.parse::<http::Uri>().ok();
    let is_usable = uri.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    if !is_usable || endpoint.contains(['?', '#', '@']) {
        // The text is not repeated, since it may hold a token.
        return Err(invalid(
            "its endpoint must be a URL such as https://host:port, with no user or query",
        ));
    }
    Ok(endpoint.trim_end_matches('/').to_owned())
}
