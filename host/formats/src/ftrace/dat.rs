//! The header of a trace.dat, in versions 6 and 7.

use crate::{
    Error, Result,
    bytes::{Bytes, number},
    expansion_limit,
    tracepoint::schema::{Schema, section, sized},
};
use std::{collections::BTreeMap, io::Read};
use tracehost_model::FileRange;

/// The largest header or section that is read.
const MAX_SECTION: u64 = 256 << 20;
const MAX_CPUS: u32 = 8192;

/// The numbers of options, as trace-cmd names them.
mod option {
    pub const DONE: u16 = 0;
    pub const CPUSTAT: u16 = 2;
    pub const BUFFER: u16 = 3;
    pub const TRACECLOCK: u16 = 4;
    pub const UNAME: u16 = 5;
    pub const OFFSET: u16 = 7;
    pub const TSC2NSEC: u16 = 14;
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Compression {
    #[default]
    None,
    Zlib,
    Zstd,
}

/// One CPU's pages, in one instance.
pub(super) struct CpuData {
    pub cpu: u32,
    pub instance: u32,
    pub page_size: usize,
    pub compression: Compression,
    pub data: FileRange,
}

/// From a clock's ticks to nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    multiplier: u32,
    shift: u32,
}

impl Scale {
    #[inline]
    pub fn apply(self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.multiplier)) >> self.shift) as u64
    }
}

/// The events that one CPU lost.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(super) struct CpuLosses {
    /// Those that newer ones overwrote. The next page that is read has a mark for them.
    pub overrun: u64,
    /// Those that found the buffer full. No page says so.
    pub dropped: u64,
}

/// What follows a version 6 header.
enum Content {
    Pages,
    Text,
}

/// A section of version 7, as it is stored.
struct Section {
    compression: Compression,
    content: FileRange,
}

#[derive(Default)]
pub(super) struct Dat {
    pub schema: Schema,
    pub cpus: Vec<CpuData>,
    pub scale: Option<Scale>,
    pub time_offset: i64,
    /// By CPU, from the saved statistics of all instances.
    pub losses: BTreeMap<u32, CpuLosses>,
    pub damage: Vec<String>,
    pub uname: String,
    /// As tracefs names it. That of the first instance, if they differ.
    clock: Option<String>,
    compression: Compression,
    /// The number of the instance whose CPUs are being added.
    instance: u32,
}

/// The current one in the text of tracefs's `trace_clock`, such as `local [global] mono`.
fn chosen_clock(text: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(text);
    let (_, rest) = text.split_once('[')?;
    rest.split_once(']').map(|(name, _)| name.into())
}

impl Compression {
    /// Reads one block: its two sizes, then its bytes.
    pub fn block(self, data: &mut FileRange, big_endian: bool) -> Result<Vec<u8>> {
        let offset = data.offset;
        let damaged = || Error::at(offset, "damaged compressed block");
        let sizes = data.slice(0, 8).to_vec()?;
        let mut sizes = Bytes::new(&sizes, big_endian);
        let stored = u64::from(sizes.u32().ok_or_else(damaged)?);
        let size = u64::from(sizes.u32().ok_or_else(damaged)?);
        let input = data.slice(8, stored).to_vec()?;
        *data = data.slice(8 + stored, u64::MAX);
        let mut out = Vec::new();
        let limit = size.min(MAX_SECTION).min(expansion_limit(stored));
        let read = match self {
            Self::Zstd => zstd::Decoder::with_buffer(&input[..])?.take(limit).read_to_end(&mut out),
            _ => flate2::bufread::ZlibDecoder::new(&input[..]).take(limit).read_to_end(&mut out),
        };
        if read.is_ok_and(|count| count as u64 == size) { Ok(out) } else { Err(damaged()) }
    }
}

pub(super) fn read(file: &FileRange) -> Result<Dat> {
    // A version 6 header states no size, so read more until it is all there.
    let mut length = 1 << 20;
    loop {
        let head = file.slice(0, length).to_vec()?;
        let mut dat = Dat::default();
        let mut bytes = Bytes::little_endian(&head);
        let version = dat.schema.start(&mut bytes).ok_or_else(|| Error::at(10, "damaged trace.dat header"))?;
        let whole = match version.as_str() {
            "6" => dat.version_6(file, &mut bytes),
            "7" => return dat.version_7(file, bytes).map(|()| dat),
            _ => {
                return Err(Error::Unusable(format!(
                    "it is a trace.dat of version {version}; versions 6 and 7 can be read"
                )));
            }
        };
        match whole {
            Some(Content::Pages) => return Ok(dat),
            Some(Content::Text) => {
                return Err(Error::Unusable("it holds a latency tracer's text; use `trace-cmd report` on it".into()));
            }
            None if length >= file.length.min(MAX_SECTION) => {
                return Err(Error::at((head.len() - bytes.rest.len()) as u64, "the header is cut short or damaged"));
            }
            None => length *= 4,
        }
    }
}

