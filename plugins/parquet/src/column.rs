//! One column of a row group, as it is filled.
//!
//! Most cells repeat the one above, or are small ids. Both are seen at once here, where the parquet crate's writers
//! hash and compare each cell.

use crate::hybrid::Run;
use foldhash::HashMap;
use std::rc::Rc;
use tracehost_sdk::sql::Cells;

/// The code of a null.
pub const NULL: u32 = u32::MAX;
/// A number below this finds its code in a list.
const SMALL_NUMBERS: u64 = 1 << 16;

#[derive(Default)]
pub struct Column {
    /// Whether each value is kept once. Otherwise `numbers` has one for each cell that is not null.
    pub has_dictionary: bool,
    /// Each cell's position in the dictionary, or 0 without one, or [`NULL`].
    pub codes: Vec<Run>,
    pub nulls: u32,
    /// The bits of integers, doubles or booleans.
    pub numbers: Vec<u64>,
    pub texts: Vec<Rc<str>>,
    small_codes: Vec<u32>,
    number_codes: HashMap<u64, u32>,
    text_codes: HashMap<Rc<str>, u32>,
}

impl Column {
    pub fn new(has_dictionary: bool) -> Self {
        Self { has_dictionary, ..Self::default() }
    }

    pub fn extend(&mut self, Cells { values, nulls, texts }: Cells) {
        let text_codes: Vec<u32> = texts.into_iter().map(|text| self.text_code(text.into())).collect();
        let mut rest = &values[..];
        for alike in nulls.chunk_by(|one, other| one == other) {
            let (cells, later) = rest.split_at(alike.len());
            if alike[0] {
                self.nulls += cells.len() as u32;
                self.push(NULL, cells.len());
            } else {
                self.extend_values(cells, &text_codes);
            }
            rest = later;
        }
        self.extend_values(rest, &text_codes);
    }

    /// `text_codes` is empty unless the values stand for texts.
    #[inline]
    fn extend_values(&mut self, values: &[u64], text_codes: &[u32]) {
        if !self.has_dictionary {
            self.numbers.extend_from_slice(values);
            return self.push(0, values.len());
        }
        for equal in values.chunk_by(|one, other| one == other) {
            let code = if text_codes.is_empty() { self.number_code(equal[0]) } else { text_codes[equal[0] as usize] };
            self.push(code, equal.len());
        }
    }

    #[inline(always)]
    fn push(&mut self, value: u32, count: usize) {
        match self.codes.last_mut() {
            Some(last) if last.value == value => last.count += count as u32,
            _ if count == 0 => {}
            _ => self.codes.push(Run { value, count: count as u32 }),
        }
    }

    #[inline(always)]
    fn number_code(&mut self, bits: u64) -> u32 {
        match usize::try_from(bits).ok().and_then(|index| self.small_codes.get(index)) {
            Some(&code) if code != NULL => code,
            _ => self.look_up_number(bits),
        }
    }

    fn look_up_number(&mut self, bits: u64) -> u32 {
        let code = *self.number_codes.entry(bits).or_insert_with(|| {
            self.numbers.push(bits);
            self.numbers.len() as u32 - 1
        });
        if bits < SMALL_NUMBERS {
            self.small_codes.resize(self.small_codes.len().max(bits as usize + 1), NULL);
            self.small_codes[bits as usize] = code;
        }
        code
    }

    fn text_code(&mut self, text: Rc<str>) -> u32 {
        *self.text_codes.entry(text.clone()).or_insert_with(|| {
            self.texts.push(text);
            self.texts.len() as u32 - 1
        })
    }

    /// Empties it for the next row group.
    pub fn clear(&mut self) {
        self.codes.clear();
        self.nulls = 0;
        self.numbers.clear();
        self.texts.clear();
        self.small_codes.clear();
        self.number_codes.clear();
        self.text_codes.clear();
    }
}
