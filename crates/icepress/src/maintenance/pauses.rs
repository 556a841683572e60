//! Pausing and suspending. A hold goes by both name and UUID, so neither a rename nor a rebuild lifts it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{MaintenanceState, TableKey};
use crate::context::Context;
use crate::report::Status;
use crate::runtime::error::{Error, ErrorKind, Result};

const FILE: &str = "holds.json";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pauses {
    pub holds: Vec<Pause>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    #[serde(flatten)]
    pub key: TableKey,
    /// Paused or suspended.
    pub status: Status,
    pub since_ms: i64,
    /// Whether another table that has taken the name has been resumed. The one with the UUID stays held.
    #[serde(default)]
    has_lost_name: bool,
}

impl MaintenanceState {
    pub async fn holds(&self) -> Result<Pauses> {
        Ok(self.read(FILE).await?.unwrap_or_default())
    }

    /// A pause takes the place of a suspension, and not the reverse.
    pub async fn hold(&self, keys: &[TableKey], status: Status) -> Result<()> {
        let since_ms = self.context.now_ms();
        let add = |all: &mut Pauses| {
            for key in keys {
                if status == Status::Paused || all.on(key).is_none() {
                    all.holds
                        .retain(|hold| hold.key.identity != key.identity || !hold.has_name_of(key));
                    all.holds.push(Pause {
                        key: key.clone(),
                        status,
                        since_ms,
                        has_lost_name: false,
                    });
                }
            }
        };
        self.folder.update(&self.path(FILE), add).await.map(drop)
    }

    pub async fn resume(&self, keys: &[TableKey]) -> Result<()> {
        for key in keys {
            self.forgive(key).await?;
        }
        let lift = |all: &mut Pauses| {
            all.holds
                .retain(|hold| !keys.iter().any(|key| hold.key.identity == key.identity));
            all.holds.iter_mut().for_each(|hold| {
                hold.has_lost_name |= keys.iter().any(|key| hold.has_name_of(key))
            });
        };
        self.folder.update(&self.path(FILE), lift).await.map(drop)
    }

    /// A context under which nothing is committed or deleted while the table is paused.
    pub fn guard(&self, context: &Context, key: &TableKey) -> Context {
        let shared = Arc::new((self.clone(), key.clone()));
        context.clone().with_brake(move || {
            let shared = shared.clone();
            Box::pin(async move { shared.0.check_not_paused(&shared.1).await })
        })
    }

    pub async fn check_not_paused(&self, key: &TableKey) -> Result<()> {
        match self
            .holds()
            .await?
            .on(key)
            .filter(|hold| hold.status == Status::Paused)
        {
            Some(hold) => Err(Error::new(ErrorKind::Cancelled, hold.describe(key))),
            None => Ok(()),
        }
    }
}

impl Pauses {
    pub fn on(&self, key: &TableKey) -> Option<&Pause> {
        self.holds
            .iter()
            .filter(|hold| hold.is_on(key))
            .max_by_key(|hold| hold.status == Status::Paused)
    }
}

impl Pause {
    pub fn describe(&self, key: &TableKey) -> String {
        let state = if self.status == Status::Paused {
            "paused"
        } else {
            "suspended, after repeated failures"
        };
        format!(
            "{0} is {state}; `icepress resume {0}` lifts that",
            key.table
        )
    }

    fn is_on(&self, key: &TableKey) -> bool {
        self.key.identity == key.identity || self.has_name_of(key)
    }

    fn has_name_of(&self, key: &TableKey) -> bool {
        !self.has_lost_name
            && self.key.catalog == key.catalog
            && self
                .key
                .table
                .to_string()
                .eq_ignore_ascii_case(&key.table.to_string())
    }
}
