//! The header of a trace.dat, in versions 6 and 7.

use super::{
    Notes, expression,
    format::{Format, Kernel},
    line,
};
use crate::{Error, Result, bytes::Bytes, expansion_limit};
use std::io::Read;
use tracehost_model::FileRange;

/// The largest header or section that is read.
const MAX_SECTION: u64 = 256 << 20;
const MAX_CPUS: u32 = 8192;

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
    pub kernel: Kernel,
    pub formats: Vec<Format>,
    pub cpus: Vec<CpuData>,
    /// The size of a page header's `commit` field, which is the kernel's long.
    pub commit_size: usize,
    /// Multiplier and shift from the clock's ticks to nanoseconds.
    pub scale: Option<(u32, u32)>,
    pub time_offset: i64,
    pub notes: Notes,
    page_size: usize,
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

fn sized<'a>(bytes: &mut Bytes<'a>, size_bytes: usize) -> Option<&'a [u8]> {
    let size = bytes.uint(size_bytes)?;
    bytes.take(size)
}

/// Each event's id and `system:name`, from perf's tracing data.
pub(crate) fn event_names(data: &[u8]) -> Vec<(u64, String)> {
    let (mut dat, mut bytes) = (Dat::default(), Bytes::new(data, false));
    dat.start(&mut bytes).and_then(|_| (16..=18).try_for_each(|section| dat.section(section, &mut bytes)));
    dat.formats.into_iter().map(|format| (format.id, format!("{}:{}", format.system, format.name))).collect()
}

