//! Parquet's hybrid of run lengths and bit packing, which encodes levels and dictionary indices.
//!
//! The data is a sequence of runs, each after a varint header. If the header's lowest bit is set,
//! the rest of it counts groups of eight bit-packed values. If not, the rest counts the repeats of
//! the one value that follows.

use parquet::errors::Result;

use crate::error::damaged;

/// Values are packed eight at a time, so that a group fills whole bytes.
const GROUP: usize = 8;
/// The longest packed run whose header is one byte. Parquet's Java writer stops there too.
const MAX_GROUPS: usize = 63;
/// The bytes of the widest group, and room to load eight bytes at its last value.
const WINDOW_BYTES: usize = 40;
/// The bit of a run's header that marks it as packed.
const PACKED_RUN: usize = 1;
/// A repeated run of fewer bits than this costs more in headers than it saves.
const MIN_REPEATED_BITS: usize = 32;
const MAX_RUN_HEADER_BYTES: usize = 5;

/// A level (`u8`) or an index (`u32`).
pub(crate) trait Word: Copy + Default + PartialEq + Into<u32> {
    const BITS: usize;

    /// Converts a value that is known to fit.
    fn narrow(value: u32) -> Self;
}

impl Word for u8 {
    const BITS: usize = 8;

    fn narrow(value: u32) -> Self {
        value as u8
    }
}

impl Word for u32 {
    const BITS: usize = 32;

    fn narrow(value: u32) -> Self {
        value
    }
}

/// The bits needed for values up to `max`.
pub(crate) fn bit_width(max: u32) -> usize {
    (u32::BITS - max.leading_zeros()) as usize
}

/// Picks the copy of `pack` or `unpack` that was compiled, and so unrolled, for one bit width.
macro_rules! for_width {
    ($function:ident, $width:expr) => {
        for_width!(
            $function, $width,
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
        )
    };
    ($function:ident, $width:expr, $($each:literal)*) => {
        match $width {
            $($each => $function::<T, $each>,)*
            _ => $function::<T, 32>,
        }
    };
}

/// Replaces `out` with the first `count` values of `data`, which are `width` bits wide.
pub(crate) fn decode<T: Word>(
    mut data: &[u8],
    width: usize,
    count: usize,
    out: &mut Vec<T>,
) -> Result<()> {
    if width > T::BITS {
        return damaged("a page's bit width is too large");
    }
    let unpack = for_width!(unpack, width);

    out.clear();
    while out.len() < count {
        let header = read_run_header(&mut data)?;
        let is_packed = header as usize & PACKED_RUN != 0;
        let wanted = count - out.len();

        if is_packed {
            let groups = (header >> 1) as usize;
            let values = wanted.min(groups.saturating_mul(GROUP));
            // Some writers leave out the padding of the last group.
            if data.len() < (values * width).div_ceil(8) {
                return damaged("a page ends inside a packed run");
            }

            let start = out.len();
            out.resize(start + values.next_multiple_of(GROUP), T::default());
            unpack(data, &mut out[start..]);
            out.truncate(start + values);

            let run_bytes = groups.saturating_mul(width);
            data = &data[data.len().min(run_bytes)..];
        } else {
            let repeats = (header >> 1) as usize;
            let value = read_repeated_value(&mut data, width)?;
            out.resize(out.len() + repeats.min(wanted), T::narrow(value));
        }
    }
    Ok(())
}

/// Appends `values`, none wider than `width` bits, to `out`.
pub(crate) fn encode<T: Word>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let pack = for_width!(pack, width);
    let write_packed = |pending: &[T], out: &mut Vec<u8>| {
        for run in pending.chunks(MAX_GROUPS * GROUP) {
            let groups = run.len().div_ceil(GROUP);
            write_varint((groups << 1) | PACKED_RUN, out);
            pack(run, out);
        }
    };
    let min_repeats = GROUP.max(MIN_REPEATED_BITS / width.max(1));

    // The values from `pending_start` to `position` are whole groups that wait to be packed.
    let mut pending_start = 0;
    let mut position = 0;
    while let Some(group) = values[position..].first_chunk::<GROUP>() {
        let repeats = if *group == [group[0]; GROUP] {
            count_repeats(&values[position..])
        } else {
            0
        };
        if repeats < min_repeats {
            position += GROUP;
            continue;
        }

        write_packed(&values[pending_start..position], out);
        let value: u32 = group[0].into();
        write_varint(repeats << 1, out);
        out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
        position += repeats;
        pending_start = position;
    }
    write_packed(&values[pending_start..], out);
}

