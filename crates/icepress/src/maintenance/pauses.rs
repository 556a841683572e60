//! Pausing, suspending and resuming tables.
//!
//! A person pauses a table. A suspension is a pause that icepress imposes itself, after repeated
//! failures. Both apply by name and by UUID, so neither a rename nor a rebuild lifts them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{MaintenanceState, TableKey};
use crate::context::Context;
use crate::report::Status;
use crate::runtime::error::{Error, ErrorKind, Result};

const FILE: &str = "holds.json";

/// All pauses and suspensions of a state folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pauses {
    /// The pauses, in the order in which they were made.
    pub holds: Vec<Pause>,
}

/// A pause or a suspension of one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    /// The name and the UUID that the table had when it was paused.
    #[serde(flatten)]
    pub key: TableKey,
    /// Either [`Status::Paused`] or [`Status::Suspended`].
    pub status: Status,
    /// When the pause began.
    pub since_ms: i64,
    /// Whether another table that has taken the name has been resumed. The table with the UUID
    /// stays paused.
    #[serde(default)]
    has_lost_name: bool,
}

impl MaintenanceState {
    /// Reads the pauses and suspensions that are in force.
    pub async fn pauses(&self) -> Result<Pauses> {
        Ok(self.read(FILE).await?.unwrap_or_default())
    }

    /// Pauses or suspends tables, as `status` says. A pause takes the place of a suspension, and
    /// not the reverse.
    pub async fn pause(&self, keys: &[TableKey], status: Status) -> Result<()> {
        let since_ms = self.context.now_ms();
        let add = |pauses: &mut Pauses| {
            for key in keys {
                pauses.add(key, status, since_ms);
            }
        };
        self.folder.update(&self.path(FILE), add).await?;
        Ok(())
    }

    /// Lifts the pauses and suspensions of tables, and resets their counts of failures in a row.
    pub async fn resume(&self, keys: &[TableKey]) -> Result<()> {
        for key in keys {
            self.reset_failures(key).await?;
        }
        let lift = |pauses: &mut Pauses| {
            for key in keys {
                pauses.lift(key);
            }
        };
        self.folder.update(&self.path(FILE), lift).await?;
        Ok(())
    }

    /// Returns a context under which nothing is committed or deleted while the table is paused.
    pub fn guard(&self, context: &Context, key: &TableKey) -> Context {
        let state = Arc::new(self.clone());
        let key = Arc::new(key.clone());
        context.clone().with_permission_check(move || {
            let state = state.clone();
            let key = key.clone();
            Box::pin(async move { state.check_not_paused(&key).await })
        })
    }

    /// Fails, as cancelled, if the table is paused. A table that is only suspended passes.
    pub async fn check_not_paused(&self, key: &TableKey) -> Result<()> {
        let pauses = self.pauses().await?;
        if let Some(pause) = pauses.on(key)
            && pause.status == Status::Paused
        {
            return Err(Error::new(ErrorKind::Cancelled, pause.describe(key)));
        }
        Ok(())
    }
}

impl Pauses {
    /// Finds what stops work on a table. A pause is preferred to a suspension.
    pub fn on(&self, key: &TableKey) -> Option<&Pause> {
        self.holds
            .iter()
            .filter(|pause| pause.has_identity_of(key) || pause.has_name_of(key))
            .max_by_key(|pause| pause.status == Status::Paused)
    }

    fn add(&mut self, key: &TableKey, status: Status, since_ms: i64) {
        if status != Status::Paused && self.on(key).is_some() {
            return;
        }
        let is_replaced = |pause: &Pause| pause.has_identity_of(key) && pause.has_name_of(key);
        self.holds.retain(|pause| !is_replaced(pause));
        self.holds.push(Pause {
            key: key.clone(),
            status,
            since_ms,
            has_lost_name: false,
        });
    }

    fn lift(&mut self, key: &TableKey) {
        self.holds.retain(|pause| !pause.has_identity_of(key));
        for pause in &mut self.holds {
            if pause.has_name_of(key) {
                pause.has_lost_name = true;
            }
        }
    }
}

impl Pause {
    /// Tells a person that the table is paused or suspended, and how to lift that.
    pub fn describe(&self, key: &TableKey) -> String {
        let table = &key.table;
        let state = if self.status == Status::Paused {
            "paused"
        } else {
            "suspended, after repeated failures"
        };
        format!("{table} is {state}; `icepress resume {table}` lifts that")
    }

