//! Turns the delta encodings and split byte streams into plain values.

use crate::limits::{MAX_PAGE_BYTES, check};
use crate::thrift::Reader;
use crate::values::Width;
use crate::{Result, damaged};

/// `DELTA_BINARY_PACKED`, for numbers of `size` bytes.
pub(crate) fn numbers(body: &[u8], count: usize, size: usize) -> Result<Vec<u8>> {
    let numbers = unpack(&mut Reader { rest: body }, count)?.into_iter();
    Ok(match size {
        4 => numbers
            .flat_map(|number| (number as i32).to_le_bytes())
            .collect(),
        _ => numbers.flat_map(i64::to_le_bytes).collect(),
    })
}

/// `DELTA_LENGTH_BYTE_ARRAY`, or `DELTA_BYTE_ARRAY` if values share prefixes with the one before.
pub(crate) fn strings(
    body: &[u8],
    count: usize,
    shares_prefixes: bool,
    width: Width,
) -> Result<Vec<u8>> {
    let mut reader = Reader { rest: body };
    let prefixes = if shares_prefixes {
        unpack(&mut reader, count)?
    } else {
        vec![0; count]
    };
    let suffixes = unpack(&mut reader, count)?;
    let lengths = || {
        prefixes
            .iter()
            .zip(&suffixes)
            .map(|(&shared, &own)| (shared as u32 as usize, own as u32 as usize))
    };
    let size = check(
        "a page's size",
        lengths().map(|(shared, own)| 4 + shared + own).sum(),
        MAX_PAGE_BYTES,
    )?;
    let (mut plain, mut last) = (Vec::with_capacity(size), 0..0);
    for (shared, own) in lengths() {
        match width {
            _ if shared > last.len() => {
                return damaged("a value shares more than the one before it has");
            }
            Width::Variable => plain.extend_from_slice(&((shared + own) as u32).to_le_bytes()),
            Width::Fixed(size) if size != shared + own => {
                return damaged("a value does not have its column's length");
            }
            Width::Fixed(_) => {}
        }
        let start = plain.len();
        plain.extend_from_within(last.start..last.start + shared);
        plain.extend_from_slice(reader.take(own)?);
        last = start..plain.len();
    }
    Ok(plain)
}

/// `BYTE_STREAM_SPLIT`: the first byte of every value, then the second, and so on.
pub(crate) fn join_streams(body: &[u8], count: usize, size: usize) -> Result<Vec<u8>> {
    if body.len() != count * size {
        return damaged("a page does not hold the values that its header says");
    }
    let mut plain = vec![0; body.len()];
    for (at, stream) in body.chunks_exact(count).enumerate() {
        plain
            .chunks_exact_mut(size)
            .zip(stream)
            .for_each(|(value, &byte)| value[at] = byte);
    }
    Ok(plain)
}

/// Sums wrap, so the low half of each is also right for a column of 32 bits.
fn unpack(reader: &mut Reader<'_>, count: usize) -> Result<Vec<i64>> {
    let (block, miniblocks, stored, mut last) = (
        reader.varint()?,
        reader.varint()?,
        reader.varint()?,
        reader.number()?,
    );
    let length = block.checked_div(miniblocks).unwrap_or(0) as usize;
    if length == 0
        || !length.is_multiple_of(8)
        || block % miniblocks != 0
        || block >> 31 > 0
        || stored != count as u64
    {
        return damaged("a page of deltas has an impossible header");
    }
    let mut numbers = vec![last];
    while numbers.len() < count {
        let least = reader.number()?;
        let mut widths = Reader { rest: reader.rest };
        reader.take(miniblocks as usize)?;
        for &width in widths.take(miniblocks as usize)? {
            let (wanted, width) = (length.min(count - numbers.len()), usize::from(width));
            // A miniblock that no value needs has no body, and any width.
            if wanted == 0 {
                break;
            }
            let bits = reader.rest;
            if width > 64 || bits.len() < (wanted * width).div_ceil(8) {
                return damaged("a page ends inside a block of deltas");
            }
            let mask = ((1u128 << width) - 1) as u64;
            numbers.extend((0..wanted).map(|at| {
                let rest = &bits[at * width / 8..];
                let window = rest.first_chunk().copied().unwrap_or_else(|| {
                    let mut padded = [0; 16];
                    padded[..rest.len()].copy_from_slice(rest);
                    padded
                });
                let delta = (u128::from_le_bytes(window) >> (at * width % 8)) as u64 & mask;
                last = last.wrapping_add(least).wrapping_add(delta as i64);
                last
            }));
            reader.take(bits.len().min(length * width / 8))?;
        }
    }
    Ok(numbers)
}
