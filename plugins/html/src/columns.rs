//! Numbers as the page's script reads them.

use tracehost_protobuf::Proto;

/// A list of varints.
#[derive(Default)]
pub struct Column {
    encoded: Proto,
    last: u64,
}

impl Column {
    #[inline]
    pub fn push(&mut self, value: impl Into<u64>) {
        self.encoded.varint(value.into());
    }

    /// Adds a value as its difference from the last one that was added so. The lowest bit is the sign.
    #[inline]
    pub fn push_change(&mut self, value: u64) {
        let change = value.wrapping_sub(std::mem::replace(&mut self.last, value)) as i64;
        self.push(((change << 1) ^ (change >> 63)) as u64);
    }

    pub fn push_float(&mut self, value: f64) {
        self.encoded.0.extend(value.to_le_bytes());
    }

    pub fn bytes(&self) -> &[u8] {
        &self.encoded.0
    }
}
