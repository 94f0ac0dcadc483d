//! One column of a row group, as it is filled.
//!
//! Most cells repeat the one above, or are small ids. Both are seen at once here, where the parquet crate's writers
//! hash and compare each cell.

use crate::hybrid::Run;
use foldhash::HashMap;
use std::rc::Rc;

/// The code of a null.
pub const NULL: u32 = u32::MAX;
/// A number below this finds its code in a list.
const SMALL_NUMBERS: u64 = 1 << 16;

/// A string that many cells may share.
pub type Text = Rc<str>;

/// One value. Every column may be null.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Int(Option<i64>),
    Text(Option<&'a Text>),
    Double(Option<f64>),
    Bool(Option<bool>),
}

#[derive(Default)]
pub struct Column {
    /// Whether each value is kept once. Otherwise `numbers` has one for each cell that is not null.
    pub has_dictionary: bool,
    /// Each cell's position in the dictionary, or 0 without one, or [`NULL`].
    pub codes: Vec<Run>,
    pub nulls: u32,
    /// The bits of integers, doubles or booleans.
    pub numbers: Vec<u64>,
    pub texts: Vec<Text>,
    small_codes: Vec<u32>,
    number_codes: HashMap<u64, u32>,
    text_codes: HashMap<Text, u32>,
    last_number: Option<(u64, u32)>,
    last_text: Option<(Text, u32)>,
}

impl Column {
    pub fn new(has_dictionary: bool) -> Self {
        Self { has_dictionary, ..Self::default() }
    }

    /// Adds a cell `count` times.
    #[inline(always)]
    pub fn repeat(&mut self, cell: Cell, count: u32) {
        let value = match cell {
            Cell::Int(Some(number)) => self.number_code(number.cast_unsigned(), count),
            Cell::Double(Some(number)) => self.number_code(number.to_bits(), count),
            Cell::Bool(Some(truth)) => self.number_code(truth.into(), count),
            Cell::Text(Some(text)) => self.text_code(text),
            Cell::Int(None) | Cell::Double(None) | Cell::Bool(None) | Cell::Text(None) => {
                self.nulls += count;
                NULL
            }
        };
        match self.codes.last_mut() {
            Some(last) if last.value == value => last.count += count,
            _ => self.codes.push(Run { value, count }),
        }
    }

    /// Adds integers that seldom repeat the one above.
    #[inline]
    pub fn extend_ids(&mut self, ids: impl Iterator<Item = usize>) {
        let mut codes = std::mem::take(&mut self.codes);
        codes.extend(ids.map(|id| Run { value: self.number_code(id as u64, 1), count: 1 }));
        self.codes = codes;
    }

    #[inline(always)]
    fn number_code(&mut self, bits: u64, count: u32) -> u32 {
        let small = usize::try_from(bits).ok().and_then(|index| self.small_codes.get(index));
        match (small, self.last_number) {
            (Some(&code), _) if code != NULL => code,
            (_, Some((last, code))) if last == bits => code,
            _ => self.look_up_number(bits, count),
        }
    }

    fn look_up_number(&mut self, bits: u64, count: u32) -> u32 {
        if !self.has_dictionary {
            self.numbers.extend(std::iter::repeat_n(bits, count as usize));
            return 0;
        }
        let code = *self.number_codes.entry(bits).or_insert_with(|| {
            self.numbers.push(bits);
            self.numbers.len() as u32 - 1
        });
        if bits < SMALL_NUMBERS {
            self.small_codes.resize(self.small_codes.len().max(bits as usize + 1), NULL);
            self.small_codes[bits as usize] = code;
        }
        self.last_number = Some((bits, code));
        code
    }

    #[inline(always)]
    fn text_code(&mut self, text: &Text) -> u32 {
        match &self.last_text {
            Some((last, code)) if Rc::ptr_eq(last, text) => *code,
            _ => self.look_up_text(text),
        }
    }

    fn look_up_text(&mut self, text: &Text) -> u32 {
        let code = *self.text_codes.entry(text.clone()).or_insert_with(|| {
            self.texts.push(text.clone());
            self.texts.len() as u32 - 1
        });
        self.last_text = Some((text.clone(), code));
        code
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
        self.last_number = None;
        self.last_text = None;
    }
}
