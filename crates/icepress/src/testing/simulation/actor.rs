//! One process's view of the world: a store, a catalog and a clock, each of which can fail it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use uuid::Uuid;

use super::world::{MINUTE_MS, State, World};
use crate::catalog::{Catalog, Neighbour, Swap, TableName};
use crate::context::{Ambient, Context};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::store::{Listed, Store, Upload, join, tag_of};

const PAGE_FILES: usize = 25;

#[derive(Clone)]
pub(super) struct Actor {
    world: World,
    name: &'static str,
    skew_ms: i64,
    is_dead: watch::Sender<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The request is refused, or throttled.
    Error(ErrorKind),
    /// It is carried out, and the caller is told that it failed.
    LostReply,
    /// The process dies, before or after it is carried out.
    Crash { has_landed: bool },
    /// The process is held up for minutes.
    Stall,
}

struct Unfinished {
    actor: Actor,
    location: String,
    content: Vec<u8>,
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

    pub(super) fn context(&self) -> Context {
        Context::new(Arc::new(self.clone())).with_ambient(Arc::new(self.clone()))
    }

    /// Gives nothing if the process dies first.
    pub(super) async fn survive<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut death = self.is_dead.subscribe();
        tokio::select! {
            biased;
            _ = death.wait_for(|&is_dead| is_dead) => None,
            outcome = Box::pin(work) => Some(outcome),
        }
    }

    async fn call<T>(
        &self,
        what: String,
        effect: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        self.call_with(1, what, effect).await
    }

    /// A call that is so many times as likely as others to meet a fault.
    async fn call_with<T>(
        &self,
        risk: u64,
        what: String,
        effect: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        self.world.dawdle(4).await;
        let fault = self.draw_fault(risk);
        if fault == Some(Fault::Stall) {
            self.world.dawdle(600).await;
        }
        let is_alive = !*self.is_dead.borrow();
        let outcome = {
            let mut state = self.world.state();
            state.tally.calls += 1;
            state.tally.faults += u64::from(fault.is_some());
            state.spend(if fault == Some(Fault::Stall) {
                5 * MINUTE_MS
            } else {
                10
            });
            state.note(format!(
                "{} {what}{}",
                self.name,
                fault
                    .map(|fault| format!(": {fault:?}"))
                    .unwrap_or_default()
            ));
            match fault {
                _ if !is_alive => Err(Error::other("the process is dead")),
                None | Some(Fault::Stall) => effect(&mut state),
                Some(Fault::Error(kind)) => Err(Error::new(kind, format!("cannot {what}"))),
                Some(Fault::Crash { has_landed: false }) => {
                    Err(Error::other("the process is dead"))
                }
                Some(_) => effect(&mut state).and(Err(Error::new(
                    ErrorKind::Transient,
                    format!("no reply to {what}"),
                ))),
            }
        };
        if !is_alive || matches!(fault, Some(Fault::Crash { .. })) {
            self.is_dead.send_replace(true);
            std::future::pending::<()>().await;
        }
        self.world.dawdle(3).await;
        outcome
    }

    fn draw_fault(&self, risk: u64) -> Option<Fault> {
        let mut state = self.world.state();
        let (odds, has_landed) = (state.fault_odds, state.one_in(2));
        let [busy, denied] = [ErrorKind::Transient, ErrorKind::AccessDenied].map(Fault::Error);
        let faults = [
            busy,
            busy,
            denied,
            Fault::LostReply,
            Fault::LostReply,
            Fault::Crash { has_landed },
            Fault::Stall,
        ];
        (odds > 0 && state.one_in((odds / risk).max(3))).then(|| state.pick(&faults))
    }
}

#[async_trait]
impl Ambient for Actor {
    fn now_ms(&self) -> i64 {
        self.world.state().now_ms + self.skew_ms
    }

    async fn sleep(&self, duration: Duration) {
        self.world.dawdle(20).await;
        self.world.state().spend(duration.as_millis() as i64);
    }

    fn uuid(&self) -> Uuid {
        let mut state = self.world.state();
        Uuid::from_u64_pair(state.roll(), state.roll())
    }
}

#[async_trait]
impl Store for Actor {
    async fn get(&self, location: &str) -> Result<Bytes> {
        let missing = || Error::new(ErrorKind::NotFound, format!("there is no {location}"));
        self.call(format!("get {location}"), |state| {
            Ok(state.objects.get(location).ok_or_else(missing)?.0.clone())
        })
        .await
    }

