//! The target for deletion vectors.

use crate::data::deletes::vector;

/// Decodes the input both as a deletion vector's whole blob and as the body of one. A body that
/// decodes must encode, and decode again.
pub fn vectors(data: &[u8]) {
    let _ = vector::decode(data);

    // No mutation would get past the checksum, so the input is also given a right one.
    let length = (data.len() as u32).to_be_bytes();
    let checksum = crc32fast::hash(data).to_be_bytes();
    let blob = [&length, data, &checksum].concat();
    let Ok(positions) = vector::decode(&blob) else {
        return;
    };

    let (file, blob_length) = vector::encode_file("f", &positions).unwrap();
    let start = vector::OFFSET as usize;
    let read_back = vector::decode(&file[start..start + blob_length as usize]).unwrap();
    assert_eq!(read_back.len(), positions.len());
    assert_eq!(read_back.min(), positions.min());
    assert_eq!(read_back.max(), positions.max());
}
