//! What was running before the recording began, from /proc. The kernel reports only what changes.

use anyhow::{Context, Result};
use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
};

pub const KERNEL: &str = "[kernel.kallsyms]";

pub enum Existing {
    Thread {
        pid: i32,
        tid: i32,
        name: Vec<u8>,
    },
    /// The kernel's has the pid -1.
    Mapping {
        pid: i32,
        start: u64,
        length: u64,
        offset: u64,
        path: Vec<u8>,
    },
}

pub fn setting(name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().into())
}

pub fn cpus() -> Result<Vec<i32>> {
    let stat = fs::read_to_string("/proc/stat").context("cannot read /proc/stat")?;
    let online = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let range = |part: &str| {
        part.split_once('-').or(Some((part, part))).and_then(|(from, to)| Some(from.parse().ok()?..=to.parse().ok()?))
    };
    let listed: Vec<i32> = online.trim().split(',').filter_map(range).flatten().collect();
    let in_stat =
        || stat.lines().filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok()).collect();
    Ok(if listed.is_empty() { in_stat() } else { listed })
}

pub fn numbers_in(folder: &Path) -> Vec<i32> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn threads(pid: i32) -> Vec<i32> {
    numbers_in(format!("/proc/{pid}/task").as_ref())
}

pub fn is_alive(pid: i32) -> bool {
    fs::read(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| stat.rsplit(|byte| *byte == b')').next().is_some_and(|rest| !rest.starts_with(b" Z")))
}

fn mapping(pid: i32, line: &[u8]) -> Option<Existing> {
    let fields: Vec<&[u8]> = line.splitn(6, |byte| *byte == b' ').collect();
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let (start, end) = str::from_utf8(fields[0])
        .ok()?
        .split_once('-')
        .filter(|_| fields.get(1).is_some_and(|modes| modes.contains(&b'x')))?;
    let path = fields.get(5).map(|path| path.trim_ascii()).filter(|path| !path.is_empty()).unwrap_or(b"//anon").into();
    Some(Existing::Mapping {
        pid,
        start: hex(start)?,
        length: hex(end)? - hex(start)?,
        offset: hex(str::from_utf8(fields.get(2)?).ok()?)?,
        path,
    })
}

/// perf's form: the mapping is named after a symbol, whose address stands as its offset.
fn kernel() -> Existing {
    let symbols = fs::File::open("/proc/kallsyms")
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let text = symbols
        .take(2000)
        .find_map(|line| u64::from_str_radix(line.strip_suffix(" _stext")?.split(' ').next()?, 16).ok())
        .unwrap_or(0);
    Existing::Mapping {
        pid: -1,
        start: text,
        length: u64::MAX - text,
        offset: text,
        path: format!("{KERNEL}_stext").into(),
    }
}

pub fn describe(pids: &[i32]) -> Vec<Existing> {
    let mut found = vec![kernel()];
    for &pid in pids {
        let thread = |tid| {
            Some(Existing::Thread {
                pid,
                tid,
                name: fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?.trim_ascii_end().into(),
            })
        };
        found.extend(threads(pid).into_iter().filter_map(thread));
        found.extend(
            fs::read(format!("/proc/{pid}/maps"))
                .unwrap_or_default()
                .split(|byte| *byte == b'\n')
                .filter_map(|line| mapping(pid, line)),
        );
    }
    found
}
