//! Go's tables of functions, lines, inlined calls and frame sizes, which stripping leaves in place because the
//! runtime needs them.
//!
//! The layouts are those of Go 1.16 and later, as the runtime's `symtab.go` has them.

use crate::{dwarf::Scope, elf::Elf};
use gimli::{EndianSlice, Reader, RunTimeEndian};
use tracehost_model::text;

/// Positions among the 32-bit fields that follow a function's entry address.
const FIELD_NAME: u64 = 0;
const FIELD_PC_SP: u64 = 3;
const FIELD_PC_FILE: u64 = 4;
const FIELD_PC_LINE: u64 = 5;
const FIELD_PC_TABLE_COUNT: u64 = 6;
const FIELD_UNIT: u64 = 7;
/// Positions in the two lists that follow those fields.
const PC_TABLE_INLINE_INDEX: u64 = 2;
const DATA_INLINE_TREE: u64 = 3;
const NO_DATA: u64 = u32::MAX as u64;

const FLAG_TOP_FRAME: u8 = 1;
const FLAG_WRITES_SP: u8 = 2;
/// The position of `text` among the words of the runtime's `moduledata`.
const MODULE_TEXT: u64 = 22;
const MAX_INLINE_DEPTH: usize = 256;

/// The release with which a layout came.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Version {
    Go116,
    Go118,
    Go120,
}

/// A function's frame at one instruction.
pub(crate) enum GoFrame {
    /// So many bytes lie below the stack pointer with which it was entered.
    Size(u32),
    /// The function moves to another stack.
    SwitchesStack,
    Outermost,
}

pub(crate) struct GoTable {
    bytes: Vec<u8>,
    endian: RunTimeEndian,
    version: Version,
    /// The size of the shortest instruction.
    quantum: u64,
    word_size: u64,
    text_start: u64,
    /// The address that the offsets of functions' data count from.
    function_data: Option<u64>,
    function_count: u64,
    /// The offsets of the tables.
    names: u64,
    units: u64,
    files: u64,
    programs: u64,
    functions: u64,
}

/// One function's record.
struct Function<'a> {
    table: &'a GoTable,
    entry: u64,
    /// The offset of its 32-bit fields.
    fields: u64,
}

fn number(bytes: &[u8], endian: RunTimeEndian, at: u64, size: u64) -> Option<u64> {
    EndianSlice::new(bytes.get(usize::try_from(at).ok()?..)?, endian).read_address(size as u8).ok()
}

impl GoTable {
    pub fn read(elf: &Elf) -> Option<Self> {
        let (section, bytes) =
            [".gopclntab", ".data.rel.ro.gopclntab"].into_iter().find_map(|name| Some((name, elf.section(name)?)))?;
        let endian = crate::dwarf::endian(elf);
        let word_size = u64::from(*bytes.get(7)?);
        let word = |index: u64| number(&bytes, endian, 8 + index * word_size, word_size);
        // No offset in a table that fits in memory is larger, and so no sum of a few overflows.
        let offset = |index: u64| word(index).filter(|offset| *offset <= bytes.len() as u64);
        let version = match number(&bytes, endian, 0, 4)? {
            0xffff_fffa => Version::Go116,
            0xffff_fff0 => Version::Go118,
            0xffff_fff1 => Version::Go120,
            _ => return None,
        };
        let first_table = if version == Version::Go116 { 2 } else { 3 };
        let mut table = Self {
            endian,
            version,
            quantum: u64::from(*bytes.get(6)?),
            word_size,
            text_start: 0,
            function_data: None,
            function_count: offset(0)?,
            names: offset(first_table)?,
            units: offset(first_table + 1)?,
            files: offset(first_table + 2)?,
            programs: offset(first_table + 3)?,
            functions: offset(first_table + 4)?,
            bytes,
        };
        if version >= Version::Go118 {
            table.read_addresses(elf, elf.section_address(section)?)?;
        }
        Some(table)
    }

    /// Finds the runtime's `moduledata`, which starts with the addresses of this table and of its names.
    fn find_module(&self, elf: &Elf, own_address: u64) -> Option<Vec<u8>> {
        let size = self.word_size;
        let is_start = |bytes: &[u8], at: u64| {
            let word = |index: u64| number(bytes, self.endian, at + index * size, size);
            word(0) == Some(own_address) && word(1) == own_address.checked_add(self.names)
        };
        [".go.module", ".noptrdata"].into_iter().filter_map(|name| elf.section(name)).find_map(|mut bytes| {
            let at = (0..bytes.len() as u64).step_by(size as usize).find(|at| is_start(&bytes, *at))?;
            Some(bytes.split_off(at as usize))
        })
    }

    fn read_addresses(&mut self, elf: &Elf, own_address: u64) -> Option<()> {
        let module = self.find_module(elf, own_address).unwrap_or_default();
        let word = |index: u64| number(&module, self.endian, index * self.word_size, self.word_size);
        // The header has 0 where the loader fills the address in, and since Go 1.26.
        let in_header = self.number(8 + 2 * self.word_size, self.word_size).filter(|start| *start != 0);
        self.text_start = in_header.or(word(MODULE_TEXT)).or(elf.section_address(".text"))?;
        // `gofunc` follows `rodata`, and releases add fields before the two.
        let rodata = elf.section_address(".rodata");
        let first = if self.version == Version::Go118 { 37 } else { 39 };
        let at = (first..first + 8).find(|index| word(*index) == rodata);
        self.function_data = at.and_then(|index| word(index + 1));
        Some(())
    }

