//! Running another program: the library stays in its environment, and the recorder learns to expect it.
//!
//! These may run in a child of `vfork`, so they keep all their state on the stack.

use crate::{
    real::{self, Block, Words},
    session::Session,
    start, sys, unwind,
};
use core::{
    ffi::{CStr, c_char, c_int},
    mem::MaybeUninit,
    ptr,
};
use tracehost_ring::record;

const VARIABLE: &[u8] = b"LD_PRELOAD=";
/// A larger environment is passed on as it is.
const MAX_VARIABLES: usize = 1024;
const MAX_VALUE: usize = 2048;
const MAX_NAME_WORDS: usize = 32;
const ENOSYS: c_int = 38;

unsafe extern "C" {
    static environ: Words;
}

/// # Safety
/// The list is null, or holds strings and then a null pointer.
unsafe fn strings<'a>(list: Words) -> impl Iterator<Item = &'a CStr> {
    let count = if list.is_null() { 0 } else { usize::MAX };
    let addresses = (0..count).map(move |index| unsafe { list.add(index).read() });
    addresses.take_while(|address| !address.is_null()).map(|address| unsafe { CStr::from_ptr(address) })
}

/// Calls with an environment that preloads this library.
unsafe fn with_library(environment: Words, call: impl FnOnce(Words) -> c_int) -> c_int {
    // The loader takes the last.
    let preloaded = unsafe { strings(environment) }.filter_map(|entry| entry.to_bytes().strip_prefix(VARIABLE)).last();
    let own = start::own_path().to_bytes();
    match preloaded.unwrap_or_default() {
        paths if paths.split(|byte| b": ".contains(byte)).any(|path| path == own) => call(environment),
        others => unsafe { with_added_library(environment, others, call) },
    }
}

#[inline(never)]
unsafe fn with_added_library(environment: Words, others: &[u8], call: impl FnOnce(Words) -> c_int) -> c_int {
    let separator: &[u8] = if others.is_empty() { b"" } else { b":" };
    let parts = [VARIABLE, start::own_path().to_bytes(), separator, others];
    let length: usize = parts.iter().map(|part| part.len()).sum();
    if length >= MAX_VALUE || unsafe { strings(environment) }.count() + 2 > MAX_VARIABLES {
        return call(environment);
    }
    let mut entry = [0u8; MAX_VALUE];
    for (place, byte) in entry.iter_mut().zip(parts.into_iter().flatten()) {
        *place = *byte;
    }
    let kept = unsafe { strings(environment) }.filter(|entry| !entry.to_bytes().starts_with(VARIABLE));
    let mut list = [MaybeUninit::<*const c_char>::uninit(); MAX_VARIABLES];
    for (place, address) in list.iter_mut().zip(kept.map(CStr::as_ptr).chain([entry.as_ptr().cast(), ptr::null()])) {
        place.write(address);
    }
    call(list.as_ptr().cast())
}

unsafe fn announce(session: Session, kind: u8, pid: c_int, program: *const c_char) {
    let path = if program.is_null() { &[] } else { unsafe { CStr::from_ptr(program) }.to_bytes() };
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let chunks = name.chunks(8).take(MAX_NAME_WORDS);
    if let Some(mut room) = session.reserve(2 + chunks.len()) {
        room.extend([sys::now(), pid as u64]);
        room.extend(chunks.map(|chunk| chunk.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte))));
        room.commit(kind);
    }
}

type Exec = unsafe extern "C" fn(*const c_char, Words, Words) -> c_int;

unsafe fn exec(real: &real::Real<Exec>, program: *const c_char, arguments: Words, environment: Words) -> c_int {
    start::ensure();
    let call = |environment| real.get().map_or(-1, |real| unsafe { real(program, arguments, environment) });
    let Some(session) = Session::get() else { return call(environment) };
    unwind::before_code_goes(session);
    let pid = rustix::process::getpid().as_raw_pid();
    unsafe {
        announce(session, record::EXEC, pid, program);
        let status = with_library(environment, call);
        announce(session, record::EXEC_FAILED, pid, program);
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, arguments: Words, environment: Words) -> c_int {
    unsafe { exec(&real::EXECVE, path, arguments, environment) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: Words) -> c_int {
    unsafe { exec(&real::EXECVE, path, arguments, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(name: *const c_char, arguments: Words, environment: Words) -> c_int {
    unsafe { exec(&real::EXECVPE, name, arguments, environment) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, arguments: Words) -> c_int {
    unsafe { exec(&real::EXECVPE, name, arguments, environ) }
}

macro_rules! spawn {
    ($name:ident, $real:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            result: *mut c_int,
            program: *const c_char,
            actions: Block,
            attributes: Block,
            arguments: Words,
            environment: Words,
        ) -> c_int {
            start::ensure();
            let Some(real) = real::$real.get() else { return ENOSYS };
            let mut own_result = 0;
            let result = if result.is_null() { &raw mut own_result } else { result };
            let call = |environment| unsafe { real(result, program, actions, attributes, arguments, environment) };
            let Some(session) = Session::get() else { return call(environment) };
            let status = unsafe { with_library(environment, call) };
            if status == 0 {
                unsafe { announce(session, record::SPAWN, result.read(), program) };
            }
            status
        }
    };
}

spawn!(posix_spawn, POSIX_SPAWN);
spawn!(posix_spawnp, POSIX_SPAWNP);
