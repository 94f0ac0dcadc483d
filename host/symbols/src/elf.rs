//! One ELF file. Opening it reads only the headers and the build id; sections are read when asked for.

use crate::{
    analysis::{InstructionSet, end_of_function},
    disassemble::Encoding,
    symbol_table::SymbolTable,
};
use object::{
    Endianness, elf,
    read::elf::{CompressionHeader, FileHeader, NoteIterator, ProgramHeader, SectionHeader, Sym},
};
use std::io::{BufReader, Read, Write};
use tracehost_model::{BuildId, FileOffset, FileRange, VirtualAddress, text};

/// The most that one compressed section may expand to.
const MAX_SECTION: u64 = 4 << 30;
/// How much is inflated at a time. zlib copies its window of 32 KiB after each step.
const BLOCK: usize = 256 << 10;
/// How many of a file's symbols that have no size get one from their instructions.
const MAX_SWEPT_SYMBOLS: usize = 1000;

/// How much a file says about its code, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quality {
    /// Only dynamic symbols.
    Stripped,
    /// A symbol table, perhaps as MiniDebugInfo.
    Symbols,
    /// DWARF.
    DebugInfo,
}

#[derive(Debug)]
struct Section {
    name: String,
    address: u64,
    size: u64,
    is_code: bool,
    is_compressed: bool,
    /// Empty if the section takes no room in the file.
    data: FileRange,
    link: u32,
}

#[derive(Debug)]
struct Segment {
    offset: u64,
    size: u64,
    address: u64,
    is_code: bool,
}

/// An ELF file.
#[derive(Debug)]
pub struct Elf {
    /// Its bytes.
    pub file: FileRange,
    /// Its GNU build id.
    pub build_id: Option<BuildId>,
    pub(crate) endian: Endianness,
    pub(crate) is_64: bool,
    pub(crate) machine: u16,
    /// The address of its entry point, or 0.
    pub(crate) entry: u64,
    is_relocatable: bool,
    segments: Vec<Segment>,
    sections: Vec<Section>,
}

/// A section's bytes.
pub(crate) enum Content {
    Plain(FileRange),
    Compressed(Box<dyn Read>),
}

/// What stands before the bytes of a compressed section.
struct Compression {
    /// An `ELFCOMPRESS_` constant.
    kind: u32,
    /// Once decompressed.
    size: u64,
    header_size: usize,
}

impl Compression {
    fn parse<C: CompressionHeader<Endian = Endianness>>(bytes: &[u8], endian: Endianness) -> Option<Self> {
        let (header, _) = object::pod::from_bytes::<C>(bytes).ok()?;
        Some(Self { kind: header.ch_type(endian), size: header.ch_size(endian).into(), header_size: size_of::<C>() })
    }

    /// The older form, in a section whose name starts with `.zdebug`.
    fn from_zdebug(bytes: &[u8]) -> Option<Self> {
        let size = u64::from_be_bytes(*bytes.get(4..)?.first_chunk()?);
        Some(Self { kind: elf::ELFCOMPRESS_ZLIB, size, header_size: 12 })
    }
}

fn table<T: object::Pod>(file: &FileRange, offset: u64, count: usize) -> Option<Vec<T>> {
    let bytes = file.slice(offset, (count * size_of::<T>()) as u64).to_vec().ok()?;
    let (entries, _) = object::pod::slice_from_bytes::<T>(&bytes, count).ok()?;
    Some(entries.to_vec())
}

/// The GNU build id among ELF notes.
pub(crate) fn build_id_in<H: FileHeader>(endian: H::Endian, align: H::Word, notes: &[u8]) -> Option<BuildId> {
    let mut notes = NoteIterator::<H>::new(endian, align, notes).ok()?;
    let note = std::iter::from_fn(|| notes.next().ok()?)
        .find(|note| note.name() == b"GNU" && note.n_type(endian) == elf::NT_GNU_BUILD_ID)?;
    BuildId::new(note.desc())
}

