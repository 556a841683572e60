//! Parquet's hybrid of run lengths and bit packing, which encodes levels and dictionary indices.

use crate::{Result, damaged};

/// Values are packed eight at a time, so that a group fills whole bytes.
const GROUP: usize = 8;
/// The longest packed run whose header is one byte. Parquet's Java writer stops there too.
const MAX_GROUPS: usize = 63;
/// The widest group, and room to load eight bytes at its last value.
const WINDOW: usize = 40;

/// A level (`u8`) or an index (`u32`).
pub(crate) trait Word: Copy + Default + PartialEq + Into<u32> {
    const BITS: usize;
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
pub(crate) fn width_of(max: u32) -> usize {
    (u32::BITS - max.leading_zeros()) as usize
}

/// Picks the copy of a kernel that was compiled, and so unrolled, for one width.
macro_rules! at_width {
    ($kernel:ident, $width:expr) => {
        at_width!($kernel, $width, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)
    };
    ($kernel:ident, $width:expr, $($each:literal)*) => {
        match $width {
            $($each => $kernel::<T, $each>,)*
            _ => $kernel::<T, 32>,
        }
    };
}

/// Replaces `out` with the first `count` values of `data`.
pub(crate) fn decode<T: Word>(
    mut data: &[u8],
    width: usize,
    count: usize,
    out: &mut Vec<T>,
) -> Result<()> {
    if width > T::BITS {
        return damaged("a page's bit width is too large");
    }
    let unpack = at_width!(unpack, width);
    out.clear();
    while out.len() < count {
        let header = read_varint(&mut data)?;
        let length = (header >> 1) as usize;
        let wanted = count - out.len();
        if header & 1 == 1 {
            let values = wanted.min(length.saturating_mul(GROUP));
            // Some writers leave out the padding of the last group.
            if data.len() < (values * width).div_ceil(8) {
                return damaged("a page ends inside a packed run");
            }
            let start = out.len();
            out.resize(start + values.next_multiple_of(GROUP), T::default());
            unpack(data, &mut out[start..]);
            out.truncate(start + values);
            data = &data[data.len().min(length.saturating_mul(width))..];
        } else {
            let Some((bytes, rest)) = data.split_at_checked(width.div_ceil(8)) else {
                return damaged("a page ends inside a repeated run");
            };
            let value = bytes
                .iter()
                .rev()
                .fold(0, |sum, &byte| sum << 8 | u32::from(byte));
            if width_of(value) > width {
                return damaged("a repeated value is wider than its page allows");
            }
            out.resize(out.len() + length.min(wanted), T::narrow(value));
            data = rest;
        }
    }
    Ok(())
}

/// Appends `values`, none wider than `width` bits, to `out`.
pub(crate) fn encode<T: Word>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let pack = at_width!(pack, width);
    let write_packed = |pending: &[T], out: &mut Vec<u8>| {
        for run in pending.chunks(MAX_GROUPS * GROUP) {
            write_varint(run.len().div_ceil(GROUP) << 1 | 1, out);
            pack(run, out);
        }
    };
    // A shorter run costs more in headers than it saves.
    let shortest_run = GROUP.max(32 / width.max(1));
    let (mut start, mut at) = (0, 0);
    while let Some(group) = values[at..].first_chunk::<GROUP>() {
        let run = if *group == [group[0]; GROUP] {
            run_length(&values[at..])
        } else {
            0
        };
        if run < shortest_run {
            at += GROUP;
            continue;
        }
        write_packed(&values[start..at], out);
        write_varint(run << 1, out);
        out.extend_from_slice(&group[0].into().to_le_bytes()[..width.div_ceil(8)]);
        at += run;
        start = at;
    }
    write_packed(&values[start..], out);
}

/// Appends `values` at `WIDTH` bits each, padded with zeros to a whole group.
pub(crate) fn pack<T: Word, const WIDTH: usize>(values: &[T], out: &mut Vec<u8>) {
    let mut pack_group = |group: &[T; GROUP]| {
        let mut words = [0u64; 5];
        for (index, &value) in group.iter().enumerate() {
            let (word, shift) = (index * WIDTH / 64, index * WIDTH % 64);
            let bits = u128::from(value.into()) << shift;
            words[word] |= bits as u64;
            words[word + 1] |= (bits >> 64) as u64;
        }
        out.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
    };
    let (groups, rest) = values.as_chunks::<GROUP>();
    groups.iter().for_each(&mut pack_group);
    if !rest.is_empty() {
        let mut last = [T::default(); GROUP];
        last[..rest.len()].copy_from_slice(rest);
        pack_group(&last);
    }
}

/// Fills the whole groups of `out` from `data`, reading zeros beyond its end.
pub(crate) fn unpack<T: Word, const WIDTH: usize>(data: &[u8], out: &mut [T]) {
    let mask = (1u64 << WIDTH) - 1;
    for (number, group) in out.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
        let rest = data.get(number * WIDTH..).unwrap_or_default();
        let mut padded;
        let window = match rest.first_chunk::<WINDOW>() {
            Some(window) => window,
            None => {
                padded = [0; WINDOW];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        for (index, value) in group.iter_mut().enumerate() {
            let (byte, shift) = (index * WIDTH / 8, index * WIDTH % 8);
            let mut word = [0; 8];
            word.copy_from_slice(&window[byte..byte + 8]);
            *value = T::narrow((u64::from_le_bytes(word) >> shift & mask) as u32);
        }
    }
}

fn run_length<T: Word>(values: &[T]) -> usize {
    let group = [values[0]; GROUP];
    let whole = values
        .as_chunks::<GROUP>()
        .0
        .iter()
        .take_while(|&next| *next == group)
        .count()
        * GROUP;
    whole
        + values[whole..]
            .iter()
            .take_while(|&&next| next == group[0])
            .count()
}

fn read_varint(data: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for (index, &byte) in data.iter().take(5).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *data = &data[index + 1..];
            return Ok(value);
        }
    }
    damaged("a page holds fewer values than its header says")
}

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
            let (mut bytes, mut back) = (Vec::new(), Vec::<u32>::new());
            encode(&values, width, &mut bytes);
            decode(&bytes, width, values.len(), &mut back).unwrap();
            assert_eq!(back, values, "width {width}");
            assert!(decode(&bytes[..bytes.len() / 2], width, values.len(), &mut back).is_err());
        }
    }
}
