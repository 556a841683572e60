//! Slices and joins encoded variants, without decoding a primitive.
//!
//! See <https://github.com/apache/parquet-format/blob/master/VariantEncoding.md>. Every number in
//! the encoding is little-endian.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::runtime::error::{Error, Result};

// The basic type is in the two lowest bits of a value's first byte.
const BASIC_TYPE_BITS: u8 = 2;
const PRIMITIVE: u8 = 0;
const SHORT_STRING: u8 = 1;
const OBJECT: u8 = 2;
const ARRAY: u8 = 3;

const MAX_SHORT_STRING_BYTES: usize = 63;
const METADATA_VERSION: u8 = 1;

/// The ids of the primitive types.
pub(super) mod type_id {
    pub const NULL: u8 = 0;
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const INT8: u8 = 3;
    pub const INT16: u8 = 4;
    pub const INT32: u8 = 5;
    pub const INT64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const DECIMAL4: u8 = 8;
    pub const DECIMAL8: u8 = 9;
    pub const DECIMAL16: u8 = 10;
    pub const DATE: u8 = 11;
    pub const TIMESTAMP: u8 = 12;
    pub const TIMESTAMP_NTZ: u8 = 13;
    pub const FLOAT: u8 = 14;
    pub const BINARY: u8 = 15;
    pub const STRING: u8 = 16;
    pub const TIME: u8 = 17;
    pub const TIMESTAMP_NANOS: u8 = 18;
    pub const TIMESTAMP_NTZ_NANOS: u8 = 19;
    pub const UUID: u8 = 20;
}

/// A row's metadata, which is a dictionary of the names of its fields.
pub(super) struct Names<'a> {
    offsets: Integers<'a>,
    text: &'a [u8],
    ids: OnceCell<HashMap<&'a [u8], usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Primitive<'a> {
    pub type_id: u8,
    /// The scale of a decimal. No other type has one.
    pub scale: Option<u8>,
    /// The value alone, without a length.
    pub bytes: &'a [u8],
}

/// An object or an array that is still encoded.
#[derive(Clone, Copy)]
pub(super) struct Container<'a> {
    /// All of the container's bytes, and no more.
    pub encoded: &'a [u8],
    /// The id of each field's name. An array has none.
    name_ids: Option<Integers<'a>>,
    /// Where each member starts in `members`, and then the size of that.
    offsets: Integers<'a>,
    members: &'a [u8],
}

pub(super) enum Encoded<'a> {
    Primitive(Primitive<'a>),
    Container(Container<'a>),
}

/// Unsigned integers of one to four bytes each.
#[derive(Clone, Copy)]
struct Integers<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Names<'a> {
    pub(super) fn read(mut metadata: &'a [u8]) -> Result<Self> {
        let header = take(&mut metadata, 1)?[0];
        if header & 0x0f != METADATA_VERSION {
            return Err(Error::unsupported("a variant is of an unknown version"));
        }
        let width = usize::from(header >> 6) + 1;
        let count = number(take(&mut metadata, width)?);
        Ok(Self {
            offsets: Integers::take(&mut metadata, count + 1, width)?,
            text: metadata,
            ids: OnceCell::new(),
        })
    }

    pub(super) fn id_of(&self, name: &str) -> Result<usize> {
        let all = || (0..self.offsets.len()).filter_map(|id| Some((self.bytes_of(id)?, id)));
        let ids = self.ids.get_or_init(|| all().collect());
        let id = ids.get(name.as_bytes()).copied();
        id.ok_or_else(|| Error::corrupt("a variant's metadata lacks the name of a shredded field"))
    }

    fn name_of(&self, id: usize) -> Result<&'a str> {
        let bytes = self.bytes_of(id).ok_or_else(damaged)?;
        str::from_utf8(bytes).map_err(|_| damaged())
    }

    fn bytes_of(&self, id: usize) -> Option<&'a [u8]> {
        self.text
            .get(self.offsets.get(id)?..self.offsets.get(id + 1)?)
    }
}

impl<'a> Encoded<'a> {
    /// Reads the value at the start of `bytes`, and moves them past it.
    pub(super) fn take(bytes: &mut &'a [u8]) -> Result<Self> {
        let start = *bytes;
        let first = take(bytes, 1)?[0];
        let header = first >> BASIC_TYPE_BITS;
        let width_at = |shift: u8| usize::from((header >> shift) & 0b11) + 1;

        let (id_width, is_large) = match first & 0b11 {
            PRIMITIVE => return Primitive::take(bytes, header).map(Self::Primitive),
            SHORT_STRING => {
                let text = take(bytes, header.into())?;
                return Ok(Self::Primitive(Primitive::new(type_id::STRING, text)));
            }
            OBJECT => (Some(width_at(2)), header & 0b1_0000 != 0),
            _ => (None, header & 0b100 != 0),
        };
        let count = number(take(bytes, if is_large { 4 } else { 1 })?);
        let name_ids = id_width
            .map(|width| Integers::take(bytes, count, width))
            .transpose()?;
        let offsets = Integers::take(bytes, count + 1, width_at(0))?;
        let members = take(bytes, offsets.get(count).ok_or_else(damaged)?)?;
        Ok(Self::Container(Container {
            encoded: &start[..start.len() - bytes.len()],
            name_ids,
            offsets,
            members,
        }))
    }
}

