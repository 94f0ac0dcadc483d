//! What /proc and /sys say. The kernel reports only changes, so what ran before the recording is read from here.

use super::records::{Identity, Mapping};
use alloc::{format, string::String, vec::Vec};
use rustix::{
    fd::OwnedFd,
    fs::{Dir, FileType, Mode, OFlags},
};

pub const KERNEL: &str = "[kernel.kallsyms]";
/// The pid of the kernel's mappings.
pub const KERNEL_PID: i32 = -1;
/// The agent's heap is small.
const MAX_FILE: usize = 8 << 20;

pub fn open(path: &str) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::RDONLY, Mode::empty())
}

/// Reads a file until it ends, or until it has given at least `enough` bytes.
pub fn read_open(file: &OwnedFd, enough: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut block = [0; 16 << 10];
    while bytes.len() < enough {
        match rustix::io::read(file, &mut block).ok()? {
            0 => break,
            count => bytes.extend_from_slice(&block[..count]),
        }
    }
    Some(bytes)
}

pub fn read_start(path: &str, enough: usize) -> Option<Vec<u8>> {
    read_open(&open(path).ok()?, enough)
}

pub fn read(path: &str) -> Option<Vec<u8>> {
    read_start(path, MAX_FILE)
}

/// Opens a regular file in a folder that others may write to.
pub fn open_regular(folder: &OwnedFd, name: &str) -> Option<OwnedFd> {
    let file =
        rustix::fs::openat(folder, name, OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK, Mode::empty()).ok()?;
    FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode).is_file().then_some(file)
}

pub fn read_text(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&read(path)?).trim().into())
}

/// The names in a folder, sorted.
pub fn list(path: &str) -> Vec<String> {
    open(path).map(|folder| list_open(&folder)).unwrap_or_default()
}

pub fn list_open(folder: &OwnedFd) -> Vec<String> {
    let entries = Dir::read_from(folder).into_iter().flatten().map_while(Result::ok);
    let mut names: Vec<String> = entries.filter_map(|entry| Some(entry.file_name().to_str().ok()?.into())).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort_unstable();
    names
}

fn numbers_in(path: &str) -> Vec<i32> {
    list(path).iter().filter_map(|name| name.parse().ok()).collect()
}

pub fn processes() -> Vec<i32> {
    numbers_in("/proc")
}

pub fn threads(pid: i32) -> Vec<i32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

pub fn descriptors(pid: i32) -> Vec<i32> {
    numbers_in(&format!("/proc/{pid}/fd"))
}

pub fn read_link(path: &str) -> Option<String> {
    Some(rustix::fs::readlink(path, Vec::new()).ok()?.to_string_lossy().into())
}

pub fn thread_name(pid: i32, tid: i32) -> Option<Vec<u8>> {
    Some(read(&format!("/proc/{pid}/task/{tid}/comm"))?.strip_suffix(b"\n")?.into())
}

/// The value of a line of /proc/PID/status or /proc/meminfo.
pub fn field(path: &str, name: &str) -> Option<String> {
    Some(read_text(path)?.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.trim().into())
}

/// What [`io_counts`] calls the bytes of system calls, and those that went to or from a disk.
pub const IO_KEYS: [&str; 4] = ["read-bytes", "written-bytes", "disk-read-bytes", "disk-written-bytes"];

