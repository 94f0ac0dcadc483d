//! Writing protobuf field by field, so that a message need never be whole in memory.

/// Encoded fields.
#[derive(Default)]
pub struct Proto(pub Vec<u8>);

impl Proto {
    /// A bare varint, as in a packed field.
    #[inline]
    pub fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    /// An unsigned integer, an enum or a bool.
    #[inline]
    pub fn uint(&mut self, field: u64, value: impl Into<u64>) -> &mut Self {
        self.varint(field << 3).varint(value.into())
    }

    /// An `int32` or `int64`.
    pub fn int(&mut self, field: u64, value: impl Into<i64>) -> &mut Self {
        self.uint(field, value.into() as u64)
    }

    /// A `fixed64`.
    pub fn fixed64(&mut self, field: u64, value: u64) -> &mut Self {
        self.varint(field << 3 | 1).0.extend(value.to_le_bytes());
        self
    }

    /// A `double`.
    pub fn double(&mut self, field: u64, value: f64) -> &mut Self {
        self.fixed64(field, value.to_bits())
    }

    /// A string or bytes.
    pub fn bytes(&mut self, field: u64, value: impl AsRef<[u8]>) -> &mut Self {
        self.varint(field << 3 | 2).varint(value.as_ref().len() as u64).0.extend_from_slice(value.as_ref());
        self
    }

    /// A message, or a packed field, that `fill` writes.
    #[inline]
    pub fn message(&mut self, field: u64, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.varint(field << 3 | 2).0.push(0);
        let start = self.0.len();
        let length = fill(self).0.len() - start;
        if length < 0x80 {
            self.0[start - 1] = length as u8;
        } else {
            self.0.splice(start - 1..start, std::mem::take(&mut Self::default().varint(length as u64).0));
        }
        self
    }
}
