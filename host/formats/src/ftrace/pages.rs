//! The kernel's ring-buffer pages, and the merge of all CPUs' into one order.

use super::dat::{Compression, CpuData, Dat};
use crate::{
    Error, Result,
    bytes::Bytes,
    tracepoint::{Events, Raw},
};
use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};
use tracehost_model::{Builder, Time};

const MISSED_EVENTS: u64 = 1 << 31;
const MISSED_COUNT_STORED: u64 = 1 << 30;
/// The kinds of entry. Those between the first two are events of that many words.
const LONG_EVENT: u32 = 0;
const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;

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
    /// Whether a page had no room to say how many were lost before it.
    has_uncounted_loss: bool,
    /// Pages of zeros since the last real one. They are damage if another follows, and otherwise padding.
    zeroed: u64,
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
        if self.time == 0 && commit == 0 {
            self.zeroed += 1;
        } else {
            self.damaged += std::mem::take(&mut self.zeroed);
        }
        self.damaged += u64::from(length > source.page_size);
        self.events = start + header..if length > source.page_size { 0 } else { end.min(start + header + length) };
        if commit & MISSED_EVENTS != 0 {
            let is_stored = commit & MISSED_COUNT_STORED != 0;
            let stored = if is_stored { page.at(length).and_then(|mut at| at.uint(self.commit_size)) } else { None };
            self.lost = self.lost.saturating_add(stored.unwrap_or(1));
            self.has_uncounted_loss |= stored.is_none();
            self.after_gap = true;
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
            PADDING if delta == 0 => return None,
            LONG_EVENT | PADDING => bytes.u32()?.checked_sub(4)?.checked_next_multiple_of(4)?,
            TIME_EXTEND | TIME_STAMP => {
                delta |= u64::from(bytes.u32()?) << 27;
                // An absolute time stamp has room for only 59 bits.
                self.time = if kind == TIME_STAMP { self.time >> 59 << 59 } else { self.time };
                0
            }
            words => 4 * words,
        };
        let start = self.events.end - bytes.rest.len();
        self.event = start..start + bytes.take(length.into())?.len();
        (self.events.start, self.time) = (self.event.end, self.time.wrapping_add(delta));
        Some(kind < PADDING)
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
            let (big_endian, commit_size) = (dat.schema.kernel.big_endian, dat.schema.kernel.long_size);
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
                has_uncounted_loss: false,
                zeroed: 0,
                damaged: 0,
            };
            if cursor.advance()? {
                waiting.push(Reverse((cursor.time, cursors.len())));
            }
            cursors.push(cursor);
        }
        Ok(Self { dat, cursors, waiting, unknown: 0 })
    }
}

impl Events for Merger {
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        let dat = &self.dat;
        for _ in 0..4096 {
            let Some(mut first) = self.waiting.peek_mut() else { return Ok(false) };
            let cursor = &mut self.cursors[first.0.1];
            let ticks = u128::from(cursor.time);
            let time = dat.scale.map_or(cursor.time, |(times, shift)| ((ticks * u128::from(times)) >> shift) as u64);
            let (time, cpu) = (Time::from_nanos(time.cast_signed().wrapping_add(dat.time_offset)), cursor.source.cpu);
            let show = |event: Raw| visit(&Raw { time, cpu, after_gap: cursor.after_gap, ..event });
            match dat.schema.with_event(&cursor.buffer[cursor.event.clone()], show) {
                Some(()) => cursor.after_gap = false,
                None => self.unknown += 1,
            }
            if cursor.advance()? {
                first.0.0 = cursor.time;
            } else {
                std::collections::binary_heap::PeekMut::pop(first);
            }
        }
        Ok(true)
    }

    fn finish(&mut self, builder: &mut Builder) -> Result<()> {
        for (tid, name) in &self.dat.schema.names {
            builder.list_thread(None, *tid, name.as_bytes());
        }
        let source = builder.source();
        source.set("kernel", &self.dat.uname);
        // The saved statistics and the pages' marks count the same losses.
        let marked = self.cursors.iter().map(|cursor| cursor.lost).fold(0, u64::saturating_add);
        source.count_lost(self.dat.lost.max(marked));
        if self.dat.lost < marked && self.cursors.iter().any(|cursor| cursor.has_uncounted_loss) {
            source.report_damage(super::UNCOUNTED_LOSS);
        }
        for message in self.dat.damage.drain(..) {
            source.report_damage(message);
        }
        let damaged: u64 = self.cursors.iter().map(|cursor| cursor.damaged).sum();
        if damaged > 0 {
            source.report_damage(format!("{damaged} pages or blocks are damaged and were skipped"));
        }
        if self.unknown > 0 {
            source.report_damage(format!("{} events have no format in the file and were skipped", self.unknown));
        }
        Ok(())
    }
}
