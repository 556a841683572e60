//! Reads Avro's binary encoding.

use super::schema::Node;
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::limits::{MAX_AVRO_ITEMS, check};

/// The most bytes that a long takes, at seven bits in each.
const MAX_VARINT_BYTES: usize = 10;

/// Reads values off the front of a buffer.
///
/// A method that takes a [`Node`] reads a value that was written as that type, and gives `None`
/// for a null.
pub(crate) struct Decoder<'a> {
    /// The bytes that have not been read yet.
    pub rest: &'a [u8],
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(data: &'a [u8]) -> Self {
        Self { rest: data }
    }

    /// Reads which branch of a union the data takes. Any other type is its own branch.
    #[inline]
    pub(crate) fn branch<'n>(&mut self, node: &'n Node) -> Result<&'n Node> {
        let Node::Union(branches) = node else {
            return Ok(node);
        };
        let index = usize::try_from(self.raw_integer()?).ok();
        let branch = index.and_then(|index| branches.get(index));
        branch.ok_or_else(|| Error::corrupt("an Avro union has no such branch"))
    }

    /// Reads an int, a long or an enum. A boolean is read as 0 or 1.
    #[inline]
    pub(crate) fn long(&mut self, node: &Node) -> Result<Option<i64>> {
        match self.branch(node)? {
            Node::Null => Ok(None),
            Node::Integer => self.raw_integer().map(Some),
            Node::Boolean => {
                let is_true = self.take(1)?[0] != 0;
                Ok(Some(i64::from(is_true)))
            }
            _ => Err(mismatch("a number")),
        }
    }

    /// Reads a number that must fit in 32 bits.
    pub(crate) fn int(&mut self, node: &Node) -> Result<Option<i32>> {
        let Some(number) = self.long(node)? else {
            return Ok(None);
        };
        i32::try_from(number).map(Some).or_corrupt()
    }

    /// Reads bytes, a string or a fixed.
    #[inline]
    pub(crate) fn bytes(&mut self, node: &Node) -> Result<Option<&'a [u8]>> {
        match self.branch(node)? {
            Node::Null => Ok(None),
            Node::Bytes => self.raw_bytes().map(Some),
            Node::Fixed(size) => self.take(*size).map(Some),
            _ => Err(mismatch("bytes")),
        }
    }

    /// Reads bytes that must be UTF-8.
    pub(crate) fn text(&mut self, node: &Node) -> Result<Option<String>> {
        let Some(bytes) = self.bytes(node)? else {
            return Ok(None);
        };
        let text = str::from_utf8(bytes).or_corrupt()?;
        Ok(Some(text.to_owned()))
    }

    /// Reads an array, keeping the items for which `read` gives something.
    pub(crate) fn array<T>(
        &mut self,
        node: &Node,
        mut read: impl FnMut(&mut Self, &Node) -> Result<Option<T>>,
    ) -> Result<Option<Vec<T>>> {
        let item_type = match self.branch(node)? {
            Node::Null => return Ok(None),
            Node::Array(item_type) => item_type,
            _ => return Err(mismatch("an array")),
        };

        let mut items = Vec::new();
        self.for_each_item(|decoder| {
            if let Some(item) = read(decoder, item_type)? {
                items.push(item);
            }
            Ok(())
        })?;
        Ok(Some(items))
    }

    /// Passes over a value, and gives its encoded bytes.
    pub(crate) fn span(&mut self, node: &Node) -> Result<&'a [u8]> {
        let start = self.rest;
        self.skip(node)?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Passes over a value.
    pub(crate) fn skip(&mut self, node: &Node) -> Result<()> {
        match node {
            Node::Null => Ok(()),
            Node::Boolean => self.take(1).map(drop),
            Node::Integer => self.raw_integer().map(drop),
            Node::Float => self.take(size_of::<f32>()).map(drop),
            Node::Double => self.take(size_of::<f64>()).map(drop),
            Node::Bytes => self.raw_bytes().map(drop),
            Node::Fixed(size) => self.take(*size).map(drop),
            Node::Array(item_type) => self.skip_array(item_type),
            Node::Map(value_type) => self.for_each_item(|decoder| {
                decoder.raw_bytes()?;
                decoder.skip(value_type)
            }),
            Node::Union(_) => {
                let branch = self.branch(node)?;
                self.skip(branch)
            }
            Node::Record(fields) => {
                for field in fields.iter() {
                    self.skip(&field.node)?;
                }
                Ok(())
            }
        }
    }

    /// Passes over an array. Most of a manifest is metrics, which are arrays of a field id and a
    /// count or a bound, so those two shapes have loops of their own.
    fn skip_array(&mut self, item_type: &Node) -> Result<()> {
        match metric_value_type(item_type) {
            Some(Node::Integer) => self.for_each_item(|decoder| {
                decoder.raw_integer()?;
                decoder.raw_integer()?;
                Ok(())
            }),
            Some(Node::Bytes) => self.for_each_item(|decoder| {
                decoder.raw_integer()?;
                decoder.raw_bytes()?;
                Ok(())
            }),
            _ => self.for_each_item(|decoder| decoder.skip(item_type)),
        }
    }

    /// Calls `read` for each item of an array or a map. The items come in blocks, each after its
    /// count, and a count of zero ends them.
    pub(crate) fn for_each_item(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut all_items = 0;
        loop {
            let signed_count = self.raw_integer()?;
            if signed_count == 0 {
                return Ok(());
            }
            if signed_count < 0 {
                // A negative count says that the block's size in bytes follows.
                self.raw_integer()?;
            }

            let count = signed_count.unsigned_abs();
            if count > self.rest.len() as u64 {
                return Err(ends_early());
            }
            all_items += count;
            check("the length of an Avro array", all_items, MAX_AVRO_ITEMS)?;

            for _ in 0..count {
                let bytes_before = self.rest.len();
                read(self)?;
                if self.rest.len() == bytes_before {
                    return Err(Error::corrupt("an Avro array has items of no size"));
                }
            }
        }
    }

    /// Reads a zigzag varint. Each byte holds seven bits, and its top bit says that more follow.
    #[inline]
    pub(crate) fn raw_integer(&mut self) -> Result<i64> {
        if let [only_byte @ ..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(from_zigzag(u64::from(*only_byte)));
        }

        let mut zigzag = 0;
        for (index, &byte) in self.rest.iter().take(MAX_VARINT_BYTES).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(from_zigzag(zigzag));
            }
        }
        Err(ends_early())
    }

    /// Reads a length, and then that many bytes.
    #[inline]
    pub(crate) fn raw_bytes(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.raw_integer()?).map_err(|_| ends_early())?;
        self.take(length)
    }

    /// Reads the next `length` bytes.
    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length).ok_or_else(ends_early)?;
        self.rest = rest;
        Ok(taken)
    }
}

/// The type of the value, if `item_type` is a record of an integer key and a value.
#[inline]
fn metric_value_type(item_type: &Node) -> Option<&Node> {
    if let Node::Record(fields) = item_type
        && let [key, value] = &fields[..]
        && matches!(key.node, Node::Integer)
    {
        Some(&value.node)
    } else {
        None
    }
}

/// Undoes the zigzag encoding, which keeps a number's sign in its lowest bit.
#[inline]
fn from_zigzag(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[cold]
fn ends_early() -> Error {
    Error::corrupt("the Avro data ends early")
}

#[cold]
fn mismatch(expected: &str) -> Error {
    Error::corrupt(format!(
        "the Avro schema has another type where Iceberg has {expected}"
    ))
}
