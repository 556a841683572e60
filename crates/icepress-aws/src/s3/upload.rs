//! Streams a file to S3 in parts, or with one request if it is small.

use std::collections::VecDeque;

use async_trait::async_trait;
use aws_sdk_s3::config::RequestChecksumCalculation;
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;
use futures::TryFutureExt;
use icepress::{Error, ErrorKind, Result, Upload};
use tokio::task::JoinHandle;

use super::object::{Condition, Object};
use crate::error::Refusal;

const PART_BYTES: usize = 8 << 20;
/// S3 allows 10,000 parts. After this many, which hold 64 GiB, they get larger.
const SMALL_PARTS: usize = 8192;
const LARGE_PART_BYTES: usize = 256 << 20;
const PARTS_IN_FLIGHT: usize = 4;

pub(super) struct MultipartUpload {
    object: Object,
    /// Absent until there is more than one part.
    id: Option<String>,
    buffer: Vec<u8>,
    sending: VecDeque<JoinHandle<Result<CompletedPart>>>,
    sent: Vec<CompletedPart>,
}

impl MultipartUpload {
    pub(super) fn new(object: Object) -> Self {
        Self {
            object,
            id: None,
            buffer: Vec::new(),
            sending: VecDeque::new(),
            sent: Vec::new(),
        }
    }

    fn checksum(&self) -> Option<ChecksumAlgorithm> {
        let is_off = self
            .object
            .access
            .client
            .config()
            .request_checksum_calculation()
            == Some(&RequestChecksumCalculation::WhenRequired);
        (!is_off).then_some(ChecksumAlgorithm::Crc32)
    }

    async fn send_buffer(&mut self) -> Result<()> {
        let (object, checksum) = (self.object.clone(), self.checksum());
        if self.id.is_none() {
            let create = |acl| {
                let request = object
                    .access
                    .client
                    .create_multipart_upload()
                    .bucket(&object.bucket)
                    .key(&object.key);
                let request = request
                    .set_checksum_algorithm(checksum.clone())
                    .set_acl(acl);
                let request = request
                    .set_server_side_encryption(object.encryption())
                    .set_ssekms_key_id(object.kms_key());
                request.send().map_err(Refusal::from)
            };
            let created = object.acl.send(&object.bucket, create).await;
            self.id = created
                .map_err(|refusal| object.write_error(refusal))?
                .upload_id;
        }
        self.wait_until(PARTS_IN_FLIGHT - 1).await?;
        let (id, content) = (self.id.clone(), std::mem::take(&mut self.buffer));
        let number = (self.sent.len() + self.sending.len() + 1) as i32;
        self.sending.push_back(tokio::spawn(async move {
            let request = object
                .access
                .client
                .upload_part()
                .bucket(&object.bucket)
                .key(&object.key)
                .set_upload_id(id)
                .part_number(number);
            let request = request
                .set_checksum_algorithm(checksum.clone())
                .body(content.into());
            let reply = request
                .send()
                .await
                .map_err(|error| object.write_error(error))?;
            Ok(CompletedPart::builder()
                .part_number(number)
                .set_e_tag(reply.e_tag)
                .set_checksum_crc32(checksum.and(reply.checksum_crc32))
                .build())
        }));
        Ok(())
    }

    async fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        while self.sending.len() > in_flight
            && let Some(task) = self.sending.pop_front()
        {
            self.sent.push(task.await.map_err(|error| {
                Error::new(
                    ErrorKind::Other,
                    format!("cannot write {}: {error}", self.object.location),
                )
            })??);
        }
        Ok(())
    }
}

#[async_trait]
impl Upload for MultipartUpload {
    async fn write(&mut self, mut content: Bytes) -> Result<()> {
        while !content.is_empty() {
            let part_bytes = if self.sent.len() + self.sending.len() < SMALL_PARTS {
                PART_BYTES
            } else {
                LARGE_PART_BYTES
            };
            match part_bytes - self.buffer.len() {
                0 => {
                    self.send_buffer().await?;
                    self.buffer.reserve_exact(part_bytes);
                }
                room => self
                    .buffer
                    .extend_from_slice(&content.split_to(room.min(content.len()))),
            }
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        if self.id.is_none() {
            return self
                .object
                .put(std::mem::take(&mut self.buffer).into(), Condition::None)
                .await
                .map(drop);
        }
        self.send_buffer().await?;
        self.wait_until(0).await?;
        let (object, parts) = (
            &self.object,
            CompletedMultipartUpload::builder()
                .set_parts(Some(self.sent.clone()))
                .build(),
        );
        let request = object
            .access
            .client
            .complete_multipart_upload()
            .bucket(&object.bucket)
            .key(&object.key)
            .set_upload_id(self.id.clone());
        request
            .multipart_upload(parts)
            .send()
            .await
            .map(drop)
            .map_err(|error| object.write_error(error))
    }

    async fn abort(&mut self) -> Result<()> {
        // A part that is still on its way would outlive the abort, and be billed.
        while self.wait_until(0).await.is_err() {}
        let (object, Some(id)) = (&self.object, self.id.take()) else {
            return Ok(());
        };
        match object
            .access
            .client
            .abort_multipart_upload()
            .bucket(&object.bucket)
            .key(&object.key)
            .upload_id(id)
            .send()
            .await
            .map_err(Refusal::from)
        {
            Err(refusal) if refusal.code != "NoSuchUpload" => Err(refusal.into_error(
                &format!("abort the upload of {}", object.location),
                "s3:AbortMultipartUpload",
            )),
            _ => Ok(()),
        }
    }
}
