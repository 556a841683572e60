//! Deletion vectors, and the Puffin files that hold them.
//!
//! The blob of a vector is a length, a body and a checksum. The body is the magic bytes and a
//! Roaring bitmap of the deleted positions. See <https://iceberg.apache.org/puffin-spec/>.

use roaring::RoaringTreemap;
use serde_json::json;

use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::spec::field_ids::ROW_POSITION_ID;
use crate::spec::puffin::{self, Blob};

const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// Where the vector starts in a file that [`encode_file`] made.
pub(crate) const OFFSET: i64 = puffin::MAGIC.len() as i64;

/// Reads the deleted positions from the blob of a vector.
pub(crate) fn decode(blob: &[u8]) -> Result<RoaringTreemap> {
    let damaged = |what| Error::corrupt(format!("a deletion vector {what}"));
    let Some((length, rest)) = blob.split_first_chunk() else {
        return Err(damaged("is too short"));
    };
    let Some((body, checksum)) = rest.split_last_chunk() else {
        return Err(damaged("is too short"));
    };

    let length = u32::from_be_bytes(*length) as usize;
    let checksum = u32::from_be_bytes(*checksum);
    if length != body.len() || checksum != crc32fast::hash(body) {
        return Err(damaged("does not match its length or its checksum"));
    }

    let Some(bitmap) = body.strip_prefix(&VECTOR_MAGIC) else {
        return Err(damaged("lacks its magic bytes"));
    };
    RoaringTreemap::deserialize_from(bitmap).or_corrupt()
}

/// Returns a Puffin file that holds one vector, and the length of that vector's blob.
pub(crate) fn encode_file(data_path: &str, positions: &RoaringTreemap) -> Result<(Vec<u8>, i64)> {
    let blob = encode_blob(positions)?;
    let length = blob.len() as i64;
    let metadata = json!({
        "type": "deletion-vector-v1",
        "fields": [ROW_POSITION_ID],
        "snapshot-id": -1,
        "sequence-number": -1,
        "properties": {
            "referenced-data-file": data_path,
            "cardinality": positions.len().to_string(),
        },
    });
    let stored = blob.into();
    let file = puffin::encode(&[Blob { metadata, stored }]);
    Ok((file.content, length))
}

fn encode_blob(positions: &RoaringTreemap) -> Result<Vec<u8>> {
    let mut bitmap = positions.clone();
    bitmap.optimize();
    let mut body = VECTOR_MAGIC.to_vec();
    bitmap.serialize_into(&mut body).map_err(Error::other)?;

    let length = u32::try_from(body.len()).map_err(Error::other)?;
    let checksum = crc32fast::hash(&body);
    Ok([
        &length.to_be_bytes(),
        body.as_slice(),
        &checksum.to_be_bytes(),
    ]
    .concat())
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
