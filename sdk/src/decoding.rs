//! Helpers for a decoder: reading lines and numbers, and adding each name once.
//!
//! A decoder of a text format is little more than [`for_each_line`] and a [`Samples`](crate::rows::Samples):
//!
//! ```
//! use tracehost_sdk::{Decoder, Result, decoding::*, harness::Harness, rows::{self, Frame, Samples, Taken}};
//!
//! /// Reads lines of `FUNCTION NANOSECONDS`.
//! struct Flat;
//!
//! impl Decoder for Flat {
//!     fn decode() -> Result {
//!         let event = rows::add_perf_event("cpu-clock");
//!         let taken = Taken::of(rows::add_thread(-1, -1, "app"));
//!         let module = Modules::default().get(UNKNOWN_MODULE);
//!         let mut samples = Samples::default();
//!         let mut frames = Known::default();
//!         for_each_line(0, |line| {
//!             let line = String::from_utf8_lossy(line);
//!             let Some((function, weight)) = line.split_once(' ') else { return Ok(false) };
//!             let Some(weight) = number(weight.as_bytes()) else { return Ok(false) };
//!             let frame = frames.get(function.as_bytes(), || samples.frame(Frame::named(module, function)));
//!             samples.add_weighted(taken, &[frame], &[event], &[weight])?;
//!             Ok(true)
//!         })?;
//!         samples.finish()
//!     }
//! }
//!
//! let seen = Harness::default().artifact("flat.txt", "parse 1.5e3\n").decode::<Flat>();
//! assert_eq!(seen.folded(), ["app;parse 1500"]);
//! ```

use crate::{
    Result, artifacts,
    rows::{self, ModuleKind},
};
use foldhash::{HashMap, fast::RandomState, quality::FixedState};
use std::{
    hash::{BuildHasher, Hash},
    io::{BufRead, Read},
};

/// The module of a frame that names none.
pub const UNKNOWN_MODULE: &str = "[unknown]";
/// The kernel, as perf calls it.
pub const KERNEL: &str = "[kernel.kallsyms]";
/// How much of a file's start a recognizer is shown.
pub const HEAD_SIZE: usize = 64 << 10;
/// So many stray lines, of so many bytes, may be a shell prompt or a tool's warnings, however short the file is.
const FEW_STRAY_LINES: u64 = 10;
const FEW_STRAY_BYTES: u64 = 4096;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// `text` without a byte order mark.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(BOM).unwrap_or(text)
}

/// The lines of a file's start that are neither blank nor comments. The last is left out if it may be cut.
pub fn first_lines(head: &[u8]) -> Vec<&[u8]> {
    let is_whole_file = head.len() < HEAD_SIZE;
    let end = memchr::memrchr(b'\n', head).filter(|end| *end > 0 && !is_whole_file).unwrap_or(head.len());
    let lines = without_bom(&head[..end]).split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).collect()
}

/// The start of an artifact, as its recognizer saw it.
pub fn head_of(artifact: usize) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    artifacts::Reader::new(artifact).take(HEAD_SIZE as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// Decides whether nearly all of a text is of a format. Blank lines and comments are to be left out.
///
/// A recognizer asks [`Tally::is_nearly_all`] of the file's start, and its decoder [`Tally::check`] of the whole.
#[derive(Debug, Default, Clone, Copy)]
pub struct Tally {
    understood_lines: u64,
    understood_bytes: u64,
    stray_lines: u64,
    stray_bytes: u64,
}

impl Tally {
    /// Counts a line of the format.
    #[inline(always)]
    pub fn add_understood(&mut self, line: &[u8]) {
        self.understood_lines += 1;
        self.understood_bytes += line.len() as u64;
    }

    /// Counts a line of something else.
    pub fn add_stray(&mut self, line: &[u8]) {
        self.stray_lines += 1;
        self.stray_bytes += line.len() as u64;
    }

    /// Whether the strays are at most a tenth of the lines, or at most ten and no more than the other lines. Long
    /// ones must not be most of the text either.
    pub fn is_nearly_all(&self) -> bool {
        let allowed_lines = (self.understood_lines / 9).max(self.understood_lines.min(FEW_STRAY_LINES));
        self.stray_lines <= allowed_lines && self.stray_bytes <= self.understood_bytes.max(FEW_STRAY_BYTES)
    }

    /// Fails unless nearly all was understood. `format` is a phrase such as "folded stacks".
    pub fn check(&self, format: &str) -> Result {
        if self.is_nearly_all() {
            return Ok(());
        }
        let lines = self.understood_lines + self.stray_lines;
        let bytes = self.understood_bytes + self.stray_bytes;
        let Self { stray_lines, stray_bytes, .. } = self;
        Err(format!(
            "too much of it is not {format}: {stray_lines} of {lines} lines, with {stray_bytes} of {bytes} bytes; \
             remove the other text, or save the file again"
        )
        .into())
    }
}

/// Counts an artifact's lines, and those that are not understood.
#[derive(Default)]
struct LineCounts {
    lines: u64,
    unread: u64,
    first_unread: u64,
}

impl LineCounts {
    #[inline(always)]
    fn show(&mut self, line: &[u8], visit: &mut impl FnMut(&[u8]) -> Result<bool>) -> Result {
        self.lines += 1;
        let line = if self.lines == 1 { without_bom(line) } else { line };
        if !visit(line.trim_ascii_end())? {
            if self.unread == 0 {
                self.first_unread = self.lines;
            }
            self.unread += 1;
        }
        Ok(())
    }
}

/// Shows `visit` each line of an artifact, without the white space at its end. Lines for which it answers false are
/// counted as not understood. Says whether the last line has its line end.
pub fn for_each_line(artifact: usize, mut visit: impl FnMut(&[u8]) -> Result<bool>) -> Result<bool> {
    let mut counts = LineCounts::default();
    // A crash or a failed copy leaves zeros in the place of any number of lines.
    let hole = memchr::memmem::Finder::new(&[0; 16]);
    let mut has_hole = false;
    let mut reader = artifacts::Reader::new(artifact);
    // Holds a line that lies in two blocks.
    let mut begun = Vec::new();
    while let block @ [_, ..] = reader.fill_buf()? {
        has_hole = has_hole || hole.find(block).is_some();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', block) {
            let mut line = &block[start..end];
            if !begun.is_empty() {
                begun.extend_from_slice(line);
                line = &begun;
            }
            counts.show(line, &mut visit)?;
            begun.clear();
            start = end + 1;
        }
        begun.extend_from_slice(&block[start..]);
        let length = block.len();
        reader.consume(length);
    }
    if !begun.is_empty() {
        counts.show(&begun, &mut visit)?;
    }
    if has_hole {
        rows::warn("it is damaged: a part of its text is zeros");
    }
    rows::count_unread_lines(counts.unread, counts.first_unread);
    Ok(begun.is_empty())
}

