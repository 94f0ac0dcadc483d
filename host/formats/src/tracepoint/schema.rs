//! The description of a kernel's events that starts a trace.dat, and that perf.data holds as its tracing data.

use super::{
    Payload, Raw, Reviver, expression, flag_letters,
    format::{Format, Kernel, Record},
};
use crate::bytes::Bytes;
use tracehost_model::Time;

/// The parts of the description, by the numbers that version 7 of trace.dat gives them. Others have this order.
pub(crate) mod section {
    pub const HEADER_INFO: u16 = 16;
    pub const FTRACE_EVENTS: u16 = 17;
    pub const EVENT_FORMATS: u16 = 18;
    pub const KALLSYMS: u16 = 19;
    pub const PRINTK: u16 = 20;
    pub const CMDLINES: u16 = 21;
}

#[derive(Default)]
pub(crate) struct Schema {
    pub kernel: Kernel,
    pub formats: Vec<Format>,
    /// By event id, the position of its format.
    positions: Vec<Option<u32>>,
    pub page_size: usize,
    /// Thread names from the kernel's cache.
    pub names: Vec<(i32, String)>,
}

/// A size of `size_bytes` bytes, and then that many.
pub(crate) fn sized<'a>(bytes: &mut Bytes<'a>, size_bytes: usize) -> Option<&'a [u8]> {
    let size = bytes.uint(size_bytes)?;
    bytes.take(size)
}

impl Schema {
    /// As much of perf's tracing data as is whole.
    pub fn of_tracing_data(data: &[u8]) -> Self {
        let mut schema = Self::default();
        let mut bytes = Bytes::little_endian(data);
        if schema.start(&mut bytes).is_some() {
            for section in section::HEADER_INFO..=section::PRINTK {
                if schema.section(section, &mut bytes).is_none() {
                    break;
                }
            }
        }
        schema
    }

    /// Reads up to the first section, and gives the version.
    pub fn start(&mut self, bytes: &mut Bytes) -> Option<String> {
        bytes.take(10)?;
        let version = bytes.c_string().chars().take(8).collect();
        bytes.big_endian = bytes.u8()? != 0;
        self.kernel.big_endian = bytes.big_endian;
        self.kernel.long_size = if bytes.u8()? == 4 { 4 } else { 8 };
        self.page_size = bytes.u32()? as usize;
        Some(version)
    }

    pub fn section(&mut self, id: u16, bytes: &mut Bytes) -> Option<()> {
        match id {
            section::HEADER_INFO => {
                bytes.c_string();
                // The file's own long size is that of trace-cmd, which may be 32-bit on a 64-bit kernel.
                let page = Format::parse(sized(bytes, 8)?);
                if let Some(size @ (4 | 8)) = page.position("commit").map(|at| page.fields[at].size) {
                    self.kernel.long_size = size;
                }
                bytes.c_string();
                sized(bytes, 8)?;
            }
            section::FTRACE_EVENTS => self.add_formats("ftrace", bytes)?,
            section::EVENT_FORMATS => {
                for _ in 0..bytes.u32()? {
                    self.add_formats(&bytes.c_string(), bytes)?;
                }
            }
            section::KALLSYMS => self.kernel.kallsyms = sized(bytes, 4)?.to_vec(),
            section::PRINTK => {
                let entry = |line: &str| {
                    let (address, text) = line.split_once(" : \"")?;
                    let address = u64::from_str_radix(address.trim_start_matches("0x"), 16).ok()?;
                    let (string, _) = expression::unescape(text)?;
                    Some((address, string))
                };
                self.kernel.strings = String::from_utf8_lossy(sized(bytes, 4)?).lines().filter_map(entry).collect();
            }
            _ => {
                let entry =
                    |line: &str| line.split_once(' ').and_then(|(tid, name)| Some((tid.parse().ok()?, name.into())));
                self.names = String::from_utf8_lossy(sized(bytes, 8)?).lines().filter_map(entry).collect();
            }
        }
        Some(())
    }

    fn add_formats(&mut self, system: &str, bytes: &mut Bytes) -> Option<()> {
        for _ in 0..bytes.u32()? {
            let mut format = Format::parse(sized(bytes, 8)?);
            format.system = system.chars().take(64).collect();
            if let Ok(id) = u16::try_from(format.id)
                && !format.name.is_empty()
            {
                self.positions.resize(self.positions.len().max(usize::from(id) + 1), None);
                self.positions[usize::from(id)] = Some(self.formats.len() as u32);
                self.formats.push(format);
            }
        }
        Some(())
    }

    /// The format of the event with this id.
    pub fn format(&self, id: u64) -> Option<&Format> {
        Some(&self.formats[(*self.positions.get(usize::try_from(id).ok()?)?)? as usize])
    }

    /// Shows `visit` the event in a record, with no time or CPU yet. None if its format is unknown.
    #[inline]
    pub fn with_event<T>(&self, data: &[u8], visit: impl FnOnce(Raw) -> T) -> Option<T> {
        let mut common = Bytes::new(data, self.kernel.big_endian);
        let kind = (*self.positions.get(usize::from(common.u16()?))?)? as usize;
        let flags = flag_letters(common.u8()?, common.u8()?);
        let tid = common.i32()?;
        let format = &self.formats[kind];
        Some(visit(Raw {
            time: Time::UNKNOWN,
            cpu: 0,
            tid,
            pid: None,
            comm: &[],
            flags: &flags,
            kind,
            name: if format.name == "print" { "tracing_mark_write" } else { &format.name },
            payload: Payload::Binary(Record { format, kernel: &self.kernel, data }),
            after_gap: false,
            is_early: false,
        }))
    }
}

impl Reviver for Schema {
    fn revive(&self, stored: &[u8], visit: &mut dyn FnMut(Payload)) {
        self.with_event(stored, |event| visit(event.payload));
    }
}
