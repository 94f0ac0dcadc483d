//! The layouts of perf's records, under the names of `perf_event.h`.

use super::{build_id::BuildId, procfs::KERNEL_PID};
use alloc::vec::Vec;

pub const MMAP: u32 = 1;
pub const LOST: u32 = 2;
pub const COMM: u32 = 3;
pub const EXIT: u32 = 4;
pub const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
pub const MMAP2: u32 = 10;
pub const LOST_SAMPLES: u32 = 13;
pub const HEADER_ATTR: u32 = 64;
pub const HEADER_TRACING_DATA: u32 = 66;
pub const HEADER_BUILD_ID: u32 = 67;
pub const FINISHED_ROUND: u32 = 68;
pub const HEADER_FEATURE: u32 = 80;

pub const MISC_KERNEL: u16 = 1;
pub const MISC_USER: u16 = 2;
pub const MISC_COMM_EXEC: u16 = 1 << 13;
pub const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
pub const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

pub const HEADER_SIZE: usize = 8;
/// What `sample_id_all` adds to a record: the task, the time, the event's id and the CPU.
pub const TRAILER_SIZE: usize = 32;
const TRAILER_TIME: usize = 8;
const PROT_READ_EXEC: u32 = 5;
const MAP_PRIVATE: u32 = 2;

/// Bytes being put together, in this machine's byte order.
#[derive(Default)]
pub struct Fields {
    pub buffer: Vec<u8>,
}

impl Fields {
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.buffer.extend_from_slice(bytes);
        self
    }

    pub fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_ne_bytes())
    }

    pub fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_ne_bytes())
    }

    pub fn task(self, pid: i32, tid: i32) -> Self {
        self.u32(pid as u32).u32(tid as u32)
    }

    /// Text with at least one NUL, in a multiple of 8 bytes.
    pub fn padded(self, text: &[u8]) -> Self {
        self.bytes(text).bytes(&[0; 8][text.len() % 8..])
    }

    /// The same, after its length.
    pub fn string(self, text: &str) -> Self {
        self.u32((text.len() + 1).next_multiple_of(8) as u32).padded(text.as_bytes())
    }

    pub fn into_record(self, kind: u32, misc: u16) -> Vec<u8> {
        [&header(kind, misc, self.buffer.len())[..], &self.buffer].concat()
    }
}

pub fn header(kind: u32, misc: u16, body_size: usize) -> [u8; HEADER_SIZE] {
    let [a, b, c, d] = kind.to_ne_bytes();
    let [e, f] = misc.to_ne_bytes();
    let [g, h] = ((HEADER_SIZE + body_size) as u16).to_ne_bytes();
    [a, b, c, d, e, f, g, h]
}

pub fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The time of a record that is not a sample.
pub fn time_in_trailer(record: &[u8]) -> Option<u64> {
    u64_at(record.last_chunk::<TRAILER_SIZE>()?, TRAILER_TIME)
}

/// A record from the kernel.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (&[a, b, c, d, e, f, ..], body) = bytes.split_first_chunk::<HEADER_SIZE>()?;
        Some(Self { kind: u32::from_ne_bytes([a, b, c, d]), misc: u16::from_ne_bytes([e, f]), body })
    }
}

/// Which file was mapped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    /// Kernels before 3.16 do not say.
    #[default]
    Unknown,
    Inode {
        device: [u32; 2],
        number: u64,
        generation: u64,
    },
    BuildId(BuildId),
}

#[derive(Debug, Default, Clone)]
pub struct Mapping {
    pub pid: i32,
    pub tid: i32,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub identity: Identity,
    /// The protection and the flags of `mmap`, where the kernel gave them.
    pub modes: Option<[u32; 2]>,
    pub path: Vec<u8>,
}

impl Mapping {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }

    /// Whether no file backs it.
    pub fn is_anonymous(&self) -> bool {
        ["//anon", "[anon:", "/dev/zero", "/anon_hugepage"]
            .iter()
            .any(|prefix| self.path.starts_with(prefix.as_bytes()))
    }

    /// The last part of its path.
    pub fn file_name(&self) -> &[u8] {
        self.path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }

    /// Reads an MMAP or MMAP2 record, and gives its trailer too.
    pub fn parse(record: Record<'_>) -> Option<(Self, &[u8])> {
        let (body, trailer) = record.body.split_last_chunk::<TRAILER_SIZE>()?;
        let mut mapping = Self {
            pid: u32_at(body, 0)? as i32,
            tid: u32_at(body, 4)? as i32,
            start: u64_at(body, 8)?,
            length: u64_at(body, 16)?,
            offset: u64_at(body, 24)?,
            ..Self::default()
        };
        let mut rest = body.get(32..)?;
        if record.kind == MMAP2 {
            mapping.identity = if record.misc & MISC_MMAP_BUILD_ID != 0 {
                Identity::BuildId(BuildId::new(rest.get(4..)?.get(..usize::from(rest[0]))?)?)
            } else {
                let device = [u32_at(rest, 0)?, u32_at(rest, 4)?];
                Identity::Inode { device, number: u64_at(rest, 8)?, generation: u64_at(rest, 16)? }
            };
            mapping.modes = Some([u32_at(rest, 24)?, u32_at(rest, 28)?]);
            rest = rest.get(32..)?;
        }
        mapping.path = rest.split(|byte| *byte == 0).next()?.into();
        Some((mapping, trailer))
    }

    pub fn to_record(&self, trailer: &[u8]) -> Vec<u8> {
        let side = if self.pid == KERNEL_PID { MISC_KERNEL } else { MISC_USER };
        let fields = Fields::default().task(self.pid, self.tid).u64(self.start).u64(self.length).u64(self.offset);
        let (fields, misc) = match self.identity {
            Identity::Unknown => return fields.padded(&self.path).bytes(trailer).into_record(MMAP, side),
            Identity::Inode { device, number, generation } => {
                (fields.u32(device[0]).u32(device[1]).u64(number).u64(generation), side)
            }
            Identity::BuildId(id) => (fields.bytes(&[id.length, 0, 0, 0]).bytes(&id.bytes), side | MISC_MMAP_BUILD_ID),
        };
        let [protection, flags] = self.modes.unwrap_or([PROT_READ_EXEC, MAP_PRIVATE]);
        fields.u32(protection).u32(flags).padded(&self.path).bytes(trailer).into_record(MMAP2, misc)
    }
}

/// The trailer of a record about what was there before the recording: it has the time 0.
pub fn early_trailer(pid: i32, tid: i32, event_id: u64) -> Vec<u8> {
    Fields::default().task(pid, tid).u64(0).u64(event_id).u64(0).buffer
}
