//! A frame, and the source line that `-F srcline` prints below it.

use super::{extras, words::words};
use tracehost_sdk::decoding::{decimal, hexadecimal};

const INLINED: &str = " (inlined)";

/// `ADDRESS SYMBOL+OFFSET (MODULE)`.
#[derive(Debug, PartialEq)]
pub struct Frame<'a> {
    pub address: u64,
    /// Empty if unknown.
    pub symbol: &'a str,
    pub module: &'a str,
    pub inlined: bool,
}

/// Where the parenthesis opens that `text` ends by closing.
fn last_group(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate().rev() {
        match byte {
            b')' => depth += 1,
            b'(' if depth == 1 => return Some(at),
            b'(' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Splits ` (MODULE)` off the end. Both a symbol and a path may hold parentheses.
fn split_module(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_suffix(')')?;
    let is_start = |at: &usize| *at == 0 || inner[..*at].ends_with([' ', '\t']);
    let is_path = |at: &usize| inner[at + 1..].starts_with(['/', '[']);
    let is_name = |at: &usize| {
        let name = &inner[at + 1..];
        let is_file = name.contains('.') && !name.contains(' ');
        is_file || matches!(name, "inlined" | "unknown" | "") || without_offset(inner[..*at].trim_end()).is_some()
    };
    let group = last_group(text).filter(is_start);
    let first_path = || inner.match_indices('(').map(|(at, _)| at).filter(is_start).find(is_path);
    let at = group.filter(|at| is_path(at) || is_name(at)).or_else(first_path)?;
    Some((inner[..at].trim_end(), &inner[at + 1..]))
}

fn without_offset(symbol: &str) -> Option<&str> {
    let (name, offset) = symbol.rsplit_once("+0x")?;
    offset.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(name)
}

impl<'a> Frame<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.trim();
        let (address, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let address = hexadecimal(address.as_bytes())?;
        let (symbol, module) = split_module(rest).unwrap_or((rest, ""));
        let symbol = without_offset(symbol).unwrap_or(symbol).trim();
        // `-F dsoff` gives the module an offset too.
        let module = without_offset(module).unwrap_or(module);
        let inlined = module == "inlined";
        Some(Self {
            address,
            symbol: if symbol == "[unknown]" { "" } else { symbol },
            module: if inlined || module == "unknown" { "" } else { module },
            inlined,
        })
    }
}

/// `FILE:LINE`, or where that is unknown, `MODULE[ADDRESS]` or `SYMBOL+OFFSET`.
#[derive(Clone, Default)]
pub struct SourceLine<Text> {
    /// Empty if unknown.
    pub file: Text,
    pub line: u32,
    /// Whether the frame above it is inlined.
    pub inlined: bool,
}

fn is_place_without_source(text: &str) -> bool {
    let in_module = text.strip_suffix(']').and_then(|text| text.rsplit_once('['));
    let is_in_module =
        |(module, address): (&str, &str)| !module.ends_with(' ') && hexadecimal(address.as_bytes()).is_some();
    let is_in_symbol = |(_, offset): (&str, &str)| decimal(offset.as_bytes()).is_some();
    in_module.is_some_and(is_in_module) || text.rsplit_once('+').is_some_and(is_in_symbol)
}

impl<'a> SourceLine<&'a str> {
    /// A line that is indented as a source line is, without that indent and without any fields after it.
    pub fn text_of(line: &[u8]) -> Option<&[u8]> {
        let text = line.strip_prefix(b"  ").filter(|rest| !rest.starts_with(b" "))?;
        if !text.contains(&b' ') {
            return Some(text);
        }
        let first_extra = words(text, 0).skip(1).find(|word| extras::is_start(word.text));
        Some(&text[..extras::length_without(text, first_extra)])
    }

    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let unknown = Self { inlined: text.ends_with(INLINED), ..Self::default() };
        let text = text.strip_suffix(INLINED).unwrap_or(text);
        // A sample of a thread whose name has 14 letters is indented alike.
        if text.contains(": ") {
            return None;
        }
        match text.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))) {
            Some((file, line)) if !file.is_empty() && file != "??" => Some(Self { file, line, ..unknown }),
            Some(_) => Some(unknown),
            None => is_place_without_source(text).then_some(unknown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parentheses_belong_to_the_symbol_or_to_the_path() {
        for (line, symbol, module) in [
            ("\t 1f f(void (*)(int))+0x1 (/a (1)/b (deleted))", "f(void (*)(int))", "/a (1)/b (deleted)"),
            ("\t 1f std::function<void (int)>::operator()(int)", "std::function<void (int)>::operator()(int)", ""),
            ("\t 1f ([vdso])", "", "[vdso]"),
            ("\t 1f draw (/app/a.js:3)+0x8 (/tmp/perf-1.map)", "draw (/app/a.js:3)", "/tmp/perf-1.map"),
            ("\t 1f f+0x8 (/app+0x101f)", "f", "/app"),
            ("\t 1f f+0x8 (app)", "f", "app"),
            ("\t 1f f (/smile :))", "f", "/smile :)"),
            ("      1f\tinner() (/lib/x.so)", "inner()", "/lib/x.so"),
        ] {
            let frame = Frame::parse(line).unwrap();
            assert_eq!([frame.symbol, frame.module], [symbol, module], "{line}");
        }
    }

    #[test]
    fn an_inlined_frame_has_no_module() {
        let expected = Frame { address: 0x1f, symbol: "g", module: "", inlined: true };
        assert_eq!(Frame::parse("\t 1f g+0x4 (inlined)"), Some(expected));
    }
}
