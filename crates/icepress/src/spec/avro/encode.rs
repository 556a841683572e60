//! Writes Avro's binary encoding. An optional value is a union of null and its type, in that order.

#[derive(Default)]
pub(crate) struct Encoder {
    pub out: Vec<u8>,
}

impl Encoder {
    pub(crate) fn long(&mut self, value: impl Into<i64>) {
        let value = value.into();
        let mut zigzag = (value << 1 ^ value >> 63) as u64;
        while zigzag >= 0x80 {
            self.out.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.out.push(zigzag as u8);
    }

    pub(crate) fn bytes(&mut self, value: impl AsRef<[u8]>) {
        self.long(value.as_ref().len() as i64);
        self.raw(value);
    }

    pub(crate) fn raw(&mut self, value: impl AsRef<[u8]>) {
        self.out.extend_from_slice(value.as_ref());
    }

    pub(crate) fn boolean(&mut self, value: bool) {
        self.out.push(value.into());
    }

    pub(crate) fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some());
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub(crate) fn array<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as i64);
            items.iter().for_each(|item| write(self, item));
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
