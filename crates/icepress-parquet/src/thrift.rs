//! Reads and writes Thrift's compact encoding, in which Parquet stores headers and footers.
//!
//! The reader allocates nothing, so it can check bytes that are not yet trusted.

use parquet::errors::Result;

use crate::error::damaged;
use crate::hybrid::write_varint;

/// The wire types, which say how a field or the items of a list are encoded.
pub(crate) mod wire {
    /// A boolean field has no value: its wire type is `TRUE` or `FALSE`.
    pub(crate) const TRUE: u8 = 1;
    pub(crate) const FALSE: u8 = 2;
    pub(crate) const BYTE: u8 = 3;
    pub(crate) const I16: u8 = 4;
    pub(crate) const I32: u8 = 5;
    pub(crate) const I64: u8 = 6;
    pub(crate) const DOUBLE: u8 = 7;
    pub(crate) const BINARY: u8 = 8;
    pub(crate) const LIST: u8 = 9;
    pub(crate) const STRUCT: u8 = 12;
}

/// The byte that ends a struct.
pub(crate) const STOP: u8 = 0;
/// Parquet's own structures nest less than half as deep as this.
const MAX_DEPTH: usize = 16;
const MAX_FIELD_ID: i64 = i16::MAX as i64;
const MAX_VARINT_BYTES: usize = 10;
/// The header of a field or a list has a wire type in its low four bits.
const WIRE_TYPE_MASK: u8 = 0x0f;
/// In the high four bits of a list's header, this means that the length follows as a varint.
const LONG_LIST: u8 = 15;