    /// Whether [`scopes`](Self::scopes) gives inlined functions.
    pub fn has_inlined_calls(&self) -> bool {
        self.function_data.is_some()
    }

    fn number(&self, at: u64, size: u64) -> Option<u64> {
        number(&self.bytes, self.endian, at, size)
    }

    fn string(&self, at: u64) -> Option<String> {
        Some(text::c_string(self.bytes.get(at as usize..)?).into())
    }

    /// The size of each number in the table of functions.
    fn entry_size(&self) -> u64 {
        if self.version == Version::Go116 { self.word_size } else { 4 }
    }

    /// The address of a function. One past the last is the end of the code.
    fn entry(&self, index: u64) -> Option<u64> {
        self.number(self.functions + 2 * index * self.entry_size(), self.entry_size())?.checked_add(self.text_start)
    }

    fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let mut low = 0;
        let mut high = self.function_count;
        if !(self.entry(low)?..self.entry(high)?).contains(&address) {
            return None;
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.entry(middle)? <= address { low = middle } else { high = middle }
        }
        let record = self.number(self.functions + (2 * low + 1) * self.entry_size(), self.entry_size())?;
        let fields = self.functions + u64::from(u32::try_from(record).ok()?) + self.entry_size();
        Some(Function { table: self, entry: self.entry(low)?, fields })
    }

    /// Whether the address is in Go code.
    pub fn holds(&self, address: u64) -> bool {
        self.function_at(address).is_some()
    }

    /// Runs a table of changes to a value and to the address, until it has passed `offset` in the function.
    fn value_at(&self, program: u64, offset: u64) -> Option<u32> {
        let mut steps = EndianSlice::new(self.bytes.get((self.programs + program) as usize..)?, self.endian);
        let mut value = -1i64;
        let mut end = 0u64;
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

    /// The name of the function that holds an address.
    pub fn name(&self, address: u64) -> Option<String> {
        self.function_at(address)?.name()
    }

    pub fn frame(&self, address: u64) -> Option<GoFrame> {
        let function = self.function_at(address)?;
        let flags = function.kind_bytes()?[1];
        if flags & FLAG_TOP_FRAME != 0 {
            return Some(GoFrame::Outermost);
        }
        if flags & FLAG_WRITES_SP != 0 {
            return Some(GoFrame::SwitchesStack);
        }
        Some(GoFrame::Size(function.value(FIELD_PC_SP, address - function.entry)?))
    }

    /// The functions at an address, innermost first.
    pub fn scopes(&self, elf: &Elf, address: u64) -> Option<Vec<Scope>> {
        let function = self.function_at(address)?;
        let mut offset = address - function.entry;
        let mut scopes = Vec::new();
        while scopes.len() < MAX_INLINE_DEPTH {
            let Some(call) = function.inlined_call(elf, offset) else { break };
            scopes.push(function.scope(call.name, offset));
            offset = call.offset_in_caller;
        }
        scopes.push(function.scope(function.name()?, offset));
        Some(scopes)
    }
}

struct InlinedCall {
    name: String,
    /// That of an instruction whose line is the call's.
    offset_in_caller: u64,
}

impl Function<'_> {
    fn field(&self, position: u64) -> Option<u64> {
        self.table.number(self.fields + 4 * position, 4)
    }

    /// The position of the last fixed field. Go 1.20 put the function's first line before it.
    fn last_field(&self) -> u64 {
        if self.table.version == Version::Go120 { FIELD_UNIT + 2 } else { FIELD_UNIT + 1 }
    }

    /// Its id in the runtime, its flags, padding, and how many pieces of data it has.
    fn kind_bytes(&self) -> Option<&[u8; 4]> {
        self.table.bytes.get((self.fields + 4 * self.last_field()) as usize..)?.first_chunk()
    }

    fn name(&self) -> Option<String> {
        self.table.string(self.table.names + self.field(FIELD_NAME)?)
    }

    /// The value at an offset, in the table that a field points to.
    fn value(&self, position: u64, offset: u64) -> Option<u32> {
        self.table.value_at(self.field(position)?, offset)
    }

    fn scope(&self, name: String, offset: u64) -> Scope {
        let table = self.table;
        let file = || {
            let in_unit = u64::from(self.value(FIELD_PC_FILE, offset)?);
            table.string(table.files + table.number(table.units + 4 * (self.field(FIELD_UNIT)? + in_unit), 4)?)
        };
        Scope { name: Some(name), file: file(), line: self.value(FIELD_PC_LINE, offset).unwrap_or(0) }
    }

    fn inlined_call(&self, elf: &Elf, offset: u64) -> Option<InlinedCall> {
        let table = self.table;
        let pc_tables = self.field(FIELD_PC_TABLE_COUNT)?;
        if pc_tables <= PC_TABLE_INLINE_INDEX || u64::from(self.kind_bytes()?[3]) <= DATA_INLINE_TREE {
            return None;
        }
        let lists = self.last_field() + 1;
        let index = u64::from(self.value(lists + PC_TABLE_INLINE_INDEX, offset)?);
        let tree = self.field(lists + pc_tables + DATA_INLINE_TREE).filter(|tree| *tree != NO_DATA)?;
        let size = if table.version == Version::Go120 { 16 } else { 20 };
        let name_at = if table.version == Version::Go120 { 4 } else { 12 };
        let call = elf.bytes_at(table.function_data?.checked_add(tree + index * size)?, size)?;
        Some(InlinedCall {
            name: table.string(table.names + number(&call, table.endian, name_at, 4)?)?,
            offset_in_caller: number(&call, table.endian, name_at + 4, 4)?,
        })
    }
}
