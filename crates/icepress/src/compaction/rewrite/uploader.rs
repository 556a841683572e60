//! Uploads finished row groups in the background.

use std::sync::Arc;

use bytes::Bytes;

use crate::runtime::error::Result;
use crate::runtime::task::Task;
use crate::store::{Store, Upload};

/// Sends one file after another, and one delivery of bytes at a time.
pub(super) struct Uploader {
    store: Arc<dyn Store>,
    part_bytes: u64,
    /// The delivery that is under way. It gives back the file's upload if that is still open.
    sending: Option<Task<Option<Box<dyn Upload>>>>,
}

/// Whether some bytes are the last of their file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    MoreFollows,
    EndsFile,
}

impl Uploader {
    pub(super) fn new(store: Arc<dyn Store>, part_bytes: u64) -> Self {
        Self {
            store,
            part_bytes,
            sending: None,
        }
    }

    /// Waits for the last delivery, and starts this one. Each piece is freed once it is sent.
    pub(super) async fn send(
        &mut self,
        location: &str,
        pieces: Vec<Bytes>,
        delivery: Delivery,
    ) -> Result<()> {
        let open_upload = self.wait().await?;

        let store = self.store.clone();
        let part_bytes = self.part_bytes;
        let location = location.to_owned();
        self.sending = Some(Task::spawn(async move {
            let mut upload = match open_upload {
                Some(upload) => upload,
                None => store.create_in_parts(&location, part_bytes).await?,
            };
            if let Err(error) = deliver(upload.as_mut(), pieces, delivery).await {
                abort_upload(upload).await;
                return Err(error);
            }
            match delivery {
                Delivery::MoreFollows => Ok(Some(upload)),
                Delivery::EndsFile => Ok(None),
            }
        }));
        Ok(())
    }

    /// Waits until every file that was ended is stored.
    pub(super) async fn finish(&mut self) -> Result<()> {
        self.wait().await?;
        Ok(())
    }

    /// Gives up the file that is being uploaded, if there is one.
    pub(super) async fn abort(&mut self) {
        // A delivery that failed leaves no upload to give up.
        let open_upload = self.wait().await.unwrap_or_default();
        if let Some(upload) = open_upload {
            abort_upload(upload).await;
        }
    }

    /// Waits for the delivery that is under way, and gives the file's upload if it is still open.
    async fn wait(&mut self) -> Result<Option<Box<dyn Upload>>> {
        match self.sending.take() {
            Some(task) => task.join().await,
            None => Ok(None),
        }
    }
}

async fn deliver(upload: &mut dyn Upload, pieces: Vec<Bytes>, delivery: Delivery) -> Result<()> {
    for piece in pieces {
        upload.write(piece).await?;
    }
    if delivery == Delivery::EndsFile {
        upload.finish().await?;
    }
    Ok(())
}

async fn abort_upload(mut upload: Box<dyn Upload>) {
    if let Err(error) = upload.abort().await {
        tracing::warn!("an unfinished upload is left behind: {error}");
    }
}
