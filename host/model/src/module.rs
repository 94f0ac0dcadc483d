//! Binaries, and addresses in them.

use crate::{ModuleId, SourceId};
use std::{fmt, sync::Arc};

/// A GNU build id. Ids compare zero-padded to 20 bytes, as perf and simpleperf store them.
#[derive(Debug, Clone, Copy)]
pub struct BuildId {
    bytes: [u8; 20],
    length: u8,
}

impl BuildId {
    /// None if `bytes` is empty or all zeros, which is how recorders say "unknown".
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let length = bytes.len().min(20);
        let mut padded = [0; 20];
        padded[..length].copy_from_slice(&bytes[..length]);
        (padded != [0; 20]).then_some(Self { bytes: padded, length: length as u8 })
    }

    /// Its bytes, with no padding added.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    /// All 40 hexadecimal digits.
    pub fn padded(&self) -> String {
        Self { length: 20, ..*self }.to_string()
    }

    /// The spellings to look up: as it is, then without padding for each usual shorter length.
    pub fn spellings(&self) -> Vec<String> {
        let shorter =
            [16, 8].into_iter().filter(|&n| n < self.length && self.bytes[n as usize..].iter().all(|b| *b == 0));
        [self.length].into_iter().chain(shorter).map(|length| Self { length, ..*self }.to_string()).collect()
    }
}

impl PartialEq for BuildId {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for BuildId {}

impl std::hash::Hash for BuildId {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for byte in self.bytes() {
            write!(f, "{byte:02x}")?;
        }
        Ok(())
    }
}

/// What sort of code a module holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// A user-space ELF file, or the vdso.
    Native,
    /// The kernel itself.
    Kernel,
    /// A loadable kernel module.
    KernelModule,
    /// Code generated at run time.
    Jit,
    /// Interpreted Java.
    Dex,
    /// Memory that no mapping explains.
    Unknown,
}

impl ModuleKind {
    /// The name that plugins see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Kernel | Self::KernelModule => "kernel",
            Self::Jit => "jit",
            Self::Dex => "dex",
            Self::Unknown => "unknown",
        }
    }
}

/// What the addresses of a module's [`Location`]s mean.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Addressing {
    /// Offsets into its file.
    FileOffset,
    /// The addresses that its symbols have.
    Virtual,
    /// Offsets from where its first byte is loaded.
    Relative,
    /// Offsets from the start of its `.text`.
    Text,
    /// Addresses in the running kernel, where `anchor` lay at `address`. For a module the anchor is `.text`.
    Kernel {
        /// The name of a symbol.
        anchor: String,
        /// 0 if the recorder could not see it.
        address: u64,
    },
    /// Addresses in a process that may have written `perf-PID.map`.
    Process(i32),
    /// Nothing that a symbol could be found for.
    Opaque,
}

/// A named range of addresses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    /// Its first address.
    pub start: u64,
    /// 0 if it reaches the next symbol.
    pub size: u64,
    /// As stored, so perhaps mangled.
    pub name: Box<str>,
}

/// Symbols that came inside the recording.
#[derive(Debug, Clone, Default)]
pub struct EmbeddedSymbols {
    /// What to add to a location's address to get a symbol's.
    pub bias: u64,
    /// In any order.
    pub symbols: Vec<Symbol>,
}

/// A binary, or another region that holds code.
#[derive(Debug, Clone)]
pub struct Module {
    /// The input that names it.
    pub source: SourceId,
    /// The name to show.
    pub name: String,
    /// Its path on the target. A library inside an APK is `ARCHIVE!/MEMBER`.
    pub path: String,
    /// The id that was recorded for it.
    pub build_id: Option<BuildId>,
    /// Whether the recorder held its file open while it ran, so that it is known without a build id.
    pub was_held: bool,
    /// What it holds.
    pub kind: ModuleKind,
    /// What addresses in it mean.
    pub addressing: Addressing,
    /// Symbols from the recording.
    pub embedded: Option<Arc<EmbeddedSymbols>>,
}

impl Module {
    /// A module that is shown by its path, with no build id or symbols yet.
    pub fn new(source: SourceId, path: &str, kind: ModuleKind, addressing: Addressing) -> Self {
        Self {
            source,
            name: path.into(),
            path: path.into(),
            build_id: None,
            was_held: false,
            kind,
            addressing,
            embedded: None,
        }
    }

    /// What its code is called where that has no name: its file's name, in brackets.
    pub fn label(&self) -> String {
        let file = self.name.rsplit('/').next().unwrap_or(&self.name);
        if self.name.starts_with('[') { self.name.clone() } else { format!("[{file}]") }
    }

    /// Whether the path names a file that could be fetched from the target.
    pub fn is_file(&self) -> bool {
        let pseudo = ["//", "/dev/", "/memfd:", "/anon_hugepage", "/SYSV"].iter().any(|p| self.path.starts_with(p));
        self.path.starts_with('/') && !pseudo && !matches!(self.addressing, Addressing::Process(_) | Addressing::Opaque)
    }
}

/// An address that was sampled or returned to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Location {
    /// Where it lies.
    pub module: ModuleId,
    /// As the module's [`Addressing`] says.
    pub address: u64,
    /// A return address lies just after its call, which may be the last instruction of a function or a line.
    pub is_return: bool,
}

/// A frame that came with its name, and so needs no binary.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NamedFrame {
    /// As the recording has it, so perhaps mangled.
    pub function: String,
    /// Empty if unknown.
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
    /// Whether it was inlined into its caller.
    pub inlined: bool,
}

/// The code symbols of /proc/kallsyms. Those at address 0, which is how the kernel hides them, are left out.
pub fn parse_kallsyms(text: &[u8]) -> Vec<Symbol> {
    kallsyms_entries(text)
        .map(|(start, name)| Symbol { start, size: 0, name: String::from_utf8_lossy(name).into() })
        .collect()
}

/// The same as addresses and names, without a copy of each. There are a hundred thousand.
pub fn kallsyms_entries(text: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let lines = std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
        rest.split_off(..end).filter(|line| !line.is_empty())
    });
    lines.filter_map(kallsyms_entry)
}

/// A line's first word, and what follows it.
fn first_word(line: &[u8]) -> (&[u8], &[u8]) {
    let line = line.trim_ascii();
    line.split_at(memchr::memchr2(b' ', b'\t', line).unwrap_or(line.len()))
}

fn kallsyms_entry(line: &[u8]) -> Option<(u64, &[u8])> {
    let (address, rest) = first_word(line);
    let (kind, rest) = first_word(rest);
    let (name, _) = first_word(rest);
    let start = u64::from_str_radix(str::from_utf8(address).ok()?, 16).ok().filter(|start| *start != 0)?;
    let is_code = matches!(kind, b"t" | b"T" | b"w" | b"W") || matches!(name, b"_text" | b"_stext" | b"_etext");
    (is_code && !matches!(name, [] | [b'$', ..])).then_some((start, name))
}
