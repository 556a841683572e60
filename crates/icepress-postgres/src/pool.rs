//! A few connections, which are opened when they are needed and kept for later statements.
//!
//! A connection that has been idle is tried before it is used. An update that was sent into a
//! broken one would have an unknown outcome, where it could have had a certain one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use icepress::{Error, ErrorKind, Result};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::error::describe;
use crate::settings::Settings;

/// A server takes few connections, and the table's writers need theirs.
const MAX_CONNECTIONS: usize = 4;

pub(crate) struct Pool {
    settings: Settings,
    idle: Mutex<Vec<Client>>,
    turns: Semaphore,
    has_met_a_standby: AtomicBool,
}

/// A connection that one statement has to itself. It is closed unless it is given back.
pub(crate) struct Connection<'a> {
    pub client: Client,
    _turn: SemaphorePermit<'a>,
}

impl Pool {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            settings,
            idle: Mutex::default(),
            turns: Semaphore::new(MAX_CONNECTIONS),
            has_met_a_standby: AtomicBool::new(false),
        }
    }

    pub(crate) fn has_met_a_standby(&self) -> bool {
        self.has_met_a_standby.load(Ordering::Relaxed)
    }

    /// A connection on which the server has just answered.
    pub(crate) async fn take(&self) -> Result<Connection<'_>> {
        let turn = self.turns.acquire().await;
        let _turn = turn.map_err(|error| Error::new(ErrorKind::Other, error))?;

        let kept = self.idle().pop();
        if let Some(client) = kept {
            let answer = timeout(self.settings.connect_timeout, client.check_connection()).await;
            let is_alive = answer.is_ok_and(|checked| checked.is_ok());
            if is_alive {
                return Ok(Connection { client, _turn });
            }
            // Whatever broke this one has probably broken the others.
            self.idle().clear();
        }

        let client = self.connect_in_time().await.map_err(Error::unsent)?;
        Ok(Connection { client, _turn })
    }

    pub(crate) fn give_back(&self, connection: Connection<'_>) {
        self.idle().push(connection.client);
    }

    async fn connect_in_time(&self) -> Result<Client> {
        let config = &self.settings.config;
        // The client's own limit covers only the socket of each host, and not the handshake.
        let patience = self.settings.connect_timeout * (config.get_hosts().len() as u32 + 1);
        let Ok(connected) = timeout(patience, self.connect()).await else {
            let message = format!("no connection was made in {} s", patience.as_secs());
            return Err(Error::new(ErrorKind::Transient, message));
        };
        connected
    }

    async fn connect(&self) -> Result<Client> {
        let Settings { config, tls, .. } = &self.settings;
        let (client, connection) = config.connect(tls.clone()).await.map_err(describe)?;

        // The task ends with its client. A statement that it fails gets the error.
        tokio::spawn(connection);

        let row = client
            .query_typed_one("SELECT pg_is_in_recovery()", &[])
            .await;
        let is_standby = row.and_then(|row| row.try_get(0)).map_err(describe)?;
        self.has_met_a_standby
            .fetch_or(is_standby, Ordering::Relaxed);
        Ok(client)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Client>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
