//! `perf-PID.map`, in which a JIT compiler names its code. The file only grows, so a later line wins over all that it
//! covers.

use std::collections::BTreeMap;
use tracehost_model::Symbol;

/// A range of addresses that no later line covers.
#[derive(Clone, Copy)]
struct Piece {
    end: u64,
    line: usize,
}

#[derive(Default)]
pub(crate) struct PerfMap {
    lines: Vec<Symbol>,
    /// By their starts.
    pieces: BTreeMap<u64, Piece>,
}

fn parse_line(line: &str) -> Option<Symbol> {
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim().split_once([' ', '\t'])?;
    let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
    Some(Symbol { start: hex(start)?, size: hex(size)?.max(1), name: name.trim_start().into() })
}

impl PerfMap {
    pub fn parse(text: &[u8]) -> Self {
        let mut map = Self::default();
        for symbol in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines().filter_map(parse_line) {
            map.add(symbol);
        }
        map
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, piece)) = self.pieces.range_mut(..address).next_back().filter(|(_, piece)| piece.end > address)
        {
            let tail = *piece;
            piece.end = address;
            self.pieces.insert(address, tail);
        }
    }

    fn add(&mut self, symbol: Symbol) {
        let end = symbol.start.saturating_add(symbol.size);
        self.split_at(symbol.start);
        self.split_at(end);
        while let Some((&replaced, _)) = self.pieces.range(symbol.start..end).next() {
            self.pieces.remove(&replaced);
        }
        self.pieces.insert(symbol.start, Piece { end, line: self.lines.len() });
        self.lines.push(symbol);
    }

    pub fn find(&self, address: u64) -> Option<&Symbol> {
        let (_, piece) = self.pieces.range(..=address).next_back()?;
        (address < piece.end).then(|| &self.lines[piece.line])
    }
}

#[cfg(test)]
mod tests {
    use super::PerfMap;

    #[test]
    fn a_later_line_wins_over_all_that_it_covers_and_no_more() {
        let map = PerfMap::parse(b"120 20 inner\n1f0 20 edge\n100 100 outer\r\n0x180 0x10 patch in [it]\nnonsense\n");
        let names = [0xff, 0x128, 0x180, 0x190, 0x1ff, 0x200, 0x210].map(|at| map.find(at).map_or("", |it| &it.name));
        assert_eq!(names, ["", "outer", "patch in [it]", "outer", "outer", "edge", ""]);
    }
}
