//! The GNU build id of a little-endian ELF file, from its program headers.

use super::{
    procfs,
    records::{u32_at, u64_at},
};
use alloc::{vec, vec::Vec};
use rustix::fd::OwnedFd;

pub const VDSO: &[u8] = b"[vdso]";
const PT_NOTE: u32 = 4;
const NT_GNU_BUILD_ID: u32 = 3;
const ELFCLASS64: u8 = 2;
/// The most that is read of a table or of a segment of notes.
const MAX_READ: u64 = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BuildId {
    /// Padded with zeros. perf's records hold no more than these.
    pub bytes: [u8; 20],
    pub length: u8,
}

impl BuildId {
    pub fn new(id: &[u8]) -> Option<Self> {
        let mut bytes = [0; 20];
        let length = id.len().min(20);
        bytes[..length].copy_from_slice(&id[..length]);
        (length > 0).then_some(Self { bytes, length: length as u8 })
    }
}

fn read(file: &OwnedFd, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length.min(MAX_READ) as usize];
    let count = rustix::io::pread(file, &mut bytes[..], offset).ok()?;
    bytes.truncate(count);
    Some(bytes)
}

pub fn is_elf(file: &OwnedFd) -> bool {
    read(file, 0, 4).is_some_and(|magic| magic == b"\x7fELF")
}

pub fn in_notes(mut notes: &[u8]) -> Option<BuildId> {
    loop {
        let name_size = u32_at(notes, 0)?;
        let size = u32_at(notes, 4)?;
        let kind = u32_at(notes, 8)?;
        notes = &notes[12..];
        let name = notes.split_off(..name_size.checked_next_multiple_of(4)? as usize)?;
        let content = notes.split_off(..size.checked_next_multiple_of(4)? as usize)?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return BuildId::new(&content[..size as usize]);
        }
    }
}

/// Where the fields that are needed lie, in the ELF header and in a program header.
struct Layout {
    e_phoff: usize,
    e_phnum: usize,
    entry_size: usize,
    p_offset: usize,
    p_filesz: usize,
}

const ELF32: Layout = Layout { e_phoff: 28, e_phnum: 44, entry_size: 32, p_offset: 4, p_filesz: 16 };
const ELF64: Layout = Layout { e_phoff: 32, e_phnum: 56, entry_size: 56, p_offset: 8, p_filesz: 32 };

pub fn of_file(file: &OwnedFd) -> Option<BuildId> {
    of_image(file, 0)
}

/// That of the vdso which the kernel gives to programs of the recorder's own width.
pub fn of_own_vdso() -> Option<BuildId> {
    let areas = procfs::areas(rustix::process::getpid().as_raw_pid());
    let vdso = areas.iter().map(|area| &area.mapping).find(|mapping| mapping.path == VDSO)?;
    of_image(&procfs::open("/proc/self/mem").ok()?, vdso.start)
}

fn of_image(file: &OwnedFd, start: u64) -> Option<BuildId> {
    let read = |file, offset: u64, length| read(file, offset.checked_add(start)?, length);
    let header = read(file, 0, 64)?;
    let is_64 = *header.strip_prefix(b"\x7fELF")?.first()? == ELFCLASS64;
    let layout = if is_64 { ELF64 } else { ELF32 };
    let word = |bytes: &[u8], at| if is_64 { u64_at(bytes, at) } else { u32_at(bytes, at).map(u64::from) };
    let count = u16::from_ne_bytes(*header.get(layout.e_phnum..)?.first_chunk()?);
    let table = read(file, word(&header, layout.e_phoff)?, u64::from(count) * layout.entry_size as u64)?;
    table
        .chunks_exact(layout.entry_size)
        .filter(|entry| u32_at(entry, 0) == Some(PT_NOTE))
        .find_map(|entry| in_notes(&read(file, word(entry, layout.p_offset)?, word(entry, layout.p_filesz)?)?))
}
