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

use super::headers::RequesterPays;
use super::pace::{LeaveToPace, Pace};
use super::regions::{BucketRegions, RegionalClients};
use crate::config::{Settings, service_property};
use crate::error::Refusal;

/// How often the SDK tries a request that fails for another reason than throttling.
const MAX_ATTEMPTS: u32 = 5;
/// The region for a compatible store that is given none. A signature must name one.
const FALLBACK_REGION: &str = "us-east-1";

/// A client, with what it was made from and what to say if S3 denies it something.
#[derive(Clone, Debug)]
pub(super) struct Access {
    pub clients: RegionalClients,
    /// The properties that the client was made from.
    pub properties: Arc<Properties>,
    /// Whether the client talks to S3 itself, and not to a compatible store.
    pub is_on_aws: bool,
    pace: Pace,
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
    regions: BucketRegions,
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
            regions: BucketRegions::default(),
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
            // Some compatible stores refuse checksums.
            config = config
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
                .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
                .region(region.unwrap_or(Region::from_static(FALLBACK_REGION)));
        }
        if uses_path_style(properties, is_on_aws) {
            config = config.force_path_style(true);
        }
        if properties.is("s3.requester-pays", "true") {
            config = config.interceptor(RequesterPays);
        }

        let client = Client::from_conf(config.build());
        Access {
            clients: RegionalClients::new(client, endpoint, self.regions.clone()),
            properties: Arc::new(properties.clone()),
            is_on_aws,
            pace: self.pace.clone(),
            advice: None,
        }
    }
}

impl Access {
    /// Makes a request to a bucket, at the pace that S3 allows. If S3 answers that the bucket is in
    /// another Region, the request is made again there.
    pub(super) async fn send<T, E: Into<Refusal>, F: Future<Output = Result<T, E>>>(
        &self,
        bucket: &str,
        request: impl Fn(&Client) -> F,
    ) -> Result<T, Refusal> {
        let mut may_redirect = true;
        loop {
            let client = self.clients.for_bucket(bucket);
            let outcome = self.pace.send(|| request(&client)).await;

            let region_used = client.config().region().map(Region::as_ref);
            let right_region = outcome.as_ref().err().and_then(Refusal::right_region);
            match right_region {
                Some(region) if may_redirect && Some(region) != region_used => {
                    self.clients.note_region(bucket, region);
                    may_redirect = false;
                }
                _ => return outcome,
            }
        }
    }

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
            let message = format!("{error}. {advice}");
            return error.with_message(message);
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
            .clients
            .home()
            .config()
            .to_builder()
            .credentials_provider(credentials)
            .identity_cache(IdentityCache::no_cache())
            .build();
        Self {
            clients: self.clients.with_home(Client::from_conf(config)),
            ..self.clone()
        }
    }
}

/// Whether a bucket is named in a URL's path, and not in its host. Compatible stores seldom have a
/// host name for each bucket.
fn uses_path_style(properties: &Properties, is_on_aws: bool) -> bool {
    if properties.is("s3.force-virtual-addressing", "true") {
        return false;
    }
    match properties.get("s3.path-style-access") {
        Some(setting) => setting.eq_ignore_ascii_case("true"),
        None => !is_on_aws,
    }
}
