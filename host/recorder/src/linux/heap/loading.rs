//! Whether a program would load a preloaded library.

use crate::linux::{
    Result,
    elf::{self, Image},
    output, procfs,
};
use alloc::{format, string::String};
use rustix::{
    fd::OwnedFd,
    fs::{Mode, StatVfsMountFlags},
    process::{getgid, getuid},
};

const PT_INTERP: u32 = 3;
/// As in the kernel.
const MAX_SCRIPT_DEPTH: usize = 4;
const MAX_FIRST_LINE: u64 = 256;

/// The program that runs a script.
fn interpreter(file: &OwnedFd) -> Option<String> {
    let start = elf::read(file, 0, MAX_FIRST_LINE)?;
    Some(String::from_utf8_lossy(start.strip_prefix(b"#!")?).split_whitespace().next()?.into())
}

/// Whether it runs with privileges that its caller lacks. The loader then ignores `LD_PRELOAD`.
fn gains_privileges(path: &str) -> bool {
    let Ok(stat) = rustix::fs::stat(path) else { return false };
    let mode = Mode::from_raw_mode(stat.st_mode);
    let changes_user = mode.contains(Mode::SUID) && stat.st_uid != getuid().as_raw();
    let changes_group = mode.contains(Mode::SGID | Mode::XGRP) && stat.st_gid != getgid().as_raw();
    let has_capabilities =
        !getuid().is_root() && rustix::fs::getxattr(path, "security.capability", &mut [0u8; 64]).is_ok();
    let is_ignored = rustix::fs::statvfs(path).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOSUID));
    (changes_user || changes_group || has_capabilities) && !is_ignored
}

/// Fails if no library can be loaded from where a file lies.
pub fn check_loadable(library: &str) -> Result {
    match rustix::fs::statvfs(library) {
        Ok(mount) if mount.f_flag.contains(StatVfsMountFlags::NOEXEC) => Err(format!("{library} is on a noexec mount")),
        _ => Ok(()),
    }
}

/// Prints the instruction set, then `dynamic`, `static` or `privileged`, and then the file that this is true of. What
/// cannot be read is `unknown`, and taken to be dynamic.
pub fn print_loading(program: &str) -> Result {
    let mut path = String::from(program);
    for _ in 0..MAX_SCRIPT_DEPTH {
        match procfs::open(&path).ok().as_ref().and_then(interpreter) {
            Some(next) => path = next,
            None => break,
        }
    }
    let file = procfs::open(&path).ok();
    let image = file.as_ref().and_then(|file| Image::open(file, 0));
    let machine = match image.as_ref().map(|image| (image.machine, image.is_64)) {
        Some((62, true)) => "x86_64",
        Some((183, true)) => "aarch64",
        Some((40, false)) => "armv7",
        Some(_) => "other",
        None => "unknown",
    };
    // A dynamic loader that is run by name has no interpreter either.
    let is_loader = path.rsplit('/').next().is_some_and(|name| name.starts_with("ld-") || name.starts_with("ld."));
    let kind = match image {
        _ if gains_privileges(&path) => "privileged",
        Some(image) if image.segment(PT_INTERP).is_none() && !is_loader => "static",
        _ => "dynamic",
    };
    output::print(&format!("{machine} {kind} {path}"))
}
