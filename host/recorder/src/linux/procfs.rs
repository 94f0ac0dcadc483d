//! What /proc and /sys say. The kernel reports only changes, so what ran before the recording is read from here.

use super::records::{Identity, Mapping};
use alloc::{format, string::String, vec::Vec};
use rustix::{
    fd::OwnedFd,
    fs::{Dir, Mode, OFlags},
};

pub const KERNEL: &str = "[kernel.kallsyms]";
/// The pid of the kernel's mappings.
pub const KERNEL_PID: i32 = -1;

pub fn open(path: &str) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::RDONLY, Mode::empty())
}

/// Reads a file until it ends, or until `is_enough` says so of what has been read.
fn read_until(path: &str, is_enough: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let (file, mut bytes, mut block) = (open(path).ok()?, Vec::new(), [0; 16 << 10]);
    while !is_enough(&bytes) {
        match rustix::io::read(&file, &mut block).ok()? {
            0 => break,
            count => bytes.extend_from_slice(&block[..count]),
        }
    }
    Some(bytes)
}

pub fn read(path: &str) -> Option<Vec<u8>> {
    read_until(path, |_| false)
}

pub fn read_text(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&read(path)?).trim().into())
}

/// The names in a folder, sorted.
pub fn list(path: &str) -> Vec<String> {
    let entries = open(path).and_then(Dir::new).into_iter().flatten().map_while(Result::ok);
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

pub fn thread_name(pid: i32, tid: i32) -> Option<Vec<u8>> {
    Some(read(&format!("/proc/{pid}/task/{tid}/comm"))?.strip_suffix(b"\n")?.into())
}

/// The value of a line of /proc/PID/status or /proc/meminfo.
pub fn field(path: &str, name: &str) -> Option<String> {
    Some(read_text(path)?.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.trim().into())
}

pub fn is_alive(pid: i32) -> bool {
    let is_running = |tid: &i32| {
        field(&format!("/proc/{pid}/task/{tid}/status"), "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
    };
    is_running(&pid) || threads(pid).iter().any(is_running)
}

/// Reads a list such as `0-3,6`.
pub fn cpu_list(path: &str) -> Vec<i32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    read_text(path).unwrap_or_default().split(',').filter_map(range).flatten().collect()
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

/// A line of /proc/PID/maps, if it holds code.
fn mapping(pid: i32, line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (range, modes, offset, device, inode) = (text()?, text()?, text()?, text()?, text()?);
    if !modes.contains('x') {
        return None;
    }
    let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    Some(Mapping {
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
    })
}

pub fn mappings(pid: i32) -> Vec<Mapping> {
    let maps = read(&format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|byte| *byte == b'\n').filter_map(|line| mapping(pid, line)).collect()
}

/// The kernel, then its modules. As in perf, the kernel is named after a symbol, whose address stands as its offset.
pub fn kernel_mappings() -> Vec<Mapping> {
    // The symbol is among the first few hundred, and making the whole file takes the kernel long.
    let symbols = read_until("/proc/kallsyms", |bytes| bytes.len() >= 48 << 10).unwrap_or_default();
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
