//! Telling the user what a file is that nothing reads.

use crate::bytes::without_bom;
use memchr::memmem;
use std::path::Path;

const BY_MAGIC: &[(&[u8], &str)] = &[
    (b"\x7fELF", "an ELF binary; give its folder with --symfs"),
    (b"\0asm", "WebAssembly; to use it as a plugin, name it after `run`"),
    (b"\xfd7zXZ", "an xz file; unpack it first"),
    (b"BZh", "a bzip2 file; unpack it first"),
    (b"DAE\n", "one OProfile sample file; give the session's folder"),
    (b"\x89PNG", "a PNG image"),
    (b"%PDF", "a PDF document"),
    (b"PAR1", "a Parquet file"),
];

const INSTRUMENTS: &str = "a trace of Apple's Instruments";
const V8_LOG: &str = "a v8.log of `node --prof`; record with `node --cpu-prof` instead";

/// How a profiler's file is told. A byte order mark and white space at its start do not count.
enum Sign {
    Starts(&'static [u8]),
    /// The first key of its JSON.
    FirstKey(&'static str),
    /// One of its first few lines starts so.
    Line(&'static str),
    Test(fn(&[u8]) -> bool),
}

const FOREIGN: &[(Sign, &str)] = &[
    (Sign::Starts(b"JAVA PROFILE 1."), "an hprof file, which is a dump of a Java heap"),
    (Sign::FirstKey("dhatFileVersion"), "a profile of Valgrind's DHAT; its viewer is dh_view.html"),
    (Sign::Line("time_unit: "), "a profile of Valgrind's Massif; `ms_print` shows it"),
    (Sign::Starts(b"v8-version,"), V8_LOG),
    (Sign::Starts(b"shared-library,"), V8_LOG),
    (Sign::FirstKey("snapshot"), "a V8 heap snapshot; record with `node --heap-prof` instead"),
    (Sign::Line("<trace-query-result"), INSTRUMENTS),
    (Sign::Line("<trace-toc"), INSTRUMENTS),
    (Sign::Test(is_copied_from_instruments), "a call tree that was copied from Apple's Instruments"),
    (Sign::Test(is_etw), "an ETW trace of Windows (.etl)"),
    (Sign::Starts(b"Nettrace"), "a .NET trace; `dotnet-trace convert --format speedscope` makes a file that is read"),
    (Sign::Starts(b"gmon\x01\0\0\0"), "gprof's gmon.out"),
    (Sign::Starts(b"\xdc\xdfJSLB"), "a Firefox profile in the binary form .jslb; only its JSON is read"),
    (Sign::Test(is_go_trace), "a Go execution trace; `go tool trace -pprof=sched` makes a file that is read"),
];

/// How many lines a [`Sign::Line`] may come after.
const FIRST_LINES: usize = 4;

fn is_copied_from_instruments(head: &[u8]) -> bool {
    let titles = head.split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    titles.ends_with(b"\tSymbol Name") || titles.ends_with(b"\tSymbol Names")
}

/// After the 72 bytes that head its first buffer stands a system event, of 32 or 64 bits, that describes the log.
fn is_etw(head: &[u8]) -> bool {
    matches!(head.get(72..80), Some([2, 0, 1 | 2, 0xc0, _, _, 0, 0]))
}

fn is_go_trace(head: &[u8]) -> bool {
    head.starts_with(b"go 1.") && memmem::find(&head[..head.len().min(16)], b" trace\0").is_some()
}

impl Sign {
    fn fits(&self, head: &[u8]) -> bool {
        let text = without_bom(head).trim_ascii_start();
        match self {
            Self::Starts(start) => text.starts_with(start),
            Self::FirstKey(key) => {
                let members = text.strip_prefix(b"{").unwrap_or_default().trim_ascii_start();
                members.starts_with(format!("\"{key}\"").as_bytes())
            }
            Self::Line(start) => {
                text.split(|byte| *byte == b'\n').take(FIRST_LINES).any(|line| line.starts_with(start.as_bytes()))
            }
            Self::Test(test) => test(head),
        }
    }
}

/// The format of a file with this start, if it is a profiler's that tracehost has no reader for.
pub fn foreign_format(head: &[u8]) -> Option<&'static str> {
    FOREIGN.iter().find(|(sign, _)| sign.fits(head)).map(|(_, what)| *what)
}

/// The same for a folder.
pub fn foreign_folder(folder: &Path) -> Option<&'static str> {
    ["form.template", "instrument_data"].iter().all(|name| folder.join(name).exists()).then_some(INSTRUMENTS)
}

/// What a file with this start seems to be.
pub fn looks_like(head: &[u8]) -> &'static str {
    let by_magic = BY_MAGIC.iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, what)| *what);
    if let Some(what) = by_magic.or_else(|| foreign_format(head)) {
        return what;
    }
    let has = |text: &str| memmem::find(head, text.as_bytes()).is_some();
    match without_bom(head).trim_ascii_start().first() {
        None => "an empty file",
        Some(b'{') if has("speedscope.app/file-format") => "a speedscope file that is cut short or damaged",
        Some(b'{') if has("\"preprocessedProfileVersion\"") => "a Firefox profile that is cut short or damaged",
        Some(b'{') => "JSON that is of no format that is read, or is damaged near its start",
        _ if has("<svg") && !has("<html") => "an SVG image",
        _ if head.contains(&0) => "binary data of an unknown kind",
        _ => "text with no trace events or stacks in it",
    }
}
