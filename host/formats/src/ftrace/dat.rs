//! The header of a trace.dat, in versions 6 and 7.

use crate::{
    Error, Result,
    bytes::{Bytes, number},
    expansion_limit,
    tracepoint::schema::{Schema, section, sized},
};
use std::io::Read;
use tracehost_model::FileRange;

/// The largest header or section that is read.
const MAX_SECTION: u64 = 256 << 20;
const MAX_CPUS: u32 = 8192;

/// The numbers of options, as trace-cmd names them.
mod option {
    pub const DONE: u16 = 0;
    pub const CPUSTAT: u16 = 2;
    pub const BUFFER: u16 = 3;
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
    pub page_size: usize,
    pub compression: Compression,
    pub data: FileRange,
}

#[derive(Default)]
pub(super) struct Dat {
    pub schema: Schema,
    pub cpus: Vec<CpuData>,
    /// Multiplier and shift from the clock's ticks to nanoseconds.
    pub scale: Option<(u32, u32)>,
    pub time_offset: i64,
    pub lost: u64,
    pub damage: Vec<String>,
    pub uname: String,
    compression: Compression,
}

impl Compression {
    /// Reads one block: its two sizes, then its bytes.
    pub fn block(self, data: &mut FileRange, big_endian: bool) -> Result<Vec<u8>> {
        let offset = data.offset;
        let damaged = || Error::at(offset, "damaged compressed block");
        let sizes = data.slice(0, 8).to_vec()?;
        let mut sizes = Bytes::new(&sizes, big_endian);
        let (stored, size) = sizes.u32().map(u64::from).zip(sizes.u32().map(u64::from)).ok_or_else(damaged)?;
        let input = data.slice(8, stored).to_vec()?;
        *data = data.slice(8 + stored, u64::MAX);
        let mut out = Vec::new();
        let limit = size.min(MAX_SECTION).min(expansion_limit(stored));
        let read = match self {
            Self::Zstd => zstd::Decoder::with_buffer(&input[..])?.take(limit).read_to_end(&mut out),
            _ => flate2::bufread::ZlibDecoder::new(&input[..]).take(limit).read_to_end(&mut out),
        };
        read.ok().filter(|count| *count as u64 == size).map(|_| out).ok_or_else(damaged)
    }
}

