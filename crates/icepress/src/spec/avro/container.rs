//! Avro's container files.

use std::collections::HashMap;
use std::io::{Read, Write};

use apache_avro::Codec;
use bytes::Bytes;

use super::{Decoder, Encoder, Memo, Node};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::limits::{
    MAX_AVRO_BLOCK_BYTES, MAX_AVRO_BYTES, MAX_AVRO_RECORDS, check, inflate,
};

const MAGIC: &[u8] = b"Obj\x01";
const BLOCK_BYTES: usize = 64 << 10;

pub(crate) struct ContainerReader<'a> {
    header: HashMap<&'a [u8], &'a [u8]>,
    marker: &'a [u8],
    blocks: &'a [u8],
}

pub(crate) struct ContainerWriter {
    file: Encoder,
    header_bytes: usize,
    marker: [u8; 16],
    block: Encoder,
    records: i64,
}

impl<'a> ContainerReader<'a> {
    pub(crate) fn open(content: &'a [u8]) -> Result<Self> {
        let mut decoder = Decoder {
            rest: content
                .strip_prefix(MAGIC)
                .ok_or_else(|| Error::corrupt("not an Avro file"))?,
        };
        let mut header = HashMap::new();
        decoder.blocks(|decoder| {
            header.insert(decoder.raw_bytes()?, decoder.raw_bytes()?);
            Ok(())
        })?;
        Ok(Self {
            header,
            marker: decoder.take(16)?,
            blocks: decoder.rest,
        })
    }

    pub(crate) fn header(&self, key: &str) -> Option<&'a str> {
        str::from_utf8(self.header.get(key.as_bytes())?).ok()
    }

    pub(crate) fn schema(&self) -> Result<Node> {
        parse_schema(self.header("avro.schema").unwrap_or_default())
    }

    /// Calls `read` once for each record.
    pub(crate) fn for_each(
        &self,
        mut read: impl FnMut(&mut Decoder<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut file, mut block) = (Decoder { rest: self.blocks }, Vec::new());
        let (mut all_records, mut all_bytes) = (0, 0);
        while !file.rest.is_empty() {
            let (records, stored) = (file.raw_integer()?, file.raw_bytes()?);
            if file.take(16)? != self.marker {
                return Err(Error::corrupt(
                    "an Avro block does not end with the file's marker",
                ));
            }
            self.decompress(stored, &mut block)?;
            let mut decoder = Decoder { rest: &block };
            if !(0..=block.len() as i64).contains(&records) {
                return Err(Error::corrupt(
                    "an Avro block has an impossible record count",
                ));
            }
            (all_records, all_bytes) =
                (all_records + records as u64, all_bytes + block.len() as u64);
            check("the number of Avro records", all_records, MAX_AVRO_RECORDS)?;
            check("the size of the Avro data", all_bytes, MAX_AVRO_BYTES)?;
            (0..records).try_for_each(|_| read(&mut decoder))?;
            if !decoder.rest.is_empty() {
                return Err(Error::corrupt("an Avro block holds more than its records"));
            }
        }
        Ok(())
    }

    fn decompress(&self, stored: &[u8], block: &mut Vec<u8>) -> Result<()> {
        block.clear();
        let mut unpack =
            |decoder: &mut dyn Read| inflate("an Avro block", decoder, MAX_AVRO_BLOCK_BYTES, block);
        match self.header("avro.codec").unwrap_or("null") {
            "null" => unpack(&mut &*stored),
            "deflate" => unpack(&mut flate2::bufread::DeflateDecoder::new(stored)),
            "zstandard" => unpack(&mut zstd::Decoder::with_buffer(stored).or_corrupt()?),
            "bzip2" => unpack(&mut bzip2::bufread::MultiBzDecoder::new(stored)),
            "xz" => unpack(&mut liblzma::bufread::XzDecoder::new(stored)),
            "snappy" if stored.len() < 4 => Err(Error::corrupt("an Avro block lacks its checksum")),
            "snappy" => {
                let size = snap::raw::decompress_len(stored).or_corrupt()?;
                check("an Avro block's size", size as u64, MAX_AVRO_BLOCK_BYTES)?;
                block.extend_from_slice(stored);
                Codec::Snappy.decompress(block).or_corrupt()
            }
            name => Err(Error::unsupported(format!(
                "the Avro codec {name} is not supported"
            ))),
        }
    }
}

impl ContainerWriter {
    pub(crate) fn new(schema: &str, header: &[(&str, String)], marker: [u8; 16]) -> Result<Self> {
        // Fields that were copied from another writer's schema could refer to names that this one lacks.
        parse_schema(schema)?;
        let mut file = Encoder::default();
        file.raw(MAGIC);
        let standard = [
            ("avro.schema", schema.to_owned()),
            ("avro.codec", "deflate".to_owned()),
        ];
        file.array(&[&standard, header].concat(), |out, (key, value)| {
            out.bytes(key);
            out.bytes(value);
        });
        file.raw(marker);
        Ok(Self {
            header_bytes: file.out.len(),
            file,
            marker,
            block: Encoder::default(),
            records: 0,
        })
    }

    /// Where the next record is to be written.
    pub(crate) fn record(&mut self) -> Result<&mut Encoder> {
        if self.block.out.len() >= BLOCK_BYTES {
            self.end_block()?;
        }
        self.records += 1;
        Ok(&mut self.block)
    }

    pub(crate) fn has_no_block(&self) -> bool {
        self.file.out.len() == self.header_bytes
    }

    pub(crate) fn len(&self) -> usize {
        self.file.out.len()
    }

    pub(crate) fn finish(mut self) -> Result<Bytes> {
        if self.records > 0 {
            self.end_block()?;
        }
        Ok(self.file.out.into())
    }

    fn end_block(&mut self) -> Result<()> {
        let mut deflater =
            flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(3));
        let stored = deflater
            .write_all(&self.block.out)
            .and_then(|()| deflater.finish())
            .map_err(Error::other)?;
        self.file.long(std::mem::take(&mut self.records));
        self.file.bytes(stored);
        self.file.raw(self.marker);
        self.block.out.clear();
        Ok(())
    }
}

fn parse_schema(text: &str) -> Result<Node> {
    static PARSED: Memo<Node> = Memo::new();
    PARSED.get(text, || {
        Node::parse(&serde_json::from_str(text).or_corrupt()?)
    })
}
