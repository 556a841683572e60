//! Chooses the client with which a location is reached, and makes each client once.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::{RetryConfig, RetryPartition, TokenBucket};
use aws_sdk_s3::config::{
    Builder, Credentials, IdentityCache, Region, RequestChecksumCalculation,
    ResponseChecksumValidation,
};
use icepress::{
    Error, ErrorKind, Properties, Result, StorageAccess, StorageOverrides, StorageSettings,
};
use tokio::sync::OnceCell;

use super::pace::{LeaveToPace, Pace};
use crate::config::{Settings, service_property};
use crate::error::Refusal;

/// How often the SDK tries a request that fails for another reason than throttling.
const MAX_ATTEMPTS: u32 = 5;
/// The region for a compatible store that is given none. A signature must name one.
const FALLBACK_REGION: &str = "us-east-1";

/// A client, with what it was made from and what to say if S3 denies it something.
#[derive(Clone, Debug)]
pub(super) struct Access {
    pub client: Client,
    /// The properties that the client was made from.
    pub properties: Arc<Properties>,
    /// Whether the client talks to S3 itself, and not to a compatible store.
    pub is_on_aws: bool,
    pub pace: Pace,
    advice: Option<Arc<str>>,
}

/// The clients of one store: its own, and one for each answer of a [`StorageAccess`].
#[derive(Debug)]
pub(super) struct Clients {
    settings: Arc<Settings>,
    /// The sources that are asked about each location. The first to answer wins.
    sources: Vec<Arc<dyn StorageAccess>>,
    own: OnceCell<Access>,
    pace: Pace,
    cached: Mutex<Vec<CachedAccess>>,
}

/// The client for one answer. It is of use for as long as the source keeps that answer.
#[derive(Debug)]
struct CachedAccess {
    answer: Weak<StorageSettings>,
    access: Arc<OnceCell<Access>>,
}

impl Clients {
    pub(super) fn new(settings: Arc<Settings>, sources: Vec<Arc<dyn StorageAccess>>) -> Self {
        Self {
            settings,
            sources,
            own: OnceCell::new(),
            pace: Pace::default(),
            cached: Mutex::default(),
        }
    }

    /// The caller's properties.
    pub(super) fn own_properties(&self) -> &Properties {
        &self.settings.properties
    }

    /// The client with the caller's credentials and settings.
    pub(super) async fn own(&self) -> &Access {
        self.own
            .get_or_init(|| self.connect(self.own_properties()))
            .await
    }

    /// The client for a file, or for a folder whose location ends with a slash.
    pub(super) async fn access_to(&self, location: &str) -> Result<Access> {
        for source in &self.sources {
            if let Some(answer) = source.settings_for(location).await? {
                let cell = self.cell_for(&answer);
                let access = cell.get_or_init(|| self.connect_with(&answer)).await;
                return Ok(access.clone());
            }
        }
        Ok(self.own().await.clone())
    }

    /// The place where the client for an answer is kept.
    fn cell_for(&self, answer: &Arc<StorageSettings>) -> Arc<OnceCell<Access>> {
        let answer = Arc::downgrade(answer);
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cached.iter().find(|known| known.answer.ptr_eq(&answer)) {
            return known.access.clone();
        }

        // An answer that nobody holds has been renewed, and will not be given again.
        cached.retain(|known| known.answer.strong_count() > 0);
        let access = Arc::new(OnceCell::new());
        cached.push(CachedAccess {
            answer,
            access: access.clone(),
        });
        access
    }

    async fn connect_with(&self, answer: &StorageSettings) -> Access {
        let mut access = match &answer.overrides {
            StorageOverrides::Nothing => self.own().await.clone(),
            StorageOverrides::Credentials(keys) => self.own().await.with_keys(keys),
            StorageOverrides::Everything(properties) => self.connect(properties).await,
        };
        access.advice = answer.advice.as_deref().map(Arc::from);
        access
    }

    /// Makes a client with the `s3.*` settings of these properties.
    async fn connect(&self, properties: &Properties) -> Access {
        let sdk_config = self.settings.service_config("s3", properties).await;
        let retries = RetryConfig::standard().with_max_attempts(MAX_ATTEMPTS);
        // The SDK's own quota of retries is used up by one burst, with many requests in flight.
        let no_quota = RetryPartition::custom("icepress-s3")
            .token_bucket(TokenBucket::unlimited())
            .build();
        let mut config = Builder::from(&sdk_config)
            .retry_config(retries)
            .retry_partition(no_quota)
            .retry_classifier(LeaveToPace);

        let endpoint_variable = std::env::var("AWS_ENDPOINT_URL_S3").ok();
        let endpoint = service_property(properties, "s3", "endpoint")
            .or(endpoint_variable.as_deref())
            .or(sdk_config.endpoint_url())
            .unwrap_or_default();
        let is_on_aws = endpoint.is_empty() || endpoint.contains(".amazonaws.com");

        if !is_on_aws {
            let region = sdk_config.region().cloned();
            // Compatible stores seldom have a host name for each bucket, and some refuse checksums.
            config = config
                .force_path_style(!properties.is("s3.force-virtual-addressing", "true"))
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
                .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
                .region(region.unwrap_or(Region::from_static(FALLBACK_REGION)));
        }
        Access {
            client: Client::from_conf(config.build()),
            properties: Arc::new(properties.clone()),
            is_on_aws,
            pace: self.pace.clone(),
            advice: None,
        }
    }
}

impl Access {
    /// The error for a request of this client's that would have done `action`, and that IAM knows
    /// as `permission`.
    pub(super) fn explain(
        &self,
        refusal: impl Into<Refusal>,
        action: &str,
        permission: &str,
    ) -> Error {
        let error = refusal.into().into_error(action, permission);
        if error.kind() == ErrorKind::AccessDenied
            && let Some(advice) = &self.advice
        {
            return Error::new(ErrorKind::AccessDenied, format!("{error}. {advice}"));
        }
        error
    }

    /// A client like this one that signs with other keys.
    fn with_keys(&self, keys: &Properties) -> Self {
        let credentials = Credentials::new(
            keys.get("s3.access-key-id").unwrap_or_default(),
            keys.get("s3.secret-access-key").unwrap_or_default(),
            keys.get("s3.session-token").map(str::to_owned),
            None,
            "vended credentials",
        );
        let config = self
            .client
            .config()
            .to_builder()
            .credentials_provider(credentials)
            .identity_cache(IdentityCache::no_cache())
            .build();
        Self {
            client: Client::from_conf(config),
            ..self.clone()
        }
    }
}
