//! The settings that every AWS client shares.

use std::sync::Arc;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, Region, SdkConfig};
use aws_sdk_s3::config::Credentials;
use tokio::sync::OnceCell;

use crate::Properties;
use crate::lake_formation::Registry;
use crate::rest::Vended;

/// Credentials, region and endpoints, found as the AWS CLI finds them. They are looked for on
/// first use, so work on local tables never asks for any. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Aws(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    config: OnceCell<SdkConfig>,
    properties: Properties,
    registry: Registry,
    vended: Vended,
}

impl Aws {
    /// The same, but with a catalog's properties, such as `s3.endpoint` or `client.region`, going first.
    pub fn with_properties(properties: Properties) -> Self {
        Self(Arc::new(Shared {
            properties,
            ..Shared::default()
        }))
    }

    pub(crate) fn properties(&self) -> Properties {
        self.0.properties.clone()
    }

    /// Through these two, a catalog tells the store which files need other credentials.
    #[doc(hidden)]
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    pub(crate) fn vended(&self) -> &Vended {
        &self.0.vended
    }

    #[doc(hidden)]
    pub async fn config(&self) -> &SdkConfig {
        self.0
            .config
            .get_or_init(|| loader(&self.0.properties, "client").load())
            .await
    }

    /// The settings for one service, which may have properties of its own.
    pub(crate) async fn config_for(&self, service: &str, properties: &Properties) -> SdkConfig {
        let is_own = |key| {
            service_property(properties, service, key)
                != self.0.properties.get(&format!("client.{key}"))
        };
        match [
            "endpoint",
            "region",
            "profile-name",
            "access-key-id",
            "session-token",
        ]
        .into_iter()
        .any(is_own)
        {
            true => loader(properties, service).load().await,
            false => self.config().await.clone(),
        }
    }
}

impl From<SdkConfig> for Aws {
    fn from(config: SdkConfig) -> Self {
        Self(Arc::new(Shared {
            config: OnceCell::new_with(Some(config)),
            ..Shared::default()
        }))
    }
}

fn loader(properties: &Properties, service: &str) -> ConfigLoader {
    // By default the SDK would wait for ever on a connection that has gone silent.
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(120));
    let mut loader = aws_config::from_env().timeout_config(timeouts.build());
    if let Some(profile) = service_property(properties, service, "profile-name") {
        loader = loader.profile_name(profile);
    }
    if let Some(region) = service_property(properties, service, "region") {
        loader = loader.region(Region::new(region.to_owned()));
    }
    if let Some(endpoint) = service_property(properties, service, "endpoint") {
        loader = loader.endpoint_url(endpoint);
    }
    credentials(properties, service)
        .into_iter()
        .fold(loader, ConfigLoader::credentials_provider)
}

/// A setting of one AWS service, such as `s3`, or else the one that all share.
pub(crate) fn service_property<'a>(
    properties: &'a Properties,
    service: &str,
    key: &str,
) -> Option<&'a str> {
    properties
        .get(&format!("{service}.{key}"))
        .or_else(|| properties.get(&format!("client.{key}")))
}

/// The three parts of a key are never mixed from two sources.
pub(crate) fn credentials(properties: &Properties, service: &str) -> Option<Credentials> {
    [service, "client"].into_iter().find_map(|source| {
        let part = |name| properties.get(&format!("{source}.{name}"));
        let token = part("session-token").map(str::to_owned);
        Some(Credentials::new(
            part("access-key-id")?,
            part("secret-access-key")?,
            token,
            None,
            "catalog properties",
        ))
    })
}
