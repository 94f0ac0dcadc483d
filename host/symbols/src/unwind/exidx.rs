//! 32-bit Arm's exception tables, which it has in place of `.eh_frame`.
//!
//! They describe the body of each function, and not its prologue or its epilogues.

use super::rule::{Rule, Source};
use crate::elf::Elf;
use object::Endian;

const SP: u8 = 13;
const LR: u8 = 14;
const PC: u8 = 15;
/// In place of the instructions of code that has none.
const CANNOT_UNWIND: u32 = 1;

/// A section, as words.
#[derive(Debug, Default)]
struct Words {
    address: u32,
    words: Vec<u32>,
}

impl Words {
    fn load(elf: &Elf, name: &str) -> Option<Self> {
        let words = elf.section(name)?.as_chunks().0.iter().map(|word| elf.endian.read_u32(*word)).collect();
        Some(Self { address: elf.section_address(name)? as u32, words })
    }

    /// Where a word points: it holds a signed 31-bit distance from itself.
    fn target(&self, index: usize) -> u32 {
        self.address.wrapping_add(4 * index as u32).wrapping_add_signed((self.words[index] << 1) as i32 >> 1)
    }
}

#[derive(Debug)]
pub(crate) struct ExceptionTables {
    /// Pairs of words, by address: a function, and its instructions or where in `long` they are.
    index: Words,
    long: Words,
    starts: Vec<u32>,
}

impl ExceptionTables {
    pub fn load(elf: &Elf) -> Option<Self> {
        let index = Words::load(elf, ".ARM.exidx")?;
        let starts = (0..index.words.len() / 2).map(|pair| index.target(2 * pair) & !1).collect();
        Some(Self { index, long: Words::load(elf, ".ARM.extab").unwrap_or_default(), starts })
    }

    fn entry_at(&self, address: u64) -> Option<usize> {
        let entry = self.starts.partition_point(|start| u64::from(*start) <= address).checked_sub(1)?;
        (self.index.words[2 * entry + 1] != CANNOT_UNWIND).then_some(entry)
    }

    pub fn start_of(&self, address: u64) -> Option<u64> {
        Some(self.starts[self.entry_at(address)?].into())
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let at = 2 * self.entry_at(address)? + 1;
        let words = match self.index.words[at] {
            0x8000_0000.. => &self.index.words[at..=at],
            _ => self.long.words.get(self.index.target(at).wrapping_sub(self.long.address) as usize / 4..)?,
        };
        // Before the instructions stands a standard routine's number or another's address, and maybe a count of words.
        let (words, more, skipped) = match words.first()?.to_be_bytes() {
            [0x80, ..] => (words, 0, 1),
            [0x81 | 0x82, more, ..] => (words, more, 2),
            [..0x80, ..] => (&words[1..], words.get(1)?.to_be_bytes()[0], 1),
            _ => return None,
        };
        interpret(words.get(..=more.into())?.iter().flat_map(|word| word.to_be_bytes()).skip(skipped))
    }
}

/// Each instruction pops registers or moves a virtual stack pointer, which ends as the caller's.
fn interpret(mut code: impl Iterator<Item = u8>) -> Option<Rule> {
    let mut base = SP;
    let mut offset = 0;
    let mut saved = Vec::new();
    while let Some(first) = code.next() {
        let low = |bits: u32| i64::from(first) & ((1 << bits) - 1);
        let (popped, step) = match first {
            0x00..=0x3f => (0, 4 * low(6) + 4),
            0x40..=0x7f => (0, -4 * low(6) - 4),
            0x80..=0x8f => (Some(low(4) << 12 | i64::from(code.next()?) << 4).filter(|mask| *mask != 0)?, 0),
            0x90..=0x9f if saved.is_empty() => {
                base = first & 15;
                offset = 0;
                continue;
            }
            0xa0..=0xaf => (((2 << low(3)) - 1) << 4 | i64::from(first & 8 != 0) << LR, 0),
            0xb0 => break,
            0xb1 => (i64::from(code.next()? & 15), 0),
            0xb2 => (0, 0x204 + 4 * unsigned_leb128(&mut code)?),
            // Floating-point registers are only stepped over. The older form has a word of padding.
            0xb3 => (0, 8 * i64::from(code.next()? & 15) + 12),
            0xb8..=0xbf => (0, 8 * low(3) + 12),
            0xc8 | 0xc9 => (0, 8 * i64::from(code.next()? & 15) + 8),
            0xd0..=0xd7 => (0, 8 * low(3) + 8),
            _ => return None,
        };
        for register in (0..=PC).filter(|register| popped >> register & 1 != 0) {
            saved.push((register, offset));
            offset += 4;
        }
        offset += step;
    }
    Some(Rule {
        cfa: Source::Register(base, offset),
        return_register: if saved.iter().any(|(register, _)| *register == PC) { PC } else { LR },
        // A signal's frame holds all the registers, the stack pointer among them.
        is_signal: saved.iter().any(|(register, _)| *register == SP),
        registers: saved.into_iter().map(|(register, at)| (register, Source::Saved(at - offset))).collect(),
    })
}

fn unsigned_leb128(code: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut value = 0;
    for (shift, byte) in (0..35).step_by(7).zip(code) {
        value |= i64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
