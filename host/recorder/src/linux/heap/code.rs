//! A process's executable mappings, for the library and for the recording.

use super::stream::Body;
use crate::{
    heap_stream::mapping,
    linux::{
        binaries::Binaries,
        elf::Image,
        procfs,
        records::{Identity, Mapping, u64_at},
    },
};
use alloc::{format, string::String, vec::Vec};
use core::ops::Range;
use rustix::fd::OwnedFd;
use tracehost_ring::CodeArea;

const PT_LOAD: u32 = 1;
const PT_GNU_EH_FRAME: u32 = 0x6474_e550;

struct Area {
    /// As /proc gave it.
    listed: Mapping,
    shared: CodeArea,
}

#[derive(Default)]
pub struct Code {
    /// By address.
    areas: Vec<Area>,
    /// What /proc said of the size of its libraries when they were listed.
    library_size: Option<String>,
}

/// What has changed since the last listing.
#[derive(Default)]
pub struct Changes {
    /// The bodies of their records.
    pub added: Vec<Body>,
    /// Whether any address may have got another meaning.
    pub has_removed: bool,
}

fn unwind_tables(listed: &Mapping, file: &OwnedFd) -> Option<CodeArea> {
    let image = Image::open(file, 0)?;
    let loads = || image.segments.iter().filter(|segment| segment.kind == PT_LOAD);
    let first_page_end = listed.offset + rustix::param::page_size() as u64;
    let code = loads().rfind(|segment| segment.is_code && segment.offset < first_page_end)?;
    let bias = listed.start.wrapping_sub(listed.offset).wrapping_add(code.offset).wrapping_sub(code.address);
    let index = image.segment(PT_GNU_EH_FRAME)?;
    let holder = loads().find(|segment| index.address.wrapping_sub(segment.address) < segment.file_size)?;
    let start = holder.address.wrapping_add(bias);
    Some(CodeArea {
        code: listed.start..listed.end(),
        index: index.address.wrapping_add(bias),
        fingerprint: u64_at(&image.read(index.offset.checked_add(CodeArea::FINGERPRINT_OFFSET)?, 8)?, 0)?,
        segment: start..start.checked_add(holder.file_size)?,
    })
}

fn is_same(old: &Mapping, new: &Mapping) -> bool {
    old.start == new.start && old.length == new.length && old.offset == new.offset && old.identity == new.identity
}

fn library_size(pid: i32) -> Option<String> {
    procfs::field(&format!("/proc/{pid}/status"), "VmLib")
}

impl Code {
    /// The area that holds an address.
    #[inline]
    pub fn find(&self, address: u64) -> Option<&Range<u64>> {
        let area = self.areas[..self.areas.partition_point(|area| area.listed.start <= address)].last()?;
        Some(&area.shared.code).filter(|code| code.contains(&address))
    }

    pub fn shared(&self) -> impl Iterator<Item = &CodeArea> {
        self.areas.iter().map(|area| &area.shared)
    }

    /// Whether a library has come or gone since the last listing. That takes far less time than listing them.
    pub fn seems_changed(&self, pid: i32) -> bool {
        library_size(pid) != self.library_size
    }

    /// Lists them anew. A process keeps those that it had if it has died, hides its memory, or runs another
    /// program by now.
    pub fn refresh(&mut self, pid: i32, library_address: u64, binaries: &mut Binaries) -> Changes {
        self.library_size = library_size(pid);
        let listing: Vec<Mapping> =
            procfs::areas(pid).into_iter().filter(|area| area.is_code).map(|area| area.mapping).collect();
        let mut changes = Changes::default();
        if !listing.iter().any(|listed| (listed.start..listed.end()).contains(&library_address)) {
            return changes;
        }
        let mut old = core::mem::take(&mut self.areas).into_iter().peekable();
        for listed in listing {
            while let Some(gone) =
                old.next_if(|area| area.listed.start <= listed.start && !is_same(&area.listed, &listed))
            {
                // A JIT compiler's areas grow and join, and go on meaning the same.
                changes.has_removed |= !gone.listed.is_anonymous();
            }
            if let Some(kept) = old.next_if(|area| is_same(&area.listed, &listed)) {
                self.areas.push(kept);
                continue;
            }
            let mut known = listed.clone();
            let file = binaries.identify(&mut known);
            let code = listed.start..listed.end();
            let mut bits = if code.contains(&library_address) { mapping::LIBRARY } else { 0 };
            let build_id = match &known.identity {
                Identity::BuildId(id) => &id.bytes[..id.length.into()],
                _ => &[],
            };
            if file.is_some() && build_id.is_empty() {
                bits |= mapping::HELD;
            }
            let mut body = Body::default();
            body.number(known.start).number(known.length).number(known.offset).number(bits);
            body.bytes(build_id).bytes(&known.path);
            changes.added.push(body);
            let shared = file.and_then(|file| unwind_tables(&listed, file));
            self.areas.push(Area { shared: shared.unwrap_or(CodeArea { code, ..CodeArea::default() }), listed });
        }
        changes.has_removed |= old.any(|gone| !gone.listed.is_anonymous());
        changes
    }
}
