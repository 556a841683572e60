//! Writes Avro's binary encoding.
//!
//! An optional value is a union of null and the value's type, in that order.

const NULL_BRANCH: i64 = 0;
const VALUE_BRANCH: i64 = 1;

/// Appends values to a buffer.
#[derive(Default)]
pub(crate) struct Encoder {
    pub out: Vec<u8>,
}

impl Encoder {
    /// Writes an int or a long, as a zigzag varint.
    pub(crate) fn long(&mut self, value: impl Into<i64>) {
        let value = value.into();
        let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
        while zigzag >= 0x80 {
            self.out.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.out.push(zigzag as u8);
    }

    /// Writes bytes or a string, after their length.
    pub(crate) fn bytes(&mut self, value: impl AsRef<[u8]>) {
        self.long(value.as_ref().len() as i64);
        self.raw(value);
    }

    /// Writes bytes as they are, with no length.
    pub(crate) fn raw(&mut self, value: impl AsRef<[u8]>) {
        self.out.extend_from_slice(value.as_ref());
    }

    pub(crate) fn boolean(&mut self, value: bool) {
        self.out.push(value.into());
    }

    /// Writes an optional value that is null.
    pub(crate) fn null(&mut self) {
        self.long(NULL_BRANCH);
    }

    /// Starts an optional value that is not null. The value itself must follow.
    pub(crate) fn not_null(&mut self) {
        self.long(VALUE_BRANCH);
    }

    /// Writes an optional value, with `write` if it is not null.
    pub(crate) fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        match value {
            Some(value) => {
                self.not_null();
                write(self, value);
            }
            None => self.null(),
        }
    }

    /// Writes an array as one block of items, and then the empty block that ends it.
    pub(crate) fn array<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as i64);
            for item in items {
                write(self, item);
            }
        }
        self.long(0);
    }

    pub(crate) fn optional_array<T>(
        &mut self,
        items: &Option<Vec<T>>,
        write: impl FnMut(&mut Self, &T),
    ) {
        self.optional(items.as_deref(), |out, items| out.array(items, write));
    }
}
