//! Anonymous mappings.
//!
//! An allocator calls these with its own locks held, so they never start the library, which allocates.

use crate::{
    real::{self, Block},
    session::Session,
    sys,
    thread::THREAD,
    unwind::{self, Subject},
};
use core::{ffi::c_int, sync::atomic::Ordering::Relaxed};
use tracehost_ring::record;

const MAP_FAILED: Block = core::ptr::without_provenance_mut(usize::MAX);
const MAP_FIXED: c_int = 0x10;
const MAP_ANONYMOUS: c_int = 0x20;
const PROT_NONE: c_int = 0;

/// None unless this call is recorded.
fn session() -> Option<Session> {
    Session::get().filter(|session| session.shared.settings.records_mappings.load(Relaxed) != 0 && !THREAD.is_paused())
}

fn write_with_stack(session: Session, kind: u8, start: Block, size: usize, detail: u64) {
    THREAD.paused(|| unwind::write_with_stack(session, Subject { kind, address: start.addr(), size, detail }));
}

/// Writes a record of a range, if `call` says that it succeeded. The record has its place before the call.
fn write_range(session: Session, kind: u8, start: Block, size: usize, call: impl FnOnce() -> bool) {
    let room = session.reserve(3);
    let has_succeeded = call();
    if let Some(mut room) = room {
        room.extend([sys::now(), start.addr() as u64, size as u64]);
        room.commit(if has_succeeded { kind } else { record::NOTHING });
    }
}

fn map(size: usize, access: c_int, flags: c_int, call: impl FnOnce() -> Option<Block>) -> Block {
    let session = session();
    let start = call().unwrap_or(MAP_FAILED);
    let is_anonymous = flags & MAP_ANONYMOUS != 0;
    match session {
        _ if start == MAP_FAILED => {}
        Some(session) if is_anonymous && access != PROT_NONE => write_with_stack(session, record::MAP, start, size, 0),
        Some(session) if is_anonymous => write_range(session, record::RESERVE, start, size, || true),
        Some(session) if flags & MAP_FIXED != 0 => write_range(session, record::UNMAP, start, size, || true),
        _ => {}
    }
    start
}

/// On 32 bits the offset is one word, or a gap and two more. Passing on three serves every C library.
macro_rules! mmap {
    ($name:ident, $real:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            hint: Block,
            size: usize,
            access: c_int,
            flags: c_int,
            file: c_int,
            first: usize,
            second: usize,
            third: usize,
        ) -> Block {
            let call = |real: real::Mmap| unsafe { real(hint, size, access, flags, file, first, second, third) };
            map(size, access, flags, || real::$real.find().map(call))
        }
    };
}

mmap!(mmap, MMAP);
mmap!(mmap64, MMAP64);

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: Block, size: usize) -> c_int {
    let session = session();
    let mut status = -1;
    let mut call = || {
        status = real::MUNMAP.find().map_or(-1, |real| unsafe { real(start, size) });
        status == 0
    };
    match session {
        Some(session) => write_range(session, record::UNMAP, start, size, call),
        None => _ = call(),
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(old: Block, old_size: usize, size: usize, flags: c_int, wanted: Block) -> Block {
    let session = session();
    let call = || real::MREMAP.find().map_or(MAP_FAILED, |real| unsafe { real(old, old_size, size, flags, wanted) });
    let Some(session) = session else { return call() };
    let mut start = MAP_FAILED;
    write_range(session, record::MOVE_OUT, old, old_size, || {
        start = call();
        start != MAP_FAILED
    });
    if start != MAP_FAILED {
        write_with_stack(session, record::MOVE_IN, start, size, old.addr() as u64);
    }
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: Block, size: usize, access: c_int) -> c_int {
    let session = session();
    let status = real::MPROTECT.find().map_or(-1, |real| unsafe { real(start, size, access) });
    if let Some(session) = session
        && status == 0
        && access != PROT_NONE
    {
        write_with_stack(session, record::COMMIT, start, size, 0);
    }
    status
}
