//! Numbers and texts as `page/data/reader.ts` reads them.

use foldhash::HashMap;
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

    #[inline]
    pub fn extend(&mut self, values: impl IntoIterator<Item = u64>) {
        for value in values {
            self.push(value);
        }
    }

    /// Adds values as their differences, starting from 0.
    pub fn extend_changes(&mut self, values: impl Iterator<Item = u64>) {
        self.last = 0;
        for value in values {
            self.push_change(value);
        }
    }

    /// Adds values as runs: a value, and how many times it comes.
    pub fn extend_runs(&mut self, values: impl Iterator<Item = u64>) {
        let mut values = values.peekable();
        while let Some(value) = values.next() {
            let repeats = std::iter::from_fn(|| values.next_if_eq(&value)).count();
            self.extend([value, repeats as u64 + 1]);
        }
    }

    pub fn push_float(&mut self, value: f64) {
        self.encoded.0.extend(value.to_le_bytes());
    }
}

/// All columns of a page, one after another. The script reads each only when it is needed.
#[derive(Default)]
pub struct Columns {
    pub parts: Vec<Vec<u8>>,
    length: usize,
}

impl Columns {
    /// Gives the offset of the column.
    pub fn add(&mut self, column: Column) -> usize {
        let offset = self.length;
        self.length += column.encoded.0.len();
        self.parts.push(column.encoded.0);
        offset
    }
}

/// Texts, each once. The first is empty.
#[derive(Default)]
pub struct Texts {
    ids: HashMap<String, u32>,
    bytes: usize,
}

impl Texts {
    /// None if the text is new, and the texts already have `limit` bytes.
    #[inline]
    pub fn id_within(&mut self, text: &str, limit: usize) -> Option<u32> {
        if let Some(id) = self.ids.get(text) {
            return Some(*id);
        }
        self.has_room(limit).then(|| self.id(text.into()))
    }

    #[inline]
    pub fn has_room(&self, limit: usize) -> bool {
        self.bytes < limit
    }

    pub fn id(&mut self, text: String) -> u32 {
        let next = self.ids.len() as u32 + 1;
        *self.ids.entry(text).or_insert_with_key(|text| {
            self.bytes += text.len();
            next
        })
    }

    /// Their number, the length of each, and then their bytes.
    pub fn column(self) -> Column {
        let mut texts = vec![String::new(); self.ids.len() + 1];
        for (text, id) in self.ids {
            texts[id as usize] = text;
        }
        let mut column = Column::default();
        column.push(texts.len() as u64);
        for text in &texts {
            column.push(text.len() as u64);
        }
        for text in texts {
            column.encoded.0.extend(text.into_bytes());
        }
        column
    }
}
