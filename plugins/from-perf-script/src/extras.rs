//! What perf prints after a sample's frames: registers, branch stacks, instructions, page sizes and so on. We keep none
//! of it, but must not take it for a symbol, a frame or a sample.

use super::words::{ADDRESS_COLUMNS, Word, word_before, word_from, words};
use memchr::memmem;
use tracehost_sdk::decoding::{decimal, hexadecimal};

/// The starts of lines that go on with a sample or a record: of `-F bpf-output`, of `-F brstackinsn`, of
/// `--show-text-poke-events`, and of simpleperf's `--show_tracing_data`.
const CONTINUATIONS: [&str; 12] = [
    "BPF output:",
    "BPF string:",
    "block ",
    "brstack does not reach",
    "cannot resolve ",
    "cannot fetch code",
    "patching up to ",
    "mismatch of LBR data",
    "... not reaching sample",
    "Old bytes:",
    "New bytes:",
    "tracing data:",
];

/// `ABI:2`, or a register such as `AX:0x1f`.
fn is_register(word: &[u8]) -> bool {
    let Some(colon) = word.iter().take(8).position(|byte| *byte == b':') else { return false };
    let value = &word[colon + 1..];
    let is_value = value.strip_prefix(b"0x").and_then(hexadecimal).is_some();
    is_value || (word.starts_with(b"ABI:") && decimal(value).is_some())
}

/// `FROM/TO/PREDICTED/TRANSACTION/ABORT/CYCLES`, or the last word of it where symbols have spaces.
fn is_branch_entry(word: &[u8]) -> bool {
    // The flags are near the end, and the search would otherwise cover every symbol and path.
    let end = &word[word.len().saturating_sub(64)..];
    let is_flags =
        |part: &[u8]| matches!(part, [b'P' | b'M' | b'N' | b'-', b'/', b'X' | b'-', b'/', b'A' | b'-', b'/']);
    !word.ends_with(b")") && end.windows(6).any(is_flags)
}

fn is_page_size(word: &[u8]) -> bool {
    match word {
        b"N/A" => true,
        [digits @ .., b'B' | b'K' | b'M' | b'G'] => decimal(digits).is_some(),
        _ => false,
    }
}

/// `-F phys_addr` has no space of its own before it.
fn is_physical_address(word: Word) -> bool {
    word.width == ADDRESS_COLUMNS && word.is_hexadecimal()
}

pub fn is_label(word: &[u8]) -> bool {
    matches!(word, b"insn:" | b"ilen:" | b"IPC:")
}

/// Whether nothing of a frame can come after this word.
#[inline]
pub fn is_start(word: &[u8]) -> bool {
    is_label(word) || is_register(word) || is_branch_entry(word)
}

fn is_size_or_address(word: Word) -> bool {
    is_page_size(word.text) || is_physical_address(word)
}

/// Where ` (MODULE)` starts and ends, if that is a path or a name in square brackets.
pub fn first_module(text: &[u8]) -> Option<std::ops::Range<usize>> {
    let start = text.windows(3).position(|part| matches!(part, b" (/" | b" (["))?;
    let mut depth = 0;
    for (at, byte) in text.iter().enumerate().skip(start) {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 1 => return Some(start..at + 1),
            b')' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// `-F brstacksym` follows a frame with no space between them. Without a module or an offset, only the address is sure.
fn before_branch_symbols(frame: &[u8]) -> &[u8] {
    let module_end = first_module(frame).map(|module| module.end);
    let address_end = word_from(frame, 0).map_or(0, |address| address.end());
    let mut offsets = memmem::find_iter(frame, b"+0x");
    // A branch has two offsets, so the first of three is the frame's.
    let symbol_end = if offsets.clone().count() > 2 { offsets.next() } else { None };
    &frame[..module_end.or(symbol_end).unwrap_or(address_end)]
}

/// The length of a frame or a source line without the fields that follow it. `first_extra` is its first word for which
/// [`is_start`] holds.
#[inline]
pub fn length_without(text: &[u8], first_extra: Option<Word>) -> usize {
    let mut end = text.len();
    if let Some(extra) = first_extra {
        if is_branch_entry(extra.text) && !extra.text.starts_with(b"0x") {
            return before_branch_symbols(&text[..extra.end()]).len();
        }
        end = text[..extra.start].trim_ascii_end().len();
    }
    if text[..end].ends_with(b")") {
        return end;
    }
    if first_module(&text[..end]).is_some() {
        return memchr::memrchr(b')', &text[..end]).map_or(end, |last| last + 1);
    }
    while let Some(last) = word_before(text, end).filter(|last| !last.is_first() && is_size_or_address(*last)) {
        end = last.end() - last.width;
    }
    end
}

/// `|12   code`, of `-F srccode`.
fn is_source_code(first: Word) -> bool {
    first.start == 0 && first.text.strip_prefix(b"|").and_then(decimal).is_some()
}

/// `[0/net: 4/0xf0000098, ...`, of `--show-namespace-events`.
fn is_namespace(word: &[u8]) -> bool {
    let word = word.strip_prefix(b"[").unwrap_or(word);
    matches!(word, [b'0'..=b'9', b'/', .., b':'])
}

/// `0008: 6c 6f`, the later lines of `-F bpf-output`.
fn is_dump_offset(word: &[u8]) -> bool {
    word.len() == 5 && word.strip_suffix(b":").and_then(hexadecimal).is_some()
}

/// An instruction of `-F brstackinsn`: an address with all its digits, and then no symbol.
fn is_instruction(line: &[u8], first: Word) -> bool {
    let is_after_tabs = line.starts_with(b"\t") && line.get(first.end()) == Some(&b'\t');
    let has_label = word_from(line, first.end()).is_some_and(|second| is_label(second.text));
    let is_code = has_label || (is_after_tabs && first_module(line).is_none());
    first.text.len() == ADDRESS_COLUMNS && first.is_hexadecimal() && is_code
}

/// Whether a whole line is of such fields. After a call chain they have a line of their own.
pub fn is_line(line: &[u8]) -> bool {
    let Some(first) = word_from(line, 0) else { return false };
    if first.start == 0 {
        return is_source_code(first) || words(line, 0).take(16).any(|word| is_branch_entry(word.text));
    }
    let is_cgroup = |word: Word| word.width == word.text.len() + 1 && word.text.starts_with(b"/");
    // `-F disasm` and simpleperf's tracing data are indented twice, and a symbol of `-F brstackinsn` once.
    let is_indented_twice = line.starts_with(b"\t\t") && first_module(line).is_none();
    let has_label = line.ends_with(b":") || memmem::find(line, b":\t").is_some();
    let is_symbol = line.starts_with(b"\t") && first.start == 1 && !first.is_hexadecimal() && has_label;
    is_start(first.text)
        || words(line, 0).all(|word| is_size_or_address(word) || is_cgroup(word))
        || is_instruction(line, first)
        || is_namespace(first.text)
        || is_dump_offset(first.text)
        || is_indented_twice
        || is_symbol
        || CONTINUATIONS.iter().any(|start| line[first.start..].starts_with(start.as_bytes()))
}