impl Elf {
    /// None if it is not an ELF file, or its headers are damaged.
    pub fn open(file: FileRange) -> Option<Self> {
        match file.slice(0, 5).to_vec().ok()?.strip_prefix(b"\x7fELF")? {
            [elf::ELFCLASS64] => Self::parse::<elf::FileHeader64<Endianness>>(file),
            _ => Self::parse::<elf::FileHeader32<Endianness>>(file),
        }
    }

    fn parse<H: FileHeader<Endian = Endianness>>(file: FileRange) -> Option<Self> {
        let header = table::<H>(&file, 0, 1)?[0];
        let endian = header.endian().ok()?;
        let programs: Vec<H::ProgramHeader> =
            table(&file, header.e_phoff(endian).into(), header.e_phnum(endian).into())?;
        let headers: Vec<H::SectionHeader> =
            table(&file, header.e_shoff(endian).into(), header.e_shnum(endian).into()).unwrap_or_default();
        let content = |section: &H::SectionHeader| {
            let (offset, size) = section.file_range(endian).unwrap_or((0, 0));
            file.slice(offset, size)
        };
        let names = headers
            .get(usize::from(header.e_shstrndx(endian)))
            .and_then(|names| content(names).to_vec().ok())
            .unwrap_or_default();
        let sections = headers.iter().map(|section| {
            let name = names.get(section.sh_name(endian) as usize..).unwrap_or_default();
            Section {
                name: text::c_string(&name[..name.len().min(64)]).into(),
                address: section.sh_addr(endian).into(),
                size: section.sh_size(endian).into(),
                is_code: section.sh_flags(endian).into() & u64::from(elf::SHF_EXECINSTR) != 0,
                is_compressed: section.sh_flags(endian).into() & u64::from(elf::SHF_COMPRESSED) != 0,
                data: content(section),
                link: section.sh_link(endian),
            }
        });
        let segments =
            programs.iter().filter(|program| program.p_type(endian) == elf::PT_LOAD).map(|program| Segment {
                offset: program.p_offset(endian).into(),
                size: program.p_filesz(endian).into(),
                address: program.p_vaddr(endian).into(),
                is_code: program.p_flags(endian) & elf::PF_X != 0,
            });
        let in_sections = headers
            .iter()
            .filter(|section| section.sh_type(endian) == elf::SHT_NOTE)
            .map(|notes| (content(notes), notes.sh_addralign(endian)));
        let in_segments = programs.iter().filter(|program| program.p_type(endian) == elf::PT_NOTE);
        let in_segments = in_segments.map(|notes| {
            (file.slice(notes.p_offset(endian).into(), notes.p_filesz(endian).into()), notes.p_align(endian))
        });
        let build_id = in_sections
            .chain(in_segments)
            .take(64)
            .find_map(|(notes, align)| build_id_in::<H>(endian, align, &notes.slice(0, 65536).to_vec().ok()?));
        Some(Self {
            build_id,
            endian,
            is_64: header.is_class_64(),
            machine: header.e_machine(endian),
            entry: header.e_entry(endian).into(),
            is_relocatable: header.e_type(endian) == elf::ET_REL,
            segments: segments.collect(),
            sections: sections.collect(),
            file,
        })
    }

    fn find(&self, name: &str) -> Option<&Section> {
        let legacy = name.strip_prefix(".debug").map(|rest| format!(".zdebug{rest}"));
        self.sections
            .iter()
            .find(|section| section.data.length > 0 && (section.name == name || Some(&section.name) == legacy.as_ref()))
    }

    /// How much it says about its code.
    pub fn quality(&self) -> Quality {
        match () {
            () if self.find(".debug_info").is_some() => Quality::DebugInfo,
            () if self.find(".symtab").or(self.find(".gnu_debugdata")).is_some() => Quality::Symbols,
            () => Quality::Stripped,
        }
    }

