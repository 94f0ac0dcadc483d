//! What the decoders of other profilers' files have in common.

use crate::{
    Result, artifacts,
    rows::{self, ModuleKind, Unit},
};
use foldhash::{HashMap, fast::RandomState};
use std::{hash::BuildHasher, io::BufRead};

/// The module of a frame that names none.
pub const UNKNOWN_MODULE: &str = "[unknown]";
/// The kernel, as perf calls it.
pub const KERNEL: &str = "[kernel.kallsyms]";
const BOM: &[u8] = "\u{feff}".as_bytes();

/// `text` without a byte order mark.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(BOM).unwrap_or(text)
}

/// The lines of a file's start that are neither blank nor comments. The last is left out if it may be cut.
pub fn first_lines(head: &[u8]) -> Vec<&[u8]> {
    let is_whole_file = head.len() < 64 << 10;
    let end = memchr::memrchr(b'\n', head).filter(|end| *end > 0 && !is_whole_file).unwrap_or(head.len());
    let lines = without_bom(&head[..end]).split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).collect()
}

/// Shows `visit` each line of an artifact, without the white space at its end. Lines for which it answers false are
/// counted as not understood. Says whether the last line has its line end.
pub fn for_each_line(artifact: usize, mut visit: impl FnMut(&[u8]) -> Result<bool>) -> Result<bool> {
    let (mut number, mut unread, mut first_unread) = (0, 0, 0);
    let mut take = |line: &[u8]| -> Result {
        number += 1;
        if !visit(if number == 1 { without_bom(line) } else { line }.trim_ascii_end())? {
            unread += 1;
            if first_unread == 0 {
                first_unread = number;
            }
        }
        Ok(())
    };
    // A crash or a failed copy leaves zeros in the place of any number of lines.
    let hole = memchr::memmem::Finder::new(&[0; 16]);
    let mut has_hole = false;
    // Holds a line that lies in two blocks.
    let (mut reader, mut begun) = (artifacts::Reader::new(artifact), Vec::new());
    while let block @ [_, ..] = reader.fill_buf()? {
        has_hole = has_hole || hole.find(block).is_some();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', block) {
            if begun.is_empty() {
                take(&block[start..end])?;
            } else {
                begun.extend_from_slice(&block[start..end]);
                take(&std::mem::take(&mut begun))?;
            }
            start = end + 1;
        }
        begun.extend_from_slice(&block[start..]);
        let length = block.len();
        reader.consume(length);
    }
    if !begun.is_empty() {
        take(&begun)?;
    }
    if has_hole {
        rows::warn("it is damaged: a part of its text is zeros");
    }
    rows::count_unread_lines(unread, first_unread);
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
#[inline]
fn is_equal(one: &[u8], other: &[u8]) -> bool {
    let word = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
    match (one.last_chunk(), other.last_chunk()) {
        (Some(one_end), Some(other_end)) if one.len() == other.len() => {
            let mut words = one.as_chunks().0.iter().zip(other.as_chunks().0);
            word(one_end) == word(other_end) && words.all(|(one, other)| word(one) == word(other))
        }
        _ => one == other,
    }
}

impl Known {
    /// The number of `text`, which `make` gives the first time.
    #[inline]
    pub fn get(&mut self, text: &[u8], make: impl FnOnce() -> u32) -> u32 {
        let mut hash = self.hasher.hash_one(text);
        while let Some((known, number)) = self.entries.get(&hash) {
            if is_equal(known, text) {
                return *number;
            }
            hash = hash.wrapping_add(1);
        }
        self.entries.entry(hash).or_insert((text.into(), make())).1
    }
}

/// Adds modules of named frames, each once. Their kinds go by their paths.
#[derive(Default)]
pub struct Modules(Known);

impl Modules {
    /// The id of the module at `path`.
    pub fn get(&mut self, path: &str) -> u32 {
        let path = if path.is_empty() { UNKNOWN_MODULE } else { path };
        self.0.get(path.as_bytes(), || rows::add_module(path, module_kind(path).name()))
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

/// The unit of the periods of an event that has one of perf's or our own names.
pub fn unit_of(event: &str) -> Unit {
    let name = event.split([':', '/']).next().unwrap_or(event);
    let is_time = ["cpu-clock", "task-clock", "offcpu-time", "off-cpu", "wall"].contains(&name);
    if is_time { Unit::Nanoseconds } else { Unit::Count }
}

/// A number in decimal digits alone.
#[inline]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    if digits.is_empty() { None } else { digits.iter().try_fold(0, add) }
}
