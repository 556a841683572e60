//! Uploads finished row groups in the background.

use std::sync::Arc;

use bytes::Bytes;

use crate::runtime::error::{Error, Result};
use crate::runtime::task::Task;
use crate::store::{Store, Upload};

/// Sends one file after another, and one delivery at a time.
pub(super) struct Uploader {
    store: Arc<dyn Store>,
    /// Gives back the upload, unless it finished the file or gave it up.
    sending: Option<Task<Option<Box<dyn Upload>>>>,
}

impl Uploader {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            sending: None,
        }
    }

    /// Waits for the last delivery, and starts this one. Each piece is freed once it is sent.
    pub(super) async fn send(
        &mut self,
        location: &str,
        pieces: Vec<Bytes>,
        ends_file: bool,
    ) -> Result<()> {
        let (open, store, location) = (self.wait().await?, self.store.clone(), location.to_owned());
        self.sending = Some(Task::spawn(async move {
            let mut upload = match open {
                Some(upload) => upload,
                None => store.create(&location).await?,
            };
            let deliver = async {
                for piece in pieces {
                    upload.write(piece).await?;
                }
                if ends_file {
                    upload.finish().await
                } else {
                    Ok(())
                }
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
