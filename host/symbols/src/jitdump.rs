//! jitdump, the log of generated code that perf's `jitdump-specification.txt` describes.
//!
//! An address of generated code is its offset in the dump, which stays the same when the code moves, and differs for
//! code that replaces it.

use crate::{dwarf::Scope, unwind::JAVA_INTERPRETER};
use foldhash::HashMap;
use gimli::{EndianSlice, LittleEndian, Reader};
use std::io::{BufReader, Read};
use tracehost_model::{FileOffset, FileRange, GeneratedCode};

const MAGIC: &[u8] = b"DTiJ";
const HEADER_SIZE: u64 = 40;
const RECORD_HEADER_SIZE: usize = 16;
const JIT_CODE_LOAD: u32 = 0;
const JIT_CODE_MOVE: u32 = 1;
const JIT_CODE_DEBUG_INFO: u32 = 2;
/// What V8 puts in the header's padding. Its lines' addresses are too high by the size of an ELF header.
const V8_PADDING: u32 = 0xdead_beef;
const V8_LINE_SHIFT: u64 = 0x40;
/// How far from a function's start the address of one of its lines is looked for.
const V8_MAX_FUNCTION_SIZE: u64 = 1 << 24;
/// In place of a file's name: the same as the line before.
const SAME_FILE: &[u8] = b"\xff";
/// No source file is longer. Compilers write -1 for "no line".
const MAX_LINE: u32 = 1 << 22;

type Body<'a> = EndianSlice<'a, LittleEndian>;

struct Line {
    /// From the start of its function.
    offset: u64,
    number: u32,
    file: usize,
}

pub(crate) struct Function {
    /// Where the dump has the copy of its code.
    pub offset: u64,
    pub size: u64,
    pub name: String,
    lines: Vec<Line>,
}

#[derive(Default)]
pub(crate) struct JitDump {
    /// In the order of the file.
    functions: Vec<Function>,
    files: Vec<String>,
    pub loads: Vec<GeneratedCode>,
    pub is_of_hotspot: bool,
    /// Lines come before the code that they describe.
    lines_by_address: HashMap<u64, Vec<Line>>,
    offset_by_index: HashMap<u64, u64>,
    is_of_v8: bool,
}

pub(crate) fn matches(file: &FileRange) -> bool {
    file.slice(0, MAGIC.len() as u64).to_vec().is_ok_and(|head| head == MAGIC)
}

/// Reads the file of a line in the function at `start`. The V8 of Node 20 writes freed memory in place of some names,
/// with zeros in it, so a name ends only at a zero that the next line's address follows, or the record's padding.
fn read_v8_file<'a>(body: &mut Body<'a>, start: u64) -> gimli::Result<Body<'a>> {
    let bytes = body.slice();
    let is_line = |address: &[u8; 8]| u64::from_le_bytes(*address).wrapping_sub(start) < V8_MAX_FUNCTION_SIZE;
    let is_end = |at: &usize| bytes[*at] == 0 && bytes[at + 1..].first_chunk().is_none_or(is_line);
    let name = body.split((0..bytes.len()).find(is_end).unwrap_or(bytes.len()))?;
    body.skip(1)?;
    Ok(name)
}

impl JitDump {
    /// Reads as far as the records are whole: the compiler may have been killed, or may still be writing.
    pub fn read(file: &FileRange) -> Self {
        let mut dump = Self::default();
        dump.read_records(file);
        dump
    }

    fn read_records(&mut self, file: &FileRange) -> Option<()> {
        let header = file.slice(0, HEADER_SIZE).to_vec().ok()?;
        let mut header = Body::new(header.get(8..)?, LittleEndian);
        let size = header.read_u32().ok()?;
        let _machine = header.read_u32().ok()?;
        let padding = header.read_u32().ok()?;
        self.is_of_v8 = padding == V8_PADDING;
        let mut end = u64::from(size);
        let mut bytes = Vec::new();
        let mut reader = BufReader::with_capacity(256 << 10, file.slice(end, u64::MAX));
        loop {
            let mut header = [0; RECORD_HEADER_SIZE];
            reader.read_exact(&mut header).ok()?;
            let mut header = Body::new(&header, LittleEndian);
            let kind = header.read_u32().ok()?;
            let size = header.read_u32().ok()?;
            let time = header.read_u64().ok()?;
            end += u64::from(size);
            if end > file.length {
                return None;
            }
            bytes.resize((size as usize).checked_sub(RECORD_HEADER_SIZE)?, 0);
            reader.read_exact(&mut bytes).ok()?;
            let body = Body::new(&bytes, LittleEndian);
            match kind {
                JIT_CODE_LOAD => self.add_load(body, time, end).ok()?,
                JIT_CODE_MOVE => self.add_move(body, time).ok()?,
                // A function whose lines cannot be read has none, and later functions keep their names.
                JIT_CODE_DEBUG_INFO => self.add_lines(body).unwrap_or_default(),
                _ => {}
            }
        }
    }

