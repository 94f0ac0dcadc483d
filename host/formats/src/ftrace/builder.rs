//! From events to runs, slices and counters.

use super::{
    Notes, Raw,
    meaning::{Interpreter, Meaning, Task},
    thread_table,
};
use foldhash::HashMap;
use std::io;
use tracehost_model::{Id, KindId, NO_CPU, Profile, Run, SourceId, Thread, ThreadId, Track, TrackId, TrackKind};

/// How many slices may be open on one thread. More means that their ends were lost.
const MAX_NESTING: usize = 4096;

struct ThreadState {
    id: ThreadId,
    name: Vec<u8>,
    /// Whether the name came from an event's fields. The name column is only the kernel's cache.
    named_by_event: bool,
    pid: Option<i32>,
    running: bool,
    woken: Option<(u64, ThreadId)>,
    track: TrackId,
    /// The start and name of each open slice.
    open: Vec<(u64, Vec<u8>)>,
}

pub(super) struct Builder<'a> {
    source: SourceId,
    profile: &'a mut Profile,
    kinds: Vec<Option<(KindId, Interpreter)>>,
    threads: HashMap<i32, ThreadState>,
    /// What each CPU runs, and its tid. The run's end is the time of the CPU's latest event.
    cpus: HashMap<u32, (Run, i32)>,
    /// By kind, name, CPU and process.
    tracks: HashMap<Vec<u8>, TrackId>,
    key: Vec<u8>,
    /// The start and name of open async slices, by track and cookie.
    open_async: HashMap<(TrackId, Vec<u8>), (u64, Vec<u8>)>,
    /// Each new thread in order, with the one that made it. None for a new process.
    births: Vec<(i32, Option<i32>)>,
    last_time: u64,
    failure: Option<io::Error>,
}

impl<'a> Builder<'a> {
    pub fn new(source: SourceId, profile: &'a mut Profile) -> Self {
        let (kinds, threads, cpus, tracks, key, open_async, births) = Default::default();
        Self { source, profile, kinds, threads, cpus, tracks, key, open_async, births, last_time: 0, failure: None }
    }

    #[inline]
    fn thread(&mut self, tid: i32) -> &mut ThreadState {
        self.threads.entry(tid).or_insert_with(|| {
            let id = self.profile.threads.push(Thread { source: self.source, pid: -1, tid, name: String::new() });
            ThreadState {
                id,
                name: Vec::new(),
                named_by_event: false,
                pid: None,
                running: false,
                woken: None,
                track: TrackId::NONE,
                open: Vec::new(),
            }
        })
    }

    #[inline]
    fn task(&mut self, task: Task) -> &mut ThreadState {
        let thread = self.thread(task.tid);
        if task.tid != 0 && thread.name != task.comm {
            thread.name = task.comm.to_vec();
        }
        thread.named_by_event = true;
        thread
    }

    #[inline]
    pub fn add(&mut self, event: &Raw, time: u64) {
        if self.kinds.len() <= event.kind {
            self.kinds.resize_with(event.kind + 1, || None);
        }
        let timeline = &mut self.profile.timeline;
        let (kind, interpreter) = self.kinds[event.kind].get_or_insert_with(|| {
            let kind = timeline.kinds.intern(event.name);
            timeline.kind_counts.resize(timeline.kinds.rows().len(), 0);
            (kind, Interpreter::new(event))
        });
        timeline.kind_counts[kind.index()] += 1;
        let meaning = interpreter.read(event.payload);
        self.profile.cover(time);
        self.last_time = self.last_time.max(time);

        let thread = self.thread(event.tid);
        thread.pid = event.pid.or(thread.pid);
        if !thread.named_by_event
            && thread.name != event.comm
            && !event.comm.is_empty()
            && !event.comm.starts_with(b"<")
        {
            thread.name = event.comm.to_vec();
        }
        let current = thread.id;
        // Nobody knows who ran during a gap, so the run before it ends with the last event that was seen.
        if event.after_gap
            && let Some((run, tid)) = self.cpus.remove(&event.cpu)
        {
            self.thread(tid).running = false;
            self.profile.timeline.runs.push(run);
        }
        match meaning {
            Some(Meaning::Switch { from, state, to }) => return self.switch(event.cpu, time, from, state, to),
            Some(Meaning::Wake(task)) => {
                let thread = self.task(task);
                if !thread.running && task.tid != 0 {
                    thread.woken.get_or_insert((time, current));
                }
            }
            Some(meaning) => self.mark(meaning, event.tid, time),
            None => {}
        }
        if let Some((run, _)) = self.cpus.get_mut(&event.cpu) {
            run.end = time.max(run.start);
        }
    }

