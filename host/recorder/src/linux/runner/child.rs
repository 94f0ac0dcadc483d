//! One run: its process is made and held, let go, and measured.

use super::{
    failure,
    input::Input,
    machine,
    orphans::Orphans,
    process::{self, List, Usage},
};
use crate::linux::{Result, output, procfs, sys};
use alloc::{ffi::CString, format, string::String, vec::Vec};
use core::ffi::CStr;
use rustix::{
    fd::{AsFd, OwnedFd},
    fs::{Access, FileType},
    io::Errno,
    pipe::{PipeFlags, pipe_with},
    process::WaitIdOptions,
    time::ClockId,
};

/// The statuses that a shell gives a command which it cannot run.
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub struct Program<'a> {
    argv: &'a [&'a CStr],
    environment: &'a [&'a CStr],
}

fn is_program(path: &CStr) -> bool {
    let is_file = rustix::fs::stat(path).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_file());
    is_file && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

impl<'a> Program<'a> {
    pub fn new(argv: &'a [&'a CStr], environment: &'a [&'a CStr]) -> Result<Self> {
        if argv.is_empty() { Err("a command is empty".into()) } else { Ok(Self { argv, environment }) }
    }

    /// The file that a shell would run for a name.
    fn find(&self, name: &CStr) -> CString {
        if name.to_bytes().contains(&b'/') {
            return name.into();
        }
        let search = self.environment.iter().find_map(|variable| variable.to_bytes().strip_prefix(b"PATH="));
        let folders = search.unwrap_or_default();
        let within = |folder: &[u8]| match folder {
            [] => Some(name.into()),
            _ => CString::new([folder, b"/", name.to_bytes()].concat()).ok(),
        };
        let mut paths = folders.split(|byte| *byte == b':').filter_map(within);
        paths.find(|path| is_program(path)).unwrap_or_else(|| name.into())
    }

    /// Says that it is ready with what it has used so far, waits to be let go, and becomes the program.
    fn become_it(&self, ready: OwnedFd, release: OwnedFd) -> ! {
        let path = self.find(self.argv[0]);
        let arguments = List::new(self.argv.iter().copied());
        let environment = List::new(self.environment.iter().copied());
        process::reset_signals();
        _ = rustix::io::write(&ready, Usage::of_this_process().counts().map(u64::to_ne_bytes).as_flattened());
        if rustix::io::read(&release, &mut [0]) != Ok(1) {
            sys::exit(NOT_RUNNABLE);
        }
        let mut error = process::exec(&path, &arguments, &environment);
        // A script with no first line that names its interpreter is a shell's.
        if error == Errno::NOEXEC {
            let words = [c"sh", &path].into_iter().chain(self.argv[1..].iter().copied());
            error = process::exec(&self.find(c"sh"), &List::new(words), &environment);
        }
        output::log(&format!("cannot run {}: {}", path.to_string_lossy(), sys::describe(error)));
        sys::exit(if error == Errno::NOENT { NOT_FOUND } else { NOT_RUNNABLE })
    }
}

pub struct Child {
    pub pid: i32,
    release: OwnedFd,
    /// What it had used when it was held, which is not the command's doing.
    used_before: [u64; 6],
    /// Its /proc/PID/io, which can no longer be opened once it has ended.
    io: Option<OwnedFd>,
}

impl Child {
    pub fn hold(program: &Program, input: &mut Input) -> rustix::io::Result<Self> {
        let stdin = input.begin_run()?;
        let (released, release) = pipe_with(PipeFlags::CLOEXEC)?;
        let (readiness, ready) = pipe_with(PipeFlags::CLOEXEC)?;
        let Some(pid) = process::fork()? else {
            drop(release);
            if stdin.is_some_and(|stdin| process::set_stdin(stdin.as_fd()).is_err()) {
                sys::exit(NOT_RUNNABLE);
            }
            program.become_it(ready, released)
        };
        drop(ready);
        let mut words = [[0; 8]; 6];
        rustix::io::read(&readiness, words.as_flattened_mut())?;
        let io = procfs::open(&format!("/proc/{pid}/io")).ok();
        Ok(Self { pid, release, used_before: words.map(u64::from_ne_bytes), io })
    }

    /// How long its first thread has waited for a CPU.
    fn delay(&self) -> Option<u64> {
        procfs::read_text(&format!("/proc/{}/schedstat", self.pid))?.split(' ').nth(1)?.parse().ok()
    }

    /// Lets it go, and gives the reply once it has ended.
    pub fn run(self, input: &mut Input) -> Result<String> {
        let mut orphans = Orphans::of_run(self.pid);
        let delay_before = self.delay();
        let io_before = self.io.as_ref().and_then(procfs::io_counts);
        let busy_before = machine::busy_time();
        let boot = sys::read_clock(ClockId::Boottime);
        let start = sys::now();
        // If a signal has ended it meanwhile, its status says so.
        _ = rustix::io::write(&self.release, &[0]);
        input.feed_until(|| orphans.has_run_ended(WaitIdOptions::NOHANG))?;
        orphans.has_run_ended(WaitIdOptions::empty());
        let wall = sys::now() - start;

        let mut measured = Vec::from([("monotonic", start), ("boottime", boot), ("wall", wall)]);
        measured.extend(machine::state());
        let growth = |before: Option<u64>, after: Option<u64>| Some(after?.saturating_sub(before?));
        measured.extend(growth(busy_before, machine::busy_time()).map(|busy| ("busy", busy)));
        measured.extend(growth(delay_before, self.delay()).map(|delay| ("delay", delay)));
        if let Some((before, after)) = io_before.zip(self.io.as_ref().and_then(procfs::io_counts)) {
            for (index, (key, after)) in after.into_iter().enumerate() {
                // It has also read the one byte that let it go.
                let ours = before[index].1 + u64::from(index == 0);
                measured.push((key, after.saturating_sub(ours) + orphans.io[index]));
            }
        }
        let (status, usage) = process::reap(self.pid).map_err(failure)?;
        measured.extend([("status", status as u64), ("rss", usage.max_rss_bytes().max(orphans.max_rss_bytes))]);
        for (index, (key, after)) in Usage::KEYS.into_iter().zip(usage.counts()).enumerate() {
            measured.push((key, after.saturating_sub(self.used_before[index]) + orphans.counts[index]));
        }
        input.end_run();
        Ok(measured.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" "))
    }
}