pub(super) fn read(file: &FileRange) -> Result<Dat> {
    // A version 6 header states no size, so read more until it is all there.
    let mut length = 1 << 20;
    loop {
        let head = file.slice(0, length).to_vec()?;
        let (mut dat, mut bytes) = (Dat::default(), Bytes::new(&head, false));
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
            Some(true) => return Ok(dat),
            Some(false) => {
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
    /// Options that mean the same in both versions.
    fn option(&mut self, id: u16, mut body: Bytes) -> Option<()> {
        match id {
            option::CPUSTAT => {
                let count = |line: &str| {
                    let digits = line.strip_prefix("overrun: ").or(line.strip_prefix("dropped events: "))?;
                    Some(number(digits.as_bytes())?.0)
                };
                self.lost = body.c_string().lines().filter_map(count).fold(self.lost, u64::saturating_add);
            }
            option::UNAME => self.uname = body.c_string().into_owned(),
            option::OFFSET => self.time_offset = body.c_string().parse().ok()?,
            option::TSC2NSEC => self.scale = Some((body.u32()?, body.u32()?.min(127))).filter(|scale| scale.0 != 0),
            _ => {}
        }
        Some(())
    }

    fn add_cpu(&mut self, file: &FileRange, cpu: u32, bytes: &mut Bytes, compression: Compression) -> Option<()> {
        let (offset, size) = (bytes.u64()?, bytes.u64()?);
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
            self.cpus.push(CpuData { cpu, page_size: self.schema.page_size, compression, data });
        }
    }

    /// False: the file holds text, not pages.
    fn version_6(&mut self, file: &FileRange, bytes: &mut Bytes) -> Option<bool> {
        (section::HEADER_INFO..=section::CMDLINES).try_for_each(|section| self.schema.section(section, bytes))?;
        let cpus = bytes.u32().filter(|count| *count <= MAX_CPUS)?;
        let (mut label, mut instances) = (bytes.take(10)?, Vec::new());
        if label == b"options  \0" {
            while let id @ 1.. = bytes.u16()? {
                let mut body = Bytes::new(sized(bytes, 4)?, bytes.big_endian);
                self.option(id, body);
                if id == option::BUFFER {
                    instances.extend(body.u64());
                }
            }
            label = bytes.take(10)?;
        }
        if label != b"flyrecord\0" {
            return (label == b"latency  \0").then_some(false);
        }
        (0..cpus).try_for_each(|cpu| self.add_cpu(file, cpu, bytes, Compression::None))?;
        for offset in instances.into_iter().take(256) {
            let table = file.slice(offset, 10 + 16 * u64::from(cpus)).to_vec().ok()?;
            let mut table = Bytes::new(table.strip_prefix(b"flyrecord\0")?, bytes.big_endian);
            (0..cpus).try_for_each(|cpu| self.add_cpu(file, cpu, &mut table, Compression::None))?;
        }
        Some(true)
    }

    /// Whether the section at `offset` is compressed, and its stored content.
    fn locate(&self, file: &FileRange, offset: u64) -> Result<(bool, FileRange)> {
        let head = file.slice(offset, 16).to_vec()?;
        let mut head = Bytes::new(&head, self.schema.kernel.big_endian);
        let mut parse = || Some((head.u16()?, head.u16()?, head.u32()?, head.u64()?));
        let (_, flags, _, size) =
            parse().ok_or_else(|| Error::at(offset.min(file.length), "the file ends before one of its sections"))?;
        Ok((flags & 1 != 0, file.slice(offset + 16, size)))
    }

    fn load(&self, file: &FileRange, offset: u64) -> Result<Vec<u8>> {
        match self.locate(file, offset)? {
            (true, mut content) => self.compression.block(&mut content, self.schema.kernel.big_endian),
            (false, content) => Ok(content.slice(0, MAX_SECTION).to_vec()?),
        }
    }

    fn version_7(&mut self, file: &FileRange, mut bytes: Bytes) -> Result<()> {
        self.compression = match (&*bytes.c_string(), bytes.c_string()) {
            ("none", _) => Compression::None,
            ("zlib", _) => Compression::Zlib,
            ("zstd", _) => Compression::Zstd,
            (other, _) => return Err(Error::at(18, format!("unknown compression `{other:.16}`"))),
        };
        let (mut next, mut loaded) = (bytes.u64().unwrap_or(0), Vec::new());
        while next != 0 {
            let (offset, options) = (next, self.load(file, next)?);
            let damaged = || Error::at(offset, "damaged section");
            let mut options = Bytes::new(&options, bytes.big_endian);
            loop {
                let id = options.u16().ok_or_else(damaged)?;
                let mut body = Bytes::new(sized(&mut options, 4).ok_or_else(damaged)?, bytes.big_endian);
                match id {
                    // Sections only ever point forward, which also rules out a loop.
                    option::DONE => {
                        break next = body.u64().filter(|next| *next == 0 || *next > offset).ok_or_else(damaged)?;
                    }
                    option::BUFFER => {
                        let (compressed, _) = self.locate(file, body.u64().ok_or_else(damaged)?)?;
                        self.instance(file, body, if compressed { self.compression } else { Compression::None })
                            .ok_or_else(damaged)?;
                    }
                    section::HEADER_INFO..=section::CMDLINES if !loaded.contains(&id) => {
                        loaded.push(id);
                        let content = self.load(file, body.u64().ok_or_else(damaged)?)?;
                        self.schema.section(id, &mut Bytes::new(&content, bytes.big_endian)).ok_or_else(damaged)?;
                    }
                    _ => drop(self.option(id, body)),
                }
            }
        }
        match loaded.is_empty() {
            true => Err(Error::at(18, "trace-cmd did not finish this file: it has no sections")),
            false => Ok(()),
        }
    }

    fn instance(&mut self, file: &FileRange, mut body: Bytes, compression: Compression) -> Option<()> {
        let (_name, _clock) = (body.c_string(), body.c_string());
        self.schema.page_size = body.u32()? as usize;
        (0..body.u32()?).try_for_each(|_| self.add_cpu(file, body.u32()?, &mut body, compression))
    }
}