    #[inline]
    fn switch(&mut self, cpu: u32, time: u64, from: Task, state: u8, to: Task) {
        self.task(from).running = false;
        let next = self.task(to);
        next.running = true;
        let (woken, waker) = next.woken.take().filter(|wake| wake.0 <= time).unwrap_or((0, ThreadId::NONE));
        let run = Run {
            start: time,
            end: time,
            woken,
            waker,
            thread: next.id,
            cpu,
            priority: to.priority as i16,
            end_state: 0,
        };
        match self.cpus.insert(cpu, (run, to.tid)) {
            Some((run, tid)) if tid == from.tid => {
                self.profile.timeline.runs.push(Run { end: time.max(run.start), end_state: state.into(), ..run })
            }
            Some((run, tid)) => {
                self.thread(tid).running = false;
                self.profile.timeline.runs.push(run);
            }
            None => {}
        }
    }

    fn track(&mut self, kind: TrackKind, name: &[u8], unit: &str, cpu: u32, pid: Option<i32>) -> TrackId {
        self.key.clear();
        self.key
            .extend([kind as u8].iter().chain(&cpu.to_le_bytes()).chain(&pid.unwrap_or(-1).to_le_bytes()).chain(name));
        if let Some(track) = self.tracks.get(&self.key) {
            return *track;
        }
        let thread = pid.map_or(ThreadId::NONE, |pid| {
            let main = self.thread(pid);
            main.pid.get_or_insert(pid);
            main.id
        });
        let track = Track {
            source: self.source,
            name: String::from_utf8_lossy(name).into(),
            kind,
            unit: unit.into(),
            thread,
            cpu,
        };
        let track = self.profile.timeline.tracks.intern(&track);
        self.tracks.insert(self.key.clone(), track);
        track
    }

    /// The thread, with a track for its slices.
    fn marking_thread(&mut self, tid: i32, pid: i32) -> &mut ThreadState {
        let (id, mut track) = (self.thread(tid).id, self.thread(tid).track);
        if track == TrackId::NONE {
            let row = Track {
                source: self.source,
                name: String::new(),
                kind: TrackKind::Thread,
                unit: String::new(),
                thread: id,
                cpu: NO_CPU,
            };
            track = self.profile.timeline.tracks.intern(&row);
        }
        let thread = self.thread(tid);
        (thread.track, thread.pid) = (track, thread.pid.or(Some(pid).filter(|pid| *pid > 0)));
        thread
    }

    fn slice(&mut self, track: TrackId, start: u64, end: u64, name: &[u8]) {
        if let Err(error) = self.profile.timeline.add_slice(track, start, end, name) {
            self.failure = Some(error);
        }
    }

    fn counter(&mut self, name: &[u8], unit: &str, cpu: u32, pid: Option<i32>, time: u64, value: f64) {
        let track = self.track(TrackKind::Counter, name, unit, cpu, pid);
        self.profile.timeline.add_counter(track, time, value);
    }

