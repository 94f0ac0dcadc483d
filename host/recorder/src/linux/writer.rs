//! Turning the kernel's records into the stream's.

use super::{
    Result,
    events::{Event, Purpose, field},
    header,
    output::Output,
    records::{self, Fields, HEADER_SIZE, Record, TRAILER_SIZE, u32_at, u64_at},
};
use crate::{
    pack::{Packer, Sample},
    snapshot, stream,
};
use alloc::{collections::BTreeMap, vec, vec::Vec};
use rustix::fd::OwnedFd;

/// The packing starts anew once both are reached, so that the host can unpack the pieces on all its cores.
const RESET_AFTER_BYTES: usize = 512 << 10;
const RESET_AFTER_SAMPLES: usize = 4000;
/// It does so too at this size, since the host holds a piece in memory.
const MAX_PIECE_BYTES: u64 = 32 << 20;
/// Where a sample has these fields.
const SAMPLE_TASK: usize = 8;
const SAMPLE_TIME: usize = 16;
const SAMPLE_ID: usize = 24;
const SAMPLE_PERIOD: usize = 40;
/// Where a trailer has its id.
const TRAILER_ID: usize = 16;
const MAX_BODY: usize = u16::MAX as usize - HEADER_SIZE;

pub struct Writer {
    pub output: Output,
    events: Vec<Event>,
    /// Each of the kernel's ids, with the position of its event.
    pub event_of_id: BTreeMap<u64, usize>,
    packer: Option<Packer>,
    bytes_since_reset: usize,
    samples_since_reset: usize,
    /// The output's position at the last reset.
    reset_at: u64,
    /// A sample's first part, with its id replaced.
    fields: Vec<u8>,
}

/// A sample record, taken apart.
pub struct Parsed<'a> {
    pub pid: i32,
    pub time: u64,
    /// Its event's position.
    pub event: usize,
    pub purpose: Purpose,
    pub period: u64,
    pub parts: Sample<'a>,
}

/// Cuts a sample's body into its parts. None: it has no user registers, as in a kernel thread.
fn split<'a>(event: &Event, whole: &Sample<'a>) -> Option<Sample<'a>> {
    let body = whole.fields;
    if event.fields & field::REGS_USER == 0 {
        return None;
    }
    let mut at = 8 * (event.fields & (field::COMMON | field::PERIOD)).count_ones() as usize;
    at += 8 + 8 * u64_at(body, at)? as usize;
    if event.fields & field::RAW != 0 {
        at += 4 + u32_at(body, at)? as usize;
    }
    let (fields, mut rest) = body.split_at_checked(at)?;
    let has_registers = u64_at(rest, 0)? != 0;
    if !has_registers {
        return None;
    }
    let registers = rest.split_off(..8 + 8 * event.registers.mask.count_ones() as usize)?;
    let room = u64_at(rest, 0)? as usize;
    let filled = u64_at(rest, 8 + room).unwrap_or(0) as usize;
    // A 32-bit task on a 64-bit Arm kernel has its stack pointer where a 32-bit kernel has it.
    let is_compat_arm = u64_at(registers, 0)? == 1 && event.registers.stack_pointer == 31;
    let stack_pointer = if is_compat_arm { 13 } else { event.registers.stack_pointer };
    Some(Sample {
        fields,
        registers,
        stack_pointer: u64_at(registers, 8 + 8 * stack_pointer)?,
        stack: rest.get(8..8 + filled.min(room))?,
        is_whole: filled < room,
        ..*whole
    })
}

impl Writer {
    pub fn new(output: Output, events: &[Event], packs: bool) -> Self {
        let ids = events.iter().enumerate().flat_map(|(index, event)| event.ids.iter().map(move |id| (*id, index)));
        let mut writer = Self {
            output,
            events: events.into(),
            event_of_id: ids.collect(),
            packer: packs.then(Packer::default),
            bytes_since_reset: 0,
            samples_since_reset: 0,
            reset_at: 0,
            fields: Vec::new(),
        };
        writer.reset_packing();
        writer
    }

    /// Replaces the kernel's id that lies `from_end` bytes before the end of the queue.
    fn replace_id(&mut self, from_end: usize) -> Option<()> {
        let at = self.output.queue.len().checked_sub(from_end)?;
        let event = self.event_of_id.get(&u64_at(&self.output.queue, at)?).copied().unwrap_or(0);
        self.output.queue[at..at + 8].copy_from_slice(&header::stream_id(event).to_ne_bytes());
        Some(())
    }

