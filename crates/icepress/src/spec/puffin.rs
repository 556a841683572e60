//! Puffin files, which hold statistics and deletion vectors.
//!
//! A file is the magic bytes, the blobs, and a footer. The footer is the magic bytes, JSON that
//! describes the blobs, the length of that JSON, four bytes of flags, and the magic bytes again.
//! See <https://iceberg.apache.org/puffin-spec/>.

use bytes::Bytes;
use lz4_flex::frame::FrameDecoder;
use serde_json::{Value as Json, json};

use crate::VERSION;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::limits::inflate;

pub(crate) const MAGIC: &[u8; 4] = b"PFA1";

/// The bit of the first byte of flags that says that the footer's JSON is compressed with LZ4.
const COMPRESSED_FOOTER: u8 = 1;

/// The most that a footer or a blob may be decompressed to.
const MAX_CONTENT_BYTES: u64 = 64 << 20;

/// One blob of a file.
#[derive(Clone)]
pub(crate) struct Blob {
    /// The footer's description of the blob. Its offset and length are set when it is written.
    pub metadata: Json,
    /// The blob as it is stored, compressed if its description says so.
    pub stored: Bytes,
}

/// A whole file.
pub(crate) struct Encoded {
    pub content: Vec<u8>,
    /// The size of the whole footer, and not only of its JSON.
    pub footer_bytes: usize,
}

impl Blob {
    pub(crate) fn decompressed(&self) -> Result<Vec<u8>> {
        let stored = &self.stored[..];
        let mut content = Vec::new();
        match self.metadata["compression-codec"].as_str() {
            None => content.extend(stored),
            Some("zstd") => {
                let decoder = zstd::Decoder::new(stored).or_corrupt()?;
                inflate("a blob", decoder, MAX_CONTENT_BYTES, &mut content)?;
            }
            Some("lz4") => {
                let decoder = FrameDecoder::new(stored);
                inflate("a blob", decoder, MAX_CONTENT_BYTES, &mut content)?;
            }
            Some(other) => return Err(Error::unsupported(format!("a blob has the codec {other}"))),
        }
        Ok(content)
    }
}

pub(crate) fn encode(blobs: &[Blob]) -> Encoded {
    let mut content = MAGIC.to_vec();
    let mut described = Vec::new();
    for blob in blobs {
        let mut metadata = blob.metadata.clone();
        metadata["offset"] = content.len().into();
        metadata["length"] = blob.stored.len().into();
        described.push(metadata);
        content.extend(&blob.stored);
    }

    let footer_start = content.len();
    let properties = json!({"created-by": format!("icepress {VERSION}")});
    let text = json!({"blobs": described, "properties": properties}).to_string();
    let no_flags = [0; 4];
    content.extend(MAGIC);
    content.extend(text.as_bytes());
    content.extend((text.len() as u32).to_le_bytes());
    content.extend(no_flags);
    content.extend(MAGIC);
    Encoded {
        footer_bytes: content.len() - footer_start,
        content,
    }
}

/// Reads all blobs of a file, without decompressing them.
pub(crate) fn decode(content: &Bytes) -> Result<Vec<Blob>> {
    let damaged = || Error::corrupt("not a whole Puffin file");
    let rest = content.strip_suffix(MAGIC).ok_or_else(damaged)?;
    let (rest, flags) = rest.split_last_chunk::<4>().ok_or_else(damaged)?;
    let (rest, length) = rest.split_last_chunk().ok_or_else(damaged)?;
    let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize);
    let mut text = &rest[start.ok_or_else(damaged)?..];

    let mut inflated = Vec::new();
    if flags[0] & COMPRESSED_FOOTER != 0 {
        let decoder = FrameDecoder::new(text);
        inflate("a footer", decoder, MAX_CONTENT_BYTES, &mut inflated)?;
        text = &inflated;
    }
    let footer: Json = serde_json::from_slice(text).or_corrupt()?;

    let mut blobs = Vec::new();
    let mut stored_bytes = 0;
    for metadata in footer["blobs"].as_array().ok_or_else(damaged)? {
        let number = |key: &str| metadata[key].as_u64().ok_or_else(damaged);
        let offset = number("offset")?;
        let end = offset.saturating_add(number("length")?);
        // Blobs that overlap would make a copy of the file many times its size.
        stored_bytes += end.min(content.len() as u64).saturating_sub(offset);
        if end.max(stored_bytes) > content.len() as u64 {
            return Err(damaged());
        }
        blobs.push(Blob {
            metadata: metadata.clone(),
            stored: content.slice(offset as usize..end as usize),
        });
    }
    Ok(blobs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_are_read_back_and_a_file_that_is_cut_short_is_refused() {
        let blob = |text: &'static str| Blob {
            metadata: json!({"type": text, "unknown": 1}),
            stored: text.into(),
        };
        let file = encode(&[blob("one"), blob("another")]);
        let content = Bytes::from(file.content);

        let blobs = decode(&content).unwrap();
        assert_eq!(blobs[1].decompressed().unwrap(), b"another");
        assert_eq!(blobs[1].metadata["unknown"], 1);
        assert_eq!(content.len() - file.footer_bytes, "PFA1oneanother".len());
        for length in 0..content.len() {
            assert!(decode(&content.slice(..length)).is_err(), "{length}");
        }
    }
}