    /// `end` is where the record ends in the file.
    fn add_load(&mut self, mut body: Body, time: u64, end: u64) -> gimli::Result<()> {
        let _task = body.read_u64()?;
        let _vma = body.read_u64()?;
        let start = body.read_u64()?;
        let size = body.read_u64()?;
        let index = body.read_u64()?;
        let name = body.read_null_terminated_slice()?.to_string_lossy().into_owned();
        let offset = end - body.len() as u64;
        let size = size.min(body.len() as u64);
        let lines = self.lines_by_address.remove(&start).unwrap_or_default();
        self.is_of_hotspot |= name == JAVA_INTERPRETER;
        self.functions.push(Function { offset, size, name, lines });
        self.offset_by_index.insert(index, offset);
        self.loads.push(GeneratedCode { time, start, size, offset: FileOffset(offset) });
        Ok(())
    }

    fn add_move(&mut self, mut body: Body, time: u64) -> gimli::Result<()> {
        let _task = body.read_u64()?;
        let _vma = body.read_u64()?;
        let _old_start = body.read_u64()?;
        let start = body.read_u64()?;
        let size = body.read_u64()?;
        let index = body.read_u64()?;
        if let Some(offset) = self.offset_by_index.get(&index) {
            self.loads.push(GeneratedCode { time, start, size, offset: FileOffset(*offset) });
        }
        Ok(())
    }

    fn add_lines(&mut self, mut body: Body) -> gimli::Result<()> {
        let start = body.read_u64()?;
        let count = body.read_u64()?;
        let shift = if self.is_of_v8 { V8_LINE_SHIFT } else { 0 };
        let mut lines = Vec::new();
        for _ in 0..count {
            let address = body.read_u64()?;
            let number = body.read_u32()?;
            let _column = body.read_u32()?;
            let name = if self.is_of_v8 { read_v8_file(&mut body, start)? } else { body.read_null_terminated_slice()? };
            let is_same = |last: &String| name.slice() == SAME_FILE || name.slice() == last.as_bytes();
            if !self.files.last().is_some_and(is_same) {
                let text = name.to_string().ok().filter(|text| !text.contains(char::is_control));
                self.files.push(text.unwrap_or_default().into());
            }
            let offset = address.saturating_sub(start).saturating_sub(shift);
            let number = if number <= MAX_LINE { number } else { 0 };
            lines.push(Line { offset, number, file: self.files.len() - 1 });
        }
        lines.sort_by_key(|line| line.offset);
        self.lines_by_address.insert(start, lines);
        Ok(())
    }

    /// The function at an offset in the dump.
    pub fn function_at(&self, offset: u64) -> Option<&Function> {
        let function = self.functions[..self.functions.partition_point(|function| function.offset <= offset)].last()?;
        (offset - function.offset < function.size).then_some(function)
    }

    /// The function and line at an offset in the dump.
    pub fn scope(&self, offset: u64) -> Option<Scope> {
        let function = self.function_at(offset)?;
        let within = offset - function.offset;
        let line = function.lines[..function.lines.partition_point(|line| line.offset <= within)].last();
        let line = line.or(function.lines.first());
        Some(Scope {
            name: Some(function.name.clone()),
            file: line.map(|line| self.files[line.file].clone()),
            line: line.map_or(0, |line| line.number),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn line(address: u64, number: u32, file: &[u8]) -> Vec<u8> {
        [&words(&[address, number.into()]), file, b"\0"].concat()
    }

    /// The file and the line of each byte of a function of three bytes.
    fn places(mut dump: JitDump, start: u64, lines: [Vec<u8>; 3]) -> [(String, u32); 3] {
        let mut record = [words(&[start, 3]), lines.concat()].concat();
        record.resize(record.len().next_multiple_of(8), 0);
        let load = [words(&[0, start, start, 3, 1]), b"f\0abc".into()].concat();
        dump.add_lines(Body::new(&record, LittleEndian)).unwrap();
        dump.add_load(Body::new(&load, LittleEndian), 0, 1003).unwrap();
        [1000, 1001, 1002].map(|offset| dump.scope(offset).unwrap()).map(|scope| (scope.file.unwrap(), scope.line))
    }

    #[test]
    fn a_line_that_no_file_has_is_unknown() {
        let lines = [line(0x100, 7, b"a.js"), line(0x101, u32::MAX, b"a.js"), line(0x102, 1 << 30, b"a.js")];
        assert_eq!(places(JitDump::default(), 0x100, lines).map(|(_, number)| number), [7, 0, 0]);
    }

    #[test]
    fn freed_memory_in_place_of_a_files_name_leaves_the_lines_of_v8_whole() {
        let start = 0x7fea_aafc_64c0;
        let freed = |links: [u64; 2]| [words(&links), b"/hot.js".into()].concat();
        for (name, file) in [
            (b"/srv/app/hot.js".into(), "/srv/app/hot.js"),
            (freed([0x7fea_a401_5bec, 0]), ""),
            (freed([0x4e_6162, 0x7fea_a400_0030]), ""),
            (freed([0, 0]), ""),
        ] {
            let first = start + V8_LINE_SHIFT;
            let lines = [line(first, 1, &name), line(first + 1, 3, SAME_FILE), line(first + 2, 4, &name)];
            let dump = JitDump { is_of_v8: true, ..JitDump::default() };
            assert_eq!(places(dump, start, lines), [1, 3, 4].map(|number| (file.into(), number)));
        }
    }
}