/// What a value must be.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Any,
    Bool,
    Byte,
    /// An integer of 16, 32 or 64 bits.
    Number,
    Double,
    Binary,
    /// A list whose items have this shape.
    List(&'static Shape),
    /// A struct whose fields have these shapes, from id 1. Later fields may be anything.
    Struct(&'static [Shape]),
}

impl Shape {
    /// The shape of the field `id` in a struct of `fields`.
    #[inline]
    pub(crate) fn of_field(fields: &[Shape], id: usize) -> Shape {
        let position = id.wrapping_sub(1);
        fields.get(position).copied().unwrap_or(Shape::Any)
    }
}

/// What precedes the items of a list.
pub(crate) struct ListHeader {
    pub length: usize,
    item_type: u8,
}

/// A position in Thrift-encoded bytes.
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes not yet read.
    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// A second reader at this position, for reading ahead without moving on.
    #[inline]
    pub(crate) fn lookahead(&self) -> Self {
        Self::new(self.rest)
    }

    /// Calls `read_field` with the id and the wire type of each field of a struct. The call must
    /// read or skip the field's value.
    #[inline]
    pub(crate) fn read_struct(
        &mut self,
        mut read_field: impl FnMut(&mut Self, usize, u8) -> Result<()>,
    ) -> Result<()> {
        let mut id = 0i64;
        loop {
            let header = self.take(1)?[0];
            if header == STOP {
                return Ok(());
            }

            let id_step = header >> 4;
            if id_step == 0 {
                id = self.number()?;
            } else {
                id += i64::from(id_step);
            }
            if !(0..=MAX_FIELD_ID).contains(&id) {
                return malformed();
            }
            read_field(self, id as usize, header & WIRE_TYPE_MASK)?;
        }
    }

    /// Reads a struct's numbers and booleans into an array, by id, and skips its other fields. Ids
    /// start at 1, so the first place is of no use.
    pub(crate) fn read_numbers<const N: usize>(&mut self) -> Result<[Option<i64>; N]> {
        self.read_numbers_with(|reader, _, wire_type| reader.skip(wire_type, Shape::Any))
    }

    /// Reads a struct's numbers and booleans into an array, by id. `read_other` is given each field
    /// that is neither, or whose id is beyond the array.
    pub(crate) fn read_numbers_with<const N: usize>(
        &mut self,
        mut read_other: impl FnMut(&mut Self, usize, u8) -> Result<()>,
    ) -> Result<[Option<i64>; N]> {
        let mut numbers = [None; N];
        self.read_struct(|reader, id, wire_type| {
            let Some(slot) = numbers.get_mut(id) else {
                return read_other(reader, id, wire_type);
            };
            match wire_type {
                wire::TRUE => *slot = Some(1),
                wire::FALSE => *slot = Some(0),
                wire::I16 | wire::I32 | wire::I64 => *slot = Some(reader.number()?),
                _ => read_other(reader, id, wire_type)?,
            }
            Ok(())
        })?;
        Ok(numbers)
    }

    /// Reads the header of a list, and fails if it claims more items than there are bytes left.
    pub(crate) fn list_header(&mut self) -> Result<ListHeader> {
        let header = self.take(1)?[0];
        let length = match header >> 4 {
            LONG_LIST => self.varint()?,
            length => u64::from(length),
        };
        if length > self.rest.len() as u64 {
            return malformed();
        }
        Ok(ListHeader {
            length: length as usize,
            item_type: header & WIRE_TYPE_MASK,
        })
    }

    /// Reads a signed integer, which is stored as a zigzag varint.
    #[inline]
    pub(crate) fn number(&mut self) -> Result<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    pub(crate) fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for (index, &byte) in self.rest.iter().take(MAX_VARINT_BYTES).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        malformed()
    }

    /// Reads the next `length` bytes.
    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        match self.rest.split_off(..length) {
            Some(bytes) => Ok(bytes),
            None => malformed(),
        }
    }

    /// Skips a field's value, and fails unless it has this shape and lies within the data.
    #[inline]
    pub(crate) fn skip(&mut self, wire_type: u8, shape: Shape) -> Result<()> {
        self.skip_value(wire_type, shape, MAX_DEPTH)
    }

    fn skip_value(&mut self, wire_type: u8, shape: Shape, depth_left: usize) -> Result<()> {
        match (wire_type, shape) {
            (wire::TRUE | wire::FALSE, Shape::Any | Shape::Bool) => {}
            (wire::BYTE, Shape::Any | Shape::Byte) => {
                self.take(1)?;
            }
            (wire::I16 | wire::I32 | wire::I64, Shape::Any | Shape::Number) => {
                self.varint()?;
            }
            (wire::DOUBLE, Shape::Any | Shape::Double) => {
                self.take(size_of::<f64>())?;
            }
            (wire::BINARY, Shape::Any | Shape::Binary) => {
                let length = self.varint()?;
                self.take(length as usize)?;
            }
            (wire::LIST, Shape::Any) => self.skip_list(Shape::Any, depth_left)?,
            (wire::LIST, Shape::List(item)) => self.skip_list(*item, depth_left)?,
            (wire::STRUCT, Shape::Any) => self.skip_struct(&[], depth_left)?,
            (wire::STRUCT, Shape::Struct(fields)) => self.skip_struct(fields, depth_left)?,
            _ => return malformed(),
        }
        Ok(())
    }

    #[inline]
    fn skip_list(&mut self, item: Shape, depth_left: usize) -> Result<()> {
        if depth_left == 0 {
            return malformed();
        }
        let ListHeader { length, item_type } = self.list_header()?;

        // In a list, a boolean takes a byte. The `parquet` crate forgets that in lists that it does
        // not know, so booleans are accepted only where the shape expects them.
        if matches!(item_type, wire::TRUE | wire::FALSE) {
            if length > 0 && !matches!(item, Shape::Bool) {
                return malformed();
            }
            self.take(length)?;
            return Ok(());
        }

        for _ in 0..length {
            self.skip_value(item_type, item, depth_left - 1)?;
        }
        Ok(())
    }

    #[inline]
    fn skip_struct(&mut self, fields: &[Shape], depth_left: usize) -> Result<()> {
        if depth_left == 0 {
            return malformed();
        }
        self.read_struct(|reader, id, wire_type| {
            reader.skip_value(wire_type, Shape::of_field(fields, id), depth_left - 1)
        })
    }
}

/// Writes 32-bit numbers as the fields from id 1, and does not end the struct.
pub(crate) fn write_numbers(numbers: &[i32], out: &mut Vec<u8>) {
    for &number in numbers {
        let zigzag = ((number << 1) ^ (number >> 31)) as u32;
        out.push(field_header(1, wire::I32));
        write_varint(zigzag as usize, out);
    }
}

/// Writes a struct of numbers, as the field whose id is `id_step` after the last one written.
pub(crate) fn write_struct(id_step: u8, numbers: &[i32], out: &mut Vec<u8>) {
    out.push(field_header(id_step, wire::STRUCT));
    write_numbers(numbers, out);
    out.push(STOP);
}

fn field_header(id_step: u8, wire_type: u8) -> u8 {
    (id_step << 4) | wire_type
}

#[cold]
fn malformed<T>() -> Result<T> {
    damaged("a header or the footer is malformed, or ends early")
}