    fn reset_packing(&mut self) {
        if let Some(packer) = &mut self.packer {
            packer.reset();
            self.output.push(stream::PACKING_RESET, &[]);
        }
        self.bytes_since_reset = 0;
        self.samples_since_reset = 0;
        self.reset_at = self.output.position();
    }

    /// Starts a new piece, if the present one is large enough.
    pub fn end_piece_if_full(&mut self) {
        let has_enough = self.bytes_since_reset >= RESET_AFTER_BYTES && self.samples_since_reset >= RESET_AFTER_SAMPLES;
        if has_enough || self.output.position() - self.reset_at > MAX_PIECE_BYTES {
            self.reset_packing();
        }
    }

    pub fn parse_sample<'a>(&self, body: &'a [u8]) -> Option<Parsed<'a>> {
        let index = *self.event_of_id.get(&u64_at(body, SAMPLE_ID)?)?;
        let event = &self.events[index];
        let tid = u32_at(body, SAMPLE_TASK + 4)?;
        let whole = Sample {
            tid,
            event: index as u32,
            fields: body,
            registers: &[],
            stack_pointer: 0,
            stack: &[],
            is_whole: false,
        };
        Some(Parsed {
            pid: u32_at(body, SAMPLE_TASK)? as i32,
            time: u64_at(body, SAMPLE_TIME)?,
            event: index,
            purpose: event.purpose,
            period: if event.fields & field::PERIOD != 0 { u64_at(body, SAMPLE_PERIOD)? } else { event.rate },
            parts: split(event, &whole).unwrap_or(whole),
        })
    }

    /// None: it was not packed, because packing is off or would make it too large for a record.
    fn pack_sample(&mut self, misc: u16, sample: &Parsed) -> Option<()> {
        let packer = self.packer.as_mut()?;
        self.fields.clear();
        self.fields.extend_from_slice(sample.parts.fields);
        self.fields[SAMPLE_ID..SAMPLE_ID + 8].copy_from_slice(&header::stream_id(sample.event).to_ne_bytes());

        let queue = &mut self.output.queue;
        let start = queue.len();
        queue.extend([0; HEADER_SIZE]);
        packer.pack(&Sample { fields: &self.fields, ..sample.parts }, queue);
        let size = queue.len() - start - HEADER_SIZE;
        if size > MAX_BODY {
            queue.truncate(start);
            self.reset_packing();
            return None;
        }
        queue[start..start + HEADER_SIZE].copy_from_slice(&records::header(stream::PACKED_SAMPLE, misc, size));
        self.bytes_since_reset += size;
        self.samples_since_reset += 1;
        Some(())
    }

    pub fn add_sample(&mut self, record: Record, sample: &Parsed) {
        if self.pack_sample(record.misc, sample).is_none() {
            self.output.queue.extend(records::header(record.kind, record.misc, record.body.len()));
            self.output.queue.extend_from_slice(record.body);
            self.replace_id(record.body.len() - SAMPLE_ID);
        }
    }

    pub fn add_snapshot(&mut self, tid: u32, time: u64, start: u64, stack: &[u8]) {
        if let Some(packer) = &mut self.packer {
            snapshot::encode(tid, time, start, stack, packer, |body| {
                self.output.push_unpadded(stream::STACK_SNAPSHOT, body)
            });
        }
    }

    /// Adds a whole record that ends with a trailer.
    pub fn add_other(&mut self, bytes: &[u8]) {
        self.output.queue.extend_from_slice(bytes);
        self.replace_id(TRAILER_SIZE - TRAILER_ID);
    }

    /// Adds a file whose content is that of `parts`, one after another.
    pub fn add_file(&mut self, path: &[u8], parts: &[&OwnedFd]) -> Result {
        self.output.push(stream::FILE_START, &Fields::default().padded(path).buffer);
        let mut block = vec![0; 60 << 10];
        for file in parts {
            // A JIT compiler may still be writing, so the end is fixed beforehand.
            let size = rustix::fs::fstat(file).map_or(0, |stat| stat.st_size as u64);
            let mut offset = 0;
            while offset < size
                && let Ok(count @ 1..) = rustix::io::pread(file, &mut block[..], offset)
            {
                self.output.push_unpadded(stream::FILE_DATA, &block[..count]);
                self.output.send()?;
                offset += count as u64;
            }
        }
        self.output.push(stream::FILE_DATA, &[]);
        Ok(())
    }
}
