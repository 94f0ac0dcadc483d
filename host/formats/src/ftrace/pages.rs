//! The kernel's ring-buffer pages, and the merge of all CPUs' into one order.

use super::{
    Events, Notes, Payload, Raw,
    dat::{Compression, CpuData, Dat},
    format::Record,
};
use crate::{Error, Result, bytes::Bytes};
use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

const MISSED_EVENTS: u64 = 1 << 31;
const MISSED_COUNT_STORED: u64 = 1 << 30;

/// One CPU's events, in order.
struct Cursor {
    source: CpuData,
    big_endian: bool,
    commit_size: usize,
    buffer: Vec<u8>,
    next_page: usize,
    /// What is left of the current page's events.
    events: Range<usize>,
    time: u64,
    event: Range<usize>,
    after_gap: bool,
    lost: u64,
    damaged: u64,
}

impl Cursor {
    fn next_page(&mut self) -> Result<bool> {
        let (source, header) = (&mut self.source, 8 + self.commit_size);
        if self.next_page + header > self.buffer.len() {
            self.buffer = match source.compression {
                _ if source.data.length == 0 => return Ok(false),
                Compression::None => {
                    let block = source.data.slice(0, (source.page_size * (65536 / source.page_size).max(1)) as u64);
                    source.data = source.data.slice(block.length, u64::MAX);
                    block.to_vec()?
                }
                compression => compression.block(&mut source.data, self.big_endian).unwrap_or_else(|_| {
                    (self.damaged, source.data.length) = (self.damaged + 1, 0);
                    Vec::new()
                }),
            };
            (self.next_page, self.events) = (0, 0..0);
            return Ok(true);
        }
        let (start, end) = (self.next_page, (self.next_page + source.page_size).min(self.buffer.len()));
        self.next_page = end;
        let mut page = Bytes::new(&self.buffer[start..end], self.big_endian);
        self.time = page.u64().unwrap_or(0);
        let commit = page.uint(self.commit_size).unwrap_or(0);
        let length = (commit & ((1 << 27) - 1)) as usize;
        self.damaged += u64::from(length > source.page_size);
        self.events = start + header..if length > source.page_size { 0 } else { end.min(start + header + length) };
        if commit & MISSED_EVENTS != 0 {
            let stored = page
                .at(length)
                .filter(|_| commit & MISSED_COUNT_STORED != 0)
                .and_then(|mut at| at.uint(self.commit_size));
            (self.lost, self.after_gap) = (self.lost.saturating_add(stored.unwrap_or(1)), true);
        }
        Ok(true)
    }

    /// Steps over one entry of the page, and says whether it was an event. None: the page ends here.
    #[inline]
    fn entry(&mut self) -> Option<bool> {
        let mut bytes = Bytes::new(self.buffer.get(self.events.clone())?, self.big_endian);
        let header = bytes.u32()?;
        let (kind, delta) =
            if self.big_endian { (header >> 27, header & 0x7ff_ffff) } else { (header & 31, header >> 5) };
        let mut delta = u64::from(delta);
        let length = match kind {
            29 if delta == 0 => return None,
            0 | 29 => bytes.u32()?.checked_sub(4)?.checked_next_multiple_of(4)?,
            30 | 31 => {
                delta |= u64::from(bytes.u32()?) << 27;
                // An absolute time stamp has room for only 59 bits.
                self.time = if kind == 31 { self.time >> 59 << 59 } else { self.time };
                0
            }
            words => 4 * words,
        };
        let start = self.events.end - bytes.rest.len();
        self.event = start..start + bytes.take(length.into())?.len();
        (self.events.start, self.time) = (self.event.end, self.time.wrapping_add(delta));
        Some(kind < 29)
    }

    #[inline]
    fn advance(&mut self) -> Result<bool> {
        loop {
            match self.entry() {
                Some(true) => return Ok(true),
                None if !self.next_page()? => return Ok(false),
                _ => {}
            }
        }
    }
}

pub(super) struct Merger {
    dat: Dat,
    /// By event id, the position of its format.
    formats: Vec<Option<u32>>,
    cursors: Vec<Cursor>,
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    unknown: u64,
}

