//! Iceberg's REST catalog. Its server writes the metadata, so a commit is a request and not a file.

mod answer;
mod auth;
mod client;
mod http;
mod vended;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use icepress::{Catalog, Error, ErrorKind, Neighbour, Result, Swap, TableEntry, TableName};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::Aws;
use answer::Loaded;
use client::Client;
use http::form;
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
    /// The token that came with each table's latest load, by the table's name.
    table_tokens: Arc<Mutex<HashMap<String, Option<String>>>>,
}

/// What some listings gave.
struct Listing<T> {
    found: Vec<T>,
    /// Each namespace that could not be listed, and why. It hides only itself.
    unlisted: Vec<(String, Error)>,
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
        let client = Arc::new(Client::connect(aws).await?);
        Ok(Self {
            client,
            aws: aws.clone(),
            known: Arc::default(),
            table_tokens: Arc::default(),
        })
    }

    fn table_tokens(&self) -> MutexGuard<'_, HashMap<String, Option<String>>> {
        self.table_tokens
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// `query` is empty, or ends with `&`.
    async fn pages(&self, path: &str, query: &str, action: &str) -> Result<Vec<Page>> {
        let (mut pages, mut seen, mut next) = (Vec::new(), HashSet::new(), Some(String::new()));
        while let Some(token) = next {
            let paging = form(&[
                ("pageToken", Some(&token)),
                ("pageSize", self.client.settings.get("rest-page-size")),
            ]);
            if !seen.insert(token) {
                return Err(Error::new(
                    ErrorKind::Other,
                    format!("cannot {action}: the catalog's pages go round in a circle"),
                ));
            }
            let page: Page = self
                .client
                .get_listing(self.client.url(&format!("{path}?{query}{paging}")), action)
                .await?;
            next = page
                .next_page_token
                .clone()
                .filter(|token| !token.is_empty());
            pages.push(page);
        }
        Ok(pages)
    }

    /// Every namespace, at any depth.
    async fn all_namespaces(&self) -> Result<Listing<Vec<String>>> {
        let mut unlisted = Vec::new();
        let (mut found, mut searched) = (vec![Vec::new()], 0);
        while let Some(parent) = found.get(searched).cloned() {
            searched += 1;
            let query = if parent.is_empty() {
                String::new()
            } else {
                format!("parent={}&", self.client.spell(&parent))
            };
            let pages = match self.pages("namespaces", &query, "list namespaces").await {
                // It has just been dropped, or this catalog's namespaces do not nest and it says so with a 400.
                Err(error)
                    if !parent.is_empty()
                        && matches!(
                            error.kind(),
                            ErrorKind::NotFound | ErrorKind::InvalidInput
                        ) =>
                {
                    continue;
                }
                Err(error) if !parent.is_empty() && error.kind() != ErrorKind::Transient => {
                    unlisted.push((format!("{}.*", parent.join(".")), error));
                    continue;
                }
                pages => pages?,
            };
            let children = pages
                .into_iter()
                .flat_map(|page| page.namespaces.unwrap_or_default());
            found.extend(
                children.filter(|child| child.len() > parent.len() && child.starts_with(&parent)),
            );
        }
        found.remove(0);
        found.sort();
        found.dedup();
        Ok(Listing { found, unlisted })
    }

    /// The tables of some namespaces. What a load gave is reused for a while, so that a run on all tables does not load
    /// every one for each of the others. `is_fresh` forbids that.
    async fn survey(
        &self,
        namespaces: Vec<Vec<String>>,
        is_fresh: bool,
    ) -> Result<Listing<(Identifier, Neighbour)>> {
        let mut unlisted = Vec::new();
        let mut tables = Vec::new();
        for namespace in namespaces {
            let path = format!("namespaces/{}/tables", self.client.spell(&namespace));
            match self
                .pages(
                    &path,
                    "",
                    &format!("list the tables of {}", namespace.join(".")),
                )
                .await
            {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) if error.kind() != ErrorKind::Transient => {
                    unlisted.push((namespace.join("."), error))
                }
                pages => tables.extend(
                    pages?
                        .into_iter()
                        .flat_map(|page| page.identifiers.unwrap_or_default()),
                ),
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
                Ok(Loaded {
                    metadata,
                    metadata_location,
                    ..
                }) => {
                    let folders = metadata.folders();
                    Neighbour::new(name, metadata.location, metadata_location)
                        .with_folders(Ok(folders))
                }
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
                // One table that is hidden must not stop the work on all others.
                Err(error) => {
                    return Ok(Some((
                        table,
                        Neighbour::new(name, None, None).with_folders(Err(error)),
                    )));
                }
            };
            known().insert(url, (Instant::now(), described.clone()));
            Ok(Some((table, described)))
        };
        let loaded: Vec<_> = stream::iter(tables)
            .map(load)
            .buffered(CONCURRENT_LOADS)
            .try_collect()
            .await?;
        Ok(Listing {
            found: loaded.into_iter().flatten().collect(),
            unlisted,
        })
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn metadata_location(&self, table: &TableName) -> Result<String> {
        Ok(self.entry(table).await?.metadata_location)
    }

    async fn entry(&self, table: &TableName) -> Result<TableEntry> {
        let loaded = self.aws.vended().load(&self.client, table).await?;
        self.table_tokens().insert(
            table.to_string(),
            loaded.config.get("token").map(str::to_owned),
        );
        let lacking = || {
            Error::new(
                ErrorKind::Unsupported,
                format!("the catalog names no metadata file for {table}"),
            )
        };
        loaded.entry(&self.client.settings).ok_or_else(lacking)
    }

    fn writes_metadata(&self) -> bool {
        true
    }

    async fn swap(&self, table: &TableName, _: &str, _: &str) -> Result<Swap> {
        Err(Error::new(
            ErrorKind::Unsupported,
            format!("a REST catalog takes no metadata file for {table}"),
        ))
    }

    async fn update(&self, table: &TableName, base: &str, request: &str) -> Result<Swap> {
        let mut change: Json = serde_json::from_str(request)
            .map_err(|error| Error::new(ErrorKind::InvalidInput, error))?;
        // No requirement can say that there is no new tag, so a removal looks as late as it can.
        let removes = |update: &Json| update["action"] == "remove-snapshots";
        let is_removal = change["updates"]
            .as_array()
            .is_some_and(|updates| updates.iter().any(removes));
        if is_removal && self.metadata_location(table).await? != base {
            return Ok(Swap::Conflict);
        }
        change["identifier"] = json!({"namespace": Vec::from_iter(table.namespace().split('.')), "name": table.name()});
        let about =
            |error: Error| Error::new(error.kind(), format!("cannot commit to {table}: {error}"));
        let token = self
            .table_tokens()
            .get(&table.to_string())
            .cloned()
            .flatten();
        let sent = self
            .client
            .post(
                self.client.table_url(table),
                change.to_string(),
                token.as_deref(),
            )
            .await;
        let reply = match sent.map_err(about)? {
            Ok(reply) => reply,
            Err(error) => return Ok(Swap::Unknown(about(error))),
        };
        match (reply.status, self.client.body_of(reply).map_err(about)) {
            (_, Ok(body)) if serde_json::from_slice::<Loaded>(&body).is_ok() => Ok(Swap::Committed),
            // A proxy's page for signing in is a success too.
            (_, Ok(_)) => Ok(Swap::Unknown(about(Error::new(
                ErrorKind::Other,
                "the answer is not a catalog's",
            )))),
            (409, _) => Ok(Swap::Conflict),
            // Older servers answer so when a commit to another branch took our sequence number.
            (400, Err(_))
                if self
                    .metadata_location(table)
                    .await
                    .is_ok_and(|now| now != base) =>
            {
                Ok(Swap::Conflict)
            }
            (400, Err(error)) => Err(Error::new(ErrorKind::Other, error)),
            (status @ 400..500, Err(error)) if status != 408 => Err(error),
            (_, Err(error)) => Ok(Swap::Unknown(error)),
        }
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        let namespaces = self.all_namespaces().await?;
        for (name, error) in &namespaces.unlisted {
            tracing::warn!("the namespaces {name} are passed over: {error}");
        }
        Ok(namespaces
            .found
            .iter()
            .map(|levels| levels.join("."))
            .collect())
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let mut namespaces = match self.all_namespaces().await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => {
                vec![namespace.split('.').map(str::to_owned).collect()]
            }
            listed => listed?.found,
        };
        namespaces.retain(|levels| levels.join(".").eq_ignore_ascii_case(namespace));
        let usable = |(table, described): (Identifier, Neighbour)| {
            let name = TableName::listed(&table.namespace.join("."), &table.name)?;
            Some((name, described.metadata_location.unwrap_or_default()))
        };
        let mut tables = self.survey(namespaces, true).await?;
        match tables.unlisted.pop() {
            Some((_, error)) => Err(error),
            None => Ok(tables.found.into_iter().filter_map(usable).collect()),
        }
    }

    async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        let (namespaces, mut hidden) = match self.all_namespaces().await {
            Ok(listing) => (listing.found, stand_ins(listing.unlisted)),
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => {
                let own = table.namespace().split('.').map(str::to_owned).collect();
                (vec![own], vec![Neighbour::unlisted(None, error)])
            }
        };
        let name = table.to_string();
        let look = async |is_fresh| -> Result<_> {
            let tables = self.survey(namespaces.clone(), is_fresh).await?;
            let mut all = Vec::from_iter(tables.found.into_iter().map(|(_, it)| it));
            all.extend(stand_ins(tables.unlisted));
            // Only a catalog that ignores case loads a table under a spelling that it does not list.
            let own = all.iter().position(|it| it.name == name);
            let own = own.or_else(|| {
                all.iter()
                    .position(|it| it.name.eq_ignore_ascii_case(&name))
            });
            Ok((own.and_then(|own| all.remove(own).location), all))
        };
        let mut others = match look(false).await? {
            // It may be this table under another name, which only its current metadata tells.
            (own @ Some(_), others) if others.iter().any(|it| it.location == own) => {
                look(true).await?.1
            }
            (_, others) => others,
        };
        others.append(&mut hidden);
        Ok(others)
    }
}

fn stand_ins(unlisted: Vec<(String, Error)>) -> Vec<Neighbour> {
    unlisted
        .into_iter()
        .map(|(namespace, error)| Neighbour::unlisted(Some(&namespace), error))
        .collect()
}