    /// False for a separate debug file, whose code has been taken out.
    pub fn has_code(&self) -> bool {
        self.sections.is_empty() || self.sections.iter().any(|section| section.is_code && section.data.length > 0)
    }

    pub(crate) fn is_relocatable(&self) -> bool {
        self.is_relocatable
    }

    pub(crate) fn section_address(&self, name: &str) -> Option<u64> {
        self.sections.iter().find(|section| section.name == name).map(|section| section.address)
    }

    /// The address of the lowest loaded byte of the file.
    pub fn base(&self) -> VirtualAddress {
        VirtualAddress(self.segments.first().map_or(0, |first| first.address.wrapping_sub(first.offset)))
    }

    /// The address that the byte at `offset` is linked for.
    pub fn address_of(&self, FileOffset(offset): FileOffset) -> VirtualAddress {
        // A mapping starts on a page boundary, which may lie before the code and within the segment before it.
        let holds = |segment: &&Segment| {
            (segment.offset & !0xfff..segment.offset.saturating_add(segment.size)).contains(&offset)
        };
        let segments = if self.has_code() { &self.segments[..] } else { &[] };
        let candidates = || segments.iter().filter(holds);
        let segment = candidates().find(|segment| segment.is_code).or(candidates().next());
        let VirtualAddress(base) = self.base();
        let bias = segment.map_or(base, |segment| segment.address.wrapping_sub(segment.offset));
        VirtualAddress(offset.wrapping_add(bias))
    }

    /// Where in the file the byte is that is linked for an address.
    pub(crate) fn offset_of(&self, address: u64) -> Option<u64> {
        let (segment, _) = self.loaded_from(address)?;
        segment.offset.checked_add(address.wrapping_sub(segment.address))
    }

    /// The path of the dynamic loader that runs it.
    pub fn loader(&self) -> Option<String> {
        Some(text::c_string(&self.section(".interp")?).into())
    }

    /// A section's bytes, decompressed.
    pub(crate) fn section(&self, name: &str) -> Option<Vec<u8>> {
        match self.content(name)? {
            Content::Plain(place) => place.slice(0, MAX_SECTION).to_vec().ok(),
            Content::Compressed(mut stream) => {
                let mut bytes = Vec::new();
                stream.read_to_end(&mut bytes).ok()?;
                Some(bytes)
            }
        }
    }

    /// The same, still to be read.
    pub(crate) fn content(&self, name: &str) -> Option<Content> {
        let section = self.find(name)?;
        if !section.is_compressed && section.name == name {
            return Some(Content::Plain(section.data.clone()));
        }
        let head = section.data.slice(0, 32).to_vec().ok()?;
        let Compression { kind, size, header_size } = if !section.is_compressed {
            Compression::from_zdebug(&head)?
        } else if self.is_64 {
            Compression::parse::<elf::CompressionHeader64<_>>(&head, self.endian)?
        } else {
            Compression::parse::<elf::CompressionHeader32<_>>(&head, self.endian)?
        };
        let input = BufReader::with_capacity(BLOCK, section.data.slice(header_size as u64, u64::MAX));
        let output: Box<dyn Read> = match kind {
            elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            _ => Box::new(zstd::Decoder::with_buffer(input).ok()?),
        };
        Some(Content::Compressed(Box::new(BufReader::with_capacity(BLOCK, output.take(size.min(MAX_SECTION))))))
    }

    /// The code that is linked for an address, up to the end of its segment.
    pub(crate) fn code_at(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let (_, rest) = self.loaded_from(address).filter(|(segment, _)| segment.is_code)?;
        rest.slice(0, length).to_vec().ok()
    }

    /// The same for any bytes that are loaded.
    pub(crate) fn bytes_at(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let (_, rest) = self.loaded_from(address)?;
        rest.slice(0, length).to_vec().ok()
    }

