//! Reads and writes Avro's object container files.
//!
//! A file is a header and then blocks of records. The header and each block end with the file's
//! sync marker.

use std::collections::HashMap;
use std::io::{Read, Write};

use apache_avro::Codec;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::DeflateEncoder;

use super::{Decoder, Encoder, Memo, Node};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::limits::{
    MAX_AVRO_BLOCK_BYTES, MAX_AVRO_BYTES, MAX_AVRO_RECORDS, check, inflate,
};

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &str = "avro.schema";
const CODEC_KEY: &str = "avro.codec";
const SYNC_MARKER_BYTES: usize = 16;
const SNAPPY_CHECKSUM_BYTES: usize = 4;

/// The size, before compression, at which the writer ends a block.
const BLOCK_BYTES: usize = 64 << 10;
const DEFLATE_LEVEL: u32 = 3;

/// Reads a container file that is in memory.
pub(crate) struct ContainerReader<'a> {
    header: HashMap<&'a [u8], &'a [u8]>,
    sync_marker: &'a [u8],
    blocks: &'a [u8],
}

/// Builds a container file in memory. Its blocks are compressed with deflate.
pub(crate) struct ContainerWriter {
    /// The header, and the blocks that have ended.
    file: Encoder,
    header_bytes: usize,
    sync_marker: [u8; SYNC_MARKER_BYTES],
    /// The block that is being filled, not yet compressed.
    block: Encoder,
    records_in_block: i64,
}

impl<'a> ContainerReader<'a> {
    /// Reads a file's header.
    pub(crate) fn open(content: &'a [u8]) -> Result<Self> {
        let Some(rest) = content.strip_prefix(MAGIC) else {
            return Err(Error::corrupt("not an Avro file"));
        };
        let mut decoder = Decoder::new(rest);

        let mut header = HashMap::new();
        decoder.for_each_item(|decoder| {
            let key = decoder.raw_bytes()?;
            let value = decoder.raw_bytes()?;
            header.insert(key, value);
            Ok(())
        })?;

        Ok(Self {
            header,
            sync_marker: decoder.take(SYNC_MARKER_BYTES)?,
            blocks: decoder.rest,
        })
    }

    /// The value of a key in the header, if it is there and is text.
    pub(crate) fn header(&self, key: &str) -> Option<&'a str> {
        let value = self.header.get(key.as_bytes())?;
        str::from_utf8(value).ok()
    }

    /// The schema with which the records were written.
    pub(crate) fn schema(&self) -> Result<Node> {
        parse_schema(self.header(SCHEMA_KEY).unwrap_or_default())
    }

    /// Calls `read` once for each record. Each call must consume exactly one record.
    pub(crate) fn for_each(
        &self,
        mut read: impl FnMut(&mut Decoder<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut file = Decoder::new(self.blocks);
        let mut block = Vec::new();
        let mut all_records = 0;
        let mut all_bytes = 0;

        while !file.rest.is_empty() {
            let records = self.read_block(&mut file, &mut block)?;
            all_records += records;
            all_bytes += block.len() as u64;
            check("the number of Avro records", all_records, MAX_AVRO_RECORDS)?;
            check("the size of the Avro data", all_bytes, MAX_AVRO_BYTES)?;

            let mut decoder = Decoder::new(&block);
            for _ in 0..records {
                read(&mut decoder)?;
            }
            if !decoder.rest.is_empty() {
                return Err(Error::corrupt("an Avro block holds more than its records"));
            }
        }
        Ok(())
    }

    /// Decompresses the file's next block into `block`, and gives the number of its records.
    fn read_block(&self, file: &mut Decoder<'_>, block: &mut Vec<u8>) -> Result<u64> {
        let records = file.raw_integer()?;
        let stored = file.raw_bytes()?;
        if file.take(SYNC_MARKER_BYTES)? != self.sync_marker {
            return Err(Error::corrupt(
                "an Avro block does not end with the file's marker",
            ));
        }

        self.decompress(stored, block)?;
        if !(0..=block.len() as i64).contains(&records) {
            return Err(Error::corrupt(
                "an Avro block has an impossible record count",
            ));
        }
        Ok(records as u64)
    }

    fn decompress(&self, stored: &[u8], block: &mut Vec<u8>) -> Result<()> {
        block.clear();
        match self.header(CODEC_KEY).unwrap_or("null") {
            "null" => inflate_block(stored, block),
            "deflate" => inflate_block(flate2::bufread::DeflateDecoder::new(stored), block),
            "zstandard" => inflate_block(zstd::Decoder::with_buffer(stored).or_corrupt()?, block),
            "bzip2" => inflate_block(bzip2::bufread::MultiBzDecoder::new(stored), block),
            "xz" => inflate_block(liblzma::bufread::XzDecoder::new(stored), block),
            "snappy" => decompress_snappy(stored, block),
            name => Err(Error::unsupported(format!(
                "the Avro codec {name} is not supported"
            ))),
        }
    }
}

