//! Go's table of functions and lines, which stripping leaves in place because the runtime needs it.
//!
//! The layouts are those of Go 1.16 and later, as the runtime's `symtab.go` has them.

use crate::{dwarf::Scope, elf::Elf};
use gimli::{EndianSlice, Reader, RunTimeEndian};
use tracehost_model::text;

const MAGIC_1_16: u64 = 0xffff_fffa;
const MAGIC_1_18: u64 = 0xffff_fff0;
const MAGIC_1_20: u64 = 0xffff_fff1;

/// Positions among the 32-bit fields that follow a function's entry address.
const FIELD_NAME: u64 = 0;
const FIELD_PC_FILE: u64 = 4;
const FIELD_PC_LINE: u64 = 5;
const FIELD_UNIT: u64 = 7;

pub(crate) struct GoTable {
    bytes: Vec<u8>,
    endian: RunTimeEndian,
    /// The size of the shortest instruction.
    quantum: u64,
    /// The size of each number in the table of functions.
    entry_size: u64,
    text_start: u64,
    function_count: u64,
    /// The offsets of the tables.
    names: u64,
    units: u64,
    files: u64,
    programs: u64,
    functions: u64,
}

fn number(bytes: &[u8], endian: RunTimeEndian, at: u64, size: u64) -> Option<u64> {
    EndianSlice::new(bytes.get(usize::try_from(at).ok()?..)?, endian).read_address(size as u8).ok()
}

impl GoTable {
    pub fn read(elf: &Elf) -> Option<Self> {
        let bytes = elf.section(".gopclntab").or_else(|| elf.section(".data.rel.ro.gopclntab"))?;
        let endian = crate::dwarf::endian(elf);
        let (quantum, word_size) = (u64::from(*bytes.get(6)?), u64::from(*bytes.get(7)?));
        let word = |index: u64| number(&bytes, endian, 8 + index * word_size, word_size);
        // No offset in a table that fits in memory is larger, and so no sum of a few overflows.
        let offset = |index: u64| word(index).filter(|offset| *offset <= bytes.len() as u64);
        let (text_start, entry_size, first_table) = match number(&bytes, endian, 0, 4)? {
            MAGIC_1_16 => (0, word_size, 2),
            // Where the loader fills the address in, the file has 0.
            MAGIC_1_18 | MAGIC_1_20 => (word(2).filter(|start| *start != 0).or(elf.section_address(".text"))?, 4, 3),
            _ => return None,
        };
        let [names, units, files, programs, functions] = [0, 1, 2, 3, 4].map(|table| offset(first_table + table));
        Some(Self {
            endian,
            quantum,
            entry_size,
            text_start,
            function_count: offset(0)?,
            names: names?,
            units: units?,
            files: files?,
            programs: programs?,
            functions: functions?,
            bytes,
        })
    }

    fn number(&self, at: u64, size: u64) -> Option<u64> {
        number(&self.bytes, self.endian, at, size)
    }

    fn string(&self, at: u64) -> Option<String> {
        Some(text::c_string(self.bytes.get(at as usize..)?).into())
    }

    /// The address of a function. One past the last is the end of the code.
    fn entry(&self, index: u64) -> Option<u64> {
        self.number(self.functions + 2 * index * self.entry_size, self.entry_size)?.checked_add(self.text_start)
    }

    fn function_at(&self, address: u64) -> Option<u64> {
        let (mut low, mut high) = (0, self.function_count);
        if !(self.entry(low)?..self.entry(high)?).contains(&address) {
            return None;
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.entry(middle)? <= address { low = middle } else { high = middle }
        }
        Some(low)
    }

    /// Runs a table of changes to a value and to the address, until it has passed `offset` in the function.
    fn value_at(&self, program: u64, offset: u64) -> Option<u32> {
        let mut steps = EndianSlice::new(self.bytes.get((self.programs + program) as usize..)?, self.endian);
        let (mut value, mut end) = (-1i64, 0u64);
        while end <= offset {
            let change = steps.read_uleb128().ok()?;
            if program == 0 || (change == 0 && end > 0) {
                return None;
            }
            value = value.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            end = end.checked_add(steps.read_uleb128().ok()?.checked_mul(self.quantum)?)?;
        }
        u32::try_from(value).ok()
    }

    /// The function at an address, and the line of whatever was inlined into it there.
    pub fn scope(&self, address: u64) -> Option<Scope> {
        let index = self.function_at(address)?;
        let record = self.number(self.functions + (2 * index + 1) * self.entry_size, self.entry_size)?;
        let fields = self.functions + u64::from(u32::try_from(record).ok()?) + self.entry_size;
        let field = |position: u64| self.number(fields + 4 * position, 4);
        let offset = address - self.entry(index)?;
        let file = || {
            let in_unit = u64::from(self.value_at(field(FIELD_PC_FILE)?, offset)?);
            self.string(self.files + self.number(self.units + 4 * (field(FIELD_UNIT)? + in_unit), 4)?)
        };
        Some(Scope {
            name: Some(self.string(self.names + field(FIELD_NAME)?)?),
            file: file(),
            line: self.value_at(field(FIELD_PC_LINE)?, offset).unwrap_or(0),
        })
    }
}