impl Dat {
    /// The clock of its times, if programs can read that too.
    pub fn posix_clock(&self) -> Option<&'static str> {
        if self.time_offset != 0 || self.scale.is_some() {
            return None;
        }
        match self.clock.as_deref()? {
            "boot" => Some("boottime"),
            "mono" => Some("monotonic"),
            "mono_raw" => Some("monotonic-raw"),
            "tai" => Some("tai"),
            _ => None,
        }
    }

    /// Options that mean the same in both versions.
    fn option(&mut self, id: u16, mut body: Bytes) -> Option<()> {
        match id {
            option::CPUSTAT => self.add_statistics(&body.c_string()),
            option::UNAME => self.uname = body.c_string().into_owned(),
            option::OFFSET => self.time_offset = body.c_string().parse().ok()?,
            option::TSC2NSEC => {
                let scale = Scale { multiplier: body.u32()?, shift: body.u32()?.min(127) };
                self.scale = (scale.multiplier != 0).then_some(scale);
            }
            _ => {}
        }
        Some(())
    }

    /// The text of tracefs's `per_cpu/cpuN/stats`, after a line that names the CPU.
    fn add_statistics(&mut self, text: &str) {
        let mut cpu = 0;
        for (key, value) in text.lines().filter_map(|line| line.split_once(": ")) {
            let Some(value) = number(value.as_bytes()) else { continue };
            let count = match key {
                "CPU" => {
                    cpu = value as u32;
                    continue;
                }
                "overrun" => &mut self.losses.entry(cpu).or_default().overrun,
                "dropped events" => &mut self.losses.entry(cpu).or_default().dropped,
                _ => continue,
            };
            *count = count.saturating_add(value);
        }
    }

    fn add_cpu(&mut self, file: &FileRange, cpu: u32, bytes: &mut Bytes, compression: Compression) -> Option<()> {
        let offset = bytes.u64()?;
        let size = bytes.u64()?;
        // The size of compressed data leaves out the count of blocks that starts it.
        let data = file.slice(offset, size.saturating_add(if compression == Compression::None { 0 } else { 4 }));
        if data.length < size {
            self.damage.push(format!("the file is cut short: CPU {cpu} has {} of {size} bytes", data.length));
        }
        if size > 0 {
            self.add_pages(cpu, data, compression);
        }
        Some(())
    }

    pub fn add_pages(&mut self, cpu: u32, data: FileRange, compression: Compression) {
        if self.cpus.len() < MAX_CPUS as usize {
            self.cpus.push(CpuData {
                cpu,
                instance: self.instance,
                page_size: self.schema.page_size,
                compression,
                data,
            });
        }
    }

    fn version_6(&mut self, file: &FileRange, bytes: &mut Bytes) -> Option<Content> {
        for section in section::HEADER_INFO..=section::CMDLINES {
            self.schema.section(section, bytes)?;
        }
        let cpus = bytes.u32().filter(|count| *count <= MAX_CPUS)?;
        let mut label = bytes.take(10)?;
        let mut instances = Vec::new();
        let mut has_clock = false;
        if label == b"options  \0" {
            while let id @ 1.. = bytes.u16()? {
                let mut body = Bytes::new(sized(bytes, 4)?, bytes.big_endian);
                self.option(id, body);
                has_clock |= id == option::TRACECLOCK;
                if id == option::BUFFER {
                    instances.extend(body.u64());
                }
            }
            label = bytes.take(10)?;
        }
        if label != b"flyrecord\0" {
            return (label == b"latency  \0").then_some(Content::Text);
        }
        for cpu in 0..cpus {
            self.add_cpu(file, cpu, bytes, Compression::None)?;
        }
        if has_clock {
            self.clock = sized(bytes, 8).and_then(chosen_clock);
        }
        for offset in instances.into_iter().take(256) {
            self.instance += 1;
            let table = file.slice(offset, 10 + 16 * u64::from(cpus)).to_vec().ok()?;
            let mut table = Bytes::new(table.strip_prefix(b"flyrecord\0")?, bytes.big_endian);
            for cpu in 0..cpus {
                self.add_cpu(file, cpu, &mut table, Compression::None)?;
            }
        }
        Some(Content::Pages)
    }

    fn locate(&self, file: &FileRange, offset: u64) -> Result<Section> {
        const IS_COMPRESSED: u16 = 1;
        let head = file.slice(offset, 16).to_vec()?;
        // It has an id, flags, the offset of a description, and a size.
        let head = Bytes::new(&head, self.schema.kernel.big_endian);
        let cut = || Error::at(offset.min(file.length), "the file ends before one of its sections");
        let flags = head.at(2).and_then(|mut at| at.u16()).ok_or_else(cut)?;
        let size = head.at(8).and_then(|mut at| at.u64()).ok_or_else(cut)?;
        let compression = if flags & IS_COMPRESSED != 0 { self.compression } else { Compression::None };
        Ok(Section { compression, content: file.slice(offset + 16, size) })
    }

    fn load(&self, file: &FileRange, offset: u64) -> Result<Vec<u8>> {
        let Section { compression, mut content } = self.locate(file, offset)?;
        match compression {
            Compression::None => Ok(content.slice(0, MAX_SECTION).to_vec()?),
            Compression::Zlib | Compression::Zstd => compression.block(&mut content, self.schema.kernel.big_endian),
        }
    }

    fn version_7(&mut self, file: &FileRange, mut bytes: Bytes) -> Result<()> {
        self.compression = match (&*bytes.c_string(), bytes.c_string()) {
            ("none", _) => Compression::None,
            ("zlib", _) => Compression::Zlib,
            ("zstd", _) => Compression::Zstd,
            (other, _) => return Err(Error::at(18, format!("unknown compression `{other:.16}`"))),
        };
        let mut next = bytes.u64().unwrap_or(0);
        let mut loaded = Vec::new();
        while next != 0 {
            let offset = next;
            let options = self.load(file, next)?;
            let damaged = || Error::at(offset, "damaged section");
            let mut options = Bytes::new(&options, bytes.big_endian);
            loop {
                let id = options.u16().ok_or_else(damaged)?;
                let mut body = Bytes::new(sized(&mut options, 4).ok_or_else(damaged)?, bytes.big_endian);
                match id {
                    // Sections only ever point forward, which also rules out a loop.
                    option::DONE => {
                        next = body.u64().filter(|next| *next == 0 || *next > offset).ok_or_else(damaged)?;
                        break;
                    }
                    option::BUFFER => {
                        let section = self.locate(file, body.u64().ok_or_else(damaged)?)?;
                        self.add_instance(file, body, section.compression).ok_or_else(damaged)?;
                    }
                    section::HEADER_INFO..=section::CMDLINES if !loaded.contains(&id) => {
                        loaded.push(id);
                        let content = self.load(file, body.u64().ok_or_else(damaged)?)?;
                        self.schema.section(id, &mut Bytes::new(&content, bytes.big_endian)).ok_or_else(damaged)?;
                    }
                    _ => {
                        self.option(id, body);
                    }
                }
            }
        }
        if loaded.is_empty() {
            Err(Error::at(18, "trace-cmd did not finish this file: it has no sections"))
        } else {
            Ok(())
        }
    }

    fn add_instance(&mut self, file: &FileRange, mut body: Bytes, compression: Compression) -> Option<()> {
        self.instance += 1;
        let _name = body.c_string();
        let clock = body.c_string();
        self.clock.get_or_insert(clock.into());
        self.schema.page_size = body.u32()? as usize;
        for _ in 0..body.u32()? {
            self.add_cpu(file, body.u32()?, &mut body, compression)?;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_keep_each_cpus_overruns_apart_from_its_drops() {
        let mut dat = Dat::default();
        dat.add_statistics("CPU: 3\nentries: 9\noverrun: 5\ncommit overrun: 0\ndropped events: 2\n");
        dat.add_statistics("CPU: 0\noverrun: 1\n");
        let expected = [(0, CpuLosses { overrun: 1, dropped: 0 }), (3, CpuLosses { overrun: 5, dropped: 2 })];
        assert_eq!(dat.losses, BTreeMap::from(expected));
    }
}