    fn has_identity_of(&self, key: &TableKey) -> bool {
        self.key.identity == key.identity
    }

    fn has_name_of(&self, key: &TableKey) -> bool {
        if self.has_lost_name || self.key.catalog != key.catalog {
            return false;
        }
        let paused_name = self.key.table.to_string();
        paused_name.eq_ignore_ascii_case(&key.table.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryStore;

    fn key(name: &str, uuid: &str) -> TableKey {
        TableKey {
            table: name.parse().unwrap(),
            identity: uuid.to_owned(),
            catalog: String::new(),
        }
    }

    /// The table that each test pauses.
    fn orders() -> TableKey {
        key("sales.orders", "uuid-1")
    }

    fn renamed_orders() -> TableKey {
        key("sales.old_orders", "uuid-1")
    }

    fn rebuilt_orders() -> TableKey {
        key("sales.orders", "uuid-2")
    }

    async fn state_with_orders(status: Status) -> MaintenanceState {
        let context = Context::new(Arc::new(MemoryStore::default()));
        let state = MaintenanceState::new(&context, "state");
        state.pause(&[orders()], status).await.unwrap();
        state
    }

    async fn status_of(state: &MaintenanceState, key: TableKey) -> Option<Status> {
        let pauses = state.pauses().await.unwrap();
        pauses.on(&key).map(|pause| pause.status)
    }

    #[tokio::test]
    async fn a_pause_follows_the_uuid_through_a_rename() {
        let state = state_with_orders(Status::Paused).await;
        assert_eq!(
            status_of(&state, renamed_orders()).await,
            Some(Status::Paused)
        );
    }

    #[tokio::test]
    async fn a_pause_stays_on_the_name_through_a_rebuild_in_any_case_of_letters() {
        let state = state_with_orders(Status::Paused).await;
        assert_eq!(
            status_of(&state, rebuilt_orders()).await,
            Some(Status::Paused)
        );

        let in_capitals = key("SALES.Orders", "uuid-2");
        assert_eq!(status_of(&state, in_capitals).await, Some(Status::Paused));
    }

    #[tokio::test]
    async fn a_pause_leaves_other_tables_and_other_catalogs_alone() {
        let state = state_with_orders(Status::Paused).await;
        assert_eq!(
            status_of(&state, key("sales.returns", "uuid-3")).await,
            None
        );

        let in_other_catalog = TableKey {
            catalog: "other".to_owned(),
            ..rebuilt_orders()
        };
        assert_eq!(status_of(&state, in_other_catalog).await, None);
    }

    #[tokio::test]
    async fn resuming_a_renamed_table_frees_its_old_name_too() {
        let state = state_with_orders(Status::Paused).await;
        state.resume(&[renamed_orders()]).await.unwrap();

        assert_eq!(status_of(&state, renamed_orders()).await, None);
        assert_eq!(status_of(&state, rebuilt_orders()).await, None);
    }

    #[tokio::test]
    async fn resuming_the_table_that_took_the_name_leaves_the_first_one_paused() {
        let state = state_with_orders(Status::Paused).await;
        state.resume(&[rebuilt_orders()]).await.unwrap();

        assert_eq!(status_of(&state, rebuilt_orders()).await, None);
        assert_eq!(
            status_of(&state, renamed_orders()).await,
            Some(Status::Paused)
        );
    }

    #[tokio::test]
    async fn a_pause_replaces_a_suspension_and_not_the_reverse() {
        let state = state_with_orders(Status::Suspended).await;
        assert_eq!(status_of(&state, orders()).await, Some(Status::Suspended));

        for status in [Status::Paused, Status::Suspended] {
            state.pause(&[orders()], status).await.unwrap();
            assert_eq!(status_of(&state, orders()).await, Some(Status::Paused));
            assert_eq!(state.pauses().await.unwrap().holds.len(), 1);
        }
    }

    #[tokio::test]
    async fn only_a_pause_stops_a_run_that_is_under_way() {
        let state = state_with_orders(Status::Suspended).await;
        let guarded = state.guard(&state.context, &orders());
        guarded.check_permitted().await.unwrap();

        state.pause(&[orders()], Status::Paused).await.unwrap();
        let error = guarded.check_permitted().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled);
    }
}
