//! The settings that every AWS client shares.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use tokio::sync::OnceCell;

use crate::lake_formation::Registry;

/// Credentials, region and endpoints, found as the AWS CLI finds them. They are looked for on
/// first use, so work on local tables never asks for any. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Aws(Arc<(OnceCell<SdkConfig>, Registry)>);

impl Aws {
    /// Through this, the catalog tells the store which files need Lake Formation's credentials.
    pub(crate) fn registry(&self) -> &Registry {
        &self.0.1
    }

    pub(crate) async fn config(&self) -> &SdkConfig {
        // By default the SDK would wait for ever on a connection that has gone silent.
        let timeouts =
            TimeoutConfig::builder().connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_secs(120));
        self.0.0.get_or_init(|| aws_config::from_env().timeout_config(timeouts.build()).load()).await
    }
}

impl From<SdkConfig> for Aws {
    fn from(config: SdkConfig) -> Self {
        Self(Arc::new((OnceCell::new_with(Some(config)), Registry::default())))
    }
}