    fn loaded_from(&self, address: u64) -> Option<(&Segment, FileRange)> {
        let segment = self.segments.iter().find(|segment| address.wrapping_sub(segment.address) < segment.size)?;
        let whole = self.file.slice(segment.offset, segment.size);
        Some((segment, whole.slice(address.wrapping_sub(segment.address), u64::MAX)))
    }

    /// Where Arm code, Thumb code and data start, by the symbols of a 32-bit Arm file.
    pub(crate) fn encodings(&self) -> Vec<(u64, Encoding)> {
        if self.machine != elf::EM_ARM {
            return Vec::new();
        }
        let mut found = self.mini_debug_info().and_then(|mini| mini.encodings_in(".symtab")).unwrap_or_default();
        found.extend([".symtab", ".dynsym"].into_iter().filter_map(|name| self.encodings_in(name)).flatten());
        found
    }

    fn encodings_in(&self, table_name: &str) -> Option<Vec<(u64, Encoding)>> {
        type Entry = elf::Sym32<Endianness>;
        let section = self.find(table_name)?;
        let entries: Vec<Entry> = table(&section.data, 0, section.data.length as usize / size_of::<Entry>())?;
        let strings = self.sections.get(section.link as usize)?.data.to_vec().ok()?;
        let encoding = |entry: &Entry| {
            let value = u64::from(entry.st_value(self.endian));
            let encoding = match strings.get(entry.st_name(self.endian) as usize..)? {
                _ if !self.sections.get(usize::from(entry.st_shndx(self.endian)))?.is_code => return None,
                _ if entry.st_type() == elf::STT_FUNC && value & 1 == 1 => Encoding::Thumb,
                _ if entry.st_type() == elf::STT_FUNC => Encoding::Arm,
                [b'$', b'a', ..] => Encoding::Arm,
                [b'$', b't', ..] => Encoding::Thumb,
                [b'$', b'd', ..] => Encoding::Data,
                _ => return None,
            };
            Some((value & !1, encoding))
        };
        Some(entries.iter().filter_map(encoding).collect())
    }

    /// The name and CRC of its separate debug file.
    pub(crate) fn debug_link(&self) -> Option<(String, u32)> {
        let link = self.section(".gnu_debuglink")?;
        Some((text::c_string(&link).into(), object::Endian::read_u32(self.endian, *link.last_chunk()?)))
    }

    /// The path and build id of the file into which dwz moved the DWARF that it shares with other binaries.
    pub(crate) fn shared_debug_link(&self) -> Option<(String, BuildId)> {
        let link = self.find(".gnu_debugaltlink")?.data.slice(0, 8192).to_vec().ok()?;
        let id = link.splitn(2, |byte| *byte == 0).nth(1)?;
        Some((text::c_string(&link).into(), BuildId::new(id)?))
    }

    /// The ELF file that MiniDebugInfo holds, compressed with xz.
    pub(crate) fn mini_debug_info(&self) -> Option<Self> {
        let mut file = std::io::BufWriter::new(tempfile::tempfile().ok()?);
        lzma_rs::xz_decompress(&mut &self.section(".gnu_debugdata")?[..], &mut file).ok()?;
        file.flush().ok()?;
        Self::open(FileRange::whole(file.into_inner().ok()?).ok()?)
    }

    /// The address of a symbol, even one that an alias hides from look-ups by address.
    pub(crate) fn address_of_symbol(&self, name: &str) -> Option<u64> {
        let mut symbols = SymbolTable::default();
        self.add_symbols(&mut symbols);
        symbols.address_of(name)
    }

    /// Adds its code symbols, and names for its PLT entries.
    pub(crate) fn add_symbols(&self, symbols: &mut SymbolTable) {
        for name in [".symtab", ".dynsym"] {
            if self.is_64 {
                self.add_table::<elf::Sym64<_>>(name, symbols)
            } else {
                self.add_table::<elf::Sym32<_>>(name, symbols)
            };
        }
    }

