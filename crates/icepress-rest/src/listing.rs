//! Finds a catalog's namespaces and tables, and where each table keeps its files.
//!
//! A namespace that cannot be listed, or a table that cannot be loaded, hides only itself. A
//! request for a list that the catalog has not answered fails the whole listing.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use icepress::{Error, ErrorKind, Neighbour, Result, TableName};
use serde::Deserialize;

use crate::client::Client;
use crate::loader::{Freshness, Identifier, ListedTable, Loader, lock};
use crate::urls::levels_of;

/// How long a walk through the namespaces may be reused, to find the spellings of one of them.
const NAMESPACES_LIFE: Duration = Duration::from_mins(1);

/// A namespace, level by level.
type Namespace = Vec<String>;

/// Lists one catalog.
pub(crate) struct Lister {
    client: Arc<Client>,
    loader: Loader,
    /// What the latest walk through the namespaces found, and when.
    namespaces: Mutex<Option<(Instant, Vec<Namespace>)>>,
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

/// The tables of a catalog, as one of them sees them.
struct Surroundings {
    /// The table itself, if it is listed.
    own: Option<Neighbour>,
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

impl Lister {
    pub(crate) fn new(client: Arc<Client>) -> Self {
        Self {
            loader: Loader::new(client.clone()),
            client,
            namespaces: Mutex::default(),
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
        let namespaces = self.spellings_of(namespace).await?;
        let mut listing = self.load_tables(&namespaces, Freshness::Current).await?;
        if let Some(unlisted) = listing.unlisted.pop() {
            return Err(unlisted.cause);
        }

        let mut tables = Vec::new();
        for table in listing.found {
            if let Some(name) = table.identifier.table_name() {
                tables.push((
                    name,
                    table.description.metadata_location.unwrap_or_default(),
                ));
            }
        }
        Ok(tables)
    }

    /// The tables of a namespace, whatever the case of its letters. None is loaded.
    pub(crate) async fn table_names(&self, namespace: &str) -> Result<Vec<TableName>> {
        let namespaces = self.spellings_of(namespace).await?;
        let mut listing = self.identifiers(&namespaces).await?;
        if let Some(unlisted) = listing.unlisted.pop() {
            return Err(unlisted.cause);
        }
        let identifiers = listing.found.iter();
        Ok(identifiers.filter_map(Identifier::table_name).collect())
    }

    /// Every table but this one, and a stand-in for each namespace that could not be listed.
    pub(crate) async fn neighbours(&self, table: &TableName) -> Result<Vec<Neighbour>> {
        let mut stand_ins = Vec::new();
        let namespaces = match self.all_namespaces().await {
            Ok(listing) => {
                stand_ins.extend(listing.unlisted.into_iter().map(Unlisted::into_stand_in));
                listing.found
            }
            Err(error) if error.is_unanswered() => return Err(error),
            Err(error) => {
                stand_ins.push(Neighbour::unlisted(None, error));
                vec![levels_of(table.namespace())]
            }
        };

        let mut surroundings = self
            .surroundings(table, &namespaces, Freshness::Recent)
            .await?;
        if surroundings.may_share_location() {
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
        let own = own_index.map(|index| others.remove(index));
        Ok(Surroundings { own, others })
    }

    /// The namespaces that have this name, whatever the case of its letters.
    async fn spellings_of(&self, namespace: &str) -> Result<Vec<Namespace>> {
        let spellings_among = |all: &[Namespace]| -> Vec<Namespace> {
            let has_name = |levels: &&Namespace| levels.join(".").eq_ignore_ascii_case(namespace);
            all.iter().filter(has_name).cloned().collect()
        };

        let recent = match &*lock(&self.namespaces) {
            Some((walked_at, all)) if walked_at.elapsed() < NAMESPACES_LIFE => spellings_among(all),
            _ => Vec::new(),
        };
        if !recent.is_empty() {
            return Ok(recent);
        }
        match self.all_namespaces().await {
            Ok(listing) => Ok(spellings_among(&listing.found)),
            Err(error) if error.kind() == ErrorKind::AccessDenied => Ok(vec![levels_of(namespace)]),
            Err(error) => Err(error),
        }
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
                Err(error) if error.is_unanswered() => return Err(error),
                Err(error) => match error.kind() {
                    // The parent has just been dropped, or this catalog's namespaces do not nest
                    // and it says so with a 400.
                    ErrorKind::NotFound | ErrorKind::InvalidInput => {}
                    _ => unlisted.push(Unlisted {
                        namespace: format!("{}.*", parent.join(".")),
                        cause: error,
                    }),
                },
            }
        }

        found.sort();
        found.dedup();
        *lock(&self.namespaces) = Some((Instant::now(), found.clone()));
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
        let listed = self.identifiers(namespaces).await?;
        Ok(Listing {
            found: self.loader.load_all(listed.found, freshness).await?,
            unlisted: listed.unlisted,
        })
    }

    /// Lists the tables of some namespaces.
    async fn identifiers(&self, namespaces: &[Namespace]) -> Result<Listing<Identifier>> {
        let mut found = Vec::new();
        let mut unlisted = Vec::new();
        for namespace in namespaces {
            match self.identifiers_in(namespace).await {
                Ok(listed) => found.extend(listed),
                Err(error) if error.is_unanswered() => return Err(error),
                Err(error) => match error.kind() {
                    ErrorKind::NotFound => {}
                    _ => unlisted.push(Unlisted {
                        namespace: namespace.join("."),
                        cause: error,
                    }),
                },
            }
        }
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
}

impl Unlisted {
    fn into_stand_in(self) -> Neighbour {
        Neighbour::unlisted(Some(&self.namespace), self.cause)
    }
}

impl Surroundings {
    /// Whether another table has the very location of this one, or this one's load has failed.
    fn may_share_location(&self) -> bool {
        let Some(own) = &self.own else {
            return false;
        };
        own.location.is_none() || self.others.iter().any(|it| it.location == own.location)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table_at(location: Option<&str>) -> Neighbour {
        Neighbour::new("db.t".to_owned(), location.map(str::to_owned), None)
    }

    #[test]
    fn a_table_whose_own_load_failed_may_share_any_location() {
        let may_share = |own_location| {
            let surroundings = Surroundings {
                own: Some(table_at(own_location)),
                others: vec![table_at(Some("s3://lake/a")), table_at(None)],
            };
            surroundings.may_share_location()
        };

        assert!(may_share(None));
        assert!(may_share(Some("s3://lake/a")));
        assert!(!may_share(Some("s3://lake/b")));
    }
}
