//! The symbols that simpleperf stores inside a recording.

use crate::bytes::{Bytes, Parsed};
use std::sync::Arc;
use tracehost_model::{EmbeddedSymbols, Symbol};

/// simpleperf's `DsoType`.
pub(super) const KERNEL: u64 = 0;
pub(super) const KERNEL_MODULE: u64 = 1;
pub(super) const ELF: u64 = 2;
pub(super) const DEX: u64 = 3;
pub(super) const SYMBOL_MAP: u64 = 4;

/// What the recording says of one binary.
#[derive(Debug, Default)]
pub(super) struct File {
    pub kind: u64,
    /// The lowest executable address.
    pub first_address: u64,
    /// Where that lies in the file, or for a kernel module in memory. Old versions do not say.
    pub first_offset: Option<u64>,
    pub symbols: Vec<Symbol>,
}

impl File {
    /// Its symbols, for addresses that `bias` turns into theirs.
    pub fn embedded(&self, bias: u64) -> Option<Arc<EmbeddedSymbols>> {
        (!self.symbols.is_empty()).then(|| Arc::new(EmbeddedSymbols { bias, symbols: self.symbols.clone() }))
    }
}

/// An entry of the `file` section.
pub(super) fn file(mut entry: Bytes) -> Parsed<(String, File)> {
    let path = entry.c_string().into_owned();
    let mut file = File { kind: entry.u32()?.into(), first_address: entry.u64()?, ..File::default() };
    for _ in 0..entry.u32()? {
        file.symbols.push(Symbol { start: entry.u64()?, size: entry.u32()?.into(), name: entry.c_string().into() });
    }
    if matches!(file.kind, ELF | KERNEL_MODULE) {
        file.first_offset = entry.u64().filter(|offset| *offset != u64::MAX);
    }
    Some((path, file))
}

/// An entry of the `file2` section, which is a protobuf message.
pub(super) fn file_v2(mut entry: Bytes) -> Parsed<(String, File)> {
    let mut path = String::new();
    let mut file = File::default();
    while !entry.rest.is_empty() {
        match entry.proto_field()? {
            (1, _, mut text) => path = text.c_string().into_owned(),
            (2, kind, _) => file.kind = kind,
            (3, address, _) => file.first_address = address,
            (4, _, mut message) => {
                let mut symbol = Symbol { start: 0, size: 0, name: "".into() };
                while let Some((number, value, mut text)) = message.proto_field() {
                    match number {
                        1 => symbol.start = value,
                        2 => symbol.size = value,
                        3 => symbol.name = text.c_string().into(),
                        _ => {}
                    }
                }
                file.symbols.push(symbol);
            }
            (6 | 7, _, mut message) => {
                file.first_offset =
                    Some(message.proto_field().map_or(0, |(_, value, _)| value)).filter(|offset| *offset != u64::MAX);
            }
            _ => {}
        }
    }
    Some((path, file))
}
