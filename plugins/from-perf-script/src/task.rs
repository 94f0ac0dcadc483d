//! The start of a sample's first line: `COMM PID/TID [CPU] MISC DATE TIME-OF-DAY`. A thread's name may look like any
//! of the others, so they are taken from the right.

use super::words::{Word, word_before, word_from};
use tracehost_sdk::decoding::decimal;

/// The columns that perf pads a thread's name to, where there is no call chain.
pub const NAME_COLUMNS: usize = 16;
/// The least widths of a tid and of `-F misc`, each with a space.
const TID_WIDTH: usize = 6;
const MISC_WIDTH: usize = 6;
/// With `--Latency`, a CPU is a bare number of this width, after a tid and any name, which has eight columns.
const LATENCY_CPU_WIDTH: usize = 4;
const LATENCY_TID_END: usize = 14;

/// Whether the rest of a line shows that it is spaced as perf printed it.
#[derive(Clone, Copy, PartialEq)]
pub enum Spacing {
    Padded,
    Unknown,
}

#[derive(Debug, Default, PartialEq)]
pub struct Task<'a> {
    /// The name and the ids together, which tell one thread from another.
    pub key: &'a [u8],
    pub name: &'a [u8],
    pub ids: Option<Ids>,
    pub cpu: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ids {
    pub pid: i32,
    pub tid: i32,
}

impl Ids {
    pub const UNKNOWN: Self = Self { pid: -1, tid: -1 };

    fn parse(word: &[u8]) -> Option<Self> {
        let id = |digits: &[u8]| if digits == b"-1" { Some(-1) } else { decimal(digits)?.try_into().ok() };
        match word.iter().position(|byte| *byte == b'/') {
            Some(slash) => Some(Self { pid: id(&word[..slash])?, tid: id(&word[slash + 1..])? }),
            None => Some(Self { pid: -1, tid: id(word)? }),
        }
    }
}

fn bracketed_cpu(word: &[u8]) -> Option<&[u8]> {
    let number = word.strip_prefix(b"[")?.strip_suffix(b"]")?;
    (number == b"-01" || decimal(number).is_some()).then_some(number)
}

/// The date, if `last` is the time of `-F tod`.
fn date_before<'a>(line: &'a [u8], last: Word) -> Option<Word<'a>> {
    if !matches!(last.text, [_, _, b':', _, _, b':', _, _, b'.', ..]) {
        return None;
    }
    word_before(line, last.start).filter(|date| matches!(date.text, [_, _, _, _, b'-', _, _, b'-', _, _]))
}

fn is_aligned_as_name(line: &[u8], word: Word) -> bool {
    line[0] == b' ' && word.end() == NAME_COLUMNS
}

fn is_misc(line: &[u8], word: Word, spacing: Spacing) -> bool {
    if word.text.len() >= MISC_WIDTH || !word.text.iter().all(|letter| b"KUHGgMESp".contains(letter)) {
        return false;
    }
    let is_padded = line[word.end()..].iter().take(MISC_WIDTH - word.text.len()).all(|byte| *byte == b' ');
    let is_field = |before: Word| bracketed_cpu(before.text).is_some() || Ids::parse(before.text).is_some();
    let before = word_before(line, word.start).filter(|before| !ends_name(line, *before, spacing));
    before.is_some_and(is_field) || (is_padded && !is_aligned_as_name(line, word) && matches!(word.text, b"K" | b"U"))
}

fn is_latency_cpu(line: &[u8], word: Word) -> bool {
    if word.text.len() >= LATENCY_CPU_WIDTH || decimal(word.text).is_none() {
        return false;
    }
    let Some(ids) = word_before(line, word.start).filter(|ids| Ids::parse(ids.text).is_some()) else { return false };
    let least_end = if ids.is_first() { TID_WIDTH - 1 } else { LATENCY_TID_END };
    match ids.text.iter().position(|byte| *byte == b'/') {
        // After a pid, the tid is padded on its right.
        Some(slash) => {
            ids.start + slash >= least_end && word.end() - ids.start - slash >= TID_WIDTH + LATENCY_CPU_WIDTH
        }
        None => word.width == LATENCY_CPU_WIDTH && (ids.is_first() || ids.width >= TID_WIDTH) && ids.end() >= least_end,
    }
}

/// Whether a number or `[NUMBER]` is the last word of a name, as in `worker 2`.
fn ends_name(line: &[u8], word: Word, spacing: Spacing) -> bool {
    let is_after_one_space = !word.is_first() && word.width == word.text.len() + 1 && line[word.start - 1] == b' ';
    let least_width = if word.text.contains(&b'/') { TID_WIDTH + 2 } else { TID_WIDTH };
    is_after_one_space && word.width < least_width && (spacing == Spacing::Padded || is_aligned_as_name(line, word))
}

/// Where the name starts, after `VM:PID VCPU:NUMBER` of a guest's sample.
fn start_of_name(line: &[u8]) -> usize {
    let mut start = 0;
    for label in [&b"VM:"[..], b"VCPU:"] {
        let Some(word) = word_from(line, start).filter(|word| word.text.starts_with(label)) else { continue };
        if let Some(number) = word_from(line, word.start + label.len()).filter(|number| decimal(number.text).is_some())
        {
            start = number.end();
        }
    }
    start
}

impl<'a> Task<'a> {
    /// Reads `line` up to `end`.
    pub fn parse(line: &'a [u8], end: usize, spacing: Spacing) -> Self {
        let mut task = Self::default();
        let mut last = word_before(line, end);
        if let Some(date) = last.and_then(|time| date_before(line, time)) {
            last = word_before(line, date.start);
        }
        if let Some(misc) = last.filter(|word| is_misc(line, *word, spacing)) {
            last = word_before(line, misc.start);
        }
        if let Some(word) = last {
            let bracketed = match bracketed_cpu(word.text) {
                Some(number) if !ends_name(line, word, spacing) => Some(number),
                _ => None,
            };
            if let Some(number) = bracketed.or_else(|| is_latency_cpu(line, word).then_some(word.text)) {
                task.cpu = decimal(number).and_then(|cpu| cpu.try_into().ok());
                last = word_before(line, word.start);
            }
        }
        let Some(last) = last else { return task };
        task.key = line[..last.end()].trim_ascii_start();
        task.ids = match Ids::parse(last.text) {
            Some(ids) if !ends_name(line, last, spacing) => Some(ids),
            _ => None,
        };
        let name = if task.ids.is_some() { &line[..last.start] } else { &line[..last.end()] };
        let start = if name.starts_with(b"V") { start_of_name(name) } else { 0 };
        task.name = name[start..].trim_ascii();
        task
    }
}
