//! The program headers of a little-endian ELF file.

use super::records::{u32_at, u64_at};
use alloc::{vec, vec::Vec};
use rustix::fd::OwnedFd;

const MAGIC: &[u8] = b"\x7fELF";
const ELFCLASS64: u8 = 2;
const PF_X: u32 = 1;
const E_MACHINE: usize = 18;
/// The most that is read of a table or of a segment.
const MAX_READ: u64 = 64 << 10;

/// Where the fields that are needed lie, in the ELF header and in a program header.
struct Layout {
    e_phoff: usize,
    e_phnum: usize,
    entry_size: usize,
    p_flags: usize,
    p_offset: usize,
    p_vaddr: usize,
    p_filesz: usize,
}

const ELF32: Layout =
    Layout { e_phoff: 28, e_phnum: 44, entry_size: 32, p_flags: 24, p_offset: 4, p_vaddr: 8, p_filesz: 16 };
const ELF64: Layout =
    Layout { e_phoff: 32, e_phnum: 56, entry_size: 56, p_flags: 4, p_offset: 8, p_vaddr: 16, p_filesz: 32 };

pub struct Segment {
    pub kind: u32,
    pub is_code: bool,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
}

pub struct Image<'a> {
    file: &'a OwnedFd,
    start: u64,
    pub is_64: bool,
    pub machine: u16,
    pub segments: Vec<Segment>,
}

pub fn read(file: &OwnedFd, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length.min(MAX_READ) as usize];
    let count = rustix::io::pread(file, &mut bytes[..], offset).ok()?;
    bytes.truncate(count);
    Some(bytes)
}

pub fn is_elf(file: &OwnedFd) -> bool {
    read(file, 0, 4).is_some_and(|magic| magic == MAGIC)
}

impl<'a> Image<'a> {
    /// The one that lies at `start` in a file.
    pub fn open(file: &'a OwnedFd, start: u64) -> Option<Self> {
        let header = read(file, start, 64)?;
        let is_64 = *header.strip_prefix(MAGIC)?.first()? == ELFCLASS64;
        let layout = if is_64 { ELF64 } else { ELF32 };
        let word = |bytes: &[u8], at| if is_64 { u64_at(bytes, at) } else { u32_at(bytes, at).map(u64::from) };
        let half = |at: usize| Some(u16::from_ne_bytes(*header.get(at..)?.first_chunk()?));
        let table_size = u64::from(half(layout.e_phnum)?) * layout.entry_size as u64;
        let table = read(file, start.checked_add(word(&header, layout.e_phoff)?)?, table_size)?;
        let segment = |entry: &[u8]| {
            Some(Segment {
                kind: u32_at(entry, 0)?,
                is_code: u32_at(entry, layout.p_flags)? & PF_X != 0,
                offset: word(entry, layout.p_offset)?,
                address: word(entry, layout.p_vaddr)?,
                file_size: word(entry, layout.p_filesz)?,
            })
        };
        let segments = table.chunks_exact(layout.entry_size).filter_map(segment).collect();
        Some(Self { file, start, is_64, machine: half(E_MACHINE)?, segments })
    }

    pub fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        read(self.file, self.start.checked_add(offset)?, length)
    }

    pub fn segment(&self, kind: u32) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }
}
