//! Call frame information: for an address, how to find the caller's registers.

use crate::{binaries::Binary, dwarf::endian, elf::Elf, exidx::ExceptionTables};
use gimli::{BaseAddresses, CfaRule, CieOrFde, EndianSlice, RegisterRule, RunTimeEndian, UnwindContext, UnwindSection};
use tracehost_model::VirtualAddress;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// How to compute a value. CFA is the canonical frame address: the caller's stack pointer.
#[derive(Debug, Clone)]
pub(crate) enum Source {
    /// Saved at this offset from the CFA.
    Saved(i64),
    /// A register's value plus an offset.
    Register(u8, i64),
    /// The CFA plus an offset.
    Frame(i64),
    /// A DWARF expression, and whether it gives the address of the value.
    Expression(Box<[u8]>, bool),
    Undefined,
}

#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub cfa: Source,
    pub registers: Box<[(u8, Source)]>,
    pub return_register: u8,
    /// A signal handler returns to an instruction, not to just after a call.
    pub is_signal: bool,
}

#[derive(Debug)]
struct Table {
    bytes: Vec<u8>,
    is_eh: bool,
    endian: RunTimeEndian,
    address_size: u8,
    bases: BaseAddresses,
    /// Each entry's first address and its offset in the section, by address.
    index: Vec<(u64, usize)>,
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

fn index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let (mut entries, mut index) = (section.entries(bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry {
            index.extend(partial.parse(S::cie_from_offset).ok().map(|entry| (entry.initial_address(), entry.offset())));
        }
    }
    index.sort_unstable();
    index
}

fn rule<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    let entry = section
        .fde_from_offset(bases, offset.into(), S::cie_from_offset)
        .ok()
        .filter(|entry| entry.contains(address))?;
    let row = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    let number = |register: gimli::Register| u8::try_from(register.0).ok().filter(|number| *number < 32);
    let program = |at: &gimli::UnwindExpression<usize>, is_address| {
        Some(Source::Expression(at.get(section).ok()?.0.slice().into(), is_address))
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => Source::Register(number(*register)?, *offset),
        CfaRule::Expression(at) => program(at, false)?,
    };
    let registers = row.registers().filter_map(|(register, rule)| {
        let source = match rule {
            RegisterRule::Offset(offset) => Source::Saved(*offset),
            RegisterRule::ValOffset(offset) => Source::Frame(*offset),
            RegisterRule::Register(other) => Source::Register(number(*other)?, 0),
            RegisterRule::Expression(at) => program(at, true)?,
            RegisterRule::ValExpression(at) => program(at, false)?,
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
}

impl Binary {
    pub(crate) fn rule(&self, address: VirtualAddress, context: &mut UnwindContext<usize>) -> Option<Rule> {
        let tables = self.tables.get_or_init(|| {
            let own = self.code.as_deref().and_then(|code| Table::load(code, ".eh_frame"));
            let debug =
                [&self.debug, &self.code].into_iter().flatten().find_map(|elf| Table::load(elf, ".debug_frame"));
            Tables {
                dwarf: own.into_iter().chain(debug).collect(),
                arm: self.code.as_deref().and_then(ExceptionTables::load),
            }
        });
        let exact = tables.dwarf.iter().find_map(|table| {
            let (_, offset) = table.index[table.index.partition_point(|entry| entry.0 <= address.0).checked_sub(1)?];
            with_section!(table, rule(offset, address.0, context))
        });
        exact.or_else(|| tables.arm.as_ref()?.rule(address.0))
    }
}