impl Merger {
    pub fn new(mut dat: Dat) -> Result<Self> {
        let (mut cursors, mut waiting) = (Vec::new(), BinaryHeap::new());
        for mut source in std::mem::take(&mut dat.cpus) {
            if !(64..=1 << 20).contains(&source.page_size) {
                return Err(Error::at(14, format!("impossible page size {}", source.page_size)));
            }
            if source.compression != Compression::None {
                source.data = source.data.slice(4, u64::MAX);
            }
            let (big_endian, commit_size) = (dat.kernel.big_endian, dat.commit_size);
            let mut cursor = Cursor {
                source,
                big_endian,
                commit_size,
                buffer: Vec::new(),
                next_page: 0,
                events: 0..0,
                time: 0,
                event: 0..0,
                after_gap: false,
                lost: 0,
                damaged: 0,
            };
            if cursor.advance()? {
                waiting.push(Reverse((cursor.time, cursors.len())));
            }
            cursors.push(cursor);
        }
        let mut formats = vec![None; 1 << 16];
        for (position, format) in dat.formats.iter().enumerate().filter(|(_, format)| format.id < 1 << 16) {
            formats[format.id as usize] = Some(position as u32);
        }
        Ok(Self { dat, formats, cursors, waiting, unknown: 0 })
    }
}

/// The kernel's four columns: interrupts off, reschedule wanted, interrupt context, preemption depth.
#[inline]
fn flag_letters(flags: u8, depth: u8) -> [u8; 4] {
    let resched = [b'.', b'n', b'p', b'N'][usize::from(flags >> 2 & 1 | flags >> 4 & 2)];
    let context = if flags & 0x40 != 0 { b'z' } else { [b'.', b'h', b's', b'H'][usize::from(flags >> 3 & 3)] };
    [if flags & 1 != 0 { b'd' } else { b'.' }, resched, context, b".123456789abcdef"[usize::from(depth & 15)]]
}

impl Events for Merger {
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        let dat = &self.dat;
        for _ in 0..4096 {
            let Some(mut first) = self.waiting.peek_mut() else { return Ok(false) };
            let cursor = &mut self.cursors[first.0.1];
            let data = &cursor.buffer[cursor.event.clone()];
            let mut common = Bytes::new(data, cursor.big_endian);
            let mut parse =
                || Some((self.formats[usize::from(common.u16()?)]?, common.u8()?, common.u8()?, common.i32()?));
            if let Some((kind, flags, depth, tid)) = parse() {
                let format = &dat.formats[kind as usize];
                let time = dat.scale.map_or(cursor.time, |(times, shift)| {
                    ((u128::from(cursor.time) * u128::from(times)) >> shift) as u64
                });
                visit(&Raw {
                    time: time.wrapping_add_signed(dat.time_offset),
                    cpu: cursor.source.cpu,
                    tid,
                    pid: None,
                    comm: &[],
                    flags: &flag_letters(flags, depth),
                    kind: kind as usize,
                    name: if format.name == "print" { "tracing_mark_write" } else { &format.name },
                    payload: Payload::Binary(Record { format, kernel: &dat.kernel, data }),
                    after_gap: std::mem::take(&mut cursor.after_gap),
                });
            } else {
                self.unknown += 1;
            }
            if cursor.advance()? {
                first.0.0 = cursor.time;
            } else {
                std::collections::binary_heap::PeekMut::pop(first);
            }
        }
        Ok(true)
    }

    fn finish(&mut self) -> Notes {
        let mut notes = std::mem::take(&mut self.dat.notes);
        // The saved statistics and the pages' marks count the same losses.
        notes.lost = notes.lost.max(self.cursors.iter().map(|cursor| cursor.lost).fold(0, u64::saturating_add));
        let damaged: u64 = self.cursors.iter().map(|cursor| cursor.damaged).sum();
        notes.warnings.extend((damaged > 0).then(|| format!("{damaged} pages or blocks are damaged and were skipped")));
        notes.warnings.extend(
            (self.unknown > 0).then(|| format!("{} events have no format in the file and were skipped", self.unknown)),
        );
        notes
    }
}