/// Appends `values` at `WIDTH` bits each, padded with zeros to a whole group.
pub(crate) fn pack<T: Word, const WIDTH: usize>(values: &[T], out: &mut Vec<u8>) {
    let mut pack_group = |group: &[T; GROUP]| {
        // The widest group fills four words. With a fifth, every value can spill into the next word
        // without a branch.
        let mut words = [0u64; 5];
        for (index, &value) in group.iter().enumerate() {
            let word = index * WIDTH / 64;
            let shift = index * WIDTH % 64;
            let bits = u128::from(value.into()) << shift;
            words[word] |= bits as u64;
            words[word + 1] |= (bits >> 64) as u64;
        }
        out.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
    };

    let (groups, rest) = values.as_chunks::<GROUP>();
    for group in groups {
        pack_group(group);
    }
    if !rest.is_empty() {
        let mut last = [T::default(); GROUP];
        last[..rest.len()].copy_from_slice(rest);
        pack_group(&last);
    }
}

/// Fills the whole groups of `out` from `data`, reading zeros beyond its end.
pub(crate) fn unpack<T: Word, const WIDTH: usize>(data: &[u8], out: &mut [T]) {
    let mask = (1u64 << WIDTH) - 1;
    let (groups, _) = out.as_chunks_mut::<GROUP>();

    for (number, group) in groups.iter_mut().enumerate() {
        // A window of fixed size spares the inner loop its bounds checks.
        let rest = data.get(number * WIDTH..).unwrap_or_default();
        let mut padded;
        let window = match rest.first_chunk::<WINDOW_BYTES>() {
            Some(window) => window,
            None => {
                padded = [0; WINDOW_BYTES];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };

        for (index, value) in group.iter_mut().enumerate() {
            let byte = index * WIDTH / 8;
            let shift = index * WIDTH % 8;
            let mut word = [0; 8];
            word.copy_from_slice(&window[byte..byte + 8]);
            *value = T::narrow(((u64::from_le_bytes(word) >> shift) & mask) as u32);
        }
    }
}

/// Counts how many values in a row equal the first. Whole groups are compared at once, for speed.
fn count_repeats<T: Word>(values: &[T]) -> usize {
    let first = values[0];
    let equal_group = [first; GROUP];

    let (groups, _) = values.as_chunks::<GROUP>();
    let equal_groups = groups.iter().take_while(|&group| *group == equal_group);
    let in_groups = equal_groups.count() * GROUP;

    let equal_rest = values[in_groups..]
        .iter()
        .take_while(|&&value| value == first);
    in_groups + equal_rest.count()
}

/// Reads the value of a repeated run. The value is little-endian, in `width` bits rounded up to
/// whole bytes.
#[inline(always)]
fn read_repeated_value(data: &mut &[u8], width: usize) -> Result<u32> {
    let Some(bytes) = data.split_off(..width.div_ceil(8)) else {
        return damaged("a page ends inside a repeated run");
    };
    let mut value = 0;
    for &byte in bytes.iter().rev() {
        value = (value << 8) | u32::from(byte);
    }
    if bit_width(value) > width {
        return damaged("a repeated value is wider than its page allows");
    }
    Ok(value)
}

fn read_run_header(data: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for (index, &byte) in data.iter().take(MAX_RUN_HEADER_BYTES).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *data = &data[index + 1..];
            return Ok(value);
        }
    }
    damaged("a page holds fewer values than its header says")
}

/// Appends `value` seven bits at a time, lowest first. The top bit of a byte says that more follow.
pub(crate) fn write_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_the_example_of_the_parquet_format() {
        let mut out = Vec::new();
        encode(&[0u32, 1, 2, 3, 4, 5, 6, 7], 3, &mut out);
        assert_eq!(out, [0b11, 0b1000_1000, 0b1100_0110, 0b1111_1010]);
    }

    #[test]
    fn every_width_round_trips_runs_and_noise() {
        for width in 1..=32 {
            let mask = ((1u64 << width) - 1) as u32;
            let noise = |count: u32| {
                (0..count).map(move |n| n.wrapping_mul(0x9e37_79b9).rotate_left(n) & mask)
            };
            let values: Vec<u32> = noise(1003)
                .chain([mask; 77])
                .chain(noise(5))
                .chain([0; 300])
                .chain(noise(3))
                .collect();

            let mut bytes = Vec::new();
            encode(&values, width, &mut bytes);
            let mut decoded = Vec::<u32>::new();
            decode(&bytes, width, values.len(), &mut decoded).unwrap();
            assert_eq!(decoded, values, "width {width}");

            let first_half = &bytes[..bytes.len() / 2];
            assert!(decode(first_half, width, values.len(), &mut decoded).is_err());
        }
    }
}
