//! The timeline's tracks, and the rows that need no pairing: counters and log lines.

use super::Builder;
use crate::{Counter, Log, NO_CPU, TaskId, ThreadId, Time, Track, TrackId, TrackKind};
use foldhash::HashMap;

/// Whom a track belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    /// Nobody.
    System,
    /// A CPU.
    Cpu(u32),
    /// The process of this task.
    Process(TaskId),
    /// This task alone.
    Thread(TaskId),
}

type ByName = HashMap<Box<[u8]>, TrackId>;

#[derive(Default)]
pub(super) struct Tracker {
    of_task: HashMap<TaskId, TrackId>,
    /// By kind and owner, and then by name.
    named: HashMap<(TrackKind, Owner), ByName>,
    /// The task of each track that has one.
    tasks: std::collections::BTreeMap<TrackId, TaskId>,
}

impl Builder {
    /// A track of its own, whatever others have its name.
    pub fn push_track(&mut self, kind: TrackKind, owner: Owner, name: &[u8], unit: &str) -> TrackId {
        let track = self.profile.timeline.tracks.push(Track {
            source: self.source_id(),
            name: String::from_utf8_lossy(name).into(),
            kind,
            unit: unit.into(),
            thread: ThreadId::NONE,
            is_of_process: matches!(owner, Owner::Process(_)),
            cpu: if let Owner::Cpu(cpu) = owner { cpu } else { NO_CPU },
        });
        if let Owner::Process(task) | Owner::Thread(task) = owner {
            self.tracks.tasks.insert(track, task);
        }
        track
    }

    /// Another track of the same name, kind and owner.
    pub(super) fn copy_track(&mut self, original: TrackId) -> TrackId {
        let tracks = &mut self.profile.timeline.tracks;
        let copy = tracks.push(tracks[original].clone());
        if let Some(&task) = self.tracks.tasks.get(&original) {
            self.tracks.tasks.insert(copy, task);
        }
        copy
    }

    /// The track of a task's nested slices.
    #[inline]
    pub fn thread_track(&mut self, task: TaskId) -> TrackId {
        if let Some(track) = self.find_thread_track(task) {
            return track;
        }
        let track = self.push_track(TrackKind::Thread, Owner::Thread(task), b"", "");
        self.tracks.of_task.insert(task, track);
        track
    }

    /// The same, if the task has one already.
    #[inline]
    pub fn find_thread_track(&self, task: TaskId) -> Option<TrackId> {
        self.tracks.of_task.get(&task).copied()
    }

    /// The track of a counter, or of slices that are no thread's own.
    #[inline]
    pub fn track(&mut self, kind: TrackKind, owner: Owner, name: &[u8], unit: &str) -> TrackId {
        if let Some(track) = self.tracks.named.get(&(kind, owner)).and_then(|tracks| tracks.get(name)) {
            return *track;
        }
        let track = self.push_track(kind, owner, name, unit);
        self.tracks.named.entry((kind, owner)).or_default().insert(name.into(), track);
        track
    }

    /// The process that had `pid` at `time`, as the owner of tracks.
    #[inline]
    pub fn process(&mut self, pid: i32, time: Time) -> Owner {
        let main = self.task(None, pid, time);
        self.set_process(main, pid);
        Owner::Process(main)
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
        let source = self.source_id();
        let timeline = &mut self.profile.timeline;
        let text = timeline.texts.push(&[tag, message].concat());
        timeline.logs.push(Log { time, text, thread, source, tag_length: tag.len() as u16, level, padding: [0; 5] });
    }

    /// A track goes by the last name of its task.
    pub(super) fn settle_tracks(&mut self) {
        for (track, task) in std::mem::take(&mut self.tracks).tasks {
            self.profile.timeline.tracks.pushed(track).thread = self.thread(task, Time::MAX);
        }
    }
}
