//! Writing a trace.dat of version 6, as trace-cmd.dat.v6(5) describes it.

use crate::{functions::PROBE_SYSTEM, offer::system_of};
use std::collections::{BTreeMap, BTreeSet};
use tracehost_sdk::{Result, capture, kernel, target};

/// A trace.dat without pages. It lets the host read those that have arrived, should the run go no further.
const INTERIM: &str = "ftrace/header.dat";

const OPTION_CPUSTAT: u64 = 2;

/// The header as far as it is known before recording, so that a file can be made even if the target is then lost.
#[derive(Clone)]
pub struct Header {
    bytes: Vec<u8>,
    big_endian: bool,
    pub page_size: u64,
}

/// The artifact that holds one CPU's pages.
pub struct CpuPages {
    pub cpu: u32,
    pub artifact: String,
}

/// Where a field of a format file lies.
struct Field {
    offset: u64,
    size: u64,
}

fn field(format: &str, name: &str) -> Option<Field> {
    let mut parts = format.lines().find(|line| line.contains(&format!(" {name};")))?.split(';').skip(1);
    let mut number = || {
        let (_, digits) = parts.next()?.split_once(':')?;
        digits.trim().parse().ok()
    };
    Some(Field { offset: number()?, size: number()? })
}

impl Header {
    fn number(&mut self, value: u64, size: usize) {
        self.bytes.extend(if self.big_endian {
            value.to_be_bytes()[8 - size..].to_vec()
        } else {
            value.to_le_bytes()[..size].to_vec()
        });
    }

    fn sized(&mut self, text: &str, size: usize) {
        self.number(text.len() as u64, size);
        self.bytes.extend(text.bytes());
    }

    fn formats(&mut self, formats: &[String]) {
        self.number(formats.len() as u64, 4);
        for format in formats {
            self.sized(format, 8);
        }
    }

    /// `tracer_events` are those of the tracers' own that hold the addresses of functions.
    pub fn read(mount: &str, events: &BTreeSet<String>, tracer_events: &[&str]) -> Result<Self> {
        let own = ["ftrace/print", "ftrace/bprint", "ftrace/bputs"];
        let events: Vec<&str> =
            own.into_iter().chain(tracer_events.iter().copied()).chain(events.iter().map(String::as_str)).collect();
        let fixed =
            ["events/header_page", "events/header_event", "printk_formats"].map(|name| format!("{mount}/{name}"));
        let paths: Vec<String> =
            fixed.into_iter().chain(events.iter().map(|event| format!("{mount}/events/{event}/format"))).collect();
        let mut texts = target::read_texts(&paths)?.into_iter();
        let [page, event, printk] = std::array::from_fn(|_| texts.next().flatten().unwrap_or_default());
        let mut systems: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (event, text) in events.iter().zip(texts) {
            systems.entry(system_of(event)).or_default().extend(text);
        }
        let page_field = |name| field(&page, name).ok_or("events/header_page cannot be read; try --text");
        let long_size = page_field("commit")?.size;
        let data = page_field("data")?;
        // The sixth byte of any ELF file gives its byte order.
        let big_endian =
            target::invocation(&["sh", "-c", "dd if=/proc/self/exe bs=6 count=1"]).run()?.stdout.get(5) == Some(&2);
        let names_functions = systems.iter().any(|(system, formats)| {
            *system != "ftrace"
                && formats.iter().any(|format| ["%ps", "%pS", "%pf", "%pF"].iter().any(|code| format.contains(code)))
        });
        // A kprobe's format has its address as a plain number, which tools show as a name.
        let kallsyms = if names_functions || !tracer_events.is_empty() || systems.contains_key(PROBE_SYSTEM) {
            kernel::reveal_addresses()?;
            target::read_text("/proc/kallsyms")?
        } else {
            None
        };

        let mut header = Self {
            bytes: b"\x17\x08\x44tracing6\0".to_vec(),
            big_endian,
            page_size: (data.offset + data.size).max(64),
        };
        header.bytes.extend([u8::from(big_endian), long_size as u8]);
        header.number(header.page_size, 4);
        for (name, text) in [("header_page\0", page), ("header_event\0", event)] {
            header.bytes.extend(name.bytes());
            header.sized(&text, 8);
        }
        header.formats(&systems.remove("ftrace").unwrap_or_default());
        header.number(systems.len() as u64, 4);
        for (system, formats) in systems {
            header.bytes.extend(system.bytes().chain([0]));
            header.formats(&formats);
        }
        header.sized(&kallsyms.map(|text| text + "\n").unwrap_or_default(), 4);
        header.sized(&printk, 4);
        Ok(header)
    }

    /// Saves what it takes to read the pages in `cpus` by themselves.
    pub fn save_interim(&self, clock: &str, cpus: &[CpuPages]) -> Result {
        self.clone().write(INTERIM, "", &[], &[])?;
        capture::declare(INTERIM, "ftrace-header", Some(clock))?;
        for pages in cpus {
            capture::declare(&pages.artifact, "ftrace-pages", Some(clock))?;
        }
        Ok(())
    }

    /// Writes the whole file, and only then removes its parts.
    pub fn finish(self, artifact: &str, names: &str, stats: &[(u32, String)], cpus: &[CpuPages]) -> Result {
        if let Err(error) = self.write(artifact, names, stats, cpus) {
            drop(capture::remove(artifact));
            return Err(error);
        }
        capture::remove(INTERIM)?;
        for pages in cpus {
            capture::remove(&pages.artifact)?;
        }
        Ok(())
    }

    fn write(mut self, artifact: &str, names: &str, stats: &[(u32, String)], cpus: &[CpuPages]) -> Result {
        let count = cpus.iter().map(|pages| pages.cpu + 1).max().unwrap_or(0);
        self.sized(names, 8);
        self.number(count.into(), 4);
        self.bytes.extend(b"options  \0");
        for (cpu, text) in stats {
            self.number(OPTION_CPUSTAT, 2);
            self.sized(&format!("CPU: {cpu}\n{text}\0"), 4);
        }
        self.bytes.extend(b"\0\0flyrecord\0");
        let start = (self.bytes.len() as u64 + 16 * u64::from(count)).next_multiple_of(self.page_size);
        // A link that broke may have cut the last page short.
        let page_size = self.page_size;
        let size_of = |cpu: u32| {
            cpus.iter()
                .find(|pages| pages.cpu == cpu)
                .and_then(|pages| capture::size(&pages.artifact))
                .map_or(0, |size| size / page_size * page_size)
        };
        let sizes: Vec<u64> = (0..count).map(size_of).collect();
        let mut offset = start;
        for size in &sizes {
            self.number(offset, 8);
            self.number(*size, 8);
            offset += size;
        }
        self.bytes.resize(start as usize, 0);
        capture::append(artifact, &self.bytes)?;
        for pages in cpus {
            let size = sizes[pages.cpu as usize];
            if size > 0 {
                capture::append_from(artifact, &pages.artifact, size)?;
            }
        }
        Ok(())
    }
}