pub(super) fn read(file: &FileRange) -> Result<Dat> {
    // A version 6 header states no size, so read more until it is all there.
    let mut length = 1 << 20;
    loop {
        let head = file.slice(0, length).to_vec()?;
        let (mut dat, mut bytes) = (Dat::default(), Bytes::new(&head, false));
        let version = dat.start(&mut bytes).ok_or_else(|| Error::at(10, "damaged trace.dat header"))?;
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
    fn start(&mut self, bytes: &mut Bytes) -> Option<String> {
        bytes.take(10)?;
        let version = bytes.c_string().chars().take(8).collect();
        bytes.big_endian = bytes.u8()? != 0;
        (self.kernel.big_endian, self.kernel.long_size) = (bytes.big_endian, if bytes.u8()? == 4 { 4 } else { 8 });
        (self.page_size, self.commit_size) = (bytes.u32()? as usize, self.kernel.long_size);
        Some(version)
    }

    /// The parts of the header, by the numbers that version 7 gives them. Version 6 has them in this order.
    fn section(&mut self, id: u16, bytes: &mut Bytes) -> Option<()> {
        match id {
            16 => {
                bytes.c_string();
                // The file's own long size is that of trace-cmd, which may be 32-bit on a 64-bit kernel.
                let page = Format::parse(sized(bytes, 8)?);
                if let Some(size @ (4 | 8)) = page.position("commit").map(|at| page.fields[at].size) {
                    (self.commit_size, self.kernel.long_size) = (size, size);
                }
                bytes.c_string();
                sized(bytes, 8)?;
            }
            17 => self.formats("ftrace", bytes)?,
            18 => {
                for _ in 0..bytes.u32()? {
                    self.formats(&bytes.c_string(), bytes)?;
                }
            }
            19 => self.kernel.kallsyms = sized(bytes, 4)?.to_vec(),
            20 => {
                let entry = |line: &str| {
                    let (address, text) = line.split_once(" : \"")?;
                    Some((
                        u64::from_str_radix(address.trim_start_matches("0x"), 16).ok()?,
                        expression::unescape(text)?.0,
                    ))
                };
                self.kernel.strings = String::from_utf8_lossy(sized(bytes, 4)?).lines().filter_map(entry).collect();
            }
            _ => {
                let entry =
                    |line: &str| line.split_once(' ').and_then(|(tid, name)| Some((tid.parse().ok()?, name.into())));
                self.notes.names = String::from_utf8_lossy(sized(bytes, 8)?).lines().filter_map(entry).collect();
            }
        }
        Some(())
    }

    fn formats(&mut self, system: &str, bytes: &mut Bytes) -> Option<()> {
        for _ in 0..bytes.u32()? {
            let mut format = Format::parse(sized(bytes, 8)?);
            format.system = system.chars().take(64).collect();
            self.formats.extend(Some(format).filter(|format| !format.name.is_empty()));
        }
        Some(())
    }

    /// Options that mean the same in both versions.
    fn option(&mut self, id: u16, mut body: Bytes) -> Option<()> {
        match id {
            2 => {
                let count = |line: &str| {
                    line::number(line.strip_prefix("overrun: ").or(line.strip_prefix("dropped events: "))?.as_bytes())
                        .map(|n| n.0)
                };
                self.notes.lost = body.c_string().lines().filter_map(count).fold(self.notes.lost, u64::saturating_add);
            }
            5 => self.notes.properties.push(("kernel", body.c_string().into_owned())),
            7 => self.time_offset = body.c_string().parse().ok()?,
            14 => self.scale = Some((body.u32()?, body.u32()?.min(127))).filter(|scale| scale.0 != 0),
            _ => {}
        }
        Some(())
    }

    fn add_cpu(&mut self, file: &FileRange, cpu: u32, bytes: &mut Bytes, compression: Compression) -> Option<()> {
        let (offset, size) = (bytes.u64()?, bytes.u64()?);
        // The size of compressed data leaves out the count of blocks that starts it.
        let data = file.slice(offset, size.saturating_add(if compression == Compression::None { 0 } else { 4 }));
        if data.length < size {
            self.notes.warnings.push(format!("the file is cut short: CPU {cpu} has {} of {size} bytes", data.length));
        }
        if size > 0 {
            self.add_pages(cpu, data, compression);
        }
        Some(())
    }

    pub fn add_pages(&mut self, cpu: u32, data: FileRange, compression: Compression) {
        if self.cpus.len() < MAX_CPUS as usize {
            self.cpus.push(CpuData { cpu, page_size: self.page_size, compression, data });
        }
    }

    /// False: the file holds text, not pages.
    fn version_6(&mut self, file: &FileRange, bytes: &mut Bytes) -> Option<bool> {
        (16..=21).try_for_each(|section| self.section(section, bytes))?;
        let cpus = bytes.u32().filter(|count| *count <= MAX_CPUS)?;
        let (mut label, mut instances) = (bytes.take(10)?, Vec::new());
        if label == b"options  \0" {
            while let id @ 1.. = bytes.u16()? {
                let mut body = Bytes::new(sized(bytes, 4)?, bytes.big_endian);
                self.option(id, body);
                instances.extend(body.u64().filter(|_| id == 3));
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
        let mut head = Bytes::new(&head, self.kernel.big_endian);
        let mut parse = || Some((head.u16()?, head.u16()?, head.u32()?, head.u64()?));
        let (_, flags, _, size) =
            parse().ok_or_else(|| Error::at(offset.min(file.length), "the file ends before one of its sections"))?;
        Ok((flags & 1 != 0, file.slice(offset + 16, size)))
    }

    fn load(&self, file: &FileRange, offset: u64) -> Result<Vec<u8>> {
        match self.locate(file, offset)? {
            (true, mut content) => self.compression.block(&mut content, self.kernel.big_endian),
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
                    0 => break next = body.u64().filter(|next| *next == 0 || *next > offset).ok_or_else(damaged)?,
                    3 => {
                        let (compressed, _) = self.locate(file, body.u64().ok_or_else(damaged)?)?;
                        self.instance(file, body, if compressed { self.compression } else { Compression::None })
                            .ok_or_else(damaged)?;
                    }
                    16..=21 if !loaded.contains(&id) => {
                        loaded.push(id);
                        let content = self.load(file, body.u64().ok_or_else(damaged)?)?;
                        self.section(id, &mut Bytes::new(&content, bytes.big_endian)).ok_or_else(damaged)?;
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
        self.page_size = body.u32()? as usize;
        (0..body.u32()?).try_for_each(|_| self.add_cpu(file, body.u32()?, &mut body, compression))
    }
}
