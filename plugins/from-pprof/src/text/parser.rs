//! The lines of a text profile: a first line, then `NUMBERS @ ADDRESSES` for each stack. Go names the frames in
//! comments below each, and gperftools ends with its mappings.

use super::{
    super::memory_map::MemoryMap,
    kind::{Kind, Values},
};
use std::collections::BTreeMap;
use tracehost_sdk::decoding::{Known, Tally, hexadecimal};

/// A frame as Go names it: `# ADDRESS FUNCTION+OFFSET FILE:LINE`, or only its address.
#[derive(Default)]
pub struct Symbol {
    pub address: u64,
    pub function: String,
    /// Where the machine code that holds it starts.
    pub entry: u64,
    pub file: String,
    pub line: u32,
}

pub struct Record {
    pub values: Values,
    /// Return addresses, innermost first.
    pub addresses: Vec<u64>,
    /// Positions in [`Parser::symbols`], innermost first. Go leaves out the frames of its allocator.
    pub symbols: Vec<u32>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Default, Clone, Copy, PartialEq)]
pub enum Section {
    #[default]
    Stacks,
    /// Go's `runtime.MemStats`.
    Statistics,
    Mappings,
}

#[derive(Default)]
pub struct Parser {
    /// None until the first line.
    pub kind: Option<Kind>,
    pub section: Section,
    pub records: Vec<Record>,
    pub symbols: Vec<Symbol>,
    pub map: MemoryMap,
    pub tally: Tally,
    symbol_lines: Known,
    /// Whether comments are about the last record. They are not after a line that was not understood.
    is_in_record: bool,
}

fn address(word: &str) -> Option<u64> {
    hexadecimal(word.strip_prefix("0x")?.as_bytes())
}

impl Symbol {
    fn parse(address: u64, text: &str) -> Self {
        let Some((function, rest)) = text.split_once("+0x") else { return Self { address, ..Self::default() } };
        let (offset, place) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        let (file, line) = place.trim().rsplit_once(':').unwrap_or_default();
        Self {
            address,
            function: function.trim().into(),
            entry: address.wrapping_sub(hexadecimal(offset.as_bytes()).unwrap_or(0)),
            file: file.into(),
            line: line.parse().unwrap_or(0),
        }
    }
}

impl Parser {
    /// False if the line is not understood.
    pub fn add_line(&mut self, bytes: &[u8]) -> bool {
        let text = String::from_utf8_lossy(bytes);
        let line = text.trim();
        if let Some(comment) = line.strip_prefix('#') {
            self.add_comment(comment.trim_start());
            return true;
        }
        if line.is_empty() {
            return true;
        }
        self.is_in_record = false;
        let is_understood = self.add_content(line);
        if is_understood {
            self.tally.add_understood(bytes);
        } else {
            self.tally.add_stray(bytes);
        }
        is_understood
    }

    fn add_content(&mut self, line: &str) -> bool {
        let Some(kind) = &mut self.kind else {
            self.kind = Kind::parse(line);
            return self.kind.is_some();
        };
        if matches!(line, "MAPPED_LIBRARIES:" | "--- Memory map: ---") {
            self.section = Section::Mappings;
            return true;
        }
        if self.section == Section::Mappings {
            return self.map.add_line(line);
        }
        let Some((numbers, stack)) = line.split_once('@') else {
            return if let Kind::Contention(contention) = kind { contention.set(line) } else { false };
        };
        let Some(values) = kind.values(numbers) else { return false };
        let Some(addresses) = stack.split_whitespace().map(address).collect() else { return false };
        self.records.push(Record { values, addresses, symbols: Vec::new(), labels: BTreeMap::new() });
        self.is_in_record = true;
        true
    }

    fn add_comment(&mut self, comment: &str) {
        if comment == "runtime.MemStats" {
            self.section = Section::Statistics;
        }
        if !self.is_in_record {
            return;
        }
        let Some(record) = self.records.last_mut() else { return };
        let (first, rest) = comment.split_once([' ', '\t']).unwrap_or((comment, ""));
        if first == "labels:" {
            record.labels = serde_json::from_str(rest).unwrap_or_default();
        } else if let Some(address) = address(first) {
            record.symbols.push(self.symbol_lines.get(comment.as_bytes(), || {
                self.symbols.push(Symbol::parse(address, rest));
                self.symbols.len() as u32 - 1
            }));
        }
    }
}
