//! A program or a library that may be probed: its functions, and what it takes from others.

use super::flow::{Machine, Step};
use crate::{binaries::Binary, elf::Elf};
use foldhash::HashMap;
use object::{LittleEndian, elf};
use std::{ops::Range, sync::Arc};
use tracehost_model::text;

/// A larger function is taken for a damaged symbol.
const MAX_FUNCTION: u64 = 16 << 20;
const STUB_SIZE: u64 = 16;

/// A symbol of code.
pub(super) struct Function {
    pub symbol: String,
    pub address: u64,
    /// 0 if it is not stated.
    pub size: u64,
    /// Whether this code only chooses the real function, as the program starts.
    pub is_chooser: bool,
    pub is_exported: bool,
}

/// What the loader puts into an entry of the global offset table.
pub(super) enum Slot {
    /// The function of this name, of any file.
    Import(String),
    /// The answer of one of the file's own choosers. Its name is empty if it has no symbol.
    Chooser(String),
}

/// A file that a search for probes looks at.
pub struct CodeFile {
    /// As the user knows it.
    pub name: String,
    /// A path on the target that opens it.
    pub path: String,
    /// Whether patterns are matched in it. Calls may lead to the others too.
    pub is_searched: bool,
    /// Its code and its debug information.
    pub binary: Arc<Binary>,
}

/// Such a file, with its tables read.
pub(super) struct Opened<'a> {
    pub file: &'a CodeFile,
    pub elf: &'a Elf,
    pub machine: Machine,
    /// By address.
    pub functions: Vec<Function>,
    /// By address.
    slots: HashMap<u64, Slot>,
}

fn entries<T: object::Pod>(elf: &Elf, section: &str) -> Vec<T> {
    let bytes = elf.section(section).unwrap_or_default();
    object::pod::slice_from_all_bytes(&bytes).map(<[T]>::to_vec).unwrap_or_default()
}

/// A table's symbols, with their names.
fn symbols(elf: &Elf, table: &str, names: &str) -> Vec<(elf::Sym64<LittleEndian>, String)> {
    let names = elf.section(names).unwrap_or_default();
    let named = |symbol: elf::Sym64<LittleEndian>| {
        let name = text::c_string(names.get(symbol.st_name.get(LittleEndian) as usize..).unwrap_or_default());
        (symbol, name.split('@').next().unwrap_or_default().to_string())
    };
    entries(elf, table).into_iter().map(named).collect()
}

fn is_defined(symbol: &elf::Sym64<LittleEndian>) -> bool {
    symbol.st_shndx.get(LittleEndian) != elf::SHN_UNDEF
}

fn function((symbol, name): (elf::Sym64<LittleEndian>, String), is_exported: bool) -> Option<Function> {
    (is_defined(&symbol) && matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)).then(|| Function {
        symbol: name,
        address: symbol.st_value.get(LittleEndian),
        size: symbol.st_size.get(LittleEndian),
        is_chooser: symbol.st_type() == elf::STT_GNU_IFUNC,
        is_exported,
    })
}

impl<'a> Opened<'a> {
    /// None unless it has 64-bit code for x86 or Arm.
    pub fn new(file: &'a CodeFile) -> Option<Self> {
        let elf = file.binary.code.as_deref().filter(|elf| elf.is_64 && elf.endian == object::Endianness::Little)?;
        let machine = match elf.machine {
            elf::EM_X86_64 => Machine::X86_64,
            elf::EM_AARCH64 => Machine::Aarch64,
            _ => return None,
        };
        let dynamic = symbols(elf, ".dynsym", ".dynstr");
        let dynamic_names: Vec<String> = dynamic.iter().map(|(_, name)| name.clone()).collect();
        let mut functions: Vec<Function> = dynamic.into_iter().filter_map(|symbol| function(symbol, true)).collect();
        let mini = elf.mini_debug_info();
        for table in [file.binary.debug.as_deref().unwrap_or(elf)].into_iter().chain(&mini) {
            functions
                .extend(symbols(table, ".symtab", ".strtab").into_iter().filter_map(|symbol| function(symbol, false)));
        }
        functions.sort_by_key(|function| function.address);
        let mut opened = Self { file, elf, machine, functions, slots: HashMap::default() };
        opened.read_slots(&dynamic_names);
        Some(opened)
    }

    fn read_slots(&mut self, dynamic_names: &[String]) {
        for section in [".rela.dyn", ".rela.plt"] {
            for relocation in entries::<elf::Rela64<LittleEndian>>(self.elf, section) {
                let index = relocation.r_sym(LittleEndian, false) as usize;
                let slot = match relocation.r_type(LittleEndian, false) {
                    elf::R_X86_64_IRELATIVE | elf::R_AARCH64_IRELATIVE => {
                        let chooser = self.function_at(relocation.r_addend.get(LittleEndian).cast_unsigned());
                        Slot::Chooser(chooser.map(|chooser| chooser.symbol.clone()).unwrap_or_default())
                    }
                    _ if index == 0 || index >= dynamic_names.len() => continue,
                    _ => Slot::Import(dynamic_names[index].clone()),
                };
                self.slots.insert(relocation.r_offset.get(LittleEndian), slot);
            }
        }
    }

    /// A function that starts at an address. If it is a chooser, that symbol, and not the name of its own code.
    pub fn function_at(&self, address: u64) -> Option<&Function> {
        let later = &self.functions[self.functions.partition_point(|function| function.address < address)..];
        later.iter().take_while(|function| function.address == address).max_by_key(|function| function.is_chooser)
    }

    /// The last function that starts at or before an address.
    fn function_before(&self, address: u64) -> Option<&Function> {
        self.functions[..self.functions.partition_point(|function| function.address <= address)].last()
    }

    /// The function, or the separate part of one, that holds an address.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let stated = self
            .function_before(address)
            .map(|function| function.address..function.address.saturating_add(function.size));
        stated.filter(|code| code.contains(&address)).or_else(|| self.file.binary.unwind_tables().function_at(address))
    }

    pub fn steps(&self, code: Range<u64>) -> Option<Vec<Step>> {
        let size = code.end - code.start;
        if size > MAX_FUNCTION {
            return None;
        }
        self.machine.sweep(&self.elf.code_at(code.start, size)?, code)
    }

    pub fn slot_at(&self, address: u64) -> Option<&Slot> {
        self.slots.get(&address)
    }

    /// The slot that is jumped through, if a stub of the procedure linkage table is at this address.
    pub fn slot_of_stub(&self, address: u64) -> Option<&Slot> {
        let slot = self.machine.slot_of_stub(&self.elf.code_at(address, STUB_SIZE)?, address)?;
        if self.function_at(address).is_some() { None } else { self.slot_at(slot) }
    }
}
