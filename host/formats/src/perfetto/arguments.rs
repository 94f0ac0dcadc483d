//! The command lines in a trace, which may hold secrets.

use super::packets;
use crate::Result;
use std::io::{self, BufReader, BufWriter, Read, Write};
use tracehost_model::{COMM_LENGTH, FileRange, text::without_options};
use tracehost_protobuf::{
    Fields, Proto, Value,
    perfetto::{chrome_events, chrome_metadata, packet, process_descriptor, process_tree, trace},
    perfetto::{track_descriptor, tree_process},
};

/// A process's command line.
pub(super) struct CommandLine<'a> {
    words: Vec<&'a [u8]>,
}

impl<'a> CommandLine<'a> {
    /// That in a repeated field of a process's message.
    pub fn of(process: &Fields<'a>, field: u64) -> Self {
        Self { words: process.every(field).map(Value::bytes).collect() }
    }

    /// Its first word. A program that sets its own title, as Chrome does, leaves all its words in one string.
    pub fn program(&self) -> &'a [u8] {
        let Some((first, others)) = self.words.split_first() else { return b"" };
        // The kernel's name for a thread may have spaces too.
        let is_title = first.len() > COMM_LENGTH && others.iter().all(|word| word.is_empty());
        if is_title { first.split(|byte| *byte == b' ').next().unwrap_or_default() } else { without_options(first) }
    }

    /// Its words, with a NUL between them as in /proc.
    pub fn joined(&self) -> Vec<u8> {
        self.words.join(&0)
    }
}

/// What becomes of one field of a message.
enum Change {
    Keep,
    Remove,
    Replace(Vec<u8>),
}

/// A message with some of its fields changed, or [`Change::Keep`] if none is. Bytes that are no field stay.
fn edit(mut fields: Fields, mut change: impl FnMut(u64, Value) -> Change) -> Change {
    let whole = fields.rest();
    let mut edited = None::<Proto>;
    let mut copied = 0;
    loop {
        let start = whole.len() - fields.rest().len();
        let Some((number, value)) = fields.next() else { break };
        let replacement = match change(number, value) {
            Change::Keep => continue,
            Change::Remove => None,
            Change::Replace(bytes) => Some(bytes),
        };
        let out = edited.get_or_insert_default();
        out.0.extend_from_slice(&whole[copied..start]);
        if let Some(bytes) = replacement {
            out.bytes(number, bytes);
        }
        copied = whole.len() - fields.rest().len();
    }
    edited.map_or(Change::Keep, |out| Change::Replace([&out.0, &whole[copied..]].concat()))
}

/// Changes each message that stands in the field `wanted`.
fn edit_each(fields: Fields, wanted: u64, change: impl Fn(Fields) -> Change) -> Change {
    edit(fields, |number, value| if number == wanted { change(value.fields()) } else { Change::Keep })
}

/// The change that leaves a field with `bytes`.
fn set(value: Value, bytes: &[u8]) -> Change {
    if value.bytes() == bytes { Change::Keep } else { Change::Replace(bytes.into()) }
}

fn clean_process(process: Fields, command_field: u64, name_field: Option<u64>) -> Change {
    let mut program = Some(CommandLine::of(&process, command_field).program());
    edit(process, |number, value| {
        if number == command_field {
            program.take().map_or(Change::Remove, |program| set(value, program))
        } else if Some(number) == name_field {
            set(value, without_options(value.bytes()))
        } else {
            Change::Keep
        }
    })
}

fn clean_packet(fields: Fields) -> Change {
    let of_tree = |process: Fields| clean_process(process, tree_process::CMDLINE, None);
    let of_descriptor =
        |process: Fields| clean_process(process, process_descriptor::CMDLINE, Some(process_descriptor::PROCESS_NAME));
    let of_chrome = |entry: Fields| match entry.get(chrome_metadata::NAME).bytes() {
        b"command_line" => Change::Remove,
        _ => Change::Keep,
    };
    edit(fields, |number, value| match number {
        packet::PROCESS_TREE | packet::GENERIC_KERNEL_PROCESS_TREE => {
            edit_each(value.fields(), process_tree::PROCESSES, of_tree)
        }
        packet::PROCESS_DESCRIPTOR => of_descriptor(value.fields()),
        packet::TRACK_DESCRIPTOR => edit_each(value.fields(), track_descriptor::PROCESS, of_descriptor),
        packet::CHROME_EVENTS => edit_each(value.fields(), chrome_events::METADATA, of_chrome),
        _ => Change::Keep,
    })
}

/// The packets that take the place of one. None: it has no arguments. A compressed one that has any is expanded.
fn replacement(fields: Fields) -> Option<Vec<u8>> {
    if let Some(reader) = fields.clone().find_map(|(number, value)| packets::compressed(number, value)) {
        let mut inner = Vec::new();
        // Of a damaged one, a viewer too reads the packets before the damage.
        drop(reader.take(packets::MAX_PACKET).read_to_end(&mut inner));
        inner.truncate(packets::whole_length(&inner));
        let Change::Replace(cleaned) = edit_each(Fields::new(&inner), trace::PACKET, clean_packet) else { return None };
        return Some(cleaned);
    }
    let Change::Replace(cleaned) = clean_packet(fields) else { return None };
    let mut framed = Proto::default();
    framed.bytes(trace::PACKET, cleaned);
    Some(framed.0)
}

/// The same trace, packet for packet, with each command line cut to its program.
pub(super) fn remove(file: &FileRange) -> Result<FileRange> {
    let mut out = BufWriter::new(tempfile::tempfile()?);
    let copy = |from: u64, to: u64, out: &mut BufWriter<_>| {
        io::copy(&mut BufReader::with_capacity(256 << 10, file.slice(from, to - from)), out)
    };
    let mut copied = 0;
    let end = packets::for_each(file, |place, fields| {
        if let Some(packets) = replacement(fields) {
            copy(copied, place.start, &mut out)?;
            out.write_all(&packets)?;
            copied = place.end;
        }
        Ok(())
    })?;
    if copied == 0 {
        return Ok(file.slice(0, end));
    }
    copy(copied, end, &mut out)?;
    Ok(FileRange::whole(out.into_inner().map_err(io::Error::from)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_the_first_word_even_of_a_title() {
        let cases: [(&[&str], &str); 8] = [
            (&["/opt/My App/app", "--key=1"], "/opt/My App/app"),
            (&["/opt/chrome --type=renderer --key=1"], "/opt/chrome"),
            (&["Signal Catcher"], "Signal Catcher"),
            (&["com.example.app:remote"], "com.example.app:remote"),
            (&["/opt/app secret-word", "", ""], "/opt/app"),
            (&["app -p secret"], "app"),
            (&["Tab - News"], "Tab - News"),
            (&[], ""),
        ];
        for (words, program) in cases {
            let words = words.iter().map(|word| word.as_bytes()).collect();
            assert_eq!(CommandLine { words }.program(), program.as_bytes());
        }
    }
}
