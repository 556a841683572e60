//! Reads and writes the policy of a state folder.

use bytes::Bytes;

use super::model::Policy;
use crate::context::Context;
use crate::maintenance::MaintenanceState;
use crate::runtime::error::{Error, ErrorKind, Result};

const FILE: &str = "policy.toml";

impl Policy {
    /// Reads a policy file from the context's store. The file must exist.
    pub async fn read(context: &Context, location: &str) -> Result<Self> {
        let content = context.store.get(location).await?;
        Self::parse(&content)
            .map_err(|error| Error::new(error.kind(), format!("{location}, {error}")))
    }
}

impl MaintenanceState {
    /// Reads the state folder's policy. If there is none, every option has its default.
    pub async fn policy(&self) -> Result<Policy> {
        match self.policy_at(&self.path(FILE)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Policy::default()),
            outcome => outcome,
        }
    }

    /// Reads a policy file from any location. The file must exist.
    pub async fn policy_at(&self, location: &str) -> Result<Policy> {
        Policy::read(&self.context, location).await
    }

    /// Replaces the state folder's policy, and returns the location of its file.
    pub async fn store_policy(&self, policy: &Policy) -> Result<String> {
        if policy.text.trim().is_empty() {
            return Err(Error::invalid(
                "the file is empty, and would switch everything on; \
                 to mean that, write [defaults] in it",
            ));
        }

        let location = self.path(FILE);
        let content = Bytes::from(policy.text.clone());
        self.context.store.put(&location, content).await?;
        Ok(location)
    }
}
