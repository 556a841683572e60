//! The storage credentials that a REST catalog hands out with a table.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use super::answer::{Loaded, Scoped};
use super::client::{Client, from_epoch_ms, now};
use crate::config::credentials;
use crate::lake_formation::Access;
use crate::s3::{self, longest_prefix_len};
use crate::{Aws, Properties};
use icepress::{Error, ErrorKind, Result, TableName};

/// For temporary keys that come with no time.
const ASSUMED_LIFE: Duration = Duration::from_mins(15);
const SHORTEST_USE: Duration = Duration::from_secs(1);

/// The latest storage settings of each table that has been loaded.
#[derive(Default)]
pub(crate) struct Vended {
    /// Those of the table that was loaded last come last.
    permits: Mutex<Vec<Arc<VendedCredentials>>>,
    renewing: tokio::sync::Mutex<()>,
}

/// The settings for the files under some folders.
struct VendedCredentials {
    catalog: Arc<Client>,
    table: TableName,
    folders: Vec<String>,
    settings: Properties,
    renew_at: Option<SystemTime>,
    access: tokio::sync::OnceCell<Access>,
}

impl Vended {
    /// Loads a table, and keeps the storage settings that come with it.
    pub(super) async fn load(&self, catalog: &Arc<Client>, table: &TableName) -> Result<Loaded> {
        let loaded = catalog
            .load(&catalog.table_url(table), true, &table.to_string())
            .await?;
        let beside_metadata = loaded
            .metadata_location
            .as_ref()
            .and_then(|file| Some(file.rsplit_once('/')?.0));
        let home: Vec<_> = loaded
            .metadata
            .folders()
            .into_iter()
            .chain(beside_metadata.map(str::to_owned))
            .collect();

        let general = loaded.config.over(&catalog.settings);
        let scoped = loaded
            .storage_credentials
            .iter()
            .flatten()
            .filter(|scoped| scoped.prefix.starts_with("s3"));
        // A bare `s3` stands for all of the table's files.
        let mut wanted: Vec<_> = scoped
            .map(|Scoped { prefix, config }| {
                match s3::split(prefix).filter(|(bucket, _)| !bucket.is_empty()) {
                    Some(_) => (vec![prefix.clone()], config.over(&general)),
                    None => (home.clone(), config.over(&general)),
                }
            })
            .collect();
        let is_covered = |folder: &String| {
            let (bucket, key) = s3::split(folder).unwrap_or_default();
            let inside = format!("{}/", key.trim_end_matches('/'));
            wanted
                .iter()
                .any(|(folders, _)| longest_prefix_len(folders, bucket, &inside).is_some())
        };
        let rest: Vec<_> = home
            .iter()
            .filter(|folder| !is_covered(folder))
            .cloned()
            .collect();
        if !rest.is_empty() && general.under("s3.").next().is_some() {
            wanted.push((rest, general));
        }
        let mut permits = self.permits();
        let earlier: Vec<_> = permits
            .extract_if(.., |permit| permit.table == *table)
            .collect();
        let permit = |(folders, settings): (Vec<String>, Properties)| {
            let same = earlier
                .iter()
                .find(|old| old.folders == folders && old.settings == settings && !old.is_due());
            let (catalog, table, renew_at) =
                (catalog.clone(), table.clone(), renewal_time(&settings)?);
            let fresh = || {
                Arc::new(VendedCredentials {
                    catalog,
                    table,
                    folders,
                    settings,
                    renew_at,
                    access: Default::default(),
                })
            };
            Ok(same.cloned().unwrap_or_else(fresh))
        };
        permits.extend(wanted.into_iter().map(permit).collect::<Result<Vec<_>>>()?);
        Ok(loaded)
    }

    /// The client for a key, if the catalog has said how to reach it.
    pub(crate) async fn access(
        &self,
        aws: &Aws,
        bucket: &str,
        key: &str,
    ) -> Result<Option<Access>> {
        if self
            .closest(bucket, key)
            .is_some_and(|permit| permit.is_due())
        {
            let _turn = self.renewing.lock().await;
            if let Some(permit) = self.closest(bucket, key).filter(|permit| permit.is_due()) {
                self.load(&permit.catalog, &permit.table).await?;
            }
        }
        let Some(permit) = self.closest(bucket, key) else {
            return Ok(None);
        };
        let (
            VendedCredentials {
                table, settings, ..
            },
            has_keys,
        ) = (&*permit, credentials(&permit.settings, "s3").is_some());
        if settings.is("s3.remote-signing-enabled", "true") && !has_keys {
            let advice =
                "have it vend credentials, or give s3.access-key-id and s3.secret-access-key";
            let fault = format!(
                "the catalog wants to sign the requests for {table}, which icepress cannot ask of it"
            );
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("{fault}: {advice}"),
            ));
        }
        let access = permit
            .access
            .get_or_init(|| s3::connect(aws, settings))
            .await
            .clone();
        let advice = has_keys.then(|| {
            format!("The keys for {table} came from the catalog or its properties").into()
        });
        Ok(Some(Access { advice, ..access }))
    }

    /// Where several tables' prefixes tie, as when each is vended keys for the whole bucket, any could be the wrong
    /// one. So the table that was loaded last wins.
    fn closest(&self, bucket: &str, key: &str) -> Option<Arc<VendedCredentials>> {
        let permits = self.permits();
        let holders = permits
            .iter()
            .filter_map(|permit| Some((longest_prefix_len(&permit.folders, bucket, key)?, permit)));
        holders
            .max_by_key(|(longest_prefix_len, _)| *longest_prefix_len)
            .map(|(_, permit)| permit.clone())
    }

    fn permits(&self) -> MutexGuard<'_, Vec<Arc<VendedCredentials>>> {
        self.permits.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An upload keeps the keys that it began with, so they are renewed after a third of their life.
fn renewal_time(settings: &Properties) -> Result<Option<SystemTime>> {
    let end = settings
        .number("s3.session-token-expires-at-ms")?
        .and_then(from_epoch_ms);
    let life = end.map(|end| end.duration_since(now()).unwrap_or_default());
    let life = life.or(settings.get("s3.session-token").map(|_| ASSUMED_LIFE));
    Ok(life.map(|life| now() + (life / 3).max(SHORTEST_USE)))
}

impl VendedCredentials {
    fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= now())
    }
}

impl std::fmt::Debug for Vended {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Vended").finish_non_exhaustive()
    }
}
