//! Finds a catalog's namespaces and tables, and where each table keeps its files.
//!
//! A namespace that cannot be listed, or a table that cannot be loaded, hides only itself. A
//! transient failure fails the whole listing, so that it can be tried again.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use icepress::{Error, ErrorKind, Neighbour, Result, TableName};
use serde::Deserialize;

use crate::client::{AccessDelegation, Client};
use crate::urls::levels_of;

const CONCURRENT_LOADS: usize = 8;
/// How long the outcome of loading a table may be reused.
const CACHE_LIFE: Duration = Duration::from_mins(5);

/// A namespace, level by level.
type Namespace = Vec<String>;

/// Lists one catalog.
pub(crate) struct Lister {
    client: Arc<Client>,
    /// What recent loads gave, by the table's URL.
    cache: Mutex<HashMap<String, CachedTable>>,
}

struct CachedTable {
    loaded_at: Instant,
    description: Neighbour,
}

/// Whether the outcome of a recent load will do. Without that, a run on all tables would load every
/// one for each of the others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freshness {
    Recent,
    Current,
}

/// What some listings gave.
struct Listing<T> {
    found: Vec<T>,
    unlisted: Vec<Unlisted>,
}

/// A namespace that could not be listed.
struct Unlisted {
    namespace: String,
    cause: Error,
}

/// A table that has been listed, and then loaded.
struct ListedTable {
    identifier: Identifier,
    description: Neighbour,
}

/// The tables of a catalog, as one of them sees them.
struct Surroundings {
    own_location: Option<String>,
    others: Vec<Neighbour>,
}

/// One page of a listing of namespaces or of tables.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    namespaces: Option<Vec<Namespace>>,
    identifiers: Option<Vec<Identifier>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    namespace: Namespace,
    name: String,
}

