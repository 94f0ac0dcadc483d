//! Name compression: `(7) name` gives a name an id, and `(7)` alone then stands for it.

use foldhash::HashMap;
use tracehost_sdk::decoding::{Known, decimal};

/// One of the names of a table. The default is the unknown one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u32);

/// The names of one kind.
#[derive(Default)]
pub struct Names {
    /// A [`Name`] counts these from 1.
    texts: Vec<String>,
    by_text: Known,
    by_id: HashMap<u64, Name>,
}

/// A name as a line has it.
struct Written<'a> {
    id: Option<u64>,
    text: &'a [u8],
}

fn split_id(value: &[u8]) -> Option<Written<'_>> {
    let inside = value.strip_prefix(b"(")?;
    let end = inside.iter().position(|byte| *byte == b')')?;
    Some(Written { id: Some(decimal(&inside[..end])?), text: inside[end + 1..].trim_ascii_start() })
}

impl Names {
    /// The name that a line's value stands for, as `tidy` leaves it. None for an id that has no name.
    pub fn resolve(&mut self, value: &[u8], tidy: fn(&[u8]) -> &[u8]) -> Option<Name> {
        let written = split_id(value).unwrap_or(Written { id: None, text: value });
        let Some(id) = written.id else { return Some(self.intern(tidy(written.text))) };
        if written.text.is_empty() {
            return self.by_id.get(&id).copied();
        }
        let name = self.intern(tidy(written.text));
        self.by_id.insert(id, name);
        Some(name)
    }

    fn intern(&mut self, text: &[u8]) -> Name {
        if matches!(text, b"" | b"???") {
            return Name::default();
        }
        Name(self.by_text.get(text, || {
            self.texts.push(String::from_utf8_lossy(text).into());
            self.texts.len() as u32
        }))
    }

    /// None if it is unknown.
    pub fn text(&self, name: Name) -> Option<&str> {
        Some(&self.texts[name.0.checked_sub(1)? as usize])
    }
}

/// A function's name without what callgrind adds: `'2` for a level of recursion, and `'caller` with
/// `--separate-callers`. The apostrophe of a Rust lifetime stays.
pub fn without_context(name: &[u8]) -> &[u8] {
    let starts_context = |pair: &[u8]| pair[1] == b'\'' && !b"<& ".contains(&pair[0]);
    name.windows(2).position(starts_context).map_or(name, |last| &name[..=last])
}
