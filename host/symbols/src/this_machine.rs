//! What the machine that we run on can supply for recordings that were made on it.

use std::io::Write;
use tracehost_model::{BuildId, FileRange};

/// This machine's name, as perf records it. None except on Linux.
pub fn host_name() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().into())
}

/// The running kernel's build id.
pub fn kernel_build_id() -> Option<BuildId> {
    let notes = std::fs::read("/sys/kernel/notes").ok()?;
    crate::elf::build_id_in::<object::elf::FileHeader64<_>>(object::Endianness::default(), 4, &notes)
}

/// A copy of this process's vdso, which is the same in every process of its word size.
pub fn own_vdso() -> Option<FileRange> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let (start, end) = maps.lines().find(|line| line.ends_with("[vdso]"))?.split(' ').next()?.split_once('-')?;
    let start = u64::from_str_radix(start, 16).ok()?;
    let end = u64::from_str_radix(end, 16).ok()?;
    let mut image = vec![0; end.checked_sub(start)? as usize];
    tracehost_model::read_at(&std::fs::File::open("/proc/self/mem").ok()?, start, &mut image).ok()?;
    let mut copy = tempfile::tempfile().ok()?;
    copy.write_all(&image).ok()?;
    FileRange::whole(copy).ok()
}
