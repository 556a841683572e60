//! The SDK's configuration, from a catalog's properties and from where the AWS CLI looks.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use icepress::Properties;
use tokio::sync::OnceCell;

// By default the SDK would wait for ever on a connection that has gone silent.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// The prefix of the properties that all services share, as in `client.region`.
const ALL_SERVICES: &str = "client";

/// A service for which any of these properties differs needs a configuration of its own.
const SERVICE_KEYS: [&str; 5] = [
    "endpoint",
    "region",
    "profile-name",
    "access-key-id",
    "session-token",
];

/// The caller's properties, and the configuration that follows from them.
#[derive(Debug)]
pub(crate) struct Settings {
    pub properties: Properties,
    shared_config: OnceCell<SdkConfig>,
}

impl Settings {
    pub(crate) fn from_properties(properties: Properties) -> Self {
        Self {
            properties,
            shared_config: OnceCell::new(),
        }
    }

    pub(crate) fn from_config(config: SdkConfig) -> Self {
        Self {
            properties: Properties::default(),
            shared_config: OnceCell::new_with(Some(config)),
        }
    }

    /// The configuration that all services share. It is loaded on first use.
    pub(crate) async fn shared_config(&self) -> &SdkConfig {
        self.shared_config
            .get_or_init(|| load_config(&self.properties, ALL_SERVICES))
            .await
    }

    /// The configuration for one service, such as `s3`, under the given properties. Those are the
    /// caller's, or a table's.
    pub(crate) async fn service_config(&self, service: &str, properties: &Properties) -> SdkConfig {
        let differs_from_shared = SERVICE_KEYS.iter().any(|key| {
            let own = service_property(properties, service, key);
            let shared = service_property(&self.properties, ALL_SERVICES, key);
            own != shared
        });
        if differs_from_shared {
            load_config(properties, service).await
        } else {
            self.shared_config().await.clone()
        }
    }
}

/// A property of one service, such as `s3.region`, or else the one that all services share.
pub(crate) fn service_property<'a>(
    properties: &'a Properties,
    service: &str,
    key: &str,
) -> Option<&'a str> {
    let own = properties.get(&format!("{service}.{key}"));
    own.or_else(|| properties.get(&format!("{ALL_SERVICES}.{key}")))
}

async fn load_config(properties: &Properties, service: &str) -> SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build();
    let mut loader = aws_config::from_env().timeout_config(timeouts);

    if let Some(profile) = service_property(properties, service, "profile-name") {
        loader = loader.profile_name(profile);
    }
    if let Some(region) = service_property(properties, service, "region") {
        loader = loader.region(Region::new(region.to_owned()));
    }
    if let Some(endpoint) = service_property(properties, service, "endpoint") {
        loader = loader.endpoint_url(endpoint);
    }
    // The three parts of a key are never mixed from two prefixes.
    let own_credentials = credentials_under(properties, service);
    if let Some(credentials) =
        own_credentials.or_else(|| credentials_under(properties, ALL_SERVICES))
    {
        loader = loader.credentials_provider(credentials);
    }
    loader.load().await
}

/// The key in the properties that start with `prefix` and a dot, if they hold a whole one.
fn credentials_under(properties: &Properties, prefix: &str) -> Option<Credentials> {
    let id = properties.get(&format!("{prefix}.access-key-id"))?;
    let secret = properties.get(&format!("{prefix}.secret-access-key"))?;
    let token = properties.get(&format!("{prefix}.session-token"));
    Some(Credentials::new(
        id,
        secret,
        token.map(str::to_owned),
        None,
        "catalog properties",
    ))
}