/// What a /proc/PID/io says now, of the process and of the children that it has waited for.
pub fn io_counts(file: &OwnedFd) -> Option<[(&'static str, u64); 4]> {
    let mut block = [0; 512];
    let size = rustix::io::pread(file, &mut block, 0).ok()?;
    let text = str::from_utf8(&block[..size]).ok()?;
    let mut counts = IO_KEYS.map(|key| (key, 0));
    for ((_, count), label) in counts.iter_mut().zip(["rchar: ", "wchar: ", "read_bytes: ", "write_bytes: "]) {
        *count = text.lines().find_map(|line| line.strip_prefix(label)?.parse().ok())?;
    }
    Some(counts)
}

/// In ticks since the boot.
pub fn start_time(pid: i32) -> Option<u64> {
    stat_number(pid, 22)
}

/// That of all its threads, in nanoseconds.
pub fn cpu_time(pid: i32) -> Option<u64> {
    const TICK: u64 = 10_000_000;
    Some((stat_number(pid, 14)? + stat_number(pid, 15)?) * TICK)
}

pub fn is_alive(pid: i32) -> bool {
    let is_running = |tid: &i32| {
        field(&format!("/proc/{pid}/task/{tid}/status"), "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
    };
    is_running(&pid) || threads(pid).iter().any(is_running)
}

/// A number in /proc/PID/stat, by its position in the manual, which counts from 1.
fn stat_number(pid: i32, position: usize) -> Option<u64> {
    let stat = read_text(&format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(") ")?;
    after_name.split(' ').nth(position - 3)?.parse().ok()
}

/// Where the stack of a process's first thread starts, below its arguments.
pub fn stack_start(pid: i32) -> Option<u64> {
    stat_number(pid, 28).filter(|address| *address != 0)
}

fn parent(pid: i32) -> Option<i32> {
    stat_number(pid, 4).map(|parent| parent as i32)
}

/// A process's parent, that one's parent, and so on.
pub fn ancestors(pid: i32) -> impl Iterator<Item = i32> {
    core::iter::successors(parent(pid), |pid| parent(*pid))
}

/// The children of these processes, their children and so on, but never this process.
pub fn descendants(pids: &[i32]) -> Vec<i32> {
    let own = rustix::process::getpid().as_raw_pid();
    let others = processes().into_iter().filter(|pid| *pid != own && !pids.contains(pid));
    let mut parents: Vec<(i32, i32)> = others.filter_map(|pid| Some((pid, parent(pid)?))).collect();
    let mut family = pids.to_vec();
    let mut next = 0;
    while let Some(parent) = family.get(next).copied() {
        family.extend(parents.extract_if(.., |(_, its_parent)| *its_parent == parent).map(|(pid, _)| pid));
        next += 1;
    }
    family.split_off(pids.len())
}

/// The pid that a process has in its own container.
pub fn own_pid(pid: i32) -> i32 {
    let pids = field(&format!("/proc/{pid}/status"), "NSpid").unwrap_or_default();
    pids.split_whitespace().last().and_then(|own| own.parse().ok()).unwrap_or(pid)
}

/// A process's arguments, and then its environment variables.
pub fn arguments_and_environment(pid: i32) -> Vec<String> {
    let text = ["cmdline", "environ"].map(|file| read(&format!("/proc/{pid}/{file}")).unwrap_or_default()).concat();
    String::from_utf8_lossy(&text).split('\0').map(String::from).collect()
}

/// Parses a list such as `0-3,6`.
fn parse_cpus(list: &str) -> Vec<i32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten().collect()
}

pub fn cpu_list(path: &str) -> Vec<i32> {
    parse_cpus(&read_text(path).unwrap_or_default())
}

/// The online CPUs that this process may run on.
pub fn allowed_cpus() -> Vec<i32> {
    let mut cpus = online_cpus();
    if let Some(allowed) = field("/proc/self/status", "Cpus_allowed_list").map(|list| parse_cpus(&list)) {
        cpus.retain(|cpu| allowed.contains(cpu));
    }
    cpus
}

pub fn online_cpus() -> Vec<i32> {
    let listed = cpu_list("/sys/devices/system/cpu/online");
    if !listed.is_empty() {
        return listed;
    }
    let stat = read_text("/proc/stat").unwrap_or_default();
    stat.lines().filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok()).collect()
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// A line of /proc/PID/maps.
pub struct Area {
    pub mapping: Mapping,
    pub is_code: bool,
    /// Whether it can be neither read, written nor run.
    pub is_guard: bool,
}

fn area(pid: i32, line: &[u8]) -> Option<Area> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let range = text()?;
    let modes = text()?;
    let offset = text()?;
    let device = text()?;
    let inode = text()?;
    let (start, end) = range.split_once('-')?;
    let (major, minor) = device.split_once(':')?;
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    let mapping = Mapping {
        pid,
        tid: pid,
        start: hex(start)?,
        length: hex(end)?.checked_sub(hex(start)?)?,
        offset: hex(offset)?,
        identity: Identity::Inode {
            device: [hex(major)? as u32, hex(minor)? as u32],
            number: inode.parse().ok()?,
            generation: 0,
        },
        path: if path.is_empty() { b"//anon".into() } else { path.into() },
        ..Mapping::default()
    };
    Some(Area { mapping, is_code: modes.contains('x'), is_guard: modes.starts_with("---") })
}

pub fn areas(pid: i32) -> Vec<Area> {
    let maps = read(&format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|byte| *byte == b'\n').filter_map(|line| area(pid, line)).collect()
}

/// The kernel, then its modules. As in perf, the kernel is named after a symbol, whose address stands as its offset.
pub fn kernel_mappings() -> Vec<Mapping> {
    // The symbol is among the first few hundred, and making the whole file takes the kernel long.
    let symbols = read_start("/proc/kallsyms", 48 << 10).unwrap_or_default();
    let symbols = String::from_utf8_lossy(&symbols);
    let start = symbols.lines().find_map(|line| hex(line.strip_suffix(" _stext")?.split(' ').next()?)).unwrap_or(0);
    let new = |start, length, offset, path: String| Mapping {
        pid: KERNEL_PID,
        start,
        length,
        offset,
        path: path.into(),
        ..Mapping::default()
    };
    let module = |line: &str| {
        let [name, size, _users, _dependents, _state, address, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let address = hex(address).filter(|address| *address != 0)?;
        Some(new(address, size.parse().ok()?, 0, format!("[{name}]")))
    };
    let mut mappings = Vec::from([new(start, u64::MAX - start, start, format!("{KERNEL}_stext"))]);
    mappings.extend(read_text("/proc/modules").unwrap_or_default().lines().filter_map(module));
    mappings
}