/// Remembers a number for each distinct text.
#[derive(Default)]
pub struct Known {
    hasher: RandomState,
    /// By hash. A text whose hash is taken stands under the next free one.
    entries: HashMap<u64, (Box<[u8]>, u32)>,
}

/// WebAssembly's `memcmp` goes byte by byte, and would take most of a decoder's time.
#[inline(always)]
fn is_equal(one: &[u8], other: &[u8]) -> bool {
    let word = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
    match (one.last_chunk(), other.last_chunk()) {
        (Some(one_end), Some(other_end)) if one.len() == other.len() => {
            let (one_words, _) = one.as_chunks();
            let (other_words, _) = other.as_chunks();
            let mut words = one_words.iter().zip(other_words);
            word(one_end) == word(other_end) && words.all(|(one, other)| word(one) == word(other))
        }
        _ => one == other,
    }
}

impl Known {
    /// The number of `text`, which `make` gives the first time.
    #[inline(always)]
    pub fn get(&mut self, text: &[u8], make: impl FnOnce() -> u32) -> u32 {
        let mut hash = self.hasher.hash_one(text);
        while let Some((known, number)) = self.entries.get(&hash) {
            if is_equal(known, text) {
                return *number;
            }
            hash = hash.wrapping_add(1);
        }
        let number = make();
        self.entries.insert(hash, (text.into(), number));
        number
    }
}

/// Adds modules of named frames, each once. Their kinds go by their paths.
#[derive(Default)]
pub struct Modules {
    ids: Known,
}

impl Modules {
    /// The id of the module at `path`.
    pub fn get(&mut self, path: &str) -> u32 {
        let path = if path.is_empty() { UNKNOWN_MODULE } else { path };
        self.ids.get(path.as_bytes(), || rows::add_module(path, module_kind(path).name()))
    }
}

/// What a module holds, by the names that perf and simpleperf give.
pub fn module_kind(path: &str) -> ModuleKind {
    let name = path.rsplit('/').next().unwrap_or(path);
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if name.starts_with("[kernel") || name.starts_with("vmlinux") || ends(&[".ko", ".ko.xz", ".ko.zst"]) {
        ModuleKind::Kernel
    } else if (name.starts_with("perf-") && ends(&[".map"])) || name.starts_with("[JIT") || name.starts_with("jitted-")
    {
        ModuleKind::Jit
    } else if ends(&[".dex", ".vdex", ".jar"]) {
        ModuleKind::Dex
    } else {
        ModuleKind::Native
    }
}

/// The path of a Java or Kotlin class's source `file`, as in `shop/Cart.kt` for `shop.Cart`. The host finds sources by
/// the end of their paths, and a package is usually a folder.
pub fn path_in_package(class: &str, file: &str) -> String {
    match class.rsplit_once('.') {
        Some((package, _)) => format!("{}/{file}", package.replace('.', "/")),
        None => file.into(),
    }
}

/// A number in decimal digits alone.
#[inline]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    if digits.is_empty() { None } else { digits.iter().try_fold(0, add) }
}

/// A finite number, perhaps with a sign, a fraction and an exponent.
#[inline]
pub fn number(text: &[u8]) -> Option<f64> {
    match decimal(text) {
        Some(whole) => Some(whole as f64),
        None => str::from_utf8(text).ok()?.parse().ok().filter(|number: &f64| number.is_finite()),
    }
}

/// How many samples a weight with no unit stands for. A fraction of one is still a sample.
#[inline]
pub fn sample_count(weight: f64) -> u64 {
    (weight.abs().round() as u64).max(1)
}

/// A number in hexadecimal digits alone.
#[inline]
pub fn hexadecimal(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, digit: &u8| Some(sum.checked_mul(16)? | u64::from(char::from(*digit).to_digit(16)?));
    if digits.is_empty() { None } else { digits.iter().try_fold(0, add) }
}

/// The id of a slice event or a flow step, from whatever tells it from others, such as a category and a cookie.
pub fn id_of(key: impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}
