//! The catalog, as one process sees it. It holds one table, `db.t`.

use async_trait::async_trait;

use super::Actor;
use crate::catalog::{Catalog, Neighbour, Swap, TableName};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::testing::simulation::world::{PendingSwap, State};

/// A swap is this many times as likely as other calls to meet a fault.
const SWAP_RISK: u64 = 10;

/// While there are faults, one swap in this many meets each kind of [`SwapFault`].
const SWAP_FAULT_ODDS: u64 = 16;

/// What can go wrong with a swap, beside the faults that any call can meet.
enum SwapFault {
    /// The caller gives up, and the request reaches the catalog later.
    Delayed,
    /// The caller gives up, and the request never reaches the catalog.
    Lost,
    /// Something on the way sends the request twice, and the second answer comes back.
    SentTwice,
    /// The request is carried out, and the caller is told to slow down.
    Throttled,
}

impl SwapFault {
    fn draw(state: &mut State) -> Option<Self> {
        let number = state.below(SWAP_FAULT_ODDS);
        if !state.has_faults() {
            return None;
        }
        match number {
            0 => Some(Self::Delayed),
            1 => Some(Self::Lost),
            2 => Some(Self::SentTwice),
            3 => Some(Self::Throttled),
            _ => None,
        }
    }
}

#[async_trait]
impl Catalog for Actor {
    async fn metadata_location(&self, _: &TableName) -> Result<String> {
        let load = |state: &mut State| Ok(state.pointer.clone());
        self.call("load".to_owned(), load).await
    }

    async fn swap(&self, _: &TableName, base: &str, new: &str) -> Result<Swap> {
        let mut was_sent = false;
        let send = |state: &mut State| {
            was_sent = true;
            Ok(answer_swap(state, base, new))
        };
        let request = format!("swap to {new}");
        let reply = self.call_with_risk(SWAP_RISK, request, send).await;

        match reply {
            Ok(answer) => answer,
            Err(error) if was_sent => Ok(Swap::Unknown(error)),
            Err(error) => Err(error),
        }
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        Ok(vec!["db".to_owned()])
    }

    async fn tables(&self, _: &str) -> Result<Vec<(TableName, String)>> {
        let name = "db.t".parse()?;
        let location = self.metadata_location(&name).await?;
        Ok(vec![(name, location)])
    }

    async fn neighbours(&self, _: &TableName) -> Result<Vec<Neighbour>> {
        let request = "list tables".to_owned();
        self.call(request, |_| Ok(Vec::new())).await
    }
}

/// Deals with a swap that has been sent, and gives what its caller is to be told.
fn answer_swap(state: &mut State, base: &str, new: &str) -> Result<Swap> {
    let timeout = || Error::new(ErrorKind::Transient, "the catalog did not answer");

    match SwapFault::draw(state) {
        None => {
            if state.swap(base, new) {
                Ok(Swap::Committed)
            } else {
                Ok(Swap::Conflict)
            }
        }
        Some(SwapFault::Delayed) => {
            state.pending_swaps.push(PendingSwap {
                base: base.to_owned(),
                new: new.to_owned(),
            });
            Ok(Swap::Unknown(timeout()))
        }
        Some(SwapFault::Lost) => Ok(Swap::Unknown(timeout())),
        Some(SwapFault::SentTwice) => {
            state.swap(base, new);
            Ok(Swap::Conflict)
        }
        Some(SwapFault::Throttled) => {
            if state.swap(base, new) {
                Err(Error::new(ErrorKind::Transient, "slow down"))
            } else {
                Ok(Swap::Conflict)
            }
        }
    }
}
