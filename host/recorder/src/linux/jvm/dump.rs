//! A jitdump of the code that a JVM's samples touched, made of its perf maps and its memory.
//!
//! HotSpot's compiled code keeps no frame pointer, so the host needs its instructions to find each caller.

use crate::linux::{memory::Memory, output, records::Fields};
use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec,
    vec::Vec,
};
use rustix::{
    fd::{AsFd, OwnedFd},
    fs::MemfdFlags,
};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: u32 = 40;
const JIT_CODE_LOAD: u32 = 0;
/// The fields of a load before its name.
const LOAD_SIZE: usize = 56;
const MAX_CODE: u64 = 4 << 20;

/// A line of a perf map.
#[derive(PartialEq)]
struct Method {
    start: u64,
    size: u64,
    name: Vec<u8>,
}

impl Method {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut words = line.splitn(3, |byte| *byte == b' ');
        let mut number = || u64::from_str_radix(str::from_utf8(words.next()?).ok()?.trim_start_matches("0x"), 16).ok();
        let start = number()?;
        let size = number().filter(|size| *size <= MAX_CODE && start.checked_add(*size).is_some())?;
        Some(Self { start, size, name: words.next()?.iter().copied().filter(|byte| *byte != 0).collect() })
    }
}

pub struct Dump {
    pid: i32,
    memory: Memory,
    pub file: OwnedFd,
    /// What the file has of the code that is there now, by its start.
    loaded: BTreeMap<u64, Method>,
    count: u64,
}

/// Hands over each line of a file, which may be larger than the heap.
fn for_each_line(file: &OwnedFd, mut take: impl FnMut(&[u8])) {
    let mut block = vec![0; 256 << 10];
    let mut offset = 0;
    while let Ok(count) = rustix::io::pread(file, &mut block[..], offset)
        && let Some(last_end) = block[..count].iter().rposition(|byte| *byte == b'\n')
    {
        for line in block[..last_end].split(|byte| *byte == b'\n') {
            take(line);
        }
        offset += last_end as u64 + 1;
    }
}

impl Dump {
    pub fn new(pid: i32) -> Option<Self> {
        let file = rustix::fs::memfd_create("jitdump", MemfdFlags::empty()).ok()?;
        let version = 1;
        let header = Fields::default().u32(MAGIC).u32(version).u32(HEADER_SIZE).u64(0).u32(pid as u32).u64(0).u64(0);
        output::write_all(file.as_fd(), &header.buffer).ok()?;
        Some(Self { pid, memory: Memory::default(), file, loaded: BTreeMap::new(), count: 0 })
    }

    pub fn holds(&self, address: u64) -> bool {
        self.loaded.range(..=address).next_back().is_some_and(|(start, method)| address - start <= method.size)
    }

    fn load(&mut self, method: Method, time: u64) {
        // Without leave to read the process, the code stays zero and only the name is known.
        let mut code = vec![0; method.size as usize];
        self.memory.read(self.pid, method.start, &mut code);
        let size = LOAD_SIZE + method.name.len() + 1 + code.len();
        let record = Fields::default().u32(JIT_CODE_LOAD).u32(size as u32).u64(time).task(self.pid, self.pid);
        let record = record.u64(method.start).u64(method.start).u64(method.size).u64(self.count);
        _ = output::write_all(self.file.as_fd(), &record.bytes(&method.name).bytes(&[0]).bytes(&code).buffer);
        self.count += 1;
        let end = method.start + method.size;
        let before = self.loaded.range(..method.start).next_back();
        let first =
            before.filter(|(start, old)| *start + old.size > method.start).map_or(method.start, |(start, _)| *start);
        while let Some((&replaced, _)) = self.loaded.range(first..end).next() {
            self.loaded.remove(&replaced);
        }
        self.loaded.insert(method.start, method);
    }

    /// Adds the methods of a map that hold any of `addresses`, as having been there since `time`.
    pub fn add(&mut self, map: &OwnedFd, addresses: &BTreeSet<u64>, time: u64) {
        for_each_line(map, |line| {
            if let Some(method) = Method::parse(line)
                && addresses.range(method.start..=method.start + method.size).next().is_some()
                && self.loaded.get(&method.start) != Some(&method)
            {
                self.load(method, time);
            }
        });
    }
}
