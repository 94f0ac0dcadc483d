//! Libraries that Android maps straight from an APK, in which they lie uncompressed.

use crate::elf::Elf;
use tracehost_model::{BuildId, FileRange};

fn find(
    archive: &FileRange,
    wanted: impl Fn(&[u8], u64) -> bool,
    holds: impl Fn(u64, u64) -> bool,
) -> Option<FileRange> {
    let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
    let zip = rawzip::ZipArchive::from_file(archive.file.try_clone().ok()?, &mut buffer).ok()?;
    let mut entries = zip.entries(&mut buffer);
    while let Some(entry) = entries.next_entry().ok()? {
        let name = entry.file_path();
        if entry.compressed_size_hint() == entry.uncompressed_size_hint()
            && wanted(name.as_ref(), entry.local_header_offset())
        {
            let (start, end) = zip.get_entry(entry.wayfinder()).ok()?.compressed_data_range();
            if holds(start, end) {
                return Some(archive.slice(start, end.checked_sub(start)?));
            }
        }
    }
    None
}

/// The stored member with this name. A name with no folder may be that of a library for each ABI, and `id` tells which.
pub(crate) fn member_named(archive: &FileRange, name: &str, id: Option<BuildId>) -> Option<FileRange> {
    let exact = find(archive, |member, _| member == name.as_bytes(), |_, _| true);
    if exact.is_some() || id.is_none() {
        return exact;
    }
    let ending = format!("/{name}");
    let has_id = |start: u64, end: u64| {
        Elf::open(archive.slice(start, end.saturating_sub(start))).is_some_and(|elf| elf.build_id == id)
    };
    find(archive, |member, _| member.ends_with(ending.as_bytes()), has_id)
}

/// The stored library that holds the archive's byte at `offset`.
pub(crate) fn member_at(archive: &FileRange, offset: u64) -> Option<FileRange> {
    find(
        archive,
        |name, header| name.ends_with(b".so") && header <= offset,
        |start, end| (start..end).contains(&offset),
    )
}
