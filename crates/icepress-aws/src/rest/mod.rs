//! Iceberg's REST catalog. Its server writes the metadata, so a commit is a request and not a file.

mod auth;
mod client;
mod http;
mod vended;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use icepress::{Catalog, Error, ErrorKind, Neighbour, Result, Swap, TableName};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::Aws;
use client::Client;
use http::form;
use vended::Loaded;
pub(crate) use vended::Vended;

const CONCURRENT_LOADS: usize = 8;
const REUSE_OF_LOADS: Duration = Duration::from_mins(5);

/// A catalog that speaks Iceberg's REST protocol.
#[derive(Clone)]
pub struct RestCatalog {
    client: Arc<Client>,
    aws: Aws,
    /// What each table's URL gave, and when.
    known: Arc<Mutex<HashMap<String, (Instant, Neighbour)>>>,
}

/// One page of either listing.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    namespaces: Option<Vec<Vec<String>>>,
    identifiers: Option<Vec<Identifier>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    namespace: Vec<String>,
    name: String,
}

impl RestCatalog {
    /// Opens the catalog that the [properties](Aws::with_properties) name. An [`S3Store`](crate::S3Store) on the same
    /// `aws` uses the credentials that it vends.
    pub async fn open(aws: &Aws) -> Result<Self> {
        Ok(Self { client: Arc::new(Client::connect(aws).await?), aws: aws.clone(), known: Arc::default() })
    }

    /// `query` is empty, or ends with `&`.
    async fn pages(&self, path: &str, query: &str, action: &str) -> Result<Vec<Page>> {
        let (mut pages, mut seen, mut next) = (Vec::new(), HashSet::new(), Some(String::new()));
        while let Some(token) = next {
            let paging = form(&[("pageToken", Some(&token)), ("pageSize", self.client.settings.get("rest-page-size"))]);
            if !seen.insert(token) {
                return Err(Error::new(
                    ErrorKind::Other,
                    format!("cannot {action}: the catalog's pages go round in a circle"),
                ));
            }
            let page: Page =
                self.client.get(self.client.url(&format!("{path}?{query}{paging}")), false, action).await?;
            next = page.next_page_token.clone().filter(|token| !token.is_empty());
            pages.push(page);
        }
        Ok(pages)
    }

