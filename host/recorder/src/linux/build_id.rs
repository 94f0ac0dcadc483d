//! The GNU build id of a little-endian ELF file, from its program headers.

use super::{elf::Image, procfs, records::u32_at};
use rustix::fd::OwnedFd;

pub const VDSO: &[u8] = b"[vdso]";
const PT_NOTE: u32 = 4;
const NT_GNU_BUILD_ID: u32 = 3;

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
    let image = Image::open(file, start)?;
    let mut notes = image.segments.iter().filter(|segment| segment.kind == PT_NOTE);
    notes.find_map(|segment| in_notes(&image.read(segment.offset, segment.file_size)?))
}