fn inflate_block(decompressor: impl Read, block: &mut Vec<u8>) -> Result<()> {
    inflate("an Avro block", decompressor, MAX_AVRO_BLOCK_BYTES, block)
}

fn decompress_snappy(stored: &[u8], block: &mut Vec<u8>) -> Result<()> {
    if stored.len() < SNAPPY_CHECKSUM_BYTES {
        return Err(Error::corrupt("an Avro block lacks its checksum"));
    }
    let size = snap::raw::decompress_len(stored).or_corrupt()?;
    check("an Avro block's size", size as u64, MAX_AVRO_BLOCK_BYTES)?;

    block.extend_from_slice(stored);
    Codec::Snappy.decompress(block).or_corrupt()
}

impl ContainerWriter {
    /// Starts a file. `header` holds the keys and values that follow Avro's own.
    pub(crate) fn new(
        schema: &str,
        header: &[(&str, String)],
        sync_marker: [u8; SYNC_MARKER_BYTES],
    ) -> Result<Self> {
        // Fields that were copied from another writer's schema could refer to names that this one
        // lacks.
        parse_schema(schema)?;

        let mut whole_header = vec![
            (SCHEMA_KEY, schema.to_owned()),
            (CODEC_KEY, "deflate".to_owned()),
        ];
        whole_header.extend_from_slice(header);

        let mut file = Encoder::default();
        file.raw(MAGIC);
        file.array(&whole_header, |out, (key, value)| {
            out.bytes(key);
            out.bytes(value);
        });
        file.raw(sync_marker);

        Ok(Self {
            header_bytes: file.out.len(),
            file,
            sync_marker,
            block: Encoder::default(),
            records_in_block: 0,
        })
    }

    /// Starts a record, and gives the encoder to which its values are to be written.
    pub(crate) fn record(&mut self) -> Result<&mut Encoder> {
        if self.block.out.len() >= BLOCK_BYTES {
            self.end_block()?;
        }
        self.records_in_block += 1;
        Ok(&mut self.block)
    }

    /// Whether no block has ended yet.
    pub(crate) fn has_no_block(&self) -> bool {
        self.file.out.len() == self.header_bytes
    }

    /// The size of the file so far, without the block that is being filled.
    pub(crate) fn len(&self) -> usize {
        self.file.out.len()
    }

    /// Ends the last block, and gives the whole file.
    pub(crate) fn finish(mut self) -> Result<Bytes> {
        if self.records_in_block > 0 {
            self.end_block()?;
        }
        Ok(self.file.out.into())
    }

    fn end_block(&mut self) -> Result<()> {
        let mut deflater = DeflateEncoder::new(Vec::new(), Compression::new(DEFLATE_LEVEL));
        deflater.write_all(&self.block.out).map_err(Error::other)?;
        let stored = deflater.finish().map_err(Error::other)?;

        self.file.long(self.records_in_block);
        self.file.bytes(stored);
        self.file.raw(self.sync_marker);

        self.block.out.clear();
        self.records_in_block = 0;
        Ok(())
    }
}

fn parse_schema(text: &str) -> Result<Node> {
    static PARSED: Memo<Node> = Memo::new();
    PARSED.get(text, || {
        let json = serde_json::from_str(text).or_corrupt()?;
        Node::parse(&json)
    })
}
