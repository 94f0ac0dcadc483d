//! The kernel's ring-buffer pages, and the merge of all CPUs' into one order.

use super::dat::{Compression, CpuData, Dat};
use crate::{
    Error, Result,
    bytes::Bytes,
    tracepoint::{Events, Raw, Reviver, schema::Schema},
};
use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, binary_heap::PeekMut},
    ops::Range,
    sync::Arc,
};
use tracehost_model::{Builder, Source, Time, count_of};

const BATCH: usize = 4096;
const MISSED_EVENTS: u64 = 1 << 31;
const MISSED_COUNT_STORED: u64 = 1 << 30;
/// The kinds of entry. Those between the first two are events of that many words.
const LONG_EVENT: u32 = 0;
const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;

/// What an entry of a page is.
enum Entry {
    Event,
    /// Padding, or a time.
    Other,
}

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
    /// Its events before this time are from before every CPU of its instance has data.
    whole_since: u64,
    lost: u64,
    /// Whether a page had no room to say how many were lost before it.
    has_uncounted_loss: bool,
    /// Pages of zeros since the last real one. They are damage if another follows, and otherwise padding.
    zeroed: u64,
    damaged: u64,
}

impl Cursor {
    fn next_page(&mut self) -> Result<bool> {
        let source = &mut self.source;
        let header = 8 + self.commit_size;
        if self.next_page + header > self.buffer.len() {
            self.buffer = match source.compression {
                _ if source.data.length == 0 => return Ok(false),
                Compression::None => {
                    let block = source.data.slice(0, (source.page_size * (65536 / source.page_size).max(1)) as u64);
                    source.data = source.data.slice(block.length, u64::MAX);
                    block.to_vec()?
                }
                compression => compression.block(&mut source.data, self.big_endian).unwrap_or_else(|_| {
                    self.damaged += 1;
                    source.data.length = 0;
                    Vec::new()
                }),
            };
            self.next_page = 0;
            self.events = 0..0;
            return Ok(true);
        }
        let start = self.next_page;
        let end = (self.next_page + source.page_size).min(self.buffer.len());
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

    /// Steps over one entry of the page. None: the page ends here.
    #[inline]
    fn entry(&mut self) -> Option<Entry> {
        let mut bytes = Bytes::new(self.buffer.get(self.events.clone())?, self.big_endian);
        let header = bytes.u32()?;
        // It is two bit fields, which big-endian compilers fill from the top.
        let kind = if self.big_endian { header >> 27 } else { header & 31 };
        let mut delta = u64::from(if self.big_endian { header & 0x7ff_ffff } else { header >> 5 });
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
        self.events.start = self.event.end;
        self.time = self.time.wrapping_add(delta);
        Some(if kind < PADDING { Entry::Event } else { Entry::Other })
    }

    #[inline]
    fn advance(&mut self) -> Result<bool> {
        loop {
            match self.entry() {
                Some(Entry::Event) => return Ok(true),
                None if !self.next_page()? => return Ok(false),
                _ => {}
            }
        }
    }
}

/// A cursor that stands at an event.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    ticks: u64,
    cursor: usize,
}

pub(super) struct Merger {
    dat: Dat,
    schema: Arc<Schema>,
    cursors: Vec<Cursor>,
    waiting: BinaryHeap<Reverse<Waiting>>,
    unknown: u64,
}

/// Each cursor stands at its first event. One that follows a loss is of a ring buffer that has wrapped.
fn mark_early_events(cursors: &mut [Cursor]) {
    let mut starts = HashMap::new();
    for cursor in cursors.iter().filter(|cursor| cursor.after_gap) {
        let start = starts.entry(cursor.source.instance).or_insert(0);
        *start = cursor.time.max(*start);
    }
    for cursor in cursors {
        cursor.whole_since = starts.get(&cursor.source.instance).copied().unwrap_or(0);
    }
}

impl Merger {
    pub fn new(mut dat: Dat) -> Result<Self> {
        let mut cursors = Vec::new();
        let mut waiting = BinaryHeap::new();
        for mut source in std::mem::take(&mut dat.cpus) {
            if !(64..=1 << 20).contains(&source.page_size) {
                return Err(Error::at(14, format!("impossible page size {}", source.page_size)));
            }
            if source.compression != Compression::None {
                source.data = source.data.slice(4, u64::MAX);
            }
            let big_endian = dat.schema.kernel.big_endian;
            let commit_size = dat.schema.kernel.long_size;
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
                whole_since: 0,
                lost: 0,
                has_uncounted_loss: false,
                zeroed: 0,
                damaged: 0,
            };
            if cursor.advance()? {
                waiting.push(Reverse(Waiting { ticks: cursor.time, cursor: cursors.len() }));
            }
            cursors.push(cursor);
        }
        mark_early_events(&mut cursors);
        Ok(Self { schema: std::mem::take(&mut dat.schema).into(), dat, cursors, waiting, unknown: 0 })
    }

    /// A CPU's saved overruns and its pages' marks count the same events. Those that it dropped are others.
    fn report_losses(&self, source: &mut Source) {
        let mut unmarked = self.dat.losses.clone();
        for cursor in &self.cursors {
            let overrun = &mut unmarked.entry(cursor.source.cpu).or_default().overrun;
            if cursor.has_uncounted_loss && *overrun < cursor.lost {
                source.report_damage(super::UNCOUNTED_LOSS);
            }
            *overrun = overrun.saturating_sub(cursor.lost);
            source.count_lost(cursor.lost);
        }
        for losses in unmarked.values() {
            source.count_lost(losses.overrun.saturating_add(losses.dropped));
        }
    }
}

impl Events for Merger {
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        for _ in 0..BATCH {
            let Some(mut top) = self.waiting.peek_mut() else { return Ok(false) };
            let Reverse(first) = &mut *top;
            let cursor = &mut self.cursors[first.cursor];
            let nanoseconds = self.dat.scale.map_or(cursor.time, |scale| scale.apply(cursor.time));
            let time = Time::from_nanos(nanoseconds.cast_signed().wrapping_add(self.dat.time_offset));
            let is_early = cursor.time < cursor.whole_since;
            let after_gap = cursor.after_gap;
            let show = |event: Raw| visit(&Raw { time, cpu: cursor.source.cpu, after_gap, is_early, ..event });
            match self.schema.with_event(&cursor.buffer[cursor.event.clone()], show) {
                Some(()) => cursor.after_gap = false,
                None => self.unknown += 1,
            }
            if cursor.advance()? {
                first.ticks = cursor.time;
            } else {
                PeekMut::pop(top);
            }
        }
        Ok(true)
    }

    fn clock(&self) -> Option<&'static str> {
        self.dat.posix_clock()
    }

    fn reviver(&self) -> Option<Arc<dyn Reviver>> {
        Some(self.schema.clone())
    }

    fn finish(&mut self, builder: &mut Builder) -> Result<()> {
        for (tid, name) in &self.schema.names {
            builder.list_thread(None, *tid, name.as_bytes());
        }
        let source = builder.source();
        source.set("kernel", &self.dat.uname);
        self.report_losses(source);
        for message in self.dat.damage.drain(..) {
            source.report_damage(message);
        }
        let damaged: u64 = self.cursors.iter().map(|cursor| cursor.damaged).sum();
        if damaged > 0 {
            source.report_damage(format!("it is damaged, so {} could not be read", count_of(damaged, "page")));
        }
        if self.unknown > 0 {
            source.report_damage(format!("it lacks the format of {}", count_of(self.unknown, "event")));
        }
        Ok(())
    }
}