impl Lister {
    pub(crate) fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            cache: Mutex::default(),
        }
    }

    /// The names of the namespaces, at any depth.
    pub(crate) async fn namespaces(&self) -> Result<Vec<String>> {
        let listing = self.all_namespaces().await?;
        for Unlisted { namespace, cause } in &listing.unlisted {
            tracing::warn!("the namespaces {namespace} are passed over: {cause}");
        }
        Ok(listing
            .found
            .iter()
            .map(|levels| levels.join("."))
            .collect())
    }

    /// The tables of a namespace, whatever the case of its letters, each with its metadata file.
    pub(crate) async fn tables(&self, namespace: &str) -> Result<Vec<(TableName, String)>> {
        let mut namespaces = match self.all_namespaces().await {
            Ok(listing) => listing.found,
            Err(error) if error.kind() == ErrorKind::AccessDenied => vec![levels_of(namespace)],
            Err(error) => return Err(error),
        };
        namespaces.retain(|levels| levels.join(".").eq_ignore_ascii_case(namespace));

        let mut listing = self.load_tables(&namespaces, Freshness::Current).await?;
        if let Some(unlisted) = listing.unlisted.pop() {
            return Err(unlisted.cause);
        }

        let mut tables = Vec::new();
        for table in listing.found {
            let namespace = table.identifier.namespace.join(".");
            if let Some(name) = TableName::listed(&namespace, &table.identifier.name) {
                tables.push((
                    name,
                    table.description.metadata_location.unwrap_or_default(),
                ));
            }
        }
        Ok(tables)
    }

    /// Every table but this one, and a stand-in for each namespace that could not be listed.
    pub(crate) async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        let mut stand_ins = Vec::new();
        let namespaces = match self.all_namespaces().await {
            Ok(listing) => {
                stand_ins.extend(listing.unlisted.into_iter().map(Unlisted::into_stand_in));
                listing.found
            }
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            Err(error) => {
                stand_ins.push(Neighbour::unlisted(None, error));
                vec![levels_of(table.namespace())]
            }
        };

        let mut surroundings = self
            .surroundings(table, &namespaces, Freshness::Recent)
            .await?;
        if surroundings.shares_location() {
            // The other may be this table under another name, which only current metadata tells.
            surroundings = self
                .surroundings(table, &namespaces, Freshness::Current)
                .await?;
        }

        let mut neighbours = surroundings.others;
        neighbours.append(&mut stand_ins);
        Ok(neighbours)
    }

    async fn surroundings(
        &self,
        table: &TableName,
        namespaces: &[Namespace],
        freshness: Freshness,
    ) -> Result<Surroundings> {
        let listing = self.load_tables(namespaces, freshness).await?;
        let mut others = Vec::new();
        others.extend(listing.found.into_iter().map(|listed| listed.description));
        others.extend(listing.unlisted.into_iter().map(Unlisted::into_stand_in));

        let name = table.to_string();
        let mut own_index = others.iter().position(|other| other.name == name);
        if own_index.is_none() {
            // Only a catalog that ignores case loads a table under a spelling that it does not
            // list.
            own_index = others
                .iter()
                .position(|other| other.name.eq_ignore_ascii_case(&name));
        }
        let own_location = match own_index {
            Some(index) => others.remove(index).location,
            None => None,
        };
        Ok(Surroundings {
            own_location,
            others,
        })
    }

    /// Every namespace, at any depth.
    async fn all_namespaces(&self) -> Result<Listing<Namespace>> {
        let mut found = self.children_of(&[]).await?;
        let mut unlisted = Vec::new();

        let mut unsearched = VecDeque::from(found.clone());
        while let Some(parent) = unsearched.pop_front() {
            match self.children_of(&parent).await {
                Ok(children) => {
                    found.extend_from_slice(&children);
                    unsearched.extend(children);
                }
                Err(error) => match error.kind() {
                    // The parent has just been dropped, or this catalog's namespaces do not nest
                    // and it says so with a 400.
                    ErrorKind::NotFound | ErrorKind::InvalidInput => {}
                    ErrorKind::Transient => return Err(error),
                    _ => unlisted.push(Unlisted {
                        namespace: format!("{}.*", parent.join(".")),
                        cause: error,
                    }),
                },
            }
        }

        found.sort();
        found.dedup();
        Ok(Listing { found, unlisted })
    }

    /// The namespaces that the server lists in `parent`, and that do lie below it.
    async fn children_of(&self, parent: &[String]) -> Result<Vec<Namespace>> {
        let url_of = |page_token: &str| self.client.urls().namespaces(parent, page_token);
        let mut children = Vec::new();
        for page in self.pages(url_of, "list namespaces").await? {
            children.extend(page.namespaces.unwrap_or_default());
        }
        children.retain(|child| child.len() > parent.len() && child.starts_with(parent));
        Ok(children)
    }

    /// Lists the tables of some namespaces, and loads each one.
    async fn load_tables(
        &self,
        namespaces: &[Namespace],
        freshness: Freshness,
    ) -> Result<Listing<ListedTable>> {
        let mut identifiers = Vec::new();
        let mut unlisted = Vec::new();
        for namespace in namespaces {
            match self.identifiers_in(namespace).await {
                Ok(listed) => identifiers.extend(listed),
                Err(error) => match error.kind() {
                    ErrorKind::NotFound => {}
                    ErrorKind::Transient => return Err(error),
                    _ => unlisted.push(Unlisted {
                        namespace: namespace.join("."),
                        cause: error,
                    }),
                },
            }
        }

        self.cache()
            .retain(|_, cached| cached.loaded_at.elapsed() < CACHE_LIFE);
        let loaded: Vec<Option<ListedTable>> = stream::iter(identifiers)
            .map(|identifier| self.load_table(identifier, freshness))
            .buffered(CONCURRENT_LOADS)
            .try_collect()
            .await?;

        let found = loaded.into_iter().flatten().collect();
        Ok(Listing { found, unlisted })
    }

    async fn identifiers_in(&self, namespace: &[String]) -> Result<Vec<Identifier>> {
        let url_of = |page_token: &str| self.client.urls().tables(namespace, page_token);
        let action = format!("list the tables of {}", namespace.join("."));
        let mut identifiers = Vec::new();
        for page in self.pages(url_of, &action).await? {
            identifiers.extend(page.identifiers.unwrap_or_default());
        }
        Ok(identifiers)
    }

    /// Loads a table that has been listed, unless it has been dropped since.
    async fn load_table(
        &self,
        identifier: Identifier,
        freshness: Freshness,
    ) -> Result<Option<ListedTable>> {
        let url = self
            .client
            .urls()
            .table_in(&identifier.namespace, &identifier.name);
        if freshness == Freshness::Recent
            && let Some(description) = self.cached(&url)
        {
            return Ok(Some(ListedTable {
                identifier,
                description,
            }));
        }

        let name = format!("{}.{}", identifier.namespace.join("."), identifier.name);
        let description = match self
            .client
            .load_table(&url, AccessDelegation::None, &name)
            .await
        {
            Ok(loaded) => {
                let folders = loaded.metadata.folders();
                let description =
                    Neighbour::new(name, loaded.metadata.location, loaded.metadata_location)
                        .with_folders(Ok(folders));
                let cached = CachedTable {
                    loaded_at: Instant::now(),
                    description: description.clone(),
                };
                self.cache().insert(url, cached);
                description
            }
            Err(error) => match error.kind() {
                ErrorKind::NotFound => return Ok(None),
                ErrorKind::Transient => return Err(error),
                // One table that is hidden must not stop the work on all others.
                _ => Neighbour::new(name, None, None).with_folders(Err(error)),
            },
        };
        Ok(Some(ListedTable {
            identifier,
            description,
        }))
    }

    /// Every page of a listing. `url_of` gives the URL for a page's token, and `action` completes
    /// "cannot ...".
    async fn pages(&self, url_of: impl Fn(&str) -> String, action: &str) -> Result<Vec<Page>> {
        let mut pages = Vec::new();
        let mut seen_tokens = HashSet::new();
        // An empty token asks for the first page.
        let mut page_token = String::new();
        loop {
            let url = url_of(&page_token);
            if !seen_tokens.insert(page_token) {
                return Err(Error::new(
                    ErrorKind::Other,
                    format!("cannot {action}: the catalog's pages go round in a circle"),
                ));
            }

            let page: Page = self.client.get_page(&url, action).await?;
            page_token = page.next_page_token.clone().unwrap_or_default();
            pages.push(page);
            if page_token.is_empty() {
                return Ok(pages);
            }
        }
    }

    fn cached(&self, url: &str) -> Option<Neighbour> {
        Some(self.cache().get(url)?.description.clone())
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, CachedTable>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Unlisted {
    fn into_stand_in(self) -> Neighbour {
        Neighbour::unlisted(Some(&self.namespace), self.cause)
    }
}

impl Surroundings {
    /// Whether another table has the very location of this one.
    fn shares_location(&self) -> bool {
        self.own_location.is_some()
            && self
                .others
                .iter()
                .any(|other| other.location == self.own_location)
    }
}
