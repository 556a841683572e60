//! Reads Avro's binary encoding. Each method takes the writer's type, and gives `None` for a null.

use super::schema::{Field, Node};
use crate::runtime::error::{Error, OrCorrupt, Result};
use crate::runtime::limits::{MAX_AVRO_ITEMS, check};

pub(crate) struct Decoder<'a> {
    pub rest: &'a [u8],
}

impl<'a> Decoder<'a> {
    /// The branch of a union that the data takes.
    #[inline]
    pub(crate) fn branch<'n>(&mut self, node: &'n Node) -> Result<&'n Node> {
        let Node::Union(branches) = node else {
            return Ok(node);
        };
        let index = usize::try_from(self.raw_integer()?).ok();
        index
            .and_then(|index| branches.get(index))
            .ok_or_else(|| Error::corrupt("an Avro union has no such branch"))
    }

    #[inline]
    pub(crate) fn long(&mut self, node: &Node) -> Result<Option<i64>> {
        match self.branch(node)? {
            Node::Null => Ok(None),
            Node::Integer => self.raw_integer().map(Some),
            Node::Boolean => Ok(Some((self.take(1)?[0] != 0).into())),
            _ => Err(mismatch("a number")),
        }
    }

    pub(crate) fn int(&mut self, node: &Node) -> Result<Option<i32>> {
        self.long(node)?.map(i32::try_from).transpose().or_corrupt()
    }

    #[inline]
    pub(crate) fn bytes(&mut self, node: &Node) -> Result<Option<&'a [u8]>> {
        match self.branch(node)? {
            Node::Null => Ok(None),
            Node::Bytes => self.raw_bytes().map(Some),
            Node::Fixed(size) => self.take(*size).map(Some),
            _ => Err(mismatch("bytes")),
        }
    }

    pub(crate) fn text(&mut self, node: &Node) -> Result<Option<String>> {
        self.bytes(node)?
            .map(|bytes| str::from_utf8(bytes).map(str::to_owned))
            .transpose()
            .or_corrupt()
    }

    /// Reads an array, keeping the items for which `read` gives something.
    pub(crate) fn array<T>(
        &mut self,
        node: &Node,
        mut read: impl FnMut(&mut Self, &Node) -> Result<Option<T>>,
    ) -> Result<Option<Vec<T>>> {
        let item = match self.branch(node)? {
            Node::Null => return Ok(None),
            Node::Array(item) => item,
            _ => return Err(mismatch("an array")),
        };
        let mut items = Vec::new();
        self.blocks(|decoder| read(decoder, item).map(|value| items.extend(value)))?;
        Ok(Some(items))
    }

    /// Passes over a value, and gives its bytes.
    pub(crate) fn span(&mut self, node: &Node) -> Result<&'a [u8]> {
        let start = self.rest;
        self.skip(node)?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    pub(crate) fn skip(&mut self, node: &Node) -> Result<()> {
        match node {
            Node::Null => Ok(()),
            Node::Boolean => self.take(1).map(drop),
            Node::Integer => self.raw_integer().map(drop),
            Node::Float => self.take(4).map(drop),
            Node::Double => self.take(8).map(drop),
            Node::Bytes => self.raw_bytes().map(drop),
            Node::Fixed(size) => self.take(*size).map(drop),
            Node::Array(item) => self.skip_array(item),
            Node::Map(value) => {
                self.blocks(|decoder| decoder.raw_bytes().and_then(|_| decoder.skip(value)))
            }
            Node::Union(_) => self.branch(node).and_then(|branch| self.skip(branch)),
            Node::Record(fields) => fields.iter().try_for_each(|field| self.skip(&field.node)),
        }
    }

    /// Most of a manifest is metrics, which are arrays of a field id and a count or a bound.
    fn skip_array(&mut self, item: &Node) -> Result<()> {
        let Node::Record(fields) = item else {
            return self.blocks(|decoder| decoder.skip(item));
        };
        match &fields[..] {
            [
                Field {
                    node: Node::Integer,
                    ..
                },
                Field {
                    node: Node::Integer,
                    ..
                },
            ] => self.blocks(|decoder| {
                decoder
                    .raw_integer()
                    .and_then(|_| decoder.raw_integer())
                    .map(drop)
            }),
            [
                Field {
                    node: Node::Integer,
                    ..
                },
                Field {
                    node: Node::Bytes, ..
                },
            ] => self.blocks(|decoder| {
                decoder
                    .raw_integer()
                    .and_then(|_| decoder.raw_bytes())
                    .map(drop)
            }),
            _ => self.blocks(|decoder| decoder.skip(item)),
        }
    }

    /// Calls `read` for each item of an array or map.
    pub(crate) fn blocks(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let mut items = 0;
        loop {
            let count = self.raw_integer()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                // The block's size follows.
                self.raw_integer()?;
            }
            if count.unsigned_abs() > self.rest.len() as u64 {
                return Err(ends_early());
            }
            items += count.unsigned_abs();
            check("the length of an Avro array", items, MAX_AVRO_ITEMS)?;
            for _ in 0..count.unsigned_abs() {
                let before = self.rest.len();
                read(self)?;
                if self.rest.len() == before {
                    return Err(Error::corrupt("an Avro array has items of no size"));
                }
            }
        }
    }

    #[inline]
    pub(crate) fn raw_integer(&mut self) -> Result<i64> {
        if let [byte @ ..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(i64::from(byte >> 1) ^ -i64::from(byte & 1));
        }
        let mut zigzag = 0;
        for (index, &byte) in self.rest.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(ends_early())
    }

    #[inline]
    pub(crate) fn raw_bytes(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.raw_integer()?).map_err(|_| ends_early())?;
        self.take(length)
    }

    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length).ok_or_else(ends_early)?;
        self.rest = rest;
        Ok(taken)
    }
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
