//! Call frame information: for an address, how to find the caller's registers.

use super::{
    exidx::ExceptionTables,
    rule::{Rule, Source},
};
use crate::{binaries::Binary, dwarf::endian, elf::Elf};
use gimli::{BaseAddresses, CfaRule, CieOrFde, EndianSlice, RegisterRule, RunTimeEndian, UnwindContext, UnwindSection};
use std::ops::Range;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

#[derive(Debug)]
struct Table {
    bytes: Vec<u8>,
    is_eh: bool,
    endian: RunTimeEndian,
    address_size: u8,
    bases: BaseAddresses,
    /// By address.
    index: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    start: u64,
    length: u32,
    /// Where it is in the section.
    offset: u32,
}

#[derive(Debug)]
pub(crate) struct Tables {
    dwarf: Vec<Table>,
    arm: Option<ExceptionTables>,
}

macro_rules! with_section {
    ($table:expr, $function:ident($($argument:expr),*)) => {
        if $table.is_eh {
            let mut section = gimli::EhFrame::new(&$table.bytes, $table.endian);
            section.set_address_size($table.address_size);
            section.set_vendor(gimli::Vendor::AArch64);
            $function(&section, &$table.bases, $($argument),*)
        } else {
            let mut section = gimli::DebugFrame::new(&$table.bytes, $table.endian);
            section.set_address_size($table.address_size);
            section.set_vendor(gimli::Vendor::AArch64);
            $function(&section, &$table.bases, $($argument),*)
        }
    };
}

fn index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<Entry> {
    let mut entries = section.entries(bases);
    let mut index = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
        {
            index.push(Entry {
                start: entry.initial_address(),
                length: entry.len() as u32,
                offset: entry.offset() as u32,
            });
        }
    }
    index.sort_unstable_by_key(|entry| (entry.start, entry.length));
    index
}

fn rule<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    let row = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    let number = |gimli::Register(register)| u8::try_from(register).ok().filter(|number| *number < 32);
    let program = |at: &gimli::UnwindExpression<usize>| {
        let gimli::Expression(bytes) = at.get(section).ok()?;
        Some(Box::from(bytes.slice()))
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => Source::Register(number(*register)?, *offset),
        CfaRule::Expression(at) => Source::Expression(program(at)?),
    };
    let registers = row.registers().filter_map(|(register, rule)| {
        let source = match rule {
            RegisterRule::Offset(offset) => Source::Saved(*offset),
            RegisterRule::ValOffset(offset) => Source::Frame(*offset),
            RegisterRule::Register(other) => Source::Register(number(*other)?, 0),
            RegisterRule::Expression(at) => Source::SavedAtExpression(program(at)?),
            RegisterRule::ValExpression(at) => Source::Expression(program(at)?),
            RegisterRule::Undefined => Source::Undefined,
            _ => return None,
        };
        Some((number(*register)?, source))
    });
    Some(Rule {
        cfa,
        registers: registers.collect(),
        return_register: number(entry.cie().return_address_register())?,
        is_signal: entry.is_signal_trampoline(),
    })
}

impl Table {
    fn load(elf: &Elf, name: &str) -> Option<Self> {
        let bases = BaseAddresses::default()
            .set_eh_frame(elf.section_address(name)?)
            .set_text(elf.section_address(".text").unwrap_or(0));
        let address_size = if elf.is_64 { 8 } else { 4 };
        let mut table = Self {
            bytes: elf.section(name)?,
            is_eh: name == ".eh_frame",
            endian: endian(elf),
            address_size,
            bases,
            index: Vec::new(),
        };
        table.index = with_section!(table, index());
        Some(table)
    }

    fn entry_at(&self, address: u64) -> Option<&Entry> {
        let entry = self.index[..self.index.partition_point(|entry| entry.start <= address)].last()?;
        (address - entry.start < entry.length.into()).then_some(entry)
    }
}

impl Tables {
    pub fn load(binary: &Binary) -> Self {
        let own = binary.code.as_deref().and_then(|code| Table::load(code, ".eh_frame"));
        let mut files = [&binary.debug, &binary.code].into_iter().flatten();
        let debug = files.find_map(|elf| Table::load(elf, ".debug_frame"));
        Self {
            dwarf: own.into_iter().chain(debug).collect(),
            arm: binary.code.as_deref().and_then(ExceptionTables::load),
        }
    }

    /// The rule of DWARF's tables, which describe every instruction.
    pub(super) fn exact_rule(&self, address: u64, context: &mut UnwindContext<usize>) -> Option<Rule> {
        self.dwarf.iter().find_map(|table| {
            let offset = table.entry_at(address)?.offset as usize;
            with_section!(table, rule(offset, address, context))
        })
    }

    /// Whether 64-bit code has anything on the stack at an address, beyond what its caller left there.
    pub fn has_frame_at(&self, address: u64) -> Option<bool> {
        const X86_AT_ENTRY: Source = Source::Register(7, 8);
        const AARCH64_AT_ENTRY: Source = Source::Register(31, 0);
        let rule = self.exact_rule(address, &mut UnwindContext::new())?;
        Some(![X86_AT_ENTRY, AARCH64_AT_ENTRY].contains(&rule.cfa))
    }

    /// The rule of Arm's tables, which describe only a function's body.
    pub(super) fn body_rule(&self, address: u64) -> Option<Rule> {
        self.arm.as_ref()?.rule(address)
    }

    /// The function at an address, by DWARF's tables.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let entry = self.dwarf.iter().find_map(|table| table.entry_at(address))?;
        Some(entry.start..entry.start.saturating_add(entry.length.into()))
    }

    /// Where the code starts that one entry of any table describes. Arm's linker merges neighbours that unwind alike.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        self.function_at(address).map(|function| function.start).or_else(|| self.arm.as_ref()?.start_of(address))
    }
}