    fn mark(&mut self, meaning: Meaning, tid: i32, time: u64) {
        match meaning {
            Meaning::CpuCounter(name, unit, cpu, value) => {
                self.counter(name.as_bytes(), unit, cpu, None, time, value as f64)
            }
            Meaning::ClockRate(name, rate) => self.counter(name, "Hz", NO_CPU, None, time, rate as f64),
            Meaning::Counter { pid, name, value } => self.counter(name, "", NO_CPU, Some(pid), time, value),
            Meaning::Begin { pid, name } => {
                let thread = self.marking_thread(tid, pid);
                thread.open.push((time, name.to_vec()));
                if thread.open.len() > MAX_NESTING {
                    self.mark(Meaning::End, tid, time);
                }
            }
            Meaning::End => {
                let thread = self.thread(tid);
                if let (track, Some((start, name))) = (thread.track, thread.open.pop()) {
                    self.slice(track, start, time, &name);
                }
            }
            Meaning::Instant { pid, track, name } => {
                let track = match track {
                    Some(track) => self.track(TrackKind::Async, track, "", NO_CPU, Some(pid)),
                    None => self.marking_thread(tid, pid).track,
                };
                self.slice(track, time, time, name);
            }
            Meaning::AsyncBegin { pid, track, name, cookie } => {
                let track = self.track(TrackKind::Async, track, "", NO_CPU, Some(pid));
                if let Some((start, name)) = self.open_async.insert((track, cookie.to_vec()), (time, name.to_vec())) {
                    self.slice(track, start, time, &name);
                }
            }
            Meaning::AsyncEnd { pid, track, cookie } => {
                let track = self.track(TrackKind::Async, track, "", NO_CPU, Some(pid));
                if let Some((start, name)) = self.open_async.remove(&(track, cookie.to_vec())) {
                    self.slice(track, start, time, &name);
                }
            }
            Meaning::Birth { tid: born, is_thread } => self.births.push((born, is_thread.then_some(tid))),
            Meaning::Switch { .. } | Meaning::Wake(_) => {}
        }
    }

    /// Ends whatever is open with the trace, and names the threads. Gives the ids of threads and of kinds.
    pub fn finish(mut self, notes: Notes) -> io::Result<(HashMap<i32, ThreadId>, Vec<KindId>)> {
        let mut runs: Vec<Run> = self.cpus.values().map(|(run, _)| Run { end: self.last_time, ..*run }).collect();
        runs.sort_by_key(|run| run.cpu);
        runs.into_iter().for_each(|run| self.profile.timeline.runs.push(run));
        let mut open: Vec<_> = self.open_async.drain().map(|((track, _), slice)| (track, slice)).collect();
        open.extend(
            self.threads.values_mut().flat_map(|thread| thread.open.drain(..).map(|slice| (thread.track, slice))),
        );
        open.sort();
        for (track, (start, name)) in open {
            self.slice(track, start, self.last_time, &name);
        }

        let source = self.profile.source(self.source);
        source.lost = source.lost.saturating_add(notes.lost);
        source.warnings.extend(notes.warnings);
        for (key, value) in notes.properties {
            if key == "threads" { source.properties.push((key.into(), value)) } else { source.set(key, value) }
        }
        let tables = source.properties.iter().filter(|(key, _)| key == "threads").rev();
        let listed = tables
            .flat_map(|(_, table)| thread_table::parse(table))
            .map(|(pid, tid, name)| (Some(pid), tid, name.to_string()));
        let known: Vec<_> = listed.chain(notes.names.into_iter().map(|(tid, name)| (None, tid, name))).collect();
        for (pid, tid, _) in &known {
            // A process is named after its main thread, which may itself never have run.
            if let Some(pid) = pid.filter(|_| self.threads.contains_key(tid)) {
                self.thread(pid);
            }
        }
        for (pid, tid, name) in known {
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.pid = thread.pid.or(pid);
                if thread.name.is_empty() {
                    thread.name = name.into_bytes();
                }
            }
        }
        // Threads that came and went between the two tables are in neither.
        for (tid, maker) in self.births {
            let pid = maker.map_or(Some(tid), |maker| self.threads.get(&maker)?.pid);
            self.threads.entry(tid).and_modify(|thread| thread.pid = thread.pid.or(pid));
        }
        for (tid, thread) in &self.threads {
            let row = self.profile.threads.pushed(thread.id);
            (row.pid, row.name) = match (tid, &thread.name[..]) {
                (0, _) => (0, "swapper".into()),
                (_, []) => (thread.pid.unwrap_or(-1), "<...>".into()),
                (_, name) => (thread.pid.unwrap_or(-1), String::from_utf8_lossy(name).into()),
            };
        }
        let kinds = self.kinds.iter().map(|kind| kind.as_ref().map_or(KindId::NONE, |kind| kind.0)).collect();
        self.failure.map_or(Ok((self.threads.iter().map(|(tid, thread)| (*tid, thread.id)).collect(), kinds)), Err)
    }
}
