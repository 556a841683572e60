//! Chooses the credentials with which a location is reached, and makes each client once.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use icepress::{
    Cloud, Error, ErrorKind, ObjectLocation, Properties, Result, StorageAccess, StorageOverrides,
    StorageSettings,
};

use crate::bucket::{Bucket, lock};
use crate::key;
use crate::service::Service;
use crate::transport::Transport;

pub(crate) struct Buckets {
    /// The caller's own properties.
    properties: Properties,
    /// What is asked first about each location.
    access: Option<Arc<dyn StorageAccess>>,
    /// It is made on first use, since reading the system's certificates is slow.
    transport: OnceLock<Result<Transport>>,
    opened: Mutex<Vec<Opened>>,
}

struct Opened {
    /// The cloud, the bucket and its host.
    name: (Cloud, String, Option<String>),
    /// The answer that the client was made from. The caller's own client has none.
    answer: Option<Weak<StorageSettings>>,
    bucket: Arc<Bucket>,
}

impl Buckets {
    pub(crate) fn new(properties: Properties, access: Option<Arc<dyn StorageAccess>>) -> Self {
        Self {
            properties,
            access,
            transport: OnceLock::new(),
            opened: Mutex::default(),
        }
    }

    /// The client for a file, or for a folder whose location ends with a slash.
    pub(crate) async fn bucket_of(&self, location: &str) -> Result<Arc<Bucket>> {
        let parts = key::split(location)?;
        let answer = match &self.access {
            Some(access) => access.settings_for(location).await?,
            None => None,
        };
        self.open_once(&parts, answer.as_ref()).map_err(|error| {
            let message = format!("cannot reach {location}: {error}");
            error.with_message(message).unsent()
        })
    }

    fn open_once(
        &self,
        location: &ObjectLocation<'_>,
        answer: Option<&Arc<StorageSettings>>,
    ) -> Result<Arc<Bucket>> {
        let host = location.host.map(str::to_owned);
        let name = (location.cloud, location.bucket.to_owned(), host);
        let is_wanted = |opened: &&Opened| {
            opened.name == name
                && opened.answer.as_ref().map(Weak::as_ptr) == answer.map(Arc::as_ptr)
        };

        let mut opened = lock(&self.opened);
        if let Some(known) = opened.iter().find(is_wanted) {
            return Ok(known.bucket.clone());
        }
        // An answer that nobody holds has been renewed, and will not be given again.
        opened.retain(|known| known.answer.as_ref().is_none_or(|it| it.strong_count() > 0));

        let properties = match answer.map(|answer| &answer.overrides) {
            None | Some(StorageOverrides::Nothing) => self.properties.clone(),
            Some(StorageOverrides::Credentials(keys)) => keys.over(&self.properties),
            Some(StorageOverrides::Everything(properties)) => properties.clone(),
        };
        let advice = answer.and_then(|answer| answer.advice.clone());
        let bucket = Arc::new(Bucket::new(self.service(location, &properties)?, advice));
        opened.push(Opened {
            name,
            answer: answer.map(Arc::downgrade),
            bucket: bucket.clone(),
        });
        Ok(bucket)
    }

    fn service(
        &self,
        location: &ObjectLocation<'_>,
        properties: &Properties,
    ) -> Result<Box<dyn Service>> {
        let transport = self
            .transport
            .get_or_init(|| Transport::new(&self.properties));
        let transport = transport.clone()?;
        match location.cloud {
            #[cfg(feature = "gcs")]
            Cloud::Google => Ok(Box::new(crate::gcs::Gcs::open(
                location, properties, transport,
            )?)),
            #[cfg(feature = "azure")]
            Cloud::Azure => Ok(Box::new(crate::azure::Azure::open(
                location, properties, transport,
            )?)),
            _ => Err(Error::new(ErrorKind::Unsupported, "it is in another cloud")),
        }
    }
}
