//! The storage credentials and settings that a REST catalog hands out with a table.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use icepress::{
    Cloud, ErrorKind, ObjectLocation, Properties, Result, StorageAccess, StorageOverrides,
    StorageSettings, TableName,
};

use crate::answer::LoadedTable;
use crate::client::{AccessDelegation, Client};
use crate::clock;

/// The life of temporary keys that come with no time.
const ASSUMED_LIFE: Duration = Duration::from_mins(15);
/// Keys are used for at least this long, however soon they end.
const SHORTEST_USE: Duration = Duration::from_secs(1);

/// The latest storage settings of each table that has been loaded, as a [`StorageAccess`].
///
/// It starts empty, so a store can be given it before any catalog is open. Credentials are renewed
/// by loading their table again.
#[derive(Default)]
pub struct VendedCredentials {
    /// The grants of the table that was loaded last come last.
    grants: Mutex<Vec<Arc<Grant>>>,
    /// Held during a renewal, so that one load serves all who wait for it.
    renewing: tokio::sync::Mutex<()>,
}

/// The properties with which the files under some folders are reached.
#[derive(PartialEq)]
struct Scope {
    cloud: Cloud,
    folders: Vec<String>,
    properties: Properties,
}

/// A scope that a catalog has given for a table, with the means to renew it.
struct Grant {
    catalog: Arc<Client>,
    table: TableName,
    scope: Scope,
    renew_at: Option<SystemTime>,
    settings: Arc<StorageSettings>,
}

impl VendedCredentials {
    /// Loads a table, and keeps the storage settings that come with it.
    pub(crate) async fn load_table(
        &self,
        catalog: &Arc<Client>,
        table: &TableName,
    ) -> Result<LoadedTable> {
        let url = catalog.urls().table(table);
        let name = table.to_string();
        let load = |delegation| catalog.load_table(&url, delegation, &name);
        let loaded = match load(AccessDelegation::VendedCredentials).await {
            // Polaris answers 400 if its store cannot issue credentials. The caller's own may do.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                load(AccessDelegation::None).await?
            }
            outcome => outcome?,
        };

        self.replace_grants(catalog, table, scopes_of(&loaded, &catalog.settings))?;
        Ok(loaded)
    }

    /// Replaces a table's grants. One that is unchanged and not yet due stays, so that the store
    /// keeps its client.
    fn replace_grants(
        &self,
        catalog: &Arc<Client>,
        table: &TableName,
        scopes: Vec<Scope>,
    ) -> Result<()> {
        let mut grants = self.grants();
        let earlier: Vec<_> = grants
            .extract_if(.., |grant| grant.table == *table)
            .collect();

        let mut latest = Vec::new();
        for scope in scopes {
            let unchanged = earlier
                .iter()
                .find(|grant| grant.scope == scope && !grant.is_due());
            let grant = match unchanged {
                Some(grant) => grant.clone(),
                None => Arc::new(Grant::new(catalog, table, scope)?),
            };
            latest.push(grant);
        }
        grants.append(&mut latest);
        Ok(())
    }

    /// The grant with the longest prefix that holds a location.
    ///
    /// Where several tables' prefixes tie, as when each is vended keys for the whole bucket, any
    /// could be the wrong one. So the table that was loaded last wins.
    fn grant_for(&self, location: ObjectLocation<'_>) -> Option<Arc<Grant>> {
        let mut best = None;
        let mut best_length = 0;
        let grants = self.grants();
        for grant in grants.iter() {
            if let Some(length) = location.longest_prefix_len(&grant.scope.folders)
                && length >= best_length
            {
                best = Some(grant);
                best_length = length;
            }
        }
        best.cloned()
    }

    async fn renew_if_due(&self, location: ObjectLocation<'_>) -> Result<()> {
        let due_grant = || self.grant_for(location).filter(|grant| grant.is_due());
        if due_grant().is_none() {
            return Ok(());
        }

        let _turn = self.renewing.lock().await;
        // Another task may have renewed the grant while this one waited.
        if let Some(grant) = due_grant() {
            self.load_table(&grant.catalog, &grant.table).await?;
        }
        Ok(())
    }

    fn grants(&self) -> MutexGuard<'_, Vec<Arc<Grant>>> {
        self.grants.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl StorageAccess for VendedCredentials {
    async fn settings_for(&self, location: &str) -> Result<Option<Arc<StorageSettings>>> {
        let Some(location) = ObjectLocation::parse(location) else {
            return Ok(None);
        };
        self.renew_if_due(location).await?;
        Ok(self.grant_for(location).map(|grant| grant.settings.clone()))
    }
}

impl fmt::Debug for VendedCredentials {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("VendedCredentials")
            .finish_non_exhaustive()
    }
}

impl Grant {
    fn new(catalog: &Arc<Client>, table: &TableName, scope: Scope) -> Result<Self> {
        let advice = if has_keys(&scope) {
            Some(format!(
                "The keys for {table} came from the catalog or its properties"
            ))
        } else if scope.cloud == Cloud::Aws
            && scope.properties.is("s3.remote-signing-enabled", "true")
        {
            Some(format!(
                "The catalog offers remote signing for {table}, which icepress cannot use, so your \
                 own AWS credentials were tried: have it vend credentials, or give \
                 s3.access-key-id and s3.secret-access-key"
            ))
        } else {
            None
        };
        let overrides = StorageOverrides::Everything(scope.properties.clone());
        Ok(Self {
            catalog: catalog.clone(),
            table: table.clone(),
            renew_at: renewal_time(&scope)?,
            scope,
            settings: Arc::new(StorageSettings::new(overrides, advice)),
        })
    }

    fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= clock::now())
    }
}

fn scopes_of(loaded: &LoadedTable, catalog_settings: &Properties) -> Vec<Scope> {
    let table_settings = loaded.config.over(catalog_settings);
    let in_cloud = |cloud| scopes_in(cloud, loaded, &table_settings);
    Cloud::ALL.into_iter().flat_map(in_cloud).collect()
}

/// One scope for each of the answer's credentials for a cloud. If the table's or the catalog's
/// settings say anything of that cloud, one more covers the rest of the table's folders there.
fn scopes_in(cloud: Cloud, loaded: &LoadedTable, table_settings: &Properties) -> Vec<Scope> {
    let mut table_folders = loaded.all_folders();
    table_folders.retain(|folder| Cloud::of(folder) == Some(cloud));

    let mut scopes = Vec::new();
    for credential in loaded.storage_credentials.iter().flatten() {
        let scheme = credential.prefix.split(':').next().unwrap_or_default();
        if Cloud::of_scheme(scheme) != Some(cloud) {
            continue;
        }
        let prefix = ObjectLocation::parse(&credential.prefix);
        let folders = if prefix.is_some_and(|prefix| !prefix.bucket.is_empty()) {
            vec![credential.prefix.clone()]
        } else {
            // A bare scheme stands for all of the table's files.
            table_folders.clone()
        };
        scopes.push(Scope {
            cloud,
            folders,
            properties: credential.config.over(table_settings),
        });
    }

    let mut uncovered = table_folders;
    uncovered.retain(|folder| !is_covered(folder, &scopes));
    let has_settings = table_settings.under(keys_of(cloud).prefix).next().is_some();
    if has_settings && !uncovered.is_empty() {
        scopes.push(Scope {
            cloud,
            folders: uncovered,
            properties: table_settings.clone(),
        });
    }
    scopes
}

/// Whether one of the scopes holds the files in a folder.
fn is_covered(folder: &str, scopes: &[Scope]) -> bool {
    let folder = format!("{}/", folder.trim_end_matches('/'));
    let Some(inside) = ObjectLocation::parse(&folder) else {
        return false;
    };
    scopes
        .iter()
        .any(|scope| inside.longest_prefix_len(&scope.folders).is_some())
}

/// How the keys of a cloud's properties start. Those for Azure may go on with an account.
struct PropertyKeys {
    prefix: &'static str,
    /// The keys of temporary tokens.
    tokens: &'static [&'static str],
    /// The key of the time at which a token ends, in milliseconds since the Unix epoch.
    token_end: &'static str,
}

fn keys_of(cloud: Cloud) -> PropertyKeys {
    match cloud {
        Cloud::Aws => PropertyKeys {
            prefix: "s3.",
            tokens: &["s3.session-token"],
            token_end: "s3.session-token-expires-at-ms",
        },
        Cloud::Google => PropertyKeys {
            prefix: "gcs.",
            tokens: &["gcs.oauth2.token"],
            token_end: "gcs.oauth2.token-expires-at",
        },
        Cloud::Azure => PropertyKeys {
            prefix: "adls.",
            tokens: &["adls.sas-token", "adls.token"],
            token_end: "adls.sas-token-expires-at-ms",
        },
    }
}

fn has_token(scope: &Scope) -> bool {
    let keys = keys_of(scope.cloud).tokens.iter();
    let mut tokens = keys.flat_map(|key| scope.properties.under(key));
    tokens.any(|(_, token)| !token.trim().is_empty())
}

/// Whether a scope has a token, or a whole key for S3.
fn has_keys(scope: &Scope) -> bool {
    if scope.cloud != Cloud::Aws {
        return has_token(scope);
    }
    ["s3", "client"].iter().any(|source| {
        let id = scope.properties.get(&format!("{source}.access-key-id"));
        let secret = scope.properties.get(&format!("{source}.secret-access-key"));
        id.is_some() && secret.is_some()
    })
}

/// When to renew the keys of a scope, if they are temporary. An upload keeps the keys that it began
/// with, so they are renewed after a third of their life.
fn renewal_time(scope: &Scope) -> Result<Option<SystemTime>> {
    let end_key = keys_of(scope.cloud).token_end;
    let mut ends_ms = Vec::new();
    for (account, _) in scope.properties.under(end_key) {
        ends_ms.extend(scope.properties.number(&format!("{end_key}{account}"))?);
    }
    let end_ms = ends_ms.into_iter().min();
    let end = end_ms.and_then(|end_ms| UNIX_EPOCH.checked_add(Duration::from_millis(end_ms)));

    let now = clock::now();
    let life = if let Some(end) = end {
        end.duration_since(now).unwrap_or_default()
    } else if has_token(scope) {
        ASSUMED_LIFE
    } else {
        return Ok(None);
    };
    Ok(Some(now + (life / 3).max(SHORTEST_USE)))
}