    /// Every namespace, at any depth.
    async fn all_namespaces(&self) -> Result<Vec<Vec<String>>> {
        let (mut found, mut searched) = (vec![Vec::new()], 0);
        while let Some(parent) = found.get(searched).cloned() {
            searched += 1;
            let query =
                if parent.is_empty() { String::new() } else { format!("parent={}&", self.client.spell(&parent)) };
            let pages = match self.pages("namespaces", &query, "list namespaces").await {
                // It has just been dropped, or this catalog's namespaces do not nest and it says so with a 400.
                Err(error)
                    if !parent.is_empty() && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) =>
                {
                    continue;
                }
                pages => pages?,
            };
            let children = pages.into_iter().flat_map(|page| page.namespaces.unwrap_or_default());
            found.extend(children.filter(|child| child.len() > parent.len() && child.starts_with(&parent)));
        }
        found.remove(0);
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// The tables of some namespaces. What a load gave is reused for a while, so that a run on all tables does not load
    /// every one for each of the others. `is_fresh` forbids that.
    async fn survey(&self, namespaces: Vec<Vec<String>>, is_fresh: bool) -> Result<Vec<(Identifier, Neighbour)>> {
        let mut tables = Vec::new();
        for namespace in namespaces {
            let path = format!("namespaces/{}/tables", self.client.spell(&namespace));
            match self.pages(&path, "", &format!("list the tables of {}", namespace.join("."))).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                pages => tables.extend(pages?.into_iter().flat_map(|page| page.identifiers.unwrap_or_default())),
            }
        }
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known().retain(|_, (loaded_at, _)| loaded_at.elapsed() < REUSE_OF_LOADS);
        let load = |table: Identifier| async move {
            let url = self.client.url_in(&table.namespace, &table.name);
            if let Some((_, described)) = known().get(&url).filter(|_| !is_fresh) {
                return Ok(Some((table, described.clone())));
            }
            let name = format!("{}.{}", table.namespace.join("."), table.name);
            let described = match self.client.load(&url, false, &name).await {
                Ok(Loaded { metadata, metadata_location, .. }) => {
                    let folders = metadata.folders();
                    Neighbour::new(name, metadata.location, metadata_location).with_folders(Ok(folders))
                }
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
                // One table that is hidden must not stop the work on all others.
                Err(error) => return Ok(Some((table, Neighbour::new(name, None, None).with_folders(Err(error))))),
            };
            known().insert(url, (Instant::now(), described.clone()));
            Ok(Some((table, described)))
        };
        let loaded: Vec<_> = stream::iter(tables).map(load).buffered(CONCURRENT_LOADS).try_collect().await?;
        Ok(loaded.into_iter().flatten().collect())
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        let lacking = || Error::new(ErrorKind::Unsupported, format!("the catalog names no metadata file for {table}"));
        self.aws.vended().load(&self.client, table).await?.metadata_location.ok_or_else(lacking)
    }

    fn writes_metadata(&self) -> bool {
        true
    }

    async fn swap(&self, table: &TableName, _: &str, _: &str) -> Result<Swap> {
        Err(Error::new(ErrorKind::Unsupported, format!("a REST catalog takes no metadata file for {table}")))
    }

    async fn update(&self, table: &TableName, base: &str, request: &str) -> Result<Swap> {
        let mut change: Json =
            serde_json::from_str(request).map_err(|error| Error::new(ErrorKind::InvalidInput, error))?;
        // No requirement can say that there is no new tag, so a removal looks as late as it can.
        let removes = |update: &Json| update["action"] == "remove-snapshots";
        let is_removal = change["updates"].as_array().is_some_and(|updates| updates.iter().any(removes));
        if is_removal && self.metadata_location(table).await? != base {
            return Ok(Swap::Conflict);
        }
        change["identifier"] = json!({"namespace": Vec::from_iter(table.namespace().split('.')), "name": table.name()});
        let about = |error: Error| Error::new(error.kind(), format!("cannot commit to {table}: {error}"));
        let reply = match self
            .client
            .send(self.client.table_url(table), Some(change.to_string()), false)
            .await
            .map_err(about)?
        {
            Ok(reply) => reply,
            Err(error) => return Ok(Swap::Unknown(about(error))),
        };
        match (reply.status, self.client.body_of(reply).map_err(about)) {
            (_, Ok(body)) if serde_json::from_slice::<Loaded>(&body).is_ok() => Ok(Swap::Committed),
            // A proxy's page for signing in is a success too.
            (_, Ok(_)) => Ok(Swap::Unknown(about(Error::new(ErrorKind::Other, "the answer is not a catalog's")))),
            (409, _) => Ok(Swap::Conflict),
            // Older servers answer so when a commit to another branch took our sequence number.
            (400, Err(_)) if self.metadata_location(table).await.is_ok_and(|now| now != base) => Ok(Swap::Conflict),
            (400, Err(error)) => Err(Error::new(ErrorKind::Other, error)),
            (status @ 400..500, Err(error)) if status != 408 => Err(error),
            (_, Err(error)) => Ok(Swap::Unknown(error)),
        }
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        Ok(self.all_namespaces().await?.iter().map(|levels| levels.join(".")).collect())
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let mut namespaces = match self.all_namespaces().await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => {
                vec![namespace.split('.').map(str::to_owned).collect()]
            }
            listed => listed?,
        };
        namespaces.retain(|levels| levels.join(".").eq_ignore_ascii_case(namespace));
        let usable = |(table, described): (Identifier, Neighbour)| {
            let name = TableName::listed(&table.namespace.join("."), &table.name)?;
            Some((name, described.metadata_location.unwrap_or_default()))
        };
        Ok(self.survey(namespaces, true).await?.into_iter().filter_map(usable).collect())
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        let (namespaces, name) = (self.all_namespaces().await?, table.to_string());
        let look = async |is_fresh| -> Result<_> {
            let mut all =
                Vec::from_iter(self.survey(namespaces.clone(), is_fresh).await?.into_iter().map(|(_, it)| it));
            // Only a catalog that ignores case loads a table under a spelling that it does not list.
            let own = all.iter().position(|it| it.name == name);
            let own = own.or_else(|| all.iter().position(|it| it.name.eq_ignore_ascii_case(&name)));
            Ok((own.and_then(|own| all.remove(own).location), all))
        };
        match look(false).await? {
            // It may be this table under another name, which only its current metadata tells.
            (own @ Some(_), others) if others.iter().any(|it| it.location == own) => Ok(look(true).await?.1),
            (_, others) => Ok(others),
        }
    }
}
