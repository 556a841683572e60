//! Thrift's compact encoding, in which Parquet writes headers and footers.

use crate::{Result, damaged};

/// Parquet's own structures nest less than half as deep.
const MAX_DEPTH: usize = 16;
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const I32: u8 = 5;
const STRUCT: u8 = 12;

/// What a value must be.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Any,
    Flag,
    Byte,
    Number,
    Double,
    Binary,
    List(&'static Shape),
    /// Its fields, from id 1. Later ones may be anything.
    Struct(&'static [Shape]),
}

pub(crate) struct Reader<'a> {
    pub rest: &'a [u8],
}

impl Reader<'_> {
    /// Calls `read` with the id and the wire type of each field of a struct.
    #[inline]
    pub(crate) fn fields(
        &mut self,
        mut read: impl FnMut(&mut Self, usize, u8) -> Result<()>,
    ) -> Result<()> {
        let mut id = 0i64;
        loop {
            let header = self.take(1)?[0];
            id = match (header >> 4, header & 15) {
                (0, 0) => return Ok(()),
                (0, _) => self.number()?,
                (step, _) => id + i64::from(step),
            };
            if !(0..=i16::MAX.into()).contains(&id) {
                return malformed();
            }
            read(self, id as usize, header & 15)?;
        }
    }

    /// Reads a struct's numbers and flags, by id. `other` is given the fields that are neither.
    pub(crate) fn numbers<const N: usize>(
        &mut self,
        mut other: impl FnMut(&mut Self, usize, u8) -> Result<()>,
    ) -> Result<[Option<i64>; N]> {
        let mut numbers = [None; N];
        self.fields(|reader, id, kind| {
            match (numbers.get_mut(id), kind) {
                (Some(slot), TRUE | FALSE) => *slot = Some((kind == TRUE).into()),
                (Some(slot), 4..=6) => *slot = Some(reader.number()?),
                _ => other(reader, id, kind)?,
            }
            Ok(())
        })?;
        Ok(numbers)
    }

    /// Passes over a field's value, and fails unless it has this shape and lies within the data.
    #[inline]
    pub(crate) fn pass(&mut self, kind: u8, shape: Shape) -> Result<()> {
        self.pass_within(kind, shape, MAX_DEPTH)
    }

    /// The length of a list, and the wire type of its items.
    pub(crate) fn list(&mut self) -> Result<(usize, u8)> {
        let header = self.take(1)?[0];
        let length = if header >> 4 == 15 {
            self.varint()?
        } else {
            (header >> 4).into()
        };
        if length > self.rest.len() as u64 {
            malformed()
        } else {
            Ok((length as usize, header & 15))
        }
    }

    #[inline]
    pub(crate) fn number(&mut self) -> Result<i64> {
        self.varint()
            .map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    pub(crate) fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for (index, &byte) in self.rest.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        malformed()
    }

    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&[u8]> {
        self.rest.split_off(..length).map_or_else(malformed, Ok)
    }

    fn pass_within(&mut self, kind: u8, shape: Shape, depth: usize) -> Result<()> {
        match (kind, shape) {
            (TRUE | FALSE, Shape::Any | Shape::Flag) => Ok(()),
            (3, Shape::Any | Shape::Byte) => self.take(1).map(drop),
            (4..=6, Shape::Any | Shape::Number) => self.varint().map(drop),
            (7, Shape::Any | Shape::Double) => self.take(8).map(drop),
            (8, Shape::Any | Shape::Binary) => self
                .varint()
                .and_then(|length| self.take(length as usize).map(drop)),
            (9, Shape::Any | Shape::List(_)) if depth > 0 => match (self.list()?, shape) {
                // In a list, a flag takes a byte. The `parquet` crate forgets that in lists that it does not know.
                ((length, TRUE | FALSE), Shape::List(Shape::Flag)) => self.take(length).map(drop),
                ((1.., TRUE | FALSE), _) => malformed(),
                ((length, kind), _) => {
                    let item = if let Shape::List(item) = shape {
                        *item
                    } else {
                        Shape::Any
                    };
                    (0..length).try_for_each(|_| self.pass_within(kind, item, depth - 1))
                }
            },
            (STRUCT, Shape::Any | Shape::Struct(_)) if depth > 0 => {
                let fields = if let Shape::Struct(fields) = shape {
                    fields
                } else {
                    &[]
                };
                self.fields(|reader, id, kind| {
                    reader.pass_within(kind, Shape::of_field(fields, id), depth - 1)
                })
            }
            _ => malformed(),
        }
    }
}

impl Shape {
    #[inline]
    pub(crate) fn of_field(fields: &[Shape], id: usize) -> Shape {
        fields
            .get(id.wrapping_sub(1))
            .copied()
            .unwrap_or(Shape::Any)
    }
}

/// Writes 32-bit numbers as the fields from id 1, and does not end the struct.
pub(crate) fn write_numbers(numbers: &[i32], out: &mut Vec<u8>) {
    for &number in numbers {
        out.push(1 << 4 | I32);
        crate::hybrid::write_varint(((number << 1) ^ (number >> 31)) as u32 as usize, out);
    }
}

/// Writes a struct of numbers, as the field `step` ids after the last.
pub(crate) fn write_struct(step: u8, numbers: &[i32], out: &mut Vec<u8>) {
    out.push(step << 4 | STRUCT);
    write_numbers(numbers, out);
    out.push(0);
}

#[cold]
fn malformed<T>() -> Result<T> {
    damaged("a header or the footer is malformed, or ends early")
}
