//! The records that change what later samples mean: mappings, names, forks and exits.

use super::records::{Frame, kind, misc};
use crate::bytes::{Bytes, Parsed};
use tracehost_model::BuildId;

/// simpleperf's mark for JIT code, among a mapping's protection bits.
const PROT_JIT_SYMFILE: u32 = 0x4000;

/// A file, as an MMAP2 record names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Inode {
    pub device: [u32; 2],
    pub number: u64,
    /// 0 if the record was made from /proc, or the file system has none.
    pub generation: u64,
    /// Whether the recorder made the record from /proc.
    pub is_listed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Mapping {
    pub pid: i32,
    pub in_kernel: bool,
    pub is_data: bool,
    /// simpleperf's mark for JIT code, whose symbols have run-time addresses.
    pub is_jit: bool,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub build_id: Option<BuildId>,
    pub inode: Option<Inode>,
    pub path: String,
}

#[derive(Debug)]
pub(super) enum Change {
    Map(Mapping),
    Name { pid: i32, tid: i32, name: String, is_exec: bool },
    Fork { pid: i32, tid: i32, parent_pid: i32, parent_tid: i32, copies_maps: bool },
    Exit { pid: i32, tid: i32 },
    CommandLine { pid: i32, text: String },
}

#[derive(Debug)]
pub(super) struct TimedChange {
    /// As the file has it. 0 for what was there before the recording.
    pub time: u64,
    pub change: Change,
}

/// Memory that no file backs, where a JIT compiler puts its code.
pub(crate) fn is_anonymous(path: &str) -> bool {
    ["//anon", "/dev/zero", "/anon_hugepage", "[heap]", "[stack", "/SYSV", "[anon:"]
        .iter()
        .any(|prefix| path.starts_with(prefix))
}

pub(super) fn is_jitdump(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump"))
}

impl Mapping {
    /// From an MMAP or MMAP2 record of this time.
    pub fn parse(frame: Frame, mut body: Bytes, time: u64) -> Parsed<Self> {
        let pid = body.i32()?;
        let _tid = body.i32()?;
        let mut mapping = Self {
            pid,
            in_kernel: frame.misc & misc::MODE == misc::KERNEL,
            is_data: frame.misc & misc::MMAP_DATA != 0,
            start: body.u64()?,
            length: body.u64()?,
            offset: body.u64()?,
            ..Self::default()
        };
        if frame.kind == kind::MMAP2 {
            let mut identity = body.part(24)?;
            if frame.misc & misc::MMAP_BUILD_ID != 0 {
                mapping.build_id = BuildId::new(&identity.rest[4..][..usize::from(identity.rest[0]).min(20)]);
            } else {
                let device = [identity.u32()?, identity.u32()?];
                let inode =
                    Inode { device, number: identity.u64()?, generation: identity.u64()?, is_listed: time == 0 };
                mapping.inode = (inode.number != 0).then_some(inode);
            }
            let protection = body.u32()?;
            let _flags = body.u32()?;
            mapping.is_jit = protection & PROT_JIT_SYMFILE != 0;
        }
        Some(Self { path: body.c_string().into_owned(), ..mapping })
    }
}