impl<'a> Primitive<'a> {
    pub(super) fn new(type_id: u8, bytes: &'a [u8]) -> Self {
        Self {
            type_id,
            scale: None,
            bytes,
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let length = self.bytes.len();
        if self.type_id == type_id::STRING && length <= MAX_SHORT_STRING_BYTES {
            out.push(first_byte(SHORT_STRING, length as u8));
        } else {
            out.push(first_byte(PRIMITIVE, self.type_id));
            out.extend(self.scale);
            if matches!(self.type_id, type_id::STRING | type_id::BINARY) {
                write_number(length, 4, out);
            }
        }
        out.extend_from_slice(self.bytes);
    }

    fn take(bytes: &mut &'a [u8], id: u8) -> Result<Self> {
        use type_id::*;
        let mut scale = None;
        if matches!(id, DECIMAL4 | DECIMAL8 | DECIMAL16) {
            scale = Some(take(bytes, 1)?[0]);
        }
        let length = match id {
            NULL | TRUE | FALSE => 0,
            INT8 => 1,
            INT16 => 2,
            INT32 | FLOAT | DATE | DECIMAL4 => 4,
            INT64 | DOUBLE | DECIMAL8 | TIME => 8,
            TIMESTAMP | TIMESTAMP_NTZ | TIMESTAMP_NANOS | TIMESTAMP_NTZ_NANOS => 8,
            DECIMAL16 | UUID => 16,
            BINARY | STRING => number(take(bytes, 4)?),
            _ => {
                return Err(Error::unsupported(format!(
                    "a variant holds the unknown type {id}"
                )));
            }
        };
        Ok(Self {
            type_id: id,
            scale,
            bytes: take(bytes, length)?,
        })
    }
}

impl<'a> Container<'a> {
    pub(super) fn is_object(&self) -> bool {
        self.name_ids.is_some()
    }

    /// The names of an object's fields, in the order of its members.
    pub(super) fn names(&self, names: &Names<'a>) -> Result<Vec<&'a str>> {
        let ids = self.name_ids.iter().flat_map(Integers::iter);
        ids.map(|id| names.name_of(id)).collect()
    }

    /// The values of an object's fields, or an array's elements.
    pub(super) fn members(&self) -> Result<Vec<Encoded<'a>>> {
        let mut members = Vec::new();
        // Members that overlap could be far larger together than their container.
        let mut bytes_left = self.members.len();
        for offset in self.offsets.iter().take(self.offsets.len() - 1) {
            let start = self.members.get(offset..).ok_or_else(damaged)?;
            let mut rest = start;
            members.push(Encoded::take(&mut rest)?);
            bytes_left = bytes_left
                .checked_sub(start.len() - rest.len())
                .ok_or_else(damaged)?;
        }
        Ok(members)
    }
}

/// Writes an array, or with `name_ids` an object. `offsets` has the start of each of the `members`.
pub(super) fn write_container(
    name_ids: Option<&[usize]>,
    offsets: &[usize],
    members: &[u8],
    out: &mut Vec<u8>,
) -> Result<()> {
    let is_large = offsets.len() > usize::from(u8::MAX);
    let offset_width = width_for(members.len())?;
    let id_width = width_for(
        name_ids
            .unwrap_or_default()
            .iter()
            .copied()
            .max()
            .unwrap_or(0),
    )?;

    out.push(match name_ids {
        Some(_) => first_byte(
            OBJECT,
            u8::from(is_large) << 4 | (id_width - 1) << 2 | (offset_width - 1),
        ),
        None => first_byte(ARRAY, u8::from(is_large) << 2 | (offset_width - 1)),
    });
    write_number(offsets.len(), if is_large { 4 } else { 1 }, out);
    for &id in name_ids.unwrap_or_default() {
        write_number(id, id_width, out);
    }
    for &offset in offsets.iter().chain([&members.len()]) {
        write_number(offset, offset_width, out);
    }
    out.extend_from_slice(members);
    Ok(())
}

impl<'a> Integers<'a> {
    fn take(bytes: &mut &'a [u8], count: usize, width: usize) -> Result<Self> {
        let bytes = take(bytes, count.saturating_mul(width))?;
        Ok(Self { bytes, width })
    }

    fn len(&self) -> usize {
        self.bytes.len() / self.width
    }

    fn get(&self, index: usize) -> Option<usize> {
        self.bytes.chunks_exact(self.width).nth(index).map(number)
    }

    fn iter(&self) -> impl Iterator<Item = usize> + use<'a> {
        self.bytes.chunks_exact(self.width).map(number)
    }
}

fn take<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    bytes.split_off(..length).ok_or_else(damaged)
}

fn number(bytes: &[u8]) -> usize {
    let most_significant_first = bytes.iter().rev();
    most_significant_first.fold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn write_number(number: usize, width: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(&number.to_le_bytes()[..width.into()]);
}

/// The fewest bytes that hold a number.
fn width_for(number: usize) -> Result<u8> {
    let width = (1..=4).find(|width| number as u64 >> (8 * width) == 0);
    width.ok_or_else(|| Error::unsupported("a variant is too large to be encoded"))
}

fn first_byte(basic_type: u8, header: u8) -> u8 {
    header << BASIC_TYPE_BITS | basic_type
}

fn damaged() -> Error {
    Error::corrupt("a variant's bytes are damaged")
}