    async fn get_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        Ok(self
            .get(location)
            .await?
            .slice(range.start as usize..range.end as usize))
    }

    async fn get_tail(&self, location: &str, length: u64) -> Result<(Bytes, u64)> {
        let content = self.get(location).await?;
        Ok((
            content.slice(content.len().saturating_sub(length as usize)..),
            content.len() as u64,
        ))
    }

    async fn get_tagged(&self, location: &str) -> Result<(Bytes, String)> {
        self.get(location)
            .await
            .map(|content| (content.clone(), tag_of(&content)))
    }

    async fn put(&self, location: &str, content: Bytes) -> Result<()> {
        let put = |state: &mut State| {
            state.put(location, content);
            Ok(())
        };
        self.call(format!("put {location}"), put).await
    }

    async fn put_new(&self, location: &str, content: Bytes) -> Result<bool> {
        self.put_if(location, content, "").await
    }

    async fn put_if(&self, location: &str, content: Bytes, tag: &str) -> Result<bool> {
        let put = |state: &mut State| {
            let holds = state
                .objects
                .get(location)
                .map(|(old, _)| tag_of(old))
                .unwrap_or_default()
                == tag;
            if holds {
                state.put(location, content);
            }
            // A request that was sent twice is refused because of its own first copy.
            Ok(holds && !(state.fault_odds > 0 && state.one_in(10)))
        };
        self.call(format!("put, on a condition, {location}"), put)
            .await
    }

    async fn create(&self, location: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Unfinished {
            actor: self.clone(),
            location: location.to_owned(),
            content: Vec::new(),
        }))
    }

    /// A batch is deleted one by one, so any part of it can fail.
    async fn delete(&self, location: &str) -> Result<()> {
        let delete = |state: &mut State| {
            state.delete(location);
            Ok(())
        };
        self.call(format!("delete {location}"), delete).await
    }

    fn list<'a>(
        &'a self,
        folder: &'a str,
        after: Option<&'a str>,
    ) -> BoxStream<'a, Result<Vec<Listed>>> {
        let next_page = move |after: String| async move {
            let (prefix, start) = (join(folder, ""), join(folder, &after));
            let read = |state: &mut State| {
                let later = state
                    .objects
                    .range(start.clone()..)
                    .filter(|(location, _)| **location != start);
                let describe = |(location, (content, written_ms)): (&String, &(Bytes, i64))| {
                    Some(Listed::new(
                        location.strip_prefix(&prefix)?.to_owned(),
                        content.len() as u64,
                        Some(*written_ms),
                    ))
                };
                Ok(later
                    .map_while(describe)
                    .take(PAGE_FILES)
                    .collect::<Vec<_>>())
            };
            let page = self.call(format!("list {start}"), read).await?;
            Ok(page
                .last()
                .map(|last| last.name.clone())
                .map(|last| (page, last)))
        };
        stream::try_unfold(after.unwrap_or_default().to_owned(), next_page).boxed()
    }
}

#[async_trait]
impl Upload for Unfinished {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        self.content.extend_from_slice(&content);
        self.actor
            .call(format!("upload to {}", self.location), |_| Ok(()))
            .await
    }

    async fn finish(&mut self) -> Result<()> {
        self.actor
            .put(&self.location, std::mem::take(&mut self.content).into())
            .await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Catalog for Actor {
    async fn metadata_location(&self, _: &TableName) -> Result<String> {
        self.call("load".to_owned(), |state| Ok(state.pointer.clone()))
            .await
    }

    async fn swap(&self, _: &TableName, base: &str, new: &str) -> Result<Swap> {
        let timeout = || Error::new(ErrorKind::Transient, "the catalog did not answer");
        let mut was_sent = false;
        let swap = |state: &mut State| {
            was_sent = true;
            Ok(Ok(
                match state
                    .below(16)
                    .max(if state.fault_odds > 0 { 0 } else { 4 })
                {
                    0 => {
                        state
                            .swaps_in_flight
                            .push((base.to_owned(), new.to_owned()));
                        Swap::Unknown(timeout())
                    }
                    1 => Swap::Unknown(timeout()),
                    // Something on the way sent it twice, and the second answer came back.
                    2 if state.swap(base, new) => Swap::Conflict,
                    3 if state.swap(base, new) => {
                        return Ok(Err(Error::new(ErrorKind::Transient, "slow down")));
                    }
                    _ if state.swap(base, new) => Swap::Committed,
                    _ => Swap::Conflict,
                },
            ))
        };
        match self.call_with(10, format!("swap to {new}"), swap).await {
            Err(error) if was_sent => Ok(Swap::Unknown(error)),
            outcome => outcome?,
        }
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        Ok(vec!["db".to_owned()])
    }

    async fn tables(&self, _: &str) -> Result<Vec<(TableName, String)>> {
        let name = "db.t".parse()?;
        self.metadata_location(&name)
            .await
            .map(|location| vec![(name, location)])
    }

    async fn neighbours(&self, _: &TableName) -> Result<Vec<Neighbour>> {
        self.call("list tables".to_owned(), |_| Ok(Vec::new()))
            .await
    }
}
