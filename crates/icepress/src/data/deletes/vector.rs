//! Deletion vectors, and the Puffin files that hold them.

use roaring::RoaringTreemap;
use serde_json::json;

use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::field_ids::ROW_POSITION_ID;

const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
const PUFFIN_MAGIC: &[u8] = b"PFA1";

/// Where the one vector of a file that [`encode_file`] made starts.
pub(crate) const OFFSET: i64 = PUFFIN_MAGIC.len() as i64;

pub(crate) fn decode(blob: &[u8]) -> Result<RoaringTreemap> {
    let damaged = |what| Error::corrupt(format!("a deletion vector {what}"));
    let (length, rest) = blob
        .split_first_chunk()
        .ok_or_else(|| damaged("is too short"))?;
    let (body, checksum) = rest
        .split_last_chunk()
        .ok_or_else(|| damaged("is too short"))?;
    if u32::from_be_bytes(*length) as usize != body.len()
        || u32::from_be_bytes(*checksum) != crc32fast::hash(body)
    {
        return Err(damaged("does not match its length or its checksum"));
    }
    RoaringTreemap::deserialize_from(
        body.strip_prefix(&VECTOR_MAGIC)
            .ok_or_else(|| damaged("lacks its magic bytes"))?,
    )
    .or_corrupt()
}

/// A Puffin file of one vector, and that vector's length.
pub(crate) fn encode_file(data_path: &str, positions: &RoaringTreemap) -> Result<(Vec<u8>, i64)> {
    let (mut body, mut compact) = (VECTOR_MAGIC.to_vec(), positions.clone());
    compact.optimize();
    compact.serialize_into(&mut body).map_err(Error::other)?;
    let length = u32::try_from(body.len()).map_err(Error::other)?;
    let blob = [
        &length.to_be_bytes(),
        body.as_slice(),
        &crc32fast::hash(&body).to_be_bytes(),
    ]
    .concat();
    let footer = json!({
        "blobs": [{
            "type": "deletion-vector-v1",
            "fields": [ROW_POSITION_ID],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": OFFSET,
            "length": blob.len(),
            "properties": {"referenced-data-file": data_path, "cardinality": positions.len().to_string()},
        }],
        "properties": {"created-by": format!("icepress {}", crate::VERSION)},
    })
    .to_string();
    let (footer_length, no_flags) = ((footer.len() as u32).to_le_bytes(), [0; 4]);
    let file = [
        PUFFIN_MAGIC,
        &blob,
        PUFFIN_MAGIC,
        footer.as_bytes(),
        &footer_length,
        &no_flags,
        PUFFIN_MAGIC,
    ]
    .concat();
    Ok((file, blob.len() as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_reads_back_and_a_flipped_bit_is_noticed() {
        let positions: RoaringTreemap = (0..5000).chain([70_000, 1 << 33]).collect();
        let (file, length) = encode_file("data.parquet", &positions).unwrap();
        let mut blob = file[OFFSET as usize..][..length as usize].to_vec();
        assert_eq!(decode(&blob).unwrap(), positions);
        blob[20] ^= 1;
        assert!(decode(&blob).is_err());
    }
}
