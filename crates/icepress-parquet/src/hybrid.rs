//! Parquet's hybrid of run lengths and bit packing, which encodes levels and dictionary indices.
//!
//! The data is a sequence of runs, each after a varint header. If the header's lowest bit is set,
//! the rest of it counts groups of eight bit-packed values. If not, the rest counts the repeats of
//! the one value that follows.

use bytes::{Buf, Bytes};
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

/// Reads values from their runs, as many at a time as are wanted.
#[derive(Clone)]
pub(crate) struct Decoder<T> {
    data: Bytes,
    width: usize,
    /// What is left of the current run, if it is a repeated one.
    repeats_left: usize,
    repeated_value: T,
    /// What is left of the current run, if it is a packed one.
    groups_left: usize,
    /// The values of the last group that were unpacked, and not yet wanted.
    spare: Vec<T>,
}

impl<T: Word> Decoder<T> {
    /// Starts to read `data`, whose values are `width` bits wide.
    pub(crate) fn new(data: Bytes, width: usize) -> Result<Self> {
        if width > T::BITS {
            return damaged("a page's bit width is too large");
        }
        Ok(Self {
            data,
            width,
            repeats_left: 0,
            repeated_value: T::default(),
            groups_left: 0,
            spare: Vec::new(),
        })
    }

    /// Replaces `out` with the next `count` values.
    pub(crate) fn read(&mut self, count: usize, out: &mut Vec<T>) -> Result<()> {
        out.clear();
        out.extend(self.spare.drain(..count.min(self.spare.len())));

        while out.len() < count {
            if self.repeats_left == 0 && self.groups_left == 0 {
                self.start_run()?;
            }
            let wanted = count - out.len();
            if self.groups_left > 0 {
                self.read_packed(wanted, out)?;
            } else {
                let repeats = wanted.min(self.repeats_left);
                out.resize(out.len() + repeats, self.repeated_value);
                self.repeats_left -= repeats;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn start_run(&mut self) -> Result<()> {
        let mut rest = self.data.as_ref();
        let header = read_run_header(&mut rest)? as usize;
        if header & PACKED_RUN != 0 {
            self.groups_left = header >> 1;
        } else {
            self.repeats_left = header >> 1;
            self.repeated_value = T::narrow(read_repeated_value(&mut rest, self.width)?);
        }
        self.data.advance(self.data.len() - rest.len());
        Ok(())
    }

    /// Appends at most `wanted` values of the current packed run to `out`.
    #[inline(always)]
    fn read_packed(&mut self, wanted: usize, out: &mut Vec<T>) -> Result<()> {
        let values = wanted.min(self.groups_left.saturating_mul(GROUP));
        // Some writers leave out the padding of the last group.
        if self.data.len() < (values * self.width).div_ceil(8) {
            return damaged("a page ends inside a packed run");
        }

        let groups = values.div_ceil(GROUP);
        let start = out.len();
        out.resize(start + groups * GROUP, T::default());
        let unpack = for_width!(unpack, self.width);
        unpack(&self.data, &mut out[start..]);

        if values < groups * GROUP {
            self.spare.extend(out.drain(start + values..));
            if let Some(stored_values) = (self.data.len() * 8).checked_div(self.width) {
                self.spare.truncate(stored_values - values);
            }
        }
        self.groups_left -= groups;
        self.data.advance(self.data.len().min(groups * self.width));
        Ok(())
    }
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
            let bytes = Bytes::from(bytes);
            let mut piece = Vec::<u32>::new();
            for piece_length in [1, 13, 64, values.len()] {
                let mut decoder = Decoder::new(bytes.clone(), width).unwrap();
                for expected in values.chunks(piece_length) {
                    decoder.read(expected.len(), &mut piece).unwrap();
                    assert_eq!(piece, expected, "width {width}");
                }
            }

            let first_half = bytes.slice(..bytes.len() / 2);
            let mut decoder = Decoder::new(first_half, width).unwrap();
            assert!(decoder.read(values.len(), &mut piece).is_err());
        }
    }

    #[test]
    fn padding_that_was_left_out_is_not_read_as_values() {
        let one_of_eight_bytes = Bytes::from_static(&[0b11, 7]);
        let mut decoder = Decoder::<u8>::new(one_of_eight_bytes, 8).unwrap();
        let mut values = Vec::new();

        decoder.read(1, &mut values).unwrap();
        assert_eq!(values, [7]);
        assert!(decoder.read(1, &mut values).is_err());
    }
}
