//! Uploads finished row groups in the background.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::store::{Store, Upload};
use crate::task::Task;

const PIECE_BYTES: usize = 8 << 20;

/// What a Parquet writer has produced, in pieces that are freed one by one as they are sent.
#[derive(Default)]
pub(super) struct Pieces(Vec<Vec<u8>>);

/// Sends one file after another, and one delivery at a time.
pub(super) struct Uploader {
    store: Arc<dyn Store>,
    /// Gives back the upload, unless it finished the file or gave it up.
    sending: Option<Task<Option<Box<dyn Upload>>>>,
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.last().is_none_or(|last| last.len() == PIECE_BYTES) {
            // Small files are common, so the first piece starts empty.
            self.0.push(Vec::with_capacity(if self.0.is_empty() { 0 } else { PIECE_BYTES }));
        }
        let last = self.0.len() - 1;
        let count = bytes.len().min(PIECE_BYTES - self.0[last].len());
        self.0[last].extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Uploader {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, sending: None }
    }

    /// Waits for the last delivery, and starts this one.
    pub(super) async fn send(&mut self, location: &str, pieces: Pieces, ends_file: bool) -> Result<()> {
        let (open, store, location) = (self.wait().await?, self.store.clone(), location.to_owned());
        self.sending = Some(Task::spawn(async move {
            let mut upload = match open {
                Some(upload) => upload,
                None => store.create(&location).await?,
            };
            let deliver = async {
                for piece in pieces.0 {
                    upload.write(Bytes::from(piece)).await?;
                }
                if ends_file { upload.finish().await } else { Ok(()) }
            };
            if let Err(error) = deliver.await {
                give_up(upload).await;
                return Err::<_, Error>(error);
            }
            Ok((!ends_file).then_some(upload))
        }));
        Ok(())
    }

    /// Waits until every file that was ended is stored.
    pub(super) async fn finish(&mut self) -> Result<()> {
        self.wait().await.map(drop)
    }

    pub(super) async fn abort(&mut self) {
        if let Ok(Some(upload)) = self.wait().await {
            give_up(upload).await;
        }
    }

    async fn wait(&mut self) -> Result<Option<Box<dyn Upload>>> {
        match self.sending.take() {
            Some(task) => task.join().await,
            None => Ok(None),
        }
    }
}

async fn give_up(mut upload: Box<dyn Upload>) {
    if let Err(error) = upload.abort().await {
        tracing::warn!("an unfinished upload is left behind: {error}");
    }
}
