//! One line, and how much it looks like a stack. Logs, tables and prose can end in a number too.

use tracehost_sdk::decoding::number;

/// Some text and the number after it.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub stack: &'a [u8],
    pub weight: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Likeness {
    /// Frames joined by `;`.
    Stack,
    /// A single frame that is spelled as a function is.
    Function,
    /// It may be a thread with no frames, such as `Web Content`, or may be prose.
    Doubtful,
}

pub fn is_blank_or_comment(text: &[u8]) -> bool {
    // A frame may start with `#`.
    text.is_empty() || text.starts_with(b"# ") || (text.starts_with(b"#") && Line::split(text).is_none())
}

/// Whether it has a word such as `12:30:05`, as the lines of a log do.
fn has_time_of_day(text: &[u8]) -> bool {
    let is_time = |part: &[u8]| {
        let [hours, b':', _, _, b':', _, _] = part else { return false };
        hours.is_ascii_digit() && part[2..4].iter().chain(&part[5..]).all(u8::is_ascii_digit)
    };
    let is_after_date = text.get(12..19).is_some_and(is_time) && text[10] == b'T';
    is_after_date || (text.contains(&b' ') && text.windows(7).any(is_time))
}

/// Whether the text before the first `;` shows a log, a shell's prompt or a tool's warning.
fn is_message(root: &[u8]) -> bool {
    let is_warning =
        ["Warning: ", "WARNING: ", "Error: ", "ERROR: "].iter().any(|start| root.starts_with(start.as_bytes()));
    let is_prompt = root.windows(2).any(|pair| pair == b"$ ");
    is_warning || is_prompt || root.contains(&b'\x1b') || has_time_of_day(root)
}

/// Whether a frame has a letter, and spaces only among its parameters or before its file.
fn is_function(frame: &[u8]) -> bool {
    let frame = frame.trim_ascii();
    let name = frame.split(|byte| b"(<[".contains(byte)).next().unwrap_or(frame).trim_ascii_end();
    let is_key = matches!(frame.last(), Some(b':' | b',' | b'='));
    has_letter(frame) && !is_key && !name.iter().any(u8::is_ascii_whitespace)
}

pub fn has_letter(text: &[u8]) -> bool {
    text.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
}

impl<'a> Line<'a> {
    /// Takes the last word as the weight.
    #[inline]
    pub fn split(text: &'a [u8]) -> Option<Self> {
        let space = text.iter().rposition(|byte| matches!(byte, b' ' | b'\t'))?;
        Some(Self { stack: text[..space].trim_ascii(), weight: number(&text[space + 1..])? })
    }

    /// The same, unless the line is plainly something else.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        Self::split(text).filter(|line| !is_message(line.root()))
    }

    fn root(&self) -> &'a [u8] {
        &self.stack[..self.stack.iter().position(|byte| *byte == b';').unwrap_or(self.stack.len())]
    }

    /// Innermost first. heaptrack ends every frame with `;`, the last one too.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.stack.strip_suffix(b";").unwrap_or(self.stack).rsplit(|byte| *byte == b';')
    }

    #[inline]
    pub fn likeness(&self) -> Likeness {
        let has_callers = self.root().len() < self.stack.len();
        // Prose has a space after a semicolon.
        let is_joined = has_callers && self.stack.get(self.root().len() + 1) != Some(&b' ');
        if is_joined && has_letter(self.stack) {
            Likeness::Stack
        } else if !self.frames().all(is_function) {
            Likeness::Doubtful
        } else if has_callers {
            Likeness::Stack
        } else {
            Likeness::Function
        }
    }
}
