//! Slices, counters and log lines.

use super::Builder;
use crate::{Arguments, Counter, Log, NO_CPU, Slice, SliceId, Span, TaskId, ThreadId, Time, Track, TrackId, TrackKind};
use foldhash::HashMap;

/// How many slices may be open on one track. More means that their ends were lost.
const MAX_NESTING: usize = 4096;

/// Whom a track belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    /// Nobody.
    System,
    /// A CPU.
    Cpu(u32),
    /// The process of this task.
    Process(TaskId),
}

type ByName = HashMap<Box<[u8]>, TrackId>;

#[derive(Default)]
pub(super) struct Tracker {
    of_task: HashMap<TaskId, TrackId>,
    /// By kind and owner, and then by name.
    named: HashMap<(TrackKind, Owner), ByName>,
    owned: Vec<(TrackId, TaskId)>,
    /// Slices that have only begun: nested ones by track, and others by track and cookie.
    nested: HashMap<TrackId, Vec<Slice>>,
    overlapping: HashMap<(TrackId, Box<[u8]>), Slice>,
    unmatched_ends: u64,
    text: Vec<u8>,
}

impl Builder {
    fn push_track(&mut self, kind: TrackKind, owner: Owner, name: &[u8], unit: &str) -> TrackId {
        let track = self.profile.timeline.tracks.push(Track {
            source: self.source_id(),
            name: String::from_utf8_lossy(name).into(),
            kind,
            unit: unit.into(),
            thread: ThreadId::NONE,
            cpu: if let Owner::Cpu(cpu) = owner { cpu } else { NO_CPU },
        });
        if let Owner::Process(task) = owner {
            self.tracks.owned.push((track, task));
        }
        track
    }

    /// The track of a task's nested slices.
    #[inline]
    pub fn thread_track(&mut self, task: TaskId) -> TrackId {
        if let Some(track) = self.tracks.of_task.get(&task) {
            return *track;
        }
        let track = self.push_track(TrackKind::Thread, Owner::Process(task), b"", "");
        self.tracks.of_task.insert(task, track);
        track
    }

    /// The track of a counter, or of slices that may overlap.
    #[inline]
    pub fn track(&mut self, kind: TrackKind, owner: Owner, name: &[u8], unit: &str) -> TrackId {
        if let Some(track) = self.tracks.named.get(&(kind, owner)).and_then(|tracks| tracks.get(name)) {
            return *track;
        }
        let track = self.push_track(kind, owner, name, unit);
        self.tracks.named.entry((kind, owner)).or_default().insert(name.into(), track);
        track
    }

    /// The process `pid`, as the owner of tracks.
    #[inline]
    pub fn process(&mut self, pid: i32, time: Time) -> Owner {
        let main = self.task(None, pid, time);
        self.set_process(main, pid);
        Owner::Process(main)
    }

    #[inline]
    fn new_slice(&mut self, track: TrackId, start: Time, name: &[u8], arguments: &Arguments) -> Slice {
        self.cover(start);
        let texts = &mut self.profile.timeline.texts;
        let text = if arguments.is_empty() && !name.contains(&0) {
            texts.intern(name)
        } else {
            let text = &mut self.tracks.text;
            text.clear();
            text.extend(name.iter().filter(|byte| **byte != 0));
            text.push(0);
            text.extend_from_slice(arguments.packed());
            texts.intern(text)
        };
        let id = SliceId(self.slice_count);
        self.slice_count = self.slice_count.wrapping_add(1);
        Slice { start, end: start, text, id, track }
    }

    #[inline]
    fn push_slice(&mut self, slice: Slice, end: Time) {
        self.cover(end.max(slice.start));
        self.profile.timeline.slices.push(Slice { end: end.max(slice.start), ..slice });
    }

    /// A whole slice. An instant is one that ends as it starts.
    pub fn add_slice(&mut self, track: TrackId, Span { start, end }: Span, name: &[u8], arguments: &Arguments) {
        let slice = self.new_slice(track, start, name, arguments);
        self.push_slice(slice, end);
    }

    /// A slice begins, inside those that are open on its track.
    #[inline]
    pub fn begin_slice(&mut self, track: TrackId, time: Time, name: &[u8]) {
        let slice = self.new_slice(track, time, name, &Arguments::NONE);
        let open = self.tracks.nested.entry(track).or_default();
        if open.len() < MAX_NESTING {
            open.push(slice);
        } else {
            self.push_slice(slice, time);
        }
    }

    /// The innermost open slice of a track ends.
    #[inline]
    pub fn end_slice(&mut self, track: TrackId, time: Time) {
        match self.tracks.nested.get_mut(&track).and_then(Vec::pop) {
            Some(slice) => self.push_slice(slice, time),
            None => self.tracks.unmatched_ends += 1,
        }
    }

    /// The innermost open slice of a task ends.
    #[inline]
    pub fn end_thread_slice(&mut self, task: TaskId, time: Time) {
        self.end_slice(self.tracks.of_task.get(&task).copied().unwrap_or(TrackId::NONE), time);
    }

    /// A slice begins that its cookie tells from others on its track. An open one with that cookie ends.
    pub fn begin_async_slice(&mut self, track: TrackId, cookie: &[u8], time: Time, name: &[u8]) {
        let slice = self.new_slice(track, time, name, &Arguments::NONE);
        if let Some(earlier) = self.tracks.overlapping.insert((track, cookie.into()), slice) {
            self.push_slice(earlier, time);
        }
    }

    /// The open slice with this cookie ends.
    pub fn end_async_slice(&mut self, track: TrackId, cookie: &[u8], time: Time) {
        match self.tracks.overlapping.remove(&(track, cookie.into())) {
            Some(slice) => self.push_slice(slice, time),
            None => self.tracks.unmatched_ends += 1,
        }
    }

    /// A counter changes.
    #[inline]
    pub fn add_counter(&mut self, track: TrackId, time: Time, value: f64) {
        if value.is_finite() {
            self.cover(time);
            self.profile.timeline.counters.push(Counter { time, value, track, padding: 0 });
        } else {
            self.source().count_dropped("counter values that are no number", 1);
        }
    }

    /// A line is logged. `level` is one of Android's letters.
    pub fn add_log(&mut self, time: Time, thread: ThreadId, level: u8, tag: &[u8], message: &[u8]) {
        self.cover(time);
        let tag = &tag[..tag.len().min(u16::MAX.into())];
        let timeline = &mut self.profile.timeline;
        let text = timeline.texts.push(&[tag, message].concat());
        timeline.logs.push(Log { time, text, thread, tag_length: tag.len() as u16, level, padding: 0 });
    }

    /// Slices that outlast the part end with it.
    pub(super) fn end_open_slices(&mut self) {
        let mut open: Vec<Slice> = self.tracks.nested.drain().flat_map(|(_, slices)| slices).collect();
        open.extend(self.tracks.overlapping.drain().map(|(_, slice)| slice));
        open.sort_by_key(|slice| (slice.track, slice.start, slice.text));
        let unmatched = std::mem::take(&mut self.tracks.unmatched_ends);
        self.source().count_dropped("ends of slices that began before the trace", unmatched);
        self.source().count_dropped("ends of slices that outlast the trace, which end with it", open.len() as u64);
        for slice in open {
            self.push_slice(slice, self.last_time());
        }
    }

    /// A track goes by the last name of its task.
    pub(super) fn settle_tracks(&mut self) {
        for (track, task) in std::mem::take(&mut self.tracks).owned {
            self.profile.timeline.tracks.pushed(track).thread = self.thread(task, Time::MAX);
        }
    }
}