    /// `value` is that of the function's symbol.
    fn end_of_function(&self, value: u64) -> Option<u64> {
        let read = |address, length| self.code_at(address, length);
        match self.machine {
            elf::EM_X86_64 => end_of_function(InstructionSet::X86_64, &read, value),
            elf::EM_AARCH64 => end_of_function(InstructionSet::Aarch64, &read, value),
            elf::EM_ARM if value & 1 == 0 => end_of_function(InstructionSet::Arm, &read, value),
            elf::EM_ARM => end_of_function(InstructionSet::Thumb, &read, value - 1),
            _ => None,
        }
    }

    fn add_table<S: Sym<Endian = Endianness>>(&self, table_name: &str, symbols: &mut SymbolTable) -> Option<()> {
        let section = self.find(table_name)?;
        let endian = self.endian;
        let entries: Vec<S> = table(&section.data, 0, section.data.length as usize / size_of::<S>())?;
        let strings = self.sections.get(section.link as usize)?.data.to_vec().ok()?;
        let first_name = symbols.add_names(&strings)?;
        let mut swept = 0;
        for entry in &entries {
            let Some(home) = self.sections.get(usize::from(entry.st_shndx(endian))) else { continue };
            let name = entry.st_name(endian);
            let text = strings.get(name as usize..).unwrap_or_default();
            let is_function = matches!(entry.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            // `$a`, `$t`, `$x` and `$d` mark instruction sets on Arm, and `.L` labels are the assembler's own.
            let is_label =
                entry.st_type() == elf::STT_NOTYPE && !matches!(text, [] | [0 | b'$', ..] | [b'.', b'L', ..]);
            if !home.is_code
                || name == 0
                || text.is_empty()
                || !(is_function || is_label)
                || (self.is_relocatable && home.name != ".text")
            {
                continue;
            }
            // The lowest bit of an Arm function's address says that it is Thumb code.
            let start = entry.st_value(endian).into() & !u64::from(is_function && self.machine == elf::EM_ARM);
            let size = entry.st_size(endian).into();
            let rank = 4 * u8::from(is_function) + [1, 2, 0, 0][usize::from(entry.st_bind() & 3)];
            let mut limit = home.address.saturating_add(home.size);
            // What follows an exported function may be many others, whose symbols were stripped.
            if size == 0 && table_name == ".dynsym" && swept < MAX_SWEPT_SYMBOLS {
                swept += 1;
                limit = self.end_of_function(entry.st_value(endian).into()).unwrap_or(limit);
            }
            symbols.add(start, size, limit, rank, first_name + name);
        }
        if table_name == ".dynsym" && self.is_64 {
            let (stubs, skipped) = match (self.machine, self.find(".plt.sec")) {
                (elf::EM_X86_64, Some(stubs)) => (stubs, 0),
                (elf::EM_X86_64, None) => (self.find(".plt")?, 16),
                (elf::EM_AARCH64, _) => (self.find(".plt")?, 32),
                _ => return None,
            };
            let relocations = self.find(".rela.plt")?;
            let mut relocations: Vec<elf::Rela64<_>> =
                table(&relocations.data, 0, relocations.data.length as usize / 24)?;
            relocations.sort_by_key(|relocation| relocation.r_offset.get(endian));
            for (index, relocation) in relocations.iter().enumerate() {
                let entry = entries.get(relocation.r_sym(endian, false) as usize);
                let name = entry.and_then(|entry| strings.get(entry.st_name(endian) as usize..)).map(text::c_string);
                let name = name.filter(|name| !name.is_empty()).unwrap_or("*ABS*".into()) + "@plt";
                let name = symbols.add_names(name.as_bytes())?;
                symbols.add(stubs.address.wrapping_add(skipped + 16 * index as u64), 16, 0, 0, name);
            }
        }
        Some(())
    }
}
