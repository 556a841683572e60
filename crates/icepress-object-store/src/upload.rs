//! Streams a file in parts, or with one request if it is small.

use std::mem;

use async_trait::async_trait;
use bytes::Bytes;
use icepress::{Result, Upload};
use object_store::{ObjectStoreExt, PutPayloadMut, WriteMultipart};

use crate::object::{Condition, Object};

/// The size of a part if the caller asks for none. Google allows 10,000 parts, and so 80 GB.
pub(crate) const MIN_PART_BYTES: u64 = 8 << 20;
/// A part must be sent within the client's limit on silence, even over a slow link.
const MAX_PART_BYTES: u64 = 16 << 20;
const PARTS_IN_FLIGHT: usize = 3;

pub(crate) struct PartUpload {
    object: Object,
    part_bytes: usize,
    /// The file so far, while it fits in one part.
    first_part: PutPayloadMut,
    parts: Option<WriteMultipart>,
}

impl PartUpload {
    pub(crate) fn new(object: Object, part_bytes: u64) -> Self {
        Self {
            object,
            part_bytes: part_bytes.clamp(MIN_PART_BYTES, MAX_PART_BYTES) as usize,
            first_part: PutPayloadMut::new(),
            parts: None,
        }
    }

    /// Starts an upload in parts, with what has been written so far.
    async fn start_parts(&mut self) -> Result<WriteMultipart> {
        let object = &self.object;
        let objects = object.bucket.objects().await;
        let objects = objects.map_err(|failure| object.write_error(failure))?;
        let upload = objects.put_multipart(&object.path).await;
        let upload = upload.map_err(|error| object.write_error(error))?;

        let mut parts = WriteMultipart::new_with_chunk_size(upload, self.part_bytes);
        for piece in mem::take(&mut self.first_part).freeze() {
            parts.put(piece);
        }
        Ok(parts)
    }
}

// The content is copied, since a small piece of it may keep a large buffer in memory.
#[async_trait]
impl Upload for PartUpload {
    async fn write(&mut self, content: Bytes) -> Result<()> {
        let parts = match self.parts.take() {
            Some(parts) => parts,
            None if self.first_part.content_length() + content.len() > self.part_bytes => {
                self.start_parts().await?
            }
            None => {
                self.first_part.extend_from_slice(&content);
                return Ok(());
            }
        };

        let parts = self.parts.insert(parts);
        for piece in content.chunks(self.part_bytes) {
            let room = parts.wait_for_capacity(PARTS_IN_FLIGHT).await;
            room.map_err(|error| self.object.write_error(error))?;
            parts.write(piece);
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        let Some(parts) = self.parts.take() else {
            let content = mem::take(&mut self.first_part).freeze();
            return self.object.put(content, Condition::None).await.map(drop);
        };
        // If this fails, it aborts the upload itself.
        match parts.finish().await {
            Ok(_) => Ok(()),
            Err(error) => Err(self.object.write_error(error)),
        }
    }

    /// Azure has no request for this. It drops the blocks of an unfinished blob after a week.
    async fn abort(&mut self) -> Result<()> {
        self.first_part = PutPayloadMut::new();
        let Some(parts) = self.parts.take() else {
            return Ok(());
        };
        let aborted = parts.abort().await;
        aborted.map_err(|error| self.object.write_error(error))
    }
}
