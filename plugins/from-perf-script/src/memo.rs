//! Remembering what a piece of text meant, so that it is parsed once.

use tracehost_sdk::decoding::Known;

/// Some fields make every line differ, so a memo starts afresh at this size.
const MAX_ENTRIES: usize = 1 << 16;

pub struct Memo<Meaning> {
    positions: Known,
    meanings: Vec<Option<Meaning>>,
}

impl<Meaning> Default for Memo<Meaning> {
    fn default() -> Self {
        Self { positions: Known::default(), meanings: Vec::new() }
    }
}

impl<Meaning> Memo<Meaning> {
    /// The meaning of `text`, which is None until the caller sets it.
    #[inline]
    pub fn of(&mut self, text: &[u8]) -> &mut Option<Meaning> {
        if self.meanings.len() == MAX_ENTRIES {
            *self = Self::default();
        }
        let position = self.positions.get(text, || {
            self.meanings.push(None);
            self.meanings.len() as u32 - 1
        });
        &mut self.meanings[position as usize]
    }
}
