//! One process's view of the world: a store, a catalog and a clock, each of which can fail it.
//!
//! - [`store`] and [`catalog`] implement those two traits for an [`Actor`].
//! - [`fault`] lists what can go wrong with a call.
//!
//! Every request to the store or the catalog goes through [`Actor::call_with_risk`], where other
//! tasks take their turns and faults are drawn. A process that has died changes nothing more.

mod catalog;
mod fault;
mod store;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use uuid::Uuid;

use super::world::{MINUTE_MS, State, World};
use crate::context::{Ambient, Context};
use crate::runtime::error::{Error, ErrorKind, Result};
use fault::Fault;

/// How long a call takes.
const CALL_MS: i64 = 10;
const STALLED_CALL_MS: i64 = 5 * MINUTE_MS;

// Other tasks take fewer than this many turns at each of these points.
const TURNS_BEFORE_CALL: u64 = 4;
const TURNS_AFTER_CALL: u64 = 3;
const TURNS_IN_STALL: u64 = 600;
const TURNS_IN_SLEEP: u64 = 20;

/// A simulated process. Clones are the same process, and die together.
#[derive(Clone)]
pub(super) struct Actor {
    world: World,
    /// What the history calls the process.
    name: &'static str,
    /// How far the process's clock is ahead of the world's.
    skew_ms: i64,
    is_dead: watch::Sender<bool>,
}

impl Actor {
    pub(super) fn new(world: &World, name: &'static str, skew_ms: i64) -> Self {
        Self {
            world: world.clone(),
            name,
            skew_ms,
            is_dead: watch::Sender::new(false),
        }
    }

    /// A context whose store, clock and ids are this process's.
    pub(super) fn context(&self) -> Context {
        Context::new(Arc::new(self.clone())).with_ambient(Arc::new(self.clone()))
    }

    /// Gives the outcome of `work`, or nothing if the process dies first.
    pub(super) async fn run_until_crash<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut death = self.is_dead.subscribe();
        tokio::select! {
            biased;
            _ = death.wait_for(|&is_dead| is_dead) => None,
            outcome = Box::pin(work) => Some(outcome),
        }
    }

    /// Makes a call that has the usual chance of a fault.
    async fn call<T>(
        &self,
        request: String,
        effect: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        self.call_with_risk(1, request, effect).await
    }

    /// Makes a call that is `risk` times as likely as others to meet a fault. `request` describes
    /// it for the history and for errors. If the process dies, the call never returns.
    async fn call_with_risk<T>(
        &self,
        risk: u64,
        request: String,
        effect: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        self.world.yield_turns(TURNS_BEFORE_CALL).await;
        let fault = Fault::draw(&mut self.world.state(), risk);
        if fault == Some(Fault::Stall) {
            self.world.yield_turns(TURNS_IN_STALL).await;
        }

        let was_dead = *self.is_dead.borrow();
        self.record_call(&request, fault);
        if was_dead {
            return self.die().await;
        }

        let outcome = match fault {
            None | Some(Fault::Stall) => self.carry_out(effect),
            Some(Fault::Error(kind)) => Err(Error::new(kind, format!("cannot {request}"))),
            Some(Fault::LostReply) => {
                let no_reply = Error::new(ErrorKind::Transient, format!("no reply to {request}"));
                self.carry_out(effect).and(Err(no_reply))
            }
            Some(Fault::Crash { has_landed }) => {
                if has_landed {
                    let _ = self.carry_out(effect);
                }
                return self.die().await;
            }
        };
        self.world.yield_turns(TURNS_AFTER_CALL).await;
        outcome
    }

    /// Counts a call, spends its time, and writes it in the history.
    fn record_call(&self, request: &str, fault: Option<Fault>) {
        let mut state = self.world.state();
        state.tally.calls += 1;

        if fault == Some(Fault::Stall) {
            state.spend(STALLED_CALL_MS);
        } else {
            state.spend(CALL_MS);
        }

        let mut event = format!("{} {request}", self.name);
        if let Some(fault) = fault {
            state.tally.faults += 1;
            event += &format!(": {fault:?}");
        }
        state.note(event);
    }

    fn carry_out<T>(&self, effect: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        effect(&mut self.world.state())
    }

    /// Marks the process as dead, and never returns. [`Actor::survive`] then drops its work.
    async fn die<T>(&self) -> T {
        self.is_dead.send_replace(true);
        std::future::pending().await
    }
}

#[async_trait]
impl Ambient for Actor {
    fn now_ms(&self) -> i64 {
        self.world.state().now_ms + self.skew_ms
    }

    async fn sleep(&self, duration: Duration) {
        self.world.yield_turns(TURNS_IN_SLEEP).await;
        self.world.state().spend(duration.as_millis() as i64);
    }

    fn uuid(&self) -> Uuid {
        let mut state = self.world.state();
        let high = state.roll();
        let low = state.roll();
        Uuid::from_u64_pair(high, low)
    }
}
